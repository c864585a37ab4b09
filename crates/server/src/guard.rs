//! What every request passes before its route: the host, the origin, the key, its rate and the size of the body.
//!
//! Invariant: where a request comes from gives it no rights, as a reverse proxy calls from loopback too. No body
//! is read before the key is known.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use talaria_protocol::text;
use tokio::sync::OwnedSemaphorePermit;

use crate::reply::with_header;
use crate::routes::{Handler, ROUTES, Route};
use crate::{Api, ApiError, Caller, Request, Result, Server, Settings};

const MAX_BODY_BYTES: usize = 10_000_000;
/// Names that no stranger's DNS can point here.
const OWN_NAMES: [&str; 3] = ["localhost", "host.docker.internal", "host.containers.internal"];
const EXPOSED: &str = "X-Hermes-Session-Id, X-Hermes-Session-Key, X-Talaria-Ignored, Retry-After";

/// A line of the access log. It is written when it is dropped, so also for a client that left.
struct Visit<'a> {
    server: &'a Server,
    peer: IpAddr,
    key: Option<Caller>,
    method: Method,
    path: String,
    status: u16,
    began: Instant,
}

pub(crate) async fn answer(server: &Server, request: hyper::Request<Incoming>, peer: SocketAddr) -> Response {
    let (parts, body) = request.into_parts();
    let (method, path) = (parts.method.clone(), text::preview(parts.uri.path(), 300));
    let mut visit =
        Visit { server, peer: peer.ip(), key: None, method, path, status: 499, began: Instant::now() };
    let settings = &server.profiles[0].served().settings;
    let (outcome, origin) = match check_host(settings, &parts).and_then(|()| foreign_origin(settings, &parts))
    {
        Err(refusal) => (Err(refusal), None),
        Ok(Some(origin)) if parts.method == Method::OPTIONS => (Ok(preflight(&parts)), Some(origin)),
        Ok(origin) => (route(&mut visit, settings, parts, Body::new(body)).await, origin),
    };
    let mut response = outcome.unwrap_or_else(IntoResponse::into_response);
    visit.status = response.status().as_u16();
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
        headers.insert(header::VARY, HeaderValue::from_static("Origin"));
    }
    response
}

async fn route(visit: &mut Visit<'_>, settings: &Settings, parts: Parts, body: Body) -> Result<Response> {
    let (api, path) = profile(visit.server, parts.uri.path())?;
    let path = path.strip_suffix('/').unwrap_or(path);
    let method = if parts.method == Method::HEAD { &Method::GET } else { &parts.method };
    let at_path: Vec<(&Route, &str)> = ROUTES.iter().filter_map(|it| Some((it, it.matches(path)?))).collect();
    let Some((route, id)) = at_path.iter().find(|(route, _)| route.method == method) else {
        return Ok(no_route(&at_path, path));
    };
    let handler = match &route.handler {
        Handler::Open(handler) => return Ok(handler()),
        Handler::Keyed(handler) => handler,
    };
    let caller = visit.key.insert(authenticate(&api, &parts)?).clone();
    api.keyring.charge(&caller)?;
    if route.needs_full_key {
        caller.must_be_full()?;
    }
    let id = percent_encoding::percent_decode_str(id).decode_utf8_lossy().into_owned();
    let late = |_| ApiError::new(408, "request_timeout", "the body did not arrive in time");
    let reading = read_body(visit.server, &parts, body);
    let (body, _room) = tokio::time::timeout(settings.read_timeout() * 3, reading).await.map_err(late)??;
    // The body may have taken a while.
    if caller.changed.is_cancelled() {
        return Err(ApiError::new(
            401,
            "invalid_api_key",
            "the key has just changed; send the request again",
        ));
    }
    handler(Request { api, caller, parts, body, id, _room }).await
}

fn profile<'a>(server: &Server, path: &'a str) -> Result<(Arc<Api>, &'a str)> {
    let Some(rest) = path.strip_prefix("/p/") else { return Ok((server.profiles[0].clone(), path)) };
    let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let api = server.profiles.iter().find(|api| api.ground.profile.eq_ignore_ascii_case(name));
    let message = "no such profile is served here; `gateway.multiplex_profiles: true` serves them all";
    api.map(|api| (api.clone(), path)).ok_or_else(|| ApiError::new(404, "profile_not_found", message))
}

fn no_route(at_path: &[(&Route, &str)], path: &str) -> Response {
    let (path, methods) = (text::preview(path, 100), at_path.iter().map(|(route, _)| route.method.as_str()));
    match methods.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => {
            let message =
                format!("there is no route {path}; OpenAI's are under /v1, and /openapi.json lists all");
            ApiError::new(404, "route_not_found", message).into_response()
        }
        allowed => {
            let refusal = ApiError::new(405, "method_not_allowed", format!("{path} takes {allowed}"));
            with_header(refusal.into_response(), "allow", &allowed)
        }
    }
}

