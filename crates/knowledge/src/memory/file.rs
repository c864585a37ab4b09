//! One file of entries in Hermes' format, and a change to some of them.
//!
//! A change names entries, not the file's text, and is made on the file as it is by then. So it keeps
//! whatever others have written meanwhile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use talaria_protocol::text;

use crate::files;
use crate::history::Reversible;

pub const SEPARATOR: &str = "\n§\n";
pub(super) const SCOPES: &str = "scopes";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Memory,
    User,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shelf {
    /// `None` for the owner's.
    pub scope: Option<String>,
    pub target: Target,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    #[serde(flatten)]
    pub shelf: Shelf,
    pub removed: Vec<String>,
    pub added: Vec<String>,
    pub reason: String,
    /// The characters that the file may grow to. Taking a change back knows no limit.
    #[serde(skip)]
    pub(super) limit: Option<usize>,
}

impl Shelf {
    /// From the folder of memories.
    pub fn path(&self) -> PathBuf {
        let name = match self.target {
            Target::Memory => "MEMORY.md",
            Target::User => "USER.md",
        };
        self.scope.as_ref().map_or(name.into(), |scope| Path::new(SCOPES).join(folder_name(scope)).join(name))
    }

    pub(super) fn read(&self, folder: &Path) -> Result<Vec<String>, String> {
        let mut entries = entries_in(&files::read_if_any(&folder.join(self.path()))?.unwrap_or_default());
        // An entry is named by its text, so one that a merge has doubled is one.
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.clone()));
        Ok(entries)
    }
}

pub fn entries_in(text: &str) -> Vec<String> {
    // Files that were joined have a byte-order mark in the middle.
    let text = text.replace('\u{feff}', "").replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).collect();
    let entries = lines.split(|line| line.trim() == "§").map(|lines| lines.join("\n").trim().to_owned());
    entries.filter(|entry| !entry.is_empty()).collect()
}

/// What the entries count towards the limit.
pub fn size(entries: &[String]) -> usize {
    entries.join(SEPARATOR).chars().count()
}

/// No two scopes share a folder, and none leads out of it.
fn folder_name(scope: &str) -> String {
    let plain: String =
        scope.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    if plain == scope && plain == plain.to_lowercase() && (1..=100).contains(&plain.len()) {
        return plain;
    }
    format!("{}.{}", text::head(&plain, 80), text::hex(&Sha256::digest(scope)[..6]))
}

impl Edit {
    /// The entries after it, unless it does not fit these. A new entry takes the place of an old one.
    pub(super) fn on(&self, before: &[String]) -> Option<Vec<String>> {
        let mut added = self.added.iter().filter(|entry| !before.contains(entry)).cloned();
        let kept =
            |entry: &String| if self.removed.contains(entry) { added.next() } else { Some(entry.clone()) };
        let mut after: Vec<String> = before.iter().filter_map(kept).collect();
        after.extend(added);
        let fits = self.limit.is_none_or(|limit| size(&after) <= limit.max(size(before)));
        (fits && after != before && self.removed.iter().all(|entry| before.contains(entry))).then_some(after)
    }

    pub fn diff(&self) -> String {
        let marked = |mark: char, entries: &[String]| -> Vec<String> {
            entries.iter().flat_map(|entry| entry.lines()).map(|line| format!("{mark}{line}\n")).collect()
        };
        let (old, new, name) = (marked('-', &self.removed), marked('+', &self.added), self.shelf.path());
        let name = name.display();
        format!(
            "--- {name}\n+++ {name}\n@@ -1,{} +1,{} @@\n{}{}",
            old.len(),
            new.len(),
            old.concat(),
            new.concat()
        )
    }

    pub(super) fn summary(&self) -> String {
        let quoted = |entries: &[String]| {
            entries
                .iter()
                .map(|entry| format!("“{}”", text::preview(entry, 200)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let file = self.shelf.path();
        match (&self.removed[..], &self.added[..]) {
            ([], added) => format!("{} in {}", quoted(added), file.display()),
            (removed, []) => format!("no longer {} in {}", quoted(removed), file.display()),
            (removed, added) => {
                format!("{} in place of {} in {}", quoted(added), quoted(removed), file.display())
            }
        }
    }
}

impl Reversible for Edit {
    fn can_be_made(&self, folder: &Path) -> Result<bool, String> {
        Ok(self.on(&self.shelf.read(folder)?).is_some())
    }

    fn make(&self, folder: &Path) -> Result<(), String> {
        let after = self.on(&self.shelf.read(folder)?).ok_or("the file was edited just now; try again")?;
        files::replace(&folder.join(self.shelf.path()), after.join(SEPARATOR).as_bytes())
    }

    fn inverse(&self, folder: &Path) -> Result<Option<Self>, String> {
        let inverse = Self {
            shelf: self.shelf.clone(),
            removed: self.added.clone(),
            added: self.removed.clone(),
            reason: "an earlier change was taken back".to_owned(),
            limit: None,
        };
        Ok(inverse.can_be_made(folder)?.then_some(inverse))
    }
}
