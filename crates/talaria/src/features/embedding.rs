//! The embedding model of a home: the built-in one, or a provider's, counted and held to the day's caps.
//!
//! Invariant: under the config's `local_only` nothing is sent to a cloud model. A session's own
//! `local_only` is its caller's to honour: where `Embedder::is_local` is false, pass no text of such a
//! session, be it a query (`Audience::local_only`) or history to index.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use talaria_local::embed::{DEFAULT_MODEL, LocalEmbedder};
use talaria_models::{ModelSettings, Remote};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Embedder, Facts, JournalError, ModelError, ModelErrorKind, Progress};

use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::wiring;

/// Texts in one request. Some providers take no more.
const BATCH: usize = 10;
/// The fact that stands while embedding fails.
const FAILING: &str = "embedding:failing";

/// `None` unless `embedding.enabled` is set. It costs no I/O until it is used.
pub fn embedder(loaded: &Loaded, models: &ConfiguredModels) -> Option<Arc<dyn Embedder>> {
    watched(loaded, models, drop)
}

/// The same, with a `watch` that is told how a download is going.
pub fn watched(
    loaded: &Loaded,
    models: &ConfiguredModels,
    watch: impl Fn(Progress) + Send + Sync + 'static,
) -> Option<Arc<dyn Embedder>> {
    let settings = &loaded.config.embedding;
    if !settings.enabled {
        return None;
    }
    let inner: Box<dyn Embedder> = match settings.entry() {
        Some(entry) => {
            let server = entry.provider.as_deref().unwrap_or("custom");
            Box::new(Served {
                name: format!("{server}:{}", entry.default.as_deref().unwrap_or_default()),
                entry,
                models: models.clone(),
            })
        }
        None => {
            let model = settings.model.as_deref().unwrap_or(DEFAULT_MODEL).trim();
            let model = expand_tilde(model.strip_prefix("local:").unwrap_or(model));
            Box::new(LocalEmbedder {
                model: model.to_string_lossy().into_owned(),
                options: models.local_options(&ModelSettings::default()),
                http: models.http().clone(),
                // Starting it then fails, and says so.
                program: wiring::own_program().unwrap_or_default(),
                idle: Duration::from_secs(settings.idle_seconds.get().into()),
                watch: Box::new(watch),
                worker: Default::default(),
            })
        }
    };
    Some(Arc::new(Reported { inner, models: models.clone() }))
}

/// Callers fall back on words when it fails, so the owner is told here, once for each spell of failures.
struct Reported {
    inner: Box<dyn Embedder>,
    models: ConfiguredModels,
}

#[async_trait]
impl Embedder for Reported {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn is_local(&self) -> bool {
        self.inner.is_local()
    }

    fn is_ready(&self) -> bool {
        self.inner.is_ready()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let vectors = self.inner.embed(texts).await;
        if let Err(error) = self.report(vectors.as_ref().err()) {
            tracing::warn!("{}", error.0);
        }
        vectors
    }
}

impl Reported {
    fn report(&self, failure: Option<&String>) -> Result<(), JournalError> {
        let store = self.models.store()?;
        let (old, new) = (store.get(FAILING)?, failure.map(|_| json!(self.name())));
        if old != new {
            let alert =
                failure.map(|cause| format!("Searches go by words alone until this is mended: {cause}"));
            store.swap(FAILING, old.as_ref(), new.as_ref(), alert.as_deref())?;
        }
        Ok(())
    }
}

struct Served {
    name: String,
    entry: ModelSettings,
    models: ConfiguredModels,
}

#[async_trait]
impl Embedder for Served {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_local(&self) -> bool {
        self.models.resolver().embedding_endpoint(&self.entry).is_ok_and(|endpoint| endpoint.is_local())
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let endpoint =
            self.models.resolver().embedding_endpoint(&self.entry).map_err(|error| error.message)?;
        let remote = Remote { endpoint, http: self.models.http().clone() };
        let mut vectors = Vec::new();
        for batch in texts.chunks(BATCH) {
            vectors.extend(self.persist(&remote, batch).await.map_err(|error| error.message)?);
        }
        Ok(vectors)
    }
}

impl Served {
    async fn persist(&self, remote: &Remote, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        for tried in 0..self.models.config().agent.api_max_retries {
            match self.request(remote, texts).await {
                Err(ModelError { kind: ModelErrorKind::Transient { wait }, .. }) => {
                    let backoff = Duration::from_millis(500 << tried.min(4));
                    tokio::time::sleep(wait.unwrap_or(backoff).min(Duration::from_secs(60))).await;
                }
                outcome => return outcome,
            }
        }
        self.request(remote, texts).await
    }

    async fn request(&self, remote: &Remote, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        if let Some(message) = self.models.day_stop().map_err(ModelError::unusable)? {
            return Err(ModelError::unusable(format!("embedding has {message}")));
        }
        let embedded = remote.embed(texts).await?;
        self.models.record("embedding", &embedded.charge).map_err(ModelError::unusable)?;
        embedded.vectors
    }
}
