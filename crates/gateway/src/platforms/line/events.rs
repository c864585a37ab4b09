//! Reads LINE's calls: messages, postbacks, and requests for the files that we have sent.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use serde_json::{Value, json};
use talaria_net::Method;
use talaria_protocol::Address;

use super::{ID, Line};
use crate::adapter::{Attachment, Body, Fault, Inbound, Intake, Sender};
use crate::platforms::api::{members, scalar, text};
use crate::platforms::callback::{Answer, Call};

/// LINE wants an answer within two seconds, which a name must not hold up.
const NAME_WITHIN: Duration = Duration::from_millis(800);

impl Line {
    pub(super) async fn take(
        &self,
        key: &hmac::Key,
        intake: &dyn Intake,
        call: Call,
    ) -> Result<Answer, Fault> {
        if call.method != Method::POST {
            return Ok(self.shelf.serve(&call).await);
        }
        let signature = BASE64_STANDARD.decode(call.header("x-line-signature")).unwrap_or_default();
        if hmac::verify(key, &call.body, &signature).is_err() {
            return Ok(Answer::forged());
        }
        let body = call.json();
        let mut arrivals: Vec<_> =
            members(&body["events"]).iter().filter_map(|event| self.arrival(event)).collect();
        let naming = async {
            for Inbound { chat, sender, .. } in &mut arrivals {
                if intake.standing(sender).is_some()
                    && let Some(name) = self.name(&chat.chat, &sender.id).await
                {
                    sender.name = name;
                }
            }
        };
        // Whoever is not named by then goes by their id.
        let _ = tokio::time::timeout(NAME_WITHIN, naming).await;
        intake.accept(arrivals, None).await?;
        Ok(Answer::json(&json!({})))
    }

    fn arrival(&self, event: &Value) -> Option<Inbound> {
        let (source, message) = (&event["source"], &event["message"]);
        // In standby, another channel has the chat.
        let user = scalar(&source["userId"]).filter(|_| event["mode"] != "standby")?;
        let group = scalar(&source["groupId"]).or_else(|| scalar(&source["roomId"]));
        let body = match text(&event["type"]) {
            "message" => self.message(message)?,
            "postback" => Body::Press { message: String::new(), data: scalar(&event["postback"]["data"])? },
            _ => return None,
        };
        let mut ticket = json!({ "reply_token": event["replyToken"], "at": Timestamp::now().as_second() });
        if group.is_some() {
            (ticket["message"], ticket["quote_token"]) =
                (message["id"].clone(), message["quoteToken"].clone());
        }
        Some(Inbound {
            key: scalar(&event["webhookEventId"])?,
            direct: group.is_none(),
            chat: Address { platform: ID.into(), chat: group.unwrap_or(user.clone()), thread: None },
            chat_name: None,
            parent: None,
            sender: Sender { name: user.clone(), id: user, verified: true, roles: Vec::new() },
            body,
            ticket: Some(ticket),
        })
    }

    fn message(&self, message: &Value) -> Option<Body> {
        let id = scalar(&message["id"])?;
        let mentions = members(&message["mention"]["mentionees"]).iter();
        let own: Vec<_> = mentions.filter(|mention| mention["isSelf"] == true).collect();
        // What another provider keeps could be anywhere, and is not fetched.
        let is_kept = message["contentProvider"]["type"] != "external";
        let file = |name: &str, voice| {
            let file = Attachment { name: name.into(), media_type: None, source: id.clone(), voice };
            if is_kept {
                (String::new(), vec![file])
            } else {
                (format!("[{name}, kept outside LINE]"), Vec::new())
            }
        };
        let note =
            |kind: &str, details: Vec<String>| (format!("[{kind}: {}]", details.join(", ")), Vec::new());
        let (words, attachments) = match text(&message["type"]) {
            "text" => (without(text(&message["text"]), &own), Vec::new()),
            "image" => file("image.jpg", false),
            "video" => file("video.mp4", false),
            "audio" => file("voice.m4a", true),
            "file" => file(message["fileName"].as_str().unwrap_or("file"), false),
            "location" => {
                let details = ["title", "address", "latitude", "longitude"].iter();
                note("Location", details.filter_map(|key| scalar(&message[key])).collect())
            }
            "sticker" => {
                note("Sticker", members(&message["keywords"]).iter().take(5).filter_map(scalar).collect())
            }
            _ => return None,
        };
        let answered = self.said.get(text(&message["quotedMessageId"]));
        let mentioned = !own.is_empty() || answered.is_some();
        Some(Body::Message {
            id,
            text: words,
            mentioned,
            quoted: answered.filter(|said| !said.is_empty()),
            attachments,
        })
    }

    async fn name(&self, chat: &str, user: &str) -> Option<String> {
        if let Some(name) = self.names.get(user) {
            return Some(name);
        }
        let path = match chat.chars().next()? {
            'C' => format!("group/{chat}/member/{user}"),
            'R' => format!("room/{chat}/member/{user}"),
            _ => format!("profile/{user}"),
        };
        let profile = self.api.call(self.request(Method::GET, &path).ok()?).await.ok()?;
        scalar(&profile.json["displayName"]).inspect(|name| self.names.note(user, name))
    }
}

/// LINE counts the places of mentions in UTF-16 units.
fn without(words: &str, mentions: &[&Value]) -> String {
    let covers = |mention: &Value, at: u64| {
        let into = mention["index"].as_u64().and_then(|start| at.checked_sub(start));
        into.is_some_and(|into| Some(into) < mention["length"].as_u64())
    };
    let kept = (0..).zip(words.encode_utf16()).filter(|(at, _)| !mentions.iter().any(|own| covers(own, *at)));
    String::from_utf16_lossy(&kept.map(|(_, unit)| unit).collect::<Vec<_>>()).trim().into()
}
