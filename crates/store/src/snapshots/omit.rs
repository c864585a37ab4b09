//! What a snapshot leaves out.
//!
//! That git ignores something is no reason by itself: a `.env` or a folder of notes has no other copy.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::disk::At;
use super::node::{Stamp, Why};

/// The most that a folder which git ignores may hold and still be covered: entries, then bytes.
pub const IGNORED_FOLDER: (u64, u64) = (2_000, 50_000_000);
const MAX_GITIGNORE_BYTES: u64 = 100_000;

const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".svn", ".jj"];
const GENERATED: [&str; 8] =
    ["node_modules", "__pycache__", ".tox", ".nox", ".gradle", ".next", ".nuxt", ".terraform"];
/// What caches (Cargo's `target` among them) and virtual environments hold to say what they are.
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

pub fn is_version_control(name: &OsStr) -> bool {
    VERSION_CONTROL.iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub fn by_name(name: &OsStr, folder: bool) -> Option<Why> {
    if is_version_control(name) {
        return Some(Why::VersionControl);
    }
    (folder && GENERATED.iter().any(|known| name == *known)).then_some(Why::Generated)
}

pub fn has(sorted_names: &[OsString], name: &str) -> bool {
    sorted_names.binary_search_by(|own| own.as_os_str().cmp(name.as_ref())).is_ok()
}

pub fn is_generated(sorted_names: &[OsString]) -> bool {
    MARKERS.iter().any(|marker| has(sorted_names, marker))
}

/// As git does, this passes over a line that makes no sense.
pub fn patterns<'a>(folder: &Path, lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        drop(builder.add_line(None, line));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The `.gitignore` files seen so far, which take longer to compile than a small workspace takes to scan.
#[derive(Default)]
pub struct Ignores(HashMap<PathBuf, (Stamp, Arc<Gitignore>)>);

impl Ignores {
    pub fn of(&mut self, folder: &Path, file: At<'_>) -> Option<Arc<Gitignore>> {
        let stamp = Stamp::of(&file.stat().ok()??);
        if let Some((_, known)) = self.0.get(folder).filter(|(known, _)| *known == stamp) {
            return Some(Arc::clone(known));
        }
        let (_, content) = file.read(MAX_GITIGNORE_BYTES).ok()?;
        let text = String::from_utf8_lossy(&content);
        let compiled = Arc::new(patterns(folder, text.trim_start_matches('\u{feff}').lines()));
        self.0.insert(folder.to_owned(), (stamp, Arc::clone(&compiled)));
        Some(compiled)
    }
}
