//! WeCom as a company's own app sees it. Users are like `ZhangSan`, and a member's open id is
//! [`WeComApp::OPEN_ID`] before that.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use aes::cipher::block_padding::NoPadding;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::{Answer, Callback, File, Record, Request, Said, Sent, Service, StandIn, State};

pub type WeComApp = StandIn<Company>;

const AGENTS: [u64; 2] = [1_000_002, 1_000_003];

#[derive(Default)]
pub struct Company {
    /// Only the newest holds.
    tokens: usize,
    calls: u64,
    /// The kind of each upload, by its id.
    uploads: HashMap<String, String>,
    /// The app that each message went through.
    agents: Vec<u64>,
}

impl WeComApp {
    pub const CORP: &str = "ww0123abcd";
    pub const SECRET: &str = "app-FAKE-secret";
    pub const TOKEN: &str = "callbackFAKEtoken";
    /// Its last letter has bits to spare, as most keys' has.
    pub const AES_KEY: &str = "abcdefghijklmnopqrstuvwxyz0123456789FAKExyZ";
    pub const OPEN_ID: &str = "woOpenIdOfTheMemberCalled_";
    pub const SEND: &str = "message/send";
    pub const LOOK_UP: &str = "batch/openuserid_to_userid";

    pub fn expire_token(&self) {
        self.lock().service.tokens += 1;
    }

    pub fn agents_used(&self) -> Vec<u64> {
        self.lock().service.agents.clone()
    }

    /// The call that brings this message to the app `agent` of the company `corp`.
    pub fn call_with(message: &str, corp: &str, agent: u64, token: &str) -> Callback {
        let length = u32::try_from(message.len()).expect("a short message").to_be_bytes();
        let plain = [b"0123456789abcdef", &length[..], message.as_bytes(), corp.as_bytes()].concat();
        let sealed = BASE64_STANDARD.encode(encrypt(Self::AES_KEY, &plain));
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
        let mut parts = [token, &time, "4711", &sealed];
        parts.sort_unstable();
        let sum = digest(&SHA1_FOR_LEGACY_USE_ONLY, parts.concat().as_bytes());
        let signature: String = sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let pairs = [("msg_signature", signature.as_str()), ("timestamp", &time), ("nonce", "4711")];
        let query = Serializer::new(String::new()).extend_pairs(pairs).finish();
        let body = xml(&[("ToUserName", corp), ("Encrypt", &sealed), ("AgentID", &agent.to_string())]);
        Callback::post(&format!("/wecom/callback?{query}"), "text/xml", body)
    }
}

/// Padded to 32 bytes. The key is in base64 without its `=`.
pub(super) fn encrypt(key: &str, plain: &[u8]) -> Vec<u8> {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let key = GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(format!("{key}="));
    let (key, padding) = (key.expect("a key"), 32 - plain.len() % 32);
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(&key, &key[..16]).expect("32 bytes");
    cipher.encrypt_padded_vec::<NoPadding>(&[plain, &vec![padding as u8; padding]].concat())
}

fn xml(fields: &[(&str, &str)]) -> String {
    let field = |(name, text): &(&str, &str)| {
        format!("<{name}><![CDATA[{}]]></{name}>", text.replace("]]>", "]]]]><![CDATA[>"))
    };
    format!("<xml>{}</xml>", fields.iter().map(field).collect::<String>())
}

/// Why WeCom would not take this file as that kind, if it would not.
pub(super) fn media_flaw(kind: &str, file: &File) -> Option<&'static str> {
    let (most, fits) = match kind {
        "image" => (10 << 20, file.is_image()),
        "voice" => (2 << 20, file.bytes.starts_with(b"#!AMR")),
        "video" => (10 << 20, file.name.ends_with(".mp4")),
        other => (20 << 20, other == "file"),
    };
    (!fits || !(5..=most).contains(&file.bytes.len())).then_some("invalid media type or size")
}

