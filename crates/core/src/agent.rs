//! The parts that the loop runs on, and the way in for a front door.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{
    Bounds, Door, Facts, Hooks, Journal, JournalError, Knowledge, Ledger, Link, Models, Sessions, Snapshots,
    Step,
};

use crate::conversation::Conversation;
use crate::{
    BudgetSettings, CompressionSettings, ReviewSettings, RuleBook, Sources, Toolsets, Traffic, confine,
    errands,
};

/// Shared by every session of a process.
pub struct Agent {
    pub journal: Arc<dyn Journal>,
    pub ledger: Arc<dyn Ledger>,
    pub facts: Arc<dyn Facts>,
    pub snapshots: Arc<dyn Snapshots>,
    pub rule_book: Arc<dyn RuleBook>,
    pub models: Arc<dyn Models>,
    pub toolsets: Toolsets,
    pub knowledge: Vec<Arc<dyn Knowledge>>,
    pub hooks: Vec<Arc<dyn Hooks>>,
    pub dialect: Option<Box<dyn crate::Dialect>>,
    pub settings: AgentSettings,
    pub review: ReviewSettings,
    pub delegation: crate::DelegationSettings,
    pub traffic: Traffic,
    pub listeners: crate::Listeners,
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
        Conversation::start(Arc::clone(self), door, None)
    }

    /// Does the reviews and closing routines that are due and that no other process is doing. Says what
    /// came of each, in a line.
    pub async fn run_errands(self: &Arc<Self>) -> Result<Vec<String>, JournalError> {
        errands::run_all(self).await
    }

    pub(crate) fn now_ms(&self) -> i64 {
        (self.clock)().timestamp().as_millisecond()
    }
}

impl Sessions for Agent {
    fn connect(self: Arc<Self>, door: Door) -> Result<Link, JournalError> {
        Conversation::start(self, door, None)
    }

    fn bounds(&self, door: &Door) -> Result<Bounds, String> {
        confine::standing_bounds(self.rule_book.rules(&door.workspace)?, door)
    }
}

/// The `agent` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentSettings {
    /// Model requests that one turn may make.
    pub max_turns: NonZeroU32,
    /// Seconds that one turn may take. No limit when unset.
    pub time_limit: Option<NonZeroU64>,
    /// Seconds for which a question of `clarify` waits. As `approvals.timeout` when unset.
    pub clarify_timeout: Option<NonZeroU64>,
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
    /// Who gets images: `native` the session's model, `text` `auxiliary.vision`, `auto` the first if it sees.
    pub image_input_mode: crate::ImageInputMode,
    /// Is added to every system prompt, beside `SOUL.md`.
    pub system_prompt: Option<String>,
    /// Which models are told to make a call rather than announce it: `auto`, `true`, `false`, or parts of their names.
    pub tool_use_enforcement: serde_json::Value,
    /// Seconds after which a turn on a chat platform is stopped, if its model has finished no call and written no word. 0 for never.
    pub gateway_timeout: u32,
}

impl AgentSettings {
    /// Parts of the names of the models that `tool_use_enforcement` means. `None` leaves that to the prompt.
    pub fn announcers(&self) -> Option<Vec<String>> {
        let setting = &self.tool_use_enforcement;
        let items = setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice);
        let words: Vec<_> =
            items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned)).collect();
        match &*words.join(",").trim().to_lowercase() {
            "auto" | "null" => None,
            "true" | "yes" | "on" | "always" => Some(vec![String::new()]),
            "" | "false" | "no" | "off" | "never" => Some(Vec::new()),
            names => Some(
                names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            ),
        }
    }
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            max_turns: const { NonZeroU32::new(90).unwrap() },
            time_limit: None,
            clarify_timeout: None,
            max_concurrent_tools: const { NonZeroUsize::new(4).unwrap() },
            tool_timeout: const { NonZeroU64::new(120).unwrap() },
            tool_retries: 2,
            api_max_retries: 3,
            fallback_probe_seconds: 600,
            disabled_toolsets: Vec::new(),
            image_input_mode: crate::ImageInputMode::Auto,
            system_prompt: None,
            tool_use_enforcement: "auto".into(),
            gateway_timeout: 0,
        }
    }
}
