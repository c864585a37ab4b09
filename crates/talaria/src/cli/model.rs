//! `talaria model`.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use talaria_models::Target;
use talaria_protocol::ModelChoice;

use super::config::load_aloud;
use super::setup::{self, Choice};
use super::{ask, bench, output};
use crate::home::Home;
use crate::models::ConfiguredModels;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Prove this model and make it the default, with no questions; `local` is the built-in one
    name: Option<String>,
    /// The provider that serves it; the present one when left out
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// The API's address, usually ending in /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The variable that holds the key for that address
    #[arg(long, value_name = "VARIABLE", requires = "base_url")]
    key_env: Option<String>,
    /// Write the config even if the call fails
    #[arg(long)]
    force: bool,
    /// Print the default model as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Score a model on five tests, to tell whether it is fit to route to
    Bench(bench::Args),
    /// Print the default model
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(
    home: &Home,
    Args { action, name, provider, base_url, key_env, force, json }: Args,
) -> Result<()> {
    match action {
        Some(Action::Bench(args)) => bench::run(home, args).await,
        Some(Action::Show { json }) => show(home, json).await,
        None if name.is_some() || provider.is_some() || base_url.is_some() => {
            let choice = Choice::given(&load_aloud(home)?.config, name, provider, base_url, key_env)?;
            let saved = set(home, choice, force).await?;
            if json { show(home, true).await } else { Ok(output::print(saved)?) }
        }
        None => {
            ensure!(!force, "--force needs a model's name");
            if json || !ask::is_possible() { show(home, json).await } else { setup::converse(home).await }
        }
    }
}

async fn set(home: &Home, mut choice: Choice, force: bool) -> Result<String> {
    match choice.prove(home).await {
        Ok(()) => {}
        Err(error) if force => output::warning(&format!("{error:#}")),
        Err(error) => {
            let message = format!("{error:#}");
            // The usual cure would store the key for the provider that is still in force.
            let message = match message.split_once("no key was sent; ") {
                Some((cause, _)) if choice.base_url.is_some() => {
                    format!(
                        "{cause}no key was sent; name its variable with --key-env, or run `talaria setup`"
                    )
                }
                _ => message,
            };
            bail!("{message}\nhint: nothing was changed; --force writes the config all the same")
        }
    }
    choice.save(home)
}

async fn show(home: &Home, json: bool) -> Result<()> {
    let models = ConfiguredModels::new(home, &load_aloud(home)?);
    let (provider, model, address, window) = match models.resolve(&ModelChoice::default()).await? {
        Target::Remote(endpoint) => {
            let address = endpoint.place();
            (endpoint.info.provider, endpoint.info.name, Some(address), endpoint.info.context_length)
        }
        Target::BuiltIn(spec) => ("local".to_owned(), setup::built_in_name(spec.as_deref()), None, None),
        Target::Cloud(name) => {
            bail!("{name} is not local, and `local_only` is set; choose a local one with `talaria model`")
        }
        Target::Nothing => bail!("no model is configured or found; choose one with `talaria setup`"),
    };
    if json {
        return output::json(
            &json!({ "provider": provider, "model": model, "base_url": address, "context_length": window }),
        );
    }
    let place = address.map_or("built in".to_owned(), |address| format!("{provider}, {address}"));
    Ok(output::print(format!("{model} ({place})"))?)
}
