//! Runs jobs as they fall due or are triggered.
//!
//! All that it knows is in the job file and the database, so several processes may run one each.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use talaria_protocol::{CancellationToken, Sessions, Triggers, text};
use tokio::sync::Notify;
use tokio::task::{Id, JoinSet};

use crate::file::{Listing, Stamp};
use crate::jobs::SERVING;
use crate::records::{Cause, Run, digest};
use crate::run::Runner;
use crate::watch::{SETTLE_MS, Watch};
use crate::{Job, Jobs};

/// How often the job file, the queue and watched folders are looked at.
const POLL: Duration = Duration::from_secs(2);
/// How long runs may go on after a stop.
const GRACE: Duration = Duration::from_secs(8);
/// How long a job is left alone after its run could not be recorded.
const REST: Duration = Duration::from_secs(30);
const PRUNE_EVERY_MS: i64 = 6 * 3_600_000;
const MAX_PAYLOAD_BYTES: usize = 1_000_000;

pub struct Scheduler {
    parts: Mutex<Parts>,
    wake: Notify,
}

/// A run keeps those that it began with.
#[derive(Clone)]
struct Parts {
    jobs: Arc<Jobs>,
    sessions: Arc<dyn Sessions>,
}

/// What one call of `run` or `tick` keeps between its rounds.
#[derive(Default)]
struct Rounds {
    /// The parts and the file that `listing` was made from.
    read: Option<(Arc<Jobs>, Option<Stamp>)>,
    /// The last that could be read.
    listing: Option<Arc<Listing>>,
    /// When each job is next due. A job that is missing has yet to be looked up.
    due: HashMap<String, Option<i64>>,
    watches: HashMap<String, Watch>,
    tasks: JoinSet<Result<Run, String>>,
    busy: HashMap<Id, String>,
    resting: HashMap<String, tokio::time::Instant>,
    pruned_at_ms: i64,
    halt: CancellationToken,
}

impl Scheduler {
    pub fn new(jobs: Jobs, sessions: Arc<dyn Sessions>) -> Self {
        Self { parts: Mutex::new(Parts { jobs: Arc::new(jobs), sessions }), wake: Notify::new() }
    }

    /// Runs that have begun go on as they were.
    pub fn reload(&self, jobs: Jobs, sessions: Arc<dyn Sessions>) {
        *self.parts.lock().unwrap_or_else(PoisonError::into_inner) = Parts { jobs: Arc::new(jobs), sessions };
        self.wake();
    }

    pub fn jobs(&self) -> Arc<Jobs> {
        self.parts().jobs
    }

    /// Has it look at the clock and the queue now.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    fn parts(&self) -> Parts {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Serves the home until `stop`. Runs then have a few seconds; an agent that needs more resumes later.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut rounds, mut serving, mut trouble) = (Rounds::default(), None, None);
        while !stop.is_cancelled() {
            let parts = self.parts();
            serving = serving.or_else(|| parts.jobs.records.hold(SERVING));
            let outcome = rounds.round(&parts).err();
            outcome.iter().filter(|_| outcome != trouble).for_each(|error| tracing::error!("jobs: {error}"));
            trouble = outcome;
            let now_ms = parts.jobs.now_ms();
            let waits = rounds.due.values().flatten().filter_map(|at| u64::try_from(at - now_ms).ok());
            let wait = waits.filter(|ms| *ms > 0).map(Duration::from_millis).fold(POLL, Duration::min);
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.wake.notified() => {}
                () = tokio::time::sleep(wait) => {}
                Some(_) = rounds.next_finished() => {}
            }
        }
        let _ = tokio::time::timeout(GRACE, async { while rounds.next_finished().await.is_some() {} }).await;
        rounds.halt.cancel();
        let _ =
            tokio::time::timeout(GRACE / 2, async { while rounds.next_finished().await.is_some() {} }).await;
    }

    /// Runs all that is due now, and all that follows from it. Returns those runs.
    pub async fn tick(&self, stop: &CancellationToken) -> Result<Vec<Run>, String> {
        let (mut rounds, parts) = (Rounds { halt: stop.clone(), ..Rounds::default() }, self.parts());
        parts.jobs.list()?;
        let (mut runs, mut outcome) = (Vec::new(), rounds.round(&parts));
        if rounds.watches.values().any(Watch::is_settling) {
            stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(SETTLE_MS as u64 + 100))).await;
            outcome = outcome.and(rounds.round(&parts));
        }
        // Times that come round meanwhile are the next tick's, or a slow job would keep this one going.
        while let Some(finished) = rounds.next_finished().await {
            outcome = outcome.and(finished.map(|run| runs.push(run))).and(rounds.start_waiting(&parts));
        }
        outcome.map(|()| runs)
    }

    /// Runs the job now, in this process, and then the jobs that run after it.
    pub async fn run_now(&self, job: &Job, stop: &CancellationToken) -> Result<Vec<Run>, String> {
        let (parts, mut runs) = (self.parts(), Vec::new());
        let (records, listing) = (&parts.jobs.records, Arc::new(parts.jobs.list()?));
        let busy = || format!("`{}` is running now; see `talaria cron runs {}`", job.name, job.id);
        let hold = records.hold(&job.id).ok_or_else(busy)?;
        let mut waiting = vec![(parts.jobs.start(job).await?, hold)];
        while let Some((run, _hold)) = waiting.pop() {
            let run = parts.runner(&listing, stop).advance(run).await?;
            for follower in listing.jobs.iter().filter(|other| other.after.contains(&run.job)) {
                let Some(hold) = records.hold(&follower.id) else { continue };
                let next = records.run(&crate::run::follower(follower, &run, 0).key)?;
                waiting.extend(next.filter(Run::is_open).map(|next| (next, hold)));
            }
            runs.push(run);
        }
        Ok(runs)
    }
}

