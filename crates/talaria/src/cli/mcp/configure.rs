//! `talaria mcp configure`.

use anyhow::{Context, Error, Result, ensure};
use serde_json::json;
use talaria_protocol::text;

use super::{configured, key_of, usable};
use crate::cli::config::{change, load_aloud};
use crate::cli::{ask, output};
use crate::home::Home;

pub async fn run(home: &Home, name: &str) -> Result<()> {
    let (mut loaded, key) = (load_aloud(home)?, format!("{}.tools", key_of(name)));
    let chosen = configured(&loaded, name)?.tools.clone();
    ask::require_terminal(&format!("use `talaria config set {key}.include NAME,NAME`"))?;
    let all = &mut loaded.config.mcp_servers.get_mut(name).context("the server is gone")?.tools;
    (all.include, all.exclude, all.resources, all.prompts) = Default::default();
    let catalog = usable(&loaded, name)?.test().await.map_err(Error::msg)?;
    let names = || catalog.offers.iter().map(|offer| offer.own_name.as_str());
    let abouts = catalog.offers.iter().map(|offer| text::preview(&offer.spec.schema.description, 50));
    let options: Vec<_> =
        names().zip(abouts).map(|(tool, about)| (format!("{tool}  {about}"), chosen.admits(tool))).collect();
    ensure!(!options.is_empty(), "{name} has no tools");
    if let Some(ticked) = ask::tick("Tools to offer:", &options)? {
        let included: Vec<&str> = names().zip(&ticked).filter(|(_, is)| **is).map(|(tool, _)| tool).collect();
        ensure!(
            !included.is_empty(),
            "nothing was changed; to offer none, set `{}.enabled` to false",
            key_of(name)
        );
        let some = (included.len() < options.len()).then(|| json!(included));
        change(home, &format!("{key}.include"), some.as_ref())?;
        change(home, &format!("{key}.exclude"), None)?;
        output::print(format!("{name} offers {} of its {} tools", included.len(), options.len()))?;
    }
    // Its cached list is for the settings that were just tried.
    usable(&crate::config::load(home)?, name)?.test().await.map(drop).map_err(Error::msg)
}
