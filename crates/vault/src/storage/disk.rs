//! A vault in a folder. Symlinks are never followed, so none leads out of it, round in a loop or past the ladder.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Listing, MAX_NOTE_BYTES, Stamp, Storage, check, digest, taken, too_large};

const SYMLINK: &str = "it is a symbolic link, and those are not followed";

pub struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// The place of `path`, and what is there.
    fn look(&self, path: &str) -> io::Result<(PathBuf, Option<Metadata>)> {
        check(path)?;
        let (mut place, mut found) = (self.root.clone(), None);
        // A vault on a disk that is not mounted must not be made anew.
        fs::metadata(&place)?;
        for name in path.split('/') {
            place.push(name);
            found = match fs::symlink_metadata(&place) {
                Ok(metadata) if metadata.is_symlink() => return Err(io::Error::other(SYMLINK)),
                Ok(metadata) => Some(metadata),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
                Err(error) => return Err(error),
            };
        }
        Ok((place, found))
    }

    /// Lists the files in `folder`, and adds its folders to `waiting`.
    fn visit(&self, folder: &str, listing: &mut Listing, waiting: &mut Vec<String>) -> io::Result<()> {
        let now = SystemTime::now();
        for entry in fs::read_dir(self.root.join(folder))? {
            let entry = entry?;
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = [folder, if folder.is_empty() { "" } else { "/" }, &name.to_string_lossy()].concat();
            match entry.metadata() {
                _ if name.to_str().is_none() => listing.skipped.push((path, "its name is not UTF-8".into())),
                Ok(metadata) if metadata.is_dir() => waiting.push(path),
                Ok(metadata) if metadata.is_file() => listing.files.push((path, stamp(&metadata, now))),
                Ok(metadata) if metadata.is_symlink() => listing.skipped.push((path, SYMLINK.into())),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => listing.skipped.push((path, error.to_string())),
            }
        }
        Ok(())
    }
}

impl Storage for Disk {
    fn list(&self, path: &str) -> io::Result<Listing> {
        let (mut listing, mut waiting) = (Listing::default(), Vec::new());
        if path.is_empty() {
            self.visit("", &mut listing, &mut waiting)?;
        } else {
            match self.look(path).map(|(_, found)| found) {
                Ok(Some(found)) if found.is_dir() => waiting.push(path.to_owned()),
                Ok(Some(found)) if found.is_file() => {
                    listing.files.push((path.to_owned(), stamp(&found, SystemTime::now())));
                }
                Ok(_) => {}
                Err(error) => listing.skipped.push((path.to_owned(), error.to_string())),
            }
        }
        while let Some(folder) = waiting.pop() {
            if let Err(error) = self.visit(&folder, &mut listing, &mut waiting) {
                listing.skipped.push((folder, error.to_string()));
            }
        }
        Ok(listing)
    }

    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let (place, Some(found)) = self.look(path)? else { return Ok(None) };
        if !found.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        if found.len() > MAX_NOTE_BYTES as u64 {
            return Err(too_large());
        }
        let mut bytes = Vec::with_capacity(found.len() as usize + 1);
        File::open(place)?.take(MAX_NOTE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_NOTE_BYTES { Err(too_large()) } else { Ok(Some(bytes)) }
    }

    fn write(&self, path: &str, content: &[u8]) -> io::Result<()> {
        let (place, old) = self.look(path)?;
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        let folder = make_folder_of(&place)?;
        // Its name is dotted, so Obsidian never sees it. The umask applies to the mode.
        let mut builder = tempfile::Builder::new();
        let mut new = builder.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Some(old) = old {
            new.as_file().set_permissions(old.permissions())?;
            // Only root can, and for anyone else it is nearly always theirs already.
            let _ = std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        }
        new.write_all(content)?;
        new.as_file().sync_all()?;
        new.persist(&place)?;
        File::open(folder)?.sync_all()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let ((source, moved), (target, there)) = (self.look(from)?, self.look(to)?);
        let moved = moved.ok_or(ErrorKind::NotFound)?;
        // On a disk that ignores letter case, a file may seem to be in its own way.
        if there.is_some_and(|there| there.ino() != moved.ino()) {
            return Err(taken(to));
        }
        let folder = make_folder_of(&target)?;
        fs::rename(source, &target)?;
        File::open(folder)?.sync_all()
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.look(path)?.0)
    }
}

fn make_folder_of(place: &Path) -> io::Result<&Path> {
    let folder = place.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder).map(|()| folder)
}

/// The time of the last change is in it, since sync programs set that of modification as they please.
fn stamp(file: &Metadata, now: SystemTime) -> Stamp {
    // Two edits within one tick of the disk's clock would have the same stamp.
    let tick = Duration::from_millis(if file.mtime_nsec() == 0 { 2000 } else { 20 });
    let is_recent =
        file.modified().ok().and_then(|at| now.duration_since(at).ok()).is_some_and(|age| age < tick);
    let parts = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec(), file.size().cast_signed()];
    Stamp {
        modified_ms: file.mtime().saturating_mul(1000).saturating_add(file.mtime_nsec() / 1_000_000),
        version: (!is_recent).then(|| digest(parts.into_iter().flat_map(i64::to_le_bytes))),
    }
}
