//! The parts of a note that CommonMark finds: headings, blocks, tasks and Markdown links.

use std::ops::Range;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{Block, Heading, Link, Note, Style, Task};

/// Returns the stretches of code and the like, in which Obsidian's own syntax means nothing.
pub(super) fn read(text: &str, note: &mut Note) -> Vec<Range<usize>> {
    let offset = note.body.start;
    let shifted = |range: Range<usize>| range.start + offset..range.end + offset;
    let mut events = Parser::new_ext(&text[offset..], Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)
        .into_offset_iter();
    let mut walk =
        Walk { text, note, literal: Vec::new(), open: Vec::new(), previous: None, reached: offset };
    for (event, range) in events.by_ref() {
        let range = shifted(range);
        if text.get(range.clone()).is_some() {
            walk.step(event, range);
        } else if let Event::Start(_) = event {
            walk.open.push((Kind::Other, offset..offset));
        } else if let Event::End(_) = event {
            walk.open.pop();
        }
    }
    for (_, definition) in events.reference_definitions().iter() {
        let range = shifted(definition.span.clone());
        let start = text.get(range.clone()).and_then(|source| source.find("]:"));
        walk.note.links.extend(start.and_then(|at| markdown_link(text, range.start + at + 2, range, false)));
    }
    walk.literal
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Item,
    Code,
    InlineLink,
    Other,
}

struct Walk<'a> {
    text: &'a str,
    note: &'a mut Note,
    literal: Vec<Range<usize>>,
    /// What the walk is inside, the outermost first.
    open: Vec<(Kind, Range<usize>)>,
    /// The last block that was inside no other.
    previous: Option<Range<usize>>,
    /// The end of what has been walked.
    reached: usize,
}

impl Walk<'_> {
    fn step(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => return self.enter(&tag, range),
            Event::End(tag) => self.leave(tag, range.clone()),
            Event::Code(_) => self.literal.push(range.clone()),
            Event::Text(_) if self.open.last().is_none_or(|(kind, _)| *kind != Kind::Code) => {
                self.block(range.clone());
            }
            _ => {}
        }
        self.reached = range.end;
    }

    fn enter(&mut self, tag: &Tag<'_>, range: Range<usize>) {
        self.reached = range.start;
        let kind = match tag {
            Tag::Heading { level, .. } => {
                let text = heading_text(&self.text[range.clone()]).to_owned();
                let heading = Heading { level: *level as u8, text, range: range.clone(), section: 0..0 };
                // One in a quotation or a list starts no section.
                self.note.headings.extend(self.open.is_empty().then_some(heading));
                Kind::Other
            }
            Tag::Item => {
                self.note.tasks.extend(task(self.text, range.clone()));
                Kind::Item
            }
            Tag::CodeBlock(_) => {
                self.literal.push(range.clone());
                Kind::Code
            }
            Tag::Link { link_type: LinkType::Inline, .. }
            | Tag::Image { link_type: LinkType::Inline, .. } => Kind::InlineLink,
            _ => Kind::Other,
        };
        self.open.push((kind, range));
    }

    fn leave(&mut self, tag: TagEnd, range: Range<usize>) {
        if let Some((Kind::InlineLink, _)) = self.open.pop()
            && let Some(at) = self.text.get(self.reached..range.end).and_then(|rest| rest.find("]("))
        {
            let start = self.reached + at + 2;
            self.literal.push(start..range.end);
            self.note.links.extend(markdown_link(self.text, start, range.clone(), tag == TagEnd::Image));
        }
        if self.open.is_empty() {
            self.previous = Some(range);
        }
    }

    /// Looks for a `^id` at the end of a run of text that ends its line.
    fn block(&mut self, run: Range<usize>) {
        let (before, after) = self.text.split_at(run.end);
        if !after.trim_start_matches([' ', '\t']).chars().next().is_none_or(|c| c == '\n' || c == '\r') {
            return;
        }
        let rest = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
        let Some(lead) = rest.strip_suffix('^').filter(|_| rest.len() < before.len()) else { return };
        // `2^n` is not one, but Chinese has no space to put before it.
        let is_apart = !lead.ends_with(|c: char| c.is_ascii_graphic() && c != ']');
        let Some((_, outermost)) = self.open.first().filter(|_| is_apart) else { return };
        let item = self.open.iter().rev().find(|(kind, _)| *kind == Kind::Item);
        let range = match (item, &self.previous) {
            (Some((_, item)), _) => item.clone(),
            // By itself it names the table, list or quotation before it.
            (None, Some(previous)) if outermost.start == lead.len() => previous.start..outermost.end,
            (None, _) => outermost.clone(),
        };
        self.note.blocks.push(Block { id: before[rest.len()..].to_owned(), range });
    }
}

fn heading_text(source: &str) -> &str {
    let source = source.trim();
    match source.rsplit_once(['\n', '\r']) {
        Some((underlined, _)) => underlined.trim(),
        None => {
            let text = source.trim_start_matches('#');
            Some(text.trim_end_matches('#')).filter(|open| open.ends_with([' ', '\t'])).unwrap_or(text).trim()
        }
    }
}

fn task(text: &str, item: Range<usize>) -> Option<Task> {
    let marker = text[item.clone()].trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let inside =
        marker.strip_prefix(['-', '*', '+', '.', ')'])?.trim_start_matches([' ', '\t']).strip_prefix('[')?;
    let status = inside.chars().next().filter(|status| !status.is_control())?;
    let rest = inside[status.len_utf8()..].strip_prefix(']')?;
    let words = rest.trim_start_matches([' ', '\t']);
    let line = words.split(['\n', '\r']).next().unwrap_or_default().trim_end();
    let (at, start) = (item.end - inside.len(), item.end - words.len());
    (words.len() < rest.len() || line.is_empty()).then(|| Task {
        status,
        status_range: at..at + status.len_utf8(),
        text: start..start + line.len(),
    })
}

/// The link whose destination is written from `start` on, unless that is a URL.
fn markdown_link(text: &str, start: usize, range: Range<usize>, is_embed: bool) -> Option<Link> {
    let rest = text.get(start..range.end)?.trim_start();
    let (rest, length) = match rest.strip_prefix('<') {
        Some(bracketed) => (bracketed, bracketed.find('>')?),
        None => (rest, bare_length(rest)),
    };
    let written = &rest[..length];
    let has_scheme = written.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    });
    if has_scheme || written.is_empty() || written.starts_with("//") {
        return None;
    }
    let (target, anchor) = written.split_once('#').unwrap_or((written, ""));
    let decoded = |part: &str| {
        percent_decode_str(&part.replace("\\(", "(").replace("\\)", ")")).decode_utf8_lossy().into_owned()
    };
    let start = range.end - rest.len();
    Some(Link {
        range,
        target: decoded(target),
        target_range: start..start + target.len(),
        anchor: (!anchor.is_empty()).then(|| decoded(anchor)),
        style: Style::Markdown,
        is_embed,
    })
}

/// A destination without `<>` ends at a space, or at the bracket that closes the link.
fn bare_length(rest: &str) -> usize {
    let (mut depth, mut is_escaped) = (0, false);
    let end = rest.bytes().position(|byte| {
        let was_escaped = std::mem::replace(&mut is_escaped, byte == b'\\');
        depth += if was_escaped { 0 } else { i32::from(byte == b'(') - i32::from(byte == b')') };
        depth < 0 || byte.is_ascii_whitespace()
    });
    end.unwrap_or(rest.len())
}
