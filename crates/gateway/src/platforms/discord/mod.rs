//! Discord, over its gateway socket and REST API.
//!
//! A thread is addressed as `channel:thread`. A thread that is started from a message has that message's
//! id, so a mention is given its thread's address at once, and the thread is made only when the bot first
//! writes there. A stranger's mention thus leaves no trace.

mod events;
mod history;
mod rest;
mod session;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::{Method, Url};
use talaria_protocol::Address;

use super::api::{self, Api, Upload, harmless, scalar, text};
use super::setting;
use super::voice_note::VoiceNote;
use crate::adapter::{
    Adapter, Attachment, Button, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part,
    Platform, Reaction, Setup, Traits, UserIds,
};
use rest::{Failure, Rest};

pub const PLATFORM: Platform = Platform {
    id: "discord",
    customs: Customs { user_ids: UserIds::Numbers, ..Customs::USUAL },
    guide: Guide {
        title: "Discord",
        steps: &[
            "Make an application at https://discord.com/developers/applications.",
            "Under Bot, switch on Message Content Intent, and reset the token.",
            "Invite the bot with the scopes `bot` and `applications.commands`.",
        ],
        asks: &[("DISCORD_BOT_TOKEN", "The bot's token")],
        user_id: "number: in Developer Mode, right-click your name and copy it",
        sign_in: None,
    },
    extra: &["base_url", "auto_thread", "no_thread_channels", "slash_commands", "pace_ms"],
    variables: &["DISCORD_BOT_TOKEN", "DISCORD_PROXY", "DISCORD_AUTO_THREAD", "DISCORD_NO_THREAD_CHANNELS"],
    address,
    open,
};

const FILE_HOSTS: &[&str] = &["cdn.discordapp.com", "media.discordapp.net"];
/// A preview would have Discord fetch whatever address the model wrote.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const IS_VOICE_MESSAGE: u64 = 1 << 13;
const UNKNOWN_CHANNEL: u64 = 10003;
const THREAD_EXISTS: u64 = 160_004;
const THREAD_NAME_CHARACTERS: usize = 80;

