//! LINE's Messaging API. Users are like `U42`, and groups like `C1`.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use super::rsa::now;
use super::{Answer, Callback, Record, Request, Said, Sent, Service, StandIn, State};

pub type Line = StandIn<OfficialAccount>;

#[derive(Default)]
pub struct OfficialAccount {
    /// The chat of each reply token that still holds.
    reply_tokens: HashMap<String, String>,
    /// The answer to each retry key.
    pushed: HashMap<String, Value>,
    requests: Vec<Value>,
    is_over_quota: bool,
    ids: usize,
}

impl Line {
    pub const TOKEN: &str = "FAKEchannel/token+1=";
    pub const SECRET: &str = "FAKEchannelsecret";
    /// Replies and pushes alike.
    pub const SEND: &str = "send";

    pub fn signed(body: &Value) -> Callback {
        signed(Self::SECRET, body)
    }

    /// The bodies of the replies and pushes that were taken.
    pub fn requests(&self) -> Vec<Value> {
        self.lock().service.requests.clone()
    }

    pub fn expire_reply_tokens(&self) {
        self.lock().service.reply_tokens.clear();
    }

    pub fn use_up_quota(&self) {
        self.lock().service.is_over_quota = true;
    }
}

fn signed(secret: &str, body: &Value) -> Callback {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.to_string().as_bytes());
    Callback::post("/line/webhook", "application/json", body.to_string())
        .with("x-line-signature", BASE64_STANDARD.encode(tag))
}

impl Service for OfficialAccount {
    const PORT: Option<&'static str> = Some("port");

    fn name(request: &Request) -> String {
        match request.path.rsplit('/').next().unwrap_or_default() {
            "reply" | "push" => Line::SEND.into(),
            _ if request.path.contains("/profile/") || request.path.contains("/member/") => "profile".into(),
            last => last.into(),
        }
    }

    fn answer(stand_in: &Line, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        if request.header("authorization") != format!("Bearer {}", Line::TOKEN) {
            return Self::error(
                401,
                "Authentication failed. Confirm that the access token in the authorization header is valid.",
            );
        }
        let (body, text) = (&request.params, |name| request.text(name).unwrap_or_default());
        match request.path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["data", "v2", "bot", "message", id, "content"] => record
                .download(id.trim_start_matches("file"))
                .unwrap_or_else(|| Self::error(404, "Not found")),
            ["v2", "bot", "info"] => Answer::json(
                200,
                &json!({
                    "userId": "U0", "basicId": "@talaria", "displayName": "Talaria", "chatMode": "bot", "markAsReadMode": "auto",
                }),
            ),
            ["v2", "bot", "profile", user] | ["v2", "bot", "group" | "room", _, "member", user] => {
                Answer::json(200, &json!({ "userId": user, "displayName": "Ann" }))
            }
            ["v2", "bot", "chat", "loading", "start"] if text("chatId").starts_with('U') => {
                Answer::json(202, &json!({}))
            }
            ["v2", "bot", "message", "reply"] => match service.reply_tokens.remove(&text("replyToken")) {
                Some(chat) => service.send(record, &chat, body),
                None => Self::error(400, "Invalid reply token"),
            },
            ["v2", "bot", "message", "push"] => service.push(record, request),
            _ => Self::error(404, "Not found"),
        }
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "message": reason }))
    }

    fn limited(_: u64) -> Answer {
        Self::error(429, "The API rate limit has been exceeded. Try again later.")
    }

    fn bad_markup() -> Answer {
        Self::error(400, "The request body has 1 error(s)")
    }

    fn settings(origin: &str) -> Value {
        let extra = json!({
            "base_url": origin, "data_url": format!("{origin}/data"),
            "channel_access_token": Line::TOKEN, "channel_secret": Line::SECRET,
        });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        self.ids += 1;
        let mut message = json!({ "id": self.ids.to_string(), "type": "text", "text": said.text, "quoteToken": format!("q{}", self.ids) });
        if said.mention {
            message["text"] = format!("@小助手🤖 {}", said.text).into();
            let own = json!({ "type": "user", "index": 0, "length": 6, "userId": "U0", "isSelf": true });
            message["mention"] = json!({ "mentionees": [own] });
        }
        if let Some(answered) = &said.reply_to {
            message["quotedMessageId"] = answered.id.as_str().into();
        }
        if let Some(file) = &said.file {
            let id = format!("file{}", record.keep(file));
            message = match said.is_voice {
                true => {
                    json!({ "id": id, "type": "audio", "duration": 1000, "contentProvider": { "type": "line" } })
                }
                false => {
                    json!({ "id": id, "type": "file", "fileName": file.name, "fileSize": file.bytes.len() })
                }
            };
        }
        let id = message["id"].as_str().unwrap_or_default().into();
        let events = self.events(&said.user, said.chat.as_ref().unwrap_or(&said.user), "message", message);
        record.call(signed(if said.is_forged { "another" } else { Line::SECRET }, &events));
        id
    }

    fn press(&mut self, record: &mut Record, user: &str, sent: &Sent, data: &str) {
        record.call(Line::signed(&self.events(user, &sent.chat, "postback", json!({ "data": data }))));
    }
}

