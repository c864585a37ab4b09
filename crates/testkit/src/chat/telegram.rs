//! Telegram's Bot API. Ids are numbers; a group's is negative, and a private chat's is its user's.

use std::collections::VecDeque;
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};

use super::telegram_html::{self, Shown};
use super::{Answer, Record, Request, Said, Sent, Service, StandIn, State, TICK};
use crate::formats::members;

pub type Telegram = StandIn<BotApi>;

#[derive(Default)]
pub struct BotApi {
    /// Those that are not confirmed.
    updates: VecDeque<Value>,
    updates_made: i64,
    messages_made: i64,
    /// The number of the newest poll, which ends any other.
    poll: u64,
    webhook: bool,
    newest: Value,
    /// Comes with the next news, as when the confirming poll was lost.
    again: Option<Value>,
    unanswered: Vec<String>,
}

enum Refusal {
    Bad(String),
    TooFast(f64),
}

fn bad<T>(reason: &str) -> Result<T, Refusal> {
    Err(Refusal::Bad(reason.into()))
}

impl Telegram {
    pub const TOKEN: &str = "1234:FAKEfakeFAKE";
    pub const USERNAME: &str = "talaria_bot";
    pub const SEND: &str = "sendMessage";
    pub const EDIT: &str = "editMessageText";
    pub const TYPING: &str = "sendChatAction";
    pub const POLL: &str = "getUpdates";

    /// Queues an update with this `message`, to which an id and a date are added. The first update is 501.
    pub fn post_json(&self, message: Value) -> String {
        self.lock().service.push_message(message)
    }

    /// How many updates the bot has not confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.lock().service.updates.len()
    }

    /// How many presses still show a spinner.
    pub fn unanswered_presses(&self) -> usize {
        self.lock().service.unanswered.len()
    }

    pub fn set_webhook(&self) {
        self.lock().service.webhook = true;
    }

    fn poll(&self, request: &Request) -> Answer {
        let number = |name| request.json(name).as_i64();
        let deadline = Instant::now() + Duration::from_secs(number("timeout").unwrap_or(0).unsigned_abs());
        let own = {
            let api = &mut self.lock().service;
            api.updates.retain(|update| update["update_id"].as_i64() >= number("offset"));
            api.poll += 1;
            api.poll
        };
        loop {
            let mut state = self.lock();
            let State { record, service: api } = &mut *state;
            if record.down {
                return BotApi::error(503, "Service Unavailable");
            } else if api.webhook {
                return BotApi::error(409, "Conflict: can't use getUpdates method while webhook is active");
            } else if api.poll != own {
                return BotApi::error(409, "Conflict: terminated by other getUpdates request");
            } else if !api.updates.is_empty() || Instant::now() >= deadline {
                let limit = number("limit").unwrap_or(100).clamp(1, 100) as usize;
                return ok(api
                    .again
                    .take()
                    .into_iter()
                    .chain(api.updates.iter().take(limit).cloned())
                    .collect());
            }
            drop(state);
            std::thread::sleep(TICK);
        }
    }
}

impl Service for BotApi {
    fn name(request: &Request) -> String {
        let method = request.path.rsplit('/').next().unwrap_or_default();
        if request.path.starts_with("/file/") { "download" } else { method }.into()
    }

