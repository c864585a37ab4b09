//! How jobs and their runs stand, for people and for the model.

use std::fmt;

use serde::Serialize;
use talaria_protocol::text::preview;
use talaria_protocol::{Delivery, RowFilter};

use crate::records::{Cause, Run, Status};
use crate::schedule::{local, stamp};
use crate::{Job, Jobs, State};

/// So many runs that wait or were skipped can come after a job's last.
const SEARCHED: u32 = 160;

#[derive(Debug, Clone)]
pub struct Overview {
    pub job: Job,
    pub state: &'static str,
    /// Up to three.
    pub next_ms: Vec<i64>,
    pub completed: u32,
    pub failures: u32,
    /// The newest that has begun.
    pub last: Option<Run>,
    /// Why the message of that run has not gone out.
    pub undelivered: Option<String>,
    /// The newest that has an outcome, even if it is to be tried again.
    pub(crate) tried: Option<Run>,
}

/// All jobs at a glance.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Summary {
    /// Whether a daemon runs them.
    pub served: bool,
    pub active: usize,
    pub paused: usize,
    pub running: usize,
    /// The next job that is due, and when.
    pub next: Option<(String, String)>,
    pub problems: Vec<String>,
}

impl Jobs {
    pub fn overview(&self, job: &Job) -> Result<Overview, String> {
        let mut standing = self.records.standing(&job.id)?;
        self.replan(job, &mut standing);
        let times = job.schedule.as_ref().map(|schedule| schedule.times(self.zone())).transpose()?;
        let left = job.repeat.times.map_or(3, |times| times.get().saturating_sub(standing.completed).min(3));
        let next = std::iter::successors(standing.next_ms, |at| times.as_ref()?.after(*at));
        let mut begun = self.runs(Some(&job.id), SEARCHED)?;
        begun.retain(|run| !matches!(run.status, Status::Skipped | Status::Queued));
        let tried =
            begun.iter().find(|run| !matches!(run.status, Status::Running | Status::Thinking)).cloned();
        let last = begun.into_iter().next();
        let open = last.as_ref().filter(|run| run.is_open() && (job.is_active() || !run.is_unbegun()));
        let state = open.map_or(state_at_rest(job), |run| run.status.name());
        let letters = last.iter().flat_map(|run| self.deliveries(run));
        let undelivered = letters.filter(|(is_stuck, _)| *is_stuck).map(|(_, line)| line).next();
        let (completed, failures) = (standing.completed, standing.failures);
        Ok(Overview {
            job: job.clone(),
            state,
            next_ms: next.take(left as usize).collect(),
            completed,
            failures,
            last,
            undelivered,
            tried,
        })
    }

    /// The job in Hermes' format, with the fields that say how it stands filled in.
    pub fn as_json(&self, overview: &Overview) -> serde_json::Value {
        let (mut entry, at) = (serde_json::json!(overview.job), |ms: i64| stamp(ms, self.zone()));
        let (job, last) = (&overview.job, overview.tried.as_ref());
        entry["enabled"] = job.is_active().into();
        entry["state"] = state_at_rest(job).into();
        entry["activity"] = Some(overview.state).filter(|state| *state != state_at_rest(job)).into();
        entry["schedule_display"] = job.schedule.as_ref().map(|schedule| schedule.display.clone()).into();
        entry["skill"] = job.skills.first().cloned().into();
        entry["deliver"] = job.target().into();
        // To Hermes' clients, null is "no limit" and an empty list is "none".
        for (field, list) in
            [("enabled_toolsets", &job.enabled_toolsets), ("context_from", &job.context_from)]
        {
            entry[field] = (!list.is_empty()).then(|| list.clone()).into();
        }
        if job.is_single() && !job.has_triggers() && job.repeat.times.is_none() {
            entry["repeat"]["times"] = 1.into();
        }
        entry["repeat"]["completed"] = overview.completed.into();
        entry["next_run_at"] = overview.next_ms.first().copied().map(at).into();
        entry["last_run_at"] =
            last.and_then(|run| run.started_at_ms).map(at).or(job.last_run_at.clone()).into();
        entry["last_status"] = last.map(|run| run.status.verdict()).into();
        entry["last_error"] = last.and_then(|run| run.error.clone()).into();
        entry["last_delivery_error"] = overview.undelivered.clone().into();
        entry
    }

