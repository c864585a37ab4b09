//! Cuts a note into the passages that a search returns.

use std::ops::Range;

use super::Note;

/// About what a small embedding model reads.
const MAX_BYTES: usize = 900;

/// Text that is under one heading.
#[derive(Debug, Clone, PartialEq)]
pub struct Passage {
    pub range: Range<usize>,
    /// Its place among the note's headings.
    pub heading: Option<usize>,
}

impl Note {
    /// They hold all of the body but for headings and white space. A heading over nothing has an empty one.
    pub fn passages(&self, text: &str) -> Vec<Passage> {
        let starts =
            [self.body.start].into_iter().chain(self.headings.iter().map(|heading| heading.range.end));
        let ends = self.headings.iter().map(|heading| heading.range.start).chain([self.body.end]);
        let mut passages = Vec::new();
        for (place, (start, end)) in starts.zip(ends).enumerate() {
            let heading = place.checked_sub(1);
            let mut rest = text[start..end].trim_start();
            if rest.is_empty() && heading.is_some() {
                passages.push(Passage { range: start..start, heading });
            }
            while !rest.is_empty() {
                let (at, (piece, after)) = (end - rest.len(), rest.split_at(cut(rest)));
                passages.push(Passage { range: at..at + piece.trim_end().len(), heading });
                rest = after.trim_start();
            }
        }
        passages
    }

    /// That part of the text, less its comments.
    pub fn visible(&self, text: &str, range: Range<usize>) -> String {
        let first = self.comments.partition_point(|comment| comment.end <= range.start);
        let (mut shown, mut from) = (String::new(), range.start);
        for comment in self.comments[first..].iter().take_while(|comment| comment.start < range.end) {
            shown.push_str(&text[from..comment.start.max(from)]);
            from = comment.end.min(range.end);
        }
        shown + &text[from..range.end]
    }
}

/// After a paragraph if it can, or else a line, a sentence or a word.
fn cut(text: &str) -> usize {
    let head = talaria_protocol::text::head(text, MAX_BYTES);
    let after = |mark: &&str| head.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > MAX_BYTES / 4);
    match head.len() == text.len() {
        true => head.len(),
        false => ["\n\n", "\n\r\n", "\n", "。", ". ", "，", " "].iter().find_map(after).unwrap_or(head.len()),
    }
}
