//! A search as it is asked for, and as it is carried out once it has been checked.

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::Deserialize;
use talaria_protocol::{Order, Seq, Speaker, Trust, Within, text};

use super::{Seeker, dates};

const MAX_LIMIT: usize = 200;
const MAX_WINDOW: usize = 50;

/// Search the history of past sessions (conversations), in any language, to recall what was said or
/// done. With session_id and no query, read that session. With neither, list recent sessions; add
/// since or until to list the sessions, job runs and changed files of those dates.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// Key words. "A phrase", OR, NOT and prefix* work too
    pub query: Option<String>,
    /// How many results; by default 3 matches, or 20 of a listing
    pub limit: Option<usize>,
    /// By time instead of relevance
    pub sort: Option<Sort>,
    /// Only this session, by id or title
    pub session_id: Option<String>,
    /// With session_id: read around the message of this id
    pub around_message_id: Option<Seq>,
    /// Messages shown on each side; 0 shows one at length
    pub window: Option<usize>,
    /// Any of user, assistant and tool, with commas between
    pub role_filter: Option<String>,
    /// A date or time, such as 2026-03-01, yesterday, last week or 3 days ago
    pub since: Option<String>,
    /// The same; the day itself is included
    pub until: Option<String>,
    /// Only sessions that began at this front door, such as cli, cron or telegram
    pub source: Option<String>,
    /// Hermes has it. Only the present profile may be named.
    #[schemars(skip)]
    pub profile: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    Newest,
    Oldest,
}

pub(super) struct Plan {
    pub wanted: Wanted,
    /// What the seeker may see, narrowed by all that was asked but `session`.
    pub within: Within,
    pub session: Option<String>,
    pub limit: usize,
    pub window: usize,
}

pub(super) enum Wanted {
    Matches { query: String, order: Order },
    Page { around: Option<Seq> },
    Listing,
}

impl Request {
    pub(super) fn plan(&self, seeker: &Seeker, now: &ZonedDateTime) -> Result<Plan, String> {
        let order = match self.sort {
            None => Order::Best,
            Some(Sort::Newest) => Order::Newest,
            Some(Sort::Oldest) => Order::Oldest,
        };
        // Models fill in what they do not mean to use with zeros and empty text.
        let around = self.around_message_id.filter(|id| *id > 0);
        let (wanted, limit, window) = match (given(&self.query), given(&self.session_id), around) {
            (_, None, Some(_)) => return Err("a message's id needs its session's id as well".to_owned()),
            (_, Some(_), Some(_)) | (None, Some(_), None) => (Wanted::Page { around }, 1, 5),
            (Some(query), _, None) => (Wanted::Matches { query: query.to_owned(), order }, 3, 2),
            (None, None, None) => (Wanted::Listing, 20, 0),
        };
        let (limit, window) =
            (self.limit.filter(|limit| *limit > 0).unwrap_or(limit), self.window.unwrap_or(window));
        if limit > MAX_LIMIT || window > MAX_WINDOW {
            return Err(format!("the limit is at most {MAX_LIMIT}, and the window at most {MAX_WINDOW}"));
        }
        let since_ms =
            given(&self.since).map(|text| dates::period(text, now)).transpose()?.map(|span| span.start);
        let until_ms =
            given(&self.until).map(|text| dates::period(text, now)).transpose()?.map(|span| span.end);
        if since_ms.zip(until_ms).is_some_and(|(since, until)| since > until) {
            return Err("`since` is later than `until`; swap them".to_owned());
        }
        let audience = &seeker.audience;
        let within = Within {
            session: (audience.trust != Trust::Owner).then(|| audience.session.clone()),
            memory: audience.role.memory.clone(),
            source: given(&self.source).map(str::to_owned),
            speakers: speakers(given(&self.role_filter).unwrap_or_default())?,
            since_ms,
            until_ms,
            without: seeker.turn.map(|turn| (audience.session.clone(), turn)),
        };
        Ok(Plan { wanted, within, session: given(&self.session_id).map(str::to_owned), limit, window })
    }
}

pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn speakers(list: &str) -> Result<Vec<Speaker>, String> {
    let names = list.split(|c: char| !c.is_alphanumeric()).filter(|name| !name.is_empty());
    let speaker = |name: &str| match name.to_lowercase().as_str() {
        "user" => Ok(Speaker::User),
        "assistant" => Ok(Speaker::Assistant),
        "tool" => Ok(Speaker::Tool),
        _ => Err(format!("there is no role `{}`; use user, assistant or tool", text::preview(name, 40))),
    };
    names.map(speaker).collect()
}
