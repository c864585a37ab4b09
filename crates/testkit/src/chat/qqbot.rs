//! QQ's gateway and API. Users are like `A42`, groups like `C1`, and channels are numbers.
//!
//! A session that is resumed gets what it missed, and a new one does not.

use std::collections::HashMap;
use std::io;
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::wire::Link;
use super::{Answer, File, Record, Request, Said, Sent, Service, StandIn, State};

pub type QqBot = StandIn<QqPlatform>;

const APP_ID: &str = "102000001";
const SECRET: &str = "FAKE-client-secret";
const BOT: &str = "1234";
const MAX_CHARS: usize = 4000;
const MAX_REPLIES: usize = 4;

#[derive(Default)]
pub struct QqPlatform {
    /// Only the token of this number holds.
    tokens: usize,
    /// Only the session of this number can be resumed.
    session: usize,
    /// An event's `s` is its place here, from 2.
    events: Vec<Value>,
    newest: (String, Value),
    /// The `msg_seq`s that each message or event has been answered with.
    replies: HashMap<String, Vec<Value>>,
    proactive: usize,
    forbids_proactive: bool,
    order: Option<Value>,
    closing: Option<u16>,
}

/// A code, and what it means.
type Refusal = (u32, &'static str);

impl QqBot {
    pub const SEND: &str = "messages";

    /// Dispatches this event, to which an `id` is added.
    pub fn post_json(&self, kind: &str, event: Value) -> String {
        self.lock().service.publish(kind, event)
    }

    pub fn expire_tokens(&self) {
        self.lock().service.tokens += 1;
    }

    pub fn expire_session(&self) {
        self.lock().service.session += 1;
    }

    /// How many messages have been taken that answer nothing.
    pub fn proactive(&self) -> usize {
        self.lock().service.proactive
    }

    pub fn forbid_proactive(&self) {
        self.lock().service.forbids_proactive = true;
    }

    pub fn ask_to_reconnect(&self) {
        self.lock().service.order = Some(json!({ "op": 7 }));
    }

    pub fn close_with(&self, code: u16) {
        self.lock().service.closing = Some(code);
    }

    /// Whether no socket has been closed yet for [`QqBot::close_with`].
    pub fn is_closing(&self) -> bool {
        self.lock().service.closing.is_some()
    }
}

impl Service for QqPlatform {
    fn name(request: &Request) -> String {
        let name = request.path.rsplit('/').next().unwrap_or_default();
        if request.method == "PUT" { "interactions" } else { name }.into()
    }

    fn answer(stand_in: &QqBot, request: &Request) -> Answer {
        let State { record, service: qq } = &mut *stand_in.lock();
        let (path, params) = (request.path.split('/').skip(1).collect::<Vec<_>>(), &request.params);
        let outcome = match path[..] {
            ["app", "getAppAccessToken"] if params["appId"] == APP_ID && params["clientSecret"] == SECRET => {
                Ok(json!({ "access_token": qq.token(), "expires_in": "7200" }))
            }
            ["app", "getAppAccessToken"] => return failure(200, (100016, "invalid appid or secret")),
            _ if request.header("authorization") != format!("QQBot {}", qq.token()) => {
                return failure(500, (11244, "token not exist or expire"));
            }
            ["users", "@me"] => Ok(json!({ "id": BOT, "username": "Talaria" })),
            ["gateway", ..] => {
                let limit =
                    json!({ "total": 1500, "remaining": 1500, "reset_after": 1, "max_concurrency": 5 });
                Ok(
                    json!({ "url": record.socket_url("/websocket"), "shards": 1, "session_start_limit": limit }),
                )
            }
            ["interactions", _] => Ok(json!({})),
            ["download", index] => {
                return record.download(index).unwrap_or_else(|| Self::error(404, "no such file"));
            }
            ["v2", kind, chat, _] if (kind == "groups") != chat.starts_with('C') => {
                Err((40054002, "no such chat"))
            }
            ["v2", _, _, "files"] => upload(record, request),
            ["v2", _, chat, "messages"] => qq.send(record, request, chat, false),
            ["channels" | "dms", chat, "messages"] => qq.send(record, request, chat, true),
            _ => Err((11001, "no such call")),
        };
        outcome.map_or_else(|refusal| failure(400, refusal), |body| Answer::json(200, &body))
    }

    fn error(status: u16, reason: &str) -> Answer {
        failure(status, (500000, reason))
    }

    fn limited(seconds: u64) -> Answer {
        failure(429, (100017, "接口调用超过频率限制")).with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        failure(400, (40034012, "不允许发送原生 markdown"))
    }

    fn settings(origin: &str) -> Value {
        let token_url = format!("{origin}/app/getAppAccessToken");
        let extra =
            json!({ "base_url": origin, "token_url": token_url, "app_id": APP_ID, "client_secret": SECRET });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let (user, text) = (&said.user, &said.text);
        let (kind, mut event) = match &said.chat {
            None => ("C2C_MESSAGE_CREATE", json!({ "author": { "user_openid": user }, "content": text })),
            Some(group) if group.starts_with('C') => {
                let author = json!({ "member_openid": user });
                let event = json!({ "author": author, "group_openid": group, "content": format!(" {text}") });
                ("GROUP_AT_MESSAGE_CREATE", event)
            }
            Some(channel) => {
                let content = format!(
                    "<@!{BOT}> {}",
                    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
                );
                let author = json!({ "id": user, "username": "小安", "bot": said.from_bot });
                (
                    "AT_MESSAGE_CREATE",
                    json!({ "author": author, "channel_id": channel, "guild_id": "9", "content": content }),
                )
            }
        };
        if let Some(file) = &said.file {
            let at = record.keep(file);
            let url = format!("{}/download/{at}", record.origin);
            let kind = if said.is_voice { "voice".into() } else { file.media_type() };
            event["attachments"] = json!([{ "url": url, "filename": file.name, "content_type": kind }]);
        }
        if let Some(sent) = &said.reply_to {
            (event["message_type"], event["msg_elements"]) = (103.into(), json!([{ "content": sent.text }]));
        }
        self.publish(kind, event)
    }

    fn press(&mut self, _: &mut Record, user: &str, sent: &Sent, data: &str) {
        let mut event = match &sent.chat {
            group if group.starts_with('C') => {
                json!({ "chat_type": 1, "group_openid": group, "group_member_openid": user })
            }
            chat if chat == user => json!({ "chat_type": 2, "user_openid": user }),
            channel => json!({ "chat_type": 0, "channel_id": channel }),
        };
        event["data"] =
            json!({ "type": 11, "resolved": { "button_data": data, "button_id": "0", "user_id": user } });
        self.publish("INTERACTION_CREATE", event);
    }

    fn redeliver(&mut self, _: &mut Record) {
        let (kind, event) = self.newest.clone();
        self.dispatch(&kind, event);
    }

    fn converse(stand_in: &QqBot, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let mut link = Link::accept(request, socket)?;
        link.tell(&json!({ "op": 10, "d": { "heartbeat_interval": 41250 } }))?;
        // How many of the events this connection is past, once it has a session.
        let mut told = None;
        loop {
            let heard = link.hear()?;
            let mut state = stand_in.lock();
            let State { record, service: qq } = &mut *state;
            let (mut out, mut closing) = (Vec::new(), None);
            match (heard["op"].as_u64(), &heard["d"]) {
                (Some(1), _) => out.push(json!({ "op": 11 })),
                (Some(2 | 6), given) if given["token"] != format!("QQBot {}", qq.token()) => {
                    closing = Some(4004)
                }
                (Some(2), given) if given["intents"].as_u64().unwrap_or(0) & (1 << 25) == 0 => {
                    closing = Some(4013)
                }
                (Some(2), _) => {
                    (qq.session, record.connections, told) =
                        (qq.session + 1, record.connections + 1, Some(qq.events.len()));
                    let user = json!({ "id": BOT, "username": "Talaria", "bot": true });
                    let id = qq.session.to_string();
                    let ready = json!({ "version": 1, "session_id": id, "user": user, "shard": [0, 1] });
                    out.push(json!({ "op": 0, "t": "READY", "s": qq.events.len() + 1, "d": ready }));
                }
                (Some(6), given) if given["session_id"] == qq.session.to_string().as_str() => {
                    let seen = given["seq"].as_u64().unwrap_or(1) as usize - 1;
                    out.extend_from_slice(&qq.events[seen..]);
                    (record.connections, told) = (record.connections + 1, Some(qq.events.len()));
                    out.push(json!({ "op": 0, "t": "RESUMED", "s": qq.events.len() + 1, "d": "" }));
                }
                (Some(6), _) => out.push(json!({ "op": 9, "d": false })),
                _ => {}
            }
            if let Some(told) = &mut told {
                out.extend_from_slice(&qq.events[std::mem::replace(told, qq.events.len())..]);
                out.extend(qq.order.take());
                closing = qq.closing.take();
            }
            drop(state);
            out.iter().try_for_each(|frame| link.tell(frame))?;
            if let Some(code) = closing {
                return link.close(code);
            }
        }
    }
}

impl QqPlatform {
    fn token(&self) -> String {
        format!("FAKE{}token", self.tokens)
    }

    fn publish(&mut self, kind: &str, mut event: Value) -> String {
        let id = format!("ROBOT1.0_{}!!", self.events.len());
        event["id"] = id.as_str().into();
        self.newest = (kind.into(), event.clone());
        self.dispatch(kind, event);
        id
    }

    fn dispatch(&mut self, kind: &str, event: Value) {
        let seq = self.events.len() + 2;
        self.events.push(json!({ "op": 0, "t": kind, "s": seq, "id": format!("{kind}:{seq}"), "d": event }));
    }

    fn send(
        &mut self,
        record: &mut Record,
        request: &Request,
        chat: &str,
        in_guild: bool,
    ) -> Result<Value, Refusal> {
        let sent = content(record, request, in_guild)
            .inspect_err(|(_, reason)| record.refusals.push(reason.to_string()))?;
        let params = &request.params;
        let is_known =
            |frame: &Value| frame["d"]["id"] == params["msg_id"] || frame["id"] == params["event_id"];
        let reply_to = request.text("msg_id").or(request.text("event_id"));
        match &reply_to {
            Some(_) if !self.events.iter().any(is_known) => {
                return Err((40034024, "请求参数msg_id无效或越权"));
            }
            Some(answered) if !in_guild => {
                let replies = self.replies.entry(answered.clone()).or_default();
                if replies.contains(&params["msg_seq"]) {
                    return Err((40054005, "消息被去重，请检查请求msgseq"));
                }
                if replies.len() >= MAX_REPLIES {
                    return Err((40034128, "回复消息失败，被动回复时间或者次数超过限制"));
                }
                replies.push(params["msg_seq"].clone());
            }
            Some(_) => {}
            None if self.forbids_proactive => return Err((40034105, "主动消息失败, 无权限")),
            None => self.proactive += 1,
        }
        let id = format!("sent{}", record.sent.len());
        record.sent.push(Sent { id: id.clone(), chat: chat.into(), reply_to, ..sent });
        Ok(json!({ "id": id, "timestamp": "2026-01-01T08:00:00+08:00" }))
    }
}

fn content(record: &Record, request: &Request, in_guild: bool) -> Result<Sent, Refusal> {
    let (params, mut sent) = (&request.params, Sent::default());
    let words = |value: &Value| {
        value.as_str().filter(|text| !text.is_empty()).map(str::to_owned).ok_or((22006, "no content"))
    };
    match params["msg_type"].as_u64() {
        Some(2) => sent.raw = words(&params["markdown"]["content"])?,
        Some(7) if !in_guild => {
            let kept = words(&params["media"]["file_info"])?
                .parse::<usize>()
                .ok()
                .and_then(|at| record.files.get(at));
            sent.file = Some(kept.ok_or((304080, "no such file"))?.clone());
        }
        _ if !params["keyboard"].is_null() => return Err((22006, "a keyboard without markdown")),
        None if in_guild && request.files.first().is_some_and(File::is_image) => {
            sent.file = request.files.first().cloned()
        }
        None if !in_guild => return Err((22006, "no msg_type")),
        _ => sent.raw = words(&params["content"])?,
    }
    let rows = params["keyboard"]["content"]["rows"].as_array().into_iter().flatten();
    let rows: Vec<_> = rows.filter_map(|row| row["buttons"].as_array()).collect();
    if sent.raw.chars().count() > MAX_CHARS || rows.len() > 5 || rows.iter().any(|row| row.len() > 5) {
        return Err((40054007, "the message is too long"));
    }
    for button in rows.into_iter().flatten() {
        sent.buttons.push((words(&button["render_data"]["label"])?, words(&button["action"]["data"])?));
    }
    sent.pings = ["<@", "<qqbot-at", "@everyone"].iter().any(|call| sent.raw.contains(call));
    sent.text = match in_guild {
        true => sent.raw.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        false => sent.raw.clone(),
    };
    Ok(sent)
}

fn upload(record: &mut Record, request: &Request) -> Result<Value, Refusal> {
    let bytes = request.text("file_data").and_then(|data| BASE64_STANDARD.decode(data).ok());
    let file = File {
        name: request.text("file_name").unwrap_or_default(),
        bytes: bytes.ok_or((850026, "no file"))?,
    };
    match (request.params["file_type"] == 1) == file.is_image() {
        true => Ok(json!({ "file_info": record.keep(&file).to_string(), "ttl": 600 })),
        false => Err((850019, "富媒体文件格式不支持")),
    }
}

fn failure(status: u16, (code, reason): (u32, &str)) -> Answer {
    Answer::json(status, &json!({ "code": code, "message": reason }))
}
