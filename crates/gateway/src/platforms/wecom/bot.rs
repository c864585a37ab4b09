//! A smart bot (智能机器人), over its long connection.
//!
//! A reply is a stream that answers the message's callback, and is edited by sending it again.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Value, json};
use talaria_net::header::CONTENT_DISPOSITION;
use talaria_net::{Method, RequestBuilder, Url};
use talaria_protocol::text::hex;
use tokio::sync::mpsc;

use super::cipher::{Key, MAX_PADDING};
use super::corp::Corp;
use super::line::{Caller, Line, id_of};
use super::members::Members;
use super::{
    MAX_FILE_BYTES, PRESSED, bot_events, card, defused, is_id, media_kind, note_lost_card, redacted,
};
use crate::adapter::{
    Adapter, Attachment, Body, ChatAndThread, Customs, Fault, FaultKind, GroupList, Guide, Intake, Limit,
    Markup, Opened, Part, Platform, Setup, Traits,
};
use crate::platforms::api::{Upload, harmless};
use crate::platforms::setting;

pub const ID: &str = "wecom";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs { group_list: GroupList::ByPolicy, ..Customs::USUAL },
    guide: Guide {
        title: "WeCom bot",
        steps: &[
            "In WeCom, open Workspace (工作台), Smart Bot (智能机器人), and make one in API mode.",
            "Choose the long connection (长连接), and copy the Bot ID and the secret.",
        ],
        asks: &[("WECOM_BOT_ID", "The Bot ID"), ("WECOM_SECRET", "The bot's secret")],
        // Most bots are told only an open id, which nobody knows beforehand, so the owner pairs.
        user_id: "account, if the bot was made by a super administrator",
        sign_in: None,
    },
    extra: &["bot_id", "secret", "websocket_url", "corp_id", "corp_secret", "base_url", "debug", "pace_ms"],
    variables: &[
        "WECOM_BOT_ID",
        "WECOM_SECRET",
        "WECOM_WEBSOCKET_URL",
        "WECOM_CORP_ID",
        "WECOM_CORP_SECRET",
        "WECOM_DEBUG",
    ],
    address,
    open,
};

const RESPOND: &str = "aibot_respond_msg";
const MAX_TEXT_BYTES: usize = 20_480;
const CHUNK_BYTES: usize = 512 << 10;
const MAX_UNSTORED: usize = 1000;
const FILE_HOSTS: &[&str] = &[".myqcloud.com", ".qq.com", ".qpic.cn"];

static MENTIONS: LazyLock<Regex> = LazyLock::new(|| Regex::new("<(@)").expect("a valid pattern"));
/// The last name counts, which is the one in UTF-8 where there are two.
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i).*filename\*?=(?:utf-8'')?(?:"([^"]+)|([^;]+))"#).expect("a valid pattern")
});

struct Bot {
    line: Line,
    /// An app of the company, to look up open ids with.
    corp: Option<Corp>,
    debug: bool,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some([bot, secret]) =
        setting::credentials(setup, [("WECOM_BOT_ID", "bot_id"), ("WECOM_SECRET", "secret")])?
    else {
        return Ok(None);
    };
    let usual = || Url::parse("wss://openws.work.weixin.qq.com").map_err(|error| error.to_string());
    let mut url = setting::url(setup, "WECOM_WEBSOCKET_URL", "websocket_url")?.map_or_else(usual, Ok)?;
    let scheme = url.scheme().replace("http", "ws");
    url.set_scheme(&scheme).map_err(|()| "WECOM_WEBSOCKET_URL must start with wss://")?;
    let app =
        setting::credentials(setup, [("WECOM_CORP_ID", "corp_id"), ("WECOM_CORP_SECRET", "corp_secret")])?;
    Ok(Some(Arc::new(Bot {
        line: Line::new(setup, url, bot, secret),
        corp: app.map(|[id, secret]| Corp::new(setup, ID, id, secret)).transpose()?,
        debug: setting::switch(setup, Some("WECOM_DEBUG"), "debug", false)?,
        pace: super::pace(setup, ID)?,
    })))
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    match is_id(target.trim()) {
        true => Ok((target.trim().into(), None)),
        false => {
            Err(format!("`{target}` is no chat of WeCom; write a member's account or a group's id (wr…)"))
        }
    }
}

