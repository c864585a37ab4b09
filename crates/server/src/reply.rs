//! The two kinds of answer: JSON, and a stream of events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;

/// A comment this often keeps proxies from closing a quiet stream, and shows that a client has gone.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub fn json(status: u16, body: &impl Serialize) -> Response {
    typed(status, "application/json", serde_json::to_vec(body).unwrap_or_default())
}

pub fn typed(status: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A time as Hermes gives it.
pub(crate) fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

/// One server-sent event.
pub fn frame(name: Option<&str>, id: Option<&str>, data: &impl Serialize) -> String {
    let line =
        |field: &str, value: Option<&str>| value.map(|it| format!("{field}: {it}\n")).unwrap_or_default();
    let data = serde_json::to_string(data).unwrap_or_default();
    format!("{}{}data: {data}\n\n", line("event", name), line("id", id))
}

/// Each item is any number of frames. The next is asked for only once the client has room for it.
pub fn events(frames: impl Stream<Item = String> + Send + 'static) -> Response {
    let beating = stream::unfold(Box::pin(frames), async |mut frames| {
        let next = tokio::time::timeout(HEARTBEAT, frames.next()).await;
        Some((Ok::<_, Infallible>(next.unwrap_or_else(|_| Some(": keepalive\n\n".to_owned()))?), frames))
    });
    let mut response = typed(200, "text/event-stream", Body::from_stream(beating));
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// A value that no header can hold is left out.
pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
    response
}
