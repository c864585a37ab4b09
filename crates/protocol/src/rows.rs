//! Durable queues and registers, such as the inbox, the outbox and the runs of jobs.

use async_trait::async_trait;
use serde_json::Value;

use crate::JournalError;

/// Rows of JSON in named books, shared by all processes of a home.
#[async_trait]
pub trait Rows: Send + Sync {
    fn row(&self, book: &str, key: &str) -> Result<Option<Row>, JournalError>;

    /// In the order in which they were first written.
    fn rows(&self, book: &str, filter: RowFilter<'_>) -> Result<Vec<Row>, JournalError>;

    /// Makes all of the writes or, if the condition of one fails, none. Says which.
    fn write(&self, writes: &[RowWrite<'_>]) -> Result<bool, JournalError>;

    /// Deletes a book's closed rows from before `at_ms`, but for the newest `keep` of each group.
    fn prune(&self, book: &str, at_ms: i64, keep: u32) -> Result<(), JournalError>;

    /// Returns once everything written so far would survive a power cut.
    async fn flush(&self) -> Result<(), JournalError>;

    /// Changes whenever another process has written to the database. It costs microseconds.
    fn revision(&self) -> Result<i64, JournalError>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub key: String,
    /// What it belongs to, such as a chat or a job.
    pub group: String,
    /// Whether something remains to be done about it.
    pub open: bool,
    pub at_ms: i64,
    pub value: Value,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RowFilter<'a> {
    pub group: Option<&'a str>,
    pub only_open: bool,
    pub newest_first: bool,
    pub limit: Option<u32>,
}

/// Each names its book first.
#[derive(Debug, Clone, Copy)]
pub enum RowWrite<'a> {
    /// On the condition that the key is new.
    Insert(&'a str, &'a Row),
    Put(&'a str, &'a Row),
    /// On the condition that the row's value is still `old`.
    Swap {
        book: &'a str,
        old: &'a Value,
        new: &'a Row,
    },
    Delete(&'a str, &'a str),
}
