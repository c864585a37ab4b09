//! Changes to the vault, under the ladder and the contracts.
//!
//! Every change is first a [`Plan`], worked out in memory, so a mistake anywhere leaves all untouched.
//! The vault's own tools and the file tools make plans of the same kind, and one function carries them out.
//!
//! Invariant: nothing is written in a closed or hidden folder, and nothing beyond the ladder unless
//! the owner has accepted it.

mod change;
mod edit;
mod fields;
mod guard;
mod locate;
mod moves;
mod plan;
pub(crate) mod relink;
mod seen;
mod tools;

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use edit::Edit;
pub use fields::Fields;
pub use guard::Guard;
use jiff::ZonedDateTime;
pub use moves::Move;
use plan::{Plan, Rewrite};
pub(crate) use seen::Seen;
use talaria_protocol::{Paths, ToolCx, Trust};

use crate::ladder::Rung;
use crate::names::is_note;
use crate::note::Note;
use crate::storage::MAX_NOTE_BYTES;
use crate::vault::is_marked;
use crate::{Settings, Vault};

const LOCK_PATIENCE: Duration = Duration::from_secs(60);

pub struct Writer {
    vault: Arc<Vault>,
    terms: Box<dyn Fn() -> Terms + Send + Sync>,
}

/// What holds at this moment. It is asked for at each change, so an edit of the config holds at once.
pub struct Terms {
    /// Only the ladder, the contracts and `delete` are taken from here.
    pub settings: Settings,
    pub holds_secret: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub now: ZonedDateTime,
}

/// On whose account a change is made. The default is the agent, with no session and no outside text.
#[derive(Clone, Default)]
pub struct Caller {
    pub session: String,
    /// Whether outside text may be behind it, so that the note gets the mark.
    pub outside: bool,
    /// Whether the owner has accepted it as a draft.
    pub accepted: bool,
    pub bounds: Paths,
}

impl Caller {
    pub fn of(cx: &ToolCx) -> Self {
        Self {
            session: cx.session.clone(),
            outside: cx.asker.after_outside_text || cx.asker.audience.trust != Trust::Owner,
            accepted: cx.asker.accepted,
            bounds: cx.bounds.paths.clone(),
        }
    }
}

impl Writer {
    /// Costs no I/O.
    pub fn new(vault: Arc<Vault>, terms: impl Fn() -> Terms + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { vault, terms: Box::new(terms) })
    }

    /// Edits one note and returns its path. What the ladder does not allow is an error here; only a call
    /// of `vault_write` becomes a draft, and can be undone. Blocks.
    pub fn write(&self, note: &str, edit: &Edit, caller: &Caller) -> Result<String, String> {
        let (desk, _lock) = (self.desk(caller), self.vault.write_lock()?);
        let path = desk.locate(note, edit)?;
        desk.carry_out(&desk.plan_edit(&path, edit, "")?).map(|()| path)
    }

    fn desk<'a>(&'a self, caller: &'a Caller) -> Desk<'a> {
        Desk { vault: &self.vault, terms: (self.terms)(), caller }
    }
}

