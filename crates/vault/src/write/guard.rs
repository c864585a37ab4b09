//! Holds the file tools to the vault's rules, by standing between them and the disk.

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use talaria_protocol::files::{Files, Listing, Stat};
use talaria_protocol::{Effect, ToolCx, ToolError, Trust};

use super::plan::under_the_ladder;
use super::{Caller, Writer};
use crate::ladder::Rung;
use crate::names::key;

/// The files of this machine, of which those in the vault change only under its rules.
pub struct Guard {
    files: Arc<dyn Files>,
    writer: Arc<Writer>,
    caller: Caller,
    /// The vault's files as this call found them.
    opened: Mutex<HashMap<PathBuf, Stat>>,
    /// In a rehearsal nothing changes. This gets, for each write, why it is a draft or is refused.
    verdicts: Option<Mutex<Vec<Verdict>>>,
}

type Verdict = Result<Option<String>, String>;
/// Runs a call with its changes sent to these files.
type Rehearsal<'a> = &'a dyn Fn(Arc<dyn Files>) -> Result<(), ToolError>;

impl Guard {
    pub fn new(files: Arc<dyn Files>, writer: Arc<Writer>) -> Self {
        Self { files, writer, caller: Caller::default(), opened: Mutex::default(), verdicts: None }
    }

    fn of_call(&self, cx: &ToolCx) -> Self {
        Self { caller: Caller::of(cx), ..Self::new(self.files.clone(), self.writer.clone()) }
    }

    /// What a file tool's call must declare beside the paths that it has.
    pub fn effects(
        &self,
        declared: &[Effect],
        cx: &ToolCx,
        rehearse: Rehearsal<'_>,
    ) -> Result<Vec<Effect>, ToolError> {
        let (vault, mut writes) = (&self.writer.vault, false);
        for effect in declared {
            let (Effect::Read { path: place } | Effect::Write { path: place }) = effect else { continue };
            let Some(path) = self.inside(place) else { continue };
            if self.writer.desk(&self.caller).rung(&path) == Rung::None {
                return Err(ToolError::new(format!(
                    "{path} is closed to the agent; do not work around that"
                )));
            }
            match effect {
                Effect::Write { .. } => writes = true,
                _ => vault.was_read(&cx.session, &path),
            }
        }
        if !writes {
            return Ok(Vec::new());
        }
        let witness = Arc::new(Self { verdicts: Some(Mutex::default()), ..self.of_call(cx) });
        rehearse(witness.clone())?;
        let verdicts = witness.verdicts.iter().flat_map(|verdicts| locked(verdicts).clone());
        let beyond =
            verdicts.collect::<Result<Vec<_>, _>>().map_err(ToolError::new)?.into_iter().flatten().next();
        // Giving a guest the file tools must not give them the vault.
        let audience = &cx.asker.audience;
        let is_uninvited = audience.trust != Trust::Owner && !audience.offers("vault_write");
        Ok(under_the_ladder(
            beyond.or(is_uninvited.then(|| "changes the vault for someone other than you".into())),
        ))
    }

    /// The path from the top of the vault. A disk that ignores letter case has many names for that top.
    fn inside(&self, place: &Path) -> Option<String> {
        let top = self.writer.vault.folder()?;
        let own: PathBuf = place.iter().take(top.iter().count()).collect();
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let name = |path: &Path| key(&path.to_string_lossy());
        let is_top = own == top || (name(&own) == name(top) && identity(&own) == identity(top));
        Some(place.strip_prefix(own).ok().filter(|_| is_top)?.to_string_lossy().into_owned())
    }

    fn change(
        &self,
        verdict: impl FnOnce() -> Verdict,
        make: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        match &self.verdicts {
            Some(verdicts) => {
                locked(verdicts).push(verdict());
                Ok(())
            }
            None => make(),
        }
    }

    /// `make`, unless one of `places` is in the vault.
    fn elsewhere(
        &self,
        places: &[&Path],
        why: &str,
        make: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        match places.iter().find_map(|place| self.inside(place)) {
            Some(path) => {
                self.change(|| Err(format!("{path} {why}")), || Err(io::Error::other(format!("it {why}"))))
            }
            None => self.change(|| Ok(None), make),
        }
    }
}

impl Files for Guard {
    fn for_call(&self, cx: &ToolCx) -> Option<Arc<dyn Files>> {
        Some(Arc::new(self.of_call(cx)))
    }

    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf> {
        self.files.resolve(cwd, path)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.files.stat(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        if self.writer.vault.path_of(path).is_some() {
            locked(&self.opened).insert(path.to_owned(), self.files.stat(path)?);
        }
        self.files.open(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        self.files.list(folder)
    }

    fn walk(&self, root: &Path) -> Listing {
        self.files.walk(root)
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.files.check_writable(path)
    }

    fn write(&self, place: &Path, content: &[u8]) -> io::Result<()> {
        let Some(path) = self.inside(place) else {
            return self.change(|| Ok(None), || self.files.write(place, content));
        };
        let desk = self.writer.desk(&self.caller);
        let write = || {
            let _lock = self.writer.vault.write_lock()?;
            let plan = desk.plan_content(&path, content)?;
            if locked(&self.opened)
                .remove(place)
                .is_some_and(|then| self.files.stat(place).ok() != Some(then))
            {
                return Err("it was edited at this very moment, and is left so; read it again".to_owned());
            }
            desk.carry_out(&plan)
        };
        let verdict = || desk.plan_content(&path, content).map(|plan| desk.beyond(&plan));
        self.change(verdict, || write().map_err(io::Error::other))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let why = "is in the vault; use vault_move, which keeps links working, or write a copy";
        self.elsewhere(&[from, to], why, || self.files.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let why =
            "is in the vault, where only vault_delete deletes, if the user has switched on `vault.delete`";
        self.elsewhere(&[path], why, || self.files.remove(path))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
