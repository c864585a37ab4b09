//! How a running call makes calls of its own: a workflow's steps, a script's, a plugin's.
//!
//! Each is journalled and passes the gate as a model's call does. Its result goes to the call that made
//! it, and never into the history.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, ModelChoice, Right, Task, ToolSpec, ToolStatus};

/// The most output of one relayed call, in bytes.
pub const RELAYED_OUTPUT_BYTES: usize = 4_000_000;

#[async_trait]
pub trait Relay: Send + Sync {
    /// Any number may be awaited at once; those that declare the same file, memory or job take turns.
    /// Dropping the future stops the work. It works only while the call runs, not while it is prepared.
    async fn call(&self, relayed: Relayed) -> Done;

    /// Journals `value`, unless the call kept one under `key` before a restart: then that is returned.
    async fn keep(&self, key: &str, value: Value) -> Value;

    /// The session's tools, as far as they are known without starting anything.
    fn tools(&self) -> Vec<ToolSpec>;

    /// Whether the session has this tool, or a server or plugin that may turn out to.
    fn may_have(&self, tool: &str) -> bool;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Relayed {
    /// Names it within the call. After a restart, a key that has finished gives its result and does nothing.
    pub key: String,
    pub work: Work,
    /// Whether nothing that was read since the outer call began has shaped it. If so, outside text that
    /// came in meanwhile does not count against it.
    pub fixed: bool,
    /// Hosts and chats that were written down for it before any outside text could have chosen them.
    pub named: Vec<Right>,
    /// Overrides the tool's own. A wait for the owner's answer does not count.
    pub timeout: Option<Duration>,
}

impl Relayed {
    pub fn new(key: impl Into<String>, work: Work) -> Self {
        Self { key: key.into(), work, fixed: false, named: Vec::new(), timeout: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Work {
    /// It starts in the session's folder, and a `cd` in it does not last.
    Tool(Call),
    /// One request with no tools, capped and counted. Gives `{text, provider, model, usage, cut_off}`.
    Model(Prompt),
    /// Gives `{summary, session}`.
    Agent(Assignment),
    /// Waits for the owner's yes. A no is [`ToolStatus::Denied`].
    Approve { text: String },
    /// Gives `{answer}`.
    Ask { question: String, choices: Vec<String> },
}

/// A call that no model wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub task: Task,
    pub system: String,
    pub messages: Vec<Saying>,
    /// Passed to the provider. Whoever asks checks the reply against it.
    pub schema: Option<Value>,
    /// In place of the session's. It cannot lift `local_only`.
    pub model: ModelChoice,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saying {
    pub by_model: bool,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// What a subagent is to do. Whatever is left out is as the config or the parent has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    pub goal: String,
    pub context: String,
    pub toolsets: Option<Vec<String>>,
    pub model: ModelChoice,
    pub max_turns: Option<std::num::NonZeroU32>,
    /// Whether the call returns at once, and the parent is told later.
    pub background: bool,
    /// Whether it may delegate in its turn.
    pub may_delegate: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub status: ToolStatus,
    /// What a model would have read, with secrets masked.
    pub content: Value,
    /// For a person: a few lines, which begin with the cause of a failure.
    pub detail: String,
}

impl Done {
    pub fn failure(status: ToolStatus, cause: impl Into<String>) -> Self {
        let detail = cause.into();
        Self { status, content: serde_json::json!({ "error": detail }), detail }
    }
}

/// For a context that belongs to no session.
pub(crate) fn nowhere() -> Arc<dyn Relay> {
    Arc::new(Nowhere)
}

struct Nowhere;

#[async_trait]
impl Relay for Nowhere {
    async fn call(&self, _: Relayed) -> Done {
        Done::failure(ToolStatus::Denied, "this runs outside a session, so it can make no calls")
    }

    async fn keep(&self, _: &str, value: Value) -> Value {
        value
    }

    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    fn may_have(&self, _: &str) -> bool {
        false
    }
}
