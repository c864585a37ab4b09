//! Procedures, as folders with a `SKILL.md`.
//!
//! [`Skills`] finds them and tells the model of them in steps: an index, one skill, one of its files.
//!
//! Invariants: making one costs no I/O, and nothing here runs a skill's code but through the gate.

mod bundled;
mod bundles;
mod catalogue;
mod changes;
pub mod contents;
pub mod frontmatter;
pub mod hub;
mod index;
mod knowledge;
mod lesson;
pub mod lint;
mod offer;
mod plan;
mod provided;
pub mod script;
pub mod search;
mod settings;
mod skill;
pub mod standard;
mod tools;
mod usage;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::files;
use crate::history::Clock;

pub use bundles::Bundle;
pub use catalogue::{Catalogue, Problem};
pub use changes::{Act, Edit};
pub use frontmatter::Frontmatter;
pub use provided::{Provided, ProvidedSkill};
pub use script::Script;
pub use settings::Settings;
pub use skill::{Skill, Source, slug};
pub use tools::tools;
pub use usage::{Record, State, Usage};

/// In the folder of skills: those that were put away, each in a folder of its name.
pub const ARCHIVE: &str = ".archive";
/// In the home: the marker that switches the built-in skills off.
pub const NO_BUILT_IN: &str = ".no-bundled-skills";

pub struct Skills {
    setup: Setup,
    usage: Usage,
    known: Mutex<Option<Arc<Catalogue>>>,
}

#[derive(Clone)]
pub struct Setup {
    pub home: PathBuf,
    /// Its `external_dirs` are absolute.
    pub settings: Settings,
    /// The secrets that the owner has granted to any script of the skill with this name.
    pub secrets: Secrets,
    /// A variable as every command sees it.
    pub variable: Variable,
    /// What plugins add. It is asked before every tool call, so it must not touch the disk each time.
    pub provided: Arc<dyn Fn() -> Provided + Send + Sync>,
    pub clock: Clock,
}

pub type Secrets = Arc<dyn Fn(&str) -> Vec<String> + Send + Sync>;
pub type Variable = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

impl Setup {
    /// The default settings and the real clock, with no secret or variable.
    pub fn new(home: PathBuf) -> Self {
        Self {
            home,
            settings: Settings::default(),
            secrets: Arc::new(|_| Vec::new()),
            variable: Arc::new(|_| None),
            provided: Arc::new(Provided::default),
            clock: Arc::new(jiff::Timestamp::now),
        }
    }
}

impl Skills {
    pub fn new(setup: Setup) -> Self {
        let usage = Usage::new(setup.home.join("skills"), setup.clock.clone());
        Self { setup, usage, known: Mutex::default() }
    }

    /// Where the home's own skills are. It need not exist.
    pub fn folder(&self) -> PathBuf {
        self.setup.home.join("skills")
    }

    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Every skill as it is on disk now, the disabled ones too. Only changed files are read again.
    pub fn catalogue(&self) -> Arc<Catalogue> {
        let earlier = self.known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let catalogue = Arc::new(Catalogue::scan(&self.setup, earlier.as_deref()));
        *self.known.lock().unwrap_or_else(PoisonError::into_inner) = Some(catalogue.clone());
        catalogue
    }

    /// The catalogue as it was last read, at the latest message or call of a skill tool.
    pub fn last_seen(&self) -> Arc<Catalogue> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        known.filter(|known| known.provided == (self.setup.provided)()).unwrap_or_else(|| self.catalogue())
    }

    /// Held by whoever changes a skill, from looking at it until it is written.
    pub fn lock(&self) -> Result<std::fs::File, String> {
        files::lock(&self.folder().join(".changes.lock"))
    }

    /// A free place in the archive.
    pub fn archive_place(&self, name: &str) -> PathBuf {
        let archive = self.folder().join(ARCHIVE);
        let mut places = (1..)
            .map(|count| archive.join(if count == 1 { name.to_owned() } else { format!("{name}-{count}") }));
        places.find(|place| place.symlink_metadata().is_err()).unwrap_or_default()
    }

    /// Whether the agent made the skill, and its files are still as the agent left them.
    pub fn agent_wrote(&self, skill: &Skill) -> bool {
        let Some(folder) = skill.folder.as_deref().filter(|_| skill.source == Source::Home) else {
            return false;
        };
        let Ok(record) = self.usage.of(&skill.name) else { return false };
        if !record.by_agent {
            return false;
        }
        if record.digests.is_empty() {
            // Hermes keeps no digest, so the files' times are all there is to go by.
            let written = record.last_patched_at.max(record.created_at).map(|time| time.as_second() + 2);
            return contents::last_change(folder).zip(written).is_some_and(|(last, written)| last <= written);
        }
        contents::digest_of(folder).is_ok_and(|digest| record.digests.contains(&digest))
    }

    /// Notes that the agent has just made the skill in `folder`, or changed one for which
    /// [`Skills::agent_wrote`] held.
    pub fn claim(&self, name: &str, folder: &std::path::Path) -> Result<(), String> {
        let digest = contents::digest_of(folder)?;
        self.usage.update(name, |record, _| record.claim(digest))
    }
}
