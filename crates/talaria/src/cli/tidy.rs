//! `talaria sessions prune`, `archive`, `repair`, `stats` and `optimize`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use serde_json::json;
use talaria_core::{Archived, Pending, SUBAGENT};
use talaria_protocol::{Journal, SessionFilter, SessionInfo, text};
use talaria_store::{BACKUPS, DATABASE, Store, copy_database};

use super::output;
use super::resume::State;
use super::sieve::Sieve;
use super::transcript::{about, local_time};
use crate::config::Loaded;
use crate::home::Home;
use crate::{backup, shelf, wiring};

#[derive(clap::Args)]
pub struct Prune {
    #[command(flatten)]
    selection: Selection,
    /// Delete archived sessions too
    #[arg(long)]
    include_archived: bool,
}

#[derive(clap::Args)]
pub struct Repair {
    /// Only say whether it is damaged
    #[arg(long)]
    check_only: bool,
    /// Do not copy it to backups/ first
    #[arg(long)]
    no_backup: bool,
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    sieve: Sieve,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn prune(
    loaded: &Loaded,
    store: &Store,
    Prune { selection: Selection { mut sieve, dry_run, yes }, include_archived }: Prune,
    json: bool,
) -> Result<()> {
    if sieve == Sieve::default() {
        sieve.older_than = Some(loaded.config.sessions.retention_days.to_string());
    }
    let now = loaded.config.now()?;
    let waiting = Pending::all(store, now.timestamp().as_millisecond())?;
    let goes_with_parent = |info: &SessionInfo| {
        let parent = info.source.split_once(':').filter(|(kind, _)| *kind == SUBAGENT);
        parent.is_some_and(|(_, parent)| store.stored(parent).is_some())
    };
    let is_over = |info: &SessionInfo| {
        waiting.iter().all(|pending| pending.session != info.id)
            && State::of(store, &info.id).is_ok_and(|state| state == State::Finished)
            && !store.is_held(&info.id)
    };
    let archived = Archived::read(store)?;
    let is_spared =
        |info: &SessionInfo| goes_with_parent(info) || (archived.holds(info) && !include_archived);
    let chosen = sieve.sift(store, &now)?.into_iter().filter(|info| !is_spared(info));
    let (over, open): (Vec<_>, Vec<_>) = chosen.partition(is_over);
    if !open.is_empty() {
        output::note(&format!(
            "Sessions that stay, as they are open, unfinished or wait for you: {}",
            open.len()
        ));
    }
    list(&over, now.time_zone(), json)?;
    if dry_run || over.is_empty() {
        return Ok(());
    }
    output::confirm(&format!("Delete these {} for good?", over.len()), yes)?;
    // One may have been taken up while the question stood.
    let untouched = |info: &&SessionInfo| {
        store.stored(&info.id).is_some_and(|now| now.updated_at_ms == info.updated_at_ms)
    };
    let erased = over.iter().filter(untouched).map(|info| shelf::erase(&loaded.home, store, &info.id));
    output::note(&format!("Sessions deleted: {}", erased.collect::<Result<Vec<()>>>()?.len()));
    Ok(())
}

pub fn archive(
    loaded: &Loaded,
    store: &Store,
    Selection { sieve, dry_run, yes }: Selection,
    json: bool,
) -> Result<()> {
    ensure!(sieve != Sieve::default(), "say which sessions, as with --older-than 30 or --title TEXT");
    let (now, archived) = (loaded.config.now()?, Archived::read(store)?);
    let mut chosen = sieve.sift(store, &now)?;
    chosen.retain(|info| !archived.holds(info));
    list(&chosen, now.time_zone(), json)?;
    if dry_run || chosen.is_empty() {
        return Ok(());
    }
    output::confirm(&format!("Archive these {}?", chosen.len()), yes)?;
    chosen.iter().try_for_each(|info| Archived::mark(store, info))?;
    output::note(&format!("Sessions archived: {}. A new message brings one back.", chosen.len()));
    Ok(())
}

pub fn list(sessions: &[SessionInfo], zone: &TimeZone, json: bool) -> Result<()> {
    if json {
        return output::json(&sessions.iter().map(about).collect::<Vec<_>>());
    }
    if sessions.is_empty() {
        return Ok(output::print("No session fits.")?);
    }
    let row = |info: &SessionInfo| {
        let about = info.title.as_ref().unwrap_or(&info.preview);
        [info.id.clone(), local_time(info.updated_at_ms, zone), info.source.clone(), about.clone()]
    };
    Ok(output::table(["ID", "LAST USED", "SOURCE", "ABOUT"], sessions.iter().map(row))?)
}

pub fn repair(home: &Home, store: &Store, Repair { check_only, no_backup }: Repair) -> Result<()> {
    let faults = store.faults()?;
    if faults.is_empty() {
        return Ok(output::print("The database is sound.")?);
    }
    faults.iter().for_each(|fault| output::warning(fault));
    ensure!(!check_only, "the database is damaged; run `talaria sessions repair`");
    if !no_backup {
        let folder = home.path.join(BACKUPS);
        let copy = backup::fresh_path(&folder, "before-repair", ".db");
        backup::make_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        copy_database(&home.path.join(DATABASE), &copy)
            .inspect_err(|_| drop(std::fs::remove_file(&copy)))
            .context(
                "nothing was changed, as no copy can be made; stop Talaria, copy talaria.db and talaria.db-wal \
                 by hand, and then add --no-backup",
            )?;
        output::note(&format!("It was copied to {}", copy.display()));
    }
    store.rebuild_indexes()?;
    let mut search = store.archive(true)?;
    while search.index()? > 0 {}
    // A new connection remembers nothing of the old index.
    ensure!(
        wiring::store(home)?.faults()?.is_empty(),
        "more than its indexes is damaged; save what is left with `talaria sessions export FILE`, and put a \
         backup back with `talaria restore`"
    );
    Ok(output::print("The indexes were built anew, and the database is sound.")?)
}

pub fn stats(home: &Home, store: &Store, json: bool) -> Result<()> {
    let mut by_source = BTreeMap::<String, usize>::new();
    for info in store.list(&SessionFilter::default())? {
        *by_source.entry(info.source.split(':').next().unwrap_or_default().to_owned()).or_default() += 1;
    }
    let (sessions, bytes) = (by_source.values().sum::<usize>(), size(home));
    if json {
        return output::json(&json!({ "sessions": sessions, "by_source": by_source, "bytes": bytes }));
    }
    output::print(format!("Sessions: {sessions}. The database takes {}.", text::size(bytes)))?;
    Ok(by_source.iter().try_for_each(|(source, count)| output::print(format!("  {source}: {count}")))?)
}

pub fn optimize(home: &Home, store: &Store) -> Result<()> {
    let before = size(home);
    store.compact()?;
    Ok(output::print(format!(
        "The database took {}, and takes {}.",
        text::size(before),
        text::size(size(home))
    ))?)
}

fn size(home: &Home) -> u64 {
    let files = ["", "-wal"].map(|ending| home.path.join(format!("{DATABASE}{ending}")));
    files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}
