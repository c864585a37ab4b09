//! The Bot Framework with Teams behind it, Microsoft's login and OneDrive.
//!
//! Users are their object ids, channels like `19:c@thread.tacv2`, and threads a message's id.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rsa::now;
use super::{Answer, Callback, File, Record, Request, RsaKey, Said, Sent, Service, StandIn, State};

pub type Teams = StandIn<Tenant>;

#[derive(Default)]
pub struct Tenant {
    /// Which [`RsaKey`] signs and is published.
    key: usize,
    /// Is part of the access token.
    generation: usize,
    uploaded: Vec<u8>,
    ids: usize,
}

impl Teams {
    pub const CLIENT: &str = "0a1b2c3d-0000-4000-8000-00000000b07a";
    pub const SECRET: &str = "FAKE~client.secret";
    pub const SEND: &str = "activities";

    /// A call with a token whose claims are the usual ones, but for `changes`.
    pub fn signed(&self, activity: &Value, changes: &Value) -> Callback {
        let State { record, service } = &*self.lock();
        service.signed(record, activity, changes, false)
    }

    /// An activity of the usual kind, for a test to change and sign.
    pub fn activity(&self, said: &Said) -> Value {
        let State { record, service } = &mut *self.lock();
        service.message(record, said)
    }

    pub fn rotate_keys(&self) {
        self.lock().service.key ^= 1;
    }

    pub fn revoke_tokens(&self) {
        self.lock().service.generation += 1;
    }

    /// The activity by which a user accepts the file that this message offers.
    pub fn consent(&self, user: &str, offer: &Sent) -> Value {
        let card = &serde_json::from_str::<Value>(&offer.raw).expect("it is an activity")["attachments"][0];
        let place = json!({
            "name": card["name"], "uniqueId": "1", "fileType": "txt",
            "uploadUrl": format!("{}/drive/upload", self.origin), "contentUrl": format!("{}/drive/file", self.origin),
        });
        let mut activity = self.activity(&Said::new(user, ""));
        (activity["type"], activity["name"]) = ("invoke".into(), "fileConsent/invoke".into());
        activity["value"] = json!({ "type": "fileUpload", "action": "accept", "context": card["content"]["acceptContext"], "uploadInfo": place });
        activity
    }
}

impl Service for Tenant {
    const PORT: Option<&'static str> = Some("port");

    fn name(request: &Request) -> String {
        match request.path.rsplit('/').next().unwrap_or_default() {
            _ if request.params["type"] == "typing" => "typing".into(),
            last => last.into(),
        }
    }

    fn answer(stand_in: &Teams, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        let (token, shown) = (format!("FAKEaccess{}", service.generation), request.header("authorization"));
        let ok = |body: Value| Answer::json(200, &body);
        let path =
            request.path.replace("%3A", ":").replace("%40", "@").replace("%3B", ";").replace("%3D", "=");
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["metadata"] => ok(
                json!({ "issuer": "https://api.botframework.com", "jwks_uri": format!("{}/keys", record.origin) }),
            ),
            ["keys"] => {
                let mut key = RsaKey::get(service.key).jwk(&format!("key{}", service.key));
                key["endorsements"] = json!(["msteams", "webchat"]);
                ok(json!({ "keys": [key] }))
            }
            ["tenant", "oauth2", "v2.0", "token"] => {
                let wanted = json!({
                    "grant_type": "client_credentials", "client_id": Teams::CLIENT, "client_secret": Teams::SECRET,
                    "scope": "https://api.botframework.com/.default",
                });
                match request.params == wanted {
                    true => ok(json!({ "token_type": "Bearer", "expires_in": 3599, "access_token": token })),
                    false => Answer::json(
                        401,
                        &json!({ "error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret provided.\r\nTrace ID: 1" }),
                    ),
                }
            }
            ["drive", ..] if !shown.is_empty() => {
                service.refuse(record, "OneDrive was shown the bot's token")
            }
            ["drive", "upload"] => {
                let length = request.body.len();
                if request.header("content-range") != format!("bytes 0-{}/{length}", length - 1) {
                    return service.refuse(record, "the range is wrong");
                }
                service.uploaded.clone_from(&request.body);
                Answer::json(201, &json!({}))
            }
            ["drive", at] => record.download(at).unwrap_or_else(|| Self::error(404, "no such file")),
            _ if shown != format!("Bearer {token}") => {
                Answer::json(401, &json!({ "message": "Authorization has been denied for this request." }))
            }
            ["emea", "v3", "attachments", at, ..] => {
                record.download(at).unwrap_or_else(|| Self::error(404, "no such file"))
            }
            ["emea", "v3", "conversations", _, "activities"] if request.params["type"] == "typing" => {
                ok(json!({}))
            }
            ["emea", "v3", "conversations", conversation, "activities", ref id @ ..] => {
                service.send(record, conversation, id.first().copied(), request)
            }
            _ => Self::error(404, "Conversation not found."),
        }
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "error": { "code": "ServiceError", "message": reason } }))
    }

    fn limited(seconds: u64) -> Answer {
        Self::error(429, "Too many requests.").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        Self::error(400, "Bad format of the activity")
    }

    /// Its chats are in another region than `service_url`, so only their own address reaches them.
    fn settings(origin: &str) -> Value {
        let extra = json!({
            "client_id": Teams::CLIENT, "client_secret": Teams::SECRET, "tenant_id": "tenant",
            "login_url": origin, "keys_url": format!("{origin}/metadata"), "service_url": format!("{origin}/teams/"),
        });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        format!("a:1{user}")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let activity = self.message(record, said);
        record.call(self.signed(record, &activity, &Value::Null, said.is_forged));
        self.ids.to_string()
    }

    fn press(&mut self, record: &mut Record, user: &str, sent: &Sent, data: &str) {
        let chat = Some(sent.chat.clone()).filter(|chat| !chat.starts_with("a:"));
        let mut activity =
            self.message(record, &Said { chat, thread: sent.thread.clone(), ..Said::new(user, "") });
        (activity["value"], activity["replyToId"]) =
            (serde_json::from_str(data).expect("it is JSON"), sent.id.as_str().into());
        record.call(self.signed(record, &activity, &Value::Null, false));
    }
}

