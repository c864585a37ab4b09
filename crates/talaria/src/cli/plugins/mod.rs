//! `talaria plugins`, and the commands that plugins add to the command line.

mod environment;
mod install;
mod list;
mod run;
mod scaffold;
mod switch;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use talaria_core::Agent;
use talaria_plugins::Plugins;
use talaria_plugins::discovery::{self, Found};

use super::config::load_aloud;
use crate::config::{self, Loaded};
use crate::home::Home;
use crate::wiring;

pub use install::copy_folder;
pub use list::described;
pub use run::command_line;
pub use switch::turn;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the plugins, and what the enabled ones add
    #[command(alias = "ls")]
    List(list::Args),
    /// Install a plugin and its dependencies, from a folder, a git URL or PyPI
    Install(install::Args),
    /// Install a plugin again, from where it came
    Update { name: String },
    /// Let a plugin run: with your rights, unless it is narrowed
    Enable {
        name: String,
        #[command(flatten)]
        narrowing: switch::Narrowing,
    },
    /// Stop loading a plugin
    Disable { name: String },
    /// Delete a plugin and its dependencies
    #[command(alias = "rm", alias = "uninstall")]
    Remove {
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Write a new plugin to start from
    New { name: String },
    /// Run one tool of a plugin, with no model
    Call(run::Args),
}

pub async fn run(home: &Home, Args { action }: Args) -> Result<ExitCode> {
    let shelf = Shelf::of(load_aloud(home)?)?;
    match action.unwrap_or_else(|| Action::List(list::Args::default())) {
        Action::List(args) => list::run(&shelf, args).await?,
        Action::Install(args) => install::run(&shelf, args).await?,
        Action::Update { name } => install::update(&shelf, &name).await?,
        Action::Enable { name, narrowing } => switch::enable(&shelf, &name, narrowing).await?,
        Action::Disable { name } => switch::disable(&shelf, &name)?,
        Action::Remove { name, yes } => switch::remove(&shelf, &name, yes)?,
        Action::New { name } => scaffold::run(&shelf, &name)?,
        Action::Call(args) => return run::call(&shelf, args).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// A home's plugins, with the agent that keeps their logs and serves their calls.
struct Shelf {
    loaded: Loaded,
    plugins: Arc<Plugins>,
    agent: Arc<Agent>,
}

impl Shelf {
    fn of(loaded: Loaded) -> Result<Self> {
        let kit = wiring::kit(&loaded)?;
        let plugins = Arc::clone(&kit.plugins);
        Ok(Self { agent: wiring::agent(&loaded, kit)?, plugins, loaded })
    }

    /// As it is after a change to the config or the folders.
    fn reopened(&self) -> Result<Self> {
        Self::of(config::load(&self.loaded.home)?)
    }

    /// Among those that are found without Python, and the enabled names.
    fn find(&self, name: &str) -> Result<Found> {
        discovery::discover(self.plugins.setup()).named(name).cloned().with_context(|| missing(name))
    }

    /// With those of the owner's Python.
    async fn all(&self) -> discovery::Discovery {
        let mut all = discovery::discover(self.plugins.setup());
        for found in environment::entry_points(self.plugins.setup()).await {
            match all.found.iter_mut().find(|earlier| earlier.is_named(&found.name)) {
                Some(earlier) if earlier.source == discovery::Source::Python => *earlier = found,
                Some(_) => {}
                None => all.found.push(found),
            }
        }
        all
    }
}

fn missing(name: &str) -> String {
    format!("there is no plugin `{name}`; `talaria plugins list` shows them")
}
