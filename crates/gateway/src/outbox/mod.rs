//! Delivers letters and replies to chats.
//!
//! Any process posts; the one that holds the lock drains. Each chat is served in order, part by part,
//! and a part is marked on the disk before and after it is sent. A crash can therefore repeat a part but
//! never lose one, and a repeat that the platform cannot rule out carries [`REPEAT_LABEL`].
//!
//! Invariant: nothing here calls a model or knows which platform it is talking to.

mod alerts;
mod archive;
mod drain;
mod lanes;
mod posting;
mod preview;
mod quiet;
mod report;
mod routes;
mod slip;
mod step;
mod tool;
mod transmit;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use talaria_protocol::{Address, Alert, Delivery, Destination, Facts, JournalError, Letter, Post, Rows};
use tokio::sync::watch;

use crate::adapter::{Button, Fault, FaultKind, Traits};
pub use posting::{MAX_FILES, MAX_TEXT_BYTES, left_out};
pub use quiet::QuietHours;
pub use report::Undelivered;
pub use routes::{Place, Route, Routes, Target};
pub use tool::send_message;

/// Ends a message that the chat may have had before.
pub const REPEAT_LABEL: &str = "(This may be a repeat.)";
/// The book of delivered letters that a chat's session has yet to be told of. The group is the address,
/// and the value `{text, outside}`.
pub const NOTES: &str = "notes";

/// `Rows::revision` tells only of other processes, and this one may hold several outboxes of a home.
static CHANGED: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;
/// The alerts after the one with this number, oldest first, with their numbers.
pub type AlertFeed = Box<dyn Fn(i64) -> Result<Vec<(i64, Alert)>, JournalError> + Send + Sync>;

/// What an outbox stands on.
pub struct Ground {
    pub rows: Arc<dyn Rows>,
    /// Where it raises alerts of its own.
    pub facts: Arc<dyn Facts>,
    pub alerts: AlertFeed,
    /// Whether an alert passes quiet hours.
    pub is_urgent: Box<dyn Fn(&Alert) -> bool + Send + Sync>,
    /// Its own folder, for the lock and the copies of files.
    pub folder: PathBuf,
    pub clock: Clock,
}

pub struct Outbox {
    ground: Ground,
    routes: Mutex<Arc<Routes>>,
    /// The replies that are being written, by key.
    streams: Mutex<BTreeMap<String, preview::Stream>>,
}

/// An answer to a person. It goes ahead of letters, and quiet hours never hold it.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// A key that was posted before changes nothing.
    pub key: String,
    pub to: Address,
    /// Markdown. `render::literal` and `text::fenced` keep other text as it is.
    pub text: String,
    /// The platform's id of the message that it answers.
    pub reply_to: Option<String>,
    /// Left out where [`Traits::buttons`] is false.
    pub buttons: Vec<Button>,
    /// They are copied at once. The caller has checked that it may read them.
    pub files: Vec<PathBuf>,
    /// Whether the channel's archive gets a copy: for a turn's answer, but not for a notice.
    pub archive: bool,
    /// Where outside text behind it came from, which that copy notes.
    pub outside: Option<String>,
}

impl Reply {
    pub fn new(key: impl Into<String>, to: Address, text: impl Into<String>) -> Self {
        let (key, text) = (key.into(), text.into());
        Self {
            key,
            to,
            text,
            reply_to: None,
            buttons: Vec::new(),
            files: Vec::new(),
            archive: false,
            outside: None,
        }
    }
}

impl Outbox {
    /// Touches neither the disk nor the network.
    pub fn new(ground: Ground, routes: Routes) -> Self {
        Self { ground, routes: Mutex::new(Arc::new(routes)), streams: Mutex::default() }
    }

    /// Takes new adapters and settings. Whatever has been failing is tried again at once.
    pub fn reload(&self, routes: Routes) {
        *lock(&self.routes) = Arc::new(routes);
        CHANGED.send_replace(());
    }

    pub fn routes(&self) -> Arc<Routes> {
        lock(&self.routes).clone()
    }

