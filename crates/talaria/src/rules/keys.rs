//! Tells which variables and settings hold secrets: to mask them, and to keep them from commands.

use std::ffi::OsString;

use talaria_core::Mask;
use talaria_models::ModelSettings;

use crate::config::{Config, Loaded};
use crate::home::Home;
use crate::logins;

const SECRET_WORDS: &[&str] = &[
    "KEY",
    "KEYS",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "PGPASSWORD",
    "CREDENTIALS",
    "COOKIE",
    "PAT",
];
/// A shorter value would be found in ordinary text.
const SHORTEST: usize = 6;

fn model_sections(config: &Config) -> impl Iterator<Item = &ModelSettings> {
    let auxiliary = config.auxiliary.entries().map(|(_, entry)| entry);
    [&config.model]
        .into_iter()
        .chain(config.providers.values())
        .chain(&config.fallback_providers)
        .chain(auxiliary)
}

fn names_a_secret(config: &Config, variable: &str) -> bool {
    variable.to_uppercase().split(['_', '-']).any(|word| SECRET_WORDS.contains(&word))
        || config.secrets.contains_key(variable)
        || config.embedding.key_env.as_deref() == Some(variable)
        || model_sections(config).any(|model| model.key_env.as_deref() == Some(variable))
}

/// Not a path, and not a word such as `ollama` that stands where no key is needed.
fn looks_secret(value: &str) -> bool {
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    !value.starts_with(['/', '~']) && (value.len() >= 16 || (value.len() >= 8 && has_digit))
}

/// An address's password, or a parameter such as `access_token`.
fn password_in(value: &str) -> Option<String> {
    let url = talaria_net::Url::parse(value).ok()?;
    let mut parameters = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let parameter = parameters.find(|(name, _)| crate::config::secrets::names_a_secret(name));
    url.password().or(parameter.map(|(_, value)| value)).map(str::to_owned)
}

pub fn mask(home: &Home, Loaded { config, env, .. }: &Loaded) -> Mask {
    let mut secrets: Vec<(String, String)> =
        env.all().filter(|(name, _)| names_a_secret(config, name)).collect();
    secrets.extend(env.all().filter_map(|(name, value)| Some((name, password_in(&value)?))));
    secrets.extend(config.embedding.api_key.clone().map(|key| ("api_key".to_owned(), key)));
    secrets.extend(config.image_gen.api_key.clone().map(|key| ("api_key".to_owned(), key)));
    for model in model_sections(config) {
        secrets.extend(model.api_key.clone().map(|key| ("api_key".to_owned(), key)));
        let headers = model
            .extra_headers
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case("authorization") || names_a_secret(config, name));
        secrets.extend(
            headers.map(|(name, value)| (name.clone(), value.trim_start_matches("Bearer ").to_owned())),
        );
    }
    secrets
        .extend(config.stt.keys().chain(config.tts.keys()).map(|key| ("api_key".to_owned(), key.to_owned())));
    secrets.extend(config.messaging.secrets());
    secrets.extend(config.cluster.secrets().map(|key| ("cluster".to_owned(), key.to_owned())));
    secrets.extend(config.logging.webhook_secret.clone().map(|key| ("webhook_secret".to_owned(), key)));
    secrets.extend(config.api_server.key.clone().map(|key| ("API_SERVER_KEY".to_owned(), key)));
    secrets.extend(crate::features::mcp::secrets(home, config, |name| names_a_secret(config, name)));
    let login = |service: &logins::Service| {
        Some((service.key_variable.to_owned(), logins::token(home, service.key_variable)?))
    };
    secrets.extend(logins::SERVICES.iter().filter_map(login));
    let trimmed = secrets.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
    Mask::new(trimmed.filter(|(name, value)| {
        looks_secret(value) || (config.secrets.contains_key(name) && value.len() >= SHORTEST)
    }))
}

/// The environment that Talaria was started in, less its secrets. What `.env` adds is for Talaria alone.
pub fn command_environment(loaded @ Loaded { config, env, .. }: &Loaded) -> Vec<(OsString, OsString)> {
    let keys = model_sections(config).filter_map(|model| model.api_key.as_deref());
    let keys = keys.chain(config.image_gen.api_key.as_deref());
    let keys = keys.chain(config.stt.keys()).chain(config.tts.keys()).chain(config.cluster.secrets());
    let keys: Vec<&str> = keys.chain(config.embedding.api_key.as_deref()).collect();
    let is_key =
        |value: &OsString| value.to_str().is_some_and(|value| looks_secret(value) && keys.contains(&value));
    // Git's own `GIT_CONFIG_KEY_0` names a setting, and git fails without it.
    let is_secret = |name: &str| names_a_secret(config, name) && !name.starts_with("GIT_CONFIG_KEY_");
    // Without these, a command could fetch nothing.
    let is_route = |name: &str| {
        name.to_lowercase().ends_with("_proxy") || super::packages::INDEX_VARIABLES.contains(&name)
    };
    let has_password =
        |name: &str, value: &OsString| !is_route(name) && value.to_str().and_then(password_in).is_some();
    let kept = std::env::vars_os().filter(|(name, value)| {
        !is_secret(&name.to_string_lossy()) && !is_key(value) && !has_password(&name.to_string_lossy(), value)
    });
    let passed =
        config.terminal.env_passthrough.iter().filter_map(|name| Some((name.into(), env.get(name)?.into())));
    let profile = ("HERMES_SESSION_PROFILE".into(), loaded.home.profile.as_str().into());
    kept.chain(passed).chain([profile]).chain(crate::features::skills::command_variables(loaded)).collect()
}

/// For a script with the owner's rights: `.env` over the process's own, less the keys of models.
pub fn owners_environment(Loaded { config, env, .. }: &Loaded) -> Vec<(OsString, OsString)> {
    // People keep these for other uses than a model.
    const GENERAL: [&str; 3] = ["GH_TOKEN", "GITHUB_TOKEN", "HF_TOKEN"];
    let is_for_a_model = |name: &str, value: &str| {
        let is_its = |model: &ModelSettings| {
            model.key_env.as_deref() == Some(name)
                || (model.api_key.as_deref() == Some(value) && looks_secret(value))
        };
        let is_a_providers =
            talaria_models::PROVIDERS.iter().any(|provider| provider.key_variables.contains(&name));
        (is_a_providers && !GENERAL.contains(&name)) || model_sections(config).any(is_its)
    };
    let set = env.all().map(|(name, _)| (env.get(&name).unwrap_or_default(), name));
    let kept = set.filter(|(value, name)| {
        !is_for_a_model(name, value) || config.terminal.env_passthrough.contains(name)
    });
    kept.map(|(value, name)| (name.into(), value.into())).collect()
}
