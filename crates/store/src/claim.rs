//! Gives a session one owner at a time. The kernel lets go of the lock when its process dies.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use talaria_protocol::JournalError;

pub(crate) struct SessionLock {
    path: PathBuf,
    _file: File,
}

impl SessionLock {
    pub fn take(folder: &Path, session: &str) -> Result<Self, JournalError> {
        let path = folder.join(format!("{}.lock", session.replace('/', "_")));
        match lock(&path) {
            Ok(file) => Ok(Self { path, _file: file }),
            Err(TryLockError::WouldBlock) => {
                let owner = std::fs::read_to_string(&path).unwrap_or_default();
                Err(JournalError(format!(
                    "session {session} is open in process {owner}; close it there first"
                )))
            }
            Err(TryLockError::Error(error)) => Err(JournalError(format!(
                "cannot lock {}: {error}; make its folder writable",
                path.display()
            ))),
        }
    }
}

fn lock(path: &Path) -> Result<File, TryLockError> {
    loop {
        let mut file =
            OpenOptions::new().append(true).create(true).open(path).map_err(TryLockError::Error)?;
        file.try_lock()?;
        // The last owner may have removed the file between our opening and our locking it.
        let about = file.metadata().map_err(TryLockError::Error)?;
        if path.metadata().is_ok_and(|named| named.ino() == about.ino()) {
            // ext4 writes out a file that was truncated, even from nothing, as it is closed.
            if about.len() > 0 {
                file.set_len(0).map_err(TryLockError::Error)?;
            }
            write!(file, "{}", std::process::id()).map_err(TryLockError::Error)?;
            return Ok(file);
        }
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        // A file that stays behind does no harm.
        let _ = std::fs::remove_file(&self.path);
    }
}
