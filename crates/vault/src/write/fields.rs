//! Sets frontmatter fields. Only a field's own lines change, so order, quotes and comments stay.
//!
//! Invariant: the new text is parsed again, and used only if that one field is all that differs.

use std::ops::Range;

use serde_json::{Map, Value};
use talaria_protocol::text::preview;

use super::edit::{line_ending, splice};
use crate::note::{Frontmatter, Note};

pub type Fields = Map<String, Value>;

const MAX_FIELDS: usize = 100;

pub(super) fn set(text: &str, fields: &Fields) -> Result<String, String> {
    if fields.len() > MAX_FIELDS {
        return Err(format!("one call may set {MAX_FIELDS} fields"));
    }
    fields.iter().try_fold(text.to_owned(), |text, (name, value)| set_one(&text, name.trim(), value))
}

fn set_one(text: &str, name: &str, value: &Value) -> Result<String, String> {
    let (note, ending) = (Note::parse(text), line_ending(text));
    if let Some(flaw) = super::flaw(&note) {
        return Err(format!("{flaw}; mend that first, by replacing its text"));
    }
    let mut expected = note.frontmatter.as_ref().map(|head| head.fields.clone()).unwrap_or_default();
    let alike = expected.keys().filter(|own| own.eq_ignore_ascii_case(name)).max_by_key(|own| *own == name);
    let name = alike.map_or(name, String::as_str).to_owned();
    let old = match value {
        Value::Null => expected.remove(&name),
        _ => expected.insert(name.clone(), value.clone()),
    };
    if old.as_ref() == Some(value).filter(|value| !value.is_null()) {
        return Ok(text.to_owned());
    }
    let new = entry(&name, value).replace('\n', ending);
    let edited = match &note.frontmatter {
        None => splice(text, note.body.start..note.body.start, &format!("---{ending}{new}---{ending}")),
        Some(head) => match lines_of(text, head, &name) {
            Some(lines) if new.lines().count() == 1 => {
                splice(text, lines.start..lines.start + before_comment(&text[lines]), new.trim_end())
            }
            Some(lines) => splice(text, lines, &new),
            None => splice(text, head.yaml.end..head.yaml.end, &new),
        },
    };
    match Note::parse(&edited).frontmatter {
        Some(head) if head.flaw.is_none() && head.fields == expected && !name.is_empty() => Ok(edited),
        _ => Err(format!("the field `{}` cannot be set alone; replace its text", preview(&name, 60))),
    }
}

fn read(yaml: &str) -> Option<Fields> {
    let head = Note::parse(&format!("---\n{yaml}\n---\n")).frontmatter?;
    head.flaw.is_none().then_some(head.fields)
}

/// From the field's first line to the last that continues it.
fn lines_of(text: &str, head: &Frontmatter, name: &str) -> Option<Range<usize>> {
    let starts_it = |line: &str| {
        let bare = line.trim_start_matches(['"', '\'']).strip_prefix(name);
        bare.is_some_and(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
    };
    let (mut at, mut found) = (head.yaml.start, None::<Range<usize>>);
    for line in text[head.yaml.clone()].split_inclusive('\n') {
        let own = at..at + line.len();
        at = own.end;
        match &mut found {
            None => found = starts_it(line).then_some(own),
            Some(_) if line.trim().is_empty() || line.starts_with('#') => {}
            Some(lines) if line.starts_with([' ', '\t', ']', '}']) || line.starts_with("- ") => {
                lines.end = own.end
            }
            Some(_) => break,
        }
    }
    found
}

/// The length of an entry without its last line ending and, if it is one line, without its comment.
fn before_comment(entry: &str) -> usize {
    let entry = entry.trim_end_matches(['\r', '\n']);
    let mut marks = entry.match_indices(" #").take(5).map(|(at, _)| entry[..at].trim_end());
    marks.find(|start| !entry.contains('\n') && read(start) == read(entry)).unwrap_or(entry).len()
}

/// As Obsidian writes one.
fn entry(name: &str, value: &Value) -> String {
    let name = scalar(&name.into());
    match value {
        Value::Null => String::new(),
        Value::Array(items) if !items.is_empty() => {
            items.iter().fold(format!("{name}:\n"), |lines, item| lines + "  - " + &scalar(item) + "\n")
        }
        _ => format!("{name}: {}\n", scalar(value)),
    }
}

/// JSON is YAML; simple text just looks better without its quotes.
fn scalar(value: &Value) -> String {
    let reads_back = |text: &&str| {
        !text.contains(char::is_control)
            && read(&format!("a: {text}")).is_some_and(|fields| fields.get("a") == Some(value))
    };
    value.as_str().filter(reads_back).map_or_else(|| value.to_string(), str::to_owned)
}
