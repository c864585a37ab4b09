//! What the HTTP API of a home is given, and what is wrong with its settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use talaria_automation::Scheduler;
use talaria_core::{Agent, Toolsets, toolset_of};
use talaria_net::{Http, Method, NetError, Url, read_body};
use talaria_protocol::{Door, Facts};
use talaria_server::{Api, DOOR, Ground, Listening, Metrics, Served, Settings, SkillInfo, ToolsetInfo, keys};
use talaria_store::Store;

use super::api_jobs::ApiJobs;
use super::skills;
use crate::config::Loaded;
use crate::shelf::HomeShelf;
use crate::wiring::{self, Kit};
use crate::{backend, daemon, models};

/// The fact that says where the daemon listens.
pub const LISTENING: &str = "api-listening";
const DOWNLOAD_TIME: Duration = Duration::from_secs(30);
/// For a question, where `approvals.timeout` sets none. Its client may have gone.
const PATIENCE: Duration = Duration::from_secs(3600);

pub fn open(
    loaded: &Loaded,
    store: Arc<Store>,
    scheduler: Arc<Scheduler>,
    metrics: Arc<Metrics>,
    served: Served,
) -> Arc<Api> {
    let (profile, home) = (loaded.home.profile.clone(), loaded.home.path.clone());
    let shelf = Box::new(HomeShelf { home: loaded.home.clone(), store: store.clone() });
    let jobs = Box::new(ApiJobs { scheduler });
    Api::new(Ground { profile, home, journal: store.clone(), rows: store, shelf, jobs, metrics }, served)
}

/// An agent whose steps are counted.
pub fn counted_agent(loaded: &Loaded, kit: Kit, metrics: &Arc<Metrics>) -> Result<Arc<Agent>> {
    wiring::adapted_agent(loaded, kit, |agent| {
        let (log, metrics) = (std::mem::replace(&mut agent.log_step, Box::new(|_| {})), metrics.clone());
        agent.log_step = Box::new(move |step| {
            metrics.count_step(step);
            log(step);
        });
    })
}

/// It touches neither the disk nor the network.
pub fn served(loaded: &Loaded, agent: &Arc<Agent>) -> Result<Served> {
    let (config, workspace, http) = (&loaded.config, daemon::workspace(loaded), models::http(&loaded.env));
    let (terminal, rule_book) = (config.terminal.clone(), agent.rule_book.clone());
    let (skills, tools) = (skills::open(loaded), agent.clone());
    Ok(Served {
        settings: settings(loaded)?,
        sessions: agent.clone(),
        sessions_of_runs: agent.clone(),
        workspace: Box::new(move || {
            backend::made(&terminal, &workspace).map_err(|error| format!("{error:#}"))
        }),
        toolsets: config.toolsets_of(DOOR),
        patience: config.approvals.timeout.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.get())),
        hide: Box::new(move |text| rule_book.mask().hide_known(text).into_owned()),
        list_skills: Box::new(move || {
            let catalogue = skills.catalogue();
            let describe = |skill: &talaria_knowledge::skills::Skill| SkillInfo {
                name: skill.name.clone(),
                description: skill.description.clone(),
                category: skill.category.clone(),
            };
            skills.usable(&catalogue, DOOR).into_iter().map(describe).collect()
        }),
        list_toolsets: Box::new(move |door| list_toolsets(&tools.toolsets, door)),
        download: Box::new(move |url, private, limit| Box::pin(download(http.clone(), url, private, limit))),
    })
}

pub fn settings(Loaded { config, env, .. }: &Loaded) -> Result<Settings> {
    config.api_server.resolved(&|name| env.get(name)).map_err(Error::msg)
}

/// The warnings. Beyond loopback, to have no key is an error.
pub fn check(loaded: &Loaded, toolsets: &Toolsets) -> Result<Vec<String>> {
    let settings = settings(loaded)?;
    if !settings.is_on() {
        return Ok(Vec::new());
    }
    let (stored, mut warnings) = match keys::read(&loaded.home.path) {
        Ok(stored) => (stored, Vec::new()),
        Err(flaw) => (Vec::new(), vec![flaw]),
    };
    if stored.is_empty() && settings.key.is_none() {
        let cure = "run `talaria keys add NAME`, or set API_SERVER_KEY";
        ensure!(settings.is_loopback(), "the API would listen on {} with no key; {cure}", settings.host);
        warnings.push(format!("the API has no key, so it refuses every request; {cure}"));
    }
    let of_config =
        loaded.config.platform_toolsets.get(DOOR).into_iter().flatten().map(|name| ("config.yaml", name));
    let of_keys = stored.iter().flat_map(|key| key.toolsets.iter().flatten()).map(|name| (keys::FILE, name));
    let unknown = |(file, name): (&str, &String)| Some(format!("{file}: {}", toolsets.check(name).err()?));
    warnings.extend(of_config.chain(of_keys).filter_map(unknown));
    Ok(warnings)
}

/// For `talaria status`, if the API is on. Without a daemon it says where it would listen.
pub fn state(loaded: &Loaded, facts: &dyn Facts, is_running: bool) -> Option<Result<String>> {
    let settings = match settings(loaded) {
        Ok(settings) => Some(settings).filter(Settings::is_on)?,
        Err(error) => return Some(Err(error)),
    };
    let noted = facts.get(LISTENING).ok().flatten().and_then(|fact| serde_json::from_value(fact).ok());
    Some(match noted.filter(|_| is_running) {
        Some(Listening::At(address)) => Ok(format!("http://{address}")),
        Some(Listening::Failed(cause)) => Err(Error::msg(cause)),
        Some(Listening::Off) | None => Ok(format!("http://{}:{}", settings.host, settings.port)),
    })
}

fn list_toolsets(toolsets: &Toolsets, door: &Door) -> Vec<ToolsetInfo> {
    let chosen = toolsets.select_without(door.toolsets.as_deref(), &door.withheld);
    let mut found: BTreeMap<String, [Vec<String>; 2]> = BTreeMap::new();
    let specs = chosen.disabled().map(|spec| (spec, 0)).chain(chosen.enabled().map(|spec| (spec, 1)));
    for (spec, is_on) in specs.filter(|(spec, _)| !spec.schema.name.starts_with('/')) {
        found.entry(spec.toolset.clone()).or_default()[is_on].push(spec.schema.name.clone());
    }
    let own = found
        .into_iter()
        .map(|(name, [off, on])| (name, !on.is_empty(), if on.is_empty() { off } else { on }));
    // To list a server's or a plugin's tools could start it.
    let added: Vec<String> = chosen.added().into_iter().collect();
    let others = toolsets.sources.iter().map(|source| toolset_of(&**source));
    let others = others.map(|name| (name.clone(), added.contains(&name), Vec::new()));
    own.chain(others)
        .map(|(name, enabled, tools)| ToolsetInfo { label: name.clone(), name, enabled, tools })
        .collect()
}

async fn download(http: Http, url: Url, private: bool, limit: usize) -> Result<Vec<u8>, String> {
    let fetch = async {
        let request = http.guarded_request(Method::GET, url, private).await?;
        let response = request.send().await.map_err(NetError::from)?;
        ensure!(response.status().is_success(), "its server answered {}", response.status());
        Ok(read_body(response, limit).await?)
    };
    let fetched = tokio::time::timeout(DOWNLOAD_TIME, fetch).await.context("it took too long");
    fetched.flatten().map_err(|error: Error| error.to_string())
}
