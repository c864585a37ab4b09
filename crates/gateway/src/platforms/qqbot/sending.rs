//! Sends to QQ: as a passive reply to the chat's newest message while QQ allows one, and else proactively.

use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, multipart};

use super::open_api::codes;
use super::{QqBot, Scene, Ticket};
use crate::adapter::{Button, Fault, FaultKind, Part};
use crate::platforms::api::{Reply, TRANSFER_TIMEOUT, Upload, harmless, scalar, text, with_json};

/// The longest that QQ takes replies to a message, which is in private chats.
const PASSIVE_SECONDS: u64 = 3600;
/// The time or the number of replies to that message is used up.
const SPENT: &[i64] =
    &[22009, 304026, 304027, 304028, 304103, 40034005, 40034024, 40034025, 40034026, 40034027, 40034128];
/// It has been sent before, or waits for QQ's review.
const TAKEN: &[i64] = &[40054005, 304023, 304024];
const KEYBOARD_SIDE: usize = 5;

impl QqBot {
    pub(super) async fn deliver(&self, part: &Part<'_>) -> Result<String, Fault> {
        if let Ok(ticket) = Ticket::deserialize(part.ticket) {
            let age = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(ticket.at_seconds);
            return self.send_in(ticket.scene, part, Some(&ticket).filter(|_| age < PASSIVE_SECONDS)).await;
        }
        // Nobody has written here, so only a try shows what kind of chat it is.
        let (likely, other) = match part.to.chat.parse::<u64>() {
            Ok(_) => (Scene::Channel, Scene::GuildDirect),
            Err(_) => (Scene::User, Scene::Group),
        };
        match self.send_in(likely, part, None).await {
            Err(first @ Fault { kind: FaultKind::Refused, .. }) => {
                let second = self.send_in(other, part, None).await;
                second.map_err(|fault| match fault.kind == first.kind && fault != first {
                    true => Fault::new(first.kind, format!("{first}; as another kind of chat, {fault}")),
                    false => fault,
                })
            }
            outcome => outcome,
        }
    }

    async fn send_in(&self, scene: Scene, part: &Part<'_>, ticket: Option<&Ticket>) -> Result<String, Fault> {
        let (mut body, image) = match part.files.first() {
            Some(path) => {
                self.stage(scene, &part.to.chat, Upload::read(path).await?).await.map_err(harmless)?
            }
            None => (self.words(scene, part), None),
        };
        let path = scene.path(&part.to.chat, "messages");
        if !scene.is_in_guild() {
            body["msg_seq"] = sequence(part.key).into();
        }
        if let Some(ticket) = ticket {
            let mut passive = body.clone();
            passive[&ticket.field] = ticket.id.as_str().into();
            let reply = self.post(&path, &passive, image.as_ref()).await?;
            if !codes(&reply).iter().any(|code| SPENT.contains(code)) {
                return self.id_of(reply, part);
            }
        }
        self.id_of(self.post(&path, &body, image.as_ref()).await?, part)
    }

    fn id_of(&self, reply: Reply, part: &Part<'_>) -> Result<String, Fault> {
        match codes(&reply).iter().any(|code| TAKEN.contains(code)) {
            true => Ok(part.key.into()),
            false => scalar(&self.web.judge(reply)?["id"]).ok_or_else(|| self.web.api.unnamed()),
        }
    }

    async fn post(&self, path: &[&str], body: &Value, image: Option<&Upload>) -> Result<Reply, Fault> {
        let fill = |request: RequestBuilder| {
            let Some(image) = image else { return with_json(request, body) };
            let (fields, form) = (body.as_object().into_iter().flatten(), multipart::Form::new());
            let form =
                fields.fold(form, |form, (name, value)| form.text(name.clone(), text(value).to_owned()));
            request.multipart(form.part("file_image", image.clone().into_part())).timeout(TRANSFER_TIMEOUT)
        };
        self.web.call(Method::POST, path, &fill).await
    }

