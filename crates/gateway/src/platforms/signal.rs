//! Signal, through the HTTP daemon of signal-cli.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use serde_json::{Value, json};
use talaria_net::{Method, Url, server_events};
use talaria_protocol::Address;

use super::api::{self, Api, TRANSFER_TIMEOUT, Upload, harmless, members, scalar, text, under, with_json};
use super::{aliases, setting};
use crate::adapter::{
    Adapter, Attachment, Body, ChatAndThread, Customs, Fault, FaultKind, GroupList, Guide, Inbound, Intake,
    Limit, Markup, Opened, Part, Platform, Setup, Traits, UserIds,
};
use crate::settings::phone_digits;

pub const PLATFORM: Platform = Platform {
    id: "signal",
    customs: Customs {
        user_ids: UserIds::PhoneNumbers,
        group_list: GroupList::Groups(GROUP),
        ..Customs::USUAL
    },
    guide: Guide {
        title: "Signal",
        steps: &[
            "Register a number with signal-cli, or link it to your phone with `signal-cli link`.",
            "Keep `signal-cli daemon --http 127.0.0.1:8080 --receive-mode on-connection` running.",
        ],
        asks: &[
            ("SIGNAL_HTTP_URL", "The daemon's address, like http://127.0.0.1:8080"),
            ("SIGNAL_ACCOUNT", "The account's number, like +15551234567"),
        ],
        user_id: "number, like +15551234567",
        sign_in: None,
    },
    extra: &["http_url", "account", "pace_ms"],
    variables: &["SIGNAL_HTTP_URL", "SIGNAL_ACCOUNT"],
    address,
    open,
};

const GROUP: &str = "group:";
/// Stands in the text for each person who is mentioned.
const MENTION: char = '\u{fffc}';
const BETWEEN_CHECKS: Duration = Duration::from_secs(60);
const SENT_KEPT: usize = 64;

struct Signal {
    api: Api,
    base: Url,
    account: String,
    pace: Duration,
    /// The timestamps of the newest sends, by which an echo is told from a note to self.
    sent: Mutex<VecDeque<Value>>,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [("SIGNAL_HTTP_URL", "http_url"), ("SIGNAL_ACCOUNT", "account")];
    let Some([url, account]) = setting::credentials(setup, names)? else { return Ok(None) };
    let base = Url::parse(&if url.contains("://") { url } else { format!("http://{url}") });
    Ok(Some(Arc::new(Signal {
        api: Api::new("signal-cli", setup.http, &[]),
        base: base.map_err(|_| "SIGNAL_HTTP_URL is not like http://127.0.0.1:8080")?,
        account: number(&account).ok_or("SIGNAL_ACCOUNT is no phone number; write it like +15551234567")?,
        pace: setting::pace(setup, "signal")?,
        sent: Mutex::default(),
    })))
}

/// YAML takes the plus off a number that is not quoted.
fn number(written: &str) -> Option<String> {
    phone_digits(written).map(|digits| format!("+{digits}"))
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    let is_id = target.len() == 36 && target.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_group = target.strip_prefix(GROUP).is_some_and(|id| !id.is_empty());
    let chat = (is_id || is_group).then(|| target.to_owned()).or_else(|| number(target));
    chat.map(|chat| (chat, None))
        .ok_or_else(|| format!("`{target}` is no Signal chat; write a number like +15551234567, or group:ID"))
}

#[async_trait]
impl Adapter for Signal {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Plain,
            // More would travel as an attachment.
            limit: Limit::Bytes(2000),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: self.pace,
            // In Base64, that is the longest string that signal-cli's parser takes.
            max_file_bytes: 14_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.call("listGroups", json!({})).await.map(|_| self.account.clone())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        harmless(tokio::select! {
            Err(fault) = self.receive(intake) => fault,
            fault = self.watch() => fault,
        })
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut params = place(part.to);
        params["message"] = part.plain.into();
        if let Some((timestamp, author)) = part.reply_to.and_then(|id| id.split_once(' ')) {
            (params["quoteTimestamp"], params["quoteAuthor"]) =
                (json!(timestamp.parse::<u64>().ok()), author.into());
        }
        if let Some(path) = part.files.first() {
            let Upload { name, media_type, bytes } = Upload::read(path).await?;
            let (name, content) = (name.replace([';', ',', '%', '+'], "_"), BASE64_STANDARD.encode(bytes));
            params["attachments"] = json!([format!("data:{media_type};filename={name};base64,{content}")]);
        }
        let timestamp = self.call("send", params).await?["timestamp"].clone();
        let id = scalar(&timestamp).ok_or_else(|| self.api.unnamed())?;
        self.sent().push_front(timestamp);
        self.sent().truncate(SENT_KEPT);
        Ok(format!("{id} {}", self.account))
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        self.call("sendTyping", place(chat)).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let answer =
            self.call("getAttachment", json!({ "id": attachment.source })).await.map_err(harmless)?;
        let bytes = BASE64_STANDARD.decode(text(&answer["data"])).ok().filter(|bytes| bytes.len() <= limit);
        bytes.ok_or_else(|| Fault::new(FaultKind::Refused, format!("the file is larger than {limit} bytes")))
    }
}