    fn answer(stand_in: &Telegram, request: &Request) -> Answer {
        let path = request.path.replace("%3A", ":");
        let Some((root, method)) = path.split_once(&format!("/bot{}/", Telegram::TOKEN)) else {
            return Self::error(401, "Unauthorized");
        };
        if method == Telegram::POLL {
            return stand_in.poll(request);
        }
        let State { record, service } = &mut *stand_in.lock();
        if root == "/file" {
            return record
                .download(method.trim_start_matches("files/"))
                .unwrap_or(Self::error(404, "Not Found"));
        }
        match service.call(record, method, request) {
            Ok(result) => ok(result),
            Err(Refusal::TooFast(seconds)) => Self::limited(seconds.ceil() as u64),
            Err(Refusal::Bad(reason)) => {
                record.refusals.push(format!("{method}: {reason}"));
                Self::error(400, &format!("Bad Request: {reason}"))
            }
        }
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "ok": false, "error_code": status, "description": reason }))
    }

    fn limited(seconds: u64) -> Answer {
        let body = json!({
            "ok": false, "error_code": 429, "description": format!("Too Many Requests: retry after {seconds}"),
            "parameters": { "retry_after": seconds },
        });
        Answer::json(429, &body)
    }

    fn bad_markup() -> Answer {
        Self::error(400, "Bad Request: can't parse entities: Unexpected end tag at byte offset 0")
    }

    fn settings(origin: &str) -> Value {
        json!({ "enabled": true, "token": Telegram::TOKEN, "extra": { "base_url": format!("{origin}/bot") } })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let mut message = place(said.chat.as_ref().unwrap_or(&said.user), said.thread.as_deref());
        message["from"] = user(&said.user, said.from_bot);
        let mention = if said.mention { format!("@{} ", Telegram::USERNAME) } else { String::new() };
        let text = mention + &said.text;
        let (field, entities) =
            if said.file.is_some() { ("caption", "caption_entities") } else { ("text", "entities") };
        if text.starts_with(['@', '/']) {
            let kind = if text.starts_with('@') { "mention" } else { "bot_command" };
            let length = text.split(' ').next().unwrap_or_default().encode_utf16().count();
            message[entities] = json!([{ "type": kind, "offset": 0, "length": length }]);
        }
        if !text.is_empty() {
            message[field] = text.into();
        }
        if let Some(file) = &said.file {
            let id = record.keep(file).to_string();
            if said.is_voice {
                message["voice"] =
                    json!({ "file_id": id, "file_unique_id": id, "duration": 1, "mime_type": "audio/ogg" });
            } else if file.is_image() {
                let size = |id: &str, side| json!({ "file_id": id, "file_unique_id": id, "width": side, "height": side });
                message["photo"] = json!([size("thumbnail", 90), size(&id, 800)]);
            } else {
                message["document"] = json!({
                    "file_id": id, "file_unique_id": id, "file_name": file.name, "mime_type": file.media_type(),
                });
            }
        }
        if let Some(replied) = &said.reply_to {
            message["reply_to_message"] = as_message(replied);
        } else if let Some(topic) = &said.thread {
            // Every message in a topic counts as a reply to the topic's opening, here made by the bot.
            let opening =
                Sent { id: topic.clone(), chat: message["chat"]["id"].to_string(), ..Sent::default() };
            message["reply_to_message"] = as_message(&opening);
            message["reply_to_message"]["forum_topic_created"] = json!({ "name": "Topic", "icon_color": 1 });
        }
        self.push_message(message)
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.again = Some(self.newest.clone());
    }

    fn press(&mut self, _: &mut Record, presser: &str, message: &Sent, data: &str) {
        let id = format!("77{}", self.updates_made);
        self.unanswered.push(id.clone());
        let press = json!({
            "id": id, "from": user(presser, false), "chat_instance": "1", "message": as_message(message), "data": data,
        });
        self.push("callback_query", press);
    }
}

impl BotApi {
    fn push(&mut self, kind: &str, content: Value) {
        self.updates_made += 1;
        self.newest = json!({ "update_id": 500 + self.updates_made, kind: content });
        self.updates.push_back(self.newest.clone());
    }

    fn push_message(&mut self, mut message: Value) -> String {
        self.messages_made += 1;
        (message["message_id"], message["date"]) = (self.messages_made.into(), now().into());
        self.push("message", message);
        self.messages_made.to_string()
    }

    fn call(&mut self, record: &mut Record, method: &str, request: &Request) -> Result<Value, Refusal> {
        let text = |name| request.text(name).unwrap_or_default();
        match method {
            "getMe" => return Ok(bot()),
            "sendMessage" | "sendPhoto" | "sendVoice" | "sendDocument" => {
                let mut sent = compose(record, method, request)?;
                self.messages_made += 1;
                sent.id = self.messages_made.to_string();
                record.sent.push(sent.clone());
                return Ok(as_message(&sent));
            }
            "editMessageText" => {
                let new = compose(record, method, request)?;
                let Some(old) = record.message(&new.chat, &text("message_id")) else {
                    return bad("message to edit not found");
                };
                if (&old.raw, &old.buttons) == (&new.raw, &new.buttons) {
                    return bad("message is not modified");
                }
                old.replace(new);
                return Ok(as_message(old));
            }
            "getFile" => {
                let id = text("file_id");
                return match id.parse().ok().and_then(|at: usize| record.files.get(at)) {
                    None => bad("invalid file_id"),
                    Some(file) if file.bytes.len() > 20 << 20 => bad("file is too big"),
                    Some(file) => Ok(json!({
                        "file_id": id, "file_unique_id": id, "file_size": file.bytes.len(), "file_path": format!("files/{id}"),
                    })),
                };
            }
            "answerCallbackQuery" => self.unanswered.retain(|id| *id != text("callback_query_id")),
            "deleteWebhook" => {
                self.webhook = false;
                self.updates.retain(|_| request.json("drop_pending_updates") != true);
            }
            "sendChatAction" | "setMyCommands" | "setMessageReaction" => {}
            _ => return bad("method not found"),
        }
        Ok(true.into())
    }
}

