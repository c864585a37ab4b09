//! The `api_server` section of the config, and the variables that override it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::ModelChoice;

const SHORTEST_KEY: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether the gateway serves the HTTP API. When unset, it does if `key` is set.
    pub enabled: Option<bool>,
    /// A key with all of your rights, where `API_SERVER_KEY` does not hold it. `talaria keys` makes others.
    pub key: Option<String>,
    /// The address to listen on.
    pub host: String,
    /// The port to listen on. With 0 a free one is taken, which `talaria status` shows.
    pub port: u16,
    /// The origins whose pages may call it from a browser, such as `https://chat.example.org`.
    pub cors_origins: Vec<String>,
    /// The names by which it may be called, beside IP addresses and `localhost`.
    pub allowed_hosts: Vec<String>,
    /// What `/v1/models` calls the agent. When unset, `hermes-agent` or the profile's name.
    pub model_name: Option<String>,
    /// More names for a request's `model`, each of which has another model answer.
    pub model_routes: BTreeMap<String, ModelRoute>,
    /// How many turns may run or wait at once. Further requests get a 429. 0 means no limit.
    pub max_concurrent_runs: usize,
    /// Seconds that a client has to send its headers. It has three times as long for the body.
    pub read_timeout_seconds: NonZeroU32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelRoute {
    /// The model's name.
    pub model: Option<String>,
    /// Its provider.
    pub provider: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: None,
            key: None,
            host: "127.0.0.1".to_owned(),
            port: 8642,
            cors_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            model_name: None,
            model_routes: BTreeMap::new(),
            max_concurrent_runs: 2000,
            read_timeout_seconds: const { NonZeroU32::new(20).unwrap() },
        }
    }
}

impl Settings {
    /// These settings under the `API_SERVER_…` variables, tidied. An error is the cause and the cure.
    pub fn resolved(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let given = |text: Option<String>| text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let variable = |name: &str| given(variable(&format!("API_SERVER_{name}")));
        let list = |name: &str, own: &[String]| -> Vec<String> {
            let all = variable(name).unwrap_or_else(|| own.join(",")).to_lowercase();
            let items = all.split([',', '，', ' ']).map(|item| item.trim_end_matches('/'));
            items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        let enabled = match variable("ENABLED").map(|word| word.to_lowercase()).as_deref() {
            None => self.enabled,
            Some("true" | "1" | "yes" | "on") => Some(true),
            Some("false" | "0" | "no" | "off") => Some(false),
            Some(_) => return Err("API_SERVER_ENABLED must be true or false".to_owned()),
        };
        let port = variable("PORT").map_or(Ok(self.port), |port| port.parse());
        let host = variable("HOST").unwrap_or_else(|| self.host.clone());
        let resolved = Self {
            enabled,
            key: variable("KEY").or_else(|| given(self.key.clone())),
            host: host.trim().trim_matches(['[', ']']).to_lowercase(),
            port: port.map_err(|_| "API_SERVER_PORT must be a number up to 65535")?,
            cors_origins: list("CORS_ORIGINS", &self.cors_origins),
            allowed_hosts: list("ALLOWED_HOSTS", &self.allowed_hosts),
            model_name: variable("MODEL_NAME").or_else(|| given(self.model_name.clone())),
            ..self.clone()
        };
        if resolved.is_on() && resolved.key.as_ref().is_some_and(|key| key.len() < SHORTEST_KEY) {
            return Err(format!(
                "API_SERVER_KEY needs {SHORTEST_KEY} characters or more; `openssl rand -hex 32` makes one"
            ));
        }
        Ok(resolved)
    }

    pub fn is_on(&self) -> bool {
        self.enabled.unwrap_or(self.key.is_some())
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    /// Any name that is no route means the configured model.
    pub fn model(&self, name: &str) -> ModelChoice {
        let ModelRoute { model, provider } = self.model_routes.get(name).cloned().unwrap_or_default();
        ModelChoice { provider, model, ..Default::default() }
    }

    pub(crate) fn read_timeout(&self) -> Duration {
        Duration::from_secs(self.read_timeout_seconds.get().into())
    }
}
