//! Where each provider's key is looked for, and where a new one goes.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use talaria_models::{PROVIDERS, Provider};
use talaria_net::Url;

use super::{SERVICES, stored};
use crate::config::{Config, Loaded};
use crate::dotenv;
use crate::home::{Home, read_text};

pub const BUILT_IN: &str = "local";
pub const CUSTOM: &str = "custom";

pub struct Slot {
    pub id: String,
    /// In the order that they are tried.
    pub variables: Vec<String>,
    /// The setting in which a key is written out, which comes before them all.
    pub written: Option<String>,
    /// The config section that describes the provider.
    section: Option<String>,
}

#[derive(Serialize)]
pub struct Credential {
    pub provider: String,
    pub kind: Kind,
    pub source: String,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Key,
    Login,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    InUse,
    /// Another of the same provider comes first.
    Unused,
    Ended,
}

/// Where a new key goes.
#[derive(Clone)]
pub struct Place {
    pub variable: String,
    /// The setting that must name the variable, since nothing would look there otherwise.
    pub named_by: Option<String>,
}

/// The one spelling of a provider's name. The user's own providers hide the built-in ones.
pub fn provider_id(config: &Config, name: &str) -> String {
    let name = name.trim().to_lowercase();
    let bare = name.strip_prefix("custom:").unwrap_or(&name);
    match config.providers.keys().find(|own| own.to_lowercase() == bare) {
        Some(own) if [BUILT_IN, CUSTOM].contains(&bare) => format!("custom:{own}"),
        Some(own) => own.clone(),
        None => Provider::named(&name).map_or(name, |provider| provider.id().to_owned()),
    }
}

/// The same for a name that was just typed: whoever types `openai` means OpenAI.
pub fn typed_provider_id(config: &Config, name: &str) -> String {
    match provider_id(config, name) {
        id if id == "openai" && !config.providers.contains_key(&id) => "openai-api".to_owned(),
        id => id,
    }
}

/// The id of the provider that the config names or implies.
pub fn configured_provider(config: &Config) -> Option<String> {
    let model = &config.model;
    let named = model.provider.as_deref().map(|name| provider_id(config, name));
    match named.filter(|name| name != "auto") {
        _ if model.default.as_deref().is_some_and(is_built_in) => Some(BUILT_IN.to_owned()),
        None if model.base_url.is_some() => Some(CUSTOM.to_owned()),
        Some(name) if name == BUILT_IN && model.base_url.is_some() => Some(CUSTOM.to_owned()),
        named => named,
    }
}

pub fn is_built_in(model: &str) -> bool {
    model.split(':').next() == Some(BUILT_IN)
}

impl Slot {
    pub fn all(Loaded { config, written, .. }: &Loaded) -> Vec<Slot> {
        let in_use = configured_provider(config);
        let new = |id: String, like: Option<&Provider>| {
            let variables = like.iter().flat_map(|like| like.key_variables).map(|name| (*name).to_owned());
            let slot = Slot { id, variables: variables.collect(), written: None, section: None };
            if in_use.as_ref() == Some(&slot.id) { slot.under("model", &written["model"]) } else { slot }
        };
        let own = config.providers.iter().map(|(name, own)| {
            let like = own.provider.as_ref().or(own.base_url.is_none().then_some(name));
            new(provider_id(config, name), like.and_then(|like| Provider::named(like)))
                .under(&format!("providers.{name}"), &written["providers"][name])
        });
        let known = PROVIDERS.iter().filter(|known| !config.providers.contains_key(known.id()));
        let known = known.map(|known| new(known.id().to_owned(), Some(known)));
        own.chain(known).chain([new(CUSTOM.to_owned(), None)]).collect()
    }

    /// With what a section of the config says about the key.
    fn under(mut self, section: &str, entry: &Value) -> Slot {
        let text = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
        if let Some(variable) = text("key_env") {
            self.variables = vec![variable.to_owned()];
        }
        if let Some(key) = text("api_key") {
            let named = key.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            match named.filter(|name| dotenv::is_variable(name)) {
                Some(variable) => {
                    self.variables.retain(|other| other != variable);
                    self.variables.insert(0, variable.to_owned());
                }
                None => self.written = Some(format!("{section}.api_key")),
            }
        }
        Slot { section: Some(section.to_owned()), ..self }
    }

    pub fn named(loaded: &Loaded, name: &str) -> Result<Slot> {
        let (id, mut slots) = (typed_provider_id(&loaded.config, name), Slot::all(loaded));
        // The name is not repeated, since a key may have been pasted in its place.
        let at = slots.iter().position(|slot| slot.id == id).with_context(|| {
            let known: Vec<&str> = slots.iter().map(|slot| slot.id.as_str()).collect();
            format!("there is no such provider; name one of {}", known.join(", "))
        })?;
        Ok(slots.swap_remove(at))
    }

    /// A server with no variable gets one of its own, which no other server's key overwrites.
    pub fn place(&self, config: &Config) -> Result<Place> {
        if let Some(variable) = self.variables.first() {
            return Ok(Place { variable: variable.clone(), named_by: None });
        }
        let id = &self.id;
        let section = self.section.as_ref().with_context(|| {
            format!("{id} is not in use and has no key variable; choose it with `talaria setup`, which asks")
        })?;
        let address = config.model.base_url.as_deref().filter(|_| section == "model");
        let name = address.and_then(host_of).unwrap_or_else(|| id.clone());
        let spell = |c: char| match c {
            _ if c.is_ascii_alphanumeric() => c.to_ascii_uppercase().to_string(),
            _ if c.is_ascii() => "_".to_owned(),
            _ => format!("{:X}", u32::from(c)),
        };
        let variable = format!("CUSTOM_{}_API_KEY", name.chars().map(spell).collect::<String>());
        Ok(Place { variable, named_by: Some(format!("{section}.key_env")) })
    }

    /// In the order that they are tried.
    pub fn credentials(&self, home: &Home, loaded: &Loaded) -> Result<Vec<Credential>> {
        let written = self.written.iter().map(|key| (Kind::Key, format!("{key} in config.yaml"), false));
        let mut found: Vec<_> = written.collect();
        for variable in &self.variables {
            if loaded.env.get(variable).is_some() {
                let place = if is_stored(home, variable)? { ".env" } else { "the environment" };
                found.push((Kind::Key, format!("{variable} in {place}"), false));
            }
            if let Some(service) = SERVICES.iter().find(|service| service.key_variable == variable)
                && let Some(login) = stored(home, service)?
            {
                found.push((Kind::Login, "logins.json".to_owned(), login.has_ended()));
            }
        }
        let credentials = found.into_iter().enumerate().map(|(at, (kind, source, ended))| {
            let state = match (at, ended) {
                (0, true) => State::Ended,
                (0, false) => State::InUse,
                _ => State::Unused,
            };
            Credential { provider: self.id.clone(), kind, source, state }
        });
        Ok(credentials.collect())
    }
}

/// Whether `.env` has the variable.
pub fn is_stored(home: &Home, variable: &str) -> Result<bool> {
    let text = read_text(&home.env())?.unwrap_or_default();
    Ok(dotenv::edit(&text, variable, None)? != text)
}

/// The host and port of an address, which may lack its scheme.
pub fn host_of(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(Url::has_host);
    let url = url.or_else(|| Url::parse(&format!("http://{address}")).ok())?;
    let host = url.host_str()?;
    Some(url.port().map_or(host.to_owned(), |port| format!("{host}:{port}")))
}
