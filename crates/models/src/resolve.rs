//! Turns the config, the environment and a session's choice into one model to talk to.
//!
//! Invariant: a key goes only to the provider that it was given for.

use std::time::Duration;

use talaria_net::{Http, Url, is_loopback};
use talaria_protocol::{ModelChoice, ModelError, ModelInfo};

use crate::dialect::Dialect;
use crate::endpoint::Key;
use crate::providers::{PROVIDERS, Provider};
use crate::{Endpoint, ModelSettings, ToolCalling, discover};

/// At this many tokens or fewer, a window counts as small.
const SMALL_WINDOW: u32 = 8192;

pub struct Resolver<'a> {
    pub settings: &'a ModelSettings,
    /// Reads an environment variable that is set and not empty.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
    pub http: &'a Http,
}

pub enum Target {
    Remote(Box<Endpoint>),
    /// The built-in model: its default, or the named repository or path.
    BuiltIn(Option<String>),
    /// Nothing is configured and nothing was found.
    Nothing,
}

impl Resolver<'_> {
    pub async fn resolve(&self, choice: &ModelChoice) -> Result<Target, ModelError> {
        let settings = self.settings_for(choice);
        match settings.default.as_deref().map(|name| name.split_once(':').unwrap_or((name, ""))) {
            Some(("local", "")) => return Ok(Target::BuiltIn(None)),
            Some(("local", spec)) => return Ok(Target::BuiltIn(Some(spec.to_owned()))),
            _ => {}
        }
        let provider = match (settings.provider.as_deref(), &settings.base_url) {
            (Some("local"), None) => return Ok(Target::BuiltIn(settings.default)),
            (None | Some("custom" | "local" | "vllm"), Some(url)) => hosted_at(url),
            (Some("custom"), None) if (self.variable)("OPENAI_BASE_URL").is_some() => {
                Provider::named("openai")
            }
            (Some("custom" | "vllm"), None) => {
                return Err(ModelError::permanent(
                    "the provider has no address; run `talaria config set model.base_url URL`",
                ));
            }
            (Some(name), _) => Some(Provider::named(name).ok_or_else(|| unknown_provider(name))?),
            (None, None) => return self.find(settings).await,
        };
        self.complete(self.endpoint(provider, settings)?, false)
            .await
            .map(|endpoint| Target::Remote(Box::new(endpoint)))
    }

    /// The config's settings, less those that were meant for another provider or model.
    fn settings_for(&self, choice: &ModelChoice) -> ModelSettings {
        let id = |name: &Option<String>| {
            let name = name.as_deref().map(|name| name.trim().to_lowercase()).filter(|name| name != "auto");
            name.map(|name| Provider::named(&name).map_or(name, |provider| provider.id().to_owned()))
        };
        let mut settings = ModelSettings { provider: id(&self.settings.provider), ..self.settings.clone() };
        let configured =
            settings.provider.clone().or_else(|| settings.base_url.as_ref().map(|_| "custom".to_owned()));
        if let Some(chosen) = id(&choice.provider) {
            if configured.is_some_and(|configured| configured != chosen) {
                settings = ModelSettings {
                    temperature: settings.temperature,
                    max_tokens: settings.max_tokens,
                    ..ModelSettings::default()
                };
            }
            settings.provider = Some(chosen);
            settings.default.take_if(|name| name == "local" || name.starts_with("local:"));
        }
        settings.default = choice.model.clone().or(settings.default);
        settings
    }

    /// A provider whose key is in the environment, or else a server that runs on this machine.
    async fn find(&self, settings: ModelSettings) -> Result<Target, ModelError> {
        let (hosted, own): (Vec<_>, Vec<_>) =
            PROVIDERS.iter().partition(|provider| provider.default_model.is_some());
        if let Some(provider) = hosted.into_iter().find(|provider| self.key(provider).is_some()) {
            return Ok(Target::Remote(Box::new(
                self.complete(self.endpoint(Some(provider), settings)?, false).await?,
            )));
        }
        let probes = own.into_iter().map(|provider| async {
            self.complete(self.endpoint(Some(provider), settings.clone())?, true).await
        });
        let found = futures_util::future::join_all(probes).await.into_iter().find_map(Result::ok);
        Ok(found.map_or(Target::Nothing, |endpoint| Target::Remote(Box::new(endpoint))))
    }

    fn key(&self, provider: &Provider) -> Option<Key> {
        provider
            .key_variables
            .iter()
            .find_map(|name| Some(Key { value: (self.variable)(name)?, source: (*name).to_owned() }))
    }

    fn endpoint(
        &self,
        provider: Option<&'static Provider>,
        settings: ModelSettings,
    ) -> Result<Endpoint, ModelError> {
        let own_url = provider.map(|provider| match (self.variable)(provider.url_variable) {
            Some(host) if provider.id() == "ollama" => ollama_url(&host),
            url => url.unwrap_or_else(|| provider.base_url.to_owned()),
        });
        let url = settings.base_url.clone().or(own_url).unwrap_or_default();
        let base_url = Url::parse(url.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| {
                ModelError::permanent(format!(
                    "`{url}` is not a web address; set model.base_url to one such as http://127.0.0.1:8080/v1"
                ))
            })?;
        let configured_key =
            settings.api_key.clone().map(|value| Key { value, source: "model.api_key".to_owned() });
        let key = configured_key.or_else(|| self.key(provider?));
        // A provider's id with another address is often a proxy that needs no key and has its own models.
        let hosted = provider.filter(|provider| provider.default_model.is_some());
        if let Some(provider) = hosted.filter(|provider| key.is_none() && provider.base_url == url) {
            let (id, variable) = (provider.id(), provider.key_variables[0]);
            return Err(ModelError::permanent(format!(
                "there is no key for {id}; run `talaria config set {variable} KEY`"
            )));
        }
        let name =
            settings.default.clone().or_else(|| Some(hosted?.default_model?.to_owned())).unwrap_or_default();
        let patience = if is_loopback(&base_url) { 1800 } else { 300 };
        Ok(Endpoint {
            info: ModelInfo {
                provider: provider.map_or("custom", Provider::id).to_owned(),
                name,
                context_length: settings.context_length.map(u32::from),
                small: false,
            },
            mode: settings.api_mode.unwrap_or(crate::ApiMode::ChatCompletions),
            price: settings.price,
            dialect: Dialect::PLAIN,
            base_url,
            key,
            timeout: Duration::from_secs(settings.request_timeout_seconds.map_or(patience, u64::from)),
            settings,
        })
    }

    /// Asks the server for what the settings leave open. With `must_answer`, it is asked in any case.
    async fn complete(&self, mut endpoint: Endpoint, must_answer: bool) -> Result<Endpoint, ModelError> {
        if must_answer || endpoint.info.name.is_empty() {
            discover::ask_server(self.http, &mut endpoint).await?;
        }
        let constrained = endpoint.settings.tool_calling == Some(ToolCalling::Constrained);
        endpoint.info.small =
            endpoint.info.context_length.map_or(constrained, |tokens| tokens <= SMALL_WINDOW);
        Ok(endpoint)
    }
}

/// The hosted provider whose own address this is.
fn hosted_at(url: &str) -> Option<&'static Provider> {
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    PROVIDERS
        .iter()
        .find(|provider| provider.default_model.is_some() && origin(provider.base_url) == origin(url))
}

/// `OLLAMA_HOST` may leave out the scheme and the port, and never has the path.
fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1").replace("0.0.0.0", "127.0.0.1");
    match (host.contains("://"), host.contains(':')) {
        (true, _) => format!("{host}/v1"),
        (false, true) => format!("http://{host}/v1"),
        (false, false) => format!("http://{host}:11434/v1"),
    }
}

fn unknown_provider(name: &str) -> ModelError {
    let known: Vec<&str> = PROVIDERS.iter().map(Provider::id).collect();
    ModelError::permanent(format!(
        "there is no provider `{name}`; use `custom` with model.base_url, or one of {}",
        known.join(", ")
    ))
}
