//! Opens the model that a session asks for, with its fallbacks: over HTTP, or the built-in one.
//!
//! Invariant: every model is found through one resolver, which under local-only yields no cloud model.

mod lazy_store;
mod place;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use talaria_core::days_up_to;
use talaria_models::{
    Candidate, Fallback, FallbackRules, Health, ModelSettings, Outage, Patient, Resolver, Target, Unopened,
};
use talaria_net::{Http, Proxies};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{
    Charge, Image, JournalError, Ledger, Model, ModelChoice, ModelError, ModelErrorKind, Models, Progress,
    Scaled, Task, Watch,
};
use talaria_store::Store;

use crate::config::{Config, Loaded};
use crate::dotenv::Env;
use crate::home::Home;
use crate::logins;
use lazy_store::LazyStore;
use place::Place;

/// The place in the config of a session's own model.
pub const MAIN: &str = "model";

#[derive(Clone)]
pub struct ConfiguredModels(Arc<Parts>);

type Variable = dyn Fn(&str) -> Option<String> + Send + Sync;

struct Parts {
    config: Config,
    env: Env,
    variable: Box<Variable>,
    http: Http,
    store: Arc<LazyStore>,
}

/// A client that keeps to the proxy variables.
pub fn http(env: &Env) -> Http {
    let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_uppercase()));
    Http::new(Proxies {
        http: either_case("http_proxy"),
        https: either_case("https_proxy"),
        all: either_case("all_proxy"),
        except: either_case("no_proxy"),
    })
}

impl ConfiguredModels {
    pub fn new(home: &Home, Loaded { config, env, .. }: &Loaded) -> Self {
        let http = http(env);
        let store = Arc::new(LazyStore::new(home));
        let (home, variables) = (home.clone(), env.clone());
        let variable = Box::new(move |name: &str| variables.get(name).or_else(|| logins::token(&home, name)));
        Self(Arc::new(Parts { config: config.clone(), env: env.clone(), variable, http, store }))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn http(&self) -> &Http {
        &self.0.http
    }

    pub fn store(&self) -> Result<Arc<Store>, JournalError> {
        self.0.store.open().cloned()
    }

    /// For work outside a session: the cap that today's spending has reached, if any.
    pub fn day_stop(&self) -> Result<Option<String>, String> {
        let today = days_up_to(&self.config().now().map_err(|error| error.to_string())?, 0);
        let spent = self.store().and_then(|store| store.total(today)).map_err(|error| error.0)?;
        Ok(self.config().budget.day_stop(&spent))
    }

    /// Puts what such work has cost in the ledger.
    pub fn record(&self, source: &str, charge: &Charge) -> Result<(), String> {
        let now = jiff::Timestamp::now().as_millisecond();
        self.store().and_then(|store| store.charge(now, source, charge)).map_err(|error| error.0)
    }

    pub fn resolver(&self) -> Resolver<'_> {
        let Parts { config, variable, http, store, .. } = &*self.0;
        Resolver {
            settings: &config.model,
            providers: &config.providers,
            routing: &config.provider_routing,
            variable: &**variable,
            http,
            facts: &**store,
            local_only: config.local_only,
        }
    }

    pub async fn resolve(&self, choice: &ModelChoice) -> Result<Target, ModelError> {
        self.resolver_for(choice).resolve(choice).await
    }

    /// The chosen model alone, with no retries.
    pub async fn open_bare(
        &self,
        choice: &ModelChoice,
        watch: Watch<'_>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let opened = self.place(MAIN.to_owned(), None, choice).open(watch).await;
        Ok(opened.map_err(as_error)?.model)
    }

    /// The same for the first of these tasks that has a model of its own, or else for the main model.
    pub async fn open_bare_auxiliary(
        &self,
        tasks: &[Task],
        watch: Watch<'_>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let own = |task: &Task| self.0.config.auxiliary.named().find(|(name, _)| *name == task.name());
        let choice = ModelChoice::default();
        let Some((name, entry)) = tasks.iter().find_map(own) else {
            return self.open_bare(&choice, watch).await;
        };
        let opened = self.place(format!("auxiliary.{name}"), Some(entry), &choice).open(watch).await;
        Ok(opened.map_err(as_error)?.model)
    }

    /// Says that no model was found, and what the built-in one would cost.
    pub fn offer(&self) -> String {
        let found = "No model is configured, no provider key is set, and no Ollama, LM Studio or llama.cpp is running.";
        format!("{found} {}", self.built_in_offer())
    }

