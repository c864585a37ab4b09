//! Turns the config, the environment and a session's choice into one model to talk to.
//!
//! Invariants: a key goes only to the provider that it was given for, and under `local_only` nothing
//! at all is sent to a model that is not local.

use std::collections::BTreeMap;
use std::time::Duration;

use talaria_net::{Http, Url};
use talaria_protocol::{Facts, ModelChoice, ModelError, ModelInfo};

use crate::choice::Chosen;
use crate::dialect::{Auth, Dialect};
use crate::endpoint::{Key, is_cloud_tagged};
use crate::providers::{GENERAL_TOKENS, PROBED};
use crate::{ApiMode, Endpoint, ModelSettings, PROVIDERS, Price, Provider, ProviderRouting};
use crate::{address, bedrock, discover, tier};

/// Where Kimi serves the keys of its coding plan, and the model that every such plan has.
const KIMI_CODE: (&str, &str) = ("https://api.kimi.com/coding", "kimi-for-coding");

pub struct Resolver<'a> {
    pub settings: &'a ModelSettings,
    /// The user's own: `providers.<name>`.
    pub providers: &'a BTreeMap<String, ModelSettings>,
    pub routing: &'a ProviderRouting,
    /// Reads an environment variable that is set and not empty.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
    pub http: &'a Http,
    pub facts: &'a dyn Facts,
    pub local_only: bool,
}

pub enum Target {
    Remote(Box<Endpoint>),
    /// The built-in model: its default, or the named repository or path.
    BuiltIn(Option<String>),
    /// The provider and model that `local_only` rules out.
    Cloud(String),
    /// Nothing is configured and nothing was found.
    Nothing,
}

