//! `/v1/socket`: a WebSocket that carries `Op`s and `Event`s themselves.
//!
//! A session's link belongs to a [`line`], which outlasts its client. A turn therefore goes on while the
//! connection is down, and whoever comes back is told what they missed from the journal.

mod line;
mod picture;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::http::header;
use axum::response::Response;
use hyper::upgrade::OnUpgrade;
use talaria_protocol::{EventKind, Learning, Seq, SessionInfo, WIRE_VERSION};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::reply::with_header;
use crate::routes::Route;
use crate::{ApiError, Request, Result, reply};

/// The frame by which a client stops any turn and lets go of the session. The last events follow it.
pub const LEAVE: &str = r#"{"type":"leave"}"#;
/// The code that closes a connection because another has taken its session.
pub const TAKEN_OVER: u16 = 4001;
const MAX_LINES: usize = 200;

/// By session: the id of the key that holds it, and the way to its line.
type Held = HashMap<String, (String, mpsc::Sender<Comer>)>;

#[derive(Default)]
pub(crate) struct Lines(Mutex<Held>);

/// A client on its way in.
struct Comer {
    upgrade: OnUpgrade,
    after: Seq,
}

impl Lines {
    pub fn count(&self) -> usize {
        self.held().len()
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the journal can give it again. The newest such event's number is where to resume.
pub fn stands_for_an_entry(kind: &EventKind) -> bool {
    use EventKind::*;
    match kind {
        Input { .. }
        | Reply { .. }
        | ToolStarted { .. }
        | ToolFinished { .. }
        | Asked { .. }
        | Answered { .. } => true,
        Marked { .. } | Rewound | Undone { .. } | Redone { .. } | Ended { .. } => true,
        Hello { .. } | Session { .. } | Titled { .. } | Model { .. } | Busy | Idle | Restart | Step(_) => {
            false
        }
        TextDelta { .. } | ThinkingDelta { .. } | ToolOutput { .. } | Download { .. } | Unknown => false,
        Drafted { .. } | Learnt { .. } | Report { .. } | Notice { .. } => false,
    }
}

pub fn routes() -> Vec<Route> {
    let route = Route::new("GET /v1/socket", "socket", "A WebSocket of operations and events", open)
        .query::<u32>("version", "The version of their form that the client speaks")
        .query::<String>("session", "The id or title of the session to resume. A new one when unset")
        .query::<u64>("after", "Its stored events after this number are sent again. None when unset")
        .query::<bool>("ask", "Whether the client can answer questions. A narrowed key never can")
        .query::<bool>("carry_on", "With `false`, an unfinished turn waits and an open session is refused");
    vec![route.gives_other(101, "")]
}

async fn open(mut request: Request) -> Result<Response> {
    let accept = handshake(&request)?;
    let upgrade = request.parts.extensions.remove::<OnUpgrade>().ok_or_else(not_a_socket)?;
    let comer = Comer { upgrade, after: request.number("after")?.unwrap_or(Seq::MAX) };
    let (can_ask, carry_on) = (request.flag("ask")? == Some(true), request.flag("carry_on")? != Some(false));
    let (Request { api, caller, .. }, name) = (&request, request.query("session"));
    let stored = name.as_deref().map(|name| find(&request, name));
    // A session with no message yet is held, but not stored.
    let id = stored.iter().flatten().map(|session| &session.id).next().or(name.as_ref());
    let held = id.and_then(|id| api.lines.held().get(id).cloned()).filter(|(key, _)| *key == caller.key.id);
    if let Some((_, line)) = held {
        if !carry_on || line.try_send(comer).is_err() {
            return Err(ApiError::new(409, "session_busy", "the session is open elsewhere; close it there"));
        }
    } else {
        // Narrowed keys cannot shut the owner out.
        let most = if caller.key.is_full() { MAX_LINES } else { MAX_LINES / 2 };
        if api.lines.count() >= most {
            return Err(ApiError::too_many(format!("{most} sessions are open on WebSockets; close one"), 5));
        }
        let served = api.served();
        let mut door = caller.door(&served, stored.transpose()?)?;
        (door.can_ask, door.carry_on) = (can_ask && caller.key.is_full(), carry_on);
        door.learning = if door.can_ask { Learning::Now } else { Learning::Off };
        let link = served.sessions.clone().connect(door);
        let link = link.map_err(|error| ApiError::new(409, "session_unavailable", error.0))?;
        line::spawn(api.clone(), caller.clone(), link, comer);
    }
    let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &accept)];
    let mut response = reply::typed(101, "", Body::empty());
    response.headers_mut().remove(header::CONTENT_TYPE);
    Ok(headers.into_iter().fold(response, |response, (name, value)| with_header(response, name, value)))
}

fn find(Request { api, caller, .. }: &Request, name: &str) -> Result<SessionInfo> {
    let by_title = || api.ground.journal.find(name).ok().filter(|session| caller.may_reach(session));
    caller.session(api, name).or_else(|missing| by_title().ok_or(missing))
}

fn handshake(request: &Request) -> Result<String> {
    let is = |name, value: &str| {
        request.parts.headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
    };
    let key = request.parts.headers.get(header::SEC_WEBSOCKET_KEY);
    let key = key.filter(|_| is(header::UPGRADE, "websocket") && is(header::SEC_WEBSOCKET_VERSION, "13"));
    let key = key.ok_or_else(not_a_socket)?;
    if request.number("version")? != Some(WIRE_VERSION) {
        let message =
            format!("this server speaks `version={WIRE_VERSION}`; ask for that, or upgrade the older side");
        return Err(ApiError::new(400, "unsupported_version", message));
    }
    Ok(derive_accept_key(key.as_bytes()))
}

fn not_a_socket() -> ApiError {
    let message = "this route is a WebSocket; a proxy in between must pass on `Upgrade` and `Connection`";
    ApiError::new(426, "upgrade_required", message)
}
