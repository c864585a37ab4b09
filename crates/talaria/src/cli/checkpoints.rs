//! `talaria checkpoints`.

use std::num::NonZero;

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
    /// Delete those that are too old, and then the oldest until the rest fit
    Prune {
        /// In place of `checkpoints.retention_days`; 0 is no limit
        #[arg(long, value_name = "DAYS")]
        retention_days: Option<u32>,
        /// In place of `checkpoints.max_total_size_mb`; 0 is no limit
        #[arg(long, value_name = "MB")]
        max_size_mb: Option<u64>,
    },
    /// Delete them all; changes to files can then no longer be undone
    Clear {
        /// Do not ask
        #[arg(short, long, short_alias = 'f', alias = "force")]
        yes: bool,
    },
}

pub fn run(home: &Home, Args { action }: Args) -> Result<()> {
    let mut settings = load_aloud(home)?.config.checkpoints;
    if let Some(Action::Prune { retention_days, max_size_mb }) = action {
        if let Some(days) = retention_days {
            settings.retention_days = NonZero::new(days).unwrap_or(NonZero::<u32>::MAX);
        }
        if let Some(size) = max_size_mb {
            settings.max_total_size_mb = NonZero::new(size).unwrap_or(NonZero::<u64>::MAX);
        }
        let turns = SnapshotStore::new(&home.path, settings, Default::default()).prune()?;
        return Ok(output::print(format!("Turns dropped: {turns}. The snapshots take {}.", size(home)))?);
    }
    if let Some(Action::Clear { yes }) = action {
        output::confirm("Delete every snapshot?", yes)?;
        let snapshots = SnapshotStore::new(&home.path, settings, Default::default());
        let sessions = wiring::store(home)?.list(&SessionFilter::default())?;
        sessions.iter().try_for_each(|session| snapshots.forget(&session.id))?;
        return Ok(output::print("The snapshots are deleted.")?);
    }
    let kept =
        if settings.auto_prune { format!(", for {} days", settings.retention_days) } else { String::new() };
    Ok(output::print(format!(
        "Snapshots are {}, and take {}. Up to {} MB are kept{kept}.",
        if settings.enabled { "on" } else { "off" },
        size(home),
        settings.max_total_size_mb
    ))?)
}

fn size(home: &Home) -> String {
    let files = home.path.join("snapshots").read_dir().into_iter().flatten().flatten();
    text::size(files.filter_map(|file| Some(file.metadata().ok()?.len())).sum())
}
