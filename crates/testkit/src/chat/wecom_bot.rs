//! The long connection of WeCom's smart bots. Users are like `ZhangSan`, and groups like `wr1`.
//!
//! A new connection evicts the old one, and what is said while there is none is lost.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::wecom_app::{buttons, encrypt, media_flaw};
use super::wire::Link;
use super::{Answer, File, Record, Request, Said, Sent, Service, StandIn, State, Trouble};

pub type WeComBot = StandIn<SmartBot>;

const FILE_KEY: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFG";

type Outcome = Result<Value, (i64, &'static str)>;

#[derive(Default)]
pub struct SmartBot {
    /// For the newest connection.
    untold: Vec<Value>,
    newest: Value,
    callbacks: usize,
    /// The chat of each callback that can still be answered.
    requests: HashMap<String, String>,
    /// Whether each stream is finished.
    streams: HashMap<String, bool>,
    /// Each with its plan and its chunks.
    uploads: Vec<(Value, BTreeMap<u64, Vec<u8>>)>,
}

impl WeComBot {
    pub const BOT: &str = "aib0123";
    pub const SECRET: &str = "bot-FAKE-secret";
    /// Answers and unprompted messages alike.
    pub const SEND: &str = "send";

    /// From now on, no earlier callback or stream can be answered.
    pub fn expire_requests(&self) {
        self.lock().service.requests.clear();
    }

    pub fn unfinished_streams(&self) -> usize {
        self.lock().service.streams.values().filter(|is_finished| !**is_finished).count()
    }

    /// What each upload was announced as.
    pub fn upload_plans(&self) -> Vec<Value> {
        self.lock().service.uploads.iter().map(|(plan, _)| plan.clone()).collect()
    }

    /// Delivers a message with these fields.
    pub fn post_json(&self, user: &str, body: Value) {
        self.lock().service.deliver(&Said::new(user, ""), body);
    }
}

impl SmartBot {
    fn deliver(&mut self, said: &Said, mut body: Value) -> String {
        self.callbacks += 1;
        let (request, is_event) = (format!("req{}", self.callbacks), body["msgtype"] == "event");
        (body["msgid"], body["aibotid"]) = (format!("msg{}", self.callbacks).into(), WeComBot::BOT.into());
        (body["from"], body["chattype"]) = (json!({ "userid": said.user }), "single".into());
        if let Some(group) = &said.chat {
            (body["chatid"], body["chattype"]) = (group.as_str().into(), "group".into());
        }
        if !is_event {
            self.requests.insert(request.clone(), said.chat.as_ref().unwrap_or(&said.user).clone());
        }
        let command = if is_event { "aibot_event_callback" } else { "aibot_msg_callback" };
        self.newest = json!({ "cmd": command, "headers": { "req_id": request }, "body": body });
        self.untold.push(self.newest.clone());
        request
    }

    fn serve(&mut self, record: &mut Record, frame: &Value) -> Outcome {
        let (body, request) = (&frame["body"], frame["headers"]["req_id"].as_str().unwrap_or_default());
        let upload =
            body["upload_id"].as_str().and_then(|id| self.uploads.get_mut(id.parse::<usize>().ok()?));
        match (frame["cmd"].as_str().unwrap_or_default(), upload) {
            ("ping", _) => Ok(Value::Null),
            ("aibot_respond_update_msg", _) if body["template_card"]["task_id"].is_string() => {
                Ok(Value::Null)
            }
            ("aibot_respond_msg", _) => {
                let chat = self.requests.get(request).ok_or((846_608, "stream message update expired"))?;
                let sent = Sent { chat: chat.clone(), reply_to: Some(request.into()), ..Sent::default() };
                self.show(record, sent, body)
            }
            ("aibot_send_msg", _) if body["msgtype"] != "stream" => {
                let chat = body["chatid"]
                    .as_str()
                    .filter(|chat| *chat != "Gone")
                    .ok_or((93006, "invalid chatid"))?;
                self.show(record, Sent { chat: chat.into(), ..Sent::default() }, body)
            }
            ("aibot_upload_media_init", _) => {
                self.uploads.push((body.clone(), BTreeMap::new()));
                Ok(json!({ "upload_id": (self.uploads.len() - 1).to_string() }))
            }
            ("aibot_upload_media_chunk", Some((plan, chunks))) => {
                let bytes = body["base64_data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
                let index =
                    body["chunk_index"].as_u64().filter(|at| Some(*at) < plan["total_chunks"].as_u64());
                let chunk = index.zip(bytes.filter(|bytes| bytes.len() <= 512 << 10));
                chunks.extend([chunk.ok_or((40058, "invalid chunk"))?]);
                Ok(Value::Null)
            }
            ("aibot_upload_media_finish", Some((plan, chunks))) => {
                let name = plan["filename"].as_str().unwrap_or_default().into();
                let file = File { name, bytes: chunks.values().flatten().copied().collect() };
                let flaw = media_flaw(plan["type"].as_str().unwrap_or_default(), &file);
                match flaw.or((plan["total_size"] != file.bytes.len()).then_some("chunks are missing")) {
                    Some(flaw) => Err((40006, flaw)),
                    None => Ok(json!({ "type": plan["type"], "media_id": record.keep(&file).to_string() })),
                }
            }
            _ => Err((40058, "invalid request")),
        }
    }

    fn show(&mut self, record: &mut Record, mut sent: Sent, body: &Value) -> Outcome {
        let kind = body["msgtype"].as_str().unwrap_or_default();
        let content = &body[kind];
        sent.id = content["id"].as_str().or(content["task_id"].as_str()).unwrap_or_default().into();
        match kind {
            "stream" | "markdown" => {
                let text = content["content"].as_str().filter(|text| text.len() <= 20_480);
                sent.raw = text.ok_or((40058, "the content is too long"))?.into();
                (sent.text, sent.pings) = (sent.raw.replace(['\\', '\u{200b}'], ""), sent.raw.contains("<@"));
            }
            "template_card" => sent.buttons = buttons(content).ok_or((42027, "invalid template card"))?,
            _ => {
                let file =
                    content["media_id"].as_str().and_then(|id| record.files.get(id.parse::<usize>().ok()?));
                sent.file = Some(file.ok_or((40008, "invalid message type"))?.clone());
                sent.is_voice = kind == "voice";
            }
        }
        if kind == "stream" {
            if self.streams.get(&sent.id) == Some(&true) {
                return Err((846_608, "the stream is finished"));
            }
            self.streams.insert(sent.id.clone(), content["finish"] == true);
            if let Some(shown) = record.message(&sent.chat, &sent.id) {
                shown.replace(sent);
                return Ok(Value::Null);
            }
        }
        record.spend(&sent.chat, 30.0, 2.0).map_err(|_| (846_607, "frequency limit exceeded"))?;
        record.sent.push(sent);
        Ok(Value::Null)
    }

    /// `None` to hang up. `own` is the connection's number, once it has subscribed.
    fn answer_frame(&mut self, record: &mut Record, frame: &Value, own: &mut usize) -> Option<Outcome> {
        let command = frame["cmd"].as_str().unwrap_or_default();
        let is_message = matches!(command, "aibot_respond_msg" | "aibot_send_msg");
        Some(match record.note(if is_message { WeComBot::SEND } else { command }.into()) {
            Some(Trouble::Limited(_)) => Err((846_607, "frequency limit exceeded")),
            Some(Trouble::Status(_) | Trouble::Markup) => Err((-1, "system busy")),
            Some(Trouble::DropBefore) => return None,
            Some(Trouble::DropAfter | Trouble::StallAfter) => {
                return self.serve(record, frame).err().map(Err);
            }
            None if command == "aibot_subscribe" => {
                if frame["body"]["bot_id"] != WeComBot::BOT || frame["body"]["secret"] != WeComBot::SECRET {
                    return Some(Err((853_000, "invalid bot_id or secret")));
                }
                record.connections += 1;
                *own = record.connections;
                self.untold.clear();
                Ok(Value::Null)
            }
            None if *own == 0 => Err((846_609, "aibot websocket not subscribed")),
            None => {
                self.serve(record, frame).inspect_err(|(_, reason)| record.refusals.push((*reason).into()))
            }
        })
    }
}

impl Service for SmartBot {
    fn name(request: &Request) -> String {
        request.path.split('/').nth(1).unwrap_or_default().into()
    }

    fn answer(stand_in: &WeComBot, request: &Request) -> Answer {
        let index = request.path.strip_prefix("/file/").and_then(|index| index.parse::<usize>().ok());
        let Some(file) = index.and_then(|index| stand_in.lock().record.files.get(index).cloned()) else {
            return Self::error(403, "expired");
        };
        let name: String = byte_serialize(file.name.as_bytes()).collect();
        Answer::bytes(200, encrypt(FILE_KEY, &file.bytes))
            .with("content-disposition", format!("attachment; filename=\"{}\"", name.replace('+', "%20")))
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::bytes(status, reason)
    }

    fn limited(_: u64) -> Answer {
        Self::error(429, "too many requests")
    }

    fn bad_markup() -> Answer {
        Self::error(400, "bad request")
    }

    fn settings(origin: &str) -> Value {
        let url = origin.replace("http", "ws");
        json!({ "enabled": true, "extra": { "websocket_url": url, "bot_id": WeComBot::BOT, "secret": WeComBot::SECRET } })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let text = json!({ "content": format!("{}{}", if said.mention { "@小助手\u{2005}" } else { "" }, said.text) });
        let mut body = match &said.file {
            None => json!({ "msgtype": "text", "text": text }),
            Some(_) if said.is_voice => json!({ "msgtype": "voice", "voice": text }),
            Some(file) => {
                let index = record.keep(file);
                let media = json!({ "url": format!("{}/file/{index}", record.origin), "aeskey": FILE_KEY });
                let items =
                    json!([{ "msgtype": "text", "text": text }, { "msgtype": "image", "image": media }]);
                match file.is_image() {
                    true => json!({ "msgtype": "mixed", "mixed": { "msg_item": items } }),
                    false => json!({ "msgtype": "file", "file": media }),
                }
            }
        };
        if let Some(quoted) = &said.reply_to {
            body["quote"] = json!({ "msgtype": "text", "text": { "content": quoted.text } });
        }
        self.deliver(said, body)
    }

    fn press(&mut self, _: &mut Record, user: &str, card: &Sent, data: &str) {
        let press = json!({ "card_type": "button_interaction", "event_key": data, "task_id": card.id });
        let event = json!({ "eventtype": "template_card_event", "template_card_event": press });
        let said = Said { chat: Some(card.chat.clone()).filter(|chat| chat != user), ..Said::new(user, "") };
        self.deliver(&said, json!({ "msgtype": "event", "event": event }));
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.untold.push(self.newest.clone());
    }

    fn converse(stand_in: &WeComBot, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let (mut link, mut own) = (Link::accept(request, socket)?, 0);
        loop {
            let frame = link.hear()?;
            let mut state = stand_in.lock();
            let State { record, service: bot } = &mut *state;
            if own != 0 && own != record.connections {
                drop(state);
                let body = json!({ "msgtype": "event", "event": { "eventtype": "disconnected_event" } });
                link.tell(
                    &json!({ "cmd": "aibot_event_callback", "headers": { "req_id": "bye" }, "body": body }),
                )?;
                return link.close(1000);
            }
            let mut out = Vec::new();
            if !frame.is_null() {
                let (code, reason, body) = match bot.answer_frame(record, &frame, &mut own) {
                    Some(Ok(body)) => (0, "ok", body),
                    Some(Err((code, reason))) => (code, reason, Value::Null),
                    None => return Ok(()),
                };
                out.push(
                    json!({ "headers": frame["headers"], "errcode": code, "errmsg": reason, "body": body }),
                );
            }
            if own != 0 {
                out.append(&mut bot.untold);
            }
            drop(state);
            out.iter().try_for_each(|frame| link.tell(frame))?;
        }
    }
}
