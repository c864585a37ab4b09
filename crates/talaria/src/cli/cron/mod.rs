//! `talaria cron`: makes, changes, lists and runs jobs.

mod fields;

use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use jiff::Timestamp;
use talaria_automation::schedule::local;
use talaria_automation::{Job, Jobs, Overview, Run, Scheduler, Status};
use talaria_protocol::CancellationToken;
use talaria_protocol::text::preview;
use tokio::signal::unix::{SignalKind, signal};

use super::config::load_aloud;
use super::output;
use crate::features::{jobs, messaging};
use crate::home::Home;
use crate::wiring;
use fields::Fields;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Act as if it were this time, for simulations
    #[arg(long, global = true, hide = true)]
    now: Option<Timestamp>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a job
    #[command(alias = "add")]
    Create {
        /// When it runs; a job with a trigger needs none
        #[arg(value_name = "SCHEDULE", conflicts_with = "schedule")]
        when: Option<String>,
        /// What the agent is to do
        #[arg(value_name = "PROMPT", conflicts_with = "prompt")]
        task: Option<String>,
        #[command(flatten)]
        fields: Box<Fields>,
    },
    /// Change a job; an empty value clears a field
    #[command(alias = "update")]
    Edit {
        /// Its id or name
        job: String,
        #[command(flatten)]
        fields: Box<Fields>,
    },
    /// List the jobs
    #[command(alias = "ls")]
    List {
        /// Those that have had their last run too
        #[arg(long)]
        all: bool,
    },
    /// Show all that a job does and may do
    Show { job: String },
    /// Stop a job from running
    Pause { job: String },
    /// Let it run again, from its next time
    Resume { job: String },
    /// Run a job now, in this process
    Run { job: String },
    /// Remove a job; its runs and output stay
    #[command(aliases = ["rm", "delete"])]
    Remove { job: String },
    /// Show the latest runs, and what became of their messages
    #[command(alias = "history")]
    Runs {
        job: Option<String>,
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Run what is due and exit, where no gateway runs
    Tick,
    /// Show whether jobs are being run, and what is wrong
    Status,
}

pub async fn run(home: &Home, Args { action, json, now }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let kit = wiring::kit(&loaded)?;
    let (models, clock) = (kit.models.clone(), Arc::new(move || now.unwrap_or_else(Timestamp::now)));
    let jobs = jobs::open(&loaded, messaging::post(&loaded, &models), models.store()?, clock)?;
    let only = match action.unwrap_or(Action::List { all: false }) {
        Action::Run { job } => Some(jobs.find(&job).map_err(Error::msg)?),
        Action::Tick => None,
        other => return manage(&jobs, other, json),
    };
    let (scheduler, stop) = (Scheduler::new(jobs, wiring::agent(&loaded, kit)?), CancellationToken::new());
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stopper = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        stopper.cancel();
    });
    let runs = match &only {
        Some(job) => scheduler.run_now(job, &stop).await,
        None => scheduler.tick(&stop).await,
    };
    if let Some(Err(cause)) = stop.run_until_cancelled(messaging::drain(&loaded, &models)).await {
        output::warning(&cause);
    }
    let (jobs, runs) = (scheduler.jobs(), runs.map_err(Error::msg)?);
    let (Some(_), Some(first)) = (only, runs.first()) else {
        warn_of_broken(&jobs)?;
        return if runs.is_empty() && !json { Ok(()) } else { print_runs(&jobs, &runs, json) };
    };
    if json {
        print_runs(&jobs, &runs, true)?;
    } else {
        Some(&first.result).iter().filter(|result| !result.is_empty()).try_for_each(output::print)?;
        runs.iter().for_each(|run| {
            output::note(&format!("{}: {}; {}", run.name, run.status.name(), jobs.remarks(run).join("; ")))
        });
    }
    ensure!(
        first.status == Status::Ok,
        "{}",
        first.error.as_deref().unwrap_or("the run is not over; the gateway will go on with it")
    );
    Ok(())
}

