//! `http_request`: one call to a REST API.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_net::header::{self, HeaderMap, HeaderName, HeaderValue};
use talaria_net::{Method, Url};
use talaria_protocol::{
    Action, Effect, Output, Right, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::charset;
use super::fetch::{Client, Fetched, Request, parse_url};
use super::secrets::{Secrets, named_in};
use crate::fit;

/// The owner must be able to read what they approve.
const MAX_SENT: usize = 1_000_000;
/// Fixed words only: a header with a free value could carry anything out.
const PLAIN_TYPES: &[&str] = &[
    "*/*",
    "application/json",
    "application/vnd.github+json",
    "application/xml",
    "text/csv",
    "text/html",
    "text/markdown",
    "text/plain",
    "text/xml",
];
/// These decide where a request goes and where it ends.
const OWN_HEADERS: &[&str] =
    &["accept-encoding", "connection", "content-length", "host", "te", "transfer-encoding", "upgrade"];
/// Cookies are credentials. The rest only matter to a browser, or to a body that was unpacked since.
const UNSHOWN_HEADERS: &[&str] = &[
    "access-control-",
    "alt-svc",
    "connection",
    "content-encoding",
    "content-security-policy",
    "keep-alive",
    "referrer-policy",
    "report-to",
    "set-cookie",
    "strict-transport-security",
    "transfer-encoding",
    "vary",
    "x-content-type-options",
    "x-frame-options",
    "x-xss-protection",
];

pub(super) fn tool(client: Client) -> Arc<dyn Tool> {
    let spec =
        ToolSpec { schema: ToolSchema::of::<Arguments>("http_request"), toolset: "web".into(), core: false };
    Arc::new(HttpRequest { spec, client })
}

struct HttpRequest {
    spec: ToolSpec,
    client: Client,
}

/// Call a REST API over HTTP. Returns the status, headers and raw body. Write ${NAME} in a header's
/// value or the URL's query to use the user's secret of that name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Default GET, or POST if there is a body
    method: Option<String>,
    url: String,
    headers: Option<BTreeMap<String, Scalar>>,
    /// Sent as it is
    #[schemars(with = "Option<String>")]
    body: Option<Value>,
    /// Sent as JSON, instead of body
    #[serde(default)]
    #[schemars(schema_with = "open_object")]
    json: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text")]
#[schemars(with = "String")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Truth(bool),
}

fn open_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "properties": {}, "additionalProperties": true })
}

/// Secrets are still `${NAME}` here.
struct Call {
    client: Client,
    method: Method,
    url: Url,
    headers: Vec<(HeaderName, String)>,
    body: Option<String>,
    secrets: Vec<String>,
}

impl Tool for HttpRequest {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { method, url: written, headers, body, json } = parse_arguments(arguments)?;
        if named_in(written.split('?').next().unwrap_or_default()).next().is_some() {
            return Err(ToolError::new("${NAME} works only in a header's value or the URL's query"));
        }
        let url = parse_url(&written)?;
        let mut headers: Vec<_> =
            headers.into_iter().flatten().map(parse_header).collect::<Result<_, _>>()?;
        let (body, is_json) = match (body.filter(|body| body != ""), json) {
            (Some(_), Some(_)) => return Err(ToolError::new("give `body` or `json`, not both")),
            (None, None) => (None, false),
            (Some(Value::String(body)), None) => (Some(body), false),
            (None, Some(Value::String(json))) if serde_json::from_str::<Value>(&json).is_ok() => {
                (Some(json), true)
            }
            (Some(json), None) | (None, Some(json)) => (Some(json.to_string()), true),
        };
        if is_json && !headers.iter().any(|(name, _)| name == header::CONTENT_TYPE) {
            headers.push((header::CONTENT_TYPE, "application/json".to_owned()));
        }
        let places = headers.iter().map(|(_, value)| value.as_str()).chain(url.query());
        let mut secrets: Vec<String> = places.flat_map(named_in).map(str::to_owned).collect();
        secrets.sort();
        secrets.dedup();
        let method = parse_method(method.as_deref().unwrap_or(if body.is_some() { "POST" } else { "GET" }))?;
        let call = Call { client: self.client.clone(), method, url, headers, body, secrets };
        if call.summary().len() > MAX_SENT {
            let most = text::size(MAX_SENT as u64);
            return Err(ToolError::new(format!("the request is over {most}; upload files with a command")));
        }
        Ok(Box::new(call))
    }
}

fn parse_method(written: &str) -> Result<Method, ToolError> {
    let name = written.trim().to_ascii_uppercase();
    let is_word = name.len() <= 20 && name.chars().all(|c| c.is_ascii_alphabetic());
    let method =
        name.parse().ok().filter(|method| is_word && !matches!(*method, Method::CONNECT | Method::TRACE));
    method.ok_or_else(|| ToolError::new("`method` must be one such as GET, HEAD, POST, PUT, PATCH or DELETE"))
}