    pub fn is_quiet(&self) -> bool {
        self.routes().quiet_at(self.now_ms()).is_some()
    }

    /// `None` if the platform is not configured.
    pub fn traits(&self, platform: &str) -> Option<Traits> {
        self.routes().platforms.get(platform).map(|route| route.adapter.traits())
    }

    /// Returns once the reply is on the disk. If its key was streamed, it replaces what was shown.
    pub async fn reply(&self, reply: Reply) -> Result<(), String> {
        lock(&self.streams).remove(&reply.key);
        self.post_reply(reply).await
    }

    /// Shows a reply as far as it is written, in one message that is edited at the platform's pace. It
    /// never waits. End it with [`Outbox::reply`] under the same key, which works after a restart too.
    /// Where messages cannot be edited it does nothing.
    pub fn stream(&self, so_far: Reply) {
        if self.traits(&so_far.to.platform).is_some_and(|traits| traits.edits) {
            let mut streams = lock(&self.streams);
            let was_unshown = streams.get(&so_far.key).is_some_and(|stream| stream.unshown);
            let stream = preview::Stream { reply: so_far, unshown: true, abandoned: false };
            streams.insert(stream.reply.key.clone(), stream);
            if !was_unshown {
                CHANGED.send_replace(());
            }
        }
    }

    /// Ends a stream that will have no reply. What was shown stays, and gets a last edit to say so.
    pub fn abandon(&self, key: &str) {
        if let Some(stream) = lock(&self.streams).get_mut(key) {
            (stream.unshown, stream.abandoned) = (true, true);
            CHANGED.send_replace(());
        }
    }

    /// Takes the buttons off the reply `key`, and adds the plain line `outcome`, such as "Approved".
    /// A second call, or one for an unknown key, changes nothing.
    pub async fn settle(&self, key: &str, outcome: &str) -> Result<(), String> {
        self.post_settlement(key, outcome).await
    }

    /// Shows that a reply is being written, until the future is dropped.
    pub async fn typing(&self, chat: &Address) -> Infallible {
        loop {
            let routes = self.routes();
            let shown = match routes.platforms.get(&chat.platform) {
                Some(route) => route.adapter.typing(chat).await,
                None => Ok(()),
            };
            tokio::time::sleep(match shown {
                Ok(()) => Duration::from_secs(4),
                Err(Fault { kind: FaultKind::Limited(wait), .. }) => wait.max(Duration::from_secs(4)),
                Err(_) => Duration::from_secs(60),
            })
            .await;
        }
    }

    /// Delivers until `stop` is ready, then gives what is being sent five seconds to finish. While
    /// another process drains, it waits for its turn.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        drain::serve(self, stop).await;
    }

    /// Returns once all that can go now has gone, or after `patience`. If no other process drains, this
    /// one does, and tries each chat once.
    pub async fn drain(&self, patience: Duration) -> Result<(), String> {
        let is_done = || Ok(self.waiting()?.iter().all(|letter| !letter.reason.is_empty()));
        drain::once(self, patience, &is_done).await
    }

    /// As [`Outbox::drain`], for the sake of one letter. Says what became of it.
    pub async fn deliver(&self, key: &str, patience: Duration) -> Result<Delivery, String> {
        let state = || self.delivery(key)?.ok_or_else(|| format!("no letter has the key {key}"));
        let is_done = || Ok(!matches!(state()?, Delivery::Waiting { reason } if reason.is_empty()));
        drain::once(self, patience, &is_done).await?;
        state()
    }

    fn now_ms(&self) -> i64 {
        (self.ground.clock)()
    }
}

#[async_trait]
impl Post for Outbox {
    fn resolve(&self, target: &str, origin: Option<&Address>) -> Result<Vec<Destination>, String> {
        self.routes().resolve(target, origin, &|| self.seen_chats())
    }

    async fn post(&self, letter: Letter) -> Result<(), String> {
        self.post_letter(letter).await
    }

    fn delivery(&self, key: &str) -> Result<Option<Delivery>, String> {
        self.state_of(key).map_err(|error| error.0)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
