//! Exchanges a home's files for unpacked ones. It only moves files, and can take every move back.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use talaria_store::DATABASE;

use super::contents::{self, Extent, SIDE_FILES, SNAPSHOTS, stays_inside};
use super::make_folder;

#[derive(Default)]
pub struct Swap {
    done: Vec<Step>,
    /// The links at the top of a home that now are plain files or folders.
    pub unlinked: Vec<PathBuf>,
}

enum Step {
    Moved { from: PathBuf, to: PathBuf },
    Made(PathBuf),
    Removed(PathBuf),
}

impl Swap {
    /// Moves what a backup would hold from `home` to `aside`, and then from `unpacked` to `home`.
    pub fn exchange(&mut self, extent: Extent, home: &Path, unpacked: &Path, aside: &Path) -> Result<()> {
        let list = |home| contents::walk(extent, home, Path::new("")).collect::<Result<Vec<_>, _>>();
        let (old, new) = (list(home)?, list(unpacked)?);
        let exists = |name: &Path| home.join(name).symlink_metadata().is_ok();

        // From the bottom up, so that a folder is empty by its turn.
        for (name, entry) in old.iter().rev() {
            let (path, kind, is_top) = (entry.path(), entry.file_type(), entry.depth() == 1);
            if kind.is_dir() {
                if !unpacked.join(name).is_dir() && fs::remove_dir(path).is_ok() {
                    self.done.push(Step::Removed(path.to_owned()));
                }
            } else if kind.is_file() || path.read_link().is_ok_and(|to| is_top || stays_inside(name, &to)) {
                if kind.is_symlink()
                    && is_top
                    && unpacked.join(name).symlink_metadata().is_ok_and(|new| !new.is_symlink())
                {
                    self.unlinked.push(path.to_owned());
                }
                self.shift(path, &aside.join(name))?;
            }
        }
        // Each belongs to the journal that has gone, and would be misread beside another.
        let of_journal = SIDE_FILES.map(|ending| format!("{DATABASE}{ending}"));
        for name in of_journal
            .iter()
            .map(String::as_str)
            .chain([SNAPSHOTS])
            .map(Path::new)
            .filter(|name| exists(name))
        {
            self.shift(&home.join(name), &aside.join(name))?;
        }

        for (name, entry) in new {
            let (path, is_folder) = (home.join(&name), entry.file_type().is_dir());
            if is_folder && path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
                continue;
            }
            // Such as a link out of the home, through which nothing may be written.
            if exists(&name) {
                self.shift(&path, &aside.join(&name))?;
            }
            if is_folder {
                fs::create_dir(&path)
                    .and_then(|()| fs::set_permissions(&path, entry.path().metadata()?.permissions()))
                    .with_context(|| format!("cannot create {}", path.display()))?;
                self.done.push(Step::Made(path));
            } else {
                self.shift(entry.path(), &path)?;
            }
        }
        Ok(File::open(home)?.sync_all()?)
    }

    pub fn take_back(self) -> io::Result<()> {
        self.done.into_iter().rev().try_for_each(|step| match step {
            Step::Moved { from, to } => shift(&to, &from),
            Step::Made(folder) => fs::remove_dir(folder),
            Step::Removed(folder) => make_folder(&folder),
        })
    }

    fn shift(&mut self, from: &Path, to: &Path) -> Result<()> {
        shift(from, to).with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
        self.done.push(Step::Moved { from: from.to_owned(), to: to.to_owned() });
        Ok(())
    }
}

/// A profile or a workspace may be on another disk. Then the original goes only once its copy is safe.
fn shift(from: &Path, to: &Path) -> io::Result<()> {
    make_folder(to.parent().unwrap_or(to))?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        outcome => return outcome,
    }
    if from.symlink_metadata()?.is_dir() {
        make_folder(to)?;
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            shift(&entry.path(), &to.join(entry.file_name()))?;
        }
        return fs::remove_dir(from);
    }
    let copied = match from.read_link() {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).and_then(|_| File::open(to)?.sync_all()),
    };
    copied.and_then(|()| fs::remove_file(from)).inspect_err(|_| drop(fs::remove_file(to)))
}
