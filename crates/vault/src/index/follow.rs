//! Knows which files to look at again, so that a process walks the vault once and not at every search.
//!
//! The system's events arrive on another thread, a little late. So before they are counted, a file is
//! touched in a folder of our own: once that event is in, so are those of all earlier edits. Without
//! events, as when the system allows no more watches, every catch-up is a walk.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::Index;
use crate::{Vault, is_dotted};

/// Past so many changed paths, a walk is as quick and needs no memory.
const MAX_PATHS: usize = 2000;
const EVENT_WAIT: Duration = Duration::from_secs(2);
/// A network disk sends no events for what other machines do, so the vault is walked in the background too.
const AUDIT_AFTER: Duration = Duration::from_secs(300);
/// The plugin is asked for its files no more often than this.
const REMOTE_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Follower {
    wants_events: bool,
    news: Arc<News>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watcher: Option<RecommendedWatcher>,
    /// The inode of the folder that is watched, or that could not be.
    watched: Option<u64>,
    walked: Option<Instant>,
}

#[derive(Default)]
struct News {
    heard: Mutex<Heard>,
    arrived: Condvar,
}

#[derive(Default)]
struct Heard {
    /// The empty path stands for all.
    paths: BTreeSet<String>,
    /// The file whose event is waited for.
    awaited: Option<PathBuf>,
}

impl Follower {
    pub fn new(wants_events: bool) -> Self {
        Self { wants_events, news: Arc::default(), state: Mutex::default() }
    }

    pub fn touched(&self, path: &str) {
        self.news.heard().add(path);
    }

    pub fn catch_up(&self, vault: &Vault, index: &mut Index) -> Result<(), String> {
        match self.attempt(vault, index) {
            // It was damaged, and has been discarded.
            Err(_) if !index.is_current() => self.attempt(vault, index),
            outcome => outcome,
        }
    }

    fn attempt(&self, vault: &Vault, index: &mut Index) -> Result<(), String> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = index.ensure_open()?;
        let age = state.walked.map(|at| at.elapsed());
        let is_informed = match vault.folder() {
            Some(folder) => self.wants_events && self.has_heard_all(&mut state, folder, &vault.cache),
            None => age.is_some_and(|age| age < REMOTE_AFTER) && self.news.heard().paths.is_empty(),
        };
        let paths = std::mem::take(&mut self.news.heard().paths);
        if is_new || !is_informed || age.is_none() || paths.contains("") {
            state.walked = None;
            index.refresh(vault, &[String::new()])?;
            state.walked = Some(Instant::now());
            return Ok(());
        }
        let is_covered = |path: &str| path.match_indices('/').any(|(at, _)| paths.contains(&path[..at]));
        let paths: Vec<_> = paths.iter().filter(|path| !is_covered(path)).cloned().collect();
        index.refresh(vault, &paths).inspect_err(|_| state.walked = None)?;
        if age > Some(AUDIT_AFTER) {
            state.walked = Some(Instant::now());
            self.audit(vault);
        }
        Ok(())
    }

    /// If it has not, the watch is set up afresh, since a folder may be missing from it.
    fn has_heard_all(&self, state: &mut State, folder: &Path, cache: &Path) -> bool {
        let (inode, ticks) = (std::fs::metadata(folder).ok().map(|found| found.ino()), cache.join("ticks"));
        if state.watched == inode {
            let Some(watcher) = &mut state.watcher else { return false };
            // Its answer comes once it has begun to watch the folders that are new.
            let is_level = self.news.tick(&ticks) && watcher.configure(Config::default()).is_ok();
            if is_level && !self.news.heard().paths.contains("") {
                return true;
            }
        }
        (state.watched, state.watcher) = (inode, None);
        let watcher = self.watch(folder, &ticks);
        state.watcher = watcher.inspect_err(|error| tracing::warn!("cannot watch the vault: {error}")).ok();
        false
    }

    fn watch(&self, folder: &Path, ticks: &Path) -> notify::Result<RecommendedWatcher> {
        std::fs::create_dir_all(ticks)?;
        let (news, root) = (self.news.clone(), folder.to_owned());
        let config = Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(move |event| news.hear(&root, event), config)?;
        watcher.watch(ticks, RecursiveMode::NonRecursive)?;
        watcher.watch(folder, RecursiveMode::Recursive)?;
        Ok(watcher)
    }

    /// What it finds is taken in by the next catch-up.
    fn audit(&self, vault: &Vault) {
        let (news, storage) = (self.news.clone(), vault.shared_storage());
        let mut index = Index::new(&vault.cache, &vault.settings);
        std::thread::spawn(move || {
            match index.ensure_open().and_then(|_| index.changes(&*storage, "", false)) {
                Ok(changes) => changes.iter().for_each(|(path, _)| news.heard().add(path)),
                Err(_) => news.heard().add(""),
            }
        });
    }
}

impl News {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a file in `folder`, and says whether its event came.
    fn tick(&self, folder: &Path) -> bool {
        let mut heard = self.heard();
        let Ok(tick) = tempfile::NamedTempFile::new_in(folder) else { return false };
        heard.awaited = Some(tick.path().to_owned());
        let waited = self.arrived.wait_timeout_while(heard, EVENT_WAIT, |heard| heard.awaited.is_some());
        waited.is_ok_and(|(heard, _)| heard.awaited.is_none())
    }

    fn hear(&self, root: &Path, event: notify::Result<Event>) {
        let mut heard = self.heard();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return heard.add("") };
        for place in &event.paths {
            if heard.awaited.as_ref().is_some_and(|tick| tick.file_name() == place.file_name()) {
                heard.awaited = None;
                self.arrived.notify_all();
            } else if let Some(path) = place.strip_prefix(root).ok().and_then(Path::to_str) {
                heard.add(path);
            }
        }
    }
}

impl Heard {
    fn add(&mut self, path: &str) {
        if self.paths.len() >= MAX_PATHS {
            self.paths = [String::new()].into();
        }
        if !is_dotted(path) && !self.paths.contains("") {
            self.paths.insert(path.to_owned());
        }
    }
}
