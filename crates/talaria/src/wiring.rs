//! Builds the agent from a home and its config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use talaria_core::{Agent, Toolsets, Traffic};
use talaria_protocol::files::Files;
use talaria_protocol::processes::Processes;
use talaria_protocol::{Hooks, Knowledge};
use talaria_store::{Disk, SnapshotStore, Store};
use talaria_tools::{clarify, commands, files, todo};

use crate::config::Loaded;
use crate::home::Home;
use crate::models::ConfiguredModels;
use crate::rules::{self, HomeRules};
use crate::{backend, features, logging, sources};

/// The parts of an agent. Putting them together writes nothing, and starts no process.
pub struct Kit {
    pub toolsets: Toolsets,
    pub knowledge: Vec<Arc<dyn Knowledge>>,
    pub hooks: Vec<Arc<dyn Hooks>>,
    pub models: ConfiguredModels,
    /// For every tool that uses files. A second pick of the backend would be another sandbox or container.
    pub files: Arc<dyn Files>,
    pub plugins: Arc<talaria_plugins::Plugins>,
}

pub fn kit(loaded: &Loaded) -> Result<Kit> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    let (processes, files) = backend::pick(loaded)?;
    let (toolsets, plugins) =
        (basic_tools(loaded, processes, files.clone())?, features::plugins::open(loaded));
    let mut kit = Kit { toolsets, knowledge: Vec::new(), hooks: Vec::new(), models, files, plugins };
    features::add_all(&mut kit, loaded)?;
    Ok(kit)
}

pub fn toolsets(loaded: &Loaded) -> Result<Toolsets> {
    Ok(kit(loaded)?.toolsets)
}

pub fn agent(loaded: &Loaded, kit: Kit) -> Result<Arc<Agent>> {
    adapted_agent(loaded, kit, |_| {})
}

/// `adapt` may replace parts before anything else knows of the agent.
pub fn adapted_agent(loaded: &Loaded, kit: Kit, adapt: impl FnOnce(&mut Agent)) -> Result<Arc<Agent>> {
    let Kit { toolsets, knowledge, hooks, models, plugins, .. } = kit;
    let home = &loaded.home;
    let (config, store) = (&loaded.config, models.store()?);
    let rule_book = Arc::new(HomeRules::new(home, loaded));
    let reach = backend::reach(&config.terminal);
    let zone = config.time_zone()?;
    let (sources_home, shaping) = (home.clone(), sources::Shaping::of(config));
    let mut agent = Agent {
        journal: store.clone(),
        ledger: store.clone(),
        facts: store,
        snapshots: Arc::new(SnapshotStore::new(&home.path, config.checkpoints.clone(), reach)),
        rule_book: rule_book.clone(),
        models: Arc::new(models),
        toolsets,
        knowledge,
        hooks,
        dialect: Some(Box::new(crate::hermes::slash::SlashCommands::new(loaded))),
        settings: config.agent.clone(),
        review: config.review.clone(),
        delegation: config.delegation.clone(),
        traffic: Traffic::default(),
        listeners: Default::default(),
        compression: config.compression.clone(),
        budget: config.budget.clone(),
        output_limit: config.tool_output.max_bytes.get(),
        spill_root: rules::resolve(&home.path, &home.outputs())?,
        sources: Box::new(move |workspace| sources::read(&sources_home, &shaping, workspace)),
        clock: Box::new(move || jiff::ZonedDateTime::new(jiff::Timestamp::now(), zone.clone())),
        log_step: Box::new(logging::start(home, &config.logging, rule_book)?),
    };
    features::cluster::attach(&mut agent, loaded)?;
    adapt(&mut agent);
    let agent = Arc::new(agent);
    plugins.attach(Arc::<Agent>::downgrade(&agent));
    Ok(agent)
}

pub fn store(home: &Home) -> Result<Store> {
    home.create()?;
    Ok(Store::open(&home.path, Disk::of(&home.path))?)
}

fn basic_tools(loaded: &Loaded, processes: Arc<dyn Processes>, files: Arc<dyn Files>) -> Result<Toolsets> {
    let config = &loaded.config;
    let mut tools = commands::tools(
        Arc::clone(&processes),
        commands::Settings { timeout: Duration::from_secs(config.terminal.timeout.get()) },
    );
    tools.extend(files::tools(files, file_limits(loaded)));
    tools.extend(features::web::tools(loaded)?);
    tools.extend([todo::tool(), clarify::tool(), commands::code_tool(processes, config.code_execution)]);
    tools.push(talaria_core::delegate_tool());
    Ok(Toolsets {
        tools,
        sources: Vec::new(),
        default: config.cli_toolsets(),
        disabled: config.agent.disabled_toolsets.clone(),
    })
}

pub fn file_limits(loaded: &Loaded) -> files::Settings {
    let limits = &loaded.config.tool_output;
    files::Settings {
        max_lines: limits.max_lines.get(),
        max_chars: loaded.config.file_read_max_chars.map_or(usize::MAX, usize::from),
        max_line_length: limits.max_line_length.get(),
        pdfs: own_program().ok().map(|program| Arc::new(files::PdfReader::new(program, &loaded.config.web))),
    }
}

/// On Linux, a name that still works after an upgrade has replaced the file.
pub fn own_program() -> Result<PathBuf> {
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() {
        Ok(running)
    } else {
        std::env::current_exe().context("cannot find Talaria's own program")
    }
}

/// A warning for each name in the config that selects no tool.
pub fn toolset_warnings(loaded: &Loaded, toolsets: &Toolsets) -> Vec<String> {
    let unknown =
        toolsets.default.iter().chain(&toolsets.disabled).filter_map(|name| toolsets.check(name).err());
    let idle = rules::settings::idle_rules(&loaded.config.approvals, toolsets);
    unknown
        .map(|problem| problem.to_string())
        .chain(idle)
        .map(|problem| format!("config.yaml: {problem}"))
        .collect()
}
