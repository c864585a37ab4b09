//! Logging in and out, and what a client asks first.

use anyhow::Result;
use axum::http::header;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::WIRE_VERSION;

use super::logins::Kind;
use super::{Request, Route, refuse};

/// Each browser also names those that it descends from, so the order counts.
const BROWSERS: [(&str, &str); 4] =
    [("Edg", "Edge"), ("Firefox", "Firefox"), ("Chrome", "Chrome"), ("Safari", "Safari")];

pub fn routes() -> Vec<Route> {
    vec![
        Route::open("GET /hello", hello),
        Route::open("POST /login", log_in),
        Route::new("POST /logout", log_out),
        Route::new("GET /me", me),
    ]
}

async fn hello(_: Request) -> Result<Value> {
    Ok(json!({
        "product": "talaria", "version": env!("CARGO_PKG_VERSION"), "wire": WIRE_VERSION,
        "device_protocols": super::devices::PROTOCOLS,
    }))
}

async fn log_in(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        code: String,
    }
    let logins = &request.site.logins;
    if !logins.redeem(&request.json::<Body>()?.code)? {
        return Err(refuse(
            401,
            "that link has been used, or is too old; `talaria dashboard` gives a new one",
        ));
    }
    Ok(json!({ "token": logins.issue(Kind::Browser, &browser_name(&request))?.1 }))
}

pub(super) fn browser_name(request: &Request) -> String {
    let agent = request.parts.headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok());
    let browser = BROWSERS.iter().find(|(sign, _)| agent.is_some_and(|agent| agent.contains(sign)));
    format!("{} ({})", browser.map_or("Browser", |(_, name)| name), request.peer)
}

async fn log_out(request: Request) -> Result<Value> {
    request.login.iter().try_for_each(|login| request.site.logins.revoke(&login.id).map(drop))?;
    Ok(json!({}))
}

async fn me(request: Request) -> Result<Value> {
    Ok(json!({ "login": request.login, "profile": request.profile.home.profile }))
}
