//! Gives a session one owner at a time. The kernel lets go of the lock when its process dies.
//!
//! A lock is a range of bytes in an empty file that many sessions share, since a file made and removed for each
//! would be the dearest part of a short turn. The session's name gives the range's start, and its length is the
//! owner's process id.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use talaria_protocol::JournalError;

/// The kernel goes through a file's locks one by one.
const FILES: u8 = 32;
/// Above the largest process id.
const SLOT_BYTES: i64 = 1 << 23;

pub(crate) struct SessionLock {
    file: File,
}

impl SessionLock {
    pub fn take(folder: &Path, session: &str) -> Result<Self, JournalError> {
        let (path, start) = place(folder, session);
        match lock(&path, start) {
            Ok(Ok(file)) => Ok(Self { file }),
            Ok(Err(owner)) => Err(JournalError(format!(
                "session {session} is open in process {owner}; close it there first"
            ))),
            Err(error) => Err(JournalError(format!(
                "cannot lock {}: {error}; make its folder writable",
                path.display()
            ))),
        }
    }
}

impl Drop for SessionLock {
    /// Closing is not enough: a process that another thread is starting shares the file until its `exec`.
    fn drop(&mut self) {
        let mut all = libc::flock { l_type: libc::F_UNLCK as _, l_len: 0, ..range_from(0) };
        let _ = control(&self.file, libc::F_OFD_SETLK, &mut all);
    }
}

pub(crate) fn is_taken(folder: &Path, session: &str) -> io::Result<bool> {
    let (path, start) = place(folder, session);
    if !path.try_exists()? {
        return Ok(false);
    }
    let mut range = range_from(start);
    control(&File::open(path)?, libc::F_OFD_GETLK, &mut range)?;
    Ok(range.l_type != libc::F_UNLCK as libc::c_short)
}

/// The file of a session's lock, and where its range starts.
fn place(folder: &Path, session: &str) -> (PathBuf, i64) {
    let [file, a, b, c, d, e, ..]: [u8; 32] = Sha256::digest(session).into();
    let start = i64::from_be_bytes([0, 0, 0, a, b, c, d, e]) * SLOT_BYTES;
    (folder.join(format!("sessions-{}", file % FILES)), start)
}

fn range_from(start: i64) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start,
        l_len: i64::from(std::process::id()) % SLOT_BYTES,
        l_pid: 0,
    }
}

/// The file that holds the lock, or else the id of the process that has it.
fn lock(path: &Path, start: i64) -> io::Result<Result<File, i64>> {
    let file = OpenOptions::new().append(true).create(true).open(path)?;
    loop {
        let mut range = range_from(start);
        // These belong to the open file, so they also keep out other sessions of this process.
        match control(&file, libc::F_OFD_SETLK, &mut range) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                control(&file, libc::F_OFD_GETLK, &mut range)?;
            }
            taken => return taken.map(|()| Ok(file)),
        }
        // Otherwise its owner has just let go.
        if range.l_type != libc::F_UNLCK as libc::c_short {
            return Ok(Err(range.l_len));
        }
    }
}

#[allow(unsafe_code, reason = "rustix has only the locks that belong to a process")]
fn control(file: &File, command: libc::c_int, range: &mut libc::flock) -> io::Result<()> {
    // SAFETY: the file is open, and these commands touch only `range`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, std::ptr::from_mut(range)) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_with_its_owner_though_a_child_shares_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let lock = SessionLock::take(folder.path(), "one").unwrap();
        let _inherited = lock.file.try_clone().unwrap();
        assert!(is_taken(folder.path(), "one").unwrap());
        drop(lock);
        assert!(!is_taken(folder.path(), "one").unwrap());
    }
}
