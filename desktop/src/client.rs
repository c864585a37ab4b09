//! The few requests that the app makes itself. Everything else is between the page and its server.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy, RequestBuilder};
use url::Url;

use crate::address;
use crate::failure::{Fault, Result};

/// Of the routes below, and not of the pages, which come from the server. It is raised when one changes.
const PROTOCOL: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Client {
    pub address: Url,
    agent: Agent,
}

#[derive(Deserialize)]
struct Hello {
    product: String,
    version: String,
    /// The oldest and the newest that it speaks.
    #[serde(default)]
    device_protocols: (u32, u32),
}

/// Of all of its profiles.
#[derive(Deserialize)]
pub struct Feed {
    pub waiting: Vec<Item>,
    pub alerts: Vec<Item>,
    /// How far the alerts have been given, to ask with next time.
    pub after: Value,
}

#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    pub kind: String,
    pub profile: String,
    pub text: String,
}

impl Client {
    pub fn new(address: Url) -> Self {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(Proxy::try_from_env().filter(|_| !address::is_nearby(&address)))
            .timeout_global(Some(PATIENCE))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("talaria-desktop/", env!("CARGO_PKG_VERSION")));
        Self { address, agent: config.build().new_agent() }
    }

    /// Comes before any code or key is sent.
    pub fn shake_hands(&self) -> Result<()> {
        let Hello { product, version, device_protocols: (oldest, newest) } =
            self.call("hello", None, None)?;
        let versions = format!("talaria {version}, talaria-desktop {}", env!("CARGO_PKG_VERSION"));
        match PROTOCOL {
            _ if product != "talaria" => Err(Fault::Stranger.because(product)),
            ours if ours < oldest => Err(Fault::OldApp.because(versions)),
            ours if ours > newest => Err(Fault::OldCore.because(versions)),
            _ => Ok(()),
        }
    }

    /// Trades a code for this device's key.
    pub fn pair(&self, code: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Paired {
            token: String,
        }
        let name = gethostname::gethostname().to_string_lossy().into_owned();
        let body = json!({ "code": code, "name": name });
        self.call("devices/pair", None, Some(body)).map(|Paired { token }| token)
    }

    /// The page that logs a window in, if the key is still good.
    pub fn link(&self, key: &str) -> Result<Url> {
        self.call::<IgnoredAny>("me", Some(key), None)?;
        let mut link = self.address.clone();
        link.set_fragment(Some(&format!("token={key}")));
        Ok(link)
    }

    /// With a null `after`, earlier alerts are left out.
    pub fn feed(&self, key: &str, after: &Value) -> Result<Feed> {
        self.call("devices/feed", Some(key), Some(json!({ "after": after })))
    }

    /// Gives the key back.
    pub fn leave(&self, key: &str) -> Result<()> {
        self.call::<IgnoredAny>("logout", Some(key), Some(json!({}))).map(drop)
    }

    fn call<T: DeserializeOwned>(&self, route: &str, key: Option<&str>, body: Option<Value>) -> Result<T> {
        let url = format!("{}api/{route}", self.address);
        let sent = match body {
            None => bearing(self.agent.get(url), key).call(),
            Some(body) => {
                bearing(self.agent.post(url), key).content_type("application/json").send(body.to_string())
            }
        };
        let unreachable = |error: ureq::Error| match error {
            ureq::Error::Protocol(_) | ureq::Error::BodyExceedsLimit(_) => Fault::Stranger.because(error),
            _ => Fault::Unreachable.because(format!("{}: {error}", self.address)),
        };
        let mut response = sent.map_err(unreachable)?;
        let answer = response.body_mut().read_to_vec().map_err(unreachable)?;
        let status = response.status();
        let odd = format!("{}: HTTP {status}", self.address);
        if status.is_success() {
            return serde_json::from_slice(&answer).map_err(|_| Fault::Stranger.because(odd));
        }
        let refusal: Value = serde_json::from_slice(&answer).unwrap_or_default();
        Err(match (refusal["error"]["message"].as_str(), status.as_u16()) {
            (Some(_), 401) if key.is_some() => Fault::Key.because(&self.address),
            (Some(_), 401) if route == "devices/pair" => Fault::Code.because(""),
            (Some(message), 400 | 403 | 422 | 429 | 500) => Fault::Refused.because(message),
            // A proxy, with nothing behind it.
            (_, 502..=504) => Fault::Unreachable.because(odd),
            _ => Fault::Stranger.because(odd),
        })
    }
}

fn bearing<T>(request: RequestBuilder<T>, key: Option<&str>) -> RequestBuilder<T> {
    match key {
        Some(key) => request.header("authorization", format!("Bearer {key}")),
        None => request,
    }
}
