//! Reads a release: a folder with `SHA256SUMS` and archives named `talaria-VERSION-ARCH-OS.tar.gz`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use semver::Version;
use sha2::{Digest, Sha256};
use talaria_net::{Http, Method, Response, Url, is_loopback, read_body};
use talaria_protocol::text;

const SUMS: &str = "SHA256SUMS";
const MAX_SUMS_BYTES: usize = 1_000_000;
/// Of the archive, and of what it holds.
const MAX_BYTES: u64 = 1_000_000_000;
const SILENCE: Duration = Duration::from_secs(60);

pub struct Source {
    http: Http,
    folder: Url,
}

pub struct Release {
    pub version: Version,
    name: String,
    sha256: String,
}

impl Source {
    pub fn new(http: Http, address: Option<&str>) -> Result<Self> {
        let Some(address) = address else {
            bail!(
                "no release address is set, and none is built in; run `talaria config set updates.url URL` with \
                 the folder that holds a release's {SUMS}"
            );
        };
        let folder = Url::parse(address.trim()).ok().filter(is_safe);
        let mut folder =
            folder.context("`updates.url` must be an https:// address, or http:// on this machine")?;
        let path = format!("{}/", folder.path().trim_end_matches(SUMS).trim_end_matches('/'));
        folder.set_path(&path);
        Ok(Self { http, folder })
    }

    /// The highest version that is listed for this kind of machine.
    pub async fn latest(&self) -> Result<Release> {
        let body = patiently(read_body(self.get(SUMS).await?, MAX_SUMS_BYTES)).await;
        let body = body.with_context(|| self.failure(SUMS))?;
        let platform = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
        let ending = format!("-{platform}.tar.gz");
        let release = |line: &str| {
            let (sha256, name) = line.trim().split_once(char::is_whitespace)?;
            let name = name.trim_start_matches([' ', '\t', '*']).trim_start_matches("./");
            let version = Version::parse(name.strip_prefix("talaria-")?.strip_suffix(&ending)?).ok()?;
            Some(Release { version, name: name.to_owned(), sha256: sha256.to_lowercase() })
        };
        let list = String::from_utf8_lossy(&body);
        let releases = list.trim_start_matches('\u{feff}').lines().filter_map(release);
        releases
            .max_by(|a, b| a.version.cmp(&b.version))
            .with_context(|| format!("the {SUMS} at `updates.url` lists no talaria-VERSION{ending}; check the address, or build from source"))
    }

    /// Writes the release's program to `program`, once the archive, which waits in `scratch`, has its checksum.
    pub async fn download(&self, release: &Release, mut scratch: File, program: &mut File) -> Result<()> {
        let Release { name, sha256, .. } = release;
        let (mut response, mut digest, mut bytes) = (self.get(name).await?, Sha256::new(), 0);
        while let Some(chunk) =
            patiently(async { Ok(response.chunk().await?) }).await.with_context(|| self.failure(name))?
        {
            bytes += chunk.len() as u64;
            ensure!(
                bytes <= MAX_BYTES,
                "{name} is larger than {}; check `updates.url`",
                text::size(MAX_BYTES)
            );
            digest.update(&chunk);
            scratch.write_all(&chunk).context("cannot store the download; free some disk space")?;
        }
        ensure!(
            text::hex(&digest.finalize()) == *sha256,
            "{name} does not have the checksum that {SUMS} gives it; try again, and tell its publisher if that lasts"
        );
        scratch.rewind()?;
        let found = extract(scratch, program).with_context(|| format!("cannot unpack {name}"))?;
        ensure!(found, "{name} holds no bin/talaria; tell its publisher");
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Response> {
        let mut url = self.folder.clone();
        url.set_path(&format!("{}{name}", self.folder.path()));
        let sent = patiently(async { Ok(self.http.request(Method::GET, url)?.send().await?) }).await;
        let response = sent.with_context(|| self.failure(name))?;
        ensure!(is_safe(response.url()), "{}: it redirects to plain HTTP", self.failure(name));
        let status = response.status();
        ensure!(status.is_success(), "{}: HTTP {}; check `updates.url`", self.failure(name), status.as_u16());
        Ok(response)
    }

    fn failure(&self, name: &str) -> String {
        format!("cannot fetch {name} from {}", self.folder.origin().ascii_serialization())
    }
}

/// The checksums come the same way as the archive, so they are worth only as much as that way.
fn is_safe(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

async fn patiently<T>(work: impl Future<Output = Result<T, talaria_net::NetError>>) -> Result<T> {
    let outcome = tokio::time::timeout(SILENCE, work).await;
    Ok(outcome.map_err(|_| anyhow!("it was silent for {} s; try again", SILENCE.as_secs()))??)
}

/// Whether it was there. No name in the archive is ever used as a path.
fn extract(archive: File, program: &mut File) -> io::Result<bool> {
    let mut archive = tar::Archive::new(flate2::read::MultiGzDecoder::new(archive).take(MAX_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with("bin/talaria") {
            let size = entry.size();
            let is_whole = io::copy(&mut entry, program)? == size;
            return if is_whole { Ok(true) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
        }
    }
    Ok(false)
}
