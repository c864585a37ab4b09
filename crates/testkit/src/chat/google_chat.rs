//! Google Chat, with Google's login and keys. It calls the bot, or else publishes to Pub/Sub.
//!
//! Users are mail addresses, spaces like `spaces/A`, and threads like `spaces/A/threads/1`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rsa::now;
use super::{Answer, Callback, Record, Request, RsaKey, Said, Sent, Service, StandIn, State, TICK};

pub type GoogleChat = StandIn<ChatApp<false>>;

const ACCOUNT: &str = "bot@p.iam.gserviceaccount.com";
const KEY_ID: &str = "FAKEkeyid";
const SUBSCRIPTION: &str = "projects/p/subscriptions/s";
/// After this, what is not acknowledged is delivered again.
const ACK_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ChatApp<const PULLED: bool> {
    /// Those that are not acknowledged, with when each was last handed out.
    published: Vec<(Value, Option<Instant>)>,
    newest: Value,
    /// The message that each request id has made.
    created: HashMap<String, String>,
    /// Is part of the access token.
    generation: usize,
    assertion: String,
    ids: usize,
}

impl GoogleChat {
    pub const PUBLIC_URL: &str = "https://bot.example.org/api/platforms/google_chat/events";
    pub const SEND: &str = "messages";

    /// A call with an ID token whose claims are the usual ones, but for `changes`.
    pub fn signed(event: &Value, changes: &Value) -> Callback {
        signed(RsaKey::get(0), event, changes)
    }
}

impl<const PULLED: bool> StandIn<ChatApp<PULLED>> {
    pub fn revoke_tokens(&self) {
        self.lock().service.generation += 1;
    }

    /// The newest that was traded for an access token.
    pub fn assertion(&self) -> String {
        self.lock().service.assertion.clone()
    }

    pub fn unacknowledged(&self) -> usize {
        self.lock().service.published.len()
    }

    /// Delivers an event of the test's own.
    pub fn post_json(&self, event: Value) {
        let State { record, service } = &mut *self.lock();
        service.deliver(record, event, false);
    }

    /// Waits a while for something to hand out, as Pub/Sub does.
    fn pull(&self) -> Answer {
        for _ in 0..200 {
            let mut received = Vec::new();
            for (message, handed_out) in &mut self.lock().service.published {
                if handed_out.is_none_or(|at| at.elapsed() > ACK_DEADLINE) {
                    *handed_out = Some(Instant::now());
                    received.push(message.clone());
                }
            }
            if !received.is_empty() {
                return Answer::json(200, &json!({ "receivedMessages": received }));
            }
            std::thread::sleep(TICK);
        }
        Answer::json(200, &json!({}))
    }
}

fn signed(key: &RsaKey, event: &Value, changes: &Value) -> Callback {
    let mut claims = json!({
        "iss": "https://accounts.google.com", "aud": GoogleChat::PUBLIC_URL, "iat": now() - 5, "exp": now() + 3600,
        "email": "chat@system.gserviceaccount.com", "email_verified": true,
    });
    changes.as_object().into_iter().flatten().for_each(|(name, value)| claims[name] = value.clone());
    Callback::post("/api/platforms/google_chat/events", "application/json", event.to_string())
        .with("authorization", format!("Bearer {}", key.sign("google", &claims)))
}

impl<const PULLED: bool> Service for ChatApp<PULLED> {
    const PORT: Option<&'static str> = if PULLED { None } else { Some("port") };

    fn name(request: &Request) -> String {
        request.path.rsplit(['/', ':']).next().unwrap_or_default().into()
    }

