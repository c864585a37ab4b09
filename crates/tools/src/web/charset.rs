//! Turns a body into text in a browser's order: its BOM, its header, what it says of itself, a guess.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

/// The standard says 1,024, but pages put scripts and banners before their `<meta>`.
const DECLARED_WITHIN: usize = 32_000;
const GUESSED_FROM: usize = 200_000;

/// `None` if the body is not text.
pub(super) fn decode(body: &[u8], content_type: &str) -> Option<String> {
    let content_type = content_type.to_ascii_lowercase();
    let is_markup = content_type.is_empty() || content_type.contains("html") || content_type.contains("xml");
    let declared = labelled(&content_type, "charset").or_else(|| is_markup.then(|| self_declared(body))?);
    // This lets a BOM overrule the encoding.
    let (text, ..) = declared.unwrap_or_else(|| guess(body)).decode(body);
    let controls = text.chars().take(1000).filter(|c| matches!(c, '\0'..='\x08' | '\x0e'..='\x1a')).count();
    (controls <= 2).then(|| text.into_owned())
}

fn self_declared(body: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&body[..body.len().min(DECLARED_WITHIN)]).to_ascii_lowercase();
    let mut outside_comments = start.split("<!--").enumerate().map(|(place, part)| match place {
        0 => part,
        _ => part.split_once("-->").map_or("", |(_, after)| after),
    });
    let in_tag = |tag: &str| match tag.split_once('>')?.0 {
        tag if tag.starts_with("meta") => labelled(tag, "charset"),
        tag if tag.starts_with("?xml") => labelled(tag, "encoding"),
        _ => None,
    };
    // What could be read as ASCII is not UTF-16, whatever it says.
    outside_comments.find_map(|part| part.split('<').find_map(in_tag)).map(Encoding::output_encoding)
}

/// The encoding that `key=` names in `text`.
fn labelled(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split(key).skip(1).find_map(|after| after.trim_start().strip_prefix('='))?;
    let label = value.split([' ', '"', '\'', ';', ',', '/']).find(|label| !label.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn guess(body: &[u8]) -> &'static Encoding {
    let ascii = Encoding::ascii_valid_up_to(body);
    let telling = &body[ascii.saturating_sub(100)..body.len().min(ascii + GUESSED_FROM)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(telling, false);
    detector.guess(None, Utf8Detection::Allow)
}
