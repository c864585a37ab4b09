//! Ends a run whose outcome is on the disk: sends what is worth sending, and draws the consequences.
//!
//! Letters and alerts go out under the run's key, and the run is closed last, so a crash here repeats nothing.

use talaria_protocol::text;

use super::context::{RESULT_BYTES, shortened};
use super::{Runner, output};
use crate::plan::is_spent;
use crate::records::{Along, Cause, Latest, Run, Standing, Status, digest};
use crate::{Job, State};

const MAX_FAILURES: u32 = 3;
const MAX_ECHOES: u32 = 10;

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
}
