//! Holds files for a platform that takes no upload, and fetches or asks for them later.
//!
//! They are on the disk, since the process that sends one need not be the one that is called.
//! Invariant: a file is given out only for a claim that was signed here.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;
use serde::{Deserialize, Serialize};
use talaria_net::Url;
use talaria_protocol::text::hex;

use super::api::Upload;
use super::callback::{Answer, Call, StatusCode};
use super::proof::{fingerprint, same};
use crate::adapter::{Fault, FaultKind};

const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Shelf {
    folder: PathBuf,
    key: hmac::Key,
}

/// Whoever shows it gets the file.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    file: String,
    pub name: String,
    proof: String,
}

impl Shelf {
    /// `secret` is one that the platform's settings hold.
    pub fn new(home: &Path, platform: &str, secret: &str) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, format!("shelf {secret}").as_bytes());
        Self { folder: home.join("cache/shelf").join(platform), key }
    }

    /// The same `key` gives the same claim, so that a second try sends the same message.
    pub async fn put(&self, key: &str, upload: &Upload) -> Result<Claim, Fault> {
        let file = hex(fingerprint(key).as_bytes());
        self.store(&file, &upload.bytes).await.map_err(|error| {
            let cause = format!("cannot keep {} in {}: {error}", upload.name, self.folder.display());
            Fault::new(FaultKind::Refused, cause)
        })?;
        Ok(Claim { proof: self.proof(&file, &upload.name), name: upload.name.clone(), file })
    }

    /// `None` if the claim is not ours, or the file is too old.
    pub async fn get(&self, claim: &Claim) -> Option<Vec<u8>> {
        let path = self.folder.join(&claim.file);
        if !same(&claim.proof, self.proof(&claim.file, &claim.name)) || is_old(&path).await {
            return None;
        }
        tokio::fs::read(path).await.ok()
    }

    /// Answers a call to a [`Claim::link`].
    pub async fn serve(&self, call: &Call) -> Answer {
        let [file, name, proof] = ["file", "name", "proof"].map(|name| call.parameter(name));
        let claim = Claim { file, name, proof };
        let Some(body) = self.get(&claim).await else {
            return Answer::refusal(StatusCode::NOT_FOUND, "there is no such file; a link holds for 7 days");
        };
        let name = utf8_percent_encode(&claim.name, NON_ALPHANUMERIC);
        let headers = [
            (CONTENT_TYPE, mime_guess::from_path(&claim.name).first_or_octet_stream().to_string()),
            // A page that the model wrote must not run under the owner's host name.
            (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
            (CONTENT_SECURITY_POLICY, "sandbox".into()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value.parse().ok()?)));
        Answer { status: StatusCode::OK, headers: headers.collect(), body }
    }

    fn proof(&self, file: &str, name: &str) -> String {
        hex(&hmac::sign(&self.key, format!("{} {file}{name}", file.len()).as_bytes()).as_ref()[..16])
    }

    async fn store(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        tokio::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).await?;
        let mut entries = tokio::fs::read_dir(&self.folder).await?;
        while let Some(entry) = entries.next_entry().await? {
            if is_old(&entry.path()).await {
                // Another process may have been first.
                let _ = tokio::fs::remove_file(entry.path()).await;
            }
        }
        tokio::fs::write(self.folder.join(file), bytes).await
    }
}

async fn is_old(path: &Path) -> bool {
    let written = tokio::fs::metadata(path).await.and_then(|file| file.modified());
    written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT))
}

impl Claim {
    /// At the address that the platform calls, so that a proxy needs no second rule.
    pub fn link(&self, public: &Url) -> String {
        let mut url = public.clone();
        // These fail only for an address that has no place for them.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let pairs = [("name", &self.name), ("file", &self.file), ("proof", &self.proof)];
        url.query_pairs_mut().clear().extend_pairs(pairs);
        url.into()
    }
}
