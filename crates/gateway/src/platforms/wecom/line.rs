//! The bot's one connection, which carries what comes in and everything that goes out.
//!
//! A new connection evicts the old one. So whoever connects holds a lock in the home, and a process that
//! listens never makes a second connection to send.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::Url;
use talaria_protocol::Held;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::judged;
use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::{Api, harmless, text};
use crate::platforms::proof::fingerprint;
use crate::platforms::pulse::{Heard, Pulse};

const HEARTBEAT: Duration = Duration::from_secs(30);
/// For an answer, and for another process to hang up.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Line {
    pub api: Api,
    pub url: Url,
    pub bot: String,
    secret: String,
    /// It is empty until its holder has been let in.
    lock: PathBuf,
    is_listened_to: AtomicBool,
    open: Mutex<Option<mpsc::WeakSender<Job>>>,
}

/// A frame, and where its answer goes.
type Job = (Value, oneshot::Sender<Value>);

/// A way to send. The connection lasts while there is one.
pub struct Caller {
    api: Api,
    jobs: mpsc::Sender<Job>,
}

pub struct Connection {
    pulse: Pulse,
    jobs: mpsc::Receiver<Job>,
    _lock: Held,
}

impl Line {
    pub fn new(setup: &Setup<'_>, url: Url, bot: String, secret: String) -> Self {
        let api = Api::new("WeCom", setup.http, &[&secret]);
        let lock = setup.home.join(format!("wecom-{}.lock", &fingerprint(format!("{bot} {secret}"))[..8]));
        Self { api, url, bot, secret, lock, is_listened_to: false.into(), open: Mutex::default() }
    }

    /// Whether some process of this home has been let in with these credentials, and is still connected.
    pub fn is_in_use(&self) -> bool {
        let is_held = |file: File| {
            file.metadata().is_ok_and(|about| about.len() > 0)
                && matches!(Held::take(file), Err(TryLockError::WouldBlock))
        };
        File::open(&self.lock).is_ok_and(is_held)
    }

    /// Connects in order to listen.
    pub async fn pick_up(&self) -> Result<(Connection, Caller), Fault> {
        self.is_listened_to.store(true, Ordering::Relaxed);
        let (connection, caller) = self.connect().await?;
        *self.open.lock().await = Some(caller.jobs.downgrade());
        Ok((connection, caller))
    }

    /// Uses the open connection. In a process that does not listen, it makes one for the while.
    pub async fn caller(&self) -> Result<Caller, Fault> {
        let mut open = self.open.lock().await;
        if let Some(jobs) = open.as_ref().and_then(mpsc::WeakSender::upgrade).filter(|jobs| !jobs.is_closed())
        {
            return Ok(Caller { api: self.api.clone(), jobs });
        }
        if self.is_listened_to.load(Ordering::Relaxed) {
            return Err(Fault::new(FaultKind::Passing, "the connection to WeCom is being made again"));
        }
        let (connection, caller) = self.connect().await?;
        *open = Some(caller.jobs.downgrade());
        let unheard = |_| tracing::warn!("wecom: a message came while no gateway was listening, and is lost");
        tokio::spawn(connection.carry(unheard));
        Ok(caller)
    }

    async fn connect(&self) -> Result<(Connection, Caller), Fault> {
        let lock = Held(self.take_lock().await?);
        let mut pulse = Pulse::open(&self.api, self.url.clone(), HEARTBEAT).await?;
        let hello = frame("aibot_subscribe", None, json!({ "bot_id": self.bot, "secret": self.secret }));
        pulse.send(&hello).await?;
        let answer = async {
            loop {
                match pulse.next().await? {
                    Heard::Json(answer) if id_of(&answer) == id_of(&hello) => return Ok::<_, Fault>(answer),
                    Heard::Json(_) | Heard::Binary(_) | Heard::Beat => {}
                }
            }
        };
        let answer = timeout(PATIENCE, answer).await.map_err(|_| harmless(unanswered()))??;
        judged(&self.api, answer).map_err(|fault| match fault.kind {
            FaultKind::Refused => Fault { kind: FaultKind::Unusable, ..fault },
            _ => harmless(fault),
        })?;
        lock.0.set_len(1).map_err(|error| self.unlockable(&error))?;
        let (sender, jobs) = mpsc::channel(1);
        Ok((Connection { pulse, jobs, _lock: lock }, Caller { api: self.api.clone(), jobs: sender }))
    }

