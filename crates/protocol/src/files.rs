//! Files on whichever machine the tools work on.
//!
//! Every method blocks. All but [`Files::resolve`] take absolute paths whose folders are already
//! resolved, and do not follow a symlink at the end, so the path that the gate saw is the one used.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::ToolCx;

pub trait Files: Send + Sync {
    /// The files as one call sees them, if that depends on its session, as in a container.
    fn for_call(&self, _cx: &ToolCx) -> Option<Arc<dyn Files>> {
        None
    }

    /// Where `path` leads from `cwd`: absolute, with `~`, `..` and symlinks resolved. It need not exist.
    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf>;

    fn stat(&self, path: &Path) -> io::Result<Stat>;

    /// Opens a regular file. Anything else is an error, never a wait.
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>>;

    /// What is directly in `folder`, in no order.
    fn list(&self, folder: &Path) -> io::Result<Listing>;

    /// `root` and all below it, by name, without what version control keeps or ignores.
    /// An entry that cannot be read is an error that names it, and the walk goes on.
    fn walk(&self, root: &Path) -> Listing;

    /// Fails if `path` could not be created, replaced or removed, as when it is read-only.
    fn check_writable(&self, path: &Path) -> io::Result<()>;

    /// Replaces or creates a file, and the folders above it. It is all or nothing, and on disk
    /// on return. An existing file keeps its mode and owner.
    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()>;

    /// Moves a file, creating the folders above `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file or a symlink.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub type Listing = Box<dyn Iterator<Item = io::Result<(PathBuf, Kind)>>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: SystemTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    /// A pipe, socket or device.
    Special,
}

/// For a path in the settings, which is on this machine.
pub fn expand_tilde(path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.as_ref().to_owned(),
    }
}
