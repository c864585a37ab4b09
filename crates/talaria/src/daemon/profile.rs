//! All that the daemon runs for one home, and what a change of its config does to that.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use talaria_automation::Scheduler;
use talaria_core::Agent;
use talaria_gateway::outbox::Outbox;
use talaria_gateway::settings::View;
use talaria_gateway::{Gateway, Ground, Served, SetVariables};
use talaria_protocol::{CancellationToken, Facts};
use talaria_server::{Api, Metrics};
use talaria_store::Store;
use tokio::sync::watch;

use super::export::{self, Export};
use super::lanes::Lanes;
use super::watch::Watch;
use super::{Masks, flaw, view, warn, warnings, workspace};
use crate::config::{self, Loaded};
use crate::features::{api, jobs, messaging};
use crate::home::Home;
use crate::{dotenv, rules, upkeep, wiring};

const BROKEN: &str = "broken-config";
const BETWEEN_UPKEEPS: Duration = Duration::from_secs(60);
const LONGEST_BETWEEN_UPKEEPS: Duration = Duration::from_secs(6 * 3600);

pub struct Profile {
    pub store: Arc<Store>,
    pub api: Arc<Api>,
    outbox: Arc<Outbox>,
    scheduler: Arc<Scheduler>,
    gateway: Arc<Gateway>,
    masks: Masks,
    lanes: Arc<Lanes>,
    current: watch::Sender<Arc<Generation>>,
}

/// The last good config, and the agent that was made from it.
struct Generation {
    loaded: Loaded,
    agent: Arc<Agent>,
    export: Option<Export>,
}

impl Profile {
    /// `first` is the home that the daemon was started for.
    pub fn open(loaded: Loaded, first: &Home, masks: &Masks, lanes: &Arc<Lanes>) -> Result<Self> {
        let loaded = Loaded { keeps_last_good: true, ..loaded };
        let (home, kit, view) = (loaded.home.clone(), wiring::kit(&loaded)?, view(&loaded, None)?);
        let store = kit.models.store()?;
        let outbox = messaging::outbox(&loaded, &kit.models, messaging::routes(&loaded, &view)?)
            .map_err(anyhow::Error::msg)?;
        let metrics = Arc::new(Metrics::default());
        let generation = Generation::new(loaded, kit, &metrics)?;
        export::begin(generation.export.as_ref(), &*store)?;
        let served = generation.served(view, masks)?;
        let scheduler =
            jobs::scheduler(&generation.loaded, generation.agent.clone(), outbox.clone(), store.clone())?;
        let api = api::open(
            &generation.loaded,
            store.clone(),
            scheduler.clone(),
            metrics,
            generation.served_by_api(lanes)?,
        );
        let ground = Ground {
            rows: store.clone(),
            journal: store.clone(),
            facts: store.clone(),
            outbox: outbox.clone(),
            triggers: scheduler.clone(),
            home: home.path.clone(),
            user_home: std::env::home_dir(),
            outputs: generation.agent.spill_root.clone(),
            clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
            set_variables: variable_setter(home.clone()),
            config_flaw: flaw_finder(home.clone(), first.clone()),
            restart: Box::new(move || _ = super::restart(std::slice::from_ref(&home))),
        };
        let (gateway, current) = (Gateway::new(ground, served), watch::Sender::new(Arc::new(generation)));
        Ok(Self {
            store,
            api,
            outbox,
            scheduler,
            gateway,
            masks: masks.clone(),
            lanes: lanes.clone(),
            current,
        })
    }

    pub fn describe(&self) -> String {
        let served = self.gateway.served();
        let parts: Vec<&str> = served.view.platforms.iter().map(|open| open.id).chain(["jobs"]).collect();
        format!("serving the profile {}: {}", self.current().loaded.home.profile, parts.join(", "))
    }

    pub async fn run(self, stop: CancellationToken) {
        // The outbox stops last, so that what the others finish with still goes out.
        let others_ended = CancellationToken::new();
        let others = async {
            tokio::join!(
                self.gateway.clone().run(stop.clone()),
                self.scheduler.clone().run(stop.clone()),
                stop.run_until_cancelled(self.follow_config()),
                stop.run_until_cancelled(self.keep_up()),
                stop.run_until_cancelled(self.export_events()),
            );
            others_ended.cancel();
        };
        tokio::join!(others, self.outbox.run(others_ended.cancelled()));
    }

    fn current(&self) -> Arc<Generation> {
        self.current.borrow().clone()
    }

    async fn follow_config(&self) {
        let home = self.current().loaded.home.clone();
        let mut watch = Watch::new(&home);
        loop {
            watch.changed().await;
            let flaw = self.reload(&home).err().map(|error| {
                let text = format!("the config was not reloaded, so the last good one stands: {error:#}");
                (self.gateway.served().hide)(&text)
            });
            flaw.iter().for_each(|flaw| warn(flaw));
            let (new, facts) = (flaw.as_ref().map(|_| json!(true)), &*self.store);
            let noted = facts.get(BROKEN).and_then(|old| match old == new {
                true => Ok(true),
                false => facts.swap(BROKEN, old.as_ref(), new.as_ref(), flaw.as_deref()),
            });
            noted.err().into_iter().for_each(|error| tracing::error!("{error}"));
        }
    }

