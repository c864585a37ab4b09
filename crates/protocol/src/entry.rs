//! The journal's entries. Their JSON is the disk format: change it only with [`ENTRY_VERSION`].

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Change, Charge, Correspondent, Effect, Image, ModelChoice, Permissions, Reply, Right, Role, ToolSchema,
    Work,
};

/// Stored with every entry, so that a later format can tell what it is reading.
pub const ENTRY_VERSION: u32 = 1;

/// An entry's place in its session, counted from 1.
pub type Seq = u64;

/// An [`Entry`] with its place, time and origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: Seq,
    /// Unix time in milliseconds.
    pub at_ms: i64,
    pub origin: Origin,
    pub entry: Entry,
}

/// One thing that happened in a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    /// What the turns from here on run with.
    Setup(Setup),
    /// A message was accepted. It starts a turn, or waits for [`Entry::Steered`] if one is running.
    Input {
        /// Makes sending the same message twice harmless.
        key: String,
        text: String,
        /// The local time as the model is told it; stored so that later requests repeat it exactly.
        stamp: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// The runtime tells the model something, such as a skill or a precedent. It starts no turn.
    Noted {
        /// Makes sending the same note twice harmless, unless it is empty.
        key: String,
        text: String,
        /// The skills whose text it holds.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skills: Vec<String>,
    },
    /// A tool has returned these images. They reach the model after the results.
    Shown {
        tool: String,
        images: Vec<Image>,
        /// What the call asked about them.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        question: String,
    },
    /// The session begins as another one stood at its entry `at`.
    Forked {
        session: String,
        at: Seq,
    },
    /// The session works in this folder from here on.
    Moved {
        workspace: PathBuf,
    },
    /// The waiting messages join the history here.
    Steered,
    Reply(Reply),
    /// The open turn is one call that no model chose, and that call's result is its answer.
    Directed,
    /// A running call makes one of its own. `call` is the outer one's id, a slash and its key.
    Relayed {
        call: String,
        work: Work,
    },
    /// A running call notes a value, to have the same one after a restart. `key` is made as above.
    Kept {
        key: String,
        value: Value,
    },
    Asked {
        call: String,
        question: Question,
    },
    Answered {
        call: String,
        answer: Answer,
    },
    /// On disk before the call does anything that cannot be repeated.
    ToolStarted {
        call: String,
        tool: String,
        summary: String,
        effects: Vec<Effect>,
    },
    ToolFinished {
        call: String,
        tool: String,
        summary: String,
        result: ToolResult,
    },
    /// The turn that began at entry `turn`, and all after it, leaves the history.
    Rewound {
        turn: Seq,
    },
    /// The same for the last `turns` turns and their files, which [`Entry::Restored`] says are back.
    Undone {
        turn: Seq,
        turns: usize,
    },
    /// The latest undo that stands is itself taken back.
    Redone {
        turns: usize,
    },
    /// The files of the latest undo or redo are in place.
    Restored,
    /// Text from outside has come into the session. `links` are the URLs in it.
    Marked {
        source: String,
        links: Vec<String>,
    },
    /// The owner vouches for the outside text so far.
    Trusted,
    /// A reply that is not part of the history, such as a summary, has cost this.
    Charged(Charge),
    /// The model is shown less of the history from here on. The entries themselves stay.
    Compacted(Compaction),
    /// A vision model's account stands in for the images of the first message that has any.
    Described {
        text: String,
        /// The entry from which on that message is sought; the open turn's first if there is none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        since: Option<Seq>,
        /// Whether no model could look at them. `text` then says why.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unseen: bool,
    },
    Ended(Ending),
}

/// Each concerns the messages that joined the history before entry `before`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Compaction {
    /// Tool output is cut to `keep_bytes`, and the images of earlier requests go.
    Trim { before: Seq, keep_bytes: usize },
    /// The images that tools returned go.
    Screenshots { before: Seq },
    /// `text` stands in for all but the latest request. `rules` are the user's own sentences, and
    /// `opening` quotes the first messages.
    Summary {
        before: Seq,
        text: String,
        rules: Vec<String>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        opening: String,
    },
}

