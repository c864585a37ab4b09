//! Matrix, through the client-server API, as an ordinary user. Encrypted rooms cannot be read.

mod client;
mod event;
mod sync;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::{Method, Url};
use talaria_protocol::Address;

use super::api::{Api, TRANSFER_TIMEOUT, Upload, harmless, text};
use super::setting;
use super::voice_note::VoiceNote;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use client::{Client, Credentials};

/// Marks an `m.audio` as a voice message (MSC3245).
const VOICE: &str = "org.matrix.msc3245.voice";

pub const PLATFORM: Platform = Platform {
    id: "matrix",
    customs: Customs::USUAL,
    guide: Guide {
        title: "Matrix",
        steps: &[
            "Register an account for the bot.",
            "Once the gateway runs, invite it to a room that is not encrypted.",
        ],
        asks: &[
            ("MATRIX_HOMESERVER", "The homeserver, like https://matrix.example.org"),
            ("MATRIX_USER_ID", "The bot's id, like @talaria:example.org"),
            ("MATRIX_PASSWORD", "Its password"),
        ],
        user_id: "id, like @ann:example.org",
        sign_in: None,
    },
    extra: &["homeserver", "user_id", "password", "device_id", "auto_thread", "max_message_length"],
    variables: &[
        "MATRIX_HOMESERVER",
        "MATRIX_ACCESS_TOKEN",
        "MATRIX_USER_ID",
        "MATRIX_PASSWORD",
        "MATRIX_DEVICE_ID",
        "MATRIX_AUTO_THREAD",
        "MATRIX_MAX_MESSAGE_LENGTH",
    ],
    address,
    open,
};

/// An event holds 64 KiB: the text twice, plain and as HTML, and JSON's escapes can double each.
const MAX_TEXT_BYTES: usize = 14_000;
/// What a client that knows no edits shows of one.
const EDIT_FALLBACK_CHARS: usize = 200;

struct Matrix {
    client: Client,
    auto_thread: bool,
    limit: usize,
}

