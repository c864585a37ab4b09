//! A list of models that answers as one: each request goes to the first that is not known to be down.
//!
//! Invariant: no step down the list is silent. The owner hears of an outage once, and of its end.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use talaria_protocol::{
    Facts, Memo, Message, Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply, Request, Watch,
    tokens,
};

use crate::health::{Patient, Standing};
use crate::retry::{LONGEST_ASKED_WAIT, persist};
use crate::{Endpoint, Health};

/// How long a model is left alone after passing faults have used up its retries.
const SHORT_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);
/// The longest `Retry-After` that is sat out while another model could answer.
const PATIENCE_WITH_A_SPARE: Duration = Duration::from_secs(20);

/// A place in the config that names a model. It is opened only once it is needed.
#[async_trait]
pub trait Candidate: Send + Sync {
    /// Such as `fallback 1`.
    fn role(&self) -> &str;

    /// What to call it while it cannot be opened: its role, unless the user has named a model for it.
    fn name(&self) -> &str;

    async fn open(&self, watch: Watch<'_>) -> Result<Opened, Unopened>;
}

pub struct Opened {
    pub model: Arc<dyn Model>,
    /// `None` for the built-in model.
    pub endpoint: Option<Endpoint>,
}

pub enum Unopened {
    Failed(ModelError),
    /// It is not meant to serve this session, for this reason. That is no outage.
    RuledOut(String),
}

#[derive(Clone)]
pub struct FallbackRules {
    pub facts: Arc<dyn Facts>,
    pub retries: u32,
    /// How long a model that fails for good is skipped before it is tried again.
    pub probe_interval: Duration,
}

pub struct Fallback {
    list: List,
    /// The slot that was last asked.
    active: AtomicUsize,
    /// Of the slot that was opened first.
    info: ModelInfo,
}

struct List {
    slots: Vec<Slot>,
    rules: FallbackRules,
}

struct Slot {
    candidate: Box<dyn Candidate>,
    ready: OnceLock<Ready>,
    /// Why it could not be opened, and when.
    failure: Mutex<Option<(ModelError, Instant)>>,
}

struct Ready {
    opened: Opened,
    patient: Patient,
    /// The window that an overflow has proved, or 0.
    window: AtomicU32,
}

impl Fallback {
    /// Opens the first model that can be expected to answer.
    pub async fn open(
        candidates: Vec<Box<dyn Candidate>>,
        rules: FallbackRules,
        watch: Watch<'_>,
    ) -> Result<Self, ModelError> {
        let slot = |candidate| Slot { candidate, ready: OnceLock::new(), failure: Mutex::default() };
        let list = List { slots: candidates.into_iter().map(slot).collect(), rules };
        let (mut found, mut failures) = (None, Vec::new());
        for index in 0..list.slots.len() {
            match list.ready(index, watch).await {
                Ok(ready) if list.health().is_down(&ready.patient) => found = found.or(Some((index, ready))),
                Ok(ready) => {
                    found = Some((index, ready));
                    break;
                }
                Err(error) => failures.push((index, error)),
            }
        }
        let (index, ready) = found.ok_or_else(|| list.all_failed(failures))?;
        let info = ready.opened.model.info().clone();
        Ok(Self { list, active: index.into(), info })
    }

    fn active(&self) -> Option<&Ready> {
        self.list.slots.get(self.active.load(Relaxed))?.ready.get()
    }
}

#[async_trait]
impl Model for Fallback {
    fn info(&self) -> &ModelInfo {
        self.active().map_or(&self.info, |ready| ready.opened.model.info())
    }

    fn window(&self) -> Option<u32> {
        let proved = self.active().map(|ready| ready.window.load(Relaxed)).filter(|tokens| *tokens > 0);
        self.info().context_length.into_iter().chain(proved).min()
    }

    fn sees(&self) -> Option<bool> {
        match &self.active()?.opened.endpoint {
            Some(endpoint) => endpoint.sees(&*self.list.rules.facts),
            None => Some(false),
        }
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let (list, count) = (&self.list, self.list.slots.len());
        // A memo holds one model's encoding, so each has its own.
        let mut memos: Vec<Arc<Memo>> = request.memo.take();
        memos.resize_with(count, Arc::default);
        request.memo.keep(memos.clone());

        // Those known to be down come last: one attempt at them is better than no answer.
        let mut queue: std::collections::VecDeque<_> = (0..count).map(|index| (index, false)).collect();
        let (fitted_to, mut failures) = (self.active.load(Relaxed), Vec::new());
        while let Some((index, last_resort)) = queue.pop_front() {
            let ready = match list.ready(index, watch).await {
                Ok(ready) => ready,
                Err(error) => {
                    failures.push((index, error));
                    continue;
                }
            };
            let standing = list.health().claim(&ready.patient, list.rules.probe_interval);
            if standing == Standing::Down && !last_resort {
                queue.push_back((index, true));
                continue;
            }
            self.active.store(index, Relaxed);
            // The history was fitted to another window, and some servers drop what is too much without a word.
            if index > fitted_to
                && let Some(window) =
                    self.window().filter(|window| tokens::of_request(request) > u64::from(*window))
            {
                return Err(ModelError::overflow(format!(
                    "the conversation does not fit the window of {}, which has {window} tokens",
                    ready.patient.name
                )));
            }
            if index != fitted_to && has_images(request) && self.sees() == Some(false) {
                let message = format!("{} cannot see images", ready.patient.name);
                return Err(ModelError { kind: ModelErrorKind::Images { blind: true }, message });
            }
            let has_spare = !queue.is_empty();
            let has_sound_spare = queue.iter().any(|(_, known_down)| !known_down);
            let retries = if standing != Standing::Up && has_spare { 0 } else { list.rules.retries };
            let patience = if has_sound_spare { PATIENCE_WITH_A_SPARE } else { LONGEST_ASKED_WAIT };
            let request = Request { memo: &memos[index], ..request };
            match persist(&*ready.opened.model, retries, patience, request, watch).await {
                Ok(reply) => {
                    list.health()
                        .worked(&ready.patient)
                        .into_iter()
                        .for_each(|news| watch(Progress::Warning(news)));
                    return Ok(reply);
                }
                Err(error @ ModelError { kind: ModelErrorKind::Overflow { window }, .. }) => {
                    window.into_iter().for_each(|tokens| list.adopt(ready, tokens));
                    return Err(error);
                }
                Err(error @ ModelError { kind: ModelErrorKind::Images { blind }, .. }) => {
                    let endpoint = ready.opened.endpoint.as_ref().filter(|_| blind && has_images(request));
                    endpoint.into_iter().for_each(|endpoint| endpoint.remember_blindness(&*list.rules.facts));
                    return Err(error);
                }
                Err(error) => {
                    let news = list.note_failure(&ready.patient, &error);
                    if has_spare {
                        watch(Progress::Restart);
                        news.into_iter().for_each(|news| watch(moving_on(&news)));
                    }
                    failures.push((index, error));
                }
            }
        }
        Err(list.all_failed(failures))
    }
}

impl List {
    fn health(&self) -> Health<'_> {
        Health::new(&*self.rules.facts)
    }

