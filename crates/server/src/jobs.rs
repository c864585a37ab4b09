//! `/api/jobs`. A job runs later with rights of its own, so every route here needs a full key.

use async_trait::async_trait;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use talaria_protocol::Permissions;

use crate::routes::Route;
use crate::{Request, Result, reply};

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

/// What is left out stays as it is. Null clears a text, a number or a list.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobChange {
    #[serde(default, deserialize_with = "cleared")]
    pub name: Option<String>,
    /// Such as `every 30m`, `0 9 * * 1-5` or `2030-01-01T09:00`.
    #[serde(default, deserialize_with = "cleared")]
    pub schedule: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub prompt: Option<String>,
    /// How many times it runs.
    #[serde(default, deserialize_with = "cleared")]
    pub repeat: Option<u32>,
    #[serde(default, deserialize_with = "cleared")]
    pub deliver: Option<String>,
    #[serde(default, deserialize_with = "cleared", alias = "skill")]
    pub skills: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub model: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub provider: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub memory: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub script: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub script_text: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub grants: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub context_from: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub enabled_toolsets: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub workdir: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub timeout_seconds: Option<u32>,
    #[serde(default, deserialize_with = "cleared")]
    pub watch: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub webhook: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub after: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub expires: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub workflow: Option<String>,
    /// The workflow's. They are added to those that the job has.
    pub inputs: Option<Map<String, Value>>,
    pub permissions: Option<Permissions>,
    pub enabled: Option<bool>,
    pub no_agent: Option<bool>,
    pub sandbox: Option<bool>,
    pub local_only: Option<bool>,
    pub urgent: Option<bool>,
    pub only_on_change: Option<bool>,
    pub attach_to_session: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a text, or a list of texts")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Names::Many(Vec::new())
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        match names {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        }
    }
}

/// Tells a null, which gives the empty value, from a field that is left out.
pub(crate) fn cleared<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(|value| Some(value.unwrap_or_default()))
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
    one(request.api.ground.jobs.save(Some(request.id.as_str()).filter(|id| !id.is_empty()), request.json()?))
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
