//! Derives a session's state from its journal, one entry at a time.
//!
//! Invariant: `messages` is always a valid history that only grows until a rewind. A reply's
//! results join it together, in the order of its calls, and messages sent meanwhile wait for them.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use talaria_protocol::{
    Answer, Effect, Entry, EventKind, Memo, Message, Question, Record, Reply, Seq, Setup, ToolCall,
    ToolResult, ToolState, ToolStatus, Usage, text,
};

/// A turn stops when one call has failed in the same way this often.
pub(crate) const MAX_SAME_FAILURES: u32 = 3;

#[derive(Default)]
pub struct Fold {
    pub(crate) seq: Seq,
    pub(crate) setup: Option<Setup>,
    pub(crate) system: Arc<str>,
    /// Shared with the request in flight, which is over before the next message is added.
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) memo: Arc<Memo>,
    /// The turn that has not ended.
    pub(crate) turn: Option<Turn>,
    pub(crate) starts: Vec<TurnStart>,
    pub(crate) state: ToolState,
    pub(crate) input_keys: HashSet<String>,
    /// Tool and action of what the owner has allowed for the whole session.
    pub(crate) allowed: HashSet<(String, String)>,
    pub(crate) usage: Usage,
    pub(crate) last_usage: Usage,
    pub(crate) requests: u64,
}

#[derive(Default)]
pub(crate) struct Turn {
    /// Its first entry.
    pub seq: Seq,
    pub started_at_ms: i64,
    /// The entry that the next reply responds to: the request, or the reply before.
    pub last_step: Seq,
    /// Replies since a person last spoke.
    pub replies: u32,
    pub usage: Usage,
    pub waiting: Vec<Message>,
    /// The newest reply's calls, until all have results.
    pub calls: Vec<Call>,
    /// Whether the output cap ended that reply.
    pub cut_off: bool,
    /// For each call, how often it has failed in each way.
    failures: HashMap<u64, HashMap<u64, u32>>,
    /// The call that reached [`MAX_SAME_FAILURES`], and its error.
    pub stuck_on: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub call: ToolCall,
    /// How often it was started, and what it then declared.
    pub starts: u32,
    pub repeatable: bool,
    pub summary: String,
    pub question: Option<Question>,
    pub answer: Option<Answer>,
    pub result: Option<String>,
}

/// What a rewind goes back to.
pub(crate) struct TurnStart {
    pub seq: Seq,
    pub message: usize,
    state: ToolState,
}

impl Fold {
    pub fn new(workspace: PathBuf) -> Self {
        Self { state: ToolState { cwd: workspace, todos: Vec::new() }, ..Self::default() }
    }

    /// The history, followed by the results and messages of an unfinished turn that have yet to join it.
    pub fn transcript(&self) -> Vec<Message> {
        let mut messages = self.messages.to_vec();
        if let Some(turn) = &self.turn {
            messages.extend(
                turn.calls.iter().filter(|open| open.result.is_some()).cloned().map(Call::into_result),
            );
            messages.extend(turn.waiting.iter().cloned());
        }
        messages
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.setup.as_ref()
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Takes in the next record, and returns the event that shows it.
    pub fn apply(&mut self, record: Record) -> Option<EventKind> {
        self.seq = record.seq;
        match record.entry {
            Entry::Setup(setup) => {
                self.system = setup.prefix.system().into();
                self.setup = Some(setup);
                self.memo = Arc::default();
                None
            }
            Entry::Input { key, text, stamp, images } => {
                self.input_keys.insert(key);
                let steering = self.turn.is_some();
                let source = record.origin.source;
                self.input(
                    Message::User { text: text.clone(), stamp, images },
                    record.at_ms,
                    source.is_none(),
                );
                Some(EventKind::Input { text, steering, source })
            }
            Entry::Steered => {
                Arc::make_mut(&mut self.messages).append(&mut self.turn.as_mut()?.waiting);
                None
            }
            Entry::Reply(reply) => self.reply(reply),
            Entry::Asked { call, question } => {
                let open = self.call(&call)?;
                (open.question, open.answer) = (Some(question.clone()), None);
                Some(EventKind::Asked { call, question })
            }
            Entry::Answered { call, answer } => {
                let open = self.call(&call)?;
                open.answer = Some(answer.clone());
                if let (Answer::Session, Some(Question::Approval { tool, action, .. })) =
                    (&answer, open.question.clone())
                {
                    self.allowed.insert((tool, action));
                }
                Some(EventKind::Answered { call, answer })
            }
            Entry::ToolStarted { call, tool, summary, effects } => {
                let open = self.call(&call)?;
                open.starts += 1;
                open.repeatable = effects.iter().all(Effect::is_repeatable);
                open.summary.clone_from(&summary);
                Some(EventKind::ToolStarted { call, tool, summary })
            }
            Entry::ToolFinished { call, tool, summary, result } => {
                self.count_failure(&call, &tool, &result);
                let ToolResult { status, content, detail, diff, changes, duration_ms } = result;
                changes.into_iter().for_each(|change| self.state.apply(change));
                self.call(&call)?.result = Some(content);
                if self.turn.as_ref()?.calls.iter().all(|open| open.result.is_some()) {
                    self.close_calls();
                }
                Some(EventKind::ToolFinished { call, tool, summary, status, detail, diff, duration_ms })
            }
            Entry::Rewound { turn } => {
                let first = self.starts.iter().position(|start| start.seq == turn)?;
                let start = self.starts.drain(first..).next()?;
                Arc::make_mut(&mut self.messages).truncate(start.message);
                (self.state, self.turn, self.memo) = (start.state, None, Arc::default());
                Some(EventKind::Rewound)
            }
            Entry::Ended(ending) => {
                let answer = self.answer().unwrap_or_default().to_owned();
                self.close_calls();
                let mut turn = self.turn.take()?;
                Arc::make_mut(&mut self.messages).append(&mut turn.waiting);
                Some(EventKind::Ended { ending, answer, usage: turn.usage })
            }
        }
    }

    /// The newest message, if it is a reply that calls no tool.
    pub(crate) fn answer(&self) -> Option<&str> {
        match self.messages.last()? {
            Message::Assistant(reply) if reply.calls.is_empty() => Some(&reply.text),
            _ => None,
        }
    }

    pub(crate) fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.turn.as_mut()?.calls.iter_mut().find(|open| open.call.id == id && open.result.is_none())
    }

