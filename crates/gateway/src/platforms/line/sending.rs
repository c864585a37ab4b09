//! Sends one message.
//!
//! The first answer to a message uses that message's reply token, which is free. All else is pushed, which
//! counts against the account's monthly quota.

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use talaria_net::Method;
use talaria_protocol::text::{hex, preview};

use super::Line;
use crate::adapter::{Button, Fault, FaultKind, Part};
use crate::platforms::api::{self, Upload, scalar, text};

/// LINE gives a reply token about a minute.
const REPLY_WITHIN_SECONDS: i64 = 55;
const MAX_BUTTONS: usize = 13;
const MAX_LABEL: usize = 20;
/// An image is its own preview, which may be no larger.
const MAX_IMAGE_BYTES: usize = 1_000_000;

impl Line {
    pub(super) async fn deliver(&self, part: &Part<'_>) -> Result<String, Fault> {
        let message = match part.files.first() {
            Some(path) => self.shelved(part.key, Upload::read(path).await?).await?,
            None => written(part),
        };
        let sent = match self.reply(part.ticket, &message).await? {
            Some(sent) => sent,
            None => self.push(part, &message).await?,
        };
        let id = scalar(&sent["sentMessages"][0]["id"]).ok_or_else(|| self.api.unnamed())?;
        self.said.note(&id, part.plain);
        Ok(id)
    }

    /// `None` if there is no reply token that LINE takes.
    async fn reply(&self, ticket: &Value, message: &Value) -> Result<Option<Value>, Fault> {
        let token = text(&ticket["reply_token"]);
        let is_fresh = ticket["at"].as_i64() > Some(Timestamp::now().as_second() - REPLY_WITHIN_SECONDS);
        if token.is_empty() || !is_fresh || self.spent_tokens.get(token).is_some() {
            return Ok(None);
        }
        let body = json!({ "replyToken": token, "messages": [message] });
        let reply =
            self.api.call(api::with_json(self.request(Method::POST, "message/reply")?, &body)).await?;
        let is_refused = reply.status == 400;
        if is_refused || reply.status.is_success() {
            self.spent_tokens.note(token, "");
        }
        if is_refused { Ok(None) } else { self.judged(reply).map(Some) }
    }

    async fn push(&self, part: &Part<'_>, message: &Value) -> Result<Value, Fault> {
        let request = self.request(Method::POST, "message/push")?.header("x-line-retry-key", uuid(part.key));
        let body = json!({ "to": part.to.chat, "messages": [message] });
        let reply = self.api.call(api::with_json(request, &body)).await?;
        // That is the answer to a retry key that it has taken before, and it names the first message.
        if reply.status == 409 { Ok(reply.json) } else { self.judged(reply) }
    }

    /// LINE takes no upload. It fetches an image, and any other file goes as a link.
    async fn shelved(&self, key: &str, file: Upload) -> Result<Value, Fault> {
        let public = self.public.as_ref().ok_or_else(|| {
            Fault::new(FaultKind::Refused, "LINE takes files only by their address; set LINE_PUBLIC_URL")
        })?;
        let link = self.shelf.put(key, &file).await?.link(public);
        Ok(match file.media_type.as_str() {
            "image/jpeg" | "image/png" if file.bytes.len() <= MAX_IMAGE_BYTES => {
                json!({ "type": "image", "originalContentUrl": link, "previewImageUrl": link })
            }
            _ => json!({ "type": "text", "text": format!("{}\n{link}", file.name) }),
        })
    }
}

fn written(part: &Part<'_>) -> Value {
    let mut message = json!({ "type": "text", "text": part.plain });
    if let Some(quote) = part.ticket["quote_token"].as_str()
        && part.reply_to.is_some_and(|id| part.ticket["message"] == id)
    {
        message["quoteToken"] = quote.into();
    }
    let item = |Button { label, data }: &Button| {
        let short = preview(label, MAX_LABEL);
        json!({ "type": "action", "action": { "type": "postback", "label": short, "data": data, "displayText": label } })
    };
    if !part.buttons.is_empty() {
        message["quickReply"] =
            json!({ "items": part.buttons.iter().take(MAX_BUTTONS).map(item).collect::<Value>() });
    }
    message
}

/// A part's key in the form that LINE wants.
fn uuid(key: &str) -> String {
    let hex = hex(digest(&SHA256, key.as_bytes()).as_ref());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32])
}
