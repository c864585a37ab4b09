//! The routes that describe the server: its health, its model, and what a key can do.

use std::collections::BTreeMap;

use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::routes::{Handler, ROUTES, Route};
use crate::{ApiError, Request, Result, openapi, reply};

/// Hermes' clients know the server by this name.
const PLATFORM: &str = "hermes-agent";

pub fn routes() -> Vec<Route> {
    let alive = |line, name| {
        Route::with(
            line,
            name,
            "Whether the server is up",
            Handler::Open(|| reply::json(200, &Health::default())),
        )
    };
    vec![
        alive("GET /health", "health").gives::<Health>(200),
        alive("GET /v1/health", "health_v1").gives::<Health>(200),
        Route::new("GET /health/detailed", "health_detailed", "Whether it can take a turn", detailed)
            .gives::<Detailed>(200),
        Route::new("GET /v1/models", "models", "The names that `model` can be", models)
            .gives::<List<Model>>(200),
        Route::new("GET /v1/models/{model}", "model", "One of those", model).gives::<Model>(200),
        Route::new("GET /v1/capabilities", "capabilities", "What this key can do here", capabilities)
            .gives::<Capabilities>(200),
        Route::new("GET /v1/skills", "skills", "The skills that are switched on for the API", skills)
            .gives::<List<SkillInfo>>(200),
        Route::new("GET /v1/toolsets", "toolsets", "The toolsets, and which of them this key has", toolsets)
            .gives::<List<ToolsetInfo>>(200),
        Route::new("GET /openapi.json", "openapi", "This document", document)
            .gives::<Map<String, Value>>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    platform: &'static str,
    server: &'static str,
    version: &'static str,
}

impl Default for Health {
    fn default() -> Self {
        Self { status: "ok", platform: PLATFORM, server: "talaria", version: env!("CARGO_PKG_VERSION") }
    }
}

#[derive(Serialize, JsonSchema)]
struct Detailed {
    #[serde(flatten)]
    health: Health,
    gateway_state: &'static str,
    /// The API's turns that run or wait.
    active_agents: usize,
    gateway_busy: bool,
    pid: u32,
    /// Why the status is `degraded`.
    problem: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
struct List<T> {
    object: &'static str,
    data: Vec<T>,
}

#[derive(Serialize, JsonSchema)]
struct Model {
    id: String,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
    root: String,
    parent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SkillInfo {
    pub name: String,
    pub description: String,
    pub category: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ToolsetInfo {
    pub name: String,
    pub label: String,
    pub enabled: bool,
    /// Those that this key has or, if it has none of them, all.
    pub tools: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Capabilities {
    object: &'static str,
    platform: &'static str,
    model: String,
    auth: Value,
    runtime: Value,
    features: BTreeMap<&'static str, Value>,
    endpoints: BTreeMap<&'static str, Endpoint>,
}

#[derive(Serialize, JsonSchema)]
struct Endpoint {
    method: String,
    path: &'static str,
}

fn list<T: Serialize>(data: Vec<T>) -> Result<Response> {
    Ok(reply::json(200, &List { object: "list", data }))
}

async fn detailed(Request { api, .. }: Request) -> Result<Response> {
    let problem =
        api.ground.rows.revision().err().map(|error| error.0).or_else(|| (api.served().workspace)().err());
    let health = Health { status: if problem.is_some() { "degraded" } else { "ok" }, ..Health::default() };
    let (active_agents, pid) = (api.runs.count(), std::process::id());
    let gateway_busy = active_agents > 0;
    Ok(reply::json(
        200,
        &Detailed { health, gateway_state: "running", active_agents, gateway_busy, pid, problem },
    ))
}

fn all_models(Request { api, .. }: &Request) -> Vec<Model> {
    let (own, served, created) = (api.model_name(), api.served(), crate::now_ms() / 1000);
    let model = |id: &String, root: &String, parent| Model {
        id: id.clone(),
        object: "model",
        created,
        owned_by: "talaria",
        root: root.clone(),
        parent,
    };
    let routes = served.settings.model_routes.iter().filter(|(name, _)| **name != own);
    let routes =
        routes.map(|(name, route)| model(name, route.model.as_ref().unwrap_or(name), Some(own.clone())));
    [model(&own, &own, None)].into_iter().chain(routes).collect()
}

async fn models(request: Request) -> Result<Response> {
    list(all_models(&request))
}

async fn model(request: Request) -> Result<Response> {
    let found = all_models(&request).into_iter().find(|model| model.id == request.id);
    Ok(reply::json(200, &found.ok_or_else(|| ApiError::missing("model", &request.id))?))
}

async fn capabilities(Request { api, caller, .. }: Request) -> Result<Response> {
    let (key, is_full) = (&caller.key, caller.key.is_full());
    let usable = ROUTES.iter().filter(|route| is_full || !route.needs_full_key);
    let endpoints: BTreeMap<_, _> = usable
        .map(|route| (route.name, Endpoint { method: route.method.to_string(), path: route.path }))
        .collect();
    let has = |start: &str| endpoints.values().any(|endpoint| endpoint.path.starts_with(start));
    let by_route = [
        ("chat_completions chat_completions_streaming tool_progress_events", "/v1/chat/completions"),
        ("responses_api responses_streaming", "/v1/responses"),
        ("run_submission run_status run_events_sse run_events_resume run_stop idempotency_keys", "/v1/runs"),
        ("run_approval_response approval_events", "/v1/runs/{run_id}/approval"),
        ("session_resources session_chat session_chat_streaming session_fork", "/api/sessions"),
        ("jobs_admin", "/api/jobs"),
        ("skills_api", "/v1/skills"),
    ];
    let by_route =
        by_route.iter().flat_map(|(names, path)| names.split(' ').map(|name| (name, json!(has(path)))));
    let absent =
        ["admin_config_rw", "memory_write_api", "audio_api", "realtime_voice"].map(|it| (it, json!(false)));
    let others = [
        ("session_continuity_header", json!("X-Hermes-Session-Id")),
        ("session_key_header", json!("X-Hermes-Session-Key")),
        ("cors", json!(!api.served().settings.cors_origins.is_empty())),
    ];
    let capabilities = Capabilities {
        object: "hermes.api_server.capabilities",
        platform: PLATFORM,
        model: api.model_name(),
        auth: json!({ "type": "bearer", "required": true, "key": key.name, "permissions": key.permissions, "narrowed": !is_full }),
        runtime: json!({ "mode": "server_agent", "tool_execution": "server", "split_runtime": false }),
        features: by_route.chain(absent).chain(others).collect(),
        endpoints,
    };
    Ok(reply::json(200, &capabilities))
}

async fn skills(Request { api, .. }: Request) -> Result<Response> {
    list((api.served().list_skills)())
}

async fn toolsets(Request { api, caller, .. }: Request) -> Result<Response> {
    let served = api.served();
    list((served.list_toolsets)(&caller.door(&served, None)?))
}

async fn document(_: Request) -> Result<Response> {
    Ok(reply::json(200, &openapi::document()))
}
