//! What a run is told beside its prompt, and the output files that it leaves.

use std::io;
use std::path::PathBuf;

use serde_json::{Map, Value};
use talaria_protocol::text::head;
use talaria_protocol::{Entry, Op};

use super::Runner;
use crate::file::make_folder;
use crate::records::{Cause, Latest, Run};
use crate::schedule::{local, span, zoned};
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
        let mut read = |record: talaria_protocol::Record| match record.entry {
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
        };
        self.records
            .0
            .replay(run.session.as_deref().unwrap_or_default(), &mut read)
            .map_err(|error| error.0)?;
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

    fn output_folder(&self, id: &str) -> PathBuf {
        self.jobs.ground.home.join("cron/output").join(id.replace(['/', '.'], "_"))
    }

    /// Oldest first.
    fn output_files(&self, id: &str) -> Vec<PathBuf> {
        let entries = self.output_folder(id).read_dir().into_iter().flatten().flatten();
        let is_ours = |entry: &std::fs::DirEntry| {
            entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(char::is_numeric) && name.ends_with(".md"))
        };
        let mut files: Vec<PathBuf> = entries.filter(is_ours).map(|entry| entry.path()).collect();
        files.sort();
        files
    }

    /// For a job that has so far run only under Hermes.
    fn newest_output(&self, id: &str) -> Option<Latest> {
        let is_unrun = self
            .jobs
            .runs(Some(id), 100)
            .ok()?
            .iter()
            .all(|run| run.started_at_ms.is_none() || run.is_open());
        let file = self.output_files(id).pop().filter(|_| is_unrun)?;
        let at_ms = jiff::Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok()?.as_millisecond();
        let text = shortened(&String::from_utf8_lossy(&std::fs::read(&file).ok()?), RESULT_BYTES);
        Some(Latest { text: self.jobs.site.mask(&text), at_ms, outside: Some(file.display().to_string()) })
    }

    pub(super) fn write_output(&self, job: &Job, run: &Run) -> io::Result<()> {
        let at = zoned(run.started_at_ms.unwrap_or(run.due_at_ms), self.jobs.zone());
        let title = format!("# {}\n\n- Job: {}\n- Run: {}\n", job.name, job.id, run.key);
        let result = run.error.as_ref().unwrap_or(&run.result);
        let body = match run.session.as_ref().filter(|_| job.has_agent()) {
            Some(_) => {
                format!("## Prompt\n\n{}\n\n## Response\n\n{result}", self.jobs.site.mask(&job.prompt))
            }
            None => format!("---\n\n{result}"),
        };
        let (folder, name) = (self.output_folder(&job.id), at.strftime("%Y-%m-%d_%H-%M-%S"));
        make_folder(&folder)?;
        // Two runs can begin in the same second.
        let names =
            std::iter::once(format!("{name}.md")).chain((2..1000).map(|n| format!("{name}_{n:03}.md")));
        let is_free =
            |path: &PathBuf| std::fs::read(path).map_or(true, |old| old.starts_with(title.as_bytes()));
        if let Some(path) = names.map(|name| folder.join(name)).find(is_free) {
            let time = at.strftime("%Y-%m-%d %H:%M:%S %Z");
            std::fs::write(
                path,
                format!("{title}- Time: {time}\n- Status: {}\n\n{body}\n", run.status.name()),
            )?;
        }
        let (files, keep) = (self.output_files(&job.id), self.jobs.ground.settings.output_retention);
        files.iter().rev().skip(keep).filter(|_| keep > 0).try_for_each(std::fs::remove_file)
    }
}
