//! What the scripted model can send back.

use serde_json::{Value, json};

use crate::{Block, Format, Stop};

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Each piece is written and flushed by itself.
    pub pieces: Vec<Vec<u8>>,
    /// Whether the connection then stays open and silent, until the client leaves.
    pub stalls: bool,
    /// The pieces for a request in another format.
    translations: Vec<(Format, Vec<Vec<u8>>)>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, pieces: Vec<Vec<u8>>) -> Self {
        let (headers, translations) = Default::default();
        Self { status, headers, pieces, stalls: false, translations }.header("content-type", content_type)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn byte_by_byte(mut self) -> Self {
        for pieces in self.translations.iter_mut().map(|(_, pieces)| pieces).chain([&mut self.pieces]) {
            *pieces = pieces.concat().into_iter().map(|byte| vec![byte]).collect();
        }
        self
    }

    pub fn then_stall(self) -> Self {
        Self { stalls: true, ..self }
    }

    pub(crate) fn pieces_in(&self, format: Option<Format>) -> &[Vec<u8>] {
        let translation = self.translations.iter().find(|(other, _)| Some(*other) == format);
        translation.map_or(&self.pieces, |(_, pieces)| pieces)
    }

    fn translated(self, blocks: &[Block<'_>], stop: Stop) -> Self {
        let others = [Format::Responses, Format::Messages];
        Self { translations: others.map(|format| (format, format.reply(blocks, stop).pieces)).into(), ..self }
    }
}

/// These blocks. Like [`say`], [`call`] and [`calls`], it is served in the format that it is asked for in.
pub fn reply(blocks: &[Block<'_>], stop: Stop) -> Response {
    Format::Chat.reply(blocks, stop).translated(blocks, stop)
}

/// A final answer.
pub fn say(text: &str) -> Response {
    stream(&[json!({ "role": "assistant", "content": text })], "stop")
        .translated(&[Block::Text(text)], Stop::Finished)
}

/// One tool call, whose id the agent makes up.
pub fn call(tool: &str, arguments: Value) -> Response {
    calls(&[("", tool, arguments)])
}

/// Several calls in one reply: id, tool and arguments.
pub fn calls(calls: &[(&str, &str, Value)]) -> Response {
    let delta = |(index, (id, name, arguments)): (usize, &(&str, &str, Value))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] })
    };
    let blocks: Vec<_> =
        calls.iter().map(|(id, tool, arguments)| Block::Call(id, tool, arguments.clone())).collect();
    stream(&calls.iter().enumerate().map(delta).collect::<Vec<_>>(), "tool_calls")
        .translated(&blocks, Stop::Finished)
}

/// These chat deltas, then the finish reason, the usage (100 tokens in, 40 of them cached, 10 out) and the end marker.
pub fn stream(deltas: &[Value], finish_reason: &str) -> Response {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": { "cached_tokens": 40 } });
    let mut response = unfinished(deltas);
    response.pieces.extend([
        event(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish_reason }] })),
        event(json!({ "choices": [], "usage": usage })),
        event("[DONE]"),
    ]);
    response
}

/// These deltas and nothing more.
pub fn unfinished(deltas: &[Value]) -> Response {
    let chunks = deltas.iter().map(|delta| event(json!({ "choices": [{ "index": 0, "delta": delta }] })));
    Response::new(200, "text/event-stream", chunks.collect())
}

/// An error in OpenAI's shape.
pub fn fail(status: u16, message: &str) -> Response {
    reply_json(status, &json!({ "error": { "message": message } }))
}

pub fn reply_json(status: u16, body: &Value) -> Response {
    Response::new(status, "application/json", vec![body.to_string().into_bytes()])
}

/// One server-sent event.
pub fn event(data: impl std::fmt::Display) -> Vec<u8> {
    format!("data: {data}\n\n").into_bytes()
}
