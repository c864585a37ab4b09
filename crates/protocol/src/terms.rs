//! Splits text into the terms that searches compare.
//!
//! The search indexes hold these terms: after a change to them, raise `FORMAT` in `store/src/search`
//! and in `vault/src/index`.

use std::sync::LazyLock;

use hanconv::RawDictionary;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

/// OpenCC's tables of characters, taken as constants so that its far larger ones are not linked.
const SIMPLIFIED: &str = RawDictionary::TSCharacters.text();
const REGIONAL: [&str; 2] = [RawDictionary::TWVariants.text(), RawDictionary::HKVariants.text()];

/// Words in lower case; for scripts without spaces, each pair of neighbouring characters, or a lone one.
pub fn of(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for run in runs(&fold(text)) {
        match pairs(run).next() {
            Some(_) => terms.extend(pairs(run).map(str::to_owned)),
            None => terms.push(run.to_owned()),
        }
    }
    terms
}

/// Makes letter case, width, accents and the forms of a Chinese character alike. It is not for showing.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let plain = DecomposingNormalizerBorrowed::new_nfkd()
        .normalize_iter(text.chars())
        .flat_map(char::to_lowercase)
        .filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}' | '\u{ad}'));
    ComposingNormalizerBorrowed::new_nfc().normalize_iter(plain).map(usual_form).collect()
}

/// The words of folded text, and its stretches of a script without spaces.
pub fn runs(folded: &str) -> impl Iterator<Item = &str> {
    let mut rest = folded;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let unspaced = is_unspaced(rest.chars().next()?);
        let end = rest.find(|c: char| !c.is_alphanumeric() || is_unspaced(c) != unspaced);
        let (run, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        Some(run)
    })
}

/// Each pair of neighbouring characters, if the run is of a script without spaces.
pub fn pairs(run: &str) -> impl Iterator<Item = &str> {
    let run = if run.starts_with(is_unspaced) { run } else { "" };
    let ends = run.char_indices().skip(1).map(|(at, c)| at + c.len_utf8());
    run.char_indices().zip(ends).map(move |((start, _), end)| &run[start..end])
}

/// Chinese, Japanese, Thai, Lao, Burmese and Khmer; and Korean, whose particles join its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{3007}'
        | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

fn usual_form(c: char) -> char {
    /// Built at the first Chinese character.
    static FORMS: LazyLock<Vec<(char, char)>> = LazyLock::new(forms);
    match c {
        'ς' => 'σ',
        // A form may itself have a more usual one.
        '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' => {
            std::iter::successors(Some(c), |c| look_up(&FORMS, *c)).take(4).last().unwrap_or(c)
        }
        _ => c,
    }
}

/// Characters in order, each with a more usual form.
fn forms() -> Vec<(char, char)> {
    let other = |(from, mut forms): (char, std::str::Chars<'_>)| {
        Some((from, forms.find(|form| *form != from && !form.is_whitespace())?))
    };
    let mut forms: Vec<_> = rows(SIMPLIFIED).filter_map(other).collect();
    forms.sort_unstable();
    for (standard, regional) in REGIONAL.into_iter().flat_map(rows).filter_map(other) {
        let usual = look_up(&forms, standard).unwrap_or(standard);
        if let (true, Err(place)) = (usual != regional, forms.binary_search_by_key(&regional, |row| row.0)) {
            forms.insert(place, (regional, usual));
        }
    }
    forms
}

fn rows(table: &str) -> impl Iterator<Item = (char, std::str::Chars<'_>)> {
    table.lines().filter_map(|line| {
        let mut chars = line.chars();
        Some((chars.next().filter(|first| *first != '#')?, chars))
    })
}

fn look_up(forms: &[(char, char)], c: char) -> Option<char> {
    forms.binary_search_by_key(&c, |row| row.0).ok().map(|place| forms[place].1)
}
