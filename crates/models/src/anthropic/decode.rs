//! Assembles a reply from the events of its blocks. Unknown events and blocks are skipped.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talaria_protocol::{ModelError, Reply, ToolCall, Usage, Watch};

use super::ECHO;
use crate::wire::{self, Block, Decoder, Screen, Stage, as_text, members};

const COUNTS: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];

pub(crate) struct Events<'a> {
    model: &'a str,
    screen: Screen<'a>,
    stage: Stage,
    stop_reason: String,
    blocks: BTreeMap<u64, Growing>,
    /// In the order of [`COUNTS`].
    counts: [u64; 4],
    cost_usd: Option<f64>,
}

#[derive(Default)]
struct Growing {
    start: Value,
    text: String,
    thinking: String,
    signature: String,
    input: String,
}

impl<'a> Events<'a> {
    pub fn new(model: &'a str, watch: Watch<'a>) -> Self {
        let (stop_reason, blocks) = Default::default();
        Self {
            model,
            screen: Screen::new(watch),
            stage: Stage::Writing,
            stop_reason,
            blocks,
            counts: [0; 4],
            cost_usd: None,
        }
    }

    fn block(&mut self, index: u64) -> Result<&mut Growing, ModelError> {
        if !self.blocks.contains_key(&index) {
            wire::too_many_blocks(self.model, self.blocks.len())?;
        }
        Ok(self.blocks.entry(index).or_default())
    }

    fn start(&mut self, index: u64, block: &Value) -> Result<(), ModelError> {
        self.block(index)?.start = block.clone();
        self.grow(index, block)
    }

    /// A block's start and its deltas name their fields alike.
    fn grow(&mut self, index: u64, delta: &Value) -> Result<(), ModelError> {
        let [text, thinking, signature, input] = ["text", "thinking", "signature", "partial_json"]
            .map(|name| delta[name].as_str().unwrap_or_default());
        let block = self.block(index)?;
        block.text.push_str(text);
        block.thinking.push_str(thinking);
        block.signature.push_str(signature);
        block.input.push_str(input);
        self.screen.thinking(thinking);
        self.screen.text(text);
        Ok(())
    }

    /// Counts are running totals, and one that is missing or null stands.
    fn count(&mut self, usage: &Value) {
        let fresh = COUNTS.map(|name| usage[name].as_u64());
        // Some servers end by saying that the whole prompt had no tokens.
        let has_prompt = fresh[..3].iter().flatten().any(|tokens| *tokens > 0);
        for (at, tokens) in fresh.into_iter().enumerate().filter(|(at, _)| has_prompt || *at == 3) {
            self.counts[at] = tokens.unwrap_or(self.counts[at]);
        }
        self.cost_usd = wire::reported_cost(usage).or(self.cost_usd);
    }
}

impl Decoder for Events<'_> {
    fn reads(&self, event_name: &str) -> bool {
        event_name.starts_with("message_") || event_name.starts_with("content_block_")
    }

    fn take(&mut self, event: &Value) -> Result<(), ModelError> {
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(index, &event["content_block"])?,
            "content_block_delta" => self.grow(index, &event["delta"])?,
            "message_delta" => {
                self.count(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    (self.stop_reason, self.stage) = (reason.to_owned(), Stage::Complete);
                }
            }
            "message_stop" => self.stage = Stage::Over,
            _ => {}
        }
        Ok(())
    }

    fn take_whole(&mut self, message: &Value) -> Result<(), ModelError> {
        self.count(&message["usage"]);
        (self.stop_reason, self.stage) = (as_text(&message["stop_reason"]), Stage::Over);
        (0..).zip(members(&message["content"])).try_for_each(|(index, block)| self.start(index, block))
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn problem(&self) -> Option<ModelError> {
        match self.stop_reason.as_str() {
            "refusal" => Some(wire::filtered(self.model)),
            "model_context_window_exceeded" => Some(wire::window_filled(self.model)),
            reason @ ("schema_enforcement_failed" | "pause_turn") => Some(wire::gave_up(self.model, reason)),
            _ => None,
        }
    }

    fn finish(self) -> Reply {
        let cut_off = self.stop_reason == "max_tokens";
        let [fresh, cached_tokens, cache_write_tokens, output_tokens] = self.counts;
        let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(cache_write_tokens);
        let usage = Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens };
        let must_sign = wire::claude_version(self.model).is_some();
        let blocks = self.blocks.into_values().filter_map(|block| block.finish(cut_off, must_sign));
        let reply = wire::assemble(ECHO, blocks, "");
        self.screen.settle(&reply.text);
        Reply { cut_off, usage, cost_usd: self.cost_usd, ..reply }
    }
}

impl Growing {
    fn finish(self, cut_off: bool, must_sign: bool) -> Option<Block> {
        let Self { start, text, thinking, signature, input } = self;
        Some(match start["type"].as_str() {
            Some("thinking") => {
                // Claude refuses a block that was cut short of its signature. Others want theirs, signed or not.
                let wanted = !signature.is_empty() || !(must_sign || thinking.is_empty());
                let echo = json!({ "type": "thinking", "thinking": thinking, "signature": signature });
                Block::Reasoning { text: thinking, echo: wanted.then_some(echo) }
            }
            Some("redacted_thinking") => Block::Reasoning { text: String::new(), echo: Some(start) },
            Some("tool_use") => {
                // A call with no parameters has no deltas, but nor has one that the cap cut short.
                let whole = start["input"].as_object().filter(|input| !input.is_empty());
                let arguments = match whole {
                    _ if !input.trim().is_empty() => input,
                    Some(_) => start["input"].to_string(),
                    None if cut_off => String::new(),
                    None => "{}".to_owned(),
                };
                let (id, name) = (as_text(&start["id"]), as_text(&start["name"]));
                Block::Call(ToolCall { id, name, arguments, echo: None })
            }
            _ if text.is_empty() => return None,
            _ => Block::Text { text, phase: None },
        })
    }
}
