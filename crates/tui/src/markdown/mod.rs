//! Renders Markdown as it arrives.
//!
//! [`Markdown::push`] settles one source line at a time and never looks at it again, so the cost is
//! linear and the rows do not depend on how the text was split. pulldown-cmark reads each line; this
//! module only remembers what is open around it. The price: a line break in the source is one on the
//! screen, and markup that spans lines (reference links, underlined headings) is shown as written.

mod inline;
mod plain;
mod table;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Tag};
use talaria_protocol::text::head;

use crate::line::{Line, Style, TAB, sanitize};
use crate::wrap::{self, Break};
use inline::{Look, parse};
pub use plain::plain_text;

/// A longer line is settled in pieces of about this many bytes, which bounds the work of a frame.
const PIECE_BYTES: usize = 4096;
/// A table waits to be aligned until it ends or is this large; then its header is repeated.
const TABLE_BYTES: usize = 32_000;
/// Lists and quotes that are nested deeper are not indented further.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub struct Markdown {
    width: usize,
    look: Look,
    /// Source that is not yet a whole line.
    partial: String,
    /// The quotes and list items around the current line, outermost first.
    open: Vec<Container>,
    fence: Option<Fence>,
    /// The last line was code, marked by its indentation.
    indented: bool,
    /// The lines of a table. A single one may yet turn out to be prose.
    table: Vec<String>,
    /// The unfinished last row of a line that is being settled in pieces.
    carry: Option<Line>,
    /// A blank row that is owed if anything follows.
    gap: Option<Line>,
    started: bool,
    rows: Vec<Line>,
}

#[derive(Clone)]
enum Container {
    Quote,
    /// `indent` is where the content began in the source. Models nest with less, so `least` is enough.
    Item {
        indent: usize,
        least: usize,
        marker: String,
        shown: bool,
    },
}

#[derive(Clone)]
struct Fence {
    marks: String,
    indent: usize,
    diff: bool,
}

impl Markdown {
    /// Without `color`, headings and inline code keep their marks.
    pub fn new(width: usize, color: bool, base: Style) -> Markdown {
        Markdown {
            width,
            look: Look { color, base },
            partial: String::new(),
            open: Vec::new(),
            fence: None,
            indented: false,
            table: Vec::new(),
            carry: None,
            gap: None,
            started: false,
            rows: Vec::new(),
        }
    }

    pub fn render(text: &str, width: usize, color: bool) -> Vec<Line> {
        let mut markdown = Markdown::new(width, color, Style::PLAIN);
        let mut rows = markdown.push(text);
        rows.extend(markdown.finish());
        rows
    }

    pub fn resize(&mut self, width: usize) {
        self.width = width;
    }

    /// Whether any row has been settled.
    pub fn started(&self) -> bool {
        self.started
    }

    /// Takes more source, and returns the rows that can no longer change.
    pub fn push(&mut self, delta: &str) -> Vec<Line> {
        let mut partial = std::mem::take(&mut self.partial);
        for part in delta.split_inclusive('\n') {
            partial.push_str(part);
            let mut rest = partial.as_str();
            while rest.len() > PIECE_BYTES {
                let (piece, after) = rest.split_at(piece_end(rest));
                self.line(piece, true);
                rest = after;
            }
            if let Some(line) = rest.strip_suffix('\n') {
                self.line(line, false);
                rest = "";
            }
            partial.drain(..partial.len() - rest.len());
        }
        self.partial = partial;
        std::mem::take(&mut self.rows)
    }

    /// The remaining rows, if the source ends here.
    pub fn finish(mut self) -> Vec<Line> {
        let partial = std::mem::take(&mut self.partial);
        if !partial.is_empty() {
            self.line(&partial, false);
        }
        self.close_table();
        self.rows
    }

