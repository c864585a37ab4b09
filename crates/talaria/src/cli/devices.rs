//! `talaria devices`.

use anyhow::{Result, bail};
use serde_json::json;
use talaria_server::now_ms;

use super::output;
use super::transcript::local_time;
use crate::config;
use crate::dashboard::devices::codes;
use crate::dashboard::logins::{Kind, Login, Logins};
use crate::home::{Home, Root};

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
    /// List the apps and browsers that can use the dashboard
    List,
    /// Print a code that pairs one device, within ten minutes
    Pair,
    /// Take a device's key back
    Revoke {
        /// Its id, or its name
        device: String,
    },
}

pub async fn run(root: &Root, home: &Home, Args { action, json }: Args) -> Result<()> {
    let logins = Logins::open(root)?;
    match action.unwrap_or(Action::List) {
        Action::List if json => output::json(&logins.list()?),
        Action::List => list(home, logins.list()?),
        Action::Pair if json => output::json(&codes::offer(logins.rows(), now_ms())?),
        Action::Pair => {
            output::print(codes::offer(logins.rows(), now_ms())?.code)?;
            output::note(
                "Type this into talaria-desktop, or the dashboard's login page, within ten minutes. It works once, \
                 and gives that device all of your rights.\n\
                 Another computer can connect only while `talaria dashboard --host ADDRESS` runs here.",
            );
            Ok(())
        }
        Action::Revoke { device } => {
            let (device, mut found) = (device.trim(), logins.list()?);
            let is_id = found.iter().any(|login| login.id == device);
            found.retain(|login| if is_id { login.id == device } else { login.name == device });
            let Login { id, name, .. } = match &found[..] {
                [only] => only,
                [] => bail!("there is no device `{device}`; `talaria devices` lists them"),
                _ => bail!("several devices are called `{device}`; give an id from `talaria devices`"),
            };
            logins.revoke(id)?;
            logins.rows().flush().await?;
            if json {
                return output::json(&json!({ "revoked": id }));
            }
            Ok(output::print(format!("{name} can no longer use the dashboard."))?)
        }
    }
}

fn list(home: &Home, all: Vec<Login>) -> Result<()> {
    if all.is_empty() {
        return Ok(output::print("No device is paired. `talaria devices pair` gives a code.")?);
    }
    // A broken config must not stand between the owner and a lost laptop's id.
    let zone = config::load(home).and_then(|loaded| loaded.config.time_zone());
    let zone = zone.unwrap_or_else(|_| jiff::tz::TimeZone::system());
    let row = |login: Login| {
        let kind = if login.kind == Kind::Device { "app" } else { "browser" }.to_owned();
        let [paired, seen] = [login.created_at_ms, login.seen_at_ms].map(|at| local_time(at, &zone));
        [login.id, login.name, kind, paired, seen]
    };
    Ok(output::table(["ID", "NAME", "KIND", "SINCE", "LAST SEEN"], all.into_iter().map(row))?)
}
