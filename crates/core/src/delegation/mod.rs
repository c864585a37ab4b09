//! Subagents.

use async_trait::async_trait;
use talaria_protocol::{Action, Assignment, Effect, Output, Seq, ToolCx, ToolError};

use crate::turn::Turn;

/// `seq` is the parent's entry that relayed it.
pub(crate) fn action<'a>(_turn: &'a Turn<'a>, _seq: Seq, assignment: Assignment) -> Box<dyn Action + 'a> {
    Box::new(Subagent(assignment))
}

struct Subagent(Assignment);

#[async_trait]
impl Action for Subagent {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Delegate]
    }

    fn summary(&self) -> String {
        self.0.goal.clone()
    }

    async fn run(&self, _: &ToolCx) -> Result<Output, ToolError> {
        Err(ToolError::new("this version has no subagents"))
    }
}
