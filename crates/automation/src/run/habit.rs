//! Notices, with no model, that a job's agent does the same each time, and offers a workflow once.

use std::collections::HashMap;

use serde_json::Value;
use talaria_protocol::{Effect, Entry, ToolStatus};

use super::Runner;
use crate::records::{Habit, Run, Status, digest};
use crate::{Job, Jobs};

/// So many runs in a row must be alike.
const ALIKE: usize = 3;
/// So many of the latest are searched for them, since a gate may wake the agent seldom.
const SEARCHED: u32 = 100;
/// With fewer, the model's work is the reply itself.
const FEWEST_CALLS: usize = 2;

impl Runner {
    /// `None` if the run did too little, or was refused something.
    pub(super) fn habit_of(&self, run: &Run) -> Result<Option<Habit>, String> {
        let (mut kinds, mut calls, mut tokens, mut is_whole) = (Vec::<String>::new(), 0, 0, true);
        let mut programs = HashMap::new();
        self.jobs.records.replay(run.session.as_deref(), |entry| match entry {
            Entry::Reply(reply) => {
                tokens += reply.usage.input_tokens + reply.usage.output_tokens;
                programs =
                    reply.calls.into_iter().map(|call| (call.id, program_in(&call.arguments))).collect();
            }
            Entry::ToolStarted { call, tool, effects, .. } => {
                // Looking for tools and keeping a list are how a model works, and not the work.
                let is_work = effects.iter().any(|effect| !matches!(effect, Effect::State { .. }));
                if let Some(program) = programs.remove(&call).filter(|_| is_work) {
                    let kind = format!("{tool} {program}");
                    kinds.extend((!kinds.contains(&kind)).then_some(kind));
                    calls += 1;
                }
            }
            Entry::ToolFinished { result, .. } => {
                is_whole &=
                    matches!(result.status, ToolStatus::Ok | ToolStatus::Failed | ToolStatus::Interrupted)
            }
            _ => {}
        })?;
        Ok((is_whole && calls >= FEWEST_CALLS).then(|| Habit { shape: digest(&kinds.join("\n")), tokens }))
    }

    /// `run` has just been recorded.
    pub(super) fn offer_workflow(&self, job: &Job, run: &Run) -> Result<(), String> {
        let Some(Habit { shape, .. }) = &run.habit else { return Ok(()) };
        let runs = self.jobs.runs(Some(&job.id), SEARCHED)?;
        let woken = runs.iter().filter(|run| run.status == Status::Ok && run.session.is_some()).take(ALIKE);
        let alike: Vec<&Habit> =
            woken.filter_map(|run| run.habit.as_ref()).filter(|habit| habit.shape == *shape).collect();
        if alike.len() < ALIKE {
            return Ok(());
        }
        let (name, id) = (&job.name, &job.id);
        let tokens = alike.iter().map(|habit| habit.tokens).sum::<u64>() / ALIKE as u64;
        let text = format!(
            "The job `{name}` has made the same kind of calls in its last {ALIKE} runs. As a workflow it would save \
             up to {tokens} tokens a run: `talaria workflow learn {id}`"
        );
        self.jobs.records.alert(&topic(job), "offered", &text)
    }
}

impl Jobs {
    pub fn was_offered_a_workflow(&self, job: &Job) -> Result<bool, String> {
        self.records.has_alerted(&topic(job))
    }
}

fn topic(job: &Job) -> String {
    format!("learn:{}", job.id)
}

/// The first word of a command, if the call has one.
fn program_in(arguments: &str) -> String {
    let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
    arguments["command"]
        .as_str()
        .and_then(|command| command.split_whitespace().next())
        .unwrap_or_default()
        .into()
}
