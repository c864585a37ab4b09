//! Ends a run whose outcome is on the disk: sends what is worth sending, and draws the consequences.
//!
//! Letters and alerts go out under the run's key, and the run is closed last, so a crash here repeats nothing.

use std::path::PathBuf;

use talaria_protocol::{Access, Delivery, Letter, text};

use super::context::{RESULT_BYTES, shortened};
use super::{Runner, output};
use crate::plan::is_spent;
use crate::records::{Along, Cause, Latest, Run, Standing, Status, digest};
use crate::schedule::{expiry, local};
use crate::{Job, State};

const MAX_FAILURES: u32 = 3;
const MAX_ECHOES: u32 = 10;
const MAX_MESSAGE_BYTES: usize = 40_000;
const MAX_FILES: usize = 10;

/// The run of `job` that follows the run `after`.
pub(crate) fn follower(job: &Job, after: &Run, now_ms: i64) -> Run {
    let run = Run::new(
        job,
        Cause::After { job: after.name.clone() },
        &format!("after_{}", digest(&after.key)),
        now_ms,
    );
    Run { payload: Some(after.result.clone()), outside: after.outside.clone(), ..run }
}

impl Runner {
    /// `has_echo` says that what the job watches has changed while it ran.
    pub(super) async fn conclude(&self, job: &Job, mut run: Run, has_echo: bool) -> Result<Run, String> {
        let (jobs, now_ms) = (&self.jobs, self.jobs.now_ms());
        let before = jobs.records.standing(&job.id)?;
        let message = Some(output::message(&run.result).to_owned())
            .filter(|message| run.status == Status::Ok && !output::lets_sleep(message));
        let had_route = jobs.site.has_route();
        let tally = |standing: &mut Standing, run: &Run| {
            standing.completed += u32::from(run.cause != Cause::Manual);
            standing.echoes = if has_echo { standing.echoes + 1 } else { 0 };
            standing.failures += u32::from(run.status == Status::Failed);
            if run.status == Status::Ok {
                (standing.failures, standing.had_route) = (0, had_route);
                // A message that could not go out has not been said.
                if run.unsent.is_none() || message.is_none() {
                    standing.said = message.as_deref().map(digest);
                    standing.said_in = run.letters.iter().map(|(_, key)| key.clone()).collect();
                }
            }
            if let Some(message) = &message {
                let text = shortened(message, RESULT_BYTES);
                standing.latest = Some(Latest { text, at_ms: now_ms, outside: run.outside.clone() });
            }
        };

        if let Err(error) = self.write_output(job, &run) {
            let text = format!("The output of the job `{}` cannot be kept in cron/output: {error}", job.name);
            jobs.records.alert("output", &error.to_string(), &text)?;
        }
        self.speak(job, &mut run, message.as_deref(), &before).await?;
        let mut after = before;
        tally(&mut after, &run);
        let is_last = run.cause != Cause::Manual
            && (is_spent(job, &after)
                || (run.cause == Cause::Schedule && job.is_single() && !job.has_triggers()));
        if !is_last {
            self.pause_if_due(job, &run, &after)?;
        }

        let followers =
            self.listing.jobs.iter().filter(|other| other.is_active() && other.after.contains(&job.id));
        let followers =
            followers.filter(|_| run.status == Status::Ok).map(|other| follower(other, &run, now_ms));
        let mut new = Vec::new();
        for next in followers {
            let is_full = jobs.records.open_runs(Some(&next.job))?.len() >= crate::jobs::MAX_QUEUED;
            new.push(if is_full { next.skipped("too many runs were waiting", now_ms) } else { next });
        }
        (run.finished_at_ms, run.payload, run.script_output) = (Some(now_ms), None, None);
        let kept = Run { result: shortened(&run.result, RESULT_BYTES), ..run.clone() };
        jobs.records.change(&job.id, |standing| {
            tally(standing, &kept);
            Ok(Along { new: new.clone(), changed: Some(kept.clone()) })
        })?;
        jobs.records.flush().await?;
        tracing::info!("job {} ({}): {}", job.name, run.key, run.status.name());
        if !is_last {
            self.offer_workflow(job, &run)?;
        }
        if is_last && let Err(error) = self.finish(job, &run) {
            tracing::warn!("the job `{}` is done, but stays listed: {error}", job.name);
        }
        Ok(run)
    }

