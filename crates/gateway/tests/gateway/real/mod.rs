//! The adapters whose other side runs here: Synapse, mail servers, InspIRCd, ntfy, Home Assistant and HTTP.

mod email;
mod email_trust;
mod homeassistant;
mod irc;
mod matrix;
mod ntfy;
mod webhook;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use talaria_gateway::adapter::{
    Adapter, Attachment, Body, Fault, FaultKind, Inbound, Intake, Opened, Part, Sender, Setup,
};
use talaria_gateway::platforms::PLATFORMS;
use talaria_net::Http;
use talaria_protocol::{Address, Trust};
use tokio::task::JoinHandle;

pub fn try_open(id: &str, variables: &[(&str, String)], extra: Value, home: &Path) -> Opened {
    let variable =
        &|name: &str| variables.iter().rfind(|(key, _)| *key == name).map(|(_, value)| value.clone());
    let extra = extra.as_object().cloned().unwrap_or_default();
    let setup = Setup { token: None, extra: &extra, variable, http: &Http::default(), home };
    (PLATFORMS.iter().find(|platform| platform.id == id).expect("the platform is listed").open)(&setup)
}

fn open(id: &str, variables: &[(&str, String)]) -> Arc<dyn Adapter> {
    try_open(id, variables, Value::Null, Path::new("/nonexistent"))
        .expect("it opens")
        .expect("it has credentials")
}

/// Stands for the gateway's inbox, and outlives the adapters as its database does.
#[derive(Clone, Default)]
pub struct Tray(Arc<Mutex<Held>>);

#[derive(Default)]
pub struct Held {
    pub arrivals: Vec<Inbound>,
    taken: usize,
    cursor: Option<Value>,
    connected: bool,
    pub disk_is_full: bool,
    /// How often that has kept arrivals out.
    pub refused: usize,
    pub undelivered: Vec<String>,
    /// Eve is a stranger until this is set.
    eve_may_speak: bool,
}

#[async_trait]
impl Intake for Tray {
    fn cursor(&self) -> Result<Option<Value>, Fault> {
        Ok(self.held().cursor.clone())
    }

    async fn accept(&self, mut arrivals: Vec<Inbound>, cursor: Option<Value>) -> Result<usize, Fault> {
        let mut held = self.held();
        if held.disk_is_full && !arrivals.is_empty() {
            held.refused += 1;
            return Err(Fault::new(FaultKind::Passing, "the disk is full"));
        }
        arrivals.retain(|new| held.arrivals.iter().all(|old| old.key != new.key));
        held.cursor = cursor.or(held.cursor.take());
        held.arrivals.extend_from_slice(&arrivals);
        Ok(arrivals.len())
    }

    fn connected(&self) {
        self.held().connected = true;
    }

    fn standing(&self, sender: &Sender) -> Option<Trust> {
        (!sender.id.contains("eve") || self.held().eve_may_speak).then_some(Trust::Guest)
    }

    fn undelivered(&self, chat: &str, cause: &str) -> Result<(), Fault> {
        self.held().undelivered.push(format!("{chat}: {cause}"));
        Ok(())
    }
}

impl Tray {
    pub fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().expect("no test panics with the lock")
    }

    /// Returns once the adapter says that it is connected.
    pub async fn listen(&self, adapter: &Arc<dyn Adapter>) -> JoinHandle<Fault> {
        self.held().connected = false;
        let (adapter, tray) = (adapter.clone(), self.clone());
        let listening = tokio::spawn(async move { adapter.listen(&tray).await });
        until("it connects", || self.held().connected || listening.is_finished()).await;
        if !self.held().connected {
            panic!("it did not connect: {:?}", listening.await);
        }
        listening
    }

    /// The oldest arrival that has not been looked at.
    pub async fn next(&self) -> Inbound {
        let last = format!("something arrives after {:?}", self.held().arrivals.last());
        until(&last, || self.waiting() > 0).await;
        let mut held = self.held();
        held.taken += 1;
        held.arrivals[held.taken - 1].clone()
    }

    pub async fn message(&self) -> Message {
        let Inbound { chat, direct, sender, body, .. } = self.next().await;
        let Body::Message { id, text, mentioned, quoted, attachments } = body else { panic!("{body:?}") };
        Message { chat, direct, sender, id, text, mentioned, quoted: quoted.unwrap_or_default(), attachments }
    }

    pub fn waiting(&self) -> usize {
        let held = self.held();
        held.arrivals.len() - held.taken
    }
}

#[derive(Debug)]
pub struct Message {
    pub chat: Address,
    pub direct: bool,
    pub sender: Sender,
    pub id: String,
    pub text: String,
    pub mentioned: bool,
    pub quoted: String,
    pub attachments: Vec<Attachment>,
}

pub async fn stop(listening: JoinHandle<Fault>) {
    listening.abort();
    if let Ok(fault) = listening.await {
        panic!("it had stopped by itself: {fault}");
    }
}

pub async fn until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + Duration::from_secs(90);
    while !happened() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn part<'a>(key: &'a str, to: &'a Address, plain: &'a str) -> Part<'a> {
    let ticket = &Value::Null;
    Part { key, to, text: None, plain, reply_to: None, ticket, unfinished: false, buttons: &[], files: &[] }
}

pub fn address(platform: &str, chat: &str) -> Address {
    Address { platform: platform.to_owned(), chat: chat.to_owned(), thread: None }
}

#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}
