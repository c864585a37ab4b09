//! Responses, as OpenAI serves it with `store: false`.

use serde_json::{Value, json};

use super::{Checked, Cut, Stop, demand, has_calls, is_identifier, is_json, members, only_fields, was_sent};
use crate::{Block, Received};

pub(super) fn events(blocks: &[Block<'_>], stop: Stop, cut: Cut<'_>) -> Vec<Value> {
    let mut events = vec![json!({ "type": "response.created", "response": response("in_progress", &[]) })];
    let phase = if has_calls(blocks) { "commentary" } else { "final_answer" };
    let mut output = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let id = format!("item_{index}");
        let (added, between, done) = item(block, &id, phase, cut);
        let added = json!({ "type": "response.output_item.added", "item": added });
        let between = between.into_iter().map(|event| with(event, json!({ "item_id": id })));
        let all = [added].into_iter().chain(between);
        let all = all.chain([json!({ "type": "response.output_item.done", "item": done })]);
        events.extend(all.map(|event| with(event, json!({ "output_index": index }))));
        output.push(done);
    }
    let (status, reason) = match stop {
        Stop::Finished => ("completed", None),
        Stop::CutOff => ("incomplete", Some("max_output_tokens")),
        Stop::Filtered => ("incomplete", Some("content_filter")),
    };
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": { "cached_tokens": 40, "cache_write_tokens": 0 },
        "output_tokens": 10, "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": 110,
    });
    let end =
        json!({ "usage": usage, "incomplete_details": reason.map(|reason| json!({ "reason": reason })) });
    events.push(
        json!({ "type": format!("response.{status}"), "response": with(response(status, &output), end) }),
    );
    events
        .into_iter()
        .zip(0..)
        .map(|(event, number)| with(event, json!({ "sequence_number": number })))
        .collect()
}

pub(super) fn failed(code: &str, message: &str) -> Value {
    let response = with(response("failed", &[]), json!({ "error": { "code": code, "message": message } }));
    json!({ "type": "response.failed", "response": response, "sequence_number": 3 })
}

/// The item as it is added, the events that fill it, and the item as it is done.
fn item(block: &Block<'_>, id: &str, phase: &str, cut: Cut<'_>) -> (Value, Vec<Value>, Value) {
    let mut deltas = |text: &str, event: Value| -> Vec<Value> {
        cut(text).into_iter().map(|delta| with(event.clone(), json!({ "delta": delta }))).collect()
    };
    // What is added can hold a part of the encrypted content, which is of no use.
    let reasoning = json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": "partial" });
    let (added, between, filled) = match block {
        Block::Text(text) => {
            let part = |text| json!({ "type": "output_text", "text": text, "annotations": [] });
            let start =
                json!({ "type": "response.content_part.added", "content_index": 0, "part": part("") });
            let delta = json!({ "type": "response.output_text.delta", "content_index": 0, "logprobs": [] });
            let added =
                json!({ "type": "message", "id": id, "role": "assistant", "content": [], "phase": phase });
            (added, [vec![start], deltas(text, delta)].concat(), json!({ "content": [part(text)] }))
        }
        Block::Thought(text, signature) => {
            let delta = json!({ "type": "response.reasoning_summary_text.delta", "summary_index": 0 });
            let summary = json!([{ "type": "summary_text", "text": text }]);
            (reasoning, deltas(text, delta), json!({ "summary": summary, "encrypted_content": signature }))
        }
        Block::Redacted(parts) => (reasoning, Vec::new(), json!({ "encrypted_content": parts.concat() })),
        Block::Call(call_id, tool, arguments) => {
            let added = json!({ "type": "function_call", "id": id, "call_id": call_id, "name": tool, "arguments": "" });
            let delta = json!({ "type": "response.function_call_arguments.delta" });
            (added, deltas(&arguments.to_string(), delta), json!({ "arguments": arguments.to_string() }))
        }
    };
    let done = with(with(added.clone(), filled), json!({ "status": "completed" }));
    (with(added, json!({ "status": "in_progress" })), between, done)
}

fn response(status: &str, output: &[Value]) -> Value {
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "status": status,
        "error": null, "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn with(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

pub(super) fn check(request: &Received, sent: &str) -> Checked {
    let (items, mut open, mut ids) = (members(&request.json["input"]), Vec::new(), Vec::new());
    for tool in members(&request.json["tools"]) {
        demand(is_identifier(&tool["name"], 64), "a tool has no name at its top")?;
    }
    for (at, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap_or("message") {
            "message" => {
                only_fields(item, &["type", "id", "status", "role", "content", "phase"])?;
                let side = if item["role"] == "assistant" { "output_" } else { "input_" };
                let fits = |part: &Value| part["type"].as_str().is_some_and(|kind| kind.starts_with(side));
                demand(members(&item["content"]).iter().all(fits), "a part's type does not fit its role")?;
            }
            "reasoning" => {
                only_fields(item, &["type", "id", "status", "summary", "content", "encrypted_content"])?;
                demand(item["summary"].is_array(), "a reasoning item has no summary")?;
                demand(
                    was_sent(&item["encrypted_content"], sent),
                    "the encrypted content could not be verified",
                )?;
                let next = items.get(at + 1).filter(|next| next["role"] != "user");
                demand(next.is_some(), "a reasoning item lacks its following item")?;
            }
            "function_call" => {
                only_fields(item, &["type", "id", "status", "call_id", "name", "arguments"])?;
                let id = &item["call_id"];
                demand(
                    is_identifier(id, 64) && !ids.contains(&id),
                    "a call_id is not legal, or is repeated",
                )?;
                demand(is_identifier(&item["name"], 64), "a call's name is not legal")?;
                demand(is_json(&item["arguments"]), "a call's arguments are not JSON")?;
                open.push(id);
                ids.push(id);
            }
            "function_call_output" => {
                let at = open.iter().position(|id| **id == item["call_id"]);
                open.remove(at.ok_or_else(|| format!("output {} has no call", item["call_id"]))?);
            }
            other => return Err(format!("unknown item {other}")),
        }
    }
    open.first().map_or(Ok(()), |id| Err(format!("call {id} has no output")))
}
