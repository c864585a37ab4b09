//! Picks the part of a long text in which a query's words are.

use talaria_protocol::{terms, text};

const MAX_NEEDLES: usize = 64;

/// A query's terms, less the endings that the index disregards.
#[derive(Default)]
pub struct Needles(Vec<String>);

impl Needles {
    pub fn of(query: &str) -> Self {
        let words =
            text::head(query, 2000).split_whitespace().filter(|word| !["AND", "OR", "NOT"].contains(word));
        let mut needles: Vec<_> = words.flat_map(terms::of).map(stem).take(MAX_NEEDLES).collect();
        needles.sort();
        needles.dedup();
        Self(needles)
    }

    pub fn count_in(&self, text: &str) -> usize {
        let folded = terms::fold(text);
        let is_in = |needle: &&String| {
            let begins_a_word = |(at, _)| {
                needle.starts_with(terms::is_unspaced)
                    || !folded[..at].ends_with(|c: char| c.is_alphanumeric() && !terms::is_unspaced(c))
            };
            folded.match_indices(needle.as_str()).any(begins_a_word)
        };
        self.0.iter().filter(is_in).count()
    }

    pub fn half_are_in(&self, text: &str) -> bool {
        2 * self.count_in(text) >= self.0.len().max(1)
    }

    /// About `max_bytes` of `whole`, with `…` where it was cut: the first stretch with the most needles.
    pub fn excerpt(&self, whole: &str, max_bytes: usize) -> String {
        if whole.len() <= max_bytes {
            return whole.to_owned();
        }
        // Stretches overlap by half, and the best is shown with a margin, so no word is lost at an edge.
        let (step, margin) = ((max_bytes / 3).max(1), max_bytes / 6);
        let (mut best, mut most) = (0, 0);
        for start in (0..whole.len()).step_by(step).map(|at| whole.floor_char_boundary(at)) {
            if most == self.0.len() {
                break;
            }
            let count = self.count_in(text::head(&whole[start..], 2 * step));
            if count > most {
                (best, most) = (start, count);
            }
        }
        let start = whole.ceil_char_boundary(best.saturating_sub(margin).min(whole.len() - max_bytes));
        let shown = text::head(&whole[start..], max_bytes);
        let cut = |is_cut| if is_cut { "…" } else { "" };
        [cut(start > 0), shown, cut(start + shown.len() < whole.len())].concat()
    }
}

fn stem(mut term: String) -> String {
    let stems =
        ["ing", "ies", "ed", "es", "s", "e", "y"].into_iter().filter_map(|end| term.strip_suffix(end));
    let length = stems.map(str::len).find(|length| *length >= 4);
    term.truncate(length.unwrap_or(term.len()));
    term
}
