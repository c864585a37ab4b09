//! Which machine a path of a [`Remote`] is on.
//!
//! Two trees are this machine's: a container's workspace, which is the same folder on both sides,
//! and the session's overlong output. The far side is not trusted, so a path that it resolved counts
//! as local only if it plainly lies in one of those.

use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use talaria_protocol::ToolCx;
use talaria_protocol::files::{Files, Listing, Stat};

use super::Remote;
use crate::LocalFiles;

pub fn local() -> LocalFiles {
    LocalFiles::new(None)
}

impl Remote {
    fn is_spilled(&self, path: &Path) -> bool {
        self.scope.spill.iter().any(|folder| path.starts_with(folder))
    }

    fn is_here(&self, path: &Path) -> bool {
        let is_mounted = |workspace: &Path| {
            let covered = self.containers().is_some_and(|containers| containers.covers(workspace, path));
            path.starts_with(workspace) && !covered
        };
        !path.components().any(|part| part == Component::ParentDir)
            && (self.is_spilled(path) || self.scope.workspace.as_deref().is_some_and(is_mounted))
    }

    /// Where `path` leads, if it starts and ends on this machine.
    pub(super) fn resolve_here(&self, path: &Path) -> Option<PathBuf> {
        let resolved = self.is_here(path).then(|| local().resolve(Path::new("/"), path).ok());
        resolved.flatten().filter(|resolved| self.is_here(resolved))
    }

    fn with<T>(&self, path: &Path, act: impl FnOnce(&dyn Files) -> T) -> T {
        if self.is_here(path) { act(&local()) } else { act(self.far()) }
    }

    fn change(&self, path: &Path, act: impl FnOnce(&dyn Files) -> io::Result<()>) -> io::Result<()> {
        if self.is_spilled(path) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "saved output can only be read"));
        }
        self.with(path, act)
    }
}

impl Files for Remote {
    fn for_call(&self, cx: &ToolCx) -> Option<Arc<dyn Files>> {
        Some(self.view(cx))
    }

    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf> {
        let here = if path.starts_with("~") { None } else { self.resolve_here(&cwd.join(path)) };
        let resolved = here.map_or_else(|| self.far().resolve(cwd, path), Ok)?;
        if !resolved.is_absolute() || resolved.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::other("the other side did not resolve it"));
        }
        Ok(resolved)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.with(path, |files| files.stat(path))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        self.with(path, |files| files.open(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        self.with(folder, |files| files.list(folder))
    }

    fn walk(&self, root: &Path) -> Listing {
        self.with(root, |files| files.walk(root))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.change(path, |files| files.check_writable(path))
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.change(path, |files| files.write(path, content))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(from, |_| match self.is_here(from) && self.is_here(to) {
            true => self.change(to, |files| files.rename(from, to)),
            // The container sees both sides.
            false => self.change(to, |_| self.far().rename(from, to)),
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(path, |files| files.remove(path))
    }
}
