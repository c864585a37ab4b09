//! Assembles a reply from typed events. Unknown events and items are skipped.
//!
//! The deltas are for showing. The reply is made of finished items, which alone hold whole reasoning;
//! deltas stand in only for an item that was never finished.

use serde_json::{Value, json};
use talaria_protocol::{ModelError, Reply, ToolCall, Watch};

use super::ECHO;
use crate::Endpoint;
use crate::wire::{self, Block, Decoder, Screen, Stage, as_text, members};

const GAP: &str = "\n\n";

pub(crate) struct Events<'a> {
    endpoint: &'a Endpoint,
    screen: Screen<'a>,
    items: Vec<Item>,
    /// The `response` of the last event.
    end: Option<Value>,
    has_thought: bool,
}

struct Item {
    index: Option<u64>,
    /// As it was added, or as it was finished.
    value: Value,
    finished: bool,
    /// Its text, reasoning or arguments so far.
    streamed: String,
}

impl<'a> Events<'a> {
    pub fn new(endpoint: &'a Endpoint, watch: Watch<'a>) -> Self {
        Self { endpoint, screen: Screen::new(watch), items: Vec::new(), end: None, has_thought: false }
    }

    /// The item of this type that an event is about. Some servers give no index, and some no lasting id.
    fn item(&mut self, event: &Value, kind: &Value) -> Result<&mut Item, ModelError> {
        let (index, id) =
            (event["output_index"].as_u64(), event.get("item_id").unwrap_or(&event["item"]["id"]));
        let open = |item: &Item| !item.finished && item.value["type"] == *kind;
        let named = |item: &Item| match index {
            Some(_) => item.index == index,
            None => !id.is_null() && item.value["id"] == *id,
        };
        let by_name = self.items.iter().rposition(|item| open(item) && named(item));
        match by_name.or_else(|| self.items.iter().position(open).filter(|_| index.is_none())) {
            Some(at) => Ok(&mut self.items[at]),
            None => self.add(index, json!({ "type": kind })),
        }
    }

    fn add(&mut self, index: Option<u64>, value: Value) -> Result<&mut Item, ModelError> {
        let at = self.items.len();
        wire::too_many_blocks(&self.endpoint.info.name, at)?;
        self.items.push(Item { index, value, finished: false, streamed: String::new() });
        Ok(&mut self.items[at])
    }

    /// Adds an event's delta to its item, and says whether it is the item's first.
    fn extend(&mut self, event: &Value, kind: &str, delta: &str) -> Result<bool, ModelError> {
        let streamed = &mut self.item(event, &kind.into())?.streamed;
        streamed.push_str(delta);
        Ok(streamed.len() == delta.len())
    }
}

impl Decoder for Events<'_> {
    fn reads(&self, event_name: &str) -> bool {
        event_name.starts_with("response.")
    }

    fn take(&mut self, event: &Value) -> Result<(), ModelError> {
        let delta = event["delta"].as_str().unwrap_or_default();
        let after = |gap: bool| format!("{}{delta}", if gap { GAP } else { "" });
        match event["type"].as_str().and_then(|kind| kind.strip_prefix("response.")).unwrap_or_default() {
            "output_item.added" => _ = self.add(event["output_index"].as_u64(), event["item"].clone())?,
            "output_item.done" => {
                let item = self.item(event, &event["item"]["type"])?;
                (item.value, item.finished) = (event["item"].clone(), true);
            }
            "output_text.delta" | "refusal.delta" if !delta.is_empty() => {
                let first = self.extend(event, "message", delta)?;
                self.screen.text(&after(first && self.screen.has_text()));
            }
            "reasoning_summary_part.added" if self.has_thought && event["summary_index"] != 0 => {
                self.extend(event, "reasoning", GAP)?;
                self.screen.thinking(GAP);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" if !delta.is_empty() => {
                let first = self.extend(event, "reasoning", delta)?;
                self.screen.thinking(&after(first && self.has_thought));
                self.has_thought = true;
            }
            "function_call_arguments.delta" => _ = self.extend(event, "function_call", delta)?,
            "completed" | "incomplete" => self.take_whole(&event["response"])?,
            _ => {}
        }
        Ok(())
    }

    fn take_whole(&mut self, response: &Value) -> Result<(), ModelError> {
        // Some servers list the items only here, and some only before.
        let output = members(&response["output"]);
        let finished = self.items.iter().filter(|item| item.finished).count();
        if output.len() > finished && output.len() >= self.items.len() {
            self.items.clear();
            for value in output {
                self.add(None, value.clone())?.finished = true;
            }
        }
        self.end = Some(response.clone());
        Ok(())
    }

    fn stage(&self) -> Stage {
        if self.end.is_some() { Stage::Over } else { Stage::Writing }
    }

    fn problem(&self) -> Option<ModelError> {
        let (model, end) = (&self.endpoint.info.name, self.end.as_ref()?);
        match (end["status"].as_str(), end["incomplete_details"]["reason"].as_str()) {
            (_, Some("content_filter")) => Some(wire::filtered(model)),
            (Some(status @ ("failed" | "cancelled" | "queued" | "in_progress")), _) => {
                Some(wire::gave_up(model, status))
            }
            _ => None,
        }
    }

    fn finish(self) -> Reply {
        let end = self.end.unwrap_or_default();
        let usage = wire::openai_usage(&end["usage"]);
        // llama.cpp calls a reply completed even when the cap has ended it.
        let cap = self.endpoint.settings.max_tokens.map(|cap| u64::from(cap.get()));
        let cut_off = end["status"] == "incomplete" || cap == Some(usage.output_tokens);
        let blocks = self.items.into_iter().filter_map(Item::into_block);
        let reply = wire::assemble(ECHO, blocks, GAP);
        self.screen.settle(&reply.text);
        Reply { cut_off, usage, cost_usd: wire::reported_cost(&end["usage"]), ..reply }
    }
}

impl Item {
    fn into_block(self) -> Option<Block> {
        let Self { value, finished, streamed, .. } = self;
        let or_streamed = |whole: String| {
            if streamed.is_empty() || (finished && !whole.is_empty()) { whole } else { streamed }
        };
        let texts = |field: &str| -> Vec<&str> {
            members(&value[field])
                .iter()
                .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
                .collect()
        };
        Some(match value["type"].as_str()? {
            "message" => Block::Text {
                text: or_streamed(texts("content").concat()),
                phase: value["phase"].as_str().map(str::to_owned),
            },
            "function_call" => Block::Call(ToolCall {
                id: as_text(&value["call_id"]),
                name: as_text(&value["name"]),
                arguments: or_streamed(as_text(&value["arguments"])),
                echo: None,
            }),
            "reasoning" => {
                let (summary, content) = (texts("summary"), texts("content"));
                let text = or_streamed(if summary.is_empty() { &content } else { &summary }.join(GAP));
                let encrypted = value["encrypted_content"].as_str().filter(|sealed| !sealed.is_empty());
                let mut item = json!({ "type": "reasoning", "summary": members(&value["summary"]) });
                if let Some(encrypted) = encrypted {
                    item["encrypted_content"] = encrypted.into();
                }
                if !content.is_empty() {
                    item["content"] = value["content"].clone();
                }
                // A summary alone is of no use to the server.
                let is_whole = finished && (encrypted.is_some() || !content.is_empty());
                Block::Reasoning { text, echo: is_whole.then_some(item) }
            }
            _ => return None,
        })
    }
}
