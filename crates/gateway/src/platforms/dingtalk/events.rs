//! Reads the messages that a DingTalk robot is sent.

use serde_json::{Value, json};
use talaria_protocol::Address;

use super::PRESS;
use crate::adapter::{Attachment, Body, Inbound, Intake};
use crate::platforms::aliases;
use crate::platforms::api::{described, members, scalar, text};
use crate::platforms::voice_note::transcribed;

pub fn message(message: &Value, intake: &dyn Intake) -> Option<Inbound> {
    let (id, chat) = (scalar(&message["msgId"])?, scalar(&message["conversationId"])?);
    // People outside the organisation have no staff id.
    let (staff_id, sender_id) = (text(&message["senderStaffId"]), text(&message["senderId"]));
    if message["chatbotUserId"] == sender_id {
        return None;
    }
    let sender = aliases::sender(intake, &[staff_id, sender_id], message["senderNick"].as_str())?;
    let direct = scalar(&message["conversationType"]).as_deref() == Some("1");
    let (words, mut attachments) = match text(&message["msgtype"]) {
        "text" => (text(&message["text"]["content"]).trim().into(), Vec::new()),
        kind => read(kind, &message["content"]),
    };
    let replied = &message["text"]["repliedMsg"];
    let quoted = replied.is_object().then(|| {
        let (words, files) = read(text(&replied["msgType"]), &replied["content"]);
        let words = described(words, &files);
        attachments.extend(files.into_iter().map(Attachment::second_hand));
        words
    });
    let ticket = json!({
        "webhook": message["sessionWebhook"],
        "until_ms": message["sessionWebhookExpiredTime"],
        "user": direct.then_some(staff_id),
    });
    let mentioned = message["isInAtList"] == true;
    let body = match words.strip_prefix(PRESS).filter(|data| data.contains(':') && !data.contains(' ')) {
        Some(data) => Body::Press { message: id.clone(), data: data.to_owned() },
        None => Body::Message { id: id.clone(), text: words, mentioned, quoted, attachments },
    };
    Some(Inbound {
        key: id,
        chat: Address { platform: "dingtalk".into(), chat, thread: None },
        chat_name: scalar(&message["conversationTitle"]),
        parent: None,
        direct,
        sender,
        body,
        ticket: Some(ticket),
    })
}

/// The words and files of a message's `content`.
fn read(kind: &str, content: &Value) -> (String, Vec<Attachment>) {
    let file = |holder: &Value, usual: &str| {
        let name = holder["fileName"].as_str().unwrap_or(usual).into();
        Some(Attachment {
            name,
            media_type: None,
            source: scalar(&holder["downloadCode"])?,
            voice: kind == "audio",
        })
    };
    let alone = |usual: &str| (String::new(), file(content, usual).into_iter().collect());
    match kind {
        "richText" => {
            let pieces = members(&content["richText"]);
            let words: String = pieces.iter().map(|piece| text(&piece["text"])).collect();
            (words.trim().into(), pieces.iter().filter_map(|piece| file(piece, "image.jpg")).collect())
        }
        // DingTalk has transcribed it.
        "audio" if !text(&content["recognition"]).is_empty() => {
            (transcribed(text(&content["recognition"])), Vec::new())
        }
        "audio" => alone("voice.ogg"),
        "picture" => alone("image.jpg"),
        "video" => alone("video.mp4"),
        "file" => alone("file"),
        _ if content["text"].is_string() => (text(&content["text"]).trim().into(), Vec::new()),
        other => (format!("(a message of the type `{other}`, which cannot be read)"), Vec::new()),
    }
}
