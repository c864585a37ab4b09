//! Reads Discord's messages and interactions.

use std::collections::HashMap;

use serde_json::Value;
use talaria_protocol::Address;

use super::Discord;
use crate::adapter::{Attachment, Body, Fault, Inbound, Sender};
use crate::platforms::api::{described, members, scalar, text};

const MAX_KNOWN_CHANNELS: usize = 500;

pub struct Reader<'a> {
    discord: &'a Discord,
    bot: String,
    channels: HashMap<String, Channel>,
}

#[derive(Clone)]
struct Channel {
    address: Address,
    name: Option<String>,
    server: Option<String>,
    direct: bool,
    takes_threads: bool,
}

impl<'a> Reader<'a> {
    pub fn new(discord: &'a Discord, bot: String) -> Self {
        Self { discord, bot, channels: HashMap::new() }
    }

    /// `None` for what a person did not write.
    pub async fn message(&mut self, message: &Value) -> Result<Option<Inbound>, Fault> {
        let (id, author) = (text(&message["id"]).to_owned(), &message["author"]);
        // Only plain messages (0) and replies (19); the rest tell of pins, arrivals and the like.
        let is_written = matches!(message["type"].as_u64(), Some(0 | 19));
        if !is_written || author["bot"] == true || message.get("webhook_id").is_some() {
            return Ok(None);
        }
        let Some(mut channel) = self.channel(text(&message["channel_id"])).await? else { return Ok(None) };
        let content = text(&message["content"]);
        let own = content.replace(&format!("<@{}>", self.bot), "").replace(&format!("<@!{}>", self.bot), "");
        let (named, own) = (own.len() != content.len(), own.trim().to_owned());
        let replied = &message["referenced_message"];
        let to_bot = replied["author"]["id"] == self.bot;
        let other = message["message_snapshots"][0].get("message").unwrap_or(replied);
        let (mut attachments, theirs) = (files(message), files(other));
        let quoted =
            Some(described(text(&other["content"]).into(), &theirs)).filter(|quoted| !quoted.is_empty());
        attachments.extend(theirs.into_iter().filter(|_| !to_bot).map(Attachment::second_hand));
        if content.is_empty() && attachments.is_empty() && quoted.is_none() {
            return Ok(None);
        }
        if named && channel.takes_threads && !to_bot && !own.starts_with('/') {
            channel.address.thread = Some(id.clone());
        }
        let mentioned = named || to_bot;
        // A history's messages come without their authors' roles.
        let member = match (&channel.server, message.get("member")) {
            (Some(server), None) if mentioned => {
                self.discord.rest.look_up(&["guilds", server, "members", text(&author["id"])], &[]).await?
            }
            (_, member) => member.cloned(),
        };
        let body = Body::Message { id: id.clone(), text: own, mentioned, quoted, attachments };
        Ok(channel.arrival(id, author, &member.unwrap_or_default(), body))
    }

    /// A registered command (2) or a press (3).
    pub async fn interaction(&mut self, event: &Value) -> Result<Option<Inbound>, Fault> {
        let (id, data) = (text(&event["id"]).to_owned(), &event["data"]);
        let body = match event["type"].as_u64() {
            Some(2) => {
                let arguments =
                    members(&data["options"]).iter().filter_map(|option| scalar(&option["value"]));
                let text =
                    arguments.fold(format!("/{}", text(&data["name"])), |line, word| line + " " + &word);
                Body::Message { id: id.clone(), text, mentioned: true, quoted: None, attachments: Vec::new() }
            }
            Some(3) => Body::Press {
                message: text(&event["message"]["id"]).into(),
                data: text(&data["custom_id"]).into(),
            },
            _ => return Ok(None),
        };
        let user = event["member"].get("user").unwrap_or(&event["user"]);
        let channel = self.channel(text(&event["channel_id"])).await?;
        Ok(channel.and_then(|channel| channel.arrival(id, user, &event["member"], body)))
    }

    /// `None` if it is gone.
    async fn channel(&mut self, id: &str) -> Result<Option<Channel>, Fault> {
        if let Some(known) = self.channels.get(id) {
            return Ok(Some(known.clone()));
        }
        let Some(found) = self.discord.rest.look_up(&["channels", id], &[]).await? else { return Ok(None) };
        // 0 and 5 are text and news channels, 1 is a direct chat, and 10 to 12 are threads.
        let kind = found["type"].as_u64();
        let (chat, thread) = match scalar(&found["parent_id"]).filter(|_| matches!(kind, Some(10..=12))) {
            Some(parent) => (parent, Some(id.to_owned())),
            None => (id.to_owned(), None),
        };
        let wanted = self.discord.auto_thread && !self.discord.no_thread_channels.contains(&chat);
        let channel = Channel {
            name: scalar(&found["name"]).filter(|_| thread.is_none()),
            address: Address { platform: "discord".into(), chat, thread },
            server: scalar(&found["guild_id"]),
            direct: kind == Some(1),
            takes_threads: wanted && matches!(kind, Some(0 | 5)),
        };
        if self.channels.len() >= MAX_KNOWN_CHANNELS {
            self.channels.clear();
        }
        self.channels.insert(id.to_owned(), channel.clone());
        Ok(Some(channel))
    }
}

impl Channel {
    fn arrival(self, key: String, user: &Value, member: &Value, body: Body) -> Option<Inbound> {
        let name = [&member["nick"], &user["global_name"], &user["username"]].into_iter().find_map(scalar);
        let roles = members(&member["roles"]).iter().filter_map(scalar).collect();
        let sender =
            Sender { id: scalar(&user["id"])?, name: name.unwrap_or_default(), verified: true, roles };
        Some(Inbound {
            ticket: None,
            key,
            chat: self.address,
            chat_name: self.name,
            parent: None,
            direct: self.direct,
            sender,
            body,
        })
    }
}

fn files(message: &Value) -> Vec<Attachment> {
    let voice = message["flags"].as_u64().is_some_and(|flags| flags & super::IS_VOICE_MESSAGE != 0);
    let attachment = |file: &Value| {
        let (name, media_type) = (scalar(&file["filename"])?, scalar(&file["content_type"]));
        Some(Attachment { name, media_type, source: scalar(&file["url"])?, voice })
    };
    members(&message["attachments"]).iter().filter_map(attachment).collect()
}
