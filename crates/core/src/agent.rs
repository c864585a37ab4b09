//! The parts that the loop runs on, and the way in for a front door.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{
    Facts, Journal, JournalError, Ledger, Link, ModelChoice, Models, Origin, Permissions, Right, Seq,
    SessionInfo, Snapshots, Step,
};

use crate::conversation::Conversation;
use crate::{BudgetSettings, CompressionSettings, RuleBook, Sources, Toolsets};

/// Shared by every session of a process.
pub struct Agent {
    pub journal: Arc<dyn Journal>,
    pub ledger: Arc<dyn Ledger>,
    pub facts: Arc<dyn Facts>,
    pub snapshots: Arc<dyn Snapshots>,
    pub rule_book: Arc<dyn RuleBook>,
    pub models: Arc<dyn Models>,
    pub toolsets: Toolsets,
    pub settings: AgentSettings,
    pub compression: CompressionSettings,
    pub budget: BudgetSettings,
    /// The most output, in bytes, that one call may put before a model.
    pub output_limit: usize,
    /// Holds a folder for each session's overlong output. Its symlinks are resolved.
    pub spill_root: PathBuf,
    /// Reads the prompt's sources for a workspace.
    pub sources: Box<dyn Fn(&Path) -> Sources + Send + Sync>,
    /// The time in the owner's zone.
    pub clock: Box<dyn Fn() -> jiff::ZonedDateTime + Send + Sync>,
    /// Keeps the event log.
    pub log_step: Box<dyn Fn(&Step) + Send + Sync>,
}

impl Agent {
    /// Opens a session and serves it on a task of its own until the link's `ops` is dropped.
    pub fn connect(self: &Arc<Self>, door: Door) -> Result<Link, JournalError> {
        Conversation::start(Arc::clone(self), door)
    }
}

/// What a front door says of itself and of the session that it wants.
#[derive(Debug, Clone)]
pub struct Door {
    pub origin: Origin,
    /// Labels new sessions in listings.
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
    pub resume: Option<SessionInfo>,
    /// The resumed session's events after this number are sent again.
    pub replay_after: Seq,
    /// Whether a turn that a crash cut short goes on at once, or waits for the next message.
    pub carry_on: bool,
}

/// The `agent` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentSettings {
    /// Model requests that one turn may make.
    pub max_turns: NonZeroU32,
    /// Seconds that one turn may take. No limit when unset.
    pub time_limit: Option<NonZeroU64>,
    /// Independent tool calls that may run at once.
    pub max_concurrent_tools: NonZeroUsize,
    /// Seconds that a tool call may take. Commands follow `terminal.timeout` instead.
    pub tool_timeout: NonZeroU64,
    /// Further tries for a call that only reads, after a timeout or a passing fault.
    pub tool_retries: u32,
    /// Further tries for a model request, after a passing fault.
    pub api_max_retries: u32,
    /// Seconds for which a model that fails for good is skipped before it is tried again.
    pub fallback_probe_seconds: u32,
    /// Toolsets or tools that are never offered, whatever else enables them.
    pub disabled_toolsets: Vec<String>,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            max_turns: const { NonZeroU32::new(90).unwrap() },
            time_limit: None,
            max_concurrent_tools: const { NonZeroUsize::new(4).unwrap() },
            tool_timeout: const { NonZeroU64::new(120).unwrap() },
            tool_retries: 2,
            api_max_retries: 3,
            fallback_probe_seconds: 600,
            disabled_toolsets: Vec::new(),
        }
    }
}