    fn answer(stand_in: &StandIn<Self>, request: &Request) -> Answer {
        let mut state = stand_in.lock();
        let State { record, service } = &mut *state;
        let (token, ok) =
            (format!("ya29.FAKE{}", service.generation), |body: Value| Answer::json(200, &body));
        let resource = request.path.trim_start_matches("/v1/");
        match (request.method.as_str(), resource.strip_prefix(SUBSCRIPTION).unwrap_or(resource)) {
            ("GET", "/certs") => ok(json!({ "keys": [RsaKey::get(0).jwk("google")] })),
            ("POST", "/token") => service.sign_in(request, &token),
            _ if request.header("authorization") != format!("Bearer {token}") => {
                Self::error(401, "Request had invalid authentication credentials.")
            }
            ("POST", ":testIamPermissions") => ok(json!({ "permissions": request.params["permissions"] })),
            ("POST", ":pull") => {
                drop(state);
                stand_in.pull()
            }
            ("POST", ":acknowledge") => {
                let ids = request.params["ackIds"].as_array().cloned().unwrap_or_default();
                service.published.retain(|(message, _)| !ids.contains(&message["ackId"]));
                ok(json!({}))
            }
            ("GET", "spaces") => ok(json!({})),
            ("GET", "spaces:findDirectMessage") => ok(json!({ "name": "spaces/found" })),
            ("GET", media) if request.params["alt"] == "media" => record
                .download(media.trim_start_matches("media/Cl/"))
                .unwrap_or_else(|| Self::error(404, "Not found.")),
            ("POST" | "PATCH", name) if name.starts_with("spaces/") => service.write(record, name, request),
            _ => Self::error(404, "Resource not found."),
        }
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "error": { "code": status, "message": reason } }))
    }

    fn limited(_: u64) -> Answer {
        Self::error(429, "Resource has been exhausted (e.g. check quota).")
    }

    fn bad_markup() -> Answer {
        Self::error(400, "Invalid JSON payload received.")
    }

    fn settings(origin: &str) -> Value {
        let key = json!({
            "type": "service_account", "project_id": "p", "client_email": ACCOUNT, "token_uri": format!("{origin}/token"),
            "private_key_id": KEY_ID, "private_key": RsaKey::get(1).pem,
        });
        let mut extra = json!({ "service_account_json": key, "base_url": origin, "pubsub_url": origin, "keys_url": format!("{origin}/certs") });
        match PULLED {
            true => extra["subscription_name"] = SUBSCRIPTION.into(),
            false => extra["http_events_url"] = GoogleChat::PUBLIC_URL.into(),
        }
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        format!("spaces/dm-{}", user.replace(['@', '.'], "-"))
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let chat = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        let (name, sender) = (self.next_name(&chat), user(&said.user, said.from_bot));
        let mention = if said.mention { "@Talaria " } else { "" };
        let files = said.file.iter().map(|file| {
            let data = json!({ "resourceName": format!("Cl/{}", record.keep(file)) });
            json!({ "contentName": file.name, "contentType": file.media_type(), "attachmentDataRef": data })
        });
        let message = json!({
            "name": name, "sender": sender, "text": format!("{mention}{}", said.text), "argumentText": format!(" {}", said.text),
            "thread": { "name": said.thread.clone().unwrap_or(name.replace("messages", "threads")) },
            "threadReply": said.thread.is_some(), "attachment": files.collect::<Value>(),
        });
        let event = match PULLED {
            true => {
                json!({ "chat": { "user": sender, "messagePayload": { "message": message, "space": space(&chat) } } })
            }
            false => json!({ "type": "MESSAGE", "user": sender, "message": message, "space": space(&chat) }),
        };
        self.deliver(record, event, said.is_forged);
        name
    }

    fn press(&mut self, record: &mut Record, presser: &str, sent: &Sent, data: &str) {
        let (key, value) = data.split_once('=').expect("a parameter");
        let message = json!({ "name": sent.id, "sender": user("bot", true), "thread": { "name": sent.thread }, "threadReply": sent.thread.is_some() });
        let event = json!({
            "type": "CARD_CLICKED", "eventTime": self.next_name(""), "user": user(presser, false), "message": message,
            "space": space(&sent.chat), "common": { "parameters": { key: value } },
        });
        self.deliver(record, event, false);
    }

    fn redeliver(&mut self, record: &mut Record) {
        self.deliver(record, self.newest.clone(), false);
    }
}

