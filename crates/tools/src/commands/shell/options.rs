//! Reads a command's arguments the way `getopt` would, without knowing all of its options.

use super::word::Word;

/// Whether `name` is one of the space-separated `names`.
pub fn among(name: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|candidate| candidate == name)
}

/// Whether any of the `short` letters or `long` names is given, alone, in a cluster or abbreviated.
pub fn has(arguments: &[Word], short: &str, long: &str) -> bool {
    arguments.iter().map(|word| word.text.as_str()).take_while(|text| *text != "--").any(|text| {
        if let Some(given) = text.strip_prefix("--") {
            let given = given.split('=').next().unwrap_or(given);
            return !given.is_empty() && long.split_ascii_whitespace().any(|name| name.starts_with(given));
        }
        let letters = text.strip_prefix('-').unwrap_or_default();
        letters.chars().take_while(char::is_ascii_alphanumeric).any(|letter| short.contains(letter))
    })
}

/// The arguments that are not options. An option's separate value counts as one.
pub fn operands(arguments: &[Word]) -> impl Iterator<Item = &Word> {
    let mut ended = false;
    arguments.iter().filter(move |word| {
        let operand = ended || !word.text.starts_with('-');
        ended |= word.text == "--";
        operand
    })
}

/// Splits the leading options from the rest. Those in `short` and `long` take a value.
pub fn split<'a>(arguments: &'a [Word], short: &str, long: &str) -> (&'a [Word], &'a [Word]) {
    let mut next = 0;
    while let Some(option) = arguments.get(next).and_then(|word| word.text.strip_prefix('-')) {
        next += 1;
        let takes_next = match option.strip_prefix('-') {
            Some("") => break,
            Some(name) => among(name, long),
            None => option.find(|letter| short.contains(letter)).is_some_and(|at| at + 1 == option.len()),
        };
        next += usize::from(takes_next);
    }
    arguments.split_at(next.min(arguments.len()))
}
