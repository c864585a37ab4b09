//! [`Files`] as one call may see them: what is hidden is neither opened nor listed, and only
//! writable paths change.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use talaria_protocol::files::{Files, Listing, Stat};
use talaria_protocol::{Access, Paths};

#[derive(Clone)]
pub(super) struct Fenced {
    pub files: Arc<dyn Files>,
    pub paths: Arc<Paths>,
    /// Changes are only pretended, so a path that can be seen need not be writable.
    pub rehearsal: bool,
    /// Gets the changes of a rehearsal.
    pub witness: Option<Arc<dyn Files>>,
}

impl Fenced {
    fn is_hidden(&self, path: &Path) -> bool {
        match self.paths.access(path) {
            Access::Hidden => true,
            Access::Read => shows_memory(path),
            Access::Write => false,
        }
    }

    fn seen(&self, path: &Path) -> io::Result<()> {
        if self.is_hidden(path) { refuse("it is hidden from tools, as it may hold secrets") } else { Ok(()) }
    }

    fn writable(&self, path: &Path) -> io::Result<()> {
        self.seen(path)?;
        // Moving a folder, or a link to one, would move what is protected below it.
        let protected =
            |(below, access): &(&Path, Access)| below.starts_with(path) && *access < Access::Write;
        if self.rehearsal
            || (self.paths.access(path) == Access::Write && !self.paths.boundaries().iter().any(protected))
        {
            return Ok(());
        }
        refuse("this call may not write there; work in the workspace, or ask the user")
    }

    fn change(&self, paths: &[&Path], make: impl FnOnce(&dyn Files) -> io::Result<()>) -> io::Result<()> {
        paths.iter().try_for_each(|path| self.writable(path))?;
        if self.rehearsal { self.witness.as_deref().map_or(Ok(()), make) } else { make(&*self.files) }
    }

    fn without_hidden(&self, listing: Listing) -> Listing {
        let fence = self.clone();
        Box::new(listing.filter(move |entry| match entry {
            Ok((path, _)) => !fence.is_hidden(path),
            Err(error) => !fence.paths.boundaries().iter().any(|(path, access)| {
                *access == Access::Hidden && error.to_string().contains(&*path.to_string_lossy())
            }),
        }))
    }
}

impl Files for Fenced {
    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf> {
        self.files.resolve(cwd, path)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.seen(path).and_then(|()| self.files.stat(path))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        self.seen(path).and_then(|()| self.files.open(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        self.seen(folder)?;
        Ok(self.without_hidden(self.files.list(folder)?))
    }

    fn walk(&self, root: &Path) -> Listing {
        self.without_hidden(self.files.walk(root))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.writable(path).and_then(|()| self.files.check_writable(path))
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.change(&[path], |files| files.write(path, content))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(&[from, to], |files| files.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(&[path], |files| files.remove(path))
    }
}

/// File tools run inside the agent, to which `/proc` shows its own keys and every command's secrets.
fn shows_memory(path: &Path) -> bool {
    let entry = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    entry.is_some_and(|name| name == "kcore" || name.bytes().all(|byte| byte.is_ascii_digit()))
}

fn refuse(why: &str) -> io::Result<()> {
    Err(io::Error::new(ErrorKind::PermissionDenied, why))
}
