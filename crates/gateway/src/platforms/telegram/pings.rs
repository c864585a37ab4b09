//! Keeps a message from notifying people in a group. Telegram has no switch for that, but finds no
//! mention in code, so each `@name` is set as code. The text that is shown stays the same.

use serde_json::{Value, json};

pub fn muted_html(html: &str) -> String {
    // A link to a user notifies too. One without a scheme that Telegram knows is shown as its text.
    let html = html.replace("<a href=\"tg://", "<a href=\"");
    let (mut muted, mut sheltered) = (String::new(), 0_usize);
    for piece in html.split_inclusive('>') {
        let (run, tag) = piece.split_at(piece.find('<').unwrap_or(piece.len()));
        let mut done = 0;
        for (at, name) in names(run).filter(|_| sheltered == 0) {
            muted.extend([&run[done..at], "<code>", name, "</code>"]);
            done = at + name.len();
        }
        muted.extend([&run[done..], tag]);
        match tag.split([' ', '>']).next() {
            Some("<a" | "<code" | "<pre") => sheltered += 1,
            Some("</a" | "</code" | "</pre") => sheltered = sheltered.saturating_sub(1),
            _ => {}
        }
    }
    muted
}

pub fn muting_entities(plain: &str) -> Value {
    let offset = |at: usize| plain[..at].encode_utf16().count();
    names(plain)
        .map(|(at, name)| json!({ "type": "code", "offset": offset(at), "length": name.len() }))
        .collect()
}

/// Each `@name`, and where it starts.
pub fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices('@').filter_map(|(at, _)| {
        let in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let length = text[at + 1..].chars().take_while(|letter| in_name(*letter)).count();
        (length > 0 && !text[..at].ends_with(in_name)).then(|| (at, &text[at..=at + length]))
    })
}
