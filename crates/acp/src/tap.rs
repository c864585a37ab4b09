//! Notes what an editor shows and events leave out, as the entries pass into or out of the journal.
//!
//! An entry is in the journal before its event is sent, so what is noted here is never late.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use talaria_protocol::{
    Change, Claim, Effect, Entry, Image, Journal, JournalError, Record, Seq, SessionFilter, SessionInfo,
};

pub struct Tap {
    journal: Arc<dyn Journal>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The first that is claimed. Subagents and reviews use the same journal later.
    session: Option<String>,
    noted: HashMap<Seq, Noted>,
}

#[derive(Default)]
pub(crate) struct Noted {
    pub paths: Vec<PathBuf>,
    pub changes: Vec<Change>,
    pub images: Vec<Image>,
}

impl Tap {
    pub fn new(journal: Arc<dyn Journal>) -> Self {
        Self { journal, state: Mutex::default() }
    }

    pub(crate) fn take(&self, seq: Seq) -> Noted {
        self.state().noted.remove(&seq).unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, session: &str, record: &Record) {
        let path = |effect: &Effect| match effect {
            Effect::Read { path } | Effect::Write { path } => Some(path.clone()),
            _ => None,
        };
        let noted = match &record.entry {
            Entry::ToolStarted { effects, .. } => {
                Noted { paths: effects.iter().filter_map(path).collect(), ..Noted::default() }
            }
            Entry::ToolFinished { result, .. } => {
                Noted { changes: result.changes.clone(), ..Noted::default() }
            }
            Entry::Input { images, .. } => Noted { images: images.clone(), ..Noted::default() },
            _ => return,
        };
        let mut state = self.state();
        if state.session.as_deref() == Some(session) {
            state.noted.insert(record.seq, noted);
        }
    }
}

#[async_trait]
impl Journal for Tap {
    fn claim(&self, session: &str) -> Result<Claim, JournalError> {
        self.state().session.get_or_insert_with(|| session.to_owned());
        self.journal.claim(session)
    }

    fn is_held(&self, session: &str) -> bool {
        self.journal.is_held(session)
    }

    fn append(&self, session: &SessionInfo, records: &[Record]) -> Result<(), JournalError> {
        self.journal.append(session, records)?;
        records.iter().for_each(|record| self.note(&session.id, record));
        Ok(())
    }

    async fn sync(&self) -> Result<(), JournalError> {
        self.journal.sync().await
    }

    fn replay(&self, session: &str, visit: &mut dyn FnMut(Record)) -> Result<(), JournalError> {
        self.journal.replay(session, &mut |record| {
            self.note(session, &record);
            visit(record);
        })
    }

    fn list(&self, filter: &SessionFilter) -> Result<Vec<SessionInfo>, JournalError> {
        self.journal.list(filter)
    }

    fn find(&self, name: &str) -> Result<SessionInfo, JournalError> {
        self.journal.find(name)
    }

    fn rename(&self, session: &str, title: &str) -> Result<(), JournalError> {
        self.journal.rename(session, title)
    }
}
