//! WhatsApp's Cloud API. Users are phone numbers without a plus, or ids such as `US.42`.

use ring::hmac;
use serde_json::{Value, json};

use super::rsa::now;
use super::{Answer, Callback, File, Record, Request, Said, Sent, Service, StandIn, State};

pub type WhatsApp = StandIn<Business>;

#[derive(Default)]
pub struct Business {
    /// Those who have written, and so may be written to.
    open_to: Vec<String>,
    ids: usize,
}

impl WhatsApp {
    pub const NUMBER_ID: &str = "1065";
    pub const TOKEN: &str = "EAAFAKEtoken";
    pub const SECRET: &str = "FAKEappsecret";
    pub const VERIFY_TOKEN: &str = "FAKEverify";
    pub const SEND: &str = "messages";

    pub fn signed(body: &Value) -> Callback {
        signed(Self::SECRET, body)
    }

    /// Delivers a message with these fields beside the usual ones, or in their place.
    pub fn post_json(&self, user: &str, message: Value) {
        let State { record, service } = &mut *self.lock();
        service.deliver(record, Self::SECRET, user, message);
    }
}

fn proof(secret: &str, signed: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), signed.as_bytes());
    tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn signed(secret: &str, body: &Value) -> Callback {
    let signature = format!("sha256={}", proof(secret, &body.to_string()));
    Callback::post("/whatsapp/webhook", "application/json", body.to_string())
        .with("x-hub-signature-256", signature)
}

fn change(user: &str, list: &str, item: Value) -> Value {
    let contact = match user.contains('.') {
        true => json!({ "profile": { "name": "Ann" }, "user_id": user }),
        false => json!({ "profile": { "name": "Ann" }, "user_id": format!("US.{user}"), "wa_id": user }),
    };
    let value = json!({
        "messaging_product": "whatsapp", "contacts": [contact], list: [item],
        "metadata": { "display_phone_number": "15550000000", "phone_number_id": WhatsApp::NUMBER_ID },
    });
    let entry = json!({ "id": "77", "changes": [{ "field": "messages", "value": value }] });
    json!({ "object": "whatsapp_business_account", "entry": [entry] })
}

fn failure(status: u16, code: u32, message: &str) -> Answer {
    Answer::json(
        status,
        &json!({ "error": { "message": message, "type": "OAuthException", "code": code, "fbtrace_id": "A" } }),
    )
}

impl Service for Business {
    const PORT: Option<&'static str> = Some("webhook_port");

    fn name(request: &Request) -> String {
        let last = request.path.rsplit('/').next().unwrap_or_default();
        if request.params["status"] == "read" { "typing".into() } else { last.into() }
    }

    fn answer(stand_in: &WhatsApp, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        if request.header("authorization") != format!("Bearer {}", WhatsApp::TOKEN) {
            return failure(401, 190, "Invalid OAuth access token - Cannot parse access token");
        }
        if request
            .text("appsecret_proof")
            .is_some_and(|given| given != proof(WhatsApp::SECRET, WhatsApp::TOKEN))
        {
            return failure(400, 100, "Invalid appsecret_proof provided in the API argument");
        }
        let outcome = match request.path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["download", at] => {
                return record.download(at).unwrap_or_else(|| failure(404, 100, "No such file"));
            }
            [_, WhatsApp::NUMBER_ID] => {
                Ok(json!({ "verified_name": "Talaria", "display_phone_number": "+1 555-000-0000" }))
            }
            [_, id] if id.starts_with("media") => Ok(json!({
                "id": id, "url": format!("{}/download/{}", record.origin, &id[5..]), "mime_type": "text/plain", "sha256": "0", "file_size": 1,
            })),
            _ if request.params["messaging_product"] != "whatsapp" => Err("messaging_product is required"),
            [_, WhatsApp::NUMBER_ID, "media"] => upload(record, request),
            [_, WhatsApp::NUMBER_ID, "messages"] if request.params["status"] == "read" => {
                Ok(json!({ "success": true }))
            }
            [_, WhatsApp::NUMBER_ID, "messages"] => service.send(record, &request.params),
            _ => Err("Unsupported request"),
        };
        outcome.map(|body| Answer::json(200, &body)).unwrap_or_else(|reason| {
            record.refusals.push(reason.into());
            failure(400, 131_009, reason)
        })
    }

    fn error(status: u16, reason: &str) -> Answer {
        failure(status, if status == 503 { 131_016 } else { 131_000 }, reason)
    }

    fn limited(_: u64) -> Answer {
        failure(400, 130_429, "Rate limit hit")
    }

    fn bad_markup() -> Answer {
        failure(400, 131_009, "Parameter value is not valid")
    }

    fn settings(origin: &str) -> Value {
        let extra = json!({
            "base_url": origin, "phone_number_id": WhatsApp::NUMBER_ID, "access_token": WhatsApp::TOKEN,
            "app_secret": WhatsApp::SECRET, "verify_token": WhatsApp::VERIFY_TOKEN,
        });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let mut message = json!({ "type": "text", "text": { "body": said.text } });
        if let Some(file) = &said.file {
            let id = format!("media{}", record.keep(file));
            message = match said.is_voice {
                true => {
                    json!({ "type": "audio", "audio": { "id": id, "mime_type": "audio/ogg; codecs=opus", "voice": true } })
                }
                false => json!({ "type": "document", "document": {
                    "id": id, "mime_type": file.media_type(), "filename": file.name, "caption": said.text, "sha256": "0",
                    "url": format!("{}/download/{}", record.origin, &id[5..]),
                } }),
            };
        }
        if let Some(answered) = &said.reply_to {
            message["context"] = json!({ "from": "15550000000", "id": answered.id });
        }
        self.deliver(record, if said.is_forged { "another" } else { WhatsApp::SECRET }, &said.user, message)
    }

    fn press(&mut self, record: &mut Record, user: &str, sent: &Sent, data: &str) {
        let kind = if sent.raw.contains("\"sections\"") { "list_reply" } else { "button_reply" };
        let pressed = json!({ "type": kind, kind: { "id": data, "title": "Title" } });
        let message = json!({ "type": "interactive", "interactive": pressed, "context": { "from": "15550000000", "id": sent.id } });
        self.deliver(record, WhatsApp::SECRET, user, message);
    }
}