/// The message that a request asks for, if it keeps the rules.
fn compose(record: &mut Record, method: &str, request: &Request) -> Result<Sent, Refusal> {
    let Some(chat) = request.text("chat_id").filter(|chat| chat.parse::<i64>().is_ok()) else {
        return bad("chat not found");
    };
    let file = request.files.first().cloned();
    let (field, limit) = if file.is_some() { ("caption", 1024) } else { ("text", 4096) };
    let raw = request.text(field).unwrap_or_default();
    let Shown { text, pings } = match request.text("parse_mode").as_deref() {
        Some("HTML") => {
            telegram_html::parse(&raw).or_else(|reason| bad(&format!("can't parse entities: {reason}")))?
        }
        Some(_) => return bad("unsupported parse_mode"),
        None => {
            let pings = telegram_html::mentions(&raw) && members(&request.json("entities")).is_empty();
            Shown { text: raw.clone(), pings }
        }
    };
    let thread = request.text("message_thread_id");
    let markup = request.json("reply_markup");
    let rows = members(&markup["inline_keyboard"]);
    let field = |button: &Value, name| button[name].as_str().unwrap_or_default().to_owned();
    let buttons: Vec<_> = rows
        .iter()
        .flat_map(members)
        .map(|button| (field(button, "text"), field(button, "callback_data")))
        .collect();
    let size = file.as_ref().map(|file| file.bytes.len());
    let photo_fits = || file.as_ref().is_some_and(|file| file.is_image() && file.bytes.len() <= 10 << 20);
    let rules = [
        (text.encode_utf16().count() > limit, "message is too long"),
        (file.is_none() && text.trim().is_empty(), "message text is empty"),
        (size == Some(0), "file must be non-empty"),
        (size > Some(50 << 20), "file is too big"),
        (method == "sendPhoto" && !photo_fits(), "IMAGE_PROCESS_FAILED"),
        (thread.as_deref() == Some("1"), "message thread not found"),
        (buttons.iter().any(|(_, data)| !(1..=64).contains(&data.len())), "BUTTON_DATA_INVALID"),
        (buttons.len() > 100 || rows.iter().any(|row| members(row).len() > 8), "reply markup is too long"),
    ];
    rules.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, reason)| bad(reason))?;
    let (burst, seconds) = if chat.starts_with('-') { (20.0, 3.0) } else { (5.0, 1.0) };
    record
        .spend(&chat, burst, seconds)
        .and(record.spend("all", 30.0, 1.0 / 30.0))
        .map_err(Refusal::TooFast)?;
    let reply_to = request.json("reply_parameters")["message_id"].as_i64().map(|id| id.to_string());
    let pings = pings && chat.starts_with('-');
    // Telegram shows anything else as a document.
    let is_voice = method == "sendVoice"
        && file.as_ref().is_some_and(|file| file.bytes.get(28..36) == Some(b"OpusHead"));
    Ok(Sent { chat, thread, raw, text, reply_to, buttons, file, is_voice, pings, ..Sent::default() })
}

fn ok(result: Value) -> Answer {
    Answer::json(200, &json!({ "ok": true, "result": result }))
}

fn number(id: &str) -> i64 {
    id.parse().expect("Telegram's ids are numbers")
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn bot() -> Value {
    json!({ "id": 1234, "is_bot": true, "first_name": "Talaria", "username": Telegram::USERNAME })
}

fn user(id: &str, is_bot: bool) -> Value {
    json!({ "id": number(id), "is_bot": is_bot, "first_name": "User", "last_name": id })
}

fn place(chat: &str, thread: Option<&str>) -> Value {
    let mut message = match number(chat) {
        id @ ..0 => json!({ "chat": { "id": id, "type": "supergroup", "title": format!("Group {}", -id) } }),
        id => json!({ "chat": { "id": id, "type": "private" } }),
    };
    if let Some(thread) = thread {
        (message["message_thread_id"], message["is_topic_message"]) = (number(thread).into(), true.into());
    }
    message
}

fn as_message(sent: &Sent) -> Value {
    let mut message = place(&sent.chat, sent.thread.as_deref());
    (message["message_id"], message["date"], message["from"]) =
        (number(&sent.id).into(), now().into(), bot());
    message["text"] = sent.text.as_str().into();
    message
}
