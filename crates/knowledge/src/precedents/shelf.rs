//! The folder of precedents. A file is read again only when it has changed.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use talaria_protocol::text;

use super::Precedent;
use super::words::Words;
use crate::contract::Log;
use crate::contract::edit::Edit;
use crate::files;

pub const FOLDER: &str = "precedents";
pub const MAX_PRECEDENTS: usize = 5000;

pub struct Shelf {
    folder: PathBuf,
    known: Mutex<HashMap<PathBuf, Arc<Entry>>>,
}

#[derive(Default)]
pub struct Listing {
    /// In the order of their names.
    pub(super) entries: Vec<Arc<Entry>>,
    /// What could not be read, each with its cause and cure.
    pub problems: Vec<String>,
}

pub(super) struct Entry {
    precedent: Precedent,
    pub words: Words,
    pub path: PathBuf,
    stamp: (u64, u64, i64, i64),
}

impl Shelf {
    pub fn new(home: &Path, folder: Option<PathBuf>) -> Self {
        Self { folder: folder.unwrap_or_else(|| home.join(FOLDER)), known: Mutex::default() }
    }

    pub fn list(&self) -> Listing {
        let mut listing = Listing::default();
        let entries = match self.folder.read_dir() {
            Ok(entries) => entries.flatten(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return listing,
            Err(error) => {
                return Listing { problems: vec![files::failure("list", &self.folder, error)], ..listing };
            }
        };
        let is_precedent =
            |name: &str| name.ends_with(".md") && !name.starts_with('.') && name != "readme.md";
        let wanted =
            entries.filter(|entry| is_precedent(&entry.file_name().to_string_lossy().to_lowercase()));
        let mut paths: Vec<PathBuf> = wanted.map(|entry| entry.path()).collect();
        paths.sort();
        if paths.len() > MAX_PRECEDENTS {
            listing
                .problems
                .push(format!("only the first {MAX_PRECEDENTS} precedents are used; remove some"));
            paths.truncate(MAX_PRECEDENTS);
        }
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        for path in paths {
            match Entry::read(&path, known.get(&path)) {
                Ok(entry) => listing.entries.push(entry),
                Err(cause) => listing.problems.push(format!("{} was skipped: {cause}", path.display())),
            }
        }
        *known = listing.entries.iter().map(|entry| (entry.path.clone(), Arc::clone(entry))).collect();
        listing
    }

    /// The one whose name is `name`, or else starts with it, and its file.
    pub fn find(&self, name: &str) -> Result<(Precedent, PathBuf), String> {
        let (listing, lower) = (self.list(), name.trim().to_lowercase());
        let wanted = lower.strip_suffix(".md").unwrap_or(&lower);
        let mut found: Vec<_> =
            listing.entries.iter().map(|entry| (entry.precedent.name.to_lowercase(), entry)).collect();
        let is_whole = found.iter().any(|(name, _)| name == wanted);
        found.retain(
            |(name, _)| {
                if is_whole { name == wanted } else { !wanted.is_empty() && name.starts_with(wanted) }
            },
        );
        match &found[..] {
            [(_, only)] => Ok((only.precedent.clone(), only.path.clone())),
            [] => Err(format!("there is no precedent `{}`; search for its name", text::preview(name, 80))),
            _ => {
                Err(format!("several precedents start with `{}`; give a whole name", text::preview(name, 80)))
            }
        }
    }

    pub fn log(&self) -> Log {
        Log::new(&self.folder, ".history.jsonl")
    }

    /// At the owner's word. It stays in the history.
    pub fn remove(&self, name: &str) -> Result<Precedent, String> {
        let (precedent, path) = self.find(name)?;
        let edit =
            Edit { old: files::read_if_any(&path)?, path, new: None, reason: String::new(), by_lines: false };
        self.log().make(&edit, &format!("remove the precedent {}", precedent.name), None).map(|()| precedent)
    }

    /// The one with just this name.
    pub(super) fn named(&self, name: &str) -> Option<(Precedent, PathBuf)> {
        self.find(name).ok().filter(|(found, _)| found.name.to_lowercase() == name.trim().to_lowercase())
    }

    /// The turns in which it was followed, a line each, oldest first.
    pub fn applications(&self, name: &str) -> Vec<String> {
        let text = files::read_text(&self.tally(name)).unwrap_or_default();
        text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
    }

    /// Where those are kept, so that applying a precedent never rewrites it.
    pub(super) fn tally(&self, name: &str) -> PathBuf {
        self.folder.join(".applied").join(name)
    }

    /// A file that does not exist yet.
    pub(super) fn free_path(&self, name: &str) -> PathBuf {
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let mut paths =
            std::iter::once(name.to_owned()).chain(numbered).map(|name| self.folder.join(name + ".md"));
        paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
    }
}

impl Entry {
    fn read(path: &Path, earlier: Option<&Arc<Self>>) -> Result<Arc<Self>, String> {
        let about = path.metadata().map_err(|error| error.to_string())?;
        let stamp = (about.ino(), about.len(), about.ctime(), about.ctime_nsec());
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(Arc::clone(earlier));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let precedent = Precedent::parse(&name, &files::read_text(path)?)?;
        Ok(Arc::new(Self { words: Words::of_precedent(&precedent), precedent, path: path.to_owned(), stamp }))
    }
}

impl Listing {
    pub fn precedents(&self) -> impl Iterator<Item = &Precedent> {
        self.entries.iter().map(|entry| &entry.precedent)
    }

    pub(super) fn situations(&self) -> Vec<String> {
        self.precedents().map(|precedent| precedent.situation.clone()).collect()
    }
}
