//! Judges one call, and says "accepted" only once it is on the disk.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use talaria_protocol::Address;
use talaria_protocol::text::head;
use tokio::time::Instant;

use super::signature::{self, Signed};
use super::template::{self, Event};
use super::{Endpoint, PLATFORM, Route};
use crate::adapter::{Body, Fault, Filter, Inbound, Intake, Sender};
use crate::platforms::proof::fingerprint;

pub const RATE_WINDOW: Duration = Duration::from_secs(60);
const KEPT_IDS: usize = 500;
const KINDS: [&str; 2] = ["x-github-event", "x-gitlab-event"];
const IDS: [&str; 5] =
    ["x-github-delivery", "svix-id", "idempotency-key", "x-gitlab-event-uuid", "x-request-id"];

pub struct Call {
    pub route: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub type Answer = (StatusCode, Value);

pub struct Desk<'a> {
    endpoint: &'a Endpoint,
    intake: &'a dyn Intake,
    /// When each route's calls of the last minute were taken.
    taken: HashMap<String, VecDeque<Instant>>,
    /// The latest delivery ids, which know a retry that was signed anew. They are the cursor.
    ids: VecDeque<String>,
}

pub fn refusal(status: StatusCode, cause: &str) -> Answer {
    (status, json!({ "error": cause }))
}

impl<'a> Desk<'a> {
    pub fn open(endpoint: &'a Endpoint, intake: &'a dyn Intake) -> Result<Self, Fault> {
        let ids = intake.cursor()?.and_then(|ids| serde_json::from_value(ids).ok()).unwrap_or_default();
        Ok(Self { endpoint, intake, taken: HashMap::new(), ids })
    }

    pub async fn answer(&mut self, Call { route: name, headers, body }: Call) -> Result<Answer, Answer> {
        let route = self.route(&name)?;
        let signed = signature::verify(&headers, &body, &route.secret).ok_or_else(|| {
            refusal(StatusCode::UNAUTHORIZED, "the signature is missing, wrong or more than 5 minutes old")
        })?;
        let payload = template::payload(&body).ok_or_else(|| {
            refusal(StatusCode::BAD_REQUEST, "the body is neither JSON nor a form, in UTF-8")
        })?;
        let first = |names: &[&str]| {
            names.iter().filter_map(|name| headers.get(*name)?.to_str().ok()).find(|value| !value.is_empty())
        };
        let kind = first(&KINDS).or(payload["event_type"].as_str()).or(payload["type"].as_str());
        let event = Event { kind: head(kind.unwrap_or("unknown"), 100), payload: &payload };
        if !route.events.is_empty()
            && !route.events.iter().any(|wanted| wanted.eq_ignore_ascii_case(event.kind))
        {
            return Ok((StatusCode::OK, json!({ "status": "ignored", "event": event.kind })));
        }
        let id = first(&IDS);
        // Few schemes sign the delivery id, so a replay is known by what they do sign.
        let identity = match signed {
            Signed::Call(identity) | Signed::Body(identity) if !route.allow_repeats => identity,
            _ => id.map_or_else(|| format!("{:x}", fastrand::u128(..)), fingerprint),
        };
        let arrival = inbound(&name, &identity, &route, &event)?;
        let (status, word) = match self.take(&name, id, arrival).await? {
            false => (StatusCode::OK, "duplicate"),
            true if route.deliver_only => (StatusCode::OK, "queued"),
            true => (StatusCode::ACCEPTED, "accepted"),
        };
        let id = id.unwrap_or(&identity);
        Ok((status, json!({ "status": word, "route": name, "event": event.kind, "delivery_id": id })))
    }

    fn route(&self, name: &str) -> Result<Route, Answer> {
        let found = match self.endpoint.configured.get(name) {
            Some(route) => Some(route.clone()),
            None => self.endpoint.routes().map_err(|cause| unavailable(&cause))?.remove(name),
        };
        match found {
            Some(Ok(route)) if route.enabled => Ok(route),
            Some(_) => {
                Err(refusal(StatusCode::FORBIDDEN, "this route is closed; `talaria webhook list` says why"))
            }
            None => Err(refusal(StatusCode::NOT_FOUND, "there is no such route")),
        }
    }

    /// False for a repeat. Only new, signed calls count towards the rate, so nobody else can use it up.
    async fn take(&mut self, route: &str, id: Option<&str>, arrival: Inbound) -> Result<bool, Answer> {
        let id = id.map(|id| fingerprint(format!("{route} {id}")));
        if id.as_ref().is_some_and(|id| self.ids.contains(id)) {
            return Ok(false);
        }
        let taken = self.taken.entry(route.to_owned()).or_default();
        taken.retain(|at| at.elapsed() < RATE_WINDOW);
        if taken.len() >= self.endpoint.rate_limit {
            return Err(refusal(
                StatusCode::TOO_MANY_REQUESTS,
                "this route has had too many calls this minute",
            ));
        }
        let mut ids = self.ids.clone();
        ids.extend(id);
        ids.drain(..ids.len().saturating_sub(KEPT_IDS));
        let cursor = (ids != self.ids).then(|| json!(ids));
        let new =
            self.intake.accept(vec![arrival], cursor).await.map_err(|fault| unavailable(&fault.message))?;
        if new > 0 {
            self.ids = ids;
            taken.push_back(Instant::now());
        }
        Ok(new > 0)
    }
}

/// The cause is for the owner's log, and not for whoever calls.
fn unavailable(cause: &str) -> Answer {
    tracing::error!("a webhook's call was turned away: {cause}");
    refusal(StatusCode::SERVICE_UNAVAILABLE, "the call cannot be taken now; try again later")
}

fn inbound(name: &str, identity: &str, route: &Route, event: &Event<'_>) -> Result<Inbound, Answer> {
    // What a script prints decides the prompt and the place.
    let is_scripted = route.script.is_some();
    let place = if is_scripted { &[] } else { &route.place[..] };
    Ok(Inbound {
        ticket: None,
        key: format!("{name}:{identity}"),
        chat: Address { platform: PLATFORM.id.to_owned(), chat: name.to_owned(), thread: None },
        chat_name: None,
        parent: None,
        direct: false,
        sender: Sender { id: name.to_owned(), name: name.to_owned(), verified: true, roles: Vec::new() },
        body: Body::Hook {
            route: name.to_owned(),
            payload: event.payload.to_string(),
            prompt: (!route.jobs_only)
                .then(|| if is_scripted { String::new() } else { event.prompt(name, &route.prompt) }),
            skills: route.skills.clone(),
            deliver: event
                .target(&route.deliver, place)
                .map_err(|cause| refusal(StatusCode::BAD_REQUEST, &cause))?,
            deliver_only: route.deliver_only,
            filter: route.script.clone().map(|script| Filter {
                script,
                template: route.prompt.clone(),
                place: route.place.clone(),
                event: event.kind.to_owned(),
            }),
        },
    })
}
