//! Reads an adapter's settings. Where one is given both as a variable and under `extra`, the variable wins.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;
use talaria_net::Url;

use super::api::{members, scalar};
use crate::adapter::Setup;
use crate::settings::{split, truth};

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

/// `extra.<key>` as a URL, or `usual`.
pub fn base_url(setup: &Setup<'_>, platform: &str, key: &str, usual: &str) -> Result<Url, String> {
    let text = match setup.extra.get(key) {
        None | Some(Value::Null) => usual,
        Some(given) => given.as_str().unwrap_or_default().trim(),
    };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        format!("`platforms.{platform}.extra.{key}` is not a web address; write it like {usual}")
    })
}

/// A token as it was pasted, if it can be one. `variable` is where it came from.
pub fn token(pasted: &str, variable: &str) -> Result<String, String> {
    let token = pasted.trim();
    match !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(token.to_owned()),
        false => Err(format!("{variable} holds a space or a character that no token has; copy it again")),
    }
}

/// A switch that is set by a variable or else by `extra.<key>`.
pub fn switch(setup: &Setup<'_>, variable: Option<&str>, key: &str, usual: bool) -> Result<bool, String> {
    let from_variable = variable.and_then(|name| Some((name, (setup.variable)(name)?)));
    let from_extra = || Some((key, scalar(setup.extra.get(key)?)?));
    let Some((name, value)) = from_variable.or_else(from_extra) else { return Ok(usual) };
    truth(&value).ok_or_else(|| format!("`{name}` is `{value}`; set it to true or false"))
}

/// `extra.pace_ms`, or the second that most platforms ask for.
pub fn pace(setup: &Setup<'_>, platform: &str) -> Result<Duration, String> {
    let given = setup.extra.get("pace_ms").and_then(scalar);
    let pace = given.map_or(Ok(1000), |text| text.trim().parse::<u16>());
    pace.map(|pace| Duration::from_millis(pace.into())).map_err(|_| {
        format!("`platforms.{platform}.extra.pace_ms` is not a number of milliseconds up to 65535; try 1000")
    })
}
