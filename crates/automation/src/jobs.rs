//! A home's jobs, to list, make, change and start. Running them is the [`Scheduler`](crate::Scheduler)'s work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use talaria_protocol::{Destination, Post};

use crate::file::{JobFile, Listing, MAX_JOBS};
use crate::records::{Along, Cause, Records, Run};
use crate::schedule::stamp;
use crate::{Database, Ground, Job, Site, State};

/// How many runs of one job may wait for their turn.
pub(crate) const MAX_QUEUED: usize = 100;
/// Held by the scheduler that serves the home. No job's id has a space.
pub(crate) const SERVING: &str = "the scheduler";

/// Errors are the cause and the cure.
pub struct Jobs {
    pub(crate) ground: Ground,
    pub(crate) site: Arc<dyn Site>,
    pub(crate) post: Arc<dyn Post>,
    pub(crate) file: JobFile,
    pub(crate) records: Records,
}

impl Jobs {
    pub fn new(
        ground: Ground,
        site: Arc<dyn Site>,
        post: Arc<dyn Post>,
        database: Arc<dyn Database>,
    ) -> Self {
        let file = JobFile::new(&ground.home, site.now().time_zone().clone());
        Self { ground, site, post, file, records: Records(database) }
    }

    pub fn zone(&self) -> &TimeZone {
        &self.file.zone
    }

    /// Where a job with no `workdir` runs.
    pub fn usual_workspace(&self) -> &Path {
        &self.ground.workspace
    }

    pub fn list(&self) -> Result<Listing, String> {
        self.file.read()
    }

    pub fn find(&self, name: &str) -> Result<Job, String> {
        self.list()?.find(name).cloned()
    }

    /// Whether a daemon runs the jobs as they fall due.
    pub fn is_served(&self) -> bool {
        self.records.is_held(SERVING)
    }

    /// Stores a job from [`Jobs::edited`], and gives it an id.
    pub fn create(&self, mut job: Job) -> Result<Job, String> {
        job.id = format!("{:012x}", fastrand::u64(..1 << 48));
        (job.enabled, job.created_at) = (Some(true), Some(self.stamp()));
        job.deliver = job.target().to_owned();
        self.begin_watching(&job)?;
        self.file.update(|draft| match draft.listing.jobs.len() {
            MAX_JOBS.. => Err(format!("there are {MAX_JOBS} jobs already; remove some")),
            _ => {
                draft.put(&job);
                Ok(())
            }
        })?;
        self.replan_now(&job).map(|()| job)
    }

    /// Stores a job from [`Jobs::edited`], unless it has changed since it was read as `old`.
    pub fn replace(&self, old: &Job, new: &Job) -> Result<(), String> {
        self.file.update(|draft| {
            if draft.listing.get(&old.id) != Some(old) || draft.listing.follows_itself(new) {
                return Err(format!("the job `{}` has just been changed elsewhere; try again", old.name));
            }
            draft.put(new);
            Ok(())
        })?;
        if new.watch != old.watch {
            self.begin_watching(new)?;
        }
        self.replan_now(new)
    }

    pub fn pause(&self, name: &str, reason: &str) -> Result<Job, String> {
        self.retire(name, State::Paused, reason)
    }

    pub(crate) fn retire(&self, name: &str, state: State, reason: &str) -> Result<Job, String> {
        self.change(name, |job| {
            (job.enabled, job.state) = (Some(false), state);
            (job.paused_at, job.paused_reason) = (Some(self.stamp()), Some(reason.to_owned()));
        })
    }

    /// The times that passed while it was paused are not caught up.
    pub fn resume(&self, name: &str) -> Result<Job, String> {
        let job = self.find(name)?;
        let standing = self.records.standing(&job.id)?;
        if crate::plan::is_spent(&job, &standing)
            || (job.is_single() && standing.completed > 0 && job.state == State::Error)
        {
            return Err(format!(
                "`{}` has had all of its runs; run it by hand, or change its schedule and `repeat`",
                job.name
            ));
        }
        self.replan_now(&job)?;
        self.change(name, |job| {
            if !job.is_active() {
                (job.enabled, job.state, job.scheduled_at) =
                    (Some(true), State::Scheduled, Some(self.stamp()));
                (job.paused_at, job.paused_reason, job.next_run_at) = (None, None, None);
            }
        })
    }

