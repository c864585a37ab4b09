//! OpenAI's two ways to ask for an answer. The tools run here, so the client's own are not offered.

pub mod chat;
pub mod content;
mod items;
pub mod responses;
mod threads;

use axum::response::Response;
use serde_json::{Map, Value};

use crate::reply::with_header;
use crate::routes::Route;
use crate::run::Run;
use crate::{Request, Result};
pub(crate) use threads::BOOK as THREADS;

pub const SESSION_ID: &str = "x-hermes-session-id";
pub const SESSION_KEY: &str = "x-hermes-session-key";

/// With the headers that every route that starts a run reads.
pub fn starting(route: Route) -> Route {
    route
        .header(
            "Idempotency-Key",
            "With the same key and body, the request is answered again and not run again",
        )
        .header("X-Hermes-Session-Id", "The session to continue or begin: its id, or a name of your choice")
        .header("X-Hermes-Session-Key", "Tells apart the users of one key. It is sent back")
}

/// The headers of the answer to a request that starts a run.
pub struct Echo {
    session_key: Option<String>,
    ignored: String,
}

impl Echo {
    /// `unread` are the fields of the body that have no effect.
    pub fn new(request: &Request, unread: &Map<String, Value>) -> Result<Self> {
        let is_name =
            |name: &str| name.len() < 50 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let ignored = unread.iter().filter(|(name, value)| is_name(name) && !value.is_null());
        let ignored = ignored.map(|(name, _)| name.as_str()).take(30).collect::<Vec<_>>().join(", ");
        Ok(Self { session_key: request.header(SESSION_KEY)?.map(str::to_owned), ignored })
    }

    /// For a request that starts no run.
    pub fn name_ignored(&self, response: Response) -> Response {
        if self.ignored.is_empty() {
            response
        } else {
            with_header(response, "x-talaria-ignored", &self.ignored)
        }
    }

    pub fn add_to(&self, response: Response, run: &Run) -> Response {
        let key = self.session_key.as_deref().unwrap_or_default();
        let headers = [
            (SESSION_ID, &*run.about.session_name),
            (SESSION_KEY, key),
            ("x-talaria-ignored", &self.ignored),
        ];
        let given = headers.into_iter().filter(|(_, value)| !value.is_empty());
        given.fold(response, |response, (name, value)| with_header(response, name, value))
    }
}