impl OfficialAccount {
    fn events(&mut self, user: &str, chat: &str, kind: &str, content: Value) -> Value {
        self.ids += 1;
        let token = format!("reply{}", self.ids);
        self.reply_tokens.insert(token.clone(), chat.into());
        let source = match user == chat {
            true => json!({ "type": "user", "userId": user }),
            false => json!({ "type": "group", "groupId": chat, "userId": user }),
        };
        let event = json!({
            "type": kind, kind: content, "source": source, "replyToken": token, "mode": "active", "timestamp": now() * 1000,
            "webhookEventId": format!("01EVENT{}", self.ids), "deliveryContext": { "isRedelivery": false },
        });
        json!({ "destination": "U0", "events": [event] })
    }

    fn push(&mut self, record: &mut Record, request: &Request) -> Answer {
        let key = request.header("x-line-retry-key");
        if !key.is_empty() && !key.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
            return Self::error(400, "The value for the 'X-Line-Retry-Key' parameter is invalid");
        }
        if let Some(first) = self.pushed.get(key) {
            return Answer::json(
                409,
                &json!({ "message": "The retry key is already accepted", "sentMessages": first }),
            );
        }
        if self.is_over_quota {
            return Self::error(429, "You have reached your monthly limit.");
        }
        let answer = self.send(record, &request.text("to").unwrap_or_default(), &request.params);
        if answer.status == 200 && !key.is_empty() {
            self.pushed.insert(key.into(), json!([{ "id": self.ids.to_string() }]));
        }
        answer
    }

    /// `raw` is a text, or the address of an image.
    fn send(&mut self, record: &mut Record, chat: &str, body: &Value) -> Answer {
        let (message, word) =
            (&body["messages"][0], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let actions =
            message["quickReply"]["items"].as_array().into_iter().flatten().map(|item| &item["action"]);
        let buttons: Vec<_> = actions.map(|action| (word(&action["label"]), word(&action["data"]))).collect();
        let (text, image) = (word(&message["text"]), word(&message["originalContentUrl"]));
        let is_fit = match message["type"].as_str() {
            Some("text") => (1..=5000).contains(&text.encode_utf16().count()),
            Some("image") => image.starts_with("https://") && message["previewImageUrl"].is_string(),
            _ => false,
        };
        if !is_fit || buttons.len() > 13 || buttons.iter().any(|(label, _)| label.chars().count() > 20) {
            record.refusals.push(format!("invalid message: {message}"));
            return Self::bad_markup();
        }
        self.ids += 1;
        self.requests.push(body.clone());
        let (id, reply_to) =
            (self.ids.to_string(), message["quoteToken"].as_str().map(|token| token[1..].into()));
        record.sent.push(Sent {
            id: id.clone(),
            chat: chat.into(),
            raw: image + &text,
            text,
            buttons,
            reply_to,
            ..Sent::default()
        });
        Answer::json(200, &json!({ "sentMessages": [{ "id": id }] }))
    }
}
