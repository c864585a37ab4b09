//! The HTTP side. Connections are bounded in number and in time, and each carries one call.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::Listener;
use futures_util::StreamExt;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::Sleep;

use super::Endpoint;
use super::call::{Answer, Call, Desk, RATE_WINDOW, refusal};
use crate::adapter::{Fault, FaultKind, Intake};

const MAX_CONNECTIONS: usize = 128;
const CONNECTION_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct Front {
    calls: mpsc::Sender<(Call, oneshot::Sender<Answer>)>,
    max_body_bytes: usize,
}

pub async fn serve(endpoint: &Endpoint, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let mut desk = Desk::open(endpoint, intake)?;
    let socket = TcpListener::bind(endpoint.address).await.map_err(|error| {
        let cure = "stop what uses that port, or set WEBHOOK_PORT";
        Fault::new(FaultKind::Passing, format!("cannot listen on {}: {error}; {cure}", endpoint.address))
    })?;
    // The handlers outlive any borrow, so they pass their calls to this task, which holds the intake.
    let (calls, mut waiting) = mpsc::channel(1);
    let router = Router::new()
        .route(
            "/health",
            get(async || respond((StatusCode::OK, json!({ "status": "ok", "platform": "webhook" })))),
        )
        .route("/webhooks/{route}", post(receive))
        .fallback(async || respond(refusal(StatusCode::NOT_FOUND, "calls go to /webhooks/ROUTE")))
        .with_state(Front { calls, max_body_bytes: endpoint.max_body_bytes });
    let listener = Bounded { socket, places: Arc::new(Semaphore::new(MAX_CONNECTIONS)) };
    intake.connected();
    let answering = async {
        while let Some((call, back)) = waiting.recv().await {
            let (Ok(answer) | Err(answer)) = desk.answer(call).await;
            // A caller that has left will try again, and be told that it is a repeat.
            let _ = back.send(answer);
        }
    };
    tokio::select! {
        _ = axum::serve(listener, router).into_future() => {}
        () = answering => {}
    }
    Err(Fault::new(FaultKind::Passing, "the webhooks' server stopped"))
}

async fn receive(
    State(front): State<Front>,
    Path(route): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let body = match read(body, front.max_body_bytes).await {
        Ok(body) => body,
        Err(refusal) => return respond(refusal),
    };
    let (back, answer) = oneshot::channel();
    // If this fails, `back` is dropped with it, and so the answer fails too.
    let _ = front.calls.send((Call { route: route.to_lowercase(), headers, body }, back)).await;
    respond(
        answer.await.unwrap_or_else(|_| refusal(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping")),
    )
}

/// What is too much is still read, and dropped: a sender that is cut off would never see the answer.
async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Answer> {
    let (mut chunks, mut kept) = (body.into_data_stream(), Some(Vec::new()));
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body broke off or took too long"))?;
        kept = kept.filter(|kept| kept.len() + chunk.len() <= limit);
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&chunk));
    }
    kept.ok_or_else(|| refusal(StatusCode::PAYLOAD_TOO_LARGE, &format!("the body is over {limit} bytes")))
}

fn respond((status, body): Answer) -> Response {
    let headers = [(CONTENT_TYPE, "application/json"), (CONNECTION, "close")];
    let wait = (status == StatusCode::TOO_MANY_REQUESTS).then(|| [(RETRY_AFTER, RATE_WINDOW.as_secs())]);
    (status, headers, wait, body.to_string()).into_response()
}

struct Bounded {
    socket: TcpListener,
    places: Arc<Semaphore>,
}

/// Fails once its time is up, however busy it is.
struct Connection {
    stream: TcpStream,
    deadline: Pin<Box<Sleep>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl Listener for Bounded {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let _place = self.places.clone().acquire_owned().await.ok();
        let (stream, peer) = Listener::accept(&mut self.socket).await;
        (Connection { stream, deadline: Box::pin(tokio::time::sleep(CONNECTION_TIME)), _place }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl Connection {
    fn in_time(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.deadline.as_mut().poll(cx) {
            Poll::Ready(()) => Err(io::ErrorKind::TimedOut.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.in_time(cx)?.poll_read(cx, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.in_time(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
