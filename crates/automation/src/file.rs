//! `cron/jobs.json`. A change touches only the fields that it concerns, and an entry that cannot be read
//! is kept as it is. Nothing is written over a file that cannot be read.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use talaria_protocol::text::preview;

use crate::Job;

const MAX_BYTES: u64 = 8_000_000;
pub(crate) const MAX_JOBS: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub jobs: Vec<Job>,
    /// The entries that do not run.
    pub broken: Vec<Broken>,
}

#[derive(Debug, Clone)]
pub struct Broken {
    /// Empty if it has none.
    pub id: String,
    pub name: String,
    pub problem: String,
}

/// Differs whenever a file has been written or replaced.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(crate) fn stamp_of(about: &std::fs::Metadata) -> Stamp {
    (about.ino(), about.len(), about.mtime(), about.mtime_nsec())
}

pub(crate) struct JobFile {
    pub path: PathBuf,
    pub zone: TimeZone,
}

/// The file while it is being changed.
pub(crate) struct Draft {
    pub listing: Listing,
    pub entries: Vec<Value>,
}

impl Listing {
    /// By its id, or by its name in any letter case.
    pub fn find(&self, name: &str) -> Result<&Job, String> {
        let wanted = name.trim().to_lowercase();
        if let Some(job) = self.jobs.iter().find(|job| job.id.to_lowercase() == wanted) {
            return Ok(job);
        }
        let named: Vec<&Job> = self.jobs.iter().filter(|job| job.name.to_lowercase() == wanted).collect();
        match (&named[..], self.find_broken(name)) {
            ([job], _) => Ok(job),
            ([], Some(broken)) => Err(broken.problem.clone()),
            ([], None) => {
                Err(format!("there is no job `{}`; list the jobs to see their ids", preview(name, 60)))
            }
            (several, _) => {
                let ids: Vec<&str> = several.iter().map(|job| job.id.as_str()).collect();
                Err(format!("several jobs are named `{}`; give an id: {}", preview(name, 60), ids.join(", ")))
            }
        }
    }

    pub(crate) fn find_broken(&self, name: &str) -> Option<&Broken> {
        self.broken
            .iter()
            .find(|broken| !broken.id.is_empty() && [&broken.id, &broken.name].contains(&&name.to_owned()))
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.id == id)
    }

    /// Whether `job` would start itself, by way of the jobs that it runs after.
    pub(crate) fn follows_itself(&self, job: &Job) -> bool {
        let (mut seen, mut waiting) = (std::collections::HashSet::new(), Vec::from_iter(&job.after));
        while let Some(id) = waiting.pop() {
            if *id == job.id {
                return true;
            }
            waiting.extend(self.get(id).filter(|_| seen.insert(id)).into_iter().flat_map(|job| &job.after));
        }
        false
    }
}

impl Draft {
    /// Adds the job, or changes the one with its id.
    pub fn put(&mut self, job: &Job) {
        match (self.listing.get(&job.id), self.entries.iter_mut().find(|entry| field(entry, "id") == job.id))
        {
            (Some(old), Some(entry)) => job.write(old, entry),
            _ => {
                let mut entry =
                    json!({ "id": job.id, "name": job.name, "prompt": job.prompt, "state": job.state });
                job.write(&Job::default(), &mut entry);
                self.entries.push(entry);
            }
        }
    }

    pub fn remove(&mut self, id: &str) {
        self.entries.retain(|entry| field(entry, "id") != id);
    }
}