#[async_trait]
impl Adapter for Bot {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            limit: Limit::Bytes(MAX_TEXT_BYTES - 480),
            edits: true,
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: MAX_FILE_BYTES,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        if let Some(corp) = &self.corp {
            corp.sign_in().await?;
        }
        if self.line.is_in_use() {
            return Ok(format!("bot {}, which the gateway is connected as", self.line.bot));
        }
        self.line.caller().await.map(|_| format!("bot {}", self.line.bot))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let (connection, caller) = match self.line.pick_up().await {
            Ok(picked_up) => picked_up,
            Err(fault) => return fault,
        };
        intake.connected();
        let members = Members::new(intake, self.corp.is_some());
        let (heard, mut unstored) = mpsc::channel(MAX_UNSTORED);
        // WeCom repeats nothing, so what has been heard is stored even once the connection has failed.
        let carrying = connection.carry(move |callback| {
            if heard.try_send(callback).is_err() {
                tracing::error!("{ID}: a message is lost, as {MAX_UNSTORED} wait to be stored");
            }
        });
        let storing = async {
            while let Some(callback) = unstored.recv().await {
                // WeCom never offers it again.
                while let Err(fault) = self.store(&members, &caller, &callback).await {
                    tracing::error!("{ID}: {fault}; trying again");
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            }
        };
        let look_up = |id: String, _| async move {
            let Some(corp) = &self.corp else { return Ok(None) };
            corp.user_id(&id, None).await
        };
        tokio::select! {
            (ended, ()) = async { tokio::join!(carrying, storing) } => {
                ended.err().unwrap_or_else(|| Fault::new(FaultKind::Passing, "the connection was given up"))
            }
            Err(fault) = members.resolve(look_up) => fault,
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let caller = self.line.caller().await?;
        if let Some(path) = part.files.first() {
            let message = upload(&caller, &Upload::read(path).await?).await.map_err(harmless)?;
            return deliver(&caller, part, message.clone(), message).await.map(|_| part.key.to_owned());
        }
        let markdown = json!({ "msgtype": "markdown", "markdown": { "content": written(part) } });
        let answered = deliver(&caller, part, stream(part.key, part), markdown).await?;
        if let Some(card) = card(part) {
            note_lost_card(deliver(&caller, part, card.clone(), card).await);
        }
        Ok(match answered.filter(|_| part.unfinished) {
            Some(request) => format!("{} {request}", part.key),
            None => part.key.to_owned(),
        })
    }

    /// A stream that has expired is refused, and so its reply is sent anew.
    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let finished = || Fault::new(FaultKind::Refused, "WeCom cannot edit a finished message");
        let (id, request) = message.split_once(' ').ok_or_else(finished)?;
        self.line.caller().await?.call(RESPOND, Some(request), stream(id, part)).await.map(drop)
    }

    async fn name_of(&self, attachment: &Attachment) -> Option<String> {
        let response = self.fetch(attachment).ok()?.0.send().await.ok()?;
        let header = String::from_utf8_lossy(response.headers().get(CONTENT_DISPOSITION)?.as_bytes());
        let (_, [name]) = FILE_NAME.captures(&header)?.extract();
        Some(percent_decode_str(name.trim()).decode_utf8_lossy().into_owned())
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let (request, key) = self.fetch(attachment)?;
        let bytes = self.line.api.download(request, limit.saturating_add(MAX_PADDING)).await?;
        let bytes =
            if key.is_empty() { Some(bytes) } else { Key::read(key).and_then(|key| key.decrypt(bytes)) };
        match bytes {
            Some(bytes) if bytes.len() <= limit => Ok(bytes),
            Some(_) => Err(Fault::new(FaultKind::Refused, format!("the file is larger than {limit} bytes"))),
            None => Err(Fault::new(FaultKind::Refused, "the file cannot be decrypted; send it again")),
        }
    }
}

