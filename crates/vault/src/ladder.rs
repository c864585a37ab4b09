//! What the agent may do in each folder of the vault.
//!
//! Folders are compared without regard to letter case or Unicode form, since the disk may not tell
//! those apart either. The longest folder that holds a path decides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::key;

/// They hold unless the owner names the same folder, or closes one above it.
const DEFAULTS: [(&str, Rung); 2] = [("Inbox", Rung::Create), ("Logs", Rung::Create)];

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rung {
    None,
    Read,
    Append,
    Create,
    Update,
}

impl Rung {
    pub fn name(self) -> &'static str {
        match self {
            Rung::None => "none",
            Rung::Read => "read",
            Rung::Append => "append",
            Rung::Create => "create",
            Rung::Update => "update",
        }
    }
}

/// The setting `vault.folders`: a rung for each folder or note. `/` is the whole vault.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Ladder(pub BTreeMap<String, Rung>);

impl Ladder {
    /// `path` is from the top of the vault. What has a hidden name in it is never above `read`.
    pub fn rung(&self, path: &str) -> Rung {
        let path = names(path);
        let rung = match self.named(&path) {
            Some((0, rung)) if rung > Rung::None => default_for(&path).map_or(rung, |usual| usual.max(rung)),
            Some((_, rung)) => rung,
            None => default_for(&path).unwrap_or(Rung::Read),
        };
        if path.iter().any(|name| name.starts_with('.')) { rung.min(Rung::Read) } else { rung }
    }

    /// The reading tools must neither show nor list a path for which this is false.
    pub fn may_read(&self, path: &str) -> bool {
        self.rung(path) >= Rung::Read
    }

    /// The places below `top` at which the rung may change, in every spelling that the disk has, each
    /// after those above it. The first is `top`.
    pub fn places(&self, top: &Path) -> BTreeMap<PathBuf, Rung> {
        let named = self.0.keys().map(String::as_str).chain(DEFAULTS.map(|(folder, _)| folder));
        let folders = named
            .chain(["", ".obsidian", ".git", ".trash"])
            .filter(|folder| !parts(folder).any(|name| name == ".."));
        folders
            .flat_map(|folder| spellings(top, folder).into_iter().map(|place| (place, self.rung(folder))))
            .collect()
    }

    /// A warning for each entry that covers nothing, where that leaves notes open or can never change.
    pub fn idle_entries(&self, top: &Path) -> Vec<String> {
        let idle = self.0.iter().filter(|(folder, rung)| {
            let may_be_made =
                **rung >= Rung::Create && !folder.contains(['*', '~']) && !folder.contains("..");
            !may_be_made && !spellings(top, folder).iter().any(|place| place.exists())
        });
        let cure = "give a folder's path from the top of the vault, or a note's with its .md";
        idle.map(|(folder, _)| format!("`vault.folders` names `{folder}`, which is not in the vault; {cure}"))
            .collect()
    }

    /// The depth and rung of the owner's deepest entry over `path`. Of two spellings the stricter holds.
    fn named(&self, path: &[String]) -> Option<(usize, Rung)> {
        let entries = self.0.iter().map(|(folder, rung)| (names(folder), *rung));
        let over = entries.filter(|(folder, _)| path.starts_with(folder));
        over.map(|(folder, rung)| (folder.len(), rung)).max_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)))
    }
}

/// Where the disk has `folder` in any letter case, or else where it would be.
fn spellings(top: &Path, folder: &str) -> Vec<PathBuf> {
    parts(folder).fold(vec![top.to_owned()], |above, name| {
        let alike = |above: &PathBuf| {
            let entries = above.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
            let found: Vec<_> = entries.filter(|own| key(&own.to_string_lossy()) == key(name)).collect();
            if found.is_empty() {
                vec![above.join(name)]
            } else {
                found.iter().map(|own| above.join(own)).collect()
            }
        };
        above.iter().flat_map(alike).collect()
    })
}

fn default_for(path: &[String]) -> Option<Rung> {
    DEFAULTS.iter().find(|(folder, _)| path.starts_with(&names(folder))).map(|(_, rung)| *rung)
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).map(str::trim).filter(|name| !["", "."].contains(name))
}

/// A path's names, in the form in which they are compared.
pub(crate) fn names(path: &str) -> Vec<String> {
    parts(path).map(key).collect()
}
