//! Turns a provider's failure into its cause, its cure, and whether to try again.
//!
//! It reads every wire format's errors, and no message that it writes holds the key.

use std::time::Duration;

use serde_json::Value;
use talaria_net::header::{HeaderMap, LOCATION};
use talaria_net::{NetError, Response, Url, read_body};
use talaria_protocol::ModelErrorKind::{self, Images, Overflow, Permanent, Transient, Unusable};
use talaria_protocol::{ModelError, text};

use crate::overflow::{self, TooLong};
use crate::{Endpoint, vision};

const BILLING: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "insufficient balance",
    "insufficient credit",
    "out of extra usage",
    "spending-limit",
    "exceeded_current_quota",
    "arrearage",
    "余额不足",
];
/// Some providers send these under 400.
const BAD_KEY: &[&str] =
    &["api_key_invalid", "api key not valid", "api key expired", "incorrect api key", "invalid_api_key"];
const BLOCKED: &[&str] =
    &["moderation", "flagged", "content_filter", "content_policy", "responsibleaipolicy", "new_sensitive"];
const NO_TOOLS: &[&str] = &[
    "does not support tools",
    "enable-auto-tool-choice",
    "requires --jinja",
    "support tool use",
    "tool calling is not supported",
];
const RATE_LIMIT: &[&str] =
    &["rate limit", "rate_limit", "throttl", "resource_exhausted", "too many requests"];
const NO_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "model_not_supported",
    "model_decommissioned",
    "deploymentnotfound",
    "unknown model",
    "unknown_model",
    "no such model",
    "invalid model",
    "not a valid model",
    "model not exist",
    "model does not exist",
    "model identifier is invalid",
    "on-demand throughput isn",
    "end of its life",
    "模型不存在",
];
/// These mean the same when they come just after the model's name.
const GONE: &[&str] = &["not found", "not exist", "retired", "decommissioned", "deprecated", "no longer"];
const BAD_PARAMETER: &[&str] =
    &["unknown parameter", "unsupported parameter", "unrecognized request argument"];
/// The status that an error's type stands for, where it arrives with none.
const STATUS_OF_TYPE: &[(&str, u16)] = &[
    ("authentication_error", 401),
    ("unrecognizedclientexception", 401),
    ("permission_error", 403),
    ("accessdeniedexception", 403),
    ("not_found_error", 404),
    ("resourcenotfoundexception", 404),
    // LM Studio's words for an unknown route, which it sends under HTTP 200.
    ("unexpected endpoint", 404),
    ("request_too_large", 413),
    ("rate_limit", 429),
    ("throttlingexception", 429),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("invalid_image", 400),
    ("validationexception", 400),
];
const NO_LONGER_FITS: &str = "the conversation no longer fits the model's window";
const UNREACHED: &str = "cannot reach ";
const ADD_CREDIT: &str = "add credit there";
const TAKES_NO_TOOLS: &str = "it takes no tools";
const KEY_CURES: &[&str] =
    &["; check the key in ", "; no key was sent", "; check the AWS credentials", "there is no key for "];
/// A longer wait means the same as this one, and could overflow a clock.
const LONGEST_WAIT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The failures that leave no doubt about what must be mended.
#[derive(Debug, PartialEq)]
pub enum Cause {
    Unreached(Url),
    Key,
    Credit,
    Tools,
}

impl Cause {
    /// Reads it back from a message that this module wrote.
    pub fn of(message: &str) -> Option<Cause> {
        match message.strip_prefix(UNREACHED) {
            Some(rest) => Url::parse(rest.split_once(": ")?.0).ok().map(Cause::Unreached),
            None if KEY_CURES.iter().any(|cure| message.contains(cure)) => Some(Cause::Key),
            None if message.contains(ADD_CREDIT) => Some(Cause::Credit),
            None => message.contains(TAKES_NO_TOOLS).then_some(Cause::Tools),
        }
    }
}

pub fn refuses_the_key(message: &str) -> bool {
    Cause::of(message) == Some(Cause::Key)
}

pub(crate) fn network(endpoint: &Endpoint, error: &NetError) -> ModelError {
    let (place, setting) = (endpoint.place(), endpoint.setting("base_url"));
    let message = format!("{UNREACHED}{place}: {error}; check that it is running, and {setting}");
    if error.transient { ModelError::transient(message) } else { ModelError::unusable(message) }
}