impl Signal {
    async fn receive(&self, intake: &dyn Intake) -> Result<Infallible, Fault> {
        self.check().await?;
        let mut url = under(&self.base, &["api", "v1", "events"]);
        url.query_pairs_mut().append_pair("account", &self.account);
        let response = self.api.stream_request(url)?.header("accept", "text/event-stream").send().await;
        let response = response.and_then(|response| response.error_for_status());
        let response = response.map_err(|error| self.api.lost(&error.into()))?;
        let mut events = std::pin::pin!(server_events(response, usize::MAX));
        intake.connected();
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| self.api.lost(&error))?;
            let event: Value = serde_json::from_str(&event.data).unwrap_or_default();
            let Some(arrival) = self.read(&event["envelope"], intake) else { continue };
            intake.keep(vec![arrival]).await;
        }
        Err(Fault::new(FaultKind::Passing, "signal-cli closed the connection"))
    }

    /// A stream that has died in silence looks like one with no news.
    async fn watch(&self) -> Fault {
        loop {
            tokio::time::sleep(BETWEEN_CHECKS).await;
            if let Err(fault) = self.call("version", json!({})).await {
                return fault;
            }
        }
    }

    fn read(&self, envelope: &Value, intake: &dyn Intake) -> Option<Inbound> {
        let from = envelope["sourceNumber"].as_str().or(envelope["sourceUuid"].as_str())?;
        let synced = &envelope["syncMessage"]["sentMessage"];
        let is_note_to_self = synced["destinationNumber"] == self.account.as_str()
            && !self.sent().contains(&synced["timestamp"]);
        let message = match from == self.account {
            true => Some(synced).filter(|_| is_note_to_self)?,
            false => &envelope["dataMessage"],
        };
        let id = format!("{} {from}", message["timestamp"].as_u64()?);
        let (words, attachments) = (self.words(message), attachments(message));
        if words.is_empty() && attachments.is_empty() {
            return None;
        }
        let (group, quote) = (message["groupInfo"]["groupId"].as_str(), &message["quote"]);
        let is_bot = |number: &Value| *number == self.account.as_str();
        let is_named = members(&message["mentions"]).iter().any(|mention| is_bot(&mention["number"]));
        let chat = group.map_or_else(|| from.to_owned(), |group| format!("{GROUP}{group}"));
        Some(Inbound {
            key: id.clone(),
            chat: Address { platform: PLATFORM.id.into(), chat, thread: None },
            chat_name: scalar(&message["groupInfo"]["groupName"]),
            parent: None,
            direct: group.is_none(),
            sender: aliases::sender(
                intake,
                &[from, text(&envelope["sourceUuid"])],
                envelope["sourceName"].as_str(),
            )?,
            body: Body::Message {
                id,
                text: words,
                mentioned: is_named || is_bot(&quote["authorNumber"]),
                quoted: scalar(&quote["text"]),
                attachments,
            },
            ticket: None,
        })
    }

    /// With names for the mentions, and without the bot's.
    fn words(&self, message: &Value) -> String {
        let mut mentions: Vec<&Value> = members(&message["mentions"]).iter().collect();
        mentions.sort_by_key(|mention| mention["start"].as_u64());
        let mut names =
            mentions.into_iter().map(|mention| match mention["number"] == self.account.as_str() {
                true => String::new(),
                false => format!("@{}", text(&mention["name"])),
            });
        let mut pieces = text(&message["message"]).split(MENTION);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |words, piece| words + &names.next().unwrap_or_default() + piece).trim().to_owned()
    }

    async fn call(&self, method: &str, mut params: Value) -> Result<Value, Fault> {
        params["account"] = self.account.as_str().into();
        let body = json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params });
        let mut request = self.api.request(Method::POST, under(&self.base, &["api", "v1", "rpc"]))?;
        if method == "send" {
            request = request.timeout(TRANSFER_TIMEOUT);
        }
        let reply = self.api.call(with_json(request, &body)).await?;
        let (error, said) = (&reply.json["error"], text(&reply.json["error"]["message"]));
        let (kind, cure) = match error["code"].as_i64() {
            None if reply.status.is_success() => return Ok(reply.json["result"].clone()),
            None => return Err(self.api.refusal(&reply, "")),
            Some(-5) => {
                let results = members(&error["data"]["response"]["results"]).iter();
                let waits = results.filter_map(|result| result["retryAfterSeconds"].as_f64());
                (FaultKind::Limited(api::wait(waits.reduce(f64::max))), "")
            }
            Some(-32602) if said.contains("account") => (FaultKind::Unusable, "; check SIGNAL_ACCOUNT"),
            Some(-3 | -32603) => (FaultKind::InDoubt, ""),
            Some(_) => (FaultKind::Refused, ""),
        };
        Err(Fault::new(kind, format!("signal-cli answered: {said}{cure}")))
    }

    fn sent(&self) -> MutexGuard<'_, VecDeque<Value>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn place(to: &Address) -> Value {
    to.chat
        .strip_prefix(GROUP)
        .map_or_else(|| json!({ "recipient": [to.chat] }), |id| json!({ "groupId": id }))
}

fn attachments(message: &Value) -> Vec<Attachment> {
    let read = |file: &Value| {
        let source = scalar(&file["id"])?;
        let (name, media_type) = (scalar(&file["filename"]), scalar(&file["contentType"]));
        // A recording is the one sound that comes without a name.
        let voice = name.is_none() && text(&file["contentType"]).starts_with("audio/");
        Some(Attachment { name: name.unwrap_or_else(|| source.clone()), media_type, source, voice })
    };
    members(&message["attachments"]).iter().filter_map(read).collect()
}
