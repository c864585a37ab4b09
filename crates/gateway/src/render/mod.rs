//! Turns Markdown into the messages of a platform.
//!
//! The text is parsed once into blocks of styled runs. It is cut there, and each cut is written out by
//! itself, so every piece is valid markup, and only what the Markdown marks up is marked up.

mod cut;
mod document;
mod html;
mod marks;
mod parse;
mod table;

use serde::{Deserialize, Serialize};

use crate::adapter::{Limit, Markup};
use document::{Block, Excerpt};

/// The text of one message.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// In the platform's markup.
    pub text: String,
    /// The same without markup.
    pub plain: String,
}

/// Pieces that each keep within `limit`, even with the line `spare` added. None if the text is blank.
pub fn split(markdown: &str, markup: Markup, limit: Limit, spare: &str) -> Vec<Piece> {
    let mut blocks = parse::blocks(markdown);
    if blocks.is_empty() {
        // Nothing but markers, such as a lone `#`, was meant as it stands.
        blocks = parse::blocks(&literal(markdown));
    }
    let spare = if spare.is_empty() { 0 } else { measure(limit, &write_line(spare, markup)) + GAP.len() };
    cut::pack(blocks, markup, limit, capacity(limit).saturating_sub(spare))
}

/// Markdown that shows `text` as it is.
pub fn literal(text: &str) -> String {
    text.chars().flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])).collect()
}

/// For a platform that joins the lines of a paragraph unless they end in two spaces.
pub(crate) fn with_breaks(markdown: &str) -> String {
    let (mut out, mut in_code, mut lines) = (String::new(), false, markdown.split('\n').peekable());
    while let Some(line) = lines.next() {
        let is_fence = line.starts_with("```");
        in_code ^= is_fence;
        out += line;
        out += match lines.peek() {
            None => "",
            Some(next) if in_code || is_fence || line.is_empty() || next.is_empty() => "\n",
            Some(_) => "  \n",
        };
    }
    out
}

/// The length of `text` in the limit's unit.
pub fn measure(limit: Limit, text: &str) -> usize {
    match limit {
        Limit::Utf16(_) => text.encode_utf16().count(),
        Limit::Characters(_) => text.chars().count(),
        Limit::Bytes(_) => text.len(),
    }
}

pub fn capacity(limit: Limit) -> usize {
    let (Limit::Utf16(most) | Limit::Characters(most) | Limit::Bytes(most)) = limit;
    most
}

const GAP: &str = "\n\n";

impl Piece {
    /// With a paragraph of plain text at its end.
    pub fn with_line(&self, line: &str, markup: Markup) -> Self {
        let mut longer = self.clone();
        longer.append(&Self { text: write_line(line, markup), plain: line.to_owned() }, markup);
        longer
    }

    pub fn fits(&self, limit: Limit) -> bool {
        measure(limit, &self.text).max(measure(limit, &self.plain)) <= capacity(limit)
    }

    fn of(excerpt: Excerpt<'_>, markup: Markup) -> Self {
        Self { text: write(excerpt, markup), plain: write(excerpt, Markup::Plain) }
    }

    fn append(&mut self, more: &Self, markup: Markup) {
        if !self.plain.is_empty() {
            self.text.push_str(if markup == Markup::Html { "" } else { GAP });
            self.plain.push_str(GAP);
        }
        self.text.push_str(&more.text);
        self.plain.push_str(&more.plain);
    }
}

fn write_line(line: &str, markup: Markup) -> String {
    write(Block::plain(line).excerpt(0..line.len()), markup)
}

fn write(excerpt: Excerpt<'_>, markup: Markup) -> String {
    match markup {
        Markup::Plain => marks::plain(excerpt),
        Markup::Markdown => marks::markdown(excerpt),
        Markup::Mrkdwn => marks::mrkdwn(excerpt),
        Markup::TelegramHtml => html::telegram(excerpt),
        Markup::Html => html::full(excerpt),
    }
}