impl Tenant {
    fn signed(&self, record: &Record, activity: &Value, changes: &Value, is_forged: bool) -> Callback {
        let mut claims = json!({
            "iss": "https://api.botframework.com", "aud": Teams::CLIENT, "nbf": now() - 5, "exp": now() + 3600,
            "serviceurl": format!("{}/emea/", record.origin),
        });
        changes.as_object().into_iter().flatten().for_each(|(name, value)| claims[name] = value.clone());
        let token = RsaKey::get(self.key ^ usize::from(is_forged)).sign(&format!("key{}", self.key), &claims);
        Callback::post("/api/messages", "application/json", activity.to_string())
            .with("authorization", format!("Bearer {token}"))
    }

    fn message(&mut self, record: &mut Record, said: &Said) -> Value {
        self.ids += 1;
        let (id, bot) =
            (self.ids.to_string(), json!({ "id": format!("28:{}", Teams::CLIENT), "name": "Talaria" }));
        let conversation = match &said.chat {
            Some(chat) => {
                json!({ "id": format!("{chat};messageid={}", said.thread.as_ref().unwrap_or(&id)), "conversationType": "channel" })
            }
            None => json!({ "id": Self::direct_chat(&said.user), "conversationType": "personal" }),
        };
        let mention =
            said.mention.then(|| json!({ "type": "mention", "text": "<at>Talaria</at>", "mentioned": bot }));
        let text = format!("{}{}", if said.mention { "<at>Talaria</at>&nbsp;" } else { "" }, said.text);
        let mut attachments =
            vec![json!({ "contentType": "text/html", "content": format!("<p>{text}</p>") })];
        if let Some(file) = &said.file {
            let (at, origin) = (record.keep(file), &record.origin);
            attachments.push(match file.is_image() {
                true => json!({ "contentType": "image/*", "contentUrl": format!("{origin}/emea/v3/attachments/{at}/views/original") }),
                false => json!({
                    "contentType": "application/vnd.microsoft.teams.file.download.info", "name": file.name,
                    "content": { "downloadUrl": format!("{origin}/drive/{at}?tempauth=1") },
                }),
            });
        }
        let from = format!("{}:{}", if said.from_bot { 28 } else { 29 }, said.user);
        json!({
            "type": "message", "id": id, "channelId": "msteams", "serviceUrl": format!("{}/emea/", record.origin),
            "from": { "id": from, "name": "Ann", "aadObjectId": said.user }, "recipient": bot, "conversation": conversation,
            "text": text, "textFormat": "plain", "entities": Vec::from_iter(mention), "attachments": attachments,
        })
    }

    fn refuse(&self, record: &mut Record, reason: &str) -> Answer {
        record.refusals.push(reason.into());
        Self::error(400, reason)
    }

    /// `raw` is the whole activity, and a button's data is JSON.
    fn send(
        &mut self,
        record: &mut Record,
        conversation: &str,
        edited: Option<&str>,
        request: &Request,
    ) -> Answer {
        let (activity, word) =
            (&request.params, |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let (chat, thread) = conversation
            .split_once(";messageid=")
            .map_or((conversation, None), |(chat, thread)| (chat, Some(thread.into())));
        let (attached, text) = (&activity["attachments"][0], word(&activity["text"]));
        let (card, kind) = (&attached["content"], word(&attached["contentType"]));
        let all = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let lines: Vec<_> =
            all(&card["body"]).iter().map(|block| word(&block["inlines"][0]["text"])).collect();
        let inline = word(&attached["contentUrl"])
            .split_once(";base64,")
            .and_then(|(_, data)| BASE64_STANDARD.decode(data).ok());
        let bytes = inline.or_else(|| kind.ends_with("file.info").then(|| self.uploaded.clone()));
        match (text.is_empty(), attached.is_null()) {
            _ if text.len() > 28_000 => return self.refuse(record, "Message size too large."),
            (true, true) => return self.refuse(record, "Activity must have text or attachments."),
            (false, false) => return self.refuse(record, "Activity resulted into multiple skype activities"),
            _ if kind.ends_with("consent") && !chat.starts_with("a:") => {
                return self.refuse(record, "Files need a personal chat.");
            }
            _ => self.ids += 1,
        }
        let sent = Sent {
            id: edited.map_or(self.ids.to_string(), Into::into),
            chat: chat.into(),
            thread,
            raw: activity.to_string(),
            text: text + &lines.join("\n"),
            buttons: all(&card["actions"])
                .iter()
                .map(|action| (word(&action["title"]), action["data"].to_string()))
                .collect(),
            file: bytes.map(|bytes| File { name: word(&attached["name"]), bytes }),
            pings: !activity["entities"].is_null(),
            ..Sent::default()
        };
        let answer = Answer::json(if edited.is_some() { 200 } else { 201 }, &json!({ "id": sent.id }));
        match edited.map(|id| record.message(chat, id)) {
            Some(Some(old)) => old.replace(sent),
            Some(None) => return Self::error(404, "Activity not found."),
            None => record.sent.push(sent),
        }
        answer
    }
}
