//! Messages to chats from any process: the outbox of a home, and the `send_message` tool.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use talaria_core::{Matter, Pending};
use talaria_gateway::outbox::{Ground, Outbox, Routes, send_message};
use talaria_gateway::settings::View;
use talaria_protocol::{Address, Alert, Delivery, Destination, Facts, Letter, Post};

use crate::config::Loaded;
use crate::daemon;
use crate::models::ConfiguredModels;
use crate::wiring::Kit;

/// How long a command waits for its letters.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn add(kit: &mut Kit, loaded: &Loaded) -> anyhow::Result<()> {
    // What is wrong with the gateway's settings is for the gateway and `talaria status` to say.
    if daemon::view(loaded, None).is_ok_and(|view| !view.platforms.is_empty()) {
        let lazy = Lazy::new(loaded, &kit.models);
        kit.toolsets.tools.push(send_message(Arc::new(move || lazy.get()), kit.files.clone()));
    }
    Ok(())
}

pub fn routes(loaded: &Loaded, view: &View) -> anyhow::Result<Routes> {
    Ok(Routes::of(view, loaded.config.time_zone()?))
}

/// The home's outbox with these routes. The daemon runs it, and reloads it when the config changes.
pub fn outbox(loaded: &Loaded, models: &ConfiguredModels, routes: Routes) -> Result<Arc<Outbox>, String> {
    let store = models.store().map_err(|error| error.0)?;
    let facts = store.clone();
    let ground = Ground {
        rows: store.clone(),
        facts: store.clone(),
        alerts: Box::new(move |after| store.alerts_after(after)),
        is_urgent: Box::new(move |alert| tells_of_open_question(&*facts, alert)),
        folder: loaded.home.path.join("outbox"),
        clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
    };
    Ok(Arc::new(Outbox::new(ground, routes)))
}

/// Such an alert cannot wait for the morning, as the question would have lapsed by then.
fn tells_of_open_question(facts: &dyn Facts, alert: &Alert) -> bool {
    let is_it = |it: &Pending| matches!(it.matter, Matter::Question { .. }) && alert.text.contains(&it.id);
    Pending::all(facts, jiff::Timestamp::now().as_millisecond()).is_ok_and(|all| all.iter().any(is_it))
}

/// Opens nothing until it is used. Outside the daemon, call [`drain`] after posting.
pub fn post(loaded: &Loaded, models: &ConfiguredModels) -> Arc<dyn Post> {
    Arc::new(Lazy::new(loaded, models))
}

/// Delivers what can go now, or waits while the daemon does.
pub async fn drain(loaded: &Loaded, models: &ConfiguredModels) -> Result<(), String> {
    open(loaded, models)?.drain(PATIENCE).await
}

/// The home's outbox, with adapters of its own.
pub fn open(loaded: &Loaded, models: &ConfiguredModels) -> Result<Arc<Outbox>, String> {
    let routes = daemon::view(loaded, None).and_then(|view| routes(loaded, &view));
    outbox(loaded, models, routes.map_err(|error| format!("{error:#}"))?)
}

struct Lazy {
    loaded: Loaded,
    models: ConfiguredModels,
    opened: OnceLock<Arc<Outbox>>,
}

impl Lazy {
    fn new(loaded: &Loaded, models: &ConfiguredModels) -> Self {
        Self { loaded: loaded.clone(), models: models.clone(), opened: OnceLock::new() }
    }

    fn get(&self) -> Result<Arc<Outbox>, String> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened.clone());
        }
        let opened = open(&self.loaded, &self.models)?;
        Ok(self.opened.get_or_init(|| opened).clone())
    }
}

#[async_trait]
impl Post for Lazy {
    fn resolve(&self, target: &str, origin: Option<&Address>) -> Result<Vec<Destination>, String> {
        self.get()?.resolve(target, origin)
    }

    async fn post(&self, letter: Letter) -> Result<(), String> {
        self.get()?.post(letter).await
    }

    fn delivery(&self, key: &str) -> Result<Option<Delivery>, String> {
        self.get()?.delivery(key)
    }
}
