//! `talaria plugins list`. It runs no plugin that is not enabled.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_plugins::Plugin;
use talaria_plugins::discovery::Found;
use talaria_protocol::text;

use super::Shelf;
use crate::cli::output;
use crate::config::Loaded;
use crate::features::plugins::flaws;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Only the enabled ones
    #[arg(long)]
    enabled: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn running<'a>(shelf: &'a Shelf, found: &Found) -> Option<&'a Plugin> {
    shelf.plugins.enabled().iter().find(|plugin| found.is_named(plugin.name())).map(|plugin| &**plugin)
}

fn state(shelf: &Shelf, found: &Found) -> &'static str {
    match running(shelf, found) {
        None => "not enabled",
        Some(plugin) if plugin.failure().is_some() => "failed",
        Some(plugin) if plugin.entry.is_narrowed() => "narrowed",
        Some(_) => "enabled",
    }
}

fn describe(shelf: &Shelf, found: &Found) -> Value {
    let plugin = running(shelf, found);
    let known = plugin.and_then(|plugin| plugin.known()).unwrap_or_default();
    let tools = known.tools.iter().filter(|tool| tool.hindrance.is_none());
    json!({
        "name": found.name, "status": state(shelf, found), "version": found.field("version"),
        "description": found.field("description"), "source": found.source.name(),
        "tools": tools.map(|tool| &tool.name).collect::<Vec<_>>(),
        "skills": known.skills.iter().map(|skill| format!("{}:{}", found.name, skill.name)).collect::<Vec<_>>(),
        "commands": known.commands.iter().map(|command| &command.name).collect::<Vec<_>>(),
        "warnings": plugin.map(|plugin| flaws(&shelf.loaded, &shelf.plugins, plugin)).unwrap_or_default(),
        "error": plugin.and_then(|plugin| plugin.failure()).or(found.flaw.clone()),
    })
}

/// Every plugin, as `--json` has it.
pub async fn described(loaded: Loaded) -> Result<Vec<Value>> {
    let shelf = Shelf::of(loaded)?;
    let (all, _) = tokio::join!(shelf.all(), shelf.plugins.prepare());
    Ok(all.found.iter().map(|found| describe(&shelf, found)).collect())
}

pub(super) async fn run(shelf: &Shelf, args: Args) -> Result<()> {
    let Shelf { loaded, plugins, .. } = shelf;
    let (all, _) = tokio::join!(shelf.all(), plugins.prepare());
    let shown: Vec<_> =
        all.found.iter().filter(|found| !args.enabled || running(shelf, found).is_some()).collect();
    if args.json {
        return output::json(&shown.iter().map(|found| describe(shelf, found)).collect::<Vec<_>>());
    }
    if shown.is_empty() {
        return Ok(output::print(
            "No plugins. `talaria plugins install` adds one, and `talaria plugins new` starts one.",
        )?);
    }
    let row = |found: &&Found| {
        let about = text::preview(found.flaw.as_ref().unwrap_or(&found.field("description")), 70);
        [
            found.name.clone(),
            state(shelf, found).to_owned(),
            found.field("version"),
            found.source.name().to_owned(),
            about,
        ]
    };
    output::table(["PLUGIN", "STATE", "VERSION", "FROM", "DOES"], shown.iter().map(row))?;
    for plugin in plugins.enabled() {
        output::print(format!("\n{}", plugin.summary()))?;
        flaws(loaded, plugins, plugin)
            .iter()
            .try_for_each(|flaw| output::print(format!("  warning: {flaw}")))?;
    }
    Ok(())
}
