//! `talaria curator`.

use anyhow::{Error, Result, bail};
use serde_json::json;
use talaria_knowledge::curator::{Curator, Pass, Standing};
use talaria_knowledge::skills::Source;

use super::config::load_aloud;
use super::output;
use crate::config::Loaded;
use crate::features::curator::{self, Moment};
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the last pass, the next, and how each skill stands
    #[command(alias = "usage")]
    Status(Listing),
    /// Make a pass now, even while paused
    Run {
        /// Say what it would do, with no change and no model request
        #[arg(long)]
        dry_run: bool,
        /// Merge overlapping skills even if `curator.consolidate` is off
        #[arg(long)]
        consolidate: bool,
        #[arg(long, hide = true, conflicts_with_all = ["dry_run", "consolidate"])]
        after_chat: bool,
    },
    /// Keep the curator away from a skill
    Pin { skill: String },
    /// Let the curator tend a skill again
    Unpin { skill: String },
    /// Put away a skill that the agent wrote
    Archive { skill: String },
    /// Put away every skill that the agent wrote and has long not used
    Prune {
        /// The days without use [default: `curator.archive_after_days`]
        #[arg(long)]
        days: Option<std::num::NonZeroU32>,
        /// Only name them
        #[arg(long)]
        dry_run: bool,
        /// Accepted for Hermes' sake: nothing is asked, as nothing is lost
        #[arg(short, long, hide = true)]
        yes: bool,
    },
    /// List the skills that were put away
    ListArchived,
    /// Bring a skill back from the archive
    Restore { skill: String },
    /// Copy the home's skills, for `rollback` to put back
    Backup {
        /// A note for `rollback --list`
        #[arg(long, default_value = "manual")]
        reason: String,
    },
    /// Take back a pass, or put a backup back
    Rollback {
        /// The pass [default: the latest that changed anything and still stands]
        #[arg(long, conflicts_with = "list")]
        id: Option<String>,
        /// List the passes that can be taken back
        #[arg(long)]
        list: bool,
        /// Accepted for Hermes' sake: nothing is asked, as nothing is lost
        #[arg(short, long, hide = true)]
        yes: bool,
    },
    /// Make no pass unasked
    Pause,
    /// Make passes again
    Resume,
}

#[derive(clap::Args, Default)]
struct Listing {
    /// The most used first, the latest used first, or by name [default: name]
    #[arg(long, value_parser = ["activity", "recent", "name"])]
    sort: Option<String>,
    /// The skills that were written here, are built in, or were installed [default: agent]
    #[arg(long, value_parser = ["agent", "bundled", "hub"])]
    provenance: Option<String>,
}

impl Listing {
    fn of(&self, curator: &Curator) -> Result<Vec<Standing>, String> {
        let mut skills = curator.standings_of(match self.provenance.as_deref() {
            Some("bundled") => Source::Bundled,
            Some("hub") => Source::Installed,
            _ => Source::Home,
        })?;
        match self.sort.as_deref() {
            Some("activity") => skills.sort_by_key(|skill| std::cmp::Reverse(skill.uses)),
            Some("recent") => skills.sort_by_key(|skill| skill.idle_days.unwrap_or(i64::MAX)),
            _ => skills.sort_by(|one, other| one.name.cmp(&other.name)),
        }
        Ok(skills)
    }
}