impl Vault {
    /// Keeps every other Talaria process of this home from writing, until it is dropped. Blocks.
    pub fn write_lock(&self) -> Result<File, String> {
        let (path, began) = (self.cache.join("write.lock"), Instant::now());
        let failed = |error| format!("cannot lock {}: {error}", path.display());
        let file = std::fs::create_dir_all(&self.cache).and_then(|()| File::create(&path)).map_err(failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_PATIENCE => {
                    return Err(
                        "another change to the vault has been running for a minute; try again".to_owned()
                    );
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

/// What one change is worked out from. Its methods block.
struct Desk<'a> {
    vault: &'a Vault,
    terms: Terms,
    caller: &'a Caller,
}

impl Desk<'_> {
    fn rung(&self, path: &str) -> Rung {
        self.terms.settings.folders.rung(path)
    }

    fn shows(&self, path: &str) -> bool {
        self.rung(path) > Rung::None && self.vault.shows(path, &self.caller.bounds)
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        self.vault.storage().read(path).map_err(|error| format!("cannot read {path}: {error}"))
    }

    /// A note that is not there yet starts as `template`.
    fn plan_edit(&self, path: &str, edit: &Edit, template: &str) -> Result<Plan, String> {
        let old = self.read(path)?;
        let text = old.as_deref().map(std::str::from_utf8).transpose().map_err(|_| {
            format!("{path} is not UTF-8, and an edit would garble it; ask the user to convert it first")
        })?;
        let new = edit.apply(text, template).map_err(|cause| format!("{path} was not changed: {cause}"))?;
        let needs = if matches!(edit, Edit::Append { .. }) { Rung::Append } else { Rung::Update };
        let rewrite = self.checked(path, old, new.into_bytes(), needs)?;
        Ok(Plan { rewrites: vec![Rewrite { template: template.to_owned(), ..rewrite }], ..Plan::default() })
    }

    /// For the file tools, which give a file's whole new content.
    fn plan_content(&self, path: &str, new: &[u8]) -> Result<Plan, String> {
        self.check_open(path)?;
        let old = self.read(path)?;
        if old.is_none()
            && let Some(spelled) = Some(self.new_path(path, &[])?).filter(|spelled| spelled != path)
        {
            return Err(format!("{path} was not written: in the vault it is spelled {spelled}"));
        }
        let needs =
            if old.as_ref().is_some_and(|old| new.starts_with(old)) { Rung::Append } else { Rung::Update };
        Ok(Plan { rewrites: vec![self.checked(path, old, new.to_vec(), needs)?], ..Plan::default() })
    }

    /// What holds for all that the agent has written itself. `needs` is the rung if the file exists.
    fn checked(
        &self,
        path: &str,
        old: Option<Vec<u8>>,
        new: Vec<u8>,
        needs: Rung,
    ) -> Result<Rewrite, String> {
        let refuse = |cause: String| Err(format!("{path} was not written: {cause}"));
        let needs = if old.is_some() { needs } else { Rung::Create };
        if new.len() > MAX_NOTE_BYTES - 100 {
            return refuse(format!("it would pass {} MiB; start another note", MAX_NOTE_BYTES >> 20));
        }
        let is_stale = |old: &[u8]| self.vault.seen.is_stale(&self.caller.session, path, old);
        if needs == Rung::Update && !self.caller.accepted && old.as_deref().is_some_and(is_stale) {
            return refuse("someone has edited it since you read it; read it again".to_owned());
        }
        let (before, after) = (old.as_deref().map(String::from_utf8_lossy), String::from_utf8_lossy(&new));
        let added = edit::added_lines(before.as_deref().unwrap_or_default(), &after);
        if (self.terms.holds_secret)(&added) || (old.is_none() && (self.terms.holds_secret)(path)) {
            return refuse(
                "the new text holds a secret, and a vault is synced and shared; leave it out".to_owned(),
            );
        }
        if is_note(path) {
            let (before, after) = (before.as_deref().map(Note::parse), Note::parse(&after));
            if let Some(flaw) = flaw(&after).filter(|_| before.as_ref().and_then(flaw).is_none()) {
                return refuse(format!("{flaw}; put a value with `:` or `[[` in quotes"));
            }
            self.check_contract((path, &after), before.as_ref().map(|before| (path, before)))
                .map_err(|cause| format!("{path} was not written: {cause}"))?;
        }
        let sheds_mark = before.is_some_and(|before| is_marked(&before)) && !is_marked(&after);
        let marks = is_note(path) && (self.caller.outside || sheds_mark) && old.as_ref() != Some(&new);
        Ok(Rewrite { path: path.to_owned(), old, new, needs, marks, template: String::new() })
    }

    /// A field that the note lacked already is not held against the change.
    fn check_contract(&self, after: (&str, &Note), before: Option<(&str, &Note)>) -> Result<(), String> {
        let contracts = &self.terms.settings.contracts;
        let excused = before.map(|(path, note)| contracts.missing(path, note)).unwrap_or_default();
        let mut missing = contracts.missing(after.0, after.1);
        missing.retain(|field| !excused.contains(field));
        match missing.is_empty() {
            true => Ok(()),
            false => {
                Err(format!("its folder's contract requires the frontmatter fields: {}", missing.join(", ")))
            }
        }
    }
}

fn flaw(note: &Note) -> Option<&str> {
    note.frontmatter.as_ref()?.flaw.as_deref()
}
