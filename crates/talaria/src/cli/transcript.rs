//! A stored session as JSON, under Hermes' field names, or as Markdown.

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use talaria_core::Fold;
use talaria_protocol::text::markdown_literal;
use talaria_protocol::{Journal, Message, SessionInfo, ToolCall};

pub struct Transcript {
    info: SessionInfo,
    fold: Fold,
}

/// What a listing shows. Times are Unix seconds.
pub fn about(info: &SessionInfo) -> Value {
    json!({
        "id": info.id,
        "title": info.title,
        "preview": info.preview,
        "source": info.source,
        "cwd": info.workspace.to_string_lossy(),
        "started_at": info.started_at_ms as f64 / 1000.0,
        "last_active": info.updated_at_ms as f64 / 1000.0,
    })
}

pub fn local_time(at_ms: i64, zone: &TimeZone) -> String {
    let time = jiff::Timestamp::from_millisecond(at_ms).unwrap_or_default();
    jiff::ZonedDateTime::new(time, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string()
}

impl Transcript {
    pub fn read(journal: &dyn Journal, info: SessionInfo) -> Result<Self> {
        let mut fold = Fold::new(info.workspace.clone());
        journal.replay(&info.id, &mut |record| drop(fold.apply(record)))?;
        Ok(Self { info, fold })
    }

    pub fn json(&self) -> Value {
        let call = |call: &ToolCall| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
        let messages = self.fold.transcript();
        let model = messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(&reply.model),
            Message::User { .. } | Message::Tool { .. } => None,
        });
        let usage = self.fold.usage();
        let mut session = about(&self.info);
        session["model"] = json!(model);
        session["system_prompt"] = json!(self.fold.setup().map(|setup| setup.prefix.system()));
        session["input_tokens"] = usage.input_tokens.into();
        session["cache_read_tokens"] = usage.cached_tokens.into();
        session["output_tokens"] = usage.output_tokens.into();
        session["message_count"] = messages.len().into();
        session["messages"] = messages
            .iter()
            .map(|message| match message {
                Message::User { text, .. } => json!({ "role": "user", "content": text }),
                Message::Assistant(reply) => json!({
                    "role": "assistant",
                    "content": reply.text,
                    "reasoning": Some(&reply.reasoning).filter(|reasoning| !reasoning.is_empty()),
                    "tool_calls": reply.calls.iter().map(call).collect::<Vec<_>>(),
                }),
                Message::Tool { call, tool, content } => {
                    json!({ "role": "tool", "tool_call_id": call, "tool_name": tool, "content": content })
                }
            })
            .collect();
        session
    }

    pub fn markdown(&self, zone: &TimeZone) -> String {
        let info = &self.info;
        let mut blocks = vec![
            format!("# {}", markdown_literal(info.title.as_ref().unwrap_or(&info.preview))),
            format!("Session `{}`, begun {}.", info.id, local_time(info.started_at_ms, zone)),
        ];
        for message in self.fold.transcript() {
            match message {
                Message::User { text, .. } => blocks.extend(["## User".to_owned(), text]),
                Message::Assistant(reply) => {
                    blocks.extend(["## Assistant".to_owned(), reply.text]);
                    blocks.extend(
                        reply.calls.iter().map(|call| fenced(&format!("{} {}", call.name, call.arguments))),
                    );
                }
                Message::Tool { tool, content, .. } => {
                    blocks.extend([format!("### Result of {}", markdown_literal(&tool)), fenced(&content)]);
                }
            }
        }
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n") + "\n"
    }
}

/// A code block whose fence is longer than any in `text`.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}
