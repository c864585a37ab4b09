//! Calls to the homeserver, logging in when that is needed.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, StatusCode, Url};
use tokio::sync::Mutex;

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{Api, Reply, harmless, text, under, wait, with_json};

pub enum Credentials {
    Token(String),
    Password { user: String, password: String, device: String },
}

impl Credentials {
    pub fn secret(&self) -> &str {
        let (Self::Token(secret) | Self::Password { password: secret, .. }) = self;
        secret
    }
}

pub struct Client {
    api: Api,
    server: Url,
    credentials: Credentials,
    login: Mutex<Option<Login>>,
}

#[derive(Clone)]
struct Login {
    user: String,
    token: String,
}

impl Client {
    pub fn new(api: Api, server: Url, credentials: Credentials) -> Self {
        Self { api, server, credentials, login: Mutex::new(None) }
    }

    /// The bot's own id.
    pub async fn user(&self) -> Result<String, Fault> {
        Ok(self.login().await?.user)
    }

    pub fn url(&self, path: &[&str]) -> Url {
        under(&under(&self.server, &["_matrix"]), path)
    }

    fn endpoint(&self, path: &[&str]) -> Url {
        under(&self.url(&["client", "v3"]), path)
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Fault> {
        let mut url = self.endpoint(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.call(Method::GET, url, |request| request).await.map_err(harmless)
    }

    /// Null for what is gone or hidden from the bot, which asking again would not change.
    pub async fn look_up(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Fault> {
        match self.get(path, query).await {
            Err(fault) if fault.kind == FaultKind::Refused => Ok(Value::Null),
            found => found,
        }
    }

    pub async fn write(&self, method: Method, path: &[&str], body: &Value) -> Result<Value, Fault> {
        self.call(method, self.endpoint(path), |request| with_json(request, body)).await
    }

    /// Returns the event's id. The same `key` again makes no second event.
    pub async fn put_message(&self, room: &str, key: &str, content: Value) -> Result<String, Fault> {
        let sent = self.write(Method::PUT, &["rooms", room, "send", "m.room.message", key], &content).await?;
        Ok(text(&sent["event_id"]).to_owned())
    }

    pub async fn download(&self, server: &str, id: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let url = self.url(&["client", "v1", "media", "download", server, id]);
        let request = self.api.request(Method::GET, url)?.bearer_auth(self.login().await?.token);
        self.api.download(request, limit).await
    }

    pub async fn call(
        &self,
        method: Method,
        url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Fault> {
        let mut may_renew = matches!(self.credentials, Credentials::Password { .. });
        loop {
            let token = self.login().await?.token;
            let request = self.api.request(method.clone(), url.clone())?.bearer_auth(&token);
            let reply = self.api.call(fill(request)).await?;
            if reply.status != StatusCode::UNAUTHORIZED || !std::mem::take(&mut may_renew) {
                return self.outcome(reply);
            }
            self.login.lock().await.take_if(|login| login.token == token);
        }
    }

    async fn login(&self) -> Result<Login, Fault> {
        let mut known = self.login.lock().await;
        if let Some(login) = &*known {
            return Ok(login.clone());
        }
        let (request, variables) = match &self.credentials {
            Credentials::Token(token) => {
                let request = self.api.request(Method::GET, self.endpoint(&["account", "whoami"]))?;
                (request.bearer_auth(token), "MATRIX_ACCESS_TOKEN")
            }
            Credentials::Password { user, password, device } => {
                let body = json!({
                    "type": "m.login.password",
                    "identifier": { "type": "m.id.user", "user": user },
                    "password": password,
                    "device_id": device,
                    "initial_device_display_name": "Talaria",
                });
                let request = self.api.request(Method::POST, self.endpoint(&["login"]))?;
                (with_json(request, &body), "MATRIX_USER_ID, MATRIX_PASSWORD")
            }
        };
        let reply = self.api.call(request).await.map_err(harmless)?;
        let answer = self.outcome(reply).map_err(|fault| match fault.kind {
            FaultKind::Refused => {
                Fault::new(FaultKind::Unusable, format!("{fault}; check {variables} and MATRIX_HOMESERVER"))
            }
            _ => harmless(fault),
        })?;
        let token = match &self.credentials {
            Credentials::Token(token) => token,
            Credentials::Password { .. } => text(&answer["access_token"]),
        };
        let login = Login { user: text(&answer["user_id"]).to_owned(), token: token.to_owned() };
        if login.user.is_empty() {
            return Err(Fault::new(FaultKind::Unusable, "the server named no user; check MATRIX_HOMESERVER"));
        }
        Ok(known.insert(login).clone())
    }

    fn outcome(&self, reply: Reply) -> Result<Value, Fault> {
        if reply.status.is_success() && reply.json.is_object() {
            return Ok(reply.json);
        }
        if reply.status.is_success() {
            return Err(Fault::new(
                FaultKind::Passing,
                "the answer is not Matrix's; check MATRIX_HOMESERVER",
            ));
        }
        let mut fault = self.api.refusal(&reply, text(&reply.json["error"]));
        if reply.status == StatusCode::UNAUTHORIZED {
            fault.message += "; store a new MATRIX_ACCESS_TOKEN, or use MATRIX_PASSWORD";
        }
        if let (FaultKind::Limited(_), Some(ms)) = (fault.kind, reply.json["retry_after_ms"].as_f64()) {
            fault.kind = FaultKind::Limited(wait(Some(ms / 1000.0)).max(Duration::from_millis(100)));
        }
        Err(fault)
    }
}
