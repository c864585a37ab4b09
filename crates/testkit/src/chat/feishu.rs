//! Feishu's events, by the long connection or a signed and encrypted webhook. Users are like `ou_42`,
//! groups like `oc_1`, and a thread is its first message's id.
//!
//! An event that is not acknowledged goes to the next connection too.

use std::io;
use std::net::TcpStream;

use aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeEncrypt, KeyIvInit};
use prost::Message;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::feishu_web::{self, APP_ID, BOT, SECRET, Store};
use super::wire::Link;
use super::{Answer, Callback, Record, Request, Said, Sent, Service, StandIn, State};

pub type Feishu = StandIn<FeishuTenant<false>>;
pub type FeishuWebhook = StandIn<FeishuTenant<true>>;

const ENCRYPT_KEY: &str = "FAKE-encrypt-key";
const VERIFICATION_TOKEN: &str = "FAKE-verification-token";
const SERVICE: i32 = 77;
/// Small, so that most events are split.
const PIECE_BYTES: usize = 400;

#[derive(Default)]
pub struct FeishuTenant<const WEBHOOK: bool> {
    store: Store,
    /// Those that are not acknowledged: each one's number, payload, and the connection that last had it.
    events: Vec<(u64, Vec<u8>, usize)>,
    count: u64,
    newest: Value,
    raw: Vec<Vec<u8>>,
    heard: Vec<Vec<u8>>,
}

/// The first four are required, which only optional fields can check.
#[derive(Message)]
struct Frame {
    #[prost(uint64, optional, tag = "1")]
    seq_id: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    log_id: Option<u64>,
    #[prost(int32, optional, tag = "3")]
    service: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    method: Option<i32>,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
}

#[derive(Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl<const WEBHOOK: bool> StandIn<FeishuTenant<WEBHOOK>> {
    pub const SEND: &'static str = "send";

    /// Delivers this `message`, over the usual fields of one in the user's direct chat.
    pub fn post_json(&self, user: &str, message: Value) -> String {
        let State { record, service } = &mut *self.lock();
        service.publish(record, &Said::new(user, ""), message)
    }

    /// A direct message from someone with these ids.
    pub fn post_as(&self, ids: Value, text: &str) {
        let State { record, service } = &mut *self.lock();
        let message = json!({
            "message_id": "om_0", "chat_id": "oc_0", "chat_type": "p2p", "message_type": "text",
            "content": json!({ "text": text }).to_string(),
        });
        let event = json!({ "sender": { "sender_id": ids, "sender_type": "user" }, "message": message });
        service.deliver(record, "im.message.receive_v1", event, false);
    }

    pub fn expire_tokens(&self) {
        self.lock().service.store.tokens += 1;
    }

    pub fn recall(&self, message: &str) {
        self.lock().service.store.messages.remove(message);
    }
}

impl FeishuWebhook {
    /// The call by which Feishu checks an address.
    pub fn challenge(challenge: &str, is_forged: bool) -> Callback {
        let event =
            json!({ "type": "url_verification", "challenge": challenge, "token": VERIFICATION_TOKEN });
        let body = seal(&event, if is_forged { "another key" } else { ENCRYPT_KEY });
        Callback::post("/feishu/webhook", "application/json", body)
    }
}

impl Feishu {
    pub fn unacknowledged(&self) -> usize {
        self.lock().service.events.len()
    }

    /// Sends these bytes as a binary frame.
    pub fn tell_raw(&self, bytes: Vec<u8>) {
        self.lock().service.raw.push(bytes);
    }

    /// A frame that claims to be one piece of an event.
    pub fn piece(id: u64, sum: &str, seq: &str, payload: &[u8]) -> Vec<u8> {
        let name = id.to_string();
        frame(
            id,
            1,
            &[("type", "event"), ("message_id", &name), ("sum", sum), ("seq", seq), ("trace_id", "t")],
            payload,
        )
    }

    /// What the bot has sent on its sockets.
    pub fn frames_heard(&self) -> Vec<Vec<u8>> {
        self.lock().service.heard.clone()
    }
}

impl<const WEBHOOK: bool> Service for FeishuTenant<WEBHOOK> {
    const PORT: Option<&'static str> = if WEBHOOK { Some("webhook_port") } else { None };

