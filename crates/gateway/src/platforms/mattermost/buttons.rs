//! Buttons, whose presses the server posts to an address of the bot's.
//!
//! Mattermost signs nothing, but hands back a button's context and shows it to no user. So the context is signed.

use ring::hmac::{self, HMAC_SHA256, Key};
use serde_json::{Value, json};
use talaria_net::Url;
use talaria_protocol::Address;
use talaria_protocol::text::hex;

use super::PLATFORM;
use crate::adapter::{Body, Button, Fault, Inbound, Intake, Part, Sender, Setup};
use crate::platforms::api::{scalar, text};
use crate::platforms::callback::{Answer, Call, Door};
use crate::platforms::proof::{fingerprint, same};
use crate::platforms::setting;

pub struct Buttons {
    /// As the server reaches the door.
    url: Url,
    door: Door,
    key: Key,
}

impl Buttons {
    pub fn read(setup: &Setup<'_>, token: &str) -> Result<Option<Self>, String> {
        let Some(url) = setting::url(setup, "MATTERMOST_CALLBACK_URL", "callback_url")? else {
            return Ok(None);
        };
        let (host, port) =
            (("MATTERMOST_CALLBACK_HOST", "callback_host"), ("MATTERMOST_CALLBACK_PORT", "callback_port"));
        let door = Door::read(setup, PLATFORM.id, host, port, 8648)?;
        Ok(Some(Self { url, door, key: Key::new(HMAC_SHA256, token.as_bytes()) }))
    }

    pub fn attachment(&self, part: &Part<'_>) -> Value {
        let action = |(at, Button { label, data }): (usize, &Button)| {
            let signed = json!([part.to.chat, part.to.thread, data]).to_string();
            let context = json!({ "signed": signed, "proof": self.proof(&signed) });
            json!({ "id": format!("b{at}"), "name": label, "integration": { "url": self.url.as_str(), "context": context } })
        };
        json!({ "actions": part.buttons.iter().enumerate().map(action).collect::<Value>() })
    }

    pub async fn serve(&self, intake: &dyn Intake) -> Fault {
        let take = |call: Call| async move {
            let Some(press) = self.press(&call) else { return Ok(Answer::forged()) };
            intake.accept(vec![press], None).await.map(|_| Answer::json(&json!({})))
        };
        self.door.serve_beside(|| (), take).await
    }

    fn press(&self, call: &Call) -> Option<Inbound> {
        let body = call.json();
        let signed = body["context"]["signed"]
            .as_str()
            .filter(|signed| same(self.proof(signed), text(&body["context"]["proof"])))?;
        let (chat, thread, data) = serde_json::from_str(signed).ok()?;
        let (id, name) = (scalar(&body["user_id"])?, text(&body["user_name"]).to_owned());
        Some(Inbound {
            key: fingerprint(&call.body),
            chat: Address { platform: PLATFORM.id.into(), chat, thread },
            chat_name: None,
            parent: None,
            // A direct channel is named after its two members.
            direct: text(&body["channel_name"]).split("__").any(|member| member == id),
            sender: Sender { id, name, verified: true, roles: Vec::new() },
            body: Body::Press { message: scalar(&body["post_id"])?, data },
            ticket: None,
        })
    }

    fn proof(&self, signed: &str) -> String {
        hex(hmac::sign(&self.key, signed.as_bytes()).as_ref())
    }
}
