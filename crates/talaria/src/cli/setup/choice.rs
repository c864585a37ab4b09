//! A choice of model, and the change to the config that it stands for.
//!
//! Invariant: what is proven is the config as it would be written, so the two cannot differ. Nothing
//! of the old provider's, least of all its key, is left to reach the new one.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use talaria_models::{ModelSettings, Provider};

use crate::config::{self, Loaded, edit};
use crate::dotenv::Env;
use crate::home::{Home, read_text};
use crate::logins;

pub const BUILT_IN: &str = "local";
pub const CUSTOM: &str = "custom";

/// The `model` keys that hold for one model only, and those that hold for one server only.
const OF_THE_MODEL: &[&str] = &["context_length", "price"];
const OF_THE_SERVER: &[&str] =
    &["base_url", "api_key", "key_env", "is_local", "api_mode", "tool_calling", "extra_body", "extra_headers"];

#[derive(Clone, Default)]
pub struct Choice {
    /// When unset, the one that is found.
    pub provider: Option<String>,
    /// When unset, the provider's own, or the configured one if the provider stays.
    pub base_url: Option<String>,
    /// When unset, the provider's default.
    pub model: Option<String>,
    pub key: Option<NewKey>,
    /// The provider that answered when none was named. It is written, since the model's name is its own.
    pub found: Option<String>,
}

/// A key that is stored only along with the rest.
#[derive(Clone)]
pub struct NewKey {
    pub variable: String,
    pub value: String,
    /// Whether the config must name the variable, since the provider would not look there.
    pub is_named: bool,
}

/// The id of the provider that the config names or implies.
pub fn configured_provider(settings: &ModelSettings) -> Option<String> {
    let named = settings.provider.as_deref().map(canonical).filter(|name| name != "auto");
    match named {
        _ if settings.default.as_deref().is_some_and(is_built_in) => Some(BUILT_IN.to_owned()),
        None if settings.base_url.is_some() => Some(CUSTOM.to_owned()),
        Some(name) if name == BUILT_IN && settings.base_url.is_some() => Some(CUSTOM.to_owned()),
        named => named,
    }
}

pub fn built_in_name(spec: Option<&str>) -> String {
    spec.map_or(BUILT_IN.to_owned(), |spec| format!("{BUILT_IN}:{spec}"))
}

fn is_built_in(name: &str) -> bool {
    name.split(':').next() == Some(BUILT_IN)
}

fn canonical(name: &str) -> String {
    Provider::named(&name.trim().to_lowercase()).map_or(name.trim(), Provider::id).to_owned()
}

impl Choice {
    /// What a command line means.
    pub fn given(
        loaded: &Loaded,
        model: Option<String>,
        provider: Option<String>,
        base_url: Option<String>,
    ) -> Result<Choice> {
        let parts = [&model, &provider, &base_url];
        ensure!(parts.into_iter().flatten().all(|part| !part.trim().is_empty()), "a name or address is empty");
        let provider = provider.as_deref().map(canonical);
        if model.as_deref().is_some_and(is_built_in) || provider.as_deref() == Some(BUILT_IN) {
            ensure!(
                base_url.is_none() && provider.is_none_or(|provider| provider == BUILT_IN),
                "`local` is the built-in model, which has no provider or address; for a server, use --provider custom"
            );
            let name = model.clone().filter(|name| is_built_in(name));
            return Ok(Choice::built_in(name.unwrap_or_else(|| built_in_name(model.as_deref()))));
        }
        let present = configured_provider(&loaded.config.model).filter(|present| present != BUILT_IN);
        let provider = provider.or_else(|| base_url.as_ref().map(|_| CUSTOM.to_owned())).or(present);
        Ok(Choice { provider, base_url, model, ..Choice::default() })
    }

    pub fn built_in(name: String) -> Choice {
        Choice { provider: Some(BUILT_IN.to_owned()), model: Some(name), ..Choice::default() }
    }

    /// The config as it would be.
    pub fn draft(&self, home: &Home) -> Result<Loaded> {
        let (path, (env, _)) = (home.config(), Env::load(home)?);
        let (text, _) = self.applied_to(&path, &read_text(&path)?.unwrap_or_default(), &env)?;
        config::interpret(&path, &text, env)
    }

    /// Writes the key and the config, and says what changed.
    pub fn save(&self, home: &Home) -> Result<String> {
        let (path, (env, _)) = (home.config(), Env::load(home)?);
        let (mut lines, mut dropped) = (Vec::new(), Vec::new());
        if let Some(key) = &self.key {
            logins::set_key(home, &key.variable, Some(&key.value))?;
            lines.push(format!("Stored {} in {}", key.variable, home.env().display()));
        }
        home.update(&path, |text| {
            let edited;
            (edited, dropped) = self.applied_to(&path, text, &env)?;
            Ok(edited)
        })?;
        let name = self.model.as_deref().unwrap_or("the provider's own choice");
        lines.push(format!("The default model is now {name}, in {}", path.display()));
        if !dropped.is_empty() {
            lines.push(format!("Taken out, as they were for the old one: {}", dropped.join(", ")));
        }
        Ok(lines.join("\n"))
    }

    /// The new text, and the leftovers that were taken out of it.
    fn applied_to(&self, path: &Path, text: &str, env: &Env) -> Result<(String, Vec<String>)> {
        let Loaded { config, written, .. } = config::interpret(path, text, env.clone())?;
        let old = &config.model;
        let bare = |url: &str| url.trim().trim_end_matches('/').to_owned();
        let same_server = self.provider == configured_provider(old)
            && self.base_url.as_deref().is_none_or(|url| old.base_url.as_deref().map(bare) == Some(bare(url)));
        let same_model = same_server && (old.default.is_none() || self.model.is_none() || old.default == self.model);

        let provider = self.provider.as_deref().or(self.found.as_deref()).filter(|name| *name != BUILT_IN);
        let mut wanted: Vec<(&str, Option<&str>)> = Vec::new();
        if !same_server || self.found.is_some() {
            wanted.push(("provider", provider));
        }
        if !same_server || self.model.is_some() {
            wanted.push(("default", self.model.as_deref()));
        }
        if !same_server && let Some(url) = &self.base_url {
            wanted.push(("base_url", Some(url.trim())));
        }
        let mut stale: Vec<&str> = Vec::new();
        stale.extend(OF_THE_SERVER.iter().filter(|_| !same_server));
        stale.extend(OF_THE_MODEL.iter().filter(|_| !same_model));
        if let Some(key) = &self.key {
            stale.extend(["api_key", "key_env"].into_iter().filter(|_| same_server));
            wanted.extend(key.is_named.then_some(("key_env", Some(key.variable.as_str()))));
        }
        stale.retain(|name| !written["model"][name].is_null() && wanted.iter().all(|(set, _)| set != name));

        // Setting comes first, so that the section never stands empty and loses its place.
        wanted.extend(stale.iter().map(|name| (*name, None)));
        wanted.sort_by_key(|(_, value)| value.is_none());
        let mut text = text.to_owned();
        for (name, value) in wanted {
            if written["model"][name] != Value::from(value) {
                text = edit::set(path, &text, &format!("model.{name}"), value.map(Value::from).as_ref())?;
            }
        }
        Ok((text, stale.iter().map(|name| format!("model.{name}")).collect()))
    }
}