    fn name(request: &Request) -> String {
        match (request.method.as_str(), request.path.rsplit('/').next().unwrap_or_default()) {
            ("POST", "messages" | "reply") => "send".into(),
            ("PATCH", _) => "edit".into(),
            ("GET", last) if last.starts_with("om_") => "fetch".into(),
            (_, "internal") => "token".into(),
            (_, last) => last.into(),
        }
    }

    fn answer(stand_in: &StandIn<Self>, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        if request.path != "/callback/ws/endpoint" {
            return service.store.answer(record, request);
        }
        if request.params["AppID"] != APP_ID || request.params["AppSecret"] != SECRET {
            return feishu_web::failure(200, 514, "auth failed");
        }
        let url = record.socket_url(&format!("/link?device_id=1&service_id={SERVICE}"));
        Answer::json(
            200,
            &json!({ "code": 0, "msg": "", "data": { "URL": url, "ClientConfig": client_config() } }),
        )
    }

    fn error(status: u16, reason: &str) -> Answer {
        feishu_web::failure(status, 2200, reason)
    }

    fn limited(seconds: u64) -> Answer {
        feishu_web::failure(400, 99991400, "request trigger frequency limit")
            .with("x-ogw-ratelimit-reset", seconds)
    }

    fn bad_markup() -> Answer {
        feishu_web::failure(400, 230099, "Failed to create card content")
    }

    fn settings(origin: &str) -> Value {
        let mut extra = json!({ "base_url": origin, "app_id": APP_ID, "app_secret": SECRET });
        if WEBHOOK {
            extra["connection_mode"] = "webhook".into();
            (extra["encrypt_key"], extra["verification_token"]) =
                (ENCRYPT_KEY.into(), VERIFICATION_TOKEN.into());
        }
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        feishu_web::direct_chat(user)
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let (kind, content) = match &said.file {
            Some(file) if file.is_image() => {
                ("image", json!({ "image_key": format!("img_{}", record.keep(file)) }))
            }
            Some(file) => {
                let content =
                    json!({ "file_key": format!("file_{}", record.keep(file)), "file_name": file.name });
                (if said.is_voice { "audio" } else { "file" }, content)
            }
            None => (
                "text",
                json!({ "text": format!("{}{}", if said.mention { "@_user_1 " } else { "" }, said.text) }),
            ),
        };
        let parent = said.reply_to.as_ref().map(|sent| &sent.id).or(said.thread.as_ref());
        let mention = json!([{ "key": "@_user_1", "id": { "open_id": BOT }, "name": "Talaria" }]);
        let message = json!({
            "message_type": kind, "content": content.to_string(), "mentions": said.mention.then_some(mention),
            "parent_id": parent, "root_id": said.thread.as_ref().or(parent),
            "thread_id": said.thread.as_ref().map(|root| root.replace("om_", "omt_")),
        });
        self.publish(record, said, message)
    }

    fn press(&mut self, record: &mut Record, user: &str, sent: &Sent, value: &str) {
        let event = json!({
            "operator": ids(user), "action": { "tag": "button", "value": value.parse::<Value>().ok() },
            "context": { "open_message_id": sent.id, "open_chat_id": sent.chat }, "host": "im_message",
        });
        self.deliver(record, "card.action.trigger", event, false);
    }

    fn redeliver(&mut self, record: &mut Record) {
        self.deliver(record, "im.message.receive_v1", self.newest.clone(), false);
    }

    fn converse(stand_in: &StandIn<Self>, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let mut link = Link::accept(request, socket)?;
        let connection = {
            let record = &mut stand_in.lock().record;
            record.connections += 1;
            record.connections
        };
        loop {
            let heard = link.hear_binary()?;
            let mut state = stand_in.lock();
            let State { record, service } = &mut *state;
            let mut out = std::mem::take(&mut service.raw);
            out.extend(heard.and_then(|bytes| service.hear(record, bytes)));
            for (id, payload, had_by) in service.events.iter_mut().filter(|(.., had_by)| *had_by < connection)
            {
                *had_by = connection;
                let sum = payload.len().div_ceil(PIECE_BYTES).to_string();
                let pieces = payload.chunks(PIECE_BYTES).enumerate().rev();
                out.extend(pieces.map(|(seq, piece)| Feishu::piece(*id, &sum, &seq.to_string(), piece)));
            }
            drop(state);
            out.into_iter().try_for_each(|frame| link.tell_binary(frame))?;
        }
    }
}

