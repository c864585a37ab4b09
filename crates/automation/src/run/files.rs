//! The files in `cron/output`, one for each run.

use std::io;
use std::path::PathBuf;

use super::Runner;
use super::context::{RESULT_BYTES, shortened};
use crate::Job;
use crate::file::make_folder;
use crate::records::{Latest, Run};
use crate::schedule::zoned;

impl Runner {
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
    pub(super) fn newest_output(&self, id: &str) -> Option<Latest> {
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
