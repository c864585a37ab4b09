//! WeChat's iLink bot API and its CDN. Users are like `ann@im.wechat`.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use aes::Aes128;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Answer, File, Record, Request, Said, Sent, Service, StandIn, State, TICK};

pub type Weixin = StandIn<Ilink>;

const FILE_KEY: &[u8; 16] = b"0123456789abcdef";
const FILE_KEY_HEX: &str = "30313233343536373839616263646566";
const HOLD: Duration = Duration::from_secs(20);
const REPLIES_TO_A_MESSAGE: usize = 10;

#[derive(Default)]
pub struct Ilink {
    /// The cursor is how many of them have been had.
    messages: Vec<Value>,
    /// Each user's context that still holds.
    contexts: HashMap<String, String>,
    /// To each user, since their last message.
    replies: HashMap<String, usize>,
    plans: Vec<Value>,
    typing: Vec<u64>,
    sign_in: VecDeque<&'static str>,
}

impl Weixin {
    pub const TOKEN: &str = "bot1@im.bot:FAKEtoken";
    pub const ACCOUNT: &str = "bot1@im.bot";
    pub const SEND: &str = "sendmessage";
    /// What the phone shows, if the sign-in asks for a number.
    pub const NUMBER: &str = "42";

    pub fn expire_contexts(&self) {
        self.lock().service.contexts.clear();
    }

    /// Delivers a message with these fields.
    pub fn post_json(&self, user: &str, message: Value) {
        self.lock().service.deliver(user, message);
    }

    /// What each upload was announced as.
    pub fn upload_plans(&self) -> Vec<Value> {
        self.lock().service.plans.clone()
    }

    /// Each `status` that has been sent.
    pub fn typing(&self) -> Vec<u64> {
        self.lock().service.typing.clone()
    }

    /// The states that a sign-in goes through before it is confirmed.
    pub fn plan_sign_in(&self, states: &[&'static str]) {
        self.lock().service.sign_in = states.iter().copied().collect();
    }

    fn poll(&self, cursor: &str) -> Value {
        let (had, deadline) = (cursor.trim_start_matches("buf").parse().unwrap_or(0), Instant::now() + HOLD);
        while self.lock().service.messages.len() <= had && Instant::now() < deadline {
            std::thread::sleep(TICK);
        }
        let all = &self.lock().service.messages;
        json!({ "msgs": all.get(had..), "get_updates_buf": format!("buf{}", all.len()) })
    }
}

impl Ilink {
    fn deliver(&mut self, user: &str, mut message: Value) -> String {
        // Too large for a double, as the real ones are.
        let id = 7_400_000_000_000_000_001 + self.messages.len() as u64;
        let context = format!("context-FAKE-{id}");
        (message["message_id"], message["context_token"]) = (id.into(), context.as_str().into());
        (message["from_user_id"], message["to_user_id"]) = (user.into(), Weixin::ACCOUNT.into());
        self.contexts.insert(user.into(), context);
        self.replies.remove(user);
        self.messages.push(message);
        id.to_string()
    }

    fn send(&mut self, record: &mut Record, message: &Value) -> Result<Value, &'static str> {
        let user = message["to_user_id"].as_str().ok_or("no recipient")?;
        let is_whole = message["message_type"] == 2 && message["message_state"] == 2;
        message["client_id"].as_str().filter(|_| is_whole).ok_or("a field is missing")?;
        let (context, replies) =
            (message["context_token"].as_str(), self.replies.entry(user.into()).or_default());
        let is_stale =
            context.is_some_and(|context| self.contexts.get(user).is_none_or(|own| own != context));
        if is_stale || *replies >= REPLIES_TO_A_MESSAGE || record.spend("send", 2.0, 1.0).is_err() {
            return Ok(json!({ "ret": -2 }));
        }
        let Some([item]) = message["item_list"].as_array().map(Vec::as_slice) else {
            return Err("not one item");
        };
        let (id, reply_to) = (record.sent.len(), context.map(Into::into));
        let mut sent = Sent { id: id.to_string(), chat: user.into(), reply_to, ..Sent::default() };
        match item["type"].as_u64() {
            Some(1) => {
                let text =
                    item["text_item"]["text"].as_str().filter(|text| text.encode_utf16().count() <= 4000);
                sent.raw = text.ok_or("the text is too long")?.into();
                sent.text = sent.raw.replace('\\', "");
            }
            Some(2) => sent.file = Some(opened(record, &item["image_item"], "image").ok_or("a bad image")?),
            Some(4) => sent.file = Some(opened(record, &item["file_item"], "").ok_or("a bad file")?),
            Some(5) => sent.file = Some(opened(record, &item["video_item"], "video").ok_or("a bad video")?),
            _ => return Err("an unknown item"),
        }
        *replies += 1;
        record.sent.push(sent);
        Ok(json!({ "message_id": id }))
    }

    fn sign_in_state(&mut self, record: &Record, number: Option<String>) -> Value {
        if self.sign_in.front() == Some(&"need_verifycode") {
            if number.as_deref() != Some(Weixin::NUMBER) {
                return json!({ "status": "need_verifycode" });
            }
            self.sign_in.pop_front();
        }
        match self.sign_in.pop_front() {
            Some(state) => json!({ "status": state }),
            None => json!({
                "status": "confirmed", "bot_token": Weixin::TOKEN, "ilink_bot_id": Weixin::ACCOUNT,
                "baseurl": record.origin, "ilink_user_id": "ann@im.wechat",
            }),
        }
    }
}

