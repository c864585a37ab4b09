//! Reads Telegram's updates.

use serde_json::Value;
use talaria_protocol::Address;

use super::pings::names;
use crate::adapter::{Attachment, Body, Inbound, Sender};
use crate::platforms::api::{described, members, scalar, text};

/// The fields that hold a file, with the name of one that has none.
const FILES: &[(&str, &str)] = &[
    ("document", "file"),
    ("voice", "voice.ogg"),
    ("audio", "audio.mp3"),
    ("video", "video.mp4"),
    ("video_note", "video.mp4"),
];

pub struct Bot {
    id: Value,
    /// With its `@`.
    name: String,
}

impl Bot {
    pub fn new(me: &Value) -> Self {
        Self { id: me["id"].clone(), name: format!("@{}", text(&me["username"])) }
    }

    /// `None` for what is not a person's message or press.
    pub fn read(&self, update: &Value) -> Option<Inbound> {
        let (message, from, key, body) = match update.get("callback_query") {
            Some(press) => {
                let message = &press["message"];
                let body =
                    Body::Press { message: scalar(&message["message_id"])?, data: scalar(&press["data"])? };
                (message, &press["from"], format!("press:{}", scalar(&press["id"])?), body)
            }
            None => {
                let message = &update["message"];
                let key = format!("{}:{}", message["chat"]["id"], message["message_id"]);
                (message, &message["from"], key, self.body(message)?)
            }
        };
        if from["is_bot"] == true {
            return None;
        }
        // Outside a forum, this field names a chain of replies, which is no place to write to.
        let thread = scalar(&message["message_thread_id"]).filter(|_| message["is_topic_message"] == true);
        let name = format!("{} {}", text(&from["first_name"]), text(&from["last_name"])).trim().to_owned();
        Some(Inbound {
            ticket: None,
            key: format!("{}:{key}", self.id),
            chat: Address { platform: "telegram".into(), chat: scalar(&message["chat"]["id"])?, thread },
            chat_name: scalar(&message["chat"]["title"]),
            parent: None,
            direct: message["chat"]["type"] == "private",
            sender: Sender { id: scalar(&from["id"])?, name, verified: true, roles: Vec::new() },
            body,
        })
    }

    fn body(&self, message: &Value) -> Option<Body> {
        let (id, written, mut attachments) =
            (scalar(&message["message_id"])?, words(message), files(message));
        if written.is_empty() && attachments.is_empty() {
            return None;
        }
        if message.get("forward_origin").is_some() || message.get("via_bot").is_some() {
            let quoted = Some(described(written, &attachments));
            let attachments = attachments.into_iter().map(Attachment::second_hand).collect();
            return Some(Body::Message { id, text: String::new(), mentioned: false, quoted, attachments });
        }
        let (own, named) = self.without_mention(&written)?;
        let replied =
            message.get("reply_to_message").filter(|replied| replied.get("forum_topic_created").is_none());
        let to_bot = replied.is_some_and(|replied| replied["from"]["id"] == self.id);
        let quoted = scalar(&message["quote"]["text"]).or_else(|| {
            let (replied, theirs) = (replied?, files(replied?));
            let quoted = described(words(replied), &theirs);
            attachments.extend(theirs.into_iter().filter(|_| !to_bot).map(Attachment::second_hand));
            Some(quoted).filter(|quoted| !quoted.is_empty())
        });
        Some(Body::Message { id, text: own, mentioned: named || to_bot, quoted, attachments })
    }

    /// The text and whether it named the bot, or `None` if it is a command for another.
    fn without_mention(&self, written: &str) -> Option<(String, bool)> {
        let first = written.split(char::is_whitespace).next().unwrap_or_default();
        if let Some(at) = first.find('@').filter(|_| first.starts_with('/') && !first[1..].contains('/')) {
            let command = format!("{}{}", &first[..at], &written[first.len()..]);
            return first[at..].eq_ignore_ascii_case(&self.name).then_some((command, true));
        }
        let Some((at, name)) = names(written).find(|(_, name)| name.eq_ignore_ascii_case(&self.name)) else {
            return Some((written.into(), false));
        };
        let rest = format!("{}{}", &written[..at], written[at + name.len()..].trim_start_matches(' '));
        Some((rest.trim().into(), true))
    }
}

/// What a message says, with the addresses that its links hide.
fn words(message: &Value) -> String {
    let place =
        message.get("location").map(|at| format!("Location: {}, {}", at["latitude"], at["longitude"]));
    let contact = message.get("contact");
    let contact =
        contact.map(|who| format!("Contact: {} {}", text(&who["first_name"]), text(&who["phone_number"])));
    let written = [&message["text"], &message["caption"], &message["sticker"]["emoji"]];
    let entities = members(&message["entities"]).iter().chain(members(&message["caption_entities"]));
    let lines = written.into_iter().chain(entities.map(|entity| &entity["url"])).filter_map(scalar);
    lines.chain(place).chain(contact).collect::<Vec<_>>().join("\n")
}

fn files(message: &Value) -> Vec<Attachment> {
    let photo = members(&message["photo"]).last().map(|largest| (largest, "photo", "photo.jpg"));
    let others = FILES.iter().filter_map(|(field, usual)| Some((message.get(field)?, *field, *usual)));
    let attachment = |(file, field, usual): (&Value, &str, &str)| {
        let guessed = || mime_guess::from_path(usual).first_raw().map(str::to_owned);
        Some(Attachment {
            name: file["file_name"].as_str().unwrap_or(usual).to_owned(),
            media_type: scalar(&file["mime_type"]).or_else(guessed),
            source: scalar(&file["file_id"])?,
            voice: matches!(field, "voice" | "video_note"),
        })
    };
    photo.into_iter().chain(others).filter_map(attachment).collect()
}
