//! The past, as searches see it. Turns that were undone or rewound are no part of it.

use crate::{JournalError, Seq, SessionInfo};

/// An index of the journal, which lags until [`Archive::index`] is called. Every call may block.
pub trait Archive: Send {
    /// Takes in a bounded batch of entries, and returns about how many are left.
    fn index(&mut self) -> Result<u64, JournalError>;

    /// Utterances with the query's words or, failing that, with some of them. Any text is a query.
    fn search(&self, query: &str, within: &Within, order: Order, limit: usize)
    -> Result<Found, JournalError>;

    /// In order: up to `before` utterances of a session before its entry `at`, and up to `after` from there on.
    fn around(
        &self,
        session: &str,
        at: Seq,
        before: usize,
        after: usize,
        within: &Within,
    ) -> Result<Vec<Utterance>, JournalError>;

    /// Sessions in which something was said, the latest first.
    fn sessions(&self, within: &Within, limit: usize) -> Result<Vec<Visit>, JournalError>;

    /// The files that sessions changed, the latest first.
    fn files(&self, within: &Within, limit: usize) -> Result<Vec<ChangedFile>, JournalError>;

    /// The newest messages and replies that have no vector by the embedder `name`.
    fn unembedded(&self, name: &str, local_too: bool, limit: usize) -> Result<Vec<Utterance>, JournalError>;

    /// Each replaces the utterance's vector by any other embedder.
    fn keep_vectors(&mut self, name: &str, vectors: &[(&Utterance, Vec<f32>)]) -> Result<(), JournalError>;

    /// The utterances that are most like `vector`, the likest first, each with its dot product.
    fn nearest(
        &self,
        name: &str,
        vector: &[f32],
        within: &Within,
        limit: usize,
    ) -> Result<Vec<(Utterance, f32)>, JournalError>;
}

/// Narrows a search. The default is all history but that of reviews.
#[derive(Debug, Clone, Default)]
pub struct Within {
    pub session: Option<String>,
    /// Only sessions whose role has this memory.
    pub memory: Option<String>,
    pub source: Option<String>,
    /// All of them, if it is empty.
    pub speakers: Vec<Speaker>,
    pub since_ms: Option<i64>,
    /// The first moment that is left out.
    pub until_ms: Option<i64>,
    /// Leaves out a session from this entry on.
    pub without: Option<(String, Seq)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    User,
    /// Its text, and the arguments of its calls.
    Assistant,
    Tool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Best,
    Newest,
    Oldest,
}

#[derive(Debug, Clone, Default)]
pub struct Found {
    pub utterances: Vec<Utterance>,
    /// Whether they have only some of the query's words.
    pub partial: bool,
}

/// A message, a reply or a tool's result.
#[derive(Debug, Clone, PartialEq)]
pub struct Utterance {
    pub session: String,
    pub title: Option<String>,
    pub source: String,
    pub seq: Seq,
    pub at_ms: i64,
    pub speaker: Speaker,
    /// As the journal has it, so a key that a user pasted is not masked.
    pub text: String,
    /// Whether it may hold outside text.
    pub outside: bool,
}

/// What a session had in a period.
#[derive(Debug, Clone, PartialEq)]
pub struct Visit {
    pub session: SessionInfo,
    pub utterances: u64,
    /// The first of them.
    pub first: Utterance,
    pub last_at_ms: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChangedFile {
    pub path: String,
    pub session: String,
    pub at_ms: i64,
    /// Whether outside text may have shaped its name.
    pub outside: bool,
}
