//! Writes a message for Google Chat, in which nothing notifies anyone.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::adapter::{Button, Part};
use crate::platforms::mrkdwn;

/// The parameter in which a press brings its button's data back.
pub const PRESSED: &str = "talaria";

/// `endpoint` is where presses go. An add-on needs that, and any other app takes it as a mere name.
pub fn written(part: &Part<'_>, endpoint: &str) -> Value {
    let text = part.text.map_or_else(|| inert(part.plain), |marked| mrkdwn::rewrite(marked, inert, link));
    let button = |button: &Button| {
        let action =
            json!({ "function": endpoint, "parameters": [{ "key": PRESSED, "value": button.data }] });
        json!({ "text": button.label, "onClick": { "action": action } })
    };
    let mut message = json!({ "text": text });
    if !part.buttons.is_empty() {
        let widget =
            json!({ "buttonList": { "buttons": part.buttons.iter().map(button).collect::<Value>() } });
        message["cardsV2"] =
            json!([{ "cardId": "buttons", "card": { "sections": [{ "widgets": [widget] }] } }]);
    }
    message
}

pub fn link(url: &str, label: &str) -> String {
    format!("<{url}|{}>", label.replace('<', "‹").replace('>', "›"))
}

/// Chat has no escapes, so what it would take for a mention or a link is parted by an invisible space.
fn inert(text: &str) -> String {
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<((?i:users/|chat-)|[A-Za-z]+:[^: ])").expect("it is a pattern"));
    OPENING.replace_all(text, "<\u{200b}$1").into_owned()
}
