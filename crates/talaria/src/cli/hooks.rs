//! `talaria hooks`: what listens to which event, and the owner's consent to shell hooks.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use talaria_plugins::Plugins;
use talaria_plugins::hooks::consent::{self, Consents};
use talaria_plugins::hooks::{Folders, GUARD, PluginHooks, Settings};
use talaria_protocol::{Hooks, ToolCx};

use super::config::load_aloud;
use super::output;
use crate::config::{self, Loaded};
use crate::features::{hooks, plugins};
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show every hook, and why any of them would not run
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let the shell hooks in config.yaml run, with your rights
    Accept {
        /// Only the hooks with this command
        command: Option<String>,
    },
    /// Take that back for a command
    Revoke { command: String },
    /// Run an event's shell hooks on a made-up call, and show what they answer
    Test {
        #[arg(value_parser = clap::builder::PossibleValuesParser::new(Settings::EVENTS), hide_possible_values = true)]
        event: String,
        /// The tool's name
        #[arg(long, value_name = "NAME", default_value = "terminal")]
        for_tool: String,
        /// A JSON object of the event's arguments, such as {"args": {"command": "ls"}}
        #[arg(long, value_name = "PATH")]
        payload_file: Option<std::path::PathBuf>,
    },
}

#[derive(Serialize)]
pub struct Listed {
    pub event: String,
    /// `shell`, `plugin` or `folder`.
    pub kind: &'static str,
    pub name: String,
    /// Why it would not run.
    pub problem: Option<String>,
}

pub async fn run(home: &Home, Args { verb }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    match verb.unwrap_or(Verb::List { json: false }) {
        Verb::List { json } => {
            let plugins = plugins::open(&loaded);
            plugins.prepare().await.iter().for_each(|problem| output::warning(problem));
            show(&list(&loaded, &plugins), json)
        }
        Verb::Accept { command } => {
            let mut chosen = written(&loaded);
            chosen.retain(|(_, own)| command.as_ref().is_none_or(|command| command.trim() == *own));
            ensure!(
                !chosen.is_empty(),
                "config.yaml has no such shell hook; `talaria hooks list` shows those it has"
            );
            accept(home, &chosen)?;
            Ok(chosen
                .iter()
                .try_for_each(|(event, command)| output::print(format!("Accepted at {event}: {command}")))?)
        }
        Verb::Revoke { command } => {
            change(home, |consents| {
                ensure!(
                    consents.revoke(&command),
                    "that command has no consent; `talaria hooks list` shows the commands"
                );
                Ok(())
            })?;
            Ok(output::print(
                "Revoked. While it stays in config.yaml as a pre_tool_call hook, it blocks its calls.",
            )?)
        }
        Verb::Test { event, for_tool, payload_file } => test(&loaded, &event, &for_tool, payload_file).await,
    }
}

/// `--accept-hooks`.
pub fn accept_all(home: &Home) -> Result<()> {
    let loaded = config::load(home)?;
    let all = written(&loaded);
    if all.is_empty() { Ok(()) } else { accept(home, &all) }
}

/// Before a chat, asks about each shell hook that has no consent yet.
pub fn ask_for_consent(loaded: &Loaded) -> Result<()> {
    if loaded.config.hooks.all().next().is_none() {
        return Ok(());
    }
    let shell = hooks::shell(loaded);
    for (event, hook) in loaded.config.hooks.all().filter(|(event, hook)| shell.consent(event, hook).is_err())
    {
        let cost =
            if event == GUARD { " Until you agree, the calls that it guards are blocked." } else { "" };
        output::note(&format!("config.yaml has a new {event} hook, which would run with your rights.{cost}"));
        if output::agrees(&format!("Let `{}` run?", hook.command()), false)? {
            accept(&loaded.home, &[(event, hook.command())])?;
        }
    }
    Ok(())
}

