//! Writes a message as a card, which alone can have buttons and be edited without limit.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::adapter::{Button, Part};

const SUMMARY_CHARS: usize = 60;
static PERSON_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)<(\s*(?:at|person)\b)").expect("the pattern is valid"));

pub fn of(part: &Part<'_>) -> Value {
    let words = match part.text {
        Some(markdown) => json!({ "tag": "markdown", "content": quiet(markdown) }),
        None => json!({ "tag": "div", "text": { "tag": "plain_text", "content": quiet(part.plain) } }),
    };
    // A press does not say in which thread or kind of chat it was made, so the button does.
    let direct = part.ticket["direct"] == true || !part.to.chat.starts_with("oc_");
    let column = |button: &Button| {
        let value = json!({ "data": button.data, "thread": part.to.thread, "direct": direct });
        let button = json!({
            "tag": "button",
            "text": { "tag": "plain_text", "content": button.label.chars().take(100).collect::<String>() },
            "behaviors": [{ "type": "callback", "value": value }],
        });
        json!({ "tag": "column", "width": "auto", "elements": [button] })
    };
    let mut elements = vec![words];
    if !part.buttons.is_empty() {
        let columns: Value = part.buttons.iter().map(column).collect();
        elements.push(json!({ "tag": "column_set", "flex_mode": "flow", "columns": columns }));
    }
    // The list of chats and notifications show this.
    let summary = quiet(&part.plain.chars().take(SUMMARY_CHARS).collect::<String>());
    json!({
        "schema": "2.0",
        "config": { "update_multi": true, "summary": { "content": summary } },
        "body": { "elements": elements },
    })
}

/// Breaks the tags that call on people with an invisible space.
fn quiet(text: &str) -> String {
    PERSON_TAG.replace_all(text, "<\u{200b}$1").into_owned()
}
