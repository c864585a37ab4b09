//! Makes a main node or a worker of a home.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talaria_cluster::{MainNode, Options, Placement, Secrets, Site, Tls};
use talaria_core::{Agent, RuleBook, SUBAGENT};
use talaria_protocol::{Action, Bounds, Effect, ToolCx};

use super::settings::{self, given};
use crate::config::{Loaded, key};
use crate::rules;

pub fn options(Loaded { home, config, written, .. }: &Loaded) -> Result<Options> {
    let own = &config.cluster;
    let address = own.host_and_port().context(
        "there is no cluster; run `talaria config set cluster.address HOST:7233`, with Temporal's address",
    )?;
    ensure!(
        own.encryption_key.is_some() || key::is_blank(&written["cluster"]["encryption_key"]),
        "`cluster.encryption_key` names a variable that is not set, and nothing is sent unencrypted instead; set it"
    );
    let read = |name: &str, path: &Option<PathBuf>| {
        let read = |path: PathBuf| {
            std::fs::read(&path)
                .with_context(|| format!("cannot read {}, which is `cluster.{name}`", path.display()))
        };
        path.as_deref().map(|path| read(settings::file(home, path))).transpose()
    };
    let owned = |text| given(text).map(str::to_owned);
    let tls = match own.tls.unwrap_or(own.has_settings_for_tls() || given(&own.api_key).is_some()) {
        true => Some(Tls {
            authority: read("ca_file", &own.ca_file)?,
            certificate_and_key: read("cert_file", &own.cert_file)?.zip(read("key_file", &own.key_file)?),
            server_name: owned(&own.server_name),
        }),
        false => None,
    };
    Ok(Options {
        address,
        namespace: own.namespace.trim().to_owned(),
        api_key: owned(&own.api_key),
        tls,
        encryption_key: owned(&own.encryption_key),
        lost_after: Duration::from_secs(own.lost_after.get().into()),
    })
}

/// Has the agent send to workers what the config says. It connects only when a call needs it.
pub fn attach(agent: &mut Agent, loaded @ Loaded { config, .. }: &Loaded) -> Result<()> {
    if !config.cluster.sends_work() {
        return Ok(());
    }
    let sources = [("subagents", SUBAGENT), ("batch", "batch")].into_iter();
    let placement = Placement {
        toolsets: settings::names(&config.cluster.toolsets),
        agents: sources
            .filter(|(name, _)| config.cluster.places(name))
            .map(|(_, source)| format!("{source}:"))
            .collect(),
        local_only: config.local_only,
        vault: crate::features::vault::folder(loaded),
    };
    let secrets = site(loaded, agent.rule_book.clone())?;
    let node = MainNode::new(options(loaded)?, placement, agent.facts.clone(), secrets);
    for tool in &mut agent.toolsets.tools {
        if settings::TOOLSETS.contains(&tool.spec().toolset.as_str()) {
            *tool = node.tool(tool.clone());
        }
    }
    agent.models = node.models(agent.models.clone());
    Ok(())
}

pub struct HomeSite {
    rule_book: Arc<dyn RuleBook>,
    outputs: PathBuf,
    /// Whether its tools work on yet another machine, whose folders cannot be looked at.
    is_far: bool,
}

pub fn site(Loaded { home, config, .. }: &Loaded, rule_book: Arc<dyn RuleBook>) -> Result<Arc<HomeSite>> {
    let (outputs, is_far) =
        (rules::resolve(&home.path, &home.outputs())?, config.terminal.far_workspace().is_some());
    Ok(Arc::new(HomeSite { rule_book, outputs, is_far }))
}

impl Secrets for HomeSite {
    fn hide_in(&self, text: &mut String) {
        self.rule_book.mask().hide_in(text);
    }

    fn hide_in_json(&self, value: &mut Value) {
        self.rule_book.mask().hide_in_json(value);
    }
}

impl Site for HomeSite {
    fn bounds(&self, tool: &str, action: &dyn Action, cx: &ToolCx) -> Result<Bounds, String> {
        let uses_files = |effect: &Effect| {
            matches!(effect, Effect::Read { .. } | Effect::Write { .. } | Effect::Run { .. })
        };
        if !self.is_far && !cx.workspace.is_dir() && action.effects().iter().any(uses_files) {
            return Err(format!(
                "there is no folder {}; share the workspace at that same path",
                cx.workspace.display()
            ));
        }
        let rules = self
            .rule_book
            .rules(&cx.workspace)
            .map_err(|cause| format!("the rules cannot be read: {cause}"))?;
        talaria_core::workers_bounds(rules, cx, tool, action).map_err(|reason| format!("this call {reason}"))
    }

    /// The main node's folder if it is shared, so that every node can read what was kept.
    fn spill_dir(&self, there: &Path) -> PathBuf {
        match there.parent().is_some_and(Path::is_dir) {
            true => there.to_owned(),
            false => self.outputs.join(there.file_name().unwrap_or_default()),
        }
    }
}
