//! Settings that can be given either as a variable or under `extra`. The variable wins.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use talaria_net::Url;

use super::api::{members, scalar};
use crate::adapter::Setup;
use crate::settings::split;

/// Trimmed, and never empty.
pub fn word(setup: &Setup<'_>, variable: &str, key: &str) -> Option<String> {
    exact(setup, variable, key).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// As it was given, for a password.
pub fn exact(setup: &Setup<'_>, variable: &str, key: &str) -> Option<String> {
    (setup.variable)(variable).or_else(|| scalar(setup.extra.get(key)?)).filter(|text| !text.is_empty())
}

pub fn number<N: FromStr + PartialOrd + Display>(
    setup: &Setup<'_>,
    variable: &str,
    key: &str,
    range: RangeInclusive<N>,
) -> Result<Option<N>, String> {
    let Some(text) = word(setup, variable, key) else { return Ok(None) };
    let name = if (setup.variable)(variable).is_some() { variable } else { key };
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.map(Some).ok_or_else(|| {
        format!("`{name}` is `{text}`; set it to a whole number from {} to {}", range.start(), range.end())
    })
}

/// The values of settings that are all needed, in order. `None` if not one is set.
pub fn credentials<const N: usize>(
    setup: &Setup<'_>,
    names: [(&str, &str); N],
) -> Result<Option<[String; N]>, String> {
    let values = names.map(|(variable, key)| word(setup, variable, key));
    let unset = names.iter().zip(&values).filter(|(_, value)| value.is_none());
    match &unset.map(|((variable, _), _)| *variable).collect::<Vec<_>>()[..] {
        [] => Ok(Some(values.map(Option::unwrap_or_default))),
        unset if unset.len() == N => Ok(None),
        unset => Err(format!("it also needs {}; run `talaria gateway setup`", unset.join(" and "))),
    }
}

/// A web address. Without a scheme, it is HTTPS.
pub fn url(setup: &Setup<'_>, variable: &str, key: &str) -> Result<Option<Url>, String> {
    let Some(text) = word(setup, variable, key) else { return Ok(None) };
    let url = Url::parse(&if text.contains("://") { text } else { format!("https://{text}") });
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"));
    url.map(Some).ok_or_else(|| format!("{variable} is not a web address; write it like https://example.org"))
}

/// A list in YAML, or items with commas or spaces between them.
pub fn list(setup: &Setup<'_>, variable: &str, key: &str) -> Vec<String> {
    let listed = || setup.extra.get(key).map_or(&[][..], members).iter().filter_map(scalar).collect();
    split(&word(setup, variable, key).map_or_else(listed, |written| vec![written]))
}
