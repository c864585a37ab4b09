//! Finds what is in a folder now.
//!
//! [`Scan::run`] only calls `stat`, so a folder past the limits is found out before any of it is
//! read. [`copy`] then reads the files whose stamps are new.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;
use rustix::fs::{FileType, Stat};
use talaria_protocol::CancellationToken;

use super::disk::{self, At};
use super::node::{self, Item, Node, Stamp, Why};
use super::omit::{self, Ignores};
use super::tables::Tables;
use super::watch::Watcher;
use super::{CheckpointSettings, Fault};
use crate::Disk;

const MAX_DEPTH: usize = 64;
/// Fewer entries are scanned in less time than it takes to stop watching them.
const WORTH_WATCHING: u64 = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    BeforeCall,
    /// What was covered stays so, or a command could hide its work by making a folder look like a cache.
    AfterCall,
    /// The same, after a call that went past the limits: nothing new is covered.
    KnownOnly,
}

pub struct Scan<'a> {
    pub settings: &'a CheckpointSettings,
    pub hidden: &'a [PathBuf],
    pub pass: Pass,
    pub stop: &'a CancellationToken,
    pub ignores: &'a mut Ignores,
    pub watcher: &'a mut Watcher,
}

struct Walk<'a> {
    scan: Scan<'a>,
    began: i64,
    path: PathBuf,
    depth: usize,
    device: Option<i128>,
    excluded: Gitignore,
    /// The `.gitignore` files above `path`, the outermost first.
    ignoring: Vec<Arc<Gitignore>>,
    /// The uncopied folders of the last scan, by identity, so that a renamed one is not taken for new files.
    closed: HashMap<u64, Why>,
    /// Entries and bytes.
    used: (u64, u64),
    limit: (u64, u64),
    /// Whether the watcher may be started: a network disk tells of no change from elsewhere.
    may_watch: bool,
    /// Whether a changed file has other names, of which no event tells.
    met_link: bool,
}

impl Scan<'_> {
    pub fn run(self, root: &Path, at: At<'_>, old: Option<&Item>) -> Result<Option<Item>, Fault> {
        self.watcher.catch_up();
        let mut closed = HashMap::new();
        if let Some(old) = old.filter(|_| self.pass != Pass::BeforeCall) {
            find_closed(old, &mut closed);
        }
        let mut walk = Walk {
            began: node::now(),
            path: root.to_owned(),
            depth: 0,
            device: None,
            excluded: omit::patterns(root, self.settings.exclude.iter().map(String::as_str)),
            ignoring: Vec::new(),
            closed,
            used: (0, 0),
            may_watch: true,
            met_link: false,
            limit: match self.pass {
                Pass::KnownOnly => (u64::MAX, u64::MAX),
                Pass::BeforeCall | Pass::AfterCall => {
                    (self.settings.max_files.get(), self.settings.folder_bytes())
                }
            },
            scan: self,
        };
        let found = walk.item(at, old)?;
        if !walk.met_link {
            return Ok(found);
        }
        walk.scan.watcher.distrust();
        walk.used = (0, 0);
        walk.item(at, old)
    }
}

/// What an item that is taken over unseen counts against the limits.
fn weigh(item: &Item, used: &mut (u64, u64)) {
    used.0 += 1;
    if let Node::File { .. } = item.node {
        used.1 += item.stamp.size.cast_unsigned();
    }
    item.children.iter().for_each(|(_, child)| weigh(child, used));
}

fn find_closed(item: &Item, found: &mut HashMap<u64, Why>) {
    if let Node::Uncopied { why, folder: true, .. } = item.node {
        found.insert(item.stamp.identity(), why);
    }
    item.children.iter().for_each(|(_, child)| find_closed(child, found));
}