/// The model, tools and frozen prompt of a session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// Only what the user chose for this session; the rest follows the config.
    pub model: ModelChoice,
    /// Toolsets that the user chose for this session, if any.
    pub toolsets: Option<Vec<String>>,
    /// The level that the user chose for this session, if any.
    pub permissions: Option<Permissions>,
    #[serde(default)]
    pub role: Role,
    /// Whether the prefix was built for someone other than the owner.
    #[serde(default)]
    pub for_guest: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correspondent: Option<Box<Correspondent>>,
    pub prefix: Prefix,
}

/// The start of every request, frozen so that providers can cache it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub sections: Vec<Section>,
    /// The tools that are sent whole.
    pub tools: Vec<ToolSchema>,
    /// Whether this is the short form, for small models.
    pub small: bool,
}

impl Prefix {
    /// The system prompt.
    pub fn system(&self) -> String {
        self.sections.iter().map(|section| section.text.as_str()).collect::<Vec<_>>().join("\n\n")
    }
}

/// One named source of the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub text: String,
}

/// Who caused an entry, and by which front door.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub trust: Trust,
    /// The front door, such as `cli`.
    pub door: String,
    /// What produced it where that is not the person: `model`, `agent` or `tool`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Owner,
    Guest,
    Outside,
}

/// Something that only a person can settle.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Question {
    /// May `tool` do exactly `action`? `reason` completes "This call …".
    /// `grants` are what a yes for longer than this call would allow.
    Approval { tool: String, action: String, reason: String, grants: Vec<Right> },
    /// The model's own question. Any text is an answer; `choices` are suggestions.
    Clarify { text: String, choices: Vec<String> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Answer {
    /// Allow this call.
    Once,
    /// Allow the question's grants for the rest of the session.
    Session,
    /// Add them to the owner's rules.
    Always,
    Deny,
    Text {
        text: String,
    },
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub status: ToolStatus,
    /// What the model reads: JSON text, with `error` on a failure.
    pub content: String,
    /// What a person reads: a few lines.
    pub detail: String,
    /// A unified diff of the files that were changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Failed,
    Denied,
    /// It was stored for the owner to apply.
    Drafted,
    TimedOut,
    Interrupted,
    /// The agent died while the call ran.
    Unknown,
}

impl ToolStatus {
    pub fn name(self) -> &'static str {
        match self {
            ToolStatus::Ok => "ok",
            ToolStatus::Failed => "failed",
            ToolStatus::Denied => "denied",
            ToolStatus::Drafted => "drafted",
            ToolStatus::TimedOut => "timed_out",
            ToolStatus::Interrupted => "interrupted",
            ToolStatus::Unknown => "unknown",
        }
    }
}

/// Why a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: EndReason,
    /// The cause and the cure, for a person. Empty after an answer.
    pub message: String,
    /// Whether the cause is an outage of the network or a provider, which may end by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outage: bool,
}

impl Ending {
    pub fn new(reason: EndReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), outage: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    Answered,
    Interrupted,
    MaxTurns,
    TimeLimit,
    RepeatedFailure,
    /// A spending cap was reached.
    Budget,
    /// There is an answer, but the output cap ended it.
    CutOff,
    /// The model or the journal failed.
    Failed,
}

impl EndReason {
    pub fn name(self) -> &'static str {
        match self {
            EndReason::Answered => "answered",
            EndReason::Interrupted => "interrupted",
            EndReason::MaxTurns => "max_turns",
            EndReason::TimeLimit => "time_limit",
            EndReason::RepeatedFailure => "repeated_failure",
            EndReason::Budget => "budget",
            EndReason::CutOff => "cut_off",
            EndReason::Failed => "failed",
        }
    }
}

/// What a listing shows of a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    /// The name that the user gave it.
    pub title: Option<String>,
    /// The start of its first message.
    pub preview: String,
    /// The front door that it began at.
    pub source: String,
    #[serde(serialize_with = "crate::text::lossy_path")]
    pub workspace: PathBuf,
    pub started_at_ms: i64,
    pub updated_at_ms: i64,
}
