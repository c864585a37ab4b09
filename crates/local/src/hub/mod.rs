//! Fetches a model from the Hugging Face hub, or a mirror of it, into the shared cache.
//!
//! Names and hashes that the hub sends are checked before they become part of a path.

mod cache;
mod download;

use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use talaria_net::header::{ACCEPT_ENCODING, CONTENT_LENGTH, ETAG};
use talaria_net::{Method, NetError, RequestBuilder, Response, Url, read_body};
use talaria_protocol::{ModelError, Progress};

use crate::Opener;
use crate::fault::Fault;
use crate::files::{Files, Weights, is_relative};
use crate::spec::Repo;
pub use cache::Cache;

/// How long the hub may send nothing.
const STALL: Duration = Duration::from_secs(60);
const MAX_LISTING: usize = 16 << 20;

pub async fn fetch(opener: &Opener<'_>, repo: &Repo, cache: &Cache<'_>) -> Result<Files, Fault> {
    let hub = Hub::new(opener, repo)?;
    let Listing { sha: commit, siblings } = hub.list().await?;
    let names: Vec<String> =
        siblings.iter().map(|file| file.rfilename.clone()).filter(|name| is_relative(name)).collect();
    let weights = Weights::choose(&names, repo.pick.as_deref()).map_err(|cause| match repo.pick {
        // The hub lacks this file, as it might lack the repository.
        Some(_) => Fault::Refused(format!("cannot use {}: {cause}", repo.id)),
        None => Fault::permanent(format!("cannot use {}: {cause}", repo.id)),
    })?;

    let mut blobs = Vec::new();
    for name in weights.with_companions() {
        if let Some(file) = siblings.iter().find(|file| file.rfilename == name) {
            blobs.push(hub.describe(&commit, file).await?);
        }
    }
    let total = blobs.iter().fold(0, |total: u64, blob| total.saturating_add(blob.size));
    if total > opener.memory {
        return Err(Fault::Memory { name: repo.to_string(), needed: total, available: opener.memory });
    }

    let report = |done| (opener.watch)(Progress::Download { name: repo.id.clone(), done, total });
    let mut before = 0;
    for blob in &blobs {
        // Equal counts mean the end, which has not come until the last file is verified.
        let progress = |done: u64| report(done.saturating_add(before).min(total.saturating_sub(1)));
        download::download(&hub, &commit, blob, cache, &progress).await?;
        before = before.saturating_add(blob.size);
    }
    cache.set_main(&commit).map_err(|error| cache.cannot_write(&error))?;
    report(total);
    Ok(Files { folder: cache.snapshot(&commit), weights })
}

#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

/// A file in a listing. Mirrors may give only its name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sibling {
    rfilename: String,
    size: Option<u64>,
    blob_id: Option<String>,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    sha256: String,
}

/// A file to download.
struct Blob {
    name: String,
    size: u64,
    /// Its name in the cache: hexadecimal.
    id: String,
    /// Whether `id` is the SHA-256 of its content.
    hashed: bool,
}

struct Hub<'a> {
    opener: &'a Opener<'a>,
    repo: &'a Repo,
    endpoint: Url,
}

impl<'a> Hub<'a> {
    fn new(opener: &'a Opener<'a>, repo: &'a Repo) -> Result<Self, Fault> {
        if opener.options.offline {
            return Err(Fault::permanent(format!(
                "{repo} is not on disk and downloads are off; unset HF_HUB_OFFLINE, or name a folder with --model local:FOLDER"
            )));
        }
        match Url::parse(&opener.options.endpoint) {
            Ok(endpoint) if matches!(endpoint.scheme(), "http" | "https") => {
                Ok(Self { opener, repo, endpoint })
            }
            _ => Err(Fault::permanent(
                "HF_ENDPOINT is not an http or https URL; correct or unset it".to_owned(),
            )),
        }
    }

    async fn list(&self) -> Result<Listing, Fault> {
        let request = self.request(
            Method::GET,
            &format!("api/models/{}/revision/main", self.repo.id),
            Some("blobs=true"),
        )?;
        let body = self.patiently(read_body(self.send(request).await?, MAX_LISTING)).await?;
        let listing = serde_json::from_slice(&body).ok().filter(|listing: &Listing| is_hash(&listing.sha));
        listing.ok_or_else(|| self.unreachable("its answer is not a list of files", false))
    }

    async fn describe(&self, commit: &str, file: &Sibling) -> Result<Blob, Fault> {
        let name = file.rfilename.clone();
        let listed = file.lfs.as_ref().map(|lfs| lfs.sha256.clone()).or_else(|| file.blob_id.clone());
        let (size, id) = match (file.size, listed) {
            (Some(size), Some(id)) => (size, Some(id)),
            _ => {
                let response = self.send(self.file(Method::HEAD, commit, &name)?).await?;
                let header = |name: &str| response.headers().get(name)?.to_str().ok();
                let size = header(CONTENT_LENGTH.as_str()).and_then(|length| length.parse().ok());
                let size =
                    size.ok_or_else(|| self.unreachable(&format!("it gives no size for {name}"), false))?;
                // Past a redirect to a storage server, an ETag may look like a SHA-256 and be something else.
                let tag = header("x-linked-etag").or(header("x-repo-commit").and(header(ETAG.as_str())));
                (size, tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned()))
            }
        };
        Ok(match id.filter(|id| is_hash(id)) {
            Some(id) => Blob { name, size, hashed: id.len() == 64, id },
            None => Blob {
                id: format!("{:x}", Sha256::digest(format!("{commit}/{name}"))),
                name,
                size,
                hashed: false,
            },
        })
    }

    fn file(&self, method: Method, commit: &str, name: &str) -> Result<RequestBuilder, Fault> {
        let request = self.request(method, &format!("{}/resolve/{commit}/{name}", self.repo.id), None)?;
        Ok(request.header(ACCEPT_ENCODING, "identity"))
    }

    fn request(&self, method: Method, path: &str, query: Option<&str>) -> Result<RequestBuilder, Fault> {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        url.set_query(query);
        let request = self
            .opener
            .http
            .request(method, url)
            .map_err(|error| self.unreachable(&error.to_string(), false))?;
        Ok(match &self.opener.options.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let response = self.patiently(request.send()).await?;
        match response.status().as_u16() {
            200..300 => Ok(response),
            status @ (401 | 403 | 404 | 410 | 451) => {
                Err(Fault::Refused(format!("the hub refused {} (HTTP {status})", self.repo.id)))
            }
            status => Err(self.unreachable(&format!("HTTP {status}"), matches!(status, 408 | 429 | 500..))),
        }
    }

    /// Waits for one step of a transfer, but not for ever.
    async fn patiently<T, E: Into<NetError>>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        match tokio::time::timeout(STALL, step).await {
            Ok(result) => result
                .map_err(Into::into)
                .map_err(|error: NetError| self.unreachable(&error.to_string(), error.transient)),
            Err(_) => {
                Err(self.unreachable(&format!("nothing arrived for {} seconds", STALL.as_secs()), true))
            }
        }
    }

    fn unreachable(&self, cause: &str, transient: bool) -> Fault {
        let message = format!(
            "cannot download {} from {}: {cause}; check the connection and run again to resume, or set HF_ENDPOINT to a mirror",
            self.repo.id,
            self.endpoint.host_str().unwrap_or_default(),
        );
        Fault::Other(if transient { ModelError::transient(message) } else { ModelError::permanent(message) })
    }
}

/// Whether `text` is a SHA-1 or a SHA-256.
fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
