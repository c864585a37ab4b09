//! `talaria plugins enable`, `disable` and `remove`.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use talaria_plugins::discovery::{Found, Source};
use talaria_protocol::{Door, Right};

use super::{Shelf, missing};
use crate::cli::config::change;
use crate::cli::output;
use crate::config::Loaded;
use crate::features::plugins::flaws;
use crate::rules;

#[derive(clap::Args, Default)]
pub struct Narrowing {
    /// Narrow it: run it in the sandbox, with only its grants
    #[arg(long)]
    sandbox: bool,
    /// Narrow it and grant this, as in `host:example.com`, `secret:NAME`, `write:~/notes` or `tool:read_file`; may be repeated
    #[arg(long, value_name = "RULE", value_parser = |rule: &str| rules::settings::parse(rule).map(|_| rule.to_owned()))]
    allow: Vec<String>,
    /// Let it replace the built-in tools that it asks to
    #[arg(long)]
    allow_tool_override: bool,
    /// Take that back
    #[arg(long, conflicts_with = "allow_tool_override")]
    no_allow_tool_override: bool,
}

/// Enables a plugin with the rights that its entry gives it, or disables it.
pub async fn turn(loaded: Loaded, name: &str, on: bool) -> Result<()> {
    let shelf = Shelf::of(loaded)?;
    match on {
        true => turn_on(&shelf, name, Narrowing::default()).await.map(drop),
        false => turn_off(&shelf, name).map(drop),
    }
}

async fn turn_on(shelf: &Shelf, name: &str, narrowing: Narrowing) -> Result<Found> {
    let Narrowing { sandbox, allow, allow_tool_override, no_allow_tool_override } = narrowing;
    let (narrows, says_overrides) =
        (sandbox || !allow.is_empty(), allow_tool_override || no_allow_tool_override);
    let found = match shelf.find(name).ok().filter(|found| found.source != Source::Python) {
        Some(found) => found,
        None => shelf.all().await.named(name).cloned().with_context(|| missing(name))?,
    };
    let (home, settings, name) = (&shelf.loaded.home, &shelf.loaded.config.plugins, &found.name);
    // First, so that it is never enabled with more rights than were meant.
    if narrows || says_overrides {
        let written = shelf.loaded.written["plugins"]["entries"].as_object().cloned().unwrap_or_default();
        let key = written.keys().find(|key| found.is_named(key)).unwrap_or(name);
        let mut grants = shelf.plugins.adopt(found.clone()).entry.grants.clone();
        for rule in allow {
            let rule = absolute(rule)?;
            grants.extend((!grants.contains(&rule)).then_some(rule));
        }
        let mut entries = Value::from(written.clone());
        if narrows {
            (entries[key]["sandbox"], entries[key]["grants"]) = (true.into(), grants.into());
        }
        if says_overrides {
            entries[key]["allow_tool_override"] = allow_tool_override.into();
        }
        match key.contains('.') {
            true => change(home, "plugins.entries", Some(&entries))?,
            false => change(home, &format!("plugins.entries.{key}"), Some(&entries[key]))?,
        }
    }
    if !settings.enabled.iter().any(|own| found.is_named(own)) {
        change(
            home,
            "plugins.enabled",
            Some(&json!([&settings.enabled[..], std::slice::from_ref(name)].concat())),
        )?;
    }
    take_off(shelf, "disabled", &settings.disabled, &found).map(|()| found)
}

fn turn_off(shelf: &Shelf, name: &str) -> Result<Found> {
    let found = shelf.find(name)?;
    take_off(shelf, "enabled", &shelf.loaded.config.plugins.enabled, &found).map(|()| found)
}

pub async fn enable(shelf: &Shelf, name: &str, narrowing: Narrowing) -> Result<()> {
    let found = turn_on(shelf, name, narrowing).await?;
    let (shelf, name) = (shelf.reopened()?, &found.name);
    let plugin = shelf
        .plugins
        .enabled()
        .iter()
        .find(|plugin| found.is_named(plugin.name()))
        .with_context(|| missing(name))?;
    output::print(match &plugin.entry {
        entry if !entry.is_narrowed() => format!(
            "{name} is enabled. It runs with your rights, outside the sandbox, and its tools do not ask.\n\
             To narrow that: talaria plugins enable {name} --sandbox"
        ),
        entry => format!(
            "{name} is enabled and narrowed. It runs in the sandbox, and its tools do not ask. Its grants: {}",
            if entry.grants.is_empty() { "none".to_owned() } else { entry.grants.join(", ") }
        ),
    })?;
    plugin
        .examine()
        .await
        .map_err(|cause| anyhow!("{cause}. It stays enabled, and will load once that is mended"))?;
    output::print(plugin.summary())?;
    flaws(&shelf.loaded, &shelf.plugins, plugin).iter().for_each(|flaw| output::warning(flaw));
    let audience =
        shelf.agent.toolsets.select(None).audience(&Door::new("cli", Default::default()), String::new());
    if !audience.offers(&format!("plugin:{}", name.to_lowercase())) {
        output::warning(
            "your toolsets leave it out; add `plugins` to `toolsets` or `platform_toolsets.cli` in config.yaml",
        );
    }
    Ok(())
}

/// A path that is typed here means this folder's, which it would not in the config.
fn absolute(rule: String) -> Result<String> {
    Ok(match rules::settings::parse(&rule).map_err(anyhow::Error::msg)? {
        Right::Read(path) | Right::Write(path) if path.is_relative() && !path.starts_with("~") => {
            rules::right(&rule, &std::env::current_dir()?)?.to_string()
        }
        _ => rule,
    })
}

pub fn disable(shelf: &Shelf, name: &str) -> Result<()> {
    let found = turn_off(shelf, name)?;
    Ok(output::print(format!("{} is disabled. A chat that is open keeps it until it ends.", found.name))?)
}

pub fn remove(shelf: &Shelf, name: &str, yes: bool) -> Result<()> {
    let found = shelf.find(name)?;
    match found.source {
        Source::Home | Source::Installed => {}
        Source::Project => {
            bail!("{name} is the project's own; run `talaria plugins disable {name}`, or delete its folder")
        }
        Source::Python => {
            bail!("Talaria did not install {name}; run `talaria plugins disable {name}`, or use pip")
        }
    }
    let places: Vec<_> = found.folder.iter().chain(&found.environment).collect();
    let shown: Vec<_> = places.iter().map(|place| place.display().to_string()).collect();
    output::confirm(&format!("Delete {}?", shown.join(" and ")), yes)?;
    take_off(shelf, "enabled", &shelf.loaded.config.plugins.enabled, &found)?;
    // Of a link, only the link goes.
    for place in places {
        std::fs::remove_dir_all(place).with_context(|| format!("cannot delete {}", place.display()))?;
    }
    shelf.plugins.forget(&found.name);
    Ok(output::print(format!("{} is removed.", found.name))?)
}

fn take_off(shelf: &Shelf, list: &str, names: &[String], found: &Found) -> Result<()> {
    let rest: Vec<_> = names.iter().filter(|name| !found.is_named(name)).collect();
    if rest.len() == names.len() {
        return Ok(());
    }
    change(&shelf.loaded.home, &format!("plugins.{list}"), Some(&json!(rest)))
}
