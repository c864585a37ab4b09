//! Text as all platforms can show it: flat blocks of styled runs.

use std::ops::Range;
use std::rc::Rc;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Style {
    pub bold: bool,
    pub italic: bool,
    pub strike: bool,
    /// Code has no other style.
    pub code: bool,
    /// An `http`, `https` or `mailto` URL with nothing in it that could end a link.
    pub link: Option<Rc<str>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Kind {
    #[default]
    Prose,
    Quote,
    /// `language` may be empty, and needs no escaping.
    Code {
        language: String,
    },
}

#[derive(Debug, Default)]
pub struct Block {
    pub kind: Kind,
    pub text: String,
    /// Where each run ends. Together they cover the text.
    runs: Vec<(usize, Style)>,
}

#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    block: &'a Block,
    start: usize,
    end: usize,
}

impl Block {
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn plain(text: &str) -> Self {
        let mut block = Self::default();
        block.push(text, &Style::default());
        block
    }

    pub fn push(&mut self, text: &str, style: &Style) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            Some((end, last)) if last == style => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.runs.push((self.text.len(), style.clone())),
        }
    }

    pub fn trim_end(&mut self) {
        let end = self.text.trim_end().len();
        self.text.truncate(end);
        let kept = if end == 0 { 0 } else { self.runs.partition_point(|(until, _)| *until < end) + 1 };
        self.runs.truncate(kept);
        self.runs.last_mut().into_iter().for_each(|(until, _)| *until = end);
    }

    pub fn excerpt(&self, Range { start, end }: Range<usize>) -> Excerpt<'_> {
        Excerpt { block: self, start, end }
    }

    /// With each link whose URL is longer than `most` spelt out as text, which can be cut.
    pub fn without_links_over(&self, most: usize) -> Self {
        let mut shorter = Self::new(self.kind.clone());
        for (text, style) in self.excerpt(0..self.text.len()).runs() {
            match style.link.as_ref().filter(|url| url.len() > most) {
                Some(url) => shorter.push(&spelt_out(text, url), &Style { link: None, ..style.clone() }),
                None => shorter.push(text, style),
            }
        }
        shorter
    }
}

impl<'a> Excerpt<'a> {
    pub fn kind(self) -> &'a Kind {
        &self.block.kind
    }

    pub fn text(self) -> &'a str {
        &self.block.text[self.start..self.end]
    }

    pub fn runs(self) -> impl Iterator<Item = (&'a str, &'a Style)> {
        let Self { block, mut start, end } = self;
        block.runs[block.runs.partition_point(|(until, _)| *until <= start)..].iter().map_while(
            move |(until, style)| {
                let range = start..end.min(*until);
                start = range.end;
                (!range.is_empty()).then(|| (&block.text[range], style))
            },
        )
    }
}

/// A link where there can be none.
pub fn spelt_out(text: &str, url: &str) -> String {
    if text == url { url.to_owned() } else { format!("{text} ({url})") }
}
