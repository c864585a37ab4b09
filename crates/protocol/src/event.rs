//! What a front door renders.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Answer, Ending, ModelInfo, Question, Seq, ToolStatus, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The newest journal entry when this happened. Events that stand for an entry can be had
    /// again by opening the session with the last number seen.
    pub seq: Seq,
    /// Whether this is history, shown again because the session was resumed.
    pub replayed: bool,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    /// Always the first event.
    Hello {
        version: u32,
        commands: Vec<CommandHelp>,
    },
    /// The link now leads to this session; its history follows if it is `resumed`.
    Session {
        id: String,
        title: Option<String>,
        #[serde(serialize_with = "crate::text::lossy_path")]
        workspace: PathBuf,
        resumed: bool,
    },
    Titled {
        title: String,
    },
    /// The model that answers from now on.
    Model {
        info: ModelInfo,
    },
    /// The agent began a turn or a slow job, such as loading a model, that `Interrupt` can stop.
    Busy,
    /// The agent is waiting for input: sent after opening, and after each turn and command.
    Idle,
    /// A message is stored. If `steering`, it reaches the model at the running turn's next step.
    /// `source` is set when no person wrote it, as when a background process ends.
    Input {
        text: String,
        steering: bool,
        source: Option<String>,
    },
    TextDelta {
        text: String,
    },
    ThinkingDelta {
        text: String,
    },
    /// The deltas since the last `Reply` are void; another attempt follows.
    Restart,
    /// A reply's whole text, which its deltas (if there were any) add up to. May be empty.
    Reply {
        text: String,
        usage: Usage,
    },
    ToolStarted {
        call: String,
        tool: String,
        summary: String,
    },
    /// The latest line that a running call has printed.
    ToolOutput {
        call: String,
        line: String,
    },
    /// Also sent for a call that never started. `detail` is a few lines; `diff` is a unified diff.
    ToolFinished {
        call: String,
        tool: String,
        summary: String,
        status: ToolStatus,
        detail: String,
        diff: Option<String>,
        duration_ms: u64,
    },
    /// Open until `Answered` or `ToolFinished` names the same call. One is open at a time.
    /// A replayed one is history: a question that is still open is sent again.
    Asked {
        call: String,
        question: Question,
    },
    Answered {
        call: String,
        answer: Answer,
    },
    /// A draft or proposal waits for the owner, who can answer with `/approve ID` or `/deny ID`.
    Drafted {
        id: String,
        /// The exact action and its diff.
        markdown: String,
    },
    /// One line on what a review or a closing routine has kept. It may come at any time.
    Learnt {
        text: String,
    },
    /// Text from outside has come into the session.
    Marked {
        source: String,
    },
    /// The last turn was taken out of the history, to be tried again.
    Rewound,
    /// The last `turns` turns were taken back.
    Undone {
        turns: usize,
    },
    /// The turns of the latest undo are back.
    Redone {
        turns: usize,
    },
    Step(Step),
    /// `answer` is the last reply's text; `usage` and the cost, where all of it is known, cover the turn.
    Ended {
        ending: Ending,
        answer: String,
        usage: Usage,
        cost_usd: Option<f64>,
    },
    /// A command's result, in Markdown.
    Report {
        markdown: String,
    },
    Notice {
        level: Level,
        text: String,
    },
    /// `done` of `total` bytes of `name` have arrived; the last report has them equal.
    Download {
        name: String,
        done: u64,
        total: u64,
    },
    /// From a newer agent; ignore it.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// A slash command, for help and completion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandHelp {
    /// Without the slash.
    pub name: String,
    /// Such as `[NAME]`, or empty.
    pub arguments: String,
    pub about: String,
}

/// One phase of a turn; also a line of `logs/events.jsonl`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// RFC 3339, in UTC.
    pub ts: String,
    pub session_id: String,
    /// Names the turn.
    pub task_id: String,
    pub step_id: String,
    /// The step that led to this one.
    pub parent_step_id: Option<String>,
    pub phase: Phase,
    pub tool: Option<String>,
    pub status: String,
    pub duration_ms: u64,
    pub input_summary: String,
    pub output_summary: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// A request was taken up.
    Identify,
    /// The model replied.
    Plan,
    /// The gate judged a call.
    Route,
    /// A call ran.
    Execute,
    /// The results were weighed against the turn's limits.
    Reflect,
    /// The turn ended.
    Terminate,
}
