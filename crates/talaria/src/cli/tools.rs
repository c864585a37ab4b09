//! `talaria tools`.

use anyhow::{Result, bail};
use serde_json::json;
use talaria_core::{Toolbox, Toolsets};
use talaria_protocol::{ToolSpec, text};

use super::config::{change, load_aloud};
use super::output;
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
    if let Some((names, on)) = switch {
        toolsets.default = switched(&toolsets, &names, on)?;
        change(home, &format!("platform_toolsets.{platform}"), Some(&json!(toolsets.default)))?;
    }
    wiring::toolset_warnings(&loaded, &toolsets).iter().for_each(|warning| output::warning(warning));

    let chosen = toolsets.select(None);
    let tools = toolsets.tools.iter().map(|tool| (tool.spec(), has(&chosen, tool.spec())));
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

fn has(toolbox: &Toolbox, spec: &ToolSpec) -> bool {
    toolbox.enabled().any(|enabled| enabled.schema.name == spec.schema.name)
}

/// The platform's list with `names` switched: whole toolsets where that is exact, otherwise single tools.
fn switched(toolsets: &Toolsets, names: &[String], on: bool) -> Result<Vec<String>> {
    names.iter().try_for_each(|name| toolsets.check(name))?;
    let (before, named) = (toolsets.select(None), toolsets.select(Some(names)));
    if on
        && let Some(name) = names
            .iter()
            .find(|name| toolsets.select(Some(std::slice::from_ref(name))).enabled().next().is_none())
    {
        bail!("`{name}` is off everywhere; take it out of `agent.disabled_toolsets` first");
    }
    let is_on = |spec: &ToolSpec| if has(&named, spec) { on } else { has(&before, spec) };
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
    // Names that select nothing in this version are the owner's all the same.
    list.extend(toolsets.default.iter().filter(|name| toolsets.check(name).is_err()).cloned());
    Ok(list)
}
