//! WhatsApp, by Meta's Cloud API: webhooks in, and the Graph API out.

mod content;
mod events;
mod graph;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use ring::hmac;
use serde_json::{Value, json};
use talaria_net::Method;
use talaria_protocol::Address;
use talaria_protocol::text::hex;

use super::api::{self, Api, Upload, harmless, scalar, text};
use super::callback::Door;
use super::recent::Recent;
use super::setting;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened,
    Part, Platform, Setup, Traits, UserIds,
};
use graph::Graph;

const ID: &str = "whatsapp_cloud";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs { user_ids: UserIds::PhoneNumbers, ..Customs::USUAL },
    guide: Guide {
        title: "WhatsApp (Cloud API)",
        steps: &[
            "Make a business app with WhatsApp at https://developers.facebook.com/apps.",
            "Make a system user's token with the permission `whatsapp_business_messaging`.",
            "Put an HTTPS proxy or tunnel before http://127.0.0.1:8090/whatsapp/webhook.",
            "Once the gateway runs, enter that address and the verify token as the webhook, for `messages`.",
        ],
        asks: &[
            ("WHATSAPP_CLOUD_PHONE_NUMBER_ID", "The phone number's id, from API Setup"),
            ("WHATSAPP_CLOUD_ACCESS_TOKEN", "The access token"),
            ("WHATSAPP_CLOUD_APP_SECRET", "The app's secret"),
            ("WHATSAPP_CLOUD_VERIFY_TOKEN", "A verify token of your own choice"),
        ],
        user_id: "phone number, like 15551234567",
        sign_in: None,
    },
    extra: &[
        "phone_number_id",
        "access_token",
        "app_secret",
        "verify_token",
        "api_version",
        "webhook_host",
        "webhook_port",
        "webhook_path",
        "base_url",
        "pace_ms",
    ],
    variables: &[
        "WHATSAPP_CLOUD_PHONE_NUMBER_ID",
        "WHATSAPP_CLOUD_ACCESS_TOKEN",
        "WHATSAPP_CLOUD_APP_SECRET",
        "WHATSAPP_CLOUD_VERIFY_TOKEN",
        "WHATSAPP_CLOUD_API_VERSION",
        "WHATSAPP_CLOUD_WEBHOOK_HOST",
        "WHATSAPP_CLOUD_WEBHOOK_PORT",
        "WHATSAPP_CLOUD_WEBHOOK_PATH",
    ],
    address,
    open,
};

/// For how many seconds after someone's message they may be written to freely.
const WINDOW: i64 = 24 * 3600;
const FILE_HOSTS: &[&str] = &[".fbsbx.com", ".whatsapp.net"];

struct WhatsApp {
    graph: Graph,
    number_id: String,
    app_secret: Option<hmac::Key>,
    verify_token: Option<String>,
    door: Door,
    pace: Duration,
    /// The texts of messages, by id, since a reply names only the id.
    said: Recent,
    /// Each chat's newest message, which the sign of typing must name.
    newest: Recent,
}

