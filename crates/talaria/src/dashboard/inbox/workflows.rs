//! Workflows that were learnt and wait for a yes, and the jobs from which one could be learnt.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_store::Store;
use talaria_tui::reveal;

use crate::cli::workflow::proposal::{self, Proposal};
use crate::cli::workflow::propose;
use crate::config::Loaded;
use crate::dashboard::profile::locked;
use crate::dashboard::{Request, Route, refuse};
use crate::features;

/// By home and job: `None` while a model works on it, or else why the last try failed.
type Attempts = BTreeMap<(PathBuf, String), Option<String>>;

fn attempts() -> MutexGuard<'static, Attempts> {
    static ATTEMPTS: Mutex<Attempts> = Mutex::new(BTreeMap::new());
    locked(&ATTEMPTS)
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /inbox/workflows/{name}", decide),
        Route::new("POST /inbox/offers/{job}", learn),
        Route::new("DELETE /inbox/offers/{job}", decline),
    ]
}

pub fn proposals(store: &Store) -> Result<Vec<Value>> {
    let describe = |proposal: &Proposal| {
        let lines: Vec<String> = proposal.text.lines().map(|line| format!("+{}\n", reveal(line))).collect();
        let (mut shown, name) = (json!(proposal), &proposal.name);
        shown["diff"] = format!(
            "--- /dev/null\n+++ workflows/{name}.yaml\n@@ -0,0 +1,{} @@\n{}",
            lines.len(),
            lines.concat()
        )
        .into();
        shown
    };
    Ok(Proposal::all(store)?.iter().map(describe).collect())
}

pub fn offers(loaded: &Loaded, store: &Store) -> Result<Vec<Value>> {
    // Read first, or an offer would look untried in the instant that it becomes a proposal.
    let attempts = attempts().clone();
    let describe = |job: talaria_automation::Job| {
        let attempt = attempts.get(&(loaded.home.path.clone(), job.id.clone()));
        json!({ "job": job.id, "name": job.name, "is_learning": attempt == Some(&None), "error": attempt })
    };
    Ok(proposal::offers(loaded, store)?.into_iter().map(describe).collect())
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Save,
    SaveAndSwitch,
    Discard,
}

#[derive(Deserialize)]
struct Decision {
    at_ms: i64,
    verdict: Verdict,
}

async fn decide(request: Request) -> Result<Value> {
    let Decision { at_ms, verdict } = request.json()?;
    let (store, loaded) = (request.profile.store()?, request.profile.loaded()?);
    let is_it = |proposal: &Proposal| proposal.name == request.param("name") && proposal.at_ms == at_ms;
    let Some(proposal) = Proposal::all(&*store)?.into_iter().find(is_it) else {
        return Err(refuse(409, "this no longer waits: it was dealt with elsewhere, or learnt anew"));
    };
    if !matches!(verdict, Verdict::Discard) {
        proposal.save(&loaded.home, &features::workflows::open(&loaded))?;
    }
    proposal.job.iter().try_for_each(|(job, _)| proposal::close_offer(&*store, job))?;
    proposal.discard(&*store)?;
    if matches!(verdict, Verdict::SaveAndSwitch) {
        proposal.switch_job(&loaded).context("the workflow is saved, but its job is as it was")?;
    }
    Ok(json!({}))
}

/// Answers at once, since a model may take minutes.
async fn learn(request: Request) -> Result<Value> {
    let (store, loaded) = (request.profile.store()?, request.profile.loaded()?);
    let key = (loaded.home.path.clone(), request.param("job").to_owned());
    if !proposal::offers(&loaded, &*store)?.iter().any(|job| job.id == key.1) {
        return Err(refuse(
            409,
            "this offer no longer stands; `talaria workflow learn JOB` learns from any job",
        ));
    }
    if attempts().insert(key.clone(), None) == Some(None) {
        return Ok(json!({}));
    }
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        let (library, sources) = (features::workflows::open(&loaded), [key.1.clone()]);
        let learnt = runtime.block_on(propose(&loaded, &library, &sources, None, Default::default(), true));
        match learnt.and_then(|proposal| proposal.keep(&*store)) {
            Ok(()) => attempts().remove(&key),
            Err(error) => attempts().insert(key, Some(format!("{error:#}"))),
        }
    });
    Ok(json!({}))
}

async fn decline(request: Request) -> Result<Value> {
    proposal::close_offer(&*request.profile.store()?, request.param("job")).map(|()| json!({}))
}
