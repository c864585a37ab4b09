//! DingTalk's two HTTP APIs. The newer fails by its status, and the older by an `errcode` under HTTP 200.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::{Method, StatusCode, Url, multipart};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, Reply, TRANSFER_TIMEOUT, Upload, harmless, scalar, text, with_json};
use crate::platforms::renewing::{Issued, Renewing};

pub struct OpenApi {
    pub api: Api,
    pub base: Url,
    /// The older API, which has webhooks and uploads.
    pub oapi: Url,
    client_id: String,
    secret: String,
    tokens: Renewing,
}

impl OpenApi {
    pub fn new(api: Api, base: Url, oapi: Url, client_id: String, secret: String) -> Self {
        Self { tokens: Renewing::new(&api), api, base, oapi, client_id, secret }
    }

    pub async fn token(&self) -> Result<String, Fault> {
        self.tokens.get(self.issue()).await
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Fault> {
        let method = &method;
        let call = |token: String| async move {
            let request = self.api.request(method.clone(), self.url(path))?;
            self.api.call(with_json(request.header("x-acs-dingtalk-access-token", token), body)).await
        };
        self.judge(self.tokens.call(|| self.issue(), call, is_stale).await?)
    }

    /// A call that carries no token.
    pub async fn post(&self, url: Url, body: &Value) -> Result<Value, Fault> {
        self.judge(self.api.call(with_json(self.api.request(Method::POST, url)?, body)).await?)
    }

    /// Returns the media id. Nobody sees it yet.
    pub async fn upload(&self, kind: &'static str, file: &Upload) -> Result<String, Fault> {
        let call = |token: String| async move {
            let mut url = api::under(&self.oapi, &["media", "upload"]);
            url.query_pairs_mut().append_pair("access_token", &token).append_pair("type", kind);
            let form = multipart::Form::new().text("type", kind).part("media", file.clone().into_part());
            self.api
                .call(self.api.request(Method::POST, url)?.multipart(form).timeout(TRANSFER_TIMEOUT))
                .await
        };
        let reply = self.tokens.call(|| self.issue(), call, is_stale).await;
        let id =
            reply.and_then(|reply| scalar(&self.judge(reply)?["media_id"]).ok_or_else(|| self.api.unnamed()));
        id.map_err(harmless)
    }

    /// The address of a stream of the robot's messages, good for one connection.
    pub async fn stream(&self, topic: &str) -> Result<Url, Fault> {
        let wish = json!({
            "clientId": self.client_id, "clientSecret": self.secret,
            "subscriptions": [{ "type": "CALLBACK", "topic": topic }],
        });
        let opened = self.sign_in("gateway/connections/open", &wish).await?;
        Url::parse_with_params(text(&opened["endpoint"]), [("ticket", text(&opened["ticket"]))])
            .map_err(|_| Fault::new(FaultKind::Passing, "DingTalk named no socket; check `base_url`"))
    }

    async fn issue(&self) -> Result<Issued, Fault> {
        let credentials = json!({ "appKey": self.client_id, "appSecret": self.secret });
        let issued = self.sign_in("oauth2/accessToken", &credentials).await?;
        Ok((text(&issued["accessToken"]).into(), issued["expireIn"].as_u64()))
    }

    async fn sign_in(&self, path: &str, credentials: &Value) -> Result<Value, Fault> {
        self.post(self.url(path), credentials).await.map_err(|fault| match fault.kind {
            FaultKind::Refused | FaultKind::Unusable => {
                let cure = "; check DINGTALK_CLIENT_ID and DINGTALK_CLIENT_SECRET";
                Fault::new(FaultKind::Unusable, fault.message + cure)
            }
            _ => fault,
        })
    }

    fn url(&self, path: &str) -> Url {
        api::under(&self.base, &["v1.0"].into_iter().chain(path.split('/')).collect::<Vec<_>>())
    }

    fn judge(&self, reply: Reply) -> Result<Value, Fault> {
        let said = reply.json["errmsg"].as_str().unwrap_or(text(&reply.json["message"]));
        let (number, name) = (reply.json["errcode"].as_i64().unwrap_or(0), text(&reply.json["code"]));
        let kind = match number {
            130101 | 410100 | 90018 => {
                FaultKind::Limited(api::wait(reply.header("retry-after").and_then(|wait| wait.parse().ok())))
            }
            _ if name.contains("QpsLimit") || name.ends_with("too.fast") => {
                FaultKind::Limited(Duration::from_secs(1))
            }
            40014 | 42001 => FaultKind::Passing,
            _ if name == "InvalidAuthentication" => FaultKind::Passing,
            0 if reply.status.is_success() && reply.json.is_object() => return Ok(reply.json),
            0 => return Err(self.api.refusal(&reply, format!("{name} {said}").trim())),
            -1 => FaultKind::Passing,
            _ => FaultKind::Refused,
        };
        let code = if number == 0 { name.to_owned() } else { number.to_string() };
        Err(self.api.fault(kind, format!("DingTalk answered: {said} (code {code})")))
    }
}

fn is_stale(reply: &Reply) -> bool {
    reply.status == StatusCode::UNAUTHORIZED
        || reply.json["code"] == "InvalidAuthentication"
        || matches!(reply.json["errcode"].as_i64(), Some(40014 | 42001))
}