fn field(entry: &Value, name: &str) -> String {
    match &entry[name] {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

impl JobFile {
    pub fn new(home: &Path, zone: TimeZone) -> Self {
        Self { path: home.join("cron/jobs.json"), zone }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.path.metadata().ok().as_ref().map(stamp_of)
    }

    pub fn read(&self) -> Result<Listing, String> {
        Ok(self.list(&self.load()?.1))
    }

    /// No other Talaria changes the file meanwhile, and if an editor does, `change` is made again.
    pub fn update<T>(&self, change: impl Fn(&mut Draft) -> Result<T, String>) -> Result<T, String> {
        let unwritable = |error: io::Error| format!("cannot write {}: {error}", self.path.display());
        let folder = self.path.parent().unwrap_or(&self.path);
        make_folder(folder).map_err(unwritable)?;
        let lock = File::open(folder).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        for _ in 0..5 {
            let (stamp, (mut whole, entries)) = (self.stamp(), self.load()?);
            let mut draft = Draft { listing: self.list(&entries), entries: entries.clone() };
            let outcome = change(&mut draft)?;
            if draft.entries == entries {
                return Ok(outcome);
            }
            whole["jobs"] = draft.entries.into();
            let text = format!("{whole:#}\n");
            if text.len() as u64 > MAX_BYTES {
                return Err(format!("{} would be larger than 8 MB; remove some jobs", self.path.display()));
            }
            if self.replace(&text, stamp).map_err(unwritable)? {
                return Ok(outcome);
            }
        }
        Err(format!("another program keeps writing {}; stop it, and try again", self.path.display()))
    }

    /// All or nothing, through a symlink, and only if the file is still as it was read.
    fn replace(&self, text: &str, stamp: Option<Stamp>) -> io::Result<bool> {
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        if self.stamp() != stamp {
            return Ok(false);
        }
        file.persist(&path)?;
        File::open(folder)?.sync_all().map(|()| true)
    }

    /// The file's object, and its entries.
    pub fn load(&self) -> Result<(Value, Vec<Value>), String> {
        let (name, mut text) = (self.path.display(), String::new());
        match File::open(&self.path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
            Ok(length) if length as u64 > MAX_BYTES => {
                return Err(format!("{name} is larger than 8 MB; shorten it"));
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(format!("{name} is not UTF-8 text; save it as UTF-8"));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(format!("cannot read {name}: {error}"));
            }
            _ => {}
        }
        let text = Some(text.trim_start_matches('\u{feff}')).filter(|text| !text.trim().is_empty());
        let mut whole: Value = serde_json::from_str(text.unwrap_or("[]"))
            .map_err(|error| format!("{name} is not valid JSON: {error}; mend it"))?;
        if whole.is_array() {
            whole = json!({ "jobs": whole });
        }
        match whole.get_mut("jobs").map(Value::take) {
            Some(Value::Array(entries)) => Ok((whole, entries)),
            _ => Err(format!("{name} must hold a list named `jobs`; mend it")),
        }
    }

    /// The job, or why it would not run.
    pub fn job_in(&self, entry: &Value) -> Result<Job, String> {
        let job = Job::read(entry)?;
        job.schedule.as_ref().map(|schedule| schedule.times(&self.zone)).transpose()?;
        Ok(job)
    }

    fn list(&self, entries: &[Value]) -> Listing {
        let mut listing = Listing::default();
        let broken = |id: String, name: String, why: &str| {
            let label = preview(if name.is_empty() { &id } else { &name }, 60);
            let problem = format!("the job `{label}` in {} does not run: {why}", self.path.display());
            Broken { id, name, problem }
        };
        let mut ids = std::collections::HashSet::new();
        for entry in entries {
            let read = self.job_in(entry).and_then(|job| {
                match (ids.insert(job.id.to_lowercase()), listing.jobs.len() < MAX_JOBS) {
                    (false, _) => Err("an earlier job has the same `id`; give it one of its own".to_owned()),
                    (_, false) => Err(format!("there are {MAX_JOBS} jobs before it; remove some")),
                    _ => Ok(job),
                }
            });
            match read {
                Ok(job) => listing.jobs.push(job),
                Err(why) => listing.broken.push(broken(field(entry, "id"), field(entry, "name"), &why)),
            }
        }
        let (circular, jobs): (Vec<_>, _) =
            listing.jobs.iter().cloned().partition(|job| listing.follows_itself(job));
        listing.jobs = jobs;
        listing.broken.extend(
            circular.into_iter().map(|job| broken(job.id, job.name, "its `after` leads back to itself")),
        );
        listing
    }
}

/// For the owner alone.
pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
