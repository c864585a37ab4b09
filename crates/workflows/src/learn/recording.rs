//! Reads from a journal the turns that went well, each as the calls that did its work.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use serde_json::{Map, Value};
use talaria_protocol::{
    Change, Effect, EndReason, Entry, Record, Seq, SessionInfo, ToolCall, ToolResult, ToolStatus, Trust,
};

use super::same;

/// They serve a model's thinking, and a workflow has no use for them.
const AIDS: [&str; 4] = ["tool_search", "todo", "skill_view", "skills_list"];

/// One turn that ended with an answer.
#[derive(Debug, Clone, Default)]
pub struct Recording {
    pub session: String,
    pub workspace: PathBuf,
    pub at_ms: i64,
    pub request: String,
    /// For a job's run, the inputs that its trigger and script would give a workflow.
    pub brought: Option<Map<String, Value>>,
    pub calls: Vec<Recorded>,
    pub answer: String,
    pub tokens: u64,
    /// Where outside text in its session came from.
    pub outside: Option<String>,
    pub local_only: bool,
}

#[derive(Debug, Clone)]
pub struct Recorded {
    pub tool: String,
    /// As they would have to be written in the workspace, whatever `cd` came before.
    pub arguments: Value,
    pub effects: Vec<Effect>,
    pub status: ToolStatus,
    pub content: Value,
    pub detail: String,
}

impl Recorded {
    pub(super) fn changes_things(&self) -> bool {
        !self.effects.iter().all(Effect::is_repeatable)
    }

    /// A false start, which a workflow may leave out.
    pub(super) fn is_optional(&self) -> bool {
        self.status != ToolStatus::Ok && !self.changes_things()
    }

    /// The tool, and a command's first word.
    fn kind(&self) -> String {
        let program =
            self.arguments["command"].as_str().and_then(|command| command.split_whitespace().next());
        format!("{} {}", self.tool, program.unwrap_or_default())
    }
}

impl Recording {
    pub(super) fn kinds(&self, counts: impl Fn(&Recorded) -> bool) -> BTreeSet<String> {
        self.calls.iter().filter(|call| counts(call)).map(Recorded::kind).collect()
    }

    pub(super) fn shape(&self) -> BTreeSet<String> {
        self.kinds(|call| !call.is_optional())
    }

    /// Whether it did the same kind of work.
    pub fn is_like(&self, other: &Recording) -> bool {
        self.shape() == other.shape()
    }
}

/// Is given a session's records in order.
#[derive(Default)]
pub struct Recorder {
    /// What all of its turns share.
    common: Recording,
    cwd: PathBuf,
    turn: Option<Turn>,
    /// Whether the turn before left its work half done, so that the next may only finish it.
    has_loose_ends: bool,
    done: Vec<(Seq, Recording)>,
}

#[derive(Default)]
struct Turn {
    seq: Seq,
    recording: Recording,
    asked: HashMap<String, ToolCall>,
    /// Where those that run are in the recording.
    started: HashMap<String, usize>,
    /// Whether no model did it, or something that it tried was refused or cut short.
    is_unfit: bool,
}

impl Recorder {
    pub fn new(session: &SessionInfo) -> Self {
        let (id, workspace) = (session.id.clone(), session.workspace.clone());
        let common = Recording { session: id, workspace: workspace.clone(), ..Recording::default() };
        Self { common, cwd: workspace, ..Self::default() }
    }

    pub fn add(&mut self, Record { seq, at_ms, origin, entry }: Record) {
        match (entry, &mut self.turn) {
            (Entry::Setup(setup), _) => self.common.local_only |= setup.model.local_only,
            (Entry::Marked { source, .. }, _) => drop(self.common.outside.get_or_insert(source)),
            (Entry::Rewound { turn }, _) => {
                self.done.retain(|(seq, _)| *seq < turn);
                (self.turn, self.has_loose_ends) = (None, false);
            }
            (Entry::Input { text, .. }, Some(turn)) => turn.recording.request.extend(["\n", &text]),
            (Entry::Input { text, .. }, None) => {
                if origin.trust != Trust::Owner {
                    self.common.outside.get_or_insert(format!("a message by way of {}", origin.door));
                }
                let recording = Recording { at_ms, request: text, ..self.common.clone() };
                let is_unfit = self.has_loose_ends || origin.source.is_some();
                self.turn = Some(Turn { seq, recording, is_unfit, ..Turn::default() });
            }
            (Entry::Directed, Some(turn)) => turn.is_unfit = true,
            (Entry::Reply(reply), Some(turn)) => {
                turn.recording.tokens += reply.usage.input_tokens + reply.usage.output_tokens;
                turn.recording.answer = reply.text;
                turn.asked = reply.calls.into_iter().map(|call| (call.id.clone(), call)).collect();
            }
            (Entry::ToolStarted { call, tool, effects, .. }, Some(turn)) => {
                let Some(asked) = turn.asked.remove(&call).filter(|_| !AIDS.contains(&&*tool)) else {
                    return;
                };
                let arguments = same::rooted(&tool, arguments_of(&asked), &self.cwd, &self.common.workspace);
                let (status, content, detail) = (ToolStatus::Unknown, Value::Null, String::new());
                turn.started.insert(call, turn.recording.calls.len());
                turn.recording.calls.push(Recorded { tool, arguments, effects, status, content, detail });
            }
            (Entry::ToolFinished { call, result, .. }, Some(turn)) if !call.contains('/') => {
                let ToolResult { status, content, detail, changes, .. } = result;
                for change in changes {
                    if let Change::Cwd { path } = change {
                        self.cwd = path;
                    }
                }
                turn.is_unfit |=
                    matches!(status, ToolStatus::Denied | ToolStatus::Drafted | ToolStatus::Unknown);
                if let Some(made) = turn.started.remove(&call).and_then(|at| turn.recording.calls.get_mut(at))
                {
                    let content = serde_json::from_str(&content).unwrap_or_default();
                    (made.status, made.content, made.detail) = (status, content, detail);
                }
            }
            (Entry::Ended(ending), _) => self.end(ending.reason == EndReason::Answered),
            _ => {}
        }
    }

    fn end(&mut self, is_answered: bool) {
        let Some(Turn { seq, mut recording, is_unfit, .. }) = self.turn.take() else { return };
        self.has_loose_ends = !is_answered && (self.has_loose_ends || !recording.calls.is_empty());
        recording.calls.retain(|call| !same::only_moves(&call.tool, &call.arguments));
        recording.outside.clone_from(&self.common.outside);
        if is_answered && !is_unfit && !recording.shape().is_empty() {
            self.done.push((seq, recording));
        }
    }

    /// Oldest first.
    pub fn finish(self) -> Vec<Recording> {
        let local_only = self.common.local_only;
        self.done.into_iter().map(|(_, recording)| Recording { local_only, ..recording }).collect()
    }
}

/// It looks through `tool_call`, by which a model reaches the tools that it has searched for.
fn arguments_of(call: &ToolCall) -> Map<String, Value> {
    let parse = |json: &str| serde_json::from_str::<Map<String, Value>>(json).unwrap_or_default();
    let mut fields = parse(&call.arguments);
    if call.name != "tool_call" {
        return fields;
    }
    fields.remove("name");
    match fields.remove("arguments") {
        Some(Value::Object(inner)) => inner,
        Some(Value::String(json)) => parse(&json),
        _ => fields,
    }
}
