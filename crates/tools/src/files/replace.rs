//! Turns `old_string` and `new_string` into edits.
//!
//! The strictest kind of match that finds anything decides, and it must find one place unless all
//! are wanted. Text that is merely similar is shown, never replaced.

use std::time::Instant;

use similar::{DiffOp, DiffTag};
use talaria_protocol::CancellationToken;

use super::document::{DIFF_TIME, Edit, check_size, compare};
use super::hunk::{self, Fuzz, Lines, Row, plain};

const MAX_REPLACEMENTS: usize = 100_000;

/// Both strings have only `\n` line ends, and `old` is not empty.
pub(super) struct Replace {
    pub old: String,
    pub new: String,
    pub all: bool,
}

impl Replace {
    pub fn edits(&self, text: &[u8], stop: &CancellationToken) -> Result<(Vec<Edit>, Fuzz), String> {
        let lines = Lines::new(text);
        let exact = self.occurrences(text, &self.old);
        if !exact.is_empty() {
            self.check(exact.iter().map(|&at| lines.index_of(at)).collect())?;
            let edit = |at| Edit { range: at..at + self.old.len(), with: self.new.clone().into_bytes() };
            return Ok((exact.into_iter().map(edit).collect(), Fuzz::Exact));
        }
        let quote: Vec<_> = self.old.lines().collect();
        if !self.old.trim().is_empty() {
            for fuzz in [Fuzz::TrailingSpace, Fuzz::Typography, Fuzz::Indentation] {
                let edits = match fuzz {
                    Fuzz::Typography => self.in_plain_text(text, &lines)?,
                    Fuzz::Exact | Fuzz::TrailingSpace | Fuzz::Indentation => Vec::new(),
                };
                let edits = match edits.is_empty() {
                    true => self.in_lines(text, &lines, lines.find(&quote, fuzz, stop), fuzz)?,
                    false => edits,
                };
                if !edits.is_empty() {
                    return Ok((edits, fuzz));
                }
            }
        }
        let numbered =
            |line: &&str| line.split_once('|').is_some_and(|(n, _)| n.trim().parse::<u64>().is_ok());
        let cause = if quote.iter().all(numbered) {
            " Leave out the NUMBER| that read_file puts before each line."
        } else if self.new.trim().len() > 8 && memchr::memmem::find(text, self.new.as_bytes()).is_some() {
            " `new_string` is there, so this edit may have been made already."
        } else {
            ""
        };
        Err(format!("`old_string` is not in it.{cause} {}", lines.nearest(&quote)))
    }

    /// Where `needle` starts. Overlapping places count as an ambiguity, but cannot all be replaced.
    fn occurrences(&self, text: &[u8], needle: &str) -> Vec<usize> {
        let mut found: Vec<_> = memchr::memmem::find_iter(text, needle).take(MAX_REPLACEMENTS + 1).collect();
        if let ([only], false) = (found.as_slice(), self.all) {
            let after = only + 1;
            found.extend(memchr::memmem::find(&text[after..], needle.as_bytes()).map(|at| after + at));
        }
        found
    }

    fn check(&self, lines: Vec<usize>) -> Result<(), String> {
        match lines.len() {
            count if count > MAX_REPLACEMENTS => Err(format!(
                "`old_string` matches over {MAX_REPLACEMENTS} places; quote more, or use a command"
            )),
            2.. if !self.all => Err(format!(
                "`old_string` matches {}; quote more lines to single one out, or set replace_all",
                hunk::places(&lines)
            )),
            count => check_size(count.saturating_mul(self.new.len())),
        }
    }

    /// Edits for whole lines that match at the indexes `found`.
    fn in_lines(
        &self,
        text: &[u8],
        lines: &Lines,
        mut found: Vec<usize>,
        fuzz: Fuzz,
    ) -> Result<Vec<Edit>, String> {
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let (old, new): (Vec<_>, Vec<_>) = (self.old.lines().collect(), self.new.lines().collect());
        if self.all {
            found.dedup_by(|next, kept| *next < *kept + old.len());
        }
        self.check(found.clone())?;
        let mut rows = Vec::new();
        for (tag, removed, added) in
            compare(&old, &new, Instant::now() + DIFF_TIME).iter().map(DiffOp::as_tag_tuple)
        {
            if tag == DiffTag::Equal {
                rows.extend(old[removed].iter().copied().map(Row::Keep));
            } else {
                rows.extend(old[removed].iter().copied().map(Row::Remove));
                rows.extend(new[added].iter().copied().map(Row::Add));
            }
        }
        let edit = |first| {
            let (mut range, mut with) = (lines.span(first, old.len()), lines.rewrite(first, &rows, fuzz)?);
            let has_end = text[range.clone()].ends_with(b"\n");
            range.end -= usize::from(has_end && !self.old.ends_with('\n'));
            if !self.new.ends_with('\n') || (!has_end && self.old.ends_with('\n')) {
                with.pop();
            }
            Ok(Edit { range, with })
        };
        found.into_iter().map(edit).collect()
    }

    /// Edits for matches, within a line too, that differ only in typographic characters.
    fn in_plain_text(&self, text: &[u8], lines: &Lines) -> Result<Vec<Edit>, String> {
        let Ok(text) = str::from_utf8(text) else { return Ok(Vec::new()) };
        let flatten = |text: &str| text.chars().map(plain).collect::<String>();
        let mut wanted =
            self.occurrences(flatten(text).as_bytes(), &flatten(&self.old)).into_iter().peekable();
        let (mut found, mut flat) = (Vec::new(), 0);
        for (at, c) in text.char_indices() {
            found.extend(wanted.next_if_eq(&flat).map(|_| at));
            flat += plain(c).len_utf8();
        }
        if found.is_empty() {
            return Ok(Vec::new());
        }
        self.check(found.iter().map(|&at| lines.index_of(at)).collect())?;

        let (old, new): (Vec<_>, Vec<_>) = (self.old.chars().collect(), self.new.chars().collect());
        let changes = compare(&old, &new, Instant::now() + DIFF_TIME);
        let edit = |at: usize| {
            let actual: Vec<_> = text[at..].chars().take(old.len()).collect();
            let with = changes.iter().map(DiffOp::as_tag_tuple).flat_map(|(tag, kept, added)| {
                if tag == DiffTag::Equal { &actual[kept] } else { &new[added] }
            });
            let length: usize = actual.iter().map(|c| c.len_utf8()).sum();
            Edit { range: at..at + length, with: with.collect::<String>().into_bytes() }
        };
        Ok(found.into_iter().map(edit).collect())
    }
}
