//! Works out which settings hold for a session's choice, a fallback or an auxiliary model.
//!
//! Invariant: an address, a key or a header never carries over to another provider.

use talaria_protocol::ModelChoice;

use crate::endpoint::is_cloud_tagged;
use crate::{ModelSettings, Provider, Resolver};

/// Settings whose `provider` is spelt one way, and the config section that a cure should name.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub settings: ModelSettings,
    pub section: Option<String>,
    /// The name of the user's own provider that they come from.
    pub own_name: Option<String>,
}

impl Resolver<'_> {
    /// The config's settings, less those that were meant for another provider or model.
    pub(crate) fn choose(&self, choice: &ModelChoice) -> Chosen {
        let main = self.settings;
        let configured = self.canonical(main.provider.as_deref(), main);
        let chosen = self.canonical(choice.provider.as_deref(), &ModelSettings::default());
        let in_force = configured.clone().or_else(|| main.base_url.as_ref().map(|_| "custom".to_owned()));
        let mut settings = ModelSettings { provider: configured, ..main.clone() };
        if let Some(chosen) = chosen {
            // With no provider configured, the settings wait for whichever is chosen, unless that has its own.
            if in_force.map_or(self.own_provider(&chosen).is_some(), |in_force| in_force != chosen) {
                settings = ModelSettings {
                    temperature: main.temperature,
                    max_tokens: main.max_tokens,
                    reasoning_effort: main.reasoning_effort,
                    reasoning_overrides: main.reasoning_overrides.clone(),
                    service_tier: main.service_tier,
                    cache_ttl: main.cache_ttl,
                    ..ModelSettings::default()
                };
            }
            if chosen != "local" {
                settings.default.take_if(|name| name == "local" || name.starts_with("local:"));
            }
            settings.provider = Some(chosen);
        }
        let mut chosen = self.expand(for_model(settings, choice.model.as_ref()), Some("model".to_owned()));
        let settings = &mut chosen.settings;
        if choice.effort.is_some() {
            (settings.reasoning_effort, settings.reasoning_overrides) = (choice.effort, Default::default());
        }
        settings.service_tier = choice.tier.or(settings.service_tier);
        chosen
    }

    pub(crate) fn choose_entry(&self, entry: &ModelSettings) -> Chosen {
        let provider = self.canonical(entry.provider.as_deref(), entry);
        let mut entry = ModelSettings { provider, ..entry.clone() };
        if entry.reasoning_effort.is_none() && entry.reasoning_overrides.is_empty() {
            entry.reasoning_overrides.clone_from(&self.settings.reasoning_overrides);
        }
        if entry.provider.is_some() || entry.base_url.is_some() {
            return self.expand(entry, None);
        }
        let main = self.choose(&ModelChoice { model: entry.default.clone(), ..ModelChoice::default() });
        Chosen { settings: overlay(entry, main.settings), section: None, ..main }
    }

    /// A built-in provider's id, or `custom:<name>` for one of the user's own.
    fn canonical(&self, name: Option<&str>, settings: &ModelSettings) -> Option<String> {
        let name = name?.trim().to_lowercase();
        let is_set = |variable| (self.variable)(variable).is_some();
        let own = self.providers.iter().find(|(own, _)| own.to_lowercase() == name);
        Some(match &*name {
            "" | "auto" | "main" => return None,
            _ if own.is_some() => format!("custom:{name}"),
            // To Hermes it is OpenRouter, which someone with only an OpenAI key or address cannot mean.
            "openai" if settings.base_url.is_some() => "custom".to_owned(),
            "openai" if is_set("OPENROUTER_API_KEY") => "openrouter".to_owned(),
            "openai" => "openai-api".to_owned(),
            _ => Provider::named(&name).map_or(name, |provider| provider.id().to_owned()),
        })
    }

    fn own_provider(&self, canonical: &str) -> Option<(&String, &ModelSettings)> {
        let name = canonical.strip_prefix("custom:")?;
        self.providers.iter().find(|(own, _)| own.to_lowercase() == name)
    }

    /// Fills in what `providers.<name>` says.
    fn expand(&self, settings: ModelSettings, section: Option<String>) -> Chosen {
        let Some((name, own)) = settings.provider.as_deref().and_then(|name| self.own_provider(name)) else {
            return Chosen { settings, section, own_name: None };
        };
        // An entry under a built-in provider's name, with no address, only adjusts that provider.
        let like = own.provider.as_deref().or(own.base_url.is_none().then_some(name.as_str()));
        let provider = like.and_then(Provider::named).map_or("custom", Provider::id).to_owned();
        let model = settings.default.as_ref().or(own.default.as_ref());
        let base = ModelSettings {
            context_length: model.and_then(|model| own.listed_window(model)).or(own.context_length),
            supports_vision: own.supports_vision,
            ..for_model(own.clone(), settings.default.as_ref())
        };
        // The provider's own address wins: one left in `model` must not receive this provider's key.
        let base_url = own.base_url.clone().or(settings.base_url.clone());
        let mut merged = ModelSettings { provider: Some(provider), base_url, ..overlay(settings, base) };
        if own.api_key.is_some() || own.key_env.is_some() {
            (merged.api_key, merged.key_env) = (own.api_key.clone(), own.key_env.clone());
        }
        Chosen { settings: merged, section: Some(format!("providers.{name}")), own_name: Some(name.clone()) }
    }
}

