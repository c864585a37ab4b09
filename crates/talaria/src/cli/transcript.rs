//! A stored session as JSON, under Hermes' field names, or as Markdown.
//!
//! It has the whole history. Where the model was shown something else instead, a note says what.

use std::collections::HashMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use talaria_core::{Fold, Timeline};
use talaria_protocol::text::{fenced, markdown_literal, size};
use talaria_protocol::{
    Charge, Compaction, Entry, Journal, Message, Seq, SessionInfo, Spent, Task, ToolCall,
};

pub struct Transcript {
    pub info: SessionInfo,
    fold: Fold,
    /// When each entry was written, in Unix milliseconds.
    times: HashMap<Seq, i64>,
    notes: Vec<Note>,
    spent: Spent,
}

struct Note {
    seq: Seq,
    /// How many messages come before it.
    after: usize,
    kind: Substitute,
}

enum Substitute {
    Compacted(Compaction),
    Described(String),
    /// Why no model looked at the images.
    Unseen(String),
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

/// As in `2027-01-08T09:30:00.25Z`.
pub fn utc_time(at_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(at_ms).unwrap_or_default().to_string()
}

impl Transcript {
    pub fn read(journal: &dyn Journal, info: SessionInfo) -> Result<Self> {
        let mut fold = Fold::new(info.workspace.clone());
        let (mut notes, mut spent) = (Vec::<Note>::new(), Spent::default());
        let timeline = Timeline::read(journal, &info.id)?;
        let mut times = HashMap::new();
        journal.replay(&info.id, &mut |record| {
            times.insert(record.seq, record.at_ms);
            let kind = match &record.entry {
                Entry::Compacted(compaction) => Some(Substitute::Compacted(compaction.clone())),
                Entry::Described { text, unseen: false, .. } => Some(Substitute::Described(text.clone())),
                Entry::Described { text, unseen: true, .. } => Some(Substitute::Unseen(text.clone())),
                _ => None,
            };
            match &record.entry {
                Entry::Reply(reply) => spent.add(&Charge::of(Task::Chat, reply)),
                Entry::Charged(charge) => spent.add(charge),
                Entry::Rewound { turn } => notes.retain(|note| note.seq < *turn),
                _ => {}
            }
            // Kept from the fold, these leave it with every message as it was.
            match kind {
                _ if !timeline.keeps(record.seq) && !matches!(record.entry, Entry::Setup(_)) => {}
                Some(kind) => notes.push(Note { seq: record.seq, after: fold.transcript().len(), kind }),
                None => drop(fold.apply(record)),
            }
        })?;
        Ok(Self { info, fold, times, notes, spent })
    }

