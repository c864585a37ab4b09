//! A BlueBubbles server whose private API is on.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{Answer, Callback, Record, Request, Said, Sent, Service, StandIn, State};

pub type BlueBubbles = StandIn<Mac>;

#[derive(Default)]
pub struct Mac {
    /// Everyone's, by row.
    messages: Vec<Value>,
    webhooks: Vec<Value>,
}

impl BlueBubbles {
    pub const PASSWORD: &str = "FAKE p&ss+word";
    pub const SEND: &str = "POST message/text";

    /// A message whose fields are changed like this.
    pub fn post_with(&self, said: &Said, change: impl Fn(&mut Value)) {
        let State { record, service } = &mut *self.lock();
        service.post(record, said);
        service.messages.last_mut().into_iter().for_each(change);
    }

    pub fn webhooks(&self) -> usize {
        self.lock().service.webhooks.len()
    }
}

impl Service for Mac {
    const PORT: Option<&'static str> = Some("webhook_port");

    fn name(request: &Request) -> String {
        format!("{} {}", request.method, request.path.trim_start_matches("/api/v1/"))
    }

    fn answer(stand_in: &BlueBubbles, request: &Request) -> Answer {
        if request.params["password"] != BlueBubbles::PASSWORD {
            return Self::error(401, "Unauthorized");
        }
        let (State { record, service: mac }, name) = (&mut *stand_in.lock(), Self::name(request));
        let data = match name.split(['/', ' ']).collect::<Vec<_>>()[..] {
            ["GET", "server", "info"] => {
                json!({ "server_version": "1.9.9", "private_api": true, "helper_connected": true })
            }
            ["GET", "webhook"] => json!(mac.webhooks),
            ["POST", "webhook"] => {
                mac.webhooks.push(request.params.clone());
                request.params.clone()
            }
            ["POST", "message", "query"] => mac.query(&request.params),
            ["POST", "message", "text" | "attachment"] => {
                let (Some(chat), Some(_)) = (request.text("chatGuid"), request.text("tempGuid")) else {
                    return Self::error(400, "chatGuid and tempGuid are required");
                };
                let text = request.text("message").unwrap_or_default();
                let message =
                    mac.keep(json!({ "isFromMe": true, "text": text, "chats": [{ "guid": chat }] }));
                let (reply_to, file) = (request.text("selectedMessageGuid"), request.files.first().cloned());
                let id = format!("guid-{}", mac.messages.len());
                record.sent.push(Sent {
                    id,
                    chat,
                    raw: text.clone(),
                    text,
                    reply_to,
                    file,
                    ..Sent::default()
                });
                message
            }
            ["POST", "chat", _, "typing" | "read"] => Value::Null,
            ["GET", "attachment", id, "download"] => {
                return record.download(id).unwrap_or(Self::error(404, ""));
            }
            _ => return Self::error(404, "Not Found"),
        };
        Answer::json(200, &json!({ "status": 200, "data": data }))
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "status": status, "error": { "message": reason } }))
    }

    /// The server has no limit, but the tunnel in front of it does.
    fn limited(seconds: u64) -> Answer {
        Answer::bytes(429, "").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        Self::error(400, "")
    }

    fn settings(origin: &str) -> Value {
        json!({ "extra": { "server_url": origin, "password": BlueBubbles::PASSWORD } })
    }

    fn direct_chat(user: &str) -> String {
        format!("iMessage;-;{user}")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let chat = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        let file = |file| json!({ "guid": record.keep(file).to_string(), "transferName": file.name });
        let files: Vec<_> = said.file.iter().map(file).collect();
        let mut message = json!({
            "isFromMe": false, "text": format!("{}{}", if said.mention { "Talaria, " } else { "" }, said.text),
            "handle": { "address": said.user, "service": "iMessage" }, "chats": [{ "guid": chat }],
            "attachments": files, "isAudioMessage": said.is_voice, "associatedMessageGuid": null,
        });
        if !said.is_forged {
            message = self.keep(message);
        }
        for webhook in &self.webhooks {
            let url = webhook["url"].as_str().unwrap_or_default();
            let target = url.match_indices('/').nth(2).map_or("/", |(at, _)| &url[at..]);
            let target = if said.is_forged { target.replace("FAKE", "guess") } else { target.into() };
            let event = json!({ "type": "new-message", "data": message });
            record.call(Callback::post(&target, "application/json", event.to_string()));
        }
        format!("guid-{}", self.messages.len())
    }

    fn press(&mut self, _: &mut Record, _: &str, _: &Sent, _: &str) {
        panic!("iMessage has no buttons");
    }
}

impl Mac {
    fn keep(&mut self, mut message: Value) -> Value {
        let row = self.messages.len() + 1;
        (message["originalROWID"], message["guid"]) = (row.into(), format!("guid-{row}").into());
        message["dateCreated"] = (UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() * 1000).into();
        self.messages.push(message.clone());
        message
    }

    fn query(&self, query: &Value) -> Value {
        let number = |value: &Value, usual| value.as_u64().unwrap_or(usual) as usize;
        let mut found: Vec<_> =
            self.messages.iter().skip(number(&query["where"][0]["args"]["row"], 0)).collect();
        found.retain(|message| message["dateCreated"].as_u64() >= query["after"].as_u64());
        if query["sort"] != "ASC" {
            found.reverse();
        }
        found
            .into_iter()
            .skip(number(&query["offset"], 0))
            .take(number(&query["limit"], 100))
            .cloned()
            .collect()
    }
}