fn open(setup: &Setup<'_>) -> Opened {
    let token = (setup.variable)("MATRIX_ACCESS_TOKEN").or(setup.token.map(str::to_owned));
    let credentials = match (token, setting::exact(setup, "MATRIX_PASSWORD", "password")) {
        (None, None) => return Ok(None),
        (Some(token), _) => Credentials::Token(setting::token(&token, "MATRIX_ACCESS_TOKEN")?),
        (None, Some(password)) => Credentials::Password {
            user: setting::word(setup, "MATRIX_USER_ID", "user_id")
                .ok_or("MATRIX_PASSWORD needs MATRIX_USER_ID; set it like @talaria:example.org")?,
            password,
            // The server knows a repeated send only from the same device.
            device: setting::word(setup, "MATRIX_DEVICE_ID", "device_id").unwrap_or("TALARIA".to_owned()),
        },
    };
    let server = setting::word(setup, "MATRIX_HOMESERVER", "homeserver")
        .map(|server| if server.contains("://") { server } else { format!("https://{server}") })
        .and_then(|server| Url::parse(&server).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("MATRIX_HOMESERVER is not a web address; set it like https://matrix.example.org")?;
    let limit = setting::number(setup, "MATRIX_MAX_MESSAGE_LENGTH", "max_message_length", 500..=65_535)?;
    Ok(Some(Arc::new(Matrix {
        client: Client::new(Api::new("Matrix", setup.http, &[credentials.secret()]), server, credentials),
        auto_thread: setting::switch(setup, Some("MATRIX_AUTO_THREAD"), "auto_thread", true)?,
        limit: limit.unwrap_or(MAX_TEXT_BYTES).min(MAX_TEXT_BYTES),
    })))
}

/// A room's id holds colons of its own, but only a thread's starts with `$`.
fn address(target: &str) -> Result<(String, Option<String>), String> {
    let (room, thread) = match target.split_once(":$") {
        Some((room, thread)) => (room, Some(format!("${thread}"))),
        None => (target, None),
    };
    let named = room.len() > 1 && (room.starts_with('!') || room.starts_with('#') && room.contains(':'));
    match named && !target.contains(char::is_whitespace) {
        true => Ok((room.to_owned(), thread)),
        false => {
            Err(format!("`{target}` is no Matrix room; write it like !abc:example.org or #news:example.org"))
        }
    }
}

#[async_trait]
impl Adapter for Matrix {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Html,
            limit: Limit::Bytes(self.limit),
            edits: true,
            buttons: false,
            idempotent_for: Some(Duration::from_secs(30 * 60)),
            pace: Duration::from_secs(1),
            max_file_bytes: 50 << 20,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.client.user().await
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = sync::listen(self, intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let room = self.room(part.to).await?;
        let mut content = match part.files.first() {
            Some(path) => self.upload(path, part).await?,
            None => written(part),
        };
        if let Some(relation) = relation(part) {
            content["m.relates_to"] = relation;
        }
        self.client.put_message(&room, part.key, content).await
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let content = json!({
            "msgtype": "m.text",
            "body": format!("* {}", part.plain.chars().take(EDIT_FALLBACK_CHARS).collect::<String>()),
            "m.mentions": {},
            "m.new_content": written(part),
            "m.relates_to": { "rel_type": "m.replace", "event_id": message },
        });
        // Under a key that was used before, the server would drop the new text.
        let key = format!("edit{:x}", fastrand::u128(..));
        self.client.put_message(&self.room(part.to).await?, &key, content).await.map(drop)
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let (room, me) = (self.room(chat).await?, self.client.user().await?);
        let body = json!({ "typing": true, "timeout": 8000 });
        self.client.write(Method::PUT, &["rooms", &room, "typing", &me], &body).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let Some((server, id)) = event::media(&attachment.source) else {
            return Err(Fault::new(
                FaultKind::Refused,
                "the file is not in Matrix's media store; send it again",
            ));
        };
        self.client.download(server, id, limit).await
    }
}

impl Matrix {
    async fn room(&self, to: &Address) -> Result<String, Fault> {
        if !to.chat.starts_with('#') {
            return Ok(to.chat.clone());
        }
        Ok(text(&self.client.get(&["directory", "room", &to.chat], &[]).await?["room_id"]).to_owned())
    }

    /// The content of a message that shows the file, with any text as its caption.
    async fn upload(&self, path: &Path, part: &Part<'_>) -> Result<Value, Fault> {
        let Upload { name, media_type, bytes } = Upload::read(path).await?;
        let mut url = self.client.url(&["media", "v3", "upload"]);
        url.query_pairs_mut().append_pair("filename", &name);
        let stored = self.client.call(Method::POST, url, |request| {
            request.header(CONTENT_TYPE, &media_type).body(bytes.clone()).timeout(TRANSFER_TIMEOUT)
        });
        let stored = stored.await.map_err(harmless)?;
        let mut content =
            if part.plain.is_empty() { json!({ "body": name, "m.mentions": {} }) } else { written(part) };
        content["msgtype"] = match media_type.split('/').next() {
            Some(kind @ ("image" | "audio" | "video")) => format!("m.{kind}").into(),
            _ => "m.file".into(),
        };
        content["filename"] = name.into();
        content["url"] = stored["content_uri"].clone();
        content["info"] = json!({ "mimetype": media_type, "size": bytes.len() });
        if let Some(VoiceNote { length, waveform }) = VoiceNote::of(&bytes) {
            // Its bars go up to 1024.
            let waveform: Vec<u16> = waveform.into_iter().map(|bar| u16::from(bar) * 4).collect();
            let duration = length.as_millis() as u64;
            (content["msgtype"], content[VOICE]) = ("m.audio".into(), json!({}));
            content["info"]["duration"] = duration.into();
            content["org.matrix.msc1767.audio"] = json!({ "duration": duration, "waveform": waveform });
        }
        Ok(content)
    }
}

/// With `m.mentions` empty, nothing in the text pings anyone, not even `@room`.
fn written(part: &Part<'_>) -> Value {
    let mut content = json!({ "msgtype": "m.text", "body": part.plain, "m.mentions": {} });
    if let Some(html) = part.text {
        content["format"] = "org.matrix.custom.html".into();
        content["formatted_body"] = html.into();
    }
    content
}

fn relation(part: &Part<'_>) -> Option<Value> {
    match (part.to.thread.as_deref(), part.reply_to) {
        (Some(root), answered) => Some(json!({
            "rel_type": "m.thread",
            "event_id": root,
            "is_falling_back": answered.is_none_or(|answered| answered == root),
            "m.in_reply_to": { "event_id": answered.unwrap_or(root) },
        })),
        (None, Some(answered)) => Some(json!({ "m.in_reply_to": { "event_id": answered } })),
        (None, None) => None,
    }
}
