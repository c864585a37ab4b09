//! A Python script with values in it. A value may enter only as a whole JSON literal.

use super::tags::{self, Piece};

const QUOTES: [&str; 4] = ["\"\"\"", "'''", "\"", "'"];
const OPERATORS: [&str; 4] = ["if", "and", "or", "in"];

pub(crate) fn check_code(source: &str) -> Result<(), String> {
    let (mut closer, mut follows_value) = (None, false);
    for piece in tags::pieces(source) {
        match piece {
            Piece::Text(text) if !(follows_value && text.starts_with('"')) => closer = awaited(text, closer),
            Piece::Value(tag) if closer.is_none() && !follows_value && is_json(tag) => {}
            _ => {
                return Err(
                    "a value would become code here; write `name = {{ (value) | tojson }}`, outside any \
                            string or comment"
                        .to_owned(),
                );
            }
        }
        follows_value = matches!(piece, Piece::Value(_));
    }
    Ok(())
}

/// What would end the string or comment that `text` stops in. `closer` is the same for its start.
fn awaited(mut text: &str, mut closer: Option<&'static str>) -> Option<&'static str> {
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        match closer {
            Some(end) if text.starts_with(end) => (closer, length) = (None, end.len()),
            Some(end) if first == '\\' && end != "\n" => {
                length += text[1..].chars().next().map_or(0, char::len_utf8)
            }
            Some(_) => {}
            None if first == '#' => closer = Some("\n"),
            None => {
                closer = QUOTES.into_iter().find(|quote| text.starts_with(quote));
                length = closer.map_or(length, str::len);
            }
        }
        text = &text[length..];
    }
    closer
}

/// A filter binds tighter than any operator, so in `a ~ b | tojson` only `b` is made JSON.
fn is_json(tag: &str) -> bool {
    let mut depth = 0;
    let mut is_one_value = |token: &str| {
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => return depth > 0 || !(["~", "+", "*", "%"].contains(&token) || OPERATORS.contains(&token)),
        }
        true
    };
    tag.replace(' ', "").ends_with("|tojson") && tags::tokens(tag).all(&mut is_one_value)
}
