//! What a server offers: as it lists it, as that is cached, and as the config makes tools of it.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{Permissions, ToolSchema, ToolSpec, text};

use super::connection::Connection;
use super::failure::Failure;
use super::settings::{Act, Settings, covers};
use super::utilities::Utility;
use super::{names, replace_file, schema};

const MAX_TOOLS: usize = 2000;
const MAX_PAGES: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 4000;

/// The server's own words.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Listing {
    /// A digest of the settings under which it was made.
    made_for: String,
    tools: Vec<Value>,
    has_resources: bool,
    has_prompts: bool,
}

/// The tools that are offered, and what is amiss among them.
pub struct Catalog {
    pub offers: Vec<Offer>,
    pub permissions: Permissions,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct Offer {
    pub spec: ToolSpec,
    /// The server's name for it.
    pub own_name: String,
    pub act: Act,
    /// Whether it deals with strangers.
    pub open_world: bool,
    pub granted: bool,
    pub(super) utility: Option<Utility>,
}

impl Offer {
    /// Whether its arguments may reach strangers.
    pub fn reaches_out(&self) -> bool {
        self.open_world && !matches!(self.utility, Some(Utility::ListResources | Utility::ListPrompts))
    }
}

impl Listing {
    pub async fn fetch(connection: &Connection, settings: &Settings) -> Result<Self, Failure> {
        let has = |capability: &str| connection.capabilities.get(capability).is_some();
        let (has_resources, has_prompts) = (has("resources"), has("prompts"));
        let mut listing = Self { made_for: digest(settings), tools: Vec::new(), has_resources, has_prompts };
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let mut page = match connection.request("tools/list", params).await {
                // Some have tools without saying so, and so all are asked.
                Err(Failure::Refused(_)) if !has("tools") => return Ok(listing),
                page => page?,
            };
            if let Some(Value::Array(tools)) = page.get_mut("tools") {
                listing.tools.append(tools);
            }
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                _ if listing.tools.len() > MAX_TOOLS => break,
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(listing),
            }
        }
        Err(Failure::Refused(format!("its list has more than {MAX_TOOLS} tools or {MAX_PAGES} pages")))
    }

    /// A cache that is damaged, or was made for another command or address, is as good as none.
    pub fn read(path: &Path, settings: &Settings) -> Option<Self> {
        let listing: Self = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        (listing.made_for == digest(settings)).then_some(listing)
    }

    pub fn write(&self, path: &Path, settings: &Settings) -> io::Result<()> {
        if Self::read(path, settings).as_ref() == Some(self) { Ok(()) } else { replace_file(path, self) }
    }
}

/// Of all that may change what a server lists.
fn digest(
    Settings { command, args, env, cwd, url, headers, sampling, elicitation, .. }: &Settings,
) -> String {
    names::digest(
        &json!([command, args, env, cwd, url, headers, sampling.enabled, elicitation.enabled]).to_string(),
    )
}

impl Catalog {
    pub(super) fn new(server: &str, settings: &Settings, listing: &Listing) -> Self {
        let (mut offers, mut warnings, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut listed = Vec::new();
        for tool in &listing.tools {
            match tool["name"].as_str().filter(|name| !name.is_empty()) {
                Some(name) if seen.insert(name) => listed.push((name, tool)),
                Some(name) => warnings.push(format!("it lists `{}` twice", text::preview(name, 80))),
                None => warnings.push("a tool with no name is left out".to_owned()),
            }
        }
        let offer = |own_name: &str, schema: ToolSchema, act, open_world, utility| Offer {
            own_name: own_name.to_owned(),
            act: settings.tools.act_of(own_name).unwrap_or(act),
            open_world: settings.open_world.unwrap_or(open_world),
            granted: settings.is_granted(own_name, &schema.name),
            utility,
            spec: ToolSpec { schema, toolset: format!("mcp-{}", server.to_lowercase()), core: false },
        };
        let is_open = |tool: &Value| tool["annotations"]["openWorldHint"] != false;
        let own_names: Vec<&str> = listed.iter().map(|(name, _)| *name).collect();
        for ((own, tool), name) in listed.iter().zip(names::tool_names(server, &own_names)) {
            match settings.tools.admits(own).then(|| schema::repair(&tool["inputSchema"])) {
                Some(Ok(parameters)) => {
                    let about = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
                    let description = text::head(about.trim(), MAX_DESCRIPTION_BYTES).to_owned();
                    let schema = ToolSchema { name, description, parameters: parameters.into() };
                    offers.push(offer(own, schema, act_of(&tool["annotations"]), is_open(tool), None));
                }
                Some(Err(flaw)) => {
                    warnings.push(format!("`{}` is left out: its schema {flaw}", text::preview(own, 80)));
                }
                None => {}
            }
        }

        // Resources and prompts say nothing of strangers, so they are taken to be like the tools.
        let open_world = listed.is_empty() || listed.iter().any(|(_, tool)| is_open(tool));
        let resources = listing.has_resources && settings.tools.resources;
        let mut known = own_names;
        for utility in Utility::all(resources, listing.has_prompts && settings.tools.prompts) {
            let schema = utility.schema(&format!("{}{}", names::prefix(server), utility.name()));
            if !offers.iter().any(|own| own.spec.schema.name.eq_ignore_ascii_case(&schema.name)) {
                offers.push(offer(utility.name(), schema, Act::Read, open_world, Some(utility)));
                known.push(utility.name());
            }
        }
        let tools = &settings.tools;
        let named = tools.include.iter().chain(&tools.exclude).chain(tools.effects.keys());
        for name in named.filter(|name| !known.iter().any(|own| covers(name, own))) {
            warnings.push(format!("`tools` names `{name}`, which it does not have"));
        }
        let warnings = warnings.iter().map(|warning| format!("the MCP server {server}: {warning}")).collect();
        Self { offers, permissions: settings.permissions, warnings }
    }
}

/// A tool that says nothing is taken to change things, but not to destroy them.
fn act_of(annotations: &Value) -> Act {
    match (&annotations["readOnlyHint"], &annotations["destructiveHint"]) {
        (Value::Bool(true), _) => Act::Read,
        (_, Value::Bool(true)) => Act::Destroy,
        _ => Act::Write,
    }
}
