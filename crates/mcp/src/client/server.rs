//! A configured server: its tools from the cache, and a connection when one is needed.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use talaria_protocol::{CancellationToken, Tool, ToolSource, text};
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

/// Dropping it stops the server.
pub struct Server {
    pub(super) shared: Arc<Shared>,
    toolsets: Vec<String>,
    prefix: String,
}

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
    listing: tokio::sync::Mutex<()>,
    me: Weak<Shared>,
}

pub(super) struct Known {
    pub catalog: Arc<Catalog>,
    tools: Vec<Arc<dyn Tool>>,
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

impl Server {
    /// `bare` says whether its name alone picks it among the toolsets, beside `mcp-NAME`.
    pub fn new(name: &str, settings: Settings, ground: Ground, bare: bool) -> Self {
        let toolset = name.to_lowercase();
        let toolsets =
            ["mcp".to_owned(), format!("mcp-{toolset}")].into_iter().chain(bare.then_some(toolset));
        let shared = Arc::new_cyclic(|me| Shared {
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
        });
        Self { shared, toolsets: toolsets.collect(), prefix: names::prefix(name) }
    }

    /// From the cache, if the server has not been started.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.shared.known().map(|known| Arc::clone(&known.catalog))
    }

    /// Starts the server, lists its tools and stops it.
    pub async fn test(&self) -> Result<Arc<Catalog>, String> {
        let outcome = self.shared.connection().await.map(drop);
        self.restart();
        let life = lock(&self.shared.state).life.take();
        if let Some(mut life) = life {
            drop(life.phase.wait_for(|phase| matches!(phase, Phase::Over(_))).await);
        }
        outcome.map_err(|cause| cause.replace(&self.shared.advice(), ""))?;
        self.catalog().ok_or_else(|| "it listed nothing".to_owned())
    }

    /// Stops it and forgives its failures. Its next use starts it and lists its tools afresh.
    pub fn restart(&self) {
        let mut state = lock(&self.shared.state);
        state.life.iter().for_each(|life| life.orders.end.cancel());
        (state.mishaps, state.setback) = (0, None);
        self.shared.is_stale.store(true, Ordering::Relaxed);
    }

    pub fn is_logged_in(&self) -> bool {
        self.shared.store.read().is_ok_and(|record| record.credentials.is_some())
    }

    /// Deletes its cached list and its tokens.
    pub fn forget(&self) -> io::Result<()> {
        [&self.shared.cache(), self.shared.store.path()].into_iter().try_for_each(|path| {
            std::fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

#[async_trait]
impl ToolSource for Server {
    fn names(&self) -> Vec<String> {
        self.toolsets.clone()
    }

    fn hint(&self) -> String {
        format!("{}*", self.prefix)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.shared.known().map(|known| known.tools.clone()).unwrap_or_default()
    }

    fn may_have(&self, tool: &str) -> bool {
        text::head(tool, self.prefix.len()).eq_ignore_ascii_case(&self.prefix)
    }

    async fn discover(&self) -> Result<(), String> {
        let (shared, before) = (&self.shared, self.shared.known());
        drop(shared.listing.lock().await);
        if before.is_some() && !shared.is_stale.load(Ordering::Relaxed) {
            return Ok(());
        }
        // One that hung is tried again, but nobody waits for it twice.
        let hung = lock(&shared.state)
            .setback
            .as_ref()
            .and_then(|setback| (setback.mishap == Mishap::HungAtStart).then(|| setback.cause.clone()));
        if let Some(cause) = hung {
            return shared.life().and(Err(cause));
        }
        shared.relist(&*shared.connection().await?).await?;
        match self.catalog().filter(|catalog| before.is_none() && !catalog.warnings.is_empty()) {
            Some(catalog) => Err(text::preview(&catalog.warnings.join("; "), 1000)),
            None => Ok(()),
        }
    }
}

impl Shared {
    fn cache(&self) -> PathBuf {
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

    fn life(&self) -> Result<Life, String> {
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

    fn advice(&self) -> String {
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
