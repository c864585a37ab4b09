//! Reads Markdown into blocks. What CommonMark would leave out or hide is kept as text.

use std::ops::Range;
use std::rc::Rc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::document::{Block, Kind, Style};
use super::table::Table;

/// Stands between `**` and Chinese punctuation, beside which CommonMark takes it for text.
const SHIM: char = '\u{fdd0}';
const DEEPEST_INDENT: usize = 6;
const ENDS_A_LINK: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'|').add(b'(').add(b')').add(b'\\').add(b'`');

pub fn blocks(markdown: &str) -> Vec<Block> {
    let source = prepare(markdown);
    let mut reader = Reader { source: &source, ..Reader::default() };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    for (event, range) in Parser::new_ext(&source, options).into_offset_iter() {
        reader.read(event, range);
    }
    reader.keep_definitions(source.len());
    reader.end_block();
    reader.done
}

fn prepare(markdown: &str) -> String {
    let text = markdown.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let is_wide_mark = |c: char| !c.is_ascii() && !c.is_alphanumeric() && !c.is_whitespace();
    let mut source = String::with_capacity(text.len());
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_control() || matches!(c, '\n' | '\t')) {
        if is_wide_mark(c) && source.ends_with("**") {
            source.push(SHIM);
        }
        source.push(c);
        if is_wide_mark(c) && text[at + c.len_utf8()..].starts_with("**") {
            source.push(SHIM);
        }
    }
    source
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    /// How far the source is accounted for.
    covered: usize,
    done: Vec<Block>,
    block: Block,
    table: Option<Table>,
    quotes: usize,
    /// Of each open list, its last item's number as written and as shown.
    lists: Vec<Option<(u64, u64)>>,
    /// Whether the line so far is a list's marker.
    after_marker: bool,
    style: Style,
    /// For each open span, the style around it, and the text that follows it.
    spans: Vec<(Style, String)>,
    /// How many bytes of text there were when the innermost link began, and are now.
    link_began: usize,
    written: usize,
}

