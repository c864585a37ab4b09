//! Fills pieces with blocks, and cuts those that are too long where a reader would.
//!
//! Invariant: finding a cut looks at no more than twice what the piece takes, so the time is linear.

use unicode_segmentation::UnicodeSegmentation;

use super::document::{Block, Kind};
use super::{GAP, Piece, measure};
use crate::adapter::{Limit, Markup};

/// Telegram ignores a message's further tags, links too.
const TELEGRAM_TAGS: usize = 100;

pub fn pack(blocks: Vec<Block>, markup: Markup, limit: Limit, room: usize) -> Vec<Piece> {
    let mut packer =
        Packer { markup, limit, room, done: Vec::new(), open: Piece::default(), used: Size::default() };
    for block in blocks {
        // An escape can make a URL five times as long.
        packer.add(&block.without_links_over(room / 6));
    }
    packer.close();
    packer.done
}

#[derive(Clone, Copy, Default)]
struct Size {
    length: usize,
    tags: usize,
}

struct Packer {
    markup: Markup,
    limit: Limit,
    room: usize,
    done: Vec<Piece>,
    open: Piece,
    used: Size,
}

impl Packer {
    fn add(&mut self, block: &Block) {
        let mut start = 0;
        while start < block.text.len() {
            let reach = self.reach(block, start, self.used);
            if reach == block.text.len() {
                return self.put(block, start, reach);
            }
            let is_fresh = self.used.length == 0;
            let stays_whole = || start == 0 && self.reach(block, 0, Size::default()) == block.text.len();
            let gentle = gentle_cut(block, start, reach, is_fresh)
                .filter(|end| self.fits(block, start, *end, self.used));
            let end = match gentle {
                Some(end) if is_fresh || !stays_whole() => end,
                None if is_fresh => self.hard_cut(block, start, reach),
                Some(_) | None => start,
            };
            self.put(block, start, end);
            self.close();
            start = end;
        }
    }

    /// The furthest end at which the block's text from `start` still fits.
    fn reach(&self, block: &Block, start: usize, used: Size) -> usize {
        let (text, mut fitting, mut stride) = (&block.text, start, 256);
        let mut too_far = loop {
            let end = text.ceil_char_boundary(fitting + stride);
            if !self.fits(block, start, end, used) {
                break end;
            } else if end == text.len() {
                return end;
            }
            (fitting, stride) = (end, stride * 2);
        };
        loop {
            let middle =
                text.floor_char_boundary(fitting.midpoint(too_far)).max(text.ceil_char_boundary(fitting + 1));
            match middle < too_far {
                true if self.fits(block, start, middle, used) => fitting = middle,
                true => too_far = middle,
                false => return fitting,
            }
        }
    }

    /// Between graphemes, unless one alone is too long.
    fn hard_cut(&self, block: &Block, start: usize, reach: usize) -> usize {
        let ends = grapheme_ends(&block.text, start, reach);
        let whole = ends.into_iter().rev().find(|end| self.fits(block, start, *end, self.used));
        whole.unwrap_or(reach.max(block.text.ceil_char_boundary(start + 1)))
    }

    fn write(&self, block: &Block, start: usize, end: usize) -> Piece {
        let text = &block.text[start..end];
        let kept = match block.kind {
            Kind::Code { .. } => text.strip_suffix('\n').unwrap_or(text),
            Kind::Prose | Kind::Quote => text.trim_end(),
        };
        Piece::of(block.excerpt(start..start + kept.len()), self.markup)
    }

    fn grown(&self, used: Size, more: &Piece) -> Size {
        let gap = if used.length == 0 { 0 } else { GAP.len() };
        let tags = if self.markup == Markup::TelegramHtml { more.text.matches("</").count() } else { 0 };
        let length = measure(self.limit, &more.text).max(measure(self.limit, &more.plain));
        Size { length: used.length + gap + length, tags: used.tags + tags }
    }

    fn fits(&self, block: &Block, start: usize, end: usize, used: Size) -> bool {
        // No unit is longer than four bytes. This also bounds a search through mere white space.
        (end - start) / 4 <= self.room && {
            let size = self.grown(used, &self.write(block, start, end));
            size.length <= self.room && size.tags <= TELEGRAM_TAGS
        }
    }

    /// Platforms refuse a message of white space, so that much is left out.
    fn put(&mut self, block: &Block, start: usize, end: usize) {
        if !block.text[start..end].trim().is_empty() {
            let more = self.write(block, start, end);
            self.used = self.grown(self.used, &more);
            self.open.append(&more, self.markup);
        }
    }

    fn close(&mut self) {
        if std::mem::take(&mut self.used).length > 0 {
            self.done.push(std::mem::take(&mut self.open));
        }
    }
}

/// After a line or else a sentence in the later half, or else after a word. Code is cut within a line
/// only if it has a piece to itself.
fn gentle_cut(block: &Block, start: usize, reach: usize, is_fresh: bool) -> Option<usize> {
    let ends = grapheme_ends(&block.text, start, reach);
    let last = |from: usize, test: &dyn Fn(&str) -> bool| {
        ends.iter().rev().copied().take_while(|end| *end >= from).find(|end| test(&block.text[start..*end]))
    };
    let is_code = matches!(block.kind, Kind::Code { .. });
    let half = start.midpoint(reach);
    let line = last(if is_code { start } else { half }, &|text| text.ends_with('\n'));
    if line.is_some() || (is_code && !is_fresh) {
        return line;
    }
    let ends_sentence =
        |text: &str| [". ", "! ", "? ", "。", "！", "？"].iter().any(|end| text.ends_with(end));
    last(half, &ends_sentence)
        .or_else(|| last(half, &|text| text.ends_with(char::is_whitespace)))
        .or_else(|| last(start, &|text| text.ends_with(|c: char| c.is_whitespace() || !c.is_ascii())))
}

fn grapheme_ends(text: &str, start: usize, reach: usize) -> Vec<usize> {
    // The next character decides whether one ends at `reach`.
    let window = &text[start..text.ceil_char_boundary(reach + 1)];
    window.grapheme_indices(true).map(|(at, _)| start + at).filter(|end| *end > start).collect()
}