    /// Newest first. `job` is an id.
    pub fn runs(&self, job: Option<&str>, limit: u32) -> Result<Vec<Run>, String> {
        self.records.runs(RowFilter {
            group: job,
            newest_first: true,
            limit: Some(limit),
            ..RowFilter::default()
        })
    }

    /// What there is to say of a run beside its status and result.
    pub fn remarks(&self, run: &Run) -> Vec<String> {
        let cause = match &run.cause {
            Cause::Schedule => None,
            Cause::Manual => Some("started by hand".to_owned()),
            Cause::File { path } => Some(format!("for {}", preview(path, 200))),
            Cause::Webhook { route } => Some(format!("for the webhook {route}")),
            Cause::After { job } => Some(format!("after {job}")),
        };
        let late = run
            .started_at_ms
            .filter(|_| run.late)
            .map(|at| format!("late: started {}", local(at, self.zone())));
        let retry = run.retry_at_ms.map(|at| format!("next try {}", local(at, self.zone())));
        let error = run.error.as_ref().map(|error| preview(error, 400));
        let unsent = run.unsent.as_ref().map(|why| format!("not sent: {why}"));
        let refused = run.refused.iter().map(|call| format!("refused: {call}"));
        let letters = self.deliveries(run).into_iter().map(|(_, line)| line);
        [cause, late, error, retry, unsent].into_iter().flatten().chain(refused).chain(letters).collect()
    }

    /// What has become of each letter, and whether that is a setback.
    fn deliveries(&self, run: &Run) -> Vec<(bool, String)> {
        let fate = |(to, key): &(String, String)| {
            Some(match self.post.delivery(key).transpose()? {
                Ok(Delivery::Sent { .. }) => (false, format!("sent to {to}")),
                Ok(Delivery::Waiting { reason }) if reason.is_empty() => {
                    (false, format!("on its way to {to}"))
                }
                Ok(Delivery::Waiting { reason }) | Err(reason) => {
                    (true, format!("not yet sent to {to}: {reason}"))
                }
                Ok(Delivery::Dropped { reason }) => (true, format!("not sent to {to}: {reason}")),
            })
        };
        run.letters.iter().filter_map(fate).collect()
    }

    pub fn summary(&self) -> Result<Summary, String> {
        let mut summary = Summary { served: self.is_served(), ..Summary::default() };
        let listing = self.list().unwrap_or_else(|problem| {
            summary.problems.push(problem);
            Default::default()
        });
        summary.problems.extend(listing.broken.into_iter().map(|broken| broken.problem));
        let all = listing.jobs.iter().map(|job| self.overview(job)).collect::<Result<Vec<_>, _>>()?;
        for Overview { job, state, last, undelivered, .. } in &all {
            summary.active += usize::from(job.is_active());
            summary.paused += usize::from(!job.is_active());
            summary.running += usize::from(*state == "running");
            let trouble = last.as_ref().and_then(|run| {
                let pause = if job.is_active() { "" } else { "paused; " };
                Some(format!("{pause}{}: {}", run.status.name(), preview(run.error.as_ref()?, 200)))
            });
            summary
                .problems
                .extend(trouble.iter().chain(undelivered).map(|line| format!("{}: {line}", job.name)));
        }
        let next =
            all.iter().filter_map(|overview| Some((*overview.next_ms.first()?, &overview.job.name))).min();
        summary.next = next.map(|(at, name)| (name.clone(), local(at, self.zone())));
        Ok(summary)
    }
}

/// One of Hermes' four, which say nothing of a run that is under way.
fn state_at_rest(job: &Job) -> &'static str {
    match job.state {
        _ if job.is_active() => "scheduled",
        State::Completed => "completed",
        State::Error => "error",
        State::Paused | State::Scheduled => "paused",
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { served, active, paused, running, next, problems } = self;
        match active + paused {
            0 => write!(out, "No jobs.")?,
            _ => write!(out, "Jobs: {active} active, {paused} paused, {running} running.")?,
        }
        next.iter().try_for_each(|(name, at)| write!(out, " Next: {name}, {at}."))?;
        if !served && *active > 0 {
            write!(out, "\nNothing runs them now; start `talaria gateway run`.")?;
        }
        problems.iter().try_for_each(|problem| write!(out, "\n  {problem}"))
    }
}
