//! The changes that `skills/.history.jsonl` records.
//!
//! Invariant: a change is taken back only from files that are as it left them, so no later edit is lost.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talaria_protocol::Asker;

use super::plan::{Deed, Plan};
use super::{ARCHIVE, Skills, State, Usage};
use crate::files::{self, failure};
use crate::history::{Log, Reversible};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub skill: String,
    #[serde(rename = "edit")]
    pub act: Act,
}

/// As it is stored, its paths are relative to the folder of skills.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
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
    pub fn log(&self) -> Log<Edit> {
        Log::new(&self.folder(), ".history.jsonl").timed_by(self.setup.clock.clone())
    }

    /// The caller holds the lock.
    pub(super) fn apply(&self, plan: &Plan, asker: &Asker) -> Result<(), String> {
        let Plan { name, folder, .. } = plan;
        let path = folder.join(&plan.file);
        let act = match plan.deed {
            Deed::Delete => Act::Move { from: folder.clone(), to: self.archive_place(&super::slug(name)) },
            // A skill that is built in has text and no file, and an undo must leave it none.
            _ => Act::Text {
                before: plan.before.clone().filter(|_| path.exists()),
                after: plan.after.clone(),
                path,
            },
        };
        // A record that cannot be kept must stop the change, not follow it.
        self.usage.of(name)?;
        if plan.is_agents && plan.deed != Deed::Create {
            self.claim(name, folder)?;
        }
        self.log().make(&Edit { skill: name.clone(), act }, &plan.summary, Some(asker))?;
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
}

impl Edit {
    /// `None` for a skill that was moved.
    pub fn diff(&self) -> Option<String> {
        let Act::Text { path, before, after } = &self.act else { return None };
        let ([old, new], name) =
            ([before, after].map(|text| text.as_deref().unwrap_or_default()), path.to_string_lossy());
        Some(similar::TextDiff::from_lines(old, new).unified_diff().header(&name, &name).to_string())
    }
}

impl Reversible for Edit {
    fn stored(&self, folder: &Path) -> Self {
        let below = |path: PathBuf| path.strip_prefix(folder).unwrap_or(&path).to_owned();
        let act = match self.act.clone() {
            Act::Text { path, before, after } => Act::Text { path: below(path), before, after },
            Act::Move { from, to } => Act::Move { from: below(from), to: below(to) },
        };
        Self { skill: self.skill.clone(), act }
    }

    fn can_be_made(&self, folder: &Path) -> Result<bool, String> {
        Ok(match &self.act {
            Act::Text { path, before, .. } => {
                std::fs::read(folder.join(path)).ok().as_deref() == before.as_deref().map(str::as_bytes)
            }
            Act::Move { from, to } => folder.join(from).exists() && !folder.join(to).exists(),
        })
    }

    fn make(&self, folder: &Path) -> Result<(), String> {
        let place = |path: &Path| files::relative(&path.to_string_lossy()).map(|path| folder.join(path));
        match &self.act {
            Act::Move { from, to } => files::relocate(&place(from)?, &place(to)?),
            Act::Text { path, after: Some(text), .. } => files::replace(&place(path)?, text.as_bytes()),
            Act::Text { path: name, after: None, .. } => {
                let path = place(name)?;
                std::fs::remove_file(&path).map_err(|error| failure("remove", &path, error))?;
                // It stops at the first folder that holds something.
                let mut folders = path.ancestors().take(name.components().count()).skip(1);
                folders.try_for_each(std::fs::remove_dir).or(Ok(()))
            }
        }
    }

    fn follow_up(&self, folder: &Path, at: Timestamp) -> Result<(), String> {
        let Act::Move { to, .. } = &self.act else { return Ok(()) };
        let usage = Usage::new(folder.to_owned(), Arc::new(move || at));
        usage.update(&self.skill, |record, now| match to.starts_with(ARCHIVE) {
            true => (record.state, record.archived_at) = (State::Archived, Some(now)),
            false => {
                (record.state, record.archived_at, record.last_viewed_at) = (State::Active, None, Some(now))
            }
        })
    }

    fn inverse(&self, folder: &Path) -> Result<Option<Self>, String> {
        let act = match self.act.clone() {
            Act::Text { path, before, after } => Act::Text { path, before: after, after: before },
            Act::Move { from, to } => Act::Move { from: to, to: from },
        };
        let inverse = Self { skill: self.skill.clone(), act };
        Ok(inverse.can_be_made(folder)?.then_some(inverse))
    }
}
