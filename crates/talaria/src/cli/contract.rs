//! `talaria contract`.

use anyhow::{Error, Result, ensure};
use talaria_knowledge::contract::{Contract, FILE, Origin};
use talaria_protocol::{Knowledge, text};

use super::config::load_aloud;
use super::history::{Past, origin};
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

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let (contract, zone) = (Contract::new(home.path.clone()), load_aloud(home)?.config.time_zone()?);
    match action.unwrap_or(Action::Show) {
        Action::Show => match contract.contract().map_err(Error::msg)? {
            rules if json => output::json(
                &serde_json::json!({ "contract": rules, "closing_routine": contract.closing_routine() }),
            ),
            Some(rules) => {
                output::markdown(rules.trim_end())?;
                output::note(&match contract.closing_routine() {
                    Some(routine) => format!("Closing routine: {}", text::preview(&routine, 100)),
                    None => "There is no closing routine; one goes under `## When a conversation ends`."
                        .to_owned(),
                });
                Ok(())
            }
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
                let origin = change.map_or("written by hand".to_owned(), |change| {
                    origin(&change, &change.edit.reason, &zone)
                });
                output::print(format!("{rule}\n  {origin}"))
            };
            Ok(origins.into_iter().try_for_each(told)?)
        }
        Action::Past(past) => past.run(&contract.log(), &zone, json),
    }
}
