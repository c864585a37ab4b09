//! Shortens text without ever splitting a character.

/// The longest start of `text` that fits in `max_bytes`.
pub fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The longest end of `text` that fits in `max_bytes`.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// `text` on one line of at most `max_chars`, with white space folded and `…` where it was cut.
pub fn preview(text: &str, max_chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let (mut line, mut chars) = (String::with_capacity(text.len().min(max_chars)), 0);
    for word in words {
        let space = if line.is_empty() { "" } else { " " };
        chars += space.len() + word.chars().count();
        if chars > max_chars {
            let kept = line.chars().chain(space.chars()).chain(word.chars());
            return kept.take(max_chars.saturating_sub(1)).chain(['…']).collect();
        }
        line.extend([space, word]);
    }
    line
}

/// A byte count as people write it, such as `269 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.0} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// In lower case, two digits a byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes a path as JSON text even where its name is not Unicode, which serde would refuse.
pub fn lossy_path<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// `text` on one line, escaped so that Markdown shows it as it is.
pub fn markdown_literal(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|~&#".contains(c).then_some('\\').into_iter().chain([c]);
    preview(text, 300).chars().flat_map(escape).collect()
}

/// A Markdown block of code that `text` cannot break out of.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// US dollars, with enough places that a small cost does not pass for none.
pub fn dollars(amount: f64) -> String {
    match amount {
        ..=0.0 => "$0".to_owned(),
        ..0.0001 => "<$0.0001".to_owned(),
        ..1.0 => format!("${amount:.4}"),
        _ => format!("${amount:.2}"),
    }
}
