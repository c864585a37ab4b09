//! What a tool call will do, declared before it runs.
//!
//! The one list drives approval, the call's bounds, snapshots, parallelism and crash recovery.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Permissions, Right};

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
    Run {
        command: String,
        opaque: bool,
        #[serde(skip)]
        parts: Parts,
    },
    /// Reads a URL, and brings its text into the session.
    Fetch { url: String },
    /// Sends something to a URL, and brings the response into the session.
    Send { url: String },
    /// Uses a page in the browser, and brings its text into the session. `url` is the page's, or the frame's.
    Browse { url: String, deed: Deed },
    /// Needs more than the call's bounds give it. `reason` completes "This call …".
    Need { right: Right, reason: String },
    /// May do harm that is hard to take back, so it needs the owner's yes.
    Destroy {
        /// Completes "This call …", as in `deletes files recursively`.
        reason: String,
        /// The simple command that does it, if that is known.
        #[serde(skip)]
        by: Option<String>,
    },
    /// Changes what later sessions will be told: `what` is such as `memory` or `the skill invoices`.
    Remember { what: String, warrant: Warrant },
    /// Makes, changes or starts a job.
    Schedule { job: String },
    /// Sends a message to a chat. `own` says that it is one of the owner's home channels.
    Deliver { to: String, own: bool },
    /// Uses a named piece of the session's own state, such as the to-do list or one background process.
    State { name: String },
    /// Puts a question to the user. The gate asks it, and the call finds the reply in its context.
    Ask { question: String, choices: Vec<String> },
    /// Needs the owner's yes, even where asking is switched off. `reason` completes "This call …".
    Confirm { reason: String },
    /// Uses a program of the owner's, such as `the MCP server github`, whose doings the gate cannot see.
    Use {
        service: String,
        changes: bool,
        /// Whether its arguments may reach strangers. After outside text it then needs a yes or a `tool:` grant.
        reaches_out: bool,
        /// The service's own rung of the ladder. The session's still applies if it is stricter.
        level: Permissions,
    },
    /// Acts only through its relay, with keys that are the same each time. So it carries on after a restart.
    Conduct,
    /// The same, for subagents. Two such calls run side by side.
    Delegate,
}

/// What is done with a page in the browser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Look,
    /// Goes to the URL.
    Open,
    /// Clicks a link, or turns a dialog down.
    Follow,
    /// Works a control, giving the page nothing but the choice of it.
    Press,
    /// Gives the page words of the model's.
    Tell,
    Upload,
}

impl Deed {
    pub fn acts(self) -> bool {
        !matches!(self, Deed::Look | Deed::Open)
    }
}

/// What a change to memory, a skill or a rule rests on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warrant {
    /// The model's judgement. After outside text it is only a proposal.
    Model,
    /// Outside text cannot have shaped it, or it reaches nobody but whoever wrote that text.
    Vouched,
    /// It is always a proposal. The reason completes "This call …".
    Proposal(String),
}

/// A command as it was parsed, for rules to match.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Parts {
    /// Each simple command with its quoting removed, those inside wrappers such as `sh -c` too.
    pub lines: Vec<String>,
    /// Whether the lines say all: it sets no variable, computes no command and redirects to no file.
    pub complete: bool,
}

impl Effect {
    /// Whether the world outside the journal is the same if this happens twice, or not at all.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Effect::Read { .. }
            | Effect::Fetch { .. }
            | Effect::Need { .. }
            | Effect::State { .. }
            | Effect::Ask { .. }
            | Effect::Confirm { .. }
            | Effect::Conduct
            | Effect::Delegate => true,
            Effect::Use { changes, .. } => !changes,
            Effect::Browse { deed, .. } => !deed.acts(),
            Effect::Write { .. }
            | Effect::Run { .. }
            | Effect::Send { .. }
            | Effect::Destroy { .. }
            | Effect::Remember { .. }
            | Effect::Schedule { .. }
            | Effect::Deliver { .. } => false,
        }
    }

    /// Whether the order of the two may matter, so that a model's calls must not overlap.
    pub fn conflicts_with(&self, other: &Effect) -> bool {
        use Effect::{Conduct, Delegate, Deliver, Fetch, Run, Send, Use, Write};
        let is_unbounded = |effect: &Effect| {
            matches!(effect, Run { opaque: true, .. } | Use { changes: true, .. } | Conduct | Delegate)
        };
        match (self, other) {
            (Delegate, Delegate) => false,
            (Deliver { .. }, Deliver { .. })
            | (Send { .. }, Send { .. } | Fetch { .. })
            | (Fetch { .. }, Send { .. })
            | (Use { .. }, Write { .. })
            | (Write { .. }, Use { .. }) => true,
            _ => is_unbounded(self) || is_unbounded(other) || self.collides_with(other),
        }
    }

    /// Whether the two are known to touch the same thing, so that no calls must overlap in them.
    pub fn collides_with(&self, other: &Effect) -> bool {
        use Effect::{Ask, Read, Remember, Schedule, State, Write};
        match (self, other) {
            (Write { path: a }, Read { path: b } | Write { path: b })
            | (Read { path: a }, Write { path: b }) => a.starts_with(b) || b.starts_with(a),
            (State { name: a }, State { name: b }) => a == b,
            (Ask { .. }, Ask { .. })
            | (Remember { .. }, Remember { .. })
            | (Schedule { .. }, Schedule { .. }) => true,
            _ => false,
        }
    }
}
