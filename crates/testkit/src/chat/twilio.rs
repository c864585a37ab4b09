//! Twilio's messaging. Users are phone numbers with a plus.

use std::collections::BTreeMap;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Answer, Callback, Record, Request, Said, Sent, Service, StandIn, State};

pub type Twilio = StandIn<Carrier>;

#[derive(Default)]
pub struct Carrier {
    /// What has come in, oldest first, as the API lists it and with its media.
    received: Vec<(Value, Value)>,
    ids: usize,
}

impl Twilio {
    pub const ACCOUNT: &str = "AC0123";
    pub const TOKEN: &str = "FAKEauthtoken";
    pub const NUMBER: &str = "+15550000000";
    pub const PUBLIC_URL: &str = "https://bot.example.org/webhooks/twilio";
    /// No message reaches it, which Twilio finds out only afterwards.
    pub const LANDLINE: &str = "+15550009999";
    pub const SEND: &str = "POST Messages.json";
    pub const LIST: &str = "GET Messages.json";

    /// `fields` is an object. What is no string in it is sent as JSON.
    pub fn signed(fields: &Value) -> Callback {
        signed(Self::TOKEN, fields)
    }

    /// A message whose one call to the bot has failed.
    pub fn post_unheard(&self, said: Said) {
        let State { record, service } = &mut *self.lock();
        service.receive(record, &said);
    }
}

fn signed(token: &str, fields: &Value) -> Callback {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let given = fields.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), word(value)));
    let joined: String =
        given.clone().collect::<BTreeMap<_, _>>().into_iter().map(|(name, value)| name + &value).collect();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, token.as_bytes());
    let signature =
        BASE64_STANDARD.encode(hmac::sign(&key, format!("{}{joined}", Twilio::PUBLIC_URL).as_bytes()));
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    Callback::post("/webhooks/twilio", "application/x-www-form-urlencoded", form)
        .with("x-twilio-signature", signature)
}

fn failure(status: u16, code: u32, message: &str) -> Answer {
    Answer::json(status, &json!({ "code": code, "message": message, "status": status }))
}

impl Service for Carrier {
    const PORT: Option<&'static str> = Some("webhook_port");

    fn name(request: &Request) -> String {
        format!("{} {}", request.method, request.path.rsplit('/').next().unwrap_or_default())
    }