    /// A job that has had its last run is removed, unless that went wrong or another job builds on it.
    fn finish(&self, job: &Job, run: &Run) -> Result<(), String> {
        let listing = self.jobs.list()?;
        let is_needed = listing
            .jobs
            .iter()
            .any(|other| other.after.contains(&job.id) || other.context_from.contains(&job.id));
        match run.status {
            // It may have been given a new time while it ran.
            _ if listing.get(&job.id) != Some(job) => Ok(()),
            Status::Ok if !is_needed => self.jobs.remove(&job.id).map(drop),
            Status::Ok => self.jobs.retire(&job.id, State::Completed, "it has had its last run").map(drop),
            _ => self.jobs.retire(&job.id, State::Error, "its last run did not succeed").map(drop),
        }
    }

    fn pause_if_due(&self, job: &Job, run: &Run, standing: &Standing) -> Result<(), String> {
        let reason = match run.error.as_deref() {
            _ if !job.is_active() => return Ok(()),
            Some(error) if run.status == Status::Failed && standing.failures >= MAX_FAILURES => {
                format!("it failed {} times in a row: {}", standing.failures, text::preview(error, 300))
            }
            _ if standing.echoes >= MAX_ECHOES => {
                format!(
                    "what it watches changed during {MAX_ECHOES} runs in a row, so it seems to be starting itself"
                )
            }
            _ => return Ok(()),
        };
        let (name, id) = (&job.name, &job.id);
        let text = match self.jobs.pause(id, &reason) {
            Ok(_) => {
                format!("The job `{name}` is paused, as {reason}. Go on with `talaria cron resume {id}`.")
            }
            Err(error) => format!("The job `{name}` should be paused, as {reason}. But {error}"),
        };
        let occasion =
            format!("{:?} {}", job.scheduled_at, standing.completed.saturating_sub(standing.failures));
        self.jobs.records.alert(&format!("paused:{id}"), &occasion, &text)
    }

    /// Posts the result, or news of the first failure in a row, to the job's chats.
    async fn speak(
        &self,
        job: &Job,
        run: &mut Run,
        message: Option<&str>,
        standing: &Standing,
    ) -> Result<(), String> {
        let (jobs, name) = (&self.jobs, &job.name);
        let expires_at_ms =
            job.expires.as_ref().and_then(|text| expiry(text, run.due_at_ms, jobs.zone()).ok());
        let expired = expires_at_ms.filter(|at| *at <= jobs.now_ms());
        run.unsent = match (message, expired) {
            _ if run.status != Status::Ok => None,
            (None, _) => Some("it had nothing to say".to_owned()),
            (Some(message), _) if job.only_on_change && self.has_said(message, standing) => {
                Some("it is the same as last time".to_owned())
            }
            (_, Some(at)) => Some(format!("it expired {}", local(at, jobs.zone()))),
            _ => None,
        };
        let topic = format!("run:{}", job.id);
        if !run.drafts.is_empty() {
            let text = format!(
                "The job `{name}` has left drafts for you: see /approvals {}",
                run.drafts.join(", /approvals ")
            );
            jobs.records.alert(&format!("drafts:{}", job.id), &run.key, &text)?;
        }
        let trouble = match (&run.error, run.status) {
            (Some(error), Status::Unknown) => Some(format!("The job `{name}` was cut short: {error}.")),
            (Some(error), _) if standing.failures == 0 => Some(format!("The job `{name}` failed: {error}")),
            _ => None,
        };
        let (text, files) = match (&trouble, message.filter(|_| run.unsent.is_none())) {
            (Some(trouble), _) => (trouble.clone(), Vec::new()),
            (None, Some(message)) => self.compose(job, run, message),
            (None, None) => return Ok(()),
        };
        let mut problem = None;
        let destinations = jobs.destinations(job).map_err(|error| problem = Some(error)).unwrap_or_default();
        run.letters.clear();
        // What a script says when it fails is for the owner, and other chats have other readers.
        let is_owners =
            |to: &talaria_protocol::Destination| to.is_home || job.chat().as_ref() == Some(&to.address);
        for destination in destinations.iter().filter(|to| trouble.is_none() || is_owners(to)) {
            let to = destination.address.to_string();
            if run.told.contains(&to) {
                continue;
            }
            let key = format!("job:{}:{to}", run.key);
            let letter = Letter {
                key: key.clone(),
                to: destination.address.clone(),
                text: text.clone(),
                files: files.clone(),
                from: format!("job {name}"),
                urgent: job.urgent,
                expires_at_ms: expires_at_ms.filter(|_| trouble.is_none()),
                tell_session: job.attach_to_session.unwrap_or(jobs.ground.settings.mirror_delivery),
                outside: run.outside.clone(),
            };
            match jobs.post.post(letter).await {
                Ok(()) => run.letters.push((to, key)),
                Err(error) => problem = Some(error),
            }
        }
        run.unsent = problem.clone().or(run.unsent.take());
        match (trouble, problem) {
            (Some(trouble), _) if run.letters.is_empty() => {
                jobs.records.alert(&topic, &run.key, text::head(&trouble, 1000))
            }
            (None, Some(problem)) => {
                let text = format!(
                    "The result of the job `{name}` is in cron/output, but cannot be sent: {problem}"
                );
                jobs.records.alert(&topic, &problem, &text)
            }
            _ => Ok(()),
        }
    }

