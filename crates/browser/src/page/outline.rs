//! The lines of a snapshot: text, and the controls among it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;
use talaria_protocol::text;

use super::scan::{Frame, Scan};
use crate::context::VIEWPORT;

/// What is inside these is the browser's own, or their value.
pub(super) const FIELDS: &[&str] =
    &["textbox", "searchbox", "spinbutton", "slider", "select", "file", "date", "datetime", "time", "color"];
/// Longer text is set on several lines, so that a part of a snapshot can end within it.
const LINE_BYTES: usize = 1200;
const BRIEF_CHARS: usize = 200;

#[derive(Default)]
pub(crate) struct Outline {
    pub title: String,
    pub lines: Vec<Line>,
    /// The URL of the frame that keys would go to.
    pub focus: String,
}

#[derive(Default)]
pub(crate) struct Line {
    pub depth: usize,
    /// Empty for text.
    pub role: String,
    pub name: String,
    pub state: String,
    /// Whether it carries on the text of the line before.
    pub continues: bool,
    /// Whether it is a dialog that must be dealt with first, as a banner need not be.
    pub is_urgent: bool,
    /// Where it ends, if it is in the main frame.
    pub bottom: Option<f64>,
    pub handle: Option<Handle>,
}

/// What it takes to act on a line.
pub(crate) struct Handle {
    pub frame: Arc<Frame>,
    pub node: i64,
    pub href: String,
    pub row: Option<Row>,
    pub number: u32,
}

/// Stands for the row that a control is in.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub words: u64,
    /// What is left of them when a clock or a counter changes.
    pub letters: u64,
}

impl Outline {
    pub fn of(scan: &Scan) -> Self {
        let mut outline = super::walk::walk(scan);
        outline.tidy();
        outline
    }

    /// Drops empty lines and a control's own label, and breaks up long text.
    fn tidy(&mut self) {
        let mut lines = std::mem::take(&mut self.lines).into_iter().peekable();
        while let Some(mut line) = lines.next() {
            if !line.role.is_empty() {
                self.lines.push(line);
                continue;
            }
            line.name = text::preview(line.name.trim_matches([' ', '|']), usize::MAX);
            let names_it = |other: &Line| other.handle.is_some() && other.name == line.name;
            if self.lines.last().is_some_and(names_it) || lines.peek().is_some_and(names_it) {
                continue;
            }
            let mut rest = line.name.as_str();
            while !rest.is_empty() {
                let (name, continues) =
                    (text::head(rest, LINE_BYTES).to_owned(), line.continues || rest.len() < line.name.len());
                rest = &rest[name.len()..];
                self.lines.push(Line {
                    depth: line.depth,
                    name,
                    continues,
                    bottom: line.bottom,
                    ..Line::default()
                });
            }
        }
    }

    /// The line at which a reader would start: an open dialog's, or the first on the screen.
    pub fn in_view(&self, scrolled: f64) -> usize {
        let placed = || self.lines.iter().enumerate().filter_map(|(place, line)| Some((place, line.bottom?)));
        let is_shown = |bottom: f64| (scrolled..scrolled + f64::from(VIEWPORT.1)).contains(&bottom);
        // A header that stays on the screen comes before all that has been scrolled away.
        let first =
            placed().skip_while(|(_, bottom)| *bottom >= scrolled).find(|(_, bottom)| is_shown(*bottom));
        let dialog = self.lines.iter().rposition(|line| line.is_urgent);
        dialog.or(first.map(|(place, _)| place)).unwrap_or(0)
    }
}

impl Line {
    /// Empty if it has no place in a compact snapshot.
    pub fn written(&self, full: bool) -> String {
        let indent = "  ".repeat(self.depth.min(8));
        match (self.role.as_str(), &self.handle) {
            ("", _) if full => format!("{indent}- text: {}\n", self.name),
            ("", _) if self.continues => String::new(),
            ("", _) => format!("{indent}- text: {}\n", text::preview(&self.name, BRIEF_CHARS)),
            (role, handle) => {
                let name =
                    if self.name.is_empty() { String::new() } else { format!(" {}", quoted(&self.name)) };
                let number = handle.as_ref().map(|own| format!(" [ref=e{}]", own.number)).unwrap_or_default();
                let href =
                    handle.as_ref().filter(|own| full && !own.href.is_empty() && own.href.len() <= 1000);
                let href = href.map(|own| format!(" {}", own.href)).unwrap_or_default();
                format!("{indent}- {role}{name}{number}{}{href}\n", self.state)
            }
        }
    }
}

impl Row {
    pub fn of(lines: &[Line]) -> Self {
        let (mut words, mut letters) = (DefaultHasher::new(), DefaultHasher::new());
        for line in lines.iter().filter(|line| !line.continues) {
            line.name.hash(&mut words);
            line.name.chars().filter(|c| c.is_alphabetic()).for_each(|c| c.hash(&mut letters));
        }
        Self { words: words.finish(), letters: letters.finish() }
    }
}

pub(crate) fn quoted(words: &str) -> String {
    Value::from(words).to_string()
}
