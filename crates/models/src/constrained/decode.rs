//! Reads what a constrained model writes, whole or as it arrives.
//!
//! However the output is split, [`AnswerStream`] yields the same text, and none of the JSON round it.
//! Nothing here completes or repairs a call.

use serde::Deserialize;
use serde_json::value::RawValue;
use talaria_protocol::ToolCall;

const ANSWER_OPENING: [&str; 4] = ["{", "\"answer\"", ":", "\""];

pub enum Decoded {
    Answer(String),
    Call(ToolCall),
    OffSchema,
}

pub fn whole(output: &str, cut_off: bool) -> Decoded {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Call {
        tool: String,
        arguments: Box<RawValue>,
    }

    let is_object = output.trim_start().starts_with('{');
    if is_object && let Ok(Call { tool, arguments }) = serde_json::from_str(output) {
        return call(&tool, arguments.get());
    }
    let mut stream = AnswerStream::default();
    stream.push(output);
    let complete = after(stream.pending.as_str(), &["\"", "}"]).is_some_and(|rest| rest.trim().is_empty());
    if stream.opened && (complete || cut_off) {
        return Decoded::Answer(stream.text);
    }
    if !cut_off || !(is_object || output.trim().is_empty()) {
        return Decoded::OffSchema;
    }
    // The loop is given the broken arguments, as in native tool calling, and tells the model.
    let named = after(output, &["{", "\"tool\"", ":", "\""]).and_then(|rest| rest.split_once('"'));
    match named {
        Some((tool, rest)) => match after(rest, &[",", "\"arguments\"", ":"]).map(str::trim_start) {
            Some(arguments) if !arguments.is_empty() => call(tool, arguments),
            // Empty arguments would pass for a whole call that has none.
            Some(_) | None => call(tool, "{"),
        },
        None => Decoded::Answer(String::new()),
    }
}

fn call(name: &str, arguments: &str) -> Decoded {
    Decoded::Call(ToolCall { name: name.into(), arguments: arguments.into(), ..ToolCall::default() })
}

/// The text of an answer, decoded as far as it has arrived.
#[derive(Default)]
pub struct AnswerStream {
    /// Output that is not decoded yet; after the answer, all from its closing quote on.
    pending: String,
    opened: bool,
    text: String,
}

impl AnswerStream {
    /// Takes more output, and returns the text that it adds.
    pub fn push(&mut self, output: &str) -> &str {
        self.pending.push_str(output);
        let mut rest = self.pending.as_str();
        if !self.opened {
            let Some(body) = after(rest, &ANSWER_OPENING) else { return "" };
            self.opened = true;
            rest = body;
        }
        let known = self.text.len();
        loop {
            let (plain, special) = rest.split_at(rest.find(['"', '\\']).unwrap_or(rest.len()));
            self.text.push_str(plain);
            rest = special;
            let Some(escape) = escape_at(rest) else { break };
            // A grammar lets half a surrogate pair through, which is no reason to lose the answer.
            let decoded = serde_json::from_str(&format!("\"{escape}\""));
            self.text.push(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
            rest = &rest[escape.len()..];
        }
        self.pending = rest.to_owned();
        &self.text[known..]
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The escape that `text` starts with, once all of it is there. A surrogate pair counts as one.
fn escape_at(text: &str) -> Option<&str> {
    let kind = text.strip_prefix('\\')?.chars().next()?;
    if kind != 'u' {
        return text.get(..1 + kind.len_utf8());
    }
    let unit_at = |start: usize| u16::from_str_radix(text.get(start + 2..start + 6)?, 16).ok();
    if !(0xD800..0xDC00).contains(&unit_at(0)?) {
        return text.get(..6);
    }
    let rest = text.get(6..)?;
    if rest.len() < 6 && ("\\u".starts_with(rest) || rest.starts_with("\\u")) {
        return None;
    }
    let paired = rest.starts_with("\\u") && unit_at(6).is_some_and(|unit| (0xDC00..0xE000).contains(&unit));
    text.get(..if paired { 12 } else { 6 })
}

/// What follows `tokens`, each of which may have white space before it.
fn after<'a>(text: &'a str, tokens: &[&str]) -> Option<&'a str> {
    tokens.iter().try_fold(text, |rest, token| rest.trim_start().strip_prefix(token))
}