/// It starts nothing, so a plugin's hooks are those that it last registered.
pub fn list(loaded: &Loaded, plugins: &Arc<Plugins>) -> Vec<Listed> {
    let (shell, mut all) = (hooks::shell(loaded), Vec::new());
    let mut add = |event: &str, kind, name: &str, problem| {
        all.push(Listed { event: event.to_owned(), kind, name: name.to_owned(), problem });
    };
    for plugin in plugins.enabled() {
        let (known, failure) = (plugin.last_known(), plugin.failure());
        let mut events: Vec<_> = PluginHooks::events(&known).collect();
        if failure.is_some() && !events.contains(&GUARD) && PluginHooks::new(Arc::clone(plugin)).may_guard() {
            events.push(GUARD);
        }
        events.into_iter().for_each(|event| add(event, "plugin", plugin.name(), failure.clone()));
    }
    for (event, hook) in loaded.config.hooks.all() {
        add(event, "shell", hook.command(), shell.hindrance(event, hook).map(|what| format!("it {what}")));
    }
    for folder in Folders::new(Arc::clone(plugins)).all() {
        add(&folder.events.join(", "), "folder", &format!("hooks/{}", folder.name), folder.flaw.clone());
    }
    all
}

impl Listed {
    pub fn complaint(&self) -> Option<String> {
        let cost = if self.event == GUARD { " The calls that it guards are blocked." } else { "" };
        Some(format!("The {} hook `{}`: {}.{cost}", self.kind, self.name, self.problem.as_ref()?))
    }
}

fn show(all: &[Listed], json: bool) -> Result<()> {
    if json {
        return output::json(&all);
    }
    if all.is_empty() {
        return Ok(output::print("There are no hooks.")?);
    }
    let row = |hook: &Listed| {
        let state = if hook.problem.is_some() { "see below" } else { "ready" };
        [&hook.event, hook.kind, &hook.name, state].map(str::to_owned)
    };
    output::table(["EVENT", "KIND", "HOOK", "STATE"], all.iter().map(row))?;
    Ok(all
        .iter()
        .filter_map(Listed::complaint)
        .try_for_each(|complaint| output::print(format!("\n{complaint}")))?)
}

async fn test(loaded: &Loaded, event: &str, tool: &str, file: Option<std::path::PathBuf>) -> Result<()> {
    let mut arguments = json!({ "session_id": "test" });
    if event.contains("tool") {
        (arguments["tool_name"], arguments["args"]) = (tool.into(), json!({ "command": "echo hello" }));
    }
    if let Some(file) = file {
        let text =
            crate::home::read_text(&file)?.with_context(|| format!("there is no {}", file.display()))?;
        let Ok(Value::Object(fields)) = serde_json::from_str(&text) else {
            bail!("{} must hold one JSON object", file.display());
        };
        fields.into_iter().for_each(|(name, value)| arguments[name] = value);
    }
    let cx = ToolCx::new("test".to_owned(), std::env::current_dir()?, Default::default(), 0);
    let answers = hooks::shell(loaded).fire(event, &arguments, &cx).await;
    ensure!(
        !answers.is_empty(),
        "no shell hook of `hooks.{event}` concerns that; `talaria hooks list` shows them"
    );
    for answer in answers.iter().flatten() {
        output::print(if answer.is_null() {
            "It ran, and changes nothing.".to_owned()
        } else {
            answer.to_string()
        })?;
    }
    let failures: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn written(loaded: &Loaded) -> Vec<(&'static str, &str)> {
    loaded.config.hooks.all().map(|(event, hook)| (event, hook.command())).collect()
}

fn accept(home: &Home, hooks: &[(&str, &str)]) -> Result<()> {
    let now = format!("{:.0}", jiff::Timestamp::now());
    change(home, |consents| {
        hooks.iter().for_each(|(event, command)| consents.give(event, command, &now));
        Ok(())
    })
}

fn change(home: &Home, edit: impl FnOnce(&mut Consents) -> Result<()>) -> Result<()> {
    home.update(&consent::path(&home.path), |text| {
        let mut consents = Consents::parse(&home.path, text).map_err(|cause| anyhow!(cause))?;
        edit(&mut consents)?;
        Ok(format!("{:#}\n", json!(consents)))
    })
}