    /// Settles a line, or a piece of one if `more` of it follows.
    fn line(&mut self, source: &str, more: bool) {
        let source = sanitize(source).replace('\t', TAB);
        if let Some(carry) = self.carry.take() {
            return match self.fence {
                Some(_) => self.emit(carry.with(&source, self.look.code()), Break::Anywhere, more),
                None => self.emit(carry.join(&self.look.fragment(&source)), Break::Words, more),
            };
        }
        let (kept, rest) = self.still_open(&source);
        // Models often fail to indent the code in a list item, so only leaving a quote ends it early.
        if self.open[kept..].iter().any(|container| matches!(container, Container::Quote)) {
            self.fence = None;
        }
        if let Some(fence) = self.fence.clone() {
            return self.code(&fence, rest, more);
        }
        if !more && kept == self.open.len() && self.extend_table(rest.trim()) {
            return;
        }
        self.close_table();
        self.open.truncate(kept);
        let indented = std::mem::take(&mut self.indented);
        if rest.trim().is_empty() {
            self.owe_gap();
        } else if (self.gap.is_some() || indented) && self.open.is_empty() && rest.starts_with(TAB) {
            self.indented = true;
            self.emit(Line::new(&rest[2..], self.look.code()), Break::Anywhere, more);
        } else {
            self.block(rest, more);
        }
    }