/// The buttons of a card, unless WeCom would refuse it.
pub(super) fn buttons(card: &Value) -> Option<Vec<(String, String)>> {
    let task = card["task_id"].as_str()?;
    let is_id = task.len() <= 128 && task.chars().all(|c| c.is_ascii_alphanumeric() || "_-@".contains(c));
    let list = card["button_list"].as_array().filter(|list| is_id && (1..=6).contains(&list.len()))?;
    card["main_title"]["title"].as_str().filter(|_| card["card_type"] == "button_interaction")?;
    list.iter()
        .map(|button| Some((button["text"].as_str()?.into(), button["key"].as_str()?.into())))
        .collect()
}

fn failure(code: i64, reason: &str) -> Value {
    json!({ "errcode": code, "errmsg": format!("{reason}, more info at https://open.work.weixin.qq.com") })
}

impl Company {
    fn token(&self) -> String {
        format!("issued-FAKE-{}", self.tokens)
    }

    fn call(&mut self, record: &mut Record, said: &Said, fields: &[(&str, &str)]) {
        self.calls += 1;
        let (time, agent) = ((1_700_000_000 + self.calls).to_string(), AGENTS[0].to_string());
        let usual = [
            ("ToUserName", WeComApp::CORP),
            ("FromUserName", &said.user),
            ("CreateTime", &time),
            ("AgentID", &agent),
        ];
        let token = if said.is_forged { "guess" } else { WeComApp::TOKEN };
        record.call(WeComApp::call_with(&xml(&[&usual, fields].concat()), WeComApp::CORP, AGENTS[0], token));
    }

    fn send(&mut self, record: &mut Record, request: &Request) -> Result<Value, (i64, &'static str)> {
        // WeCom does not mind the content's type, and wechatpy names none.
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let [user, kind] =
            ["touser", "msgtype"].map(|name| body[name].as_str().unwrap_or_default().to_owned());
        let agent =
            body["agentid"].as_u64().filter(|id| AGENTS.contains(id)).ok_or((40056, "invalid agentid"))?;
        if user == "Gone" {
            return Err((81013, "user & party & tag all invalid"));
        }
        record.spend(&user, 30.0, 2.0).map_err(|_| (45009, "api freq out of limit"))?;
        let (content, id) = (&body[&kind], format!("msg{}", record.sent.len()));
        let pings = user == "@all" || user.contains('|');
        let mut sent = Sent { id, chat: Self::direct_chat(&user), pings, ..Sent::default() };
        match kind.as_str() {
            "text" => {
                let text = content["content"].as_str().filter(|text| (1..=2048).contains(&text.len()));
                sent.raw = text.ok_or((44004, "the text is empty, or would be cut"))?.into();
                sent.text = sent.raw.replace('\u{200b}', "");
            }
            "template_card" => {
                sent.buttons = buttons(content).ok_or((42027, "invalid template card"))?;
                sent.id = content["task_id"].as_str().unwrap_or_default().into();
            }
            _ => {
                let media = content["media_id"].as_str().filter(|id| self.uploads.get(*id) == Some(&kind));
                let index: usize = media.and_then(|id| id.parse().ok()).ok_or((40007, "invalid media_id"))?;
                (sent.file, sent.is_voice) = (Some(record.files[index].clone()), kind == "voice");
            }
        }
        let answer = json!({ "invaliduser": "", "msgid": sent.id });
        record.sent.push(sent);
        self.agents.push(agent);
        Ok(answer)
    }

