//! What the loop needs of the owner's own programs: MCP servers, plugins and hooks.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Tool, ToolCx};

/// Tools that another process has, and that may change. They are never sent whole.
///
/// One whose name starts with `/` is a slash command: no model sees it, and only a person's command calls it.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// The toolset names that pick all of it, in lower case. Every MCP server has `mcp` among them.
    fn names(&self) -> Vec<String>;

    /// A few words by which the prompt says that it exists. It starts nothing.
    fn hint(&self) -> String;

    /// As far as they are known, from a cache or a running process. It starts nothing.
    fn tools(&self) -> Vec<Arc<dyn Tool>>;

    /// Whether this tool or toolset, in any letter case, is or may turn out to be one of its own.
    fn may_have(&self, tool: &str) -> bool;

    /// Learns its tools, and returns at once if they are known or it is backing off. It is called before a
    /// search, and before a call to a tool that it may have. The future may be dropped.
    /// An error is the cause and the cure.
    async fn discover(&self) -> Result<(), String>;
}

/// Code of the owner's that hears of events, by Hermes' names for them and for their arguments.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Asked at every event, before its arguments are put together.
    fn listens(&self, event: &str) -> bool;

    /// What each listener returned, in order, or why it gave nothing: it crashed, or took too long.
    /// `cx` says whose session it is, and its relay works for events within a turn. The future may be dropped.
    async fn fire(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Result<Value, String>>;
}
