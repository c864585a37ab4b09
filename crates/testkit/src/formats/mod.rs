//! One script in three wire formats: each renders a reply, and refuses what its service is known to refuse.

mod chat;
mod messages;
mod responses;

use serde_json::{Value, json};

use crate::{Block, Received, Response, reply_json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Messages,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Finished,
    /// By the output cap.
    CutOff,
    Filtered,
}

/// Cuts a text into the pieces that are streamed.
pub type Cut<'a> = &'a mut dyn FnMut(&str) -> Vec<String>;

impl Format {
    pub const ALL: [Format; 3] = [Format::Chat, Format::Responses, Format::Messages];

    /// Its name in the config.
    pub fn api_mode(self) -> &'static str {
        match self {
            Format::Chat => "chat_completions",
            Format::Responses => "codex_responses",
            Format::Messages => "anthropic_messages",
        }
    }

    pub fn of(path: &str) -> Option<Format> {
        match path.split('?').next()?.rsplit('/').next()? {
            "completions" => Some(Format::Chat),
            "responses" => Some(Format::Responses),
            "messages" => Some(Format::Messages),
            _ => None,
        }
    }

    /// These blocks, each text in halves, then the stop and the usage: 100 tokens in, 40 of them cached, 10 out.
    pub fn reply(self, blocks: &[Block<'_>], stop: Stop) -> Response {
        self.reply_cut(blocks, stop, &mut |text| {
            let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
            vec![first.to_owned(), second.to_owned()]
        })
    }

    pub fn reply_cut(self, blocks: &[Block<'_>], stop: Stop, cut: Cut<'_>) -> Response {
        let events = match self {
            Format::Chat => chat::events(blocks, stop, cut),
            Format::Responses => responses::events(blocks, stop, cut),
            Format::Messages => messages::events(blocks, stop, cut),
        };
        let mut pieces: Vec<_> = events.iter().map(|event| self.event(event)).collect();
        pieces.extend((self == Format::Chat).then(|| crate::event("[DONE]")));
        Response::new(200, "text/event-stream", pieces)
    }

    /// The start of a reply, then an error of this type or code.
    pub fn break_off(self, kind: &str, message: &str) -> Response {
        let mut response = self.reply(&[Block::Text("Half an ans")], Stop::Finished);
        response.pieces.truncate(3);
        response.pieces.push(self.event(&match self {
            Format::Chat => json!({ "error": { "code": kind, "message": message } }),
            Format::Responses => responses::failed(kind, message),
            Format::Messages => json!({ "type": "error", "error": { "type": kind, "message": message } }),
        }));
        response
    }

    pub fn event(self, event: &Value) -> Vec<u8> {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        [name.into_bytes(), crate::event(event)].concat()
    }

    /// `sent` is all that this server has answered, in which any signature must occur.
    pub(crate) fn refusal(self, request: &Received, sent: &str) -> Option<Response> {
        let flaw = match self {
            Format::Chat => chat::check(request),
            Format::Responses => responses::check(request, sent),
            Format::Messages => messages::check(request, sent),
        };
        let error = json!({ "type": "invalid_request_error", "message": format!("invalid history: {}", flaw.err()?) });
        Some(reply_json(400, &json!({ "type": "error", "error": error })))
    }
}

type Checked = Result<(), String>;

fn demand(holds: bool, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

fn only_fields(object: &Value, known: &[&str]) -> Checked {
    let mut names = object.as_object().into_iter().flat_map(|object| object.keys());
    names
        .find(|name| !known.contains(&name.as_str()))
        .map_or(Ok(()), |name| Err(format!("extra field {name}")))
}

fn is_identifier(name: &Value, longest: usize) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    name.as_str().is_some_and(|name| (1..=longest).contains(&name.len()) && name.chars().all(legal))
}

fn is_blank(text: &Value) -> bool {
    text.as_str().is_some_and(|text| text.trim().is_empty())
}

fn is_json(arguments: &Value) -> bool {
    serde_json::from_str::<Value>(arguments.as_str().unwrap_or_default()).is_ok()
}

fn was_sent(signature: &Value, sent: &str) -> bool {
    !is_blank(signature) && signature.is_string() && sent.contains(&signature.to_string())
}

pub(crate) fn members(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_calls(blocks: &[Block<'_>]) -> bool {
    blocks.iter().any(|block| matches!(block, Block::Call(..)))
}
