//! Finds what was said and done before, for `session_search` and `talaria sessions search`.
//!
//! [`Recall::answer`] asks no language model. It catches the index of words up first; vectors are made
//! only by [`Recall::catch_up`], for which nobody waits.
//!
//! Invariants: all text is masked before it is cut, shown or embedded, and no cloud model is shown
//! anything of a local-only session.

mod answer;
mod dates;
mod excerpt;
mod meaning;
mod request;
mod tool;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::ZonedDateTime;
use talaria_protocol::{
    Archive, Audience, CancellationToken, Embedder, JournalError, Order, RowFilter, Rows, Seq, Trust,
    Utterance, Within,
};

pub use answer::{Answer, Message};
use answer::{Findings, Hit, JobRun};
use excerpt::Needles;
use request::{Plan, Wanted};
pub use request::{Request, Sort};
pub use tool::tool;

/// How many matches are fetched for each that is shown, since some only repeat a better one.
const SPARE: usize = 4;

/// Where the past is kept. Errors are the cause and the cure.
pub trait Sources: Send + Sync {
    /// Without `local_too`, it leaves out the local-only sessions.
    fn archive(&self, local_too: bool) -> Result<Box<dyn Archive>, JournalError>;
    fn rows(&self) -> Result<Arc<dyn Rows>, JournalError>;
    fn removed_memories(&self, audience: &Audience) -> Result<Vec<RemovedMemory>, String>;
    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str>;
    /// In the owner's zone.
    fn now(&self) -> Result<ZonedDateTime, String>;
}

pub struct RemovedMemory {
    pub text: String,
    pub at_ms: i64,
}

pub struct Recall {
    sources: Box<dyn Sources>,
    embedder: Option<Arc<dyn Embedder>>,
    /// Kept from one search for the next: one without the local-only sessions, and one with them.
    idle: [Mutex<Option<Box<dyn Archive>>>; 2],
}

/// Who searches, and what they can take.
#[derive(Clone)]
pub struct Seeker {
    pub audience: Audience,
    /// Whether the answer cannot reach a cloud model.
    pub sees_local_only: bool,
    /// The first entry of the turn that searches, which would otherwise find its own question.
    pub turn: Option<Seq>,
    pub max_bytes: usize,
    /// For how long a backlog is indexed, before what there is gets searched.
    pub patience: Duration,
    pub stop: CancellationToken,
}

impl Recall {
    pub fn new(sources: Box<dyn Sources>, embedder: Option<Arc<dyn Embedder>>) -> Arc<Self> {
        Arc::new(Self { sources, embedder, idle: Default::default() })
    }

    /// An error is the cause and the cure.
    pub async fn answer(self: &Arc<Self>, request: &Request, seeker: Seeker) -> Result<Answer, String> {
        let (began, now) = (Instant::now(), self.sources.now()?);
        let plan = request.plan(&seeker, &now)?;
        let mut findings = Findings::default();
        let vector = self.vector_of_query(&plan, &seeker).await.unwrap_or_else(|cause| {
            findings.warnings.push(format!("searched by words alone, not by meaning: {cause}"));
            None
        });
        let mut answer = self
            .with_archive(seeker.sees_local_only, move |recall, archive| {
                let left = index(archive, Instant::now() + seeker.patience, &seeker.stop)?;
                findings.warnings.extend((left > 0).then(|| {
                    format!("the newest {left} entries are not indexed yet, and were left out; search again")
                }));
                recall.find(archive, plan, vector, &seeker.audience, &mut findings)?;
                findings.mask(|text| recall.sources.mask(text));
                Ok(findings.fitted(seeker.max_bytes, now.time_zone()))
            })
            .await?;
        answer.took_ms = began.elapsed().as_micros() as f64 / 1e3;
        Ok(answer)
    }

    fn find(
        &self,
        archive: &dyn Archive,
        Plan { wanted, mut within, session, limit, window }: Plan,
        vector: Option<Vec<f32>>,
        audience: &Audience,
        findings: &mut Findings,
    ) -> Result<(), JournalError> {
        // What surrounds a match is shown whoever said it, and whenever.
        let mut near = Within { speakers: Vec::new(), since_ms: None, until_ms: None, ..within.clone() };
        if let Some(name) = &session {
            let Some(first) = archive.around(name, 0, 0, 1, &near)?.pop() else {
                return Err(JournalError(format!(
                    "no session `{}` can be searched from here; leave out every argument to list those that can",
                    talaria_protocol::text::preview(name, 100)
                )));
            };
            (within.session, near.session) = (Some(first.session.clone()), Some(first.session));
        }
        let is_all_visible = audience.trust == Trust::Owner && audience.role.memory.is_none();
        let is_general = session.is_none() && within.source.is_none() && within.speakers.is_empty();
        match wanted {
            Wanted::Matches { query, order } => {
                let found = archive.search(&query, &within, order, limit * SPARE)?;
                findings.partial = found.partial;
                let ranked = self.fused(archive, found, vector, &within, limit * SPARE, findings)?;
                findings.hits = Some(surrounded(archive, ranked, &near, limit, window)?);
                findings.needles = Needles::of(&query);
                if is_general {
                    self.add_removed_memories(audience, &within, order, limit, findings);
                }
            }
            Wanted::Page { around } => {
                let (session, at) = (within.session.clone().unwrap_or_default(), around.unwrap_or(0));
                let (before, after) =
                    if around.is_some() { (window, window + 1) } else { (0, 2 * window + 1) };
                let mut page = archive.around(&session, at, before + 1, after + 1, &within)?;
                let earlier = page.partition_point(|utterance| utterance.seq < at);
                findings.more_after = page.len() - earlier > after;
                page.truncate(earlier + after);
                findings.more_before = page.drain(..earlier.saturating_sub(before)).next().is_some();
                findings.page = Some(page);
            }
            Wanted::Listing => {
                findings.sessions = Some(archive.sessions(&within, limit + 1)?);
                if within.since_ms.is_some() || within.until_ms.is_some() {
                    findings.files = Some(archive.files(&within, limit + 1)?);
                    findings.runs =
                        (is_all_visible && is_general).then(|| self.job_runs(&within)).transpose()?;
                }
            }
        }
        findings.limit = limit;
        Ok(())
    }

