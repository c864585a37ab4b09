//! `talaria sessions prune`, `stats` and `optimize`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use talaria_core::{Pending, SUBAGENT};
use talaria_protocol::{Journal, SessionFilter, SessionInfo, text};
use talaria_store::{DATABASE, Store};

use super::output;
use super::resume::State;
use super::sieve::Sieve;
use super::transcript::{about, local_time};
use crate::config::Loaded;
use crate::home::Home;
use crate::shelf;

#[derive(clap::Args)]
pub struct Prune {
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
    Prune { mut sieve, dry_run, yes }: Prune,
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
            && store.claim(&info.id).is_ok()
    };
    let chosen = sieve.sift(store, &now)?.into_iter().filter(|info| !goes_with_parent(info));
    let (over, open): (Vec<_>, Vec<_>) = chosen.partition(is_over);
    if !open.is_empty() {
        output::note(&format!(
            "Sessions that stay, as they are open, unfinished or wait for you: {}",
            open.len()
        ));
    }
    if json {
        output::json(&over.iter().map(about).collect::<Vec<_>>())?;
    } else if over.is_empty() {
        output::print("No session fits.")?;
    } else {
        let row = |info: &SessionInfo| {
            let (used, about) = (local_time(info.updated_at_ms, now.time_zone()), info.title.as_ref());
            [info.id.clone(), used, info.source.clone(), about.unwrap_or(&info.preview).clone()]
        };
        output::table(["ID", "LAST USED", "SOURCE", "ABOUT"], over.iter().map(row))?;
    }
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
