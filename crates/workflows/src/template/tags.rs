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
    /// A tag with no end, and all that follows it.
    Unclosed,
}

/// In one `{{ }}`, and in all the `{% %}` of a text together.
const MAX_TOKENS: usize = 800;
const BLOCKS: [&str; 9] = ["if", "elif", "else", "for", "set", "with", "filter", "break", "continue"];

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

pub(crate) fn pieces(source: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut rest) = (Vec::new(), source);
    while let Some(found) = START.as_ref().and_then(|start| start.captures(rest)) {
        let Some(whole) = found.get(0) else { break };
        let (before, after) = (&rest[..whole.start()], &rest[whole.end()..]);
        let closer = if whole.as_str() == "{{" { "}}" } else { "%}" };
        let (piece, length) = match (found.get(1), end_of_tag(after, closer)) {
            (Some(raw), _) => (Piece::Text(raw.as_str()), 0),
            (None, Some(end)) if closer == "}}" => (Piece::Value(inner(&after[..end])), end + 2),
            (None, Some(end)) if inner(&after[..end]) != "raw" => {
                (Piece::Block(inner(&after[..end])), end + 2)
            }
            // Reading on after a `raw` with no end would search the whole rest again for each one.
            (None, _) => (Piece::Unclosed, after.len()),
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

pub(super) fn tokens(tag: &str) -> impl Iterator<Item = &str> {
    TOKEN.iter().flat_map(move |token| token.find_iter(tag)).map(|token| token.as_str())
}

/// MiniJinja recurses over expressions and over values, so nothing may build either without bound.
pub(super) fn check_size(pieces: &[Piece<'_>]) -> Result<(), String> {
    let count = |tag| tokens(tag).filter(|token| !token.trim().is_empty()).count();
    let (mut in_blocks, mut in_a_value) = (0, 0);
    for piece in pieces {
        match *piece {
            Piece::Text(_) => {}
            Piece::Unclosed => {
                return Err("a `{{` or `{%` is not closed; check the quotes and brackets after it".to_owned());
            }
            Piece::Value(tag) => in_a_value = in_a_value.max(count(tag)),
            Piece::Block(tag) => {
                let word = tokens(tag).next().unwrap_or_default();
                if !BLOCKS.contains(&word.trim_start_matches("end")) || tag.ends_with("recursive") {
                    let (tag, known) = (talaria_protocol::text::preview(tag, 40), BLOCKS.join(", "));
                    return Err(format!("`{tag}` is not supported; the blocks are {known}"));
                }
                in_blocks += count(tag);
            }
        }
    }
    match in_blocks.max(in_a_value) > MAX_TOKENS {
        true => Err(format!("this has more than {MAX_TOKENS} words and signs; split it into `value` steps")),
        false => Ok(()),
    }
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
        Piece::Text(_) | Piece::Unclosed => String::new(),
        Piece::Value(tag) => format!("{{{{ {} }}}}", indexed(tag)),
        Piece::Block(tag) => format!("{{% {} %}}", indexed(tag)),
    });
    tags.collect()
}
