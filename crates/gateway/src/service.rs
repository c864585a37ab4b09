//! Serves one home: a task for each platform, and one for each chat that has something to do.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use talaria_protocol::{
    CancellationToken, Facts, Hooks, Journal, JournalError, RowFilter, Rows, Sessions, Triggers,
};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::access::RateLimit;
use crate::adapter::Adapter;
use crate::extensions::Told;
use crate::inbox::{Arrival, INBOX};
use crate::outbox::{Clock, Outbox};
use crate::platforms::PLATFORMS;
use crate::settings::View;
use crate::{chats, hooks, listening};

/// How long running turns get to end at a stop. The others go on after the next start.
const GRACE: Duration = Duration::from_secs(10);
const AFTER_A_FAULT: Duration = Duration::from_secs(5);
/// Longer than any platform goes on delivering a message again.
const REMEMBERED_MS: i64 = 8 * 86_400_000;
const BETWEEN_TIDYINGS: Duration = Duration::from_secs(6 * 3600);

/// Sets variables of `.env`, or takes them out.
pub type SetVariables = Box<dyn Fn(&[(String, Option<&str>)]) -> Result<(), String> + Send + Sync>;

/// What stays the same while the daemon runs.
pub struct Ground {
    pub rows: Arc<dyn Rows>,
    pub journal: Arc<dyn Journal>,
    pub facts: Arc<dyn Facts>,
    pub outbox: Arc<Outbox>,
    pub triggers: Arc<dyn Triggers>,
    pub home: PathBuf,
    /// What `~` means.
    pub user_home: Option<PathBuf>,
    /// Holds a folder for each session, which that session can read and no tool can write. It is resolved.
    pub outputs: PathBuf,
    pub clock: Clock,
    pub set_variables: SetVariables,
    /// Why the daemon could not start with the config as it is now written.
    pub config_flaw: Box<dyn Fn() -> Option<String> + Send + Sync>,
    /// Asks the daemon to stop gracefully and start again.
    pub restart: Box<dyn Fn() + Send + Sync>,
}

/// What a reload replaces.
pub struct Served {
    pub view: View,
    pub sessions: Arc<dyn Sessions>,
    pub hooks: Vec<Arc<dyn Hooks>>,
    /// Whether a command that this session has left in the background still runs.
    pub has_background: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// `None` if recordings are only saved.
    pub transcriber: Option<Arc<dyn chats::Transcriber>>,
    /// An error says what is missing.
    pub voice: Result<Arc<dyn chats::Voice>, String>,
    /// Masks secrets.
    pub hide: Box<dyn Fn(&str) -> String + Send + Sync>,
    /// `platform_toolsets`, and the toolsets of the platforms that it does not name.
    pub toolsets: (BTreeMap<String, Vec<String>>, Vec<String>),
    /// The owner's workspace.
    pub workspace: PathBuf,
    /// Whether that is on another machine.
    pub is_far: bool,
    pub zone: TimeZone,
}

pub struct Gateway {
    pub(crate) ground: Ground,
    pub(crate) guest_messages: RateLimit,
    pub(crate) guest_bytes: RateLimit,
    pub(crate) stopping: CancellationToken,
    pub(crate) told: Told,
    served: watch::Sender<Arc<Served>>,
    /// What wakes each running task, by its group in the inbox.
    workers: watch::Sender<HashMap<String, Arc<Notify>>>,
}

type Listeners = HashMap<&'static str, (Arc<dyn Adapter>, JoinHandle<()>)>;

impl Gateway {
    pub fn new(ground: Ground, served: Served) -> Arc<Self> {
        Arc::new(Self {
            ground,
            guest_messages: RateLimit::new(60_000),
            guest_bytes: RateLimit::new(86_400_000),
            stopping: CancellationToken::new(),
            told: Told::default(),
            served: watch::Sender::new(Arc::new(served)),
            workers: watch::Sender::default(),
        })
    }

    /// A running turn ends on the settings that it began with.
    pub fn reload(&self, served: Served) {
        self.served.send_replace(Arc::new(served));
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.borrow().clone()
    }

