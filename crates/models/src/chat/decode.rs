//! Assembles a reply from streamed chunks, as servers really send them.

use serde_json::{Value, json};
use talaria_protocol::{Progress, Reply, ToolCall, Usage, Watch};

use crate::think::{Split, ThinkSplitter};

const MAX_CALLS: usize = 1000;

pub(crate) struct Decoder<'a> {
    /// Whether the server has said that the reply is over.
    pub complete: bool,
    watch: Watch<'a>,
    reply: Reply,
    /// The `index` that each call came under.
    indexes: Vec<Option<u64>>,
    think: ThinkSplitter,
    reasoning_content: Option<String>,
    problem: Option<String>,
}

impl<'a> Decoder<'a> {
    pub fn new(watch: Watch<'a>) -> Self {
        let (reply, think) = Default::default();
        Self {
            complete: false,
            watch,
            reply,
            indexes: Vec::new(),
            think,
            reasoning_content: None,
            problem: None,
        }
    }

    pub fn take(&mut self, chunk: &Value) {
        if chunk["usage"].is_object() {
            self.reply.usage = usage(&chunk["usage"]);
        }
        let choice = &chunk["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        if let Some(text) = delta["reasoning_content"].as_str() {
            self.reasoning_content.get_or_insert_default().push_str(text);
        }
        let thinking =
            delta["reasoning_content"].as_str().or(delta["reasoning"].as_str()).unwrap_or_default();
        self.show(Split { thinking: thinking.to_owned(), text: String::new() });
        let parts = delta["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        for text in [&delta["content"], &delta["refusal"]].into_iter().chain(parts).filter_map(Value::as_str)
        {
            let split = self.think.push(text);
            self.show(split);
        }
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|piece| self.take_call(piece));

        // The reason says only that the reply is over. Whether tools run depends on whether there are calls.
        let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) else {
            return;
        };
        self.complete = true;
        match reason {
            "length" => self.reply.cut_off = true,
            "content_filter" => {
                self.problem =
                    Some("was stopped by its provider's content filter; reword the request".to_owned())
            }
            "error" => {
                self.problem = Some("failed in the middle of its reply; try again with /retry".to_owned())
            }
            _ => {}
        }
    }

    /// The reply, or what went wrong with it, to follow the model's name.
    pub fn finish(mut self) -> Result<Reply, String> {
        let rest = self.think.finish();
        self.show(rest);
        self.reply.echo = self.reasoning_content.map(|text| json!({ "reasoning_content": text }));
        self.problem.map_or(Ok(self.reply), Err)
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

    fn take_call(&mut self, piece: &Value) {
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
            self.problem =
                Some(format!("made more than {MAX_CALLS} tool calls in one reply; try again with /retry"));
            return;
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
    }
}

/// Ids come as numbers too, and arguments as objects.
fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn usage(usage: &Value) -> Usage {
    let cached = [
        &usage["prompt_tokens_details"]["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cache_read_input_tokens"],
    ];
    Usage {
        input_tokens: usage["prompt_tokens"].as_u64().unwrap_or_default(),
        cached_tokens: cached.into_iter().find_map(Value::as_u64).unwrap_or_default(),
        cache_write_tokens: 0,
        output_tokens: usage["completion_tokens"].as_u64().unwrap_or_default(),
    }
}
