//! Works out what an undo does to each path.
//!
//! Invariant: a change is taken back only while the path is exactly as that change left it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use talaria_protocol::{Fate, Reversal, Seq};

use super::disk::{self, Place};
use super::node::{Node, Stamp, Why};
use super::tables::Change;
use super::{Fault, Work};

pub const CHANGED_SINCE: &str = "changed since";
/// A file that is larger than this equals no copy.
const MAX_COMPARED_BYTES: u64 = super::MAX_FILE_BYTES;

#[derive(Default)]
pub struct Plan {
    pub edits: BTreeMap<PathBuf, Edit>,
    pub left: BTreeMap<PathBuf, String>,
    gaps: Vec<String>,
    unknown: Vec<Seq>,
}

pub struct Edit {
    pub now: Option<Node>,
    pub stamp: Option<Stamp>,
    pub wanted: Option<Node>,
    /// Where something of which there is no copy was moved to.
    pub moved_to: Option<PathBuf>,
}

impl Work<'_> {
    pub fn plan(&mut self, session: &str, steps: &[Seq]) -> Result<Plan, Fault> {
        self.recover(session)?;
        let mut plan = Plan::default();
        let mut chains: BTreeMap<PathBuf, Vec<Change>> = BTreeMap::new();
        for &seq in steps.iter().collect::<BTreeSet<_>>() {
            let Some(step) = self.tables.step(session, seq)? else {
                plan.unknown.push(seq);
                continue;
            };
            for (path, change) in self.tables.changes(step)? {
                chains.entry(path).or_default().push(change);
            }
            for gap in self.tables.all("SELECT text FROM gaps WHERE step = ?1", [step], |row| row.get(0))? {
                if !plan.gaps.contains(&gap) {
                    plan.gaps.push(gap);
                }
            }
        }
        for (path, chain) in chains {
            if let Err(error) = plan.add(&path, &chain) {
                plan.leave(&path, &error.to_string());
            }
        }
        plan.pair_moves();
        plan.drop_impossible();
        Ok(plan)
    }
}

impl Plan {
    pub fn leave(&mut self, path: &Path, reason: &str) {
        self.edits.remove(path);
        self.left.insert(path.to_owned(), reason.to_owned());
    }

    pub fn into_reversal(self) -> Reversal {
        let edits = self.edits.into_iter().map(|(path, edit)| match (edit.now, edit.wanted) {
            (None, _) => (path, Fate::Recreated),
            (_, None) => (path, Fate::Removed),
            _ => (path, Fate::Reverted),
        });
        let mut files: Vec<_> =
            edits.chain(self.left.into_iter().map(|(path, reason)| (path, Fate::Left(reason)))).collect();
        files.sort_by(|(a, _), (b, _)| a.cmp(b));
        Reversal { files, gaps: self.gaps, unknown: self.unknown }
    }

    /// Goes back along the path's changes for as long as each one's result is what is there.
    fn add(&mut self, path: &Path, chain: &[Change]) -> io::Result<()> {
        let uncopied = chain.iter().rev().flat_map(|change| [&change.after, &change.before]).flatten();
        let why = uncopied.map(Node::why_uncopied).next().flatten();
        let (now, stamp) = look(path, why)?.unzip();
        let mut wanted = &now;
        for (index, Change { before, after }) in chain.iter().enumerate().rev() {
            // A folder cannot replace a file in one move, so a crash may have left neither.
            let half_swapped = || {
                wanted.is_none()
                    && before
                        .as_ref()
                        .zip(after.as_ref())
                        .is_some_and(|(a, b)| a.is_folder() != b.is_folder())
            };
            if wanted == after || half_swapped() {
                wanted = before;
            } else if chain[..=index].iter().all(|earlier| earlier.before != *wanted) {
                let reason = match why {
                    Some(why) => why.explain(),
                    None if *wanted == now => CHANGED_SINCE,
                    None => "changed in between, so only the later changes are taken back",
                };
                self.left.insert(path.to_owned(), reason.to_owned());
                break;
            }
        }
        if *wanted != now {
            let wanted = wanted.clone();
            self.edits.insert(path.to_owned(), Edit { now, stamp, wanted, moved_to: None });
        }
        Ok(())
    }

