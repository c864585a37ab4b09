//! The app's files. A release has them in the binary; a debug build reads them from the checkout.

use anyhow::Result;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Response;
use talaria_protocol::text;
use talaria_server::reply::{typed, with_header};

use super::refuse;

const TYPES: [(&str, &str); 4] = [
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".html", "text/html; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

#[derive(rust_embed::Embed)]
#[folder = "web/app"]
struct App;

/// They hold nothing of a home, so they need no login.
pub fn serve(parts: &Parts) -> Result<Response> {
    let name = match parts.uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let kind = TYPES.iter().find(|(ending, _)| name.ends_with(ending) && !name.contains(".."));
    let found = kind.filter(|_| parts.method.is_safe()).and_then(|(_, kind)| Some((*kind, App::get(name)?)));
    let (kind, file) = found.ok_or_else(|| refuse(404, "there is no such file; the dashboard is at /"))?;
    let tag = format!("\"{}\"", text::hex(&file.metadata.sha256_hash()[..12]));
    let is_known = parts.headers.get(header::IF_NONE_MATCH).is_some_and(|known| known == tag.as_str());
    let response = if is_known { typed(304, kind, ()) } else { typed(200, kind, file.data) };
    Ok(with_header(with_header(response, "etag", &tag), "cache-control", "no-cache"))
}
