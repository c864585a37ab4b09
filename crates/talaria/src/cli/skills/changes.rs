//! `history` and `revert`: what the agent has done to skills.

use anyhow::{Error, Result};
use talaria_knowledge::skills::{Change, slug};
use talaria_protocol::text;

use super::{Shelf, output};

#[derive(clap::Args)]
pub struct History {
    /// Only this skill
    name: Option<String>,
    /// Print JSON, with the text before and after each change
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Revert {
    /// As `history` lists it
    id: u64,
}

pub fn history(shelf: &Shelf, args: History) -> Result<()> {
    let mut changes = shelf.skills.history().map_err(Error::msg)?;
    changes.retain(|change| args.name.as_ref().is_none_or(|name| slug(name) == slug(&change.skill)));
    if args.json {
        return output::json(&changes);
    }
    if changes.is_empty() {
        output::note("the agent has made no such change");
        return Ok(());
    }
    let zone = shelf.loaded.config.time_zone()?;
    let row = |Change { id, at, by, filed, summary, .. }| {
        let time = jiff::ZonedDateTime::new(at, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string();
        [
            format!("{id}"),
            time,
            by,
            filed.map(|(session, _)| session).unwrap_or_default(),
            text::preview(&summary, 200),
        ]
    };
    Ok(output::table(["ID", "TIME", "BY", "SESSION", "CHANGE"], changes.into_iter().map(row))?)
}

pub fn revert(shelf: &Shelf, args: Revert) -> Result<()> {
    let change = shelf.skills.revert_change(args.id).map_err(Error::msg)?;
    Ok(output::print(format!("took back: {}", change.summary))?)
}
