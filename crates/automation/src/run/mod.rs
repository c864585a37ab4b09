//! Takes one run from wherever it stands to its end. The caller holds the job.
//!
//! Invariant: each stage is on the disk before it has any effect, and all after the script can be done twice.

mod agent;
mod context;
mod files;
mod habit;
mod letter;
mod outage;
mod output;
mod report;
mod script;
mod workflow;

use std::sync::Arc;
use std::time::Duration;

use talaria_protocol::{CancellationToken, Door, ModelChoice, Right, Role, Sessions};

use crate::file::Listing;
use crate::plan::is_spent;
use crate::records::{Along, Cause, Run, Status};
use crate::schedule::GRACE_MS;
use crate::{CronMode, Job, Jobs, watch};
pub(crate) use agent::ROLE;
pub(crate) use report::follower;

/// A job's agent cannot manage jobs, and has nobody to chat with.
pub(crate) const WITHHELD: [&str; 2] = ["cronjob", "clarify"];
const PARK: Duration = Duration::from_secs(3600);
const PARK_OF_A_WORKFLOW: Duration = Duration::from_secs(48 * 3600);

pub(crate) struct Runner {
    pub jobs: Arc<Jobs>,
    pub sessions: Arc<dyn Sessions>,
    pub listing: Arc<Listing>,
    /// Fires when the process must end.
    pub halt: CancellationToken,
}

/// Why there is no result.
enum Setback {
    Failed(String),
    Outage(String),
    /// The script was stopped halfway.
    CutShort,
    /// The agent was stopped, and can go on later.
    Halted,
    /// The run cannot be recorded.
    Stuck(String),
}

impl Runner {
    /// Returns the run as it then stands. An error means that it could not be recorded.
    pub async fn advance(&self, mut run: Run) -> Result<Run, String> {
        let (jobs, job) = (&self.jobs, self.listing.get(&run.job));
        let is_unbegun = run.is_unbegun();
        let why = match job {
            None => Some("the job was removed"),
            Some(job) if is_unbegun && run.cause == Cause::Schedule && !job.is_active() => {
                Some("the job was paused")
            }
            // As the job's last run, it would end the job before that time.
            Some(job)
                if is_unbegun
                    && run.cause == Cause::Schedule
                    && job.is_single()
                    && jobs.records.standing(&job.id)?.next_ms > Some(jobs.now_ms()) =>
            {
                Some("the job was given a later time")
            }
            Some(job)
                if is_unbegun
                    && run.cause != Cause::Manual
                    && is_spent(job, &jobs.records.standing(&job.id)?) =>
            {
                Some("the job has had all of its runs")
            }
            Some(_) => None,
        };
        let (Some(job), None) = (job, why) else {
            let run = run.skipped(why.unwrap_or_default(), jobs.now_ms());
            return jobs.records.save(&run).await.map(|()| run);
        };
        let watched = || watch::look(&jobs.watched(job).ok()??).ok();
        let before = watched();
        let outcome = match run.status {
            Status::Running => Some(Err(Setback::CutShort)),
            Status::Queued | Status::Waiting | Status::Thinking => Some(self.work(job, &mut run).await),
            Status::Ok | Status::Failed | Status::Unknown | Status::Skipped => None,
        };
        if let Some(outcome) = outcome {
            (run.status, run.error) = match outcome {
                Ok(result) => {
                    run.result = jobs.site.mask(&result);
                    (Status::Ok, None)
                }
                Err(Setback::Failed(error)) => (Status::Failed, Some(jobs.site.mask(&error))),
                Err(Setback::Outage(error)) => self.back_off(job, &mut run, jobs.site.mask(&error))?,
                Err(Setback::CutShort) => {
                    let error = "Talaria stopped while the script ran, so its outcome is unknown; it is not run again";
                    (Status::Unknown, Some(error.to_owned()))
                }
                Err(Setback::Halted) => return Ok(run),
                Err(Setback::Stuck(error)) => return Err(error),
            };
            jobs.records.save(&run).await?;
        }
        if run.status == Status::Waiting {
            return Ok(run);
        }
        let has_echo = matches!(run.cause, Cause::File { .. })
            && watched().is_some_and(|after| {
                after.iter().any(|(name, stamp)| {
                    before.as_ref().is_some_and(|before| before.get(name) != Some(stamp))
                })
            });
        self.conclude(job, run, has_echo).await
    }

