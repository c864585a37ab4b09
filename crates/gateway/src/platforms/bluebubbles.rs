//! iMessage, through a BlueBubbles server on a Mac.
//!
//! The server's webhook is never sent twice, so it only rings: messages are read from the server's history.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, StatusCode, Url, multipart};
use talaria_protocol::Address;
use tokio::sync::{Notify, OnceCell};

use super::api::{self, Api, CATCH_UP, TRANSFER_TIMEOUT, Upload, harmless, members, scalar, text, with_json};
use super::callback::{Answer, Call, Door};
use super::proof::same;
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Body, ChatAndThread, Customs, Fault, Guide, Inbound, Intake, Limit, Markup, Opened,
    Part, Platform, Sender, Setup, Traits, UserIds,
};

pub const PLATFORM: Platform = Platform {
    id: "bluebubbles",
    customs: Customs { user_ids: UserIds::PhoneNumbers, ..Customs::USUAL },
    guide: Guide {
        title: "iMessage (BlueBubbles)",
        steps: &[
            "Run the BlueBubbles server on a Mac that is signed in to Messages, and give it a password.",
        ],
        asks: &[
            ("BLUEBUBBLES_SERVER_URL", "The server's address, like http://127.0.0.1:1234"),
            ("BLUEBUBBLES_PASSWORD", "Its password"),
            ("BLUEBUBBLES_WEBHOOK_HOST", "This machine's IP address, unless it is that Mac (optional)"),
        ],
        user_id: "number like +15551234567, or Apple ID",
        sign_in: None,
    },
    extra: &[
        "server_url",
        "password",
        "webhook_host",
        "webhook_port",
        "webhook_path",
        "send_read_receipts",
        "pace_ms",
    ],
    variables: &[
        "BLUEBUBBLES_SERVER_URL",
        "BLUEBUBBLES_PASSWORD",
        "BLUEBUBBLES_WEBHOOK_HOST",
        "BLUEBUBBLES_WEBHOOK_PORT",
        "BLUEBUBBLES_WEBHOOK_PATH",
        "BLUEBUBBLES_SEND_READ_RECEIPTS",
    ],
    address,
    open,
};

/// In case a ring is lost.
const BETWEEN_READINGS: Duration = Duration::from_secs(60);
const PAGE: usize = 200;

struct BlueBubbles {
    api: Api,
    base: Url,
    password: String,
    door: Door,
    read_receipts: bool,
    pace: Duration,
    /// Whether the server has the helper that replies, typing and receipts need.
    has_private_api: OnceCell<bool>,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [("BLUEBUBBLES_SERVER_URL", "server_url"), ("BLUEBUBBLES_PASSWORD", "password")];
    let Some([url, password]) = setting::credentials(setup, names)? else { return Ok(None) };
    let base = Url::parse(&if url.contains("://") { url } else { format!("http://{url}") });
    let (host, port) =
        (("BLUEBUBBLES_WEBHOOK_HOST", "webhook_host"), ("BLUEBUBBLES_WEBHOOK_PORT", "webhook_port"));
    let path = setting::word(setup, "BLUEBUBBLES_WEBHOOK_PATH", "webhook_path");
    let encoded: String = url::form_urlencoded::byte_serialize(password.as_bytes()).collect();
    Ok(Some(Arc::new(BlueBubbles {
        api: Api::new("BlueBubbles", setup.http, &[&password, &encoded]),
        base: base.map_err(|_| "BLUEBUBBLES_SERVER_URL is not like http://127.0.0.1:1234")?,
        password,
        door: Door::read(setup, PLATFORM.id, host, port, 8645)?
            .at(path.as_deref().unwrap_or("bluebubbles-webhook")),
        read_receipts: setting::switch(
            setup,
            Some("BLUEBUBBLES_SEND_READ_RECEIPTS"),
            "send_read_receipts",
            true,
        )?,
        pace: setting::pace(setup, PLATFORM.id)?,
        has_private_api: OnceCell::new(),
    })))
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    match target {
        _ if target.contains(';') => Ok((target.to_owned(), None)),
        _ if target.contains('@') || target.starts_with('+') => Ok((format!("iMessage;-;{target}"), None)),
        _ => Err(format!("`{target}` is no iMessage chat; write a number like +15551234567, or an Apple ID")),
    }
}

