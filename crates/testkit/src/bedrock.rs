//! A stand-in for Bedrock's `ConverseStream`, which refuses the histories that Bedrock is known to refuse.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use crate::{Received, Response, Server, reply_json};

/// One block of a scripted reply.
#[derive(Debug, Clone)]
pub enum Block<'a> {
    Text(&'a str),
    /// The text and its signature.
    Thought(&'a str, &'a str),
    /// Pieces, each in base64.
    Redacted(&'a [&'a str]),
    /// Id, tool and arguments.
    Call(&'a str, &'a str, Value),
}

/// Gives these responses to valid requests in order, and a 400 after them.
pub fn server(script: impl IntoIterator<Item = Response>) -> Server {
    let script = Mutex::new(script.into_iter().collect::<VecDeque<_>>());
    Server::with(move |request| {
        if request.method != "POST" || !request.path.contains("/converse-stream") {
            return refuse(404, "UnknownOperationException", "no such route");
        }
        let next = || script.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
        match flaw(request) {
            Some(flaw) => refuse(400, "ValidationException", flaw),
            None => next().unwrap_or_else(|| refuse(400, "ValidationException", "the script is over")),
        }
    })
}

pub fn say(text: &str) -> Response {
    reply(&[Block::Text(text)], "end_turn")
}

/// These blocks in pieces of three characters, the stop, and the usage: 30 fresh tokens in, 60 read from
/// the cache and 10 written to it; 10 out.
pub fn reply(blocks: &[Block<'_>], stop_reason: &str) -> Response {
    let usage = json!({
        "inputTokens": 30, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 10,
        "outputTokens": 10, "totalTokens": 110,
    });
    let mut response = unfinished(blocks);
    response.pieces.extend([
        event("messageStop", &json!({ "stopReason": stop_reason })),
        event("metadata", &json!({ "usage": usage, "metrics": { "latencyMs": 5 } })),
    ]);
    response
}

/// These blocks and nothing more.
pub fn unfinished(blocks: &[Block<'_>]) -> Response {
    let cut = |text: &str, delta: fn(String) -> Value| -> Vec<Value> {
        text.chars().collect::<Vec<_>>().chunks(3).map(String::from_iter).map(delta).collect()
    };
    let mut pieces = vec![event("messageStart", &json!({ "role": "assistant" }))];
    for (index, block) in blocks.iter().enumerate() {
        let deltas = match block {
            Block::Text(text) => cut(text, |text| json!({ "text": text })),
            Block::Thought(text, signature) => {
                let mut deltas = cut(text, |text| json!({ "reasoningContent": { "text": text } }));
                deltas.push(json!({ "reasoningContent": { "signature": signature } }));
                deltas
            }
            Block::Redacted(parts) => {
                parts.iter().map(|part| json!({ "reasoningContent": { "redactedContent": part } })).collect()
            }
            Block::Call(id, tool, arguments) => {
                let start = json!({ "toolUse": { "toolUseId": id, "name": tool } });
                pieces
                    .push(event("contentBlockStart", &json!({ "contentBlockIndex": index, "start": start })));
                cut(&arguments.to_string(), |input| json!({ "toolUse": { "input": input } }))
            }
        };
        let deltas = deltas.into_iter().map(|delta| json!({ "contentBlockIndex": index, "delta": delta }));
        pieces.extend(deltas.map(|delta| event("contentBlockDelta", &delta)));
        pieces.push(event("contentBlockStop", &json!({ "contentBlockIndex": index })));
    }
    Response::new(200, "application/vnd.amazon.eventstream", pieces)
}

/// Some text, then an exception such as `throttlingException`.
pub fn break_off(exception: &str, message: &str) -> Response {
    let mut response = unfinished(&[Block::Text("Half an ans")]);
    response.pieces.push(json_frame("exception", exception, &json!({ "message": message })));
    response
}

/// An HTTP error, such as `AccessDeniedException`.
pub fn refuse(status: u16, exception: &str, message: &str) -> Response {
    reply_json(status, &json!({ "message": message }))
        .header("x-amzn-ErrorType", &format!("{exception}:detail"))
}

pub fn event(kind: &str, payload: &Value) -> Vec<u8> {
    json_frame("event", kind, payload)
}

fn json_frame(class: &str, kind: &str, payload: &Value) -> Vec<u8> {
    let headers = [
        text_header(&format!(":{class}-type"), kind),
        text_header(":content-type", "application/json"),
        text_header(":message-type", class),
    ];
    frame(&headers.concat(), payload.to_string().as_bytes())
}

pub fn text_header(name: &str, value: &str) -> Vec<u8> {
    [&[name.len() as u8], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes(), value.as_bytes()]
        .concat()
}

pub fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let lengths = [headers.len() + payload.len() + 16, headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend([headers, payload].concat());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

fn is_legal(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn flaw(request: &Received) -> Option<&'static str> {
    let (turns, mut ids, mut open) = (request.messages(), HashSet::new(), Vec::new());
    for (at, turn) in turns.iter().enumerate() {
        let blocks = turn["content"].as_array().map_or(&[][..], Vec::as_slice);
        let of = |kind: &str| -> Vec<&str> {
            blocks.iter().filter_map(|block| block[kind]["toolUseId"].as_str()).collect()
        };
        let (calls, mut results) = (of("toolUse"), of("toolResult"));
        results.sort_unstable();
        let uses = || blocks.iter().filter_map(|block| block.get("toolUse"));
        let names: Vec<_> = uses().map(|call| call["name"].as_str().unwrap_or_default()).collect();
        let is_blank = |block: &Value| block["text"].as_str().is_some_and(|text| text.trim().is_empty());
        let checks = [
            (turn["role"] != ["user", "assistant"][at % 2], "roles must alternate, starting with the user"),
            (blocks.is_empty(), "a message has no content"),
            (
                blocks.iter().any(|b| is_blank(b) || is_blank(&b["toolResult"]["content"][0])),
                "a text is blank",
            ),
            (!calls.iter().chain(&names).all(|name| is_legal(name)), "an id or a tool's name is malformed"),
            (uses().any(|call| !call["input"].is_object()), "a tool's input is not an object"),
            (results != open, "calls and results do not pair up"),
            (!calls.is_empty() && request.json["toolConfig"].is_null(), "tool blocks need toolConfig"),
            (!calls.iter().all(|id| ids.insert(*id)), "a toolUseId is repeated"),
        ];
        if let Some((_, flaw)) = checks.into_iter().find(|(found, _)| *found) {
            return Some(flaw);
        }
        open = calls;
        open.sort_unstable();
    }
    (turns.len() % 2 == 0).then_some("the last message must be the user's")
}
