//! Scans before and after a call, and files the difference.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::params;
use talaria_protocol::{CancellationToken, Footprint, text};

use super::disk::Place;
use super::node::{self, Item, Why};
use super::omit::Ignores;
use super::scan::{self, Pass, Scan};
use super::tables::{self, Tables};
use super::watch::Watcher;
use super::{Fault, Reach, Work, pulse};

const REMEMBERED_TREES: usize = 4;
const REMOTE: &str = "What was changed on a remote backend.";
const AFTER_CRASH: &str = "What changed after Talaria died during a call, which is taken for your work.";

/// What spares a process from reading the tables again.
#[derive(Default)]
pub struct Memory {
    /// By the root's `version`, which is random and changes with its items.
    trees: HashMap<i64, Known>,
    ignores: Ignores,
}

#[derive(Default)]
struct Known {
    tree: Option<Item>,
    hidden: Vec<PathBuf>,
    watcher: Watcher,
}

struct OpenCall {
    name: String,
    step: i64,
    died_at: Option<i64>,
}

impl Work<'_> {
    /// Opens the call `name` on all that it may change. Returns what the session has yet to be told.
    pub fn begin(&mut self, name: &str, call: &Footprint) -> Result<Vec<String>, Fault> {
        self.recover(&call.session)?;
        let step = match self.tables.step(&call.session, call.step)? {
            Some(step) => step,
            None => {
                let step = self.tables.add_step(&call.session, call.step, false)?;
                self.drop_old_steps(&call.session)?;
                // Each turn begins with a whole scan, in case something changed in a way that sends no event.
                self.memory.trees.values_mut().for_each(|known| known.watcher.distrust());
                step
            }
        };
        let mut warnings = Vec::new();
        let workspace = call.workspace.canonicalize().unwrap_or_else(|_| call.workspace.clone());
        for path in &call.paths {
            let path = if *path == call.workspace { &workspace } else { path };
            let is_here = match self.store.reach {
                Reach::Everything => true,
                Reach::Workspace => path.starts_with(&workspace),
                Reach::Nothing => false,
            };
            if !is_here && !path.starts_with(&self.store.home) {
                self.tables.add_gap(step, REMOTE)?;
                continue;
            }
            // Once in a turn is often enough to find that out.
            let too_much = self.too_much(path);
            let found = "SELECT 1 FROM gaps WHERE step = ?1 AND text = ?2";
            if self.tables.one::<i64>(found, params![step, too_much])?.is_some() {
                continue;
            }
            let gap = match self.open(name, step, &first_missing(path), call) {
                Ok(()) => continue,
                Err(Fault::TooMuch) => too_much,
                Err(Fault::Io(error)) => format!("Undo does not cover {}: {error}.", path.display()),
                Err(fault) => return Err(fault),
            };
            warnings.extend(self.tables.add_gap(step, &gap)?.then_some(gap));
        }
        Ok(warnings)
    }

    fn too_much(&self, root: &Path) -> String {
        let settings = &self.store.settings;
        format!(
            "Undo does not cover what commands change in {}: it holds more than {} files or {}. \
             Edits by the file tools are covered. Work in a smaller folder, add to `checkpoints.exclude`, \
             or raise `checkpoints.max_files` and `checkpoints.max_total_size_mb`.",
            root.display(),
            settings.max_files,
            text::size(settings.folder_bytes()),
        )
    }

    fn open(&mut self, name: &str, step: i64, path: &Path, call: &Footprint) -> Result<(), Fault> {
        // The home's own files change all the time, and not by the call.
        let hidden = call.hidden.iter().chain([&self.store.home]);
        let below = hidden.filter(|hidden| hidden.starts_with(path) && *hidden != path);
        let hidden =
            below.chain([&self.store.folder]).map(|path| tables::bytes(path)).collect::<Vec<_>>().join(&0);
        self.tables.run(
            "INSERT INTO roots (path, hidden, session, used, version) VALUES (?1, ?2, ?3, ?4, random())
             ON CONFLICT (path) DO UPDATE SET hidden = ?2, session = ?3, used = ?4",
            params![tables::bytes(path), hidden, call.session, node::now()],
        )?;
        let root = self.tables.one("SELECT key FROM roots WHERE path = ?1", [tables::bytes(path)])?;
        let root = root.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        self.settle_around(root, step)?;
        self.update(root, true, &call.stop)?;
        self.tables
            .run("INSERT INTO calls VALUES (?1, ?2, ?3, ?4)", params![name, root, step, node::now()])?;
        Ok(())
    }

    pub fn end(&mut self, name: &str) -> Result<(), Fault> {
        let open = "SELECT root, step FROM calls WHERE name = ?1";
        let open: Vec<(i64, i64)> = self.tables.all(open, [name], |row| Ok((row.get(0)?, row.get(1)?)))?;
        for &(root, step) in &open {
            self.settle(root, step)?;
            self.settle_around(root, step)?;
        }
        self.tables.run("DELETE FROM calls WHERE name = ?1", [name])?;
        for &(root, _) in &open {
            // To know a single file spares next to nothing, and would keep its content.
            self.tables.run(
                "DELETE FROM roots WHERE key = ?1 AND key NOT IN (SELECT root FROM calls)
                 AND NOT EXISTS (SELECT 1 FROM items WHERE root = ?1 AND names > x'')",
                [root],
            )?;
        }
        open.first().map_or(Ok(()), |&(_, step)| self.keep_within_total(step))
    }

    /// Files the work of this session's calls that a crash left open.
    pub fn recover(&mut self, session: &str) -> Result<(), Fault> {
        let open = "SELECT root, step, name, began FROM calls JOIN steps ON step = key WHERE session = ?1";
        let open: Vec<(i64, i64, String, i64)> = self.tables.all(open, [session], |row| row.try_into())?;
        for (root, step, name, began) in open {
            if pulse::died_at(&self.store.pulses(), &name, began).is_some() {
                self.settle(root, step)?;
            }
        }
        Ok(())
    }

    /// Files what the step's calls on folders above the root have changed so far, as a script does while it
    /// calls a file tool. The changes of both then stand in their true order.
    fn settle_around(&mut self, root: i64, step: i64) -> Result<(), Fault> {
        let others = "SELECT DISTINCT root, path, (SELECT path FROM roots WHERE key = ?2)
                      FROM calls JOIN roots ON root = key WHERE step = ?1 AND root != ?2";
        let others: Vec<(i64, Vec<u8>, Vec<u8>)> =
            self.tables.all(others, [step, root], |row| row.try_into())?;
        for (other, above, path) in others {
            if tables::path(path).starts_with(tables::path(above)) {
                self.settle(other, step)?;
            }
        }
        Ok(())
    }

    fn settle(&mut self, root: i64, step: i64) -> Result<(), Fault> {
        match self.update(root, false, &CancellationToken::new()) {
            Err(Fault::Io(error)) => {
                self.tables.add_gap(step, &format!("What a call changed could not be read: {error}."))?;
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Scans a root. What differs from the last scan is filed for the calls that are open on it.
    fn update(&mut self, root: i64, for_new_call: bool, stop: &CancellationToken) -> Result<(), Fault> {
        let pulses = self.store.pulses();
        let calls =
            self.tables.all("SELECT name, step, began FROM calls WHERE root = ?1", [root], |row| {
                let name: String = row.get(0)?;
                Ok(OpenCall { died_at: pulse::died_at(&pulses, &name, row.get(2)?), step: row.get(1)?, name })
            })?;
        if !calls.is_empty() {
            match self.scan(root, Pass::AfterCall, &calls, stop) {
                Err(Fault::TooMuch) => self.scan(root, Pass::KnownOnly, &calls, stop)?,
                outcome => outcome?,
            }
            for call in calls.iter().filter(|call| call.died_at.is_some()) {
                self.tables
                    .run("DELETE FROM calls WHERE name = ?1 AND root = ?2", params![call.name, root])?;
            }
        }
        if for_new_call && calls.iter().all(|call| call.died_at.is_some()) {
            self.scan(root, Pass::BeforeCall, &[], stop)?;
        }
        Ok(())
    }

    fn scan(
        &mut self,
        root: i64,
        pass: Pass,
        calls: &[OpenCall],
        stop: &CancellationToken,
    ) -> Result<(), Fault> {
        let (path, hidden, mut version): (_, Vec<u8>, i64) = self
            .tables
            .0
            .prepare_cached("SELECT path, hidden, version FROM roots WHERE key = ?1")?
            .query_row([root], |row| Ok((tables::path(row.get(0)?), row.get(1)?, row.get(2)?)))?;
        let hidden: Vec<_> =
            hidden.split(|byte| *byte == 0).map(|path| tables::path(path.to_vec())).collect();
        let mut known = self.memory.trees.remove(&version).unwrap_or_default();
        let old = known.tree.map_or_else(|| self.tables.tree(root), |tree| Ok(Some(tree)))?;
        if known.hidden != hidden {
            known.watcher.distrust();
        }
        let settings = &self.store.settings;
        let mut new = None;
        if let Some(place) = Place::of(&path)? {
            let scan = Scan {
                settings,
                hidden: &hidden,
                pass,
                stop,
                ignores: &mut self.memory.ignores,
                watcher: &mut known.watcher,
            };
            new = scan.run(&path, place.at(), old.as_ref())?;
            if let Some(new) = &mut new {
                scan::copy(place.at(), new, settings.file_bytes(), &self.tables, stop)?;
            }
        }
        let mut diff = Diff { tables: &self.tables, root, path: &path, names: Vec::new(), differs: false };
        diff.item(old.as_ref(), new.as_ref(), calls)?;
        if diff.differs {
            version = fastrand::i64(..);
            self.tables.run("UPDATE roots SET version = ?2 WHERE key = ?1", [root, version])?;
        }
        if let Some(tree) = new.filter(|tree| !tree.children.is_empty() && pass != Pass::KnownOnly) {
            if self.memory.trees.len() >= REMEMBERED_TREES {
                *self.memory = Memory::default();
            }
            self.memory.trees.insert(version, Known { tree: Some(tree), hidden, watcher: known.watcher });
        }
        Ok(())
    }
}

/// The outermost folder that a write to `path` would create, or else `path`.
fn first_missing(path: &Path) -> PathBuf {
    let is_missing = |path: &&Path| {
        path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    };
    path.ancestors().take_while(is_missing).last().unwrap_or(path).to_owned()
}

struct Diff<'a> {
    tables: &'a Tables<'a>,
    root: i64,
    path: &'a Path,
    names: Vec<u8>,
    differs: bool,
}

impl Diff<'_> {
    fn item(&mut self, old: Option<&Item>, new: Option<&Item>, calls: &[OpenCall]) -> rusqlite::Result<()> {
        let (before, after) = (old.map(|item| &item.node), new.map(|item| &item.node));
        let stamp = |item: Option<&Item>| item.map(|item| (item.stamp, item.settled));
        if before != after || stamp(old) != stamp(new) {
            self.tables.set_item(self.root, &self.names, new)?;
            self.differs = true;
        }
        let is_hidden =
            || [before, after].iter().flatten().any(|node| node.why_uncopied() == Some(Why::Hidden));
        if before != after && !calls.is_empty() && !is_hidden() {
            let mut path = self.path.to_owned();
            path.extend(self.names.split(|byte| *byte == 0).skip(1).map(OsStr::from_bytes));
            for call in calls {
                if call.died_at.zip(new).is_some_and(|(died_at, new)| new.stamp.changed > died_at) {
                    self.tables.add_gap(call.step, AFTER_CRASH)?;
                } else {
                    self.tables.add_change(call.step, &path, before, after)?;
                }
            }
        }
        if old.zip(new).is_some_and(|(old, new)| Arc::ptr_eq(&old.children, &new.children)) {
            return Ok(());
        }
        // What comes into view, or goes out of it, has not been created or deleted.
        let calls =
            if old.is_some_and(Item::is_closed) || new.is_some_and(Item::is_closed) { &[] } else { calls };
        let mut olds = old.map_or(&[][..], |item| &item.children);
        let mut news = new.map_or(&[][..], |item| &item.children);
        loop {
            let (order, name) = match (olds.first(), news.first()) {
                (Some((old, _)), Some((new, _))) => (old.cmp(new), old.min(new)),
                (Some((old, _)), None) => (Ordering::Less, old),
                (None, Some((new, _))) => (Ordering::Greater, new),
                (None, None) => return Ok(()),
            };
            let old = order.is_le().then(|| olds.split_off_first()).flatten();
            let new = order.is_ge().then(|| news.split_off_first()).flatten();
            let length = self.names.len();
            self.names.push(0);
            self.names.extend_from_slice(name.as_bytes());
            self.item(old.map(|(_, item)| item), new.map(|(_, item)| item), calls)?;
            self.names.truncate(length);
        }
    }
}
