//! How an adapter makes an HTTP call, and what its failure means.
//!
//! A failure to connect is [`FaultKind::Passing`], and one after that is [`FaultKind::InDoubt`].
//! No fault that is made here holds a secret, even one that the server or a proxy echoes.

use std::collections::VecDeque;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use talaria_net::header::{CONTENT_TYPE, HeaderMap};
use talaria_net::{
    Frame, Http, Method, NetError, Proxies, RequestBuilder, Socket, StatusCode, Url, is_loopback, multipart,
    read_body,
};

use crate::adapter::{Attachment, Fault, FaultKind};

/// For a call that sets no timeout of its own.
const TIMEOUT: Duration = Duration::from_secs(60);
/// For a file, either way.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// How far back a history is read for messages that were missed.
pub const CATCH_UP: Duration = Duration::from_secs(24 * 3600);
const MAX_REPLY_BYTES: usize = 32 << 20;
const ISSUED_KEPT: usize = 32;
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const USUAL_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Api {
    /// As people write it, such as `Telegram`.
    pub name: &'static str,
    http: Http,
    secrets: Vec<String>,
    /// The newest of those that the platform has issued.
    issued: Arc<Mutex<VecDeque<String>>>,
}

/// An answer of any status.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Api {
    pub fn new(name: &'static str, http: &Http, secrets: &[&str]) -> Self {
        let secrets = secrets.iter().filter(|secret| !secret.is_empty()).map(|&secret| secret.to_owned());
        Self { name, http: http.clone(), secrets: secrets.collect(), issued: Arc::default() }
    }

    /// The same, through this proxy instead of the usual ones if there is one.
    pub fn through(self, proxy: Option<String>) -> Self {
        let Some(proxy) = proxy else { return self };
        Self { http: Http::new(Proxies { all: Some(proxy), ..Proxies::default() }), ..self }
    }

    /// Keeps a token that the platform has issued out of faults too.
    pub fn hide(&self, token: &str) {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if !token.is_empty() && !issued.iter().any(|known| known == token) {
            issued.push_front(token.to_owned());
            issued.truncate(ISSUED_KEPT);
        }
    }

    /// A request that follows no redirect to another origin.
    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Fault> {
        let direct = is_loopback(&url);
        let request = self.http.private_request(method, url, direct);
        Ok(request.map_err(|error| self.fault(FaultKind::Unusable, error))?.timeout(TIMEOUT))
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply, Fault> {
        let response = request.send().await.map_err(|error| self.lost(&error.into()))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = read_body(response, MAX_REPLY_BYTES).await.map_err(|error| {
            self.fault(FaultKind::InDoubt, format!("{}'s answer broke off: {error}", self.name))
        })?;
        Ok(Reply { status, headers, json: serde_json::from_slice(&body).unwrap_or_default() })
    }

    /// Reads a file of at most `limit` bytes.
    pub async fn download(&self, request: RequestBuilder, limit: usize) -> Result<Vec<u8>, Fault> {
        let sent = request.timeout(TRANSFER_TIMEOUT).send().await;
        let response = sent.map_err(|error| harmless(self.lost(&error.into())))?;
        let status = response.status();
        if !status.is_success() {
            let passes = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            let kind = if passes { FaultKind::Passing } else { FaultKind::Refused };
            let cause = format!("{} did not hand over the file (HTTP {})", self.name, status.as_u16());
            return Err(self.fault(kind, cause + "; send it again"));
        }
        read_body(response, limit).await.map_err(|error| match error.transient {
            true => harmless(self.lost(&error)),
            false => self.fault(FaultKind::Refused, format!("the file is larger than {limit} bytes")),
        })
    }

    /// A file's URL, if it is at the configured `base` or on one of `hosts`, of which `.x.com` is all below it.
    pub fn file_url(&self, url: &str, base: &Url, hosts: &[&str]) -> Result<Url, Fault> {
        let fits =
            |host: &str| hosts.iter().any(|own| host == *own || own.starts_with('.') && host.ends_with(own));
        let is_own = |url: &Url| url.scheme() == "https" && url.host_str().is_some_and(fits);
        Url::parse(url).ok().filter(|url| is_own(url) || url.origin() == base.origin()).ok_or_else(|| {
            self.fault(
                FaultKind::Refused,
                format!("the file is not kept by {}; upload the file itself", self.name),
            )
        })
    }

    pub async fn socket(&self, url: Url) -> Result<Socket, Fault> {
        self.http.socket(url).await.map_err(|error| harmless(self.lost(&error)))
    }

    /// A request for a stream of events, which has no end and so no timeout.
    pub fn stream_request(&self, url: Url) -> Result<RequestBuilder, Fault> {
        let direct = is_loopback(&url);
        self.http
            .private_request(Method::GET, url, direct)
            .map_err(|error| self.fault(FaultKind::Unusable, error))
    }

    /// Reads a socket's frame: its JSON, null for a sign of life, or else the code that it was closed with.
    pub fn frame(&self, frame: Result<Frame, NetError>) -> Result<Value, (Option<u16>, Fault)> {
        match frame {
            Ok(Frame::Text(text)) => Ok(serde_json::from_str(&text).unwrap_or_default()),
            Ok(Frame::Binary(_) | Frame::Alive) => Ok(Value::Null),
            Ok(Frame::Closed { code }) => {
                let detail = code.map(|code| format!(" (code {code})")).unwrap_or_default();
                let cause = format!("{} closed the connection{detail}", self.name);
                Err((code, self.fault(FaultKind::Passing, cause)))
            }
            Err(error) => Err((None, harmless(self.lost(&error)))),
        }
    }

    pub fn lost(&self, error: &NetError) -> Fault {
        let name = self.name;
        match error.maybe_sent {
            true => self.fault(FaultKind::InDoubt, format!("the connection to {name} failed: {error}")),
            false => self.fault(
                FaultKind::Passing,
                format!("cannot reach {name}: {error}; check the network and any proxy"),
            ),
        }
    }

    /// The fault for a reply that the adapter knows nothing better to make of. `said` is the server's reason.
    pub fn refusal(&self, reply: &Reply, said: &str) -> Fault {
        let said = if said.is_empty() { reply.status.canonical_reason().unwrap_or("an error") } else { said };
        self.fault(reply.kind(), format!("{} answered: {said} (HTTP {})", self.name, reply.status.as_u16()))
    }

    /// For a message that was taken without its id being given.
    pub fn unnamed(&self) -> Fault {
        self.fault(FaultKind::InDoubt, format!("{}'s answer names no message; check `base_url`", self.name))
    }

    /// A fault without the secrets.
    pub fn fault(&self, kind: FaultKind, message: impl Display) -> Fault {
        let hide = |message: String, secret: &String| message.replace(secret, "[secret]");
        let issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        Fault::new(kind, self.secrets.iter().chain(&*issued).fold(message.to_string(), hide))
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// What the status of a failure means on most platforms.
    pub fn kind(&self) -> FaultKind {
        match self.status.as_u16() {
            429 => FaultKind::Limited(wait(self.header("retry-after").and_then(|text| text.parse().ok()))),
            300..400 | 401 | 407 => FaultKind::Unusable,
            408 | 503 => FaultKind::Passing,
            400..500 => FaultKind::Refused,
            // A server that fails, or a gateway that gives up on it, may have done the work.
            _ => FaultKind::InDoubt,
        }
    }
}

/// A wait that a server asked for, within reason.
pub fn wait(seconds: Option<f64>) -> Duration {
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .unwrap_or(USUAL_WAIT)
        .min(LONGEST_WAIT)
}

/// For a call that shows nothing or can be repeated, where doubt does not matter.
pub fn harmless(fault: Fault) -> Fault {
    match fault.kind {
        FaultKind::InDoubt => Fault { kind: FaultKind::Passing, ..fault },
        _ => fault,
    }
}

/// Makes a call that only reads, and waits out rate limits. `None` if it is refused, which is logged.
pub async fn patiently<F>(call: impl Fn() -> F) -> Result<Option<Value>, Fault>
where
    F: Future<Output = Result<Value, Fault>>,
{
    loop {
        match call().await {
            Ok(value) => return Ok(Some(value)),
            Err(Fault { kind: FaultKind::Limited(wait), .. }) => {
                tokio::time::sleep(wait.max(SHORTEST_WAIT)).await
            }
            Err(Fault { kind: FaultKind::Refused, message }) => {
                tracing::warn!("a chat could not be read: {message}");
                return Ok(None);
            }
            Err(fault) => return Err(harmless(fault)),
        }
    }
}

pub fn with_json(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string())
}

