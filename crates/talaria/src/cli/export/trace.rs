//! A session in the shape of Claude Code's transcripts.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_protocol::text;

use crate::cli::transcript::utc_time;

/// A line for each message of `session`, which is as `jsonl` exports it.
pub fn lines(session: &Value) -> Vec<String> {
    let mut parent = None;
    let line = |row: &Value| {
        let (message, id) = (message(row, &session["model"]), uuid(row));
        let line = json!({
            "type": message["role"],
            "uuid": id,
            "parentUuid": parent.replace(id.clone()),
            "sessionId": session["id"],
            "timestamp": utc_time((row["timestamp"].as_f64().unwrap_or_default() * 1000.0).round() as i64),
            "cwd": session["cwd"],
            "gitBranch": "",
            "isSidechain": false,
            "userType": "external",
            "version": concat!("talaria ", env!("CARGO_PKG_VERSION")),
            "message": message,
        });
        line.to_string()
    };
    session["messages"].as_array().into_iter().flatten().map(line).collect()
}

fn message(row: &Value, model: &Value) -> Value {
    let (content, calls) = (&row["content"], row["tool_calls"].as_array().into_iter().flatten());
    match row["role"].as_str() {
        Some("assistant") => {
            let words = (content != "").then(|| json!({ "type": "text", "text": content }));
            let blocks: Value = words.into_iter().chain(calls.map(tool_use)).collect();
            json!({ "role": "assistant", "model": model, "content": blocks })
        }
        Some("tool") => {
            let result =
                json!({ "type": "tool_result", "tool_use_id": row["tool_call_id"], "content": content });
            json!({ "role": "user", "content": [result] })
        }
        _ => json!({ "role": "user", "content": content }),
    }
}

fn tool_use(call: &Value) -> Value {
    let Value::String(written) = &call["function"]["arguments"] else { return Value::Null };
    let input = serde_json::from_str(written).ok().filter(Value::is_object);
    let input = input.unwrap_or_else(|| json!({ "raw": written }));
    json!({ "type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input })
}

/// The same at every export.
fn uuid(row: &Value) -> String {
    let hex = text::hex(&Sha256::digest(format!("{}/{}", row["session_id"], row["id"])));
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}
