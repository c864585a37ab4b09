//! `talaria fallback`.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use talaria_models::{ModelSettings, Provider};

use super::config::{change, load_aloud};
use super::output;
use crate::config;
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
    /// List them, in the order in which they are tried
    #[command(alias = "ls")]
    List,
    /// Add one at the end; `talaria doctor` tries it
    Add {
        /// The model's name; `local` is the built-in one
        name: String,
        /// The provider that serves it
        #[arg(long, value_name = "ID")]
        provider: Option<String>,
        /// The API's address, usually ending in /v1
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// The variable that holds the key for that address
        #[arg(long, value_name = "VARIABLE", requires = "base_url")]
        key_env: Option<String>,
    },
    /// Take one out
    #[command(alias = "rm")]
    Remove {
        /// Its number in the list, or its model's name
        which: String,
    },
    /// Take them all out
    Clear,
}

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let config = load_aloud(home)?.config;
    let (all, at) = (&config.fallback_providers, |index: usize| format!("fallback_providers.{index}"));
    match action.unwrap_or(Action::List) {
        Action::List => return list(all, json),
        Action::Add { name, provider, base_url, key_env } => {
            let provider = provider.or_else(|| base_url.as_ref().map(|_| "custom".to_owned()));
            if let Some(id) = provider.as_deref().filter(|id| *id != "custom") {
                ensure!(
                    Provider::named(id).is_some()
                        || config.providers.contains_key(id.trim_start_matches("custom:")),
                    "there is no provider `{id}`; `talaria setup` lists them, and --base-url names any other server"
                );
            }
            let given =
                [("provider", provider), ("model", Some(name)), ("base_url", base_url), ("key_env", key_env)];
            let entry: Map<_, _> = given
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), Value::from(value?))))
                .collect();
            ensure!(
                super::config::as_written(home, "fallback_model")?.is_none(),
                "config.yaml has the older `fallback_model`; make it an item of `fallback_providers` with `talaria config edit`"
            );
            change(home, &at(all.len()), Some(&entry.into()))?;
        }
        Action::Remove { which } => {
            let numbered = which.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let index = numbered.filter(|index| *index < all.len());
            let index = index.or_else(|| all.iter().position(|entry| entry.default.as_ref() == Some(&which)));
            let index = index
                .with_context(|| format!("there is no fallback `{which}`; `talaria fallback` lists them"))?;
            change(home, &at(index), None)?;
        }
        Action::Clear => ["fallback_model", "fallback_providers"]
            .into_iter()
            .try_for_each(|list| change(home, list, None))?,
    }
    list(&config::load(home)?.config.fallback_providers, json)
}

fn list(all: &[ModelSettings], json: bool) -> Result<()> {
    if json {
        let entry = |entry: &ModelSettings| json!({ "provider": entry.provider, "model": entry.default });
        return output::json(&all.iter().map(entry).collect::<Vec<_>>());
    }
    if all.is_empty() {
        return Ok(output::print(
            "There is no fallback; `talaria fallback add NAME --provider ID` adds one.",
        )?);
    }
    let rows = (1..).zip(all).map(|(number, entry): (usize, _)| {
        [
            number.to_string(),
            entry.default.clone().unwrap_or_default(),
            entry.provider.clone().unwrap_or_default(),
        ]
    });
    Ok(output::table(["NUMBER", "MODEL", "PROVIDER"], rows)?)
}
