//! Search of the past: the `session_search` tool, and the indexing that is done in the background.

use std::borrow::Cow;
use std::fs::{File, TryLockError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use talaria_core::Mask;
use talaria_knowledge::recall::{self, Recall, RemovedMemory, Sources};
use talaria_protocol::Held;
use talaria_protocol::{Archive, Audience, JournalError, Rows};

use super::embedding::embedder;
use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::rules::keys;
use crate::wiring::Kit;

/// So many entries are indexed by a search itself with no wait that one would notice.
const SMALL_BACKLOG: u64 = 2000;
const BUDGET: Duration = Duration::from_secs(120);

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    kit.toolsets.tools.push(recall::tool(open(loaded, &kit.models), loaded.home.profile.clone()));
    Ok(())
}

/// It costs no I/O until it is used.
pub fn open(loaded: &Loaded, models: &ConfiguredModels) -> Arc<Recall> {
    let sources = HomeSources { loaded: loaded.clone(), models: models.clone(), mask: OnceLock::new() };
    Recall::new(Box::new(sources), embedder(loaded, models))
}

/// Whether [`catch_up`] is worth a process.
pub fn is_due(loaded: &Loaded) -> Result<bool> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    let store = models.store()?;
    let entries = store.search_backlog()?;
    Ok(match embedder(loaded, &models) {
        Some(embedder) => entries > 0 || store.lacks_vectors(embedder.name(), embedder.is_local())?,
        None => entries > SMALL_BACKLOG,
    })
}

/// Indexes for a bounded time, unless another process is at it, and says what there is to say.
pub async fn catch_up(loaded: &Loaded) -> Result<Option<String>> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    models.store()?;
    // Two at once would pay for each vector twice.
    let path = loaded.home.path.join("locks/indexing");
    let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let _turn = match Held::take(lock) {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
    };
    let made = open(loaded, &models).catch_up(BUDGET).await;
    let made = made.map_err(|cause| anyhow!("cannot index the history for search: {cause}"))?;
    Ok((made > 0).then(|| format!("Messages indexed by meaning: {made}")))
}

struct HomeSources {
    loaded: Loaded,
    models: ConfiguredModels,
    mask: OnceLock<Mask>,
}

impl Sources for HomeSources {
    fn archive(&self, local_too: bool) -> Result<Box<dyn Archive>, JournalError> {
        self.models.store()?.archive(local_too)
    }

    fn rows(&self) -> Result<Arc<dyn Rows>, JournalError> {
        Ok(self.models.store()?)
    }

    fn removed_memories(&self, audience: &Audience) -> Result<Vec<RemovedMemory>, String> {
        super::memory::open(&self.loaded).removed(audience)
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask.get_or_init(|| keys::mask(&self.loaded.home, &self.loaded)).hide(text)
    }

    fn now(&self) -> Result<jiff::ZonedDateTime, String> {
        self.loaded.config.now().map_err(|error| error.to_string())
    }
}
