//! Home Assistant's two APIs.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::{Http, Method, RequestBuilder, Url, is_local};

use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::{self, Api, text};
use crate::platforms::pulse::{Heard, Pulse};
use crate::platforms::setting;

const USUAL_URL: &str = "http://homeassistant.local:8123";
const BEAT: Duration = Duration::from_secs(30);

pub struct Client {
    pub api: Api,
    url: Url,
    token: String,
}

/// A WebSocket that has been let in.
pub struct Connection {
    api: Api,
    pulse: Pulse,
    commands: u64,
}

impl Client {
    /// `None` if there is no token.
    pub fn read(setup: &Setup<'_>) -> Result<Option<Self>, String> {
        let token = setting::word(setup, "HASS_TOKEN", "token").or(setup.token.map(str::to_owned));
        let Some(token) = token.map(|token| setting::token(&token, "HASS_TOKEN")).transpose()? else {
            return Ok(None);
        };
        let written = setting::word(setup, "HASS_URL", "url").unwrap_or_else(|| USUAL_URL.to_owned());
        let url = match written.contains("://") {
            true => Url::parse(&written).ok(),
            false => (Url::parse(&format!("http://{written}")).ok().filter(is_local))
                .or_else(|| Url::parse(&format!("https://{written}")).ok()),
        };
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| format!("HASS_URL is not a web address; write it like {USUAL_URL}"))?;
        // A proxy cannot reach into the home.
        let http = if is_local(&url) { Http::default() } else { setup.http.clone() };
        Ok(Some(Self { api: Api::new("Home Assistant", &http, &[&token]), url, token }))
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Fault> {
        let url = api::under(&self.url, &[&["api"], path].concat());
        Ok(self.api.request(method, url)?.bearer_auth(&self.token))
    }

    pub async fn connect(&self) -> Result<Connection, Fault> {
        let mut url = api::under(&self.url, &["api", "websocket"]);
        let _ = url.set_scheme(if self.url.scheme() == "https" { "wss" } else { "ws" });
        let pulse = Pulse::open(&self.api, url, BEAT).await;
        let pulse = pulse.map_err(|fault| Fault { message: fault.message + ", and HASS_URL", ..fault })?;
        let mut connection = Connection { api: self.api.clone(), pulse, commands: 0 };
        loop {
            let frame = connection.next().await?;
            match text(&frame["type"]) {
                "auth_required" => {
                    connection.pulse.send(&json!({ "type": "auth", "access_token": self.token })).await?;
                }
                "auth_ok" => return Ok(connection),
                _ => {
                    let cause =
                        "Home Assistant refused HASS_TOKEN; create a long-lived access token in your profile";
                    return Err(Fault::new(FaultKind::Unusable, cause));
                }
            }
        }
    }
}

impl Connection {
    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Value, Fault> {
        loop {
            match self.pulse.next().await? {
                Heard::Json(frame) => return Ok(frame),
                Heard::Beat => self.pulse.ping().await?,
                Heard::Binary(_) => {}
            }
        }
    }

    /// A command's result. Events that come before it are passed over.
    pub async fn ask(&mut self, command: Value) -> Result<Value, Fault> {
        self.try_to(command).await?.map_err(|error| self.refusal(&error))
    }

    /// The same, where the inner error is Home Assistant's own.
    pub async fn try_to(&mut self, mut command: Value) -> Result<Result<Value, Value>, Fault> {
        self.commands += 1;
        command["id"] = self.commands.into();
        self.pulse.send(&command).await?;
        loop {
            let mut frame = self.next().await?;
            if frame["type"] == "result" && frame["id"] == self.commands {
                return Ok(if frame["success"] == true {
                    Ok(frame["result"].take())
                } else {
                    Err(frame["error"].take())
                });
            }
        }
    }

    pub fn refusal(&self, error: &Value) -> Fault {
        let said = talaria_protocol::text::preview(text(&error["message"]), 500);
        self.api.fault(FaultKind::Refused, format!("Home Assistant answered: {said}"))
    }
}

/// Of a domain, a service, or an entity within its domain.
pub fn is_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

pub fn is_entity(id: &str) -> bool {
    id.split_once('.').is_some_and(|(domain, name)| is_name(domain) && is_name(name))
}

pub fn domain_of(entity: &str) -> &str {
    entity.split('.').next().unwrap_or_default()
}

/// `extra.<key>`, in lower case. Each item must be like `example`: a domain, or an entity.
pub fn names(setup: &Setup<'_>, key: &str, example: &str) -> Result<Vec<String>, String> {
    let names: Vec<_> = setting::list(setup, "", key).iter().map(|name| name.to_lowercase()).collect();
    let fits = if is_entity(example) { is_entity } else { is_name };
    match names.iter().find(|name| !fits(name)) {
        Some(odd) => {
            Err(format!("`platforms.homeassistant.extra.{key}` holds `{odd}`; write each like {example}"))
        }
        None => Ok(names),
    }
}
