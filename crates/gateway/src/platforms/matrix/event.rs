//! Turns a room's event into an arrival: who spoke, to whom, and in answer to what.

use std::collections::HashMap;

use serde_json::Value;
use talaria_protocol::Address;

use super::client::Client;
use super::{Matrix, PLATFORM};
use crate::adapter::{Attachment, Body, Fault, Inbound, Sender};
use crate::platforms::api::{members, text};

const FILES: [&str; 4] = ["m.image", "m.file", "m.audio", "m.video"];
/// Not `m.notice`, which is how bots speak.
const TEXTS: [&str; 3] = ["m.text", "m.emote", "m.location"];

pub struct Room {
    id: String,
    name: Option<String>,
    /// Each member's display name, which may be empty.
    members: HashMap<String, String>,
}

impl Room {
    pub async fn look_up(client: &Client, id: &str) -> Result<Self, Fault> {
        let joined = client.look_up(&["rooms", id, "joined_members"], &[]).await?;
        let named = client.look_up(&["rooms", id, "state", "m.room.name"], &[]).await?;
        let joined = joined["joined"].as_object().into_iter().flatten();
        Ok(Self {
            id: id.to_owned(),
            name: named["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
            members: joined
                .map(|(user, about)| (user.clone(), text(&about["display_name"]).into()))
                .collect(),
        })
    }

    fn name_of<'a>(&'a self, user: &'a str) -> &'a str {
        self.members.get(user).filter(|name| !name.is_empty()).map_or(user, String::as_str)
    }
}

/// Whether a person says something new in it. A correction of an earlier message is not new.
pub fn is_spoken(event: &Value) -> bool {
    let (content, kind) = (&event["content"], text(&event["content"]["msgtype"]));
    event["type"] == "m.room.message"
        && (TEXTS.contains(&kind) || FILES.contains(&kind))
        && content["m.relates_to"]["rel_type"] != "m.replace"
}

pub async fn inbound(matrix: &Matrix, me: &str, room: &Room, event: &Value) -> Result<Inbound, Fault> {
    let (id, sender, content) = (text(&event["event_id"]), text(&event["sender"]), &event["content"]);
    let relation = &content["m.relates_to"];
    let thread = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.thread");
    let replies_to = relation["m.in_reply_to"]["event_id"].as_str();
    let answered = earlier(matrix, room, replies_to.filter(|_| relation["is_falling_back"] != true)).await?;
    let root = earlier(matrix, room, thread).await?;

    let body = text(&content["body"]);
    let (body, attachment) = file(if replies_to.is_some() { without_fallback(body) } else { body }, content);
    let (said, named) = without_mention(body, me, room.name_of(me));
    let mentioned = named
        || members(&content["m.mentions"]["user_ids"]).iter().any(|user| user == me)
        || answered["sender"] == me
        || root["sender"] == me;
    let direct = room.members.len() == 2 && room.members.contains_key(sender);
    let thread = thread.or((matrix.auto_thread && mentioned && !direct).then_some(id));
    let quoted = answered["content"]["body"].as_str().filter(|_| answered["sender"] != sender);
    Ok(Inbound {
        ticket: None,
        key: id.to_owned(),
        chat: Address { platform: PLATFORM.id.into(), chat: room.id.clone(), thread: thread.map(Into::into) },
        chat_name: room.name.clone(),
        parent: None,
        direct,
        sender: Sender {
            id: sender.into(),
            name: room.name_of(sender).into(),
            verified: true,
            roles: vec![],
        },
        body: Body::Message {
            id: id.to_owned(),
            text: with_slash(said),
            mentioned,
            quoted: quoted.map(str::to_owned),
            attachments: attachment.into_iter().collect(),
        },
    })
}

/// The event as it reads after any edits. Null if there is none.
async fn earlier(matrix: &Matrix, room: &Room, id: Option<&str>) -> Result<Value, Fault> {
    let Some(id) = id.filter(|id| id.starts_with('$') && id.len() <= 255) else { return Ok(Value::Null) };
    let mut event = matrix.client.look_up(&["rooms", &room.id, "event", id], &[]).await?;
    if let Some(edited) = event.pointer("/unsigned/m.relations/m.replace/content/m.new_content").cloned() {
        event["content"] = edited;
    }
    Ok(event)
}

/// The caption and the file, if it is one.
fn file<'a>(body: &'a str, content: &Value) -> (&'a str, Option<Attachment>) {
    if !FILES.contains(&text(&content["msgtype"])) {
        return (body, None);
    }
    let name = content["filename"].as_str().unwrap_or(body);
    let attachment = Attachment {
        name: name.to_owned(),
        media_type: content["info"]["mimetype"].as_str().map(str::to_owned),
        source: text(&content["url"]).to_owned(),
        voice: content.get(super::VOICE).is_some(),
    };
    (if name == body { "" } else { body }, Some(attachment))
}

/// The server and the id in an `mxc://` address.
pub fn media(source: &str) -> Option<(&str, &str)> {
    let (server, id) = source.strip_prefix("mxc://")?.split_once('/')?;
    [server, id].iter().all(|segment| !segment.trim_matches('.').is_empty()).then_some((server, id))
}

/// Older clients start a reply with a copy of what it answers.
fn without_fallback(body: &str) -> &str {
    if !body.starts_with("> <") && !body.starts_with("> * <") {
        return body;
    }
    let copy: usize = body.split_inclusive('\n').take_while(|line| line.starts_with('>')).map(str::len).sum();
    &body[copy..]
}

/// Clients write a mention as the id, or as the display name, which counts only where it addresses.
fn without_mention(body: &str, me: &str, name: &str) -> (String, bool) {
    const MARKS: [char; 4] = [':', ',', '：', '，'];
    let goes_on = |rest: &str| {
        rest.trim_start_matches('.').starts_with(|c: char| c.is_ascii_alphanumeric() || c == '-')
    };
    let body = body.trim();
    if let Some((at, _)) = body.match_indices(me).find(|(at, _)| !goes_on(&body[at + me.len()..])) {
        let rest = body[at + me.len()..].trim_start_matches(MARKS).trim_start();
        return (format!("{}{rest}", &body[..at]).trim().to_owned(), true);
    }
    let bare = body.strip_prefix('@').unwrap_or(body);
    // `@name:server` is someone else's id.
    let addressed = |rest: &str| {
        if bare == body { rest.starts_with(MARKS) } else { !goes_on(rest.trim_start_matches(':')) }
    };
    match bare.split_at_checked(name.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(name) && addressed(rest) => {
            (rest.trim_start_matches(MARKS).trim().to_owned(), true)
        }
        _ => (body.to_owned(), false),
    }
}

/// Clients keep `/` for commands of their own, so `!approve` stands for `/approve`.
fn with_slash(said: String) -> String {
    let is_command = |rest: &&str| {
        let word = rest.split(char::is_whitespace).next().unwrap_or_default();
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    match said.strip_prefix(['!', '！']).filter(is_command) {
        Some(rest) => format!("/{rest}"),
        None => said,
    }
}
