//! What calls did to files, kept so that it can be taken back.
//!
//! Changes are filed under a step, the number of a journal entry: a turn's first, or an undo's own.
//! To redo is therefore to revert the undo's step.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::{CancellationToken, JournalError, Seq};

#[async_trait]
pub trait Snapshots: Send + Sync {
    /// Has the present state of what a call may change on the disk when it returns.
    async fn before(&self, call: Footprint) -> Result<Box<dyn Recording>, JournalError>;

    /// What [`Snapshots::revert`] would do now.
    async fn preview(&self, session: &str, steps: &[Seq]) -> Result<Reversal, JournalError>;

    /// Takes back what `steps` changed, except where a file has changed since, and files that under
    /// the step `by`. After a crash, the same call finishes the work.
    async fn revert(&self, session: &str, steps: &[Seq], by: Seq) -> Result<Reversal, JournalError>;
}

/// Where one call may change things.
pub struct Footprint {
    pub session: String,
    pub step: Seq,
    pub workspace: PathBuf,
    /// Files and folders, the workspace among them if the call may change anything in it.
    pub paths: Vec<PathBuf>,
    /// What is never copied, with all below it, when it lies in a folder that is.
    pub hidden: Vec<PathBuf>,
    pub stop: CancellationToken,
}

/// A running call. To drop it unfinished is as a crash.
#[async_trait]
pub trait Recording: Send + Sync {
    /// What is not covered, if this session has not been told yet.
    fn warnings(&self) -> &[String];

    /// Files what has changed as the call's work.
    async fn finish(self: Box<Self>) -> Result<(), JournalError>;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reversal {
    /// In the order of their paths.
    pub files: Vec<(PathBuf, Fate)>,
    /// What was not recorded, in sentences.
    pub gaps: Vec<String>,
    /// The steps of which there is no record.
    pub unknown: Vec<Seq>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    /// It gets its earlier content, mode or target.
    Reverted,
    Recreated,
    Removed,
    /// It stays as it is, for this reason.
    Left(String),
}