fn parse_header((name, value): (String, Scalar)) -> Result<(HeaderName, String), ToolError> {
    let refuse = |why: &str| ToolError::new(format!("the header `{}` {why}", text::preview(&name, 60)));
    let parsed: HeaderName = name.trim().parse().map_err(|_| refuse("has no valid name"))?;
    if OWN_HEADERS.contains(&parsed.as_str()) || parsed.as_str().starts_with("proxy-") {
        return Err(refuse("is set by the tool; leave it out"));
    }
    let value = match value {
        Scalar::Text(text) => text.trim().to_owned(),
        Scalar::Number(number) => number.to_string(),
        Scalar::Truth(truth) => truth.to_string(),
    };
    if value.contains(char::is_control) {
        return Err(refuse("holds a line break or another control character"));
    }
    Ok((parsed, value))
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let (url, host) = (self.url.to_string(), self.url.host_str().unwrap_or_default());
        let needs = self.secrets.iter().map(|name| Effect::Need {
            right: Right::Secret(name.clone()),
            reason: format!("sends the secret {name} to {host}"),
        });
        [if self.only_reads() { Effect::Fetch { url } } else { Effect::Send { url } }]
            .into_iter()
            .chain(needs)
            .collect()
    }

    fn summary(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
        let body = self.body.as_ref().map(|body| format!("\n\n{body}")).unwrap_or_default();
        format!("{} {}{headers}{body}", self.method, self.url)
    }

    /// Longer than the request can take, or the gate would add its retries to ours.
    fn timeout(&self) -> Option<Duration> {
        Some(self.client.settings.timeout() + Duration::from_secs(30))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let secrets = Secrets::take(&self.secrets, cx)?;
        let request = self.filled(&secrets)?;
        let (content, failed, detail) = match self.client.fetch(&request, cx).await {
            Ok(fetched) => {
                let detail = format!("{}, {}", fetched.status_line(), text::size(fetched.body.len() as u64));
                (report(&request, &fetched, &secrets, cx), fetched.status.as_u16() >= 400, detail)
            }
            Err(error) => {
                let error = text::preview(&secrets.hide(&error), 600);
                (json!({ "error": error }), true, error)
            }
        };
        Ok(Output { content, failed, detail, ..Output::default() })
    }
}

impl Call {
    /// Whether it carries nothing of the model's but the URL.
    fn only_reads(&self) -> bool {
        let is_plain = |(name, value): &(HeaderName, String)| {
            [header::ACCEPT, header::CONTENT_TYPE].contains(name) && PLAIN_TYPES.contains(&value.as_str())
        };
        matches!(self.method, Method::GET | Method::HEAD)
            && self.body.is_none()
            && self.secrets.is_empty()
            && self.headers.iter().all(is_plain)
    }

    fn filled(&self, secrets: &Secrets) -> Result<Request, ToolError> {
        let mut url = self.url.clone();
        url.set_query(self.url.query().map(|query| secrets.fill_query(query)).as_deref());
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let refuse = |why: &str| ToolError::new(format!("the header `{name}` cannot be sent: {why}"));
            let mut value = HeaderValue::from_str(&secrets.fill_header(value))
                .map_err(|_| refuse("its secret holds a line break or another control character"))?;
            value.set_sensitive(true);
            headers.try_append(name, value).map_err(|_| refuse("there are too many headers"))?;
        }
        let (method, body) = (self.method.clone(), self.body.clone());
        let repeatable = matches!(method, Method::GET | Method::HEAD);
        Ok(Request { method, url, headers, body, confidential: !self.only_reads(), repeatable })
    }
}

fn report(request: &Request, fetched: &Fetched, secrets: &Secrets, cx: &ToolCx) -> Value {
    let mut content = json!({
        "status": fetched.status.as_u16(),
        "headers": shown_headers(&fetched.headers, secrets, cx.output_limit / 3),
    });
    if fetched.url != request.url {
        content["final_url"] = fit::head(&secrets.hide(fetched.url.as_str()), cx.output_limit / 5).into();
    }
    if request.confidential
        && fetched.status.is_redirection()
        && fetched.headers.contains_key(header::LOCATION)
    {
        content["hint"] =
            "The redirect leads to another origin, so this request was not sent on to it.".into();
    }
    let Some(body) = charset::decode(&fetched.body, &fetched.header(header::CONTENT_TYPE)) else {
        let size = text::size(fetched.body.len() as u64);
        content["hint"] = format!("The body is {size} of binary data. web_extract reads PDFs.").into();
        return content;
    };
    let body = secrets.hide(&body);
    let room_left = |content: &Value| cx.output_limit.saturating_sub(content.to_string().len());
    content["body"] = "".into();
    if fit::head(&body, room_left(&content)).len() < body.len() {
        content["truncated"] = true.into();
        match save(&body, &cx.spill_dir) {
            Ok(path) => content["full_body_path"] = path.to_string_lossy().into(),
            Err(error) => content["hint"] = format!("The whole body could not be saved: {error}").into(),
        }
    }
    content["body"] = fit::head(&body, room_left(&content)).into();
    content
}

/// Those that fit in `room` bytes, with the ones that say what to do next first.
fn shown_headers(headers: &HeaderMap, secrets: &Secrets, mut room: usize) -> Map<String, Value> {
    let is_shown = |name: &&HeaderName| !UNSHOWN_HEADERS.iter().any(|start| name.as_str().starts_with(start));
    let mut names: Vec<_> = headers.keys().filter(is_shown).collect();
    names.sort_by_key(|name| {
        ![header::LOCATION, header::CONTENT_TYPE, header::LINK, header::RETRY_AFTER].contains(name)
    });
    let mut shown = Map::new();
    for name in names {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let value = Value::from(secrets.hide(&values.collect::<Vec<_>>().join(", ")));
        if let Some(left) = room.checked_sub(name.as_str().len() + value.to_string().len() + 4) {
            room = left;
            shown.insert(name.to_string(), value);
        }
    }
    shown
}

fn save(body: &str, folder: &Path) -> io::Result<PathBuf> {
    let (mut file, path) = crate::spill::create(folder, "response-")?;
    file.write_all(body.as_bytes()).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    Ok(path)
}
