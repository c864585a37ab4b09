//! How far a message and a precedent use the same telling words.

use std::collections::{HashMap, HashSet};

use talaria_protocol::terms;

use super::Precedent;

/// With few precedents, rarity cannot tell which words say nothing.
const EMPTY_WORDS: &str = "a about after again all also am an and any are as at be because been before being but by \
    can could d did do does don for from get go got had has have he her here him his how i if in into is it its just \
    let like ll m me more most much my no not now of off on one only or our out over please re s she should so some \
    t than that the their them then there these they this to too up us ve very want was we were what when where \
    which while who why will with would yes you your";
/// A pair of Chinese characters with one of these nearly always straddles two words.
const EMPTY_CHARACTERS: &str = "的了是我你他她它们們吗嗎呢吧啊这這那就也都很把被让讓么麼怎什个個和在不有";
/// A word of the decision counts for this much of one of the situation.
const DECISION_WEIGHT: f32 = 0.5;

/// A text's telling terms, each with its weight.
pub struct Words(HashMap<String, f32>);

#[derive(Debug, Clone, Copy, Default)]
pub struct Overlap {
    /// From 0 to 1: the cosine of the two sets of terms, weighted by rarity.
    pub likeness: f32,
    pub shared: usize,
}

impl Words {
    pub fn of_precedent(precedent: &Precedent) -> Self {
        let weighed = |text: &str, weight| telling(text).into_iter().map(move |term| (term, weight));
        Self(
            weighed(&precedent.decision, DECISION_WEIGHT).chain(weighed(&precedent.situation, 1.0)).collect(),
        )
    }
}

/// One for each of `all`.
pub fn overlaps(message: &str, all: &[&Words]) -> Vec<Overlap> {
    let mut users: HashMap<&str, f32> = HashMap::new();
    for term in all.iter().flat_map(|words| words.0.keys()) {
        *users.entry(term).or_default() += 1.0;
    }
    let rarity = |term: &str| 1.0 + (all.len() as f32 / users.get(term).copied().unwrap_or(1.0)).ln();
    let asked = telling(message);
    let asked_size: f32 = asked.iter().map(|term| rarity(term).powi(2)).sum();
    let overlap = |words: &&Words| {
        let shared: Vec<f32> =
            asked.iter().filter_map(|term| Some(words.0.get(term)? * rarity(term).powi(2))).collect();
        if shared.is_empty() {
            return Overlap::default();
        }
        let size: f32 = words.0.iter().map(|(term, weight)| (weight * rarity(term)).powi(2)).sum();
        Overlap { likeness: shared.iter().sum::<f32>() / (size * asked_size).sqrt(), shared: shared.len() }
    };
    all.iter().map(overlap).collect()
}

/// The terms of `text` that say what it is about, with English endings taken off.
pub fn telling(text: &str) -> HashSet<String> {
    static EMPTY: std::sync::LazyLock<HashSet<&str>> =
        std::sync::LazyLock::new(|| EMPTY_WORDS.split_whitespace().collect());
    let tells =
        |term: &String| !EMPTY.contains(term.as_str()) && !term.contains(|c| EMPTY_CHARACTERS.contains(c));
    terms::of(text).into_iter().filter(tells).map(|term| stem(&term).to_owned()).collect()
}

/// Crude, but the same on both sides.
fn stem(word: &str) -> &str {
    let without = |ending: &str| word.strip_suffix(ending).filter(|stem| stem.len() >= 3);
    let plural = without("s").filter(|stem| !stem.ends_with('s'));
    ["ings", "ing", "ies", "ied", "ed", "es", "e", "y"]
        .into_iter()
        .find_map(without)
        .or(plural)
        .unwrap_or(word)
}
