//! Finds the session of a client that names none and sends its whole history each time.
//!
//! A session is found only by all that was said in it, the agent's last answer included, so first messages never
//! match. Where two sessions have said the same, neither is found: nothing tells their clients apart, and each
//! may hold tool results of its own. A history that finds none begins a new session.

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Image, Row, RowWrite};

use super::SESSION_KEY;
use super::content::Dialogue;
use crate::run::{Outcome, Place, Said, Speaker};
use crate::{Api, Request, Result, digest, now_ms};

pub const BOOK: &str = "api-histories";

/// The digest of a history.
#[derive(Clone)]
pub struct Thread(String);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Known {
    /// `None` if several have had this history.
    session: Option<String>,
    left_at_ms: Option<i64>,
    outside: Option<String>,
}

impl Thread {
    /// Of all before the message, and of whatever tells one client from another.
    pub fn before(
        request: &Request,
        user: Option<&str>,
        model: Option<&str>,
        Dialogue { history, message }: &Dialogue,
    ) -> Result<Self> {
        // A session keeps its route, so a client that goes back to the usual model needs another.
        let route = model.filter(|name| request.api.served().settings.model_routes.contains_key(*name));
        let client = [Some(&*request.caller.key.id), request.header(SESSION_KEY)?, user, route];
        let parts = client.map(Option::unwrap_or_default).into_iter().chain(message.instructions.as_deref());
        let start = Self(digest(parts));
        Ok(history.iter().fold(start, |thread, Said { by, text, images }| thread.and(*by, text, images)))
    }

    pub fn and(&self, by: Speaker, text: &str, images: &[Image]) -> Self {
        let by = [by as u8];
        let said = [self.0.as_bytes(), &by, text.trim().as_bytes()];
        Self(digest(said.into_iter().chain(images.iter().map(|image| image.base64.as_bytes()))))
    }

    pub fn place(&self, api: &Api, history: Vec<Said>) -> Result<Place> {
        let known = if history.is_empty() { None } else { self.known(api)? };
        let Known { session, left_at_ms, outside } = known.unwrap_or_default();
        let own = session.and_then(|session| Place::unmoved(api, &session, left_at_ms));
        // To regenerate an answer must not shed the mark of outside text.
        Ok(own.unwrap_or_else(|| Place { outside, ..Place::new(history) }))
    }

    /// To lose this only costs the next request its session, so it is not flushed.
    pub fn remember(&self, api: &Api, session: &str, outcome: &Outcome) -> Result<()> {
        let Outcome { left_at_ms, outside, .. } = outcome.clone();
        let known = match self.known(api)? {
            None => Known { session: Some(session.to_owned()), left_at_ms, outside },
            Some(same) if same.session.as_deref() == Some(session) => return Ok(()),
            Some(other) => Known { outside: other.outside.or(outside), ..Known::default() },
        };
        let row = Row {
            key: self.0.clone(),
            group: String::new(),
            open: false,
            at_ms: now_ms(),
            value: json!(known),
        };
        Ok(api.ground.rows.write(&[RowWrite::Put(BOOK, &row)]).map(drop)?)
    }

    fn known(&self, api: &Api) -> Result<Option<Known>> {
        Ok(api
            .ground
            .rows
            .row(BOOK, &self.0)?
            .map(|row| serde_json::from_value(row.value).unwrap_or_default()))
    }
}
