//! Writes a request's body.
//!
//! The messages come last and each is encoded once, so a body starts with the bytes of the one
//! before it, and building it costs little more at step 1,000 than at step 1.

use serde_json::{Map, Value, json};
use talaria_protocol::{Message, Reply, Request, ToolCall};

use crate::Endpoint;

/// The body up to the end of its last message.
#[derive(Default)]
struct Encoded {
    json: String,
    messages: usize,
}

pub(crate) fn encode(endpoint: &Endpoint, request: Request<'_>) -> String {
    let mut encoded: Encoded = request.memo.take();
    if encoded.json.is_empty() {
        encoded.json = opening(endpoint, request);
    }
    for message in request.messages.iter().skip(encoded.messages) {
        encoded.json.push(',');
        encoded.json.push_str(&self::message(endpoint, message).to_string());
    }
    encoded.messages = request.messages.len();
    let closing = match request.schema {
        Some(schema) => {
            let format =
                json!({ "type": "json_schema", "json_schema": { "name": "reply", "schema": schema } });
            format!("],\"response_format\":{format}}}")
        }
        None => "]}".to_owned(),
    };
    let body = [encoded.json.as_str(), &closing].concat();
    request.memo.keep(encoded);
    body
}

fn opening(endpoint: &Endpoint, request: Request<'_>) -> String {
    let settings = &endpoint.settings;
    let cap = if endpoint.info.provider == "openai-api" { "max_completion_tokens" } else { "max_tokens" };
    let tools: Vec<Value> =
        request.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
    let fields = [
        ("model", json!(endpoint.info.name)),
        ("stream", json!(true)),
        ("stream_options", json!({ "include_usage": true })),
        ("temperature", json!(settings.temperature)),
        (cap, json!(settings.max_tokens)),
        ("tools", json!(Some(tools).filter(|tools| !tools.is_empty()))),
    ];
    let mut body: Map<String, Value> =
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    body.extend(settings.extra_body.clone());
    // A null in `extra_body` takes away a field that a server refuses.
    body.retain(|name, value| !value.is_null() && name != "messages");
    body.insert("messages".to_owned(), json!([{ "role": "system", "content": request.system }]));
    let mut json = Value::Object(body).to_string();
    json.truncate(json.len() - "]}".len());
    json
}

fn message(endpoint: &Endpoint, message: &Message) -> Value {
    match message {
        Message::User { text, stamp, .. } if stamp.is_empty() => json!({ "role": "user", "content": text }),
        Message::User { text, stamp, .. } => {
            json!({ "role": "user", "content": format!("{text}\n\n[{stamp}]") })
        }
        Message::Assistant(reply) => assistant(endpoint, reply),
        Message::Tool { call, content, .. } => {
            json!({ "role": "tool", "tool_call_id": call, "content": content })
        }
    }
}

fn assistant(endpoint: &Endpoint, reply: &Reply) -> Value {
    // Other servers refuse these fields, so they go back only to the model that made them.
    let own = reply.provider == endpoint.info.provider && reply.model == endpoint.info.name;
    let with_echo = |mut value: Value, echo: &Option<Value>| {
        if let (Some(fields), Some(Value::Object(echo)), true) = (value.as_object_mut(), echo, own) {
            fields.extend(echo.clone());
        }
        value
    };
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if !reply.calls.is_empty() {
        message["tool_calls"] =
            reply.calls.iter().map(|call| with_echo(tool_call(call), &call.echo)).collect();
    }
    with_echo(message, &reply.echo)
}

fn tool_call(call: &ToolCall) -> Value {
    // Servers reject a history with broken arguments; the call's result tells the model what it wrote.
    let valid = serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
    let arguments = if valid { call.arguments.as_str() } else { "{}" };
    let name = if call.name.is_empty() { "unnamed" } else { &call.name };
    json!({ "id": call.id, "type": "function", "function": { "name": name, "arguments": arguments } })
}
