//! The Bot Framework's REST API, and the token for it.

use serde_json::Value;
use talaria_net::{Method, Url};
use talaria_protocol::Address;

use super::THREAD;
use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, Reply, scalar, text, with_form};
use crate::platforms::renewing::{Issued, Renewing};

/// The only hosts beside `service_url` that are shown the token. Anyone can have a name under
/// trafficmanager.net.
pub const HOSTS: &[&str] = &["smba.trafficmanager.net", ".teams.microsoft.com", ".asm.skype.com"];

pub struct Connector {
    pub api: Api,
    /// For a chat that has not named its own.
    pub service: Url,
    pub token_url: Url,
    pub client: String,
    pub secret: String,
    pub token: Renewing,
}

impl Connector {
    /// Where a chat's activities go. `service` is the address that its messages came with.
    pub fn activities(&self, service: Option<&str>, to: &Address) -> Result<Url, Fault> {
        let named = service.unwrap_or(self.service.as_str());
        let service = self.api.file_url(named, &self.service, HOSTS).map_err(|_| {
            let cause =
                format!("{named} is no known host of Teams; if it is yours, set TEAMS_SERVICE_URL to it");
            Fault::new(FaultKind::Refused, cause)
        })?;
        let conversation = to.thread.iter().fold(to.chat.clone(), |chat, thread| chat + THREAD + thread);
        Ok(api::under(&service, &["v3", "conversations", &conversation, "activities"]))
    }

    pub async fn call(&self, method: Method, url: Url, activity: &Value) -> Result<Value, Fault> {
        let (method, url) = (&method, &url);
        let call = |token: String| async move {
            let request = self.api.request(method.clone(), url.clone())?.bearer_auth(token);
            self.api.call(api::with_json(request, activity)).await
        };
        let reply = self.token.call(|| self.sign_in(), call, |reply: &Reply| reply.status == 401).await?;
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let said = reply.json["error"]["message"].as_str().unwrap_or(text(&reply.json["message"]));
        let mut fault = self.api.refusal(&reply, said);
        match reply.status.as_u16() {
            401 => fault.message += "; check that TEAMS_TENANT_ID is the tenant of the Azure Bot",
            403 | 404 => fault.message += "; check that the app is installed in that chat",
            // Two changes to one conversation met.
            412 => fault.kind = FaultKind::Passing,
            _ => {}
        }
        Err(fault)
    }

    pub async fn token(&self) -> Result<String, Fault> {
        self.token.get(self.sign_in()).await
    }

    async fn sign_in(&self) -> Result<Issued, Fault> {
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.client),
            ("client_secret", &self.secret),
            ("scope", "https://api.botframework.com/.default"),
        ];
        let request = self.api.request(Method::POST, self.token_url.clone())?;
        let reply = self.api.call(with_form(request, &fields)).await?;
        if let Some(token) = scalar(&reply.json["access_token"]) {
            return Ok((token, reply.json["expires_in"].as_u64()));
        }
        let said = text(&reply.json["error_description"]).lines().next().unwrap_or_default();
        let mut fault = self.api.refusal(&reply, said);
        if matches!(fault.kind, FaultKind::Refused | FaultKind::Unusable) {
            fault.kind = FaultKind::Unusable;
            fault.message +=
                "; check TEAMS_CLIENT_ID and TEAMS_TENANT_ID, and that TEAMS_CLIENT_SECRET has not expired";
        }
        Err(fault)
    }
}
