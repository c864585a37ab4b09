//! What a run is told beside its prompt.

use serde_json::{Map, Value};
use talaria_protocol::text::head;
use talaria_protocol::{Entry, Op};

use super::Runner;
use crate::records::{Cause, Latest, Run};
use crate::schedule::{local, span};
use crate::workflow::{CONTEXT, FILE, PAYLOAD, SCRIPT};
use crate::{Job, Jobs};

/// How much of a result is kept for other jobs and in the history.
pub(super) const RESULT_BYTES: usize = 10_000;
const NOTE_BYTES: usize = 50_000;
const NOTE_KEY: &str = "note-";
/// How those notes begin.
const OF_THE_CAUSE: &str = "This run";
const OF_THE_SCRIPT: &str = "The job's script";

pub(super) struct Note {
    pub text: String,
    pub outside: Option<String>,
}

impl Note {
    pub fn into_op(self, index: usize) -> Op {
        Op::Note { key: format!("{NOTE_KEY}{index}"), text: self.text, outside: self.outside }
    }
}

impl Jobs {
    /// The inputs that a workflow would have had in a past run, read back from the notes of its session.
    pub fn brought_by(&self, run: &Run) -> Result<Map<String, Value>, String> {
        let (mut inputs, mut contexts) = (Map::new(), Vec::new());
        if let Cause::File { path } = &run.cause {
            inputs.insert(FILE.to_owned(), path.as_str().into());
        }
        self.records.replay(run.session.as_deref(), |entry| match entry {
            Entry::Noted { key, text, .. } if key.starts_with(NOTE_KEY) => {
                match (
                    text.starts_with(OF_THE_SCRIPT),
                    text.starts_with(OF_THE_CAUSE),
                    text.split_once(":\n\n"),
                ) {
                    (true, _, Some((_, printed))) => drop(inputs.insert(SCRIPT.to_owned(), printed.into())),
                    (_, true, Some((_, payload))) => drop(inputs.insert(PAYLOAD.to_owned(), payload.into())),
                    (_, true, None) => {}
                    _ => contexts.push(text),
                }
            }
            _ => {}
        })?;
        inputs.extend((!contexts.is_empty()).then(|| (CONTEXT.to_owned(), contexts.join("\n\n").into())));
        Ok(inputs)
    }
}

pub(super) fn shortened(text: &str, bytes: usize) -> String {
    match text.len().checked_sub(bytes) {
        Some(more @ 1..) => format!("{}\n[{more} more bytes are left out]", head(text, bytes)),
        _ => text.to_owned(),
    }
}

impl Runner {
    /// The latest result of each job in `context_from`, with its age.
    pub(super) fn contexts(&self, job: &Job) -> Result<Vec<Note>, String> {
        let context = |id: &String| {
            let name = self.listing.get(id).map_or(id, |other| &other.name);
            let Some(Latest { text, at_ms, outside }) =
                self.jobs.records.standing(id)?.latest.or_else(|| self.newest_output(id))
            else {
                return Ok(Note { text: format!("The job `{name}` has no result yet."), outside: None });
            };
            let (age, at) = (span(self.jobs.now_ms() - at_ms), local(at_ms, self.jobs.zone()));
            Ok(Note {
                text: format!("The latest result of the job `{name}` is {age} old, from {at}:\n\n{text}"),
                outside,
            })
        };
        job.context_from.iter().map(context).collect()
    }

    /// What started the run, and what its script has found.
    pub(super) fn findings(&self, job: &Job, run: &Run) -> Vec<Note> {
        let payload = shortened(run.payload.as_deref().unwrap_or_default(), NOTE_BYTES);
        let cause = match &run.cause {
            Cause::Schedule if run.late => Some(format!(
                "{OF_THE_CAUSE} is late: it was due {}.",
                local(run.due_at_ms, self.jobs.zone())
            )),
            Cause::Schedule | Cause::Manual => None,
            Cause::File { path } => {
                Some(format!("{OF_THE_CAUSE} is for a file that is new or has changed: {path:?}"))
            }
            Cause::Webhook { route } => Some(format!(
                "{OF_THE_CAUSE} is for a call of the webhook `{route}`, which sent:\n\n{payload}"
            )),
            Cause::After { job } => {
                Some(format!("{OF_THE_CAUSE} follows the job `{job}`, whose result is:\n\n{payload}"))
            }
        };
        let printed = run.script_output.as_ref().map(|printed| {
            format!(
                "{OF_THE_SCRIPT} {} printed:\n\n{}",
                job.script.as_deref().unwrap_or_default(),
                shortened(printed, NOTE_BYTES)
            )
        });
        cause.into_iter().chain(printed).map(|text| Note { text, outside: run.outside.clone() }).collect()
    }
}
