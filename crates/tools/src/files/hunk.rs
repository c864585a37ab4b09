//! Finds quoted lines in a file, forgiving only what cannot change which lines are meant, and
//! rewrites them. Lines that a hunk keeps stay byte for byte as the file has them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use talaria_protocol::{CancellationToken, text};

/// How many lines are compared by likeness when nothing matches.
const MAX_COMPARED: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Row<'a> {
    Keep(&'a str),
    Remove(&'a str),
    Add(&'a str),
}

/// Each level also forgives what those before it do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fuzz {
    Exact,
    TrailingSpace,
    Typography,
    Indentation,
}

impl Fuzz {
    /// What the model is told, so that it knows that its quote was off.
    pub fn note(self) -> Option<&'static str> {
        match self {
            Fuzz::Exact => None,
            Fuzz::TrailingSpace => Some("Matched by ignoring trailing space."),
            Fuzz::Typography => Some("Matched by treating typographic quotes, dashes and spaces as plain."),
            Fuzz::Indentation => Some("Matched at another indentation; new lines were indented to suit."),
        }
    }

    fn same(self, a: &[u8], b: &[u8]) -> bool {
        let (a, b) = match self {
            Fuzz::Exact => (a, b),
            Fuzz::TrailingSpace | Fuzz::Typography => (a.trim_ascii_end(), b.trim_ascii_end()),
            Fuzz::Indentation => (a.trim_ascii(), b.trim_ascii()),
        };
        a == b
            || (self >= Fuzz::Typography
                && matches!((str::from_utf8(a), str::from_utf8(b)),
                    (Ok(a), Ok(b)) if a.chars().map(plain).eq(b.chars().map(plain))))
    }
}

/// The character that is typed for a typographic one.
pub(super) fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        _ => c,
    }
}

/// The lines that `rows` expect to find.
pub(super) fn quoted<'a>(rows: &[Row<'a>]) -> Vec<&'a str> {
    let old = rows.iter().filter_map(|row| match *row {
        Row::Keep(line) | Row::Remove(line) => Some(line),
        Row::Add(_) => None,
    });
    old.collect()
}

/// A text, line by line.
pub(super) struct Lines<'a> {
    /// Without their ends.
    pub lines: Vec<&'a [u8]>,
    /// Where each line starts, then the text's length.
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (mut lines, mut starts, mut at) = (Vec::new(), vec![0], 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            at += line.len();
            lines.push(line.strip_suffix(b"\n").unwrap_or(line));
            starts.push(at);
        }
        Self { lines, starts }
    }

    /// The bytes of `count` lines from index `first`, with their ends.
    pub fn span(&self, first: usize, count: usize) -> Range<usize> {
        self.starts[first]..self.starts[first + count]
    }

    /// The index of the line that holds the byte at `position`.
    pub fn index_of(&self, position: usize) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }

    /// The index of every line at which `quote` starts; fewer if `stop` fires.
    pub fn find(&self, quote: &[&str], fuzz: Fuzz, stop: &CancellationToken) -> Vec<usize> {
        let windows = self.lines.windows(quote.len().max(1)).enumerate();
        windows
            .take_while(|(index, _)| index % 256 != 0 || !stop.is_cancelled())
            .filter(|(_, lines)| {
                lines.iter().zip(quote).all(|(line, quote)| fuzz.same(line, quote.as_bytes()))
            })
            .map(|(index, _)| index)
            .collect()
    }

    /// What the lines from index `first` become, each with a line end.
    pub fn rewrite(&self, first: usize, rows: &[Row], fuzz: Fuzz) -> Result<Vec<u8>, String> {
        let quote = quoted(rows);
        let unclear = || {
            let found = self.excerpt(first, quote.len());
            format!("the text is there, but indented in another way; quote it as it is:\n{found}")
        };
        let indents = match fuzz {
            Fuzz::Indentation => Some(Indents::between(&quote, &self.lines[first..]).ok_or_else(unclear)?),
            Fuzz::Exact | Fuzz::TrailingSpace | Fuzz::Typography => None,
        };
        let (mut new, mut old) = (Vec::new(), self.lines[first..].iter().copied());
        for row in rows {
            match (row, &indents) {
                (Row::Remove(_), _) => {
                    old.next();
                    continue;
                }
                (Row::Keep(_), _) => new.extend_from_slice(old.next().unwrap_or_default()),
                (Row::Add(line), Some(indents)) if !line.trim_ascii().is_empty() => {
                    new.extend(indents.convert(indent(line.as_bytes())).ok_or_else(unclear)?);
                    new.extend_from_slice(line.trim_ascii_start().as_bytes());
                }
                (Row::Add(line), _) => new.extend_from_slice(line.as_bytes()),
            }
            new.push(b'\n');
        }
        Ok(new)
    }

    /// Advice for a quote that matches nowhere: the most similar lines, if any are.
    pub fn nearest(&self, quote: &[&str]) -> String {
        match self.sharing_most_lines(quote).or_else(|| self.most_alike(quote)) {
            Some(first) => format!("The nearest text is:\n{}", self.excerpt(first, quote.len())),
            None => "Read the file again and quote its current text.".to_owned(),
        }
    }

    fn sharing_most_lines(&self, quote: &[&str]) -> Option<usize> {
        let places: HashMap<_, _> = quote.iter().map(|line| line.as_bytes().trim_ascii()).zip(0..).collect();
        let mut votes = BTreeMap::new();
        for (index, line) in self.lines.iter().map(|line| line.trim_ascii()).enumerate() {
            // A lone brace says nothing about where the quote belongs.
            if let Some(place) = places.get(line).filter(|_| line.len() > 3) {
                *votes.entry(index.saturating_sub(*place)).or_insert(0) += line.len();
            }
        }
        votes.into_iter().rev().max_by_key(|&(_, weight)| weight).map(|(first, _)| first)
    }

    fn most_alike(&self, quote: &[&str]) -> Option<usize> {
        let (place, longest) = quote.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
        let longest = text::head(longest.trim(), 200);
        let scores = self.lines.iter().take(MAX_COMPARED).enumerate().rev().map(|(index, line)| {
            (index, strsim::sorensen_dice(longest, &String::from_utf8_lossy(&line[..line.len().min(200)])))
        });
        let (index, _) = scores.filter(|(_, score)| *score >= 0.5).max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(index.saturating_sub(place))
    }

    fn excerpt(&self, first: usize, count: usize) -> String {
        let rows = self.lines.iter().zip(1..).skip(first).take(count.clamp(1, 20)).map(|(line, number)| {
            let cut = if line.len() > 300 { "…" } else { "" };
            format!("{number}|{}{cut}", text::head(&String::from_utf8_lossy(line), 300))
        });
        rows.collect::<Vec<_>>().join("\n")
    }
}

