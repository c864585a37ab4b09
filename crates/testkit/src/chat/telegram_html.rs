//! Telegram's HTML, read as its server reads it.

const TAGS: &[&str] = &[
    "a",
    "b",
    "blockquote",
    "code",
    "del",
    "em",
    "i",
    "ins",
    "pre",
    "s",
    "span",
    "strike",
    "strong",
    "tg-emoji",
    "tg-spoiler",
    "u",
];

#[derive(Default)]
pub struct Shown {
    pub text: String,
    pub pings: bool,
}

pub fn parse(html: &str) -> Result<Shown, String> {
    let (mut shown, mut open, mut rest) = (Shown::default(), Vec::<String>::new(), html);
    loop {
        let (run, after) = rest.split_at(rest.find('<').unwrap_or(rest.len()));
        let run = unescape(run);
        shown.pings |= mentions(&run) && !open.iter().any(|tag| matches!(tag.as_str(), "a" | "code" | "pre"));
        shown.text += &run;
        let Some(after) = after.strip_prefix('<') else { break };
        let offset = html.len() - after.len() - 1;
        let (tag, after) =
            after.split_once('>').ok_or(format!("Unclosed start tag at byte offset {offset}"))?;
        let name = tag.split(char::is_whitespace).next().unwrap_or_default().to_lowercase();
        match name.strip_prefix('/') {
            Some(name) if open.pop().as_deref() == Some(name) => {}
            Some(_) => return Err(format!("Unmatched end tag at byte offset {offset}")),
            None if TAGS.contains(&name.as_str()) && (name != "span" || tag.contains("tg-spoiler")) => {
                shown.pings |= tag.contains("\"tg://user");
                open.push(name);
            }
            None => return Err(format!("Unsupported start tag \"{name}\" at byte offset {offset}")),
        }
        rest = after;
    }
    open.pop()
        .map_or(Ok(shown), |tag| Err(format!("Can't find end tag corresponding to start tag \"{tag}\"")))
}

pub fn mentions(text: &str) -> bool {
    let word = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices('@').any(|(at, _)| !text[..at].ends_with(word) && text[at + 1..].starts_with(word))
}

/// Only four names are known; any other stays as it is.
fn unescape(run: &str) -> String {
    let mut pieces = run.split('&');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(';').and_then(|(name, rest)| Some((character(name)?, rest))) {
            Some((character, rest)) => text += &format!("{character}{rest}"),
            None => text += &format!("&{piece}"),
        }
    }
    text
}

fn character(name: &str) -> Option<char> {
    match name {
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "quot" => Some('"'),
        _ => char::from_u32(match name.strip_prefix("#x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        }),
    }
}
