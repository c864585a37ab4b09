//! A hub on loopback that serves what a test gives it, and misbehaves on request.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use sha2::{Digest, Sha256};
use talaria_local::Options;
use tempfile::TempDir;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

pub struct Hub {
    state: Arc<Mutex<State>>,
    /// Point at this hub and at an empty cache.
    pub options: Options,
    _cache: TempDir,
}

#[derive(Default)]
pub struct State {
    repos: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    /// Each request's line and headers, in lower case.
    pub requests: Vec<String>,
    /// Answer everything with this.
    pub status: Option<u16>,
    /// Hang up after this many bytes of each of the next downloads.
    pub cuts: Vec<usize>,
    pub corrupts: bool,
    pub ignores_ranges: bool,
    /// List only names, as some mirrors do.
    pub terse: bool,
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Hub {
    pub fn start() -> Self {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let endpoint = format!("http://{}/mirror/", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let served = state.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| serve(stream.unwrap(), &served)));
        let options =
            Options { cache_dir: cache.path().to_owned(), endpoint, offline: false, ..crate::offline() };
        Self { state, options, _cache: cache }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn add(&self, repo: &str, name: &str, bytes: Vec<u8>) {
        self.state().repos.entry(repo.to_owned()).or_default().insert(name.to_owned(), bytes);
    }

    pub fn cached(&self, repo: &str, path: &str) -> PathBuf {
        self.options.cache_dir.join(format!("models--{}", repo.replace('/', "--"))).join(path)
    }

    /// Where each download was asked to start.
    pub fn downloads(&self) -> Vec<usize> {
        self.state()
            .requests
            .iter()
            .filter(|request| request.starts_with("get") && request.contains("/resolve/"))
            .map(|request| start(request))
            .collect()
    }
}

fn start(request: &str) -> usize {
    request
        .split_once("range: bytes=")
        .map_or(0, |(_, rest)| rest.split('-').next().unwrap().parse().unwrap())
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let lines: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(path) = lines.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let request = lines.join("\n").to_lowercase();
    let (status, headers, mut body) =
        state.lock().unwrap().answer(path.strip_prefix("/mirror/").unwrap(), &request);
    let head = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    if request.starts_with("head") {
        body.clear();
    } else if path.contains("/resolve/") {
        let cuts = &mut state.lock().unwrap().cuts;
        body.truncate(if cuts.is_empty() { usize::MAX } else { cuts.remove(0) });
    }
    // The client may have hung up.
    let _ = stream.write_all(&[head.as_bytes(), &body].concat());
}

impl State {
    fn answer(&mut self, path: &str, request: &str) -> (u16, String, Vec<u8>) {
        self.requests.push(request.to_owned());
        let found = match path.strip_prefix("api/models/") {
            Some(rest) => self.listing(rest.split_once("/revision/main").unwrap().0),
            None => self.file(path, start(request)),
        };
        found.filter(|_| self.status.is_none()).unwrap_or((
            self.status.unwrap_or(403),
            String::new(),
            Vec::new(),
        ))
    }

    fn listing(&self, repo: &str) -> Option<(u16, String, Vec<u8>)> {
        let describe = |(name, bytes): (&String, &Vec<u8>)| match self.terse {
            true => json!({ "rfilename": name }),
            false => {
                json!({ "rfilename": name, "size": bytes.len(), "blobId": COMMIT, "lfs": { "sha256": sha256(bytes) } })
            }
        };
        let siblings: Vec<_> = self.repos.get(repo)?.iter().map(describe).collect();
        Some((200, String::new(), json!({ "sha": COMMIT, "siblings": siblings }).to_string().into_bytes()))
    }

    fn file(&self, path: &str, start: usize) -> Option<(u16, String, Vec<u8>)> {
        let (repo, name) = path.split_once(&format!("/resolve/{COMMIT}/"))?;
        let mut bytes = self.repos.get(repo)?.get(name)?.clone();
        let headers = format!("etag: \"{}\"\r\nx-repo-commit: {COMMIT}\r\n", sha256(&bytes));
        if self.corrupts {
            *bytes.last_mut()? ^= 1;
        }
        if start == 0 || self.ignores_ranges {
            return Some((200, headers, bytes));
        }
        let range = format!("content-range: bytes {start}-{}/{}\r\n", bytes.len() - 1, bytes.len());
        Some((206, headers + &range, bytes.split_off(start)))
    }
}