impl Reader<'_> {
    fn read(&mut self, event: Event<'_>, range: Range<usize>) {
        let reached = if matches!(event, Event::Start(_)) { range.start } else { range.end };
        match &event {
            Event::End(TagEnd::Item | TagEnd::BlockQuote(_)) => self.keep_definitions(range.end),
            Event::End(_) => {}
            _ => self.keep_definitions(range.start),
        }
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Code(code) if self.style.link.is_none() => {
                self.write(&code, &Style { code: true, ..Style::default() });
            }
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => self.text(" "),
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.text(&text)
            }
            Event::SoftBreak | Event::HardBreak if self.style.link.is_some() => self.text(" "),
            Event::SoftBreak | Event::HardBreak => self.new_line(self.lists.len()),
            Event::Rule => {
                self.begin_paragraph();
                self.text("———");
            }
            Event::InlineMath(_)
            | Event::DisplayMath(_)
            | Event::FootnoteReference(_)
            | Event::TaskListMarker(_) => {
                self.text(&self.source[range]);
            }
        }
        self.covered = self.covered.max(reached);
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let written = &self.source[range.clone()];
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.begin_paragraph(),
            Tag::Heading { .. } => {
                self.begin_paragraph();
                self.open_span(Style { bold: true, ..Style::default() }, String::new());
            }
            Tag::BlockQuote(_) => {
                self.quotes += 1;
                self.end_block();
            }
            Tag::CodeBlock(kind) => {
                self.end_block();
                self.block.kind = Kind::Code { language: language(&kind) };
            }
            Tag::List(_) => {
                if self.lists.is_empty() {
                    self.end_block();
                }
                self.lists.push(None);
            }
            Tag::Item => self.begin_item(written),
            Tag::Table(alignments) => {
                self.end_block();
                self.table = Some(Table::new(alignments));
            }
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(Table::begin_row),
            Tag::TableCell => self.table.iter_mut().for_each(Table::begin_cell),
            // Arithmetic such as 2*3*4, and ranges such as ~5~10, are no markup.
            Tag::Emphasis if self.is_between_digits(&range) => self.keep_marks("*"),
            Tag::Strikethrough if !written.starts_with("~~") => self.keep_marks("~"),
            Tag::Emphasis => self.open_span(Style { italic: true, ..self.style.clone() }, String::new()),
            Tag::Strong => self.open_span(Style { bold: true, ..self.style.clone() }, String::new()),
            Tag::Strikethrough => self.open_span(Style { strike: true, ..self.style.clone() }, String::new()),
            Tag::Link { link_type, dest_url, title, .. } | Tag::Image { link_type, dest_url, title, .. } => {
                self.open_link(link_type, &dest_url.replace(SHIM, ""), &title);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Link | TagEnd::Image => {
                if let Some(url) = self.style.link.clone().filter(|_| self.written == self.link_began) {
                    self.text(&url);
                }
                self.close_span();
            }
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => self.close_span(),
            TagEnd::Heading(_) => {
                self.close_span();
                self.new_line(self.lists.len());
            }
            TagEnd::BlockQuote(_) => {
                self.quotes = self.quotes.saturating_sub(1);
                self.end_block();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.after_marker = false;
            }
            TagEnd::CodeBlock => self.end_block(),
            TagEnd::TableRow => {
                // The parser drops the cells for which the head has no column.
                let rest = self.source.get(self.covered..range.end).unwrap_or_default();
                self.table.iter_mut().for_each(Table::begin_cell);
                self.text(rest.trim_matches(['|', ' ', '\t', '\n']));
            }
            TagEnd::Table => {
                self.block.kind = Kind::Code { language: String::new() };
                let text = self.table.take().map(Table::aligned).unwrap_or_default();
                self.block.push(&text, &Style::default());
                self.end_block();
            }
            _ => {}
        }
    }

    /// A line such as `[error]: full` defines a link, for which the parser has no event.
    fn keep_definitions(&mut self, until: usize) {
        let gap = self.source.get(self.covered..until).unwrap_or_default();
        self.covered = self.covered.max(until);
        if let Some(start) = gap.find('[').filter(|_| gap.contains("]:") && self.table.is_none())
            && !matches!(self.block.kind, Kind::Code { .. })
        {
            self.begin_paragraph();
            self.text(gap[start..].trim_end());
            self.new_line(self.lists.len());
        }
    }

    fn is_between_digits(&self, range: &Range<usize>) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        self.source[..range.start].ends_with(is_digit) && self.source[range.end..].starts_with(is_digit)
    }

    fn keep_marks(&mut self, mark: &str) {
        self.text(mark);
        self.open_span(self.style.clone(), mark.to_owned());
    }

    fn open_link(&mut self, kind: LinkType, url: &str, title: &str) {
        let has_scheme =
            |scheme: &&str| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
        let can_link = ["https://", "http://", "mailto:"].iter().any(has_scheme)
            && self.table.is_none()
            && self.style.link.is_none();
        let is_its_own_text = matches!(kind, LinkType::Autolink | LinkType::Email);
        let unlinked = if can_link || is_its_own_text { "" } else { url };
        let after = [unlinked, title]
            .iter()
            .filter(|text| !text.is_empty())
            .map(|text| format!(" ({text})"))
            .collect();
        let link = (can_link && !is_its_own_text).then(|| Rc::from(encode(url)));
        self.link_began = self.written;
        self.open_span(Style { link, ..self.style.clone() }, after);
    }

    /// A link keeps one style throughout, so that it stays one link.
    fn open_span(&mut self, style: Style, after: String) {
        self.spans.push((self.style.clone(), after));
        if self.style.link.is_none() {
            self.style = style;
        }
    }

    fn close_span(&mut self) {
        if let Some((around, after)) = self.spans.pop() {
            self.style = around;
            self.text(&after);
        }
    }

    fn begin_item(&mut self, written: &str) {
        let digits = written.trim_start().split(|c: char| !c.is_ascii_digit()).next();
        let marker = match (digits.and_then(|digits| digits.parse::<u64>().ok()), self.lists.last_mut()) {
            (Some(number), Some(last)) => {
                // `1.` on every line asks to be counted. Other numbers are meant as they are.
                let shown =
                    last.filter(|(before, _)| *before == number).map_or(number, |(_, shown)| shown + 1);
                *last = Some((number, shown));
                format!("{shown}. ")
            }
            _ => "• ".to_owned(),
        };
        self.new_line(self.lists.len().saturating_sub(1));
        self.text(&marker);
        self.after_marker = true;
    }

    fn begin_paragraph(&mut self) {
        match (self.lists.len(), self.after_marker) {
            (0, _) => self.end_block(),
            (_, true) => {}
            (depth, false) => self.new_line(depth),
        }
    }

    fn new_line(&mut self, depth: usize) {
        self.block.trim_end();
        let end = if self.block.text.is_empty() { "" } else { "\n" };
        self.block.push(&format!("{end}{}", "  ".repeat(depth.min(DEEPEST_INDENT))), &Style::default());
    }

    fn end_block(&mut self) {
        let next = Block::new(if self.quotes > 0 { Kind::Quote } else { Kind::Prose });
        let mut block = std::mem::replace(&mut self.block, next);
        block.trim_end();
        self.after_marker = false;
        self.done.extend((!block.text.is_empty()).then_some(block));
    }

    fn text(&mut self, text: &str) {
        self.write(text, &self.style.clone());
    }

    fn write(&mut self, text: &str, style: &Style) {
        // An entity such as `&#27;` can bring a control character back.
        let text = text.replace(|c: char| c == SHIM || (c.is_control() && !matches!(c, '\n' | '\t')), "");
        self.after_marker &= text.is_empty();
        self.written += text.trim().len();
        match &mut self.table {
            Some(table) => table.write(&text),
            None => self.block.push(&text, style),
        }
    }
}

fn encode(url: &str) -> String {
    utf8_percent_encode(url, ENDS_A_LINK).to_string()
}

fn language(kind: &CodeBlockKind<'_>) -> String {
    let CodeBlockKind::Fenced(info) = kind else { return String::new() };
    info.chars().take_while(|c| c.is_ascii_alphanumeric() || "+#_-.".contains(*c)).take(20).collect()
}
