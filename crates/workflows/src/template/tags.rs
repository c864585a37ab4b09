//! Finds the tags in a template's source.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// What is inside `{{ }}`.
    Value(&'a str),
    /// What is inside `{% %}`.
    Block(&'a str),
}

type Pattern = LazyLock<Option<Regex>>;

static START: Pattern =
    LazyLock::new(|| Regex::new(r"(?s)\{%-?\s*raw\s*-?%\}(.*?)\{%-?\s*endraw\s*-?%\}|\{[{%]").ok());
/// A string is matched only to be passed over.
static FILTER: Pattern =
    LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\|\s*(\w+)"#).ok());
/// A string, a word, or any one character.
static TOKEN: Pattern = LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\w+|."#).ok());

pub(crate) fn has_tags(source: &str) -> bool {
    source.contains("{{") || source.contains("{%")
}

/// A tag that is not closed is left as text; compiling the source reports it.
pub(crate) fn pieces(source: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut rest) = (Vec::new(), source);
    while let Some(found) = START.as_ref().and_then(|start| start.captures(rest)) {
        let Some(whole) = found.get(0) else { break };
        let (before, after) = (&rest[..whole.start()], &rest[whole.end()..]);
        let closer = if whole.as_str() == "{{" { "}}" } else { "%}" };
        let (piece, length) = match (found.get(1), end_of_tag(after, closer)) {
            (Some(raw), _) => (Piece::Text(raw.as_str()), 0),
            (None, Some(end)) if closer == "}}" => (Piece::Value(inner(&after[..end])), end + 2),
            (None, Some(end)) => (Piece::Block(inner(&after[..end])), end + 2),
            (None, None) => break,
        };
        pieces.extend([Piece::Text(before), piece]);
        rest = &after[length..];
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// Without the marks that control white space.
fn inner(tag: &str) -> &str {
    let tag = tag.strip_prefix(['-', '+']).unwrap_or(tag);
    tag.strip_suffix(['-', '+']).unwrap_or(tag).trim()
}

fn end_of_tag(source: &str, closer: &str) -> Option<usize> {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    for (at, c) in source.char_indices() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, _) if depth == 0 && source[at..].starts_with(closer) => return Some(at),
            (None, '"' | '\'') => quote = Some(c),
            (None, '{' | '[' | '(') => depth += 1,
            (None, '}' | ']' | ')') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
    }
    None
}

/// The filters that a tag applies.
pub(crate) fn filters(tag: &str) -> impl Iterator<Item = &str> {
    FILTER.iter().flat_map(move |filter| filter.captures_iter(tag)).filter_map(|it| Some(it.get(1)?.as_str()))
}

/// The tags alone, with each `[a:b]` made an index. MiniJinja overlooks the variable that a slice is taken of.
pub(super) fn without_slices(pieces: &[Piece<'_>]) -> String {
    let indexed = |tag: &str| {
        let (mut plain, mut open) = (String::new(), Vec::new());
        for token in TOKEN.iter().flat_map(|token| token.find_iter(tag)) {
            match token.as_str() {
                "[" | "(" | "{" => open.push(token.as_str()),
                "]" | ")" | "}" => drop(open.pop()),
                ":" if open.last() == Some(&"[") => {
                    let is_first = plain.trim_end().ends_with(['[', '~']);
                    let is_last = tag[token.end()..].trim_start().starts_with(']');
                    plain.extend([if is_first { "" } else { " ~ " }, "0", if is_last { "" } else { " ~ " }]);
                    continue;
                }
                _ => {}
            }
            plain.push_str(token.as_str());
        }
        plain
    };
    let tags = pieces.iter().map(|piece| match piece {
        Piece::Text(_) => String::new(),
        Piece::Value(tag) => format!("{{{{ {} }}}}", indexed(tag)),
        Piece::Block(tag) => format!("{{% {} %}}", indexed(tag)),
    });
    tags.collect()
}
