//! Deletes the sessions that have not been used for a long time, if the config asks for that.

use std::collections::HashSet;
use std::num::NonZeroU32;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_core::{Archived, Pending, SUBAGENT};
use talaria_protocol::{Facts, Journal, SessionFilter};
use talaria_server::now_ms;

use crate::config::Loaded;
use crate::home::Home;
use crate::{shelf, wiring};

const LAST_PRUNED: &str = "sessions-pruned";
const HOUR_MS: i64 = 3_600_000;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether sessions are deleted for good after `retention_days`.
    pub auto_prune: bool,
    /// Days for which a session is kept after its last turn.
    pub retention_days: NonZeroU32,
    /// The least time between two looks for such sessions.
    pub min_interval_hours: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auto_prune: false,
            retention_days: const { NonZeroU32::new(90).unwrap() },
            min_interval_hours: const { NonZeroU32::new(24).unwrap() },
        }
    }
}

pub fn is_due(settings: &Settings, facts: &dyn Facts) -> Result<bool> {
    if !settings.auto_prune {
        return Ok(false);
    }
    let recent = 0..i64::from(settings.min_interval_hours.get()) * HOUR_MS;
    let last = facts.get(LAST_PRUNED)?.and_then(|at_ms| at_ms.as_i64());
    Ok(!last.is_some_and(|last| recent.contains(&now_ms().saturating_sub(last))))
}

/// Says what it deleted, if anything. It works on a thread of its own, as overwriting takes a while.
pub async fn prune_if_due(loaded: &Loaded) -> Result<Option<String>> {
    let (home, settings) = (loaded.home.clone(), loaded.config.sessions.clone());
    if !settings.auto_prune {
        return Ok(None);
    }
    tokio::task::spawn_blocking(move || prune(&home, &settings)).await?
}

fn prune(home: &Home, settings: &Settings) -> Result<Option<String>> {
    let (store, now_ms, days) = (wiring::store(home)?, now_ms(), settings.retention_days);
    if !is_due(settings, &store)? {
        return Ok(None);
    }
    let waiting: HashSet<_> = Pending::all(&store, now_ms)?.into_iter().map(|it| it.session).collect();
    let (archived, mut deleted) = (Archived::read(&store)?, 0);
    for listed in store.list(&SessionFilter::default())? {
        // It may have been used, or gone with its parent, since it was listed.
        let Some(session) = store.stored(&listed.id) else { continue };
        let is_old = session.updated_at_ms < now_ms - i64::from(days.get()) * 24 * HOUR_MS;
        let parent = session.source.strip_prefix(SUBAGENT).and_then(|rest| rest.strip_prefix(':'));
        let is_needed = || {
            waiting.contains(&session.id)
                || archived.holds(&session)
                || parent.is_some_and(|parent| store.stored(parent).is_some())
                || store.is_held(&session.id)
        };
        if is_old && !is_needed() {
            shelf::erase(home, &store, &session.id)?;
            deleted += 1;
        }
    }
    store.swap(LAST_PRUNED, store.get(LAST_PRUNED)?.as_ref(), Some(&now_ms.into()), None)?;
    Ok((deleted > 0).then(|| format!("Sessions deleted after {days} days without use: {deleted}")))
}