impl Resolver<'_> {
    pub async fn resolve(&self, choice: &ModelChoice) -> Result<Target, ModelError> {
        self.target(self.choose(choice)).await
    }

    /// A fallback or an auxiliary model. It stands alone, unless it names neither a provider nor an
    /// address: then it is another model at the main model's endpoint.
    pub async fn resolve_entry(&self, entry: &ModelSettings) -> Result<Target, ModelError> {
        self.target(self.choose_entry(entry)).await
    }

    async fn target(&self, mut chosen: Chosen) -> Result<Target, ModelError> {
        let settings = &mut chosen.settings;
        match settings.default.as_deref().map(|name| name.split_once(':').unwrap_or((name, ""))) {
            Some(("local", "")) => return Ok(Target::BuiltIn(None)),
            Some(("local", spec)) => return Ok(Target::BuiltIn(Some(spec.to_owned()))),
            _ => {}
        }
        let provider = match (settings.provider.clone().as_deref(), settings.base_url.clone().as_deref()) {
            (Some("local"), None) => return Ok(Target::BuiltIn(chosen.settings.default)),
            (None | Some("custom" | "local"), Some(url)) => {
                address::parse(url).and_then(|url| Provider::at(&url))
            }
            (Some("custom"), None) if chosen.own_name.is_none() && self.compatible_with_openai(settings) => {
                Provider::named("openai-api")
            }
            (Some("custom"), None) => return Err(no_address(chosen.section.as_deref())),
            (Some(name), _) => Some(Provider::named(name).ok_or_else(|| self.unknown_provider(name))?),
            (None, None) => return self.find(chosen).await,
        };
        self.open(provider, chosen, false).await
    }

    /// Whether `OPENAI_BASE_URL` is set. Another's server there can be trusted with chat completions only.
    fn compatible_with_openai(&self, settings: &mut ModelSettings) -> bool {
        let Some(url) = (self.variable)("OPENAI_BASE_URL") else { return false };
        if address::parse(&url).and_then(|url| Provider::at(&url)).map(Provider::id) != Some("openai-api") {
            settings.api_mode.get_or_insert(ApiMode::ChatCompletions);
        }
        true
    }

    /// A provider whose key is in the environment, or else a server that runs on this machine.
    async fn find(&self, mut chosen: Chosen) -> Result<Target, ModelError> {
        let has_own_key = |provider: &&Provider| {
            let mut own = provider.key_variables.iter().filter(|name| !GENERAL_TOKENS.contains(name));
            own.any(|name| (self.variable)(name).is_some())
                && (!provider.needs_address() || (self.variable)(provider.url_variable).is_some())
        };
        let mut hosted = PROVIDERS.iter().filter(|provider| provider.hosted && !self.local_only);
        if let Some(provider) = hosted.find(has_own_key) {
            if provider.id() == "openai-api" {
                self.compatible_with_openai(&mut chosen.settings);
            }
            return self.open(Some(provider), chosen, false).await;
        }
        // Nobody said that the key is for one of these.
        (chosen.settings.api_key, chosen.settings.key_env) = (None, None);
        let probes = PROBED.map(|id| self.open(Provider::named(id), chosen.clone(), true));
        let found = futures_util::future::join_all(probes).await.into_iter().flatten();
        Ok(found.min_by_key(|target| matches!(target, Target::Cloud(_))).unwrap_or(Target::Nothing))
    }

    /// Asks the server for what the settings leave open. With `must_answer`, it is asked in any case.
    async fn open(
        &self,
        provider: Option<&'static Provider>,
        chosen: Chosen,
        must_answer: bool,
    ) -> Result<Target, ModelError> {
        let (mut endpoint, missing) = self.endpoint(provider, chosen)?;
        if self.local_only && !endpoint.is_local() {
            let ModelInfo { provider, name, .. } = endpoint.info;
            return Ok(Target::Cloud(format!("{provider} {name}").trim_end().to_owned()));
        }
        if let Some(missing) = missing {
            return Err(ModelError::unusable(missing));
        }
        let mut listing = None;
        if must_answer || endpoint.info.name.is_empty() {
            let listed = listing.insert(discover::Listing::of(self.http, &endpoint).await?);
            if endpoint.info.name.is_empty() {
                // A model that would leave the machine is never picked unasked.
                let name = listed.chat_models().find(|name| !is_cloud_tagged(name));
                endpoint.info.name = name.map(str::to_owned).ok_or_else(|| {
                    let cure = endpoint.how_to_set("default", "MODEL");
                    ModelError::unusable(format!(
                        "{} lists no chat model; load one there, or {cure}",
                        endpoint.place()
                    ))
                })?;
            }
        }
        endpoint.settings.reasoning_effort = endpoint.settings.effort_for(&endpoint.info.name);
        tier::ask_for(&mut endpoint);
        endpoint.settings.context_length =
            endpoint.settings.context_length.or_else(|| self.listed_window(&endpoint));
        self.learn(&mut endpoint, listing).await;
        Ok(Target::Remote(Box::new(endpoint)))
    }

    /// From the endpoint's own `models`, or else those of a provider at the same address, as in Hermes.
    fn listed_window(&self, Endpoint { settings, info, .. }: &Endpoint) -> Option<std::num::NonZeroU32> {
        fn address_of(entry: &ModelSettings) -> Option<&str> {
            Some(entry.base_url.as_deref()?.trim_end_matches('/'))
        }
        let own = address_of(settings);
        let alike = self.providers.values().filter(|other| own.is_some() && address_of(other) == own);
        [settings].into_iter().chain(alike).find_map(|entry| entry.listed_window(&info.name))
    }

    /// The endpoint, and why it cannot be used yet. Nothing is sent.
    pub(crate) fn endpoint(
        &self,
        provider: Option<&'static Provider>,
        Chosen { mut settings, section, own_name }: Chosen,
    ) -> Result<(Endpoint, Option<String>), ModelError> {
        let id = provider.map_or("custom", Provider::id);
        let key = self.key(provider, &settings, section.as_deref());
        let given = settings.base_url.clone().or_else(|| {
            let url = (self.variable)(provider?.url_variable)?;
            Some(if id == "ollama" { address::of_ollama_host(&url) } else { url })
        });
        let kimi_code =
            id == "kimi-coding" && key.as_ref().is_some_and(|key| key.value.starts_with("sk-kimi-"));
        let aws = (id == "bedrock" || settings.api_mode == Some(ApiMode::BedrockConverse))
            .then(|| bedrock::Aws::from_variables(self.variable));
        let written = match (given, provider) {
            (Some(url), _) => url,
            (None, _) if kimi_code => KIMI_CODE.0.to_owned(),
            (None, Some(provider)) if !provider.needs_address() => {
                provider.base_url.replace("{region}", aws.as_ref().map_or("", |aws| aws.region()))
            }
            (None, _) => return Err(no_address(section.as_deref())),
        };
        let mut base_url = address::parse(&written).ok_or_else(|| {
            let setting = format!("{}.base_url", section.as_deref().unwrap_or("the entry"));
            ModelError::unusable(format!(
                "`{written}` is not a web address; set {setting} to one such as http://127.0.0.1:8080/v1"
            ))
        })?;
        let implied = address::strip_route(&mut base_url);
        let default_model = match address::deployment(&base_url) {
            _ if base_url.host_str() == Some("api.kimi.com") => Some(KIMI_CODE.1),
            None => provider.and_then(|provider| provider.default_model),
            deployment => deployment,
        };
        let name = settings.default.as_deref().or(default_model).unwrap_or_default().trim().to_owned();
        let mode = settings.api_mode.or(implied).unwrap_or_else(|| own_mode(provider, &base_url, &name));
        address::complete(&mut base_url, provider, mode);

        let mut dialect = provider.map_or(Dialect::PLAIN, |provider| provider.dialect);
        if dialect.auth == Auth::ApiKey && mode == ApiMode::AnthropicMessages {
            dialect.auth = Auth::Bearer;
        }
        if id == "openrouter" {
            settings.routing = self.routing.clone();
        }
        if id == "mlx" {
            // Left alone, its server stops after 512 tokens.
            settings.max_tokens = settings.max_tokens.or(std::num::NonZeroU32::new(8192));
        }
        let free = provider.is_some_and(|provider| !provider.hosted) && !is_cloud_tagged(&name);
        let mut endpoint = Endpoint {
            info: ModelInfo {
                provider: own_name.unwrap_or_else(|| id.to_owned()),
                name,
                context_length: None,
                small: false,
            },
            price: settings.price.or(free.then(Price::default)),
            timeout: Duration::ZERO,
            mode,
            section,
            dialect,
            base_url,
            key,
            aws,
            client: None,
            settings,
        };
        let patience = if endpoint.is_local() { 1800 } else { 300 };
        endpoint.timeout =
            Duration::from_secs(endpoint.settings.request_timeout_seconds.map_or(patience, u64::from));
        endpoint.client = endpoint.own_client(self.http)?;
        let missing = what_is_missing(provider, &endpoint);
        Ok((endpoint, missing))
    }

    fn key(
        &self,
        provider: Option<&Provider>,
        settings: &ModelSettings,
        section: Option<&str>,
    ) -> Option<Key> {
        let variable = |name: &str| Some(Key { value: (self.variable)(name)?, source: name.to_owned() });
        let written = settings.api_key.clone().filter(|key| !key.trim().is_empty());
        match (written, &settings.key_env) {
            (Some(value), _) => {
                let source =
                    section.map_or("its entry's api_key".to_owned(), |section| format!("{section}.api_key"));
                Some(Key { value, source })
            }
            (None, Some(name)) => variable(name),
            (None, None) => provider?.key_variables.iter().find_map(|name| variable(name)),
        }
    }

    pub(crate) fn unknown_provider(&self, name: &str) -> ModelError {
        let own = self.providers.keys().map(String::as_str);
        let known: Vec<&str> = own.chain(PROVIDERS.iter().map(|provider| provider.id())).collect();
        ModelError::unusable(format!(
            "there is no provider `{name}`; use `custom` with a base_url, or one of {}",
            known.join(", ")
        ))
    }
}