fn authenticate(api: &Api, parts: &Parts) -> Result<Caller> {
    let given =
        parts.headers.get(header::AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    let bearer =
        given.and_then(|it| it.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let refuse = |cause: &str| {
        ApiError::new(401, "invalid_api_key", format!("{cause}; `talaria keys add NAME` makes one"))
    };
    let (_, secret) = bearer.ok_or_else(|| refuse("send a key as `Authorization: Bearer KEY`"))?;
    api.keyring.recognise(secret.trim()).ok_or_else(|| refuse("the key is not known"))
}

/// A page can point a name of its own at this address, and would then count as the same origin.
fn check_host(settings: &Settings, parts: &Parts) -> Result<()> {
    let given = parts.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let name = given.as_ref().map_or("", Authority::host).trim_matches(['[', ']', '.']).to_lowercase();
    let is_listed = |listed: &String| listed == "*" || listed.split(':').next() == Some(&name);
    if name.parse::<IpAddr>().is_ok()
        || OWN_NAMES.contains(&&*name)
        || name == settings.host
        || settings.allowed_hosts.iter().any(is_listed)
    {
        return Ok(());
    }
    let name = text::preview(&name, 100);
    let message = format!("this server is not known as `{name}`; add that to `api_server.allowed_hosts`");
    Err(ApiError::new(403, "host_not_allowed", message))
}

/// The origin of a page from elsewhere, if it may call.
fn foreign_origin(settings: &Settings, parts: &Parts) -> Result<Option<HeaderValue>> {
    let Some(given) = parts.headers.get(header::ORIGIN) else { return Ok(None) };
    let origin = String::from_utf8_lossy(given.as_bytes()).to_lowercase();
    if settings.cors_origins.iter().any(|listed| listed == "*" || *listed == origin) {
        return Ok(Some(given.clone()));
    }
    let own = parts.headers.get(header::HOST).map(HeaderValue::as_bytes).unwrap_or_default();
    if origin.split_once("://").is_some_and(|(_, host)| host.as_bytes().eq_ignore_ascii_case(own)) {
        return Ok(None);
    }
    let origin = text::preview(&origin, 100);
    let message = format!("pages from {origin} may not call; add that to `api_server.cors_origins`");
    Err(ApiError::new(403, "origin_not_allowed", message))
}

fn preflight(parts: &Parts) -> Response {
    let wanted = parts.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).and_then(|it| it.to_str().ok());
    let allowed = [
        ("access-control-allow-methods", "GET, POST, PATCH, DELETE"),
        ("access-control-allow-headers", wanted.unwrap_or("authorization, content-type")),
        ("access-control-max-age", "600"),
    ];
    let response = StatusCode::NO_CONTENT.into_response();
    allowed.into_iter().fold(response, |response, (name, value)| with_header(response, name, value))
}

async fn read_body(
    server: &Server,
    parts: &Parts,
    body: Body,
) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
    let too_large = || {
        let limit = text::size(MAX_BODY_BYTES as u64);
        ApiError::new(413, "body_too_large", format!("a body may have {limit}; send fewer or smaller images"))
    };
    let declared =
        parts.headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    // A client that sends without waiting would miss the refusal, were its body left unread.
    if declared.is_some_and(|it| it > MAX_BODY_BYTES) && parts.headers.contains_key(header::EXPECT) {
        return Err(too_large());
    }
    let (mut chunks, mut bytes, mut room) =
        (body.into_data_stream(), Vec::new(), None::<OwnedSemaphorePermit>);
    let mut length = 0;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| ApiError::invalid(format!("the body broke off: {error}")))?;
        length += chunk.len();
        if length > 5 * MAX_BODY_BYTES {
            break;
        }
        if length.max(declared.unwrap_or_default()) > MAX_BODY_BYTES {
            continue;
        }
        let more = server.room_for_bodies.clone().try_acquire_many_owned(chunk.len() as u32);
        let more =
            more.map_err(|_| ApiError::too_many("too many large requests are under way; try again", 1))?;
        match &mut room {
            Some(room) => room.merge(more),
            None => room = Some(more),
        }
        bytes.extend_from_slice(&chunk);
    }
    if length > MAX_BODY_BYTES { Err(too_large()) } else { Ok((bytes, room)) }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let Self { server, peer, key, method, path, status, began } = self;
        let (now, key) = (jiff::Timestamp::now(), key.as_ref().map_or("-", |caller| &caller.key.name));
        server.profiles[0].ground.metrics.count_response(*status);
        let took = began.elapsed().as_millis();
        (server.access_log)(&format!("{now:.3} {peer} {key} {method} {path} {status} {took}ms\n"));
    }
}
