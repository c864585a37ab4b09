//! Draws in the normal scrollback: finished rows once, and a live region below them.
//!
//! A frame is one write that overwrites only the rows that changed and clears nothing first, so it
//! does not flicker. All movement is relative to the caret, so the terminal is never asked anything.

use std::collections::VecDeque;
use std::fmt::Write;

use crate::line::Line;

/// How many finished rows are kept, to be drawn again.
const RECENT_ROWS: usize = 200;

/// The rows at the bottom that may still change. They fit the screen.
#[derive(Default, PartialEq)]
pub struct Live {
    pub rows: Vec<Line>,
    /// Row and column of the real cursor, where an input method opens its window.
    pub caret: (usize, usize),
}

pub struct Screen {
    color: bool,
    shown: Live,
    /// How far the cursor is below the top of the live region.
    depth: usize,
    /// What to send before the next frame, when `shown` cannot be relied on.
    wipe: Option<&'static str>,
    recent: VecDeque<Line>,
}

impl Screen {
    pub fn new(color: bool) -> Screen {
        Screen { color, shown: Live::default(), depth: 0, wipe: None, recent: VecDeque::new() }
    }

    /// What to send so that `finished` is appended to the scrollback and `live` stands below it.
    pub fn frame(&mut self, finished: &[Line], live: Live) -> String {
        if finished.is_empty() && live == self.shown && self.wipe.is_none() {
            return String::new();
        }
        // Begin a synchronised update, and hide the cursor while it moves.
        let mut out = String::from("\x1b[?2026h\x1b[?25l\r");
        step(&mut out, self.depth, 'A');
        let wipe = self.wipe.take();
        out.push_str(wipe.unwrap_or_default());
        for row in finished {
            row.paint(self.color, &mut out);
            out.push_str("\x1b[K\r\n");
        }
        self.recent.extend(finished[finished.len().saturating_sub(RECENT_ROWS)..].iter().cloned());
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_ROWS));
        let intact = wipe.is_none() && finished.is_empty();
        let last = live.rows.len().saturating_sub(1);
        // With wrapping off, a terminal that draws some emoji wider cannot upset the count of rows.
        out.push_str("\x1b[?7l");
        for (index, row) in live.rows.iter().enumerate() {
            if index == last || !intact || self.shown.rows.get(index) != Some(row) {
                row.paint(self.color, &mut out);
                out.push_str("\x1b[K");
            }
            out.push_str(if index < last { "\r\n" } else { "" });
        }
        out.push_str("\x1b[J\x1b[?7h\r");
        step(&mut out, last.saturating_sub(live.caret.0), 'A');
        step(&mut out, live.caret.1, 'C');
        out.push_str("\x1b[?25h\x1b[?2026l");
        self.depth = live.caret.0;
        self.shown = live;
        out
    }

    /// Terminals rewrap what they show when they narrow, which moves the caret down.
    pub fn resize(&mut self, columns: usize) {
        let (row, column) = self.shown.caret;
        let above: usize =
            self.shown.rows.iter().take(row).map(|row| row.width().div_ceil(columns).max(1)).sum();
        self.depth = above + column / columns;
        self.wipe.get_or_insert("\x1b[J");
    }

    /// The next frame begins at the top of an empty screen. Returns the last rows that were finished.
    pub fn clear(&mut self) -> VecDeque<Line> {
        self.wipe = Some("\x1b[J\x1b[2J\x1b[H");
        std::mem::take(&mut self.recent)
    }

    /// Something else has written to the terminal: the next frame begins where the cursor is.
    pub fn abandon(&mut self) {
        *self = Screen { recent: std::mem::take(&mut self.recent), ..Screen::new(self.color) };
    }
}

fn step(out: &mut String, count: usize, direction: char) {
    if count > 0 {
        let _ = write!(out, "\x1b[{count}{direction}");
    }
}
