//! How a front door reaches a session.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Address, Bounds, JournalError, Link, ModelChoice, Origin, Permissions, Right, Seq, SessionInfo, Trust,
};

/// The agent, as the crates of front doors know it.
pub trait Sessions: Send + Sync {
    /// Opens a session and serves it on a task of its own until the link's `ops` is dropped.
    fn connect(self: Arc<Self>, door: Door) -> Result<Link, JournalError>;

    /// The bounds of a command that runs with no session: the owner's rules and the door's grants, and
    /// no other host or secret. An error is the cause and the cure.
    fn bounds(&self, door: &Door) -> Result<Bounds, String>;
}

/// What a front door says of itself and of the session that it wants.
#[derive(Debug, Clone)]
pub struct Door {
    pub origin: Origin,
    /// Labels new sessions in listings and in the ledger.
    pub source: String,
    /// The workspace of new sessions.
    pub workspace: PathBuf,
    /// Whether a question can be put to a person, here or by another front door.
    pub can_ask: bool,
    /// With nobody here, how long a question is parked for the owner.
    pub park: Option<Duration>,
    /// Whether the owner has allowed destructive calls beforehand.
    pub yolo: bool,
    /// Overrides the session's level. The config's still applies if it is stricter.
    pub permissions: Option<Permissions>,
    /// What needs no question here, beside the owner's rules. Paths are resolved.
    pub grants: Vec<Right>,
    /// Overrides the session's model, which overrides the config's.
    pub model: ModelChoice,
    /// Overrides the session's toolsets, which override the config's.
    pub toolsets: Option<Vec<String>>,
    /// Toolsets or tools that are not offered here, whatever else enables them.
    pub withheld: Vec<String>,
    /// Overrides the session's role, field by field.
    pub role: Role,
    /// The chat that the door speaks in. Messages to it need no question.
    pub chat: Option<Address>,
    pub correspondent: Option<Correspondent>,
    pub resume: Option<SessionInfo>,
    /// Without `resume`: the session's id. If it exists, as after a crash, it is resumed.
    pub id: Option<String>,
    /// The resumed session's events after this number are sent again.
    pub replay_after: Seq,
    /// Whether a turn that a crash cut short goes on at once, or waits for the next message.
    pub carry_on: bool,
    /// Overrides `agent.max_turns`.
    pub max_turns: Option<NonZeroU32>,
    /// Whether its requests to a model give way to those that a person waits for.
    pub background: bool,
    pub learning: Learning,
    /// Whether it only sends [`Op::Call`](crate::Op::Call). No model is then opened unless a step needs
    /// one, and an answer is not cut to a model's size.
    pub direct: bool,
}

/// What becomes of the reviews and closing routines that a session gives rise to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Learning {
    /// There are none.
    Off,
    /// They are stored for another process.
    Later,
    /// They run in this process, beside the conversation.
    Now,
}

impl Door {
    /// The owner's door to a new session, with nobody to ask and nothing granted.
    pub fn new(name: &str, workspace: PathBuf) -> Self {
        Self {
            origin: Origin { trust: Trust::Owner, door: name.to_owned(), source: None },
            source: name.to_owned(),
            workspace,
            can_ask: false,
            park: None,
            yolo: false,
            permissions: None,
            grants: Vec::new(),
            model: ModelChoice::default(),
            toolsets: None,
            withheld: Vec::new(),
            role: Role::default(),
            chat: None,
            correspondent: None,
            resume: None,
            id: None,
            replay_after: Seq::MAX,
            carry_on: false,
            max_turns: None,
            background: false,
            learning: Learning::Off,
            direct: false,
        }
    }
}

/// Who began a session on a chat platform, and in which chat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Correspondent {
    pub user_id: Option<String>,
    pub user_name: Option<String>,
    pub chat_id: Option<String>,
    pub chat_name: Option<String>,
    /// Such as `dm` or `group`.
    pub chat_type: Option<String>,
    /// The chat's name for whichever session it has, in Hermes' form.
    pub session_key: Option<String>,
}

/// What a channel, a job or `-s` adds to a session. It stays with the session at other doors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub prompt: Option<String>,
    /// Skills or bundles whose whole text is in the prompt.
    pub skills: Vec<String>,
    /// The memory that it has in place of the owner's.
    pub memory: Option<String>,
    /// The name of one of the config's, in place of the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub personality: Option<String>,
}

impl Role {
    pub fn or(self, earlier: Self) -> Self {
        Self {
            prompt: self.prompt.or(earlier.prompt),
            skills: if self.skills.is_empty() { earlier.skills } else { self.skills },
            memory: self.memory.or(earlier.memory),
            personality: self.personality.or(earlier.personality),
        }
    }
}
