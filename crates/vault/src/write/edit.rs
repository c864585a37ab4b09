//! Edits of a note's text. Each replaces one range of bytes, and new lines end as the note's own do.

use std::collections::HashSet;
use std::ops::Range;

use super::fields::{self, Fields};
use crate::OUTSIDE_MARK;
use crate::note::{Heading, Note};

#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    /// Never in the place of a note that exists.
    Create { content: String, fields: Fields },
    /// At the end of the note, or of what is under a heading. A missing heading is added. A missing note
    /// is made, and only then are `fields` used.
    Append { content: String, heading: Option<String>, fields: Fields },
    /// `old` must occur once.
    ReplaceText { old: String, new: String },
    /// All that is under the heading, its subheadings too.
    ReplaceSection { heading: String, content: String },
    /// A null takes its field out.
    Set(Fields),
}

impl Edit {
    /// The note's new text. One that does not exist starts as `template`. An error is the cause and the cure.
    pub fn apply(&self, note: Option<&str>, template: &str) -> Result<String, String> {
        match (self, note) {
            (Edit::Create { .. }, Some(_)) => {
                Err("it exists already; append to it, or choose another name".into())
            }
            (Edit::Create { content, fields } | Edit::Append { content, fields, heading: None }, None) => {
                fields::set(&append(template, content, None), fields)
            }
            (Edit::Append { content, heading, fields }, None) => {
                fields::set(&append(template, content, heading.as_deref()), fields)
            }
            (Edit::Append { content, heading, .. }, Some(text)) => {
                Ok(append(text, content, heading.as_deref()))
            }
            (_, None) => Err("there is no such note; find it with vault_search, or create it".into()),
            (Edit::ReplaceText { old, new }, Some(text)) => replace_text(text, old, new),
            (Edit::ReplaceSection { heading, content }, Some(text)) => {
                replace_section(text, heading, content)
            }
            (Edit::Set(fields), Some(text)) => fields::set(text, fields),
        }
    }
}

/// The one that most of its lines have.
pub(super) fn line_ending(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" }
}

fn with_endings(text: &str, ending: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', ending)
}

pub(super) fn splice(text: &str, range: Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}

/// The lines of `new` that `old` does not have.
pub(super) fn added_lines(old: &str, new: &str) -> String {
    let known: HashSet<&str> = old.lines().collect();
    new.lines().filter(|line| !known.contains(line)).flat_map(|line| [line, "\n"]).collect()
}

pub(super) fn marked(mut content: Vec<u8>) -> Vec<u8> {
    let text = String::from_utf8_lossy(&content);
    if !text.contains(OUTSIDE_MARK) {
        let ending = line_ending(&text);
        let gap = ending.repeat(if text.ends_with('\n') { 1 } else { 2 });
        content.extend([&gap, OUTSIDE_MARK, ending].concat().bytes());
    }
    content
}

fn append(text: &str, content: &str, heading: Option<&str>) -> String {
    let note = Note::parse(text);
    let Some(name) = heading else { return insert_before(text, text.len(), content) };
    let Some(heading) = note.heading(name) else {
        let marks = if name.trim_start().starts_with('#') { "" } else { "## " };
        return insert_before(text, text.len(), &format!("{marks}{}\n\n{}", name.trim(), trimmed(content)));
    };
    // Plain text belongs to the heading itself, and would pass for part of its last subsection.
    let next = note.headings.iter().map(|next| next.range.start).find(|start| *start > heading.range.start);
    let is_subsection =
        Note::parse(trimmed(content)).headings.first().is_some_and(|first| first.range.start == 0);
    insert_before(text, next.filter(|_| !is_subsection).unwrap_or(heading.section.end), content)
}

/// Puts `content` on lines of its own, after the last line before `end` that is not blank.
fn insert_before(text: &str, end: usize, content: &str) -> String {
    let (content, ending) = (trimmed(content), line_ending(text));
    if content.is_empty() {
        return text.to_owned();
    }
    let before = text[..end].trim_end();
    let before = before.strip_suffix(OUTSIDE_MARK).map_or(before, str::trim_end);
    let last = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
    let (at, lead) = match text[before.len()..end].find('\n') {
        _ if last.is_empty() => (before.len(), ""),
        Some(offset) => (before.len() + offset + 1, ""),
        None => (end, ending),
    };
    let is_item = |line: &str| {
        let marker = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        ["- ", "* ", "+ ", ". ", ") "].iter().any(|start| marker.starts_with(start))
    };
    let continues =
        (is_item(last) && is_item(content)) || (last.starts_with('|') && content.starts_with('|'));
    let gap = if last.is_empty() || continues { "" } else { ending };
    splice(text, at..at, &[lead, gap, &with_endings(content, ending), ending, closing(text, at)].concat())
}

/// A blank line, unless one or the end of the note comes at `at`.
fn closing(text: &str, at: usize) -> &'static str {
    if text[at..].lines().next().is_none_or(|next| next.trim().is_empty()) { "" } else { line_ending(text) }
}

fn trimmed(content: &str) -> &str {
    content.trim_start_matches(['\u{feff}', '\r', '\n']).trim_end()
}

fn replace_text(text: &str, old: &str, new: &str) -> Result<String, String> {
    let spellings = [line_ending(text), "\n", "\r\n"].map(|ending| (with_endings(old, ending), ending));
    let found = spellings.iter().find_map(|(old, ending)| Some((text.find(old.as_str())?, old, *ending)));
    let (at, old, ending) = found.ok_or("`old` is not in it; read it again and quote its current text")?;
    if text.rfind(old.as_str()) != Some(at) {
        return Err("`old` is in it more than once; quote more, to single out one place".to_owned());
    }
    // A quotation that begins with a line break must not leave half of one behind.
    let start = at - usize::from(old.starts_with('\n') && text[..at].ends_with('\r'));
    Ok(splice(text, start..at + old.len(), &with_endings(new, ending)))
}

fn replace_section(text: &str, name: &str, content: &str) -> Result<String, String> {
    let (note, ending) = (Note::parse(text), line_ending(text));
    let heading =
        note.heading(name).ok_or("it has no such heading; read it again, or append with that heading")?;
    let is_twin = |other: &&Heading| other.text == heading.text;
    if !name.trim_start_matches('#').contains('#') && note.headings.iter().filter(is_twin).count() > 1 {
        return Err("several headings have that name; give it as `Parent#Heading`, or quote `old`".to_owned());
    }
    // The model may well repeat the heading.
    let own_line = text[heading.range.clone()].trim_end();
    let repeated = trimmed(content).strip_prefix(own_line).filter(|rest| rest.starts_with(['\r', '\n']));
    let content = trimmed(repeated.unwrap_or(content));

    let body = heading.range.end..heading.section.end;
    let lines = || text[body.clone()].split_inclusive('\n');
    let blank = |line: &&str| line.trim().is_empty();
    if lines().all(|line| blank(&line)) {
        return Ok(insert_before(text, body.end, content));
    }
    let start = body.start + lines().take_while(blank).map(str::len).sum::<usize>();
    let end = body.end - lines().rev().take_while(blank).map(str::len).sum::<usize>();
    Ok(match content {
        "" => splice(text, body.start..end, ""),
        _ => splice(text, start..end, &[&with_endings(content, ending), ending, closing(text, end)].concat()),
    })
}
