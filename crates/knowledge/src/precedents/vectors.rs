//! The precedents' vectors, in memory and in one file for each model. Losing the file loses only time.
//!
//! The file is a row for each text: the text's SHA-256, the count of its numbers, and the numbers.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use talaria_protocol::Embedder;

use crate::files;

/// So many new texts are embedded along with a message. More are left to the background.
const FEW: usize = 4;
/// Texts between one saving and the next.
const BATCH: usize = 32;
/// How long messages go without it after it has failed.
const REST: Duration = Duration::from_secs(300);

type Key = [u8; 32];

pub struct Vectors {
    pub embedder: Arc<dyn Embedder>,
    path: PathBuf,
    known: Mutex<HashMap<Key, Vec<f32>>>,
    indexing: AtomicBool,
    failed_at: Mutex<Option<Instant>>,
}

impl Vectors {
    pub fn new(embedder: Arc<dyn Embedder>, cache: &Path) -> Self {
        let path = cache.join(format!("precedents-{:.16x}.vectors", Sha256::digest(embedder.name())));
        Self {
            embedder,
            path,
            known: Mutex::default(),
            indexing: AtomicBool::new(false),
            failed_at: Mutex::default(),
        }
    }

    /// How alike in meaning `message` is to each of `texts`, as far as that can be known within `patience`.
    /// What takes longer goes on in the background.
    pub async fn likeness_soon(
        self: &Arc<Self>,
        message: &str,
        texts: &[String],
        patience: Duration,
    ) -> Vec<Option<f32>> {
        let unknown = vec![None; texts.len()];
        if locked(&self.failed_at).is_some_and(|at| at.elapsed() < REST) {
            return unknown;
        }
        let (mut missing, is_ready) = (self.missing(texts), self.embedder.is_ready());
        if !is_ready || missing.len() > FEW {
            self.index_in_background(texts.to_vec());
            if !is_ready || missing.len() == texts.len() {
                return unknown;
            }
            missing.clear();
        }
        let (this, message, texts) = (Arc::clone(self), message.to_owned(), texts.to_vec());
        let asking =
            tokio::spawn(async move { this.noting_failure(this.compare(&message, &texts, missing).await) });
        match tokio::time::timeout(patience, asking).await {
            Ok(Ok(Some(likeness))) => likeness,
            Ok(Ok(None) | Err(_)) => unknown,
            Err(_) => {
                tracing::warn!(
                    "precedents were matched by words alone: embedding took over `precedents.wait_seconds`"
                );
                unknown
            }
        }
    }

    /// The same, however long it takes.
    pub async fn likeness(&self, message: &str, texts: &[String]) -> Result<Vec<Option<f32>>, String> {
        self.index(texts).await?;
        self.compare(message, texts, Vec::new()).await
    }

    /// Embeds those of `texts` that have no vector, and says how many they were.
    pub async fn index(&self, texts: &[String]) -> Result<usize, String> {
        let missing = self.missing(texts);
        for batch in missing.chunks(BATCH) {
            self.keep(batch, self.embedder.embed(batch).await?, texts)?;
        }
        Ok(missing.len())
    }

    fn index_in_background(self: &Arc<Self>, texts: Vec<String>) {
        if self.indexing.swap(true, Ordering::AcqRel) {
            return;
        }
        let this = Arc::clone(self);
        tokio::spawn(async move {
            let indexed = async {
                this.index(&texts).await?;
                // The vectors may have outlived the model's files, which only a request fetches.
                if !this.embedder.is_ready() {
                    this.embedder.embed(&texts[..1]).await?;
                }
                Ok(())
            };
            this.noting_failure(indexed.await);
            this.indexing.store(false, Ordering::Release);
        });
    }

    fn noting_failure<T>(&self, outcome: Result<T, String>) -> Option<T> {
        if let Err(cause) = &outcome {
            tracing::warn!("precedents are matched by words alone: {cause}");
            *locked(&self.failed_at) = Some(Instant::now());
        }
        outcome.ok()
    }

    async fn compare(
        &self,
        message: &str,
        texts: &[String],
        mut missing: Vec<String>,
    ) -> Result<Vec<Option<f32>>, String> {
        missing.push(message.to_owned());
        let mut vectors = self.embedder.embed(&missing).await?;
        missing.pop();
        let asked = vectors.pop().unwrap_or_default();
        // Another model has taken the name, so the old vectors are void.
        let is_void = |vector: &Vec<f32>| vector.len() != asked.len();
        let any_void = locked(&self.known).values().any(is_void);
        if any_void || !missing.is_empty() {
            locked(&self.known).retain(|_, vector| !is_void(vector));
            self.keep(&missing, vectors, texts)?;
        }
        let known = locked(&self.known);
        let likeness =
            |text: &String| Some(known.get(&key(text))?.iter().zip(&asked).map(|(a, b)| a * b).sum());
        Ok(texts.iter().map(likeness).collect())
    }

    fn missing(&self, texts: &[String]) -> Vec<String> {
        let mut known = locked(&self.known);
        // Another process may have done them.
        if texts.iter().any(|text| !known.contains_key(&key(text))) {
            known.extend(rows(&std::fs::read(&self.path).unwrap_or_default()));
        }
        texts.iter().filter(|text| !known.contains_key(&key(text))).cloned().collect()
    }

    /// Saves the new vectors, and forgets those of texts that are not among `current`.
    fn keep(&self, texts: &[String], vectors: Vec<Vec<f32>>, current: &[String]) -> Result<(), String> {
        let current: HashSet<Key> = current.iter().map(|text| key(text)).collect();
        let (mut known, mut bytes) = (locked(&self.known), Vec::new());
        known.extend(texts.iter().map(|text| key(text)).zip(vectors));
        known.retain(|key, _| current.contains(key));
        for (key, vector) in known.iter() {
            bytes.extend(key.iter().copied().chain((vector.len() as u32).to_le_bytes()));
            bytes.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
        }
        files::replace(&self.path, &bytes)
    }
}

/// As many whole rows as there are.
fn rows(mut bytes: &[u8]) -> impl Iterator<Item = (Key, Vec<f32>)> {
    std::iter::from_fn(move || {
        let (key, rest) = bytes.split_first_chunk::<32>()?;
        let (count, rest) = rest.split_first_chunk::<4>()?;
        let (numbers, rest) = rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(4)?)?;
        bytes = rest;
        Some((*key, numbers.as_chunks::<4>().0.iter().map(|number| f32::from_le_bytes(*number)).collect()))
    })
}

fn key(text: &str) -> Key {
    Sha256::digest(text).into()
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
