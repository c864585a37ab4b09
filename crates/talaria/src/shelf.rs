//! Stored sessions, read as they stand or erased with all that belongs to them.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use talaria_core::{Archived, Fold, SUBAGENT, Timeline};
use talaria_protocol::{Event, Journal, JournalError, Ledger, Record, Seq, SessionFilter};
use talaria_server::Shelf;
use talaria_store::{SnapshotStore, Store};

use crate::home::Home;

pub struct HomeShelf {
    pub home: Home,
    pub store: Arc<Store>,
}

/// With its subagents, snapshots and stored output.
pub fn erase(home: &Home, store: &Store, session: &str) -> Result<()> {
    let source = Some(format!("{SUBAGENT}:{session}"));
    let subagents = store.list(&SessionFilter { source, ..SessionFilter::default() })?;
    for id in [session].into_iter().chain(subagents.iter().map(|session| session.id.as_str())) {
        store.delete(id)?;
        Archived::forget(store, id)?;
        SnapshotStore::new(&home.path, Default::default(), Default::default()).forget(id)?;
        let stored_output = home.outputs().join(id);
        match std::fs::remove_dir_all(&stored_output) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => outcome.with_context(|| format!("cannot delete {}", stored_output.display()))?,
        }
    }
    Ok(())
}

impl Shelf for HomeShelf {
    fn standing(&self, session: &str) -> Result<Vec<Record>, JournalError> {
        Timeline::standing(&*self.store, session)
    }

    fn events(&self, session: &str, after: Seq) -> Result<Vec<Event>, JournalError> {
        let (mut fold, mut events) = (Fold::default(), Vec::new());
        self.store.replay(session, &mut |record| {
            let seq = record.seq;
            let kind = fold.apply(record).filter(|_| seq > after);
            events.extend(kind.map(|kind| Event { seq, replayed: true, kind }));
        })?;
        Ok(events)
    }

    fn remove_title(&self, session: &str) -> Result<(), JournalError> {
        self.store.remove_title(session)
    }

    fn delete(&self, session: &str) -> Result<(), String> {
        erase(&self.home, &self.store, session).map_err(|error| format!("{error:#}"))
    }

    fn ledger(&self) -> &dyn Ledger {
        &*self.store
    }
}
