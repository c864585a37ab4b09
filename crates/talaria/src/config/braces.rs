//! Lets `${NAME}` stand unquoted inside `{…}` and `[…]`, where YAML would take its braces for syntax.

/// Private-use characters, which YAML reads as ordinary letters.
const OPEN: char = '\u{f8f0}';
const CLOSE: char = '\u{f8f1}';

/// `text` with the braces of each `${NAME}` out of YAML's sight.
pub fn hide(text: &str) -> String {
    let mut parts = text.split("${");
    let mut hidden = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        hidden.push_str(
            &match part.split_once('}').filter(|(name, _)| !name.contains(['\n', '{', '"', '\''])) {
                Some((name, rest)) => format!("${OPEN}{name}{CLOSE}{rest}"),
                None => format!("${{{part}"),
            },
        );
    }
    hidden
}

pub fn restore(text: &str) -> String {
    text.replace(OPEN, "{").replace(CLOSE, "}")
}

/// Parses YAML in which `${NAME}` may stand anywhere.
pub fn parse(text: &str) -> Result<serde_json::Value, Box<serde_saphyr::Error>> {
    let mut options = serde_saphyr::Options::default();
    // A snippet could show a key. Words such as `off` are settled later, by the setting's type.
    (options.with_snippet, options.strict_booleans, options.leading_zero_numbers_as_strings) =
        (false, true, true);
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    let mut value = serde_saphyr::from_str_with_options(&hide(text), options)?;
    restore_within(&mut value);
    Ok(value)
}

fn restore_within(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::String(text) => *text = restore(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(restore_within),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(restore_within),
        _ => {}
    }
}
