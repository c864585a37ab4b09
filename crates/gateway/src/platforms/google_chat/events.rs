//! Reads Chat's events, in the form for Chat apps and in that for Workspace add-ons.

use serde_json::Value;
use talaria_protocol::Address;

use super::ID;
use super::content::PRESSED;
use crate::adapter::{Attachment, Body, Inbound, Sender};
use crate::platforms::api::{members, scalar, text};

const PAYLOADS: [(&str, &str); 3] = [
    ("messagePayload", "MESSAGE"),
    ("appCommandPayload", "MESSAGE"),
    ("buttonClickedPayload", "CARD_CLICKED"),
];

/// `None` for what a person did not write or press.
pub fn arrival(event: &Value) -> Option<Inbound> {
    let add_on = &event["chat"];
    // `outer` names the user and the time, and `inner` the space and the message.
    let (kind, outer, inner, common) = match PAYLOADS.iter().find(|(name, _)| add_on[name].is_object()) {
        Some((name, kind)) => (*kind, add_on, &add_on[name], &event["commonEventObject"]),
        None => (text(&event["type"]), event, event, &event["common"]),
    };
    let (message, space) = (&inner["message"], &inner["space"]);
    let name = scalar(&message["name"])?;
    let (key, user, body) = match kind {
        // A mention that brings the app into a space comes with its message.
        "MESSAGE" | "ADDED_TO_SPACE" => (name.clone(), &message["sender"], written(name, message)),
        "CARD_CLICKED" => {
            let key = format!("{name} {} {}", text(&outer["user"]["name"]), outer["eventTime"]);
            (
                key,
                &outer["user"],
                Body::Press { message: name, data: scalar(&common["parameters"][PRESSED])? },
            )
        }
        _ => return None,
    };
    let id = scalar(&user["email"]).or_else(|| scalar(&user["name"])).filter(|_| user["type"] != "BOT")?;
    // An app can also be added to a direct chat between two people.
    let direct = space["singleUserBotDm"] == true || (space["type"] == "DM" && space["spaceType"].is_null());
    // Each message has a thread of its own, also where none is shown.
    let is_flat = direct || space["spaceThreadingState"] == "UNTHREADED_MESSAGES";
    let thread = scalar(&message["thread"]["name"]).filter(|_| !is_flat || message["threadReply"] == true);
    Some(Inbound {
        key,
        chat: Address { platform: ID.into(), chat: scalar(&space["name"])?, thread },
        chat_name: scalar(&space["displayName"]),
        parent: None,
        direct,
        sender: Sender {
            name: scalar(&user["displayName"]).unwrap_or(id.clone()),
            id,
            verified: true,
            roles: Vec::new(),
        },
        body,
        ticket: None,
    })
}

fn written(id: String, message: &Value) -> Body {
    // `argumentText` lacks the mention of the app, but also the name of a slash command.
    let words = message["argumentText"].as_str().filter(|_| message["slashCommand"].is_null());
    let attachment = |file: &Value| Attachment {
        name: file["contentName"].as_str().unwrap_or("file").into(),
        media_type: scalar(&file["contentType"]),
        source: text(&file["attachmentDataRef"]["resourceName"]).into(),
        voice: false,
    };
    Body::Message {
        id,
        text: words.unwrap_or(text(&message["text"])).trim().into(),
        // Chat passes on only what is meant for the app.
        mentioned: true,
        quoted: scalar(&message["quotedMessageMetadata"]["quotedMessageSnapshot"]["text"]),
        attachments: members(&message["attachment"]).iter().map(attachment).collect(),
    }
}
