//! The search services, a row each, and the owner's choice among them.

use serde_json::{Value, json};
use talaria_net::header::{self, HeaderMap, HeaderName, HeaderValue};
use talaria_net::{Method, Url};
use talaria_protocol::text;

use crate::web::Settings;
use crate::web::fetch::Request;

pub(super) struct Row {
    /// What `web.backend` may call it, Hermes' name first.
    ids: &'static [&'static str],
    name: &'static str,
    key_variable: Option<&'static str>,
    /// The key's header, and what goes before the key.
    key_header: (&'static str, &'static str),
    url_variable: &'static str,
    usual_url: Option<&'static str>,
    path: &'static str,
    question: fn(&str, usize) -> Question,
    /// Where a response has its list of results, as JSON pointers; the first that is a list counts.
    pub lists: &'static [&'static str],
    /// A field that a response with no such list has if it only found nothing.
    pub sign_of_none: &'static str,
    /// A result's field that describes it.
    pub excerpt: &'static str,
    /// Whether its titles and excerpts are HTML.
    pub marks_up: bool,
}

enum Question {
    Query(Vec<(&'static str, String)>),
    Body(Value),
}

const BEARER: (&str, &str) = ("authorization", "Bearer ");

const FIRECRAWL: Row = Row {
    ids: &["firecrawl"],
    name: "Firecrawl",
    key_variable: Some("FIRECRAWL_API_KEY"),
    key_header: BEARER,
    url_variable: "FIRECRAWL_API_URL",
    usual_url: Some("https://api.firecrawl.dev"),
    path: "/v2/search",
    question: |query, limit| Question::Body(json!({ "query": query, "limit": limit })),
    lists: &["/data/web", "/data"],
    sign_of_none: "data",
    excerpt: "description",
    marks_up: false,
};

const TAVILY: Row = Row {
    ids: &["tavily"],
    name: "Tavily",
    key_variable: Some("TAVILY_API_KEY"),
    key_header: BEARER,
    url_variable: "TAVILY_BASE_URL",
    usual_url: Some("https://api.tavily.com"),
    path: "/search",
    question: |query, limit| Question::Body(json!({ "query": query, "max_results": limit })),
    lists: &["/results"],
    sign_of_none: "results",
    excerpt: "content",
    marks_up: false,
};

const EXA: Row = Row {
    ids: &["exa"],
    name: "Exa",
    key_variable: Some("EXA_API_KEY"),
    key_header: ("x-api-key", ""),
    url_variable: "EXA_BASE_URL",
    usual_url: Some("https://api.exa.ai"),
    path: "/search",
    question: |query, limit| {
        Question::Body(json!({ "query": query, "numResults": limit, "contents": { "highlights": true } }))
    },
    lists: &["/results"],
    sign_of_none: "results",
    excerpt: "highlights",
    marks_up: false,
};

const SEARXNG: Row = Row {
    ids: &["searxng", "searx"],
    name: "SearXNG",
    key_variable: None,
    key_header: BEARER,
    url_variable: "SEARXNG_URL",
    usual_url: None,
    path: "/search",
    question: |query, _| Question::Query(vec![("q", query.to_owned()), ("format", "json".to_owned())]),
    lists: &["/results"],
    sign_of_none: "results",
    excerpt: "content",
    marks_up: false,
};

const BRAVE: Row = Row {
    ids: &["brave-free", "brave"],
    name: "Brave",
    key_variable: Some("BRAVE_SEARCH_API_KEY"),
    key_header: ("x-subscription-token", ""),
    url_variable: "BRAVE_SEARCH_BASE_URL",
    usual_url: Some("https://api.search.brave.com"),
    path: "/res/v1/web/search",
    question: |query, limit| Question::Query(vec![("q", query.to_owned()), ("count", limit.to_string())]),
    lists: &["/web/results"],
    sign_of_none: "query",
    excerpt: "description",
    marks_up: true,
};

/// The first that is set up is used, if the config names none.
const ROWS: [&Row; 5] = [&FIRECRAWL, &TAVILY, &EXA, &SEARXNG, &BRAVE];

/// A search service that can be asked.
#[derive(Clone)]
pub struct Service {
    pub(super) row: &'static Row,
    endpoint: Url,
    headers: HeaderMap,
    key: Option<String>,
    /// Whether the owner named it or set it up.
    pub(super) is_chosen: bool,
}

impl Service {
    /// `None` if search is off. `keyless` says whether Tavily may be used although nobody chose it.
    pub fn choose(
        settings: &Settings,
        variable: &dyn Fn(&str) -> Option<String>,
        keyless: bool,
    ) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let key = |row: &Row| row.key_variable.and_then(variable);
        // These two can be hosted by the owner, with no key.
        let is_own = |row: &Row| {
            [SEARXNG.name, FIRECRAWL.name].contains(&row.name) && variable(row.url_variable).is_some()
        };
        let is_set_up = |row: &Row| key(row).is_some() || is_own(row);
        let named = [("web.search_backend", &settings.search_backend), ("web.backend", &settings.backend)]
            .into_iter()
            .filter_map(|(setting, name)| Some((setting, name.as_deref()?.trim().to_lowercase())))
            .find(|(_, name)| !["", "auto"].contains(&name.as_str()));
        let is_chosen = named.is_some() || ROWS.into_iter().any(is_set_up);
        let row = match named {
            Some((_, name)) if ["none", "off", "false"].contains(&name.as_str()) => return Ok(None),
            Some((setting, name)) => {
                let row = ROWS.into_iter().find(|row| row.ids.contains(&name.as_str())).ok_or_else(|| {
                    let (name, known) = (text::preview(&name, 40), ROWS.map(|row| row.ids[0]).join(", "));
                    format!(
                        "`{setting}` is `{name}`, which Talaria does not have; use one of {known} or none"
                    )
                })?;
                if !is_set_up(row) && row.name != TAVILY.name {
                    let lacking = row.key_variable.unwrap_or(row.url_variable);
                    return Err(format!(
                        "`{setting}` is `{name}`, which needs {lacking}; run `talaria config set {lacking} VALUE`"
                    ));
                }
                row
            }
            None => match ROWS.into_iter().find(|row| is_set_up(row)) {
                Some(row) => row,
                None if keyless => &TAVILY,
                None => return Ok(None),
            },
        };
        Self::new(row, variable(row.url_variable), key(row))
            .map(|service| Some(Self { is_chosen, ..service }))
    }

    fn new(row: &'static Row, base: Option<String>, key: Option<String>) -> Result<Self, String> {
        let base = Url::parse(base.as_deref().or(row.usual_url).unwrap_or_default());
        let mut endpoint =
            base.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                format!("{} is not an address; write it whole, as in http://localhost:8080", row.url_variable)
            })?;
        // People also give the endpoint itself, or stop part of the way along its path.
        let given = endpoint.path().trim_end_matches('/');
        let ends = row.path.match_indices('/').map(|(at, _)| at).chain([row.path.len()]);
        let root = ends.rev().find_map(|end| given.strip_suffix(&row.path[..end])).unwrap_or(given);
        let path = format!("{root}{}", row.path);
        endpoint.set_path(&path);

