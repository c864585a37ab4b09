//! `talaria batch`: a front door that gives each prompt of a file a session, and writes its trajectory.
//!
//! A session's id is made from its run and prompt, so after a kill it is that session which goes on.

mod dataset;
mod folder;
mod options;
mod session;
mod trajectory;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use talaria_core::{Agent, Door, UnknownToolset};
use talaria_protocol::{EndReason, Ending, ModelChoice, Role, ToolSpec};

use super::{output, progress};
use crate::home::Home;
use crate::{backend, wiring};
use dataset::{Dataset, Prompt};
use folder::Folder;
pub use options::Args;
use trajectory::Recorder;

const DOOR: &str = "batch";
/// A sample must neither show what the owner has told the agent, nor change it, nor reach anyone.
const WITHHELD: [&str; 7] =
    ["memory", "session_search", "precedents", "skill_manage", "messaging", "cronjob", "clarify"];
/// After so many prompts in a row have met an outage or a cap, the rest would too.
const MAX_SETBACKS: usize = 10;
const MAX_WARNINGS: usize = 20;

struct Batch<'a> {
    args: &'a Args,
    agent: Arc<Agent>,
    door: Door,
    /// Whether the tools work on another machine, whose folders cannot be looked at.
    is_far: bool,
    offered: Vec<ToolSpec>,
    model: String,
    folder: Folder,
    bar: ProgressBar,
    /// Each is shown once.
    warnings: RefCell<HashSet<String>>,
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let (began, mut loaded) = (Instant::now(), super::config::load_aloud(home)?);
    args.idle_flags().into_iter().for_each(output::warning);
    ensure!(
        !(loaded.config.cluster.places(DOOR) && args.adjusts_the_model()),
        "`cluster.agents` places the prompts on workers, whose own configs say how to reach and tune a model; \
         of the flags for that, give only --model and --provider"
    );
    args.adjust(&mut loaded.config);
    let (total, bad_lines) = survey(&args)?;
    let agent = wiring::agent(&loaded, wiring::kit(&loaded)?)?;
    for name in args.toolsets.iter().flatten() {
        match agent.toolsets.check(name) {
            Err(slip @ UnknownToolset::Misspelt { .. }) => return Err(slip.into()),
            outcome => outcome.err().into_iter().for_each(|absent| output::warning(&absent.to_string())),
        }
    }
    let door = door(&args, backend::workspace(&loaded.config.terminal)?)?;
    // It is held for the whole run, and shows a slip before any prompt fails on it.
    let model = agent.models.open_for(&door.source, &door.source, &door.model, &progress::watcher()).await?;
    let batch = Batch {
        args: &args,
        offered: agent.toolsets.select_without(door.toolsets.as_deref(), &door.withheld).known(),
        model: model.info().name.clone(),
        is_far: loaded.config.terminal.far_workspace().is_some(),
        folder: Folder::open(&args.run_name, args.resume)?,
        bar: bar(total),
        warnings: RefCell::default(),
        agent,
        door,
    };
    let worked = batch.work().await;
    batch.bar.finish_and_clear();
    let (done, statistics) = (worked?, batch.folder.merge()?);
    let summary = json!({
        "run_name": args.run_name,
        "distribution": "default",
        "total_prompts": total,
        "total_batches": total.div_ceil(args.batch_size.get()),
        "batch_size": args.batch_size,
        "model": batch.model,
        "completed_at": trajectory::timestamp(),
        "duration_seconds": (began.elapsed().as_secs_f64() * 100.0).round() / 100.0,
        "tool_statistics": statistics.of_tools(),
        "reasoning_statistics": statistics.of_reasoning(),
    });
    batch.folder.write_json("statistics.json", &summary)?;
    let merged = batch.folder.path.join("trajectories.jsonl");
    output::print(format!(
        "{done} of {total} prompts are done; {} has {} records",
        merged.display(),
        statistics.records
    ))?;
    if done < total {
        output::error(&format!(
            "prompts that are not done: {}; add --resume to try them again",
            total - done
        ));
    }
    if bad_lines > 0 {
        output::error(&format!("lines that were passed over: {bad_lines}; mend them, and add --resume"));
    }
    Ok(if done == total && bad_lines == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reports the bad lines, and counts the prompts and them.
fn survey(args: &Args) -> Result<(usize, usize)> {
    let (mut total, mut bad_lines, mut names_an_image) = (0, 0, false);
    for line in Dataset::open(&args.dataset_file)? {
        match line? {
            (_, Ok(prompt)) => (total, names_an_image) = (total + 1, names_an_image || prompt.names_an_image),
            (number, Err(cause)) => {
                bad_lines += 1;
                output::warning(&format!("line {number} is passed over: {cause}"));
            }
        }
        if args.max_samples.is_some_and(|most| total == most.get()) {
            break;
        }
    }
    if names_an_image {
        output::warning(
            "\"image\" and \"docker_image\" have no effect; `terminal.docker_image` sets one for all prompts",
        );
    }
    ensure!(
        total > 0,
        "{} holds no prompt; each line needs {{\"prompt\": \"…\"}}",
        args.dataset_file.display()
    );
    Ok((total, bad_lines))
}

fn door(args: &Args, workspace: PathBuf) -> Result<Door> {
    let mut door = Door {
        source: format!("{DOOR}:{}", args.run_name),
        model: ModelChoice {
            provider: args.provider.clone(),
            model: args.model.clone(),
            ..Default::default()
        },
        toolsets: args.toolsets.clone(),
        withheld: WITHHELD.map(str::to_owned).into(),
        role: Role {
            prompt: args.ephemeral_system_prompt.clone(),
            memory: Some(DOOR.to_owned()),
            ..Role::default()
        },
        max_turns: Some(args.max_turns),
        replay_after: 0,
        carry_on: true,
        background: true,
        ..args.terms.door(workspace)?
    };
    DOOR.clone_into(&mut door.origin.door);
    Ok(door)
}

fn bar(total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} prompts{msg}, {eta} left");
    ProgressBar::new(total as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

impl Batch<'_> {
    /// Runs the prompts that are not done, and says how many are done by then.
    async fn work(&self) -> Result<usize> {
        let (finished, mut keys) = (self.folder.recover()?, self.folder.keys());
        let total = self.bar.length().map_or(0, |total| total as usize);
        let lines = Dataset::open(&self.args.dataset_file)?.filter_map(|line| match line {
            Ok((number, prompt)) => Some(Ok((number, prompt.ok()?))),
            Err(error) => Some(Err(error)),
        });
        let outcomes = futures_util::stream::iter(lines.take(total).enumerate()).map(|(index, line)| {
            let line = line.map(|(number, prompt)| (keys.of(&prompt.text), number, prompt));
            let finished = &finished;
            async move {
                let (key, number, prompt) = line?;
                if finished.contains(&key) {
                    self.bar.reset_eta();
                    return Ok(None);
                }
                anyhow::Ok(self.take(key.session(), index, prompt).await?.map(|ending| (number, ending)))
            }
        });
        let mut outcomes = outcomes.buffer_unordered(self.args.num_workers.get().into());
        let (mut done, mut failures, mut setbacks) = (0, 0, 0);
        self.bar.tick();
        while let Some(outcome) = outcomes.next().await {
            self.bar.inc(1);
            let Some((number, ending)) = outcome? else {
                (done, setbacks) = (done + 1, 0);
                continue;
            };
            failures += 1;
            setbacks += usize::from(ending.outage || ending.reason == EndReason::Budget);
            self.bar.set_message(format!(", {failures} failed"));
            self.bar.suspend(|| {
                output::warning(&format!("the prompt on line {number} failed: {}", ending.message))
            });
            if setbacks == MAX_SETBACKS {
                self.bar.suspend(|| {
                    output::error(&format!("stopped, since {MAX_SETBACKS} prompts in a row failed"))
                });
                break;
            }
        }
        Ok(done)
    }

    /// Runs a prompt and writes its record. Gives its ending if there is none to write.
    async fn take(&self, id: String, index: usize, prompt: Prompt) -> Result<Option<Ending>> {
        let workspace = match self.workspace(prompt.cwd.as_deref()) {
            Ok(workspace) => workspace,
            Err(cause) => return Ok(Some(Ending::new(EndReason::Failed, cause))),
        };
        let door = Door { id: Some(id.clone()), workspace, ..self.door.clone() };
        let ending = session::finish(&self.agent, door, prompt.text, &|text| self.warn(text)).await;
        if !session::is_final(&ending) {
            return Ok(Some(ending));
        }
        let (mask, batch) = (self.agent.rule_book.mask(), index / self.args.batch_size);
        let recorder = Recorder {
            journal: &*self.agent.journal,
            mask: &mask,
            offered: &self.offered,
            model: &self.model,
        };
        self.folder.append(batch, &recorder.record(&id, index, batch, ending.reason)?).map(|()| None)
    }

    /// A workspace is writable, so a dataset cannot choose one outside the current folder.
    fn workspace(&self, cwd: Option<&Path>) -> Result<PathBuf, String> {
        let here = &self.door.workspace;
        let Some(cwd) = cwd else { return Ok(here.clone()) };
        if self.is_far {
            return Ok(here.join(cwd));
        }
        let inside =
            here.join(cwd).canonicalize().ok().filter(|path| path.is_dir() && path.starts_with(here));
        inside.ok_or_else(|| {
            format!("its \"cwd\", {}, is not a folder within {}", cwd.display(), here.display())
        })
    }

    fn warn(&self, text: String) {
        let mut shown = self.warnings.borrow_mut();
        if shown.len() < MAX_WARNINGS && shown.insert(text.clone()) {
            self.bar.suspend(|| output::warning(&text));
        }
    }
}
