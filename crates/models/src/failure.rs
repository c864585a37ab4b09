//! Turns a provider's failure into its cause, its cure, and whether to try again.

use std::time::Duration;

use serde_json::Value;
use talaria_net::header::HeaderMap;
use talaria_net::{NetError, Response, read_body};
use talaria_protocol::{ModelError, ModelErrorKind, text};

use crate::Endpoint;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "prompt is too long",
    "input is too long",
    "exceed_context_size",
    "exceeds the available context size",
    "greater than the context length",
    "maximum prompt length",
    "maximum model length",
    "max_model_len",
    "input token count",
    "超过最大长度",
    "上下文长度",
];
const BILLING: &[&str] =
    &["insufficient_quota", "billing_error", "credit balance", "insufficient balance", "余额不足"];
const NO_TOOLS: &[&str] =
    &["does not support tools", "enable-auto-tool-choice", "requires --jinja", "support tool use"];

pub(crate) fn network(endpoint: &Endpoint, error: &NetError) -> ModelError {
    let message =
        format!("cannot reach {}: {error}; check that it is running, and model.base_url", endpoint.place());
    if error.transient { ModelError::transient(message) } else { ModelError::permanent(message) }
}

pub(crate) fn not_an_api(endpoint: &Endpoint) -> ModelError {
    ModelError::permanent(format!(
        "{} answers like a web page, not an API; model.base_url usually ends in /v1",
        endpoint.place()
    ))
}

/// A response whose status is not a success.
pub(crate) async fn refusal(endpoint: &Endpoint, response: Response) -> ModelError {
    let (status, wait) = (response.status().as_u16(), retry_after(response.headers()));
    // The status alone still says something if the body cannot be had.
    let body = tokio::time::timeout(Duration::from_secs(10), read_body(response, 1_000_000)).await;
    classify(endpoint, Some(status), &body.ok().and_then(Result::ok).unwrap_or_default(), wait)
}

/// An error that came under HTTP 200.
pub(crate) fn in_stream(endpoint: &Endpoint, body: &[u8]) -> ModelError {
    let error: Value = serde_json::from_slice(body).unwrap_or_default();
    let status = error["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    classify(endpoint, status.filter(|code| (400..600).contains(code)), body, None)
}

fn classify(endpoint: &Endpoint, status: Option<u16>, body: &[u8], wait: Option<Duration>) -> ModelError {
    let mut body = String::from_utf8_lossy(body).into_owned();
    if let Some(key) = endpoint.key.as_ref().filter(|key| key.value.len() >= 8) {
        body = body.replace(&key.value, "***");
    }
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    let said = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]]
        .into_iter()
        .find_map(Value::as_str);
    let said = text::preview(said.unwrap_or(&body), 500);
    let all = format!("{body} {said}").to_lowercase();
    let mentions = |fragments: &[&str]| fragments.iter().any(|fragment| all.contains(fragment));

    let permanent = |cure: &str| (ModelErrorKind::Permanent, cure.to_owned());
    let (kind, cure) = match status {
        _ if status == Some(402) || mentions(BILLING) => {
            permanent("add credit there, or choose another model with --model")
        }
        Some(401 | 403) => match &endpoint.key {
            Some(key) => permanent(&format!("check the key in {}", key.source)),
            None => permanent("no key was sent; set model.api_key"),
        },
        Some(429) => (ModelErrorKind::Transient { wait }, "try again later".to_owned()),
        _ if status == Some(413) || mentions(OVERFLOW) => (
            ModelErrorKind::Overflow { window: None },
            "the conversation no longer fits the model; start a new session with /new".to_owned(),
        ),
        _ if mentions(NO_TOOLS) => permanent("run `talaria config set model.tool_calling constrained`"),
        Some(404 | 405) => permanent(&format!(
            "check the model's name (`{}`) and model.base_url, which usually ends in /v1",
            endpoint.info.name
        )),
        None | Some(408 | 409 | 500..) => (ModelErrorKind::Transient { wait }, "try again later".to_owned()),
        Some(_) => permanent("check the `model` settings"),
    };
    let status = status.map_or("an error".to_owned(), |status| format!("HTTP {status}"));
    ModelError {
        kind,
        message: format!("{} answered {status}: {}; {cure}", endpoint.place(), said.trim_end_matches('.')),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    Duration::try_from_secs_f64(
        number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after"))?,
    )
    .ok()
}
