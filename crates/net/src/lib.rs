//! Internal to Talaria: the one HTTP client. Not a public API.
//!
//! Certificates are loaded on the first request that may need them, so a run against a server on
//! this machine never pays for them. Errors never carry a URL's path, query or password.

mod address;
mod dedicated;
mod guard;
mod locality;
mod pinned;
mod socket;
mod sse;
pub mod tls;
mod written;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use address::is_private_address;
pub use dedicated::Peering;
pub use locality::{is_local, is_loopback};
pub use pinned::Pinned;
use reqwest::redirect::{Action, Attempt, Policy};
pub use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, header, multipart};
use reqwest::{ClientBuilder, NoProxy, Proxy};
pub use socket::{Frame, Socket};
pub use sse::{ServerEvent, server_events};
pub use written::written_url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;

/// Cheap to clone; clones share connections.
#[derive(Clone, Default)]
pub struct Http(Arc<Clients>);

#[derive(Default)]
struct Clients {
    proxies: Proxies,
    /// By `Route`, then by `Redirects`.
    built: [[OnceLock<Result<Client, NetError>>; 3]; 5],
}

#[derive(Clone, Copy)]
enum Route {
    /// No proxy and no certificates.
    Plain,
    Direct,
    /// No proxy, and only to the public addresses of a name.
    Public,
    Proxied,
    /// The caller has looked at the exceptions, and none applies.
    AlwaysProxied,
}

#[derive(Clone, Copy)]
enum Redirects {
    Anywhere,
    SameOrigin,
    Never,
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

    /// A request that follows redirects wherever they lead, as a download must.
    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, NetError> {
        let route = if url.scheme() == "http" && is_loopback(&url) { Route::Plain } else { Route::Proxied };
        Ok(self.client(route, Redirects::Anywhere)?.request(method, url))
    }

    /// A request that only `url`'s origin may see: a redirect to another is returned, not followed.
    /// With `direct`, no proxy sees it either.
    pub fn private_request(
        &self,
        method: Method,
        url: Url,
        direct: bool,
    ) -> Result<RequestBuilder, NetError> {
        let route = match (direct, url.scheme()) {
            (true, "http") => Route::Plain,
            (true, _) => Route::Direct,
            (false, _) => Route::Proxied,
        };
        Ok(self.client(route, Redirects::SameOrigin)?.request(method, url))
    }

    fn client(&self, route: Route, redirects: Redirects) -> Result<&Client, NetError> {
        let client = self.0.built[route as usize][redirects as usize].get_or_init(|| {
            let builder = match route {
                Route::Plain => builder().tls_certs_only([]),
                Route::Direct => builder(),
                Route::Public => builder().dns_resolver(guard::PublicOnly),
                Route::Proxied => self.0.proxies.added_to(builder())?,
                Route::AlwaysProxied => {
                    self.0.proxies.parse()?.into_iter().fold(builder(), ClientBuilder::proxy)
                }
            };
            Ok(match redirects {
                Redirects::Anywhere => builder.build()?,
                Redirects::SameOrigin => builder.redirect(Policy::custom(within_origin)).build()?,
                Redirects::Never => builder.redirect(Policy::none()).build()?,
            })
        });
        client.as_ref().map_err(NetError::clone)
    }
}

fn within_origin(attempt: Attempt<'_>) -> Action {
    let visited = attempt.previous();
    if visited.len() <= MAX_REDIRECTS && visited.iter().all(|url| url.origin() == attempt.url().origin()) {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn builder() -> ClientBuilder {
    tls::install_provider();
    Client::builder()
        .no_proxy()
        .user_agent(concat!("talaria/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

impl Proxies {
    /// The client with these proxies and their exceptions.
    fn added_to(&self, client: ClientBuilder) -> Result<ClientBuilder, NetError> {
        let except = NoProxy::from_string(&self.exceptions());
        let proxies = self.parse()?.into_iter().map(|proxy| proxy.no_proxy(except.clone()));
        Ok(proxies.fold(client, ClientBuilder::proxy))
    }

    fn exceptions(&self) -> String {
        format!("localhost,127.0.0.0/8,::1,{}", self.except.as_deref().unwrap_or_default())
    }

    fn parse(&self) -> Result<Vec<Proxy>, NetError> {
        let routes = [
            self.http.as_ref().map(Proxy::http),
            self.https.as_ref().map(Proxy::https),
            self.all.as_ref().map(Proxy::all),
        ];
        routes.into_iter().flatten().collect::<Result<_, _>>().map_err(|_| {
            NetError::new("a proxy variable is not a URL; check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY")
        })
    }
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
    /// Whether the server may have had the request: it failed after a connection was made.
    pub maybe_sent: bool,
}

impl NetError {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), transient: false, maybe_sent: false }
    }
}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        // The innermost error is the one that says what happened.
        let mut root: &(dyn std::error::Error + 'static) = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        if let Some(own) = root.downcast_ref::<Self>() {
            return own.clone();
        }
        let cause = root.to_string();
        let maybe_sent = !error.is_builder() && !error.is_connect();
        Self { transient: !error.is_builder() && !cause.contains("certificate"), maybe_sent, cause }
    }
}