/// `settings` with another model, less what was only true of the one that they named.
fn for_model(mut settings: ModelSettings, model: Option<&String>) -> ModelSettings {
    let Some(model) = model.filter(|model| settings.default.as_ref() != Some(model)) else { return settings };
    if settings.default.replace(model.clone()).is_some() {
        (settings.price, settings.context_length, settings.supports_vision) = (None, None, None);
    }
    if is_cloud_tagged(model) {
        settings.is_local = None;
    }
    settings
}

/// `top`, with `base` wherever it is silent.
fn overlay(top: ModelSettings, mut base: ModelSettings) -> ModelSettings {
    base.extra_body.extend(top.extra_body);
    base.extra_headers.extend(top.extra_headers);
    // An effort that is written for this very place wins over those by name from further away.
    if top.reasoning_effort.is_some() {
        base.reasoning_overrides.clear();
    }
    base.reasoning_overrides.extend(top.reasoning_overrides);
    let own_key = top.api_key.is_some() || top.key_env.is_some();
    ModelSettings {
        default: top.default.or(base.default),
        provider: top.provider.or(base.provider),
        base_url: top.base_url.or(base.base_url),
        api_key: if own_key { top.api_key } else { base.api_key },
        key_env: if own_key { top.key_env } else { base.key_env },
        is_local: top.is_local.or(base.is_local),
        api_mode: top.api_mode.or(base.api_mode),
        context_length: top.context_length.or(base.context_length),
        models: top.models.or(base.models),
        max_tokens: top.max_tokens.or(base.max_tokens),
        temperature: top.temperature.or(base.temperature),
        tool_calling: top.tool_calling.or(base.tool_calling),
        supports_vision: top.supports_vision.or(base.supports_vision),
        request_timeout_seconds: top.request_timeout_seconds.or(base.request_timeout_seconds),
        reasoning_effort: top.reasoning_effort.or(base.reasoning_effort),
        reasoning_overrides: base.reasoning_overrides,
        service_tier: top.service_tier.or(base.service_tier),
        ssl_verify: top.ssl_verify.or(base.ssl_verify),
        ssl_ca_cert: top.ssl_ca_cert.or(base.ssl_ca_cert),
        cache_ttl: top.cache_ttl.or(base.cache_ttl),
        price: top.price.or(base.price),
        extra_body: base.extra_body,
        extra_headers: base.extra_headers,
        routing: base.routing,
    }
}
