//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Checked, Cut, Stop, demand, has_calls, is_blank, is_identifier, members, only_fields, was_sent};
use crate::{Block, Received};

pub(super) fn events(blocks: &[Block<'_>], stop: Stop, cut: Cut<'_>) -> Vec<Value> {
    let usage = json!({
        "input_tokens": 60, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 0, "output_tokens": 1,
    });
    let message = json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage,
    });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, block) in blocks.iter().enumerate() {
        let mut deltas = |kind: &str, field: &str, text: &str| -> Vec<Value> {
            cut(text).into_iter().map(|piece| json!({ "type": kind, field: piece })).collect()
        };
        let (start, deltas) = match block {
            Block::Text(text) => (json!({ "type": "text", "text": "" }), deltas("text_delta", "text", text)),
            Block::Thought(text, signature) => {
                let mut deltas = deltas("thinking_delta", "thinking", text);
                deltas.push(json!({ "type": "signature_delta", "signature": signature }));
                (json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas)
            }
            Block::Redacted(parts) => {
                (json!({ "type": "redacted_thinking", "data": parts.concat() }), Vec::new())
            }
            Block::Call(id, tool, arguments) => (
                json!({ "type": "tool_use", "id": id, "name": tool, "input": {} }),
                deltas("input_json_delta", "partial_json", &arguments.to_string()),
            ),
        };
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.extend(
            deltas
                .iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.extend([json!({ "type": "content_block_stop", "index": index }), json!({ "type": "ping" })]);
    }
    let reason = match stop {
        Stop::Finished if has_calls(blocks) => "tool_use",
        Stop::Finished => "end_turn",
        Stop::CutOff => "max_tokens",
        Stop::Filtered => "refusal",
    };
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ]);
    events
}

pub(super) fn check(request: &Received, sent: &str) -> Checked {
    let (body, turns) = (&request.json, request.messages());
    demand(request.headers.contains_key("anthropic-version"), "anthropic-version is missing")?;
    let cap = body["max_tokens"].as_u64().ok_or("max_tokens is missing")?;
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        demand((1024..cap).contains(&budget), "the budget must be from 1024 to below max_tokens")?;
    }
    for tool in members(&body["tools"]) {
        demand(tool["input_schema"]["type"] == "object", "a tool has no input_schema")?;
    }
    let blocks = turns.iter().flat_map(|turn| members(&turn["content"])).chain(members(&body["system"]));
    demand(blocks.clone().all(|block| !is_blank(&block["text"])), "a text is blank")?;
    let marks = blocks.filter(|block| block["cache_control"].is_object()).count();
    demand(marks <= 4, "there are more than 4 cache marks")?;

    let (mut open, mut ids, mut began_thinking) = (Vec::new(), Vec::new(), None);
    for (at, turn) in turns.iter().enumerate() {
        only_fields(turn, &["role", "content"])?;
        demand(
            turn["role"] == ["user", "assistant"][at % 2],
            "roles must take turns, starting with the user",
        )?;
        demand(turn["content"] != json!([]) && !is_blank(&turn["content"]), "a message has no content")?;
        let blocks = members(&turn["content"]);
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let results: Vec<&Value> = results.map(|block| &block["tool_use_id"]).collect();
        let paired = results.len() == open.len() && open.drain(..).all(|id| results.contains(&id));
        demand(paired, "each call needs its result at the start of the next turn")?;
        for block in &blocks[results.len()..] {
            check_block(block, sent)?;
            if block["type"] == "tool_use" {
                demand(!ids.contains(&&block["id"]), "an id is repeated")?;
                ids.push(&block["id"]);
                open.push(&block["id"]);
            }
        }
        if at % 2 == 1 {
            let thinks = turn["content"][0]["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"));
            began_thinking = (!open.is_empty()).then_some(began_thinking.unwrap_or(thinks));
        }
    }
    let lacks_thinking = body["thinking"]["type"] == "enabled" && began_thinking == Some(false);
    demand(!lacks_thinking, "with a budget, the calls being answered must begin with their reasoning")?;
    demand(turns.len() % 2 == 1, "the last message must be the user's")
}

fn check_block(block: &Value, sent: &str) -> Checked {
    match block["type"].as_str().unwrap_or_default() {
        "text" => only_fields(block, &["type", "text", "cache_control"]),
        "image" => demand(block["source"]["media_type"].is_string(), "an image has no media_type"),
        "thinking" => only_fields(block, &["type", "thinking", "signature"])
            .and(demand(was_sent(&block["signature"], sent), "invalid `signature` in `thinking` block")),
        "redacted_thinking" => demand(was_sent(&block["data"], sent), "invalid `data` in a thinking block"),
        "tool_use" => only_fields(block, &["type", "id", "name", "input", "cache_control"])
            .and(demand(
                is_identifier(&block["id"], 64) && is_identifier(&block["name"], 64),
                "a name is not legal",
            ))
            .and(demand(block["input"].is_object(), "a call's input is not an object")),
        other => Err(format!("a block of type {other} does not belong here")),
    }
}
