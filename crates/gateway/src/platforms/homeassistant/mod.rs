//! Home Assistant: changes of state in, notifications out, and the `ha_*` tools. Nobody chats here.

mod client;
mod tools;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::{Method, StatusCode};

use super::api;
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use client::{Client, is_name};
pub use tools::tools;
use watch::Watch;

pub const PLATFORM: Platform = Platform {
    id: "homeassistant",
    customs: Customs { other_prefix: Some("HASS"), hook_toolset: "homeassistant", ..Customs::USUAL },
    guide: Guide {
        title: "Home Assistant",
        steps: &[
            "In Home Assistant, open your profile, then Security, and create a long-lived access token.",
            "Afterwards, list what is to be watched under `platforms.homeassistant.extra.watch_entities`.",
        ],
        asks: &[
            ("HASS_URL", "Its address, http://homeassistant.local:8123 unless you give one (optional)"),
            ("HASS_TOKEN", "The token"),
        ],
        user_id: "",
        sign_in: None,
    },
    extra: &[
        "url",
        "token",
        "watch_domains",
        "watch_entities",
        "ignore_entities",
        "watch_all",
        "cooldown_seconds",
        "prompt",
        "deliver",
        "jobs_only",
        "guarded_entities",
        "pace_ms",
    ],
    variables: &["HASS_URL", "HASS_TOKEN"],
    address,
    open,
};

/// Hermes' name for the chat that is the list of notifications.
const NOTIFICATIONS: &str = "ha_events";
const TITLE: &str = "Talaria";

struct HomeAssistant {
    client: Client,
    watch: Watch,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some(client) = Client::read(setup)? else { return Ok(None) };
    Ok(Some(Arc::new(HomeAssistant {
        client,
        watch: Watch::read(setup)?,
        pace: setting::pace(setup, PLATFORM.id)?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let chat = target.trim().to_lowercase();
    match chat == NOTIFICATIONS || chat.strip_prefix("notify.").is_some_and(is_name) {
        true => Ok((chat, None)),
        false => Err(format!("write `{NOTIFICATIONS}`, or a notifier like `notify.mobile_app_phone`")),
    }
}

/// Says why no change of `entity` would start a job, if that is so.
pub fn check_watched(setup: &Setup<'_>, entity: &str) -> Result<(), String> {
    Client::read(setup)?.ok_or("Home Assistant is not set up; run `talaria gateway setup homeassistant`")?;
    if !client::is_entity(entity) {
        return Err(format!("`{entity}` is no entity's id; write it in lower case, like binary_sensor.door"));
    }
    Watch::read(setup)?.covers(entity).then_some(()).ok_or_else(|| {
        format!("{entity} is not watched; add it to `platforms.homeassistant.extra.watch_entities`")
    })
}

#[async_trait]
impl Adapter for HomeAssistant {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            limit: Limit::Bytes(3000),
            edits: false,
            buttons: false,
            // A repeat replaces the first in the list of notifications, but not on a phone.
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 0,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        let config = self.client.connect().await?.ask(json!({ "type": "get_config" })).await?;
        Ok(format!("{}, version {}", api::text(&config["location_name"]), api::text(&config["version"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = self.watch.follow(&self.client, intake).await;
        api::harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let (chat, _) = address(&part.to.chat).map_err(|flaw| Fault::new(FaultKind::Refused, flaw))?;
        let mut data = json!({ "title": TITLE, "message": part.plain });
        let (domain, service) = match chat.split_once('.') {
            None => {
                data["message"] = part.text.unwrap_or(part.plain).into();
                data["notification_id"] = format!("talaria_{}", part.key).into();
                ("persistent_notification", "create")
            }
            // A notifier is an entity, or else an older kind that is a service of its own.
            Some(_) if self.is_entity(&chat).await? => {
                data["entity_id"] = Value::from(&*chat);
                ("notify", "send_message")
            }
            Some(service) => service,
        };
        let request = self.client.request(Method::POST, &["services", domain, service])?;
        let reply = self.client.api.call(api::with_json(request, &data)).await?;
        let fault = self.client.api.refusal(&reply, api::text(&reply.json["message"]));
        let cure = match reply.status {
            StatusCode::OK => return Ok(part.key.to_owned()),
            StatusCode::UNAUTHORIZED => "; check HASS_TOKEN".to_owned(),
            StatusCode::BAD_REQUEST => format!("; check that it has {domain}.{service}"),
            _ => String::new(),
        };
        Err(Fault { message: fault.message + &cure, ..fault })
    }

    async fn download(&self, _attachment: &Attachment, _limit: usize) -> Result<Vec<u8>, Fault> {
        Err(Fault::new(FaultKind::Refused, "Home Assistant's notifications carry no files"))
    }
}

impl HomeAssistant {
    async fn is_entity(&self, id: &str) -> Result<bool, Fault> {
        let request = self.client.request(Method::GET, &["states", id])?;
        let reply = self.client.api.call(request).await.map_err(api::harmless)?;
        match reply.status {
            StatusCode::OK | StatusCode::NOT_FOUND => Ok(reply.status.is_success()),
            _ => Err(api::harmless(self.client.api.refusal(&reply, ""))),
        }
    }
}