impl Bot {
    async fn store(&self, members: &Members<'_>, caller: &Caller, callback: &Value) -> Result<(), Fault> {
        if self.debug {
            tracing::info!("{ID}: {}", redacted(callback));
        }
        let Some(inbound) = bot_events::read(callback) else { return Ok(()) };
        if let Body::Press { message, .. } = &inbound.body {
            // Only for whoever pressed, since that may not be someone who can answer.
            let update = json!({
                "response_type": "update_template_card", "userids": [inbound.sender.id],
                "template_card": {
                    "card_type": "text_notice", "task_id": message, "main_title": { "title": PRESSED },
                    "card_action": { "type": 1, "url": "https://work.weixin.qq.com" },
                },
            });
            let _ = caller.post("aibot_respond_update_msg", Some(id_of(callback)), update).await;
        }
        members.take(inbound).await
    }

    /// The request for a file, and its key.
    fn fetch<'a>(&self, attachment: &'a Attachment) -> Result<(RequestBuilder, &'a str), Fault> {
        let (key, url) = attachment.source.split_once(' ').unwrap_or_default();
        let (api, mut own) = (&self.line.api, self.line.url.clone());
        let _ = own.set_scheme(&self.line.url.scheme().replace("ws", "http"));
        Ok((api.request(Method::GET, api.file_url(url, &own, FILE_HOSTS)?)?, key))
    }
}

/// Sends `answer` to a callback, or `unprompted` to the chat: first the one that the part is, and then the
/// other if that is refused. Returns the callback's id if it was answered.
async fn deliver<'a>(
    caller: &Caller,
    part: &Part<'a>,
    answer: Value,
    mut unprompted: Value,
) -> Result<Option<&'a str>, Fault> {
    unprompted["chatid"] = part.to.chat.as_str().into();
    if let Some(is_direct) = part.ticket["direct"].as_bool() {
        unprompted["chat_type"] = if is_direct { 1 } else { 2 }.into();
    }
    let request = part.reply_to.or(part.ticket["req_id"].as_str());
    let answer = request.map(|request| (RESPOND, Some(request), answer));
    // An unprompted message cannot be edited.
    let unprompted = (!part.unfinished).then_some(("aibot_send_msg", None, unprompted));
    let ways = if part.reply_to.is_some() { [answer, unprompted] } else { [unprompted, answer] };
    let mut refusal = Fault::new(FaultKind::Refused, "only an answer to a message can be streamed");
    for (command, request, body) in ways.into_iter().flatten() {
        match caller.call(command, request, body).await {
            Err(fault) if fault.kind == FaultKind::Refused => refusal = fault,
            outcome => return outcome.map(|_| request),
        }
    }
    Err(refusal)
}

/// Returns the message that shows the file.
async fn upload(caller: &Caller, file: &Upload) -> Result<Value, Fault> {
    let (kind, chunks) = (media_kind(file)?, file.bytes.chunks(CHUNK_BYTES));
    let plan = json!({
        "type": kind, "filename": file.name, "total_size": file.bytes.len(), "total_chunks": chunks.len(),
        "md5": hex(&Md5::digest(&file.bytes)),
    });
    let id = &caller.call("aibot_upload_media_init", None, plan).await?["upload_id"].clone();
    for (index, chunk) in chunks.enumerate() {
        let body =
            json!({ "upload_id": id, "chunk_index": index, "base64_data": BASE64_STANDARD.encode(chunk) });
        caller.call("aibot_upload_media_chunk", None, body).await?;
    }
    let kept = caller.call("aibot_upload_media_finish", None, json!({ "upload_id": id })).await?;
    Ok(json!({ "msgtype": kind, kind: { "media_id": kept["media_id"] } }))
}

fn stream(id: &str, part: &Part<'_>) -> Value {
    json!({ "msgtype": "stream", "stream": { "id": id, "content": written(part), "finish": !part.unfinished } })
}

/// The part's text, in which nothing notifies anyone.
fn written(part: &Part<'_>) -> String {
    defused(part.text.unwrap_or(part.plain), &MENTIONS, MAX_TEXT_BYTES)
}
