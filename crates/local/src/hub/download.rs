//! Downloads one file. What arrived is kept for the next attempt, in this process or another, and
//! the file takes its real name only once its length and hash are right.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use talaria_net::header::{CONTENT_RANGE, RANGE};
use talaria_net::{Method, StatusCode};
use talaria_protocol::{ModelError, ModelErrorKind};
use tokio::io::AsyncWriteExt;

use super::{Blob, Cache, Hub};
use crate::engine::in_background;
use crate::fault::Fault;

const REPORT_EVERY: Duration = Duration::from_millis(100);

type Report<'a> = &'a (dyn Fn(u64) + Sync);

pub(super) async fn download(
    hub: &Hub<'_>,
    commit: &str,
    blob: &Blob,
    cache: &Cache<'_>,
    report: Report<'_>,
) -> Result<(), Fault> {
    let disk = |error: io::Error| cache.cannot_write(&error);
    let whole = cache.blob(&blob.id);
    let partial = whole.with_extension("incomplete");
    // While another process downloads the file, its progress is ours.
    let _lock = cache.lock(&blob.id, || report(length(&partial))).await.map_err(disk)?;

    if !whole.is_file() || length(&whole) != blob.size {
        let transfer = Transfer { hub, commit, blob, cache, partial: &partial, report };
        let resumed = length(&partial) > 0;
        // If bytes from an earlier run took part, they may be the bad ones.
        let sound = transfer.complete().await? || (resumed && transfer.complete().await?);
        if !sound {
            return Err(Fault::permanent(format!(
                "{} of {} arrived with the wrong length or SHA-256, and was discarded; run again, or set HF_ENDPOINT to another mirror",
                blob.name, hub.repo.id,
            )));
        }
        fs::rename(&partial, &whole).map_err(disk)?;
    }
    cache.link(commit, &blob.name, &blob.id).map_err(disk)
}

struct Transfer<'a> {
    hub: &'a Hub<'a>,
    commit: &'a str,
    blob: &'a Blob,
    cache: &'a Cache<'a>,
    partial: &'a Path,
    report: Report<'a>,
}

impl Transfer<'_> {
    /// Finishes the partial file, and says whether it is sound. If it is not, it is deleted.
    async fn complete(&self) -> Result<bool, Fault> {
        loop {
            let before = length(self.partial);
            match self.extend(before).await {
                Ok(()) => break,
                // A broken transfer is taken up again for as long as that gets further.
                Err(Fault::Other(ModelError { kind: ModelErrorKind::Transient { .. }, .. }))
                    if length(self.partial) > before => {}
                Err(fault) => return Err(fault),
            }
        }
        let sound = length(self.partial) == self.blob.size
            && (!self.blob.hashed || self.hash().await? == self.blob.id);
        if !sound {
            fs::remove_file(self.partial).map_err(|error| self.cache.cannot_write(&error))?;
        }
        Ok(sound)
    }

    /// Makes one request for everything after the first `done` bytes.
    async fn extend(&self, mut done: u64) -> Result<(), Fault> {
        let disk = |error: io::Error| self.cache.cannot_write(&error);
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(self.partial).await.map_err(disk)?;
        (self.report)(done);
        if done >= self.blob.size {
            return Ok(());
        }
        let mut request = self.hub.file(Method::GET, self.commit, &self.blob.name)?;
        if done > 0 {
            request = request.header(RANGE, format!("bytes={done}-"));
        }
        let mut response = self.hub.send(request).await?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            done = 0;
            file.set_len(0).await.map_err(disk)?;
        } else if !response
            .headers()
            .get(CONTENT_RANGE)
            .is_some_and(|range| range.as_bytes().starts_with(format!("bytes {done}-").as_bytes()))
        {
            return Err(self.hub.unreachable("it sent the wrong part of a file", false));
        }

        let mut reported = Instant::now();
        while done <= self.blob.size
            && let Some(chunk) = self.hub.patiently(response.chunk()).await?
        {
            file.write_all(&chunk).await.map_err(disk)?;
            // The file's length is where the next attempt starts, so no write may stay pending.
            file.flush().await.map_err(disk)?;
            done += chunk.len() as u64;
            if reported.elapsed() >= REPORT_EVERY {
                (self.report)(done);
                reported = Instant::now();
            }
        }
        if done < self.blob.size {
            return Err(self.hub.unreachable("the transfer ended early", true));
        }
        file.sync_all().await.map_err(disk)
    }

    async fn hash(&self) -> Result<String, Fault> {
        let path = self.partial.to_owned();
        let hash = in_background(move || {
            let mut hasher = Sha256::new();
            io::copy(&mut File::open(path)?, &mut hasher)?;
            Ok(format!("{:x}", hasher.finalize()))
        });
        let path = self.partial.display();
        hash.await.map_err(|error| {
            Fault::permanent(format!("cannot read {path}: {error}; delete it and run again"))
        })
    }
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
