//! One run of a job, as it is recorded.

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::Row;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Made from the job and what it runs for, so that nothing runs twice.
    pub key: String,
    pub job: String,
    pub name: String,
    pub cause: Cause,
    pub status: Status,
    pub due_at_ms: i64,
    pub started_at_ms: Option<i64>,
    pub finished_at_ms: Option<i64>,
    pub late: bool,
    pub session: Option<String>,
    /// How often an outage has put it off, since when, and until when.
    pub outages: u32,
    pub down_since_ms: Option<i64>,
    pub retry_at_ms: Option<i64>,
    /// What its trigger brought. It is dropped when the run is over.
    pub payload: Option<String>,
    /// What the script printed, once it has ended well and the agent is yet to.
    pub script_output: Option<String>,
    pub result: String,
    /// Where outside text in the result came from.
    pub outside: Option<String>,
    /// Why it failed, waits or was skipped.
    pub error: Option<String>,
    /// Why the result was not sent.
    pub unsent: Option<String>,
    /// The calls that its agent was refused.
    pub refused: Vec<String>,
    /// What its agent has left for the owner to approve.
    pub drafts: Vec<String>,
    /// The chats that its agent has itself sent the result to.
    pub told: Vec<String>,
    /// The chat and key of each letter.
    pub letters: Vec<(String, String)>,
    pub(crate) habit: Option<Habit>,
}

/// What an agent's run was like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Habit {
    /// The digest of the kinds of call that it made.
    pub shape: String,
    pub tokens: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Cause {
    #[default]
    Schedule,
    Manual,
    File {
        path: String,
    },
    Webhook {
        route: String,
    },
    After {
        job: String,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    /// Its script has been started.
    Running,
    /// Its agent or workflow is at work, and can be resumed.
    Thinking,
    /// For an outage to end.
    Waiting,
    Ok,
    Failed,
    /// Talaria died while its script ran.
    Unknown,
    Skipped,
}

impl Cause {
    pub(crate) fn is_trigger(&self) -> bool {
        !matches!(self, Cause::Schedule | Cause::Manual)
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Queued => "queued",
            Status::Running | Status::Thinking => "running",
            Status::Waiting => "waiting",
            Status::Ok => "ok",
            Status::Failed => "failed",
            Status::Unknown => "unknown",
            Status::Skipped => "skipped",
        }
    }

    /// Of a run that is over, as Hermes' `last_status` has it.
    pub fn verdict(self) -> &'static str {
        if self == Status::Ok { "ok" } else { "error" }
    }
}

impl Run {
    pub(crate) fn new(job: &crate::Job, cause: Cause, occasion: &str, due_at_ms: i64) -> Self {
        let (key, name) = (format!("{}_{occasion}", job.id), job.name.clone());
        Self { key, job: job.id.clone(), name, cause, due_at_ms, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        self.finished_at_ms.is_none()
    }

    /// Whether no attempt at it is under way.
    pub(crate) fn is_unbegun(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Waiting)
    }

    pub(crate) fn skipped(self, why: impl Into<String>, now_ms: i64) -> Self {
        let (payload, script_output, retry_at_ms) = Default::default();
        let (error, finished_at_ms) = (Some(why.into()), Some(now_ms));
        Self { status: Status::Skipped, error, finished_at_ms, payload, script_output, retry_at_ms, ..self }
    }

    pub(super) fn row(&self) -> Row {
        let at_ms = self.finished_at_ms.unwrap_or(self.due_at_ms);
        Row {
            key: self.key.clone(),
            group: self.job.clone(),
            open: self.is_open(),
            at_ms,
            value: json!(self),
        }
    }
}
