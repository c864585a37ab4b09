//! `talaria pairing`.

use anyhow::{Error, Result, ensure};
use talaria_gateway::pairing::{Pairing, Person};
use talaria_gateway::platforms::PLATFORMS;

use super::output;
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List who is paired, and who has been sent a code
    List,
    /// Let in the person who was sent this code, as a guest
    Approve {
        #[arg(value_parser = platform)]
        platform: &'static str,
        code: String,
        /// Make them an owner, with your tools, memory and say over approvals
        #[arg(long)]
        owner: bool,
    },
    /// Take a pairing back
    Revoke {
        #[arg(value_parser = platform)]
        platform: &'static str,
        user: String,
    },
    /// Void all codes, and lift a lockout
    ClearPending,
}

fn platform(typed: &str) -> Result<&'static str, String> {
    let ids = || PLATFORMS.iter().map(|platform| platform.id);
    ids()
        .find(|id| id.eq_ignore_ascii_case(typed.trim()))
        .ok_or_else(|| format!("use one of {}", ids().collect::<Vec<_>>().join(", ")))
}

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let pairing = Pairing::new(&home.path, jiff::Timestamp::now().as_millisecond());
    let ids = PLATFORMS.iter().map(|platform| platform.id);
    let said = match action.unwrap_or(Action::List) {
        Action::List => {
            let people =
                ids.map(|id| pairing.people(id)).collect::<Result<Vec<_>, _>>().map_err(Error::msg)?.concat();
            if json {
                return output::json(&people);
            }
            if !people.is_empty() {
                let row = |person: Person| {
                    [person.platform, person.user_id, person.user_name, person.standing.to_owned()]
                };
                return Ok(output::table(
                    ["Platform", "User", "Name", "Standing"],
                    people.into_iter().map(row),
                )?);
            }
            "Nobody is paired, and no code waits.".to_owned()
        }
        Action::Approve { platform, code, owner } => {
            let Person { user_id, user_name, .. } =
                pairing.approve(platform, &code, owner).map_err(Error::msg)?;
            format!(
                "{user_name} ({user_id}) is now {} on {platform}.",
                if owner { "an owner" } else { "a guest" }
            )
        }
        Action::Revoke { platform, user } => {
            let was_paired = pairing.revoke(platform, user.trim()).map_err(Error::msg)?;
            ensure!(was_paired, "{user} is not paired on {platform}; `talaria pairing list` shows who is");
            format!(
                "{user} is no longer paired on {platform}. An allowlist that names them still lets them in."
            )
        }
        Action::ClearPending => {
            let count =
                ids.map(|id| pairing.clear_pending(id)).sum::<Result<usize, _>>().map_err(Error::msg)?;
            format!("Codes voided: {count}.")
        }
    };
    Ok(output::print(said)?)
}
