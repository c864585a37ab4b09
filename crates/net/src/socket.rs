//! The one WebSocket client. It upgrades an ordinary request, so proxies and certificates hold as for any.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::Upgraded;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::{Http, Method, NetError, Response, StatusCode, Url, header, is_loopback};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const READ_BUFFER_BYTES: usize = 16 << 10;

/// Dropping it hangs up without a closing frame.
pub struct Socket(WebSocketStream<Upgraded>);

#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    Text(String),
    Binary(Vec<u8>),
    /// A ping, which is answered, or a pong.
    Alive,
    Closed {
        code: Option<u16>,
    },
}

impl Http {
    /// Connects to a `ws://` or `wss://` URL.
    pub async fn socket(&self, url: Url) -> Result<Socket, NetError> {
        self.socket_with(url, None).await?.map_err(|refusal| {
            passing(format!("the server did not open a WebSocket (HTTP {})", refusal.status().as_u16()))
        })
    }

    /// The same with a bearer token. The inner error is the answer of a server that refuses.
    pub async fn socket_with(
        &self,
        mut url: Url,
        token: Option<&str>,
    ) -> Result<Result<Socket, Response>, NetError> {
        let scheme = match url.scheme() {
            "ws" => "http",
            "wss" => "https",
            _ => "",
        };
        url.set_scheme(scheme)
            .map_err(|()| NetError::new("a WebSocket's URL starts with wss:// or ws://"))?;
        let (key, direct) = (generate_key(), is_loopback(&url));
        let request = self
            .private_request(Method::GET, url, direct)?
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let request = token.into_iter().fold(request, |request, token| request.bearer_auth(token));
        let response = tokio::time::timeout(PATIENCE, request.send()).await.map_err(|_| silent())??;
        let (status, accept) = (response.status(), response.headers().get(header::SEC_WEBSOCKET_ACCEPT));
        if status != StatusCode::SWITCHING_PROTOCOLS
            || accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes()))
        {
            return Ok(Err(response));
        }
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let stream = response.upgrade().await?;
        Ok(Ok(Socket(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await)))
    }
}

impl Socket {
    /// Nothing is lost if this is cancelled.
    pub async fn receive(&mut self) -> Result<Frame, NetError> {
        Ok(match self.0.next().await.transpose().map_err(broken)? {
            Some(Message::Text(text)) => Frame::Text(text.as_str().to_owned()),
            Some(Message::Binary(bytes)) => Frame::Binary(bytes.into()),
            Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => Frame::Alive,
            Some(Message::Close(frame)) => Frame::Closed { code: frame.map(|frame| frame.code.into()) },
            None => Frame::Closed { code: None },
        })
    }

    pub async fn send(&mut self, text: String) -> Result<(), NetError> {
        self.write(Message::text(text)).await
    }

    pub async fn send_binary(&mut self, bytes: Vec<u8>) -> Result<(), NetError> {
        self.write(Message::binary(bytes)).await
    }

    pub async fn ping(&mut self) -> Result<(), NetError> {
        self.write(Message::Ping(bytes::Bytes::new())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), NetError> {
        tokio::time::timeout(PATIENCE, self.0.send(message)).await.map_err(|_| silent())?.map_err(broken)
    }
}

fn passing(cause: String) -> NetError {
    NetError { transient: true, ..NetError::new(cause) }
}

fn silent() -> NetError {
    passing(format!("the server did not answer within {} seconds", PATIENCE.as_secs()))
}

fn broken(error: Error) -> NetError {
    passing(error.to_string())
}
