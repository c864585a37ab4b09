//! A plain file of changes, each written down before it is made, and the way back.
//!
//! Invariant: taking a change back never loses a later edit.

use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Asker, Author, Seq};

use crate::files::{self, failure};

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// What one kind of history records. `folder` is what its paths start from.
pub trait Reversible: Serialize + DeserializeOwned + Clone {
    /// As it is written down, so that the folder can be moved.
    fn stored(&self, _folder: &Path) -> Self {
        self.clone()
    }

    /// Whether the files are as they were before it, so that it can be made.
    fn can_be_made(&self, folder: &Path) -> Result<bool, String>;

    fn make(&self, folder: &Path) -> Result<(), String>;

    /// Brings other records in step, once it has been made.
    fn follow_up(&self, _folder: &Path, _at: Timestamp) -> Result<(), String> {
        Ok(())
    }

    /// What takes it back from the files as they are now, unless that would lose a later edit.
    fn inverse(&self, folder: &Path) -> Result<Option<Self>, String>;
}

#[derive(Clone)]
pub struct Log<Edit> {
    folder: PathBuf,
    path: PathBuf,
    clock: Clock,
    edits: PhantomData<Edit>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change<Edit> {
    pub id: u64,
    pub at: Timestamp,
    pub summary: String,
    /// Such as `conversation`, `review` or `owner`.
    pub by: String,
    /// The session and step whose undo takes it back.
    pub filed: Option<(String, Seq)>,
    /// The change that this one takes back.
    pub reverts: Option<u64>,
    #[serde(flatten)]
    pub edit: Edit,
}

impl<Edit: Reversible> Log<Edit> {
    pub(crate) fn new(folder: &Path, name: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            path: folder.join(name),
            clock: Arc::new(Timestamp::now),
            edits: PhantomData,
        }
    }

    pub(crate) fn timed_by(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Oldest first. A line that a crash cut short stands for no change.
    pub fn changes(&self) -> Result<Vec<Change<Edit>>, String> {
        match std::fs::read(&self.path) {
            Ok(bytes) => Ok(bytes
                .split(|byte| *byte == b'\n')
                .filter_map(|line| serde_json::from_slice(line).ok())
                .collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(failure("read", &self.path, error)),
        }
    }

    /// Takes back one change at the owner's word, and returns it.
    pub fn revert(&self, id: u64) -> Result<Change<Edit>, String> {
        let mut log = self.lock()?;
        let change = self.changes()?.into_iter().find(|change| change.id == id);
        let change =
            change.ok_or_else(|| format!("there is no change {id}; `history` lists those there are"))?;
        match self.take_back(&mut log, &change, None)? {
            true => Ok(change),
            false => Err(format!(
                "things are no longer as change {id} left them; revert later changes first, or edit the file"
            )),
        }
    }

    /// With no `asker`, it is the owner's own.
    pub(crate) fn make(&self, edit: &Edit, summary: &str, asker: Option<&Asker>) -> Result<(), String> {
        let by = match asker.map(|asker| asker.author) {
            None => "owner",
            Some(Author::Conversation) => "conversation",
            Some(Author::Review { .. }) => "review",
        };
        self.make_as(by, edit, summary, asker.map(|asker| asker.filed.clone()))
    }

    pub(crate) fn make_as(
        &self,
        by: &str,
        edit: &Edit,
        summary: &str,
        filed: Option<(String, Seq)>,
    ) -> Result<(), String> {
        let (mut log, edit) = (self.lock()?, edit.stored(&self.folder));
        if !edit.can_be_made(&self.folder)? {
            return Err("it was changed elsewhere just now, so nothing was written; try again".to_owned());
        }
        let (summary, by) = (summary.to_owned(), by.to_owned());
        self.commit(&mut log, Change { id: 0, at: (self.clock)(), summary, by, filed, reverts: None, edit })
    }

    /// As `Knowledge::revert`.
    pub(crate) fn undo(
        &self,
        session: &str,
        steps: Range<Seq>,
        by: Option<Seq>,
    ) -> Result<Vec<String>, String> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let (mut log, changes) = (self.lock()?, self.changes()?);
        let mut due: Vec<&Change<Edit>> = Vec::new();
        for change in &changes {
            let Some((_, step)) = change.filed.as_ref().filter(|(own, _)| own == session) else { continue };
            // This very undo, before a crash, may have written it down and got no further.
            let is_ours = Some(*step) == by;
            let counts = if is_ours { !change.edit.can_be_made(&self.folder)? } else { steps.contains(step) };
            match due.iter().position(|earlier| Some(earlier.id) == change.reverts) {
                Some(at) if counts => drop(due.remove(at)),
                None if counts && !is_ours => due.push(change),
                Some(_) | None => {}
            }
        }
        let line = |change: &Change<Edit>| {
            let (will, did, what) = match change.summary.strip_prefix("undo ") {
                Some(undone) => ("put back", "put back", undone),
                None => ("take back", "took back", change.summary.as_str()),
            };
            let verb = match by {
                None => will,
                Some(by) if self.take_back(&mut log, change, Some((session.to_owned(), by)))? => did,
                Some(_) => "not taken back, as it has changed since",
            };
            Ok(format!("{verb}: {what}"))
        };
        due.into_iter().rev().map(line).collect()
    }

    /// Says whether it could.
    fn take_back(
        &self,
        log: &mut File,
        change: &Change<Edit>,
        filed: Option<(String, Seq)>,
    ) -> Result<bool, String> {
        let Some(edit) = change.edit.inverse(&self.folder)? else { return Ok(false) };
        let summary = change
            .summary
            .strip_prefix("undo ")
            .map_or_else(|| format!("undo {}", change.summary), str::to_owned);
        let (by, reverts) = ("owner".to_owned(), Some(change.id));
        self.commit(log, Change { id: 0, at: (self.clock)(), summary, by, filed, reverts, edit })
            .map(|()| true)
    }

    fn commit(&self, log: &mut File, change: Change<Edit>) -> Result<(), String> {
        let id = self.changes()?.iter().map(|earlier| earlier.id).max().unwrap_or(0).saturating_add(1);
        let (change, failed) = (Change { id, ..change }, |error| failure("write", &self.path, error));
        let length = log.metadata().map_err(failed)?.len();
        let line = serde_json::to_string(&change).map_err(|error| failed(error.into()))?;
        // The break comes first, in case the last line was cut short.
        let line = format!("{}{line}", if length > 0 { "\n" } else { "" });
        log.write_all(line.as_bytes()).and_then(|()| log.sync_data()).map_err(failed)?;
        change.edit.make(&self.folder).inspect_err(|_| drop(log.set_len(length)))?;
        change.edit.follow_up(&self.folder, change.at)
    }

    /// The log itself, open for appending.
    fn lock(&self) -> Result<File, String> {
        files::lock(&self.path)
    }
}
