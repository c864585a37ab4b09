//! Settings that can be given either as a variable or under `extra`. The variable wins.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::api::scalar;
use crate::adapter::Setup;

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
