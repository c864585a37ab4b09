//! Writes a request's body.

use serde_json::{Value, json};
use talaria_protocol::{Message, Reply, Request, ToolCall};

use super::{ECHOED, options};
use crate::Endpoint;
use crate::dialect::Dialect;
use crate::wire::{self, Author, CallIds, Encoder, Fields, Marked, Setup};

const FIELDS: Fields = Fields { list: "messages", varying: &["response_format"] };
/// What Gemini takes in place of a signature, on a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) struct Messages {
    dialect: Dialect,
    strict_turns: bool,
    mark: Option<Value>,
    start: Marked,
    ids: CallIds,
    last_role: &'static str,
}

impl Encoder for Messages {
    const PATH: &'static [&'static str] = &["chat", "completions"];

    fn open(setup: &Setup<'_>) -> Self {
        let (mark, system) = (options::cache_mark(setup), setup.request.system);
        let (fields, tools) = (options::fields(setup, mark.is_some()), options::tools(setup));
        let mut start = Marked::new(FIELDS.opening_with_tools(setup, fields, tools));
        if !system.trim().is_empty() {
            let marked =
                mark.as_ref().map(|mark| json!([{ "type": "text", "text": system, "cache_control": mark }]));
            start.push(&json!({ "role": "system", "content": marked.unwrap_or_else(|| system.into()) }));
        }
        let (dialect, strict_turns) = (setup.endpoint.dialect, setup.strict_turns);
        Self { dialect, strict_turns, mark, start, ids: CallIds::default(), last_role: "system" }
    }

    fn push(&mut self, message: &Message, author: Author) {
        match message {
            Message::User { text, stamp, images } => {
                if self.strict_turns && matches!(self.last_role, "user" | "tool") {
                    self.push(&Message::Assistant(Reply::default()), Author::Foreign);
                }
                let images = images.iter().map(
                    |image| json!({ "type": "image_url", "image_url": { "url": wire::data_url(image) } }),
                );
                self.last_role = "user";
                self.prompt(json!({ "role": "user" }), images.collect(), &wire::stamped(text, stamp));
            }
            Message::Assistant(reply) => {
                if self.strict_turns && matches!(self.last_role, "system" | "assistant") {
                    self.push(&Message::user(""), Author::Foreign);
                }
                let message = self.reply(reply, author);
                self.last_role = "assistant";
                self.start.end_request();
                self.start.push(&message);
            }
            Message::Tool { call, content, .. } => {
                let result = json!({ "role": "tool", "tool_call_id": self.ids.of_result(call) });
                self.last_role = "tool";
                self.prompt(result, Vec::new(), wire::never_blank(content));
            }
        }
    }

    fn body(&self, endpoint: &Endpoint, request: Request<'_>) -> String {
        let mut body = self.start.with(self.mark.as_ref());
        FIELDS.close(endpoint, json!({ "response_format": request.schema.map(response_format) }), &mut body);
        body
    }
}

pub(crate) fn response_format(schema: &Value) -> Value {
    json!({ "type": "json_schema", "json_schema": { "name": "reply", "schema": schema } })
}

impl Messages {
    /// Adds a message of the user's side. Some servers take only a string, so parts are used only at need.
    fn prompt(&mut self, mut message: Value, mut parts: Vec<Value>, text: &str) {
        message["content"] = if parts.is_empty() && self.mark.is_none() {
            text.into()
        } else {
            parts.push(json!({ "type": "text", "text": text }));
            parts.into()
        };
        self.start.push(&message);
        if self.mark.is_some() {
            self.start.mark_before("}]}");
        }
    }

    fn reply(&mut self, reply: &Reply, author: Author) -> Value {
        let text = match reply.text.trim() {
            "" if !reply.calls.is_empty() => "",
            _ => wire::never_blank(&reply.text),
        };
        let mut message = json!({ "role": "assistant", "content": text });
        if !reply.calls.is_empty() {
            message["tool_calls"] = reply.calls.iter().map(|call| self.call(call, author)).collect();
            let first = &mut message["tool_calls"][0];
            if self.dialect.thought_signatures && first.get("extra_content").is_none() {
                first["extra_content"] = json!({ "google": { "thought_signature": NO_SIGNATURE } });
            }
        }
        echo(&mut message, reply.echo.as_ref(), author);
        if self.dialect.reasoning_content && message["reasoning_content"].as_str().is_none_or(str::is_empty) {
            message["reasoning_content"] = " ".into();
        }
        message
    }

    fn call(&mut self, call: &ToolCall, author: Author) -> Value {
        let id = match author {
            _ if self.strict_turns => self.ids.numbered(call),
            Author::Own => self.ids.unchanged(call),
            Author::Foreign => self.ids.legal(call),
        };
        let function = json!({ "name": wire::tool_name(call), "arguments": wire::arguments(call) });
        let mut value = json!({ "id": id, "type": "function", "function": function });
        echo(&mut value, call.echo.as_ref(), author);
        value
    }
}

/// Other servers refuse these fields, so they go back only to the model that made them.
fn echo(object: &mut Value, echo: Option<&Value>, author: Author) {
    let Some(echo) = echo.filter(|_| author == Author::Own) else { return };
    for (name, value) in ECHOED.iter().filter_map(|name| Some((name, echo.get(name)?))) {
        object[name] = value.clone();
    }
}