    /// Changes nothing unless all of the new config can be used.
    fn reload(&self, home: &Home) -> Result<()> {
        let loaded = Loaded { keeps_last_good: true, ..config::load(home)? };
        let old = self.current();
        if gist(&loaded) == gist(&old.loaded) {
            // The rule book takes in the new rules now, in case the next edit breaks the file.
            return old.agent.rule_book.rules(&workspace(&loaded)).map(drop).map_err(anyhow::Error::msg);
        }
        let view = view(&loaded, Some(&self.gateway.served().view))?;
        let routes = messaging::routes(&loaded, &view)?;
        let kit = wiring::kit(&loaded)?;
        let generation = Generation::new(loaded, kit, &self.api.ground.metrics)?;
        let (served, by_api) =
            (generation.served(view, &self.masks)?, generation.served_by_api(&self.lanes)?);
        export::begin(generation.export.as_ref(), &*self.store)?;
        jobs::reload(
            &self.scheduler,
            &generation.loaded,
            generation.agent.clone(),
            self.outbox.clone(),
            self.store.clone(),
        )?;
        self.outbox.reload(routes);
        self.gateway.reload(served);
        self.api.reload(by_api);
        self.current.send_replace(Arc::new(generation));
        tracing::info!("reloaded the config; {}", self.describe());
        Ok(())
    }

    async fn export_events(&self) {
        let mut generations = self.current.subscribe();
        loop {
            let current = generations.borrow_and_update().clone();
            tokio::select! {
                Some(()) = OptionFuture::from(current.export.as_ref().map(|it| it.run(&*self.store))) => {}
                _ = generations.changed() => {}
            }
        }
    }

    /// Work that stays due is failing, so it is tried ever more rarely.
    async fn keep_up(&self) {
        let mut pause = BETWEEN_UPKEEPS;
        loop {
            tokio::time::sleep(pause).await;
            let current = self.current();
            let is_due = || upkeep::is_due(&current.loaded, &*self.store).unwrap_or(true);
            if is_due() {
                match upkeep::run(&current.loaded, &current.agent).await {
                    Ok(lines) => lines.iter().for_each(|line| tracing::info!("{line}")),
                    Err(error) => tracing::error!("upkeep failed: {error:#}"),
                }
            }
            pause = if is_due() { (pause * 2).min(LONGEST_BETWEEN_UPKEEPS) } else { BETWEEN_UPKEEPS };
        }
    }
}

impl Generation {
    fn new(loaded: Loaded, kit: wiring::Kit, metrics: &Arc<Metrics>) -> Result<Self> {
        Ok(Self {
            export: export::configured(&loaded)?,
            agent: api::counted_agent(&loaded, kit, metrics)?,
            loaded,
        })
    }

    fn served_by_api(&self, lanes: &Arc<Lanes>) -> Result<talaria_server::Served> {
        api::check(&self.loaded, &self.agent.toolsets)?.iter().for_each(|warning| warn(warning));
        let served = api::served(&self.loaded, &self.agent)?;
        Ok(talaria_server::Served { sessions_of_runs: lanes.carry(served.sessions_of_runs), ..served })
    }

    /// Also gives the log its secrets, and then the warnings.
    fn served(&self, view: View, masks: &Masks) -> Result<Served> {
        let (Self { loaded, agent, .. }, config) = (self, &self.loaded.config);
        let mask = Arc::new(rules::keys::mask(&loaded.home, loaded));
        masks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(loaded.home.profile.clone(), mask.clone());
        let own = warnings(loaded, &view, &agent.toolsets);
        loaded.warnings.iter().chain(&own).for_each(|warning| warn(&mask.hide_known(warning)));
        let listening = agent.clone();
        Ok(Served {
            view,
            sessions: agent.clone(),
            hooks: agent.hooks.clone(),
            has_background: Box::new(move |session| listening.listeners.expects_notice(session)),
            transcriber: crate::features::speech::transcriber(loaded),
            voice: crate::features::speech::voice(loaded),
            hide: Box::new(move |text| mask.hide(text).into_owned()),
            toolsets: (
                config.platform_toolsets.keys().map(|id| (id.clone(), config.toolsets_of(id))).collect(),
                config.toolsets_of(""),
            ),
            workspace: workspace(loaded),
            is_far: config.terminal.far_workspace().is_some(),
            zone: config.time_zone()?,
        })
    }
}

/// All that needs a new agent, which would end the old one's background commands. Rules are read at each call.
pub fn gist(loaded: &Loaded) -> (Value, Vec<(String, String)>, usize) {
    let (mut config, mut variables) = (json!(loaded.config), loaded.env.all().collect::<Vec<_>>());
    config["approvals"].take();
    config["command_allowlist"].take();
    variables.sort();
    (config, variables, loaded.warnings.len())
}

fn flaw_finder(own: Home, first: Home) -> Box<dyn Fn() -> Option<String> + Send + Sync> {
    Box::new(move || match flaw(&own) {
        // Its words may hold that profile's secrets.
        None if first.path != own.path && flaw(&first).is_some() => {
            Some(format!("`talaria -p {} config check` says why", first.profile))
        }
        found => found,
    })
}

fn variable_setter(home: Home) -> SetVariables {
    Box::new(move |variables| {
        let edit = |text: &str| {
            variables
                .iter()
                .try_fold(text.to_owned(), |text, (name, value)| dotenv::edit(&text, name, *value))
        };
        home.update(&home.env(), edit).map_err(|error| format!("{error:#}"))
    })
}
