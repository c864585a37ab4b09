//! `talaria policy explain`.

use anyhow::{Result, anyhow, bail};
use serde_json::json;
use talaria_core::{Door, Explanation};
use talaria_protocol::ToolCall;

use super::config::load_aloud;
use super::output;
use super::terms::Terms;
use crate::home::Home;
use crate::{backend, rules, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say what would happen to a call in this folder, and why; nothing is run
    Explain {
        /// A tool's name, or a shell command in quotes
        tool: String,
        /// The tool's arguments as JSON, or just its command, path or URL
        arguments: Option<String>,
        /// As in a session that holds outside text
        #[arg(long)]
        outside: bool,
        #[command(flatten)]
        terms: Terms,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(
    home: &Home,
    Args { action: Action::Explain { tool, arguments, outside, terms, json } }: Args,
) -> Result<()> {
    let loaded = load_aloud(home)?;
    let door = Door { can_ask: true, ..terms.door(backend::workspace(&loaded.config.terminal)?)? };
    let tools = wiring::toolsets(&loaded)?.select(None);
    let (name, given) = match arguments {
        None if !tools.may_have(&tool) && !tools.disabled().any(|spec| spec.schema.name == tool) => {
            ("terminal".to_owned(), tool)
        }
        arguments => (tool, arguments.unwrap_or_else(|| "{}".to_owned())),
    };
    let arguments = match name.as_str() {
        _ if serde_json::from_str::<serde_json::Map<_, _>>(&given).is_ok() => given,
        "terminal" => json!({ "command": given }).to_string(),
        "read_file" => json!({ "path": given }).to_string(),
        "write_file" => json!({ "path": given, "content": "" }).to_string(),
        "web_extract" => json!({ "urls": [given] }).to_string(),
        "http_request" => json!({ "url": given }).to_string(),
        _ => bail!(
            "give the arguments of `{name}` as a JSON object, or a whole shell command in one pair of quotes"
        ),
    };
    let (rules, call) =
        (rules::build(home, &loaded, &door.workspace)?, ToolCall { name, arguments, ..ToolCall::default() });
    let explanation =
        talaria_core::explain(&rules, &door, &tools, &call, outside).map_err(|cause| anyhow!(cause))?;
    if json {
        return output::json(&explanation);
    }

    let Explanation { tool, action, verdict, reason, grants, permissions, sandbox, .. } = explanation;
    let mut lines = vec![
        format!("{verdict}: {tool} {action}"),
        format!("This call {reason}."),
        format!("Permissions: {}", permissions.name()),
    ];
    lines.extend(grants.iter().map(|grant| format!("An allow rule that would cover it: {grant}")));
    match sandbox.filter(|_| ["allow", "ask"].contains(&verdict)) {
        Some(sandbox) if sandbox.on => {
            let folders: Vec<_> = sandbox
                .writable
                .iter()
                .filter(|path| path.exists())
                .map(|path| path.display().to_string())
                .collect();
            lines.push(format!(
                "Writes to: {}",
                if folders.is_empty() { "nothing that lasts".to_owned() } else { folders.join(", ") }
            ));
            lines.push(format!("Network: {}", sandbox.network));
            lines.extend(sandbox.secrets.iter().map(|name| format!("Gets the secret {name}")));
        }
        Some(_) => lines.push("The sandbox is switched off.".to_owned()),
        None => {}
    }
    Ok(output::print(lines.join("\n"))?)
}
