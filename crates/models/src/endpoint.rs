//! Where a model is and how to call it.

use std::time::Duration;

use talaria_net::{Http, Method, RequestBuilder, Url};
use talaria_protocol::{ModelError, ModelInfo};

use crate::dialect::{Auth, Dialect};
use crate::{ApiMode, ModelSettings, Price, failure};

#[derive(Clone)]
pub struct Endpoint {
    pub info: ModelInfo,
    pub settings: ModelSettings,
    pub mode: ApiMode,
    /// Configured, or learnt from the server. Zero for a server of the user's own.
    pub price: Option<Price>,
    pub(crate) dialect: Dialect,
    /// What the format's own path follows: `chat/completions`, `responses`, `messages` or `model/…`.
    pub(crate) base_url: Url,
    pub(crate) key: Option<Key>,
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
    pub(crate) fn place(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path().trim_end_matches('/')
        )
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
        let mut request = http.request(method, url).map_err(|error| failure::network(self, &error))?;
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
