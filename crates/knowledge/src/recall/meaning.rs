//! Search by meaning: makes the vectors in the background, and fuses their ranking with that by words.
//!
//! Invariant: an embedder that is not local gets no text of a local-only session, not even a query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use talaria_protocol::{Archive, CancellationToken, Found, JournalError, Order, Utterance, Within, text};

use super::answer::Findings;
use super::request::{Plan, Wanted};
use super::{Recall, Seeker, index};

const BATCH: usize = 32;
/// Of each text. Small models read no further.
const MAX_BYTES: usize = 1500;
const QUERY_TIMEOUT: Duration = Duration::from_secs(15);
/// A local model may have to be loaded first.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(60);
/// Below this, the nearest text is merely the least unrelated.
const LEAST_LIKENESS: f32 = 0.3;
/// The usual constant of reciprocal rank fusion.
const DAMPING: f64 = 60.0;

impl Recall {
    /// Indexes words and then makes vectors, the newest first, until all is done or `budget` is spent.
    /// Returns how many vectors it made. They are kept batch by batch, so an error loses none.
    pub async fn catch_up(self: &Arc<Self>, budget: Duration) -> Result<usize, String> {
        let deadline = Instant::now() + budget;
        self.with_archive(true, move |_, archive| index(archive, deadline, &CancellationToken::new()))
            .await?;
        let Some(embedder) = &self.embedder else { return Ok(0) };
        let mut made = 0;
        while Instant::now() < deadline {
            let (name, is_local) = (embedder.name().to_owned(), embedder.is_local());
            let batch =
                self.with_archive(true, move |_, archive| archive.unembedded(&name, is_local, BATCH)).await?;
            if batch.is_empty() {
                break;
            }
            let texts: Vec<_> = batch.iter().map(|utterance| self.to_embed(&utterance.text)).collect();
            let vectors = embedder.embed(&texts).await?;
            if vectors.len() != texts.len() {
                return Err(format!(
                    "{} gave {} vectors for {} texts",
                    embedder.name(),
                    vectors.len(),
                    texts.len()
                ));
            }
            made += vectors.len();
            let name = embedder.name().to_owned();
            self.with_archive(true, move |_, archive| {
                archive.keep_vectors(&name, &batch.iter().zip(vectors).collect::<Vec<_>>())
            })
            .await?;
        }
        Ok(made)
    }

    /// `None` where meaning plays no part.
    pub(super) async fn vector_of_query(
        &self,
        plan: &Plan,
        seeker: &Seeker,
    ) -> Result<Option<Vec<f32>>, String> {
        let (Some(embedder), Wanted::Matches { query, order: Order::Best }) = (&self.embedder, &plan.wanted)
        else {
            return Ok(None);
        };
        // These ask for the very words.
        if query.contains(['"', '“', '「', '＂']) || query.contains(" NOT ") {
            return Ok(None);
        }
        if seeker.audience.local_only && !embedder.is_local() {
            return Err("this session is local-only, and the embedding model is not local".to_owned());
        }
        if !embedder.is_ready() {
            return Err("the embedding model is not downloaded yet; `talaria review` fetches it".to_owned());
        }
        let texts = [self.to_embed(query)];
        let patience = if embedder.is_local() { LOCAL_TIMEOUT } else { QUERY_TIMEOUT };
        let vectors = tokio::time::timeout(patience, embedder.embed(&texts));
        match seeker.stop.run_until_cancelled(vectors).await {
            Some(Ok(vectors)) => vectors?.pop().map(Some).ok_or_else(|| "no vector came back".to_owned()),
            _ => Err(format!("{} did not answer in time", embedder.name())),
        }
    }

    /// Both rankings as one. The flag says that only its meaning found an utterance.
    pub(super) fn fused(
        &self,
        archive: &dyn Archive,
        by_words: Found,
        vector: Option<Vec<f32>>,
        within: &Within,
        limit: usize,
        findings: &mut Findings,
    ) -> Result<Vec<(Utterance, bool)>, JournalError> {
        let mut by_meaning = Vec::new();
        if let Some((embedder, vector)) = self.embedder.as_ref().zip(vector) {
            by_meaning = archive.nearest(embedder.name(), &vector, within, limit)?;
            findings.warnings.extend(by_meaning.is_empty().then(|| {
                "none of this history is indexed by meaning yet; `talaria review` does that".to_owned()
            }));
        }
        by_meaning.retain(|(_, likeness)| *likeness >= LEAST_LIKENESS);
        // A match of only some words, which may be the commonest, counts for less than one of meaning.
        let weight = if by_words.partial { 0.5 } else { 1.0 };
        let words =
            by_words.utterances.into_iter().enumerate().map(|(rank, found)| (found, rank, weight, false));
        let meaning = by_meaning.into_iter().enumerate().map(|(rank, (found, _))| (found, rank, 1.0, true));
        let (mut ranked, mut places) = (Vec::<(f64, Utterance, bool)>::new(), HashMap::new());
        for (found, rank, weight, by_meaning) in words.chain(meaning) {
            let place = *places.entry((found.session.clone(), found.seq)).or_insert_with(|| {
                ranked.push((0.0, found, by_meaning));
                ranked.len() - 1
            });
            ranked[place].0 += weight / (DAMPING + rank as f64);
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranked.into_iter().map(|(_, found, by_meaning)| (found, by_meaning)).collect())
    }

    fn to_embed(&self, whole: &str) -> String {
        // Providers refuse a blank text, and with it the whole batch.
        let masked = self.sources.mask(whole);
        Some(text::head(masked.trim(), MAX_BYTES)).filter(|text| !text.is_empty()).unwrap_or(".").to_owned()
    }
}
