//! Makes settings fit to show: to paste into a bug report, or to read with someone watching.

use serde_json::Value;

pub const HIDDEN: &str = "***";
/// How the name of a secret ends, in lower case.
const SECRET_ENDINGS: &[&str] = &[
    "key",
    "keys",
    "token",
    "secret",
    "password",
    "passwd",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "cookie",
    "headers",
    "sig",
    "signature",
    "account_json",
];

/// Puts back each `${NAME}` that `written` has, and hides the secrets that are written out.
pub fn hide(value: &mut Value, written: &Value, key: &[String]) {
    match value {
        Value::Object(fields) if !written.is_string() => fields
            .iter_mut()
            .for_each(|(name, value)| hide(value, &written[name], &super::key::below(key, name))),
        Value::Array(items) if !written.is_string() => {
            items.iter_mut().enumerate().for_each(|(at, item)| hide(item, &written[at], key))
        }
        _ => {
            if written.as_str().is_some_and(|text| text.contains("${")) {
                *value = written.clone();
            }
            match value {
                Value::String(text) if is_reference(text) => {}
                Value::String(_) | Value::Number(_) if is_secret(key) => *value = HIDDEN.into(),
                // The key itself, pasted where its variable's name belongs.
                Value::String(text) if key.ends_with(&["key_env".to_owned()]) && text.contains('-') => {
                    *value = HIDDEN.into()
                }
                Value::String(text) => *text = without_credentials(text),
                _ => {}
            }
        }
    }
}

fn is_secret(key: &[String]) -> bool {
    // That section says who gets a secret, and holds none.
    if key.first().is_some_and(|first| first == "secrets") {
        return false;
    }
    if let [section, _, names @ ..] = key
        && section == "mcp_servers"
    {
        let is_a_mode = |name: &str| name == "auth" || name == "oauth";
        return names.iter().any(|name| name == "env" || (names_a_secret(name) && !is_a_mode(name)));
    }
    // The name of a provider is the user's own, and says nothing about its settings.
    let names = if key.first().is_some_and(|first| first == "providers") { key.get(2..) } else { Some(key) };
    names.unwrap_or_default().iter().any(|name| names_a_secret(name))
}

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// `${NAME}` or `Bearer ${NAME}`, with no default and nothing else.
pub fn is_reference(text: &str) -> bool {
    let name = text.trim_start_matches("Bearer ").strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// An address without its user, password and secret parameters. Other text stays as it is.
pub fn without_credentials(text: &str) -> String {
    let (address, query) =
        text.split_once('?').map_or((text, None), |(address, query)| (address, Some(query)));
    let mut shown =
        match address.rsplit_once('@').and_then(|(user, host)| Some((user.split_once("://")?, host))) {
            Some(((scheme, user), host)) if user.contains(':') || !user.contains('/') => {
                format!("{scheme}://{HIDDEN}@{host}")
            }
            _ => address.to_owned(),
        };
    for (index, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
        shown.push(if index == 0 { '?' } else { '&' });
        match pair.split_once('=').filter(|(name, value)| names_a_secret(name) && !is_reference(value)) {
            Some((name, _)) => shown.push_str(&format!("{name}={HIDDEN}")),
            None => shown.push_str(pair),
        }
    }
    shown
}
