//! `talaria tools`.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use serde_json::json;
use talaria_core::{Toolbox, Toolsets, toolset_of};
use talaria_protocol::{ToolSpec, text};

use super::config::{change, load_aloud};
use super::{ask, output};
use crate::home::Home;
use crate::wiring;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The platform whose tools are meant
    #[arg(long, global = true, default_value = "cli")]
    platform: String,
    /// Print JSON, with each tool's parameters
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tools
    List,
    /// Switch toolsets or tools on
    Enable {
        #[arg(required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
    /// Switch toolsets or tools off
    Disable {
        #[arg(required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
}

pub fn run(home: &Home, Args { action, platform, json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    anyhow::ensure!(
        crate::config::is_front_door(&platform),
        "there is no platform `{platform}`; use cli, cron or one such as telegram"
    );
    let mut toolsets = wiring::toolsets(&loaded)?;
    toolsets.default = loaded.config.toolsets_of(&platform);
    let switch = match action {
        None | Some(Action::List) => None,
        Some(Action::Enable { names }) => Some((names, true)),
        Some(Action::Disable { names }) => Some((names, false)),
    };
    wiring::toolset_warnings(&loaded, &toolsets).iter().for_each(|warning| output::warning(warning));
    if let Some((names, on)) = switch {
        toolsets.default = switched(&toolsets, &names, on)?;
        change(home, &format!("platform_toolsets.{platform}"), Some(&json!(toolsets.default)))?;
        if !json {
            return Ok(output::print(format!(
                "{} is {} for {platform}",
                names.join(", "),
                if on { "on" } else { "off" }
            ))?);
        }
    }

    let (chosen, added) =
        (names_in(&toolsets.select(None)), toolsets.sources.iter().flat_map(|source| source.tools()));
    let all: Vec<_> = toolsets.tools.iter().cloned().chain(added).collect();
    let specs = all.iter().map(|tool| tool.spec()).filter(|spec| !spec.schema.name.starts_with('/'));
    let tools = specs.map(|spec| (spec, chosen.contains(&spec.schema.name)));
    if json {
        let describe = |(ToolSpec { schema, toolset, core }, enabled): (&ToolSpec, bool)| {
            json!({
                "name": schema.name, "toolset": toolset, "enabled": enabled, "core": core,
                "description": schema.description, "parameters": schema.parameters,
            })
        };
        return output::json(&tools.map(describe).collect::<Vec<_>>());
    }
    let rows = tools.map(|(spec, enabled)| {
        let offered = if !enabled {
            "off"
        } else if spec.core {
            "always"
        } else {
            "on demand"
        };
        let first_sentence =
            spec.schema.description.split(". ").next().unwrap_or_default().trim_end_matches('.');
        [
            spec.schema.name.clone(),
            spec.toolset.clone(),
            offered.to_owned(),
            text::preview(first_sentence, 70),
        ]
    });
    Ok(output::table(["TOOL", "TOOLSET", "OFFERED", "DOES"], rows)?)
}

/// `talaria setup tools`.
pub fn choose(home: &Home) -> Result<()> {
    ask::require_terminal("use `talaria tools enable NAME` and `talaria tools disable NAME`")?;
    let mut toolsets = wiring::toolsets(&load_aloud(home)?)?;
    let (on, mut members) = (names_in(&toolsets.select(None)), BTreeMap::<String, Vec<String>>::new());
    for spec in
        toolsets.tools.iter().map(|tool| tool.spec()).filter(|spec| !spec.schema.name.starts_with('/'))
    {
        members.entry(spec.toolset.clone()).or_default().push(spec.schema.name.clone());
    }
    let option = |(toolset, tools): (&String, &Vec<String>)| {
        (
            format!("{toolset}  {}", text::preview(&tools.join(", "), 50)),
            tools.iter().any(|tool| on.contains(tool)),
        )
    };
    let options: Vec<_> = members.iter().map(option).collect();
    let Some(ticked) = ask::tick("Toolsets in the terminal:", &options)? else { return Ok(()) };
    if options.iter().map(|(_, was)| was).eq(&ticked) {
        return Ok(());
    }
    for (toolset, ((_, was), is)) in members.into_keys().zip(options.into_iter().zip(ticked)) {
        if was != is {
            toolsets.default = switched(&toolsets, &[toolset], is)?;
        }
    }
    change(home, "platform_toolsets.cli", Some(&json!(toolsets.default)))?;
    Ok(output::print(format!("Set platform_toolsets.cli in {}", home.config().display()))?)
}

/// Its tools, and the toolsets of the servers and plugins that it has whole.
fn names_in(toolbox: &Toolbox) -> HashSet<String> {
    let tools = toolbox.enabled().cloned().chain(toolbox.known());
    tools.map(|spec| spec.schema.name).chain(toolbox.added()).collect()
}

/// The platform's list with `names` switched: whole toolsets where that is exact, otherwise single tools.
fn switched(toolsets: &Toolsets, names: &[String], on: bool) -> Result<Vec<String>> {
    names.iter().try_for_each(|name| toolsets.check(name))?;
    let (before, named) = (names_in(&toolsets.select(None)), names_in(&toolsets.select(Some(names))));
    if on
        && let Some(name) =
            names.iter().find(|name| names_in(&toolsets.select(Some(std::slice::from_ref(name)))).is_empty())
    {
        bail!("`{name}` is off everywhere; take it out of `agent.disabled_toolsets` first");
    }
    let is_chosen = |name: &String| if named.contains(name) { on } else { before.contains(name) };
    let is_on = |spec: &ToolSpec| is_chosen(&spec.schema.name);
    let specs = || toolsets.tools.iter().map(|tool| tool.spec());
    let whole = |toolset: &str| specs().filter(|spec| spec.toolset == toolset).all(is_on);
    if let Some(spec) =
        specs().find(|spec| is_on(spec) && spec.schema.name == spec.toolset && !whole(&spec.toolset))
    {
        bail!(
            "`{0}` names both a tool and its toolset; to leave out only part of it, list that in `agent.disabled_toolsets`",
            spec.toolset
        );
    }
    let mut list: Vec<String> = specs()
        .filter(|spec| is_on(spec))
        .map(|spec| if whole(&spec.toolset) { &spec.toolset } else { &spec.schema.name }.clone())
        .collect();
    list.dedup();
    list.extend(of_sources(toolsets, is_chosen));
    // Names that select nothing in this version are the owner's all the same.
    list.extend(toolsets.default.iter().filter(|name| toolsets.check(name).is_err()).cloned());
    Ok(list)
}

/// The same for servers and plugins. A list that names no MCP server would have them all.
fn of_sources(toolsets: &Toolsets, is_chosen: impl Fn(&String) -> bool) -> Vec<String> {
    let (mut list, mut servers, mut all_servers) = (Vec::new(), Vec::new(), Vec::new());
    for source in &toolsets.sources {
        let (toolset, tools) = (toolset_of(&**source), source.tools());
        let mut names: Vec<_> = tools.iter().map(|tool| tool.spec().schema.name.clone()).collect();
        names.retain(|name| !name.starts_with('/'));
        if is_chosen(&toolset) && names.iter().all(&is_chosen) {
            names = vec![toolset.clone()];
        }
        names.retain(&is_chosen);
        if source.names().iter().any(|name| name == "mcp") {
            servers.extend(names);
            all_servers.push(toolset);
        } else {
            list.extend(names);
        }
    }
    match servers {
        _ if all_servers.is_empty() => {}
        none if none.is_empty() => list.push("no_mcp".to_owned()),
        all if all == all_servers => list.push("mcp".to_owned()),
        some => list.extend(some),
    }
    list
}
