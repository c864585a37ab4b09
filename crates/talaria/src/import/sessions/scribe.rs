//! Writes Hermes' messages as journal entries.
//!
//! Invariant: whatever the rows are, every turn ends, and every call has exactly one result.

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use talaria_protocol::Setup;
use talaria_protocol::{
    Compaction, EndReason, Ending, Entry, Origin, Record, Reply, Seq, ToolCall, ToolResult, ToolStatus,
    Trust, text,
};

use super::message::Message;
use super::past::Session;

/// Every imported entry has it, so any other shows that the owner has gone on with the session.
pub const DOOR: &str = "hermes";
/// The ledger passes over such replies, which were paid for under Hermes.
const COPY: &str = "copy";
/// A batch ends with a turn once it has the first size, and anywhere once it has the second.
const BATCH_BYTES: (usize, usize) = (500_000, 8_000_000);
/// The starts of the names of tools that return outside text.
const FETCHERS: [&str; 7] =
    ["web_", "browser_", "mcp_", "x_search", "computer_use", "delegate_task", "session_search"];

pub struct Scribe<'a> {
    session: &'a Session,
    trust: Trust,
    zone: &'a TimeZone,
    records: Vec<Record>,
    bytes: usize,
    seq: Seq,
    at_ms: i64,
    /// How the open turn would end now.
    turn: Option<EndReason>,
    /// The newest reply's calls that have no result yet, each with Hermes' id.
    open: Vec<(String, ToolCall)>,
    /// Results that belong to none of those.
    strays: Vec<Message>,
    /// The digest and the length of the latest result, which Hermes may have stored twice.
    last_result: Option<(u64, usize)>,
    /// For each message so far, the entry at which the history can be cut to keep it.
    cuts: Vec<Seq>,
    cut: Seq,
    is_marked: bool,
    /// The first thing that was asked.
    pub opening: String,
    /// Calls that had no result, and results that had no call.
    pub mended: u64,
}

impl<'a> Scribe<'a> {
    pub fn new(session: &'a Session, trust: Trust, zone: &'a TimeZone) -> Self {
        Self {
            session,
            trust,
            zone,
            records: Vec::new(),
            bytes: 0,
            seq: 0,
            at_ms: session.started_at_ms.unwrap_or_default(),
            turn: None,
            open: Vec::new(),
            strays: Vec::new(),
            last_result: None,
            cuts: Vec::new(),
            cut: 0,
            is_marked: false,
            opening: String::new(),
            mended: 0,
        }
    }

    /// Its prefix is built when it is taken up.
    pub fn note_correspondent(&mut self) {
        if let Some(correspondent) = self.session.correspondent.clone() {
            let setup = Setup { correspondent: Some(correspondent.into()), ..Setup::default() };
            self.add(Some("agent"), Entry::Setup(setup));
        }
    }

    pub fn message(&mut self, message: Message) {
        self.bytes += message.text.len() + message.reasoning.len();
        self.bytes += message.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        self.bytes += message.images.iter().map(|image| image.base64.len()).sum::<usize>();
        match message.role.as_str() {
            "user" => self.input(message, self.session.worked_for.as_ref().map(|_| "agent")),
            "assistant" => self.reply(message),
            "tool" => self.result(message),
            _ => self.input(message, Some("agent")),
        }
        self.cuts.push(self.cut);
    }

    pub fn recap(&mut self, message: Message) {
        let text = format!(
            "[A summary of the conversation before this point.]\n{}",
            message.summary.unwrap_or_default()
        );
        self.input(
            Message { text, at_ms: message.at_ms, id: -message.id, ..Message::default() },
            Some("agent"),
        );
    }

    pub fn compact(&mut self, summary: Option<String>, kept: usize) {
        let first_kept = self.cuts.get(self.cuts.len().saturating_sub(kept)).copied();
        let summary = summary
            .unwrap_or_else(|| "Earlier messages were put aside; session_search finds them.".to_owned());
        // Hermes leaves the first messages out of its summary.
        let text = format!("The conversation began with: {}\n\n{summary}", self.opening);
        if first_kept.is_none() {
            self.close_calls();
        }
        let before = first_kept.unwrap_or(self.seq + 1);
        self.add(
            Some("agent"),
            Entry::Compacted(Compaction::Summary { before, text, rules: Vec::new(), opening: String::new() }),
        );
    }

    /// The entries that are ready to be stored, if there are enough of them.
    pub fn batch(&mut self) -> Option<Vec<Record>> {
        let end = match self.bytes {
            bytes if bytes < BATCH_BYTES.0 => return None,
            bytes if bytes < BATCH_BYTES.1 => {
                self.records.iter().rposition(|it| matches!(it.entry, Entry::Ended(_)))? + 1
            }
            _ => self.records.len(),
        };
        self.bytes = 0;
        Some(self.records.drain(..end).collect())
    }

    pub fn finish(&mut self) -> Vec<Record> {
        self.end_turn();
        std::mem::take(&mut self.records)
    }

    fn input(&mut self, Message { id, text, images, at_ms, .. }: Message, source: Option<&str>) {
        self.end_turn();
        self.advance(at_ms);
        if self.opening.is_empty() && id > 0 {
            self.opening = text::head(&text, 2000).to_owned();
        }
        let at = jiff::Timestamp::from_millisecond(self.at_ms).unwrap_or_default();
        let stamp =
            jiff::ZonedDateTime::new(at, self.zone.clone()).strftime("%a %Y-%m-%d %H:%M %:z").to_string();
        self.add(source, Entry::Input { key: format!("{DOOR}:{id}"), text, stamp, images });
        (self.turn, self.cut, self.last_result) = (Some(EndReason::Interrupted), self.seq, None);
    }

