//! `talaria gateway`.

mod setup;

use std::process::ExitCode;

use anyhow::Result;

use super::service;
use crate::daemon;
use crate::home::{Home, Root};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Serve the chat platforms and run the jobs, until stopped
    Run {
        /// Stop a gateway that already serves this home, and take over
        #[arg(long)]
        replace: bool,
    },
    /// Connect a platform, and check its credentials. Outside a terminal, it only checks
    Setup {
        /// Its id, such as wecom or telegram
        platform: Option<String>,
    },
    #[command(flatten)]
    Service(service::Action),
}

pub async fn run(root: &Root, home: &Home, Args { action }: Args) -> Result<ExitCode> {
    match action.unwrap_or(Action::Run { replace: false }) {
        Action::Run { replace } => daemon::run(root, home, replace).await.map(|()| ExitCode::SUCCESS),
        Action::Setup { platform } => setup::run(home, platform.as_deref()).await.map(|()| ExitCode::SUCCESS),
        Action::Service(action) => service::run(root, home, action),
    }
}
