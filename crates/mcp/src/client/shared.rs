//! What a server's calls and lives share: its tools from the cache, a connection when one is needed, and the
//! back-off after a failure.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use talaria_protocol::{CancellationToken, Tool};
use tokio::time::{Instant, timeout};

use super::call::ServerTool;
use super::catalog::{Catalog, Listing};
use super::connection::Connection;
use super::failure::Failure;
use super::life::{Life, Mishap, Phase};
use super::oauth::Store;
use super::settings::{Settings, span};
use super::{Ground, lock, names};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Shared {
    pub name: String,
    pub settings: Settings,
    pub ground: Ground,
    pub store: Store,
    pub closed: CancellationToken,
    /// Whether the list is known to be out of date.
    pub is_stale: AtomicBool,
    /// When it last asked for a model.
    pub samplings: Mutex<Vec<Instant>>,
    known: OnceLock<Mutex<Option<Arc<Known>>>>,
    state: Mutex<State>,
    /// Held while the tools are listed again.
    pub listing: tokio::sync::Mutex<()>,
    me: Weak<Shared>,
}

pub(super) struct Known {
    pub catalog: Arc<Catalog>,
    pub tools: Vec<Arc<dyn Tool>>,
}

#[derive(Default)]
struct State {
    life: Option<Life>,
    /// Since a call was last answered.
    mishaps: u32,
    setback: Option<Setback>,
}

struct Setback {
    mishap: Mishap,
    cause: String,
    until: Instant,
}

