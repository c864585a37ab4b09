//! The history of the contract or of the precedents: each change, written down before it is made.
//!
//! Invariant: taking a change back never loses a later edit.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Asker, Author, Seq};

use super::edit::{self, Edit};
use crate::skills::files::{self, failure};

#[derive(Clone)]
pub struct Log {
    /// What the paths of changes start from.
    folder: PathBuf,
    path: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: u64,
    pub at: Timestamp,
    pub summary: String,
    /// `conversation`, `review` or `owner`.
    pub by: String,
    /// The session and step whose undo takes it back.
    pub filed: Option<(String, Seq)>,
    /// The change that this one takes back.
    pub reverts: Option<u64>,
    #[serde(flatten)]
    pub edit: Edit,
}

impl Log {
    pub(crate) fn new(folder: &Path, name: &str) -> Self {
        Self { folder: folder.to_owned(), path: folder.join(name) }
    }

    /// Oldest first. A line that a crash cut short stands for no change.
    pub fn changes(&self) -> Result<Vec<Change>, String> {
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
    pub fn revert(&self, id: u64) -> Result<Change, String> {
        let mut log = self.lock()?;
        let change = self.changes()?.into_iter().find(|change| change.id == id);
        let change =
            change.ok_or_else(|| format!("there is no change {id}; `history` lists those there are"))?;
        match self.take_back(&mut log, &change, None)? {
            true => Ok(change),
            false => Err(format!(
                "{} is no longer as change {id} left it; revert later changes first, or edit it",
                change.edit.path.display()
            )),
        }
    }

    /// With no `asker`, it is the owner's own.
    pub(crate) fn make(&self, edit: &Edit, summary: &str, asker: Option<&Asker>) -> Result<(), String> {
        let mut log = self.lock()?;
        if edit::read(&edit.path)? != edit.old {
            return Err(format!("{} was changed just now; try again", edit.path.display()));
        }
        let by = match asker.map(|asker| asker.author) {
            None => "owner",
            Some(Author::Conversation) => "conversation",
            Some(Author::Review { .. }) => "review",
        };
        let path = edit.path.strip_prefix(&self.folder).unwrap_or(&edit.path).to_owned();
        let (summary, by, filed) =
            (summary.to_owned(), by.to_owned(), asker.map(|asker| asker.filed.clone()));
        let edit = Edit { path, ..edit.clone() };
        self.commit(&mut log, Change { id: 0, at: Timestamp::now(), summary, by, filed, reverts: None, edit })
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
        let mut due: Vec<&Change> = Vec::new();
        for change in &changes {
            let Some((_, step)) = change.filed.as_ref().filter(|(own, _)| own == session) else { continue };
            // This very undo, before a crash, may have written it down and got no further.
            let is_ours = Some(*step) == by;
            let counts = if is_ours {
                edit::read(&self.place(change)?)? != change.edit.old
            } else {
                steps.contains(step)
            };
            match due.iter().position(|earlier| Some(earlier.id) == change.reverts) {
                Some(at) if counts => drop(due.remove(at)),
                None if counts && !is_ours => due.push(change),
                Some(_) | None => {}
            }
        }
        let line = |change: &Change| {
            let verb = match by {
                None => "take back",
                Some(by) if self.take_back(&mut log, change, Some((session.to_owned(), by)))? => "took back",
                Some(_) => "not taken back, as it has changed since",
            };
            Ok(format!("{verb}: {}", change.summary))
        };
        due.into_iter().rev().map(line).collect()
    }

    /// Says whether it could.
    fn take_back(
        &self,
        log: &mut File,
        change: &Change,
        filed: Option<(String, Seq)>,
    ) -> Result<bool, String> {
        let Some(edit) = change.edit.inverse_on(edit::read(&self.place(change)?)?) else { return Ok(false) };
        let summary = change
            .summary
            .strip_prefix("undo ")
            .map_or_else(|| format!("undo {}", change.summary), str::to_owned);
        let (by, reverts) = ("owner".to_owned(), Some(change.id));
        self.commit(log, Change { id: 0, at: Timestamp::now(), summary, by, filed, reverts, edit })
            .map(|()| true)
    }

    fn commit(&self, log: &mut File, change: Change) -> Result<(), String> {
        let id = self.changes()?.iter().map(|earlier| earlier.id).max().unwrap_or(0) + 1;
        let (change, failed) = (Change { id, ..change }, |error| failure("write", &self.path, error));
        let (path, length) = (self.place(&change)?, log.metadata().map_err(failed)?.len());
        let line = serde_json::to_string(&change).map_err(|error| failed(error.into()))?;
        // The break comes first, in case the last line was cut short.
        write!(log, "{}{line}", if length > 0 { "\n" } else { "" })
            .and_then(|()| log.sync_data())
            .map_err(failed)?;
        let made = match &change.edit.new {
            // A link into the owner's notes stays one.
            Some(new) => files::replace(&path.canonicalize().unwrap_or(path), new.as_bytes()),
            None => std::fs::remove_file(&path).map_err(|error| failure("remove", &path, error)),
        };
        made.inspect_err(|_| drop(log.set_len(length)))
    }

    fn place(&self, change: &Change) -> Result<PathBuf, String> {
        files::relative(&change.edit.path.to_string_lossy()).map(|path| self.folder.join(path))
    }

    /// The log itself, open for appending.
    fn lock(&self) -> Result<File, String> {
        files::lock(&self.path)
    }
}
