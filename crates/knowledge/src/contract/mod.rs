//! `CONTRACT.md`: the owner's standing rules, and the routine for the end of a conversation.
//!
//! Invariant: the agent changes it only by a proposal that the owner has accepted.

pub(crate) mod edit;
mod text;
mod tool;

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;
use talaria_protocol::{Knowledge, Seq};

use crate::{files, history};
pub use tool::Proposal;

pub type Log = history::Log<edit::Edit>;
pub type Change = history::Change<edit::Edit>;

pub const FILE: &str = "CONTRACT.md";
const MAX_BYTES: usize = 64_000;

#[derive(Clone)]
pub struct Contract {
    home: PathBuf,
}

/// A rule, and the change that brought it. One with none was written by hand.
#[derive(Serialize)]
pub struct Origin {
    pub rule: String,
    pub change: Option<Change>,
}

impl Contract {
    /// It costs no I/O.
    pub fn new(home: PathBuf) -> Self {
        Self { home }
    }

    pub fn log(&self) -> Log {
        Log::new(&self.home, ".contract-history.jsonl")
    }

    /// The rules that have all the words of `query` in them.
    pub fn why(&self, query: &str) -> Result<Vec<Origin>, String> {
        let (contract, changes) = (self.contract()?.unwrap_or_default(), self.log().changes()?);
        let query = query.to_lowercase();
        let is_meant = |rule: &&str| query.split_whitespace().all(|word| rule.to_lowercase().contains(word));
        let origin = |rule: &str| {
            let has = |file: &Option<String>| {
                file.iter().flat_map(|file| text::rules(file)).any(|known| known == rule)
            };
            // A redo has no reason of its own.
            let brought = |change: &&Change| {
                change.reverts.is_none() && has(&change.edit.new) && !has(&change.edit.old)
            };
            Origin { rule: rule.to_owned(), change: changes.iter().rfind(brought).cloned() }
        };
        Ok(text::rules(&contract).filter(is_meant).map(origin).collect())
    }

    /// The file as it is, even if it is too long to be used.
    pub fn text(&self) -> Result<Option<String>, String> {
        files::read_if_any(&self.path())
    }

    /// Replaces the whole text at the owner's word, unless it is no longer `old`.
    pub fn rewrite(&self, old: Option<String>, new: &str) -> Result<(), String> {
        let new = text::joined(&new.lines().collect::<Vec<_>>(), old.as_deref().unwrap_or_default());
        if new.len() > MAX_BYTES {
            return Err(format!("it may have {} kB; move procedures to skills", MAX_BYTES / 1000));
        } else if old.as_deref().unwrap_or_default() == new {
            return Ok(());
        }
        let edit =
            edit::Edit { path: self.path(), old, new: Some(new), reason: String::new(), by_lines: true };
        self.log().make(&edit, "edit the contract", None)
    }

    fn path(&self) -> PathBuf {
        self.home.join(FILE)
    }
}

impl Knowledge for Contract {
    fn contract(&self) -> Result<Option<String>, String> {
        match files::read_if_any(&self.path())? {
            Some(rules) if rules.len() > MAX_BYTES => Err(format!(
                "{} is over {} kB, too long for every prompt; move procedures to skills",
                self.path().display(),
                MAX_BYTES / 1000
            )),
            rules => Ok(rules.filter(|rules| !rules.trim().is_empty())),
        }
    }

    fn revert(&self, session: &str, steps: Range<Seq>, by: Option<Seq>) -> Result<Vec<String>, String> {
        self.log().undo(session, steps, by)
    }

    fn closing_routine(&self) -> Option<String> {
        text::closing_routine(&self.contract().ok()??)
    }
}
