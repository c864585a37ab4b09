//! The calls of the iLink API, which reports failures under HTTP 200.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, Url};

use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::{self, Api, text};

/// Too fast, or too many messages since the user's last one, or too long after it.
pub const HELD_BACK: i64 = -2;
const SIGNED_OUT: i64 = -14;
/// Where WeChat may send the bot for files, and for the API itself.
pub const HOSTS: &[&str] = &[".qq.com", ".qpic.cn", ".wechat.com"];
/// The release of Tencent's own client whose protocol this is, as text and as a number.
const PROTOCOL: (&str, u32) = ("2.4.9", 0x02_04_09);

pub struct Ilink {
    pub api: Api,
    pub base: Url,
    pub token: Option<String>,
}

impl Ilink {
    pub fn new(setup: &Setup<'_>, token: Option<String>) -> Result<Self, String> {
        let base = super::host(setup, "WEIXIN_BASE_URL", "base_url", "https://ilinkai.weixin.qq.com")?;
        Ok(Self { api: Api::new("WeChat", setup.http, &[token.as_deref().unwrap_or_default()]), base, token })
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, Fault> {
        self.judged(self.ask(path, body).await?)
    }

    /// The answer, whatever its code.
    pub async fn ask(&self, path: &str, mut body: Value) -> Result<Value, Fault> {
        let agent = concat!("Talaria/", env!("CARGO_PKG_VERSION"));
        body["base_info"] = json!({ "channel_version": PROTOCOL.0, "bot_agent": agent });
        self.call(self.request(path, &[], Some(&body))?).await
    }

    /// It is a GET unless it has a body.
    pub fn request(
        &self,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<RequestBuilder, Fault> {
        let segments: Vec<&str> = ["ilink", "bot"].into_iter().chain(path.split('/')).collect();
        let mut url = api::under(&self.base, &segments);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = self.api.request(if body.is_some() { Method::POST } else { Method::GET }, url)?;
        let request = request.header("iLink-App-Id", "bot").header("iLink-App-ClientVersion", PROTOCOL.1);
        let Some(body) = body else { return Ok(request) };
        let request = request
            .header("Content-Type", "application/json")
            .header("AuthorizationType", "ilink_bot_token")
            .header("X-WECHAT-UIN", BASE64_STANDARD.encode(fastrand::u32(..).to_string()))
            .body(body.to_string());
        Ok(self.token.iter().fold(request, |request, token| request.bearer_auth(token)))
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let reply = self.api.call(request).await?;
        match reply.status.is_success() && reply.json.is_object() {
            true => Ok(reply.json),
            false => Err(self.api.refusal(&reply, text(&reply.json["errmsg"]))),
        }
    }

    pub fn judged(&self, answer: Value) -> Result<Value, Fault> {
        let (kind, cure) = match code(&answer) {
            0 => return Ok(answer),
            -1 => (FaultKind::InDoubt, ""),
            // Not a wait of fixed length, since the user's next message ends it.
            HELD_BACK => (FaultKind::Passing, "; it takes more after a pause, or once you write to the bot"),
            SIGNED_OUT => (FaultKind::Unusable, "; sign in again with `talaria gateway setup weixin`"),
            _ => (FaultKind::Refused, ""),
        };
        let (code, said) = (code(&answer), answer["errmsg"].as_str().unwrap_or("no reason given"));
        Err(self.api.fault(kind, format!("WeChat answered with error {code} ({said}){cure}")))
    }
}

/// 0 if all is well. It stands in either of two places.
pub fn code(answer: &Value) -> i64 {
    ["errcode", "ret"]
        .into_iter()
        .filter_map(|name| answer[name].as_i64())
        .find(|code| *code != 0)
        .unwrap_or(0)
}
