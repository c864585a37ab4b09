//! `talaria undo`. It needs no model.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use talaria_core::{Travel, Undo, latest_by_hand};
use talaria_protocol::{Entry, Journal, Origin, Record, SessionInfo, Trust};
use talaria_server::now_ms;
use talaria_store::{Reach, SnapshotStore};

use super::output;
use crate::config::{self, Config, Loaded};
use crate::home::Home;
use crate::{backend, wiring};

#[derive(clap::Args)]
pub struct Args {
    /// How many turns to take back
    #[arg(value_name = "N", default_value = "1", conflicts_with = "redo")]
    turns: NonZeroUsize,
    /// The session [default: the latest of this folder]
    #[arg(short = 'r', long, visible_alias = "resume", value_name = "ID_OR_TITLE")]
    session: Option<String>,
    /// Put back what the last undo took
    #[arg(long)]
    redo: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let store = wiring::store(home)?;
    // A broken config may be the very thing to undo.
    let loaded = config::load(home).unwrap_or_else(|error| {
        output::warning(&error.to_string());
        Loaded { home: home.clone(), ..Loaded::default() }
    });
    // What was learnt is in the home, whichever machine the tools work on.
    let here = Config { terminal: Default::default(), ..loaded.config.clone() };
    let knowledge = wiring::kit(&Loaded { config: here, ..loaded.clone() })?.knowledge;
    let config = loaded.config;
    let session = match &args.session {
        Some(name) => store.find(name)?,
        None => {
            let here = Some(backend::workspace(&config.terminal)?);
            let cure =
                "no session has worked in this folder; change to its folder, or name it with --session";
            latest_by_hand(&store, here, 1)?.pop().context(cure)?
        }
    };
    let _claim = store.claim(&session.id)?;
    let snapshots = SnapshotStore::new(&home.path, config.checkpoints, Reach::Everything);

    let undo = Undo::read(&store, &snapshots, &knowledge, &session)?;
    if finish(&store, &session, &undo).await? {
        output::note("That finished what a crash had cut short. Nothing more was done.");
        return Ok(());
    }
    let travel = if args.redo { Travel::Redo } else { Travel::Undo(args.turns) };
    let preview = undo.preview(travel).await?;
    output::note(&format!("Session {}", session.id));
    if !args.yes {
        output::markdown(&preview)?;
        ensure!(io::stdin().is_terminal(), "nothing was changed; add --yes to go ahead");
        ensure!(output::agrees("\nGo ahead?", false)?, "nothing was changed");
    }
    append(&store, &session, &undo, undo.begin(travel, &store, now_ms())?).await?;
    finish(&store, &session, &Undo::read(&store, &snapshots, &knowledge, &session)?).await.map(drop)
}

/// Returns whether there was anything to finish.
async fn finish(journal: &dyn Journal, session: &SessionInfo, undo: &Undo<'_>) -> Result<bool> {
    let Some(report) = undo.finish().await? else { return Ok(false) };
    append(journal, session, undo, vec![Entry::Restored]).await?;
    output::markdown(&report)?;
    Ok(true)
}

async fn append(
    journal: &dyn Journal,
    session: &SessionInfo,
    undo: &Undo<'_>,
    entries: Vec<Entry>,
) -> Result<()> {
    let origin = Origin { trust: Trust::Owner, door: "cli".to_owned(), source: None };
    let record = |(seq, entry)| Record { seq, at_ms: now_ms(), origin: origin.clone(), entry };
    journal.append(session, &(undo.last_entry() + 1..).zip(entries).map(record).collect::<Vec<_>>())?;
    Ok(journal.sync().await?)
}
