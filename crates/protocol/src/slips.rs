//! Finds what a Chinese keyboard, a web page or haste leaves in YAML.
//!
//! A parser blames these on a later line, or reads a whole section as one text and says nothing.

/// The first such line, counted from 1, with the cause and the cure. The inside of a value is never judged.
pub fn in_yaml(yaml: &str) -> Option<(usize, &'static str)> {
    // Lines from this column on continue a value.
    let mut value_column = usize::MAX;
    for (number, line) in (1..).zip(yaml.lines()) {
        let content = line.trim_start_matches([' ', '\t']);
        let column = line.len() - content.len();
        if content.is_empty() || content.starts_with('#') || column >= value_column {
            continue;
        }
        let item = content.strip_prefix("- ").map(str::trim_ascii_start);
        let entry = item.unwrap_or(content);
        if item.is_none()
            && let Some(slip) = in_line(content)
        {
            return Some((number, slip));
        }
        let value = entry.split_once(": ").map(|(_, value)| value.trim());
        if value.is_some_and(is_in_curly_quotes) {
            return Some((number, "the value is in curly quotes; use straight ones, or none"));
        }
        value_column = match value {
            Some(value) if value.is_empty() || value.starts_with('#') => usize::MAX,
            Some(_) => line.len() - entry.len() + 1,
            None if entry.trim_end().ends_with(':') || entry.starts_with("---") => usize::MAX,
            None if content.starts_with('-') => column + 1,
            None => column,
        };
    }
    None
}

/// Whether `value` is a key, name or address in quotes that would become part of it. Prose may have them.
pub fn is_in_curly_quotes(value: &str) -> bool {
    let inside = value.strip_prefix(['“', '‘']).and_then(|rest| rest.strip_suffix(['”', '’']));
    inside.is_some_and(|inside| inside.chars().all(|c| c.is_ascii_graphic()))
}

fn in_line(content: &str) -> Option<&'static str> {
    if content.starts_with("```") {
        return Some("this is Markdown's code fence; remove both of its lines");
    }
    if content.starts_with(char::is_whitespace) {
        return Some("the line is indented with no-break or full-width spaces; use plain ones");
    }
    let rest = content.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
    let mut after_key = rest.chars().filter(|_| rest.len() < content.len());
    match (after_key.next()?, after_key.next()) {
        ('：', _) => Some("use `: ` after a key, not a full-width colon"),
        (':', None | Some(' ' | '\t' | '\r' | '/')) => None,
        (':', Some(next)) if next.is_whitespace() => {
            Some("a no-break or full-width space follows the colon; use a plain one")
        }
        (':', Some(_)) => Some("a key needs a space after the colon"),
        _ => None,
    }
}