pub fn with_form<V: AsRef<str>>(request: RequestBuilder, fields: &[(&str, V)]) -> RequestBuilder {
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
}

/// `base` with these segments after it, each of which stays one segment whatever it holds.
pub fn under(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Splits `chat` or `chat:thread`.
pub fn chat_and_thread(target: &str) -> (&str, Option<&str>) {
    target.split_once(':').map_or((target.trim(), None), |(chat, thread)| (chat.trim(), Some(thread.trim())))
}

/// A string, number or boolean as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Empty if it is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty if it is no array.
pub fn members(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Someone else's message is quoted even if it is only a file, so that it is known not to be the sender's.
pub fn described(words: String, files: &[Attachment]) -> String {
    files.first().filter(|_| words.is_empty()).map_or(words, |file| format!("({})", file.name))
}

/// A file that is to be sent.
#[derive(Clone)]
pub struct Upload {
    pub name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl Upload {
    pub async fn read(path: &Path) -> Result<Self, Fault> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let bytes = tokio::fs::read(path).await.map_err(|error| {
            Fault::new(FaultKind::Refused, format!("cannot read {name} to send it: {error}"))
        })?;
        let media_type = mime_guess::from_path(path).first_or_octet_stream().to_string();
        Ok(Self { name, media_type, bytes })
    }

    pub fn into_part(self) -> multipart::Part {
        let mut headers = HeaderMap::new();
        headers.extend(self.media_type.parse().ok().map(|media_type| (CONTENT_TYPE, media_type)));
        multipart::Part::bytes(self.bytes).file_name(self.name).headers(headers)
    }
}
