//! DingTalk's stream and its two APIs. Users are staff ids, and groups are like `cidG1`.
//!
//! A message goes once to the newest connection, and is lost if that has ended.

use std::io;
use std::net::TcpStream;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::wire::Link;
use super::{Answer, Record, Request, Said, Sent, Service, StandIn, State};

pub type DingTalk = StandIn<DingTalkOrg>;

const CLIENT_ID: &str = "ding1";
const SECRET: &str = "FAKE-client-secret";
const MESSAGES: &str = "/v1.0/im/bot/messages/get";
const MAX_CONTENT_BYTES: usize = 15_000;

#[derive(Default)]
pub struct DingTalkOrg {
    /// Only the token of this number holds.
    tokens: usize,
    tickets: Vec<String>,
    /// The chat of each session's webhook, until it ends.
    sessions: Vec<Option<String>>,
    /// Frames, each with the connection that it is for.
    waiting: Vec<(usize, Value)>,
    unanswered: Vec<Value>,
    count: usize,
    newest: Value,
}

impl DingTalk {
    pub const SEND: &str = "sendBySession";
    pub const TEMPLATE: &str = "template.schema";
    /// Where a custom robot's messages go, which is the chat `custom`.
    pub const CUSTOM_ROBOT: &str = "/robot/send?access_token=FAKE-robot";

    /// Delivers this message, over the usual fields of one in the user's direct chat.
    pub fn post_json(&self, user: &str, message: Value) -> String {
        let State { record, service } = &mut *self.lock();
        service.publish(record, &Said::new(user, ""), message)
    }

    /// Sends the `SYSTEM` frame `ping` or `disconnect`.
    pub fn system(&self, topic: &str) {
        let State { record, service } = &mut *self.lock();
        service.deliver(record, "SYSTEM", topic, &json!({ "opaque": "123" }));
    }

    pub fn unacknowledged(&self) -> usize {
        self.lock().service.unanswered.len()
    }

    pub fn expire_tokens(&self) {
        self.lock().service.tokens += 1;
    }

    /// Ends the sessions' webhooks before their time.
    pub fn end_sessions(&self) {
        self.lock().service.sessions.fill(None);
    }
}

impl Service for DingTalkOrg {
    fn name(request: &Request) -> String {
        request.path.rsplit('/').next().unwrap_or_default().into()
    }

    fn answer(stand_in: &DingTalk, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        service.answer_call(record, request).unwrap_or_else(|reason| {
            record.refusals.push(format!("{}: {reason}", request.path));
            match request.path.starts_with("/v1.0") {
                true => Self::error(400, reason),
                false => old_style(40035, reason),
            }
        })
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "code": "invalidParameter", "message": reason }))
    }

    fn limited(seconds: u64) -> Answer {
        old_style(130101, "send too fast").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        old_style(40035, "invalid markdown")
    }

    fn settings(origin: &str) -> Value {
        let extra = json!({
            "base_url": origin, "oapi_url": origin, "client_id": CLIENT_ID, "client_secret": SECRET,
        });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        format!("cidD/{user}==")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let message = match said.file.as_ref().map(|file| (file, record.keep(file).to_string())) {
            Some((file, code)) if file.is_image() => {
                json!({ "msgtype": "picture", "content": { "downloadCode": code } })
            }
            Some((_, code)) if said.is_voice => {
                json!({ "msgtype": "audio", "content": { "downloadCode": code } })
            }
            Some((file, code)) => {
                json!({ "msgtype": "file", "content": { "downloadCode": code, "fileName": file.name } })
            }
            None => {
                let replied = said
                    .reply_to
                    .as_ref()
                    .map(|sent| json!({ "msgType": "text", "content": { "text": sent.text } }));
                let text = json!({ "content": format!(" {}", said.text), "repliedMsg": replied });
                json!({ "msgtype": "text", "text": text })
            }
        };
        self.publish(record, said, message)
    }

    fn press(&mut self, record: &mut Record, user: &str, _: &Sent, said: &str) {
        self.post(record, &Said::new(user, said));
    }

    fn redeliver(&mut self, record: &mut Record) {
        self.deliver(record, "CALLBACK", MESSAGES, &self.newest.clone());
    }

    fn converse(stand_in: &DingTalk, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let connection = {
            let State { record, service } = &mut *stand_in.lock();
            let Some(at) = service.tickets.iter().position(|ticket| request.params["ticket"] == *ticket)
            else {
                return Self::error(401, "the ticket is used or unknown").write(socket);
            };
            service.tickets.remove(at);
            record.connections += 1;
            record.connections
        };
        let mut link = Link::accept(request, socket)?;
        loop {
            let receipt = link.hear()?;
            let mut state = stand_in.lock();
            let answers = |frame: &Value| {
                let is_echoed = frame["type"] != "SYSTEM" || receipt["data"].is_string();
                receipt["code"] == 200
                    && receipt["headers"]["messageId"] == frame["headers"]["messageId"]
                    && is_echoed
            };
            state.service.unanswered.retain(|frame| !answers(frame));
            let out: Vec<_> = state.service.waiting.extract_if(.., |(own, _)| *own == connection).collect();
            drop(state);
            out.iter().try_for_each(|(_, frame)| link.tell(frame))?;
        }
    }
}

