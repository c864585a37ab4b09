//! A configured server, as the program and the core see it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use talaria_protocol::{Tool, ToolSource, text};

use super::catalog::Catalog;
use super::settings::Settings;
use super::shared::Shared;
use super::{Ground, names};

/// Dropping it stops the server.
pub struct Server {
    pub(super) shared: Arc<Shared>,
    toolsets: Vec<String>,
    prefix: String,
}

impl Server {
    /// `bare` says whether its name alone picks it among the toolsets, beside `mcp-NAME`.
    pub fn new(name: &str, settings: Settings, ground: Ground, bare: bool) -> Self {
        let toolset = name.to_lowercase();
        let toolsets =
            ["mcp".to_owned(), format!("mcp-{toolset}")].into_iter().chain(bare.then_some(toolset));
        Self {
            shared: Shared::new(name, settings, ground),
            toolsets: toolsets.collect(),
            prefix: names::prefix(name),
        }
    }

    /// From the cache, if the server has not been started.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.shared.known().map(|known| Arc::clone(&known.catalog))
    }

    /// Starts the server, lists its tools and stops it.
    pub async fn test(&self) -> Result<Arc<Catalog>, String> {
        let outcome = self.shared.connection().await.map(drop);
        self.restart();
        self.shared.until_over().await;
        outcome.map_err(|cause| cause.replace(&self.shared.advice(), ""))?;
        self.catalog().ok_or_else(|| "it listed nothing".to_owned())
    }

    /// Stops it and forgives its failures. Its next use starts it and lists its tools afresh.
    pub fn restart(&self) {
        self.shared.restart();
    }

    pub fn is_logged_in(&self) -> bool {
        self.shared.store.read().is_ok_and(|record| record.credentials.is_some())
    }

    /// Deletes its cached list and its tokens.
    pub fn forget(&self) -> io::Result<()> {
        [&self.shared.cache(), self.shared.store.path()].into_iter().try_for_each(|path| {
            std::fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

#[async_trait]
impl ToolSource for Server {
    fn names(&self) -> Vec<String> {
        self.toolsets.clone()
    }

    fn hint(&self) -> String {
        format!("{}*", self.prefix)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.shared.known().map(|known| known.tools.clone()).unwrap_or_default()
    }

    fn may_have(&self, tool: &str) -> bool {
        text::head(tool, self.prefix.len()).eq_ignore_ascii_case(&self.prefix)
    }

    async fn discover(&self) -> Result<(), String> {
        let (shared, before) = (&self.shared, self.shared.known());
        drop(shared.listing.lock().await);
        if before.is_some() && !shared.is_stale.load(Ordering::Relaxed) {
            return Ok(());
        }
        // One that hung is tried again, but nobody waits for it twice.
        if let Some(cause) = shared.hang() {
            return shared.life().and(Err(cause));
        }
        shared.relist(&*shared.connection().await?).await?;
        match self.catalog().filter(|catalog| before.is_none() && !catalog.warnings.is_empty()) {
            Some(catalog) => Err(text::preview(&catalog.warnings.join("; "), 1000)),
            None => Ok(()),
        }
    }
}