impl Business {
    fn next_id(&mut self) -> String {
        self.ids += 1;
        format!("wamid.{}", self.ids)
    }

    fn deliver(&mut self, record: &mut Record, secret: &str, user: &str, given: Value) -> String {
        let (id, from) = (self.next_id(), if user.contains('.') { "from_user_id" } else { "from" });
        let mut message = json!({ "id": id, from: user, "timestamp": now().to_string() });
        given.as_object().into_iter().flatten().for_each(|(key, value)| message[key] = value.clone());
        self.open_to.push(user.into());
        record.call(signed(secret, &change(user, "messages", message)));
        id
    }

    /// `raw` is the message's content, as JSON.
    fn send(&mut self, record: &mut Record, message: &Value) -> Result<Value, &'static str> {
        let phone = message["to"].as_str().filter(|to| !to.contains('.'));
        let chat = phone.or(message["recipient"].as_str()).ok_or("there is no recipient")?;
        let kind = message["type"].as_str().unwrap_or("text");
        let (content, id) = (&message[kind], self.next_id());
        let reply_to = message["context"]["message_id"].as_str().map(Into::into);
        let mut sent =
            Sent { id: id.clone(), chat: chat.into(), raw: content.to_string(), reply_to, ..Sent::default() };
        match kind {
            "text" => sent.text = within(&content["body"], 4096)?,
            "interactive" => {
                (sent.text, sent.buttons) =
                    (within(&content["body"]["text"], 1024)?, buttons(&content["action"])?)
            }
            _ => {
                let at =
                    content["id"].as_str().and_then(|id| id.strip_prefix("media")?.parse::<usize>().ok());
                let file: File =
                    at.and_then(|at| record.files.get(at)).ok_or("there is no such media")?.clone();
                if kind == "image" && (!file.is_image() || file.bytes.len() > 5 << 20) {
                    return Err("it is no image of up to 5 MB");
                }
                (sent.raw, sent.file, sent.is_voice) = (kind.into(), Some(file), content["voice"] == true);
            }
        }
        if self.open_to.iter().any(|user| user == chat) {
            record.sent.push(sent);
        } else {
            let details = "Message failed to send because more than 24 hours have passed since the customer last replied.";
            let error = json!({ "code": 131_047, "title": "Re-engagement message", "message": "Re-engagement message", "error_data": { "details": details } });
            let status = json!({ "id": id, "status": "failed", "timestamp": now().to_string(), "recipient_id": chat, "errors": [error] });
            record.call(WhatsApp::signed(&change(chat, "statuses", status)));
        }
        Ok(
            json!({ "messaging_product": "whatsapp", "contacts": [{ "input": chat, "wa_id": chat }], "messages": [{ "id": id }] }),
        )
    }
}

fn upload(record: &mut Record, request: &Request) -> Result<Value, &'static str> {
    let kinds =
        ["text/plain", "application/pdf", "image/png", "image/jpeg", "audio/ogg", "audio/mpeg", "video/mp4"];
    let file = request.files.first().filter(|_| kinds.iter().any(|kind| request.params["type"] == *kind));
    Ok(
        json!({ "id": format!("media{}", record.keep(file.ok_or("Param file must be a file of a supported type")?)) }),
    )
}

fn within(text: &Value, most: usize) -> Result<String, &'static str> {
    let text = text.as_str().filter(|text| (1..=most).contains(&text.chars().count()));
    text.map(Into::into).ok_or("a text is empty or too long")
}

fn buttons(action: &Value) -> Result<Vec<(String, String)>, &'static str> {
    let (items, most, longest): (Vec<_>, _, _) = match action["buttons"].as_array() {
        Some(buttons) => (buttons.iter().map(|button| &button["reply"]).collect(), 3, 20),
        None => {
            within(&action["button"], 20)?;
            (action["sections"][0]["rows"].as_array().into_iter().flatten().collect(), 10, 24)
        }
    };
    if !(1..=most).contains(&items.len()) {
        return Err("there are too few or too many choices");
    }
    items.iter().map(|item| Ok((within(&item["title"], longest)?, within(&item["id"], 200)?))).collect()
}
