//! Posts the lines of `logs/events.jsonl` to a webhook: signed, in order, and at least once.
//!
//! It follows the file, so it has the steps of every process, masked as they were written, and no turn waits for
//! it. The log's rotation bounds what can pile up for a receiver that is down.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{Http, Method, NetError, Url, is_loopback};
use talaria_protocol::{Facts, text};
use talaria_server::digest;

use crate::config::Loaded;
use crate::{logging, models};

const PLACE: &str = "event-export";
const TROUBLE: &str = "event-export-trouble";
const BATCH_EVENTS: usize = 200;
/// Far above any line that Talaria writes.
const LINE_BYTES: u64 = 16_384;
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(15);
const SHORTEST_SECRET: usize = 16;

pub struct Export {
    url: Url,
    key: hmac::Key,
    http: Http,
    profile: String,
    /// The newest first.
    files: Vec<PathBuf>,
}

/// How far the receiver has come. A file is known by its first line, since its name changes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    file: Option<String>,
    offset: u64,
}

struct Batch {
    events: Vec<Value>,
    /// Whether lines before these were rotated away unsent.
    gap: bool,
    next: Place,
}

/// `None` if it is not wanted.
pub fn configured(loaded: &Loaded) -> Result<Option<Export>> {
    let settings = &loaded.config.logging;
    let Some(url) = settings.webhook_url.as_deref().map(str::trim).filter(|url| !url.is_empty()) else {
        return Ok(None);
    };
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.context("`logging.webhook_url` must begin with https:// or http://")?;
    let secret = settings.webhook_secret.as_deref().unwrap_or_default().trim();
    ensure!(
        secret.len() >= SHORTEST_SECRET && !secret.contains("${"),
        "`logging.webhook_secret` needs {SHORTEST_SECRET} characters or more; `openssl rand -hex 32` makes one"
    );
    let newest = loaded.home.logs().join(logging::EVENTS);
    let older = (1..=settings.backup_count).map(|number| newest.with_added_extension(number.to_string()));
    Ok(Some(Export {
        url,
        key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        http: models::http(&loaded.env),
        profile: loaded.home.profile.clone(),
        files: [newest.clone()].into_iter().chain(older).collect(),
    }))
}

/// Notes where the export begins, if it is new. One that is switched off loses its place, and has no backlog later.
pub fn begin(export: Option<&Export>, facts: &dyn Facts) -> Result<()> {
    match (export, facts.get(PLACE)?) {
        (Some(export), None) => {
            let newest = export.open()?.into_iter().next();
            let end = newest
                .map(|(name, file)| file.metadata().map(|it| Place { file: Some(name), offset: it.len() }));
            facts.swap(PLACE, None, Some(&json!(end.transpose()?.unwrap_or_default())), None)?;
        }
        (None, Some(old)) => drop(facts.swap(PLACE, Some(&old), None, None)?),
        (Some(_), Some(_)) | (None, None) => {}
    }
    Ok(())
}

impl Export {
    /// Never returns.
    pub async fn run(&self, facts: &dyn Facts) {
        let mut pause = POLL;
        loop {
            match self.send_next(facts).await {
                Ok(is_behind) => {
                    pause = POLL;
                    if is_behind {
                        tokio::task::yield_now().await;
                        continue;
                    }
                }
                Err(error) => {
                    let host = self.url.host_str().unwrap_or_default();
                    let text = format!("events do not reach {host}, and are kept for later: {error:#}");
                    tracing::warn!("{text}");
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    // The owner hears of it once, when it has lasted.
                    if pause == LONGEST_PAUSE {
                        let _ = facts.swap(TROUBLE, None, Some(&json!(true)), Some(&text));
                    }
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Says whether more may be waiting.
    async fn send_next(&self, facts: &dyn Facts) -> Result<bool> {
        let stored = facts.get(PLACE)?;
        let place: Place = stored.clone().map(serde_json::from_value).transpose()?.unwrap_or_default();
        let Some(Batch { events, gap, next }) = self.read(&place)?.filter(|batch| batch.next != place) else {
            return Ok(false);
        };
        let is_behind = events.len() == BATCH_EVENTS || next.file != place.file;
        if !events.is_empty() {
            self.post(json!({ "profile": self.profile, "gap": gap, "events": events }).to_string()).await?;
            if let Some(trouble) = facts.get(TROUBLE)? {
                facts.swap(TROUBLE, Some(&trouble), None, None)?;
            }
        }
        if gap {
            tracing::warn!("some events were rotated out of {} before they were exported", logging::EVENTS);
        }
        facts.swap(PLACE, stored.as_ref(), Some(&json!(next)), None)?;
        Ok(is_behind)
    }

    async fn post(&self, body: String) -> Result<()> {
        let now = jiff::Timestamp::now().as_second();
        let signature = hmac::sign(&self.key, format!("{now}.{body}").as_bytes());
        let request = self.http.private_request(Method::POST, self.url.clone(), is_loopback(&self.url))?;
        let request = request
            .header("content-type", "application/json")
            .header("x-webhook-timestamp", now)
            .header("x-webhook-signature-v2", text::hex(signature.as_ref()));
        let status = request.timeout(PATIENCE).body(body).send().await.map_err(NetError::from)?.status();
        ensure!(status.is_success(), "it answered HTTP {}; check `logging.webhook_url`", status.as_u16());
        Ok(())
    }

    /// The files that have a line, each with its lasting name, the newest first.
    fn open(&self) -> io::Result<Vec<(String, File)>> {
        let mut opened = Vec::new();
        for path in &self.files {
            let file = match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            if let Some(first) = line(&mut BufReader::new(&file))? {
                opened.push((digest([first]), file));
            }
        }
        // One that was rotated meanwhile is met twice.
        opened.dedup_by(|one, other| one.0 == other.0);
        Ok(opened)
    }

    fn read(&self, place: &Place) -> io::Result<Option<Batch>> {
        let mut files = self.open()?;
        let own = files.iter().position(|(name, _)| Some(name) == place.file.as_ref());
        files.truncate(own.map_or(files.len(), |own| own + 1));
        let (gap, mut offset) = (own.is_none() && place.file.is_some(), own.map_or(0, |_| place.offset));
        let (mut events, mut next) = (Vec::new(), None);
        while events.len() < BATCH_EVENTS
            && let Some((name, file)) = files.pop()
        {
            let mut reader = BufReader::new(file);
            reader.seek(SeekFrom::Start(offset))?;
            while events.len() < BATCH_EVENTS
                && let Some(line) = line(&mut reader)?
            {
                offset += line.len() as u64;
                events.extend(serde_json::from_slice::<Value>(&line).ok().filter(Value::is_object));
            }
            next = Some(Place { file: Some(name), offset: std::mem::take(&mut offset) });
        }
        Ok(next.map(|next| Batch { events, gap, next }))
    }
}

/// `None` at the end, also for a line that is still being written.
fn line(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok((line.ends_with(b"\n") || length as u64 == LINE_BYTES).then_some(line))
}
