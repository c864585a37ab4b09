//! Lists, makes, changes and runs jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use talaria_automation::schedule::Schedule;
use talaria_automation::{Job, Jobs, Overview, Run, Scheduler};
use talaria_protocol::{CancellationToken, text};
use talaria_server::JobChange;

use super::{Request, Route, check_unmasked, count, refuse};
use crate::features::{api_jobs, jobs, messaging};
use crate::models::ConfiguredModels;

const PAGE: u32 = 20;
const MAX_RUNS: u32 = 2000;
/// A run that cannot begin says so well within this.
const BEGINNING: Duration = Duration::from_millis(500);

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /jobs", list),
        Route::new("POST /jobs", create),
        Route::new("GET /jobs/{id}", show),
        Route::new("PATCH /jobs/{id}", edit),
        Route::new("DELETE /jobs/{id}", remove),
        Route::new("POST /jobs/{id}/pause", pause),
        Route::new("POST /jobs/{id}/resume", resume),
        Route::new("POST /jobs/{id}/run", run),
        Route::new("GET /job-runs", runs),
        Route::new("GET /job-schedule", foresee),
    ]
}

pub(super) fn open(request: &Request) -> Result<Jobs> {
    let loaded = request.profile.loaded()?;
    let post = messaging::post(&loaded, &ConfiguredModels::new(&loaded.home, &loaded));
    jobs::open(&loaded, post, request.profile.store()?, Arc::new(Timestamp::now))
}

fn find(request: &Request) -> Result<(Jobs, Job)> {
    let jobs = open(request)?;
    let listing = jobs.list().map_err(Error::msg)?;
    let job = listing.find(request.param("id")).map_err(|cause| refuse(404, cause))?;
    Ok((jobs, job.clone()))
}

fn line(Overview { job, state, next_ms, last, undelivered, .. }: &Overview) -> Value {
    let last = last.as_ref().map(|run| {
        let error = run.error.as_ref().map(|error| text::preview(&error.trim().replace('\n', " · "), 300));
        json!({ "status": run.status.name(), "at_ms": run.started_at_ms.unwrap_or(run.due_at_ms), "error": error })
    });
    json!({
        "id": job.id,
        "name": job.name,
        "state": state,
        "enabled": job.is_active(),
        "schedule": job.schedule.as_ref().map(as_typed),
        "watch": job.watch.as_ref().map(|path| path.display().to_string()),
        "webhook": job.webhook,
        "after": job.after,
        "workflow": job.workflow,
        "next_ms": next_ms,
        "last": last,
        "undelivered": undelivered,
    })
}

/// A hand edit of the file may have parted the words from the rule, and `in 30m` soon stops being true.
fn as_typed(schedule: &Schedule) -> String {
    let reread = Schedule::parse(&schedule.display, &jiff::ZonedDateTime::now());
    if reread.is_ok_and(|it| it.rule == schedule.rule) { schedule.display.clone() } else { schedule.exact() }
}

async fn list(request: Request) -> Result<Value> {
    let jobs = open(&request)?;
    let listing = jobs.list().map_err(Error::msg)?;
    let mut broken: Vec<_> =
        listing.broken.iter().map(|it| json!({ "id": it.id, "problem": it.problem })).collect();
    let mut lines = Vec::new();
    for job in &listing.jobs {
        match jobs.overview(job) {
            Ok(overview) => lines.push(line(&overview)),
            Err(cause) => broken.push(json!({ "id": job.id, "problem": format!("{}: {cause}", job.name) })),
        }
    }
    Ok(json!({ "jobs": lines, "broken": broken, "served": jobs.is_served() }))
}

async fn show(request: Request) -> Result<Value> {
    let (jobs, job) = find(&request)?;
    let (overview, listing) = (jobs.overview(&job).map_err(Error::msg)?, jobs.list().map_err(Error::msg)?);
    let is_linked = |other: &&Job| job.after.contains(&other.id) || job.context_from.contains(&other.id);
    let named = |other: &Job| (other.id.clone(), json!(other.name));
    let mut shown = line(&overview);
    shown["job"] = jobs.as_json(&overview);
    // The page needs these as they are stored.
    shown["job"]["enabled_toolsets"] = json!(job.enabled_toolsets);
    shown["job"]["context_from"] = json!(job.context_from);
    shown["job"]["repeat"]["times"] = json!(job.repeat.times);
    shown["confined"] = job.is_confined().into();
    shown["served"] = jobs.is_served().into();
    shown["names"] = listing.jobs.iter().filter(is_linked).map(named).collect();
    shown["followers"] =
        listing.jobs.iter().filter(|other| other.after.contains(&job.id)).map(named).collect();
    Ok(shown)
}