    async fn take_lock(&self) -> Result<File, Fault> {
        let file = File::options().append(true).create(true).open(&self.lock);
        let (file, deadline) = (file.map_err(|error| self.unlockable(&error))?, Instant::now() + PATIENCE);
        loop {
            match file.try_lock() {
                Ok(()) => return file.set_len(0).map(|()| file).map_err(|error| self.unlockable(&error)),
                Err(TryLockError::Error(error)) => return Err(self.unlockable(&error)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(PATIENCE / 600).await,
                Err(TryLockError::WouldBlock) => {
                    let cause = "another process of Talaria has the bot's one connection";
                    return Err(Fault::new(FaultKind::Passing, cause));
                }
            }
        }
    }

    fn unlockable(&self, error: &std::io::Error) -> Fault {
        let cause = format!("cannot lock {}: {error}; make it writable", self.lock.display());
        Fault::new(FaultKind::Passing, cause)
    }
}

impl Connection {
    /// Sends and answers until the connection fails or has no caller left. `heard` gets each callback.
    pub async fn carry(mut self, mut heard: impl FnMut(Value)) -> Result<(), Fault> {
        let mut awaited = HashMap::<String, oneshot::Sender<Value>>::new();
        loop {
            tokio::select! {
                job = self.jobs.recv() => {
                    let Some((frame, back)) = job else { return Ok(()) };
                    awaited.retain(|_, back| !back.is_closed());
                    awaited.insert(id_of(&frame).to_owned(), back);
                    self.pulse.send(&frame).await?;
                }
                next = self.pulse.next() => match next? {
                    Heard::Beat => {
                        let id = format!("ping_{}", fastrand::u64(..));
                        self.pulse.send(&json!({ "cmd": "ping", "headers": { "req_id": id } })).await?;
                    }
                    Heard::Json(event) if event["body"]["event"]["eventtype"] == "disconnected_event" => {
                        let cause = "another program has connected as this bot; stop it, or give it its own bot";
                        return Err(Fault::new(FaultKind::Unusable, cause));
                    }
                    Heard::Json(callback) if text(&callback["cmd"]).ends_with("_callback") => heard(callback),
                    Heard::Json(answer) => drop(awaited.remove(id_of(&answer)).map(|back| back.send(answer))),
                    Heard::Binary(_) => {}
                },
            }
        }
    }
}

impl Caller {
    /// `request` is the id of the callback that this answers. Returns the answer's body.
    pub async fn call(&self, command: &str, request: Option<&str>, body: Value) -> Result<Value, Fault> {
        let answer = self.post(command, request, body).await?;
        let answer = timeout(PATIENCE, answer).await.ok().and_then(Result::ok).ok_or_else(unanswered)?;
        Ok(judged(&self.api, answer)?["body"].clone())
    }

    /// The same without waiting for the answer.
    pub async fn post(
        &self,
        command: &str,
        request: Option<&str>,
        body: Value,
    ) -> Result<oneshot::Receiver<Value>, Fault> {
        let (back, answer) = oneshot::channel();
        let gone = |_| Fault::new(FaultKind::Passing, "the connection to WeCom has ended");
        self.jobs.send((frame(command, request, body), back)).await.map(|()| answer).map_err(gone)
    }
}

pub fn id_of(frame: &Value) -> &str {
    text(&frame["headers"]["req_id"])
}

fn frame(command: &str, request: Option<&str>, body: Value) -> Value {
    let id = request.map_or_else(|| format!("{command}_{}", fastrand::u64(..)), str::to_owned);
    json!({ "cmd": command, "headers": { "req_id": id }, "body": body })
}

fn unanswered() -> Fault {
    Fault::new(FaultKind::InDoubt, "WeCom did not answer")
}