    /// The slot's model, opened if need be. A failure to open holds for a while.
    async fn ready(&self, index: usize, watch: Watch<'_>) -> Result<&Ready, ModelError> {
        let Slot { candidate, ready, failure } = &self.slots[index];
        if let Some(ready) = ready.get() {
            return Ok(ready);
        }
        let failure = || failure.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((error, _)) = failure().as_ref().filter(|(error, at)| at.elapsed() < self.pause(error)) {
            return Err(error.clone());
        }
        let (role, is_last) = (candidate.role(), index + 1 == self.slots.len());
        let (error, news) = match candidate.open(watch).await {
            Ok(opened) => {
                let news = self.health().worked(&Patient::unopened(candidate.name()));
                news.into_iter().for_each(|news| watch(Progress::Warning(news)));
                let patient = match &opened.endpoint {
                    Some(endpoint) => Patient::remote(role, endpoint),
                    None => Patient::built_in(role, opened.model.info()),
                };
                return Ok(ready.get_or_init(|| Ready { opened, patient, window: AtomicU32::new(0) }));
            }
            Err(Unopened::RuledOut(reason)) => (ModelError::unusable(&reason), Some(reason)),
            // With nothing to step down to, the error itself tells the owner.
            Err(Unopened::Failed(error)) if self.slots.len() == 1 => return Err(error),
            Err(Unopened::Failed(error)) => {
                let news = self.health().failed(
                    &Patient::unopened(candidate.name()),
                    &error.message,
                    Duration::ZERO,
                );
                (error, news)
            }
        };
        let earlier = failure().replace((error.clone(), Instant::now()));
        news.filter(|_| earlier.is_none() && !is_last).into_iter().for_each(|news| watch(moving_on(&news)));
        Err(error)
    }

    /// What the owner has yet to hear of this failure.
    fn note_failure(&self, patient: &Patient, error: &ModelError) -> Option<String> {
        match error.kind {
            ModelErrorKind::Unusable | ModelErrorKind::Transient { .. } => {
                self.health().failed(patient, &error.message, self.pause(error))
            }
            ModelErrorKind::Permanent | ModelErrorKind::Overflow { .. } | ModelErrorKind::Images { .. } => {
                Some(format!("{} failed on this request: {error}", patient.name))
            }
        }
    }

    fn pause(&self, error: &ModelError) -> Duration {
        match error.kind {
            ModelErrorKind::Transient { wait } => {
                SHORT_PAUSE.min(self.rules.probe_interval).max(wait.unwrap_or_default().min(LONGEST_PAUSE))
            }
            ModelErrorKind::Unusable
            | ModelErrorKind::Permanent
            | ModelErrorKind::Overflow { .. }
            | ModelErrorKind::Images { .. } => self.rules.probe_interval,
        }
    }

    fn adopt(&self, ready: &Ready, window: u32) {
        ready.window.store(window, Relaxed);
        let news =
            |endpoint: &&Endpoint| endpoint.info.context_length.is_none_or(|believed| window < believed);
        if let Some(endpoint) = ready.opened.endpoint.as_ref().filter(news) {
            endpoint.remember_window(&*self.rules.facts, window);
        }
    }

    fn all_failed(&self, mut failures: Vec<(usize, ModelError)>) -> ModelError {
        if let [(_, only)] = &failures[..] {
            return only.clone();
        }
        failures.sort_by_key(|(index, _)| *index);
        let line = |(index, error): &(usize, ModelError)| {
            format!("\n{}: {error}", self.slots[*index].candidate.role())
        };
        ModelError::permanent(format!(
            "no model could answer{}",
            failures.iter().map(line).collect::<String>()
        ))
    }
}

fn has_images(request: Request<'_>) -> bool {
    request
        .messages
        .iter()
        .any(|message| matches!(message, Message::User { images, .. } if !images.is_empty()))
}

fn moving_on(news: &str) -> Progress {
    Progress::Warning(format!("{news} (moving on to the next model)"))
}
