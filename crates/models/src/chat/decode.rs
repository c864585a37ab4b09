//! Assembles a reply from streamed chunks, as servers really send them.

use serde_json::{Value, json};
use talaria_protocol::{ModelError, Progress, Reply, ToolCall, Watch};

use super::echo::Echo;
use crate::think::{Split, ThinkSplitter};
use crate::wire::{self, Decoder, Stage, as_text, members};

const MAX_CALLS: usize = 1000;

pub(crate) struct Chunks<'a> {
    model: &'a str,
    watch: Watch<'a>,
    stage: Stage,
    finish_reason: Option<String>,
    reply: Reply,
    /// The `index` that each call came under.
    indexes: Vec<Option<u64>>,
    think: ThinkSplitter,
    echo: Echo,
}

impl Decoder for Chunks<'_> {
    fn reads(&self, _: &str) -> bool {
        false
    }

    fn take(&mut self, chunk: &Value) -> Result<(), ModelError> {
        let choice = &chunk["choices"][0];
        // Kimi counts inside the choice.
        if let Some(usage) = [&chunk["usage"], &choice["usage"]].into_iter().find(|usage| usage.is_object()) {
            self.reply.usage = wire::openai_usage(usage);
            self.reply.cost_usd = wire::reported_cost(usage).or(self.reply.cost_usd);
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        self.echo.take(delta);
        self.show(Split { thinking: thinking(delta), text: String::new() });
        let parts = members(&delta["content"]).iter().map(|part| &part["text"]);
        for text in [&delta["content"], &delta["refusal"]].into_iter().chain(parts).filter_map(Value::as_str)
        {
            let split = self.think.push(text);
            self.show(split);
        }
        members(&delta["tool_calls"]).iter().try_for_each(|piece| self.take_call(piece))?;

        // The reason says only that the reply is over. Whether tools run depends on whether there are calls.
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.stage = Stage::Complete;
            // A proxy may follow the true reason with a `stop` of its own.
            self.finish_reason.get_or_insert_with(|| reason.to_owned());
        }
        Ok(())
    }

    fn take_whole(&mut self, body: &Value) -> Result<(), ModelError> {
        self.take(body)?;
        self.take_done();
        Ok(())
    }

    fn take_done(&mut self) {
        self.stage = Stage::Over;
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn problem(&self) -> Option<ModelError> {
        match self.finish_reason.as_deref()? {
            "content_filter" | "sensitive" => Some(wire::filtered(self.model)),
            "model_context_window_exceeded" => Some(wire::window_filled(self.model)),
            reason @ ("error" | "network_error" | "insufficient_system_resource") => {
                Some(wire::gave_up(self.model, reason))
            }
            _ => None,
        }
    }

    fn finish(mut self) -> Reply {
        let rest = self.think.finish();
        self.show(rest);
        let cut_off = self.finish_reason.is_some_and(|reason| reason == "length");
        Reply { cut_off, echo: self.echo.finish(), ..self.reply }
    }
}

impl<'a> Chunks<'a> {
    pub fn new(model: &'a str, watch: Watch<'a>) -> Self {
        let (reply, indexes, think, echo) = Default::default();
        Self { model, watch, stage: Stage::Writing, finish_reason: None, reply, indexes, think, echo }
    }

    fn show(&mut self, Split { thinking, text }: Split) {
        if !thinking.is_empty() {
            self.reply.reasoning.push_str(&thinking);
            (self.watch)(Progress::Thinking(thinking));
        }
        if !text.is_empty() {
            self.reply.text.push_str(&text);
            (self.watch)(Progress::Text(text));
        }
    }

    fn take_call(&mut self, piece: &Value) -> Result<(), ModelError> {
        let index = piece["index"].as_u64();
        let id = as_text(&piece["id"]);
        let (name, arguments) =
            (as_text(&piece["function"]["name"]), as_text(&piece["function"]["arguments"]));
        let calls = &mut self.reply.calls;
        let under_index = |at: &usize| index.is_none() || self.indexes[*at] == index;
        let same_id = (0..calls.len()).rfind(|at| under_index(at) && !id.is_empty() && calls[*at].id == id);
        // Some servers put every call under one index, or none. A new call then shows by a name
        // that comes with a new id, or with fresh arguments after whole ones.
        let continued = same_id.or_else(|| (0..calls.len()).rfind(under_index)).filter(|at| {
            let known = &calls[*at];
            let new_id = !id.is_empty() && !known.id.is_empty() && known.id != id;
            let afresh = || {
                arguments.starts_with('{')
                    && serde_json::from_str::<serde::de::IgnoredAny>(&known.arguments).is_ok()
            };
            name.is_empty() || !(new_id || afresh())
        });
        if continued.is_none() && calls.len() == MAX_CALLS {
            return Err(ModelError::permanent(format!(
                "{} made more than {MAX_CALLS} tool calls in one reply; try again with /retry",
                self.model
            )));
        }
        let at = continued.unwrap_or_else(|| {
            calls.push(ToolCall::default());
            self.indexes.push(index);
            calls.len() - 1
        });
        let call = &mut calls[at];
        if call.id.is_empty() {
            call.id = id;
        }
        if !name.is_empty() {
            call.name = name;
        }
        call.arguments.push_str(&arguments);
        if let Some(extra) = piece.get("extra_content").filter(|extra| !extra.is_null()) {
            call.echo = Some(json!({ "extra_content": extra }));
        }
        Ok(())
    }
}

/// A server may send the same words in several of these fields.
fn thinking(delta: &Value) -> String {
    let plain = ["reasoning_content", "reasoning", "reasoning_text"].into_iter();
    let plain = plain.filter_map(|name| delta[name].as_str()).find(|text| !text.is_empty());
    let details = members(&delta["reasoning_details"]).iter();
    plain.map_or_else(
        || details.filter_map(|detail| detail["text"].as_str().or(detail["summary"].as_str())).collect(),
        str::to_owned,
    )
}
