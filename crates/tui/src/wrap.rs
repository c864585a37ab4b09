//! Measures text in terminal columns and breaks it into rows, never inside a grapheme.

use std::ops::Range;

use unicode_linebreak::linebreaks;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::line::TAB;

/// Where a row may end. A word that is longer than a row is always split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Break {
    /// Between words. Spaces may overhang the row, to be trimmed by the caller.
    Words,
    /// Between words, with spaces taking room, since a caret can stand on them.
    Typed,
    /// At the last column, as suits code.
    Anywhere,
}

/// Byte ranges that cover `text`, each at most `width` columns wide; always at least one.
pub fn rows(text: &str, width: usize, mode: Break) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut allowed = linebreaks(text).map(|(at, _)| at).peekable();
    let (mut start, mut used, mut previous) = (0, 0, "");
    // The last place where this row could end, and the columns used up to there.
    let mut chance = None;
    for (at, grapheme) in text.grapheme_indices(true) {
        if mode != Break::Anywhere && at > start && grapheme != " " {
            while allowed.next_if(|next| *next < at).is_some() {}
            // Unicode's rules serve scripts without spaces; in ASCII they would split paths and flags.
            let foreign = !previous.is_ascii() || !grapheme.is_ascii();
            if previous == " " || (foreign && allowed.peek() == Some(&at)) {
                chance = Some((at, used));
            }
        }
        let columns = columns(grapheme);
        let overhangs = mode == Break::Words && grapheme == " ";
        while !overhangs && used + columns > width && at > start {
            let (end, spent) = chance.take().unwrap_or((at, used));
            rows.push(start..end);
            start = end;
            used -= spent;
        }
        used += columns;
        previous = grapheme;
    }
    rows.push(start..text.len());
    rows
}

pub fn width(text: &str) -> usize {
    text.graphemes(true).map(columns).sum()
}

/// The length in bytes of the longest start of `text` that fits in `width` columns.
pub fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let mut graphemes = text.grapheme_indices(true);
    let first_over = graphemes.find(|(_, grapheme)| {
        used += columns(grapheme);
        used > width
    });
    first_over.map_or(text.len(), |(at, _)| at)
}

fn columns(grapheme: &str) -> usize {
    if grapheme == "\t" { TAB.len() } else { grapheme.width() }
}