impl Parts {
    fn runner(&self, listing: &Arc<Listing>, halt: &CancellationToken) -> Runner {
        let Self { jobs, sessions } = self.clone();
        Runner { jobs, sessions, listing: listing.clone(), halt: halt.clone() }
    }
}

impl Rounds {
    /// One job's trouble does not hold up the others. The first is returned.
    fn round(&mut self, parts: &Parts) -> Result<(), String> {
        let (jobs, now_ms) = (&parts.jobs, parts.jobs.now_ms());
        let mut outcome = self.read_file(jobs);
        let Some(listing) = self.listing.clone() else { return outcome };
        for job in &listing.jobs {
            if self.due.get(&job.id).is_none_or(|next| next.is_some_and(|next| next <= now_ms)) {
                outcome =
                    outcome.and(jobs.claim_due(job).map(|next| self.due.extend([(job.id.clone(), next)])));
            }
            if job.watch.is_some() && job.is_active() {
                let topic = format!("watch:{}", job.id);
                outcome =
                    outcome.and(match jobs.watch(job, self.watches.entry(job.id.clone()).or_default()) {
                        Ok(()) => jobs.records.all_clear(&topic),
                        Err(why) => {
                            jobs.records.alert(&topic, &why, &format!("The job `{}` {why}", job.name))
                        }
                    });
            }
        }
        if !listing.jobs.is_empty() && now_ms - self.pruned_at_ms >= PRUNE_EVERY_MS {
            self.pruned_at_ms = now_ms;
            outcome = outcome.and(jobs.records.prune(now_ms));
        }
        outcome.and(self.start_waiting(parts))
    }

    /// A file that cannot be read leaves the last good jobs running.
    fn read_file(&mut self, jobs: &Arc<Jobs>) -> Result<(), String> {
        let stamp = jobs.file.stamp();
        if self.read.as_ref().is_some_and(|(old, old_stamp)| Arc::ptr_eq(old, jobs) && *old_stamp == stamp) {
            return Ok(());
        }
        self.read = Some((jobs.clone(), stamp));
        let problems = match jobs.list() {
            Ok(listing) => {
                let problems: Vec<&str> =
                    listing.broken.iter().map(|broken| broken.problem.as_str()).collect();
                let problems = problems.join("\n");
                self.watches.retain(|id, _| listing.get(id).is_some_and(|job| job.watch.is_some()));
                (self.listing, self.due) = (Some(Arc::new(listing)), HashMap::new());
                problems
            }
            Err(problem) if self.listing.is_some() => format!("{problem}. The jobs go on as they were."),
            Err(problem) => format!("{problem}. No job runs until then."),
        };
        match problems.is_empty() {
            true => jobs.records.all_clear("file"),
            false => jobs.records.alert("file", &problems, text::head(&problems, 2000)),
        }
    }

