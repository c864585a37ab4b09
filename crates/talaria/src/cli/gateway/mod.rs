//! `talaria gateway`.

pub(super) mod setup;

use std::process::ExitCode;

use anyhow::Result;

use super::{output, service};
use crate::daemon;
use crate::home::Root;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Serve the chat platforms and run the jobs, until stopped
    Run(Run),
    /// Connect a platform, and check its credentials. Outside a terminal, it only checks
    Setup {
        /// Its id, such as wecom or telegram
        platform: Option<String>,
    },
    #[command(flatten)]
    Service(service::Action),
}

#[derive(clap::Args, Default)]
struct Run {
    /// Stop a gateway that already serves this home, and take over
    #[arg(long, visible_alias = "force")]
    replace: bool,
    /// Show the log here too; given twice, at DEBUG level
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Show nothing here but a fatal error
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
}

pub async fn run(root: &Root, profile: Option<&str>, Args { action }: Args) -> Result<ExitCode> {
    match action.unwrap_or(Action::Run(Run::default())) {
        Action::Run(Run { replace, verbose, quiet }) => {
            output::set_quiet(quiet);
            let outcome = daemon::run(root, &root.home(profile)?, replace, verbose).await;
            output::set_quiet(false);
            outcome?;
        }
        Action::Setup { platform } => setup::run(&root.home(profile)?, platform.as_deref()).await?,
        Action::Service(action) => return service::run(root, profile, action),
    }
    Ok(ExitCode::SUCCESS)
}
