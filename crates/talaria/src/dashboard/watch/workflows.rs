//! Lists, shows, checks and saves workflows.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_automation::Job;
use talaria_server::digest;
use talaria_workflows::{Input, Known, Library, Problem, Saved, Workflow, check_name};

use super::{Request, Route, check_unmasked, count, refuse};
use crate::cli::workflow::{runs, toolbox};
use crate::features::workflows;

const PAGE: u32 = 20;
const MAX_RUNS: u32 = 2000;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /workflows", list),
        Route::new("POST /workflows", create),
        Route::new("GET /workflows/{name}", show),
        Route::new("PUT /workflows/{name}", edit),
        Route::new("DELETE /workflows/{name}", remove),
        Route::new("POST /workflow-check", check),
        Route::new("GET /workflow-runs", history),
    ]
}

#[derive(Deserialize)]
struct Written {
    text: String,
    /// Of a new one.
    #[serde(default)]
    name: String,
    /// Of the text that was edited.
    #[serde(default)]
    version: String,
}

pub(super) fn find(request: &Request) -> Result<(Library, Arc<Saved>)> {
    let library = workflows::open(&*request.profile.loaded()?);
    let saved = library.find(request.param("name")).map_err(|cause| refuse(404, cause))?;
    Ok((library, saved))
}

/// Not that of a bundled workflow, or of a skill's.
fn own_file(library: &Library, saved: &Saved) -> Option<PathBuf> {
    saved.path.clone().filter(|path| path.starts_with(library.folder()))
}

/// The jobs that run it. A broken file of jobs is for their own page to tell of.
fn users(request: &Request, library: &Library, saved: &Saved) -> Result<Vec<Job>> {
    let is_it = |name: &String| library.find(name).is_ok_and(|found| found.name == saved.name);
    let jobs = super::jobs::open(request)?.list().unwrap_or_default().jobs;
    Ok(jobs.into_iter().filter(|job| job.workflow.as_ref().is_some_and(is_it)).collect())
}

fn line(library: &Library, saved: &Saved) -> Value {
    let workflow = saved.workflow.as_ref().ok();
    let input = |input: &Input| {
        json!({ "name": input.name, "description": input.description, "schema": input.schema,
                "required": input.default.is_none(), "default": input.default })
    };
    json!({
        "name": saved.name,
        "own": own_file(library, saved).is_some(),
        "valid": workflow.is_some(),
        "description": workflow.map(|it| &it.description),
        "step_count": workflow.map(|it| it.outline().len()),
        "model_steps": workflow.map(|it| it.model_steps()),
        "inputs": workflow.iter().flat_map(|it| &it.inputs).map(input).collect::<Vec<_>>(),
    })
}

async fn list(request: Request) -> Result<Value> {
    let library = workflows::open(&*request.profile.loaded()?);
    Ok(json!({ "workflows": library.list().iter().map(|saved| line(&library, saved)).collect::<Vec<_>>() }))
}

async fn show(request: Request) -> Result<Value> {
    let (library, saved) = find(&request)?;
    let mut shown = line(&library, &saved);
    let problems = match &saved.workflow {
        Ok(_) => problems(&request, &library, &saved.text)?,
        Err(problems) => problems.clone(),
    };
    shown["problems"] = problems.iter().map(ToString::to_string).collect();
    shown["steps"] = json!(saved.workflow.as_ref().map(|it| it.outline()).unwrap_or_default());
    shown["path"] = json!(saved.path.as_ref().map(|path| path.display().to_string()));
    (shown["text"], shown["version"]) = (json!(saved.text), json!(digest([&saved.text])));
    let users = users(&request, &library, &saved)?;
    shown["jobs"] = users.iter().map(|job| json!({ "id": job.id, "name": job.name })).collect();
    Ok(shown)
}

/// Those of `talaria workflow check`.
fn problems(request: &Request, library: &Library, text: &str) -> Result<Vec<Problem>> {
    let tools = toolbox(&request.profile.agent()?.toolsets);
    Ok(Workflow::check(
        text,
        &Known { tools: &tools.known(), may_have: &|tool| tools.may_have(tool), library },
    ))
}

/// For a text that is being typed.
async fn check(request: Request) -> Result<Value> {
    let (Written { text, .. }, library) = (request.json()?, workflows::open(&*request.profile.loaded()?));
    let problems: Vec<_> = problems(&request, &library, &text)?.iter().map(ToString::to_string).collect();
    Ok(
        json!({ "problems": problems, "steps": Workflow::parse(&text).map(|it| it.outline()).unwrap_or_default() }),
    )
}

