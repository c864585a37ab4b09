//! `/api/jobs`. A job runs later with rights of its own, so every route here needs a full key.

mod change;

use async_trait::async_trait;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::openai::Echo;
use crate::routes::Route;
use crate::{Request, Result, reply};
pub use change::JobChange;
pub(crate) use change::cleared;

/// A job is named by its id or name, and given as `talaria cron list --json` prints it.
#[async_trait]
pub trait Jobs: Send + Sync {
    /// Also what is wrong with each entry of the file that cannot be read.
    fn list(&self) -> Result<(Vec<Value>, Vec<String>)>;

    fn get(&self, job: &str) -> Result<Value>;

    /// With no `job`, makes one.
    fn save(&self, job: Option<&str>, change: JobChange) -> Result<Value>;

    fn set_enabled(&self, job: &str, enabled: bool) -> Result<Value>;

    fn remove(&self, job: &str) -> Result<()>;

    /// Queues a run outside its schedule.
    async fn run(&self, job: &str) -> Result<Value>;
}

#[derive(Serialize, JsonSchema)]
struct JobReply {
    /// As in `cron/jobs.json`, with its state, its next run and the outcome of its last.
    job: Value,
}

#[derive(Serialize, JsonSchema)]
struct JobList {
    jobs: Vec<Value>,
    /// One for each entry of `cron/jobs.json` that cannot be read.
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct JobRemoved {
    ok: bool,
}

pub fn routes() -> Vec<Route> {
    let of_one = [
        Route::new("POST /api/jobs", "job_create", "Make a job", save).takes::<JobChange>(),
        Route::new("GET /api/jobs/{job_id}", "job", "One job, by its id or name", get),
        Route::new("PATCH /api/jobs/{job_id}", "job_update", "Change a job", save).takes::<JobChange>(),
        Route::new("POST /api/jobs/{job_id}/pause", "job_pause", "Pause a job", pause),
        Route::new("POST /api/jobs/{job_id}/resume", "job_resume", "Resume a job", resume),
        Route::new("POST /api/jobs/{job_id}/run", "job_run", "Queue a run, outside the schedule", run),
    ];
    let others = [
        Route::new("GET /api/jobs", "jobs", "The jobs", list)
            .query::<bool>("include_disabled", "Also those that are paused or done")
            .gives::<JobList>(200),
        Route::new("DELETE /api/jobs/{job_id}", "job_delete", "Remove a job", remove)
            .gives::<JobRemoved>(200),
    ];
    let of_one = of_one.map(|route| route.gives::<JobReply>(200));
    others.into_iter().chain(of_one).map(Route::for_full_keys).collect()
}

fn one(job: Result<Value>) -> Result<Response> {
    Ok(reply::json(200, &JobReply { job: job? }))
}

async fn list(request: Request) -> Result<Response> {
    let (all, (mut jobs, problems)) = (request.flag("include_disabled")?, request.api.ground.jobs.list()?);
    jobs.retain(|job| all == Some(true) || job["enabled"] == true);
    Ok(reply::json(200, &JobList { jobs, problems }))
}

async fn get(request: Request) -> Result<Response> {
    one(request.api.ground.jobs.get(&request.id))
}

async fn save(request: Request) -> Result<Response> {
    let (jobs, id) = (&request.api.ground.jobs, Some(request.id.as_str()).filter(|id| !id.is_empty()));
    let mut change: JobChange = request.json()?;
    let stored = id.map(|id| jobs.get(id)).transpose()?.unwrap_or_default();
    // A slip that would change nothing is no success.
    if !change.unread.is_empty() && change.unread.len() == request.json::<Map<String, Value>>()?.len() {
        change.refuse_unread()?;
    }
    let echo = Echo::new(&request, &change.sift(&stored)?)?;
    Ok(echo.name_ignored(one(jobs.save(id, change))?))
}

async fn pause(request: Request) -> Result<Response> {
    one(request.api.ground.jobs.set_enabled(&request.id, false))
}

async fn resume(request: Request) -> Result<Response> {
    one(request.api.ground.jobs.set_enabled(&request.id, true))
}

async fn run(request: Request) -> Result<Response> {
    one(request.api.ground.jobs.run(&request.id).await)
}

async fn remove(request: Request) -> Result<Response> {
    request.api.ground.jobs.remove(&request.id)?;
    Ok(reply::json(200, &JobRemoved { ok: true }))
}