    /// Listens until `stop`, and then waits a little for the turns that are running.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut reloads, mut listeners) = (self.served.subscribe(), Listeners::new());
        let platforms: Vec<_> = self.served().view.platforms.iter().map(|open| open.id).collect();
        self.tell_hooks("gateway:startup", None, || serde_json::json!({ "platforms": platforms }));
        while !stop.is_cancelled() {
            self.align(&mut listeners).await;
            if let Err(error) = self.take_up_and_tidy() {
                tracing::error!("cannot read the inbox: {error}");
            }
            stop.run_until_cancelled(tokio::time::timeout(BETWEEN_TIDYINGS, reloads.changed())).await;
        }
        listeners.values().for_each(|(_, task)| task.abort());
        self.stopping.cancel();
        let mut workers = self.workers.subscribe();
        if tokio::time::timeout(GRACE, workers.wait_for(HashMap::is_empty)).await.is_err() {
            tracing::info!("some turns are still running; they go on after the next start");
        }
    }

    /// Has exactly the configured adapters listen.
    async fn align(self: &Arc<Self>, listeners: &mut Listeners) {
        let served = self.served();
        for id in PLATFORMS.iter().map(|platform| platform.id) {
            let wanted = served.view.platform(id).map(|open| &open.adapter);
            if wanted
                .zip(listeners.get(id))
                .is_some_and(|(wanted, (adapter, _))| Arc::ptr_eq(wanted, adapter))
            {
                continue;
            }
            if let Some((_, task)) = listeners.remove(id) {
                task.abort();
                // Its successor may need its port.
                let _ = task.await;
            }
            match (wanted, served.view.broken.iter().find(|(broken, _)| *broken == id)) {
                (Some(adapter), _) => {
                    let task = tokio::spawn(listening::listen(self.clone(), id, adapter.clone()));
                    listeners.insert(id, (adapter.clone(), task));
                }
                (None, Some((_, cause))) => self.note_state(id, Some(cause), true),
                (None, None) => self.store_state(id, None, None),
            }
        }
    }

    fn take_up_and_tidy(self: &Arc<Self>) -> Result<(), JournalError> {
        let (rows, open) = (&*self.ground.rows, RowFilter { only_open: true, ..RowFilter::default() });
        for row in rows.rows(chats::BOOK, open)?.into_iter().chain(rows.rows(INBOX, open)?) {
            self.wake(&row.group);
        }
        rows.prune(INBOX, self.now_ms() - REMEMBERED_MS, 0)?;
        chats::tidy_notes(rows)
    }

    /// Has the group's task look at the inbox, and starts it if need be.
    pub(crate) fn wake(self: &Arc<Self>, group: &str) {
        self.workers.send_modify(|workers| {
            let start = || {
                let bell = Arc::<Notify>::default();
                tokio::spawn(self.clone().work(group.to_owned(), bell.clone()));
                bell
            };
            workers.entry(group.to_owned()).or_insert_with(start).notify_one();
        });
    }

    async fn work(self: Arc<Self>, group: String, bell: Arc<Notify>) {
        loop {
            let outcome = match hooks::is_group(&group) {
                true => hooks::serve(&self, &group).await,
                false => chats::serve(&self, &group, &bell).await,
            };
            if let Err(error) = &outcome {
                tracing::error!("{group}: {error}; trying again");
                self.stopping.run_until_cancelled(tokio::time::sleep(AFTER_A_FAULT)).await;
            }
            // Under the lock, so that what arrives now finds either this task or none.
            let retired = self.workers.send_if_modified(|workers| {
                let is_done = self.stopping.is_cancelled() || (outcome.is_ok() && !self.has_work(&group));
                is_done && workers.remove(&group).is_some()
            });
            if retired {
                return;
            }
        }
    }

    /// What arrived on a platform that is now switched off waits until it is on again.
    fn has_work(&self, group: &str) -> bool {
        let is_served =
            |arrival: &Arrival| self.served().view.platform(&arrival.inbound.chat.platform).is_some();
        Arrival::waiting(&*self.ground.rows, group, 1).map_or(true, |waiting| waiting.iter().any(is_served))
    }

    /// Whether the bot has been spoken to in this chat.
    pub(crate) fn knows(&self, group: &str) -> Result<bool, JournalError> {
        Ok(self.workers.borrow().contains_key(group) || self.ground.rows.row(chats::BOOK, group)?.is_some())
    }

    pub(crate) fn now_ms(&self) -> i64 {
        (self.ground.clock)()
    }

    pub(crate) fn local_time(&self, at_ms: i64) -> ZonedDateTime {
        ZonedDateTime::new(Timestamp::from_millisecond(at_ms).unwrap_or_default(), self.served().zone.clone())
    }

    /// An id in the usual form, whose end `unique` decides.
    pub(crate) fn session_id(&self, at_ms: i64, unique: &str) -> String {
        format!(
            "{}_{}",
            self.local_time(at_ms).strftime("%Y%m%d_%H%M%S"),
            &crate::pairing::fingerprint(unique)[..6]
        )
    }
}
