//! Ranks skills by the words that they share with a query, rare words counting most.

use std::collections::{BTreeSet, HashMap};

use talaria_protocol::{terms, text};

use super::Skill;

const MAX_QUERY_BYTES: usize = 2_000;
const COMMON: &[&str] = &[
    "a", "about", "all", "an", "and", "any", "are", "as", "at", "be", "by", "can", "do", "does", "for",
    "from", "have", "help", "how", "i", "if", "in", "into", "is", "it", "me", "my", "need", "not", "of",
    "on", "or", "our", "please", "s", "so", "that", "the", "this", "to", "up", "use", "want", "we", "what",
    "when", "with", "you", "your",
];

/// A skill's terms, each with the weight of the best place that it stands in.
pub type Weights = HashMap<String, f32>;

pub struct Match<'a> {
    pub skill: &'a Skill,
    pub score: f32,
    /// How many skills would share as many of the query's words by chance.
    by_chance: f32,
}

impl Match<'_> {
    /// Whether it stands out among so many skills, and is worth naming unasked.
    pub fn is_telling(&self, among: usize) -> bool {
        self.by_chance < (among as f32 / 20.0).max(2.5)
    }
}

/// The skills that share a term with `query`, best first.
pub fn rank<'a>(skills: &[&'a Skill], query: &str) -> Vec<Match<'a>> {
    let all = skills.len() as f32;
    let mut matches: Vec<_> =
        skills.iter().map(|skill| Match { skill, score: 0.0, by_chance: all }).collect();
    for term in stems(text::head(query, MAX_QUERY_BYTES)).collect::<BTreeSet<_>>() {
        let weights: Vec<Option<f32>> = skills.iter().map(|skill| weight(skill, &term)).collect();
        let share = weights.iter().flatten().count() as f32 / all;
        let sharing = matches.iter_mut().zip(weights).filter_map(|(found, weight)| Some((found, weight?)));
        for (found, weight) in sharing {
            found.score += weight * share.recip().ln_1p();
            // One character alone may stand in any word.
            found.by_chance *= if term.chars().count() > 1 { share } else { 1.0 };
        }
    }
    matches.retain(|found| found.score > 0.0);
    matches.sort_by(|a, b| b.score.total_cmp(&a.score));
    matches
}

fn weight(skill: &Skill, term: &str) -> Option<f32> {
    let weights = skill.terms.get_or_init(|| {
        let tags = skill.frontmatter.list("tags").join(" ");
        let places = [(&skill.category, 1.0), (&skill.description, 1.0), (&tags, 1.5), (&skill.name, 2.0)];
        places.into_iter().flat_map(|(text, weight)| stems(text).map(move |stem| (stem, weight))).collect()
    });
    // A Chinese word of one character is kept only as part of a pair.
    let is_lone = !term.is_ascii() && term.chars().count() == 1;
    let inside = || weights.keys().any(|pair| pair.contains(term)).then_some(1.0);
    weights.get(term).copied().or_else(|| is_lone.then(inside).flatten())
}

/// Without the endings that tell `invoices` and `invoicing` from `invoice`.
fn stems(text: &str) -> impl Iterator<Item = String> + use<> {
    terms::of(text).into_iter().filter(|term| !COMMON.contains(&term.as_str())).map(|mut term| {
        for endings in [&["ies", "s"][..], &["ing", "ed", "e", "y"]] {
            let stem =
                endings.iter().find_map(|ending| term.strip_suffix(ending).filter(|stem| stem.len() >= 3));
            term.truncate(stem.map_or(term.len(), str::len));
        }
        if matches!(term.as_bytes(), [_, _, .., a, b] if a == b && b.is_ascii_alphabetic()) {
            term.pop();
        }
        term
    })
}