pub async fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let curator = curator::open(&loaded);
    let one = |line: Result<String, String>| line.map(|line| vec![line]);
    let lines = match action.unwrap_or(Action::Status(Listing::default())) {
        Action::Status(listing) => return status(&loaded, &curator, &listing, json),
        Action::Backup { reason } => curator.back_up(&reason),
        Action::Run { after_chat: true, .. } => {
            Ok(Vec::from_iter(curator::run_if_due(&loaded, Moment::AfterChat).await?))
        }
        Action::Run { dry_run, consolidate, .. } => {
            let consolidate = consolidate || loaded.config.curator.consolidate;
            let report = curator::run(&loaded, Pass { dry_run, consolidate, only_if_due: false }).await?;
            show(&report.lines, "Nothing needs doing.", json)?;
            return report.failure.map_or(Ok(()), |failure| bail!(failure));
        }
        Action::Pin { skill } => one(curator.pin(&skill, true)),
        Action::Unpin { skill } => one(curator.pin(&skill, false)),
        Action::Archive { skill } => one(curator.archive(&skill)),
        Action::Prune { days, dry_run, .. } => {
            let days = i64::from(days.unwrap_or(loaded.config.curator.archive_after_days).get());
            let all = curator.standings().map_err(Error::msg)?.into_iter();
            let idle = all.filter(|skill| skill.spared.is_none() && skill.idle_days >= Some(days));
            idle.map(
                |Standing { name, .. }| {
                    if dry_run { Ok(format!("Would archive {name}.")) } else { curator.archive(&name) }
                },
            )
            .collect()
        }
        Action::ListArchived => return show(&curator.archived(), "No skill is archived.", json),
        Action::Restore { skill } => one(curator.restore(&skill)),
        Action::Rollback { list: true, .. } => {
            return show(&curator.passes().map_err(Error::msg)?, "There is no pass to take back.", json);
        }
        Action::Rollback { id, .. } => curator.rollback(id.as_deref()),
        Action::Pause => one(curator.pause(true).map(|()| "The curator is paused.".to_owned())),
        Action::Resume => one(curator.pause(false).map(|()| "The curator is no longer paused.".to_owned())),
    };
    show(&lines.map_err(Error::msg)?, "Nothing is due.", json)
}

fn show(lines: &[String], if_none: &str, json: bool) -> Result<()> {
    match (json, lines) {
        (true, _) => output::json(&lines),
        (false, []) => Ok(output::print(if_none)?),
        (false, _) => Ok(lines.iter().try_for_each(output::print)?),
    }
}

fn status(loaded: &Loaded, curator: &Curator, listing: &Listing, json: bool) -> Result<()> {
    let (settings, zone) = (&loaded.config.curator, loaded.config.time_zone()?);
    let state = curator.state().map_err(Error::msg)?;
    let (skills, next) = (listing.of(curator), curator.next_run(&state));
    let mode = match (settings.enabled, state.paused) {
        (false, _) => "off",
        (true, true) => "paused",
        (true, false) => "on",
    };
    if json {
        let (skills, problem) = (skills.as_ref().ok(), skills.as_ref().err());
        let archived = curator.archived();
        return output::json(&json!({
            "curator": mode, "next_run_at": next, "state": state, "skills": skills, "archived": archived, "problem": problem,
        }));
    }
    let local = |at| jiff::ZonedDateTime::new(at, zone.clone()).strftime("%F %R").to_string();
    output::print(format!(
        "The curator is {mode}. Passes: {}. Archived skills: {}.",
        state.run_count,
        curator.archived().len()
    ))?;
    if let Some((at, summary)) = state.last_run_at.zip(state.last_run_summary).filter(|_| state.run_count > 0)
    {
        output::print(format!("Last pass, {}: {summary}", local(at)))?;
    }
    if let Some(next) = next {
        output::print(format!("Next pass: when idle, from {}", local(next)))?;
    }
    let row = |Standing { name, state, uses, idle_days, spared }: Standing| {
        let idle = idle_days.map_or("-".to_owned(), |days| days.to_string());
        [name, state.to_owned(), uses.to_string(), idle, spared.unwrap_or_default()]
    };
    match skills.map_err(Error::msg)? {
        skills if skills.is_empty() => Ok(()),
        skills => Ok(output::table(
            ["SKILL", "STATE", "USES", "IDLE DAYS", "LEFT ALONE, AS"],
            skills.into_iter().map(row),
        )?),
    }
}
