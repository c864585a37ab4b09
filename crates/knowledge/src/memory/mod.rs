//! `MEMORY.md` and `USER.md`: a few facts that every session is told.
//!
//! Invariant: nobody but the owner is shown, or can change, a memory other than their role's.

mod file;
mod plan;
mod reader;
mod tool;
mod vouch;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::text::markdown_literal;
use talaria_protocol::{Audience, Briefing, CommandHelp, Invoked, Knowledge, Section, Seq, Trust};

use crate::history::{Change, Log};
use crate::recall::RemovedMemory;
use file::SCOPES;
pub use file::{Edit, SEPARATOR, Shelf, Target, entries_in, size};

/// How many times its limit the prompt takes of a file that was filled by hand.
const OVERFILL: usize = 2;

/// The `memory` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether MEMORY.md, the agent's notes, is read and written.
    pub memory_enabled: bool,
    /// Whether USER.md, what it knows of you, is read and written.
    pub user_profile_enabled: bool,
    /// The characters that MEMORY.md may hold.
    pub memory_char_limit: NonZeroUsize,
    /// The characters that USER.md may hold.
    pub user_char_limit: NonZeroUsize,
    /// Whether every change is a proposal that waits for your yes.
    pub write_approval: bool,
    /// A plugin's memory provider, which is used beside these files.
    pub provider: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_enabled: true,
            user_profile_enabled: true,
            memory_char_limit: const { NonZeroUsize::new(2200).unwrap() },
            user_char_limit: const { NonZeroUsize::new(1375).unwrap() },
            write_approval: false,
            provider: None,
        }
    }
}

#[derive(Clone)]
pub struct Memory {
    folder: PathBuf,
    settings: Settings,
}

/// An entry, and the change that brought it. One with none was written by hand.
#[derive(Serialize)]
pub struct Known {
    #[serde(flatten)]
    pub shelf: Shelf,
    pub text: String,
    pub origin: Option<Change<Edit>>,
}

impl Memory {
    /// It costs no I/O.
    pub fn new(home: &Path, settings: Settings) -> Self {
        Self { folder: home.join("memories"), settings }
    }

    pub fn log(&self) -> Log<Edit> {
        Log::new(&self.folder, "history.jsonl")
    }

    /// Those of a scope that are switched on.
    pub fn shelves(&self, scope: Option<&str>) -> Vec<Shelf> {
        let on = [
            (Target::User, self.settings.user_profile_enabled),
            (Target::Memory, self.settings.memory_enabled),
        ];
        let shelf =
            |(target, on): (Target, bool)| on.then(|| Shelf { scope: scope.map(str::to_owned), target });
        on.into_iter().filter_map(shelf).collect()
    }

    /// The names of the memories beside the owner's.
    pub fn scopes(&self) -> Result<Vec<String>, String> {
        let folders = std::fs::read_dir(self.folder.join(SCOPES)).into_iter().flatten().flatten();
        let by_hand = folders
            .filter_map(|folder| folder.file_name().into_string().ok())
            .filter(|name| !name.contains('.'));
        let mut scopes: Vec<_> = self
            .log()
            .changes()?
            .into_iter()
            .filter_map(|change| change.edit.shelf.scope)
            .chain(by_hand)
            .collect();
        scopes.sort();
        scopes.dedup();
        Ok(scopes)
    }

    pub fn limit(&self, target: Target) -> usize {
        match target {
            Target::Memory => self.settings.memory_char_limit.get(),
            Target::User => self.settings.user_char_limit.get(),
        }
    }

    pub fn known(&self, shelf: &Shelf) -> Result<Vec<Known>, String> {
        let changes = self.log().changes()?;
        let known = |text: String| {
            // Taking a removal back is no reason of its own.
            let brought = |change: &&Change<Edit>| {
                change.reverts.is_none() && change.edit.shelf == *shelf && change.edit.added.contains(&text)
            };
            Known { origin: changes.iter().rfind(brought).cloned(), shelf: shelf.clone(), text }
        };
        Ok(shelf.read(&self.folder)?.into_iter().map(known).collect())
    }

    /// Removes every entry at the owner's word, as one change that can be taken back. Says how many.
    pub fn reset(&self, shelf: &Shelf) -> Result<usize, String> {
        let (removed, reason) = (shelf.read(&self.folder)?, "the memory was reset".to_owned());
        let edit = Edit { shelf: shelf.clone(), removed, added: Vec::new(), reason, limit: None };
        if !edit.removed.is_empty() {
            self.log().make(&edit, &format!("reset {}", shelf.path().display()), None)?;
        }
        Ok(edit.removed.len())
    }