impl DingTalkOrg {
    fn publish(&mut self, record: &mut Record, said: &Said, given: Value) -> String {
        let chat = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        let (session, is_group) = (self.sessions.len(), said.chat.is_some());
        self.sessions.push(Some(chat.clone()));
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let id = format!("msg{session}==");
        let mut message = json!({
            "msgId": id, "conversationId": chat, "conversationType": if is_group { "2" } else { "1" },
            "conversationTitle": is_group.then_some("研发群"), "isInAtList": is_group.then_some(said.mention),
            "senderStaffId": said.user, "senderId": format!("$:LWCP_v1:${}", said.user), "senderNick": "小安",
            "chatbotUserId": "$:LWCP_v1:$bot", "robotCode": CLIENT_ID, "createAt": now,
            "sessionWebhook": format!("{}/robot/sendBySession?session={session}", record.origin),
            "sessionWebhookExpiredTime": now + 90 * 60_000,
        });
        given.as_object().into_iter().flatten().for_each(|(key, value)| message[key] = value.clone());
        self.deliver(record, "CALLBACK", MESSAGES, &message);
        self.newest = message;
        id
    }

    fn deliver(&mut self, record: &Record, kind: &str, topic: &str, data: &Value) {
        self.count += 1;
        let headers =
            json!({ "topic": topic, "messageId": self.count.to_string(), "contentType": "application/json" });
        let frame =
            json!({ "specVersion": "1.0", "type": kind, "headers": headers, "data": data.to_string() });
        self.unanswered.extend((topic != "disconnect").then(|| frame.clone()));
        self.waiting.push((record.connections, frame));
    }

