//! A run is one turn that a request has asked for. Every route that talks to the agent starts one and follows it.
//!
//! [`start`] admits it, `drive` holds its link on a task of its own, and any number of [`Follower`]s read its
//! [`Log`] at their own pace, so a slow client costs no memory and holds nothing up. A run that is `kept` also
//! has a row, by which it goes on after a crash and is found later. What was said stays in the journal alone.

mod drive;
mod follow;
mod log;
mod place;
mod stored;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_protocol::{Answer, CancellationToken, Image, MAX_INPUT_BYTES, text};
use tokio::sync::{mpsc, watch};

use crate::{Api, ApiError, Caller, Request, Result, digest, now_ms};
pub use follow::{Follower, Update};
pub use log::{Log, Outcome, Status, Step, StepKind};
pub use place::{Place, Said, Speaker};
pub(crate) use stored::{BOOK, forget, recover};

/// For the requests of all runs that have not ended.
const MAX_HELD_BYTES: usize = 300_000_000;

/// What a route asks for.
#[derive(Default)]
pub struct Order {
    pub place: Place,
    pub message: Message,
    /// As the client wrote it.
    pub model: Option<String>,
    /// Whether the client can answer an approval. A narrowed key never can.
    pub can_ask: bool,
    /// Whether it can be found later, and goes on after a crash. An `Idempotency-Key` implies it.
    pub kept: bool,
    /// Whether it goes on when its follower leaves. An `Idempotency-Key` implies it.
    pub detached: bool,
    /// Whether its steps have the whole arguments and results of calls, which costs reads of the journal.
    pub detailed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    pub images: Vec<Image>,
    /// Is added to the session's prompt, from now on.
    pub instructions: Option<String>,
}

pub struct Run {
    pub about: About,
    detached: bool,
    log: watch::Sender<Log>,
    stop: CancellationToken,
    answers: mpsc::UnboundedSender<(String, Answer)>,
}

/// What is settled when a run is admitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct About {
    /// Also the key of its message in the journal.
    pub id: String,
    /// The id of its key.
    pub owner: String,
    pub session: String,
    /// What the client calls the session.
    pub session_name: String,
    pub model: String,
    pub created_at_ms: i64,
    can_ask: bool,
    kept: bool,
    detailed: bool,
    /// Of the request, if it had an `Idempotency-Key`.
    fingerprint: Option<String>,
    /// Of the request, or of its message if downloads have made that larger.
    #[serde(default)]
    bytes: usize,
}

/// The runs that have not ended.
#[derive(Default)]
pub struct Runs {
    /// Held from the look at a session to its run's place in the queue.
    admission: Mutex<()>,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    runs: HashMap<String, Arc<Run>>,
    queues: HashMap<String, Queue>,
}

/// A session's runs go one at a time, each when the one before has closed its link.
struct Queue {
    unfinished: usize,
    /// The newest run's id, and what fires once it has let go of the session.
    last: (String, CancellationToken),
}

/// Starts the run that `order` describes, or gives the one that the request's `Idempotency-Key` has started.
/// `prefix` begins its id, such as `run_`.
pub fn start(request: &Request, prefix: &str, order: impl FnOnce() -> Result<Order>) -> Result<Arc<Run>> {
    let Request { api, caller, .. } = request;
    let (served, key) = (api.served(), request.header("idempotency-key")?);
    let fingerprint = key.map(|_| fingerprint(request)).transpose()?;
    let id = match key {
        Some(key) => format!("{prefix}{}", &digest([&caller.key.id, key])[..32]),
        None => format!("{prefix}{:032x}", fastrand::u128(..)),
    };
    let _admission = api.runs.admission.lock().unwrap_or_else(PoisonError::into_inner);
    if key.is_some()
        && let Some(earlier) = find(api, caller, &id)?
    {
        if earlier.about.fingerprint != fingerprint {
            let message = "this Idempotency-Key was used for a different request; send a new key";
            return Err(ApiError::new(422, "idempotency_key_reused", message));
        }
        // One that failed before its message was stored has done nothing, so it may be tried again.
        if earlier
            .read(|log| log.began || log.outcome.as_ref().is_none_or(|it| it.status() != Status::Failed))
        {
            return Ok(earlier);
        }
    }
    let most = served.settings.max_concurrent_runs;
    if most > 0 && api.runs.count() >= most {
        let message =
            format!("{most} turns are under way; try again, or raise `api_server.max_concurrent_runs`");
        return Err(ApiError::too_many(message, 1));
    }
    let Order { place, mut message, model, can_ask, kept, detached, detailed } = order()?;
    message.check()?;
    let bytes = request.body.len().max(message.images.iter().map(|image| image.base64.len()).sum());
    if api.runs.live().runs.values().map(|run| run.about.bytes).sum::<usize>() + bytes > MAX_HELD_BYTES {
        let limit = text::size(MAX_HELD_BYTES as u64);
        return Err(ApiError::too_many(format!("the turns under way may hold {limit}; try again"), 1));
    }
    message.text = (served.hide)(&message.text);
    message.instructions =
        message.instructions.filter(|it| !it.trim().is_empty()).map(|it| (served.hide)(&it));
    let about = About {
        id,
        owner: caller.key.id.clone(),
        session: place.id.clone(),
        session_name: place.name.clone(),
        model: model.map_or_else(|| api.model_name(), |model| text::head(&model, 256).to_owned()),
        created_at_ms: now_ms(),
        can_ask,
        kept: kept || key.is_some(),
        detailed,
        fingerprint,
        bytes,
    };
    place.seed(api, &served, caller)?;
    stored::open(api, &about, &message)?;
    Ok(drive::spawn(api, caller.clone(), about, detached || key.is_some(), Log::default(), message))
}

