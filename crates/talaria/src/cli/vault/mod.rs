//! `talaria vault`: the vault for people and scripts, under the rules that bind the agent.

mod init;
mod read;
mod sync;
mod writing;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Subcommand;
use talaria_vault::Vault;

use super::config::load_aloud;
use crate::config::Loaded;
use crate::features;
use crate::home::Home;
use crate::models::ConfiguredModels;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Connect an Obsidian vault and index it; nothing in it is moved or written
    Init {
        /// The vault's folder
        path: PathBuf,
    },
    /// Find passages
    Search(read::SearchArgs),
    /// Print a note, or a heading or block of it
    Read(read::ReadArgs),
    /// Commit, pull, rebase and push; a conflict keeps both sides
    Sync,
    #[command(flatten)]
    Writing(writing::Action),
}

pub async fn run(home: &Home, Args { verb }: Args) -> Result<ExitCode> {
    match verb {
        Verb::Init { path } => init::run(home, &path).await,
        Verb::Search(args) => read::search(&load_aloud(home)?, args).await,
        Verb::Sync => sync::run(&load_aloud(home)?).await,
        Verb::Read(args) => read::read(&load_aloud(home)?, args).await,
        Verb::Writing(action) => {
            let loaded = load_aloud(home)?;
            return writing::run(&loaded, connected(&loaded)?, action).await;
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn connected(loaded: &Loaded) -> Result<Arc<Vault>> {
    features::vault::open(loaded, &ConfiguredModels::new(&loaded.home, loaded))
        .context("no vault is connected; run `talaria vault init PATH`")
}
