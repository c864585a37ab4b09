//! Reads the Bot Framework's calls.

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::content::PRESSED;
use super::{ID, THREAD, Teams, files};
use crate::adapter::{Body, Fault, Inbound, Intake, Sender};
use crate::platforms::api::{members, scalar, text};
use crate::platforms::callback::{Answer, Call};
use crate::platforms::rs256::Proven;

const CHANNEL: &str = "msteams";

impl Teams {
    pub(super) async fn take(&self, intake: &dyn Intake, call: Call) -> Result<Answer, Fault> {
        let Some(proven) = self.verifier.verify(call.header("authorization")).await? else {
            return Ok(Answer::forged());
        };
        let activity = call.json();
        if !vouches_for(&proven, &activity) {
            return Ok(Answer::forged());
        }
        // In the Bot Framework's other channels, such as Web Chat, a client says for itself who it is.
        if activity["channelId"] != CHANNEL {
            tracing::info!("teams: left out an activity of the channel {}", activity["channelId"]);
        } else if let Some(chat) = chat(&activity) {
            let service = text(&activity["serviceUrl"]);
            self.services.note(&chat.chat, service);
            if activity["type"] == "invoke" && activity["name"] == "fileConsent/invoke" {
                self.hand_over(&activity["value"], service, &chat).await?;
            } else if let Some(arrival) = arrival(&activity, chat) {
                intake.accept(vec![arrival], None).await?;
            }
        }
        Ok(Answer::json(&json!({})))
    }
}

fn vouches_for(Proven { claims, key }: &Proven, activity: &Value) -> bool {
    let (endorsed, service) = (members(&key["endorsements"]), &activity["serviceUrl"]);
    service.is_string()
        && claims["serviceurl"] == *service
        && (endorsed.is_empty() || endorsed.contains(&activity["channelId"]))
}

fn chat(activity: &Value) -> Option<Address> {
    let id = activity["conversation"]["id"].as_str()?;
    let (chat, thread) =
        id.split_once(THREAD).map_or((id, None), |(chat, thread)| (chat, Some(thread.into())));
    Some(Address { platform: ID.into(), chat: chat.into(), thread })
}

fn arrival(activity: &Value, chat: Address) -> Option<Inbound> {
    let (from, conversation) = (&activity["from"], &activity["conversation"]);
    // Bots' ids start with 28, and people's with 29.
    if activity["type"] != "message" || from["role"] == "bot" || text(&from["id"]).starts_with("28:") {
        return None;
    }
    let (id, user) =
        (scalar(&activity["id"])?, scalar(&from["aadObjectId"]).or_else(|| scalar(&from["id"]))?);
    let key = format!("{}:{id}", chat.chat);
    let body = match scalar(&activity["value"][PRESSED]) {
        Some(data) => Body::Press { message: text(&activity["replyToId"]).into(), data },
        None => message(activity, id)?,
    };
    Some(Inbound {
        key,
        chat,
        chat_name: scalar(&conversation["name"])
            .or_else(|| scalar(&activity["channelData"]["channel"]["name"])),
        parent: None,
        direct: conversation["conversationType"] == "personal",
        sender: Sender {
            name: scalar(&from["name"]).unwrap_or(user.clone()),
            id: user,
            verified: true,
            roles: Vec::new(),
        },
        body,
        ticket: Some(activity["serviceUrl"].clone()),
    })
}

fn message(activity: &Value, id: String) -> Option<Body> {
    let (bot, attached) = (text(&activity["recipient"]["id"]), members(&activity["attachments"]));
    let (mut words, mut mentioned, mut quoted) = (text(&activity["text"]).to_owned(), false, None);
    for entity in members(&activity["entities"]) {
        let (written, reply) = (text(&entity["text"]), &entity["quotedReply"]);
        match text(&entity["type"]) {
            "mention" if entity["mentioned"]["id"] == bot => {
                (words, mentioned) = (words.replace(written, ""), true)
            }
            "mention" if !written.is_empty() => {
                words = words.replace(written, &format!("@{}", untagged(written)))
            }
            "quotedReply" => {
                words = words.replace(&format!("<quoted messageId=\"{}\"/>", text(&reply["messageId"])), "");
                mentioned |= reply["senderId"] == bot;
                quoted = scalar(&reply["preview"]);
            }
            _ => {}
        }
    }
    // Otherwise only the copy in HTML shows that some of the words are someone else's.
    let quoted = quoted.or_else(|| attached.iter().find_map(|copy| borrowed(copy["content"].as_str()?)));
    let attachments: Vec<_> = attached.iter().filter_map(files::attachment).collect();
    let words = words.replace("&nbsp;", " ").trim().to_owned();
    let is_something = mentioned || quoted.is_some() || !words.is_empty() || !attachments.is_empty();
    is_something.then_some(Body::Message { id, text: words, mentioned, quoted, attachments })
}

/// What is replied to or forwarded.
fn borrowed(html: &str) -> Option<String> {
    let (_, rest) =
        ["Reply", "Forward"].iter().find_map(|kind| html.split_once(&format!("schema.skype.com/{kind}")))?;
    Some(untagged(rest.split_once('>')?.1.split("</blockquote>").next()?))
}

fn untagged(html: &str) -> String {
    let between = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text).trim());
    let words = between.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ");
    let entities = [("&nbsp;", " "), ("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&")];
    entities.iter().fold(words, |words, (entity, meant)| words.replace(entity, meant))
}
