//! Judgement calls that were settled, a Markdown file each in `precedents/`.
//!
//! [`Precedents`] shows the model those that bear on a message, and gives it a tool to keep more.
//!
//! Invariants: only the owner's sessions see or change them; with none on disk a message costs one look at
//! a folder; and a turn waits for no download and no bulk indexing.

mod file;
mod shelf;
mod tool;
mod vectors;
pub(crate) mod words;

use std::num::NonZeroU32;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Asker, Audience, Briefing, Embedder, Knowledge, Section, Seq, Trust, text};

use crate::contract::Proposal;
pub use file::Precedent;
pub use shelf::{Listing, Shelf};
use vectors::Vectors;

/// The most that one message brings up.
const SURFACED: usize = 3;
/// How much of a message is compared.
const MAX_MESSAGE: usize = 2000;
/// Words alone make a precedent relevant at this likeness, if they are at least two.
const ENOUGH_WORDS: f32 = 0.15;
/// What the likeness of words adds to that of meaning.
const WORDS_SHARE: f32 = 0.5;
const HINT: &str = "When the user settles a judgement call that may come up again, save it with the `precedent` \
                    tool. Before you make one yourself, search there for a like case.";

/// The `precedents` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// In how many turns a precedent must be applied before it is proposed for the contract. 0 for never.
    pub propose_after: u32,
    /// With embeddings: how alike in meaning a message must be to bring a precedent up, from 0 to 1.
    pub min_similarity: f64,
    /// With embeddings: how long a message waits for them before it is matched by words alone.
    pub wait_seconds: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { propose_after: 3, min_similarity: 0.5, wait_seconds: const { NonZeroU32::new(5).unwrap() } }
    }
}

pub struct Setup {
    pub home: PathBuf,
    /// Where they are kept, if not in the home.
    pub folder: Option<PathBuf>,
    pub settings: Settings,
    /// Whether saving or removing one is a proposal.
    pub write_approval: bool,
    pub embedder: Option<Arc<dyn Embedder>>,
    /// Puts a change to the contract before the owner, and returns the id under which it waits.
    pub propose: Box<Propose>,
}

pub type Propose = dyn Fn(&Asker, Proposal) -> Result<String, String> + Send + Sync;

impl Setup {
    /// The default settings, with no embeddings and no way to reach the owner.
    pub fn new(home: PathBuf) -> Self {
        let propose = Box::new(|_: &Asker, _| Err("there is nowhere to keep a proposal".to_owned()));
        Self {
            home,
            folder: None,
            settings: Settings::default(),
            write_approval: false,
            embedder: None,
            propose,
        }
    }
}

pub struct Precedents {
    pub shelf: Shelf,
    setup: Setup,
    vectors: Option<Arc<Vectors>>,
}

pub struct Search {
    /// The likeliest first.
    pub found: Vec<Precedent>,
    pub warnings: Vec<String>,
}

impl Precedents {
    /// It costs no I/O.
    pub fn new(setup: Setup) -> Self {
        let vectors = |embedder| Arc::new(Vectors::new(embedder, &setup.home.join("cache")));
        Self {
            shelf: Shelf::new(&setup.home, setup.folder.clone()),
            vectors: setup.embedder.clone().map(vectors),
            setup,
        }
    }

    /// The likeliest, however unlikely. It waits for a download or an index.
    pub async fn search(&self, audience: &Audience, query: &str, limit: usize) -> Search {
        let (listing, query) = (self.shelf.list(), text::head(query, MAX_MESSAGE));
        let (mut warnings, mut meaning) = (listing.problems.clone(), Vec::new());
        if let Some(vectors) = self.vectors_for(audience, &listing) {
            match vectors.likeness(query, &listing.situations()).await {
                Ok(likeness) => meaning = likeness,
                Err(cause) => warnings.push(format!("searched by words alone: {cause}")),
            }
        }
        let found = self.rank(&listing, query, &meaning).take(limit).map(|(precedent, _)| precedent.clone());
        Search { found: found.collect(), warnings }
    }

