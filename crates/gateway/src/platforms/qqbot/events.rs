//! Reads QQ's messages and presses.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::{Scene, Ticket};
use crate::adapter::{Attachment, Body, Inbound, Sender};
use crate::platforms::api::{described, members, scalar, text};
use crate::platforms::voice_note::transcribed;

/// The `message_type` of one that quotes another.
const QUOTING: u64 = 103;

/// `None` for what a person did not do.
pub fn read(frame: &Value, bot: &str) -> Option<Inbound> {
    let (event, author) = (&frame["d"], &frame["d"]["author"]);
    let (pressed, id) = (&event["data"]["resolved"], scalar(&event["id"])?);
    let (scene, chat, user) = match (text(&frame["t"]), event["chat_type"].as_u64()) {
        ("C2C_MESSAGE_CREATE", _) => (Scene::User, &author["user_openid"], &author["user_openid"]),
        ("GROUP_AT_MESSAGE_CREATE", _) => (Scene::Group, &event["group_openid"], &author["member_openid"]),
        ("AT_MESSAGE_CREATE", _) => (Scene::Channel, &event["channel_id"], &author["id"]),
        ("DIRECT_MESSAGE_CREATE", _) => (Scene::GuildDirect, &event["guild_id"], &author["id"]),
        ("INTERACTION_CREATE", Some(2)) => (Scene::User, &event["user_openid"], &event["user_openid"]),
        ("INTERACTION_CREATE", Some(1)) => {
            (Scene::Group, &event["group_openid"], &event["group_member_openid"])
        }
        ("INTERACTION_CREATE", _) => (Scene::Channel, &event["channel_id"], &pressed["user_id"]),
        _ => return None,
    };
    let (chat, user) = (scalar(chat)?, scalar(user).filter(|_| author["bot"] != true)?);
    let (field, answered, body) = match frame["t"] == "INTERACTION_CREATE" {
        true => {
            let (message, data) = (text(&pressed["message_id"]).into(), scalar(&pressed["button_data"])?);
            ("event_id", scalar(&frame["id"]).unwrap_or_else(|| id.clone()), Body::Press { message, data })
        }
        false => ("msg_id", id.clone(), message(&id, event, scene, bot)),
    };
    let at_seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let name = scalar(&author["username"]).filter(|name| !name.is_empty()).unwrap_or_else(|| user.clone());
    Some(Inbound {
        key: id,
        chat: Address { platform: "qqbot".into(), chat, thread: None },
        chat_name: None,
        parent: None,
        direct: matches!(scene, Scene::User | Scene::GuildDirect),
        sender: Sender { id: user, name, verified: true, roles: Vec::new() },
        body,
        ticket: Some(json!(Ticket { scene, field: field.into(), id: answered, at_seconds })),
    })
}

fn message(id: &str, event: &Value, scene: Scene, bot: &str) -> Body {
    let (words, mut attachments) = content(event);
    let mut words = words.replace(&format!("<@!{bot}>"), "").replace(&format!("<@{bot}>"), "");
    if scene.is_in_guild() {
        words = words.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    }
    let quoted = event["msg_elements"].get(0).filter(|_| event["message_type"] == QUOTING).map(|other| {
        let (words, files) = content(other);
        let words = described(words, &files);
        attachments.extend(files.into_iter().map(Attachment::second_hand));
        words
    });
    // Outside direct chats, QQ sends only what mentions the bot.
    let mentioned = matches!(scene, Scene::Group | Scene::Channel);
    Body::Message { id: id.into(), text: words.trim().into(), mentioned, quoted, attachments }
}

/// A voice message that QQ has transcribed counts as its words.
fn content(message: &Value) -> (String, Vec<Attachment>) {
    let (mut words, mut files) = (text(&message["content"]).to_owned(), Vec::new());
    for file in members(&message["attachments"]) {
        let given = |key: &str| file[key].as_str().filter(|value| !value.is_empty());
        if let Some(heard) = given("asr_refer_text") {
            words += &transcribed(heard);
            continue;
        }
        let (name, source) = match given("voice_wav_url") {
            Some(wav) => ("voice.wav", Some(wav)),
            None => (given("filename").unwrap_or("file"), given("url")),
        };
        files.extend(source.map(|source| Attachment {
            name: name.into(),
            media_type: given("content_type").filter(|kind| kind.contains('/')).map(Into::into),
            source: source.into(),
            voice: file["content_type"] == "voice",
        }));
    }
    (words, files)
}
