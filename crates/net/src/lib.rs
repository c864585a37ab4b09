//! Internal to Talaria: the one HTTP client. Not a public API.
//!
//! Certificates are loaded on the first request that may need them, so a run against a server on
//! this machine never pays for them. Errors never carry a URL's path, query or password.

mod sse;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy};
pub use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, header};
pub use sse::{ServerEvent, server_events};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Cheap to clone; clones share connections.
#[derive(Clone, Default)]
pub struct Http(Arc<Clients>);

#[derive(Default)]
struct Clients {
    proxies: Proxies,
    loopback: OnceLock<Result<Client, NetError>>,
    general: OnceLock<Result<Client, NetError>>,
}

/// The values of the usual proxy variables. Plain HTTP to this machine never goes through a proxy.
#[derive(Debug, Clone, Default)]
pub struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    pub all: Option<String>,
    pub except: Option<String>,
}

impl Http {
    pub fn new(proxies: Proxies) -> Self {
        Self(Arc::new(Clients { proxies, ..Clients::default() }))
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, NetError> {
        let client = if url.scheme() == "http" && is_loopback(&url) {
            self.0.loopback.get_or_init(|| Ok(builder().tls_certs_only([]).build()?))
        } else {
            self.0.general.get_or_init(|| Ok(with_proxies(builder(), &self.0.proxies)?.build()?))
        };
        Ok(client.as_ref().map_err(NetError::clone)?.request(method, url))
    }
}

fn builder() -> ClientBuilder {
    // Fails only when a provider is installed already, which is as good.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds and starts at once"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .no_proxy()
        .user_agent(concat!("talaria/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

fn with_proxies(mut builder: ClientBuilder, proxies: &Proxies) -> Result<ClientBuilder, NetError> {
    let except = format!("localhost,127.0.0.0/8,::1,{}", proxies.except.as_deref().unwrap_or_default());
    let routes = [
        proxies.http.as_ref().map(Proxy::http),
        proxies.https.as_ref().map(Proxy::https),
        proxies.all.as_ref().map(Proxy::all),
    ];
    for proxy in routes.into_iter().flatten() {
        let proxy = proxy.map_err(|_| {
            NetError::new("a proxy variable is not a URL; check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY")
        })?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&except)));
    }
    Ok(builder)
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Reads a response's body, refusing one of more than `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, NetError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(NetError::new(format!("the response is longer than {limit} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct NetError {
    cause: String,
    /// Whether trying again could help.
    pub transient: bool,
}

impl NetError {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), transient: false }
    }
}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        // The innermost error is the one that says what happened.
        let mut root: &dyn std::error::Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let cause = root.to_string();
        Self { transient: !error.is_builder() && !cause.contains("certificate"), cause }
    }
}
