//! What a run has done so far. It is the same whether it was heard over a link or read from the journal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Answer, EndReason, Ending, Question, Seq, ToolStatus, Usage};

use crate::{ApiError, now_ms};

#[derive(Default)]
pub struct Log {
    /// Whether its message is in the journal.
    pub began: bool,
    pub steps: Vec<Step>,
    /// The call whose question is open.
    pub question: Option<String>,
    pub outcome: Option<Outcome>,
    /// The reply that is being written, and how many drafts there were before it.
    pub(super) draft: String,
    pub(super) drafts: u64,
}

/// One that stands for an entry of the journal.
#[derive(Debug, Clone)]
pub struct Step {
    pub seq: Seq,
    pub at_ms: i64,
    pub kind: StepKind,
}

/// `arguments` and `output` are whole only in a run that is `detailed`.
#[derive(Debug, Clone)]
pub enum StepKind {
    Reply {
        text: String,
        reasoning: String,
        usage: Usage,
    },
    ToolStarted {
        call: String,
        tool: String,
        summary: String,
        arguments: String,
    },
    /// Also for a call that never started.
    ToolFinished {
        call: String,
        tool: String,
        summary: String,
        arguments: String,
        status: ToolStatus,
        output: String,
        duration_ms: u64,
    },
    Asked {
        call: String,
        question: Question,
    },
    Answered {
        call: String,
        answer: Answer,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub reason: EndReason,
    /// Why there is no whole answer.
    pub error: Option<ApiError>,
    #[serde(skip)]
    pub answer: String,
    pub usage: Usage,
    pub at_ms: i64,
    /// The session's `updated_at_ms` just after it, which tells whether the session has moved on since.
    pub left_at_ms: Option<i64>,
    /// Where the outside text in the session came from.
    pub outside: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RunStatus")]
pub enum Status {
    Queued,
    Running,
    WaitingForApproval,
    Stopping,
    Completed,
    Failed,
    Cancelled,
}

impl Log {
    pub(super) fn push(&mut self, step: Step) {
        match &step.kind {
            StepKind::Reply { .. } => self.discard_draft(),
            StepKind::Asked { call, .. } => self.question = Some(call.clone()),
            StepKind::Answered { call, .. } | StepKind::ToolFinished { call, .. } => {
                self.question.take_if(|open| open == call);
            }
            StepKind::ToolStarted { .. } => {}
        }
        self.steps.push(step);
    }

    pub(super) fn discard_draft(&mut self) {
        (self.draft, self.drafts) = (String::new(), self.drafts + 1);
    }
}

impl Outcome {
    pub(super) fn of(Ending { reason, message, outage }: Ending, answer: String, usage: Usage) -> Self {
        let error = match reason {
            EndReason::Answered => None,
            EndReason::CutOff => Some((200, "output_truncated")),
            EndReason::Interrupted => Some((409, "run_cancelled")),
            EndReason::Budget => Some((402, "budget_reached")),
            EndReason::Failed if outage => Some((503, "model_unavailable")),
            EndReason::Failed => Some((502, "agent_error")),
            EndReason::MaxTurns | EndReason::TimeLimit | EndReason::RepeatedFailure => {
                Some((502, "agent_incomplete"))
            }
        };
        let error = error.map(|(status, code)| ApiError::new(status, code, message));
        Self { reason, error, answer, usage, at_ms: now_ms(), left_at_ms: None, outside: None }
    }

    pub(super) fn failed(error: ApiError) -> Self {
        Self { error: Some(error), ..Self::empty(EndReason::Failed) }
    }

    pub(super) fn empty(reason: EndReason) -> Self {
        Self::of(Ending::new(reason, reason.name()), String::new(), Usage::default())
    }

    /// An answer that the output cap ended counts as one.
    pub fn status(&self) -> Status {
        match self.reason {
            EndReason::Answered | EndReason::CutOff => Status::Completed,
            EndReason::Interrupted => Status::Cancelled,
            EndReason::MaxTurns
            | EndReason::TimeLimit
            | EndReason::RepeatedFailure
            | EndReason::Budget
            | EndReason::Failed => Status::Failed,
        }
    }

    /// Why there is no answer, if there is none.
    pub fn failure(&self) -> Option<&ApiError> {
        self.error.as_ref().filter(|_| self.status() != Status::Completed)
    }
}