impl Shared {
    pub fn new(name: &str, settings: Settings, ground: Ground) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            store: Store::new(&ground.folder, name, settings.address()),
            name: name.to_owned(),
            settings,
            ground,
            closed: CancellationToken::new(),
            is_stale: AtomicBool::new(false),
            samplings: Mutex::default(),
            known: OnceLock::new(),
            state: Mutex::default(),
            listing: tokio::sync::Mutex::default(),
            me: me.clone(),
        })
    }

    pub fn cache(&self) -> PathBuf {
        self.ground.folder.join("tools").join(format!("{}.json", names::stem(&self.name)))
    }

    pub fn known(&self) -> Option<Arc<Known>> {
        let cached = || Listing::read(&self.cache(), &self.settings).map(|listing| self.tools_of(&listing));
        lock(self.known.get_or_init(|| Mutex::new(cached()))).clone()
    }

    fn tools_of(&self, listing: &Listing) -> Arc<Known> {
        let catalog = Arc::new(Catalog::new(&self.name, &self.settings, listing));
        let tool = |offer: &super::Offer| -> Arc<dyn Tool> {
            Arc::new(ServerTool { server: self.me.clone(), offer: Arc::new(offer.clone()) })
        };
        Arc::new(Known { tools: catalog.offers.iter().map(tool).collect(), catalog })
    }

    pub fn learn(&self, listing: &Listing) {
        let known = self.tools_of(listing);
        known.catalog.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if let Err(error) = listing.write(&self.cache(), &self.settings) {
            tracing::warn!("cannot write {}: {error}", self.cache().display());
        }
        *lock(self.known.get_or_init(Mutex::default)) = Some(known);
        lock(&self.state).setback = None;
    }

    pub fn list_has_changed(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
        lock(&self.state).life.iter().for_each(|life| life.orders.relist.notify_one());
    }

    /// Does nothing unless the list is stale.
    pub async fn relist(&self, connection: &Connection) -> Result<(), String> {
        let _alone = self.listing.lock().await;
        if self.is_stale.swap(false, Ordering::Relaxed) {
            let listed =
                timeout(span(self.settings.connect_timeout), Listing::fetch(connection, &self.settings));
            let listed =
                listed.await.unwrap_or_else(|_| Err(Failure::broken("it did not list its tools in time")));
            self.learn(&listed.map_err(|failure| self.explain(&failure))?);
        }
        Ok(())
    }

    /// Starts the server if it must, and waits until it is ready.
    pub async fn connection(&self) -> Result<Arc<Connection>, String> {
        loop {
            let Life { mut phase, orders } = self.life()?;
            let is_settled = |phase: &Phase| match phase {
                Phase::Busy => false,
                Phase::Ready(_) => !orders.end.is_cancelled(),
                Phase::Over(_) => true,
            };
            match phase.wait_for(is_settled).await.as_deref() {
                Ok(Phase::Ready(connection)) => return Ok(Arc::clone(connection)),
                Ok(Phase::Busy | Phase::Over(None)) => continue,
                Ok(Phase::Over(Some(_))) => {}
                Err(_) => return Err(format!("the MCP server {} was given up while it started", self.name)),
            }
            // One that died had worked, so it is worth another start.
            if let Some(setback) = lock(&self.state).setback.as_ref().filter(|own| own.mishap != Mishap::Died)
            {
                return Err(setback.cause.clone());
            }
        }
    }

    pub fn life(&self) -> Result<Life, String> {
        let mut state = lock(&self.state);
        if let Some(life) = state.life.as_ref().filter(|life| !life.is_over()) {
            return Ok(life.clone());
        }
        if let Some(Setback { cause, until, .. }) =
            state.setback.as_ref().filter(|own| own.until > Instant::now())
        {
            let seconds = (*until - Instant::now()).as_secs_f32().ceil();
            return Err(format!("{cause}. It is left alone for another {seconds} s"));
        }
        let me = self.me.upgrade().filter(|_| !self.closed.is_cancelled());
        let me =
            me.ok_or_else(|| format!("the MCP server {} has been reconfigured; call again", self.name))?;
        Ok(state.life.insert(Life::begin(me)).clone())
    }

    pub fn restart(&self) {
        let mut state = lock(&self.state);
        state.life.iter().for_each(|life| life.orders.end.cancel());
        (state.mishaps, state.setback) = (0, None);
        self.is_stale.store(true, Ordering::Relaxed);
    }

    /// Waits for the end of a life that has been told to end.
    pub async fn until_over(&self) {
        let life = lock(&self.state).life.take();
        if let Some(mut life) = life {
            drop(life.phase.wait_for(|phase| matches!(phase, Phase::Over(_))).await);
        }
    }

    /// What was said of its last start, if that hung.
    pub fn hang(&self) -> Option<String> {
        let state = lock(&self.state);
        state.setback.as_ref().filter(|own| own.mishap == Mishap::HungAtStart).map(|own| own.cause.clone())
    }

    /// Notes how a life went wrong, and returns that in words.
    pub fn record(&self, mishap: Mishap, failure: &Failure, last_words: &str) -> String {
        let cause = match mishap {
            Mishap::NeedsLogin => self.explain(failure),
            Mishap::Died | Mishap::DidNotStart | Mishap::HungAtStart => {
                format!("{}{last_words}{}", self.explain(failure), self.advice())
            }
        };
        tracing::warn!("{cause}");
        let mut state = lock(&self.state);
        state.mishaps += u32::from(mishap != Mishap::NeedsLogin);
        let pause = match (mishap, state.mishaps) {
            (Mishap::NeedsLogin, _) | (Mishap::Died, ..=1) => Duration::ZERO,
            (_, count) => Duration::from_secs(1 << count.min(10)).min(LONGEST_PAUSE),
        };
        state.setback = Some(Setback { mishap, cause: cause.clone(), until: Instant::now() + pause });
        cause
    }

    pub fn advice(&self) -> String {
        format!("; try it with `talaria mcp test {}`", self.name)
    }

    pub fn has_answered(&self) {
        lock(&self.state).mishaps = 0;
    }

    /// Has the server checked, and replaced if it does not answer. Drop the connection first.
    pub async fn suspect(&self) {
        let life = lock(&self.state).life.clone();
        if let Some(life) = life {
            life.orders.check.notify_one();
            tokio::task::yield_now().await;
        }
    }

    /// Ends this life, so that the next reads the stored login afresh.
    pub fn hang_up(&self) {
        lock(&self.state).life.iter().for_each(|life| life.orders.end.cancel());
    }

    pub fn explain(&self, failure: &Failure) -> String {
        let name = &self.name;
        match failure {
            Failure::Refused(cause) => self.store.hide(format!("the MCP server {name} refused: {cause}")),
            Failure::Broken(cause) => self.store.hide(format!("the MCP server {name} failed: {cause}")),
            Failure::Unauthorized(_) if !self.settings.uses_oauth() => format!(
                "the MCP server {name} did not let Talaria in; check its `headers`, or run `talaria mcp login {name}`"
            ),
            Failure::Unauthorized(challenge) => {
                challenge.iter().for_each(|challenge| self.store.note_challenge(challenge));
                format!("the MCP server {name} wants a login, or a wider one; run `talaria mcp login {name}`")
            }
        }
    }
}