/// Such as `2 places (lines 4, 9)`, from line indexes.
pub(super) fn places(indexes: &[usize]) -> String {
    let numbers: Vec<_> = indexes.iter().take(10).map(|index| (index + 1).to_string()).collect();
    let more = if indexes.len() > numbers.len() { ", …" } else { "" };
    format!("{} places (lines {}{more})", indexes.len(), numbers.join(", "))
}

fn indent(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.trim_ascii_start().len()]
}

/// Pairs each indentation in a quote with the file's, shallowest first.
struct Indents<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Indents<'a> {
    /// `None` unless both nest alike, since in some languages nesting is meaning.
    fn between(quote: &[&'a str], found: &[&'a [u8]]) -> Option<Self> {
        let both = quote.iter().zip(found).filter(|(line, _)| !line.trim_ascii().is_empty());
        let mut pairs: Vec<_> =
            both.map(|(quote, found)| (indent(quote.as_bytes()), indent(found))).collect();
        pairs.sort_by_key(|&(quote, found)| (quote.len(), quote, found));
        pairs.dedup();
        pairs.is_sorted_by(|a, b| a.0.len() < b.0.len() && a.1.len() < b.1.len()).then_some(Self(pairs))
    }

    /// The file's form of an indentation: one that was quoted, or else by a steady shift or scale.
    fn convert(&self, indent: &[u8]) -> Option<Vec<u8>> {
        let pairs = &self.0;
        if let Some((_, found)) = pairs.iter().find(|(quote, _)| *quote == indent) {
            return Some(found.to_vec());
        }
        let &(quote, found) = pairs.last()?;
        if let Some(extra) = found.strip_suffix(quote)
            && pairs.iter().all(|(quote, found)| found.strip_suffix(*quote) == Some(extra))
        {
            return Some([extra, indent].concat());
        }
        if let Some(extra) = quote.strip_suffix(found)
            && pairs.iter().all(|(quote, found)| quote.strip_suffix(*found) == Some(extra))
        {
            return indent.strip_prefix(extra).map(<[u8]>::to_vec);
        }
        let steady = pairs.iter().all(|pair| pair.0.len() * found.len() == pair.1.len() * quote.len());
        let scaled = indent.len() * found.len();
        let width =
            scaled.checked_div(quote.len()).filter(|width| steady && width * quote.len() == scaled)?;
        Some(vec![*found.first()?; width])
    }
}
