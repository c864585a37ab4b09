//! Feishu's HTTP API, whose every answer has a `code`.

use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, Url};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, Reply, harmless, text, with_json};
use crate::platforms::renewing::{Issued, Renewing};

pub struct OpenApi {
    pub api: Api,
    pub app_id: String,
    base: Url,
    secret: String,
    tokens: Renewing,
}

impl OpenApi {
    pub fn new(api: Api, base: Url, app_id: String, secret: String) -> Self {
        Self { tokens: Renewing::new(&api), api, app_id, base, secret }
    }

    /// An address in the messaging API.
    pub fn im(&self, path: &[&str]) -> Url {
        api::under(&self.base, &[&["open-apis", "im", "v1"], path].concat())
    }

    pub async fn call(
        &self,
        method: Method,
        url: Url,
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Reply, Fault> {
        let (method, url) = (&method, &url);
        let call = |token: String| async move {
            self.api.call(fill(self.api.request(method.clone(), url.clone())?.bearer_auth(token))).await
        };
        self.tokens.call(|| self.issue(), call, is_stale).await
    }

    pub async fn json(&self, method: Method, url: Url, body: &Value) -> Result<Reply, Fault> {
        self.call(method, url, &|request| with_json(request, body)).await
    }

    pub async fn get(&self, url: Url) -> Result<Value, Fault> {
        let reply = self.call(Method::GET, url, &|request| request).await;
        reply.and_then(|reply| self.judge(reply)).map_err(harmless)
    }

    pub async fn download(&self, url: Url, limit: usize) -> Result<Vec<u8>, Fault> {
        let token = self.tokens.get(self.issue()).await?;
        self.api.download(self.api.request(Method::GET, url)?.bearer_auth(token), limit).await
    }

    /// Its `app_name` and `open_id`.
    pub async fn bot(&self) -> Result<Value, Fault> {
        match self.get(api::under(&self.base, &["open-apis", "bot", "v3", "info"])).await {
            Ok(mut info) => Ok(info["bot"].take()),
            Err(Fault { kind: FaultKind::Refused, message }) => Err(Fault::new(
                FaultKind::Unusable,
                message + "; add a bot to the app, and publish a version",
            )),
            Err(fault) => Err(fault),
        }
    }

    /// The `URL` and `ClientConfig` of a long connection.
    pub async fn endpoint(&self) -> Result<Value, Fault> {
        let credentials = json!({ "AppID": self.app_id, "AppSecret": self.secret });
        Ok(self.sign_in(&["callback", "ws", "endpoint"], &credentials).await?["data"].take())
    }

    pub fn judge(&self, reply: Reply) -> Result<Value, Fault> {
        let (code, said) = (code(&reply), text(&reply.json["msg"]));
        let (kind, cure) = match code {
            0 if reply.status.is_success() => return Ok(reply.json),
            99991400 | 99991402 | 230020 | 11020 | 11021 => {
                let seconds = reply.header("x-ogw-ratelimit-reset").and_then(|seconds| seconds.parse().ok());
                (FaultKind::Limited(api::wait(seconds)), "")
            }
            _ if is_stale(&reply) => (FaultKind::Passing, ""),
            // An earlier try with this `uuid` is still under way.
            230049 => (FaultKind::InDoubt, ""),
            230099 => (FaultKind::Markup, ""),
            230002 => (FaultKind::Refused, "; add the bot to the chat"),
            230013 => (FaultKind::Refused, "; make the app available to that person"),
            99991672 => (FaultKind::Refused, "; add the scope, and publish a version"),
            1.. if reply.status.is_success() => (FaultKind::Refused, ""),
            1.. => (reply.kind(), ""),
            _ => return Err(self.api.refusal(&reply, said)),
        };
        Err(self.api.fault(kind, format!("Feishu answered: {said} (code {code}){cure}")))
    }

    async fn issue(&self) -> Result<Issued, Fault> {
        let path = ["open-apis", "auth", "v3", "tenant_access_token", "internal"];
        let issued =
            self.sign_in(&path, &json!({ "app_id": self.app_id, "app_secret": self.secret })).await?;
        Ok((text(&issued["tenant_access_token"]).into(), issued["expire"].as_u64()))
    }

    async fn sign_in(&self, path: &[&str], credentials: &Value) -> Result<Value, Fault> {
        let request = self.api.request(Method::POST, api::under(&self.base, path))?;
        let reply = self.api.call(with_json(request, credentials)).await?;
        let is_busy = matches!(code(&reply), 1 | 1000040343);
        self.judge(reply).map_err(|fault| match fault.kind {
            _ if is_busy => Fault { kind: FaultKind::Passing, ..fault },
            FaultKind::Refused | FaultKind::Unusable => {
                let cure = "; check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN";
                Fault::new(FaultKind::Unusable, fault.message + cure)
            }
            _ => fault,
        })
    }
}

fn is_stale(reply: &Reply) -> bool {
    matches!(code(reply), 99991663..=99991668)
}

/// 0 for success, and -1 if the answer is not Feishu's.
pub fn code(reply: &Reply) -> i64 {
    reply.json["code"].as_i64().unwrap_or(-1)
}