    /// The message that shows a file, and the image that a guild wants in the same call.
    async fn stage(&self, scene: Scene, chat: &str, file: Upload) -> Result<(Value, Option<Upload>), Fault> {
        let kind = match (&*file.media_type, scene.is_in_guild()) {
            ("image/png" | "image/jpeg" | "image/gif", true) => return Ok((json!({}), Some(file))),
            (_, true) => {
                let cause = format!("QQ's guilds take only images; ask for {} in a private chat", file.name);
                return Err(Fault::new(FaultKind::Refused, cause));
            }
            ("image/png" | "image/jpeg", false) => 1,
            ("video/mp4", false) => 2,
            (_, false) => 4,
        };
        let data = BASE64_STANDARD.encode(&file.bytes);
        let body =
            json!({ "file_type": kind, "file_name": file.name, "file_data": data, "srv_send_msg": false });
        let fill = |request: RequestBuilder| with_json(request, &body).timeout(TRANSFER_TIMEOUT);
        let kept = self.web.judge(self.web.call(Method::POST, &scene.path(chat, "files"), &fill).await?)?;
        Ok((json!({ "msg_type": 7, "media": { "file_info": kept["file_info"] } }), None))
    }

    fn words(&self, scene: Scene, part: &Part<'_>) -> Value {
        // Few bots may use Markdown in guilds, so it is tried there only for a channel's keyboard.
        let is_worth_it = !scene.is_in_guild() || (scene == Scene::Channel && !part.buttons.is_empty());
        match part.text.filter(|_| self.markdown && is_worth_it) {
            Some(markdown) => {
                let mut body = json!({ "msg_type": 2, "markdown": { "content": quiet(markdown) } });
                if !part.buttons.is_empty() {
                    body["keyboard"] = keyboard(part.buttons);
                }
                body
            }
            None if scene.is_in_guild() => {
                let escaped = part.plain.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({ "content": quiet(&escaped) })
            }
            None => json!({ "msg_type": 0, "content": quiet(part.plain) }),
        }
    }
}

impl Scene {
    pub(super) fn is_in_guild(self) -> bool {
        matches!(self, Self::Channel | Self::GuildDirect)
    }

    fn path<'a>(self, chat: &'a str, last: &'a str) -> Vec<&'a str> {
        match self {
            Self::User => vec!["v2", "users", chat, last],
            Self::Group => vec!["v2", "groups", chat, last],
            Self::Channel => vec!["channels", chat, last],
            Self::GuildDirect => vec!["dms", chat, last],
        }
    }
}

/// QQ drops a reply whose number it has seen. One made from the key needs no counter, and drops only repeats.
fn sequence(key: &str) -> u32 {
    let number =
        digest(&SHA256, key.as_bytes()).as_ref().first_chunk().map_or(0, |head| u32::from_be_bytes(*head));
    (number >> 1).max(1)
}

fn keyboard(buttons: &[Button]) -> Value {
    let key = |(at, button): (usize, &Button)| {
        json!({
            "id": at.to_string(),
            "render_data": { "label": button.label, "visited_label": button.label, "style": 1 },
            // Anyone may press; the gateway judges who did.
            "action": {
                "type": 1, "data": button.data, "permission": { "type": 2 },
                "unsupport_tips": "Answer in words",
            },
        })
    };
    let keys: Vec<Value> = buttons.iter().take(KEYBOARD_SIDE * KEYBOARD_SIDE).enumerate().map(key).collect();
    let rows = keys.chunks(keys.len().div_ceil(KEYBOARD_SIDE).max(2)).map(|row| json!({ "buttons": row }));
    json!({ "content": { "rows": rows.collect::<Value>() } })
}

/// Breaks what would call on people or type a command for them with an invisible space.
fn quiet(text: &str) -> String {
    text.replace("<@", "<\u{200b}@")
        .replace("<qqbot-", "<\u{200b}qqbot-")
        .replace("@everyone", "@\u{200b}everyone")
}