    /// Takes up each job's oldest run that is not over, unless another task or process has the job.
    fn start_waiting(&mut self, parts: &Parts) -> Result<(), String> {
        let (jobs, records) = (&parts.jobs, &parts.jobs.records);
        let mut open = records.open_runs(None)?;
        if open.is_empty() || self.halt.is_cancelled() {
            return Ok(());
        }
        // A run may be for a job that was made a moment ago.
        self.read_file(jobs)?;
        let Some(listing) = self.listing.clone() else { return Ok(()) };
        self.resting.retain(|_, since| since.elapsed() < REST);
        let is_paused = |run: &Run| listing.get(&run.job).is_some_and(|job| job.is_paused());
        // What will not come again is kept for when the job is resumed or its entry is mended.
        let is_kept = |run: &Run| match listing.get(&run.job) {
            Some(job) => {
                let is_single = run.cause == Cause::Schedule && job.is_single();
                is_paused(run) && run.is_unbegun() && (is_single || run.cause.is_trigger())
            }
            None => listing.find_broken(&run.job).is_some(),
        };
        // A run that is no longer wanted need not wait out an outage to be closed.
        let is_unwanted =
            |run: &Run| listing.get(&run.job).is_none() || (is_paused(run) && run.cause == Cause::Schedule);
        let is_ready = |run: &Run| run.retry_at_ms.is_none_or(|at| at <= jobs.now_ms()) || is_unwanted(run);
        let mut seen: HashSet<String> = self.resting.keys().chain(self.busy.values()).cloned().collect();
        open.retain(|run| !is_kept(run) && seen.insert(run.job.clone()) && is_ready(run));
        for run in open {
            if jobs.ground.settings.max_parallel_jobs.is_some_and(|most| self.busy.len() >= most.get()) {
                break;
            }
            let Some(hold) = records.hold(&run.job) else { continue };
            // Whoever had the job until now may have finished this run.
            let Some(run) = records.run(&run.key)?.filter(|run| run.is_open() && is_ready(run)) else {
                continue;
            };
            let (id, runner) = (run.job.clone(), parts.runner(&listing, &self.halt));
            let task = self.tasks.spawn(async move {
                let _hold = hold;
                runner.advance(run).await
            });
            self.busy.insert(task.id(), id);
        }
        Ok(())
    }

    /// `None` if nothing runs.
    async fn next_finished(&mut self) -> Option<Result<Run, String>> {
        let (task, outcome) = match self.tasks.join_next_with_id().await? {
            Ok(finished) => finished,
            Err(error) => (error.id(), Err(error.to_string())),
        };
        let job = self.busy.remove(&task).unwrap_or_default();
        if let Err(error) = &outcome {
            tracing::error!("the run of job {job} is held up: {error}");
            self.resting.insert(job, tokio::time::Instant::now());
        }
        Some(outcome)
    }
}

#[async_trait]
impl Triggers for Scheduler {
    async fn filter(&self, script: &str, payload: &str) -> Result<Option<String>, String> {
        self.jobs().filter(script, payload).await
    }

    async fn webhook(&self, route: &str, key: &str, payload: &str) -> Result<usize, String> {
        let jobs = self.jobs();
        let mut waiting = jobs.list()?.jobs;
        waiting.retain(|job| job.is_active() && job.webhook.as_deref() == Some(route));
        if !waiting.is_empty() && payload.len() > MAX_PAYLOAD_BYTES {
            return Err("a job takes a payload of 1 MB at most; send less".to_owned());
        }
        let occasion = format!("hook_{}", digest(&format!("{route} {key}")));
        for job in &waiting {
            let run = Run::new(job, Cause::Webhook { route: route.to_owned() }, &occasion, jobs.now_ms());
            let outside = Some(format!("the webhook {route}"));
            jobs.enqueue(&Run { payload: Some(payload.to_owned()), outside, ..run })?;
        }
        jobs.records.flush().await?;
        self.wake();
        Ok(waiting.len())
    }
}
