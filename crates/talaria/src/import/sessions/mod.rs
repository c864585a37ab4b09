//! Every session of `state.db`, under its own id, one at a time.
//!
//! A session that Hermes has changed is imported anew, unless the owner has gone on with it here. Hermes' later
//! messages then make a session of their own.

mod about;
mod message;
mod past;
mod plan;
mod scribe;

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_core::Archived;
use talaria_gateway::settings::View;
use talaria_protocol::{Facts, Journal, JournalError, SessionInfo, text};
use talaria_store::Store;

use super::Import;
use super::ledger::{Verdict, put, short_hash};
use crate::daemon;
use about::{id_here, source_of};
pub use past::Past;
use past::{Session, Standing};
use plan::Step;
use scribe::{DOOR, Scribe};

/// How a session was last carried.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Carried {
    /// Of its rows. `None` while it is being written.
    digest: Option<String>,
    /// How often both sides have gone on with it.
    part: u32,
    /// That part has the rows after the first of these, up to the second.
    rows: (i64, i64),
    title: Option<String>,
    /// The title that the owner gave it, while it is being written anew.
    own_title: Option<String>,
}

/// What holds for all sessions, and what has been lost or mended in them.
#[derive(Default)]
struct Run {
    view: View,
    /// How many people have written on each platform.
    people: HashMap<String, i64>,
    undone: u64,
    lost_parts: u64,
    mended: u64,
    empty: u64,
}

impl Import {
    pub(super) fn open_past(&mut self) -> Result<Option<Past>> {
        if !self.from.join("state.db").exists() {
            return Ok(None);
        }
        let scratch = match self.is_dry {
            true => tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?.keep(),
            // Commands cannot read there, and the next import clears what a killed one has left.
            false => self.home.path.join("locks/importing"),
        };
        std::fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        Past::open(&self.from, &scratch).map(Some)
    }

    pub(super) fn carry_sessions(&mut self, past: &Past, jobs: &HashMap<String, String>) -> Result<()> {
        let mut run = Run { view: daemon::view(&self.loaded, None).unwrap_or_default(), ..Run::default() };
        let (bar, store) = (ProgressBar::new(past.count()?), self.store.take());
        let outcome = past.each_session(|session| {
            bar.inc(1);
            match self.carry_session(store.as_ref(), past, &session, jobs, &mut run) {
                Ok(verdict) => verdict.into_iter().for_each(|verdict| self.report.count("sessions", verdict)),
                // What cannot be stored would fail for every other session too.
                Err(error) if error.is::<JournalError>() => return Err(error),
                Err(error) => self.report.failed.push(format!("the session {}: {error:#}", session.id)),
            }
            Ok(())
        });
        self.store = store;
        let outcome = outcome.and_then(|()| self.index());
        bar.finish_and_clear();
        let lines = [
            (run.empty, "sessions with no messages"),
            (run.undone, "messages that were undone in Hermes"),
            (run.lost_parts, "attachments that are no image of yours under 3.7 MB"),
            (
                run.mended,
                "tool calls or results whose other half Hermes had lost; a stand-in takes its place",
            ),
        ];
        let lines = lines.into_iter().filter(|(count, _)| *count > 0);
        self.report.left.extend(lines.map(|(count, what)| format!("{what}: {count}")));
        self.report
            .left
            .push("the sessions' token counts and cost: `talaria insights` begins anew".to_owned());
        outcome
    }

    /// So that the first search need not wait for it.
    fn index(&self) -> Result<()> {
        let Some(store) = self.store.as_ref().filter(|_| !self.is_dry) else { return Ok(()) };
        let mut archive = store.archive(true)?;
        while archive.index()? > 0 {}
        crate::cli::block_on(async { Ok(store.sync().await?) })
    }

