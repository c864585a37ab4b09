//! The files of this machine.
//!
//! A write goes to a temporary file beside its target, is synced, and is then renamed over it, so
//! a reader or a power cut sees the old content or the new. Opening a file never waits.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use talaria_protocol::files::{Files, Kind, Listing, Stat};

/// As many as Linux follows in one path.
const MAX_SYMLINKS: usize = 40;
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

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
        let metadata = fs::symlink_metadata(path)?;
        Ok(Stat { kind: kind(metadata.file_type()), size: metadata.len(), modified: metadata.modified()? })
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Box::new(file))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        Ok(Box::new(fs::read_dir(folder)?.map(|entry| {
            let entry = entry?;
            Ok((entry.path(), kind(entry.file_type()?)))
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
        Box::new(walk.map(|entry| {
            let entry = entry.map_err(io::Error::other)?;
            let kind = entry.file_type().map_or(Kind::Special, kind);
            Ok((entry.into_path(), kind))
        }))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        let refuse = |why: String| Err(io::Error::new(ErrorKind::PermissionDenied, why));
        if let Some(old) = existing(path)?
            && !old.is_symlink()
        {
            if !old.is_file() {
                return refuse("it is not a regular file".to_owned());
            }
            // A rename would ignore the file's own mode, and so would root.
            if old.permissions().readonly() || rustix::fs::access(path, Access::WRITE_OK).is_err() {
                return refuse("it is read-only; ask the user before changing its permissions".to_owned());
            }
        }
        let folder = nearest_folder(path);
        match rustix::fs::access(folder, Access::WRITE_OK) {
            Ok(()) => Ok(()),
            Err(error) => refuse(format!("the folder {} is not writable: {error}", folder.display())),
        }
    }

    fn write(&self, path: &Path, mut content: &[u8]) -> io::Result<()> {
        self.check_writable(path)?;
        replace(path, &mut content, existing(path)?.filter(Metadata::is_file))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        create_folders(to)?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                replace(to, &mut self.open(from)?, existing(from)?)?;
                self.remove(from)
            }
            result => result.and_then(|()| sync_folder_of(to)).and_then(|()| sync_folder_of(from)),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)?;
        sync_folder_of(path)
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

/// Puts `content` at `path` in one step, with the mode and owner of `like`.
fn replace(path: &Path, content: &mut dyn Read, like: Option<Metadata>) -> io::Result<()> {
    create_folders(path)?;
    // A private file's new content must not be readable even for a moment. The umask applies.
    let mode = if like.is_some() { 0o600 } else { 0o666 };
    let mut temporary = tempfile::Builder::new()
        .prefix(".talaria-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    let file = temporary.as_file_mut();
    io::copy(content, file)?;
    if let Some(old) = like {
        let new = file.metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(&file, Some(old.uid()), Some(old.gid())).map_err(|error| {
                let why = format!("its owner cannot be kept ({error}); edit it in place with a command");
                io::Error::new(error.kind(), why)
            })?;
        }
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()?;
    temporary.persist(path)?;
    sync_folder_of(path)
}

fn create_folders(path: &Path) -> io::Result<()> {
    let top = nearest_folder(path);
    fs::create_dir_all(folder_of(path))?;
    path.ancestors().skip(1).take_while(|folder| *folder != top).try_for_each(sync_folder_of)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder; the change itself was made.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path)
}

fn existing(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn kind(file_type: fs::FileType) -> Kind {
    if file_type.is_file() {
        Kind::File
    } else if file_type.is_dir() {
        Kind::Folder
    } else if file_type.is_symlink() {
        Kind::Symlink
    } else {
        Kind::Special
    }
}
