//! QQ's HTTP API.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, StatusCode, Url};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, Reply, harmless, scalar, text, with_json};
use crate::platforms::renewing::{Issued, Renewing};

const STALE_TOKEN: i64 = 11244;

pub struct OpenApi {
    pub api: Api,
    pub base: Url,
    token_url: Url,
    app_id: String,
    secret: String,
    tokens: Renewing,
}

impl OpenApi {
    pub fn new(api: Api, base: Url, token_url: Url, app_id: String, secret: String) -> Self {
        Self { tokens: Renewing::new(&api), api, base, token_url, app_id, secret }
    }

    pub async fn authorization(&self) -> Result<String, Fault> {
        Ok(format!("QQBot {}", self.tokens.get(self.issue()).await?))
    }

    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Reply, Fault> {
        let method = &method;
        let call = |token: String| async move {
            let request = self.api.request(method.clone(), api::under(&self.base, path))?;
            let request = request.header("authorization", format!("QQBot {token}"));
            self.api.call(fill(request.header("x-union-appid", &self.app_id))).await
        };
        let is_stale =
            |reply: &Reply| reply.status == StatusCode::UNAUTHORIZED || codes(reply).contains(&STALE_TOKEN);
        self.tokens.call(|| self.issue(), call, is_stale).await
    }

    /// For what the bot cannot work without.
    pub async fn get(&self, path: &[&str]) -> Result<Value, Fault> {
        let reply = self.call(Method::GET, path, &|request| request).await;
        reply.and_then(|reply| self.judge(reply)).map_err(|fault| match fault.kind {
            FaultKind::Refused => Fault { kind: FaultKind::Unusable, ..fault },
            _ => harmless(fault),
        })
    }

    pub fn judge(&self, reply: Reply) -> Result<Value, Fault> {
        let (said, codes) = (text(&reply.json["message"]), codes(&reply));
        let has = |known: &[i64]| codes.iter().any(|code| known.contains(code));
        let is_about_markup = ["markdown", "keyboard"].iter().any(|word| said.to_lowercase().contains(word));
        let (kind, cure) = match reply.status {
            status if codes == [0, 0] && status.is_success() => return Ok(reply.json),
            status if codes == [0, 0] || status == StatusCode::TOO_MANY_REQUESTS => {
                return Err(self.api.refusal(&reply, said));
            }
            _ if has(&[STALE_TOKEN]) => (FaultKind::Passing, ""),
            _ if has(&[40034100, 100017]) => (FaultKind::Limited(Duration::from_secs(60)), ""),
            _ if is_about_markup || has(&[50056, 40034011, 40034012, 40034124, 40034127]) => {
                (FaultKind::Markup, "")
            }
            _ if has(&[22009, 40034102, 40034105]) => {
                (FaultKind::Refused, "; QQ rations what is not a reply, so write to the bot first")
            }
            _ if has(&[304003, 40054010]) => {
                (FaultKind::Refused, "; allow the link's host on the bot's page")
            }
            _ if has(&[11298]) => {
                (FaultKind::Unusable, "; add this machine's address to the bot's IP allowlist")
            }
            status if status.is_success() => (FaultKind::Refused, ""),
            _ => (reply.kind(), ""),
        };
        let code = if codes[0] == 0 { codes[1] } else { codes[0] };
        Err(self.api.fault(kind, format!("QQ answered: {said} (code {code}){cure}")))
    }

    async fn issue(&self) -> Result<Issued, Fault> {
        let credentials = json!({ "appId": self.app_id, "clientSecret": self.secret });
        let request = self.api.request(Method::POST, self.token_url.clone())?;
        let issued =
            self.judge(self.api.call(with_json(request, &credentials)).await?).map_err(
                |fault| match fault.kind {
                    FaultKind::Refused | FaultKind::Unusable => Fault::new(
                        FaultKind::Unusable,
                        fault.message + "; check QQ_APP_ID and QQ_CLIENT_SECRET",
                    ),
                    _ => fault,
                },
            )?;
        let token = scalar(&issued["access_token"])
            .ok_or_else(|| Fault::new(FaultKind::Passing, "QQ's answer holds no token; check `token_url`"))?;
        Ok((token, scalar(&issued["expires_in"]).and_then(|seconds| seconds.parse().ok())))
    }
}

/// An error has an older code, a newer one, or both. 0 is none.
pub fn codes(reply: &Reply) -> [i64; 2] {
    ["code", "err_code"].map(|key| reply.json[key].as_i64().unwrap_or(0))
}
