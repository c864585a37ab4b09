//! Turns whatever was typed into expressions of FTS5, and text into what such an index holds.
//!
//! Invariant: only terms, which hold no quote, reach an expression, and each between quotes.

use crate::{terms, text};

/// What follows is passed over.
const MAX_BYTES: usize = 2000;
const MAX_TERMS: usize = 64;
const QUOTES: [(char, char); 4] = [('"', '"'), ('“', '”'), ('「', '」'), ('＂', '＂')];

#[derive(Default)]
pub struct Query {
    /// A match has an alternative from each.
    wanted: Vec<Vec<String>>,
    unwanted: Vec<String>,
    /// The smallest parts of what is wanted.
    parts: Vec<String>,
}

enum Piece<'a> {
    Word(&'a str),
    Quoted(&'a str),
}

impl Query {
    pub fn parse(typed: &str) -> Self {
        let pieces = pieces(text::head(typed, MAX_BYTES));
        let (mut query, mut operator) = (Self::default(), "");
        for (place, piece) in pieces.iter().enumerate().take(MAX_TERMS) {
            let is_between = !query.wanted.is_empty() && place + 1 < pieces.len();
            let (all, parts) = match piece {
                Piece::Word(word @ ("AND" | "OR" | "NOT")) if is_between => {
                    operator = word;
                    continue;
                }
                Piece::Word(word) => of_word(word),
                Piece::Quoted(quoted) => {
                    let folded = terms::fold(quoted);
                    let whole = phrase(&terms::runs(&folded).collect::<Vec<_>>(), false);
                    let all: Vec<_> = whole.into_iter().chain(emoji(&folded)).collect();
                    (all.clone(), all)
                }
            };
            if all.is_empty() {
                continue;
            }
            let all = joined(&all, "AND");
            match (std::mem::take(&mut operator), query.wanted.last_mut()) {
                ("NOT", _) => {
                    query.unwanted.push(all);
                    continue;
                }
                ("OR", Some(alternatives)) => alternatives.push(all),
                _ => query.wanted.push(vec![all]),
            }
            for part in parts {
                if !query.parts.contains(&part) && query.parts.len() < MAX_TERMS {
                    query.parts.push(part);
                }
            }
        }
        query
    }

    /// Matches what has everything. `None` if the query has no terms.
    pub fn strict(&self) -> Option<String> {
        let wanted: Vec<_> = self.wanted.iter().map(|alternatives| joined(alternatives, "OR")).collect();
        (!wanted.is_empty()).then(|| self.less_unwanted(joined(&wanted, "AND")))
    }

    /// Matches what has anything. `None` if that is no different.
    pub fn loose(&self) -> Option<String> {
        (self.parts.len() > 1).then(|| self.less_unwanted(joined(&self.parts, "OR")))
    }

    fn less_unwanted(&self, wanted: String) -> String {
        if self.unwanted.is_empty() {
            wanted
        } else {
            format!("{wanted} NOT {}", joined(&self.unwanted, "OR"))
        }
    }
}

/// A quote that is never closed is punctuation.
fn pieces(mut typed: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, quoted, after)) = typed.char_indices().find_map(|(at, c)| {
        let (_, closing) = QUOTES.iter().find(|(opening, _)| *opening == c)?;
        let (quoted, after) = typed[at + c.len_utf8()..].split_once(*closing)?;
        Some((&typed[..at], quoted, after))
    }) {
        pieces.extend(before.split_whitespace().map(Piece::Word));
        pieces.push(Piece::Quoted(quoted));
        typed = after;
    }
    pieces.extend(typed.split_whitespace().map(Piece::Word));
    pieces
}

/// The phrases that a word requires, and its smallest parts. `a.b-c` is one phrase, and so is each
/// stretch of Chinese.
fn of_word(word: &str) -> (Vec<String>, Vec<String>) {
    let folded = terms::fold(word);
    let runs: Vec<_> = terms::runs(&folded).collect();
    let is_spaced = |run: &str| !run.starts_with(terms::is_unspaced);
    let groups: Vec<_> = runs.chunk_by(|a, b| is_spaced(a) && is_spaced(b)).collect();
    let is_prefix = |place: usize| folded.ends_with('*') && place + 1 == groups.len();
    let mut all: Vec<_> =
        groups.iter().enumerate().filter_map(|(place, runs)| phrase(runs, is_prefix(place))).collect();
    all.extend(emoji(&folded));
    let parts = terms::of(word).into_iter().filter_map(|term| phrase(&[&term], folded.ends_with('*')));
    (all, parts.chain(emoji(&folded)).collect())
}

fn phrase(runs: &[&str], mut is_prefix: bool) -> Option<String> {
    let mut terms: Vec<_> = runs.iter().flat_map(|run| terms_of_run(run)).collect();
    let last = runs.last()?;
    if last.starts_with(terms::is_unspaced) {
        // In the text, more characters may follow the last one.
        is_prefix = terms::pairs(last).next().is_none();
        terms.truncate(terms.len() - usize::from(!is_prefix));
    }
    let terms = terms.join(" ");
    Some(match is_prefix {
        // A prefix is stemmed like a word, and `deploi` would not find `deployment`.
        true => format!("\"{}\"*", terms.strip_suffix('y').filter(|_| last.len() > 3).unwrap_or(&terms)),
        false => format!("\"{terms}\""),
    })
}

fn emoji(folded: &str) -> impl Iterator<Item = String> {
    folded.matches(is_emoji).map(|emoji| format!("\"{emoji}\""))
}

fn joined(expressions: &[String], operator: &str) -> String {
    format!("({})", expressions.join(&format!(" {operator} ")))
}

/// The terms that an index holds for `text`, each followed by a space.
pub fn indexed(text: &str) -> String {
    let folded = terms::fold(text);
    let mut line = String::with_capacity(folded.len() * 2);
    for term in terms::runs(&folded).flat_map(terms_of_run).chain(folded.matches(is_emoji)) {
        line.extend([term, " "]);
    }
    line
}

/// A word as it is; without spaces, each pair of characters and then the last one alone. So every
/// character begins one term, and a word of one character is found as a prefix.
fn terms_of_run(run: &str) -> impl Iterator<Item = &str> {
    let last = run.char_indices().next_back().filter(|(_, c)| terms::is_unspaced(*c));
    terms::pairs(run).chain([&run[last.map_or(0, |(at, _)| at)..]])
}

fn is_emoji(c: char) -> bool {
    matches!(c, '\u{2600}'..='\u{27bf}' | '\u{2b50}' | '\u{1f300}'..='\u{1faff}')
}
