//! `skills/.history.jsonl`: each change by the agent, written down before it is made, and the way back.
//!
//! Invariant: a change is taken back only from files that are as it left them, so no later edit is lost.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Asker, Author, Seq};

use super::files::{self, failure};
use super::plan::{Deed, Plan};
use super::{ARCHIVE, Skills, State};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: u64,
    pub at: Timestamp,
    pub skill: String,
    pub summary: String,
    /// Such as `conversation`, `review` or `owner`.
    pub by: String,
    /// The session and step whose undo takes it back.
    pub filed: Option<(String, Seq)>,
    /// The change that this one takes back.
    pub reverts: Option<u64>,
    pub edit: Edit,
}

/// Paths are relative to the folder of skills.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// `None` is no file.
    Text {
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
    },
}

impl Skills {
    /// Oldest first. A line that a crash cut short stands for no change.
    pub fn history(&self) -> Result<Vec<Change>, String> {
        match std::fs::read(self.log()) {
            Ok(bytes) => Ok(bytes
                .split(|byte| *byte == b'\n')
                .filter_map(|line| serde_json::from_slice(line).ok())
                .collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(failure("read", &self.log(), error)),
        }
    }

    /// Takes back one change at the owner's word, and returns it.
    pub fn revert_change(&self, id: u64) -> Result<Change, String> {
        let _lock = self.lock()?;
        let change = self.history()?.into_iter().find(|change| change.id == id);
        let change =
            change.ok_or_else(|| format!("there is no change {id}; see `talaria skills history`"))?;
        if !self.starts_from(&change.edit.inverse()) {
            return Err(format!(
                "the skill {} is no longer as change {id} left it; revert later changes first",
                change.skill
            ));
        }
        self.take_back(&change, None).map(|()| change)
    }

    /// The caller holds the lock.
    pub(super) fn apply(&self, plan: &Plan, asker: &Asker) -> Result<(), String> {
        let Plan { name, folder, .. } = plan;
        let below = |path: &Path| path.strip_prefix(self.folder()).unwrap_or(path).to_owned();
        let edit = match plan.deed {
            Deed::Delete => {
                Edit::Move { from: below(folder), to: below(&self.archive_place(&super::slug(name))) }
            }
            _ => Edit::Text {
                path: below(&folder.join(&plan.file)),
                before: plan.before.clone(),
                after: plan.after.clone(),
            },
        };
        // A record that cannot be kept must stop the change, not follow it.
        self.usage.of(name)?;
        if plan.is_agents && plan.deed != Deed::Create {
            self.claim(name, folder)?;
        }
        let by = if asker.author == Author::Conversation { "conversation" } else { "review" };
        let (filed, summary) = (Some(asker.filed.clone()), plan.summary.clone());
        self.commit(Change {
            id: 0,
            at: self.usage.now(),
            skill: name.clone(),
            summary,
            by: by.to_owned(),
            filed,
            reverts: None,
            edit,
        })?;
        if plan.is_agents && plan.deed != Deed::Delete {
            self.claim(name, folder)?;
        }
        self.usage.update(name, |record, now| match plan.deed {
            Deed::Create => {
                (record.created_at, record.state, record.archived_at) = (Some(now), State::Active, None)
            }
            Deed::Delete => {}
            Deed::Patch | Deed::Edit | Deed::WriteFile | Deed::RemoveFile => {
                (record.patch_count, record.last_patched_at) =
                    (record.patch_count.saturating_add(1), Some(now));
                record.state = State::Active;
            }
        })
    }

    pub(super) fn undo(
        &self,
        session: &str,
        steps: Range<Seq>,
        by: Option<Seq>,
    ) -> Result<Vec<String>, String> {
        let _lock = self.log().exists().then(|| self.lock()).transpose()?;
        let history = self.history()?;
        let step =
            |change: &Change| change.filed.as_ref().filter(|(own, _)| own == session).map(|(_, step)| *step);
        let mut due: Vec<&Change> = Vec::new();
        for change in history
            .iter()
            .filter(|change| step(change).is_some_and(|step| steps.contains(&step) || Some(step) == by))
        {
            // What was taken back within these steps, or by this very undo before a crash, is done with.
            match due.iter().position(|earlier| Some(earlier.id) == change.reverts) {
                Some(at) if step(change) != by || !self.starts_from(&change.edit) => drop(due.remove(at)),
                _ if step(change) != by => due.push(change),
                _ => {}
            }
        }
        let line = |change: &Change| match by {
            None => Ok(format!("take back: {}", change.summary)),
            Some(by) if self.starts_from(&change.edit.inverse()) => self
                .take_back(change, Some((session.to_owned(), by)))
                .map(|()| format!("took back: {}", change.summary)),
            Some(_) => Ok(format!("not taken back, as the skill has changed since: {}", change.summary)),
        };
        due.into_iter().rev().map(line).collect()
    }

    fn take_back(&self, change: &Change, filed: Option<(String, Seq)>) -> Result<(), String> {
        self.commit(Change {
            id: 0,
            at: self.usage.now(),
            skill: change.skill.clone(),
            summary: change
                .summary
                .strip_prefix("undo ")
                .map_or_else(|| format!("undo {}", change.summary), str::to_owned),
            by: "owner".to_owned(),
            filed,
            reverts: Some(change.id),
            edit: change.edit.inverse(),
        })
    }

    /// Numbers a change, writes it down and makes it. The caller holds [`Skills::lock`].
    pub fn commit(&self, change: Change) -> Result<(), String> {
        let id = self.history()?.iter().map(|earlier| earlier.id).max().unwrap_or(0) + 1;
        let line =
            serde_json::to_string(&Change { id, ..change.clone() }).map_err(|error| error.to_string())?;
        let append = || {
            let mut log = File::options().create(true).append(true).open(self.log())?;
            let length = log.metadata()?.len();
            // The break comes first, in case the last line was cut short.
            write!(log, "{}{line}", if length > 0 { "\n" } else { "" })?;
            log.sync_data().map(|()| (log, length))
        };
        let (log, length) = append().map_err(|error| failure("write", &self.log(), error))?;
        // Should the line stay, it is harmless: the files are not as it says.
        self.make(&change.edit).inspect_err(|_| drop(log.set_len(length)))?;
        let Edit::Move { to, .. } = &change.edit else { return Ok(()) };
        self.usage.update(&change.skill, |record, now| match to.starts_with(ARCHIVE) {
            true => (record.state, record.archived_at) = (State::Archived, Some(now)),
            false => {
                (record.state, record.archived_at, record.last_viewed_at) = (State::Active, None, Some(now))
            }
        })
    }

    fn starts_from(&self, edit: &Edit) -> bool {
        let root = self.folder();
        match edit {
            Edit::Text { path, before, .. } => {
                std::fs::read(root.join(path)).ok() == before.clone().map(String::into_bytes)
            }
            Edit::Move { from, to } => root.join(from).exists() && !root.join(to).exists(),
        }
    }

    fn make(&self, edit: &Edit) -> Result<(), String> {
        let place =
            |path: &Path| files::relative(&path.to_string_lossy()).map(|path| self.folder().join(path));
        match edit {
            Edit::Move { from, to } => files::relocate(&place(from)?, &place(to)?),
            Edit::Text { path, after: Some(text), .. } => files::replace(&place(path)?, text.as_bytes()),
            Edit::Text { path: name, after: None, .. } => {
                let path = place(name)?;
                std::fs::remove_file(&path).map_err(|error| failure("remove", &path, error))?;
                // It stops at the first folder that holds something.
                let mut folders = path.ancestors().take(name.components().count()).skip(1);
                folders.try_for_each(std::fs::remove_dir).or(Ok(()))
            }
        }
    }

    fn log(&self) -> PathBuf {
        self.folder().join(".history.jsonl")
    }
}

impl Edit {
    fn inverse(&self) -> Edit {
        match self.clone() {
            Edit::Text { path, before, after } => Edit::Text { path, before: after, after: before },
            Edit::Move { from, to } => Edit::Move { from: to, to: from },
        }
    }
}
