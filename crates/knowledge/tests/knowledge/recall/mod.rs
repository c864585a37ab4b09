//! Search of the past, on the real store.

mod dates;
mod meaning;
mod privacy;
mod upkeep;
mod words;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_knowledge::recall::{Answer, Recall, RemovedMemory, Seeker, Sources};
use talaria_protocol::{
    Archive, Audience, Embedder, Entry, Journal, JournalError, Origin, Record, Reply, Rows, Seq, SessionInfo,
    ToolCall, ToolResult, ToolStatus, Trust,
};
use talaria_store::{Disk, Store};

/// A Wednesday.
const NOW: &str = "2026-03-11T10:00:00+08:00";
const SECRET: &str = "hunter2-0123456789-abcdefghij";

struct Past {
    store: Arc<Store>,
    recall: Arc<Recall>,
    lengths: Mutex<HashMap<String, Seq>>,
    home: tempfile::TempDir,
}

struct Kept(Arc<Store>);

impl Sources for Kept {
    fn archive(&self, local_too: bool) -> Result<Box<dyn Archive>, JournalError> {
        self.0.archive(local_too)
    }

    fn rows(&self) -> Result<Arc<dyn Rows>, JournalError> {
        Ok(self.0.clone())
    }

    fn removed_memories(&self, _: &Audience) -> Result<Vec<RemovedMemory>, String> {
        Ok(vec![RemovedMemory { text: "The gazebo was painted 藍色".into(), at_ms: ms(NOW) }])
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        text.replace(SECRET, "«secret»").into()
    }

    fn now(&self) -> Result<jiff::ZonedDateTime, String> {
        Ok(jiff::ZonedDateTime::new(NOW.parse().unwrap(), jiff::tz::TimeZone::fixed(jiff::tz::offset(8))))
    }
}

impl Past {
    fn new() -> Self {
        Self::with(None)
    }

    fn with(embedder: Option<Arc<dyn Embedder>>) -> Self {
        Self::in_home(tempfile::tempdir().unwrap(), embedder)
    }

    fn in_home(home: tempfile::TempDir, embedder: Option<Arc<dyn Embedder>>) -> Self {
        let store = Arc::new(Store::open(home.path(), Disk::Local).unwrap());
        let recall = Recall::new(Box::new(Kept(store.clone())), embedder);
        Self { store, recall, lengths: Mutex::default(), home }
    }

    /// A session for each text, named by its place.
    fn of(texts: &[&str]) -> Self {
        let past = Self::new();
        texts.iter().enumerate().for_each(|(place, text)| past.add(&place.to_string(), [said(text)]));
        past
    }

    fn add(&self, session: &str, entries: impl IntoIterator<Item = Entry>) {
        self.add_as(session, Trust::Owner, ms(NOW), entries);
    }

    /// A session's source is what follows a colon in its name.
    fn add_as(&self, session: &str, trust: Trust, at_ms: i64, entries: impl IntoIterator<Item = Entry>) {
        let mut lengths = self.lengths.lock().unwrap();
        let length = lengths.entry(session.to_owned()).or_default();
        let record = |entry| {
            *length += 1;
            Record { seq: *length, at_ms, origin: Origin { trust, door: "cli".into(), source: None }, entry }
        };
        let info = SessionInfo {
            id: session.to_owned(),
            title: None,
            preview: String::new(),
            source: session.split_once(':').map_or("cli", |(_, source)| source).to_owned(),
            workspace: "/work".into(),
            started_at_ms: at_ms,
            updated_at_ms: at_ms,
        };
        self.store.append(&info, &entries.into_iter().map(record).collect::<Vec<_>>()).unwrap();
    }

    async fn ask_as(&self, seeker: Seeker, request: Value) -> Result<Answer, String> {
        self.recall.answer(&serde_json::from_value(request).unwrap(), seeker).await
    }

    async fn ask(&self, request: Value) -> Value {
        json!(self.ask_as(owner(), request).await.unwrap())
    }

    /// The sessions of the matches that have all of the words, the best first.
    async fn find(&self, query: &str) -> Vec<String> {
        let answer = self.ask(json!({ "query": query, "limit": 50, "window": 0 })).await;
        if answer["notes"].is_null() { column(&answer["results"], "session_id") } else { Vec::new() }
    }

    fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.path().join("talaria.db")).unwrap()
    }
}

fn owner() -> Seeker {
    Seeker {
        audience: Audience::owner("present".into()),
        sees_local_only: true,
        turn: None,
        max_bytes: 1_000_000,
        patience: Duration::from_secs(600),
        stop: Default::default(),
    }
}

fn ms(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    let cell = |row: &Value| row[key].as_str().map_or_else(|| row[key].to_string(), str::to_owned);
    rows.as_array().unwrap().iter().map(cell).collect()
}

fn said(text: &str) -> Entry {
    serde_json::from_value(json!({ "type": "input", "key": "", "text": text, "stamp": "" })).unwrap()
}

fn replied(text: &str) -> Entry {
    Entry::Reply(Reply { text: text.into(), ..Reply::default() })
}

fn called(name: &str, arguments: Value) -> Entry {
    let call = ToolCall { id: "c".into(), name: name.into(), arguments: arguments.to_string(), echo: None };
    Entry::Reply(Reply { calls: vec![call], ..Reply::default() })
}

fn finished(tool: &str, status: ToolStatus, content: Value) -> Entry {
    let (content, detail) = (content.to_string(), String::new());
    let result = ToolResult { status, content, detail, diff: None, changes: Vec::new(), duration_ms: 0 };
    Entry::ToolFinished { call: "c".into(), tool: tool.into(), summary: String::new(), result }
}
