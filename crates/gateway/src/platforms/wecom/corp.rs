//! A company's API, as one of its apps. It reports failures under HTTP 200.

use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, Url, multipart};

use super::judged;
use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::{self, Api, Reply, TRANSFER_TIMEOUT, Upload, harmless, members, scalar};
use crate::platforms::renewing::{Issued, Renewing};
use crate::platforms::setting;

pub const UNTRUSTED_IP: i64 = 60020;
const STALE_TOKEN: [i64; 3] = [40001, 40014, 42001];
const MAX_ERROR_BYTES: usize = 1000;

pub struct Corp {
    pub api: Api,
    pub id: String,
    base: Url,
    secret: String,
    token: Renewing,
}

impl Corp {
    pub fn new(setup: &Setup<'_>, platform: &str, id: String, secret: String) -> Result<Self, String> {
        let base = setting::base_url(setup, platform, "base_url", "https://qyapi.weixin.qq.com")?;
        let api = Api::new("WeCom", setup.http, &[&secret]);
        Ok(Self { token: Renewing::new(&api), api, id, base, secret })
    }

    pub async fn sign_in(&self) -> Result<(), Fault> {
        self.token.get(self.fetch_token()).await.map(drop)
    }

    /// The answer, whatever its `errcode`.
    pub async fn get(&self, path: &str, query: (&str, &str)) -> Result<Value, Fault> {
        self.call(Method::GET, path, &[query], &|request| request).await.map_err(harmless)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Fault> {
        judged(&self.api, self.call(Method::POST, path, &[], &|request| api::with_json(request, body)).await?)
    }

    /// Returns the file's id. Nobody sees it yet.
    pub async fn upload(&self, kind: &str, file: &Upload) -> Result<Value, Fault> {
        let fill = |request: RequestBuilder| {
            let form = multipart::Form::new().part("media", file.clone().into_part());
            request.multipart(form).timeout(TRANSFER_TIMEOUT)
        };
        let answer = self.call(Method::POST, "media/upload", &[("type", kind)], &fill).await;
        Ok(answer.and_then(|answer| judged(&self.api, answer)).map_err(harmless)?["media_id"].clone())
    }

    pub async fn download(&self, media: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let fetch = |token: String| async move {
            let query = [("access_token", token.as_str()), ("media_id", media)];
            self.api.download(self.request(Method::GET, "media/get", &query)?, limit).await
        };
        let bytes = self.token.call(|| self.fetch_token(), fetch, |bytes| is_stale(&error_in(bytes))).await?;
        judged(&self.api, error_in(&bytes)).map(|_| bytes)
    }

    /// `None` if the app cannot see that member. `agent` is the app that was given the open id, if one was.
    pub async fn user_id(&self, open_id: &str, agent: Option<u64>) -> Result<Option<String>, Fault> {
        let mut body = json!({ "open_userid_list": [open_id] });
        if let Some(agent) = agent {
            body["source_agentid"] = agent.into();
        }
        let answer = self.post("batch/openuserid_to_userid", &body).await?;
        let found = members(&answer["userid_list"]).iter().find(|pair| pair["open_userid"] == open_id);
        Ok(found.and_then(|pair| scalar(&pair["userid"])))
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Value, Fault> {
        let method = &method;
        let call = |token: String| async move {
            let query = [&[("access_token", token.as_str())], query].concat();
            self.read(self.api.call(fill(self.request(method.clone(), path, &query)?)).await?)
        };
        self.token.call(|| self.fetch_token(), call, is_stale).await
    }

    async fn fetch_token(&self) -> Result<Issued, Fault> {
        let query = [("corpid", self.id.as_str()), ("corpsecret", self.secret.as_str())];
        let reply = self.api.call(self.request(Method::GET, "gettoken", &query)?).await?;
        let issued = self.read(reply).and_then(|answer| judged(&self.api, answer)).and_then(|answer| {
            let none = || Fault::new(FaultKind::Unusable, "WeCom issued no token; check `base_url`");
            Ok((scalar(&answer["access_token"]).ok_or_else(none)?, answer["expires_in"].as_u64()))
        });
        // No message is to blame for this, so none may be dropped for it.
        issued.map_err(|fault| match fault.kind {
            FaultKind::Refused => Fault { kind: FaultKind::Unusable, ..fault },
            _ => fault,
        })
    }

    fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Result<RequestBuilder, Fault> {
        let segments: Vec<&str> = ["cgi-bin"].into_iter().chain(path.split('/')).collect();
        let mut url = api::under(&self.base, &segments);
        url.query_pairs_mut().extend_pairs(query);
        self.api.request(method, url)
    }

    fn read(&self, reply: Reply) -> Result<Value, Fault> {
        match reply.status.is_success() && reply.json.is_object() {
            true => Ok(reply.json),
            false => Err(self.api.refusal(&reply, api::text(&reply.json["errmsg"]))),
        }
    }
}

fn is_stale(answer: &Value) -> bool {
    answer["errcode"].as_i64().is_some_and(|code| STALE_TOKEN.contains(&code))
}

/// What came in place of a file, or null.
fn error_in(bytes: &[u8]) -> Value {
    let json = (bytes.len() <= MAX_ERROR_BYTES).then(|| serde_json::from_slice::<Value>(bytes).ok());
    json.flatten().filter(|json| json["errmsg"].is_string()).unwrap_or_default()
}
