//! Skills from elsewhere: fetching, pinning, updating and publishing them, for the owner at the command line.
//!
//! What is installed is exactly what was shown: both come from one fetched copy, whose hash is the pin.
//! The pins and taps are in `skills/.hub/`, where Hermes keeps its own.

mod git;
mod origin;
mod publish;
mod review;
mod unpack;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use origin::{Fetched, Origin};
pub(crate) use publish::copy;
pub use publish::{pack, push};
pub use review::{difference, review};
pub(crate) use unpack::copy_folder;

use super::{Skill, Skills, Source, slug, standard};
use crate::files::{self, failure, relocate};
use crate::skills::contents;

/// Where an installed skill came from, and what it was.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pin {
    pub source: String,
    /// What `install` is given to fetch it again.
    pub identifier: String,
    pub commit: Option<String>,
    pub content_hash: String,
    pub install_path: String,
    pub updated_at: String,
}

/// A place that is searched for skills.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tap {
    pub repo: String,
    #[serde(default)]
    pub path: String,
}

impl Pin {
    /// Whether the skill's files are no longer what was installed.
    pub fn is_broken_by(&self, skill: &Skill) -> bool {
        skill.folder.as_deref().and_then(|folder| contents::digest_of(folder).ok()).as_ref()
            != Some(&self.content_hash)
    }
}

impl Tap {
    /// What `install` is given for it.
    pub fn identifier(&self) -> String {
        format!("{}/{}", self.repo, self.path).trim_end_matches('/').to_owned()
    }
}

impl Skills {
    pub fn origin(&self, typed: &str) -> Option<Origin> {
        Origin::parse(typed, &self.settings().github_url)
    }

    pub fn pin_of(&self, skill: &Skill) -> Result<Option<Pin>, String> {
        let lock = Value::Object(files::read_json(&self.hub("lock.json"))?);
        let pin =
            lock["installed"].as_object().into_iter().flatten().find(|(name, _)| slug(name) == skill.slug);
        Ok(pin.filter(|_| skill.source == Source::Installed).and_then(|(_, pin)| Pin::deserialize(pin).ok()))
    }

    /// Where a fetched skill would go. One of its name must be built in, or be replaced on purpose.
    pub fn place_for(&self, skill: &Skill, category: Option<&str>, replace: bool) -> Result<PathBuf, String> {
        match self.catalogue().skills().find(|own| own.slug == skill.slug && own.folder.is_some()) {
            Some(own) if !replace => {
                let cure =
                    if own.source == Source::Installed { "use `talaria skills update`, or " } else { "" };
                Err(format!(
                    "{} has the name `{}` already; {cure}add --force to replace it",
                    own.place(),
                    own.name
                ))
            }
            Some(Skill { folder: Some(folder), source, .. })
                if ![Source::External, Source::Plugin].contains(source) =>
            {
                Ok(folder.clone())
            }
            _ => self.new_folder(&skill.slug, category),
        }
    }

    /// Copies a fetched skill to `place`. What was there goes to the archive.
    pub fn install(&self, skill: &Skill, place: &Path, pin: Pin) -> Result<(), String> {
        let _lock = self.lock()?;
        let hub = self.hub("");
        let staging = std::fs::create_dir_all(&hub).and_then(|()| tempfile::tempdir_in(&hub));
        let staging = staging.map_err(|error| failure("write to", &hub, error))?;
        let copy = staging.path().join("skill");
        copy_folder(skill.folder.as_deref().ok_or("it has no folder")?, &copy)?;
        let pin = Pin {
            content_hash: contents::digest_of(&copy)?,
            install_path: place.strip_prefix(self.folder()).unwrap_or(place).to_string_lossy().into_owned(),
            updated_at: self.usage.now().to_string(),
            ..pin
        };
        // First, so that a stranger's skill never passes for the owner's or the agent's.
        self.change_pins(|pins| drop(pins.insert(skill.name.clone(), json!(pin))))?;
        if place.symlink_metadata().is_ok() {
            relocate(place, &self.archive_place(&skill.slug))?;
        }
        relocate(&copy, place)
    }

    /// Moves an installed skill to the archive, and says where.
    pub fn uninstall(&self, skill: &Skill) -> Result<PathBuf, String> {
        if skill.source != Source::Installed {
            let name = &skill.name;
            return Err(format!(
                "`{name}` was not installed from elsewhere; to switch it off, list it in `skills.disabled`"
            ));
        }
        self.put_away(skill)
    }

    /// The same for any skill of the home.
    pub fn put_away(&self, skill: &Skill) -> Result<PathBuf, String> {
        let _lock = self.lock()?;
        let Some(folder) = skill.folder.as_deref().filter(|folder| folder.starts_with(self.folder())) else {
            return Err(format!("{} is not in this home; move it away yourself", skill.place()));
        };
        let archived = self.archive_place(&skill.slug);
        relocate(folder, &archived)?;
        self.change_pins(|pins| pins.retain(|name, _| slug(name) != skill.slug))?;
        Ok(archived)
    }

    pub fn taps(&self) -> Result<Vec<Tap>, String> {
        let path = self.hub("taps.json");
        let taps = files::read_json(&path)?.shift_remove("taps").unwrap_or_else(|| json!([]));
        serde_json::from_value(taps).map_err(|error| failure("read", &path, error))
    }

    pub fn change_taps(&self, change: impl FnOnce(&mut Vec<Tap>)) -> Result<(), String> {
        let _lock = self.lock()?;
        let mut taps = self.taps()?;
        change(&mut taps);
        files::replace(&self.hub("taps.json"), format!("{:#}\n", json!({ "taps": taps })).as_bytes())
    }

    /// The folder of a skill that is yet to be made.
    pub(super) fn new_folder(&self, name: &str, category: Option<&str>) -> Result<PathBuf, String> {
        let category = category.map(slug).filter(|category| !category.is_empty());
        category.iter().try_for_each(|category| standard::check_name(category))?;
        let parent = self.folder().join(category.as_deref().unwrap_or_default());
        let folder = parent.join(files::relative(name)?);
        let is_hidden = |name: &str| contents::is_litter(name.as_ref());
        if is_hidden(name) || category.as_deref().is_some_and(is_hidden) {
            return Err(format!(
                "{} would not be searched for skills; choose another name",
                folder.display()
            ));
        }
        if category.is_some() && parent.join(contents::MAIN).exists() {
            return Err(format!("{} is a skill, not a category; choose another", parent.display()));
        }
        if folder.is_symlink()
            || (folder.exists() && !contents::list(&folder).is_ok_and(|files| files.is_empty()))
        {
            return Err(format!("{} is in the way; choose another name, or move it", folder.display()));
        }
        Ok(folder)
    }

    fn change_pins(&self, change: impl FnOnce(&mut Map<String, Value>)) -> Result<(), String> {
        let path = self.hub("lock.json");
        let mut lock = files::read_json(&path)?;
        lock.entry("version").or_insert(1.into());
        let pins = lock.entry("installed").or_insert_with(|| json!({})).as_object_mut();
        change(pins.ok_or_else(|| failure("read", &path, "`installed` must be a map"))?);
        files::replace(&path, format!("{:#}\n", Value::Object(lock)).as_bytes())
    }

    fn hub(&self, name: &str) -> PathBuf {
        self.folder().join(".hub").join(name)
    }
}

fn scratch() -> Result<tempfile::TempDir, String> {
    tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))
}
