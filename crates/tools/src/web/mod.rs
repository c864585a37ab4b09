//! The toolset `web`: `web_extract` reads pages, and `http_request` calls APIs.
//!
//! Invariant: whatever the far side may have written, down to a host name in a redirect, is returned
//! in an `Output`. A `ToolError` holds only our own words and the model's.

mod charset;
mod extract;
mod fetch;
mod reader;
mod request;
mod secrets;
mod shelf;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use reader::run_reader_if_asked;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_net::Http;
use talaria_protocol::Tool;

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Seconds that one request may take, with its redirects and retries. Converting a page gets as long again.
    pub timeout: NonZeroU64,
    /// How often a GET or HEAD is sent again after a failed connection or a busy server.
    pub retries: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Self { timeout: const { NonZeroU64::new(30).unwrap() }, retries: 2 }
    }
}

impl Settings {
    fn timeout(&self) -> Duration {
        // A day is as good as forever, and can be added to without overflow.
        Duration::from_secs(self.timeout.get().min(86_400))
    }
}

/// `program` is started to convert pages, and must call [`run_reader_if_asked`] first.
pub fn tools(http: Http, program: PathBuf, settings: Settings) -> Vec<Arc<dyn Tool>> {
    let client = fetch::Client { http, settings };
    vec![
        extract::tool(client.clone(), reader::Reader::new(program, settings.timeout())),
        request::tool(client),
    ]
}