        let mut headers =
            HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &key {
            let (name, prefix) = row.key_header;
            let mut value = HeaderValue::from_str(&format!("{prefix}{key}")).map_err(|_| {
                format!(
                    "{} holds characters that no key has; set it again",
                    row.key_variable.unwrap_or_default()
                )
            })?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        } else if row.name == TAVILY.name {
            headers
                .insert(HeaderName::from_static("x-tavily-access-mode"), HeaderValue::from_static("keyless"));
        }
        Ok(Self { row, endpoint, headers, key, is_chosen: true })
    }

    pub fn name(&self) -> &'static str {
        self.row.name
    }

    /// Whether it is Tavily's free allowance for those who have no account.
    pub fn is_keyless(&self) -> bool {
        self.row.name == TAVILY.name && self.key.is_none()
    }

    pub(super) fn request(&self, query: &str, limit: usize) -> Request {
        let (mut url, mut headers) = (self.endpoint.clone(), self.headers.clone());
        let (method, body) = match (self.row.question)(query, limit) {
            Question::Query(pairs) => {
                url.query_pairs_mut().extend_pairs(pairs);
                (Method::GET, None)
            }
            Question::Body(body) => {
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                (Method::POST, Some(body.to_string()))
            }
        };
        Request { method, url, headers, body, confidential: true, repeatable: true }
    }

    /// What the user can do about a response of this status that holds no results.
    pub(super) fn cure(&self, status: u16) -> String {
        match (status, self.row.key_variable) {
            (401..=403 | 429 | 432 | 433, _) if self.is_keyless() => {
                "searches without a key are limited; the user can set TAVILY_API_KEY, or choose another `web.backend`"
                    .to_owned()
            }
            (403, None) => "the user can add `json` to `search.formats` in SearXNG's settings.yml".to_owned(),
            (429, None) => "the user can let this address past SearXNG's limiter".to_owned(),
            // Brave answers a wrong key with 422.
            (401 | 403 | 422, Some(key)) => format!("the user can check {key}"),
            (402 | 429 | 432 | 433, _) => "its rate or credit limit is reached; try later".to_owned(),
            (400, _) => "try a shorter or plainer query".to_owned(),
            (500.., _) => "try later".to_owned(),
            _ => format!("the user can check {}", self.row.url_variable),
        }
    }

    pub(super) fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key, "***"))
    }
}
