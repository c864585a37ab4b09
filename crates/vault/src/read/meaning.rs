//! Makes the vectors: a few at each search, so that fresh edits count, and the rest in the background.
//!
//! Invariant: an embedder that is not local gets nothing from a local-only session, and none gets a
//! note that the reader may not see.

use std::time::{Duration, Instant};

use talaria_protocol::{Embedder, text};
use tokio::time::timeout_at;

use super::Reader;
use super::search::is_literal;

const BATCH: usize = 32;
const AT_A_SEARCH: usize = 16;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(15);
/// A local model may have to be loaded first.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Meaning {
    /// The embedder's name, and the query's vector.
    pub vector: Option<(String, Vec<f32>)>,
    pub warning: Option<String>,
}

impl Reader {
    /// Embeds passages, the latest notes first, until all is done or `budget` is spent. Returns how many.
    pub async fn catch_up(&self, budget: Duration) -> Result<usize, String> {
        let Some(embedder) = &self.vault.embedder else { return Ok(0) };
        let (deadline, mut made) = (Instant::now() + budget, 0);
        self.with_index(|_, _| Ok(())).await?;
        while let Some(count) = self.embed_some(&**embedder, BATCH).await? {
            made += count;
            if Instant::now() >= deadline {
                break;
            }
        }
        Ok(made)
    }

    /// Whether [`Reader::catch_up`] is known to have work. It waits for no lock, and walks no folder.
    pub fn is_behind(&self) -> bool {
        let vault = &self.vault;
        vault.embedder.as_ref().is_some_and(|embedder| {
            let index = crate::index::Index::new(&vault.cache, &vault.settings).peek();
            index.is_some_and(|index| index.is_behind(embedder.name(), &|path| self.shows(path)) == Ok(true))
        })
    }

    pub(super) async fn meaning_of(&self, query: &str) -> Meaning {
        let Some(embedder) = self.vault.embedder.as_deref() else { return Meaning::default() };
        let found = if query.trim().is_empty() || is_literal(query) {
            return Meaning::default();
        } else if self.local_only && !embedder.is_local() {
            Err("this session is local-only, and the embedding model is not local".to_owned())
        } else if !embedder.is_ready() {
            Err("the embedding model is not downloaded yet; `talaria review` fetches it".to_owned())
        } else {
            self.embed_query(embedder, query).await
        };
        found.unwrap_or_else(|cause| Meaning {
            vector: None,
            warning: Some(format!("searched by words alone, not by meaning: {}", text::preview(&cause, 300))),
        })
    }

    async fn embed_query(&self, embedder: &dyn Embedder, query: &str) -> Result<Meaning, String> {
        self.with_index(|_, _| Ok(())).await?;
        let texts = [text::head(&(self.vault.mask)(query), 1500).to_owned()];
        let patience = if embedder.is_local() { LOCAL_TIMEOUT } else { SEARCH_TIMEOUT };
        let deadline = tokio::time::Instant::now() + patience;
        let late = |_| format!("{} did not answer in time", embedder.name());
        let vector = timeout_at(deadline, embedder.embed(&texts)).await.map_err(late)??.pop();
        let is_behind = match timeout_at(deadline, self.embed_some(embedder, AT_A_SEARCH)).await {
            Ok(made) => made? == Some(AT_A_SEARCH),
            Err(_) => true,
        };
        let warning = "some notes are not yet indexed by meaning; `talaria review` does that";
        Ok(Meaning {
            vector: Some((embedder.name().to_owned(), vector.ok_or("no vector came back")?)),
            warning: is_behind.then(|| warning.to_owned()),
        })
    }

    /// How many vectors it made. `None` if no note was waiting.
    async fn embed_some(&self, embedder: &dyn Embedder, limit: usize) -> Result<Option<usize>, String> {
        let (reader, name) = (self.clone(), embedder.name().to_owned());
        let batch = self.vault.off_thread(move |vault| {
            vault.index_as_it_is().unembedded(&name, &|path| reader.shows(path), limit)
        });
        let batch = batch.await?;
        if batch.is_empty() {
            return Ok(None);
        }
        let texts: Vec<_> = batch.iter().map(|passage| passage.text.clone()).collect();
        let (vectors, name) = (embedder.embed(&texts).await?, embedder.name().to_owned());
        if vectors.len() != texts.len() {
            return Err(format!("{name} gave {} vectors for {} texts", vectors.len(), texts.len()));
        }
        let made: Vec<_> = batch.into_iter().zip(vectors).collect();
        self.vault.off_thread(move |vault| vault.index_as_it_is().keep_vectors(&name, &made)).await?;
        Ok(Some(texts.len()))
    }
}
