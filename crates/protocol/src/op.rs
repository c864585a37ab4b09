//! What a front door sends.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{Answer, Call, Event, Image};

/// The version of the JSON form of [`Op`] and [`Event`], which changes apart from stored entries.
pub const WIRE_VERSION: u32 = 1;

/// The longest message that is accepted, in bytes.
pub const MAX_INPUT_BYTES: usize = 4_000_000;

/// A front door's whole connection to the agent.
///
/// Dropping `ops` stops any running turn; `events` closes once that is recorded.
pub struct Link {
    pub ops: mpsc::UnboundedSender<Op>,
    pub events: mpsc::UnboundedReceiver<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// A message: it starts a turn, or steers the running one. A `key` that the session has seen
    /// is ignored; an empty one is filled in.
    Input {
        key: String,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// A turn that is this one call, with no model to choose it. `text` and `key` are as for a
    /// message, so the text counts as the sender's own words. It is refused while a turn runs.
    Call { key: String, text: String, call: Call },
    /// Something for the model to know from its next request on, such as what a job has delivered.
    /// It starts no turn. `outside` is where outside text in it came from.
    Note { key: String, text: String, outside: Option<String> },
    /// The conversation is over, so its closing routine is due. `/new` says the same.
    Close,
    /// A slash command as typed, such as `/title Taxes`.
    Command { line: String },
    /// Settles the question that was asked about `call`.
    Answer { call: String, answer: Answer },
    /// Stops the running turn and keeps the session.
    Interrupt,
}

impl Op {
    /// A message of text alone, with no key.
    pub fn say(text: impl Into<String>) -> Self {
        Op::Input { key: String::new(), text: text.into(), images: Vec::new() }
    }
}
