//! Chat completions, with reasoning as OpenRouter sends it.

use serde_json::{Value, json};

use super::{Checked, Cut, Stop, demand, has_calls, is_blank, is_identifier, is_json, members, only_fields};
use crate::{Block, Received};

const MESSAGE_FIELDS: &[&str] = &[
    "role",
    "content",
    "tool_calls",
    "tool_call_id",
    "reasoning_content",
    "reasoning_details",
    "reasoning_opaque",
    "reasoning_text",
    "extra_content",
];

pub(super) fn events(blocks: &[Block<'_>], stop: Stop, cut: Cut<'_>) -> Vec<Value> {
    let (mut deltas, mut calls) = (vec![json!({ "role": "assistant" })], 0..);
    for (index, block) in blocks.iter().enumerate() {
        let detail =
            |kind: &str, field: &str, value: &str| json!([{ "type": kind, "index": index, field: value }]);
        match block {
            Block::Text(text) => deltas.extend(cut(text).iter().map(|text| json!({ "content": text }))),
            Block::Thought(text, signature) => {
                deltas.extend(cut(text).iter().map(
                    |text| json!({ "reasoning": text, "reasoning_details": detail("reasoning.text", "text", text) }),
                ));
                deltas.push(json!({ "reasoning_details": detail("reasoning.text", "signature", signature) }));
            }
            Block::Redacted(parts) => {
                deltas.push(
                    json!({ "reasoning_details": detail("reasoning.encrypted", "data", &parts.concat()) }),
                );
            }
            Block::Call(id, tool, arguments) => {
                let (index, function) = (calls.next(), json!({ "name": tool, "arguments": "" }));
                let start = json!({ "index": index, "id": id, "type": "function", "function": function });
                let rest = cut(&arguments.to_string()).into_iter();
                let rest = rest.map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
                deltas.extend([start].into_iter().chain(rest).map(|call| json!({ "tool_calls": [call] })));
            }
        }
    }
    let reason = match stop {
        Stop::Finished if has_calls(blocks) => "tool_calls",
        Stop::Finished => "stop",
        Stop::CutOff => "length",
        Stop::Filtered => "content_filter",
    };
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110,
        "prompt_tokens_details": { "cached_tokens": 40 },
    });
    let chunk = |choices: Value, usage: Value| {
        json!({
            "id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted",
            "choices": choices, "usage": usage,
        })
    };
    let choices = deltas.into_iter().map(|delta| json!([{ "index": 0, "delta": delta }]));
    let choices = choices.chain([json!([{ "index": 0, "delta": {}, "finish_reason": reason }])]);
    choices.map(|choices| chunk(choices, Value::Null)).chain([chunk(json!([]), usage)]).collect()
}

pub(super) fn check(request: &Received) -> Checked {
    let (mut open, mut marks): (Vec<&Value>, usize) = Default::default();
    for message in request.messages() {
        only_fields(message, MESSAGE_FIELDS)?;
        let (parts, calls) = (members(&message["content"]), members(&message["tool_calls"]));
        let blank = is_blank(&message["content"]) || parts.iter().any(|part| is_blank(&part["text"]));
        demand(!blank || !calls.is_empty(), "a message is blank")?;
        marks += parts.iter().filter(|part| part["cache_control"].is_object()).count();
        if message["role"] == "tool" {
            let at = open.iter().position(|id| **id == message["tool_call_id"]);
            open.remove(at.ok_or_else(|| format!("result {} has no call", message["tool_call_id"]))?);
        } else if !open.is_empty() {
            break;
        }
        for call in calls {
            only_fields(call, &["id", "type", "function", "extra_content"])?;
            demand(call["id"].as_str().is_some_and(|id| (1..=40).contains(&id.len())), "an id is too long")?;
            demand(is_identifier(&call["function"]["name"], 64), "a call's name is not legal")?;
            demand(is_json(&call["function"]["arguments"]), "a call's arguments are not JSON")?;
            open.push(&call["id"]);
        }
    }
    demand(marks <= 4, "there are more than 4 cache marks")?;
    open.first().map_or(Ok(()), |id| Err(format!("call {id} has no result")))
}