    /// Embeds those that have no vector yet, and says how many they were.
    pub async fn index(&self) -> Result<usize, String> {
        let Some(vectors) = &self.vectors else { return Ok(0) };
        vectors.index(&self.shelf.list().situations()).await
    }

    /// The same as a search, but it waits for nothing slow, and says of each whether it is relevant.
    async fn look_up(&self, audience: &Audience, message: &str) -> Vec<(Precedent, bool)> {
        let (listing, message) = (self.shelf.list(), text::head(message, MAX_MESSAGE));
        let patience = Duration::from_secs(self.setup.settings.wait_seconds.get().into());
        let meaning = match self.vectors_for(audience, &listing) {
            Some(vectors) => vectors.likeness_soon(message, &listing.situations(), patience).await,
            None => Vec::new(),
        };
        let ranked = self.rank(&listing, message, &meaning).take(20);
        ranked.map(|(precedent, is_relevant)| (precedent.clone(), is_relevant)).collect()
    }

    fn vectors_for(&self, audience: &Audience, listing: &Listing) -> Option<&Arc<Vectors>> {
        let vectors = self.vectors.as_ref().filter(|_| !listing.entries.is_empty())?;
        (!audience.local_only || vectors.embedder.is_local()).then_some(vectors)
    }

    /// The likeliest first, each with whether it is likely enough to be shown unasked.
    fn rank<'a>(
        &self,
        listing: &'a Listing,
        message: &str,
        meaning: &[Option<f32>],
    ) -> impl Iterator<Item = (&'a Precedent, bool)> + use<'a> {
        let all: Vec<_> = listing.entries.iter().map(|entry| &entry.words).collect();
        let mut scored = Vec::new();
        for (at, (precedent, overlap)) in listing.precedents().zip(words::overlaps(message, &all)).enumerate()
        {
            let fused =
                meaning.get(at).copied().flatten().map(|meaning| meaning + WORDS_SHARE * overlap.likeness);
            let by_words = overlap.shared >= 2 && overlap.likeness >= ENOUGH_WORDS;
            let by_meaning =
                fused.is_some_and(|fused| f64::from(fused) >= self.setup.settings.min_similarity);
            if fused.is_some() || overlap.shared > 0 {
                scored.push((fused.unwrap_or(overlap.likeness), precedent, by_words || by_meaning));
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|(_, precedent, is_relevant)| (precedent, is_relevant))
    }
}

/// What a batch is told ends up in its trajectories.
fn is_for(audience: &Audience) -> bool {
    audience.trust == Trust::Owner && audience.door != "batch"
}

#[async_trait]
impl Knowledge for Precedents {
    fn brief(&self, audience: &Audience, small: bool) -> Briefing {
        if !is_for(audience) {
            return Briefing::default();
        }
        let hint = || Section { name: "precedents".to_owned(), text: HINT.to_owned() };
        let sections = Vec::from_iter((!small && audience.offers(tool::NAME)).then(hint));
        Briefing { sections, warnings: self.shelf.list().problems }
    }

    fn revert(&self, session: &str, steps: Range<Seq>, by: Option<Seq>) -> Result<Vec<String>, String> {
        self.shelf.log().undo(session, steps, by)
    }

    async fn recall(&self, audience: &Audience, message: &str) -> Result<Option<String>, String> {
        if !is_for(audience) || message.trim().is_empty() {
            return Ok(None);
        }
        let relevant =
            self.look_up(audience, message).await.into_iter().filter(|(_, is_relevant)| *is_relevant);
        let line = |(Precedent { name, situation, decision, reason }, _)| match reason.as_str() {
            "" => format!("\n- {name}. Situation: {situation} Decision: {decision}"),
            _ => format!("\n- {name}. Situation: {situation} Decision: {decision} Reason: {reason}"),
        };
        let lines: String = relevant.take(SURFACED).map(line).collect();
        let duty = match audience.offers(tool::NAME) {
            true => " If you follow one, call `precedent` with action `applied` and its name.",
            false => "",
        };
        Ok((!lines.is_empty()).then(|| {
            format!("[Precedents that may bear on this. Pass over any that does not fit.{duty}]{lines}")
        }))
    }
}
