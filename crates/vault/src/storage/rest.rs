//! A vault behind Obsidian's Local REST API plugin.
//!
//! Only whole files are sent, by the oldest and plainest of the plugin's routes.
//!
//! Invariant: the key goes only to a server with the plugin's own certificate, or one that the system
//! trusts, or by plain HTTP to this machine.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use talaria_net::{Method, NetError, Pinned, StatusCode, Url, header, is_loopback, read_body};
use talaria_protocol::text;
use tokio::runtime::Runtime;

use super::{Listing, MAX_NOTE_BYTES, Stamp, Storage, check, digest, taken, too_large};
use crate::{Settings, is_dotted};

/// The plugin's settings, from the top of the vault. They hold its key and its certificate.
pub const PLUGIN_DATA: &str = ".obsidian/plugins/obsidian-local-rest-api/data.json";
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;

pub struct Rest {
    url: String,
    key: Option<String>,
    certificate: Option<PathBuf>,
    plugin_data: Option<PathBuf>,
    /// Made at the first request, and again after a failure, in case the certificate has changed.
    link: Mutex<Option<Arc<Link>>>,
}

struct Link {
    base: Url,
    key: String,
    client: Pinned,
    /// Its own, since callers block and may be on any thread.
    runtime: Option<Runtime>,
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// A header, and the body.
type Payload<'a> = Option<(header::HeaderName, &'static str, &'a [u8])>;

impl Rest {
    pub(crate) fn new(settings: &Settings, key: Option<String>) -> Option<Self> {
        Some(Self {
            url: settings.rest.url.clone()?,
            key,
            certificate: settings.rest.certificate.clone(),
            plugin_data: settings.path.as_ref().map(|folder| folder.join(PLUGIN_DATA)),
            link: Mutex::default(),
        })
    }

    /// The path of the note that is open in Obsidian.
    pub fn active(&self) -> io::Result<Option<String>> {
        #[derive(Deserialize)]
        struct Open {
            path: String,
        }
        let accept = Some((header::ACCEPT, "application/vnd.olrapi.note+json", &[][..]));
        Ok(self.json::<Open>(Method::GET, "active/", accept)?.map(|open| open.path))
    }

    /// Fails unless the plugin answers and takes the key.
    pub fn probe(&self) -> io::Result<()> {
        self.send(Method::GET, "vault/", None).map(drop)
    }

    fn connect(&self) -> Result<Link, String> {
        let base = Url::parse(&format!("{}/", self.url.trim().trim_end_matches('/'))).ok();
        let base = base.filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)));
        let base =
            base.ok_or("`vault.rest.url` must begin with https://, or with http:// for this machine")?;
        let data = self.plugin_data.as_ref().and_then(|path| std::fs::read(path).ok());
        let data: Value = data.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let key = self.key.as_deref().or(data["apiKey"].as_str()).ok_or(
            "the key of Obsidian's plugin is not set; run `talaria config set OBSIDIAN_API_KEY KEY`",
        )?;
        let unusable = |cause: String| format!("the plugin's certificate cannot be used: {cause}");
        let certificate = match &self.certificate {
            Some(path) => {
                Some(std::fs::read(path).map_err(|e| unusable(format!("{}: {e}", path.display())))?)
            }
            None => ["caCert", "cert"].iter().find_map(|name| data["crypto"][name].as_str()).map(Vec::from),
        };
        let client = Pinned::new(certificate.as_deref()).map_err(|error| unusable(error.to_string()))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = Some(runtime.map_err(|error| error.to_string())?);
        Ok(Link { base, key: key.trim().trim_start_matches("Bearer ").to_owned(), client, runtime })
    }

    /// `None` for a 404.
    fn send(&self, method: Method, route: &str, payload: Payload<'_>) -> io::Result<Option<Vec<u8>>> {
        let kept = || self.link.lock().unwrap_or_else(PoisonError::into_inner);
        let old = kept().clone();
        let link = old.map_or_else(|| self.connect().map(Arc::new), Ok).map_err(unreachable)?;
        let url = link.base.join(route).map_err(io::Error::other)?;
        let mut request = link.client.request(method, url).bearer_auth(&link.key).timeout(TIMEOUT);
        if let Some((name, value, body)) = payload {
            request = request.header(name, value).body(body.to_vec());
        }
        let exchange = async {
            let response = request.send().await?;
            Ok::<_, NetError>((response.status(), read_body(response, MAX_ANSWER_BYTES).await?))
        };
        let (sender, receiver) = std::sync::mpsc::channel();
        link.runtime.as_ref().map(|runtime| runtime.spawn(async move { sender.send(exchange.await) }));
        let answer = receiver.recv().map_err(io::Error::other)?;
        *kept() =
            answer.as_ref().is_ok_and(|(status, _)| *status != StatusCode::UNAUTHORIZED).then_some(link);
        match answer.map_err(|error| unreachable(self.explain(&error)))? {
            (status, body) if status.is_success() => Ok(Some(body)),
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (StatusCode::UNAUTHORIZED, _) => Err(unreachable(
                "Obsidian's plugin refused the key; copy it from the plugin's settings, and run \
                 `talaria config set OBSIDIAN_API_KEY KEY`"
                    .to_owned(),
            )),
            (status, body) => {
                let said: Value = serde_json::from_slice(&body).unwrap_or_default();
                let said = text::preview(said["message"].as_str().unwrap_or_default(), 200);
                Err(io::Error::other(format!("Obsidian's plugin answered {status}: {said}")))
            }
        }
    }

    fn explain(&self, error: &NetError) -> String {
        match error.to_string() {
            cause if cause.contains("certificate") => format!(
                "the certificate of {} is not trusted ({cause}); save the one in the plugin's settings as a \
                 file, and run `talaria config set vault.rest.certificate FILE`",
                self.url
            ),
            cause => format!(
                "Obsidian does not answer at {} ({cause}); start it, with the Local REST API plugin on",
                self.url
            ),
        }
    }

    fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        payload: Payload<'_>,
    ) -> io::Result<Option<T>> {
        let strange = |_| io::Error::other(format!("{} does not answer as Obsidian's plugin does", self.url));
        self.send(method, route, payload)?
            .map(|body| serde_json::from_slice(&body).map_err(strange))
            .transpose()
    }

    /// Of every note, in one request: a query's value comes back for each file.
    fn stamps(&self) -> io::Result<HashMap<String, Stamp>> {
        #[derive(Deserialize)]
        struct Row {
            filename: String,
            result: Value,
        }
        let query = json!({ "var": "stat" }).to_string();
        let query = Some((header::CONTENT_TYPE, "application/vnd.olrapi.jsonlogic+json", query.as_bytes()));
        let rows: Vec<Row> = self.json(Method::POST, "search/", query)?.unwrap_or_default();
        let stamp = |stat: &Value| Stamp {
            modified_ms: stat["mtime"].as_f64().unwrap_or_default() as i64,
            version: Some(digest(stat.to_string().into_bytes())),
        };
        Ok(rows.into_iter().map(|row| (row.filename, stamp(&row.result))).collect())
    }
}

