//! Reads an archive that anyone may have made.
//!
//! Invariant: nothing is written outside the folder that is given, and no link in it leads out.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use talaria_protocol::text;
use zip::ZipArchive;

use super::contents::stays_inside;
use super::{FORMAT, MANIFEST, Manifest, make_folder};

const MAX_MANIFEST_BYTES: u64 = 1_000_000;
const MAX_LINK_BYTES: u64 = 4096;

pub struct Archive {
    pub path: PathBuf,
    zip: ZipArchive<BufReader<File>>,
    /// By their place in the archive.
    names: Vec<PathBuf>,
}

impl Archive {
    /// Refuses the whole archive if one name in it leads out.
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        ensure!(path.is_file(), "there is no file {shown}; name a zip file that `talaria backup` wrote");
        let file = File::open(path).with_context(|| format!("cannot read {shown}"))?;
        let zip = ZipArchive::new(BufReader::new(file))
            .map_err(|error| anyhow!("{shown} is not a whole zip file ({error}); copy it again"))?;
        let name = |raw: &[u8]| {
            let name = Path::new(OsStr::from_bytes(raw));
            let parts = name.components().filter(|part| *part != Component::CurDir);
            ensure!(
                parts.clone().all(|part| matches!(part, Component::Normal(_))),
                "{shown} is refused: {}",
                leads_out(name)
            );
            Ok(parts.collect())
        };
        let names = zip.file_names_raw().map(name).collect::<Result<_>>()?;
        Ok(Self { path: path.to_owned(), zip, names })
    }

    /// The folder in it that is a home of Hermes, if that is whose backup it is.
    pub fn hermes_home(&self) -> Option<&'static Path> {
        let has = |name: &Path| self.names.iter().any(|own| own == name);
        let is_home = |folder: &&Path| ["state.db", "config.yaml"].iter().any(|name| has(&folder.join(name)));
        ["", ".hermes", "hermes"].map(Path::new).into_iter().find(is_home).filter(|_| !has(MANIFEST.as_ref()))
    }

    pub fn manifest(&mut self) -> Result<Manifest> {
        let shown = self.path.display();
        if self.hermes_home().is_some() {
            bail!("{shown} has no {MANIFEST}; if Hermes wrote it, run `talaria import` on it");
        }
        let Ok(entry) = self.zip.by_name(MANIFEST) else {
            bail!("{shown} has no {MANIFEST}; name a zip file that `talaria backup` wrote");
        };
        let damaged = || format!("the {MANIFEST} in {shown} is damaged; use another backup");
        let written: serde_json::Value =
            serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES)).with_context(damaged)?;
        ensure!(
            written["format"].as_u64().is_none_or(|format| format <= u64::from(FORMAT)),
            "{shown} was written by a newer Talaria; upgrade to restore it"
        );
        serde_json::from_value(written).with_context(damaged)
    }

    /// Copies what is in its `folder`, other than the folder `except`, into the empty folder `into`.
    pub fn unpack(&mut self, folder: &Path, except: Option<&Path>, into: &Path) -> Result<()> {
        let names = self
            .names
            .iter()
            .enumerate()
            .filter_map(|(at, name)| Some((at, name.strip_prefix(folder).ok()?)));
        let is_wanted =
            |name: &Path| name != Path::new("") && !except.is_some_and(|other| name.starts_with(other));
        let wanted: Vec<_> = names.filter(|(_, name)| is_wanted(name)).collect();

        let sizes = wanted.iter().filter_map(|(at, _)| self.zip.by_index_data(*at).ok());
        let needed = sizes.fold(0, |sum: u64, entry| sum.saturating_add(entry.size()));
        let disk = rustix::fs::statvfs(into)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        ensure!(
            needed <= free || disk.f_blocks == 0,
            "it holds {}, and the disk has room for {}; free some disk space",
            text::size(needed),
            text::size(free)
        );

        let mut links = Vec::new();
        for (at, name) in wanted {
            let target =
                unpack_entry(&mut self.zip, at, &into.join(name)).map_err(|error| failed(name, &error))?;
            if let Some(target) = target {
                ensure!(stays_inside(name, &target), "{}", leads_out(name));
                links.push((name, target));
            }
        }
        // Last, so that nothing is written through one.
        links
            .into_iter()
            .try_for_each(|(name, to)| symlink(to, into.join(name)).map_err(|error| failed(name, &error)))
    }
}

/// Of a link, it only makes the folder and returns the target.
fn unpack_entry(
    zip: &mut ZipArchive<BufReader<File>>,
    at: usize,
    path: &Path,
) -> io::Result<Option<PathBuf>> {
    let entry = zip.by_index(at)?;
    let mode = entry.unix_mode().unwrap_or(0o600) & 0o777;
    if entry.name_raw().ends_with(b"/") {
        make_folder(path)?;
        return std::fs::set_permissions(path, Permissions::from_mode(mode | 0o700)).map(|()| None);
    }
    make_folder(path.parent().unwrap_or(path))?;
    if entry.is_symlink() {
        let mut target = Vec::new();
        entry.take(MAX_LINK_BYTES).read_to_end(&mut target)?;
        return Ok(Some(OsStr::from_bytes(&target).into()));
    }
    let (size, modified) = (entry.size(), entry.last_modified().and_then(system_time));
    let mut file = File::options().write(true).create_new(true).mode(mode | 0o400).open(path)?;
    // One byte more, since the checksum is compared at the end.
    if io::copy(&mut entry.take(size.saturating_add(1)), &mut file)? != size {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "its size is not the stated one"));
    }
    modified.map(|time| file.set_modified(time)).transpose()?;
    file.sync_all().map(|()| None)
}

fn system_time(time: zip::DateTime) -> Option<SystemTime> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
    let time =
        jiff::civil::DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()?.try_into().ok()
}

fn failed(name: &Path, error: &io::Error) -> anyhow::Error {
    let cure = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some disk space",
        _ => "the archive may be damaged, so copy it again or use another",
    };
    anyhow!("cannot unpack `{}`: {error}; {cure}", text::preview(&name.to_string_lossy(), 200))
}

fn leads_out(name: &Path) -> String {
    format!("it holds `{}`, which leads out of the home", text::preview(&name.to_string_lossy(), 200))
}
