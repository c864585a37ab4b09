//! A choice of model, and the change to the config that it stands for.
//!
//! Invariant: what is proven is the config as it would be written, so the two cannot differ. Nothing
//! of the old provider's, least of all its key, is left to reach the new one.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::config::{self, Config, Loaded, edit};
use crate::dotenv::Env;
use crate::home::{Home, read_text};
use crate::logins;
use crate::logins::slots::{
    BUILT_IN, CUSTOM, Place, Slot, configured_provider, is_built_in, typed_provider_id,
};

/// The `model` keys that hold for one model only, and those that hold for one server only.
const OF_THE_MODEL: &[&str] = &["context_length", "price", "tool_calling"];
const OF_THE_SERVER: &[&str] =
    &["base_url", "api_key", "key_env", "is_local", "api_mode", "extra_body", "extra_headers"];

#[derive(Clone, Default)]
pub struct Choice {
    /// When unset, the one that is found.
    pub provider: Option<String>,
    /// When unset, the provider's own, or the configured one if the provider stays.
    pub base_url: Option<String>,
    /// When unset, the provider's default.
    pub model: Option<String>,
    /// A variable that already holds the key.
    pub key_env: Option<String>,
    pub(super) key: Option<NewKey>,
    /// The provider that answered when none was named. It is written, since the model's name is its own.
    pub(super) found: Option<String>,
    /// Whether the server has refused tools for this model.
    pub(super) constrained: bool,
}

/// A key that is stored only along with the rest.
#[derive(Clone)]
pub(super) struct NewKey {
    pub value: String,
    pub place: Place,
    /// The setting that holds the old key, and would hide the new one.
    pub replaces: Option<String>,
}

pub fn built_in_name(spec: Option<&str>) -> String {
    spec.map_or(BUILT_IN.to_owned(), |spec| format!("{BUILT_IN}:{spec}"))
}

/// Whether `providers.<id>` fixes the address.
pub(super) fn has_own_address(config: &Config, id: &str) -> bool {
    config.providers.get(id.trim_start_matches("custom:")).is_some_and(|own| own.base_url.is_some())
}

impl Choice {
    /// What a command line means.
    pub fn given(
        config: &Config,
        model: Option<String>,
        provider: Option<String>,
        base_url: Option<String>,
        key_env: Option<String>,
    ) -> Result<Choice> {
        let parts = [&model, &provider, &base_url, &key_env];
        ensure!(
            parts.into_iter().flatten().all(|part| !part.trim().is_empty()),
            "a name or address is empty"
        );
        let model = model.map(|model| model.trim().to_owned());
        let provider = provider.map(|name| typed_provider_id(config, &name));
        if model.as_deref().is_some_and(is_built_in) || provider.as_deref() == Some(BUILT_IN) {
            ensure!(
                base_url.is_none() && provider.is_none_or(|provider| provider == BUILT_IN),
                "`local` is the built-in model, which has no provider or address; for a server, use --provider custom"
            );
            let name = model.clone().filter(|name| is_built_in(name));
            return Ok(Choice::built_in(name.unwrap_or_else(|| built_in_name(model.as_deref()))));
        }
        if let Some(id) = provider.as_ref().filter(|_| base_url.is_some()) {
            ensure!(
                !has_own_address(config, id),
                "{id} has an address of its own; change it with `talaria config set providers.{id}.base_url URL`"
            );
        }
        let present = configured_provider(config).filter(|present| present != BUILT_IN);
        let provider = provider.or_else(|| base_url.as_ref().map(|_| CUSTOM.to_owned())).or(present);
        Ok(Choice { provider, base_url, model, key_env, ..Choice::default() })
    }

    pub(super) fn built_in(name: String) -> Choice {
        Choice { provider: Some(BUILT_IN.to_owned()), model: Some(name), ..Choice::default() }
    }

    pub(super) fn of(provider: &str) -> Choice {
        Choice { provider: Some(provider.to_owned()), ..Choice::default() }
    }

    /// Gives the provider this key, once the choice is saved.
    pub fn take_key(&mut self, home: &Home, value: &str) -> Result<()> {
        let draft = Choice { key: None, ..self.clone() }.draft(home)?;
        let slot = Slot::named(&draft, self.provider.as_deref().unwrap_or_default())?;
        let place = slot.place(&draft.config)?;
        self.key = Some(NewKey { value: value.to_owned(), place, replaces: slot.written });
        Ok(())
    }

    /// The config and the variables as they would be.
    pub fn draft(&self, home: &Home) -> Result<Loaded> {
        let (path, (mut env, _)) = (home.config(), Env::load(home)?);
        if let Some(key) = &self.key {
            env.set(&key.place.variable, &key.value);
        }
        let (text, _) = self.applied_to(&path, &read_text(&path)?.unwrap_or_default(), &env)?;
        config::interpret(&path, &text, env)
    }

    /// Writes the key and the config, and says what changed.
    pub fn save(&self, home: &Home) -> Result<String> {
        let (path, (env, _)) = (home.config(), Env::load(home)?);
        let (mut lines, mut dropped) = (Vec::new(), Vec::new());
        if let Some(NewKey { value, place, .. }) = &self.key {
            logins::set_key(home, &place.variable, Some(value))?;
            lines.push(format!("Stored {} in {}", place.variable, home.env().display()));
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
        let same_server = self.provider == configured_provider(&config)
            && self
                .base_url
                .as_deref()
                .is_none_or(|url| old.base_url.as_deref().map(bare) == Some(bare(url)));
        let same_model =
            same_server && (old.default.is_none() || self.model.is_none() || old.default == self.model);

        let provider = self.provider.as_deref().or(self.found.as_deref()).filter(|name| *name != BUILT_IN);
        let named =
            self.key.as_ref().and_then(|key| Some((key.place.named_by.as_deref()?, &key.place.variable)));
        let wanted = [
            (!same_server || self.found.is_some()).then_some(("model.provider", provider)),
            (!same_server || self.model.is_some()).then_some(("model.default", self.model.as_deref())),
            self.base_url.as_ref().filter(|_| !same_server).map(|url| ("model.base_url", Some(url.trim()))),
            self.key_env.as_deref().map(|variable| ("model.key_env", Some(variable))),
            named.map(|(setting, variable)| (setting, Some(variable.as_str()))),
            self.constrained.then_some(("model.tool_calling", Some("constrained"))),
        ];
        let mut wanted: Vec<(&str, Option<&str>)> = wanted.into_iter().flatten().collect();

        let as_written = |key: &str| key.split('.').fold(&written, |section, name| &section[name]);
        let of_the_key = ["api_key"].iter().filter(|_| same_server && self.key_env.is_some());
        let of_the_server = OF_THE_SERVER.iter().filter(|_| !same_server);
        let stale = of_the_server.chain(OF_THE_MODEL.iter().filter(|_| !same_model)).chain(of_the_key);
        let mut stale: Vec<String> = stale.map(|name| format!("model.{name}")).collect();
        stale.extend(self.key.as_ref().and_then(|key| key.replaces.clone()));
        stale.retain(|key| !as_written(key).is_null() && wanted.iter().all(|(set, _)| set != key));

        // Setting comes first, so that the section never stands empty and loses its place.
        wanted.extend(stale.iter().map(|key| (key.as_str(), None)));
        wanted.sort_by_key(|(_, value)| value.is_none());
        let mut text = text.to_owned();
        for (key, value) in wanted {
            if *as_written(key) != Value::from(value) {
                text = edit::set(path, &text, key, value.map(Value::from).as_ref())?;
            }
        }
        Ok((text, stale))
    }
}
