//! Meta's Graph API, whose failures are told apart by their code and not by their status.

use std::time::Duration;

use serde_json::Value;
use talaria_net::{Method, RequestBuilder, Url};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, text};

/// WhatsApp takes about one message in this time for one person, once a burst is used up.
const PAIR_PACE: Duration = Duration::from_secs(6);

pub struct Graph {
    pub api: Api,
    /// With the version.
    pub base: Url,
    pub token: String,
}

impl Graph {
    pub async fn get(&self, id: &str, query: &[(&str, &str)]) -> Result<Value, Fault> {
        let mut url = api::under(&self.base, &[id]);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.call(self.api.request(Method::GET, url)?).await
    }

    pub async fn post(
        &self,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Fault> {
        self.call(fill(self.api.request(Method::POST, api::under(&self.base, path))?)).await
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let reply = self.api.call(request.bearer_auth(&self.token)).await?;
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let error = &reply.json["error"];
        let Some(code) = error["code"].as_i64() else { return Err(self.api.refusal(&reply, "")) };
        let kind = match code {
            0 | 3 | 10 | 190 | 200..300 | 368 | 131_005 | 131_031 | 131_042 => FaultKind::Unusable,
            131_056 => FaultKind::Limited(PAIR_PACE),
            4 | 80_007 | 130_429 => FaultKind::Limited(api::wait(None)),
            2 | 131_016 | 131_057 => FaultKind::Passing,
            _ => reply.kind(),
        };
        Err(self.api.fault(kind, format!("WhatsApp answered: {}", explained(error))))
    }
}

/// An error of a call or of a status, with its cure.
pub fn explained(error: &Value) -> String {
    let code = error["code"].as_i64().unwrap_or(-1);
    let said = error["error_data"]["details"].as_str().unwrap_or(text(&error["message"]));
    let cure = match code {
        0 | 190 => "; set WHATSAPP_CLOUD_ACCESS_TOKEN to a system user's token, which does not expire",
        100 if said.contains("appsecret_proof") => "; copy WHATSAPP_CLOUD_APP_SECRET again",
        131_030 => "; add the recipient to the test number's list in API Setup",
        131_047 => "; the recipient must have written to the bot within the last 24 hours",
        _ => "",
    };
    format!("{} (code {code}){cure}", said.trim_end_matches('.'))
}
