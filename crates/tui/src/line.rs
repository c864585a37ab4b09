//! Styled text that is safe to print.
//!
//! Invariant: text enters a [`Line`] only through [`Line::push`], which removes control sequences,
//! so the only escapes that reach the terminal are those that this crate writes itself.

use std::fmt::Write;
use std::ops::{BitOr, Range};

use crate::wrap::{self, Break};

/// What a tab is shown as.
pub const TAB: &str = "    ";

/// One row of text, without line breaks.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    text: String,
    /// Where each run of one style ends.
    runs: Vec<(usize, Style)>,
}

impl Line {
    pub fn new(text: &str, style: Style) -> Line {
        Line::default().with(text, style)
    }

    pub fn with(mut self, text: &str, style: Style) -> Line {
        self.push(text, style);
        self
    }

    pub fn push(&mut self, text: &str, style: Style) {
        if text.contains(is_unsafe) {
            self.push_safe(&sanitize(text).replace('\t', TAB).replace('\n', " "), style);
        } else {
            self.push_safe(text, style);
        }
    }

    pub fn join(mut self, other: &Line) -> Line {
        for (text, style) in other.spans(0..other.text.len()) {
            self.push_safe(text, style);
        }
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many columns it takes.
    pub fn width(&self) -> usize {
        wrap::width(&self.text)
    }

    pub fn slice(&self, range: Range<usize>) -> Line {
        let mut line = Line::default();
        for (text, style) in self.spans(range) {
            line.push_safe(text, style);
        }
        line
    }

    pub fn trim_end(&self) -> Line {
        self.slice(0..self.text.trim_end_matches(' ').len())
    }

    /// As rows of at most `width` columns; always at least one.
    pub fn wrap(&self, width: usize, mode: Break) -> Vec<Line> {
        wrap::rows(&self.text, width, mode).into_iter().map(|row| self.slice(row).trim_end()).collect()
    }

    /// Wrapped beside `lead`, with later rows indented as far.
    pub fn hang(&self, lead: &Line, width: usize, mode: Break) -> Vec<Line> {
        let indent = Line::new(&" ".repeat(lead.width()), Style::PLAIN);
        let rows = self.wrap(width.saturating_sub(lead.width()), mode);
        let leads = std::iter::once(lead).chain(std::iter::repeat(&indent));
        leads.zip(&rows).map(|(lead, row)| lead.clone().join(row).trim_end()).collect()
    }

    /// Cut to `width` columns, with `…` where it was cut.
    pub fn clip(self, width: usize) -> Line {
        if wrap::fitting(&self.text, width) == self.text.len() {
            return self;
        }
        let kept = self.slice(0..wrap::fitting(&self.text, width.saturating_sub(1)));
        if width == 0 { kept } else { kept.with("…", Style::DIM) }
    }

    /// Appends what the terminal is sent; without `color`, that is the bare text.
    pub fn paint(&self, color: bool, out: &mut String) {
        for (text, style) in self.spans(0..self.text.len()) {
            if color && style != Style::PLAIN {
                let _ = write!(out, "\x1b[{}m{text}\x1b[0m", style.codes());
            } else {
                out.push_str(text);
            }
        }
    }

    fn push_safe(&mut self, text: &str, style: Style) {
        if text.is_empty() {
            return;
        }
        self.text.push_str(text);
        self.runs.pop_if(|(_, last)| *last == style);
        self.runs.push((self.text.len(), style));
    }

    fn spans(&self, range: Range<usize>) -> impl Iterator<Item = (&str, Style)> {
        let first = self.runs.partition_point(|(end, _)| *end <= range.start);
        self.runs[first..].iter().scan(range.start, move |from, (end, style)| {
            let span = *from..range.end.min(*end);
            *from = *end;
            (!span.is_empty()).then(|| (&self.text[span], *style))
        })
    }
}

/// A set of attributes. Colours come from the terminal's own palette, so they suit any theme.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style(u16);

impl Style {
    pub const PLAIN: Style = Style(0);
    pub const BOLD: Style = Style(1);
    pub const DIM: Style = Style(1 << 1);
    pub const ITALIC: Style = Style(1 << 2);
    pub const UNDERLINE: Style = Style(1 << 3);
    pub const STRIKE: Style = Style(1 << 4);
    pub const RED: Style = Style(1 << 5);
    pub const GREEN: Style = Style(1 << 6);
    pub const YELLOW: Style = Style(1 << 7);
    pub const MAGENTA: Style = Style(1 << 8);
    pub const CYAN: Style = Style(1 << 9);

    fn codes(self) -> String {
        const BY_BIT: [&str; 10] = ["1", "2", "3", "4", "9", "31", "32", "33", "35", "36"];
        let set = BY_BIT.iter().enumerate().filter(|(bit, _)| self.0 & (1 << bit) != 0);
        set.map(|(_, code)| *code).collect::<Vec<_>>().join(";")
    }
}

impl BitOr for Style {
    type Output = Style;

    fn bitor(self, other: Style) -> Style {
        Style(self.0 | other.0)
    }
}

/// `text` without control sequences, control characters or direction overrides. Newlines and tabs stay.
pub fn sanitize(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    // By line, so that a sequence that never ends cannot swallow the rest of the text.
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            safe.push('\n');
        }
        let printable = anstream::adapter::strip_str(line).flat_map(str::chars);
        safe.extend(printable.filter(|c| *c == '\t' || !is_unsafe(*c)));
    }
    safe
}

/// `text` with whatever is invisible spelled out, for when every character matters. Newlines stay.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let invisible = matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}')
            || matches!(c, '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if invisible || (is_unsafe(c) && c != '\n' && c != '\t') {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
