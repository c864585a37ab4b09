//! Webhooks: signed calls in, on routes, and signed calls out, to named targets.

mod call;
mod route;
mod server;
mod signature;
pub mod template;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::{Http, Method, Url};

use super::api::{Api, Reply};
use super::callback::Door;
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
pub use route::{Route, SUBSCRIPTIONS, check_name, parse_subscriptions};
pub use signature::new_secret;

pub const PLATFORM: Platform = Platform {
    id: "webhook",
    customs: Customs::USUAL,
    guide: Guide {
        title: "Webhooks",
        steps: &["Afterwards, add a route with `talaria webhook subscribe NAME`."],
        asks: &[
            ("WEBHOOK_ENABLED", "Listen for webhooks (true or false)"),
            ("WEBHOOK_PORT", "The port, 8644 unless you give one (optional)"),
        ],
        user_id: "",
        sign_in: None,
    },
    extra: &["host", "port", "secret", "rate_limit", "max_body_bytes", "routes", "targets"],
    variables: &[
        "WEBHOOK_ENABLED",
        "WEBHOOK_HOST",
        "WEBHOOK_PORT",
        "WEBHOOK_SECRET",
        "WEBHOOK_RATE_LIMIT",
        "WEBHOOK_MAX_BODY_BYTES",
    ],
    address: |target| Ok((check_name(target)?, None)),
    open,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Where calls come in, and on which routes.
pub struct Endpoint {
    /// Whether the gateway listens.
    pub enabled: bool,
    door: Door,
    /// For the routes that have none of their own.
    secret: Option<String>,
    /// Calls a minute on each route.
    rate_limit: usize,
    /// They win over subscriptions of the same name.
    pub configured: BTreeMap<String, Result<Route, String>>,
    subscriptions: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    url: String,
    secret: String,
}

struct Webhook {
    endpoint: Endpoint,
    targets: BTreeMap<String, Result<(Url, String), String>>,
    http: Http,
}

fn open(setup: &Setup<'_>) -> Opened {
    let endpoint = Endpoint::read(setup)?;
    let read = |(name, written): (String, Value)| {
        let target = check_name(&name).and_then(|_| read_target(written));
        (
            name.to_lowercase(),
            target.map_err(|flaw| format!("`platforms.webhook.extra.targets.{name}`: {flaw}")),
        )
    };
    let targets: BTreeMap<_, _> = section(setup, "targets")?.into_iter().map(read).collect();
    if !endpoint.enabled && targets.is_empty() {
        return Ok(None);
    }
    Ok(Some(Arc::new(Webhook { endpoint, targets, http: setup.http.clone() })))
}

fn read_target(written: Value) -> Result<(Url, String), String> {
    // The parser's own words could quote the URL, which may be a secret.
    let Target { url, secret } = serde_json::from_value(written)
        .ok()
        .filter(|target: &Target| !target.secret.trim().is_empty())
        .ok_or("give it a `url` and a `secret`, both as text, and nothing else")?;
    let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok((url.ok_or("`url` is not a web address; write it like https://example.org/in")?, secret))
}

fn section(setup: &Setup<'_>, key: &str) -> Result<Map<String, Value>, String> {
    match setup.extra.get(key) {
        None | Some(Value::Null) => Ok(Map::new()),
        Some(Value::Object(entries)) => Ok(entries.clone()),
        Some(_) => Err(format!("`platforms.webhook.extra.{key}` must hold names, each with its settings")),
    }
}

impl Endpoint {
    pub fn read(setup: &Setup<'_>) -> Result<Self, String> {
        let max_body_bytes =
            setting::number(setup, "WEBHOOK_MAX_BODY_BYTES", "max_body_bytes", 1..=25 << 20)?;
        let door = Door::read(setup, "webhook", ("WEBHOOK_HOST", "host"), ("WEBHOOK_PORT", "port"), 8644)?;
        let secret = setting::word(setup, "WEBHOOK_SECRET", "secret");
        let mut configured = BTreeMap::new();
        for (name, written) in section(setup, "routes")? {
            let route = check_name(&name).and_then(|_| Route::read(&written, secret.as_deref()));
            configured.insert(name.to_lowercase(), route);
        }
        Ok(Self {
            enabled: setting::switch(setup, Some("WEBHOOK_ENABLED"), "enabled", !configured.is_empty())?,
            door: door.taking(max_body_bytes.unwrap_or(1 << 20)),
            secret,
            rate_limit: setting::number(setup, "WEBHOOK_RATE_LIMIT", "rate_limit", 1..=100_000)?
                .unwrap_or(30),
            configured,
            subscriptions: setup.home.join(SUBSCRIPTIONS),
        })
    }

    /// Every route, or why it is closed. The subscriptions are read each time, so a change holds at once.
    pub fn routes(&self) -> Result<BTreeMap<String, Result<Route, String>>, String> {
        let text = match std::fs::read_to_string(&self.subscriptions) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| format!("cannot read {}: {error}", self.subscriptions.display()))?,
        };
        let subscribed = parse_subscriptions(&text)?.into_iter();
        let subscribed = subscribed.map(|(name, written)| (name.to_lowercase(), self.check(&written)));
        Ok(subscribed.chain(self.configured.clone()).collect())
    }

    /// A route as it is written in the config or the subscriptions.
    pub fn check(&self, written: &Value) -> Result<Route, String> {
        Route::read(written, self.secret.as_deref())
    }

    /// As this machine reaches it.
    pub fn url(&self, route: &str) -> String {
        format!("{}/webhooks/{route}", self.door.url())
    }

    /// Calls one of its own routes, as a sender would. Returns the status and the answer.
    pub async fn try_out(
        &self,
        name: &str,
        route: &Route,
        event: &str,
        body: String,
    ) -> Result<(u16, Value), String> {
        let url = Url::parse(&self.url(name)).map_err(|error| error.to_string())?;
        let id = format!("test{:x}", fastrand::u64(..));
        let headers = [("X-Request-ID", id.as_str()), ("X-GitHub-Event", event)];
        let reply = post(&Http::default(), url, &route.secret, &headers, body).await.map_err(|_| {
            format!("nothing answers at {}; start the gateway with `talaria gateway run`", self.url(name))
        })?;
        Ok((reply.status.as_u16(), reply.json))
    }
}

