//! Makes the writable paths that do not exist yet.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use talaria_protocol::{Access, Paths};

use crate::files::{name, open_folder};

/// An empty file that stands in for one which a command may write. It goes again if it stays unused.
pub struct Placeholder {
    folder: OwnedFd,
    path: PathBuf,
    made: std::fs::Metadata,
}

/// The kernel grants only what exists, so this makes each missing writable path: a folder if it is
/// spelt with a slash at the end, and otherwise a file. What cannot be made stays unwritable.
pub fn make_room(paths: &Paths) -> Vec<Placeholder> {
    let missing = paths.boundaries().into_iter().filter(|(path, access)| {
        *access == Access::Write
            && path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    });
    let make = |path: &Path| {
        if path.as_os_str().as_bytes().ends_with(b"/") {
            return open_folder(path, true).map(|_| None);
        }
        let folder = open_folder(path.parent().unwrap_or(path), true)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&folder, name(path), flags, Mode::from_raw_mode(0o666))?);
        // Any use of the file, even `touch`, then shows in its time.
        file.set_modified(std::time::SystemTime::UNIX_EPOCH)?;
        Ok(Some(Placeholder { folder, path: path.to_owned(), made: file.metadata()? }))
    };
    missing.filter_map(|(path, _)| make(path).ok().flatten()).collect()
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let is_unused =
            |now: std::fs::Metadata| now.ino() == self.made.ino() && now.len() == 0 && now.mtime() == 0;
        if self.path.symlink_metadata().is_ok_and(is_unused) {
            let _ = rustix::fs::unlinkat(&self.folder, name(&self.path), AtFlags::empty());
        }
    }
}