fn manage(jobs: &Jobs, action: Action, json: bool) -> Result<()> {
    let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let (verb, job) = match action {
        Action::Create { when, task, mut fields } => {
            // With a trigger, a lone argument is the prompt.
            let is_prompt = task.is_none() && fields.prompt.is_none() && fields.has_trigger();
            let is_prompt = is_prompt && when.as_ref().is_some_and(|when| !jobs.is_schedule(when));
            let (when, task) = if is_prompt { (None, when) } else { (when, task) };
            (fields.schedule, fields.prompt) =
                (fields.schedule.take().or(when), fields.prompt.take().or(task));
            let blank = Job::default();
            ("Created", jobs.edited(&blank, &fields.edit(&blank), &cwd).and_then(|job| jobs.create(job)))
        }
        Action::Edit { job, fields } => {
            let old = jobs.find(&job).map_err(Error::msg)?;
            let new = jobs.edited(&old, &fields.edit(&old), &cwd);
            ("Changed", new.and_then(|new| jobs.replace(&old, &new).map(|()| new)))
        }
        Action::Show { job } => ("The", jobs.find(&job)),
        Action::Pause { job } => ("Paused", jobs.pause(&job, "you paused it")),
        Action::Resume { job } => ("Resumed", jobs.resume(&job)),
        Action::Remove { job } => {
            let name = jobs.remove(&job).map_err(Error::msg)?;
            return if json {
                output::json(&serde_json::json!({ "removed": name }))
            } else {
                Ok(output::print(format!("Removed {name}."))?)
            };
        }
        Action::List { all } => return list(jobs, all, json),
        Action::Runs { job, limit } => return history(jobs, job, limit, json),
        Action::Status | Action::Run { .. } | Action::Tick => {
            let summary = jobs.summary().map_err(Error::msg)?;
            return if json { output::json(&summary) } else { Ok(output::print(summary.to_string())?) };
        }
    };
    let overview = job.and_then(|job| jobs.overview(&job)).map_err(Error::msg)?;
    let Overview { job, next_ms, state, .. } = &overview;
    let for_an_agent = [
        ("--model", job.model.is_some()),
        ("--provider", job.provider.is_some()),
        ("--toolsets", !job.enabled_toolsets.is_empty()),
        ("--skill", !job.skills.is_empty()),
        ("--memory", job.memory.is_some()),
    ];
    for (flag, _) in for_an_agent.into_iter().filter(|(_, is_set)| *is_set && job.no_agent) {
        output::warning(&format!("{flag} has no effect while the job has no agent"));
    }
    if job.workflow.is_some() && !job.skills.is_empty() {
        output::warning("--skill has no effect while the job runs a workflow");
    }
    if json {
        return output::json(&jobs.as_json(&overview));
    }
    output::print(format!("{verb} job {} ({state})\n{}", job.id, job.describe()))?;
    next_ms.iter().try_for_each(|at| output::print(format!("Next: {}", local(*at, jobs.zone()))))?;
    job.paused_reason.iter().try_for_each(|reason| output::print(format!("Not running, as {reason}")))?;
    if job.is_active() && !jobs.is_served() {
        output::note("Nothing runs jobs now; start `talaria gateway run`.");
    }
    Ok(())
}

fn warn_of_broken(jobs: &Jobs) -> Result<Vec<Job>> {
    let listing = jobs.list().map_err(Error::msg)?;
    listing.broken.iter().for_each(|broken| output::warning(&broken.problem));
    Ok(listing.jobs)
}

fn list(jobs: &Jobs, all: bool, json: bool) -> Result<()> {
    let overviews = warn_of_broken(jobs)?.iter().map(|job| jobs.overview(job)).collect::<Result<Vec<_>, _>>();
    let mut overviews = overviews.map_err(Error::msg)?;
    overviews.retain(|overview| all || overview.state != "completed");
    if json {
        return output::json(&overviews.iter().map(|overview| jobs.as_json(overview)).collect::<Vec<_>>());
    } else if overviews.is_empty() {
        return Ok(output::print("No jobs. Make one with `talaria cron create`, or ask in a chat.")?);
    }
    let row = |Overview { job, state, next_ms, last, undelivered, .. }: &Overview| {
        let last = last.as_ref().map_or("", |run| run.status.name());
        [
            job.id.clone(),
            preview(&job.name, 30),
            preview(&job.when(), 40),
            job.strategy().to_owned(),
            preview(job.target(), 30),
            (*state).to_owned(),
            next_ms.first().map(|at| local(*at, jobs.zone())).unwrap_or_default(),
            undelivered.as_ref().map_or(last.to_owned(), |why| format!("{last}, {}", preview(why, 80))),
        ]
    };
    Ok(output::table(
        ["ID", "NAME", "WHEN", "RUNS", "TO", "STATE", "NEXT", "LAST"],
        overviews.iter().map(row),
    )?)
}

fn history(jobs: &Jobs, name: Option<String>, limit: u32, json: bool) -> Result<()> {
    let id = match name.as_deref().map(|name| (name, jobs.find(name))) {
        None => None,
        Some((_, Ok(job))) => Some(job.id),
        // A job that has been removed still has its runs.
        Some((name, Err(unknown))) => {
            let is_its = |run: &Run| run.job == name || run.name.to_lowercase() == name.to_lowercase();
            let Some(run) = jobs.runs(None, 10_000).map_err(Error::msg)?.into_iter().find(is_its) else {
                bail!(unknown)
            };
            Some(run.job)
        }
    };
    let runs = jobs.runs(id.as_deref(), limit).map_err(Error::msg)?;
    if runs.is_empty() && !json { Ok(output::print("No runs yet.")?) } else { print_runs(jobs, &runs, json) }
}

fn print_runs(jobs: &Jobs, runs: &[Run], json: bool) -> Result<()> {
    if json {
        let with_remarks = |run: &Run| {
            let mut fields = serde_json::json!(run);
            fields["remarks"] = jobs.remarks(run).into();
            fields
        };
        return output::json(&runs.iter().map(with_remarks).collect::<Vec<_>>());
    }
    let row = |run: &Run| {
        let session = run.session.iter().map(|id| format!("session {id}"));
        let remarks: Vec<String> = jobs.remarks(run).into_iter().chain(session).collect();
        [
            local(run.due_at_ms, jobs.zone()),
            preview(&run.name, 30),
            run.status.name().to_owned(),
            remarks.join("; "),
        ]
    };
    Ok(output::table(["DUE", "JOB", "STATUS", "REMARKS"], runs.iter().map(row))?)
}
