//! Subagents. Each is one more session on the same loop, whose id is made from the parent's entry that
//! relayed it, so that a restart finds it again.
//!
//! `child` sets its terms and sees it through, `parent` is its way back up, and `background` keeps those
//! that nobody waits for.
//!
//! Invariant: a child's door, tools and mark are its parent's, or narrower.

mod background;
mod child;
mod parent;
mod past;
mod tool;

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{
    Action, Answer, Assignment, Effect, Effort, Entry, Output, Seq, ToolCx, ToolError, text,
};

use crate::UnknownToolset;
use crate::turn::Turn;
pub(crate) use background::{Children, Detached, Report, is_awaited, next_report};
use child::Child;
pub use child::subagent_session;
pub(crate) use parent::{DEEDS, Deeds, Parent};
pub use tool::delegate_tool;

/// A child's source is this, a colon, and the id of the session that it works for.
pub const SUBAGENT: &str = "subagent";
/// The limit is `child_timeout_seconds`, or none.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// The `delegation` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DelegationSettings {
    /// The subagents' model. The parent's when unset.
    pub model: Option<String>,
    /// Its provider, which may be one of `providers`. The parent's when unset.
    pub provider: Option<String>,
    /// How hard it thinks. As the parent's when unset.
    pub reasoning_effort: Option<Effort>,
    /// Model requests that one subagent may make.
    pub max_iterations: NonZeroU32,
    /// Subagents that a session runs at once, and as many again in the background. The rest wait their turn.
    pub max_concurrent_children: NonZeroUsize,
    /// How many levels of subagents there may be. At 1, none can delegate.
    pub max_spawn_depth: NonZeroU32,
    /// Seconds that one subagent may take. 0 for no limit.
    pub child_timeout_seconds: u32,
}

impl Default for DelegationSettings {
    fn default() -> Self {
        Self {
            model: None,
            provider: None,
            reasoning_effort: None,
            max_iterations: const { NonZeroU32::new(50).unwrap() },
            max_concurrent_children: const { NonZeroUsize::new(3).unwrap() },
            max_spawn_depth: NonZeroU32::MIN,
            child_timeout_seconds: 0,
        }
    }
}

/// `seq` is the parent's entry that relayed it.
pub(crate) fn action<'a>(turn: &'a Turn<'a>, seq: Seq, assignment: Assignment) -> Box<dyn Action + 'a> {
    Box::new(Subagent { turn, seq, assignment })
}

struct Subagent<'a> {
    turn: &'a Turn<'a>,
    seq: Seq,
    assignment: Assignment,
}

#[async_trait]
impl Action for Subagent<'_> {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Delegate]
    }

    fn summary(&self) -> String {
        text::preview(&self.assignment.goal, 200)
    }

    fn timeout(&self) -> Option<Duration> {
        Some(NO_TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        self.check()?;
        let (Self { turn, seq, assignment }, session) = (self, self.turn.session);
        let task = Detached { seq: *seq, turn: turn.seq, assignment: assignment.clone() };
        let mut child = Child::new(session, turn.tools, turn.choice, &task, cx.asker.after_outside_text)?;
        if assignment.background && background::is_possible(turn) {
            let id = child.id.clone();
            session.children.detach(child)?;
            let note =
                "it runs in the background, and its report will come as a message. Do not wait or poll";
            let content = json!({ "session": id, "background": true, "note": note });
            return Ok(Output { content, detail: "runs in the background".to_owned(), ..Output::default() });
        }
        let call = self.call();
        child.attend(call.clone(), turn.asking.clone());
        let output = child.run(&cx.stop, &Default::default(), &cx.progress).await;
        if !turn.stop.is_cancelled() {
            self.withdraw_questions(&call)?;
        }
        Ok(output.unwrap_or_default())
    }
}

impl Subagent<'_> {
    fn check(&self) -> Result<(), ToolError> {
        let session = self.turn.session;
        if session.parent.as_ref().is_some_and(|parent| !parent.may_delegate) {
            return Err(ToolError::new("this subagent may not delegate; do the work yourself"));
        }
        if self.assignment.goal.trim().is_empty() {
            return Err(ToolError::new("the subagent's goal is empty; say what it is to do"));
        }
        let names = self.assignment.toolsets.iter().flatten();
        match names.map(|name| session.agent.toolsets.check(name)).find_map(Result::err) {
            Some(slip @ UnknownToolset::Misspelt { .. }) => Err(ToolError::new(slip.to_string())),
            _ => Ok(()),
        }
    }

    /// The id of the relayed call that this is the action of.
    fn call(&self) -> String {
        let fold = self.turn.session.fold();
        let mut open = fold.turn.iter().flat_map(|turn| &turn.relayed);
        let own = open.find(|(_, call)| call.relayed.as_ref().is_some_and(|(seq, _)| *seq == self.seq));
        own.map(|(id, _)| id.clone()).unwrap_or_default()
    }

    /// A child that ran out of time leaves its question open at the front door.
    fn withdraw_questions(&self, call: &str) -> Result<(), ToolError> {
        let (session, below) = (self.turn.session, format!("{call}/"));
        let open: Vec<String> = (session.fold().turn.iter().flat_map(|turn| &turn.relayed))
            .filter(|(id, open)| id.starts_with(&below) && open.question.is_some() && open.answer.is_none())
            .map(|(id, _)| id.clone())
            .collect();
        for call in open {
            let withdrawn = session.record(Some("agent"), Entry::Answered { call, answer: Answer::Deny });
            withdrawn.map_err(|error| ToolError::new(error.0))?;
        }
        Ok(())
    }
}