    /// Also takes out an entry that cannot be read. Its runs and output files stay. Returns its name.
    pub fn remove(&self, name: &str) -> Result<String, String> {
        let (id, name) = self.file.update(|draft| {
            let (id, name) = match (draft.listing.find(name), draft.listing.find_broken(name)) {
                (Ok(job), _) => (job.id.clone(), job.name.clone()),
                (Err(_), Some(broken)) => (broken.id.clone(), broken.name.clone()),
                (Err(error), None) => return Err(error),
            };
            if let Some(other) = draft.listing.jobs.iter().find(|other| other.after.contains(&id)) {
                return Err(format!("`{}` runs after `{name}`; change or remove that job first", other.name));
            }
            draft.remove(&id);
            Ok((id, name))
        })?;
        self.records.forget(&id).map(|()| name)
    }

    /// Queues a run outside the schedule, which goes on as it was. A paused job runs too.
    pub async fn start(&self, job: &Job) -> Result<Run, String> {
        let occasion = format!("manual_{:012x}", fastrand::u64(..1 << 48));
        let run = Run::new(job, Cause::Manual, &occasion, self.now_ms());
        self.enqueue(&run)?;
        self.records.flush().await.map(|()| run)
    }

    /// Queues a run, unless its key is known.
    pub(crate) fn enqueue(&self, run: &Run) -> Result<(), String> {
        if self.records.run(&run.key)?.is_none()
            && self.records.open_runs(Some(&run.job))?.len() >= MAX_QUEUED
        {
            return Err(format!(
                "{MAX_QUEUED} runs of the job `{}` are waiting already; try later",
                run.name
            ));
        }
        self.records.add(run).map(drop)
    }

    pub(crate) fn destinations(&self, job: &Job) -> Result<Vec<Destination>, String> {
        match job.target() {
            local if local.eq_ignore_ascii_case("local") => Ok(Vec::new()),
            target => self.post.resolve(target, job.chat().as_ref()),
        }
    }

    pub(crate) fn workspace(&self, job: &Job) -> Result<PathBuf, String> {
        let Some(folder) = &job.workdir else {
            let usual = &self.ground.workspace;
            if !self.ground.is_remote || usual.starts_with(&self.ground.home) {
                crate::file::make_folder(usual)
                    .map_err(|error| format!("cannot create {}: {error}", usual.display()))?;
            }
            return Ok(usual.clone());
        };
        let folder = self.site.resolve(&self.ground.workspace, folder)?;
        self.check_folder(&folder).map(|()| folder)
    }

    pub(crate) fn check_folder(&self, folder: &Path) -> Result<(), String> {
        match self.ground.is_remote || folder.is_dir() {
            true => Ok(()),
            false => Err(format!(
                "the job's folder {} does not exist; create it, or name another",
                folder.display()
            )),
        }
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.site.now().timestamp().as_millisecond()
    }

    fn stamp(&self) -> String {
        stamp(self.now_ms(), self.zone())
    }

    fn change(&self, name: &str, change: impl Fn(&mut Job)) -> Result<Job, String> {
        let job = self.file.update(|draft| {
            let mut job = draft.listing.find(name)?.clone();
            change(&mut job);
            draft.put(&job);
            Ok(job)
        })?;
        self.replan_now(&job).map(|()| job)
    }

    fn replan_now(&self, job: &Job) -> Result<(), String> {
        let replan = |standing: &mut _| {
            self.replan(job, standing);
            Ok(Along::default())
        };
        self.records.change(&job.id, replan).map(drop)
    }
}