pub(crate) fn not_an_api(endpoint: &Endpoint) -> ModelError {
    ModelError::unusable(format!(
        "{} answers like a web page, not an API; {} usually ends in /v1",
        endpoint.place(),
        endpoint.setting("base_url")
    ))
}

/// A response whose status is not a success.
pub(crate) async fn refusal(endpoint: &Endpoint, response: Response) -> ModelError {
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    if response.status().is_redirection() {
        let to = header(&headers, LOCATION.as_str()).and_then(|to| response.url().join(to).ok());
        return ModelError::unusable(format!(
            "{} answered HTTP {status} with a redirect to {}, which is not followed; if you trust it, change {}",
            endpoint.place(),
            to.map_or("nowhere".to_owned(), |to| to.origin().ascii_serialization()),
            endpoint.setting("base_url")
        ));
    }
    classify(endpoint, Some(status), &headers, &body_of(response).await)
}

/// Empty if it cannot be had, as the status alone still says something.
pub(crate) async fn body_of(refusal: Response) -> Vec<u8> {
    let body = tokio::time::timeout(Duration::from_secs(10), read_body(refusal, 1_000_000)).await;
    body.ok().and_then(Result::ok).unwrap_or_default()
}

/// An error that came under HTTP 200.
pub(crate) fn in_stream(endpoint: &Endpoint, body: &[u8]) -> ModelError {
    classify(endpoint, None, &HeaderMap::new(), body)
}

/// A failure, as it is judged.
struct Failure {
    status: Option<u16>,
    /// The provider's own words.
    said: String,
    /// Its words, type and code, in lower case.
    all: String,
    wait: Option<Duration>,
}

fn classify(endpoint: &Endpoint, http_status: Option<u16>, headers: &HeaderMap, body: &[u8]) -> ModelError {
    let mut body = String::from_utf8_lossy(body).into_owned();
    if let Some(key) = endpoint.key.as_ref().map(|key| key.value.trim()).filter(|key| key.len() >= 8) {
        body = body.replace(key, "***");
    }
    let failure = Failure::read(http_status, headers, &body);
    let (mut kind, mut cure) = failure.judge(endpoint);
    match (header(headers, "x-should-retry"), kind) {
        (Some("true"), Permanent | Unusable) => kind = Transient { wait: failure.wait },
        (Some("false"), Transient { .. }) => {
            (kind, cure) = (Permanent, "it asks not to be retried".to_owned())
        }
        _ => {}
    }
    let status =
        http_status.or(failure.status).map_or("an error".to_owned(), |status| format!("HTTP {status}"));
    let said = text::preview(&failure.said, 500);
    let said = if said.is_empty() { said } else { format!(": {}", said.trim_end_matches('.')) };
    ModelError { kind, message: format!("{} answered {status}{said}; {cure}", endpoint.place()) }
}