    fn input(&mut self, message: Message, at_ms: i64, from_person: bool) {
        match &mut self.turn {
            Some(turn) => {
                turn.waiting.push(message);
                // A person is watching after all, so the limits on unwatched work start afresh.
                if from_person {
                    (turn.replies, turn.stuck_on) = (0, None);
                    turn.failures.clear();
                }
            }
            None => {
                self.starts.push(TurnStart {
                    seq: self.seq,
                    message: self.messages.len(),
                    state: self.state.clone(),
                });
                self.turn = Some(Turn {
                    seq: self.seq,
                    last_step: self.seq,
                    started_at_ms: at_ms,
                    ..Turn::default()
                });
                Arc::make_mut(&mut self.messages).push(message);
            }
        }
    }

    fn reply(&mut self, reply: Reply) -> Option<EventKind> {
        let turn = self.turn.as_mut()?;
        turn.replies += 1;
        turn.usage += reply.usage;
        turn.last_step = self.seq;
        turn.cut_off = reply.cut_off;
        turn.calls = reply.calls.iter().cloned().map(Call::new).collect();
        self.usage += reply.usage;
        self.last_usage = reply.usage;
        self.requests += 1;
        let event = EventKind::Reply { text: reply.text.clone(), usage: reply.usage };
        Arc::make_mut(&mut self.messages).push(Message::Assistant(reply));
        Some(event)
    }

    fn close_calls(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        Arc::make_mut(&mut self.messages).extend(turn.calls.drain(..).map(Call::into_result));
    }

    fn count_failure(&mut self, id: &str, tool: &str, result: &ToolResult) -> Option<()> {
        let call = &self.call(id)?.call;
        // Parsed first, so that other spacing or key order is still the same call.
        let mut arguments =
            serde_json::from_str(&call.arguments).unwrap_or_else(|_| serde_json::json!(call.arguments));
        serde_json::Value::sort_all_objects(&mut arguments);
        let same_call = digest((&call.name, arguments.to_string()));
        let turn = self.turn.as_mut()?;
        match result.status {
            ToolStatus::Ok => drop(turn.failures.remove(&same_call)),
            ToolStatus::Interrupted | ToolStatus::Unknown => {}
            ToolStatus::Failed | ToolStatus::Denied | ToolStatus::TimedOut => {
                let count =
                    turn.failures.entry(same_call).or_default().entry(digest(&result.content)).or_default();
                *count += 1;
                if *count >= MAX_SAME_FAILURES {
                    turn.stuck_on =
                        Some(format!("{}: {}", text::preview(tool, 64), text::preview(&result.detail, 300)));
                }
            }
        }
        Some(())
    }
}

impl Call {
    fn into_result(self) -> Message {
        let content =
            self.result.unwrap_or_else(|| r#"{"error":"interrupted: the turn ended first"}"#.to_owned());
        Message::Tool { call: self.call.id, tool: self.call.name, content }
    }

    fn new(call: ToolCall) -> Self {
        Self {
            call,
            starts: 0,
            repeatable: true,
            summary: String::new(),
            question: None,
            answer: None,
            result: None,
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
