//! The text being typed, with readline's keys.
//!
//! The cursor moves by graphemes. Only the text near it is laid out, so a paste of megabytes
//! does not slow the screen down.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::line::sanitize;
use crate::wrap::{self, Break};

/// At least this many bytes on each side of the cursor are laid out.
const REACH: usize = 4096;

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    /// What Ctrl-Y puts back.
    killed: String,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn set(&mut self, text: &str) {
        self.take();
        self.insert(text);
    }

    pub fn take(&mut self) -> String {
        self.cursor = 0;
        std::mem::take(&mut self.text)
    }

    /// Empties it so that Ctrl-Y can undo that.
    pub fn discard(&mut self) {
        self.kill(0..self.text.len());
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste line breaks as carriage returns.
        let text = sanitize(&text.replace("\r\n", "\n").replace('\r', "\n"));
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    /// Turns a backslash that ends the cursor's line into a line break, if there is one.
    pub fn continue_line(&mut self) -> bool {
        let continued = self.cursor == self.line_end() && self.text[..self.cursor].ends_with('\\');
        if continued {
            self.text.replace_range(self.cursor - 1..self.cursor, "\n");
        }
        continued
    }

    /// Applies a key that types, moves or deletes within the text; any other does nothing.
    pub fn edit(&mut self, key: KeyEvent) {
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        let at = self.cursor;
        let (control, alt) =
            (key.modifiers.contains(KeyModifiers::CONTROL), key.modifiers.contains(KeyModifiers::ALT));
        match (key.code, control, alt) {
            (Char(c), false, false) => self.insert(c.encode_utf8(&mut [0; 4])),
            (Left, false, false) | (Char('b'), true, false) => self.cursor = self.before(at),
            (Right, false, false) | (Char('f'), true, false) => self.cursor = self.after(at),
            (Left, ..) | (Char('b'), false, true) => self.cursor = self.word_start(is_word),
            (Right, ..) | (Char('f'), false, true) => self.cursor = self.word_end(),
            (Home, true, _) => self.cursor = 0,
            (End, true, _) => self.cursor = self.text.len(),
            (Home, ..) | (Char('a'), true, false) => self.cursor = self.line_start(),
            (End, ..) | (Char('e'), true, false) => self.cursor = self.line_end(),
            (Backspace, false, false) | (Char('h'), true, false) => drop(self.remove(self.before(at)..at)),
            (Delete, false, false) | (Char('d'), true, false) => drop(self.remove(at..self.after(at))),
            (Backspace, ..) => self.kill(self.word_start(is_word)..at),
            (Delete, ..) | (Char('d'), false, true) => self.kill(at..self.word_end()),
            (Char('w'), true, false) => {
                self.kill(self.word_start(|grapheme| !grapheme.trim().is_empty())..at)
            }
            (Char('u'), true, false) => self.kill(self.line_start().min(self.before(at))..at),
            (Char('k'), true, false) => self.kill(at..self.line_end().max(self.after(at))),
            (Char('y'), true, false) => self.insert(&self.killed.clone()),
            (Char('t'), true, false) => self.transpose(),
            _ => {}
        }
    }

    /// Moves a row down (1) or up (-1); false if there is none.
    pub fn step(&mut self, by: isize, width: usize) -> bool {
        let (rows, (row, column)) = self.layout(width);
        let Some(target) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else { return false };
        self.cursor = target.start + wrap::fitting(&self.text[target.clone()], column);
        // The end of a wrapped row is the start of the next one.
        if rows.iter().any(|row| row.start == self.cursor && row != target) {
            self.cursor = self.before(self.cursor);
        }
        true
    }

    /// The rows around the cursor as ranges of the text, and its row and column among them.
    pub fn layout(&self, width: usize) -> (Vec<Range<usize>>, (usize, usize)) {
        // The window moves in whole steps, so that rows do not shift with every key.
        let step = self.cursor / REACH;
        let mut start = self.text.floor_char_boundary(step.saturating_sub(1) * REACH);
        let end = self.text.ceil_char_boundary((step + 2) * REACH);
        let mut rows = Vec::new();
        for line in self.text[start..end].split('\n') {
            let wrapped = wrap::rows(line, width, Break::Typed);
            rows.extend(wrapped.into_iter().map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let row = rows.partition_point(|row| row.start <= self.cursor) - 1;
        let column = wrap::width(&self.text[rows[row].start..self.cursor]);
        (rows, (row, column))
    }

    fn remove(&mut self, range: Range<usize>) -> String {
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.killed = self.remove(range);
        }
    }

    fn transpose(&mut self) {
        let middle = if self.cursor == self.line_end() { self.before(self.cursor) } else { self.cursor };
        let (start, end) = (self.before(middle), self.after(middle));
        let swapped = [&self.text[middle..end], &self.text[start..middle]].concat();
        self.text.replace_range(start..end, &swapped);
        self.cursor = end;
    }

    fn before(&self, at: usize) -> usize {
        at - self.text[..at].graphemes(true).next_back().map_or(0, str::len)
    }

    fn after(&self, at: usize) -> usize {
        at + self.text[at..].graphemes(true).next().map_or(0, str::len)
    }

    fn line_start(&self) -> usize {
        self.text[..self.cursor].rfind('\n').map_or(0, |at| at + 1)
    }

    fn line_end(&self) -> usize {
        self.text[self.cursor..].find('\n').map_or(self.text.len(), |at| self.cursor + at)
    }

    fn word_start(&self, inside: fn(&str) -> bool) -> usize {
        let back = self.text[..self.cursor].grapheme_indices(true).rev();
        let mut word = back.skip_while(|(_, grapheme)| !inside(grapheme));
        word.find(|(_, grapheme)| !inside(grapheme)).map_or(0, |(at, grapheme)| at + grapheme.len())
    }

    fn word_end(&self) -> usize {
        let mut word =
            self.text[self.cursor..].grapheme_indices(true).skip_while(|(_, grapheme)| !is_word(grapheme));
        word.find(|(_, grapheme)| !is_word(grapheme)).map_or(self.text.len(), |(at, _)| self.cursor + at)
    }
}

fn is_word(grapheme: &str) -> bool {
    grapheme.starts_with(char::is_alphanumeric)
}
