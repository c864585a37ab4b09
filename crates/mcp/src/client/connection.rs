//! One connection to a server, over any transport. Messages are plain JSON on this side of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::model::{CancelledNotificationParam, ClientRequest, CustomRequest, ProtocolVersion};
use rmcp::service::{
    ClientLifecycleMode, PeerRequestOptions, RequestHandle, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};
use talaria_net::header::{HeaderName, HeaderValue};
use talaria_net::{Client, Peering, Url};
use tokio::time::Instant;

use super::failure::Failure;
use super::listener::{Callers, Listener, introduction};
use super::process::Child;
use super::settings::Settings;
use super::shared::Shared;
use super::{Ground, lock, oauth, sse};

pub(super) type Session = RunningService<RoleClient, Listener>;

pub(super) struct Connection {
    peer: Peer<RoleClient>,
    pub capabilities: Value,
    pub callers: Arc<Callers>,
    pub last_used: Mutex<Instant>,
}

/// A request that awaits its result. If it is dropped first, the server is told to stop.
pub(super) struct Pending {
    handle: RequestHandle<RoleClient>,
    is_settled: bool,
}

impl Connection {
    /// A process that is started is left in `child`, for the caller to stop whatever happens.
    pub async fn open(server: &Arc<Shared>, child: &mut Option<Child>) -> Result<(Self, Session), Failure> {
        let session = match shake_hands(server, child, ClientLifecycleMode::Initialize).await {
            // The newest protocol has no handshake, and a server may know no other.
            Err(refusal @ Failure::Refused(_)) => {
                if let Some(child) = child.take() {
                    child.stop().await;
                }
                let mode =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                shake_hands(server, child, mode).await.map_err(|_| refusal)?
            }
            outcome => outcome?,
        };
        let connection = Self {
            peer: session.peer().clone(),
            capabilities: session.peer_info().map(|info| json!(info.capabilities)).unwrap_or_default(),
            callers: Arc::clone(&session.service().callers),
            last_used: Mutex::new(Instant::now()),
        };
        Ok((connection, session))
    }

    pub async fn send(&self, method: &str, params: Value) -> Result<Pending, Failure> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let handle = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        Ok(Pending { handle, is_settled: false })
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        self.send(method, params).await?.result().await
    }

    pub fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    /// In the newest protocol, a server tells of changes only to those who ask. It never returns.
    pub async fn follow_changes(&self, server: &Shared) {
        let must_ask = self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize());
        let filter = rmcp::model::SubscriptionFilter::builder().tools_list_changed().build();
        if must_ask
            && self.capabilities["tools"]["listChanged"] == true
            && let Ok(mut changes) = self.peer.listen(filter).await
        {
            while let Ok(Some(_)) = changes.next().await {
                server.list_has_changed();
            }
        }
        std::future::pending().await
    }
}

impl Pending {
    /// By which the server's reports of progress name it.
    pub fn token(&self) -> Value {
        json!(self.handle.progress_token)
    }

    /// Nothing is lost if the future is dropped.
    pub async fn result(&mut self) -> Result<Value, Failure> {
        let result = (&mut self.handle.rx).await;
        self.is_settled = true;
        Ok(json!(result.unwrap_or(Err(rmcp::ServiceError::TransportClosed))?))
    }

    /// Returns once the server has been told.
    pub async fn cancel(mut self) {
        self.is_settled = true;
        drop(self.handle.peer.notify_cancelled(self.cancellation()).await);
    }

    fn cancellation(&self) -> CancelledNotificationParam {
        CancelledNotificationParam::new(Some(self.handle.id.clone()), None)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_settled, tokio::runtime::Handle::try_current()) {
            let (peer, cancellation) = (self.handle.peer.clone(), self.cancellation());
            runtime.spawn(async move { peer.notify_cancelled(cancellation).await });
        }
    }
}

async fn shake_hands(
    server: &Arc<Shared>,
    child: &mut Option<Child>,
    mode: ClientLifecycleMode,
) -> Result<Session, Failure> {
    let (Shared { name, settings, ground, .. }, owner) = (&**server, Arc::downgrade(server));
    let listener = Listener {
        server: name.clone(),
        info: introduction(settings).map_err(Failure::broken)?,
        callers: Arc::default(),
        on_change: Box::new(move || owner.upgrade().iter().for_each(|server| server.list_has_changed())),
    };
    let Some(url) = settings.address() else {
        let (started, pipes) = Child::start(name, settings, ground).await.map_err(Failure::broken)?;
        *child = Some(started);
        return Ok(serve_client_with_lifecycle(listener, pipes, mode).await?);
    };
    let client = http_client(&url, settings, ground).map_err(Failure::Broken)?;
    let manager = oauth::manager(server, &client).await.map_err(Failure::Broken)?;
    if settings.uses_sse() {
        let pipes = sse::open(sse::Caller { client, headers: headers(settings)?, manager }, url).await?;
        return Ok(serve_client_with_lifecycle(listener, pipes, mode).await?);
    }
    let config =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers(settings)?);
    Ok(match manager {
        Some(manager) => {
            let transport =
                StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), config);
            serve_client_with_lifecycle(listener, transport, mode).await?
        }
        None => {
            let transport = StreamableHttpClientTransport::with_client(client, config);
            serve_client_with_lifecycle(listener, transport, mode).await?
        }
    })
}

pub(super) fn http_client(url: &Url, settings: &Settings, ground: &Ground) -> Result<Client, String> {
    let verify = settings
        .ssl_verify
        .as_ref()
        .map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned));
    let (mut peering, read) = (Peering::verifying(verify.as_deref())?, Peering::read_pem);
    if let Some(certificate) = settings.client_cert.as_ref().and_then(Value::as_str) {
        let key = settings.client_key.as_deref().map(read).transpose()?.unwrap_or_default();
        peering.identity = Some([read(certificate)?, key].join(&b'\n'));
    }
    ground.http.dedicated(url, &peering).map_err(|error| format!("its TLS or proxy settings: {error}"))
}

fn headers(settings: &Settings) -> Result<HashMap<HeaderName, HeaderValue>, Failure> {
    let header = |(name, value): (&String, &String)| {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok());
        let (name, mut value) = parsed
            .ok_or_else(|| Failure::Broken(format!("the header `{name}` cannot be sent as it is written")))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    settings.headers.iter().map(header).collect()
}