impl Walk<'_> {
    fn item(&mut self, at: At<'_>, old: Option<&Item>) -> Result<Option<Item>, Fault> {
        let Some(mut stat) = at.stat()? else { return Ok(None) };
        if self.used.0 > WORTH_WATCHING
            && std::mem::take(&mut self.may_watch)
            && Disk::of(self.path.parent().unwrap_or(&self.path)) == Disk::Local
        {
            self.scan.watcher.start();
        }
        let is_ours = disk::kind(&stat) == FileType::Directory
            && self.device.is_none_or(|own| own == i128::from(stat.st_dev));
        if is_ours && self.scan.watcher.watch(at, Stamp::of(&stat).inode) {
            stat = at.stat()?.unwrap_or(stat);
        }
        let stamp = Stamp::of(&stat);
        let found = match self.omitted(at, &stat, old) {
            Some(why) => Err(why),
            None if disk::kind(&stat) == FileType::Directory => self.folder_within_limits(at, &stat, old)?,
            None => self.leaf(at, &stat, old),
        };
        self.used.0 += u64::from(self.depth > 0);
        if self.used.0 > self.limit.0 || self.used.1 > self.limit.1 {
            return Err(Fault::TooMuch);
        }
        Ok(Some(found.unwrap_or_else(|why| Item::new(at.uncopied(why, &stat), stamp, false))))
    }

    fn omitted(&mut self, at: At<'_>, stat: &Stat, old: Option<&Item>) -> Option<Why> {
        let folder = disk::kind(stat) == FileType::Directory;
        let device = *self.device.get_or_insert(stat.st_dev.into());
        if self.scan.hidden.iter().any(|hidden| hidden.as_os_str() == self.path.as_os_str()) {
            Some(Why::Hidden)
        } else if self.depth == 0 {
            self.path.iter().any(omit::is_version_control).then_some(Why::VersionControl)
        } else if let Some(why) = omit::by_name(at.1, folder) {
            Some(why)
        } else if self.excluded.matched(&self.path, folder).is_ignore() {
            Some(Why::Excluded)
        } else if folder && device != stat.st_dev.into() {
            Some(Why::Special)
        } else if self.depth > MAX_DEPTH || (self.scan.pass == Pass::KnownOnly && old.is_none()) {
            Some(Why::TooMuch)
        } else {
            None
        }
    }

    fn leaf(&mut self, at: At<'_>, stat: &Stat, old: Option<&Item>) -> Result<Item, Why> {
        let stamp = Stamp::of(stat);
        let same = old.filter(|old| old.settled && old.stamp == stamp).map(|old| old.node.clone());
        let is_new = old.is_none_or(|old| old.stamp != stamp);
        self.met_link |= is_new && stat.st_nlink > 1 && self.scan.watcher.is_trusted();
        match disk::kind(stat) {
            FileType::RegularFile if disk::size(stat) > self.scan.settings.file_bytes() => Err(Why::TooLarge),
            FileType::RegularFile => {
                self.used.1 += disk::size(stat);
                Ok(match same {
                    Some(node) => Item::new(node, stamp, true),
                    None => {
                        Item { pending: true, ..Item::new(at.uncopied(Why::Unreadable, stat), stamp, false) }
                    }
                })
            }
            FileType::Symlink => {
                let node = same.or_else(|| at.symlink().ok()).ok_or(Why::Unreadable)?;
                Ok(Item::new(node, stamp, stamp.is_settled(self.began)))
            }
            _ => Err(Why::Special),
        }
    }

    /// Holds a folder that git ignores to limits of its own.
    fn folder_within_limits(
        &mut self,
        at: At<'_>,
        stat: &Stat,
        old: Option<&Item>,
    ) -> Result<Result<Item, Why>, Fault> {
        let after = self.scan.pass != Pass::BeforeCall;
        let stamp = Stamp::of(stat);
        let was = old.filter(|old| old.stamp.inode == stamp.inode).and_then(|old| old.node.why_uncopied());
        if let Some(why) = was.or_else(|| self.closed.get(&stamp.identity()).copied()).filter(|_| after) {
            return Ok(Err(why));
        }
        let stays_covered = self.depth == 0 || (after && old.is_some_and(|old| !old.is_closed()));
        if stays_covered || !self.is_ignored() {
            return self.folder(at, stat, old, stays_covered);
        }
        if was == Some(Why::Bulky) {
            return Ok(Err(Why::Bulky));
        }
        let (used, limit) = (self.used, self.limit);
        self.limit = (used.0 + omit::IGNORED_FOLDER.0, used.1 + omit::IGNORED_FOLDER.1);
        // All below an ignored folder is ignored, and counts against this one limit.
        let ignoring = std::mem::take(&mut self.ignoring);
        let found = self.folder(at, stat, old, false);
        (self.limit, self.ignoring) = (limit, ignoring);
        if matches!(found, Err(Fault::TooMuch)) {
            self.used = used;
            return Ok(Err(Why::Bulky));
        }
        found
    }

    fn is_ignored(&self) -> bool {
        let mut verdicts = self.ignoring.iter().rev().map(|file| file.matched(&self.path, true));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn folder(
        &mut self,
        at: At<'_>,
        stat: &Stat,
        old: Option<&Item>,
        stays_covered: bool,
    ) -> Result<Result<Item, Why>, Fault> {
        if self.scan.stop.is_cancelled() {
            return Err(Fault::Stopped);
        }
        let stamp = Stamp::of(stat);
        let Ok(folder) = at.open_folder() else { return Ok(Err(Why::Unreadable)) };
        let names = match old.filter(|old| old.settled && old.stamp == stamp) {
            Some(same) => Ok(same.children.iter().map(|(name, _)| name.clone()).collect()),
            None => disk::names(&folder),
        };
        let Ok(names) = names else { return Ok(Err(Why::Unreadable)) };
        if !stays_covered && omit::is_generated(&names) {
            return Ok(Err(Why::Generated));
        }
        let outer = self.ignoring.len();
        if omit::has(&names, ".gitignore") {
            self.ignoring.extend(self.scan.ignores.of(&self.path, At(folder.as_fd(), ".gitignore".as_ref())));
        }
        let children = self.children(&folder, stamp.inode, names, old);
        self.ignoring.truncate(outer);
        let children = match children {
            Err(Fault::Io(_)) => return Ok(Err(Why::Unreadable)),
            children => Arc::new(children?),
        };
        let pending = children.iter().any(|(_, child)| child.pending);
        Ok(Ok(Item {
            pending,
            children,
            ..Item::new(disk::folder_node(stat), stamp, stamp.is_settled(self.began))
        }))
    }

    fn children(
        &mut self,
        folder: &OwnedFd,
        inode: i64,
        names: Vec<OsString>,
        old: Option<&Item>,
    ) -> Result<Vec<(OsString, Item)>, Fault> {
        let mut children = Vec::with_capacity(names.len());
        let is_same = old.is_some_and(|old| old.stamp.inode == inode);
        let mut known = old.into_iter().flat_map(|old| old.children.iter()).peekable();
        let path = self.path.clone();
        for name in names {
            while known.next_if(|(own, _)| *own < name).is_some() {}
            let old = known.next_if(|(own, _)| *own == name).map(|(_, item)| item);
            if let Some(old) = old.filter(|old| is_same && self.scan.watcher.vouches_for(inode, &name, old)) {
                weigh(old, &mut self.used);
                children.push((name, old.clone()));
                continue;
            }
            self.path.push(&name);
            self.depth += 1;
            let child = self.item(At(folder.as_fd(), &name), old);
            self.depth -= 1;
            self.path.clone_from(&path);
            children.extend(child?.map(|child| (name, child)));
        }
        Ok(children)
    }
}

/// Stores the content of the pending files. One that cannot be read stays uncopied.
pub fn copy(
    at: At<'_>,
    item: &mut Item,
    limit: u64,
    tables: &Tables<'_>,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    if !std::mem::take(&mut item.pending) {
        return Ok(());
    }
    if stop.is_cancelled() {
        return Err(Fault::Stopped);
    }
    if item.node.is_folder() {
        let Ok(folder) = at.open_folder() else { return Ok(()) };
        let mut children = Arc::make_mut(&mut item.children).iter_mut();
        return children
            .try_for_each(|(name, child)| copy(At(folder.as_fd(), name), child, limit, tables, stop));
    }
    let began = node::now();
    if let Ok((stat, content)) = at.read(limit) {
        let stamp = Stamp::of(&stat);
        *item = Item::new(disk::file_node(&stat, tables.put(&content)?), stamp, stamp.is_settled(began));
    }
    Ok(())
}
