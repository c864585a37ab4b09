//! `talaria workflow`: runs, shows, checks and learns workflows.

mod follow;
mod learn;
mod look;
pub mod proposal;
mod question;
pub mod runs;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow, ensure};
use serde_json::{Map, Value, json};
use talaria_core::{Toolbox, Toolsets};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Call, ModelChoice};
use talaria_workflows::{Library, TOOL, Workflow};

use super::config::load_aloud;
use crate::home::Home;
pub use learn::propose;
pub use runs::go_on_after_answer;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workflows
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a workflow's inputs, and draw its steps
    Show {
        #[arg(value_name = "NAME_OR_FILE")]
        workflow: String,
    },
    /// Find cycles, bad references and unknown tools
    Check {
        /// [default: all that are saved]
        #[arg(value_name = "NAME_OR_FILE")]
        workflows: Vec<String>,
    },
    /// Run a workflow in this folder, and print its output
    Run {
        #[arg(value_name = "NAME_OR_FILE")]
        workflow: String,
        /// May be repeated
        #[arg(short, long = "input", value_name = "NAME=VALUE", value_parser = input)]
        inputs: Vec<(String, Value)>,
        /// List what each step would do, and what the rules would say; nothing is run
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        model: Choice,
        #[command(flatten)]
        manner: runs::Manner,
    },
    /// List the runs that are not over, and the latest others
    Runs {
        #[arg(long, default_value_t = 20)]
        limit: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Go on with a run that was cut short, or waits for an answer
    Resume {
        /// Its id [default: the latest such run]
        run: Option<String>,
        #[command(flatten)]
        manner: runs::Manner,
    },
    /// Turn what the agent did in a job or in sessions into a workflow
    Learn(learn::Args),
}

#[derive(clap::Args)]
struct Choice {
    /// The model, where one is needed
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// The provider's id
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// Never let a cloud model see any of it
    #[arg(long)]
    local_only: bool,
}

impl From<Choice> for ModelChoice {
    fn from(Choice { model, provider, local_only }: Choice) -> Self {
        Self { provider, model, local_only, ..ModelChoice::default() }
    }
}

pub async fn run(home: &Home, Args { action }: Args) -> Result<ExitCode> {
    let loaded = load_aloud(home)?;
    let library = crate::features::workflows::open(&loaded);
    match action.unwrap_or(Action::List { json: false }) {
        Action::List { json } => look::list(&library, json)?,
        Action::Show { workflow } => look::show(&Source::find(&library, &workflow)?)?,
        Action::Check { workflows } => look::check(&loaded, &library, &workflows)?,
        Action::Run { workflow, inputs, dry_run, model, manner } => {
            let source = Source::find(&library, &workflow)?;
            let (workflow, inputs) = (source.parse()?, Map::from_iter(inputs));
            workflow.bind(inputs.clone()).map_err(Error::msg)?;
            match dry_run {
                true => look::dry_run(&loaded, &library, &source, inputs, &manner)?,
                false => {
                    return runs::start(&loaded, &workflow.name, source.call(inputs), model.into(), manner)
                        .await;
                }
            }
        }
        Action::Runs { limit, json } => runs::list(&loaded, limit, json)?,
        Action::Resume { run, manner } => return runs::resume(&loaded, run.as_deref(), manner).await,
        Action::Learn(args) => learn::run(&loaded, &library, args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The value stays text, which the workflow reads as the type that it declares.
pub fn input(pair: &str) -> Result<(String, Value), String> {
    match pair.split_once(['=', '＝']) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.into())),
        _ => Err("write it as NAME=VALUE".to_owned()),
    }
}

/// A workflow as the command line names it.
struct Source {
    /// Its name, if it is a saved one.
    saved: Option<String>,
    /// For messages.
    place: String,
    text: String,
}

impl Source {
    fn find(library: &Library, name: &str) -> Result<Self> {
        let lower = name.to_lowercase();
        if name.contains('/') || lower.ends_with(".yaml") || lower.ends_with(".yml") {
            let path = expand_tilde(name);
            ensure!(
                path.exists(),
                "there is no file {name}; `talaria workflow list` shows the saved workflows"
            );
            let text = talaria_workflows::read(&path).map_err(|cause| anyhow!("{name}: {cause}"))?;
            return Ok(Self { saved: None, place: name.to_owned(), text });
        }
        library.find(name).map(|saved| Self::of(&saved)).map_err(Error::msg)
    }

    fn of(saved: &talaria_workflows::Saved) -> Self {
        let place = saved
            .path
            .as_ref()
            .map_or(format!("{} (built in)", saved.name), |path| path.display().to_string());
        Self { saved: Some(saved.name.clone()), place, text: saved.text.clone() }
    }

    fn parse(&self) -> Result<Workflow> {
        let mut workflow = Workflow::parse(&self.text)
            .map_err(|problems| anyhow!("{}", self.lines(&problems).join("\n")))?;
        if workflow.name.is_empty() {
            let stem =
                || Path::new(&self.place).file_stem().unwrap_or_default().to_string_lossy().into_owned();
            workflow.name = self.saved.clone().unwrap_or_else(stem);
        }
        Ok(workflow)
    }

    /// As compilers write them, so that an editor can jump there.
    fn lines(&self, problems: &[talaria_workflows::Problem]) -> Vec<String> {
        problems
            .iter()
            .map(|problem| format!("{}:{}: {}", self.place, problem.line, problem.message))
            .collect()
    }

    fn call(self, inputs: Map<String, Value>) -> Call {
        match self.saved {
            Some(name) => talaria_workflows::call(&name, inputs),
            None => Call { tool: TOOL.to_owned(), arguments: json!({ "plan": self.text, "inputs": inputs }) },
        }
    }
}

/// To run a workflow by hand is to ask for the tool that runs it.
fn chosen(toolsets: &Toolsets) -> Vec<String> {
    toolsets.default.iter().cloned().chain([TOOL.to_owned()]).collect()
}

pub fn toolbox(toolsets: &Toolsets) -> Toolbox {
    toolsets.select(Some(&chosen(toolsets)))
}
