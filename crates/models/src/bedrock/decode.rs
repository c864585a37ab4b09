//! Assembles a reply from the events of `ConverseStream`. Unknown events and fields are skipped.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use talaria_protocol::{ModelError, Progress, Reply, ToolCall, Usage, Watch};

use super::ECHO;
use crate::wire;

pub(super) struct Decoder<'a> {
    /// Set once the server has said that the reply is over.
    pub stop_reason: Option<String>,
    model: &'a str,
    watch: Watch<'a>,
    blocks: BTreeMap<u64, Block>,
    usage: Usage,
}

/// Only a call announces its kind, so a block has room for each.
#[derive(Default)]
struct Block {
    text: String,
    thought: String,
    signature: String,
    redacted: Vec<u8>,
    call: Option<ToolCall>,
}

impl<'a> Decoder<'a> {
    pub fn new(model: &'a str, watch: Watch<'a>) -> Self {
        Self { stop_reason: None, model, watch, blocks: BTreeMap::new(), usage: Usage::default() }
    }

    pub fn take(&mut self, kind: &str, event: &Value) -> Result<(), ModelError> {
        match kind {
            "contentBlockStart" => {
                let tool = &event["start"]["toolUse"];
                // Bedrock runs its own tools itself.
                if tool.is_object() && tool["type"] != "server_tool_use" {
                    let (id, name) = (text(&tool["toolUseId"]).to_owned(), text(&tool["name"]).to_owned());
                    self.block(event)?.call = Some(ToolCall { id, name, ..ToolCall::default() });
                }
            }
            "contentBlockDelta" => self.delta(event)?,
            "messageStop" => self.stop_reason = Some(text(&event["stopReason"]).to_owned()),
            "metadata" => self.usage = usage(&event["usage"]),
            _ => {}
        }
        Ok(())
    }

    /// Why a reply that has ended is of no use, if it is not.
    pub fn problem(&self) -> Option<ModelError> {
        let model = self.model;
        Some(match self.stop_reason.as_deref()? {
            "model_context_window_exceeded" => wire::window_filled(model),
            reason @ ("guardrail_intervened" | "content_filtered") => ModelError::permanent(format!(
                "{model} was stopped by Bedrock ({reason}); reword the request"
            )),
            reason @ ("malformed_model_output" | "malformed_tool_use") => ModelError::transient(format!(
                "{model} wrote a reply that Bedrock could not read ({reason}); if it keeps doing so, \
                 choose another model"
            )),
            _ => return None,
        })
    }

    pub fn finish(self) -> Reply {
        let (cut_off, mut blocks) = (self.stop_reason.as_deref() == Some("max_tokens"), Vec::new());
        for Block { text, thought, signature, redacted, call } in self.blocks.into_values() {
            // Models that do not sign their reasoning do not ask for it back, and some refuse it.
            let echo = (!signature.is_empty())
                .then(|| json!({ "reasoningText": { "text": thought, "signature": signature } }));
            blocks.push(wire::Block::Reasoning { text: thought, echo });
            if !redacted.is_empty() {
                let echo = Some(json!({ "redactedContent": BASE64_STANDARD.encode(redacted) }));
                blocks.push(wire::Block::Reasoning { text: String::new(), echo });
            }
            if !text.is_empty() {
                blocks.push(wire::Block::Text { text, phase: None });
            }
            if let Some(mut call) = call {
                // A call with no parameters has no deltas, but nor has one that the cap cut short.
                if call.arguments.trim().is_empty() && !cut_off {
                    call.arguments = "{}".to_owned();
                }
                blocks.push(wire::Block::Call(call));
            }
        }
        Reply { usage: self.usage, cut_off, ..wire::assemble(ECHO, blocks, "") }
    }

    fn delta(&mut self, event: &Value) -> Result<(), ModelError> {
        let (model, watch, delta) = (self.model, self.watch, &event["delta"]);
        let (block, reasoning) = (self.block(event)?, &delta["reasoningContent"]);
        let (said, thought) = (text(&delta["text"]), text(&reasoning["text"]));
        if !thought.is_empty() {
            block.thought.push_str(thought);
            watch(Progress::Thinking(thought.to_owned()));
        }
        if !said.is_empty() {
            block.text.push_str(said);
            watch(Progress::Text(said.to_owned()));
        }
        if let Some(call) = &mut block.call {
            call.arguments.push_str(text(&delta["toolUse"]["input"]));
        }
        block.signature.push_str(text(&reasoning["signature"]));
        BASE64_STANDARD.decode_vec(text(&reasoning["redactedContent"]), &mut block.redacted).map_err(
            |error| {
                ModelError::transient(format!(
                    "{model} sent reasoning that is not base64 ({error}); try again"
                ))
            },
        )
    }

    fn block(&mut self, event: &Value) -> Result<&mut Block, ModelError> {
        let index = event["contentBlockIndex"].as_u64().unwrap_or_default();
        if !self.blocks.contains_key(&index) {
            wire::too_many_blocks(self.model, self.blocks.len())?;
        }
        Ok(self.blocks.entry(index).or_default())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn usage(usage: &Value) -> Usage {
    let [fresh, cached_tokens, cache_write_tokens, output_tokens] =
        ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"]
            .map(|name| usage[name].as_u64().unwrap_or_default());
    let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(cache_write_tokens);
    Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens }
}
