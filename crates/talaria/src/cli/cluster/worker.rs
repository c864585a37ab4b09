//! `talaria worker`: runs the calls that a main node has cleared, with this home's tools, rules and keys.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use talaria_cluster::Duties;
use talaria_protocol::{CancellationToken, Tool};
use tokio::signal::unix::{SignalKind, signal};

use super::WorkerArgs;
use crate::cli::{config, output};
use crate::features::browser::NO_BROWSER;
use crate::features::cluster::{self, settings};
use crate::home::Home;
use crate::rules::HomeRules;
use crate::{logging, wiring};

const LONGEST_NAME: usize = 64;

pub fn run(home: &Home, args: WorkerArgs) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(home, args));
    runtime.shutdown_background();
    outcome
}

async fn serve(home: &Home, WorkerArgs { toolsets, agents, concurrency, name }: WorkerArgs) -> Result<()> {
    let mut loaded = config::load_aloud(home)?;
    // One config may serve every node, but a worker passes nothing on.
    loaded.config.cluster.toolsets.clear();
    if let Some(flaw) = settings::flaw_in_toolsets(&toolsets) {
        bail!("--toolsets {flaw}");
    }
    let (options, toolsets) = (cluster::options(&loaded)?, settings::names(&toolsets));
    ensure!(agents || !toolsets.is_empty(), "--toolsets names none; give one such as `browser`");
    let name = name.map_or_else(talaria_cluster::host_name, |name| name.trim().to_owned());
    ensure!(
        (1..=LONGEST_NAME).contains(&name.chars().count())
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)),
        "`{name}` cannot name a worker; give --name up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`"
    );
    home.create()?;
    let kit = wiring::kit(&loaded)?;
    let wanted: Vec<String> =
        if agents { settings::TOOLSETS.map(str::to_owned).into() } else { toolsets.clone() };
    let enabled: Vec<_> = kit
        .toolsets
        .select_without(Some(&wanted), &[])
        .enabled()
        .map(|spec| spec.schema.name.clone())
        .collect();
    let is_served = |tool: &Arc<dyn Tool>| {
        wanted.contains(&tool.spec().toolset) && enabled.contains(&tool.spec().schema.name)
    };
    let tools: Vec<_> = kit.toolsets.tools.into_iter().filter(is_served).collect();
    if let Some(empty) = toolsets.iter().find(|name| tools.iter().all(|tool| tool.spec().toolset != **name)) {
        let has_no_browser = empty == "browser" && crate::features::browser::pool(&loaded).is_none();
        let cause = if has_no_browser { NO_BROWSER } else { "`agent.disabled_toolsets` switches it off" };
        bail!("this machine cannot serve `{empty}`: {cause}");
    }
    let rule_book = Arc::new(HomeRules::new(home, &loaded));
    drop(logging::start(home, &loaded.config.logging, rule_book.clone())?);

    let served = toolsets.iter().map(String::as_str).chain(agents.then_some(talaria_cluster::AGENTS));
    let ready = format!(
        "The worker {name} serves {} for {}, {concurrency} at once.",
        Vec::from_iter(served).join(", "),
        options.address
    );
    let duties = Duties {
        name,
        toolsets,
        agents,
        concurrency: concurrency.into(),
        tools,
        models: Arc::new(kit.models),
        site: cluster::site(&loaded, rule_book)?,
    };
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let leave = CancellationToken::new();
    let signalled_twice = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        output::note("Finishing the running calls. Ctrl-C does not wait.");
        leave.cancel();
        interrupt.recv().await.context("cannot wait for a signal")
    };
    tokio::select! {
        served = talaria_cluster::serve(options, duties, || output::note(&ready), leave.clone()) => {
            served.map_err(|cause| anyhow!(cause))
        }
        signalled = signalled_twice => signalled,
    }
}
