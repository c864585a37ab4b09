//! Writes a request's body.

use serde_json::{Value, json};
use talaria_protocol::{Message, Request};

use super::ECHO;
use crate::wire::{self, Author, CallIds, Encoder, Fields, Marked, Part, Setup};
use crate::{Effort, Endpoint};

const FIELDS: Fields = Fields { list: "input", varying: &["text", "response_format"] };

pub(crate) struct Items {
    start: Marked,
    ids: CallIds,
}

impl Encoder for Items {
    const PATH: &'static [&'static str] = &["responses"];

    fn open(setup: &Setup<'_>) -> Self {
        let (request, settings, model) = (setup.request, &setup.endpoint.settings, &setup.endpoint.info.name);
        // Left unsaid, `strict` is on, and then every parameter is required.
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.parameters, "strict": false,
            })
        });
        // These refuse a request that so much as mentions reasoning.
        let reasons = !["gpt-3", "gpt-4", "chatgpt-4"].iter().any(|old| model.starts_with(old));
        if !reasons && settings.reasoning_effort.is_some_and(|effort| effort != Effort::None) {
            setup.unused("reasoning_effort", "it does not reason");
        }
        let reasoning = settings
            .reasoning_effort
            .filter(|_| reasons)
            .map(|effort| json!({ "effort": effort, "summary": (effort != Effort::None).then_some("auto") }));
        let fields = json!({
            "model": model,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "reasoning": reasoning,
            "temperature": settings.temperature,
            "max_output_tokens": settings.max_tokens,
            "prompt_cache_key": setup.cache_key(),
            "tools": (!request.tools.is_empty()).then(|| tools.collect::<Value>()),
            "instructions": Some(request.system).filter(|system| !system.trim().is_empty()),
        });
        Self { start: Marked::new(FIELDS.opening(setup, fields)), ids: CallIds::default() }
    }

    fn push(&mut self, message: &Message, author: Author) {
        match message {
            Message::User { text, stamp, images } => {
                let images = images.iter().map(
                    |image| json!({ "type": "input_image", "image_url": wire::data_url(image), "detail": "auto" }),
                );
                let text = json!({ "type": "input_text", "text": wire::stamped(text, stamp) });
                let content: Value = images.chain([text]).collect();
                self.start.push(&json!({ "type": "message", "role": "user", "content": content }));
            }
            Message::Assistant(reply) => {
                for part in wire::parts(ECHO, reply, author) {
                    let item = self.item(part);
                    self.start.push(&item);
                }
            }
            Message::Tool { call, content, .. } => {
                let (id, output) = (self.ids.of_result(call), wire::never_blank(content));
                self.start.push(&json!({ "type": "function_call_output", "call_id": id, "output": output }));
            }
        }
    }

    fn body(&self, endpoint: &Endpoint, request: Request<'_>) -> String {
        let format = request.schema.map(
            |schema| json!({ "type": "json_schema", "name": "reply", "schema": schema, "strict": false }),
        );
        // llama.cpp reads a schema only from the field of chat completions.
        let as_in_chat = request.schema.filter(|_| endpoint.info.provider == "llamacpp");
        let fields = json!({ "text": { "format": format }, "response_format": as_in_chat.map(crate::chat::response_format) });
        let mut body = self.start.with(None);
        FIELDS.close(endpoint, fields, &mut body);
        body
    }
}

impl Items {
    /// No item has an `id`, which a server would try to look up.
    fn item(&mut self, part: Part<'_>) -> Value {
        match part {
            Part::Reasoning(item) => item,
            Part::Text { text, phase } => {
                let mut item = json!({ "type": "message", "role": "assistant", "content": text });
                if let Some(phase) = phase {
                    item["phase"] = phase.into();
                }
                item
            }
            Part::Call(call) => json!({
                "type": "function_call", "call_id": self.ids.legal(call),
                "name": wire::tool_name(call), "arguments": wire::arguments(call),
            }),
        }
    }
}
