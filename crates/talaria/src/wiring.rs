//! Builds the agent from a home and its config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use talaria_core::{Agent, Toolsets};
use talaria_host::{LocalFiles, LocalProcesses};
use talaria_models::Retrying;
use talaria_protocol::{Charge, Model, ModelChoice, ModelError, ModelInfo, Reply, Request, Task, Watch};
use talaria_store::{Disk, Store};
use talaria_tools::{clarify, commands, files, todo};

use crate::config::Loaded;
use crate::home::Home;
use crate::models::ConfiguredModels;
use crate::rules::{self, HomeRules};
use crate::{logging, sources};

pub fn agent(
    home: &Home,
    loaded: &Loaded,
    toolsets: Toolsets,
    models: ConfiguredModels,
) -> Result<Arc<Agent>> {
    let (config, store) = (&loaded.config, models.store()?);
    let rule_book = Arc::new(HomeRules::new(home, loaded));
    let zone = config.time_zone()?;
    let sources_home = home.clone();
    Ok(Arc::new(Agent {
        journal: store.clone(),
        ledger: store.clone(),
        facts: store,
        rule_book: rule_book.clone(),
        models: Arc::new(models),
        toolsets,
        settings: config.agent.clone(),
        compression: config.compression.clone(),
        budget: config.budget.clone(),
        output_limit: config.tool_output.max_bytes.get(),
        spill_root: rules::resolve(&home.path, &home.outputs())?,
        sources: Box::new(move |workspace| sources::read(&sources_home, workspace)),
        clock: Box::new(move || jiff::ZonedDateTime::new(jiff::Timestamp::now(), zone.clone())),
        log_step: Box::new(logging::start(home, &config.logging, rule_book)?),
    }))
}

/// The chosen model outside any session: it is retried and its cost is counted, but nothing stands in for it.
pub async fn single_model(
    home: &Home,
    loaded: &Loaded,
    choice: &ModelChoice,
    watch: Watch<'_>,
) -> Result<Arc<dyn Model>> {
    let models = ConfiguredModels::new(home, loaded);
    let counted = Counted { inner: models.open_bare(choice, watch).await?, store: models.store()? };
    Ok(Arc::new(Retrying { inner: Arc::new(counted), retries: loaded.config.agent.api_max_retries }))
}

struct Counted {
    inner: Arc<dyn Model>,
    store: Arc<Store>,
}

#[async_trait]
impl Model for Counted {
    fn info(&self) -> &ModelInfo {
        self.inner.info()
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let reply = self.inner.reply(request, watch).await?;
        let charged = self.store.charge(
            jiff::Timestamp::now().as_millisecond(),
            "cli",
            &Charge::of(Task::Check, &reply),
        );
        charged.map(|()| reply).map_err(|error| ModelError::permanent(error.0))
    }
}

pub fn store(home: &Home) -> Result<Store> {
    home.create()?;
    Ok(Store::open(&home.path, Disk::of(&home.path))?)
}

pub fn toolsets(loaded: &Loaded) -> Result<Toolsets> {
    let config = &loaded.config;
    let processes = LocalProcesses::new(own_program()?, rules::keys::command_environment(loaded));
    let mut tools = commands::tools(
        Arc::new(processes),
        commands::Settings { timeout: Duration::from_secs(config.terminal.timeout.get()) },
    );
    let limits = files::Settings {
        max_lines: config.tool_output.max_lines.get(),
        max_line_length: config.tool_output.max_line_length.get(),
    };
    tools.extend(files::tools(Arc::new(LocalFiles::new(std::env::home_dir())), limits));
    tools.extend([todo::tool(), clarify::tool()]);
    Ok(Toolsets { tools, default: config.cli_toolsets(), disabled: config.agent.disabled_toolsets.clone() })
}

/// On Linux, a name that still works after an upgrade has replaced the file.
fn own_program() -> Result<PathBuf> {
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() {
        Ok(running)
    } else {
        std::env::current_exe().context("cannot find Talaria's own program")
    }
}

/// A warning for each name in the config that selects no tool.
pub fn toolset_warnings(toolsets: &Toolsets) -> Vec<String> {
    let unknown =
        toolsets.default.iter().chain(&toolsets.disabled).filter_map(|name| toolsets.check(name).err());
    unknown.map(|problem| format!("config.yaml: {problem}")).collect()
}