/// It follows no redirect, which would lose the body or show it to another server.
async fn post(
    http: &Http,
    url: Url,
    secret: &str,
    headers: &[(&str, &str)],
    body: String,
) -> Result<Reply, Fault> {
    let api = Api::new("the webhook's receiver", http, &[secret]);
    let request = http.guarded_request(Method::POST, url, true).await.map_err(|error| api.lost(&error))?;
    let (timestamp, signature) = signature::sign(secret, body.as_bytes());
    let request = request
        .header(CONTENT_TYPE, "application/json")
        .header("X-Webhook-Timestamp", timestamp)
        .header("X-Webhook-Signature-V2", signature);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    api.call(request.body(body).timeout(CALL_TIMEOUT)).await
}

#[async_trait]
impl Adapter for Webhook {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            limit: Limit::Bytes(256 << 10),
            edits: false,
            buttons: false,
            // The key is sent, but nothing says that the receiver heeds it.
            idempotent_for: None,
            pace: Duration::ZERO,
            max_file_bytes: 0,
            files_with_text: false,
        }
    }

    fn reaches(&self, chat: &str) -> Result<(), String> {
        self.target(chat).map(drop)
    }

    fn flaws(&self) -> Vec<String> {
        let mut flaws: Vec<String> =
            self.targets.values().filter_map(|target| target.clone().err()).collect();
        let routes = self.endpoint.routes().unwrap_or_else(|cause| {
            flaws.push(cause);
            self.endpoint.configured.clone()
        });
        let closed = |(name, route): (String, Result<Route, String>)| {
            Some(format!("the webhook `{name}` is closed: {}", route.err()?))
        };
        flaws.extend(routes.into_iter().filter_map(closed));
        flaws
    }

    async fn check(&self) -> Result<String, Fault> {
        let routes = self.endpoint.routes().map_err(|cause| Fault::new(FaultKind::Unusable, cause))?;
        Ok(format!("{} routes, at {}", routes.len(), self.endpoint.url("ROUTE")))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        if !self.endpoint.enabled {
            intake.connected();
            return std::future::pending().await;
        }
        server::serve(&self.endpoint, intake).await
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let name = &part.to.chat;
        let (url, secret) = self.target(name).map_err(|flaw| Fault::new(FaultKind::Refused, flaw))?;
        let body = json!({ "type": "message", "id": part.key, "target": name, "text": part.text.unwrap_or(part.plain) });
        let headers = [("Idempotency-Key", part.key), ("X-Request-ID", part.key)];
        let reply = post(&self.http, url, &secret, &headers, body.to_string()).await?;
        let kind = match reply.kind() {
            _ if reply.status.is_success() => return Ok(part.key.to_owned()),
            // One receiver's refusal says nothing of the others.
            FaultKind::Unusable => FaultKind::Refused,
            kind => kind,
        };
        Err(Fault::new(
            kind,
            format!("the webhook `{name}` answered {}; check its url and secret", reply.status),
        ))
    }

    async fn download(&self, _attachment: &Attachment, _limit: usize) -> Result<Vec<u8>, Fault> {
        Err(Fault::new(FaultKind::Refused, "a webhook carries no files"))
    }
}

impl Webhook {
    fn target(&self, name: &str) -> Result<(Url, String), String> {
        self.targets.get(name).cloned().ok_or_else(|| {
            format!("there is no webhook target `{name}`; add it under `platforms.webhook.extra.targets`")
        })?
    }
}
