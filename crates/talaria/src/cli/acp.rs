//! `talaria acp`. Each of the editor's sessions has an agent of its own, with its own mode and MCP servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use talaria_acp::{Host, Listed, Mode, Opened, Tap, Wanted};
use talaria_core::{Door, Mask, RuleBook, Rules, latest_attended};
use talaria_mcp::client::Settings;
use talaria_models::{Target, list_models};
use talaria_protocol::{Journal, Learning, ModelChoice, Permissions, Right, SessionInfo, text};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::output;
use crate::config::{self, Config, Loaded};
use crate::features::{mcp, plugins};
use crate::home::Home;
use crate::models::ConfiguredModels;
use crate::rules::HomeRules;
use crate::{upkeep, wiring};

const DOOR: &str = "acp";
const MAX_LISTED: u32 = 200;

pub fn run(home: &Home) -> Result<()> {
    super::block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let stop = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        };
        talaria_acp::serve(Box::new(Editor(home.clone())), stop).await.map_err(|cause| anyhow!(cause))
    })?;
    if let Err(error) = upkeep::leave_behind(home) {
        output::warning(&format!("what is due was not started: {error:#}; run `talaria review`"));
    }
    Ok(())
}

struct Editor(Home);

#[async_trait]
impl Host for Editor {
    async fn open(&self, wanted: Wanted) -> Result<Opened, String> {
        open(&self.0, wanted).await.map_err(|error| format!("{error:#}"))
    }

    fn list(&self, folder: Option<&Path>) -> Result<Vec<SessionInfo>, String> {
        list(&self.0, folder).map_err(|error| format!("{error:#}"))
    }
}

fn list(home: &Home, folder: Option<&Path>) -> Result<Vec<SessionInfo>> {
    let workspace = folder.map(|folder| workspace(&config::load(home)?, folder)).transpose()?;
    Ok(latest_attended(&wiring::store(home)?, workspace, MAX_LISTED)?)
}

async fn open(home: &Home, Wanted { folder, resume, servers, mode }: Wanted) -> Result<Opened> {
    let mut loaded = super::config::load_aloud(home)?;
    let workspace = workspace(&loaded, &folder)?;
    let (lent, warnings) = admit(&mut loaded.config, servers)?;
    let mut kit = wiring::kit(&loaded)?;
    let mut toolsets = loaded.config.toolsets_of(DOOR);
    if !toolsets.iter().any(|name| name.trim().eq_ignore_ascii_case("none")) {
        toolsets.extend(lent.keys().map(|name| format!("mcp-{name}")));
    }
    kit.toolsets.default = toolsets;
    plugins::prepare_aloud(&kit, &loaded).await?;

    let models = Box::pin(listed(kit.models.clone()));
    let tap = Arc::new(Tap::new(kit.models.store()?));
    let resume = resume.map(|id| stored(&*tap, &id, &workspace)).transpose()?;
    let rules = ModeRules { rules: HomeRules::new(home, &loaded).with_servers(lent), mode };
    let agent = wiring::adapted_agent(&loaded, kit, |agent| {
        agent.journal = tap.clone();
        agent.rule_book = Arc::new(rules);
    })?;
    let door = Door {
        can_ask: true,
        learning: Learning::Now,
        resume,
        replay_after: 0,
        ..Door::new(DOOR, workspace)
    };
    Ok(Opened { link: agent.connect(door)?, tap, warnings, models })
}

/// A failure is only logged: the session reports a model that does not open, and needs no list.
async fn listed(models: ConfiguredModels) -> Listed {
    let Ok(Target::Remote(endpoint)) = models.resolve(&ModelChoice::default()).await else {
        return Listed::default();
    };
    let names = list_models(models.http(), &endpoint).await;
    let names = names.inspect_err(|error| tracing::debug!("no models are listed: {}", error.message));
    Listed { provider: endpoint.info.provider, names: names.unwrap_or_default() }
}

fn workspace(loaded: &Loaded, folder: &Path) -> Result<PathBuf> {
    if let Some(far) = loaded.config.terminal.far_workspace() {
        return Ok(far);
    }
    let found = folder.canonicalize().ok().filter(|found| found.is_dir());
    found.with_context(|| format!("{} is not a folder; open a project that exists", folder.display()))
}

fn stored(journal: &dyn Journal, id: &str, workspace: &Path) -> Result<SessionInfo> {
    let found = journal.find(id)?;
    ensure!(
        found.id == id,
        "no session has the id {}; `talaria sessions list` shows them",
        text::preview(id, 80)
    );
    ensure!(
        found.workspace == workspace,
        "that session works in {}; open that folder to go on with it",
        found.workspace.display()
    );
    Ok(found)
}

/// Adds the editor's servers to `config`. Gives those that were added, and why the others were not.
fn admit(
    config: &mut Config,
    servers: BTreeMap<String, serde_json::Value>,
) -> Result<(BTreeMap<String, Settings>, Vec<String>)> {
    let (mut lent, mut warnings) = (BTreeMap::new(), Vec::new());
    for (name, entry) in servers {
        let settings: Settings = serde_json::from_value(entry)?;
        // The owner's entry may restrict the server, or switch it off.
        let flaw = match config.mcp_servers.keys().find(|own| mcp::are_alike(own, &name)) {
            Some(own) => Some(format!("`{own}` already has that name in `mcp_servers`")),
            None => settings.flaw(),
        };
        match flaw {
            Some(flaw) => warnings.push(format!("The editor's MCP server {name} is not used: {flaw}.")),
            None => {
                config.mcp_servers.insert(name.clone(), settings.clone());
                lent.insert(name, settings);
            }
        }
    }
    Ok((lent, warnings))
}

/// The owner's rules under the editor's mode, which touches no path, host or grant.
struct ModeRules {
    rules: HomeRules,
    mode: watch::Receiver<Mode>,
}

impl RuleBook for ModeRules {
    fn rules(&self, workspace: &Path) -> Result<Arc<Rules>, String> {
        let mut rules = Arc::unwrap_or_clone(self.rules.rules(workspace)?);
        match *self.mode.borrow() {
            Mode::Default => rules.ask.extend(Mode::EDITING_TOOLS.map(|tool| Right::Tool(tool.to_owned()))),
            Mode::AcceptEdits => {}
            Mode::DontAsk => rules.never_ask = true,
            Mode::ReadOnly => rules.permissions = Permissions::ReadOnly,
        }
        Ok(Arc::new(rules))
    }

    fn mask(&self) -> Arc<Mask> {
        self.rules.mask()
    }

    fn allow_always(&self, rights: &[Right]) -> Result<(), String> {
        self.rules.allow_always(rights)
    }
}
