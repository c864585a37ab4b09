//! `talaria checkpoints`.

use anyhow::Result;
use talaria_protocol::{Journal, SessionFilter, text};
use talaria_store::SnapshotStore;

use super::config::load_aloud;
use super::output;
use crate::home::Home;
use crate::wiring;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show how much room they take, and how long they are kept
    #[command(alias = "list")]
    Status,
    /// Delete them all; changes to files can then no longer be undone
    Clear {
        /// Do not ask
        #[arg(short, long, short_alias = 'f', alias = "force")]
        yes: bool,
    },
}

pub fn run(home: &Home, Args { action }: Args) -> Result<()> {
    let settings = load_aloud(home)?.config.checkpoints;
    if let Some(Action::Clear { yes }) = action {
        output::confirm("Delete every snapshot?", yes)?;
        let snapshots = SnapshotStore::new(&home.path, settings, Default::default());
        let sessions = wiring::store(home)?.list(&SessionFilter::default())?;
        sessions.iter().try_for_each(|session| snapshots.forget(&session.id))?;
        return Ok(output::print("The snapshots are deleted.")?);
    }
    let files = home.path.join("snapshots").read_dir().into_iter().flatten().flatten();
    let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    let kept =
        if settings.auto_prune { format!(", for {} days", settings.retention_days) } else { String::new() };
    Ok(output::print(format!(
        "Snapshots are {}, and take {}. Up to {} MB are kept{kept}.",
        if settings.enabled { "on" } else { "off" },
        text::size(bytes),
        settings.max_total_size_mb
    ))?)
}
