//! Finds the owner's own sentence behind an entry.
//!
//! After outside text the model's wording is never stored unasked: a word more or less can turn a sentence
//! round. The owner's sentence is stored in its place, so outside text can at most choose among those.

use std::collections::HashSet;

use talaria_protocol::terms;

/// The share of an entry's terms that the sentence must have, and of the sentence's that the entry must.
const SHARED: (f64, f64) = (0.5, 0.3);
const MAX_SENTENCE_CHARS: usize = 400;
const FILLER: &[&str] = &[
    "a", "an", "and", "are", "as", "be", "by", "for", "from", "i", "in", "is", "it", "like", "me", "my",
    "now", "of", "on", "owner", "pleas", "prefe", "remem", "s", "shoul", "that", "the", "their", "them",
    "they", "to", "user", "want", "way", "用户", "喜欢", "偏好", "记住", "以后", "希望",
];

/// The entry to store in place of `entry`, if the owner has said as much.
pub(super) fn in_owners_words(entry: &str, said: &[String]) -> Option<String> {
    let wanted = gist(entry);
    let candidates = said.iter().flat_map(|message| sentences(message)).filter(|sentence| {
        // A pointer to a page is a request of the moment.
        !sentence.contains("://") && sentence.chars().count() <= MAX_SENTENCE_CHARS
    });
    let scored = candidates.filter_map(|sentence| {
        let own = gist(stated(sentence));
        let shared = own.intersection(&wanted).count();
        let covers = |all: usize, share: f64| shared as f64 >= all as f64 * share;
        (shared > 0 && covers(wanted.len(), SHARED.0) && covers(own.len(), SHARED.1))
            .then_some((shared, sentence))
    });
    scored.max_by_key(|(shared, _)| *shared).map(|(_, sentence)| format!("The user said: {sentence}"))
}

/// Whether the two speak of the same thing, so that one may take the other's place.
pub(super) fn is_related(old: &str, new: &str) -> bool {
    let (old, new) =
        (gist(old.trim_start_matches("The user said:")), gist(new.trim_start_matches("The user said:")));
    let shared = old.intersection(&new).count();
    shared > 0 && shared * 2 >= old.len()
}

/// A question states only what comes before its last comma, as in "I prefer metric, can you convert it?".
fn stated(sentence: &str) -> &str {
    match sentence.ends_with(['?', '？']) {
        true => sentence.rsplit_once([',', '，', ';', '；']).map_or("", |(before, _)| before),
        false => sentence,
    }
}

fn sentences(message: &str) -> impl Iterator<Item = &str> {
    let ends = message.char_indices().filter_map(|(at, c)| {
        let end = at + c.len_utf8();
        let is_end =
            "。！？\n".contains(c) || (".!?".contains(c) && message[end..].starts_with(char::is_whitespace));
        is_end.then_some(end)
    });
    let mut start = 0;
    ends.chain([message.len()]).map(move |end| message[std::mem::replace(&mut start, end)..end].trim())
}

/// Its terms, cut short so that forms of a word are alike.
fn gist(text: &str) -> HashSet<String> {
    let stem = |term: String| {
        term.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&term).chars().take(5).collect()
    };
    terms::of(text).into_iter().map(stem).filter(|term: &String| !FILLER.contains(&term.as_str())).collect()
}
