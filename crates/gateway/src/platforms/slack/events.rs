//! Reads Slack's messages, presses and slash commands.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::Slack;
use crate::adapter::{Attachment, Body, FaultKind, Inbound, Sender};
use crate::platforms::api::{members, scalar, text};
use crate::platforms::menu::as_command;

/// Slack wants an acknowledgement within three seconds, which a name must not hold up.
const NAME_WITHIN: Duration = Duration::from_millis(1500);
const MAX_NAMES: usize = 2000;
/// Commands whose first word is the real one, since Slack keeps names such as `/status` for itself.
const UMBRELLAS: &[&str] = &["/talaria", "/hermes"];

pub struct Reader<'a> {
    slack: &'a Slack,
    bot: String,
    /// Of users and channels, by id.
    names: Mutex<HashMap<String, Option<String>>>,
}

impl<'a> Reader<'a> {
    pub fn new(slack: &'a Slack, bot: &str) -> Self {
        Self { slack, bot: bot.into(), names: Mutex::default() }
    }

    /// `None` for what a person did not do.
    pub async fn envelope(&self, kind: &str, payload: &Value) -> Option<Inbound> {
        match (kind, text(&payload["type"]), text(&payload["event"]["type"])) {
            ("events_api", _, "message" | "app_mention") => {
                self.message(payload["event"]["channel"].as_str()?, &payload["event"]).await
            }
            ("interactive", "block_actions", _) => {
                let (action, message) = (&payload["actions"][0], &payload["message"]);
                let body = Body::Press { message: scalar(&message["ts"])?, data: scalar(&action["value"])? };
                let (channel, user) = (payload["channel"]["id"].as_str()?, payload["user"]["id"].as_str()?);
                let key = format!("press:{channel}:{user}:{}", action["action_ts"].as_str()?);
                let thread = scalar(&message["thread_ts"]).filter(|thread| message["ts"] != *thread);
                Some(self.arrival(key, channel, thread, user, body).await)
            }
            ("slash_commands", ..) => {
                let (command, rest) = (payload["command"].as_str()?, readable(text(&payload["text"])));
                let line = match (UMBRELLAS.contains(&command), rest.trim()) {
                    (true, "") => "/help".into(),
                    (true, rest) => format!("/{}", rest.trim_start_matches('/')),
                    (false, rest) => format!("{command} {rest}").trim_end().into(),
                };
                let id = scalar(&payload["trigger_id"])?;
                let key = format!("command:{id}");
                let body =
                    Body::Message { id, text: line, mentioned: true, quoted: None, attachments: Vec::new() };
                Some(
                    self.arrival(
                        key,
                        payload["channel_id"].as_str()?,
                        None,
                        payload["user_id"].as_str()?,
                        body,
                    )
                    .await,
                )
            }
            _ => None,
        }
    }

    pub async fn message(&self, channel: &str, message: &Value) -> Option<Inbound> {
        let (ts, user) = (scalar(&message["ts"])?, message["user"].as_str()?);
        let is_written =
            matches!(text(&message["subtype"]), "" | "file_share" | "thread_broadcast" | "me_message");
        if !is_written || !message["bot_id"].is_null() || user == self.bot || user == "USLACKBOT" {
            return None;
        }
        let written = text(&message["text"]);
        let own = written.replace(&format!("<@{}>", self.bot), "");
        let mentioned = own.len() != written.len() || message["parent_user_id"] == self.bot;
        let own = as_command(readable(&own).trim());
        let shared = members(&message["attachments"]).iter().filter(|other| other["is_share"] == true);
        let quoted =
            shared.map(|other| readable(text(&other["text"]))).reduce(|all, next| all + "\n\n" + &next);
        let attachments =
            members(&message["files"]).iter().filter_map(|file| attachment(file, &message["user"])).collect();
        // In a history, a message that has had replies names itself as their thread.
        let within = scalar(&message["thread_ts"]).filter(|thread| *thread != ts);
        let starts_one = self.slack.reply_in_thread && !is_direct(channel) && !own.starts_with('/');
        let thread = within.or_else(|| starts_one.then(|| ts.clone()));
        // A mention comes twice, as `message` and as `app_mention`, and this is what the two share.
        let key = format!("{channel}:{ts}");
        let body = Body::Message { id: ts, text: own, mentioned, quoted, attachments };
        Some(self.arrival(key, channel, thread, user, body).await)
    }

    async fn arrival(
        &self,
        key: String,
        channel: &str,
        thread: Option<String>,
        user: &str,
        body: Body,
    ) -> Inbound {
        let (name, chat_name) = tokio::join!(
            self.name("users.info", "user", user),
            self.name("conversations.info", "channel", channel)
        );
        Inbound {
            ticket: None,
            key,
            chat: Address { platform: "slack".into(), chat: channel.into(), thread },
            chat_name,
            parent: None,
            direct: is_direct(channel),
            sender: Sender {
                id: user.into(),
                name: name.unwrap_or(user.into()),
                verified: true,
                roles: Vec::new(),
            },
            body,
        }
    }

    async fn name(&self, method: &str, kind: &str, id: &str) -> Option<String> {
        let names = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = names().get(id) {
            return known.clone();
        }
        let params = json!({ kind: id });
        let name = match tokio::time::timeout(NAME_WITHIN, self.slack.web.call(method, &params)).await.ok()? {
            Ok(found) => scalar(&found[kind]["real_name"]).or_else(|| scalar(&found[kind]["name"])),
            Err(fault) if fault.kind == FaultKind::Refused => None,
            Err(_) => return None,
        };
        let mut names = names();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(id.into(), name.clone());
        name
    }
}

fn is_direct(channel: &str) -> bool {
    channel.starts_with('D')
}

fn attachment(file: &Value, sender: &Value) -> Option<Attachment> {
    Some(Attachment {
        name: file["name"].as_str().unwrap_or("file").into(),
        media_type: scalar(&file["mimetype"]),
        source: scalar(&file["url_private_download"]).or_else(|| scalar(&file["url_private"]))?,
        voice: file["subtype"] == "slack_audio" && file["user"] == *sender,
    })
}

/// A message as it was typed, without Slack's `<target|label>` and escapes.
fn readable(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (link, rest) = piece.split_once('>').unwrap_or((piece, ""));
        typed += &match link.split_once('|').unwrap_or((link, "")) {
            (target, "") => target.strip_prefix('!').map_or(target.into(), |group| format!("@{group}")),
            (target, label) if target.starts_with(['#', '@']) => format!("{}{label}", &target[..1]),
            (target, label) if target.starts_with('!') || was_typed(target, label) => label.into(),
            (target, label) => format!("{label} ({target})"),
        };
        typed += rest;
    }
    typed.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Whether Slack made the link itself, by putting a scheme before what was typed.
fn was_typed(target: &str, label: &str) -> bool {
    matches!(target.strip_suffix(label), Some("" | "http://" | "https://" | "mailto:" | "tel:"))
}
