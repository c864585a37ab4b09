//! Whether a workflow's call is the one that was recorded. Only spellings that cannot mean anything else are let pass.

use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};

use super::Recorded;

/// What a `model` step gives in a replay.
pub(super) const PROSE: &str = "\u{e000}\u{e001}";
/// The arguments that may hold it. None of them says what is done, or where.
const PROSE_FIELDS: [&str; 3] = ["content", "message", "text"];
const FILE_TOOLS: [&str; 4] = ["read_file", "write_file", "patch", "search_files"];
/// The tools whose prose is for people. Any other might run or obey it.
const PROSE_TOOLS: [&str; 2] = ["write_file", "send_message"];

/// The argument that says where a tool works.
fn place_of(tool: &str) -> Option<&'static str> {
    if tool == "terminal" { Some("workdir") } else { FILE_TOOLS.contains(&tool).then_some("path") }
}

/// The arguments of a call that was made in `cwd`, for one that is made in the workspace.
pub(super) fn rooted(tool: &str, mut arguments: Map<String, Value>, cwd: &Path, workspace: &Path) -> Value {
    arguments.retain(|_, value| !value.is_null());
    if let Some(field) = place_of(tool).filter(|_| cwd != workspace) {
        let given = arguments.get(field).and_then(Value::as_str).unwrap_or_default();
        let is_patch_text = tool == "patch" && given.is_empty();
        if !given.starts_with(['/', '~']) && !is_patch_text {
            let path = tidy(&cwd.join(given));
            let path = path.strip_prefix(workspace).unwrap_or(&path).to_string_lossy();
            arguments.insert(field.to_owned(), if path.is_empty() { ".".into() } else { path.into() });
        }
    }
    arguments.into()
}

/// Whether the call is a `cd` and no more.
pub(super) fn only_moves(tool: &str, arguments: &Value) -> bool {
    let words = arguments["command"].as_str().filter(|_| tool == "terminal").and_then(words);
    words.is_some_and(|words| {
        let is_live = |(c, is_quoted): &(char, bool)| !is_quoted && !is_plain(*c) && *c != '~';
        matches!(&words[..], [cd, to] if *cd == [('c', false), ('d', false)] && !to.iter().any(is_live))
    })
}

pub(super) fn is_same(tool: &str, made: &Value, recorded: &Recorded, workspace: &Path) -> bool {
    let (Some(made), Some(was), true) =
        (made.as_object(), recorded.arguments.as_object(), tool == recorded.tool)
    else {
        return false;
    };
    made.keys().chain(was.keys()).all(|field| {
        let (new, old) = (made.get(field).unwrap_or(&Value::Null), was.get(field).unwrap_or(&Value::Null));
        match (new.as_str(), old.as_str()) {
            (a, b) if place_of(tool) == Some(field) && (a.is_some() || new.is_null()) => {
                let full = |path: Option<&str>| tidy(&workspace.join(path.unwrap_or_default()));
                full(a) == full(b)
                    && a.is_some_and(|a| a.starts_with('~')) == b.is_some_and(|b| b.starts_with('~'))
            }
            (Some(a), Some(b)) if tool == "terminal" && field == "command" => {
                a.trim() == b.trim() || words(a).is_some_and(|own| Some(own) == words(b))
            }
            (Some(a), Some(b)) if PROSE_TOOLS.contains(&tool) && PROSE_FIELDS.contains(&&**field) => {
                fits(a, b)
            }
            _ => is_equal(new, old),
        }
    })
}

/// Whether `text` is `pattern` with something for each [`PROSE`] in it.
fn fits(pattern: &str, text: &str) -> bool {
    if !pattern.contains(PROSE) {
        return pattern == text;
    }
    let pieces: Vec<String> = pattern.trim().split(PROSE).map(regex::escape).collect();
    regex::Regex::new(&format!("(?s)^{}$", pieces.join(".*")))
        .is_ok_and(|pattern| pattern.is_match(text.trim()))
}

/// The gate reads `"5"` as 5, and so do we.
fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => a.keys().chain(b.keys()).all(|field| {
            is_equal(a.get(field).unwrap_or(&Value::Null), b.get(field).unwrap_or(&Value::Null))
        }),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_equal(a, b))
        }
        (Value::Number(x), Value::Number(y)) if x.is_f64() != y.is_f64() => x.as_f64() == y.as_f64(),
        (Value::String(_), Value::String(_)) => a == b,
        (Value::String(text), other) | (other, Value::String(text)) => {
            !other.is_null()
                && serde_json::from_str(text)
                    .is_ok_and(|read: Value| !read.is_string() && is_equal(&read, other))
        }
        _ => a == b,
    }
}

/// Without `.`, doubled slashes or one at the end. `..` stays, as it may follow a link.
fn tidy(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn is_plain(c: char) -> bool {
    !c.is_ascii() || c.is_ascii_alphanumeric() || "_./:@%+,-".contains(c)
}

/// A command's words, with whether each character that the shell could act on is quoted. `None` where quoting
/// may mean more than that, as beside a substitution or in a here-document.
fn words(command: &str) -> Option<Vec<Vec<(char, bool)>>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<_>>, None);
    let mut chars = command.trim().chars();
    while let Some(c) = chars.next() {
        let (c, is_quoted) = match (quote, c) {
            (Some(open), _) if open == c => {
                quote = None;
                continue;
            }
            (Some('\''), _) => (c, true),
            (_, '$' | '`') | (None, '\n' | '#') | (Some(_), '\\') => return None,
            (Some(_), _) => (c, true),
            (None, '\\') => (chars.next().filter(|next| *next != '\n')?, true),
            (None, '\'' | '"') => {
                (quote, word) = (Some(c), word.or(Some(Vec::new())));
                continue;
            }
            (None, ' ' | '\t') => {
                words.extend(word.take());
                continue;
            }
            (None, _) => (c, false),
        };
        word.get_or_insert_default().push((c, is_quoted && !is_plain(c)));
    }
    quote.is_none().then(|| words.into_iter().chain(word).collect())
}
