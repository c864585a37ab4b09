//! What every request passes before its route: the host, the origin, the login and the size of the body.
//!
//! Invariant: where a request comes from gives it no rights, and a browser adds no credential by itself. There are no
//! cookies, since every other port of the same host would be sent them and could make requests that carry them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use talaria_protocol::text;
use talaria_server::{ApiError, reply};
use tokio::task::spawn_blocking;

use super::listen::Site;
use super::logins::Login;
use super::request::{Answer, Refusal};
use super::{Request, assets, refuse};

const MAX_BODY_BYTES: usize = 32_000_000;
const MAX_OPEN_BODY_BYTES: usize = 4_000;
const BETWEEN_CHUNKS: Duration = Duration::from_secs(30);
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-store"),
];

pub async fn answer(site: Arc<Site>, request: hyper::Request<Incoming>, peer: IpAddr) -> Response {
    let (parts, body) = request.into_parts();
    let outcome = route(site, parts, Body::new(body), peer).await;
    let mut response = outcome.unwrap_or_else(|error| failure(&error, format!("{error:#}")));
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn route(site: Arc<Site>, parts: Parts, body: Body, peer: IpAddr) -> Result<Response> {
    check_host(&site, &parts)?;
    let Some((name, path)) = api_path(parts.uri.path()) else { return assets::serve(&parts) };
    check_origin(&parts)?;
    let mut of_method = site.routes.iter().filter(|route| route.method == parts.method.as_str());
    let found = of_method.find_map(|route| Some((route, route.matches(path)?)));
    // Before all else, so that a stranger learns no route's or profile's name.
    let needs_login = found.as_ref().is_none_or(|(route, _)| route.needs_login);
    let login = needs_login.then(|| authenticate(&site, &parts)).transpose()?;
    let missing = || refuse(404, format!("there is no route {}; reload the page", text::preview(path, 100)));
    let (route, params) = found.ok_or_else(missing)?;
    let (handler, profile) = (route.handler.clone(), site.profile(name.filter(|_| needs_login))?);
    let body = read(body, if needs_login { MAX_BODY_BYTES } else { MAX_OPEN_BODY_BYTES }).await?;
    let request = Request { site, profile: profile.clone(), login, peer, parts, body, params };
    let work = spawn_blocking(move || match handler(request) {
        Ok(Answer::Whole(response)) => response,
        Ok(Answer::Json(mut value)) => {
            profile.hide_in(&mut value);
            reply::json(200, &value)
        }
        Err(error) => failure(&error, profile.hide(&format!("{error:#}"))),
    });
    work.await.map_err(|error| refuse(500, format!("the request failed: {error}; please report this")))
}

/// The profile, if the path names one, and the route's own path.
fn api_path(path: &str) -> Option<(Option<&str>, &str)> {
    let (name, rest) = match path.strip_prefix("/p/") {
        Some(named) => named.split_at_checked(named.find('/')?).map(|(name, rest)| (Some(name), rest))?,
        None => (None, path),
    };
    Some((name, rest.strip_prefix("/api").filter(|rest| rest.starts_with('/'))?))
}

/// A page can point a name of its own at this address, and would then count as the same origin.
fn check_host(site: &Site, parts: &Parts) -> Result<()> {
    let given = parts.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let name = given.as_ref().map_or("", Authority::host).trim_matches(['[', ']', '.']).to_lowercase();
    if name.parse::<IpAddr>().is_ok() || name == "localhost" || site.names.contains(&name) {
        return Ok(());
    }
    let name = text::preview(&name, 100);
    Err(refuse(403, format!("the dashboard is not known as `{name}`; start it with `--allow-host {name}`")))
}

/// The port counts: to a browser, another port of this host is the same site.
fn check_origin(parts: &Parts) -> Result<()> {
    let value = |name| parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let host = value("host").unwrap_or_default();
    let is_own =
        |origin: &str| origin.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(&host));
    let is_near = value("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    if is_near && value("origin").is_none_or(|origin| is_own(&origin)) {
        return Ok(());
    }
    Err(refuse(403, "only the dashboard's own pages may call it; a proxy in between must pass on `Host`"))
}

fn authenticate(site: &Site, parts: &Parts) -> Result<Login> {
    let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = given.and_then(|given| given.strip_prefix("Bearer "));
    let login = token.map(|token| site.logins.recognise(token.trim())).transpose()?.flatten();
    login.ok_or_else(|| refuse(401, "you are not logged in; open the link that `talaria dashboard` prints"))
}

async fn read(body: Body, limit: usize) -> Result<Vec<u8>> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let late = |_| refuse(408, "the request did not arrive in time; try again");
    // A browser would miss the refusal, were its body left unread.
    while length <= 5 * limit
        && let Some(chunk) = tokio::time::timeout(BETWEEN_CHUNKS, chunks.next()).await.map_err(late)?
    {
        let chunk = chunk.map_err(|error| refuse(400, format!("the request broke off: {error}")))?;
        length += chunk.len();
        if length <= limit {
            bytes.extend_from_slice(&chunk);
        }
    }
    if length > limit {
        return Err(refuse(413, format!("a request may have {}; send less", text::size(limit as u64))));
    }
    Ok(bytes)
}

fn failure(error: &anyhow::Error, message: String) -> Response {
    let status = error.downcast_ref::<Refusal>().map_or(422, |refusal| refusal.status);
    let code = match status {
        401 => "not_logged_in",
        403 => "forbidden",
        404 => "not_found",
        _ => "refused",
    };
    ApiError::new(status, code, message).into_response()
}
