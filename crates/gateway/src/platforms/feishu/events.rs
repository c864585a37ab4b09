//! Reads Feishu's messages and presses, whichever way they came.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::content::{self, Content};
use super::open_api::OpenApi;
use crate::adapter::{Attachment, Body, Fault, Inbound, Intake, Sender};
use crate::platforms::aliases;
use crate::platforms::api::{described, members, scalar, text};

/// Feishu wants an acknowledgement within three seconds, which a quotation must not hold up.
const QUOTE_WITHIN: Duration = Duration::from_secs(2);

pub struct Reader<'a> {
    pub web: &'a OpenApi,
    pub intake: &'a dyn Intake,
    /// The bot's open id.
    pub bot: String,
}

impl Reader<'_> {
    /// Stores the event, if it is something that a person did.
    pub async fn take(&self, envelope: &Value) -> Result<(), Fault> {
        let (header, event) = (&envelope["header"], &envelope["event"]);
        let arrival = match text(&header["event_type"]) {
            "im.message.receive_v1" if event["sender"]["sender_type"] == "user" => self.message(event).await,
            "card.action.trigger" => self.press(text(&header["event_id"]), event),
            _ => None,
        };
        let Some(arrival) = arrival else { return Ok(()) };
        self.intake.accept(vec![arrival], None).await.map(drop)
    }

    async fn message(&self, event: &Value) -> Option<Inbound> {
        let (message, sender) = (&event["message"], self.sender(&event["sender"]["sender_id"])?);
        let (id, chat) = (message["message_id"].as_str()?, message["chat_id"].as_str()?);
        let (kind, mentions) = (text(&message["message_type"]), &message["mentions"]);
        let Content { words, files: mut attachments, .. } =
            Content::read(id, kind, &message["content"], mentions, &self.bot);
        let mut mentioned = members(mentions).iter().any(|mention| content::names(mention, &self.bot));
        let given = |key: &str| message[key].as_str().filter(|id| !id.is_empty());
        // A thread goes by its first message, since that is what a reply needs.
        let thread = given("thread_id").map(|_| given("root_id").unwrap_or(id).to_owned());
        let mut quoted = None;
        if let Some(parent) =
            given("parent_id").filter(|_| thread.is_none() && self.intake.standing(&sender).is_some())
            && let Some((is_own, Content { words, files, .. })) = self.fetch(parent).await
        {
            mentioned |= is_own;
            quoted = Some(described(words, &files));
            attachments.extend(files.into_iter().map(Attachment::second_hand));
        }
        if words.is_empty() && attachments.is_empty() && !mentioned {
            return None;
        }
        let body = Body::Message { id: id.into(), text: words, mentioned, quoted, attachments };
        Some(arrival(id.into(), chat, thread, message["chat_type"] == "p2p", sender, body))
    }

    fn press(&self, id: &str, event: &Value) -> Option<Inbound> {
        let (value, context) = (&event["action"]["value"], &event["context"]);
        let body =
            Body::Press { message: scalar(&context["open_message_id"])?, data: scalar(&value["data"])? };
        let (chat, sender) = (context["open_chat_id"].as_str()?, self.sender(&event["operator"])?);
        Some(arrival(
            format!("press:{id}"),
            chat,
            scalar(&value["thread"]),
            value["direct"] == true,
            sender,
            body,
        ))
    }

    fn sender(&self, ids: &Value) -> Option<Sender> {
        aliases::sender(self.intake, &["open_id", "user_id", "union_id"].map(|kind| text(&ids[kind])), None)
    }

    /// Whether the message is the bot's, and what it holds.
    async fn fetch(&self, id: &str) -> Option<(bool, Content)> {
        let mut url = self.web.im(&["messages", id]);
        url.set_query(Some("card_msg_content_type=user_card_content"));
        let found = tokio::time::timeout(QUOTE_WITHIN, self.web.get(url)).await.ok()?;
        let found =
            found.inspect_err(|fault| tracing::warn!("a quoted message was not read: {fault}")).ok()?;
        let message = found["data"]["items"].get(0)?;
        let (kind, written) = (text(&message["msg_type"]), &message["body"]["content"]);
        let content = Content::read(id, kind, written, &message["mentions"], &self.bot);
        Some((message["sender"]["id"] == self.web.app_id, content))
    }
}

fn arrival(
    key: String,
    chat: &str,
    thread: Option<String>,
    direct: bool,
    sender: Sender,
    body: Body,
) -> Inbound {
    let chat = Address { platform: "feishu".into(), chat: chat.into(), thread };
    let ticket = direct.then(|| json!({ "direct": true }));
    Inbound { key, chat, chat_name: None, parent: None, direct, sender, body, ticket }
}