struct Discord {
    rest: Rest,
    auto_thread: bool,
    no_thread_channels: Vec<String>,
    slash_commands: bool,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some(token) = (setup.variable)("DISCORD_BOT_TOKEN").or(setup.token.map(str::to_owned)) else {
        return Ok(None);
    };
    let token = setting::token(token.trim().trim_start_matches("Bot "), "DISCORD_BOT_TOKEN")?;
    let api = Api::new("Discord", setup.http, &[&token]).through((setup.variable)("DISCORD_PROXY"));
    let base = setting::base_url(setup, "discord", "base_url", "https://discord.com/api/v10")?;
    let unthreaded = (setup.variable)("DISCORD_NO_THREAD_CHANNELS")
        .or_else(|| setup.extra.get("no_thread_channels").map(Value::to_string))
        .unwrap_or_default();
    let ids = unthreaded.split(|letter: char| !letter.is_ascii_digit()).filter(|id| !id.is_empty());
    Ok(Some(Arc::new(Discord {
        rest: Rest::new(api, base, token),
        auto_thread: setting::switch(setup, Some("DISCORD_AUTO_THREAD"), "auto_thread", true)?,
        no_thread_channels: ids.map(str::to_owned).collect(),
        slash_commands: setting::switch(setup, None, "slash_commands", true)?,
        pace: setting::pace(setup, "discord")?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let (channel, thread) = api::chat_and_thread(target);
    match [channel].into_iter().chain(thread).all(|id| id.parse::<u64>().is_ok()) {
        true => Ok((channel.into(), thread.map(Into::into))),
        false => Err(format!(
            "`{target}` is no Discord channel; in Developer Mode, right-click the channel and copy its id"
        )),
    }
}

#[async_trait]
impl Adapter for Discord {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            limit: Limit::Characters(2000),
            edits: true,
            buttons: true,
            // Discord promises "a few minutes".
            idempotent_for: Some(Duration::from_secs(120)),
            pace: self.pace,
            max_file_bytes: 10 << 20,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        Ok(text(&self.rest.get(&["users", "@me"], &[]).await?["username"]).to_owned())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = session::run(self, intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut body = written(part);
        (body["nonce"], body["enforce_nonce"]) = (part.key.into(), true.into());
        // The message that starts a thread is not in it.
        if let Some(id) = part.reply_to.filter(|id| Some(*id) != part.to.thread.as_deref()) {
            body["message_reference"] = json!({ "message_id": id, "fail_if_not_exists": false });
        }
        let file = match part.files.first() {
            Some(path) => Some(Upload::read(path).await?),
            None => None,
        };
        // A voice message can have no text.
        let note = file.as_ref().filter(|_| part.plain.is_empty() && part.buttons.is_empty());
        if let Some((body, note)) = note.and_then(|file| as_voice_message(&body, file)) {
            match self.post(part.to, &body, Some(&note)).await {
                // It takes a permission of its own.
                Err(fault) if fault.kind == FaultKind::Refused => {}
                other => return other,
            }
        }
        self.post(part.to, &body, file.as_ref()).await
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        self.write(part.to, Method::PATCH, &["messages", message], &written(part), None).await.map(drop)
    }

    fn has_reactions(&self) -> bool {
        true
    }

    async fn react(&self, chat: &Address, message: &str, reaction: Reaction) -> Result<(), Fault> {
        // A thread that begins with the message has the message's id, and does not hold it.
        let channel = chat.thread.as_deref().filter(|thread| *thread != message).unwrap_or(&chat.chat);
        let change = async |method: Method, emoji| {
            let path = ["channels", channel, "messages", message, "reactions", emoji, "@me"];
            // Discord takes one reaction in a quarter of a second.
            let call = || async { Ok(self.rest.call(method.clone(), &path, &json!({}), None).await?) };
            super::api::patiently(call).await.map(drop)
        };
        let emoji = match reaction {
            Reaction::Working => return change(Method::PUT, "👀").await,
            Reaction::Answered => "✅",
            Reaction::Failed => "❌",
        };
        change(Method::PUT, emoji).await?;
        change(Method::DELETE, "👀").await
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        self.write(chat, Method::POST, &["typing"], &json!({}), None).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let api = &self.rest.api;
        let url: Url = api.file_url(&attachment.source, &self.rest.base, FILE_HOSTS)?;
        api.download(api.request(Method::GET, url)?, limit).await
    }
}

impl Discord {
    async fn post(&self, to: &Address, body: &Value, file: Option<&Upload>) -> Result<String, Fault> {
        let message = self.write(to, Method::POST, &["messages"], body, file).await?;
        scalar(&message["id"]).ok_or_else(|| self.rest.api.unnamed())
    }

    /// Makes a call under a chat, starting its thread if that is yet to be done.
    async fn write(
        &self,
        to: &Address,
        method: Method,
        path: &[&str],
        body: &Value,
        file: Option<&Upload>,
    ) -> Result<Value, Fault> {
        let under = |channel| [&["channels", channel], path].concat();
        let first =
            self.rest.call(method.clone(), &under(to.thread.as_ref().unwrap_or(&to.chat)), body, file).await;
        let (Err(Failure { code: UNKNOWN_CHANNEL, .. }), Some(thread)) = (&first, &to.thread) else {
            return Ok(first?);
        };
        let channel = match self.start_thread(&to.chat, thread).await {
            Ok(()) | Err(Failure { code: THREAD_EXISTS, .. }) => thread,
            Err(Failure { fault, .. }) if fault.kind == FaultKind::Refused => {
                tracing::warn!(
                    "cannot start a thread in {}, so the reply goes to the channel: {fault}",
                    to.chat
                );
                &to.chat
            }
            Err(failure) => return Err(harmless(failure.fault)),
        };
        Ok(self.rest.call(method, &under(channel), body, file).await?)
    }

    async fn start_thread(&self, channel: &str, message: &str) -> Result<(), Failure> {
        let opening = self.rest.get(&["channels", channel, "messages", message], &[]).await?;
        let words = text(&opening["content"]).split_whitespace().filter(|word| !word.starts_with("<@"));
        let name: String = words.collect::<Vec<_>>().join(" ").chars().take(THREAD_NAME_CHARACTERS).collect();
        let body =
            json!({ "name": if name.is_empty() { "Talaria" } else { &name }, "auto_archive_duration": 1440 });
        self.rest
            .call(Method::POST, &["channels", channel, "messages", message, "threads"], &body, None)
            .await?;
        Ok(())
    }
}

fn as_voice_message(body: &Value, file: &Upload) -> Option<(Value, Upload)> {
    let (note, mut body) = (VoiceNote::of(&file.bytes)?, body.clone());
    let file = Upload { name: "voice-message.ogg".into(), media_type: "audio/ogg".into(), ..file.clone() };
    body.as_object_mut()?.retain(|name, _| !["content", "components"].contains(&name.as_str()));
    body["flags"] = IS_VOICE_MESSAGE.into();
    body["attachments"] = json!([{
        "id": 0,
        "filename": file.name,
        "duration_secs": note.length.as_secs_f64(),
        "waveform": BASE64_STANDARD.encode(note.waveform),
    }]);
    Some((body, file))
}

fn written(part: &Part<'_>) -> Value {
    let button = |button: &Button| {
        let label: String = button.label.chars().take(80).collect();
        json!({ "type": 2, "style": 2, "label": label, "custom_id": button.data })
    };
    let row = |row: &[Button]| json!({ "type": 1, "components": row.iter().map(button).collect::<Value>() });
    json!({
        "content": part.text.unwrap_or(part.plain),
        "components": part.buttons.chunks(5).map(row).collect::<Value>(),
        "allowed_mentions": { "parse": [], "replied_user": false },
        "flags": SUPPRESS_EMBEDS,
    })
}
