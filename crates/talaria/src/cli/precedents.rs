//! `talaria precedents`.

use anyhow::{Error, Result, ensure};
use serde_json::json;
use talaria_knowledge::precedents::Precedent;
use talaria_protocol::{Audience, text};

use super::config::load_aloud;
use super::history::{Past, origin};
use super::{output, progress};
use crate::features::{embedding, precedents};
use crate::home::Home;
use crate::models::ConfiguredModels;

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
    /// List them, with how often each was applied
    List,
    /// Find those most like a case
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// The most to show
        #[arg(long, default_value_t = 5)]
        limit: usize,
    },
    /// Show one, and where it came from
    Show { name: String },
    /// Fetch the embedding model if need be, and embed those that have no vector
    Index,
    /// Remove one. `revert` can bring it back
    Remove { name: String },
    #[command(flatten)]
    Past(Past),
}

pub async fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let models = ConfiguredModels::new(home, &loaded);
    let embedder = embedding::watched(&loaded, &models, progress::watcher());
    let precedents = precedents::open(&loaded, &models, embedder.clone());
    let list = |found: Vec<Precedent>, warnings: &[String]| -> Result<()> {
        warnings.iter().for_each(|warning| output::warning(warning));
        let row = |Precedent { name, situation, decision, .. }| {
            let times = precedents.shelf.applications(&name).len().to_string();
            [name, times, text::preview(&situation, 50), text::preview(&decision, 50)]
        };
        match (json, found.is_empty()) {
            (true, _) => output::json(&found),
            (false, true) => Ok(output::print("No precedent was found.")?),
            (false, false) => {
                Ok(output::table(["NAME", "APPLIED", "SITUATION", "DECISION"], found.into_iter().map(row))?)
            }
        }
    };
    match action.unwrap_or(Action::List) {
        Action::List => {
            let listing = precedents.shelf.list();
            list(listing.precedents().cloned().collect(), &listing.problems)
        }
        Action::Search { words, limit } => {
            let search = precedents.search(&Audience::owner(String::new()), &words.join(" "), limit).await;
            list(search.found, &search.warnings)
        }
        Action::Show { name } => {
            let (precedent, path) = precedents.shelf.find(&name).map_err(Error::msg)?;
            let times = precedents.shelf.applications(&precedent.name).len();
            let mut changes = precedents.shelf.log().changes().map_err(Error::msg)?;
            changes.retain(|change| path.file_name() == Some(change.edit.path.as_os_str()));
            if json {
                return output::json(
                    &json!({ "precedent": precedent, "path": path.to_string_lossy(), "times_applied": times, "changes": changes }),
                );
            }
            output::markdown(&precedent.markdown())?;
            output::print(format!("{}\nTimes applied: {times}", path.display()))?;
            let zone = loaded.config.time_zone()?;
            Ok(changes
                .iter()
                .try_for_each(|change| output::print(origin(change, &change.edit.reason, &zone)))?)
        }
        Action::Remove { name } => match precedents.shelf.remove(&name).map_err(Error::msg)? {
            removed if json => output::json(&removed),
            removed => Ok(output::print(format!("Removed {}.", removed.name))?),
        },
        Action::Past(past) => past.run(&precedents.shelf.log(), &loaded.config.time_zone()?, json),
        Action::Index => {
            let cure = "run `talaria config set embedding.enabled true`";
            ensure!(embedder.is_some(), "embeddings are off; {cure}");
            if let Some(embedder) = embedder.filter(|embedder| !embedder.is_ready()) {
                embedder.embed(&[String::new()]).await.map_err(Error::msg)?;
            }
            let count = precedents.index().await.map_err(Error::msg)?;
            if json {
                output::json(&json!({ "embedded": count }))
            } else {
                Ok(output::print(format!("Newly embedded: {count}."))?)
            }
        }
    }
}
