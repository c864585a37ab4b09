//! The HTTP server of a platform that calls in.
//!
//! It listens on loopback unless told otherwise, since platforms want HTTPS and so a proxy in front.
//! Each connection carries one call.

mod bounded;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue};
pub use axum::http::{Method, StatusCode};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use url::form_urlencoded;

use super::setting;
use crate::adapter::{Fault, FaultKind, Intake, Setup};
use bounded::{Bounded, MAX_CONNECTIONS};

/// WhatsApp's 3 MB is the most that a platform sends.
const USUAL_MAX_BODY_BYTES: usize = 4 << 20;

/// A setting's variable, and its key under `extra`.
pub type Names = (&'static str, &'static str);

/// Where a platform's calls come in.
pub struct Door {
    platform: &'static str,
    address: SocketAddr,
    port_variable: &'static str,
    /// If there is one, calls to other paths are refused.
    path: Option<String>,
    max_body_bytes: usize,
}

pub struct Call {
    pub method: Method,
    pub path: String,
    /// As it was sent, without the `?`.
    pub query: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Door {
    pub fn read(
        setup: &Setup<'_>,
        platform: &'static str,
        host: Names,
        port: Names,
        usual_port: u16,
    ) -> Result<Self, String> {
        let ip = match setting::word(setup, host.0, host.1).as_deref() {
            None | Some("localhost") => Ipv4Addr::LOCALHOST.into(),
            Some(given) => given.trim_matches(['[', ']']).parse::<IpAddr>().map_err(|_| {
                format!("{} is `{given}`, which is no IP address; use 127.0.0.1, or 0.0.0.0 for all", host.0)
            })?,
        };
        let number = setting::number(setup, port.0, port.1, 1..=u16::MAX)?.unwrap_or(usual_port);
        let address = SocketAddr::new(ip, number);
        Ok(Self {
            platform,
            address,
            port_variable: port.0,
            path: None,
            max_body_bytes: USUAL_MAX_BODY_BYTES,
        })
    }

    /// The same for one path alone, beside `/health`.
    pub fn at(self, path: &str) -> Self {
        Self { path: Some(format!("/{}", path.trim().trim_matches('/'))), ..self }
    }

    pub fn taking(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// As this machine reaches it.
    pub fn url(&self) -> String {
        let host: IpAddr = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        let place = SocketAddr::new(host, self.address.port());
        format!("http://{place}{}", self.path.as_deref().unwrap_or_default())
    }

    /// Answers calls, several at once. A fault is logged and answered with a 503, so the caller tries again.
    pub async fn serve<F>(&self, intake: &dyn Intake, handle: impl Fn(Call) -> F + Send + Sync) -> Fault
    where
        F: Future<Output = Result<Answer, Fault>> + Send,
    {
        self.serve_beside(|| intake.connected(), handle).await
    }

    /// The same for a platform that is connected only once something else is too.
    pub async fn serve_beside<F>(
        &self,
        on_open: impl FnOnce() + Send,
        handle: impl Fn(Call) -> F + Send + Sync,
    ) -> Fault
    where
        F: Future<Output = Result<Answer, Fault>> + Send,
    {
        let socket = match TcpListener::bind(self.address).await {
            Ok(socket) => socket,
            Err(error) => {
                let cure = format!("stop what uses that port, or set {}", self.port_variable);
                let cause = format!("cannot listen on {}: {error}; {cure}", self.address);
                return Fault::new(FaultKind::Passing, cause);
            }
        };
        // The server's tasks outlive any borrow, so they pass their calls to this one, which holds the intake.
        let (calls, mut waiting) = mpsc::channel(1);
        let limit = self.max_body_bytes;
        let router = Router::new().fallback(async move |request: Request| {
            let (Ok(answer) | Err(answer)) = pass_on(request, limit, calls).await;
            (answer.status, answer.headers, [(CONNECTION, "close")], answer.body)
        });
        on_open();
        let handle = &handle;
        let answering = stream::poll_fn(|cx| waiting.poll_recv(cx)).for_each_concurrent(
            MAX_CONNECTIONS,
            |(call, back): Waiting| async move {
                let answer = match self.turn_away(&call) {
                    Some(answer) => answer,
                    None => self.logged(handle(call).await),
                };
                // A caller that has left will try again, and be known as a repeat.
                let _ = back.send(answer);
            },
        );
        tokio::select! {
            _ = axum::serve(Bounded::new(socket), router).into_future() => {}
            () = answering => {}
        }
        Fault::new(FaultKind::Passing, format!("the server for {}'s calls stopped", self.platform))
    }

    fn turn_away(&self, call: &Call) -> Option<Answer> {
        match (self.path.as_deref()?.trim_end_matches('/'), call.path.trim_end_matches('/')) {
            (own, asked) if own == asked => None,
            (_, "/health") => Some(Answer::json(&json!({ "status": "ok", "platform": self.platform }))),
            (own, _) => Some(Answer::refusal(StatusCode::NOT_FOUND, &format!("calls go to {own}"))),
        }
    }

    fn logged(&self, outcome: Result<Answer, Fault>) -> Answer {
        match outcome {
            Ok(answer) if answer.status == StatusCode::UNAUTHORIZED => {
                tracing::info!("{}: refused a call that does not prove its sender", self.platform);
                answer
            }
            Ok(answer) => answer,
            Err(fault) => {
                tracing::warn!("{}: a call was not taken: {fault}", self.platform);
                Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, "it was not stored; send it again")
            }
        }
    }
}

type Waiting = (Call, oneshot::Sender<Answer>);

async fn pass_on(request: Request, limit: usize, calls: mpsc::Sender<Waiting>) -> Result<Answer, Answer> {
    let (head, body) = request.into_parts();
    let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
    let call =
        Call { method: head.method, path, query, headers: head.headers, body: read(body, limit).await? };
    let (back, answer) = oneshot::channel();
    // If this fails, `back` is dropped with it, and so the answer fails too.
    let _ = calls.send((call, back)).await;
    answer.await.map_err(|_| Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping"))
}

/// What is too much is still read, and dropped: a sender that is cut off would never see the answer.
async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Answer> {
    let (mut chunks, mut kept) = (body.into_data_stream(), Some(Vec::new()));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk
            .map_err(|_| Answer::refusal(StatusCode::BAD_REQUEST, "the body broke off or took too long"))?;
        kept = kept.filter(|kept| kept.len() + chunk.len() <= limit);
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&chunk));
    }
    let too_long = || format!("the body is over {limit} bytes");
    kept.ok_or_else(|| Answer::refusal(StatusCode::PAYLOAD_TOO_LARGE, &too_long()))
}

impl Call {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
    }

    /// A parameter of the query. Empty if there is none.
    pub fn parameter(&self, name: &str) -> String {
        let mut pairs = form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl Answer {
    pub fn of(content_type: &'static str, body: impl Into<String>) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        Self { status: StatusCode::OK, headers, body: body.into().into_bytes() }
    }

    pub fn text(body: impl Into<String>) -> Self {
        Self::of("text/plain; charset=utf-8", body)
    }

    pub fn json(body: &Value) -> Self {
        Self::of("application/json", body.to_string())
    }

    pub fn refusal(status: StatusCode, cause: &str) -> Self {
        Self { status, ..Self::json(&json!({ "error": cause })) }
    }

    pub fn forged() -> Self {
        Self::refusal(StatusCode::UNAUTHORIZED, "the signature is missing or wrong")
    }
}