    /// What has no copy can still be moved back, or be replaced by the file that it replaced. The rest stays.
    fn pair_moves(&mut self) {
        let why = |node: &Option<Node>| node.as_ref().and_then(Node::why_uncopied);
        let mut arrived: BTreeMap<Vec<u8>, PathBuf> = BTreeMap::new();
        for (path, edit) in
            self.edits.iter().filter(|(_, edit)| why(&edit.now).is_some() && edit.wanted.is_none())
        {
            arrived.extend(edit.now.as_ref().map(|node| (node.encode(), path.clone())));
        }
        for edit in self.edits.values_mut().filter(|edit| edit.now.is_none()) {
            edit.moved_to = edit.wanted.as_ref().and_then(|node| arrived.remove(&node.encode()));
        }
        let moved: BTreeSet<_> = self.edits.values().filter_map(|edit| edit.moved_to.clone()).collect();
        let stuck = |(path, edit): (&PathBuf, &Edit)| {
            let replaceable = edit.wanted.is_some() && !edit.now.as_ref().is_some_and(Node::is_folder);
            let why = why(&edit.wanted).or(why(&edit.now).filter(|_| !replaceable))?;
            (edit.moved_to.is_none() && !moved.contains(path)).then(|| (path.clone(), why))
        };
        for (path, why) in self.edits.iter().filter_map(stuck).collect::<Vec<_>>() {
            self.leave(&path, why.explain());
        }
    }

    fn drop_impossible(&mut self) {
        let paths: Vec<_> = self.edits.keys().cloned().collect();
        for path in &paths {
            let Some(edit) = self.edits.get(path).filter(|edit| edit.wanted.is_some()) else { continue };
            let has_folder = match path.parent().and_then(|parent| self.edits.get(parent)) {
                Some(parent) => parent.wanted.as_ref().is_some_and(Node::is_folder),
                None => matches!(Place::of(path), Ok(Some(_))),
            };
            if !has_folder {
                if let Some(moved_to) = edit.moved_to.clone() {
                    self.leave(&moved_to, "the folder that it came from is gone");
                }
                self.leave(path, "its folder is gone, or is no longer a folder");
            }
        }
        for path in paths.iter().rev() {
            let Some(Edit { now: Some(Node::Folder { .. }), wanted, .. }) = self.edits.get(path) else {
                continue;
            };
            let goes =
                |name: &OsString| self.edits.get(&path.join(name)).is_some_and(|edit| edit.wanted.is_none());
            if !wanted.as_ref().is_some_and(Node::is_folder)
                && !names(path).is_ok_and(|names| names.iter().all(goes))
            {
                self.leave(path, "it holds something that stays");
            }
        }
    }
}

fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    disk::names(&Place::of(folder)?.ok_or(io::ErrorKind::NotFound)?.at().open_folder()?)
}

/// What is at `path`. If the path was last left uncopied, for the reason `why`, it is not read now either.
fn look(path: &Path, why: Option<Why>) -> io::Result<Option<(Node, Stamp)>> {
    let Some(place) = Place::of(path)? else { return Ok(None) };
    let at = place.at();
    let Some(stat) = at.stat()? else { return Ok(None) };
    let node = match (why, disk::kind(&stat)) {
        (Some(why), _) => at.uncopied(why, &stat),
        (None, FileType::Directory) => disk::folder_node(&stat),
        (None, FileType::Symlink) => at.symlink()?,
        (None, FileType::RegularFile) if disk::size(&stat) <= MAX_COMPARED_BYTES => {
            disk::file_node(&stat, disk::hash(&at.read(MAX_COMPARED_BYTES)?.1))
        }
        (None, _) => at.uncopied(Why::Special, &stat),
    };
    Ok(Some((node, Stamp::of(&stat))))
}