/// What a phone makes of a file. It takes only a key whose hex is in base64.
fn opened(record: &Record, holder: &Value, kind: &str) -> Option<File> {
    let hex = String::from_utf8(BASE64_STANDARD.decode(holder["media"]["aes_key"].as_str()?).ok()?).ok()?;
    let byte = |at: usize| u8::from_str_radix(hex.get(2 * at..2 * at + 2)?, 16).ok();
    let cipher =
        ecb::Decryptor::<Aes128>::new_from_slice(&(0..16).map(byte).collect::<Option<Vec<_>>>()?).ok()?;
    let kept = record.files.get(holder["media"]["encrypt_query_param"].as_str()?.parse::<usize>().ok()?)?;
    let bytes = cipher.decrypt_padded_vec::<Pkcs7>(&kept.bytes).ok()?;
    let is_sized = holder["len"].as_str().and_then(|length| length.parse().ok()) == Some(bytes.len())
        || [&holder["mid_size"], &holder["video_size"]].contains(&&json!(kept.bytes.len()));
    is_sized.then(|| File { name: holder["file_name"].as_str().unwrap_or(kind).into(), bytes })
}

impl Service for Ilink {
    fn name(request: &Request) -> String {
        request.path.rsplit('/').next().unwrap_or_default().into()
    }

    fn answer(stand_in: &Weixin, request: &Request) -> Answer {
        let (name, parameter) = (Self::name(request), |name: &str| request.text(name).unwrap_or_default());
        let is_signed_in = request.header("authorization") == format!("Bearer {}", Weixin::TOKEN)
            && request.header("authorizationtype") == "ilink_bot_token"
            && !request.header("x-wechat-uin").is_empty();
        if name == "getupdates" && is_signed_in {
            return Answer::json(200, &stand_in.poll(&parameter("get_updates_buf")));
        }
        let State { record, service: ilink } = &mut *stand_in.lock();
        let answer = match name.as_str() {
            "download" => {
                return record
                    .download(&parameter("encrypted_query_param"))
                    .unwrap_or(Self::error(404, "gone"));
            }
            "upload" => {
                let plan = ilink.plans.iter().find(|plan| plan["filekey"] == parameter("filekey"));
                if plan.is_none_or(|plan| plan["filesize"] != request.body.len()) {
                    return Self::error(400, "not as announced");
                }
                let index = record.keep(&File { name: String::new(), bytes: request.body.clone() });
                return Answer::bytes(200, "").with("x-encrypted-param", index);
            }
            _ if request.header("ilink-app-id") != "bot" => Err("no app id"),
            "get_bot_qrcode" => {
                Ok(json!({ "qrcode": "q1", "qrcode_img_content": "https://weixin.test/q/q1" }))
            }
            "get_qrcode_status" if parameter("qrcode") == "q1" => {
                Ok(ilink.sign_in_state(record, request.text("verify_code")))
            }
            _ if !is_signed_in => Ok(json!({ "errcode": -14, "errmsg": "session timeout" })),
            "notifystart" => Ok(json!({ "ret": 0 })),
            "getconfig" => {
                Ok(json!({ "ret": 0, "typing_ticket": format!("for {}", parameter("ilink_user_id")) }))
            }
            "sendtyping" if parameter("typing_ticket") == format!("for {}", parameter("ilink_user_id")) => {
                ilink.typing.extend(request.params["status"].as_u64());
                Ok(json!({ "ret": 0 }))
            }
            "getuploadurl" => {
                ilink.plans.push(request.params.clone());
                Ok(json!({ "upload_param": "slot+/=" }))
            }
            Weixin::SEND => ilink.send(record, &request.params["msg"]),
            _ => Err("an unknown call"),
        };
        let refuse = |reason: &str| {
            record.refusals.push(reason.into());
            json!({ "ret": -3, "errmsg": reason })
        };
        Answer::json(200, &answer.unwrap_or_else(refuse))
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "errmsg": reason }))
    }

    fn limited(_: u64) -> Answer {
        Answer::json(200, &json!({ "ret": -2, "errmsg": "rate limited" }))
    }

    fn bad_markup() -> Answer {
        Answer::json(200, &json!({ "ret": -3 }))
    }

    fn settings(origin: &str) -> Value {
        json!({ "enabled": true, "extra": {
            "token": Weixin::TOKEN, "account_id": Weixin::ACCOUNT, "base_url": origin,
            "cdn_base_url": format!("{origin}/c2c"),
        } })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let mut item = json!({ "type": 1, "text_item": { "text": said.text } });
        if let Some(file) = &said.file {
            let bytes =
                ecb::Encryptor::<Aes128>::new(FILE_KEY.into()).encrypt_padded_vec::<Pkcs7>(&file.bytes);
            let index = record.keep(&File { name: String::new(), bytes }).to_string();
            let media =
                |key: &[u8]| json!({ "encrypt_query_param": index, "aes_key": BASE64_STANDARD.encode(key) });
            let in_hex = media(FILE_KEY_HEX.as_bytes());
            item = match (said.is_voice, file.is_image()) {
                (true, _) => json!({ "type": 3, "voice_item": { "media": in_hex, "text": said.text } }),
                (_, true) => json!({ "type": 2, "image_item": { "media": media(FILE_KEY) } }),
                _ => json!({ "type": 4, "file_item": { "media": in_hex, "file_name": file.name } }),
            };
        }
        if let Some(quoted) = &said.reply_to {
            item["ref_msg"] = json!({ "message_item": { "type": 1, "text_item": { "text": quoted.text } } });
        }
        let (kind, group) = (if said.from_bot { 2 } else { 1 }, said.chat.as_deref().unwrap_or_default());
        self.deliver(&said.user, json!({ "message_type": kind, "group_id": group, "item_list": [item] }))
    }

    fn press(&mut self, _: &mut Record, _: &str, _: &Sent, _: &str) {
        unreachable!("WeChat's bots have no buttons");
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.messages.extend(self.messages.last().cloned());
    }
}
