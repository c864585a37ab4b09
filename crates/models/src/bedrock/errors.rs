//! Bedrock's own failures, with their own cures. Those that it shares with other providers go to `failure`.

use serde_json::{Value, json};
use talaria_net::Response;
use talaria_protocol::{ModelError, text};

use super::account::Keys;
use super::frames::Frame;
use crate::{Endpoint, failure};

/// The last three are about an API key, and come under the same name as a missing permission.
const BAD_KEY: [&str; 7] = [
    "unrecognizedclient",
    "invalidsignature",
    "incompletesignature",
    "expiredtoken",
    "authentication failed",
    "invalid api key",
    "token has expired",
];
const NO_MODEL: [&str; 3] =
    ["model identifier is invalid", "end of its life", "marked by provider as legacy"];

/// A response whose status is not a success.
pub(super) async fn refusal(endpoint: &Endpoint, keys: Option<&Keys>, response: Response) -> ModelError {
    let status = response.status().as_u16();
    if !matches!(status, 400..=404 | 424) {
        return failure::refusal(endpoint, response).await;
    }
    let name = response.headers().get("x-amzn-errortype").and_then(|name| name.to_str().ok());
    let name = name.and_then(|name| name.split(':').next()).unwrap_or("an error").to_owned();
    classify(endpoint, keys, &name, status, &said(&failure::body_of(response).await))
}

/// A frame that is not an event.
pub(super) fn in_stream(endpoint: &Endpoint, keys: Option<&Keys>, frame: &Frame<'_>) -> ModelError {
    let (name, said) = match frame.header(":exception-type") {
        "" => (frame.header(":error-code"), frame.header(":error-message").to_owned()),
        name => (name, said(frame.payload)),
    };
    let status = match name.to_lowercase().trim_end_matches("exception") {
        "validation" => 400,
        "accessdenied" => 403,
        "resourcenotfound" => 404,
        "modeltimeout" => 408,
        "modelstreamerror" => 424,
        "throttling" => 429,
        "serviceunavailable" => 503,
        _ => 500,
    };
    classify(endpoint, keys, name, status, &said)
}

fn said(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = json["message"].as_str().or(json["Message"].as_str());
    message.map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned)
}

fn classify(endpoint: &Endpoint, keys: Option<&Keys>, name: &str, status: u16, said: &str) -> ModelError {
    // AWS answers a wrong signature by quoting the request, with its token.
    let secrets =
        [keys.and_then(|keys| keys.token.as_deref()), endpoint.key.as_ref().map(|key| key.value.trim())];
    let secrets = secrets.into_iter().flatten().filter(|secret| secret.len() >= 8);
    let said = secrets.fold(said.to_owned(), |said, secret| said.replace(secret, "***"));
    let all = format!("{name} {said}").to_lowercase();
    let mentions = |fragments: &[&str]| fragments.iter().any(|fragment| all.contains(fragment));
    let with = |cure: &str| {
        let (name, said) = (text::preview(name, 80), text::preview(&said, 500));
        format!("{} answered {name}: {}; {cure}", endpoint.place(), said.trim_end_matches('.'))
    };

    let model = &endpoint.info.name;
    let source = keys.map(|keys| &keys.source).or(endpoint.key.as_ref().map(|key| &key.source));
    let source = source.map_or("model.extra_headers", String::as_str);
    match status {
        400..=403 if mentions(&["signature expired", "signature not yet current"]) => {
            ModelError::unusable(with("set this machine's clock right"))
        }
        400..=403 if status == 401 || mentions(&BAD_KEY) => ModelError::unusable(with(&match keys {
            Some(_) => format!(
                "check the AWS credentials in {source}; renew temporary ones with `aws configure export-credentials`"
            ),
            None => format!("check the key in {source}"),
        })),
        403 => ModelError::unusable(with(&format!(
            "check that the key in {source} is valid and may use bedrock:InvokeModelWithResponseStream on {model}"
        ))),
        400 if mentions(&["on-demand throughput"]) => ModelError::unusable(with(&format!(
            "name an inference profile, such as `us.{model}` or `global.{model}`"
        ))),
        400 | 404 if status == 404 || mentions(&NO_MODEL) => ModelError::unusable(with(&format!(
            "check the model's id (`{model}`) and AWS_REGION; `aws bedrock list-inference-profiles` lists ids"
        ))),
        424 => ModelError::transient(with("try again later")),
        _ => {
            let error = json!({ "error": { "code": status, "message": format!("{name}: {said}") } });
            failure::in_stream(endpoint, error.to_string().as_bytes())
        }
    }
}
