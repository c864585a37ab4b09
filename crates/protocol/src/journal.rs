//! Where sessions are kept.

use async_trait::async_trait;

use crate::{Record, SessionInfo};

/// An append-only store of sessions.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Makes this task the session's only writer, across processes, until the claim is dropped.
    fn claim(&self, session: &str) -> Result<Claim, JournalError>;

    /// Whether someone has claimed it, or may have. To ask keeps nobody out.
    fn is_held(&self, session: &str) -> bool;

    /// Appends all of `records` or none, creating the session with its first. They then survive
    /// the death of the process, and after [`Journal::sync`] a power cut too.
    fn append(&self, session: &SessionInfo, records: &[Record]) -> Result<(), JournalError>;

    /// Returns once everything appended so far is on the disk.
    async fn sync(&self) -> Result<(), JournalError>;

    /// Passes each of the session's records to `visit`, in order.
    fn replay(&self, session: &str, visit: &mut dyn FnMut(Record)) -> Result<(), JournalError>;

    /// Sessions, the most recently used first.
    fn list(&self, filter: &SessionFilter) -> Result<Vec<SessionInfo>, JournalError>;

    /// The one session with this id, title or start of an id.
    fn find(&self, name: &str) -> Result<SessionInfo, JournalError>;

    /// The session with exactly this id.
    fn stored(&self, id: &str) -> Option<SessionInfo> {
        self.find(id).ok().filter(|found| found.id == id)
    }

    fn rename(&self, session: &str, title: &str) -> Result<(), JournalError>;
}

/// Ownership of a session; dropping it lets go.
pub type Claim = Box<dyn Send + Sync>;

#[derive(Debug, Clone, Default)]
pub struct SessionFilter {
    pub source: Option<String>,
    pub workspace: Option<std::path::PathBuf>,
    pub limit: Option<u32>,
}

/// The cause and the cure, for a person.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);