    fn serve(&mut self, record: &mut Record, request: &Request) -> Result<Value, (i64, &'static str)> {
        let parameter = |name: &str| request.text(name).unwrap_or_default();
        match Self::name(request).as_str() {
            WeComApp::SEND => self.send(record, request),
            "agent/get" if AGENTS.iter().any(|id| id.to_string() == parameter("agentid")) => {
                Ok(json!({ "name": "小助手" }))
            }
            "agent/get" => Err((301_002, "not allow operate another agent")),
            "media/upload" => {
                let file = request.files.first().ok_or((41005, "media data missing"))?;
                media_flaw(&parameter("type"), file).map_or(Ok(()), |flaw| Err((40006, flaw)))?;
                let id = record.keep(file).to_string();
                self.uploads.insert(id.clone(), parameter("type"));
                Ok(json!({ "type": parameter("type"), "media_id": id }))
            }
            "message/update_template_card" if parameter("response_code").starts_with("code") => Ok(json!({})),
            WeComApp::LOOK_UP => {
                let pair = |id: &Value| {
                    Some(
                        json!({ "open_userid": id, "userid": id.as_str()?.strip_prefix(WeComApp::OPEN_ID)? }),
                    )
                };
                let asked = request.params["open_userid_list"].as_array().ok_or((40058, "invalid param"))?;
                Ok(json!({ "userid_list": asked.iter().filter_map(pair).collect::<Value>() }))
            }
            _ => Err((40058, "invalid request")),
        }
    }
}

impl Service for Company {
    const PORT: Option<&'static str> = Some("port");

    fn name(request: &Request) -> String {
        request.path.trim_start_matches("/cgi-bin/").into()
    }

    fn answer(stand_in: &WeComApp, request: &Request) -> Answer {
        let State { record, service: company } = &mut *stand_in.lock();
        let parameter = |name: &str| request.text(name).unwrap_or_default();
        let answer = match Self::name(request).as_str() {
            "gettoken" if parameter("corpsecret") != WeComApp::SECRET => failure(40001, "invalid credential"),
            "gettoken" => json!({ "errcode": 0, "access_token": company.token(), "expires_in": 7200 }),
            _ if parameter("access_token") != company.token() => failure(42001, "access_token expired"),
            "media/get" => match record.download(&parameter("media_id")) {
                Some(file) => return file,
                None => failure(40007, "invalid media_id"),
            },
            _ => match company.serve(record, request) {
                Ok(mut answer) => {
                    (answer["errcode"], answer["errmsg"]) = (0.into(), "ok".into());
                    answer
                }
                Err((code, reason)) => {
                    record.refusals.push(reason.into());
                    failure(code, reason)
                }
            },
        };
        Answer::json(200, &answer)
    }

    /// The token is in the query, which a proxy would echo too.
    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "errmsg": format!("{reason}?access_token=issued-FAKE-0") }))
    }

    fn limited(_: u64) -> Answer {
        Answer::json(200, &failure(45009, "api freq out of limit"))
    }

    fn bad_markup() -> Answer {
        Answer::json(200, &failure(40008, "invalid message type"))
    }

    fn settings(origin: &str) -> Value {
        json!({ "enabled": true, "extra": {
            "base_url": origin, "corp_id": WeComApp::CORP, "corp_secret": WeComApp::SECRET, "agent_id": AGENTS[0],
            "token": WeComApp::TOKEN, "encoding_aes_key": WeComApp::AES_KEY,
        } })
    }

    fn direct_chat(user: &str) -> String {
        format!("{}:{user}", WeComApp::CORP)
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let id = (7_000_000_000_000_000_000 + self.calls).to_string();
        let media = said.file.as_ref().map(|file| record.keep(file).to_string()).unwrap_or_default();
        let fields = match &said.file {
            None => vec![("MsgType", "text"), ("Content", said.text.as_str())],
            Some(_) if said.is_voice => vec![("MsgType", "voice"), ("MediaId", &media), ("Format", "amr")],
            Some(file) if file.is_image() => vec![("MsgType", "image"), ("MediaId", &media)],
            Some(file) => vec![("MsgType", "file"), ("MediaId", &media), ("FileName", &file.name)],
        };
        self.call(record, said, &[&fields[..], &[("MsgId", &id)]].concat());
        id
    }

    fn press(&mut self, record: &mut Record, user: &str, card: &Sent, data: &str) {
        let fields = [
            ("MsgType", "event"),
            ("Event", "template_card_event"),
            ("EventKey", data),
            ("TaskId", &card.id),
            ("CardType", "button_interaction"),
            ("ResponseCode", &format!("code{}", self.calls)),
        ];
        self.call(record, &Said::new(user, ""), &fields);
    }
}
