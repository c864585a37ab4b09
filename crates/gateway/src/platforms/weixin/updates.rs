//! Reads the messages that a poll brings.

use serde_json::Value;
use talaria_net::Url;
use talaria_protocol::Address;

use super::{ID, media};
use crate::adapter::{Attachment, Body, Inbound, Sender};
use crate::platforms::api::{described, members, scalar, text};
use crate::platforms::proof::fingerprint;
use crate::platforms::voice_note::transcribed;

pub const FROM_BOT: u8 = 2;
pub const FINISHED: u8 = 2;
pub const TEXT: u8 = 1;
pub const IMAGE: u8 = 2;
pub const FILE: u8 = 4;
pub const VIDEO: u8 = 5;

/// `None` for the bot's own, and for a group's, to which the API has no way to answer.
pub fn read(message: &Value, cdn: &Url) -> Option<Inbound> {
    let user = message["from_user_id"].as_str().filter(|user| !user.is_empty())?;
    let is_in_group =
        ["group_id", "room_id", "chat_room_id"].iter().any(|name| !text(&message[name]).is_empty());
    if message["message_type"] == FROM_BOT || is_in_group {
        return None;
    }
    let (mut lines, mut quotes, mut attachments) = (Vec::new(), Vec::new(), Vec::new());
    for item in members(&message["item_list"]) {
        let (quote, quoted_item) = (&item["ref_msg"], &item["ref_msg"]["message_item"]);
        let quoted_file = file(quoted_item, cdn).map(Attachment::second_hand);
        let quoted = described(words(quoted_item).unwrap_or_default(), quoted_file.as_slice());
        quotes.extend([text(&quote["title"]).to_owned(), quoted].into_iter().filter(|line| !line.is_empty()));
        lines.extend(words(item));
        attachments.extend(file(item, cdn).into_iter().chain(quoted_file));
    }
    let id = scalar(&message["message_id"]).unwrap_or_else(|| fingerprint(message.to_string()));
    let (key, quoted) = (format!("{user}:{id}"), (!quotes.is_empty()).then(|| quotes.join("\n")));
    Some(Inbound {
        key,
        chat: Address { platform: ID.into(), chat: user.into(), thread: None },
        chat_name: None,
        parent: None,
        direct: true,
        sender: Sender { id: user.into(), name: user.into(), verified: true, roles: Vec::new() },
        body: Body::Message {
            id,
            text: lines.join("\n").trim().into(),
            mentioned: false,
            quoted,
            attachments,
        },
        ticket: message["context_token"].as_str().filter(|context| !context.is_empty()).map(Value::from),
    })
}

fn words(item: &Value) -> Option<String> {
    let heard = item["voice_item"]["text"].as_str().filter(|heard| !heard.is_empty());
    scalar(&item["text_item"]["text"]).or(heard.map(transcribed))
}

fn file(item: &Value, cdn: &Url) -> Option<Attachment> {
    let kinds = [
        ("image_item", "image.jpg"),
        ("video_item", "video.mp4"),
        ("file_item", text(&item["file_item"]["file_name"])),
        ("voice_item", "voice.silk"),
    ];
    // A recording that WeChat has put into words is not needed.
    let mut wanted = kinds.into_iter().filter(|(field, _)| text(&item[field]["text"]).is_empty());
    wanted.find_map(|(field, name)| {
        let source = media::source(&item[field], cdn)?;
        Some(Attachment { name: name.into(), media_type: None, source, voice: field == "voice_item" })
    })
}
