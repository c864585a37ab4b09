//! What models have cost. The ledger outlives the sessions that it counts, and holds none of their text.

use serde::{Deserialize, Serialize};

use crate::{JournalError, Reply, Seq, Usage};

/// Sums the replies and [`Charge`]s that the journal was given.
pub trait Ledger: Send + Sync {
    fn total(&self, scope: Scope<'_>) -> Result<Spent, JournalError>;

    /// The total of each group, the one with the most tokens first.
    fn breakdown(&self, scope: Scope<'_>, group: Group) -> Result<Vec<(String, Spent)>, JournalError>;
}

#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    Session(&'a str),
    /// A session from this entry on.
    SessionFrom(&'a str, Seq),
    /// Unix milliseconds, the end left out.
    Between(i64, i64),
    /// The same, for one source and those below it, such as `cron` and `cron:backup`.
    SourceBetween(&'a str, i64, i64),
}

#[derive(Debug, Clone, Copy)]
pub enum Group {
    Model,
    Session,
    /// The front door or job that began the session.
    Source,
    Task,
}

/// What a model is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Chat,
    Compression,
    TitleGeneration,
    Vision,
    ImageGeneration,
    Review,
    Curator,
    Embedding,
    /// A workflow's `model` step, or the proposal of a workflow.
    Workflow,
    /// A plugin's own request.
    Extension,
    /// An MCP server's.
    Mcp,
    /// A proof or a benchmark.
    Check,
}

impl Task {
    pub fn name(self) -> &'static str {
        match self {
            Task::Chat => "chat",
            Task::Compression => "compression",
            Task::TitleGeneration => "title_generation",
            Task::Vision => "vision",
            Task::ImageGeneration => "image_generation",
            Task::Review => "review",
            Task::Curator => "curator",
            Task::Embedding => "embedding",
            Task::Workflow => "workflow",
            Task::Extension => "extension",
            Task::Mcp => "mcp",
            Task::Check => "check",
        }
    }
}

/// The cost of one reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub task: Task,
    pub provider: String,
    pub model: String,
    pub usage: Usage,
    /// Whether the server reported no usage, so that it was worked out from the text.
    pub estimated: bool,
    pub cost_usd: Option<f64>,
}

impl Charge {
    pub fn of(task: Task, reply: &Reply) -> Self {
        let Reply { provider, model, usage, estimated, cost_usd, .. } = reply;
        Self {
            task,
            provider: provider.clone(),
            model: model.clone(),
            usage: *usage,
            estimated: *estimated,
            cost_usd: *cost_usd,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Spent {
    pub requests: u64,
    #[serde(flatten)]
    pub usage: Usage,
    /// The cost of the requests whose price is known.
    pub known_cost_usd: f64,
    pub unpriced_requests: u64,
    pub estimated_requests: u64,
}

impl Spent {
    pub fn add(&mut self, charge: &Charge) {
        self.requests += 1;
        self.usage += charge.usage;
        self.known_cost_usd += charge.cost_usd.unwrap_or_default();
        self.unpriced_requests += u64::from(charge.cost_usd.is_none());
        self.estimated_requests += u64::from(charge.estimated);
    }

    pub fn tokens(&self) -> u64 {
        self.usage.input_tokens.saturating_add(self.usage.output_tokens)
    }

    /// `None` if any part of it is unknown.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced_requests == 0).then_some(self.known_cost_usd)
    }

    /// Requests, tokens in, cached and out, and cost, as a table shows them.
    pub fn cells(&self) -> [String; 5] {
        let Usage { input_tokens, cached_tokens, output_tokens, .. } = self.usage;
        let about = if self.estimated_requests > 0 { "≈" } else { "" };
        let share = (cached_tokens as f64 * 100.0 / input_tokens.max(1) as f64).floor();
        let known = crate::text::dollars(self.known_cost_usd);
        let cost = match self.unpriced_requests {
            0 => known,
            unpriced if unpriced == self.requests => "unknown".to_owned(),
            _ => format!("{known} + unknown"),
        };
        [
            self.requests.to_string(),
            format!("{about}{input_tokens}"),
            format!("{cached_tokens} ({share}%)"),
            format!("{about}{output_tokens}"),
            cost,
        ]
    }
}
