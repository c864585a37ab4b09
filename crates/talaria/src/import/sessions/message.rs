//! One row of Hermes' messages, taken apart.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rusqlite::Row;
use serde_json::Value;
use talaria_protocol::{Image, ToolCall, image_type};

use super::past::{text, time};

/// Begins content that is a list of parts.
const PARTS: &str = "\0json:";
/// How a summary begins, now and in older versions.
const SUMMARY: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:"];
const AFTER_SUMMARY: &str = "--- END OF CONTEXT SUMMARY";
/// These stand before and after a message to which a summary was added.
const MERGED: [&str; 2] = ["[PRIOR CONTEXT", "[END OF PRIOR CONTEXT"];
/// Providers refuse a larger one, and with it every request of the session.
const MAX_BASE64_BYTES: usize = 5_000_000;

#[derive(Default)]
pub struct Message {
    pub id: i64,
    pub role: String,
    /// Without the summary.
    pub text: String,
    pub summary: Option<String>,
    pub images: Vec<Image>,
    /// The images and other parts that cannot be kept.
    pub lost_parts: u64,
    pub reasoning: String,
    /// With Hermes' ids.
    pub calls: Vec<ToolCall>,
    /// The id of the call whose result it is.
    pub answers: String,
    pub tool: String,
    pub cut_off: bool,
    pub at_ms: Option<i64>,
}

impl Message {
    pub fn read(id: i64, row: &Row<'_>) -> Self {
        let field = |name| text(row, name).unwrap_or_default();
        let mut message = Self {
            id,
            role: field("role"),
            text: field("content"),
            reasoning: text(row, "reasoning").unwrap_or_else(|| field("reasoning_content")),
            calls: calls(&field("tool_calls")),
            answers: field("tool_call_id"),
            tool: field("tool_name"),
            cut_off: field("finish_reason") == "length",
            at_ms: time(row, "timestamp"),
            ..Self::default()
        };
        if let Some(parts) = message.text.strip_prefix(PARTS).and_then(|json| serde_json::from_str(json).ok())
        {
            message.text.clear();
            message.take_parts(&parts);
        }
        if message.role != "tool"
            && let Some((summary, rest)) = split_summary(&message.text)
        {
            (message.summary, message.text) = (Some(summary), rest);
        }
        message
    }

    pub fn is_blank(&self) -> bool {
        self.role != "tool" && self.text.trim().is_empty() && self.calls.is_empty() && self.images.is_empty()
    }

    /// The same for a message and for the copy that a compaction makes, whose results and arguments are cut.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let said = if self.role == "tool" { &self.answers } else { self.text.trim() };
        (&self.role, said, self.calls.iter().map(|call| &call.id).collect::<Vec<_>>()).hash(&mut hasher);
        hasher.finish()
    }

    fn take_parts(&mut self, parts: &Value) {
        let parts = parts.get("content").filter(|inner| inner.is_array()).unwrap_or(parts);
        let mut texts = Vec::new();
        for part in parts.as_array().map_or(std::slice::from_ref(parts), Vec::as_slice) {
            match (part.as_str().or(part["text"].as_str()), image(part).filter(|_| self.role == "user")) {
                (Some(text), _) => texts.push(text.to_owned()),
                (None, Some(image)) => self.images.push(image),
                (None, None) if part.get("type").is_none() => texts.push(part.to_string()),
                (None, None) => {
                    self.lost_parts += 1;
                    texts.push("[An attachment that was not imported.]".to_owned());
                }
            }
        }
        self.text = texts.join("\n");
    }
}

fn image(part: &Value) -> Option<Image> {
    let address = part["image_url"]["url"].as_str().or(part["image_url"].as_str());
    let base64 = address.and_then(|address| Some(address.split_once(";base64,")?.1));
    let base64 = base64.or(part["source"]["data"].as_str()).filter(|data| data.len() <= MAX_BASE64_BYTES)?;
    let media_type = image_type(&BASE64_STANDARD.decode(base64).ok()?)?.to_owned();
    Some(Image { media_type, base64: base64.into() })
}

fn calls(json: &str) -> Vec<ToolCall> {
    let calls = match serde_json::from_str(json) {
        Ok(Value::Array(calls)) => calls,
        Ok(call @ Value::Object(_)) => vec![call],
        _ => Vec::new(),
    };
    let read = |call: &Value| {
        let function = call.get("function").unwrap_or(call);
        let arguments = match &function["arguments"] {
            Value::String(text) if !text.trim().is_empty() => text.clone(),
            object @ Value::Object(_) => object.to_string(),
            _ => "{}".to_owned(),
        };
        ToolCall {
            id: call["id"].as_str().or(call["call_id"].as_str()).unwrap_or_default().to_owned(),
            name: function["name"].as_str().unwrap_or_default().to_owned(),
            arguments,
            echo: None,
        }
    };
    calls.iter().map(read).collect()
}

/// A summary without Hermes' instructions around it, and the message that it was joined to.
fn split_summary(text: &str) -> Option<(String, String)> {
    let after_line = |text: &str| text.split_once('\n').map_or("", |(_, rest)| rest).trim().to_owned();
    let text = text.trim_start();
    let (before, summary) = match text.split_once(MERGED[1]).filter(|_| text.starts_with(MERGED[0])) {
        Some((before, summary)) => (after_line(before), after_line(summary)),
        None if SUMMARY.iter().any(|start| text.starts_with(start)) => (String::new(), text.to_owned()),
        None => return None,
    };
    let (summary, after) = summary.split_once(AFTER_SUMMARY).unwrap_or((&summary, ""));
    let summary =
        summary.strip_prefix(SUMMARY[1]).map_or_else(|| after_line(summary), |it| it.trim().to_owned());
    Some((summary, before + &after_line(after)))
}
