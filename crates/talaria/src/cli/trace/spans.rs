//! Folds a session's journal into a tree of what took time.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use talaria_core::subagent_session;
use talaria_protocol::{
    Answer, Compaction, EndReason, Entry, Journal, Question, RAN_ON, Record, Seq, ToolStatus, Usage, Work,
    text,
};

const SUMMARY_CHARS: usize = 200;
const UNFINISHED: &str = "unfinished";

#[derive(Serialize)]
pub struct Span {
    /// `turn`, `model`, `tool`, `question` or `note`.
    pub kind: &'static str,
    /// The model or the tool.
    pub name: String,
    pub summary: String,
    pub status: &'static str,
    pub error: Option<String>,
    pub seq: Seq,
    pub started_at_ms: i64,
    /// `None` while it is unfinished.
    pub duration_ms: Option<u64>,
    pub usage: Option<Usage>,
    /// That of the subagent whose turns are its steps.
    pub session: Option<String>,
    /// The worker that ran it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    pub steps: Vec<Span>,
    /// Its key within the call that made it, such as a workflow's step.
    #[serde(skip)]
    pub key: Option<String>,
    /// The session whose journal has `seq`.
    #[serde(skip)]
    pub journal: String,
    #[serde(skip)]
    parent: Option<usize>,
}

/// The result of a relayed request to a model.
#[derive(Deserialize)]
struct Consulted {
    usage: Usage,
}

/// Spans are kept flat, each after its parent, until the journal has been read.
#[derive(Default)]
struct Reader {
    spans: Vec<Span>,
    turn: Option<usize>,
    /// The open calls and questions, by the call's id.
    calls: HashMap<String, usize>,
    questions: HashMap<String, usize>,
    /// The tool of each call of the latest reply.
    planned: HashMap<String, String>,
    /// When the turn last had something else to do than to wait for the model.
    since_ms: i64,
    is_directed: bool,
}

/// Its turns, the undone ones too, and what came between them.
pub fn read(journal: &dyn Journal, session: &str) -> Result<Vec<Span>> {
    let mut reader = Reader::default();
    journal.replay(session, &mut |record| reader.take(session, record))?;
    let (mut spans, mut top) = (reader.spans, Vec::new());
    while let Some(mut span) = spans.pop() {
        span.steps.reverse();
        session.clone_into(&mut span.journal);
        if let Some(child) = &span.session {
            span.steps.extend(read(journal, child)?);
        }
        span.parent.and_then(|parent| spans.get_mut(parent)).map_or(&mut top, |it| &mut it.steps).push(span);
    }
    top.reverse();
    Ok(top)
}

impl Span {
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    fn end(&mut self, at_ms: i64, status: &'static str) {
        (self.status, self.duration_ms) = (status, Some((at_ms - self.started_at_ms).max(0).unsigned_abs()));
    }
}

