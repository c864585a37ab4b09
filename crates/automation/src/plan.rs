//! Works out when a job is next due, and claims its runs as they fall due.
//!
//! Invariant: a job's next time moves on only in the transaction that records the run for it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::records::{Along, Cause, Run, Standing};
use crate::schedule::{Rule, instant, local, zoned};
use crate::{Job, Jobs};

/// Of more missed times than these, the oldest are only counted.
const MAX_SKIPPED: usize = 50;
const MAX_COUNTED: usize = 20_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Basis {
    rule: Option<Rule>,
    scheduled_at: Option<String>,
    next_run_at: Option<String>,
    active: bool,
    zone: Option<String>,
}

impl Jobs {
    /// Brings `standing` up to date with the definition, whoever has changed that.
    pub(crate) fn replan(&self, job: &Job, standing: &mut Standing) {
        let zone = &self.file.zone;
        let basis = Basis {
            rule: job.schedule.as_ref().map(|schedule| schedule.rule.clone()),
            scheduled_at: job.scheduled_at.clone(),
            next_run_at: job.next_run_at.clone(),
            active: job.is_active(),
            zone: zone.iana_name().map(str::to_owned),
        };
        let old = standing.basis.replace(basis.clone());
        if old.as_ref() == Some(&basis) {
            return;
        }
        let at = |text: &Option<String>| instant(text.as_deref()?, zone);
        let set_at = match &old {
            None => {
                [&job.scheduled_at, &job.last_run_at, &job.created_at].map(at).into_iter().max().flatten()
            }
            // An older definition that is put back has missed nothing.
            Some(old) => at(&job.scheduled_at).filter(|set_at| Some(*set_at) > at(&old.scheduled_at)),
        };
        let named = at(&job.next_run_at)
            .filter(|_| old.as_ref().is_none_or(|old| old.next_run_at != job.next_run_at));
        let times =
            job.schedule.as_ref().and_then(|schedule| schedule.times(zone).ok()).filter(|_| basis.active);
        standing.next_ms =
            times.and_then(|times| named.or_else(|| times.first(set_at.unwrap_or(self.now_ms()))));
        let Some(old) = old else { return standing.completed = job.repeat.completed };
        if !old.active {
            (standing.failures, standing.echoes) = (0, 0);
        }
        if matches!(old.rule, Some(Rule::Once { .. })) && old.rule != basis.rule {
            standing.completed = 0;
        }
    }

    /// Queues one run if any is due, unless the last is not over. Returns when the next is due.
    pub(crate) fn claim_due(&self, job: &Job) -> Result<Option<i64>, String> {
        let standing = self.records.change(&job.id, |standing| {
            self.replan(job, standing);
            let is_due =
                standing.next_ms.is_some_and(|next| next <= self.now_ms()) && !is_spent(job, standing);
            if !is_due
                || self.records.open_runs(Some(&job.id))?.iter().any(|run| run.cause == Cause::Schedule)
            {
                return Ok(Along::default());
            }
            let mut new = self.pass_due(job, standing, "a later run stands in for it");
            if let Some(newest) = new.last_mut() {
                *newest = self.run_at(job, newest.due_at_ms);
            }
            Ok(Along { new, changed: None })
        })?;
        Ok(standing.next_ms.filter(|_| !is_spent(job, &standing)))
    }

    /// Moves the job past all that is due, and gives each of those times as a skipped run.
    pub(crate) fn pass_due(&self, job: &Job, standing: &mut Standing, why: &str) -> Vec<Run> {
        let Some(Ok(times)) = job.schedule.as_ref().map(|schedule| schedule.times(&self.file.zone)) else {
            return Vec::new();
        };
        let (now_ms, since) = (self.now_ms(), standing.next_ms.unwrap_or_default());
        let (mut due, mut count) = (VecDeque::new(), 0);
        while let Some(slot) = standing.next_ms.filter(|next| *next <= now_ms) {
            count += 1;
            due.push_back(if count == MAX_COUNTED { now_ms } else { slot });
            standing.next_ms = due.back().and_then(|slot| times.after(*slot));
            if due.len() > MAX_SKIPPED {
                due.pop_front();
            }
        }
        let mut runs: Vec<Run> =
            due.iter().map(|slot| self.run_at(job, *slot).skipped(why, now_ms)).collect();
        if let Some(oldest) = runs.first_mut().filter(|_| count > MAX_SKIPPED) {
            let (more, since) = (count - MAX_SKIPPED, local(since, &self.file.zone));
            let at_least = if count == MAX_COUNTED { "at least " } else { "" };
            oldest.error = Some(format!("{why}, and for {at_least}{more} before it, from {since}"));
        }
        runs
    }

    fn run_at(&self, job: &Job, slot: i64) -> Run {
        // In UTC, as an hour on the owner's clock can come twice.
        let occasion = zoned(slot, &jiff::tz::TimeZone::UTC).strftime("%Y%m%d_%H%M%S").to_string();
        Run::new(job, Cause::Schedule, &occasion, slot)
    }
}

/// Whether it has run as often as it was to.
pub(crate) fn is_spent(job: &Job, standing: &Standing) -> bool {
    job.repeat.times.is_some_and(|times| standing.completed >= times.get())
}