    fn add_removed_memories(
        &self,
        audience: &Audience,
        within: &Within,
        order: Order,
        limit: usize,
        findings: &mut Findings,
    ) {
        let mut removed = self.sources.removed_memories(audience).unwrap_or_else(|cause| {
            findings.warnings.push(format!("removed memories were not searched: {cause}"));
            Vec::new()
        });
        let needles = &findings.needles;
        removed.retain(|memory| is_in_period(memory.at_ms, within) && needles.half_are_in(&memory.text));
        removed.sort_by_cached_key(|memory| match order {
            Order::Best => (usize::MAX - needles.count_in(&memory.text), -memory.at_ms),
            Order::Newest => (0, -memory.at_ms),
            Order::Oldest => (0, memory.at_ms),
        });
        removed.truncate(limit);
        findings.removed = removed;
    }

    fn job_runs(&self, within: &Within) -> Result<Vec<JobRun>, JournalError> {
        let rows =
            self.sources.rows()?.rows("runs", RowFilter { newest_first: true, ..RowFilter::default() })?;
        let runs = rows.into_iter().map(|row| {
            let text = |key: &str| row.value[key].as_str().map(str::to_owned);
            JobRun {
                name: text("name").unwrap_or_else(|| row.group.clone()),
                status: text("status").unwrap_or_default(),
                session: text("session"),
                started_at_ms: row.value["started_at_ms"].as_i64().unwrap_or(row.at_ms),
                finished_at_ms: row.value["finished_at_ms"].as_i64(),
                job: row.group,
            }
        });
        Ok(runs.filter(|run| is_in_period(run.started_at_ms, within)).collect())
    }

    /// Does `work` on a thread that may block.
    async fn with_archive<T: Send + 'static>(
        self: &Arc<Self>,
        local_too: bool,
        work: impl FnOnce(&Self, &mut dyn Archive) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, String> {
        let recall = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            let idle = || recall.idle[usize::from(local_too)].lock().unwrap_or_else(PoisonError::into_inner);
            let kept = idle().take();
            let mut archive = kept.map_or_else(|| recall.sources.archive(local_too), Ok)?;
            let outcome = work(&recall, &mut *archive);
            *idle() = Some(archive);
            outcome
        });
        done.await.map_err(|error| format!("the search crashed: {error}"))?.map_err(|error| error.0)
    }
}

/// Takes in at least one batch, and returns about how many entries are left.
fn index(
    archive: &mut dyn Archive,
    deadline: Instant,
    stop: &CancellationToken,
) -> Result<u64, JournalError> {
    loop {
        let left = archive.index()?;
        if left == 0 || Instant::now() >= deadline || stop.is_cancelled() {
            return Ok(left);
        }
    }
}

/// The best `limit` with their neighbours, less those that a better one already shows or repeats.
fn surrounded(
    archive: &dyn Archive,
    ranked: Vec<(Utterance, bool)>,
    near: &Within,
    limit: usize,
    window: usize,
) -> Result<Vec<Hit>, JournalError> {
    let mut hits: Vec<Hit> = Vec::new();
    for (found, by_meaning) in ranked {
        if hits.len() == limit {
            break;
        }
        let shows_it = |hit: &Hit| {
            hit.found.text == found.text
                || (hit.found.session == found.session && hit.near.iter().any(|near| near.seq == found.seq))
        };
        if !hits.iter().any(shows_it) {
            let mut near = archive.around(&found.session, found.seq, window, window + 1, near)?;
            near.retain(|near| near.seq != found.seq);
            hits.push(Hit { found, near, by_meaning });
        }
    }
    Ok(hits)
}

fn is_in_period(at_ms: i64, within: &Within) -> bool {
    (within.since_ms.unwrap_or(i64::MIN)..within.until_ms.unwrap_or(i64::MAX)).contains(&at_ms)
}
