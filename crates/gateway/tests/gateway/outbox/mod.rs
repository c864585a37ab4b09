//! The outbox on a real database, with platforms that record and a clock that the test holds.

mod alerts;
mod delivery;
mod holding;
mod replies;
mod targets;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use talaria_gateway::adapter::{Adapter, Attachment, Fault, FaultKind, Intake, Limit, Markup, Part, Traits};
use talaria_gateway::outbox::{Ground, Outbox, Route, Routes};
use talaria_protocol::{Address, Delivery, Letter, Post};
use talaria_store::{Disk, Store};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const CHAT: Traits = Traits {
    markup: Markup::TelegramHtml,
    limit: Limit::Characters(100),
    edits: true,
    buttons: true,
    idempotent_for: None,
    pace: Duration::from_secs(1),
    max_file_bytes: 1000,
    files_with_text: false,
};
const KEYED: Traits = Traits { idempotent_for: Some(Duration::from_secs(120)), ..CHAT };

#[derive(Clone, Copy)]
enum Then {
    Work,
    Fail(FaultKind),
    /// Shows the message, and then fails.
    Doubt,
    /// Shows the message, and never answers.
    Hang,
}

#[derive(Debug, Clone, Default)]
struct Message {
    key: String,
    chat: String,
    text: String,
    reply_to: Option<String>,
    buttons: usize,
    files: Vec<String>,
}

#[derive(Default)]
struct Record {
    script: VecDeque<Then>,
    /// Chats for which every call fails.
    down: Vec<(String, FaultKind)>,
    calls: Vec<(Instant, String)>,
    shown: Vec<Message>,
}

struct Recorder {
    traits: Traits,
    record: Mutex<Record>,
}

impl Recorder {
    fn record(&self) -> std::sync::MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    fn then(&self, script: impl IntoIterator<Item = Then>) {
        self.record().script.extend(script);
    }

    fn texts(&self) -> Vec<String> {
        self.record().shown.iter().map(|message| message.text.clone()).collect()
    }

    fn gaps(&self) -> Vec<u64> {
        self.record().calls.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs()).collect()
    }

    async fn call(&self, edited: Option<usize>, part: &Part<'_>) -> Result<String, Fault> {
        let text = part.text.unwrap_or(part.plain).to_owned();
        assert!(text.chars().count() <= talaria_gateway::render::capacity(self.traits.limit), "{text}");
        assert!(part.key.len() <= 25 && part.key.chars().all(|c| c.is_ascii_alphanumeric()));
        let (then, place) = {
            let record = &mut *self.record();
            record.calls.push((Instant::now(), part.key.to_owned()));
            let down =
                record.down.iter().find(|(chat, _)| *chat == part.to.chat).map(|(_, kind)| Then::Fail(*kind));
            let then = down.or_else(|| record.script.pop_front()).unwrap_or(Then::Work);
            if let Then::Fail(kind) = then {
                return Err(Fault::new(kind, "it is broken"));
            }
            let message = Message {
                key: part.key.to_owned(),
                chat: part.to.chat.clone(),
                text,
                reply_to: part.reply_to.map(str::to_owned),
                buttons: part.buttons.len(),
                files: part.files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect(),
            };
            let same = record.shown.iter().position(|shown| shown.key == part.key);
            let same = same.filter(|_| self.traits.idempotent_for.is_some());
            match (edited, same) {
                (Some(place), _) => record.shown[place] = message,
                (None, Some(_)) => {}
                (None, None) => record.shown.push(message),
            }
            (then, same.unwrap_or(record.shown.len() - 1))
        };
        match then {
            Then::Doubt => Err(Fault::new(FaultKind::InDoubt, "it hung up")),
            Then::Hang => std::future::pending().await,
            Then::Work | Then::Fail(_) => Ok(place.to_string()),
        }
    }
}

#[async_trait]
impl Adapter for Recorder {
    async fn check(&self) -> Result<String, Fault> {
        Ok("recorder".into())
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    async fn listen(&self, _: &dyn Intake) -> Fault {
        std::future::pending().await
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        self.call(None, part).await
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        self.call(message.parse().ok(), part).await.map(drop)
    }

    async fn download(&self, _: &Attachment, _: usize) -> Result<Vec<u8>, Fault> {
        Err(Fault::new(FaultKind::Refused, "it has no files"))
    }
}

/// A home with the platforms `slack` and `telegram`, whose home channels are their chats `1`.
struct Desk {
    folder: tempfile::TempDir,
    store: Arc<Store>,
    slack: Arc<Recorder>,
    telegram: Arc<Recorder>,
    routes: Routes,
    began: (Instant, i64),
}

fn at(target: &str) -> Address {
    let mut parts = target.split(':').map(str::to_owned);
    Address { platform: parts.next().unwrap(), chat: parts.next().unwrap(), thread: parts.next() }
}

fn letter(to: &str, text: &str) -> Letter {
    Letter {
        key: text.to_owned(),
        to: at(to),
        text: text.to_owned(),
        files: Vec::new(),
        from: "job brief".to_owned(),
        urgent: false,
        expires_at_ms: None,
        tell_session: false,
        outside: None,
    }
}

fn ms(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

fn state(outbox: &Outbox, key: &str) -> String {
    match outbox.delivery(key).unwrap().unwrap() {
        Delivery::Sent { .. } => "sent".to_owned(),
        Delivery::Waiting { reason } => format!("waiting: {reason}"),
        Delivery::Dropped { reason } => format!("dropped: {reason}"),
    }
}

fn run(outbox: &Arc<Outbox>) -> JoinHandle<()> {
    let outbox = outbox.clone();
    tokio::spawn(async move { outbox.run(std::future::pending()).await })
}

/// Ends it wherever it stands, as `kill -9` would.
async fn kill(daemon: JoinHandle<()>) {
    daemon.abort();
    assert!(daemon.await.unwrap_err().is_cancelled());
}

impl Desk {
    fn new(traits: Traits) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(folder.path(), Disk::of(folder.path())).unwrap());
        let [slack, telegram] = [(); 2].map(|()| Arc::new(Recorder { traits, record: Mutex::default() }));
        let mut routes = Routes::default();
        for (id, adapter) in [("slack", slack.clone()), ("telegram", telegram.clone())] {
            let address = |written: &str| {
                let (chat, thread) =
                    written.split_once(':').map_or((written, None), |(chat, thread)| (chat, Some(thread)));
                chat.parse::<i64>().map_err(|_| "a chat is a number".to_owned())?;
                Ok((chat.to_owned(), thread.map(str::to_owned)))
            };
            routes
                .platforms
                .insert(id.to_owned(), Route { adapter, address, home: Some(at(&format!("{id}:1"))) });
        }
        let began = (Instant::now(), jiff::Timestamp::now().as_millisecond());
        Self { folder, store, slack, telegram, routes, began }
    }

    fn outbox(&self) -> Arc<Outbox> {
        let (store, (instant, began_ms)) = (self.store.clone(), self.began);
        let ground = Ground {
            rows: store.clone(),
            facts: store.clone(),
            alerts: Box::new(move |after| store.alerts_after(after)),
            is_urgent: Box::new(|alert| alert.text.contains("fire")),
            folder: self.folder.path().join("outbox"),
            clock: Arc::new(move || began_ms + instant.elapsed().as_millis() as i64),
        };
        Arc::new(Outbox::new(ground, self.routes.clone()))
    }

    fn start(&self) -> (Arc<Outbox>, JoinHandle<()>) {
        let outbox = self.outbox();
        (outbox.clone(), run(&outbox))
    }
}
