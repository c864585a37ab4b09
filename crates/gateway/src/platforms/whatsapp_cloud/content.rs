//! What a WhatsApp message holds: text, buttons, a list or a file.

use serde_json::{Value, json};
use talaria_net::multipart::Form;
use talaria_protocol::text::preview;

use super::WhatsApp;
use crate::adapter::{Button, Fault, Part};
use crate::platforms::api::{TRANSFER_TIMEOUT, Upload};
use crate::platforms::mrkdwn;
use crate::platforms::voice_note::VoiceNote;

/// A message's `type`, and what stands under that name.
pub type Content = (&'static str, Value);

const MAX_QUESTION: usize = 1024;
const MAX_BUTTONS: usize = 3;
const MAX_BUTTON_LABEL: usize = 20;
const MAX_ROWS: usize = 10;
const MAX_ROW_TITLE: usize = 24;
const MAX_ROW_DESCRIPTION: usize = 72;
const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_RECORDING_BYTES: usize = 16_000_000;

pub fn written(part: &Part<'_>) -> Content {
    let link = |url: &str, label: &str| if url == label { url.into() } else { format!("{label} ({url})") };
    let text = part.text.map_or(part.plain.into(), |marked| mrkdwn::rewrite(marked, str::to_owned, link));
    // A longer question is answered in words.
    if part.buttons.is_empty() || text.encode_utf16().count() > MAX_QUESTION {
        return ("text", json!({ "body": text, "preview_url": false }));
    }
    let (kind, action) = choices(part.buttons);
    ("interactive", json!({ "type": kind, "body": { "text": text }, "action": action }))
}

fn choices(buttons: &[Button]) -> Content {
    let fits = |(at, button): (usize, &Button)| {
        button.label.encode_utf16().count() <= MAX_BUTTON_LABEL
            && buttons[..at].iter().all(|other| other.label != button.label)
    };
    if buttons.len() <= MAX_BUTTONS && buttons.iter().enumerate().all(fits) {
        let reply =
            |own: &Button| json!({ "type": "reply", "reply": { "id": own.data, "title": own.label } });
        return ("button", json!({ "buttons": buttons.iter().map(reply).collect::<Value>() }));
    }
    let row = |button: &Button| {
        let mut row = json!({ "id": button.data, "title": preview(&button.label, MAX_ROW_TITLE) });
        if row["title"] != button.label {
            row["description"] = preview(&button.label, MAX_ROW_DESCRIPTION).into();
        }
        row
    };
    let rows: Value = buttons.iter().take(MAX_ROWS).map(row).collect();
    ("list", json!({ "button": "Choose", "sections": [{ "rows": rows }] }))
}

impl WhatsApp {
    /// Nobody sees the file yet.
    pub(super) async fn upload(&self, mut file: Upload) -> Result<Content, Fault> {
        let (size, is_voice) = (file.bytes.len(), VoiceNote::of(&file.bytes).is_some());
        let (kind, mut content) = match file.media_type.as_str() {
            _ if is_voice && size <= MAX_RECORDING_BYTES => ("audio", json!({ "voice": true })),
            "image/jpeg" | "image/png" if size <= MAX_IMAGE_BYTES => ("image", json!({})),
            "audio/mpeg" | "audio/aac" if size <= MAX_RECORDING_BYTES => ("audio", json!({})),
            "video/mp4" if size <= MAX_RECORDING_BYTES => ("video", json!({})),
            _ => ("document", json!({ "filename": file.name })),
        };
        if is_voice {
            file.media_type = "audio/ogg".into();
        } else if kind == "document" && str::from_utf8(&file.bytes).is_ok() && !file.name.ends_with(".pdf") {
            // The one type of text that WhatsApp takes. The name keeps its ending.
            file.media_type = "text/plain".into();
        }
        let form = Form::new().text("messaging_product", "whatsapp").text("type", file.media_type.clone());
        let form = form.part("file", file.into_part());
        let path = [self.number_id.as_str(), "media"];
        let media =
            self.graph.post(&path, |request| request.multipart(form).timeout(TRANSFER_TIMEOUT)).await?;
        content["id"] = media["id"].clone();
        Ok((kind, content))
    }
}