    pub fn built_in_offer(&self) -> String {
        talaria_local::offer(&self.local_options(&ModelSettings::default()))
    }

    fn resolver_for(&self, choice: &ModelChoice) -> Resolver<'_> {
        Resolver { local_only: self.0.config.local_only || choice.local_only, ..self.resolver() }
    }

    /// A model that was asked for by name is never passed over in silence: `talaria status` does not list it.
    async fn check_chosen(&self, choice: &ModelChoice, watch: Watch<'_>) -> Result<(), ModelError> {
        match self.resolve(choice).await {
            Ok(Target::Remote(endpoint)) => {
                let outage = Health::new(&*self.0.store).outage(&Patient::remote(MAIN, &endpoint));
                if let Some(Outage { name, cause, .. }) = outage {
                    watch(Progress::Warning(format!("a fallback answers while {name} is down: {cause}")));
                }
                Ok(())
            }
            Ok(Target::BuiltIn(_) | Target::Cloud(_) | Target::Nothing)
            | Err(ModelError { kind: ModelErrorKind::Transient { .. }, .. }) => Ok(()),
            // A slip in what the user has just typed is theirs to mend, and no outage.
            Err(error) => Err(error),
        }
    }

    fn place(&self, role: String, entry: Option<&ModelSettings>, choice: &ModelChoice) -> Box<dyn Candidate> {
        Box::new(Place { models: self.clone(), role, entry: entry.cloned(), choice: choice.clone() })
    }

    async fn chain(
        &self,
        places: Vec<Box<dyn Candidate>>,
        watch: Watch<'_>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let agent = &self.0.config.agent;
        let rules = FallbackRules {
            facts: self.0.store.clone(),
            retries: agent.api_max_retries,
            probe_interval: Duration::from_secs(agent.fallback_probe_seconds.into()),
        };
        Ok(Arc::new(Fallback::open(places, rules, watch).await?))
    }

    /// The Hugging Face variables mean what they mean to that hub's own tools.
    pub fn local_options(&self, settings: &ModelSettings) -> talaria_local::Options {
        let env = &self.0.env;
        let folder = |name: &str| env.get(name).map(|path| expand_tilde(&path));
        let cache = || folder("XDG_CACHE_HOME").unwrap_or_else(|| expand_tilde("~/.cache"));
        let hub_home = || -> PathBuf { folder("HF_HOME").unwrap_or_else(|| cache().join("huggingface")) };
        talaria_local::Options {
            cache_dir: folder("HF_HUB_CACHE").unwrap_or_else(|| hub_home().join("hub")),
            endpoint: env.get("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()),
            token: env.get("HF_TOKEN"),
            offline: env
                .get("HF_HUB_OFFLINE")
                .is_some_and(|on| ["1", "true", "yes", "on"].contains(&on.to_lowercase().as_str())),
            temperature: settings.temperature,
            max_tokens: settings.max_tokens.map(u32::from),
            context_length: settings.context_length.map(u32::from),
            memory: None,
        }
    }
}

#[async_trait]
impl Models for ConfiguredModels {
    async fn open(&self, choice: &ModelChoice, watch: Watch<'_>) -> Result<Arc<dyn Model>, ModelError> {
        let fallbacks = self.0.config.fallbacks();
        let mut places = vec![self.place(MAIN.to_owned(), None, choice)];
        places.extend(fallbacks.map(|(role, entry)| self.place(role, Some(entry), choice)));
        if places.len() > 1 && (choice.provider.is_some() || choice.model.is_some()) {
            self.check_chosen(choice, watch).await?;
        }
        self.chain(places, watch).await
    }

    async fn auxiliary(
        &self,
        task: Task,
        choice: &ModelChoice,
        watch: Watch<'_>,
    ) -> Result<Option<Arc<dyn Model>>, ModelError> {
        let mut named = self.0.config.auxiliary.named();
        let Some((name, entry)) = named.find(|(name, _)| *name == task.name()) else { return Ok(None) };
        self.chain(vec![self.place(format!("auxiliary.{name}"), Some(entry), choice)], watch).await.map(Some)
    }

    async fn fit(&self, image: Image) -> Result<(Image, Option<Scaled>), String> {
        talaria_media::images::fit(image).await
    }
}

fn as_error(unopened: Unopened) -> ModelError {
    match unopened {
        Unopened::Failed(error) => error,
        Unopened::RuledOut(reason) => ModelError::unusable(reason),
    }
}
