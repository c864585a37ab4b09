//! Stores a new session: an empty one, or a copy of another. Either is the caller's own, with the caller's rights.

use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use talaria_protocol::{Entry, MAX_INPUT_BYTES, Origin, Record, Role, SessionInfo, Setup, copied, text};

use super::view::Label;
use super::{One, one, rename};
use crate::openai::Echo;
use crate::routes::Route;
use crate::run::Place;
use crate::{ApiError, Request, Result, checked_name, now_ms};

pub fn routes() -> [Route; 2] {
    [
        Route::new("POST /api/sessions", "session_create", "Begin a session", create)
            .takes::<NewSession>()
            .gives::<One>(201),
        Route::new(
            "POST /api/sessions/{session_id}/fork",
            "session_fork",
            "Copy the turns that have ended",
            fork,
        )
        .takes::<Naming>()
        .gives::<One>(201),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewSession {
    /// A name of `api_server.model_routes`. Any other means the configured model.
    model: Option<String>,
    /// Is added to the agent's own.
    system_prompt: Option<String>,
    #[serde(flatten)]
    naming: Naming,
}

/// Other fields have no effect, and the header `X-Talaria-Ignored` names them.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "SessionNaming")]
struct Naming {
    /// Of your choice, among this key's sessions.
    id: Option<String>,
    /// The same as `id`.
    session_id: Option<String>,
    title: Option<String>,
    #[serde(flatten)]
    unread: Map<String, Value>,
}

async fn create(request: Request) -> Result<Response> {
    let NewSession { model, system_prompt, naming } = request.json()?;
    if system_prompt.as_ref().is_some_and(|prompt| prompt.len() > MAX_INPUT_BYTES) {
        let message = format!("`system_prompt` may have {}", text::size(MAX_INPUT_BYTES as u64));
        return Err(ApiError::new(413, "message_too_long", message));
    }
    let served = request.api.served();
    let door = request.caller.door(&served, None)?;
    let model = checked_name("model", model.as_deref().unwrap_or_default())?;
    let model = model.map_or_else(|| request.api.model_name(), str::to_owned);
    let prompt = system_prompt.filter(|it| !it.trim().is_empty()).map(|it| (served.hide)(&it));
    // Its prefix is built at the first message.
    let setup = Setup {
        model: served.settings.model(&model),
        toolsets: door.toolsets,
        permissions: door.permissions,
        role: Role { prompt, ..Role::default() },
        ..Setup::default()
    };
    let origin = Origin { source: Some("agent".to_owned()), ..door.origin };
    let records = [Record { seq: 1, at_ms: now_ms(), origin, entry: Entry::Setup(setup) }];
    let label = Label { model: Some(model), ..Label::default() };
    store(&request, naming, label, (String::new(), door.workspace), &records).await
}

async fn fork(request: Request) -> Result<Response> {
    let (api, parent) = (&request.api, request.caller.session(&request.api, &request.id)?);
    let Label { name, model, .. } = Label::read(api, &parent)?;
    let label = Label { model, parent: name.or(Some(parent.id.clone())), ..Label::default() };
    let records = copied(api.ground.shelf.standing(&parent.id)?);
    store(&request, request.json()?, label, (parent.preview, parent.workspace), &records).await
}

async fn store(
    request: &Request,
    Naming { id, session_id, title, unread }: Naming,
    label: Label,
    (preview, workspace): (String, std::path::PathBuf),
    records: &[Record],
) -> Result<Response> {
    let (Request { api, caller, .. }, echo) = (request, Echo::new(request, &unread)?);
    let name = checked_name("id", &id.or(session_id).unwrap_or_default())?.map(str::to_owned);
    let id = name.as_ref().map_or_else(|| Place::new(Vec::new()).id, |name| caller.id_for(name));
    if let Some(name) = &name {
        if name.contains('/') || [".", ".."].contains(&name.as_str()) {
            return Err(ApiError::new(400, "invalid_session_id", "`id` must fit between two `/` of a URL"));
        }
        if caller.session(api, name).is_ok() || api.runs.is_busy(&id) {
            return Err(ApiError::new(409, "session_exists", format!("there is a session `{name}` already")));
        }
    }
    let (source, at_ms) = (caller.source(), now_ms());
    let session = SessionInfo {
        id,
        title: None,
        preview,
        source,
        workspace,
        started_at_ms: at_ms,
        updated_at_ms: at_ms,
    };
    // By itself, so that a copy of old entries is listed as new.
    api.ground.journal.append(&session, &[])?;
    let filled =
        title.iter().filter(|it| !it.trim().is_empty()).try_for_each(|it| rename(request, &session.id, it));
    let filled = filled.and_then(|()| Ok(api.ground.journal.append(&session, records)?));
    if let Err(error) = filled.and_then(|()| Label { name, ..label }.write(api, &session)) {
        api.ground.shelf.delete(&session.id).map_err(ApiError::internal)?;
        return Err(error);
    }
    api.ground.journal.sync().await?;
    Ok(echo.name_ignored(one(201, request, &session.id)?))
}