impl Failure {
    fn read(status: Option<u16>, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        // A failed response repeats the request, whose words must not be taken for the error's.
        let inner = [&json["error"], &json["response"]["error"]].into_iter().find(|error| !error.is_null());
        let error = inner.unwrap_or(json);
        let said = [&error["message"], error, &error["Message"], &error["detail"], &json["message"]];
        let mut said =
            said.into_iter().find_map(Value::as_str).unwrap_or_else(|| page_title(body)).to_owned();
        // OpenRouter keeps the upstream provider's words here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            said = format!("{said}: {raw}");
        }
        let types = [header(headers, "x-amzn-errortype"), json["__type"].as_str(), json["code"].as_str()];
        let types = types.map(Option::unwrap_or_default).join(" ");
        let all = format!("{} {types} {error}", text::head(&said, 4000)).to_lowercase();

        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let of_type =
            || STATUS_OF_TYPE.iter().find(|(name, _)| all.contains(name)).map(|(_, status)| *status);
        let status = status.or(code.filter(|code| (400..600).contains(code))).or_else(of_type);
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
        Self { status, said, all, wait: retry_after(headers).or(delay).map(|wait| wait.min(LONGEST_WAIT)) }
    }

    fn mentions(&self, fragments: &[&str]) -> bool {
        fragments.iter().any(|fragment| self.all.contains(fragment))
    }

    fn judge(&self, endpoint: &Endpoint) -> (ModelErrorKind, String) {
        let later = || (Transient { wait: self.wait }, "try again later".to_owned());
        let (status, name) = (self.status, &endpoint.info.name);
        let of_the_request = matches!(status, None | Some(400 | 403 | 422));
        match (status, overflow::read(&self.all)) {
            // OpenRouter's way of saying that too much is in flight.
            (Some(402), _) if self.wait.is_some() => later(),
            _ if status == Some(402) || self.mentions(BILLING) => {
                (Unusable, format!("{ADD_CREDIT}, or choose another model with --model"))
            }
            _ if of_the_request && self.mentions(BLOCKED) => {
                (Permanent, "word the request differently".to_owned())
            }
            _ if matches!(status, Some(401 | 403)) || self.mentions(BAD_KEY) => {
                (Unusable, key_cure(endpoint))
            }
            (Some(429), _) => later(),
            _ if status != Some(413) && self.mentions(RATE_LIMIT) => later(),
            (_, Some(TooLong::OutputCap)) => {
                (Permanent, format!("set {} to a smaller number", endpoint.setting("max_tokens")))
            }
            (_, Some(TooLong::Prompt { window })) => (Overflow { window }, NO_LONGER_FITS.to_owned()),
            (Some(413), _) if self.mentions(&["image"]) => {
                (Images { blind: false }, "send a smaller image".to_owned())
            }
            _ if vision::refusal(&self.all) == Some(true) => {
                (Images { blind: true }, "name a model that sees in `auxiliary.vision`".to_owned())
            }
            _ if vision::refusal(&self.all) == Some(false) => {
                (Images { blind: false }, "send another image, or fewer".to_owned())
            }
            (Some(413), _) => (Overflow { window: None }, NO_LONGER_FITS.to_owned()),
            _ if self.mentions(NO_TOOLS) => (
                Permanent,
                format!("{TAKES_NO_TOOLS}; {}", endpoint.how_to_set("tool_calling", "constrained")),
            ),
            (Some(404), _) if self.mentions(&["item with id"]) => {
                (Permanent, "choose another model for this conversation".to_owned())
            }
            (Some(404 | 405 | 410), _) => {
                let address = endpoint.setting("base_url");
                let name =
                    if name.is_empty() { String::new() } else { format!("the model's name (`{name}`) and ") };
                (Unusable, format!("check {name}{address}, which usually ends in /v1, with `talaria doctor`"))
            }
            _ if of_the_request && self.says_gone(name) => {
                (Unusable, format!("`{name}` is not served there; `talaria doctor` lists what is"))
            }
            (None | Some(408 | 409 | 424 | 425 | 500..), _) if !self.mentions(BAD_PARAMETER) => later(),
            _ => (Permanent, "check the model's settings".to_owned()),
        }
    }

    fn says_gone(&self, model: &str) -> bool {
        let said = self.said.to_lowercase();
        // In "`top_p` is deprecated for this model", what is gone is not the model.
        let is_gone = |subject: &str| {
            let mut rests = said.split(subject).skip(1).filter_map(|rest| rest.split(". ").next());
            rests.any(|rest| !rest.contains("support") && GONE.iter().any(|word| rest.contains(word)))
        };
        let named = said.trim_start_matches(['`', '\'', '"']).starts_with(&model.to_lowercase());
        self.mentions(NO_MODEL) || is_gone("model ") || (named && is_gone(&model.to_lowercase()))
    }
}

fn key_cure(endpoint: &Endpoint) -> String {
    match endpoint.key_source() {
        Some(variable) if !variable.contains(['.', ' ']) => {
            format!("check the key in {variable}, or replace it with `{}`", endpoint.how_to_store(variable))
        }
        Some(setting) => format!("check the key in {setting}"),
        None if endpoint.aws.is_some() => {
            "check the AWS credentials, and that they may use this model".to_owned()
        }
        None if endpoint.section.is_some() => {
            format!("no key was sent; store one with `talaria auth add {}`", endpoint.info.provider)
        }
        None => format!("no key was sent; {}", endpoint.how_to_set("key_env", "VARIABLE")),
    }
}

/// All that a proxy's error page has to say. Any other text is left as it is.
fn page_title(body: &str) -> &str {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(body, |(title, _)| title)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let date = |name| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header(headers, name)?).ok();
    // The server's own clock, where it gives it, since the two may differ.
    let until = || {
        let wait = date("retry-after")?.duration_since(date("date").unwrap_or_else(jiff::Timestamp::now));
        Some(wait.try_into().unwrap_or(Duration::ZERO))
    };
    let milliseconds = header(headers, "retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    milliseconds.or_else(|| seconds(header(headers, "retry-after")?)).or_else(until)
}
