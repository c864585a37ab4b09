//! Takes what a server sends unasked, and hands it to the call that it belongs to.
//!
//! Invariant: a request for a model or for an answer never reaches another session than the one that
//! caused it. Where that cannot be told, it is refused.

use std::sync::{Arc, Mutex};

use rmcp::model::{ClientConfig, ClientResult, CustomResult, ErrorCode, ServerNotification, ServerRequest};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleClient, Service};
use serde_json::{Value, json};
use talaria_protocol::text;
use tokio::sync::{mpsc, oneshot};

use super::lock;
use super::settings::Settings;

const QUEUED: usize = 32;

pub(super) struct Listener {
    pub server: String,
    pub info: ClientConfig,
    pub callers: Arc<Callers>,
    pub on_change: Box<dyn Fn() + Send + Sync>,
}

/// The calls that are under way on a connection.
#[derive(Default)]
pub(super) struct Callers(Mutex<Vec<(String, mpsc::Sender<Incoming>)>>);

pub(super) enum Incoming {
    /// The parameters of a notification, which may be about another call.
    Progress(Value),
    /// A method with its parameters.
    Request(Value, oneshot::Sender<Result<Value, String>>),
}

impl Callers {
    /// The call counts until the receiver is dropped.
    pub fn join(&self, session: &str) -> mpsc::Receiver<Incoming> {
        let (sender, receiver) = mpsc::channel(QUEUED);
        let mut callers = lock(&self.0);
        callers.retain(|(_, sender)| !sender.is_closed());
        callers.push((session.to_owned(), sender));
        receiver
    }

    fn running(&self) -> Vec<(String, mpsc::Sender<Incoming>)> {
        lock(&self.0).iter().filter(|(_, sender)| !sender.is_closed()).cloned().collect()
    }

    async fn pass(&self, request: Value) -> Result<Value, String> {
        let running = self.running();
        let (session, sender) = running.last().ok_or("this is only possible while one of your tools runs")?;
        if running.iter().any(|(other, _)| other != session) {
            return Err(
                "calls of several conversations are running, so it is unclear whose this is".to_owned()
            );
        }
        let (reply, replied) = oneshot::channel();
        sender.try_send(Incoming::Request(request, reply)).map_err(|_| "too many requests at once")?;
        replied.await.map_err(|_| "the call has ended")?
    }
}

/// What the client says of itself.
pub(super) fn introduction(settings: &Settings) -> Result<ClientConfig, serde_json::Error> {
    let mut capabilities = json!({});
    if settings.sampling.enabled {
        capabilities["sampling"] = json!({});
    }
    if settings.elicitation.enabled {
        capabilities["elicitation"] = json!({ "form": {}, "url": {} });
    }
    serde_json::from_value(json!({
        "protocolVersion": rmcp::model::ProtocolVersion::LATEST_WITH_INITIALIZE,
        "capabilities": capabilities,
        "clientInfo": { "name": "talaria", "version": env!("CARGO_PKG_VERSION") },
    }))
}

impl Service<RoleClient> for Listener {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let request = json!(request);
        let result = match request["method"].as_str().unwrap_or_default() {
            "ping" => json!({}),
            "sampling/createMessage" | "elicitation/create" => {
                let passed = context.ct.run_until_cancelled(self.callers.pass(request)).await;
                let passed = passed.unwrap_or_else(|| Err("cancelled".to_owned()));
                passed.map_err(|cause| ErrorData::invalid_request(cause, None))?
            }
            method => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method.to_owned(), None)),
        };
        Ok(ClientResult::CustomResult(CustomResult(result)))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        let notification = json!(notification);
        let params = &notification["params"];
        match notification["method"].as_str().unwrap_or_default() {
            "notifications/tools/list_changed" => (self.on_change)(),
            "notifications/progress" => {
                for (_, caller) in self.callers.running() {
                    // Half the queue is kept for requests; progress may be lost.
                    if caller.capacity() > QUEUED / 2 {
                        drop(caller.try_send(Incoming::Progress(params.clone())));
                    }
                }
            }
            "notifications/message" => {
                let line = text::preview(&params["data"].to_string(), 4000);
                tracing::info!(target: "mcp", "{}: {line}", self.server);
            }
            _ => {}
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        self.info.clone()
    }
}