#[async_trait]
impl Adapter for BlueBubbles {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Plain,
            limit: Limit::Characters(4000),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 100_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        let about = self.call(self.request(Method::GET, &["server", "info"])?).await?;
        Ok(format!("BlueBubbles {}", text(&about["server_version"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        if let Err(fault) = self.prepare(intake).await {
            return harmless(fault);
        }
        let bell = &Notify::new();
        let ring = |call: Call| async move {
            let is_server = same(call.parameter("password"), &self.password);
            Ok(is_server.then(|| bell.notify_one()).map_or_else(Answer::forged, |()| Answer::text("ok")))
        };
        let ringing = async {
            let fault = self.door.serve(intake, ring).await;
            tracing::warn!("bluebubbles: messages may be a minute late: {fault}");
            intake.connected();
            std::future::pending().await
        };
        harmless(tokio::select! {
            fault = ringing => fault,
            Err(fault) = self.follow(intake, bell) => fault,
        })
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let (chat, key) = (part.to.chat.clone(), part.key.to_owned());
        let sent = match part.files.first() {
            Some(path) => {
                let file = Upload::read(path).await?;
                let form = multipart::Form::new().text("chatGuid", chat).text("tempGuid", key);
                let form = form.text("name", file.name.clone()).part("attachment", file.into_part());
                let request = self.request(Method::POST, &["message", "attachment"])?;
                self.call(request.multipart(form).timeout(TRANSFER_TIMEOUT)).await?
            }
            None => {
                let mut body = json!({ "chatGuid": chat, "tempGuid": key, "message": part.plain });
                if part.reply_to.is_some() && self.has_private_api().await? {
                    (body["method"], body["selectedMessageGuid"]) =
                        ("private-api".into(), json!(part.reply_to));
                }
                self.post(&["message", "text"], &body).await?
            }
        };
        scalar(&sent["guid"]).ok_or_else(|| self.api.unnamed())
    }

    /// The bot shows that it is writing once it has read a message, so the receipt goes with it.
    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        if !self.has_private_api().await? {
            return Ok(());
        }
        if self.read_receipts {
            self.post(&["chat", &chat.chat, "read"], &json!({})).await?;
        }
        self.post(&["chat", &chat.chat, "typing"], &json!({})).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        self.api
            .download(self.request(Method::GET, &["attachment", &attachment.source, "download"])?, limit)
            .await
    }
}

impl BlueBubbles {
    /// Registers the webhook. At the first start, and on a new database, it also skips what is there.
    async fn prepare(&self, intake: &dyn Intake) -> Result<(), Fault> {
        let newest = self.post(&["message", "query"], &json!({ "sort": "DESC", "limit": 1 })).await?;
        let newest = row(&newest[0]);
        if intake.cursor()?.and_then(|cursor| cursor.as_u64()).is_none_or(|cursor| cursor > newest) {
            intake.accept(Vec::new(), Some(newest.into())).await?;
        }
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("password", &self.password)
            .finish();
        let url = format!("{}?{query}", self.door.url());
        let known = self.call(self.request(Method::GET, &["webhook"])?).await?;
        if members(&known).iter().all(|webhook| webhook["url"] != url) {
            self.post(&["webhook"], &json!({ "url": url, "events": ["new-message"] })).await?;
        }
        Ok(())
    }

    async fn follow(&self, intake: &dyn Intake, bell: &Notify) -> Result<Infallible, Fault> {
        loop {
            self.read_history(intake).await?;
            let _ = tokio::time::timeout(BETWEEN_READINGS, bell.notified()).await;
        }
    }

    /// By row, since a message that reaches the Mac late bears its old date.
    async fn read_history(&self, intake: &dyn Intake) -> Result<(), Fault> {
        let known = intake.cursor()?.and_then(|cursor| cursor.as_u64()).unwrap_or_default();
        let since = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(CATCH_UP).as_secs() * 1000;
        let (mut offset, mut newest) = (0, known);
        loop {
            let query = json!({
                "where": [{ "statement": "message.ROWID > :row", "args": { "row": known } }], "after": since,
                "with": ["chats", "attachments"], "sort": "ASC", "offset": offset, "limit": PAGE,
            });
            let page = self.post(&["message", "query"], &query).await?;
            let (page, is_last) = (members(&page), members(&page).len() < PAGE);
            (offset, newest) = (offset + PAGE, page.iter().map(row).fold(newest, u64::max));
            intake.accept(page.iter().filter_map(read).collect(), is_last.then(|| newest.into())).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    async fn has_private_api(&self) -> Result<bool, Fault> {
        let ask = || async {
            let about = self.call(self.request(Method::GET, &["server", "info"])?).await.map_err(harmless)?;
            Ok(about["private_api"] == true && about["helper_connected"] == true)
        };
        self.has_private_api.get_or_try_init(ask).await.copied()
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Fault> {
        let mut url = api::under(&self.base, &[&["api", "v1"], path].concat());
        url.query_pairs_mut().append_pair("password", &self.password);
        self.api.request(method, url)
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<Value, Fault> {
        self.call(with_json(self.request(Method::POST, path)?, body)).await
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let reply = self.api.call(request).await?;
        if reply.status.is_success() {
            return Ok(reply.json["data"].clone());
        }
        let mut fault = self.api.refusal(&reply, text(&reply.json["error"]["message"]));
        if reply.status == StatusCode::UNAUTHORIZED {
            fault.message += "; check BLUEBUBBLES_PASSWORD";
        }
        Err(fault)
    }
}

fn row(message: &Value) -> u64 {
    message["originalROWID"].as_u64().unwrap_or_default()
}

fn read(message: &Value) -> Option<Inbound> {
    let (id, from) = (scalar(&message["guid"])?, scalar(&message["handle"]["address"])?);
    let (chat, is_tapback) = (&message["chats"][0], message["associatedMessageGuid"].is_string());
    let file = |file: &Value| {
        Some(Attachment {
            name: scalar(&file["transferName"])?,
            media_type: scalar(&file["mimeType"]),
            source: scalar(&file["guid"])?,
            voice: message["isAudioMessage"] == true,
        })
    };
    let attachments: Vec<_> = members(&message["attachments"]).iter().filter_map(file).collect();
    let words = text(&message["text"]).replace('\u{fffc}', "").trim().to_owned();
    if message["isFromMe"] != false || is_tapback || words.is_empty() && attachments.is_empty() {
        return None;
    }
    // Anyone can put any number on an SMS.
    let verified = message["handle"]["service"] == "iMessage";
    let mentioned = words.to_lowercase().trim_start_matches('@').starts_with("talaria");
    Some(Inbound {
        key: id.clone(),
        chat: Address { platform: PLATFORM.id.into(), chat: scalar(&chat["guid"])?, thread: None },
        chat_name: scalar(&chat["displayName"]).filter(|name| !name.is_empty()),
        parent: None,
        direct: text(&chat["guid"]).contains(";-;"),
        sender: Sender { name: from.clone(), id: from, verified, roles: Vec::new() },
        body: Body::Message { id, text: words, mentioned, quoted: None, attachments },
        ticket: None,
    })
}
