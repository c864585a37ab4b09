//! Shows servers and their tools.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use talaria_mcp::client::{Act, Catalog, Offer, Settings};
use talaria_protocol::{Permissions, text};

use super::usable;
use crate::cli::output;
use crate::config::Loaded;
use crate::features::mcp;

/// A server, as far as it is known without starting it.
#[derive(Serialize)]
pub struct State {
    pub name: String,
    /// Its program or its host; the rest may hold a key.
    place: String,
    permissions: Permissions,
    grants: Vec<String>,
    tools: Option<usize>,
    pub state: &'static str,
}

pub fn states(loaded: &Loaded) -> Result<Vec<State>> {
    let state = |(name, settings): (&String, &Settings)| {
        let server = mcp::open(loaded, name, settings)?;
        let tools = server.catalog().map(|catalog| catalog.offers.len());
        let url = settings.url.as_deref().and_then(|url| talaria_net::Url::parse(url).ok());
        let state = match tools {
            _ if !settings.enabled => "off",
            _ if mcp::flaw(&loaded.config, name, settings).is_some() => "misconfigured",
            _ if url.is_some() && settings.uses_oauth() && !server.is_logged_in() => "needs a login",
            None => "not tried yet",
            Some(_) => "on",
        };
        let place = url.map(|url| url.origin().ascii_serialization()).or(settings.command.clone());
        let (permissions, grants) = (settings.permissions, settings.grants.clone());
        Ok(State { name: name.clone(), place: place.unwrap_or_default(), permissions, grants, tools, state })
    };
    loaded.config.mcp_servers.iter().map(state).collect()
}

/// For `doctor`.
pub async fn try_server(loaded: &Loaded, name: &str) -> Result<std::sync::Arc<Catalog>> {
    usable(loaded, name)?.test().await.map_err(anyhow::Error::msg)
}

pub fn list(loaded: &Loaded, json: bool) -> Result<()> {
    let states = states(loaded)?;
    if json {
        return output::json(&states);
    }
    if states.is_empty() {
        return Ok(output::print("There is no MCP server. `talaria mcp add --help` shows how to add one.")?);
    }
    let row = |State { name, place, permissions, grants, tools, state }| {
        let tools = tools.map_or("?".to_owned(), |count| count.to_string());
        [
            name,
            text::preview(&place, 50),
            tools,
            permissions.name().to_owned(),
            grants.join(" "),
            state.to_owned(),
        ]
    };
    Ok(output::table(
        ["SERVER", "AT", "TOOLS", "PERMISSIONS", "GRANTS", "STATE"],
        states.into_iter().map(row),
    )?)
}

pub fn tools(Catalog { offers, permissions, warnings }: &Catalog, json: bool) -> Result<()> {
    warnings.iter().for_each(|warning| output::warning(warning));
    if json {
        let describe = |Offer { spec, own_name, act, open_world, granted, .. }: &Offer| {
            json!({
                "name": spec.schema.name, "own_name": own_name, "effect": act, "open_world": open_world,
                "granted": granted, "description": spec.schema.description, "parameters": spec.schema.parameters,
            })
        };
        return output::json(&offers.iter().map(describe).collect::<Vec<_>>());
    }
    let row = |offer: &Offer| {
        let effect = match offer.act {
            Act::Read => "read",
            Act::Write => "write",
            Act::Destroy => "destroy",
        };
        let runs = runs(offer, *permissions);
        let schema = &offer.spec.schema;
        [schema.name.clone(), effect.to_owned(), runs.to_owned(), text::preview(&schema.description, 50)]
    };
    Ok(output::table(["TOOL", "EFFECT", "RUNS", "DOES"], offers.iter().map(row))?)
}

/// When a tool of a server with this level runs.
pub fn runs(offer: &Offer, permissions: Permissions) -> &'static str {
    match (offer.granted, offer.act, offer.reaches_out()) {
        (_, Act::Write | Act::Destroy, _) if permissions == Permissions::ReadOnly => "never",
        (_, Act::Write | Act::Destroy, _) if permissions == Permissions::Draft => "as a draft",
        (false, Act::Destroy, _) => "with your yes",
        (false, _, true) => "unasked until outside text",
        _ => "unasked",
    }
}