/// The format that a provider speaks for this model.
fn own_mode(provider: Option<&Provider>, url: &Url, model: &str) -> ApiMode {
    let Some(provider) = provider else { return ApiMode::ChatCompletions };
    let version =
        model.strip_prefix("gpt-").and_then(|rest| rest.split(['.', '-']).next()?.parse::<u8>().ok());
    // Azure writes GPT-3.5 as `gpt-35`.
    let newer_gpt = version.is_some_and(|version| (5..35).contains(&version));
    match provider.id() {
        "copilot" if newer_gpt && !model.starts_with("gpt-5-mini") => ApiMode::Responses,
        "azure-foundry" if (newer_gpt || model.contains("codex")) && !url.path().starts_with("/models") => {
            ApiMode::Responses
        }
        // These two serve chat completions too, beside their own format.
        "minimax" | "minimax-cn" if url.path().trim_end_matches('/') == "/v1" => ApiMode::ChatCompletions,
        "bedrock" if url.path().starts_with("/openai/") => ApiMode::ChatCompletions,
        _ => provider.mode,
    }
}

fn what_is_missing(provider: Option<&Provider>, endpoint: &Endpoint) -> Option<String> {
    let no_key = |variable: &str| {
        let (provider, command) = (&endpoint.info.provider, endpoint.how_to_store(variable));
        format!("there is no key for {provider} in {variable}; run `{command}`")
    };
    if let (None, Some(variable)) = (&endpoint.key, &endpoint.settings.key_env) {
        return Some(no_key(variable));
    }
    let (provider, owner) = (provider?, Provider::at(&endpoint.base_url));
    let variable = endpoint.key_source().filter(|source| provider.key_variables.contains(source));
    if let (Some(owner), Some(variable)) =
        (owner.filter(|owner| owner.vendor() != provider.vendor()), variable)
    {
        return Some(format!(
            "the provider is {} but {} belongs to {}, which must not get {variable}; remove or mend {}",
            provider.id(),
            endpoint.place(),
            owner.title,
            endpoint.setting("base_url")
        ));
    }
    // A provider's id with another address is often a proxy that needs no key.
    let signs_itself = endpoint.aws.is_some() || !endpoint.settings.extra_headers.is_empty();
    if endpoint.key.is_none() && owner.is_some() && provider.hosted && !signs_itself {
        return provider.key_variables.first().map(|variable| no_key(variable));
    }
    // Azure lists its whole catalogue, not what the user has deployed.
    (provider.needs_address() && endpoint.info.name.is_empty()).then(|| {
        format!(
            "{} needs the name of a deployment; {}",
            provider.title,
            endpoint.how_to_set("default", "NAME")
        )
    })
}

fn no_address(section: Option<&str>) -> ModelError {
    ModelError::unusable(match section {
        Some(section) => {
            format!("the provider has no address; run `talaria config set {section}.base_url URL`")
        }
        None => "the entry has no address; run `talaria config edit` and give it a `base_url`".to_owned(),
    })
}