impl Storage for Rest {
    fn list(&self, path: &str) -> io::Result<Listing> {
        #[derive(Default, Deserialize)]
        struct Folder {
            files: Vec<String>,
        }
        let (stamps, below) = (self.stamps()?, format!("{path}/"));
        let (mut listing, mut waiting) = (Listing::default(), vec![String::new()]);
        while let Some(folder) = waiting.pop() {
            let found: Folder = self.json(Method::GET, &route(&folder), None)?.unwrap_or_default();
            for own in found.files.iter().map(|name| format!("{folder}{name}")) {
                let is_wanted = path.is_empty() || own == path || own.starts_with(&below);
                if is_dotted(&own) || check(own.strip_suffix('/').unwrap_or(&own)).is_err() || own == folder {
                    continue;
                } else if own.ends_with('/') {
                    let goes_on =
                        (is_wanted || below.starts_with(&own)) && own.matches('/').count() <= MAX_DEPTH;
                    waiting.extend(goes_on.then_some(own));
                } else if is_wanted {
                    let stamp = stamps.get(&own).copied().unwrap_or_default();
                    listing.files.push((own, stamp));
                }
            }
        }
        Ok(listing)
    }

    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        check(path)?;
        match self.send(Method::GET, &route(path), None)? {
            Some(bytes) if bytes.len() > MAX_NOTE_BYTES => Err(too_large()),
            found => Ok(found),
        }
    }

    fn write(&self, path: &str, content: &[u8]) -> io::Result<()> {
        check(path)?;
        // As text, the plugin would drop a BOM.
        let body = Some((header::CONTENT_TYPE, "application/octet-stream", content));
        self.send(Method::PUT, &route(path), body)?.map(drop).ok_or_else(|| ErrorKind::NotFound.into())
    }

    /// The old file goes only once the new one has been read back.
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let content = self.read(from)?.ok_or(ErrorKind::NotFound)?;
        if self.read(to)?.is_some() {
            return Err(taken(to));
        }
        self.write(to, &content)?;
        if self.read(to)?.as_ref() != Some(&content) {
            return Err(io::Error::other(format!("{to} does not read back as written, so {from} was kept")));
        }
        self.remove(from)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        check(path)?;
        self.send(Method::DELETE, &route(path), None)?.map(drop).ok_or_else(|| ErrorKind::NotFound.into())
    }
}

fn route(path: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-');
    format!("vault/{}", utf8_percent_encode(path, ESCAPED))
}

/// The kind says that no file is at fault, and that the next would fare no better.
fn unreachable(cause: String) -> io::Error {
    io::Error::new(ErrorKind::NotConnected, cause)
}
