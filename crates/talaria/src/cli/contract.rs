//! `talaria contract`, and the history that it has in common with `talaria precedents`.

use anyhow::{Error, Result, ensure};
use jiff::tz::TimeZone;
use talaria_knowledge::contract::{Change, Contract, FILE, Log, Origin};
use talaria_protocol::{Knowledge, text};

use super::config::load_aloud;
use super::output;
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
    /// Show the standing rules
    Show,
    /// Show when and why a rule came
    Why {
        /// Words of the rule [default: every rule]
        words: Vec<String>,
    },
    #[command(flatten)]
    Past(Past),
}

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

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let (contract, zone) = (Contract::new(home.path.clone()), load_aloud(home)?.config.time_zone()?);
    match action.unwrap_or(Action::Show) {
        Action::Show => match contract.contract().map_err(Error::msg)? {
            rules if json => output::json(
                &serde_json::json!({ "contract": rules, "closing_routine": contract.closing_routine() }),
            ),
            Some(rules) => Ok(output::markdown(rules.trim_end())?),
            None => Ok(output::print(format!(
                "There are no rules yet. Write some in {}.",
                home.path.join(FILE).display()
            ))?),
        },
        Action::Why { words } => {
            let origins = contract.why(&words.join(" ")).map_err(Error::msg)?;
            ensure!(
                !origins.is_empty(),
                "there is no rule of that kind; `talaria contract show` has them all"
            );
            if json {
                return output::json(&origins);
            }
            let told = |Origin { rule, change }| {
                let origin = change.map_or("written by hand".to_owned(), |change| origin(&change, &zone));
                output::print(format!("{rule}\n  {origin}"))
            };
            Ok(origins.into_iter().try_for_each(told)?)
        }
        Action::Past(past) => past.run(&contract.log(), &zone, json),
    }
}

/// When, where and why.
pub fn origin(Change { id, at, by, filed, edit, .. }: &Change, zone: &TimeZone) -> String {
    let session = filed.as_ref().map(|(session, _)| format!(" {session}")).unwrap_or_default();
    format!("change {id}, {}, from {by}{session}: {}", time(*at, zone), edit.reason)
}

fn time(at: jiff::Timestamp, zone: &TimeZone) -> String {
    jiff::ZonedDateTime::new(at, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string()
}

impl Past {
    pub fn run(self, log: &Log, zone: &TimeZone, json: bool) -> Result<()> {
        let row = |Change { id, at, by, filed, summary, .. }| {
            let session = filed.map(|(session, _)| session).unwrap_or_default();
            [format!("{id}"), time(at, zone), by, session, text::preview(&summary, 100)]
        };
        match self {
            Past::History => match log.changes().map_err(Error::msg)? {
                changes if json => output::json(&changes),
                changes if changes.is_empty() => {
                    Ok(output::print("No change has been made through Talaria.")?)
                }
                changes => Ok(output::table(
                    ["ID", "TIME", "BY", "SESSION", "CHANGE"],
                    changes.into_iter().map(row),
                )?),
            },
            Past::Revert { id } => match log.revert(id).map_err(Error::msg)? {
                change if json => output::json(&change),
                change => Ok(output::print(format!("took back: {}", change.summary))?),
            },
        }
    }
}