fn user(email: &str, is_bot: bool) -> Value {
    json!({ "name": "users/1", "displayName": "Ann", "email": email, "type": if is_bot { "BOT" } else { "HUMAN" } })
}

fn space(name: &str) -> Value {
    match name.starts_with("spaces/dm-") {
        true => json!({ "name": name, "type": "DM", "spaceType": "DIRECT_MESSAGE", "singleUserBotDm": true }),
        false => json!({ "name": name, "type": "ROOM", "spaceType": "SPACE", "displayName": "Ops" }),
    }
}

impl<const PULLED: bool> ChatApp<PULLED> {
    fn next_name(&mut self, space: &str) -> String {
        self.ids += 1;
        format!("{space}/messages/{}", self.ids)
    }

    fn deliver(&mut self, record: &mut Record, event: Value, is_forged: bool) {
        if PULLED {
            let message = json!({ "data": BASE64_STANDARD.encode(event.to_string()) });
            let id = self.next_name("ack");
            self.published.push((json!({ "ackId": id, "message": message }), None));
        } else {
            record.call(signed(RsaKey::get(is_forged.into()), &event, &Value::Null));
        }
        self.newest = event;
    }

    fn sign_in(&mut self, request: &Request, token: &str) -> Answer {
        self.assertion = request.text("assertion").unwrap_or_default();
        let is_good = RsaKey::get(1).open(&self.assertion).is_some_and(|(header, claims)| {
            (header["kid"] == KEY_ID
                && claims["iss"] == ACCOUNT
                && claims["aud"] == "https://oauth2.googleapis.com/token")
                && claims["scope"].as_str().is_some_and(|scopes| scopes.contains("auth/chat.bot"))
                && claims["exp"].as_u64().is_some_and(|end| (now()..=now() + 3600).contains(&end))
        });
        match is_good && request.params["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer" {
            true => Answer::json(
                200,
                &json!({ "access_token": token, "expires_in": 3599, "token_type": "Bearer" }),
            ),
            false => Answer::json(
                400,
                &json!({ "error": "invalid_grant", "error_description": "Invalid JWT Signature." }),
            ),
        }
    }

    /// A button's data is its parameter, as `key=value`.
    fn write(&mut self, record: &mut Record, name: &str, request: &Request) -> Answer {
        let (message, word) =
            (&request.params, |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let (chat, text) = (name.split("/messages").next().unwrap_or_default(), word(&message["text"]));
        if text.is_empty() || request.body.len() > 32_000 {
            record.refusals.push("the message is empty or too long".into());
            return Self::error(400, "The message is empty or too long.");
        }
        let button = |button: &Value| {
            let parameter = &button["onClick"]["action"]["parameters"][0];
            (word(&button["text"]), format!("{}={}", word(&parameter["key"]), word(&parameter["value"])))
        };
        let buttons =
            message["cardsV2"][0]["card"]["sections"][0]["widgets"][0]["buttonList"]["buttons"].as_array();
        let mut sent = Sent {
            chat: chat.into(),
            // Without the option, the thread is ignored.
            thread: message["thread"]["name"]
                .as_str()
                .filter(|_| message["messageReplyOption"].is_string())
                .map(Into::into),
            buttons: buttons.into_iter().flatten().map(button).collect(),
            pings: text.contains("<users/"),
            raw: text.clone(),
            text,
            ..Sent::default()
        };
        if request.method == "PATCH" {
            let Some(old) = record.message(chat, name) else { return Self::error(404, "Message not found.") };
            if !word(&message["updateMask"]).contains("cardsV2") {
                sent.buttons.clone_from(&old.buttons);
            }
            old.replace(sent);
            return Answer::json(200, &json!({ "name": name }));
        }
        sent.id = self.next_name(chat);
        let name = self
            .created
            .entry(request.text("requestId").unwrap_or(sent.id.clone()))
            .or_insert(sent.id.clone());
        record.sent.extend((*name == sent.id).then_some(sent));
        Answer::json(200, &json!({ "name": name }))
    }
}