    fn answer(stand_in: &Twilio, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        if let Some(at) = request.path.strip_prefix("/store/") {
            let has_leaked = !request.header("authorization").is_empty();
            record.refusals.extend(has_leaked.then(|| "the store was shown the credentials".into()));
            return record.download(at).unwrap_or_else(|| Self::error(404, "no such file"));
        }
        let credentials = BASE64_STANDARD.encode(format!("{}:{}", Twilio::ACCOUNT, Twilio::TOKEN));
        let path = request.path.strip_prefix(&format!("/2010-04-01/Accounts/{}/", Twilio::ACCOUNT));
        let Some(path) = path.filter(|_| request.header("authorization") == format!("Basic {credentials}"))
        else {
            return failure(401, 20003, "Authenticate");
        };
        let ok = |body: Value| Answer::json(200, &body);
        match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["IncomingPhoneNumbers.json"]) => {
                let own = (request.params["PhoneNumber"] == Twilio::NUMBER)
                    .then(|| json!({ "phone_number": Twilio::NUMBER }));
                ok(json!({ "incoming_phone_numbers": Vec::from_iter(own), "next_page_uri": null }))
            }
            ("GET", ["Messages.json"]) => {
                let all = service.received.iter().rev().map(|(message, _)| message);
                let messages: Vec<_> = all.filter(|message| message["to"] == request.params["To"]).collect();
                ok(json!({ "messages": messages, "next_page_uri": null }))
            }
            ("GET", ["Messages", id, "Media.json"]) => {
                let media = service
                    .received
                    .iter()
                    .find(|(message, _)| message["sid"] == *id)
                    .map(|(_, media)| media);
                ok(json!({ "media_list": media, "next_page_uri": null }))
            }
            // Under another name, so that it is another host to the client.
            ("GET", ["Messages", _, "Media", id]) => Answer::bytes(307, "").with(
                "location",
                format!("{}/store/{}", record.origin.replace("127.0.0.1", "localhost"), &id[2..]),
            ),
            ("POST", ["Messages.json"]) => service.send(record, request),
            _ => failure(404, 20404, "The requested resource was not found"),
        }
    }

    fn error(status: u16, reason: &str) -> Answer {
        failure(status, 20_000 + u32::from(status), reason)
    }

    fn limited(seconds: u64) -> Answer {
        Self::error(429, "Too Many Requests").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        failure(400, 21602, "Message body is required.")
    }

    fn settings(origin: &str) -> Value {
        let extra = json!({
            "base_url": origin, "account_sid": Twilio::ACCOUNT, "auth_token": Twilio::TOKEN,
            "phone_number": Twilio::NUMBER, "webhook_url": Twilio::PUBLIC_URL,
        });
        json!({ "enabled": true, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let fields = self.receive(record, said);
        if said.is_forged {
            self.received.pop();
        }
        record.call(signed(if said.is_forged { "another" } else { Twilio::TOKEN }, &fields));
        fields["MessageSid"].as_str().unwrap_or_default().into()
    }

    fn press(&mut self, _: &mut Record, _: &str, _: &Sent, _: &str) {
        panic!("SMS has no buttons");
    }
}

impl Carrier {
    fn next_id(&mut self) -> String {
        self.ids += 1;
        format!("SM{:032}", self.ids)
    }

    /// Returns the fields of its call.
    fn receive(&mut self, record: &mut Record, said: &Said) -> Value {
        let (id, count) = (self.next_id(), usize::from(said.file.is_some()).to_string());
        let mut fields = json!({
            "ToCountry": "US", "SmsStatus": "received", "MessageSid": id, "AccountSid": Twilio::ACCOUNT,
            "From": said.user, "To": Twilio::NUMBER, "Body": said.text, "NumMedia": count,
        });
        let mut media = Vec::new();
        if let Some(file) = &said.file {
            let medium = format!("ME{}", record.keep(file));
            let url = format!(
                "{}/2010-04-01/Accounts/{}/Messages/{id}/Media/{medium}",
                record.origin,
                Twilio::ACCOUNT
            );
            (fields["MediaUrl0"], fields["MediaContentType0"]) = (url.into(), file.media_type().into());
            media.push(json!({ "sid": medium, "content_type": file.media_type() }));
        }
        let date = Command::new("date").arg("-uR").output().expect("date runs").stdout;
        let listed = json!({
            "sid": id, "direction": "inbound", "from": said.user, "to": Twilio::NUMBER, "body": said.text,
            "num_media": count, "date_created": String::from_utf8_lossy(&date).trim(),
        });
        self.received.push((listed, media.into()));
        fields
    }

    /// `raw` is the text, or the address of the media.
    fn send(&mut self, record: &mut Record, request: &Request) -> Answer {
        let [from, to, text, media] =
            ["From", "To", "Body", "MediaUrl"].map(|name| request.text(name).unwrap_or_default());
        let broken = match text.encode_utf16().count() {
            _ if from != Twilio::NUMBER => {
                Some((21606, "The From phone number is not a valid number of this account."))
            }
            _ if !to.starts_with('+') => Some((21211, "The To number is not a valid phone number.")),
            0 if media.is_empty() => Some((21602, "Message body is required.")),
            1601.. => Some((21617, "The concatenated message body exceeds the 1600 character limit.")),
            _ => None,
        };
        if let Some((code, reason)) = broken {
            record.refusals.push(reason.into());
            return failure(400, code, reason);
        }
        let id = self.next_id();
        if to != Twilio::LANDLINE {
            record.sent.push(Sent { id: id.clone(), chat: to, raw: media + &text, text, ..Sent::default() });
        } else if request.params["StatusCallback"] == Twilio::PUBLIC_URL {
            let status = json!({ "MessageSid": id, "MessageStatus": "undelivered", "ErrorCode": "30006", "From": from, "To": to });
            record.call(Twilio::signed(&status));
        }
        Answer::json(201, &json!({ "sid": id, "status": "queued" }))
    }
}
