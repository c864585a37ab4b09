//! Starts a job for each file that appears or changes, once it is fully written.
//!
//! It looks at folders and does not subscribe to them, so it also works on network drives, and finds what
//! arrived while Talaria was down.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use talaria_protocol::{Row, RowWrite};

use crate::file::{Stamp, stamp_of};
use crate::jobs::MAX_QUEUED;
use crate::records::{Cause, Run, digest, parse};
use crate::{Job, Jobs};

pub(crate) const BOOK: &str = "watched";
/// How long a file must stay as it is.
pub(crate) const SETTLE_MS: i64 = 5000;
const MAX_ENTRIES: usize = 10_000;
/// The names under which browsers, editors and sync tools write a file before it is whole.
const UNFINISHED: [&str; 8] = [".part", ".partial", ".crdownload", ".download", ".tmp", ".swp", ".!qb", "~"];

/// By name. Without the inode, which a network drive may not keep.
pub(crate) type Files = BTreeMap<String, (u64, i64, i64)>;

/// The files that need no run.
#[derive(Serialize, Deserialize)]
struct Seen {
    path: PathBuf,
    files: Files,
}

/// One job's view of what it watches.
#[derive(Default)]
pub(crate) struct Watch {
    /// The last look, if nothing in it was left to do.
    quiet: Option<Files>,
    /// Since when each new or changed file has been as it is.
    settling: HashMap<(String, (u64, i64, i64)), i64>,
}

fn is_pattern(path: &Path) -> bool {
    !path.exists() && path.file_name().unwrap_or_default().to_string_lossy().contains(['*', '?', '[', '{'])
}

/// The folder that is looked at.
pub(crate) fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().unwrap_or(path) }
}

/// The files of a folder, those that match a pattern, or one file.
pub(crate) fn look(path: &Path) -> Result<Files, String> {
    let (folder, name) = (folder_of(path), path.file_name().unwrap_or_default().to_string_lossy());
    let unreadable = |error: io::Error| {
        format!("cannot watch {}: {error}; name a folder, or a file or a pattern in one", folder.display())
    };
    let entry = |name: String| {
        let about = folder.join(&name).metadata().ok().filter(|about| about.is_file())?;
        let (_, length, seconds, nanoseconds): Stamp = stamp_of(&about);
        Some((name, (length, seconds, nanoseconds)))
    };
    let entries = folder.read_dir().map_err(unreadable)?;
    let pattern: Option<GlobMatcher> = if is_pattern(path) {
        let glob = GlobBuilder::new(&name).case_insensitive(true).build();
        Some(glob.map_err(|error| format!("`{name}` is not a pattern: {}", error.kind()))?.compile_matcher())
    } else if path.is_dir() {
        None
    } else {
        return Ok(entry(name.into_owned()).into_iter().collect());
    };
    let entries = entries.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>().map_err(unreadable)?;
    if entries.len() > MAX_ENTRIES {
        return Err(format!(
            "{} has more than {MAX_ENTRIES} entries; watch a smaller folder",
            folder.display()
        ));
    }
    let is_wanted = |name: &String| {
        let is_unfinished = UNFINISHED.iter().any(|end| name.to_lowercase().ends_with(end));
        !name.starts_with(['.', '~'])
            && !is_unfinished
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))
    };
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(is_wanted).filter_map(entry).collect())
}

/// The files that this user's processes have open for writing, where Linux tells.
fn being_written() -> Vec<PathBuf> {
    let entries =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let links = entries("/proc".into()).flat_map(|process| entries(process.join("fd")));
    let writes =
        |link: &PathBuf| link.symlink_metadata().is_ok_and(|about| about.permissions().mode() & 0o200 != 0);
    links.filter(writes).filter_map(|link| link.read_link().ok()).collect()
}

impl Watch {
    pub fn is_settling(&self) -> bool {
        !self.settling.is_empty()
    }
}

impl Jobs {
    pub(crate) fn watched(&self, job: &Job) -> Result<Option<PathBuf>, String> {
        job.watch.as_ref().map(|path| self.site.resolve(&self.ground.workspace, path)).transpose()
    }

    /// What is there now is not news.
    pub(crate) fn begin_watching(&self, job: &Job) -> Result<(), String> {
        let Some(path) = self.watched(job)? else { return Ok(()) };
        self.keep_seen(job, &Seen { files: look(&path)?, path })
    }

    /// Queues a run for each file that has settled.
    pub(crate) fn watch(&self, job: &Job, watch: &mut Watch) -> Result<(), String> {
        let Some(path) = self.watched(job)? else { return Ok(()) };
        let (files, now_ms) = (look(&path)?, self.now_ms());
        if watch.quiet.as_ref() == Some(&files) {
            return Ok(());
        }
        let row = self.records.0.row(BOOK, &job.id).map_err(|error| error.0)?;
        let Some(mut seen) =
            row.map(|row| parse::<Seen>(row.value)).transpose()?.filter(|seen| seen.path == path)
        else {
            return self.keep_seen(job, &Seen { path, files });
        };
        let before = seen.files.clone();
        // An empty folder may be a drive that is not mounted, whose files are not new when it is back.
        seen.files.retain(|name, _| files.is_empty() || files.contains_key(name));
        let news = files.clone().into_iter().filter(|(name, stamp)| seen.files.get(name) != Some(stamp));
        watch.settling =
            news.map(|file| (file.clone(), watch.settling.get(&file).copied().unwrap_or(now_ms))).collect();
        let settled = watch.settling.iter().filter(|(_, since)| now_ms - **since >= SETTLE_MS);
        let mut settled: Vec<_> = settled.map(|(file, _)| file.clone()).collect();
        settled.sort();
        let (open, room) = match settled.is_empty() {
            true => Default::default(),
            false => {
                (being_written(), MAX_QUEUED.saturating_sub(self.records.open_runs(Some(&job.id))?.len()))
            }
        };
        let whole = settled.into_iter().filter(|(name, _)| !open.contains(&folder_of(&path).join(name)));
        for (name, stamp) in whole.take(room) {
            let file = folder_of(&path).join(&name).display().to_string();
            let occasion = format!("file_{}", digest(&format!("{file}{stamp:?}")));
            self.records.add(&Run::new(job, Cause::File { path: file }, &occasion, now_ms))?;
            watch.settling.remove(&(name.clone(), stamp));
            seen.files.insert(name, stamp);
        }
        if seen.files != before {
            self.keep_seen(job, &seen)?;
        }
        watch.quiet = watch.settling.is_empty().then_some(files);
        Ok(())
    }

    fn keep_seen(&self, job: &Job, seen: &Seen) -> Result<(), String> {
        let value = serde_json::to_value(seen).map_err(|error| format!("cannot watch that path: {error}"))?;
        let row = Row { key: job.id.clone(), group: job.id.clone(), open: false, at_ms: 0, value };
        self.records.0.write(&[RowWrite::Put(BOOK, &row)]).map(drop).map_err(|error| error.0)
    }
}
