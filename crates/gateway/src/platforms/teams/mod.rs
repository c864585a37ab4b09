//! Microsoft Teams, by the Bot Framework.

mod activities;
mod connector;
mod content;
mod files;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use serde_json::json;
use talaria_net::Method;
use talaria_protocol::Address;

use super::api::{self, Api, Upload, scalar};
use super::callback::Door;
use super::recent::Recent;
use super::renewing::Renewing;
use super::rs256::Verifier;
use super::setting;
use super::shelf::Shelf;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use connector::Connector;

const ID: &str = "teams";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs::USUAL,
    guide: Guide {
        title: "Microsoft Teams",
        steps: &[
            "Make an Azure Bot at https://portal.azure.com, with a client secret and the Teams channel.",
            "Put an HTTPS proxy or tunnel before http://127.0.0.1:3978/api/messages, and make it the bot's endpoint.",
            "Make an app with that bot at https://dev.teams.microsoft.com, let it upload files, and install it.",
        ],
        asks: &[
            ("TEAMS_CLIENT_ID", "The application (client) id"),
            ("TEAMS_CLIENT_SECRET", "The client secret's value"),
            ("TEAMS_TENANT_ID", "The directory (tenant) id"),
        ],
        user_id: "object id in Microsoft Entra, a GUID in lower case",
        sign_in: None,
    },
    extra: &[
        "client_id",
        "client_secret",
        "tenant_id",
        "host",
        "port",
        "service_url",
        "login_url",
        "keys_url",
        "pace_ms",
    ],
    variables: &[
        "TEAMS_CLIENT_ID",
        "TEAMS_CLIENT_SECRET",
        "TEAMS_TENANT_ID",
        "TEAMS_HOST",
        "TEAMS_PORT",
        "TEAMS_SERVICE_URL",
    ],
    address,
    open,
};

const USUAL_SERVICE: &str = "https://smba.trafficmanager.net/teams/";
const METADATA: &str = "https://login.botframework.com/v1/.well-known/openidconfiguration";
/// What parts a channel's id from its thread's, in the id of a conversation.
const THREAD: &str = ";messageid=";

struct Teams {
    connector: Connector,
    verifier: Verifier,
    door: Door,
    shelf: Shelf,
    pace: Duration,
    /// Each chat's service URL, for the calls that are given no ticket.
    services: Recent,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [
        ("TEAMS_CLIENT_ID", "client_id"),
        ("TEAMS_CLIENT_SECRET", "client_secret"),
        ("TEAMS_TENANT_ID", "tenant_id"),
    ];
    let Some([client, secret, tenant]) = setting::credentials(setup, names)? else { return Ok(None) };
    let (api, client) = (Api::new("Teams", setup.http, &[&secret]), client.to_lowercase());
    let login = setting::base_url(setup, ID, "login_url", "https://login.microsoftonline.com")?;
    let keys_url = setting::base_url(setup, ID, "keys_url", METADATA)?;
    let service = match setting::url(setup, "TEAMS_SERVICE_URL", "service_url")? {
        Some(service) => service,
        None => setting::base_url(setup, ID, "service_url", USUAL_SERVICE)?,
    };
    Ok(Some(Arc::new(Teams {
        verifier: Verifier::new(&api, keys_url, &["https://api.botframework.com"], &client),
        door: Door::read(setup, ID, ("TEAMS_HOST", "host"), ("TEAMS_PORT", "port"), 3978)?
            .at("/api/messages"),
        shelf: Shelf::new(setup.home, ID, &secret),
        pace: setting::pace(setup, ID)?,
        services: Recent::default(),
        connector: Connector {
            token: Renewing::new(&api),
            token_url: api::under(&login, &[&tenant, "oauth2", "v2.0", "token"]),
            api,
            service,
            client,
            secret,
        },
    })))
}

/// An id has a colon of its own, and is percent-encoded where it was copied from a link.
fn address(target: &str) -> Result<ChatAndThread, String> {
    let id = percent_decode_str(target.trim()).decode_utf8_lossy().replace(THREAD, ":");
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "@-_.".contains(c))
    };
    let parts: Vec<_> = id.split(':').collect();
    match parts[..] {
        [kind, chat] | [kind, chat, _] if parts.iter().all(|part| is_part(part)) => {
            Ok((format!("{kind}:{chat}"), parts.get(2).map(|thread| (*thread).into())))
        }
        _ => {
            Err(format!("`{target}` is no Teams conversation; those look like a:1x2y or 19:abc@thread.tacv2"))
        }
    }
}

#[async_trait]
impl Adapter for Teams {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            // Even in Chinese, this is within the 28 kB that Teams takes everywhere.
            limit: Limit::Utf16(8000),
            edits: true,
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 25_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.connector.token().await?;
        self.verifier.check().await?;
        Ok(format!("the app {}", self.connector.client))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        self.door.serve(intake, |call| self.take(intake, call)).await
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let activity = match part.files.first() {
            Some(path) => self.offer(part, Upload::read(path).await?).await?,
            None => content::written(part),
        };
        let url = self.connector.activities(part.ticket.as_str(), part.to)?;
        let sent = self.connector.call(Method::POST, url, &activity).await?;
        scalar(&sent["id"]).ok_or_else(|| self.connector.api.unnamed())
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let url = api::under(&self.connector.activities(part.ticket.as_str(), part.to)?, &[message]);
        self.connector.call(Method::PUT, url, &content::written(part)).await.map(drop)
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let url = self.connector.activities(self.services.get(&chat.chat).as_deref(), chat)?;
        self.connector.call(Method::POST, url, &json!({ "type": "typing" })).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        self.fetch(&attachment.source, limit).await
    }
}
