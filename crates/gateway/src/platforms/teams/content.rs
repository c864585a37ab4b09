//! Writes a message for Teams: Markdown, or an Adaptive Card if it has buttons.

use serde_json::{Value, json};

use crate::adapter::{Button, Part};
use crate::render::with_breaks;

/// The key under which a press brings its button's data back.
pub const PRESSED: &str = "talaria";
/// Each line is an element, and a longer question is answered in words.
const MAX_CARD_LINES: usize = 100;

pub fn written(part: &Part<'_>) -> Value {
    match part.text {
        _ if !part.buttons.is_empty() && part.plain.lines().count() <= MAX_CARD_LINES => card(part),
        Some(markdown) => {
            json!({ "type": "message", "textFormat": "markdown", "text": with_breaks(markdown) })
        }
        None => plain(part.plain),
    }
}

pub fn plain(text: &str) -> Value {
    json!({ "type": "message", "textFormat": "plain", "text": text })
}

pub fn attached(attachment: Value) -> Value {
    json!({ "type": "message", "attachments": [attachment] })
}

/// The text is in the card, since Teams makes two messages of one that has both, and then edits neither.
/// A `TextRun` has no markup, so a command that is asked about shows as it is.
fn card(part: &Part<'_>) -> Value {
    let line = |(at, line): (usize, &str)| {
        let (spacing, run) =
            (if at == 0 { "Default" } else { "None" }, json!({ "type": "TextRun", "text": line }));
        json!({ "type": "RichTextBlock", "spacing": spacing, "inlines": [run] })
    };
    let action =
        |own: &Button| json!({ "type": "Action.Submit", "title": own.label, "data": { PRESSED: own.data } });
    let body: Value =
        part.plain.split("\n\n").flat_map(|paragraph| paragraph.lines().enumerate()).map(line).collect();
    let actions: Value = part.buttons.iter().map(action).collect();
    let card = json!({ "type": "AdaptiveCard", "version": "1.4", "body": body, "actions": actions });
    attached(json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }))
}