    /// Adds, rewords or removes one entry at the owner's word, as a change that can be taken back.
    pub fn put(&self, shelf: &Shelf, old: Option<&str>, new: Option<&str>) -> Result<(), String> {
        let added = Vec::from_iter(new.map(|new| plan::entry(Some(new))).transpose()?);
        let (removed, limit) = (Vec::from_iter(old.map(str::to_owned)), self.limit(shelf.target));
        let before = shelf.read(&self.folder)?;
        if added == removed {
            return Ok(());
        } else if added.iter().any(|new| before.contains(new)) {
            return Err("the memory says that already".to_owned());
        }
        let edit = Edit { shelf: shelf.clone(), removed, added, reason: String::new(), limit: Some(limit) };
        if edit.on(&before).is_none() && edit.removed.iter().all(|old| before.contains(old)) {
            return Err(format!(
                "that would pass the limit of {limit} characters; shorten or remove an entry, or raise the \
                 limit under `memory`"
            ));
        }
        self.log().make(&edit, &edit.summary(), None)
    }

    /// What the agent took out of this audience's memory. What the owner took back is not among it.
    pub fn removed(&self, audience: &Audience) -> Result<Vec<RemovedMemory>, String> {
        let (shelves, mut removed) = (self.shelves_of(audience), Vec::<RemovedMemory>::new());
        for Change { at, by, edit, .. } in self.log().changes()? {
            if shelves.contains(&edit.shelf) {
                removed.retain(|earlier| !edit.added.contains(&earlier.text));
                let texts = edit.removed.into_iter().filter(|_| by != "owner");
                removed.extend(texts.map(|text| RemovedMemory { text, at_ms: at.as_millisecond() }));
            }
        }
        Ok(removed)
    }

    fn shelves_of(&self, audience: &Audience) -> Vec<Shelf> {
        match (audience.role.memory.as_deref(), audience.trust) {
            (None, Trust::Guest | Trust::Outside) => Vec::new(),
            (scope, _) => self.shelves(scope),
        }
    }

    fn section(&self, shelf: &Shelf, warnings: &mut Vec<String>) -> Option<Section> {
        let unread = |cause: &String| warnings.push(format!("{cause}. It is not in the prompt"));
        let mut entries = shelf.read(&self.folder).inspect_err(unread).ok()?;
        let (limit, name, count) =
            (self.limit(shelf.target), shelf.path().display().to_string(), entries.len());
        let mut room = limit.saturating_mul(OVERFILL);
        entries.retain(|entry| room.checked_sub(entry.chars().count() + 3).map(|left| room = left).is_some());
        if entries.len() < count {
            warnings.push(format!(
                "{} entries of {name} are not in the prompt, as it is far over its limit of {limit} characters; \
                 shorten it, or raise the limit under `memory`",
                count - entries.len()
            ));
        }
        let head = match shelf.target {
            Target::Memory => "Your notes from earlier sessions",
            Target::User => "What you know of the user",
        };
        let text = format!(
            "{head} ({} of {limit} characters):{SEPARATOR}{}\n§",
            size(&entries),
            entries.join(SEPARATOR)
        );
        (!entries.is_empty()).then_some(Section { name, text })
    }

    fn report(&self, audience: &Audience) -> Result<String, String> {
        let mut lines = Vec::new();
        for shelf in self.shelves_of(audience) {
            let (entries, name) =
                (shelf.read(&self.folder)?, markdown_literal(&shelf.path().to_string_lossy()));
            lines.push(format!(
                "\n**{name}**, {} of {} characters\n",
                size(&entries),
                self.limit(shelf.target)
            ));
            lines.extend(entries.iter().map(|entry| format!("- {}", markdown_literal(entry))));
        }
        Ok(if lines.is_empty() {
            "This session has no memory.".to_owned()
        } else {
            lines.join("\n").trim().to_owned()
        })
    }
}

impl Knowledge for Memory {
    fn brief(&self, audience: &Audience, _small: bool) -> Briefing {
        let mut warnings = Vec::new();
        let sections =
            self.shelves_of(audience).iter().filter_map(|shelf| self.section(shelf, &mut warnings)).collect();
        Briefing { sections, warnings }
    }

    fn commands(&self, _: &Audience) -> Vec<CommandHelp> {
        vec![CommandHelp {
            name: "memory".into(),
            arguments: String::new(),
            about: "Show what is remembered".into(),
        }]
    }

    fn command(&self, audience: &Audience, name: &str, argument: &str) -> Option<Result<Invoked, String>> {
        (name == "memory").then(|| match argument {
            "" => self.report(audience).map(Invoked::Report),
            _ => {
                Err("/memory takes no argument; /approvals lists proposals, for /approve or /deny".to_owned())
            }
        })
    }

    fn revert(&self, session: &str, steps: Range<Seq>, by: Option<Seq>) -> Result<Vec<String>, String> {
        self.log().undo(session, steps, by)
    }
}
