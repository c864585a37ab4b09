//! The toolset `web`: `web_search` finds pages, `web_extract` reads them, and `http_request` calls APIs.
//!
//! Invariant: whatever the far side may have written, down to a host name in a redirect, is returned
//! in an `Output`. A `ToolError` holds only our own words and the model's.

mod charset;
mod download;
mod extract;
mod fetch;
pub(crate) mod reader;
mod render;
mod request;
pub mod search;
mod secrets;
mod shelf;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use download::Downloader;
pub use reader::run_reader_if_asked;
pub use render::{Rendered, Renderer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_net::Http;
use talaria_protocol::Tool;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Seconds that one request may take, with its redirects and retries. Converting a page gets as long again.
    pub timeout: NonZeroU64,
    /// The same for a picture that a tool fetches. As `timeout` when unset.
    pub image_timeout: Option<NonZeroU64>,
    /// How often a search, GET or HEAD is sent again after a failed connection or a busy server.
    pub retries: u8,
    /// The search service: `firecrawl`, `tavily`, `exa`, `searxng`, `brave-free` or `none`. When unset, the
    /// first of those whose variable is set, or else Tavily without a key.
    pub backend: Option<String>,
    /// The same, and overrules `backend`.
    pub search_backend: Option<String>,
    /// The characters of a page that `web_extract` gives, unless the call says otherwise.
    pub extract_char_limit: NonZeroUsize,
    /// Whether `web_extract` loads a page in the browser if only its scripts draw its text.
    pub browser_fallback: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            image_timeout: None,
            timeout: const { NonZeroU64::new(30).unwrap() },
            retries: 2,
            backend: None,
            search_backend: None,
            extract_char_limit: const { NonZeroUsize::new(15_000).unwrap() },
            browser_fallback: true,
        }
    }
}

impl Settings {
    pub(crate) fn timeout(&self) -> Duration {
        // A day is as good as forever, and can be added to without overflow.
        Duration::from_secs(self.timeout.get().min(86_400))
    }
}

/// `program` is started to convert pages, and must call [`run_reader_if_asked`] first.
pub fn tools(
    http: Http,
    program: PathBuf,
    settings: Settings,
    renderer: Option<Arc<dyn Renderer>>,
) -> Vec<Arc<dyn Tool>> {
    let reader = reader::Reader::new(program, settings.timeout());
    let client = fetch::Client { http, settings };
    vec![extract::tool(client.clone(), reader, renderer), request::tool(client)]
}