impl Reader {
    fn take(&mut self, session: &str, Record { seq, at_ms, entry, .. }: Record) {
        let (at, since_ms) = ((seq, at_ms), self.since_ms);
        if !matches!(entry, Entry::Input { .. } | Entry::Noted { .. } | Entry::Charged(_))
            || self.turn.is_none()
        {
            self.since_ms = at_ms;
        }
        match entry {
            Entry::Input { text, .. } if self.turn.is_none() => {
                (self.turn, self.is_directed) = (Some(self.add("turn", "", &text, at, None)), false);
            }
            Entry::Input { text, .. } => self.note(at, "message", &text),
            Entry::Directed => self.is_directed = true,
            Entry::Reply(reply) => {
                self.planned = reply.calls.iter().map(|call| (call.id.clone(), call.name.clone())).collect();
                if !reply.is_the_agents() {
                    let names: Vec<_> = reply.calls.iter().map(|call| call.name.as_str()).collect();
                    let said =
                        if names.is_empty() { reply.text } else { format!("calls {}", names.join(", ")) };
                    let span = self.add("model", &reply.model, &said, (seq, since_ms), self.turn);
                    self.spans[span].end(at_ms, if reply.cut_off { "cut_off" } else { "ok" });
                    (self.spans[span].usage, self.spans[span].worker) = (Some(reply.usage), reply.worker);
                }
            }
            Entry::Relayed { call, work } => {
                let span = self.call(&call, at);
                if matches!(work, Work::Agent(_)) {
                    self.spans[span].session = Some(subagent_session(session, seq));
                }
            }
            Entry::ToolStarted { call, tool, summary, .. } => {
                let span = self.call(&call, at);
                (self.spans[span].name, self.spans[span].summary) =
                    (tool, text::preview(&summary, SUMMARY_CHARS));
            }
            Entry::ToolFinished { call, tool, summary, result } => {
                let span = self.call(&call, at);
                let span = &mut self.spans[span];
                (span.name, span.summary) = (tool, text::preview(&summary, SUMMARY_CHARS));
                span.end(at_ms, result.status.name());
                if span.key.is_some() && span.name == "model" {
                    span.usage = serde_json::from_str(&result.content).ok().map(|Consulted { usage }| usage);
                }
                if !matches!(result.status, ToolStatus::Ok | ToolStatus::Drafted) {
                    let cause = if result.detail.trim().is_empty() { result.content } else { result.detail };
                    span.error = Some(text::preview(&cause, 3 * SUMMARY_CHARS));
                }
                self.calls.remove(&call);
                self.settle(&call, at_ms, "unanswered");
            }
            Entry::Kept { key, value } => {
                let call = key.strip_suffix(RAN_ON).and_then(|call| self.calls.get(call.strip_suffix('/')?));
                if let Some(span) = call {
                    self.spans[*span].worker = value.as_str().map(str::to_owned);
                }
            }
            Entry::Asked { call, question } if !self.questions.contains_key(&call) => {
                let (Question::Approval { action: text, .. } | Question::Clarify { text, .. }) = question;
                let parent = self.call(&call, at);
                let span = self.add("question", "", &text, at, Some(parent));
                self.questions.insert(call, span);
            }
            Entry::Answered { call, answer } => {
                self.settle(&call, at_ms, if answer == Answer::Deny { "denied" } else { "ok" });
            }
            Entry::Ended(ending) => {
                let Some(turn) = self.turn.take() else { return };
                // A request that fails leaves no entry of its own.
                if ending.reason == EndReason::Failed && self.calls.is_empty() && !self.is_directed {
                    let span = self.add("model", "", "no reply", (seq, since_ms), Some(turn));
                    self.spans[span].end(at_ms, "failed");
                }
                self.spans[turn].end(at_ms, ending.reason.name());
                self.spans[turn].error = (ending.reason != EndReason::Answered).then_some(ending.message);
                self.calls.clear();
                self.questions.clear();
            }
            Entry::Compacted(Compaction::Summary { .. }) => {
                let span = self.add("model", "", "summary of the history", (seq, since_ms), self.turn);
                self.spans[span].end(at_ms, "ok");
            }
            Entry::Compacted(Compaction::Trim { .. }) => self.note(at, "trimmed", "older tool output"),
            Entry::Compacted(Compaction::Screenshots { .. }) => self.note(at, "trimmed", "older screenshots"),
            Entry::Marked { source, .. } => self.note(at, "outside text", &source),
            Entry::Rewound { .. } => {
                self.turn = None;
                self.note(at, "retried", "");
            }
            Entry::Undone { turns, .. } => self.note(at, "undone", &format!("turns: {turns}")),
            Entry::Redone { turns } => self.note(at, "redone", &format!("turns: {turns}")),
            _ => {}
        }
    }

    /// A call is under the one whose id begins its own.
    fn call(&mut self, id: &str, at: (Seq, i64)) -> usize {
        if let Some(span) = self.calls.get(id) {
            return *span;
        }
        let within = |(end, _)| Some((*self.calls.get(&id[..end])?, id[end + 1..].to_owned()));
        let (outer, key) = id.rmatch_indices('/').find_map(within).unzip();
        let name = self.planned.get(id).cloned().unwrap_or_default();
        let span = self.add("tool", &name, "", at, outer.or(self.turn));
        self.spans[span].key = key;
        *self.calls.entry(id.to_owned()).or_insert(span)
    }

    fn settle(&mut self, call: &str, at_ms: i64, status: &'static str) {
        if let Some(span) = self.questions.remove(call) {
            self.spans[span].end(at_ms, status);
        }
    }

    fn note(&mut self, at: (Seq, i64), name: &str, summary: &str) {
        let span = self.add("note", name, summary, at, self.turn);
        self.spans[span].end(at.1, "ok");
    }

    fn add(
        &mut self,
        kind: &'static str,
        name: &str,
        summary: &str,
        at: (Seq, i64),
        parent: Option<usize>,
    ) -> usize {
        self.spans.push(Span {
            kind,
            name: name.to_owned(),
            summary: text::preview(summary, SUMMARY_CHARS),
            status: UNFINISHED,
            error: None,
            seq: at.0,
            started_at_ms: at.1,
            duration_ms: None,
            usage: None,
            session: None,
            worker: None,
            steps: Vec::new(),
            key: None,
            journal: String::new(),
            parent,
        });
        self.spans.len() - 1
    }
}
