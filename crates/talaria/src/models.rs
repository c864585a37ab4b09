//! Opens the model that a session asks for: over HTTP, or the built-in one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use talaria_models::{Constrained, ModelSettings, Remote, Resolver, Retrying, Target, ToolCalling};
use talaria_net::{Http, Proxies};
use talaria_protocol::{Model, ModelChoice, ModelError, Models, Progress, Watch};

use crate::config::Config;
use crate::dotenv::Env;
use crate::home::expand_tilde;

pub struct ConfiguredModels {
    settings: ModelSettings,
    retries: u32,
    env: Env,
    http: Http,
}

impl ConfiguredModels {
    pub fn new(config: &Config, env: &Env) -> Self {
        let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_uppercase()));
        let http = Http::new(Proxies {
            http: either_case("http_proxy"),
            https: either_case("https_proxy"),
            all: either_case("all_proxy"),
            except: either_case("no_proxy"),
        });
        Self { settings: config.model.clone(), retries: config.agent.api_max_retries, env: env.clone(), http }
    }

    pub async fn resolve(&self, choice: &ModelChoice) -> Result<Target, ModelError> {
        // LEAD: a bridge so that the tree compiles; give it the home's store and the config's sections.
        let folder = tempfile::tempdir().map_err(|error| ModelError::permanent(error.to_string()))?;
        let facts = talaria_store::Store::open(folder.path(), talaria_store::Disk::Local)
            .map_err(|error| ModelError::permanent(error.to_string()))?;
        Resolver {
            settings: &self.settings,
            providers: &Default::default(),
            routing: &Default::default(),
            variable: &|name| self.env.get(name),
            http: &self.http,
            facts: &facts,
            local_only: false,
        }
        .resolve(choice)
        .await
    }

    /// Says that no model was found, and what the built-in one would cost.
    pub fn offer(&self) -> String {
        let found = "No model is configured, no provider key is set, and no Ollama, LM Studio or llama.cpp is running.";
        format!("{found} {}", talaria_local::offer(&self.local_options(false)))
    }

    /// The Hugging Face variables mean what they mean to that hub's own tools.
    fn local_options(&self, own_window: bool) -> talaria_local::Options {
        let folder = |name: &str| self.env.get(name).map(|path| expand_tilde(Path::new(&path)));
        let cache = || folder("XDG_CACHE_HOME").unwrap_or_else(|| expand_tilde(Path::new("~/.cache")));
        let hub_home = || -> PathBuf { folder("HF_HOME").unwrap_or_else(|| cache().join("huggingface")) };
        talaria_local::Options {
            cache_dir: folder("HF_HUB_CACHE").unwrap_or_else(|| hub_home().join("hub")),
            endpoint: self.env.get("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()),
            token: self.env.get("HF_TOKEN"),
            offline: self
                .env
                .get("HF_HUB_OFFLINE")
                .is_some_and(|on| ["1", "true", "yes", "on"].contains(&on.to_lowercase().as_str())),
            temperature: self.settings.temperature,
            max_tokens: self.settings.max_tokens.map(u32::from),
            context_length: self.settings.context_length.filter(|_| own_window).map(u32::from),
            memory: None,
        }
    }
}

#[async_trait]
impl Models for ConfiguredModels {
    async fn open(&self, choice: &ModelChoice, watch: Watch<'_>) -> Result<Arc<dyn Model>, ModelError> {
        let (model, constrained): (Arc<dyn Model>, bool) = match self.resolve(choice).await? {
            Target::Remote(endpoint) => {
                let constrained = endpoint.settings.tool_calling == Some(ToolCalling::Constrained);
                (Arc::new(Remote { endpoint: *endpoint, http: self.http.clone() }), constrained)
            }
            Target::BuiltIn(spec) => {
                // A window that was configured for a server's model says nothing about this one.
                let configured = self.settings.base_url.is_none() || choice.model.is_none();
                if configured && !self.settings.extra_body.is_empty() {
                    watch(Progress::Warning(
                        "`model.extra_body` has no effect on the built-in model".to_owned(),
                    ));
                }
                let spec = spec.map(|spec| expand_tilde(Path::new(&spec)).to_string_lossy().into_owned());
                (
                    talaria_local::open(spec.as_deref(), &self.local_options(configured), &self.http, watch)
                        .await?,
                    true,
                )
            }
            Target::Cloud(model) => return Err(ModelError::unusable(format!("{model} is not local"))),
            Target::Nothing => {
                let cure = "Use it with `--model local`, or set a key with `talaria config set OPENROUTER_API_KEY KEY`";
                return Err(ModelError::permanent(format!("{} {cure}", self.offer())));
            }
        };
        let inner = if constrained { Arc::new(Constrained::new(model)) } else { model };
        Ok(Arc::new(Retrying { inner, retries: self.retries }))
    }
}