async fn create(request: Request) -> Result<Value> {
    save(&request, &open(&request)?, None)
}

async fn edit(request: Request) -> Result<Value> {
    let (jobs, old) = find(&request)?;
    let texts = [Some(&old.prompt), old.script_text.as_ref()].into_iter().flatten().map(String::as_str);
    let inputs = old.inputs.values().filter_map(Value::as_str);
    check_unmasked(&request, &texts.chain(inputs).collect::<Vec<_>>().join("\n"))?;
    save(&request, &jobs, Some(&old))
}

fn save(request: &Request, jobs: &Jobs, old: Option<&Job>) -> Result<Value> {
    let change: JobChange = request.json()?;
    if change.enabled.is_some() {
        return Err(refuse(400, "`enabled` is not read here; pause or resume the job"));
    }
    let job = api_jobs::store(jobs, old, change).map_err(|error| refuse(error.status, error.message))?;
    Ok(json!({ "id": job.id }))
}

/// Also an entry that cannot be read.
async fn remove(request: Request) -> Result<Value> {
    Ok(json!({ "removed": open(&request)?.remove(request.param("id")).map_err(Error::msg)? }))
}

async fn pause(request: Request) -> Result<Value> {
    let (jobs, job) = find(&request)?;
    Ok(json!({ "id": jobs.pause(&job.id, "you paused it").map_err(Error::msg)?.id }))
}

async fn resume(request: Request) -> Result<Value> {
    let (jobs, job) = find(&request)?;
    Ok(json!({ "id": jobs.resume(&job.id).map_err(Error::msg)?.id }))
}

/// The gateway runs it if there is one, since that outlives the dashboard.
async fn run(request: Request) -> Result<Value> {
    let (jobs, job) = find(&request)?;
    let answer = json!({ "id": job.id });
    if jobs.is_served() {
        return jobs.start(&job).await.map(|_| answer).map_err(Error::msg);
    }
    let (loaded, scheduler) = (request.profile.loaded()?, Scheduler::new(jobs, request.profile.agent()?));
    let running = tokio::spawn(async move {
        let mut outcome = scheduler.run_now(&job, &CancellationToken::new()).await.map(drop);
        if outcome.is_ok() {
            outcome = messaging::drain(&loaded, &ConfiguredModels::new(&loaded.home, &loaded)).await;
        }
        outcome.inspect_err(|cause| tracing::warn!("job {}: {cause}", job.name))
    });
    match tokio::time::timeout(BEGINNING, running).await {
        Ok(Ok(Err(cause))) => Err(refuse(409, cause)),
        _ => Ok(answer),
    }
}

/// Those of one job, or of all, the removed ones too.
async fn runs(request: Request) -> Result<Value> {
    let (jobs, limit) = (open(&request)?, count(&request, "limit", PAGE, MAX_RUNS)?);
    let runs = jobs.runs(request.query("job").as_deref(), limit + 1).map_err(Error::msg)?;
    let shown = |run: &Run| {
        let mut without_error = run.clone();
        without_error.error = None;
        json!({
            "key": run.key,
            "job": run.job,
            "name": run.name,
            "status": run.status.name(),
            "at_ms": run.started_at_ms.unwrap_or(run.due_at_ms),
            "duration_ms": run.started_at_ms.zip(run.finished_at_ms).map(|(start, end)| (end - start).max(0)),
            "session": run.session,
            "result": run.result,
            "error": run.error,
            "remarks": jobs.remarks(&without_error),
        })
    };
    let more = runs.len() > limit as usize;
    Ok(json!({ "runs": runs.iter().take(limit as usize).map(shown).collect::<Vec<_>>(), "more": more }))
}

/// The first times of a schedule that is being typed. One that makes no sense yet is no failure.
async fn foresee(request: Request) -> Result<Value> {
    let now = request.profile.loaded()?.config.now()?;
    let schedule = Schedule::parse(&request.query("text").unwrap_or_default(), &now);
    Ok(match schedule.and_then(|schedule| schedule.times(now.time_zone())) {
        Ok(times) => {
            let first = times.first(now.timestamp().as_millisecond());
            json!({ "next_ms": std::iter::successors(first, |at| times.after(*at)).take(3).collect::<Vec<_>>() })
        }
        Err(problem) => json!({ "problem": problem }),
    })
}
