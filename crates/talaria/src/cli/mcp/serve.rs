//! `talaria mcp serve`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use talaria_core::Door;
use talaria_mcp::serve::{self, SERVE};
use talaria_protocol::{Call, EndReason, EventKind, Level, Link, Op};

use crate::cli::config::load_aloud;
use crate::cli::output;
use crate::cli::terms::Terms;
use crate::home::Home;
use crate::{backend, features, wiring};

const SOURCE: &str = "mcp";
/// For servers and plugins to list their tools. Many clients give up on a handshake after 30 s.
const PATIENCE: Duration = Duration::from_secs(20);
const OFFERED: [&str; 7] =
    ["session_search", "memory", "skills_list", "skill_view", "skill_manage", "workflows", "messaging"];

#[derive(clap::Args)]
pub struct Args {
    /// The toolsets or tools to offer [default: history, memory, skills, workflows and messaging]
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    #[command(flatten)]
    terms: Terms,
}

pub async fn run(home: &Home, Args { toolsets, terms }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    // Another agent's model is nobody's to vouch for.
    ensure!(
        !loaded.config.local_only,
        "`local_only` is set, and another agent may send what it reads to a cloud model"
    );
    let mut kit = wiring::kit(&loaded)?;
    kit.toolsets.tools.push(features::memory::open(&loaded).reader());
    toolsets.iter().flatten().try_for_each(|name| kit.toolsets.check(name))?;
    let chosen = toolsets.unwrap_or_else(|| OFFERED.map(str::to_owned).into());
    let offered = kit.toolsets.select(Some(&chosen));
    let late = |_| vec!["a server or plugin is slow to start, so its tools are left out".to_owned()];
    let warnings = tokio::time::timeout(PATIENCE, offered.discover(None)).await.unwrap_or_else(late);
    warnings.iter().for_each(|warning| output::warning(warning));
    kit.toolsets.tools.push(serve::tool(offered.known()));
    // A workflow's steps have the tools that they would have in a terminal.
    let usable = [kit.toolsets.default.clone(), chosen, vec![SERVE.to_owned()]].concat();

    let door = terms.door(backend::workspace(&loaded.config.terminal)?)?;
    let door = Door { source: SOURCE.to_owned(), toolsets: Some(usable), direct: true, ..door };
    let Link { ops, mut events } = wiring::agent(&loaded, kit)?.connect(door)?;
    let outside = Some("another agent, by MCP".to_owned());
    ops.send(Op::Note { key: String::new(), text: "[Another agent makes the calls.]".to_owned(), outside })?;
    let call = Call { tool: SERVE.to_owned(), arguments: json!({}) };
    ops.send(Op::Call { key: String::new(), text: "talaria mcp serve".to_owned(), call })?;
    while let Some(event) = events.recv().await {
        match event.kind {
            EventKind::Ended { ending, .. } if ending.reason == EndReason::Answered => break,
            EventKind::Ended { ending, .. } => bail!(ending.message),
            EventKind::Notice { level: Level::Error, text } => bail!(text),
            EventKind::Notice { text, .. } => output::warning(&text),
            _ => {}
        }
    }
    Ok(())
}
