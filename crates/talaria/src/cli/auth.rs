//! `talaria auth`. No key or token is ever printed.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};

use super::config::change;
use super::{ask, output, stdin};
use crate::config::{self, Loaded};
use crate::home::Home;
use crate::logins::slots::{Credential, Kind, Place, Slot, State, is_stored};
use crate::logins::{self, Service, device};
use crate::models::ConfiguredModels;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Short for `add PROVIDER`
    provider: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the providers that have a key or a login, and where it is
    List { provider: Option<String> },
    /// Store a key in .env, typed with no echo or piped in
    Add {
        provider: String,
        /// The key itself, which the shell's history and `ps` then show
        #[arg(long, value_name = "KEY")]
        api_key: Option<String>,
    },
    /// Log in to copilot or huggingface by approving a code in a browser
    Login {
        provider: String,
        /// An OAuth client id of your own; Talaria has none
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
    },
    /// Delete a provider's stored key and login
    Remove {
        provider: String,
        /// Hermes' number of a key among several
        #[arg(hide = true)]
        target: Option<String>,
    },
    /// Delete a provider's login, or its stored key if it has no login
    Logout { provider: String },
    /// Try a provider's models that are down at the next request, as after buying credit
    Reset { provider: String },
    /// List, after renewing the logins that are due; fail if one has ended or PROVIDER has nothing
    Status { provider: Option<String> },
}

pub async fn run(home: &Home, Args { action, provider, json }: Args) -> Result<()> {
    let loaded = config::load(home)?;
    let action = match (action, provider) {
        (Some(_), Some(provider)) => {
            crate::hermes::command_line::check(&format!("auth {provider}"))?;
            bail!("`{provider}` goes after the command, as in `talaria auth add {provider}`")
        }
        (None, Some(provider)) => {
            crate::hermes::command_line::check(&format!("auth {provider}"))?;
            Action::Add { provider, api_key: None }
        }
        (action, None) => action.unwrap_or(Action::List { provider: None }),
    };
    ensure!(
        !json || matches!(action, Action::List { .. } | Action::Status { .. }),
        "only `list` and `status` take --json"
    );
    let slot = |name: &str| Slot::named(&loaded, name);
    match action {
        Action::List { provider: None } => list(home, &loaded, &Slot::all(&loaded), json).map(drop),
        Action::List { provider: Some(provider) } => list(home, &loaded, &[slot(&provider)?], json).map(drop),
        Action::Add { provider, api_key } => add(home, &loaded, &slot(&provider)?, api_key),
        Action::Login { provider, client_id } => log_in(home, &loaded, &slot(&provider)?.id, client_id).await,
        Action::Remove { provider, target: Some(target) } if target != "1" => {
            bail!(
                "a provider has one key, so there is no `{target}`; `talaria auth remove {provider}` deletes it"
            )
        }
        Action::Remove { provider, .. } => remove(home, &slot(&provider)?, true).await,
        Action::Logout { provider } => remove(home, &slot(&provider)?, false).await,
        Action::Reset { provider } => {
            let id = slot(&provider)?.id;
            let models = talaria_models::Health::new(&crate::wiring::store(home)?).try_again(&id)?;
            Ok(output::print(match models.join(", ") {
                none if none.is_empty() => format!("No model of {id} is down."),
                names => format!("The next request tries {names} again."),
            })?)
        }
        Action::Status { provider } => {
            status(home, &loaded, provider.as_deref().map(slot).transpose()?, json).await
        }
    }
}

fn list(home: &Home, loaded: &Loaded, slots: &[Slot], json: bool) -> Result<Vec<Credential>> {
    let mut found = Vec::new();
    for slot in slots {
        found.extend(slot.credentials(home, loaded)?);
    }
    if json {
        output::json(&found)?;
    } else if found.is_empty() {
        output::note("No key or login was found; `talaria auth add PROVIDER` stores a key.");
    } else {
        let row = |one: &Credential| {
            let kind = match one.kind {
                Kind::Key => "key",
                Kind::Login => "login",
            };
            let state = match one.state {
                State::InUse => "in use",
                State::Unused => "unused",
                State::Ended => "ended",
            };
            [&one.provider, kind, &one.source, state].map(str::to_owned)
        };
        output::table(["PROVIDER", "KIND", "WHERE", "STATE"], found.iter().map(row))?;
    }
    Ok(found)
}

