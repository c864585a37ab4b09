//! Reads the bot's callbacks.

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::bot::ID;
use super::line::id_of;
use crate::adapter::{Attachment, Body, Inbound, Sender};
use crate::platforms::api::{described, members, scalar, text};
use crate::platforms::voice_note::transcribed;

/// `None` for events such as opening the chat.
pub fn read(callback: &Value) -> Option<Inbound> {
    let message = &callback["body"];
    let user = message["from"]["userid"].as_str().filter(|user| !user.is_empty())?;
    let group = message["chatid"].as_str().filter(|chat| !chat.is_empty() && message["chattype"] != "single");
    let (body, ticket) = match (text(&message["msgtype"]), text(&message["event"]["eventtype"])) {
        ("event", "template_card_event") => {
            // The SDKs' types have these one level higher than WeCom sends them.
            let press = message["event"].get("template_card_event").unwrap_or(&message["event"]);
            (
                Body::Press { message: text(&press["task_id"]).into(), data: scalar(&press["event_key"])? },
                None,
            )
        }
        ("event", _) => return None,
        _ => {
            let ticket = json!({ "req_id": id_of(callback), "direct": group.is_none() });
            (said(message, id_of(callback), group.is_some()), Some(ticket))
        }
    };
    Some(Inbound {
        key: scalar(&message["msgid"])?,
        chat: Address { platform: ID.into(), chat: group.unwrap_or(user).into(), thread: None },
        chat_name: None,
        parent: None,
        direct: group.is_none(),
        sender: Sender { id: user.into(), name: user.into(), verified: true, roles: Vec::new() },
        body,
        ticket,
    })
}

/// Its id is the callback's, since that is what an answer names.
fn said(message: &Value, request: &str, is_in_group: bool) -> Body {
    let ((words, mut attachments), (quoted, quoted_files)) = (contents(message), contents(&message["quote"]));
    // In a group the bot is told only of what mentions it.
    let own = match words.strip_prefix('@').filter(|_| is_in_group) {
        Some(named) => named.split_once(char::is_whitespace).map_or("", |(_, rest)| rest).trim(),
        None => &words,
    };
    let quoted = Some(described(quoted, &quoted_files)).filter(|quoted| !quoted.is_empty());
    attachments.extend(quoted_files);
    Body::Message { id: request.into(), text: own.into(), mentioned: is_in_group, quoted, attachments }
}

fn contents(message: &Value) -> (String, Vec<Attachment>) {
    let (mut lines, mut files) = (Vec::new(), Vec::new());
    for item in [message, &message["appmsg"]].into_iter().chain(members(&message["mixed"]["msg_item"])) {
        lines.extend(scalar(&item["text"]["content"]));
        lines.extend(item["voice"]["content"].as_str().map(transcribed));
        // A file's name comes with its download.
        for (kind, name) in [("image", "image.jpg"), ("video", "video.mp4"), ("file", text(&item["title"]))] {
            files.extend(item[kind]["url"].as_str().map(|url| Attachment {
                name: name.into(),
                media_type: None,
                source: format!("{} {url}", text(&item[kind]["aeskey"])),
                voice: false,
            }));
        }
    }
    (lines.join("\n").trim().to_owned(), files)
}
