//! Where a model is and how to call it.

use std::time::Duration;

use sha2::{Digest, Sha256};
use talaria_net::{Client, Http, Method, Peering, RequestBuilder, Url, is_local};
use talaria_protocol::{ModelError, ModelInfo};

use crate::dialect::{Auth, Dialect};
use crate::{ApiMode, ModelSettings, Price, Provider, bedrock, failure};

#[derive(Clone)]
pub struct Endpoint {
    pub info: ModelInfo,
    pub settings: ModelSettings,
    pub mode: ApiMode,
    /// Configured, or learnt from the server. Zero for a server of the user's own.
    pub price: Option<Price>,
    /// The config section that describes it, such as `model`. `None` for an entry of a list.
    pub section: Option<String>,
    pub(crate) dialect: Dialect,
    /// What the format's own path follows: `chat/completions`, `responses`, `messages` or `model/…`.
    pub(crate) base_url: Url,
    pub(crate) key: Option<Key>,
    pub(crate) aws: Option<bedrock::Aws>,
    /// Where `ssl_verify` makes the usual one unfit.
    pub(crate) client: Option<Client>,
    /// How long the server may stay silent.
    pub(crate) timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Key {
    pub value: String,
    /// The variable or setting that holds it.
    pub source: String,
}

impl Endpoint {
    /// The address, less anything secret, for messages.
    pub fn place(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path().trim_end_matches('/')
        )
    }

    /// The whole address, which may hold a secret.
    pub fn address(&self) -> &str {
        self.base_url.as_str()
    }

    /// Differs wherever one endpoint could work and another fail. It does not give the key away.
    pub fn identity(&self) -> String {
        let mut secrets = Sha256::new();
        let key = self.key.as_ref().map(|key| key.value.trim());
        let headers = self.settings.extra_headers.values().map(String::as_str);
        let signing = self.aws.as_ref().filter(|_| key.is_none()).and_then(bedrock::Aws::secrets);
        let given = [key, signing.as_deref(), self.base_url.query(), self.base_url.password()];
        for secret in given.into_iter().flatten().chain(headers) {
            secrets.update(secret);
            secrets.update([0]);
        }
        format!("{} {} {:?} {:.12x}", self.place(), self.info.name, self.mode, secrets.finalize())
    }

    /// `source` is the variable or setting that messages name.
    pub fn set_key(&mut self, value: String, source: String) {
        self.key = Some(Key { value, source });
    }

    /// The variable or setting that holds the key, if one is sent.
    pub fn key_source(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.source.as_str())
    }

    /// Whether what it is sent stays on the user's own machines.
    pub fn is_local(&self) -> bool {
        self.settings
            .is_local
            .unwrap_or_else(|| is_local(&self.base_url) && !is_cloud_tagged(&self.info.name))
    }

    /// The same endpoint with `/v1` added, or with a doubled or stray one taken off.
    pub fn with_other_v1(&self) -> Endpoint {
        let path = self.base_url.path().trim_end_matches('/');
        let mut other = self.clone();
        other
            .base_url
            .set_path(&path.strip_suffix("/v1").map_or_else(|| format!("{path}/v1"), str::to_owned));
        other
    }

    /// One of its settings, as a message names it.
    pub fn setting(&self, name: &str) -> String {
        match &self.section {
            Some(section) => format!("{section}.{name}"),
            None => format!("its entry's {name}"),
        }
    }

    /// Tells how to change one of its settings, with a command to paste.
    pub fn how_to_set(&self, name: &str, value: &str) -> String {
        let bare = value.chars().all(|c| c.is_alphanumeric() || "-_./:@".contains(c));
        let word = if bare { value.to_owned() } else { format!("'{}'", value.replace('\'', r"'\''")) };
        match &self.section {
            Some(section) => format!("run `talaria config set {section}.{name} {word}`"),
            None => format!("run `talaria config edit` and give its entry `{name}: {value}`"),
        }
    }

    /// The command that stores a key in this variable.
    pub(crate) fn how_to_store(&self, variable: &str) -> String {
        let provider = &self.info.provider;
        let usual = Provider::named(provider).is_some_and(|known| known.key_variables.contains(&variable));
        let named = self.section.is_some() && self.settings.key_env.as_deref() == Some(variable);
        if usual || named {
            format!("talaria auth add {provider}")
        } else {
            format!("talaria config set {variable} KEY")
        }
    }

    pub(crate) fn own_client(&self, http: &Http) -> Result<Option<Client>, ModelError> {
        let unusable =
            |key, cause| ModelError::unusable(format!("{} cannot be used: {cause}", self.setting(key)));
        let (mut key, mut peering) = ("ssl_verify", Peering::verifying(self.settings.ssl_verify.as_deref()));
        if let (Some(file), Ok(Peering { unverified: false, .. })) = (&self.settings.ssl_ca_cert, &peering) {
            (key, peering) = ("ssl_ca_cert", Peering::verifying(Some(file)));
        }
        let peering = peering.map_err(|cause| unusable(key, cause))?;
        if peering == Peering::default() {
            return Ok(None);
        }
        let http = if self.is_direct() { &Http::default() } else { http };
        http.dedicated(&self.base_url, &peering).map(Some).map_err(|error| unusable(key, error.to_string()))
    }

    /// Whether no proxy may see its requests.
    fn is_direct(&self) -> bool {
        is_local(&self.base_url) || self.is_local()
    }

    /// A request for `path` below the base URL, whose query is kept.
    pub(crate) fn request(
        &self,
        http: &Http,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder, ModelError> {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{}", self.base_url.path().trim_end_matches('/'), path.join("/")));
        let mut request = match &self.client {
            Some(client) => client.request(method, url),
            None => http
                .private_request(method, url, self.is_direct())
                .map_err(|error| failure::network(self, &error))?,
        };
        let headers = &self.settings.extra_headers;
        if let Some(key) = self
            .key
            .as_ref()
            .filter(|_| !headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")))
        {
            let key = key.value.trim();
            request = match (self.dialect.auth, self.mode) {
                (Auth::OfTheFormat, ApiMode::AnthropicMessages) => request.header("x-api-key", key),
                (Auth::OfTheFormat | Auth::Bearer, _) => request.bearer_auth(key),
                (Auth::ApiKey, _) => request.header("api-key", key),
            };
        }
        if self.mode == ApiMode::AnthropicMessages
            && !headers.keys().any(|name| name.eq_ignore_ascii_case("anthropic-version"))
        {
            request = request.header("anthropic-version", "2023-06-01");
        }
        Ok(headers.iter().fold(request, |request, (name, value)| request.header(name, value)))
    }
}

/// Whether a local Ollama passes this model's requests on to its cloud, as with `gpt-oss:120b-cloud`.
pub(crate) fn is_cloud_tagged(model: &str) -> bool {
    model.to_lowercase().rsplit_once(':').is_some_and(|(_, tag)| tag == "cloud" || tag.ends_with("-cloud"))
}
