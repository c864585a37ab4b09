//! Reads Meta's calls: the check of the address, messages, and what became of ours.

use ring::hmac;
use serde_json::{Value, json};
use talaria_protocol::Address;

use super::{ID, WhatsApp, graph};
use crate::adapter::{Attachment, Body, Fault, Inbound, Intake, Sender};
use crate::platforms::api::{described, members, scalar, text};
use crate::platforms::callback::{Answer, Call, Method, StatusCode};
use crate::platforms::proof::{from_hex, same};

impl WhatsApp {
    pub(super) async fn take(
        &self,
        key: &hmac::Key,
        intake: &dyn Intake,
        call: Call,
    ) -> Result<Answer, Fault> {
        if call.method == Method::GET {
            return Ok(self.confirm_address(&call));
        }
        let signature = call.header("x-hub-signature-256").strip_prefix("sha256=").and_then(from_hex);
        if signature.is_none_or(|signature| hmac::verify(key, &call.body, &signature).is_err()) {
            return Ok(Answer::forged());
        }
        let (body, mut arrivals) = (call.json(), Vec::new());
        let changes = members(&body["entry"]).iter().flat_map(|entry| members(&entry["changes"]));
        // One app gets the calls for all of a business's numbers.
        let is_ours = |value: &&Value| value["metadata"]["phone_number_id"] == self.number_id;
        for value in changes.map(|change| &change["value"]).filter(is_ours) {
            let read = |message| self.arrival(message, members(&value["contacts"]));
            arrivals.extend(members(&value["messages"]).iter().filter_map(read));
            for status in members(&value["statuses"]).iter().filter(|status| status["status"] == "failed") {
                let chat = status["recipient_id"].as_str().unwrap_or(text(&status["recipient_user_id"]));
                intake.undelivered(chat, &graph::explained(&status["errors"][0]))?;
            }
        }
        intake.accept(arrivals, None).await?;
        Ok(Answer::text("ok"))
    }

    fn confirm_address(&self, call: &Call) -> Answer {
        let is_ours =
            self.verify_token.as_ref().is_some_and(|own| same(own, call.parameter("hub.verify_token")));
        match is_ours && call.parameter("hub.mode") == "subscribe" {
            true => Answer::text(call.parameter("hub.challenge")),
            false => Answer::refusal(StatusCode::FORBIDDEN, "the token is not WHATSAPP_CLOUD_VERIFY_TOKEN"),
        }
    }

    fn arrival(&self, message: &Value, contacts: &[Value]) -> Option<Inbound> {
        let id = scalar(&message["id"]).filter(|_| message["group_id"].is_null())?;
        let user =
            [text(&message["from"]), text(&message["from_user_id"])].into_iter().find(|id| !id.is_empty())?;
        let contact = contacts.iter().find(|contact| contact["wa_id"] == user || contact["user_id"] == user);
        let name = contact.and_then(|contact| scalar(&contact["profile"]["name"])).unwrap_or(user.into());
        let body = self.body(&id, message)?;
        self.newest.note(user, &id);
        let at = scalar(&message["timestamp"]).and_then(|at| at.parse().ok());
        Some(Inbound {
            ticket: at.map(|at: i64| json!({ "at": at })),
            key: id,
            chat: Address { platform: ID.into(), chat: user.into(), thread: None },
            chat_name: None,
            parent: None,
            direct: true,
            sender: Sender { id: user.into(), name, verified: true, roles: Vec::new() },
            body,
        })
    }

    fn body(&self, id: &str, message: &Value) -> Option<Body> {
        let (kind, context) = (text(&message["type"]), &message["context"]);
        let (content, mut attachments) = (&message[kind], Vec::new());
        let mut words = match kind {
            "text" => text(&content["body"]).to_owned(),
            "button" => text(&content["text"]).to_owned(),
            "interactive" => {
                let data = scalar(&content[text(&content["type"])]["id"])?;
                return Some(Body::Press { message: text(&context["id"]).into(), data });
            }
            "image" | "audio" | "video" | "document" | "sticker" => {
                attachments.push(attachment(kind, content)?);
                text(&content["caption"]).to_owned()
            }
            "location" => {
                let place = ["name", "address", "latitude", "longitude"].map(|key| scalar(&content[key]));
                format!("[Location: {}]", place.into_iter().flatten().collect::<Vec<_>>().join(", "))
            }
            "contacts" => members(content).iter().map(card).collect::<Vec<_>>().join("\n"),
            "unsupported" => "[A message that WhatsApp does not pass on to bots, such as a poll]".into(),
            _ => return None,
        };
        let mut quoted = self.said.get(text(&context["id"])).filter(|said| !said.is_empty());
        if context["forwarded"] == true || context["frequently_forwarded"] == true {
            quoted = Some(described(std::mem::take(&mut words), &attachments));
            attachments = attachments.into_iter().map(Attachment::second_hand).collect();
        }
        Some(Body::Message { id: id.into(), text: words, mentioned: false, quoted, attachments })
    }
}

fn attachment(kind: &str, media: &Value) -> Option<Attachment> {
    let media_type = text(&media["mime_type"]).split(';').next().filter(|own| !own.is_empty());
    let ending = match media_type.and_then(|own| own.split_once('/')) {
        Some(("audio", "mpeg")) => "mp3",
        Some((_, subtype)) => subtype,
        None => "bin",
    };
    Some(Attachment {
        name: scalar(&media["filename"]).unwrap_or_else(|| format!("{kind}.{ending}")),
        media_type: media_type.map(Into::into),
        source: scalar(&media["id"])?,
        voice: media["voice"] == true,
    })
}

fn card(contact: &Value) -> String {
    let phones = members(&contact["phones"]).iter().map(|phone| text(&phone["phone"]));
    let details: Vec<_> = [text(&contact["name"]["formatted_name"])].into_iter().chain(phones).collect();
    format!("[Contact: {}]", details.join(", "))
}
