//! What a session is called here, where it works, and whose it was.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use talaria_core::SUBAGENT;
use talaria_protocol::Trust;

use super::Run;
use super::past::{Past, Session};
use super::scribe::DOOR;
use crate::daemon;
use crate::import::Import;
use crate::import::ledger::short_hash;

impl Import {
    /// Its own folder if that is still there, and otherwise the one that chats and jobs work in.
    pub(super) fn workspace_of(&self, session: &Session) -> Result<PathBuf> {
        let usual = daemon::workspace(&self.loaded);
        if self.loaded.config.terminal.far_workspace().is_some() {
            return Ok(usual);
        }
        let own = session
            .cwd
            .as_ref()
            .filter(|cwd| cwd.starts_with('/'))
            .and_then(|cwd| std::fs::canonicalize(cwd).ok());
        if let Some(own) = own.filter(|own| own.is_dir() && !own.starts_with(&self.from)) {
            return Ok(own);
        }
        if !self.is_dry && usual.starts_with(&self.home.path) {
            std::fs::create_dir_all(&usual).with_context(|| format!("cannot create {}", usual.display()))?;
        }
        Ok(usual.canonicalize().unwrap_or(usual))
    }
}

impl Run {
    /// The owner is whom the settings name, or else the only one who has ever written on the platform.
    pub(super) fn trust_in(&mut self, past: &Past, Session { source, user, .. }: &Session) -> Result<Trust> {
        if source.contains("webhook") {
            return Ok(Trust::Outside);
        }
        let Some(user) = user else { return Ok(Trust::Owner) };
        let access = self.view.platform(source).map(|open| &open.access);
        let owners: Vec<_> =
            access.iter().flat_map(|it| it.owners.iter().chain(&it.presumed_owner)).collect();
        if owners.is_empty() && !self.people.contains_key(source) {
            self.people.insert(source.clone(), past.people_on(source)?);
        }
        let is_owner = owners.contains(&user) || self.people.get(source) == Some(&1);
        Ok(if is_owner { Trust::Owner } else { Trust::Guest })
    }
}

/// An id names a folder here, and Hermes lets an API client choose any.
pub(super) fn id_here(id: &str, part: u32) -> String {
    let is_plain =
        (1..=100).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let id = if is_plain { id.to_owned() } else { format!("{DOOR}_{}", short_hash(id.as_bytes())) };
    if part == 0 { id } else { format!("{id}-{DOOR}-{part}") }
}

pub(super) fn source_of(session: &Session, jobs: &HashMap<String, String>) -> String {
    let job = session.id.strip_prefix("cron_").and_then(|rest| rest.rsplitn(3, '_').nth(2));
    match (&session.worked_for, job.filter(|_| session.source == "cron")) {
        (Some(parent), _) => format!("{SUBAGENT}:{}", id_here(parent, 0)),
        (None, Some(job)) => format!("cron:{}", jobs.get(job).map_or(job, String::as_str)),
        (None, None) => session.source.clone(),
    }
}
