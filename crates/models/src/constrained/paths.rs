//! Finds the file names in a request, because a small model miscopies them.
//!
//! A wrong guess costs one step: the names bind only the first call of a turn.

/// More than this is a pasted listing or log, not a request about a file.
const MOST: usize = 8;

/// The quoted phrases and the words of `text` that look like paths, each once.
pub fn named(text: &str) -> Vec<String> {
    let quoted = ['"', '`', '\''].into_iter().flat_map(|quote| quoted(text, quote));
    let words =
        text.split(|c: char| c.is_whitespace() || "\"`“”‘’,;()<>，。？！：、「」".contains(c)).map(|word| {
            let word =
                word.trim_start_matches(['\'', '@', '*']).trim_end_matches(['\'', '*', '.', ':', '?', '!']);
            word.strip_suffix("'s").unwrap_or(word)
        });
    let mut paths: Vec<String> = Vec::new();
    for path in quoted.chain(words).filter(|word| is_path(word)) {
        let is_piece = |known: &String| known.split(' ').any(|piece| piece == path) || known == path;
        if !paths.iter().any(is_piece) {
            paths.push(path.to_owned());
        }
        if paths.len() > MOST {
            return Vec::new();
        }
    }
    paths
}

/// Phrases between two `quote`s, the first of which starts a word, unlike an apostrophe.
fn quoted(text: &str, quote: char) -> impl Iterator<Item = &str> {
    let openings = text.match_indices(quote).map(|(at, _)| text.split_at(at));
    openings
        .filter(|(before, _)| before.chars().next_back().is_none_or(char::is_whitespace))
        .filter_map(move |(_, rest)| Some(rest[1..].split_once(quote)?.0))
        .filter(|phrase| phrase.len() <= 255 && !phrase.contains('\n'))
}

fn is_path(word: &str) -> bool {
    let has_extension = word.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.chars().all(char::is_alphanumeric)
    });
    let is_nested = word.contains('/') && !word.ends_with('/') && word.contains(char::is_alphabetic);
    let is_prose = ["e.g", "i.e", "a.m", "p.m", "and/or"].contains(&word);
    (has_extension || is_nested) && !is_prose && !word.contains("://")
}
