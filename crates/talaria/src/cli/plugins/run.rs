//! Runs a plugin's code from the command line: a tool, or a command that it has added.

use std::process::ExitCode;

use anyhow::{Context, Error, Result, bail};
use serde_json::Value;
use talaria_plugins::{Plugin, same_name};
use talaria_protocol::{Call, Door, Op, Sessions};

use super::Shelf;
use crate::cli::oneshot::{self, Format, Noise};
use crate::cli::terms::Terms;
use crate::cli::{output, stdin};
use crate::home::Home;
use crate::{backend, config};

#[derive(clap::Args)]
pub struct Args {
    tool: String,
    /// A JSON object, or `-` to read one from stdin
    #[arg(default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    terms: Terms,
}

pub async fn call(
    Shelf { loaded, plugins, agent }: &Shelf,
    Args { tool, arguments, terms }: Args,
) -> Result<ExitCode> {
    let written = if arguments == "-" { stdin::read(false)? } else { arguments };
    let example = r#"the arguments must be a JSON object, such as '{"text": "hello"}'"#;
    let arguments =
        Value::Object(serde_json::from_str(written.trim_start_matches('\u{feff}')).context(example)?);
    plugins.prepare().await.iter().for_each(|problem| output::warning(problem));
    let has_it =
        |plugin: &&std::sync::Arc<Plugin>| plugin.last_known().tools.iter().any(|own| own.name == tool);
    let Some(plugin) = plugins.enabled().iter().find(has_it) else {
        bail!("no enabled plugin has the tool `{tool}`; `talaria plugins list` shows their tools");
    };
    let known = plugin.examine().await.map_err(Error::msg)?;
    if let Some(why) = known.tools.iter().find(|own| own.name == tool).and_then(|own| own.hindrance.as_ref())
    {
        bail!("`{tool}` is not available: {why}");
    }
    let toolsets = Some([loaded.config.cli_toolsets(), vec!["plugins".to_owned()]].concat());
    let door = Door {
        direct: true,
        toolsets,
        source: "plugins".to_owned(),
        ..terms.door(backend::workspace(&loaded.config.terminal)?)?
    };
    let op =
        Op::Call { key: String::new(), text: format!("{tool} {arguments}"), call: Call { tool, arguments } };
    oneshot::run(agent.clone().connect(door)?, Some(op), Some(Format::Markdown), Noise::Silent).await
}

/// `None` if no enabled plugin has a command by the first of the words.
pub async fn command_line(home: &Home, words: &[String]) -> Result<Option<ExitCode>> {
    let loaded = config::load(home).ok().filter(|loaded| !loaded.config.plugins.enabled.is_empty());
    let (Some(loaded), Some((name, rest))) = (loaded, words.split_first()) else { return Ok(None) };
    let shelf = Shelf::of(loaded)?;
    shelf.plugins.prepare().await.iter().for_each(|problem| output::warning(problem));
    for plugin in shelf.plugins.enabled() {
        if let Some(own) = plugin.last_known().cli_commands.iter().find(|own| same_name(own, name)) {
            return Ok(Some(plugin.run_command_line(own, rest).await.map_err(Error::msg)?.into()));
        }
    }
    Ok(None)
}
