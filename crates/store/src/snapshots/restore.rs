//! Carries out a plan.
//!
//! A file is replaced by a rename, so it is never half written, and a link to it is never written through.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Stat, Uid};

use super::disk::{self, At, Place};
use super::node::{Node, Stamp};
use super::plan::{CHANGED_SINCE, Edit, Plan};
use super::tables::Tables;

/// What fails is left as it is, and the rest goes on.
pub fn apply(plan: &mut Plan, tables: &Tables<'_>) {
    let edits = || plan.edits.iter();
    let makes_folder = |edit: &Edit| matches!(edit.wanted, Some(Node::Folder { .. }));
    let moved: BTreeSet<_> = edits().filter_map(|(_, edit)| edit.moved_to.as_ref()).collect();
    // Folders come before what they hold, and go after it.
    let folders = edits().filter(|(_, edit)| makes_folder(edit));
    let moves = edits().filter(|(_, edit)| edit.moved_to.is_some());
    let rest = edits()
        .filter(|(path, edit)| !makes_folder(edit) && edit.moved_to.is_none() && !moved.contains(path));
    let mut failed = Vec::new();
    for (path, edit) in folders.chain(moves).chain(rest.rev()) {
        if let Err(error) = in_folder(path, |at| put(at, edit, tables)) {
            failed.extend(
                [path].into_iter().chain(&edit.moved_to).map(|path| (path.clone(), error.to_string())),
            );
        }
    }
    for folder in plan.edits.keys().filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
        // Some are gone by now, and some disks cannot flush a folder.
        if let Ok(Some(place)) = Place::of(folder) {
            drop(place.at().open_folder().map(fs::fsync));
        }
    }
    failed.iter().for_each(|(path, reason)| plan.leave(path, reason));
}

/// Runs `work` on `path`, in a folder that is writable meanwhile.
fn in_folder(path: &Path, work: impl FnOnce(At<'_>) -> io::Result<()>) -> io::Result<()> {
    let place = Place::of(path)?.ok_or_else(|| io::Error::other(CHANGED_SINCE))?;
    let mode = disk::mode(&fs::fstat(place.at().0)?);
    if mode & 0o200 != 0 {
        return work(place.at());
    }
    let folder = At(place.at().0, ".".as_ref()).open_folder()?;
    fs::fchmod(&folder, bits(mode | 0o200))?;
    let outcome = work(place.at());
    fs::fchmod(&folder, bits(mode))?;
    outcome
}

fn put(at: At<'_>, edit: &Edit, tables: &Tables<'_>) -> io::Result<()> {
    let At(folder, name) = at;
    let is_folder = edit.now.as_ref().is_some_and(Node::is_folder);
    // The plan was made a while ago. A folder's stamp changes with its content, and only an empty one can go.
    let check = || match at.stat()? {
        stat if is_folder
            || stat.as_ref().map(|stat| Stamp::of(stat).identity())
                == edit.stamp.map(|stamp| stamp.identity()) =>
        {
            Ok(stat)
        }
        _ => Err(io::Error::other(CHANGED_SINCE)),
    };
    let remove = || fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() });
    let owner = check()?.map_or_else(|| fs::fstat(folder), Ok)?;
    // Its name is fixed, so that one which a crash left behind goes at the next try.
    let draft = format!(
        ".talaria-undo-{}",
        disk::hash(name.as_bytes())[..6].iter().map(u8::to_string).collect::<String>()
    );
    let draft = At(folder, OsStr::new(&draft));
    let drafted = match (&edit.wanted, &edit.moved_to) {
        (_, Some(moved_to)) => {
            return in_folder(moved_to, |from| Ok(fs::renameat(from.0, from.1, folder, name)?));
        }
        (None, _) => return Ok(remove()?),
        (Some(Node::Folder { mode }), _) => {
            if !is_folder {
                edit.now.as_ref().map(|_| remove()).transpose()?;
                fs::mkdirat(folder, name, bits(*mode))?;
                hand_over(at, &owner);
            }
            return Ok(fs::fchmod(at.open_folder()?, bits(*mode))?);
        }
        (Some(Node::Uncopied { why, .. }), _) => return Err(io::Error::other(why.explain())),
        (Some(Node::Symlink { target }), _) => {
            discard(draft);
            fs::symlinkat(target, folder, draft.1).map_err(io::Error::from)
        }
        (Some(Node::File { mode, hash }), _) => {
            let content = tables.content(hash).map_err(io::Error::other)?;
            discard(draft);
            write(draft, &content.ok_or_else(|| io::Error::other("its copy is damaged"))?, *mode)
        }
    };
    let placed = drafted.and_then(|()| {
        hand_over(draft, &owner);
        check()?;
        is_folder.then(remove).transpose()?;
        Ok(fs::renameat(folder, draft.1, folder, name)?)
    });
    placed.inspect_err(|_| discard(draft))
}

fn write(at: At<'_>, content: &[u8], mode: u16) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(at.0, at.1, flags, bits(0o600))?);
    file.write_all(content)?;
    fs::fchmod(&file, bits(mode))?;
    file.sync_all()
}

fn discard(at: At<'_>) {
    let _ = fs::unlinkat(at.0, at.1, AtFlags::empty());
}

/// Only root can, and only root needs to.
fn hand_over(at: At<'_>, like: &Stat) {
    let (user, group) = (Uid::from_raw(like.st_uid), Gid::from_raw(like.st_gid));
    let _ = fs::chownat(at.0, at.1, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
}

fn bits(mode: u16) -> Mode {
    Mode::from_bits_truncate(mode.into())
}
