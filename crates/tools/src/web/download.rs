//! Fetches a file for another tool, under the same rules as a page.

use talaria_net::header::HeaderMap;
use talaria_net::{Http, Method, Url};
use talaria_protocol::{ToolCx, ToolError};

use super::Settings;
use super::fetch::{Client, Request, parse_url};

pub struct Downloader(Client);

impl Downloader {
    pub fn new(http: Http, settings: Settings) -> Self {
        let timeout = settings.image_timeout.unwrap_or(settings.timeout);
        Self(Client { http, settings: Settings { timeout, ..settings } })
    }

    pub fn url(written: &str) -> Result<Url, ToolError> {
        parse_url(written)
    }

    /// The call must declare that it fetches `url`. The error may hold the far side's words.
    pub async fn get(&self, url: Url, cx: &ToolCx) -> Result<Vec<u8>, String> {
        let (method, headers) = (Method::GET, HeaderMap::new());
        let request = Request { method, url, headers, body: None, confidential: false, repeatable: true };
        let fetched = self.0.fetch(&request, cx).await?;
        if fetched.status.is_success() { Ok(fetched.body) } else { Err(fetched.status_line()) }
    }
}
