//! `/api/sessions`: the stored sessions that a key can reach, in Hermes' shapes.

mod chat;
mod create;
mod view;

use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{
    Event, JournalError, Ledger, Record, RowWrite, Seq, SessionFilter, SessionInfo, text,
};

use crate::jobs::cleared;
use crate::routes::Route;
use crate::{ApiError, DOOR, Request, Result, checked_name, now_ms, reply};
use view::{Label, MessageObject, SessionObject};

const MAX_PAGE: u32 = 200;

/// What the journal's own trait does not offer.
pub trait Shelf: Send + Sync {
    /// Without the turns that were undone, but with every setup and every mark of outside text.
    fn standing(&self, session: &str) -> Result<Vec<Record>, JournalError>;

    /// The events of its entries after that one, as opening the session would show them.
    fn events(&self, session: &str, after: Seq) -> Result<Vec<Event>, JournalError>;

    fn remove_title(&self, session: &str) -> Result<(), JournalError>;

    /// With its snapshots and saved output. It fails while the session is open.
    fn delete(&self, session: &str) -> Result<(), String>;

    fn ledger(&self) -> &dyn Ledger;
}

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::new("GET /api/sessions", "sessions", "The key's sessions, the last used first", list)
            .query::<u32>("limit", "50 when unset, and at most 200")
            .query::<u32>("offset", "How many to skip")
            .query::<String>("source", "Only those of this front door, such as `cli` or `api_server`")
            .query::<bool>("include_children", "Also the sessions of subagents and reviews")
            .gives::<SessionList>(200),
        Route::new("GET /api/sessions/{session_id}", "session", "One session", get).gives::<One>(200),
        Route::new("PATCH /api/sessions/{session_id}", "session_update", "Title or label a session", patch)
            .takes::<SessionChange>()
            .gives::<One>(200),
        Route::new("DELETE /api/sessions/{session_id}", "session_delete", "Erase a session", delete)
            .gives::<SessionDeleted>(200),
        Route::new(
            "GET /api/sessions/{session_id}/messages",
            "session_messages",
            "All that was said",
            messages,
        )
        .gives::<MessageList>(200),
    ];
    routes.extend(create::routes().into_iter().chain(chat::routes()));
    routes
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SessionReply")]
struct One {
    object: &'static str,
    session: SessionObject,
}

#[derive(Serialize, JsonSchema)]
struct SessionList {
    object: &'static str,
    data: Vec<SessionObject>,
    limit: u32,
    offset: u32,
    has_more: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SessionChange {
    /// Null or empty takes the title away.
    #[serde(default, deserialize_with = "cleared")]
    title: Option<String>,
    /// A label for your own use, which also sets `ended_at`. The session can still go on.
    end_reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct SessionDeleted<'a> {
    object: &'static str,
    id: &'a str,
    deleted: bool,
}

#[derive(Serialize, JsonSchema)]
struct MessageList<'a> {
    object: &'static str,
    session_id: &'a str,
    data: Vec<MessageObject>,
}

async fn list(request: Request) -> Result<Response> {
    let Request { api, caller, .. } = &request;
    let limit = request.number("limit")?.unwrap_or(50).min(MAX_PAGE);
    let offset: u32 = request.number("offset")?.unwrap_or(0);
    let (source, with_children) = (request.query("source"), request.flag("include_children")?);
    let source = source.filter(|source| !source.is_empty());
    let is_wanted = |session: &SessionInfo| {
        let door = session.source.split(':').next().unwrap_or_default();
        let is_shown = with_children == Some(true) || !["subagent", "review"].contains(&door);
        caller.may_reach(session)
            && source.as_ref().map_or(is_shown, |it| it == door || *it == session.source)
    };
    let only_own = !caller.key.is_full() || source.as_deref() == Some(DOOR);
    let needed = offset.saturating_add(limit + 1);
    let (source, workspace) = (if only_own { Some(caller.source()) } else { source.clone() }, None);
    let mut filter = SessionFilter { source, workspace, limit: Some(needed) };
    let found = loop {
        let mut found = api.ground.journal.list(&filter)?;
        let is_all = filter.limit.is_none_or(|limit| found.len() < limit as usize);
        found.retain(is_wanted);
        if is_all || found.len() >= needed as usize {
            break found;
        }
        filter.limit = filter.limit.and_then(|limit| limit.checked_mul(8));
    };
    let mut data = Vec::new();
    for session in found.iter().skip(offset as usize).take(limit as usize) {
        data.push(SessionObject::read(api, session)?);
        // Each is read whole, and turns are waiting for this thread.
        tokio::task::yield_now().await;
    }
    let has_more = found.len() >= needed as usize;
    Ok(reply::json(200, &SessionList { object: "list", data, limit, offset, has_more }))
}

/// The session as it now is.
fn one(status: u16, request: &Request, id: &str) -> Result<Response> {
    let session = SessionObject::read(&request.api, &request.caller.session(&request.api, id)?)?;
    Ok(reply::json(status, &One { object: "hermes.session", session }))
}

async fn get(request: Request) -> Result<Response> {
    one(200, &request, &request.id)
}

async fn patch(request: Request) -> Result<Response> {
    let (api, session) = (&request.api, request.caller.session(&request.api, &request.id)?);
    let SessionChange { title, end_reason } = request.json()?;
    let end_reason = checked_name("end_reason", end_reason.as_deref().unwrap_or_default())?;
    match title {
        Some(title) if title.trim().is_empty() => api.ground.shelf.remove_title(&session.id)?,
        Some(title) => rename(&request, &session.id, &title)?,
        None => {}
    }
    if let Some(reason) = end_reason {
        let ended = Some((now_ms(), reason.to_owned()));
        Label { ended, ..Label::read(api, &session)? }.write(api, &session)?;
    }
    api.ground.journal.sync().await?;
    one(200, &request, &session.id)
}

fn rename(Request { api, .. }: &Request, session: &str, title: &str) -> Result<()> {
    let title = (api.served().hide)(text::head(title, 4000));
    api.ground.journal.rename(session, &title).map_err(|error| ApiError::new(400, "invalid_title", error.0))
}

async fn delete(request: Request) -> Result<Response> {
    let (api, session) = (&request.api, request.caller.session(&request.api, &request.id)?);
    if api.runs.is_busy(&session.id) {
        return Err(ApiError::new(
            409,
            "session_busy",
            "a turn of this session is under way; stop it, or wait",
        ));
    }
    api.runs.released(&session.id).await;
    api.ground.shelf.delete(&session.id).map_err(|cause| ApiError::new(409, "session_unavailable", cause))?;
    api.ground.rows.write(&[RowWrite::Delete(view::BOOK, &session.id)])?;
    Ok(reply::json(200, &SessionDeleted { object: "hermes.session.deleted", id: &request.id, deleted: true }))
}

async fn messages(request: Request) -> Result<Response> {
    let session = request.caller.session(&request.api, &request.id)?;
    let data = view::messages(&request.id, request.api.ground.shelf.standing(&session.id)?);
    Ok(reply::json(200, &MessageList { object: "list", session_id: &request.id, data }))
}
