//! Estimates tokens with no tokenizer at hand: four ASCII characters to a token, and one token for any other.

use crate::{Message, Reply, Request, ToolSchema};

/// What the large providers count for a screenshot.
pub const IMAGE: u64 = 1200;
/// The role and the separators.
const FRAME: u64 = 4;

pub fn of_text(text: &str) -> u64 {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
}

/// The longest start of `text` that has at most `tokens`.
pub fn head(text: &str, tokens: u64) -> &str {
    let mut quarters = 0;
    let over = text.char_indices().find(|(_, c)| {
        quarters += if c.is_ascii() { 1 } else { 4 };
        quarters > tokens.saturating_mul(4)
    });
    &text[..over.map_or(text.len(), |(at, _)| at)]
}

pub fn of_message(message: &Message) -> u64 {
    FRAME
        + match message {
            Message::User { text, stamp, images } => {
                of_text(text) + of_text(stamp) + IMAGE * images.len() as u64
            }
            Message::Assistant(reply) => of_reply(reply),
            Message::Tool { call, content, .. } => of_text(call) + of_text(content),
        }
}

pub fn of_reply(reply: &Reply) -> u64 {
    let calls = reply.calls.iter().map(|call| FRAME + of_text(&call.name) + of_text(&call.arguments));
    of_text(&reply.text) + of_text(&reply.reasoning) + calls.sum::<u64>()
}

pub fn of_prefix(system: &str, tools: &[ToolSchema]) -> u64 {
    of_text(system) + tools.iter().map(|tool| of_text(&serde_json::json!(tool).to_string())).sum::<u64>()
}

pub fn of_request(request: Request<'_>) -> u64 {
    of_prefix(request.system, request.tools) + request.messages.iter().map(of_message).sum::<u64>()
}
