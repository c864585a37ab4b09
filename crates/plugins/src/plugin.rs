//! One plugin and its process, which starts at the first request and again after it has ended.
//!
//! Invariant: whatever goes wrong here is an error of this plugin's, which names it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use talaria_protocol::ToolCx;

use crate::discovery::Found;
use crate::registered::{self, Cached};
use crate::standing::{Kind, Setback, Standing};
use crate::wire::{Caller, Connection, Failure};
use crate::{Entry, Registered, Shared, launch};

pub struct Plugin {
    pub found: Found,
    pub entry: Entry,
    pub(crate) shared: Arc<Shared>,
    variables: OnceLock<BTreeMap<String, String>>,
    state: OnceLock<Mutex<Standing>>,
    starting: tokio::sync::Mutex<()>,
}

impl Plugin {
    pub(crate) fn new(shared: &Arc<Shared>, found: Found) -> Arc<Self> {
        let settings = &shared.setup.settings;
        let has_own = settings.entries.keys().any(|name| crate::same_name(name, &found.name));
        Arc::new(Self {
            entry: settings.entry(if has_own { &found.name } else { &found.alias }),
            found,
            shared: Arc::clone(shared),
            variables: OnceLock::new(),
            state: OnceLock::new(),
            starting: tokio::sync::Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.found.name
    }

    /// What it registers, if that is known without starting it. One that could not be loaded registers nothing.
    pub fn known(&self) -> Option<Arc<Registered>> {
        let state = self.state();
        match state.key {
            Some(_) => Some(Arc::clone(&state.registered)),
            None => state.load_failure().map(|_| Arc::default()),
        }
    }

    /// What it registers, starting it if that is not known. An error is why it could not be loaded.
    pub async fn registered(self: &Arc<Self>) -> Result<Arc<Registered>, String> {
        let is_known = self.state().key.is_some();
        if !is_known {
            self.connect().await?;
        }
        Ok(self.last_known())
    }

    /// Has the host's method `method` answer, starting the process if need be. `params` is an object, whose
    /// fields are the method's keywords. A process that takes longer than `timeout` is replaced.
    pub async fn request(
        self: &Arc<Self>,
        method: &str,
        params: &Value,
        timeout: Duration,
    ) -> Result<Value, String> {
        self.request_for(Caller::Nobody, method, params, timeout).await
    }

    pub(crate) async fn request_for(
        self: &Arc<Self>,
        caller: Caller,
        method: &str,
        params: &Value,
        timeout: Duration,
    ) -> Result<Value, String> {
        let connection = self.connect().await?;
        tokio::time::timeout(timeout, self.ask(&connection, method, params, caller)).await.unwrap_or_else(
            |_| {
                self.retire(&connection);
                Err(self.blame(&format!("gave no answer in {} s, and was stopped", timeout.as_secs_f32())))
            },
        )
    }

    /// The same for a tool call, through whose relay the plugin may make calls. The gate keeps the time.
    pub async fn request_in(
        self: &Arc<Self>,
        cx: &ToolCx,
        method: &str,
        params: &Value,
    ) -> Result<Value, String> {
        let stopped = || self.blame("was stopped");
        let connection = cx.stop.run_until_cancelled(self.connect()).await.ok_or_else(stopped)??;
        let asking = self.ask(&connection, method, params, Caller::Call(cx.clone().into()));
        cx.stop.run_until_cancelled(asking).await.unwrap_or_else(|| {
            self.retire(&connection);
            Err(stopped())
        })
    }

    /// Runs one of its commands of the command line on this process's streams, and gives the exit status.
    pub async fn run_command_line(self: &Arc<Self>, name: &str, words: &[String]) -> Result<u8, String> {
        let (connection, params) = (self.connect().await?, json!({ "name": name, "words": words }));
        let status = self.ask(&connection, "cli", &params, Caller::Terminal).await?;
        Ok(status.as_u64().and_then(|status| u8::try_from(status).ok()).unwrap_or(1))
    }

    /// The id of its process, if one is running.
    pub fn pid(&self) -> Option<u32> {
        self.state().connection.as_ref().filter(|own| own.ending().is_none()).map(|own| own.pid())
    }

    /// Starts it if need be, and asks afresh what it registers, so that each `check_fn` runs again.
    pub async fn examine(self: &Arc<Self>) -> Result<Arc<Registered>, String> {
        if self.pid().is_none() {
            self.connect().await?;
        } else {
            let described = self.request("describe", &json!({}), self.shared.setup.load_timeout).await?;
            self.learn(described).map_err(|cause| self.blame(&cause))?;
        }
        Ok(self.last_known())
    }

    /// Why it could not be loaded, when that was last tried.
    pub fn failure(&self) -> Option<String> {
        self.state().load_failure().map(|(cause, _)| cause.to_owned())
    }

    /// The same if it hung, in this process or an earlier one. It is then tried again with nobody waiting.
    pub(crate) fn hang(self: &Arc<Self>) -> Option<String> {
        let cause = self.state().load_failure().filter(|(_, has_hung)| *has_hung)?.0.to_owned();
        let plugin = Arc::clone(self);
        tokio::spawn(async move { plugin.start().await.map(drop) });
        Some(cause)
    }

    /// What it last registered, though it may have changed since.
    pub fn last_known(&self) -> Arc<Registered> {
        Arc::clone(&self.state().registered)
    }

    /// Whether what is known of it will not do for a turn. It looks at the disk, and so notices an edit.
    pub fn is_due(&self) -> bool {
        let key = self.key(&self.last_known());
        self.state().is_due(&key)
    }

    /// The source of its results, if they count as outside text.
    pub(crate) fn outside(&self) -> Option<String> {
        self.entry.outside_text.then(|| format!("the plugin {}", self.name()))
    }

    /// What was refused it in the sandbox, each with the cure.
    pub(crate) fn refusals(&self) -> Vec<String> {
        self.state().connection.as_ref().map(|own| own.refusals()).unwrap_or_default()
    }

    pub(crate) fn variables(&self) -> &BTreeMap<String, String> {
        self.variables.get_or_init(|| self.shared.setup.site.variables(&self.entry))
    }

    fn key(&self, registered: &Registered) -> String {
        registered::key(&self.shared.setup, &self.found, self.variables(), registered)
    }

    /// Two ways to load one folder register different things.
    fn cache_name(&self) -> String {
        match self.found.loader.as_str() {
            "folder" | "entry_point" => self.name().to_owned(),
            other => format!("{other}/{}", self.name()),
        }
    }

    fn state(&self) -> MutexGuard<'_, Standing> {
        let from_cache = || {
            let cached = registered::read(&self.shared.setup, &self.cache_name())?;
            let now = self.key(&cached.registered);
            Some(Standing::restore(cached, now))
        };
        let state = self.state.get_or_init(|| from_cache().unwrap_or_default().into());
        state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the key under which it is cached.
    fn keep(&self, registered: &Registered, hung: Option<String>) -> String {
        let cached = Cached { key: self.key(registered), registered: registered.clone(), hung };
        if let Err(error) = registered::write(&self.shared.setup, &self.cache_name(), &cached) {
            tracing::warn!(target: "plugin", plugin = %self.name(), "what it registers cannot be cached: {error}");
        }
        cached.key
    }

    fn blame(&self, what: &str) -> String {
        format!("the plugin {} {what}", self.name())
    }

    async fn ask(
        &self,
        connection: &Arc<Connection>,
        method: &str,
        params: &Value,
        caller: Caller,
    ) -> Result<Value, String> {
        match connection.request(method, params, caller).await {
            Err(Failure::Ended(cause)) => Err(self.bury(connection, &cause)),
            Err(Failure::Raised(cause)) => Err(self.blame(&format!("failed: {cause}"))),
            Ok(result) => {
                self.state().failures = 0;
                Ok(result)
            }
        }
    }

    /// A thread cannot be stopped, so its process is: once the other requests to it have had their answers.
    fn retire(&self, connection: &Arc<Connection>) -> bool {
        self.state().connection.take_if(|own| Arc::ptr_eq(own, connection)).is_some()
    }

    /// Counts the end of a process once, however many requests it took along.
    fn bury(&self, connection: &Arc<Connection>, cause: &str) -> String {
        let cause = self.blame(&format!("crashed: {cause}"));
        if self.retire(connection) {
            self.state().set_back(&cause, Kind::Crash);
        }
        cause
    }

    fn running(&self) -> Option<Arc<Connection>> {
        let connection = self.state().connection.clone()?;
        let ending = connection.ending().map(|cause| self.bury(&connection, &cause));
        ending.is_none().then_some(connection)
    }

    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        if let Some(connection) = self.running() {
            return Ok(connection);
        }
        // On a task of its own, so that a caller who gives up does not undo it for the next.
        let plugin = Arc::clone(self);
        tokio::spawn(async move { plugin.start().await }).await.map_err(|_| self.blame("was stopped"))?
    }

    async fn start(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let _only_start = self.starting.lock().await;
        if let Some(connection) = self.running() {
            return Ok(connection);
        }
        if let Some(Setback { cause, until, .. }) = &self.state().setback
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            return Err(format!("{cause}. It can be started again in {} s", left.as_secs() + 1));
        }
        let timeout = self.shared.setup.load_timeout;
        let (cause, has_hung) = match tokio::time::timeout(timeout, self.load()).await {
            Ok(Ok(connection)) => {
                let mut state = self.state();
                (state.connection, state.setback, state.is_fresh) =
                    (Some(Arc::clone(&connection)), None, true);
                return Ok(connection);
            }
            Ok(Err(cause)) => (cause, false),
            Err(_) => (format!("it took more than {} s", timeout.as_secs()), true),
        };
        let cause = self.blame(&format!("cannot be loaded: {cause}"));
        let last = self.last_known();
        let key = if has_hung { self.keep(&last, Some(cause.clone())) } else { self.key(&last) };
        self.state().set_back(&cause, Kind::Load { key, has_hung });
        Err(cause)
    }

    async fn load(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let (connection, described) = launch::launch(self).await?;
        self.learn(described)?;
        connection.note_loaded();
        tracing::info!(target: "plugin", plugin = %self.name(), pid = connection.pid(), "loaded");
        Ok(connection.into())
    }

    fn learn(&self, described: Value) -> Result<(), String> {
        let mut registered: Registered = serde_json::from_value(described)
            .map_err(|error| format!("registered what cannot be read: {error}"))?;
        launch::vet(self, &mut registered);
        let (key, mut state) = (self.keep(&registered, None), self.state());
        for note in
            registered.notes.iter().filter(|note| !state.is_fresh || !state.registered.notes.contains(note))
        {
            tracing::warn!(target: "plugin", plugin = %self.name(), "{note}");
        }
        (state.key, state.registered) = (Some(key), registered.into());
        Ok(())
    }
}
