//! The second reading of a page whose text only its scripts draw.

use std::time::Duration;

use async_trait::async_trait;
use talaria_net::Url;
use talaria_protocol::{ToolCx, ToolError, text};

use super::reader::{Document, Reader, Source};

/// Loads a page in a browser, within the call's bounds and with none of the user's logins.
#[async_trait]
pub trait Renderer: Send + Sync {
    async fn render(&self, url: &str, cx: &ToolCx) -> Result<Rendered, ToolError>;
}

pub struct Rendered {
    /// Where the page ended up.
    pub url: String,
    pub html: String,
}

/// An error may hold the page's words.
pub(super) async fn read(
    renderer: Option<&dyn Renderer>,
    reader: &Reader,
    url: &str,
    timeout: Duration,
    cx: &ToolCx,
) -> Result<Document, String> {
    let renderer = renderer.ok_or("no browser is in use; `talaria doctor` tells the user why")?;
    let rendered = tokio::time::timeout(timeout, renderer.render(url, cx))
        .await
        .map_err(|_| {
            format!("the browser took over {} s; the user can raise `web.timeout`", timeout.as_secs())
        })?
        .map_err(|error| format!("the browser failed: {}", text::preview(&error.message, 300)))?;
    // A script can go on to an address that is refused, which leaves the browser's own error page.
    let mut url = (Url::parse(&rendered.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or("its script went on to an address that could not be opened")?;
    url.set_fragment(None);
    let read = reader.convert(url.as_str(), Source::Browser, rendered.html.as_bytes()).await;
    read.map_err(|cause| format!("in the browser too {cause}"))
}
