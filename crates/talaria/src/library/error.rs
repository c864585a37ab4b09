//! Why there is no answer.

use std::fmt;

/// A failure. Its text names the cause and the cure.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    pub(super) partial: String,
}

/// What sort of [`Error`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The agent could not be built: its home, config, options or tools are at fault.
    Setup,
    /// The turn was interrupted.
    Interrupted,
    /// The turn reached a limit on requests, time, spending or output, or kept failing in one way.
    Limit,
    /// The message was refused, or the model or the journal failed.
    Failed,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), partial: String::new() }
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the model last said before the turn ended. It may be empty.
    pub fn partial(&self) -> &str {
        &self.partial
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