impl<const WEBHOOK: bool> FeishuTenant<WEBHOOK> {
    fn publish(&mut self, record: &mut Record, said: &Said, given: Value) -> String {
        let chat = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        let mut message =
            json!({ "chat_id": chat, "chat_type": if said.chat.is_some() { "group" } else { "p2p" } });
        given.as_object().into_iter().flatten().for_each(|(key, value)| message[key] = value.clone());
        let id = self.store.keep(
            &chat,
            said.thread.clone(),
            &said.user,
            &message["message_type"],
            &message["content"],
        );
        message["message_id"] = id.as_str().into();
        let kind = if said.from_bot { "bot" } else { "user" };
        let sender = json!({ "sender_id": ids(&said.user), "sender_type": kind });
        self.newest = json!({ "sender": sender, "message": message });
        self.deliver(record, "im.message.receive_v1", self.newest.clone(), said.is_forged);
        id
    }

    fn deliver(&mut self, record: &mut Record, kind: &str, event: Value, is_forged: bool) {
        self.count += 1;
        let token = if WEBHOOK { VERIFICATION_TOKEN } else { "" };
        let header = json!({ "event_id": self.count.to_string(), "event_type": kind, "token": token });
        let envelope = json!({ "schema": "2.0", "header": header, "event": event });
        if !WEBHOOK {
            return self.events.push((self.count, envelope.to_string().into_bytes(), 0));
        }
        let (body, time, nonce) = (seal(&envelope, ENCRYPT_KEY), "1700000000", self.count);
        let signed = format!("{time}{nonce}{}{body}", if is_forged { "another key" } else { ENCRYPT_KEY });
        let signature: Vec<_> =
            digest(&SHA256, signed.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let call = Callback::post("/feishu/webhook", "application/json", body)
            .with("X-Lark-Signature", signature.concat());
        record.call(call.with("X-Lark-Request-Timestamp", time).with("X-Lark-Request-Nonce", nonce));
    }

    /// Returns the answer to a ping.
    fn hear(&mut self, record: &mut Record, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let heard = Frame::decode(&bytes[..]).unwrap_or_default();
        self.heard.push(bytes);
        match (heard.seq_id, heard.log_id, heard.service, heard.method) {
            (Some(_), Some(_), Some(SERVICE), Some(0)) => {
                return Some(frame(0, 0, &[("type", "pong")], client_config().to_string().as_bytes()));
            }
            (Some(id), Some(_), Some(SERVICE), Some(1)) => {
                let is_taken =
                    serde_json::from_slice::<Value>(&heard.payload).is_ok_and(|answer| answer["code"] == 200);
                self.events.retain(|(own, ..)| !is_taken || *own != id);
            }
            _ => record.refusals.push(format!("a malformed frame: {heard:?}")),
        }
        None
    }
}

fn frame(id: u64, method: i32, headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let headers =
        headers.iter().map(|&(key, value)| Header { key: key.into(), value: value.into() }).collect();
    let (service, method) = (Some(SERVICE), Some(method));
    Frame { seq_id: Some(id), log_id: Some(0), service, method, headers, payload: payload.into() }
        .encode_to_vec()
}

fn client_config() -> Value {
    json!({ "ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30, "PingInterval": 120 })
}

/// The user id of `ou_42` is `42`.
fn ids(user: &str) -> Value {
    json!({ "open_id": user, "user_id": user.trim_start_matches("ou_"), "union_id": user.replace("ou_", "on_") })
}

fn seal(event: &Value, key: &str) -> String {
    let (plain, key) = (event.to_string(), digest(&SHA256, key.as_bytes()));
    let iv = digest(&SHA256, plain.as_bytes()).as_ref()[..16].to_vec();
    let cipher = cbc::Encryptor::<Aes256>::new_from_slices(key.as_ref(), &iv).expect("the sizes are right");
    let sealed = [iv, cipher.encrypt_padded_vec::<Pkcs7>(plain.as_bytes())].concat();
    json!({ "encrypt": BASE64_STANDARD.encode(sealed) }).to_string()
}
