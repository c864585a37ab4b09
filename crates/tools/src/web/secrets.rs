//! `${NAME}` in a request: filled in on the way out, and put back in whatever is echoed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use talaria_protocol::{ToolCx, ToolError};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The secrets that one request names, with their values.
pub(super) struct Secrets(Vec<(String, String)>);

/// The names that `text` refers to.
pub(super) fn named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|after| leading_name(after).map(|(name, _)| name))
}

/// Splits `NAME}rest`.
fn leading_name(text: &str) -> Option<(&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    text.split_once('}').filter(|(name, _)| is_name(name))
}

impl Secrets {
    pub fn take(names: &[String], cx: &ToolCx) -> Result<Self, ToolError> {
        let take = |name: &String| {
            let given = cx.bounds.secrets.iter().find(|(given, value)| given == name && !value.is_empty());
            given.cloned().ok_or_else(|| {
                ToolError::new(format!(
                    "the secret {name} has no value; the user can list it under `secrets` in the config"
                ))
            })
        };
        names.iter().map(take).collect::<Result<_, _>>().map(Self)
    }

    pub fn fill_header(&self, text: &str) -> String {
        self.fill(text, str::to_owned)
    }

    pub fn fill_query(&self, text: &str) -> String {
        self.fill(text, in_query)
    }

    /// One pass, so a `${NAME}` inside a value stays as it is.
    fn fill(&self, text: &str, encode: fn(&str) -> String) -> String {
        let mut parts = text.split("${");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |filled, part| {
            let known = leading_name(part).and_then(|(name, rest)| {
                self.0.iter().find(|(known, _)| known == name).map(|(_, value)| encode(value) + rest)
            });
            filled + &known.unwrap_or_else(|| format!("${{{part}"))
        })
    }

    /// The gate masks results too, but it sees them only once they are cut, and knows no encoded form.
    pub fn hide(&self, text: &str) -> String {
        let mut forms: Vec<(String, &str)> = Vec::new();
        for (name, value) in &self.0 {
            let in_json = value.replace('\\', "\\\\").replace('"', "\\\"");
            let written = [value.clone(), in_query(value), in_json.replace('/', "\\/"), in_json];
            forms.extend(written.map(|form| (form, name.as_str())));
        }
        forms.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then_with(|| a.cmp(b)));
        forms.dedup();
        forms.iter().fold(text.to_owned(), |text, (form, name)| text.replace(form, &format!("${{{name}}}")))
    }
}

fn in_query(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}