async fn status(home: &Home, loaded: &Loaded, only: Option<Slot>, json: bool) -> Result<()> {
    let named = only.as_ref().map(|slot| slot.id.clone());
    let slots = only.map_or_else(|| Slot::all(loaded), |slot| vec![slot]);
    let models = ConfiguredModels::new(home, loaded);
    let mut problems = Vec::new();
    for service in slots.iter().filter_map(|slot| Service::of(&slot.id)) {
        if logins::stored(home, service)?.is_some() && loaded.env.get(service.key_variable).is_none() {
            problems
                .extend(logins::current(home, models.http(), service).await.err().map(|error| error.message));
        }
    }
    let found = list(home, loaded, &slots, json)?;
    problems.extend(named.filter(|_| found.is_empty()).map(|id| format!("{id} has no key or login")));
    ensure!(problems.is_empty(), problems.join("\n"));
    Ok(())
}

fn add(home: &Home, loaded: &Loaded, slot: &Slot, given: Option<String>) -> Result<()> {
    let id = &slot.id;
    let Place { variable, named_by } = slot.place(&loaded.config)?;
    let key = match given {
        Some(key) => key,
        None if io::stdin().is_terminal() => ask::secret(&format!("Key for {id}:"))?.unwrap_or_default(),
        None => stdin::read(false)?,
    };
    let key = checked(&key)?
        .with_context(|| format!("no key was given; type it, or pipe it to `talaria auth add {id}`"))?;
    logins::set_key(home, &variable, Some(key))?;
    if let Some(setting) = named_by {
        change(home, &setting, Some(&variable.as_str().into()))?;
    }
    if let Some(setting) = &slot.written {
        output::warning(&format!(
            "`{setting}` comes first; take it out with `talaria config unset {setting}`"
        ));
    }
    Ok(output::print(format!("Stored {variable} in {}", home.env().display()))?)
}

/// A key without the space around it, or `None` if that is all there is.
pub fn checked(key: &str) -> Result<Option<&str>> {
    let key = key.trim();
    ensure!(
        key.chars().all(|c| c.is_ascii_graphic()),
        "that is not a key: it has a space, a second line or a character outside ASCII; copy the key alone"
    );
    Ok(Some(key).filter(|key| !key.is_empty()))
}

pub async fn log_in(home: &Home, loaded: &Loaded, id: &str, client_id: Option<String>) -> Result<()> {
    let service = Service::of(id)
        .with_context(|| format!("{id} has no device login; store a key with `talaria auth add {id}`"))?;
    let show = |invitation: &device::Invitation| {
        output::note(&format!(
            "Open {} in any browser, with the code {}\nWaiting up to {} min for your approval; Ctrl-C gives up.",
            invitation.verification_uri_complete.as_ref().unwrap_or(&invitation.verification_uri),
            invitation.user_code,
            invitation.expires_in.div_ceil(60)
        ));
    };
    device::log_in(home, &loaded.env, ConfiguredModels::new(home, loaded).http(), service, client_id, show)
        .await?;
    if loaded.env.get(service.key_variable).is_some() {
        output::warning(&format!("the login is not used while {} is set", service.key_variable));
    }
    Ok(output::print(format!("Logged in to {id}"))?)
}

async fn remove(home: &Home, slot: &Slot, both: bool) -> Result<()> {
    let (id, mut removed) = (&slot.id, false);
    if let Some(service) = Service::of(id)
        && logins::forget(home, service).await?
    {
        output::print(format!(
            "Deleted the {id} login here; revoke it at the provider if it may have leaked"
        ))?;
        removed = true;
    }
    for (at, variable) in slot.variables.iter().enumerate() {
        // One key at a time: a later variable, such as GITHUB_TOKEN, may be there for something else.
        if (!removed || both && at == 0) && is_stored(home, variable)? {
            logins::set_key(home, variable, None)?;
            output::print(format!("Deleted {variable} from {}", home.env().display()))?;
            removed = true;
        }
    }
    for left in slot.credentials(home, &config::load(home)?)? {
        output::warning(&format!("{id} still has {}", left.source));
    }
    ensure!(removed, "{id} has no login, and no key in .env; see `talaria auth list`");
    Ok(())
}
