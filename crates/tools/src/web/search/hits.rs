//! Reads a search service's response.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use talaria_net::Url;
use talaria_protocol::text;

use super::Service;
use crate::web::fetch::Fetched;

const TITLE_CHARS: usize = 200;
const EXCERPT_CHARS: usize = 600;
const MAX_URL: usize = 2000;
/// `&amp;` is last, so that nothing is unescaped twice.
const MARKUP: [(&str, &str); 9] = [
    ("<strong>", ""),
    ("</strong>", ""),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#x27;", "'"),
    ("&#39;", "'"),
    ("&nbsp;", " "),
    ("&amp;", "&"),
];

pub(super) struct Hit {
    pub title: String,
    pub url: Url,
    pub description: String,
}

pub(super) struct Found {
    pub hits: Vec<Hit>,
    /// The engines of a SearXNG that gave no answer, and why.
    pub silent_engines: Option<String>,
}

/// An error names the cause and the cure, and may hold the far side's words.
pub(super) fn read(service: &Service, fetched: &Fetched, limit: usize) -> Result<Found, String> {
    let (row, answer) = (service.row, serde_json::from_slice::<Value>(&fetched.body).unwrap_or_default());
    let list = row.lists.iter().find_map(|place| answer.pointer(place)?.as_array());
    let is_an_answer = list.is_some() || answer[row.sign_of_none].is_object();
    if !fetched.status.is_success() || !is_an_answer || answer["success"] == false {
        let places = ["/detail/error", "/error/detail", "/error/message", "/error", "/detail", "/message"];
        let said = match places.iter().find_map(|place| answer.pointer(place)?.as_str()) {
            Some(words) => format!(" ({})", text::preview(&service.without_key(words), 300)),
            None if fetched.status.is_success() => ", but not with search results".to_owned(),
            None => String::new(),
        };
        return Err(format!(
            "it answered {}{said}; {}",
            fetched.status_line(),
            service.cure(fetched.status.as_u16())
        ));
    }
    let plain = |value: &Value, most: usize| {
        let markup = MARKUP.iter().filter(|_| row.marks_up);
        text::preview(&markup.fold(words(value), |text, (mark, meant)| text.replace(mark, meant)), most)
    };
    let mut hits: Vec<Hit> = Vec::new();
    for result in list.into_iter().flatten() {
        let Some(mut url) = result["url"].as_str().and_then(|url| Url::parse(url).ok()) else { continue };
        url.set_fragment(None);
        let can_be_read = matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL;
        if can_be_read && hits.len() < limit && hits.iter().all(|hit| hit.url != url) {
            let title = plain(&result["title"], TITLE_CHARS);
            hits.push(Hit { title, url, description: plain(&result[row.excerpt], EXCERPT_CHARS) });
        }
    }
    let silent_engines = Some(text::preview(&words(&answer["unresponsive_engines"]), 300));
    match silent_engines.filter(|engines| !engines.is_empty()) {
        Some(engines) if hits.is_empty() => Err(format!("engines gave no answer ({engines}); try later")),
        silent_engines => Ok(Found { hits, silent_engines }),
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(" … "),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::Object(_) => String::new(),
    }
}

impl Hit {
    /// Whether the query spells out this address, which a service may then merely have echoed.
    pub fn echoes(&self, query: &str) -> bool {
        let plain =
            |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase().replace('+', " ");
        let address = self.url.as_str().split_once("://").map_or("", |(_, rest)| rest.trim_end_matches('/'));
        plain(query).contains(&plain(address))
    }
}
