//! Pairs devices by a short code, lists them, and takes their keys back.

pub mod codes;
mod feed;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::text;
use talaria_server::now_ms;

use super::logins::Kind;
use super::{Request, Route, refuse};

/// The oldest and the newest form of what the desktop app calls: `hello`, `me`, `logout`, `pair` and `feed`.
/// The app's own is `PROTOCOL` in `desktop/src/client.rs`.
pub const PROTOCOLS: [u32; 2] = [1, 1];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /devices", list),
        Route::new("POST /devices/code", offer),
        Route::open("POST /devices/pair", pair),
        Route::new("POST /devices/feed", feed::feed),
        Route::new("DELETE /devices/{id}", revoke),
    ]
}

async fn list(request: Request) -> Result<Value> {
    Ok(json!({ "devices": request.site.logins.list()?, "own": request.login.map(|login| login.id) }))
}

async fn offer(request: Request) -> Result<Value> {
    Ok(json!(codes::offer(request.site.logins.rows(), now_ms())?))
}

async fn pair(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        code: String,
        /// An app gives its computer's. A browser gives none.
        name: Option<String>,
    }
    let (Body { code, name }, logins) = (request.json()?, &request.site.logins);
    let cure = "that code is wrong, used or too old; `talaria devices pair` gives a new one";
    ensure!(codes::redeem(logins.rows(), &code, now_ms())?, refuse(401, cure));
    let (kind, name) = match name.map(|name| name.replace(char::is_control, " ")) {
        None => (Kind::Browser, super::account::browser_name(&request)),
        Some(name) if name.trim().is_empty() => (Kind::Device, request.peer.to_string()),
        Some(name) => (Kind::Device, name),
    };
    let (login, token) = logins.issue(kind, name.trim())?;
    // A device has no other way in, so its key must outlast a power cut.
    logins.rows().flush().await?;
    Ok(json!({ "id": login.id, "token": token }))
}

async fn revoke(request: Request) -> Result<Value> {
    let (id, logins) = (request.param("id"), &request.site.logins);
    if !logins.revoke(id)? {
        return Err(refuse(404, format!("there is no device `{}`; reload the page", text::preview(id, 40))));
    }
    logins.rows().flush().await?;
    Ok(json!({}))
}