    /// How many of the open containers `line` continues, and what is left of it inside them.
    fn still_open<'a>(&self, mut line: &'a str) -> (usize, &'a str) {
        for (depth, container) in self.open.iter().enumerate() {
            let spaces = indent_of(line);
            line = match container {
                Container::Quote => match line[spaces..].strip_prefix('>') {
                    Some(rest) => rest.strip_prefix(' ').unwrap_or(rest),
                    None => return (depth, line),
                },
                Container::Item { least, .. } if spaces < *least && spaces < line.len() => {
                    return (depth, line);
                }
                Container::Item { indent, .. } => &line[spaces.min(*indent)..],
            };
        }
        (self.open.len(), line)
    }

    /// Opens whatever `line` begins, and shows its text.
    fn block(&mut self, line: &str, more: bool) {
        let mut indent = indent_of(line);
        let mut source = inline::prepare(&line[indent..]);
        // The parser would swallow a link's definition, and with it the address.
        if source.contains("]:") && parse(&source).reference_definitions().iter().next().is_some() {
            source = source.replacen("]:", "]\\:", 1);
        }
        let mut events = parse(&source).into_offset_iter().peekable();
        let (depth, mut number) = (self.open.len(), None);
        let (mut look, mut text) = (self.look, Line::default());
        while let Some((event, range)) = events.next_if(|(event, _)| opens_block(event)) {
            let own = &source[range];
            match event {
                Event::Start(Tag::List(start)) => number = start,
                Event::Start(Tag::BlockQuote(_)) if self.open.len() < MAX_DEPTH => {
                    self.open.push(Container::Quote)
                }
                Event::Start(Tag::Item) if self.open.len() < MAX_DEPTH => {
                    let marker = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                    let mark = own.find(' ').unwrap_or(own.len());
                    let content = indent + mark + indent_of(&own[mark..]).clamp(1, 4);
                    self.open.push(Container::Item {
                        indent: content,
                        least: indent + 2,
                        marker,
                        shown: false,
                    });
                    indent = 0;
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    if self.open.len() == depth {
                        self.owe_gap();
                    }
                    look.base = look.base | Style::BOLD;
                    if !look.color {
                        text.push(&format!("{} ", "#".repeat(level as usize)), look.base);
                    } else if level <= HeadingLevel::H2 {
                        look.base = look.base | Style::MAGENTA;
                    }
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let marks = own.trim_start().chars().take_while(|c| matches!(c, '`' | '~')).collect();
                    if !language.is_empty() {
                        self.emit(Line::new(&language, Style::DIM), Break::Words, false);
                    }
                    self.fence = Some(Fence { marks, indent, diff: matches!(&*language, "diff" | "patch") });
                    return;
                }
                Event::Rule => {
                    let rule = "─".repeat(self.room().min(40));
                    return self.emit(Line::new(&rule, Style::DIM), Break::Anywhere, false);
                }
                Event::Start(Tag::Paragraph) if !more && self.open.len() == depth && own.contains('|') => {
                    return self.table.push(line.trim().to_owned());
                }
                _ => {}
            }
        }
        self.emit(text.join(&look.line(events.map(|(event, _)| event))), Break::Words, more);
    }

    fn code(&mut self, fence: &Fence, line: &str, more: bool) {
        let bare = line.trim();
        let closes = bare.starts_with(&fence.marks) && bare.chars().all(|c| fence.marks.starts_with(c));
        if closes && indent_of(line) < fence.indent + 4 {
            self.fence = None;
            return;
        }
        let line = &line[indent_of(line).min(fence.indent)..];
        let style = if fence.diff { crate::blocks::diff_style(line) } else { self.look.code() };
        self.emit(Line::new(line, style), Break::Anywhere, more);
    }

    /// Adds `line` to the waiting table if it belongs there.
    fn extend_table(&mut self, line: &str) -> bool {
        let belongs = match self.table.as_slice() {
            [] => false,
            [header] => table::begins(header, line),
            _ => line.contains('|'),
        };
        if belongs {
            if self.table.len() > 2 && self.table.iter().map(String::len).sum::<usize>() > TABLE_BYTES {
                let header = self.table[..2].to_vec();
                self.close_table();
                self.owe_gap();
                self.table = header;
            }
            self.table.push(line.to_owned());
        }
        belongs
    }

    fn close_table(&mut self) {
        match std::mem::take(&mut self.table).as_slice() {
            [] => {}
            [prose] => self.emit(self.look.fragment(prose), Break::Words, false),
            lines => {
                for row in table::render(&lines.join("\n"), self.room(), self.look) {
                    self.emit(row, Break::Anywhere, false);
                }
            }
        }
    }

    fn owe_gap(&mut self) {
        self.gap = Some(self.margin().trim_end());
    }

    fn emit(&mut self, line: Line, mode: Break, more: bool) {
        self.rows.extend(self.gap.take().filter(|_| self.started));
        self.started = true;
        let mut ranges = wrap::rows(line.text(), self.room(), mode);
        if more {
            self.carry = ranges.pop().map(|last| line.slice(last));
        }
        for range in ranges {
            self.rows.push(self.margin().join(&line.slice(range)).trim_end());
            for container in &mut self.open {
                if let Container::Item { shown, .. } = container {
                    *shown = true;
                }
            }
        }
    }

    /// What stands to the left of the next row. It never takes more than half the width.
    fn margin(&self) -> Line {
        let mut margin = Line::default();
        for container in &self.open {
            match container {
                Container::Quote => margin.push("│ ", Style::DIM),
                Container::Item { marker, shown: false, .. } => margin.push(marker, self.look.base),
                Container::Item { marker, .. } => margin.push(&" ".repeat(wrap::width(marker)), Style::PLAIN),
            }
        }
        if self.fence.is_some() {
            margin.push("  ", Style::PLAIN);
        }
        margin.slice(0..wrap::fitting(margin.text(), self.width / 2))
    }

    fn room(&self) -> usize {
        self.width - self.margin().width()
    }
}

fn opens_block(event: &Event) -> bool {
    match event {
        Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_)) => true,
        Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::Paragraph) => true,
        other => *other == Event::Rule,
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Where to cut an overlong line: best after a sentence, where no emphasis is likely to be open.
fn piece_end(line: &str) -> usize {
    let piece = head(line, PIECE_BYTES);
    let after = |mark: &str| piece.rfind(mark).map(|at| at + mark.trim_end().len());
    [". ", "。", " "].into_iter().filter_map(after).find(|at| *at > PIECE_BYTES / 2).unwrap_or(piece.len())
}
