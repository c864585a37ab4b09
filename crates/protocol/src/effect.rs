//! What a tool call will do, declared before it runs.
//!
//! The one list drives approval, parallelism and crash recovery.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One thing that a call does. Paths are absolute, with symlinks resolved, and cover all below them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Effect {
    Read {
        #[serde(serialize_with = "crate::text::lossy_path")]
        path: PathBuf,
    },
    Write {
        #[serde(serialize_with = "crate::text::lossy_path")]
        path: PathBuf,
    },
    /// Runs a command. An `opaque` one may touch anything, the working directory included;
    /// otherwise the call's other effects list all that it touches.
    Run { command: String, opaque: bool },
    /// May do harm that is hard to take back, so it needs the owner's yes.
    Destroy {
        /// Completes "This call …", as in `deletes files recursively`.
        reason: String,
    },
    /// Uses a named piece of the session's own state, such as the to-do list or one background process.
    State { name: String },
    /// Puts a question to the user. The gate asks it, and the call finds the reply in its context.
    Ask { question: String, choices: Vec<String> },
}

impl Effect {
    /// Whether the world outside the journal is the same if this happens twice, or not at all.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Effect::Read { .. } | Effect::State { .. } | Effect::Ask { .. } => true,
            Effect::Write { .. } | Effect::Run { .. } | Effect::Destroy { .. } => false,
        }
    }

    /// Whether the order of the two matters, so that their calls must not overlap.
    pub fn conflicts_with(&self, other: &Effect) -> bool {
        use Effect::{Ask, Read, Run, State, Write};
        match (self, other) {
            (Run { opaque: true, .. }, _) | (_, Run { opaque: true, .. }) => true,
            (Write { path: a }, Read { path: b } | Write { path: b })
            | (Read { path: a }, Write { path: b }) => a.starts_with(b) || b.starts_with(a),
            (State { name: a }, State { name: b }) => a == b,
            (Ask { .. }, Ask { .. }) => true,
            _ => false,
        }
    }
}
