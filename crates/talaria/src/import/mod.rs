//! Brings a Hermes home into a Talaria home.
//!
//! Invariants: nothing in the Hermes home is opened for writing, and every step can be done again. What was
//! carried is noted in `ledger`, which is how a later run tells Hermes' changes from the owner's.

mod config;
mod files;
mod grants;
mod jobs;
mod ledger;
mod leftovers;
mod memory;
mod old_paths;
mod records;
mod report;
mod secrets;
mod sessions;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talaria_store::Store;

use crate::config::Loaded;
use crate::home::{Home, read_text};
use crate::{rules, wiring};
pub use grants::Proposal;
pub use leftovers::running_gateway;
pub use report::Report;

/// One of these makes a folder a Hermes home.
const SIGNS: [&str; 6] = ["config.yaml", "state.db", "SOUL.md", "memories", "skills", "cron/jobs.json"];

/// The import of one profile.
pub struct Import {
    /// The Hermes home, resolved.
    from: PathBuf,
    /// What a later import knows it by.
    name: PathBuf,
    home: Home,
    is_dry: bool,
    /// `None` in a dry run on a home that has no database yet.
    store: Option<Store>,
    /// What the ledger is told once the file in hand is written.
    unnoted: Vec<(String, Value)>,
    /// The config as the import leaves it.
    loaded: Loaded,
    pub report: Report,
    /// The jobs that wait for the owner's yes.
    pub proposals: Vec<Proposal>,
    _lock: Option<File>,
}

pub fn is_hermes_home(folder: &Path) -> bool {
    SIGNS.iter().any(|sign| folder.join(sign).exists()) && !folder.join("talaria.db").exists()
}

impl Import {
    pub fn new(from: &Path, name: &Path, home: Home, is_dry: bool) -> Result<Self> {
        let from = from.canonicalize().with_context(|| format!("cannot open {}", from.display()))?;
        ensure!(
            !rules::resolve(&home.path, &home.path)?.starts_with(&from),
            "{} lies in Hermes' home, which an import never changes; point TALARIA_HOME elsewhere",
            home.path.display()
        );
        let has_store = !is_dry || home.path.join("talaria.db").exists();
        let store = has_store.then(|| wiring::store(&home)).transpose()?;
        let lock = (!is_dry).then(|| lock(&home)).transpose()?;
        Ok(Self {
            from,
            name: name.to_owned(),
            loaded: crate::config::load(&home)
                .unwrap_or_else(|_| Loaded { home: home.clone(), ..Loaded::default() }),
            home,
            is_dry,
            store,
            unnoted: Vec::new(),
            report: Report::default(),
            proposals: Vec::new(),
            _lock: lock,
        })
    }

    /// A part that fails is reported, and holds up no other.
    pub fn run(&mut self) {
        self.attempt(".env", Self::carry_variables);
        self.attempt("auth.json", Self::carry_keys);
        self.attempt("config.yaml", Self::carry_config);
        self.attempt("the settings", Self::check_config);
        self.carry_memory();
        // Before the skills' files, so that a stranger's skill never passes for the owner's.
        self.carry_records();
        self.carry_files();
        self.list_plugins_to_install();
        let past = self.attempt("state.db", Self::open_past).flatten();
        let job_names = self.attempt("cron/jobs.json", |import| import.carry_jobs(past.as_ref()));
        if let Some(past) = &past {
            self.attempt("the sessions", |import| {
                import.carry_sessions(past, &job_names.unwrap_or_default())
            });
        }
        self.attempt("the other files", Self::list_leftovers);
    }

    /// Hermes' `profile use` holds here too, unless the owner has made that choice.
    pub fn carry_active_profile(&mut self) {
        self.carry_path("files", Path::new("active_profile"));
    }

    fn attempt<T>(&mut self, what: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let outcome = work(self).and_then(|made| self.note().map(|()| made));
        self.unnoted.clear();
        outcome.map_err(|error| self.report.failed.push(format!("{what}: {error:#}"))).ok()
    }

    /// Where a file goes. A link may lead from this home into Hermes', and nothing is written there.
    fn place(&self, name: &Path) -> Result<PathBuf> {
        let path = self.home.path.join(name);
        ensure!(
            !rules::resolve(&self.home.path, &path)?.starts_with(&self.from),
            "{} leads into Hermes' home, which an import never changes; remove that link",
            path.display()
        );
        Ok(path)
    }

    /// Changes a small text file of this home, and returns its text as it is, or would be, after that.
    fn rewrite(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Self, &str) -> Result<String>,
    ) -> Result<String> {
        let old = read_text(&self.home.path.join(name))?.unwrap_or_default();
        let new = change(self, &old)?;
        if new != old && !self.is_dry {
            let path = self.place(Path::new(name))?;
            files::make_parent(&path)?;
            if name == ".env" && path.exists() {
                std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            }
            self.home.update(&path, |now| {
                ensure!(now == old, "it was edited just now; import again");
                Ok(new.clone())
            })?;
        }
        self.note().map(|()| new)
    }
}

fn lock(home: &Home) -> Result<File> {
    let path = home.path.join("locks/import");
    let file = File::create(&path).with_context(|| format!("cannot lock {}", path.display()))?;
    ensure!(file.try_lock().is_ok(), "another import into {} is running; wait for it", home.path.display());
    Ok(file)
}