    fn reply(&mut self, Message { id, text, reasoning, calls, cut_off, at_ms, .. }: Message) {
        if self.turn.is_none() {
            let text = "[What came before this is not in the record.]".to_owned();
            self.input(Message { id: -id, text, at_ms, ..Message::default() }, Some("agent"));
        }
        self.close_calls();
        self.advance(at_ms);
        // Some providers repeat ids or give none, and others refuse that.
        let rename = |(place, call): (usize, ToolCall)| {
            let name = if call.name.is_empty() { "unknown".to_owned() } else { call.name };
            (
                call.id,
                ToolCall { id: format!("call_{id}_{place}"), name, arguments: call.arguments, echo: None },
            )
        };
        self.open = calls.into_iter().enumerate().map(rename).collect();
        let known = |name: &Option<String>| name.clone().unwrap_or_else(|| DOOR.to_owned());
        let reply = Reply {
            text,
            reasoning,
            calls: self.open.iter().map(|(_, call)| call.clone()).collect(),
            cut_off,
            provider: known(&self.session.provider),
            model: known(&self.session.model),
            ..Reply::default()
        };
        self.add(Some(COPY), Entry::Reply(reply));
        let ending = if self.open.is_empty() { EndReason::Answered } else { EndReason::Interrupted };
        (self.turn, self.cut, self.last_result) = (Some(ending), self.seq, None);
    }

    fn result(&mut self, message: Message) {
        let seen = Some((message.digest(), message.text.len()));
        let by_id = self.open.iter().position(|(id, _)| *id == message.answers);
        let unnamed = || self.open.iter().position(|(id, _)| id.is_empty() || message.answers.is_empty());
        let place = match by_id.or_else(unnamed) {
            Some(place) => place,
            None if seen == self.last_result => return,
            // The result is worth keeping, and stays a tool's words only if it has a call.
            None if self.open.is_empty() => {
                let call = ToolCall {
                    name: message.tool.clone(),
                    arguments: "{}".to_owned(),
                    ..ToolCall::default()
                };
                self.reply(Message {
                    id: message.id,
                    calls: vec![call],
                    at_ms: message.at_ms,
                    ..Message::default()
                });
                self.mended += 1;
                0
            }
            // It must not cost the open calls their results, so it waits for them.
            None => return self.strays.push(message),
        };
        self.advance(message.at_ms);
        let (_, call) = self.open.remove(place);
        let parsed: Value = serde_json::from_str(&message.text).unwrap_or_default();
        let has_failed = parsed["error"].as_str().is_some_and(|error| !error.is_empty())
            || parsed["exit_code"].as_i64().is_some_and(|code| code != 0);
        let content = if message.text.trim().is_empty() { "{}".to_owned() } else { message.text };
        self.finish_call(call, if has_failed { ToolStatus::Failed } else { ToolStatus::Ok }, content);
        self.last_result = seen;
        if self.open.is_empty() {
            self.close_calls();
        }
    }

    fn finish_call(
        &mut self,
        ToolCall { id, name, arguments, .. }: ToolCall,
        status: ToolStatus,
        content: String,
    ) {
        let downloads = ["terminal", "execute_code"].contains(&name.as_str()) && arguments.contains("://");
        if !self.is_marked && (downloads || FETCHERS.iter().any(|start| name.starts_with(start))) {
            self.is_marked = true;
            self.add(
                Some("tool"),
                Entry::Marked { source: format!("{name}, under Hermes"), links: Vec::new() },
            );
        }
        let arguments: serde_json::Map<_, _> = serde_json::from_str(&arguments).unwrap_or_default();
        let summary = text::preview(arguments.values().find_map(Value::as_str).unwrap_or_default(), 200);
        let detail = text::preview(text::head(&content, 1000), 200);
        let result = ToolResult { status, content, detail, diff: None, changes: Vec::new(), duration_ms: 0 };
        self.add(Some("tool"), Entry::ToolFinished { call: id, tool: name, summary, result });
    }

    fn close_calls(&mut self) {
        for (_, call) in std::mem::take(&mut self.open) {
            self.mended += 1;
            let content = json!({ "error": "no result was recorded, so the outcome is unknown" }).to_string();
            self.finish_call(call, ToolStatus::Unknown, content);
        }
        for stray in std::mem::take(&mut self.strays) {
            self.result(stray);
        }
    }

    fn end_turn(&mut self) {
        self.close_calls();
        if let Some(reason) = self.turn.take() {
            let message = if reason == EndReason::Answered { "" } else { "Hermes recorded no answer" };
            self.add(Some("agent"), Entry::Ended(Ending::new(reason, message)));
        }
    }

    fn advance(&mut self, at_ms: Option<i64>) {
        self.at_ms = at_ms.unwrap_or(self.at_ms);
    }

    fn add(&mut self, source: Option<&str>, entry: Entry) {
        let trust = if matches!(entry, Entry::Marked { .. }) { Trust::Outside } else { self.trust };
        let origin = Origin { trust, door: DOOR.to_owned(), source: source.map(str::to_owned) };
        (self.seq, self.bytes) = (self.seq + 1, self.bytes + size_of::<Record>());
        self.records.push(Record { seq: self.seq, at_ms: self.at_ms, origin, entry });
    }
}