    /// Whether that was the job's last message, and the outbox has not dropped it.
    fn has_said(&self, message: &str, Standing { said, said_in, .. }: &Standing) -> bool {
        let is_dropped =
            |key: &String| matches!(self.jobs.post.delivery(key), Ok(Some(Delivery::Dropped { .. })));
        *said == Some(digest(message)) && (said_in.is_empty() || !said_in.iter().all(is_dropped))
    }

    /// The letter's text and files.
    fn compose(&self, job: &Job, run: &Run, message: &str) -> (String, Vec<PathBuf>) {
        let (jobs, (text, paths)) = (&self.jobs, talaria_protocol::split_media(message));
        let title =
            jobs.ground.settings.wrap_response.then(|| format!("**{}**", text::markdown_literal(&job.name)));
        let late = run.late.then(|| format!("(late: it was due {})", local(run.due_at_ms, jobs.zone())));
        let head: Vec<String> = title.into_iter().chain(late).collect();
        let (mut parts, mut files) = (vec![head.join(" "), shortened(&text, MAX_MESSAGE_BYTES)], Vec::new());
        for path in paths.iter().take(MAX_FILES) {
            match self.attachment(job, run, path) {
                Ok(file) => files.push(file),
                Err(why) => parts.push(format!("({} is not attached: {why})", text::markdown_literal(path))),
            }
        }
        if paths.len() > MAX_FILES {
            parts.push(format!("(Only the first {MAX_FILES} of {} files are attached.)", paths.len()));
        }
        parts.extend(run.refused.first().map(|call| {
            format!("(The job was refused {}; it may need a grant.)", text::markdown_literal(call))
        }));
        parts.retain(|part| !part.is_empty());
        (parts.join("\n\n"), files)
    }

    /// Even an owner's script may only be repeating a stranger's words, so the job's bounds decide.
    fn attachment(&self, job: &Job, run: &Run, path: &str) -> Result<PathBuf, String> {
        let door = self.door(job, run)?;
        let file = self.jobs.site.resolve(&door.workspace, path.as_ref())?;
        match self.sessions.bounds(&door)?.paths.access(&file) {
            Access::Hidden => Err("the job may not read it".to_owned()),
            _ if self.jobs.ground.is_remote
                && !file.starts_with(self.jobs.ground.home.join("workspace"))
                && (job.is_confined() || !job.no_agent) =>
            {
                Err("it is on the backend".to_owned())
            }
            _ if !file.is_file() => Err("there is no such file".to_owned()),
            _ => Ok(file),
        }
    }
}
