//! `history` and `revert`, which memory, precedents and the contract have in common.

use anyhow::{Error, Result};
use jiff::tz::TimeZone;
use talaria_knowledge::history::{Change, Log, Reversible};
use talaria_protocol::text;

use super::output;

#[derive(clap::Subcommand)]
pub enum Past {
    /// List the changes that were made through Talaria
    History,
    /// Take back one change
    Revert {
        /// As `history` lists it
        id: u64,
    },
}

/// When, where and why.
pub fn origin<Edit>(
    Change { id, at, by, filed, .. }: &Change<Edit>,
    reason: &str,
    zone: &TimeZone,
) -> String {
    let session = filed.as_ref().map(|(session, _)| format!(" {session}")).unwrap_or_default();
    format!("change {id}, {}, from {by}{session}: {reason}", time(*at, zone))
}

fn time(at: jiff::Timestamp, zone: &TimeZone) -> String {
    jiff::ZonedDateTime::new(at, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string()
}

impl Past {
    pub fn run(self, log: &Log<impl Reversible>, zone: &TimeZone, json: bool) -> Result<()> {
        match self {
            Past::History => list(log.changes().map_err(Error::msg)?, zone, json),
            Past::Revert { id } => revert(log, id, json),
        }
    }
}

pub fn list(changes: Vec<Change<impl Reversible>>, zone: &TimeZone, json: bool) -> Result<()> {
    let row = |Change { id, at, by, filed, summary, .. }| {
        let session = filed.map(|(session, _)| session).unwrap_or_default();
        [format!("{id}"), time(at, zone), by, session, text::preview(&summary, 100)]
    };
    match changes {
        changes if json => output::json(&changes),
        changes if changes.is_empty() => Ok(output::print("No change has been made through Talaria.")?),
        changes => {
            Ok(output::table(["ID", "TIME", "BY", "SESSION", "CHANGE"], changes.into_iter().map(row))?)
        }
    }
}

pub fn revert(log: &Log<impl Reversible>, id: u64, json: bool) -> Result<()> {
    match log.revert(id).map_err(Error::msg)? {
        change if json => output::json(&change),
        change => Ok(output::print(format!("took back: {}", change.summary))?),
    }
}
