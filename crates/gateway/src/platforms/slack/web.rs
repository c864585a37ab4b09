//! Slack's Web API, which reports most failures under HTTP 200.

use serde_json::Value;
use talaria_net::{Method, Url};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, scalar, text, with_form};

pub struct Web {
    pub api: Api,
    pub base: Url,
    pub token: String,
}

impl Web {
    /// Parameters that are null are left out.
    pub async fn call(&self, method: &str, params: &Value) -> Result<Value, Fault> {
        self.call_as((&self.token, "SLACK_BOT_TOKEN"), method, params).await
    }

    pub async fn call_as(
        &self,
        (token, variable): (&str, &str),
        method: &str,
        params: &Value,
    ) -> Result<Value, Fault> {
        // Every method takes a form, and only some take JSON.
        let given = params.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let fields: Vec<_> = given
            .map(|(name, value)| (name.as_str(), scalar(value).unwrap_or_else(|| value.to_string())))
            .collect();
        let request = self.api.request(Method::POST, api::under(&self.base, &[method]))?.bearer_auth(token);
        let reply = self.api.call(with_form(request, &fields)).await?;
        if reply.json["ok"] == true {
            return Ok(reply.json);
        }
        let error = text(&reply.json["error"]);
        if error.is_empty() || !reply.status.is_success() {
            return Err(self.api.refusal(&reply, error));
        }
        let (kind, cure) = match error {
            "invalid_auth"
            | "not_authed"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type" => {
                (FaultKind::Unusable, format!("; copy {variable} from the app's page again"))
            }
            "missing_scope" => {
                let needed = text(&reply.json["needed"]);
                (FaultKind::Refused, format!("; give the app the scope `{needed}` and reinstall it"))
            }
            "not_in_channel" | "channel_not_found" => {
                (FaultKind::Refused, "; invite the bot to the channel".into())
            }
            "invalid_blocks" | "invalid_blocks_format" => (FaultKind::Markup, String::new()),
            "ratelimited" | "rate_limited" => (FaultKind::Limited(api::wait(None)), String::new()),
            "service_unavailable" | "request_timeout" => (FaultKind::Passing, String::new()),
            "internal_error" | "fatal_error" => (FaultKind::InDoubt, String::new()),
            _ => (FaultKind::Refused, String::new()),
        };
        Err(self.api.fault(kind, format!("Slack answered {method} with `{error}`{cure}")))
    }
}
