//! One repository's place in the hub cache, laid out and locked as Hugging Face's own tools do it.
//!
//! Invariant: a file appears under `snapshots/` only when it is whole.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::fault::Fault;
use crate::files::Files;
use crate::spec::Repo;

const LOCK_POLL: Duration = Duration::from_millis(100);
/// Some repositories keep each quantisation in a folder.
const MAX_DEPTH: usize = 4;

pub struct Cache<'a> {
    root: &'a Path,
    name: String,
    pick: Option<&'a str>,
}

impl<'a> Cache<'a> {
    pub fn new(root: &'a Path, repo: &'a Repo) -> Self {
        Self { root, name: format!("models--{}", repo.id.replace('/', "--")), pick: repo.pick.as_deref() }
    }

    /// The model, if all of it is here. Another tool may have moved `main` on without fetching the
    /// weights, so older snapshots count too.
    pub fn find(&self) -> Option<Files> {
        let main =
            fs::read_to_string(self.folder().join("refs/main")).map(|commit| self.snapshot(commit.trim()));
        let others = self.folder().join("snapshots").read_dir().ok()?.flatten().map(|entry| entry.path());
        main.into_iter()
            .chain(others)
            .find_map(|snapshot| Files::within(&snapshot, MAX_DEPTH, self.pick).ok())
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join(&self.name)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder().join("snapshots").join(commit)
    }

    pub fn blob(&self, id: &str) -> PathBuf {
        self.folder().join("blobs").join(id)
    }

    /// Waits until no other process is writing this blob. Dropping the file releases the lock.
    pub async fn lock(&self, id: &str, waiting: impl Fn()) -> io::Result<File> {
        let locks = self.root.join(".locks").join(&self.name);
        fs::create_dir_all(&locks)?;
        fs::create_dir_all(self.folder().join("blobs"))?;
        let file = File::create(locks.join(format!("{id}.lock")))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => waiting(),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Gives a blob its name in a snapshot. The caller holds its lock.
    pub fn link(&self, commit: &str, name: &str, id: &str) -> io::Result<()> {
        let link = self.snapshot(commit).join(name);
        if link.is_file() {
            return Ok(());
        }
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        link.parent().map(fs::create_dir_all).transpose()?;
        let blob = format!("{}blobs/{id}", "../".repeat(name.split('/').count() + 1));
        std::os::unix::fs::symlink(blob, link)
    }

    pub fn set_main(&self, commit: &str) -> io::Result<()> {
        let refs = self.folder().join("refs");
        fs::create_dir_all(&refs)?;
        fs::write(refs.join("main"), commit)
    }

    pub fn cannot_write(&self, error: &io::Error) -> Fault {
        let folder = self.folder();
        Fault::permanent(format!(
            "cannot write to {}: {error}; free some space, or set HF_HOME to another folder",
            folder.display()
        ))
    }
}