/// The name that `text` gives, or else `otherwise`. A workflow that cannot run is not saved.
fn vetted(request: &Request, library: &Library, text: &str, otherwise: &str) -> Result<String> {
    let problems: Vec<_> =
        problems(request, library, text)?.iter().take(20).map(ToString::to_string).collect();
    let (true, Ok(Workflow { name, .. })) = (problems.is_empty(), Workflow::parse(text)) else {
        bail!("nothing was saved, as the workflow cannot run:\n{}", problems.join("\n"));
    };
    let name = if name.is_empty() { otherwise.to_owned() } else { name };
    check_name(&name).map(|()| name).map_err(Error::msg)
}

fn check_free(library: &Library, name: &str) -> Result<()> {
    match library.find(name) {
        Ok(other) => {
            Err(refuse(409, format!("there is a workflow `{}` already; choose another name", other.name)))
        }
        Err(_) => Ok(()),
    }
}

fn write_new(request: &Request, library: &Library, name: &str, text: String) -> Result<Value> {
    let (folder, path) = (library.folder(), library.folder().join(format!("{name}.yaml")));
    request.profile.home.create()?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    request.profile.home.update(&path, |old| {
        ensure!(old.is_empty(), "{} exists already; choose another name", path.display());
        Ok(text)
    })?;
    Ok(json!({ "name": name }))
}

async fn create(request: Request) -> Result<Value> {
    let (Written { text, name, .. }, library) =
        (request.json()?, workflows::open(&*request.profile.loaded()?));
    let own = vetted(&request, &library, &text, name.trim())?;
    ensure!(
        own == name.trim(),
        "its text names it `{own}`; give the same name, or take `name` out of the text"
    );
    check_free(&library, &own)?;
    write_new(&request, &library, &own, text)
}

/// A bundled workflow, or a skill's, is saved as a file of the home, which then stands in for it.
async fn edit(request: Request) -> Result<Value> {
    let ((library, saved), Written { text, version, .. }) = (find(&request)?, request.json()?);
    let stale = || {
        refuse(409, "it has been changed elsewhere since you opened it; copy your text, and open it again")
    };
    if version != digest([&saved.text]) {
        return Err(stale());
    }
    check_unmasked(&request, &saved.text)?;
    let path = own_file(&library, &saved);
    let stem = path.as_ref().and_then(|path| path.file_stem()?.to_str()).unwrap_or(&saved.name);
    let name = vetted(&request, &library, &text, stem)?;
    if !library.find(&name).is_ok_and(|found| found.name == saved.name) {
        check_free(&library, &name)?;
        path.iter().try_for_each(|_| check_unused(&request, &library, &saved))?;
    }
    let Some(path) = path else { return write_new(&request, &library, &name, text) };
    request.profile.home.update(&path, |old| if old == saved.text { Ok(text) } else { Err(stale()) })?;
    Ok(json!({ "name": name }))
}

fn check_unused(request: &Request, library: &Library, saved: &Saved) -> Result<()> {
    match users(request, library, saved)?.first() {
        Some(job) => {
            Err(refuse(409, format!("the job `{}` runs it; change or remove that job first", job.name)))
        }
        None => Ok(()),
    }
}

async fn remove(request: Request) -> Result<Value> {
    let (library, saved) = find(&request)?;
    let path = own_file(&library, &saved)
        .context("it is built in, or part of a skill, so it cannot be deleted here")?;
    check_unused(&request, &library, &saved)?;
    std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
    Ok(json!({ "removed": saved.name }))
}

/// The runs that were started by hand. A job's are among the job's.
async fn history(request: Request) -> Result<Value> {
    let (store, limit) = (request.profile.store()?, count(&request, "limit", PAGE, MAX_RUNS)?);
    let runs = runs::standings(&store, request.query("workflow").as_deref(), limit + 1)?;
    let shown = |run: &runs::Standing| {
        let mut shown = json!(run);
        shown["can_stop"] = super::launch::runs_here(&run.id).into();
        shown
    };
    let more = runs.len() > limit as usize;
    Ok(json!({ "runs": runs.iter().take(limit as usize).map(shown).collect::<Vec<_>>(), "more": more }))
}
