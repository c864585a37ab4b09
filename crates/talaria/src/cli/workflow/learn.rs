//! `talaria workflow learn`: gathers the runs, has a proposal proved, and asks the owner.

use anyhow::{Error, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use talaria_automation::{Job, Jobs, Status};
use talaria_core::Timeline;
use talaria_protocol::text::preview;
use talaria_protocol::{Entry, Journal, ModelChoice, SessionInfo, Task};
use talaria_workflows::learn::{Evidence, Learner, Learnt, Recorder, Recording};
use talaria_workflows::{Known, Library};

use super::Choice;
use super::proposal::{Proposal, open_jobs};
use crate::cli::{ask, output, progress, single};
use crate::config::Loaded;
use crate::wiring;

/// Of a job's runs, so many are searched, and so many of those that woke the agent are read.
const SEARCHED: (u32, usize) = (500, 20);

#[derive(clap::Args)]
pub struct Args {
    /// A job, or sessions in which the agent did the same task
    #[arg(value_name = "JOB_OR_SESSION", required = true)]
    sources: Vec<String>,
    /// What to call the workflow
    #[arg(long)]
    name: Option<String>,
    /// Save a proposal that passes without asking
    #[arg(short, long)]
    yes: bool,
    /// Have the job run the workflow from now on, without asking
    #[arg(long)]
    switch: bool,
    #[command(flatten)]
    model: Choice,
}

pub async fn run(
    loaded: &Loaded,
    library: &Library,
    Args { sources, name, yes, switch, model }: Args,
) -> Result<()> {
    let proposal = propose(loaded, library, &sources, name, model.into(), switch).await?;
    output::print(proposal.text.trim_end())?;
    account_for(&proposal);

    let path = proposal.path(library);
    let (place, store) = (path.display(), wiring::store(&loaded.home)?);
    if !(yes || ask::is_possible()) {
        proposal.keep(&store)?;
        bail!(
            "nothing was saved, as nobody can be asked; accept it in the Inbox of `talaria dashboard`, \
             put the file in {place}, or add --yes"
        );
    }
    ensure!(yes || output::agrees(&format!("Save it as {place}?"), false)?, "nothing was saved");
    proposal.save(&loaded.home, library)?;
    proposal.discard(&store)?;
    output::note(&format!("Saved {place}."));
    offer_switch(loaded, &proposal, switch, !yes)
}

/// Has a model write a workflow that makes the calls of these runs, and saves nothing.
pub async fn propose(
    loaded: &Loaded,
    library: &Library,
    sources: &[String],
    name: Option<String>,
    mut choice: ModelChoice,
    needs_job: bool,
) -> Result<Proposal> {
    let kit = wiring::kit(loaded)?;
    let (job, runs) = gather(&open_jobs(loaded)?, &*kit.models.store()?, sources)?;
    ensure!(job.is_some() || !needs_job, "--switch is for a job, or for sessions that are one job's runs");
    if let Some(name) = &name {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        ensure!(
            !name.is_empty() && name.chars().all(is_plain),
            "--name takes small letters, digits, `-` and `_`"
        );
        ensure!(library.find(name).is_err(), "there is a workflow `{name}` already; choose another --name");
    }
    let tokens = runs.iter().map(|run| run.tokens).sum::<u64>() / runs.len().max(1) as u64;
    choice.local_only |= runs.iter().any(|run| run.local_only);
    let evidence = Evidence::of(runs).map_err(Error::msg)?;
    let (shown, withheld) = (evidence.shown.len(), evidence.withheld.len());
    output::note(&format!(
        "Runs that differ: {shown} to show to the model, and {withheld} to withhold from it."
    ));

    let (watch, tools) = (progress::watcher(), kit.toolsets.select(Some(&["all".to_owned()])));
    let learner = Learner {
        model: &*single::chosen(loaded, &choice, Task::Workflow, &watch).await?,
        watch: &watch,
        known: Known { tools: &tools.known(), may_have: &|tool| tools.may_have(tool), library },
        zone: loaded.config.time_zone()?,
        name,
        rejected: &|findings| {
            output::note("A proposal was rejected:");
            findings.iter().for_each(|finding| output::note(&format!("  {}", preview(finding, 400))));
        },
    };
    let Learnt { name, text, writes_prose, reworded } = learner.learn(&evidence).await.map_err(Error::msg)?;
    Ok(Proposal {
        name,
        text,
        at_ms: Timestamp::now().as_millisecond(),
        job: job.map(|job| (job.id, job.name)),
        runs: evidence.all().count(),
        withheld,
        calls: evidence.all().map(|run| run.calls.len()).sum(),
        tokens,
        writes_prose,
        reworded,
        outside: evidence.shown.iter().find_map(|run| run.outside.clone()),
    })
}

/// What the replay has proved, and what it has not.
fn account_for(learnt: &Proposal) {
    let Proposal { runs, withheld, calls, tokens, .. } = *learnt;
    output::note(&format!(
        "\nIt made the recorded calls: {calls} in {runs} runs, of which {withheld} withheld."
    ));
    output::note(&match learnt.writes_prose {
        true => format!(
            "One step has a model write prose, which no replay can check. The agent took {tokens} tokens a run."
        ),
        false => format!("It needs no model, where the agent took {tokens} tokens a run."),
    });
    if let Some((old, new)) = &learnt.reworded {
        output::note(&format!(
            "The agent said: {}\nThis would say: {}",
            preview(old, 400),
            preview(new, 400)
        ));
    }
    if withheld == 0 {
        output::warning(
            "no run with other inputs could be withheld, so it may hold constants where logic belongs",
        );
    }
    if let Some(source) = &learnt.outside {
        let source = preview(source, 100);
        output::warning(&format!(
            "the model has read outside text, from {source}; read every line of the file"
        ));
    }
}

fn offer_switch(loaded: &Loaded, proposal: &Proposal, switch: bool, may_ask: bool) -> Result<()> {
    let Proposal { job: Some((id, job)), name, .. } = proposal else { return Ok(()) };
    let question = format!("Have the job `{job}` run it from now on?");
    if !(switch || (may_ask && output::agrees(&question, false)?)) {
        output::note(&format!("To switch the job over: talaria cron edit {id} --workflow {name}"));
        return Ok(());
    }
    proposal.switch_job(loaded)?;
    output::note(&format!("The job `{job}` runs it now. To go back: talaria cron edit {id} --workflow ''"));
    Ok(())
}

/// The runs, oldest first, and the job whose they all are.
fn gather(jobs: &Jobs, journal: &dyn Journal, sources: &[String]) -> Result<(Option<Job>, Vec<Recording>)> {
    let of_job = |run: &talaria_automation::Run| -> Result<Option<Recording>> {
        let Some(session) = run.session.as_ref().and_then(|id| journal.find(id).ok()) else {
            return Ok(None);
        };
        let brought = Some(jobs.brought_by(run).map_err(Error::msg)?);
        Ok(recordings(journal, &session)?.into_iter().next().map(|first| Recording { brought, ..first }))
    };
    if let [only] = sources
        && let Ok(job) = jobs.find(only)
    {
        let all = jobs.runs(Some(&job.id), SEARCHED.0).map_err(Error::msg)?;
        let woken =
            all.iter().filter(|run| run.status == Status::Ok && run.session.is_some()).take(SEARCHED.1);
        let mut runs: Vec<Recording> =
            woken.filter_map(|run| of_job(run).transpose()).collect::<Result<_>>()?;
        let Some(prompt) = runs.first().map(|latest| latest.request.clone()) else {
            bail!(
                "the job `{}` has no recent run in which its agent called tools and was refused none",
                job.name
            )
        };
        runs.retain(|run| run.request == prompt);
        runs.reverse();
        let count = runs.len();
        let runs = Evidence::usual(runs);
        if runs.len() < count {
            output::note(&format!(
                "{} of {count} runs went another way, and are left out.",
                count - runs.len()
            ));
        }
        return Ok((Some(job), runs));
    }

    let (mut runs, mut owners) = (Vec::new(), Vec::new());
    let history = jobs.runs(None, 10_000).map_err(Error::msg)?;
    for name in sources {
        let session =
            journal.find(name).map_err(|error| anyhow!("no job is called `{name}`, and {error}"))?;
        let run = history.iter().find(|run| run.session.as_ref() == Some(&session.id));
        let turns = match run {
            Some(run) => of_job(run)?.into_iter().collect(),
            None => recordings(journal, &session)?,
        };
        let Some(last) = turns.last().cloned() else {
            bail!(
                "the session {} has no turn in which the agent called tools, was refused none, and answered",
                session.id
            )
        };
        output::note(&format!("Learning from: {}", preview(&last.request, 100)));
        runs.extend(turns.into_iter().filter(|turn| turn.is_like(&last)));
        owners.push(run.map(|run| run.job.as_str()));
    }
    runs.sort_by_key(|run| run.at_ms);
    owners.dedup();
    let job = if let [Some(id)] = owners[..] { jobs.find(id).ok() } else { None };
    Ok((job, runs))
}

/// A turn that was undone is nothing to learn from.
fn recordings(journal: &dyn Journal, session: &SessionInfo) -> Result<Vec<Recording>> {
    let (timeline, mut recorder) = (Timeline::read(journal, &session.id)?, Recorder::new(session));
    journal.replay(&session.id, &mut |record| {
        if timeline.keeps(record.seq) || matches!(record.entry, Entry::Setup(_) | Entry::Marked { .. }) {
            recorder.add(record);
        }
    })?;
    Ok(recorder.finish())
}
