//! What the wire formats have in common.
//!
//! A format is an [`Encoder`], which is shown each message once, and a [`Decoder`].

mod blocks;
mod claude;
mod fields;
mod history;
mod memo;
mod usage;

use serde_json::Value;
use talaria_protocol::{Message, ModelError, Reply, Request};

use crate::Endpoint;
pub(crate) use blocks::{Block, Part, Screen, assemble, catch_up, parts, too_many_blocks};
pub(crate) use claude::{LEAST_BUDGET, budgeted_thinking, cache_mark, claude_version, thinking_budget};
pub(crate) use fields::Fields;
pub(crate) use history::{CallIds, Marked, arguments, data_url, never_blank, stamped, tool_name};
pub(crate) use memo::{Conversation, Setup};
pub(crate) use usage::{cost, openai_usage, reported_cost};

pub(crate) trait Encoder: Send + 'static {
    /// What follows the base URL.
    const PATH: &'static [&'static str];

    fn open(setup: &Setup<'_>) -> Self;

    fn push(&mut self, message: &Message, author: Author);

    fn body(&self, endpoint: &Endpoint, request: Request<'_>) -> String;
}

/// Who made a reply, as seen by the model that is now asked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// This model. Its echoes go back.
    Own,
    /// Another model, or this one if its server has refused the echoes.
    Foreign,
}

pub(crate) trait Decoder: Send {
    /// Whether events of this name are the format's. A server may send others, which need not be JSON.
    fn reads(&self, event_name: &str) -> bool;

    fn take(&mut self, event: &Value) -> Result<(), ModelError>;

    /// Takes a reply that came in one piece.
    fn take_whole(&mut self, body: &Value) -> Result<(), ModelError>;

    /// Takes `data: [DONE]`.
    fn take_done(&mut self) {}

    fn stage(&self) -> Stage;

    /// Why a reply that has ended is of no use, if it is not.
    fn problem(&self) -> Option<ModelError>;

    fn finish(self) -> Reply;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Writing,
    /// The reply is whole. All that a break now loses is the token counts.
    Complete,
    /// Nothing more is to come.
    Over,
}

/// A field that should be a string. Ids come as numbers too, and arguments as objects.
pub(crate) fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The members of a field that should be a list.
pub(crate) fn members(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn filtered(model: &str) -> ModelError {
    ModelError::permanent(format!("{model} was stopped by its provider's content filter; reword the request"))
}

pub(crate) fn window_filled(model: &str) -> ModelError {
    ModelError::overflow(format!(
        "{model} filled its context window in the middle of its reply; use /compress or /new"
    ))
}

pub(crate) fn gave_up(model: &str, reason: &str) -> ModelError {
    ModelError::transient(format!("{model} failed in the middle of its reply ({reason}); try again"))
}
