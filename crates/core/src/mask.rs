//! Replaces secrets in text: the values that the home holds, and what has the shape of a well-known key.
//!
//! A mask catches accidents. It cannot see a secret that a program has encoded or split.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde_json::Value;

const OPEN: &str = "«secret:";
const CLOSE: &str = "»";
/// How keys begin, and how many characters at least follow.
const SHAPES: &[(&str, usize)] = &[
    ("sk-", 16),
    ("sk_live_", 16),
    ("rk_live_", 16),
    ("ghp_", 30),
    ("gho_", 30),
    ("ghu_", 30),
    ("ghs_", 30),
    ("github_pat_", 30),
    ("glpat-", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("xapp-", 20),
    ("xai-", 30),
    ("gsk_", 30),
    ("hf_", 30),
    ("npm_", 30),
    ("pypi-", 50),
    ("AIza", 30),
    ("AKIA", 16),
];
const PRIVATE_KEY: &str = "PRIVATE KEY-----";
/// Nearly no text has any of these, which one pass finds out.
static STARTS: LazyLock<Option<AhoCorasick>> =
    LazyLock::new(|| AhoCorasick::new(SHAPES.iter().map(|(start, _)| *start).chain([PRIVATE_KEY])).ok());
/// The most that streamed text is held back.
const HELD_BYTES: usize = 2000;

#[derive(Default)]
pub struct Mask {
    /// Names and values, the longest value first.
    known: Vec<(String, String)>,
}

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut known: Vec<_> = secrets.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        known.sort_by(|a, b| b.1.len().cmp(&a.1.len()).then_with(|| a.cmp(b)));
        Self { known }
    }

    /// Whether `text` has a mask where a secret was.
    pub fn is_in(text: &str) -> bool {
        text.contains(OPEN)
    }

    /// Only the home's own values, for text in which the user may mean to hand over a key.
    pub fn hide_known<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.known.iter().fold(text.into(), |text, (name, value)| match text.contains(value) {
            true => text.replace(value, &format!("{OPEN}{name}{CLOSE}")).into(),
            false => text,
        })
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.hide_known(text);
        if STARTS.as_ref().is_some_and(|starts| !starts.is_match(&*text)) {
            return text;
        }
        let text = replace(text, PRIVATE_KEY, "private key", private_key_at);
        SHAPES.iter().fold(text, |text, &(start, least)| {
            replace(text, start, start, |text, at| {
                let rest = &text[at + start.len()..];
                let tail = &rest[..rest.find(|c| !is_key_char(c)).unwrap_or(rest.len())];
                let stands_alone = is_boundary(&text[..at]);
                // Words joined by hyphens have no long run with a digit or a capital in it.
                let is_random =
                    |run: &str| run.len() >= 12 && run.contains(|c: char| !c.is_ascii_lowercase());
                (stands_alone && tail.len() >= least && tail.split(['-', '_']).any(is_random))
                    .then_some((at, at + start.len() + tail.len()))
            })
        })
    }

    pub fn hide_in(&self, text: &mut String) {
        if let Cow::Owned(hidden) = self.hide(text) {
            *text = hidden;
        }
    }

    pub fn hide_in_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide_in(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Takes from streamed text what can be shown, leaving a last word that may yet become a secret.
    pub(crate) fn release(&self, streamed: &mut String) -> String {
        // A whole value goes first, as it may span several words.
        *streamed = self.hide_known(streamed).into_owned();
        let word = streamed.trim_end_matches(|c: char| c.is_ascii_graphic()).len();
        let may_begin = |at: &usize| {
            let (before, rest) = streamed.split_at(*at);
            let begins = |start: &str| start.starts_with(rest) || rest.starts_with(start);
            self.known.iter().any(|(_, value)| begins(value))
                || (is_boundary(before) && SHAPES.iter().any(|(start, _)| begins(start)))
        };
        let held = (word.max(streamed.len().saturating_sub(HELD_BYTES))..streamed.len()).find(may_begin);
        let shown: String = streamed.drain(..held.unwrap_or(streamed.len())).collect();
        self.hide(&shown).into_owned()
    }
}

fn is_boundary(before: &str) -> bool {
    !before.ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// The body that follows a `BEGIN` line, up to its `END` line.
fn private_key_at(text: &str, at: usize) -> Option<(usize, usize)> {
    talaria_protocol::text::tail(&text[..at], 30).contains("-----BEGIN ").then_some(())?;
    let start = at + PRIVATE_KEY.len();
    let body = talaria_protocol::text::head(&text[start..], 16_000);
    let body = body.split_once("-----END").map_or(body, |(body, _)| body);
    // A program that only names these lines has no key between them.
    let has_key = body
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c))
        .take(12)
        .any(|run| run.len() >= 60);
    has_key.then_some((start, start + body.len()))
}

/// Masks the range that `found` gives for each `needle`.
fn replace<'a>(
    text: Cow<'a, str>,
    needle: &str,
    label: &str,
    found: impl Fn(&str, usize) -> Option<(usize, usize)>,
) -> Cow<'a, str> {
    if !text.contains(needle) {
        return text;
    }
    let (mut hidden, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(needle) {
        if let Some((start, end)) = (at >= done).then(|| found(&text, at)).flatten() {
            hidden.extend([&text[done..start], OPEN, label, "…", CLOSE]);
            done = end;
        }
    }
    if done == 0 { text } else { (hidden + &text[done..]).into() }
}
