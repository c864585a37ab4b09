//! `talaria skills`: look at skills, get them from elsewhere, and run their scripts.

mod built_in;
mod install;
mod look;
mod run;
mod share;
mod snapshot;
mod switch;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Error, Result, ensure};
use talaria_knowledge::skills::hub::{Fetched, Origin};
use talaria_knowledge::skills::{Catalogue, Skill, Skills, slug};

use super::{history, output};
use crate::config::{self, Loaded};
use crate::home::Home;
use crate::{features, models, rules};
pub use look::{source, status};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the skills, and name those that cannot be read
    List(look::List),
    /// Search your skills and your taps
    Search(look::Search),
    /// List the skills of your taps
    Browse,
    /// Show a skill and all that it would run, installed or not
    Inspect {
        /// A name, or anything that `install` takes
        source: String,
        /// Which skill, if the source holds several
        #[arg(long)]
        name: Option<String>,
    },
    /// Install a skill, after showing what it would run
    Install(install::Install),
    /// Fetch installed skills again, and show what would change
    Update(install::Update),
    /// Say which installed skills have changed at their source
    Check { name: Option<String> },
    /// Show what each installed skill would run, and fail if one differs from its pin
    Audit {
        name: Option<String>,
        /// Show every line of its text and scripts
        #[arg(long)]
        deep: bool,
    },
    /// Write down which skills are installed and from where, or install those of such a file
    Snapshot(snapshot::Args),
    /// Tick the skills that are offered
    Config,
    /// Switch all built-in skills off
    OptOut,
    /// Switch them on again
    OptIn,
    /// List your skills that stand in for a built-in one
    ListModified {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show how such a skill differs from the built-in one
    Diff { name: String },
    /// Go back to the built-in skill; yours goes to the archive
    Reset {
        name: String,
        /// Accepted for Hermes' sake: this is what a reset does
        #[arg(long, hide = true)]
        restore: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Move an installed skill to the archive
    Uninstall { name: String },
    /// Pack a skill, or push it to a repository as a new branch
    Publish(share::Publish),
    /// List, add or remove the repositories that are searched for skills
    Tap(share::Taps),
    /// Check skills against the standard, and their descriptions for trigger, boundary, inputs and output
    Lint {
        /// Names or folders; by default, the skills written in this home
        skills: Vec<String>,
    },
    /// Run a skill's script, in the sandbox and with the secrets that it has in a chat
    Run(run::Args),
    /// List the agent's changes to skills
    History {
        /// Only this skill
        name: Option<String>,
        /// Print JSON, with the text before and after each change
        #[arg(long)]
        json: bool,
    },
    /// Take back one of the agent's changes
    Revert {
        /// As `history` lists it
        id: u64,
    },
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let command = match args.command.unwrap_or_else(|| Command::List(look::List::default())) {
        Command::Run(args) if std::env::var_os(features::skills::FOLDERS_VARIABLE).is_some() => {
            return Err(run::within_a_command(home, args));
        }
        command => command,
    };
    let loaded = load(home)?;
    let shelf = Shelf { skills: features::skills::open(&loaded), loaded };
    match command {
        Command::List(args) => look::list(&shelf, args)?,
        Command::Search(args) => look::search(&shelf, args).await?,
        Command::Browse => look::browse(&shelf).await?,
        Command::Check { name } => install::check(&shelf, name).await?,
        Command::Inspect { source, name } => look::inspect(&shelf, &source, name.as_deref()).await?,
        Command::Install(args) => install::install(&shelf, args).await?,
        Command::Update(args) => install::update(&shelf, args).await?,
        Command::Audit { name, deep } => look::audit(&shelf, name.as_deref(), deep)?,
        Command::Snapshot(args) => snapshot::run(&shelf, args).await?,
        Command::Config => switch::choose(&shelf)?,
        Command::OptOut => switch::built_in(&shelf, false)?,
        Command::OptIn => switch::built_in(&shelf, true)?,
        Command::ListModified { json } => built_in::list_modified(&shelf, json)?,
        Command::Diff { name } => built_in::diff(&shelf, &name)?,
        Command::Reset { name, yes, .. } => built_in::reset(&shelf, &name, yes)?,
        Command::Uninstall { name } => install::uninstall(&shelf, &name)?,
        Command::Publish(args) => share::publish(&shelf, args).await?,
        Command::Tap(args) => share::taps(&shelf, args).await?,
        Command::Lint { skills } => look::lint(&shelf, &skills)?,
        Command::Run(args) => return run::run(&shelf, args).await,
        Command::History { name, json } => {
            let mut changes = shelf.skills.log().changes().map_err(Error::msg)?;
            changes.retain(|change| name.as_ref().is_none_or(|name| slug(name) == slug(&change.edit.skill)));
            history::list(changes, &shelf.loaded.config.time_zone()?, json)?;
        }
        Command::Revert { id } => history::revert(&shelf.skills.log(), id, false)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn load(home: &Home) -> Result<Loaded> {
    let loaded = config::load(home)?;
    output::keep_secret(rules::keys::mask(home, &loaded));
    loaded.warnings.iter().for_each(|warning| output::warning(warning));
    Ok(loaded)
}

/// A home's skills, with its config.
struct Shelf {
    skills: Skills,
    loaded: Loaded,
}

impl Shelf {
    /// Also one that is switched off.
    fn find<'a>(&self, catalogue: &'a Catalogue, name: &str) -> Result<&'a Skill> {
        catalogue.find(name).ok_or_else(|| Error::msg(self.skills.missing(catalogue, name, "")))
    }

    async fn fetch(&self, origin: &Origin) -> Result<Fetched> {
        origin.fetch(&models::http(&self.loaded.env)).await.map_err(Error::msg)
    }
}

/// Whether `--yes` was given or the person agrees.
fn agreed(question: &str, yes: bool) -> Result<bool> {
    ensure!(yes || io::stdin().is_terminal(), "nobody can be asked \"{question}\"; add --yes");
    Ok(yes || output::agrees(question, false)?)
}