/// The caller's run with this id, if it is under way or was kept.
pub fn find(api: &Api, caller: &Caller, id: &str) -> Result<Option<Arc<Run>>> {
    let live = api.runs.live().runs.get(id).cloned();
    match live {
        Some(run) => Ok(Some(run).filter(|run| run.about.owner == caller.key.id)),
        None => stored::find(api, caller, id),
    }
}

/// The same for requests that differ only in spacing and the order of fields.
fn fingerprint(request: &Request) -> Result<String> {
    let mut body: Value = request.json()?;
    body.sort_all_objects();
    let session = request.header("x-hermes-session-id")?.unwrap_or_default();
    Ok(digest([&request.id, session, &body.to_string()]))
}

impl Message {
    fn check(&self) -> Result<()> {
        if self.text.trim().is_empty() && self.images.is_empty() {
            return Err(ApiError::invalid("the message is empty"));
        }
        if self.text.len().max(self.instructions.as_ref().map_or(0, String::len)) > MAX_INPUT_BYTES {
            let limit = text::size(MAX_INPUT_BYTES as u64);
            return Err(ApiError::new(
                413,
                "message_too_long",
                format!("a message may have {limit} of text"),
            ));
        }
        Ok(())
    }
}

impl Run {
    pub fn read<T>(&self, look: impl FnOnce(&Log) -> T) -> T {
        look(&self.log.borrow())
    }

    /// From its start. To drop the follower stops the run, unless that is detached.
    pub fn follow(self: &Arc<Self>) -> Follower {
        Follower::new(self.clone(), !self.detached)
    }

    /// The same for an onlooker, whose leaving never stops it.
    pub fn watch(self: &Arc<Self>) -> Follower {
        Follower::new(self.clone(), false)
    }

    /// To drop the future is to drop a follower.
    pub async fn outcome(self: &Arc<Self>) -> Outcome {
        let _follower = self.follow();
        self.until(|log| log.outcome.clone()).await
    }

    pub async fn until<T>(&self, look: impl Fn(&Log) -> Option<T>) -> T {
        let mut log = self.log.subscribe();
        loop {
            if let Some(found) = look(&log.borrow_and_update()) {
                return found;
            }
            // It cannot fail, as the run has the sender.
            let _ = log.changed().await;
        }
    }

    pub fn status(&self) -> Status {
        self.read(|log| match &log.outcome {
            Some(outcome) => outcome.status(),
            None if self.stop.is_cancelled() => Status::Stopping,
            None if log.question.is_some() => Status::WaitingForApproval,
            None if log.began => Status::Running,
            None => Status::Queued,
        })
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Answers the open question, and gives the call that it was about.
    pub fn answer(&self, answer: Answer) -> Option<String> {
        let mut call = None;
        self.log.send_modify(|log| call = log.question.take());
        call.filter(|call| self.answers.send((call.clone(), answer)).is_ok())
    }
}

impl Runs {
    pub fn count(&self) -> usize {
        self.live().runs.len()
    }

    /// Whether a run of this session is under way or waits.
    pub fn is_busy(&self, session: &str) -> bool {
        self.live().queues.get(session).is_some_and(|queue| queue.unfinished > 0)
    }

    /// Returns once the session's runs so far have let go of it, which the last does just after its outcome.
    pub async fn released(&self, session: &str) {
        let last = self.live().queues.get(session).map(|queue| queue.last.1.clone());
        if let Some(last) = last {
            last.cancelled().await;
        }
    }

    /// Whether none will end by itself.
    pub(crate) fn are_at_rest(&self) -> bool {
        self.live().runs.values().all(|run| run.status() == Status::WaitingForApproval)
    }

    fn live(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