    fn carry_session(
        &mut self,
        store: Option<&Store>,
        past: &Past,
        session: &Session,
        jobs: &HashMap<String, String>,
        run: &mut Run,
    ) -> Result<Option<Verdict>> {
        // One key for all Hermes homes, since a home that was moved has the same sessions.
        let key = format!("import:session:{}", session.id);
        let known = store.map(|store| store.get(&key)).transpose()?.flatten();
        let mut carried = known.and_then(|known| Carried::deserialize(known).ok()).unwrap_or_default();
        let mut rows = past.rows(&session.id)?;
        let digest = Some(short_hash(&serde_json::to_vec(&rows)?));
        let mut here = store.and_then(|store| store.stored(&id_here(&session.id, carried.part)));
        let writable = store.filter(|_| !self.is_dry);
        match &here {
            None if carried.digest.is_some() => return Ok(Some(Verdict::Stays)),
            Some(here) if carried.digest == digest => {
                if let Some(store) = writable.filter(|_| session.is_archived)
                    && !has_gone_on(store, &here.id)?
                {
                    Archived::mark(store, here)?;
                }
                let is_renamed = carried.title != session.title && !has_own_title(here, &carried);
                if let Some(store) = writable.filter(|_| is_renamed) {
                    self.give_title(store, &here.id, session.title.as_deref());
                    put(store, &key, &json!(Carried { title: session.title.clone(), ..carried }))?;
                }
                return Ok(Some(if is_renamed { Verdict::Update } else { Verdict::Same }));
            }
            // An older copy of the same home.
            Some(_) if carried.digest.is_some() && rows.last().is_none_or(|(id, _)| *id < carried.rows.1) => {
                return Ok(Some(Verdict::Stays));
            }
            _ => {}
        }
        let verdict = if carried.digest.is_some() { Verdict::Update } else { Verdict::Add };
        while let Some((store, taken)) = store.zip(here.as_ref())
            && has_gone_on(store, &taken.id)?
        {
            carried = Carried {
                part: carried.part + 1,
                rows: (carried.rows.1, carried.rows.1),
                ..Carried::default()
            };
            here = store.stored(&id_here(&session.id, carried.part));
        }
        rows.retain(|(id, _)| *id > carried.rows.0);
        let (steps, id) = (plan::plan(past, &rows)?, id_here(&session.id, carried.part));
        if steps.is_empty() {
            run.empty += u64::from(verdict == Verdict::Add);
            return Ok((verdict == Verdict::Update).then_some(Verdict::Stays));
        }
        if let Some((store, here)) = writable.zip(here) {
            if let Err(open) = store.claim(&id) {
                anyhow::bail!("{open}, and import again");
            }
            let own_title = here.title.clone().filter(|_| has_own_title(&here, &carried));
            carried = Carried { digest: None, own_title: own_title.or(carried.own_title), ..carried };
            put(store, &key, &json!(carried))?;
            store.delete(&id)?;
        }
        let info = SessionInfo {
            id,
            title: None,
            preview: String::new(),
            source: source_of(session, jobs),
            workspace: self.workspace_of(session)?,
            started_at_ms: session.started_at_ms.unwrap_or_default(),
            updated_at_ms: 0,
        };
        self.write(writable, past, session, &steps, info.clone(), run)?;
        run.undone += rows.iter().filter(|(_, standing)| *standing == Standing::Undone).count() as u64;
        if info.id != session.id {
            let why = if carried.part > 0 {
                "is in use here, so Hermes' later messages"
            } else {
                "has an id that cannot name a folder, so its messages"
            };
            self.report.to_do.push(format!("the session {} {why} are the session {}", session.id, info.id));
        }
        if let Some(store) = writable {
            let title = carried.own_title.take().or(session.title.clone().filter(|_| carried.part == 0));
            self.give_title(store, &info.id, title.as_deref());
            if session.is_archived {
                Archived::mark(store, &store.find(&info.id)?)?;
            }
            let rows = (carried.rows.0, rows.last().map_or(0, |(id, _)| *id));
            put(store, &key, &json!(Carried { digest, rows, title: session.title.clone(), ..carried }))?;
        }
        Ok(Some(verdict))
    }

    fn write(
        &self,
        store: Option<&Store>,
        past: &Past,
        session: &Session,
        steps: &[Step],
        mut info: SessionInfo,
        run: &mut Run,
    ) -> Result<()> {
        let _claim = store.map(|store| store.claim(&info.id)).transpose()?;
        let zone = self.loaded.config.time_zone()?;
        let mut scribe = Scribe::new(session, run.trust_in(past, session)?, &zone);
        scribe.note_correspondent();
        for step in steps.iter().map(Some).chain([None]) {
            match step {
                Some(Step::Message(id)) => {
                    let message = past.message(*id)?;
                    run.lost_parts += message.lost_parts;
                    scribe.message(message);
                }
                Some(Step::Recap(id)) => scribe.recap(past.message(*id)?),
                Some(Step::Compacted { summary, kept }) => {
                    let row = summary.map(|id| past.message(id)).transpose()?;
                    scribe.compact(row.and_then(|row| row.summary), *kept);
                }
                None => {}
            }
            let batch = if step.is_some() { scribe.batch() } else { Some(scribe.finish()) };
            if let Some((store, batch)) = store.zip(batch) {
                info.preview = text::preview(&scribe.opening, 60);
                store.append(&info, &batch)?;
            }
        }
        run.mended += scribe.mended;
        Ok(())
    }

    fn give_title(&mut self, store: &Store, id: &str, title: Option<&str>) {
        let Some(title) = title.map(|title| text::preview(title, 100)).filter(|title| !title.is_empty())
        else {
            return;
        };
        let refusal = store.rename(id, &title).err();
        self.report.left.extend(refusal.map(|refusal| format!("the title of the session {id}: {refusal}")));
    }
}

fn has_own_title(here: &SessionInfo, carried: &Carried) -> bool {
    here.title.is_some() && here.title != carried.title.as_deref().map(|title| text::preview(title, 100))
}

fn has_gone_on(store: &Store, id: &str) -> Result<bool> {
    let mut has_gone_on = false;
    store.replay(id, &mut |record| has_gone_on |= record.origin.door != DOOR)?;
    Ok(has_gone_on)
}
