//! The files of this machine.
//!
//! A write goes to a temporary file beside its target, is synced, and is then renamed over it, so
//! a reader or a power cut sees the old content or the new. Opening a file never waits.
//!
//! Invariant: a path is reached through no symlink. A command that swaps one in after the path
//! was resolved causes an error, never a detour.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{
    Access, AtFlags, Dir, FileType, Mode, OFlags, accessat, openat, renameat, statat, unlinkat,
};
use rustix::io::Errno;
use talaria_protocol::files::{Files, Kind, Listing, Stat};

#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// As many as Linux follows in one path.
pub(crate) const MAX_SYMLINKS: usize = 40;
pub(crate) const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

pub struct LocalFiles {
    user_home: Option<PathBuf>,
}

impl LocalFiles {
    /// `user_home` is what `~` stands for.
    pub fn new(user_home: Option<PathBuf>) -> Self {
        Self { user_home }
    }
}

impl Files for LocalFiles {
    fn resolve(&self, cwd: &Path, path: &Path) -> io::Result<PathBuf> {
        let path = match (path.strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(io::Error::other("no home folder is known; give the full path")),
            (Err(_), _) => cwd.join(path),
        };
        let mut resolved = PathBuf::from("/");
        follow(&mut resolved, &path, &mut 0)?;
        Ok(resolved)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let found = status(&holder(path)?, path)?;
        let since = Duration::new(found.st_mtime.max(0) as u64, found.st_mtime_nsec as u32);
        let modified = SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Stat { kind: kind(&found), size: found.st_size as u64, modified })
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(openat(holder(path)?, name(path), flags, Mode::empty())?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Box::new(file))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        let (opened, folder) = (open_folder(folder, false)?, folder.to_owned());
        let names = Dir::new(openat(&opened, ".", FOLDER, Mode::empty())?)?;
        Ok(Box::new(names.filter_map(move |entry| match entry {
            Ok(entry) if [c".", c".."].contains(&entry.file_name()) => None,
            Ok(entry) => {
                let path = folder.join(OsStr::from_bytes(entry.file_name().to_bytes()));
                existing(&opened, &path).map(|found| Some((path, kind(&found?)))).transpose()
            }
            Err(error) => Some(Err(error.into())),
        })))
    }

    fn walk(&self, root: &Path) -> Listing {
        // In a repository, rules from above its top must not apply; outside one, any .gitignore counts.
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let walk = ignore::WalkBuilder::new(root)
            .hidden(false)
            .git_global(false)
            .require_git(in_repository)
            .filter_entry(|entry| !VERSION_CONTROL.iter().any(|name| entry.file_name() == *name))
            .sort_by_file_name(Ord::cmp)
            .build();
        let mut current: Option<(PathBuf, OwnedFd)> = None;
        Box::new(walk.filter_map(move |entry| {
            let path = match entry {
                Ok(entry) => entry.into_path(),
                // Other errors quote a line of an ignore file, which may be a link to any file.
                Err(error) => return error.is_io().then(|| Err(io::Error::other(error))),
            };
            // The walker goes by path, so only what is there without a symlink counts.
            if current.as_ref().is_none_or(|(folder, _)| folder != folder_of(&path)) {
                current = Some((folder_of(&path).to_owned(), holder(&path).ok()?));
            }
            let found = status(&current.as_ref()?.1, &path).ok()?;
            Some(Ok((path, kind(&found))))
        }))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        let refuse = |why: String| Err(io::Error::new(ErrorKind::PermissionDenied, why));
        let mut nearest = folder_of(path);
        let folder = loop {
            match open_folder(nearest, false) {
                Err(error) if error.kind() == ErrorKind::NotFound => nearest = folder_of(nearest),
                opened => break opened?,
            }
        };
        let may_write = |name: &OsStr| accessat(&folder, name, Access::WRITE_OK, AtFlags::empty());
        if nearest == folder_of(path)
            && let Some(old) = existing(&folder, path)?
        {
            match kind(&old) {
                // A rename would ignore the file's own mode, and so would root.
                Kind::File if old.st_mode & 0o222 == 0 || may_write(name(path)).is_err() => {
                    return refuse(
                        "it is read-only; ask the user before changing its permissions".to_owned(),
                    );
                }
                Kind::File | Kind::Symlink => {}
                Kind::Folder | Kind::Special => return refuse("it is not a regular file".to_owned()),
            }
        }
        may_write(".".as_ref())
            .or_else(|error| refuse(format!("the folder {} is not writable: {error}", nearest.display())))
    }

    fn write(&self, path: &Path, mut content: &[u8]) -> io::Result<()> {
        self.check_writable(path)?;
        let folder = open_folder(folder_of(path), true)?;
        let old = existing(&folder, path)?.filter(|old| kind(old) == Kind::File);
        replace(&folder, path, &mut content, old)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (holder(from)?, open_folder(folder_of(to), true)?);
        match renameat(&source, name(from), &target, name(to)) {
            Err(Errno::XDEV) => {
                replace(&target, to, &mut self.open(from)?, existing(&source, from)?)?;
                self.remove(from)
            }
            Err(error) => Err(error.into()),
            Ok(()) => sync(&target).and_then(|()| sync(&source)),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let folder = holder(path)?;
        unlinkat(&folder, name(path), AtFlags::empty())?;
        sync(&folder)
    }
}

