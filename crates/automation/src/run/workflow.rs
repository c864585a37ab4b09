//! Has a workflow do a run: one call in the run's session, for which no model is opened.

use std::collections::VecDeque;

use talaria_protocol::{Effect, EndReason, Ending, Entry, Op, Seq};

use super::{Runner, Setback, outage};
use crate::Job;
use crate::records::{Cause, Run};
use crate::workflow::{CONTEXT, FILE, PAYLOAD, SCRIPT};

impl Runner {
    /// The marks of outside text, and then the call. `after` is where an earlier try ended.
    pub(super) fn direction(&self, job: &Job, run: &Run, after: Seq) -> Result<VecDeque<Op>, Setback> {
        let (site, name) = (&self.jobs.site, job.workflow.as_deref().unwrap_or_default());
        let contexts = self.contexts(job).map_err(Setback::Stuck)?;
        let context = contexts.iter().map(|note| note.text.as_str()).collect::<Vec<_>>().join("\n\n");
        let brought = [
            (FILE, if let Cause::File { path } = &run.cause { Some(path.clone()) } else { None }),
            (PAYLOAD, run.payload.clone()),
            (SCRIPT, run.script_output.clone()),
            (CONTEXT, Some(context).filter(|context| !context.is_empty())),
        ];
        let (declared, mut inputs) =
            (site.workflow_inputs(name).map_err(Setback::Failed)?, job.inputs.clone());
        for (input, value) in
            brought.into_iter().filter(|(input, _)| declared.iter().any(|own| own.0 == *input))
        {
            inputs.extend(value.map(|value| (input.to_owned(), site.mask(&value).into())));
        }
        let call = site.workflow_call(name, inputs).map_err(Setback::Failed)?;
        // The text counts as the owner's words, so it holds nothing that the run has brought.
        let text = format!("workflow {}", job.invocation().unwrap_or_default());
        let notes = contexts.into_iter().chain(self.findings(job, run)).filter(|note| note.outside.is_some());
        let notes = notes.enumerate().map(|(index, note)| note.into_op(index));
        Ok(notes.chain([Op::Call { key: format!("workflow-{after}"), text, call }]).collect())
    }

    /// Whether an outage ended the workflow before it had changed anything, so that it can begin again.
    pub(super) fn is_worth_another_try(&self, run: &Run, ending: &Ending) -> bool {
        let mut has_acted = false;
        let look = |entry| {
            if let Entry::ToolStarted { effects, .. } = entry {
                has_acted |=
                    effects.iter().any(|effect| !effect.is_repeatable() || *effect == Effect::Delegate);
            }
        };
        ending.reason == EndReason::Failed
            && outage::speaks_of_one(&ending.message)
            && self.jobs.records.replay(run.session.as_deref(), look).is_ok()
            && !has_acted
    }
}
