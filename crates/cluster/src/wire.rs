//! What nodes say to each other.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_protocol::{
    Action, Confinement, Effect, Message, ModelChoice, ModelError, ModelInfo, Network, Parts, Passage, Paths,
    Progress, Relayed, Reply, ToolCx, ToolSchema, ToolSpec, Trust,
};

/// What a main node wants of a worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Gives a [`Presence`].
    Roll,
    /// Gives a [`Plan`] or a `ToolError`.
    Prepare(Box<Job>),
    /// Gives [`Finished`].
    Run(Box<Job>, Box<Clearance>),
    /// Gives [`Consulted`], with no reply if there is no request.
    Consult(ModelChoice, Option<Box<Request>>),
}

/// What a worker says of itself.
#[derive(Serialize, Deserialize)]
pub struct Presence {
    pub name: String,
    pub version: String,
    /// How many calls of one toolset it runs at once.
    pub concurrency: usize,
    pub running: usize,
    pub finished: u64,
}

/// A call, with what its tool may know of the session.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub tool: String,
    pub arguments: Value,
    pub session: String,
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub spill_dir: PathBuf,
    pub output_limit: usize,
    pub relayed: Option<String>,
    pub trust: Trust,
    pub local_only: bool,
    pub after_outside_text: bool,
    pub paths: Paths,
    pub network: Network,
    pub confinement: Confinement,
}

impl Job {
    pub fn new(tool: &str, arguments: &Value, cx: &ToolCx) -> Box<Self> {
        Box::new(Self {
            tool: tool.to_owned(),
            arguments: arguments.clone(),
            session: cx.session.clone(),
            workspace: cx.workspace.clone(),
            cwd: cx.state.cwd.clone(),
            spill_dir: cx.spill_dir.clone(),
            output_limit: cx.output_limit,
            relayed: cx.relayed.clone(),
            trust: cx.asker.audience.trust,
            local_only: cx.asker.audience.local_only,
            after_outside_text: cx.asker.after_outside_text,
            paths: cx.bounds.paths.clone(),
            network: cx.bounds.network,
            confinement: cx.bounds.confinement,
        })
    }
}

/// What the gate has allowed a job.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Clearance {
    /// The queue for its [`Question`]s, and what it is called in them.
    pub line: String,
    pub call: String,
    pub effects: Vec<Effect>,
    pub timeout: Duration,
    /// Only their names. The worker has the values, or the call does not run.
    pub secrets: Vec<String>,
    /// The hosts and ports of its effects, which it need not ask about.
    pub admitted: Vec<(String, u16, Passage)>,
    /// For a script: the tools that it can call.
    pub tools: Vec<ToolSpec>,
}

/// An action, as far as the gate needs to know it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Each with what the journal leaves out of it, and rules are matched against.
    effects: Vec<(Effect, Vec<String>, bool)>,
    pub summary: String,
    pub timeout: Option<Duration>,
}

impl Plan {
    pub fn of(action: &dyn Action) -> Self {
        let with_its_parts = |effect: Effect| match effect.clone() {
            Effect::Run { parts, .. } => (effect, parts.lines, parts.complete),
            Effect::Destroy { by, .. } => (effect, Vec::from_iter(by), false),
            _ => (effect, Vec::new(), false),
        };
        let effects = action.effects().into_iter().map(with_its_parts).collect();
        Self { effects, summary: action.summary(), timeout: action.timeout() }
    }

    /// For a call of which nothing is known here.
    pub fn blank(summary: String, timeout: Option<Duration>) -> Self {
        Self { effects: Vec::new(), summary, timeout }
    }

    pub fn effects(&self) -> Vec<Effect> {
        let whole = |(effect, mut lines, complete): (Effect, Vec<String>, bool)| match effect {
            Effect::Run { command, opaque, .. } => {
                Effect::Run { command, opaque, parts: Parts { lines, complete } }
            }
            Effect::Destroy { reason, .. } => Effect::Destroy { reason, by: lines.pop() },
            other => other,
        };
        self.effects.iter().cloned().map(whole).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Finished {
    pub worker: String,
    pub outcome: Result<talaria_protocol::Output, talaria_protocol::ToolError>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub system: String,
    pub tools: Vec<ToolSchema>,
    pub messages: Vec<Message>,
    pub schema: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Consulted {
    /// Its warnings, and the replies that were paid for in vain.
    pub progress: Vec<Progress>,
    pub outcome: Result<(Traits, Option<Reply>), ModelError>,
}

/// A model, as far as it is known by now.
#[derive(Serialize, Deserialize)]
pub(crate) struct Traits {
    pub info: ModelInfo,
    pub window: Option<u32>,
    pub sees: Option<bool>,
}

/// What a call on a worker wants of its session, beside the call's name.
#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    /// Gives a [`Passage`], or why not.
    Admit {
        host: String,
        port: u16,
        for_page: bool,
    },
    Unwatched(String),
    Progress(String),
    Notify(String),
    /// Gives `Done`.
    Relay(Box<Relayed>),
}