fn open(setup: &Setup<'_>) -> Opened {
    let word = |key: &str| setting::word(setup, &format!("WHATSAPP_CLOUD_{}", key.to_uppercase()), key);
    let (number_id, token) =
        match (word("phone_number_id"), word("access_token").or(setup.token.map(Into::into))) {
            (None, None) => return Ok(None),
            (Some(number_id), Some(token)) => {
                (number_id, setting::token(&token, "WHATSAPP_CLOUD_ACCESS_TOKEN")?)
            }
            _ => {
                return Err(
                    "it needs both WHATSAPP_CLOUD_PHONE_NUMBER_ID and WHATSAPP_CLOUD_ACCESS_TOKEN".into()
                );
            }
        };
    if !is_number(&number_id) {
        return Err(
            "WHATSAPP_CLOUD_PHONE_NUMBER_ID is no id; copy the digits that API Setup shows under the \
                    number, and not the number itself"
                .into(),
        );
    }
    let version = word("api_version").unwrap_or("v26.0".into());
    let version: f32 = version.trim_start_matches(['v', 'V']).parse().map_err(|_| {
        format!("WHATSAPP_CLOUD_API_VERSION is `{version}`, which is no version; write it like v26.0")
    })?;
    let base = setting::base_url(setup, ID, "base_url", "https://graph.facebook.com")?;
    let (app_secret, verify_token) = (word("app_secret"), word("verify_token"));
    let secrets = [Some(&token), app_secret.as_ref(), verify_token.as_ref()];
    let secrets: Vec<_> = secrets.into_iter().flatten().map(String::as_str).collect();
    let api = Api::new("WhatsApp", setup.http, &secrets);
    let host = ("WHATSAPP_CLOUD_WEBHOOK_HOST", "webhook_host");
    let door = Door::read(setup, ID, host, ("WHATSAPP_CLOUD_WEBHOOK_PORT", "webhook_port"), 8090)?;
    Ok(Some(Arc::new(WhatsApp {
        graph: Graph { api, base: api::under(&base, &[&format!("v{version:.1}")]), token },
        number_id,
        app_secret: app_secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
        verify_token,
        door: door.at(word("webhook_path").as_deref().unwrap_or("/whatsapp/webhook")),
        pace: setting::pace(setup, ID)?,
        said: Recent::default(),
        newest: Recent::default(),
    })))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A phone number, or the id such as `US.1349` that stands for someone who hides theirs.
fn address(target: &str) -> Result<ChatAndThread, String> {
    let number = target.trim_end_matches("@s.whatsapp.net").replace(['+', ' ', '-', '(', ')'], "");
    let is_user_id = |(country, rest): (&str, &str)| {
        country.len() == 2 && country.bytes().all(|byte| byte.is_ascii_uppercase()) && !rest.is_empty()
    };
    match is_number(&number) || number.split_once('.').is_some_and(is_user_id) {
        true => Ok((number, None)),
        false => {
            Err(format!("`{target}` is no phone number; write it with its country code, like 15551234567"))
        }
    }
}

#[async_trait]
impl Adapter for WhatsApp {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Mrkdwn,
            limit: Limit::Utf16(4096),
            edits: false,
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 100_000_000,
            files_with_text: false,
        }
    }

    /// Meta repeats calls for a week, in no order.
    fn ticket_time(&self, ticket: &Value) -> Option<i64> {
        ticket["at"].as_i64()
    }

    async fn check(&self) -> Result<String, Fault> {
        // Meta checks this proof, and with it the app's secret.
        let proof = hex(hmac::sign(self.secret()?, self.graph.token.as_bytes()).as_ref());
        self.graph.api.hide(&proof);
        let query = [("fields", "display_phone_number,verified_name"), ("appsecret_proof", &proof)];
        let number = self.graph.get(&self.number_id, &query).await?;
        Ok(format!("{} ({})", text(&number["verified_name"]), text(&number["display_phone_number"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        match self.secret() {
            Ok(secret) => self.door.serve(intake, |call| self.take(secret, intake, call)).await,
            Err(fault) => fault,
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let chat = &part.to.chat;
        // WhatsApp would take the message and drop it afterwards. This way it stays in the outbox.
        if self.ticket_time(part.ticket).is_some_and(|at| at < Timestamp::now().as_second() - WINDOW) {
            let cause = "WhatsApp delivers only within 24 hours of someone's last message";
            return Err(Fault::new(FaultKind::Passing, format!("{cause}; it goes once {chat} writes again")));
        }
        let (kind, content) = match part.files.first() {
            Some(path) => self.upload(Upload::read(path).await?).await.map_err(harmless)?,
            None => content::written(part),
        };
        let recipient = if is_number(chat) { "to" } else { "recipient" };
        let mut message =
            json!({ "recipient_type": "individual", recipient: chat, "type": kind, kind: content });
        if let Some(id) = part.reply_to {
            message["context"] = json!({ "message_id": id });
        }
        let sent = self.post(message).await?;
        let id = scalar(&sent["messages"][0]["id"]).ok_or_else(|| self.graph.api.unnamed())?;
        self.said.note(&id, part.plain);
        Ok(id)
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let Some(id) = self.newest.get(&chat.chat) else { return Ok(()) };
        let sign = json!({ "status": "read", "message_id": id, "typing_indicator": { "type": "text" } });
        self.post(sign).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let Graph { api, base, token } = &self.graph;
        let media = self.graph.get(&attachment.source, &[]).await.map_err(harmless)?;
        let request = api.request(Method::GET, api.file_url(text(&media["url"]), base, FILE_HOSTS)?)?;
        api.download(request.bearer_auth(token), limit).await
    }
}

impl WhatsApp {
    fn secret(&self) -> Result<&hmac::Key, Fault> {
        self.app_secret.as_ref().ok_or_else(|| {
            let cure = "set WHATSAPP_CLOUD_APP_SECRET to the secret in the app's basic settings";
            Fault::new(FaultKind::Unusable, format!("WhatsApp can be written to but not heard; {cure}"))
        })
    }

    async fn post(&self, mut message: Value) -> Result<Value, Fault> {
        message["messaging_product"] = "whatsapp".into();
        self.graph.post(&[&self.number_id, "messages"], |request| api::with_json(request, &message)).await
    }
}