    async fn work(&self, job: &Job, run: &mut Run) -> Result<String, Setback> {
        let (jobs, now_ms) = (&self.jobs, self.jobs.now_ms());
        if run.status != Status::Thinking {
            (run.started_at_ms, run.retry_at_ms) = (Some(now_ms), None);
        }
        if run.cause == Cause::Schedule {
            run.late |= now_ms - run.due_at_ms > GRACE_MS;
            // A run that was held up is itself the one catch-up.
            let pass = |standing: &mut _| {
                Ok(Along { new: jobs.pass_due(job, standing, "a late run stands in for it"), changed: None })
            };
            jobs.records.change(&job.id, pass).map_err(Setback::Stuck)?;
        }
        let door = self.door(job, run).map_err(Setback::Failed)?;
        if run.script_output.is_none()
            && let Some(script) = jobs.script_of(job).map_err(Setback::Failed)?
        {
            let printed = self.run_script(job, run, &script, &door).await?;
            if job.no_agent || output::lets_sleep(&printed) {
                return Ok(printed);
            }
            run.script_output = Some(printed);
        }
        (run.status, run.session) = (Status::Thinking, door.id.clone());
        jobs.records.save(run).await.map_err(Setback::Stuck)?;
        self.run_agent(job, run, door).await
    }

    /// What the run may do.
    fn door(&self, job: &Job, run: &Run) -> Result<Door, String> {
        let (jobs, ground) = (&self.jobs, &self.jobs.ground);
        let workspace = jobs.workspace(job)?;
        let mut grants =
            job.grants.iter().map(|rule| jobs.site.right(rule, &workspace)).collect::<Result<Vec<_>, _>>()?;
        let mut prompt = ROLE.to_owned();
        // A target that has gone is reported when there is something to send.
        for destination in jobs.destinations(job).unwrap_or_default() {
            grants.push(Right::Send(destination.address.to_string()));
            if let Some(folder) = destination.archive {
                prompt.push_str(&format!(
                    " The archive folder of {} is {}.",
                    destination.address,
                    folder.display()
                ));
                grants.push(Right::Write(folder.join("")));
            }
        }
        Ok(Door {
            source: format!("cron:{}", job.name),
            can_ask: ground.mode == CronMode::Ask,
            // An `approve` step waits in any mode, since that is all that it is for.
            park: match job.workflow {
                Some(_) => Some(ground.patience.unwrap_or(PARK_OF_A_WORKFLOW)),
                None => (ground.mode == CronMode::Ask).then(|| ground.patience.unwrap_or(PARK)),
            },
            yolo: ground.mode == CronMode::Approve,
            permissions: job.permissions,
            grants,
            model: ModelChoice {
                provider: job.provider.clone(),
                model: job.model.clone(),
                local_only: job.local_only,
                ..ModelChoice::default()
            },
            toolsets: Some(jobs.toolsets(job)),
            withheld: WITHHELD.map(str::to_owned).into(),
            role: Role {
                personality: None,
                prompt: Some(prompt),
                skills: job.skills.clone(),
                memory: job.memory.clone(),
            },
            id: Some(format!("cron_{}", run.key)),
            replay_after: 0,
            carry_on: true,
            background: true,
            direct: job.workflow.is_some(),
            ..Door::new("cron", workspace)
        })
    }
}

impl Jobs {
    pub(crate) fn toolsets(&self, job: &Job) -> Vec<String> {
        let own = if job.enabled_toolsets.is_empty() { &self.ground.toolsets } else { &job.enabled_toolsets };
        own.iter().cloned().chain(job.workflow.as_ref().map(|_| crate::workflow::TOOL.to_owned())).collect()
    }
}
