//! A route, and what its handler is given: a request that has passed the guards, with its whole body.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::{Stream, StreamExt};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_protocol::text;
use talaria_server::reply;
use tokio::runtime::Handle;

use super::Profile;
use super::listen::Site;
use super::logins::Login;

const BETWEEN_LOGIN_CHECKS: Duration = Duration::from_secs(2);

type Handler = Arc<dyn Fn(Request) -> Result<Answer> + Send + Sync>;
type Params = Vec<(&'static str, String)>;

pub struct Route {
    pub method: &'static str,
    path: &'static str,
    pub needs_login: bool,
    /// It blocks.
    pub handler: Handler,
}

pub enum Answer {
    /// Its strings have yet to be masked.
    Json(Value),
    Whole(Response),
}

pub struct Request {
    pub site: Arc<Site>,
    pub profile: Arc<Profile>,
    /// `None` only on an open route.
    pub login: Option<Login>,
    pub peer: IpAddr,
    pub parts: Parts,
    pub body: Vec<u8>,
    pub(super) params: Params,
}

/// An error that has a status of its own.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    message: String,
}

pub fn refuse(status: u16, message: impl Into<String>) -> anyhow::Error {
    Refusal { status, message: message.into() }.into()
}

impl Route {
    /// `line` is as in `POST /jobs/{id}/pause`. The handler gets a thread of its own, so it may block, and it runs
    /// to its end even if the client leaves.
    pub fn new<Work, Outcome>(line: &'static str, handler: fn(Request) -> Work) -> Self
    where
        Work: Future<Output = Result<Outcome>> + 'static,
        Outcome: Into<Answer>,
    {
        let (method, path) = line.split_once(' ').unwrap_or(("GET", line));
        let handler: Handler =
            Arc::new(move |request| Handle::current().block_on(handler(request)).map(Into::into));
        Self { method, path, needs_login: true, handler }
    }

    /// One that needs no login.
    pub fn open<Work, Outcome>(line: &'static str, handler: fn(Request) -> Work) -> Self
    where
        Work: Future<Output = Result<Outcome>> + 'static,
        Outcome: Into<Answer>,
    {
        Self { needs_login: false, ..Self::new(line, handler) }
    }

    pub(super) fn matches(&self, path: &str) -> Option<Params> {
        let (mut given, mut params) = (path.split('/'), Vec::new());
        for own in self.path.split('/') {
            match (own.strip_prefix('{').and_then(|name| name.strip_suffix('}')), given.next()?) {
                (Some(name), part) if !part.is_empty() => {
                    params.push((name, percent_decode_str(part).decode_utf8_lossy().into_owned()));
                }
                (_, part) if part == own => {}
                _ => return None,
            }
        }
        given.next().is_none().then_some(params)
    }
}

impl Request {
    /// No body counts as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let body = if self.body.is_empty() { b"{}" } else { &self.body[..] };
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body)).map_err(|error| {
            refuse(400, format!("the request cannot be read: {}", text::preview(&error.to_string(), 300)))
        })
    }

    /// What stands for `{name}` in the route's path, decoded.
    pub fn param(&self, name: &str) -> &str {
        self.params.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.parts.uri.query()?.as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let wrong = |_| refuse(400, format!("`{name}` must be a whole number, and not too large"));
        self.query(name).map(|text| text.trim().parse().map_err(wrong)).transpose()
    }

    /// Server-sent events, masked, for as long as the login stands.
    pub fn events(&self, messages: impl Stream<Item = Value> + Send + 'static) -> Response {
        let (site, profile, login) = (self.site.clone(), self.profile.clone(), self.login.clone());
        let revoked = async move {
            while login.as_ref().is_some_and(|login| site.logins.stands(login)) {
                tokio::time::sleep(BETWEEN_LOGIN_CHECKS).await;
            }
        };
        reply::events(messages.take_until(revoked).map(move |mut message| {
            profile.hide_in(&mut message);
            reply::frame(None, None, &message)
        }))
    }
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Self::Json(value)
    }
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self::Whole(response)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