    fn answer_call(&mut self, record: &mut Record, request: &Request) -> Result<Answer, &'static str> {
        let (token, params) = (format!("FAKE{}token", self.tokens), &request.params);
        let text = |value: &Value| value.as_str().map(str::to_owned).ok_or("a field is missing");
        let body = match request.path.as_str() {
            "/v1.0/oauth2/accessToken" if params["appKey"] == CLIENT_ID && params["appSecret"] == SECRET => {
                json!({ "accessToken": token, "expireIn": 7200 })
            }
            "/v1.0/gateway/connections/open"
                if params["clientId"] == CLIENT_ID && params["clientSecret"] == SECRET =>
            {
                let wanted = json!({ "type": "CALLBACK", "topic": MESSAGES });
                params["subscriptions"]
                    .as_array()
                    .filter(|all| all.contains(&wanted))
                    .ok_or("no subscription")?;
                self.count += 1;
                self.tickets.push(format!("ticket+{}", self.count));
                json!({ "endpoint": record.socket_url("/connect"), "ticket": self.tickets.last() })
            }
            "/v1.0/oauth2/accessToken" | "/v1.0/gateway/connections/open" => {
                return Ok(Self::error(400, "invalid client id or secret"));
            }
            "/robot/sendBySession" | "/robot/send" => {
                let session =
                    text(&params["session"]).ok().and_then(|at| self.sessions.get(at.parse::<usize>().ok()?));
                let custom = (params["access_token"] == "FAKE-robot").then(|| "custom".to_owned());
                let Some(chat) = session.cloned().flatten().or(custom) else {
                    return Ok(old_style(300001, "session 不存在"));
                };
                let kind = text(&params["msgtype"])?;
                show(record, chat, &kind, &params[&kind], !params["at"].is_null())?;
                return Ok(old_style(0, "ok"));
            }
            "/media/upload" if params["access_token"] != token => {
                return Ok(old_style(40014, "不合法的access_token"));
            }
            "/media/upload" => {
                let at = record.keep(request.files.first().ok_or("no media")?);
                json!({ "errcode": 0, "media_id": format!("@{at}") })
            }
            "/store" => return record.download(&text(&params["file"])?).ok_or("no such file"),
            _ if request.header("x-acs-dingtalk-access-token") != token => {
                return Ok(Answer::json(
                    400,
                    &json!({ "code": "InvalidAuthentication", "message": "不合法的access_token" }),
                ));
            }
            "/v1.0/card/instances/createAndDeliver" if params["cardTemplateId"] != DingTalk::TEMPLATE => {
                return Ok(Self::error(400, "the template does not exist"));
            }
            "/v1.0/card/instances/createAndDeliver" => {
                let chat = match text(&params["openSpaceId"])?
                    .strip_prefix("dtv1.card//")
                    .and_then(|id| id.split_once('.'))
                {
                    Some(("IM_ROBOT", user))
                        if params["imRobotOpenDeliverModel"]["spaceType"] == "IM_ROBOT" =>
                    {
                        Self::direct_chat(user)
                    }
                    Some(("IM_GROUP", chat))
                        if params["imGroupOpenDeliverModel"]["robotCode"] == CLIENT_ID =>
                    {
                        chat.into()
                    }
                    _ => return Err("no such space"),
                };
                let (id, raw) =
                    (text(&params["outTrackId"])?, text(&params["cardData"]["cardParamMap"]["content"])?);
                record.sent.push(Sent { id, chat, text: raw.clone(), raw, ..Sent::default() });
                json!({ "success": true, "result": { "deliverResults": [{ "success": true }] } })
            }
            "/v1.0/card/instances" if request.method == "PUT" => {
                let raw = text(&params["cardData"]["cardParamMap"]["content"])?;
                let card = record
                    .sent
                    .iter_mut()
                    .find(|sent| params["outTrackId"] == sent.id)
                    .ok_or("no such card")?;
                card.replace(Sent { text: raw.clone(), raw, ..Sent::default() });
                json!({ "success": true })
            }
            _ if params["robotCode"] != CLIENT_ID => return Err("no such robot"),
            "/v1.0/robot/messageFiles/download" => {
                let code = text(&params["downloadCode"])?;
                json!({ "downloadUrl": format!("{}/store?file={code}", record.origin) })
            }
            "/v1.0/robot/oToMessages/batchSend" | "/v1.0/robot/groupMessages/send" => {
                let chat = match request.path.contains("oTo") {
                    true if params["userIds"][0] == "nobody" => {
                        return Ok(Answer::json(200, &json!({ "invalidStaffIdList": ["nobody"] })));
                    }
                    true => Self::direct_chat(&text(&params["userIds"][0])?),
                    false => text(&params["openConversationId"])
                        .ok()
                        .filter(|id| id.starts_with("cidG"))
                        .ok_or("no such group")?,
                };
                let content: Value = text(&params["msgParam"])?.parse().map_err(|_| "msgParam is no JSON")?;
                show(record, chat, &text(&params["msgKey"])?, &content, false)?;
                json!({ "processQueryKey": "query" })
            }
            _ => return Err("no such call"),
        };
        Ok(Answer::json(200, &body))
    }
}

fn show(
    record: &mut Record,
    chat: String,
    kind: &str,
    content: &Value,
    pings: bool,
) -> Result<(), &'static str> {
    let given = |key: &str| content[key].as_str().filter(|text| !text.is_empty());
    let media = |key: &str| record.files.get(given(key)?.strip_prefix('@')?.parse::<usize>().ok()?).cloned();
    let shown = match kind {
        _ if content.to_string().len() > MAX_CONTENT_BYTES => return Err("the message is too long"),
        "text" | "sampleText" => given("content").map(|text| (text, None)),
        "markdown" | "sampleMarkdown" => given("title").and(given("text")).map(|text| (text, None)),
        "sampleImageMsg" => media("photoURL").map(|file| ("", Some(file))),
        "sampleFile" => {
            given("fileName").and(given("fileType")).and(media("mediaId")).map(|file| ("", Some(file)))
        }
        _ => None,
    };
    let (raw, file) = shown.ok_or("the content does not fit its type")?;
    let button = |line: &str| {
        let (label, query) = line.split_once("](dtmd://dingtalkclient/sendMessage?")?;
        let (_, said) = url::form_urlencoded::parse(query.trim_end_matches(')').as_bytes()).next()?;
        Some((label.to_owned(), said.into_owned()))
    };
    let buttons = raw.lines().filter_map(button).collect();
    record.sent.push(Sent {
        chat,
        raw: raw.into(),
        text: raw.into(),
        file,
        pings,
        buttons,
        ..Sent::default()
    });
    Ok(())
}

fn old_style(code: u32, reason: &str) -> Answer {
    Answer::json(200, &json!({ "errcode": code, "errmsg": reason }))
}
