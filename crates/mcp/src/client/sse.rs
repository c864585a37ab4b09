//! The transport from before streamable HTTP, which the SDK lacks: the server speaks in one stream of events, and
//! the first of them says where messages to it are posted. Here both become lines, as on a process's pipes.

use std::collections::HashMap;

use futures_util::StreamExt;
use rmcp::transport::auth::AuthorizationManager;
use talaria_net::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use talaria_net::{Client, NetError, RequestBuilder, Response, StatusCode, Url, server_events};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::failure::Failure;

/// After this much the connection ends, and the next call makes another.
const MAX_STREAM_BYTES: usize = 1 << 30;

pub(super) struct Caller {
    pub client: Client,
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub manager: Option<AuthorizationManager>,
}

/// What is returned ends when the server's stream does, or when a message cannot be posted.
pub(super) async fn open(caller: Caller, url: Url) -> Result<DuplexStream, Failure> {
    let stream = caller.send(caller.client.get(url.clone()).header(ACCEPT, "text/event-stream")).await?;
    let mut events = Box::pin(server_events(stream, MAX_STREAM_BYTES));
    let first = events.next().await.and_then(Result::ok).filter(|it| it.name.as_deref() == Some("endpoint"));
    let first =
        first.ok_or_else(|| Failure::broken("it does not speak SSE; remove `transport`, or mend `url`"))?;
    // Another origin must not get the headers and the token.
    let endpoint = url.join(first.data.trim()).ok().filter(|endpoint| endpoint.origin() == url.origin());
    let endpoint = endpoint.ok_or_else(|| Failure::broken("it wants its messages sent to another server"))?;

    let (theirs, ours) = tokio::io::duplex(64 << 10);
    let (reading, mut writing) = tokio::io::split(ours);
    let inward = async move {
        while let Some(Ok(event)) = events.next().await {
            let is_message = event.name.is_none_or(|name| name == "message");
            let line = event.data.replace(['\r', '\n'], " ") + "\n";
            if is_message && writing.write_all(line.as_bytes()).await.is_err() {
                break;
            }
        }
    };
    let outward = async move {
        let mut lines = BufReader::new(reading).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let post = caller.client.post(endpoint.clone()).header(CONTENT_TYPE, "application/json");
            match caller.send(post.body(line)).await {
                Ok(_) => {}
                Err(Failure::Broken(cause)) => {
                    return tracing::warn!("an MCP server took no message: {cause}");
                }
                // The next connection finds that a login is due.
                Err(_) => return,
            }
        }
    };
    tokio::spawn(futures_util::future::select(Box::pin(inward), Box::pin(outward)));
    Ok(theirs)
}

impl Caller {
    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let mut request = request.headers(self.headers.clone().into_iter().collect());
        if let Some(manager) = &self.manager {
            request = request
                .bearer_auth(manager.get_access_token().await.map_err(|_| Failure::Unauthorized(None))?);
        }
        let response = request.send().await.map_err(|error| Failure::broken(NetError::from(error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => {
                let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
                Err(Failure::Unauthorized(challenge.map(str::to_owned)))
            }
            status => Err(Failure::broken(format!("it answered {status}; check `url` and `transport`"))),
        }
    }
}