    pub fn json(&self) -> Value {
        let messages = self.fold.transcript();
        let replies = messages.iter().filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            Message::User { .. } | Message::Tool { .. } => None,
        });
        let last = replies.clone().rfind(|reply| !reply.is_the_agents());
        let usage = self.spent.usage;
        let mut session = about(&self.info);
        // A session can always be taken up again.
        (session["ended_at"], session["end_reason"]) = (Value::Null, Value::Null);
        let person = self.fold.setup().and_then(|setup| setup.correspondent.clone()).unwrap_or_default();
        (session["user_id"], session["chat_id"]) = (json!(person.user_id), json!(person.chat_id));
        (session["chat_type"], session["session_key"]) = (json!(person.chat_type), json!(person.session_key));
        session["model"] = json!(last.map(|reply| &reply.model));
        session["billing_provider"] = json!(last.map(|reply| &reply.provider));
        session["system_prompt"] = json!(self.fold.setup().map(|setup| setup.prefix.system()));
        session["input_tokens"] = usage.input_tokens.into();
        session["cache_read_tokens"] = usage.cached_tokens.into();
        session["output_tokens"] = usage.output_tokens.into();
        session["cache_write_tokens"] = usage.cache_write_tokens.into();
        session["cost_usd"] = self.spent.cost_usd().into();
        session["message_count"] = messages.len().into();
        session["estimated_cost_usd"] = self.spent.cost_usd().into();
        session["tool_call_count"] = replies.map(|reply| reply.calls.len()).sum::<usize>().into();
        session["api_call_count"] = self.spent.requests.into();
        let numbered = (1..).zip(&messages).zip(self.fold.arrivals());
        session["messages"] = numbered.map(|((id, message), (seq, _))| self.row(id, message, seq)).collect();
        session["notes"] = self.notes.iter().map(Note::json).collect();
        session
    }

    /// One record for each message that a person wrote.
    pub fn prompts(&self) -> Vec<Value> {
        let mut prompts = Vec::new();
        for ((id, message), (seq, by_person)) in
            (1_u64..).zip(self.fold.transcript()).zip(self.fold.arrivals())
        {
            if let (Message::User { text, .. }, true) = (message, by_person) {
                prompts.push(json!({
                    "session_id": self.info.id,
                    "index": prompts.len() + 1,
                    "created_at": utc_time(self.time_of(seq)),
                    "role": "user",
                    "text": text,
                    "message_id": id,
                }));
            }
        }
        prompts
    }

    /// As in a table, a message has the fields of the other roles too.
    fn row(&self, id: u64, message: &Message, seq: Seq) -> Value {
        let call = |call: &ToolCall| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
        let mut row = match message {
            Message::User { text, images, .. } if !images.is_empty() => {
                json!({ "role": "user", "content": text, "images": images })
            }
            Message::User { text, .. } => json!({ "role": "user", "content": text }),
            Message::Assistant(reply) => json!({
                "role": "assistant",
                "content": reply.text,
                "reasoning": Some(&reply.reasoning).filter(|reasoning| !reasoning.is_empty()),
                "tool_calls": (!reply.calls.is_empty()).then(|| reply.calls.iter().map(call).collect::<Vec<_>>()),
                "finish_reason": match (reply.cut_off, reply.calls.is_empty()) {
                    (true, _) => "length",
                    (false, true) => "stop",
                    (false, false) => "tool_calls",
                },
            }),
            Message::Tool { call, tool, content } => {
                json!({ "role": "tool", "tool_call_id": call, "tool_name": tool, "content": content })
            }
        };
        row["id"] = id.into();
        row["session_id"] = self.info.id.as_str().into();
        row["timestamp"] = (self.time_of(seq) as f64 / 1000.0).into();
        for field in ["tool_call_id", "tool_calls", "tool_name", "finish_reason", "reasoning"] {
            row[field] = row[field].take();
        }
        row
    }

    fn time_of(&self, seq: Seq) -> i64 {
        self.times.get(&seq).copied().unwrap_or(self.info.started_at_ms)
    }

    pub fn markdown(&self, zone: &TimeZone) -> String {
        let info = &self.info;
        let mut blocks = vec![
            format!("# {}", markdown_literal(info.title.as_ref().unwrap_or(&info.preview))),
            format!("Session `{}`, begun {}.", info.id, local_time(info.started_at_ms, zone)),
        ];
        let mut notes = self.notes.iter().peekable();
        for (index, message) in self.fold.transcript().into_iter().enumerate() {
            blocks
                .extend(std::iter::from_fn(|| notes.next_if(|note| note.after <= index)).map(Note::markdown));
            match message {
                Message::User { text, images, .. } => {
                    blocks.extend(["## User".to_owned(), text]);
                    blocks.extend(images.iter().map(|image| {
                        let bytes = image.base64.trim_end_matches('=').len() as u64 * 3 / 4;
                        format!("Attached: {}, {}.", image.media_type, size(bytes))
                    }));
                }
                Message::Assistant(reply) => {
                    blocks.extend(["## Assistant".to_owned(), reply.text]);
                    blocks.extend(
                        reply
                            .calls
                            .iter()
                            .map(|call| fenced("", &format!("{} {}", call.name, call.arguments))),
                    );
                }
                Message::Tool { tool, content, .. } => {
                    blocks
                        .extend([format!("### Result of {}", markdown_literal(&tool)), fenced("", &content)]);
                }
            }
        }
        blocks.extend(notes.map(Note::markdown));
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n") + "\n"
    }
}

impl Note {
    fn json(&self) -> Value {
        let mut note = match &self.kind {
            Substitute::Compacted(Compaction::Trim { keep_bytes, .. }) => {
                json!({ "type": "trim", "keep_bytes": keep_bytes })
            }
            Substitute::Compacted(Compaction::Summary { text, rules, .. }) => {
                json!({ "type": "summary", "text": text, "rules": rules })
            }
            Substitute::Described(text) => json!({ "type": "image_description", "text": text }),
            Substitute::Unseen(cause) => json!({ "type": "images_left_out", "text": cause }),
            Substitute::Compacted(Compaction::Screenshots { .. }) => json!({ "type": "screenshots_dropped" }),
        };
        note["after_messages"] = self.after.into();
        note
    }

    fn markdown(&self) -> String {
        match &self.kind {
            Substitute::Compacted(Compaction::Trim { keep_bytes, .. }) => format!(
                "## Compacted\n\nFrom here on, the model saw at most {} of each older tool result.",
                size(*keep_bytes as u64)
            ),
            Substitute::Compacted(Compaction::Summary { text, rules, .. }) => {
                let rules: String =
                    rules.iter().map(|rule| format!("\n\nKept word for word: {rule}")).collect();
                format!(
                    "## Compacted\n\nFrom here on, the model saw this in place of older messages:\n\n{text}{rules}"
                )
            }
            Substitute::Compacted(Compaction::Screenshots { .. }) => {
                "## Compacted\n\nFrom here on, the model did not see the older images of tools.".to_owned()
            }
            Substitute::Unseen(cause) => format!("### Images left out\n\n{cause}"),
            Substitute::Described(text) => {
                format!("### Images described\n\nThe model saw this in place of the images:\n\n{text}")
            }
        }
    }
}