/// Like `canonicalize`, but goes on past names that do not exist, a dangling link's target included.
fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                if let Ok(target) = fs::read_link(&resolved) {
                    *links += 1;
                    if *links > MAX_SYMLINKS {
                        return Err(io::Error::other("its symlinks form a loop"));
                    }
                    resolved.pop();
                    follow(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}

/// Opens a folder, after making what is missing of it if `create` is set.
pub(crate) fn open_folder(path: &Path, create: bool) -> io::Result<OwnedFd> {
    // One call instead of two for each name. Before every command some fifty folders are opened.
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(
        rustix::fs::CWD,
        Path::new("/").join(path),
        FOLDER | PASS_THROUGH,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    ) {
        Ok(folder) => return Ok(folder),
        Err(Errno::NOENT) if !create => return Err(Errno::NOENT.into()),
        Err(_) => {}
    }
    let mut folder = rustix::fs::open("/", FOLDER | PASS_THROUGH, Mode::empty())?;
    for name in path.iter().filter(|name| *name != "/") {
        let enter = || openat(&folder, name, FOLDER | PASS_THROUGH, Mode::empty());
        let entered = match enter() {
            Err(Errno::NOENT) if create => {
                match rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => sync(&folder).map(|()| enter())?,
                    Err(error) => Err(error),
                }
            }
            entered => entered,
        };
        folder = entered?;
    }
    Ok(folder)
}

/// The folder that holds `path`.
pub(crate) fn holder(path: &Path) -> io::Result<OwnedFd> {
    open_folder(folder_of(path), false)
}

/// Puts `content` at `path`, which is in `folder`, in one step, with the mode and owner of `like`.
fn replace(
    folder: &OwnedFd,
    path: &Path,
    content: &mut dyn Read,
    like: Option<rustix::fs::Stat>,
) -> io::Result<()> {
    // A private file's new content must not be readable even for a moment. The umask applies.
    let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
    let temporary = format!(".talaria-{:016x}", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(folder, &temporary, flags, mode)?);
    let mut fill = || -> io::Result<()> {
        io::copy(content, &mut file)?;
        if let Some(old) = like {
            let new = file.metadata()?;
            if (new.uid(), new.gid()) != (old.st_uid, old.st_gid) {
                fchown(&file, Some(old.st_uid), Some(old.st_gid)).map_err(|error| {
                    let why = format!("its owner cannot be kept ({error}); edit it in place with a command");
                    io::Error::new(error.kind(), why)
                })?;
            }
            rustix::fs::fchmod(&file, Mode::from_raw_mode(old.st_mode))?;
        }
        file.sync_all()?;
        Ok(renameat(folder, &temporary, folder, name(path))?)
    };
    fill().inspect_err(|_| _ = unlinkat(folder, &temporary, AtFlags::empty()))?;
    sync(folder)
}

fn sync(folder: &OwnedFd) -> io::Result<()> {
    match File::from(openat(folder, ".", FOLDER, Mode::empty())?).sync_all() {
        // Some network file systems cannot sync a folder; the change itself was made.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) fn name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or(".".as_ref())
}

fn status(folder: &OwnedFd, path: &Path) -> io::Result<rustix::fs::Stat> {
    Ok(statat(folder, name(path), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn existing(folder: &OwnedFd, path: &Path) -> io::Result<Option<rustix::fs::Stat>> {
    match status(folder, path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn kind(found: &rustix::fs::Stat) -> Kind {
    match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::Special,
    }
}
