//! The scheduler's jobs, as `/api/jobs` sees them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use talaria_automation::{Edit, Job, Jobs, Scheduler};
use talaria_server::{ApiError, JobChange, Result};

pub struct ApiJobs {
    pub scheduler: Arc<Scheduler>,
}

impl ApiJobs {
    fn find(&self, name: &str) -> Result<Job> {
        let listing = self.scheduler.jobs().list().map_err(conflict)?;
        listing.find(name).cloned().map_err(|cause| ApiError::new(404, "job_not_found", cause))
    }

    fn show(&self, job: &Job) -> Result<Value> {
        let jobs = self.scheduler.jobs();
        Ok(jobs.as_json(&jobs.overview(job).map_err(conflict)?))
    }
}

#[async_trait]
impl talaria_server::Jobs for ApiJobs {
    fn list(&self) -> Result<(Vec<Value>, Vec<String>)> {
        let listing = self.scheduler.jobs().list().map_err(conflict)?;
        let mut problems: Vec<_> = listing.broken.iter().map(|broken| broken.problem.clone()).collect();
        let shown = |job| self.show(job).map_err(|error| problems.push(error.message)).ok();
        let jobs = listing.jobs.iter().filter_map(shown).collect();
        Ok((jobs, problems))
    }

    fn get(&self, job: &str) -> Result<Value> {
        self.show(&self.find(job)?)
    }

    fn save(&self, job: Option<&str>, change: JobChange) -> Result<Value> {
        let (old, enabled) = (job.map(|job| self.find(job)).transpose()?, change.enabled);
        let saved = store(&self.scheduler.jobs(), old.as_ref(), change)?;
        self.scheduler.wake();
        match enabled.filter(|enabled| *enabled != saved.is_active()) {
            Some(enabled) => self.set_enabled(&saved.id, enabled),
            None => self.show(&saved),
        }
    }

    fn set_enabled(&self, job: &str, enabled: bool) -> Result<Value> {
        let (jobs, id) = (self.scheduler.jobs(), self.find(job)?.id);
        let changed = if enabled { jobs.resume(&id) } else { jobs.pause(&id, "paused through the API") };
        self.scheduler.wake();
        self.show(&changed.map_err(conflict)?)
    }

    /// Also an entry that cannot be read.
    fn remove(&self, job: &str) -> Result<()> {
        let removed = self.scheduler.jobs().remove(job);
        removed.map(drop).map_err(|cause| self.find(job).err().unwrap_or_else(|| conflict(cause)))
    }

    async fn run(&self, job: &str) -> Result<Value> {
        let job = self.find(job)?;
        self.scheduler.jobs().start(&job).await.map_err(conflict)?;
        self.scheduler.wake();
        self.show(&job)
    }
}

/// Changes `old`, or with none makes a job. `enabled` is left to the caller.
pub fn store(jobs: &Jobs, old: Option<&Job>, change: JobChange) -> Result<Job> {
    change.refuse_unread()?;
    let new = jobs.edited(old.unwrap_or(&Job::default()), &edit(change), jobs.usual_workspace());
    let new = new.map_err(ApiError::invalid)?;
    let saved = match old {
        Some(old) => jobs.replace(old, &new).map(|()| new),
        None => jobs.create(new),
    };
    saved.map_err(conflict)
}

fn conflict(cause: String) -> ApiError {
    ApiError::new(409, "job_conflict", cause)
}

fn edit(change: JobChange) -> Edit {
    Edit {
        name: change.name,
        schedule: change.schedule.map(String::from),
        prompt: change.prompt,
        repeat: change.repeat.map(u32::from),
        deliver: change.deliver,
        skills: change.skills.or(change.skill).map(Vec::from),
        model: change.model,
        provider: change.provider,
        local_only: change.local_only,
        memory: change.memory,
        script: change.script,
        script_text: change.script_text,
        no_agent: change.no_agent,
        sandbox: change.sandbox,
        grants: change.grants.map(Vec::from),
        permissions: change.permissions,
        context_from: change.context_from.map(Vec::from),
        toolsets: change.enabled_toolsets.map(Vec::from),
        workdir: change.workdir,
        timeout_seconds: change.timeout_seconds.map(u64::from),
        watch: change.watch,
        webhook: change.webhook,
        after: change.after.map(Vec::from),
        expires: change.expires,
        urgent: change.urgent,
        only_on_change: change.only_on_change,
        attach_to_session: change.attach_to_session,
        workflow: change.workflow,
        inputs: change.inputs,
    }
}
