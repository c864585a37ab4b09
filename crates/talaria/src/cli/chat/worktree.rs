//! `-w`: a git worktree for one chat.
//!
//! Invariants: it is removed only if nothing in it has changed. Once the chat has begun no git is run, since that
//! would obey, outside the sandbox, whatever config a command has written.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cli::output;
use crate::home::read_text;

const FOLDER: &str = ".worktrees";
/// Lists the files and folders that git ignores and the work needs, a line each.
const INCLUDES: &str = ".worktreeinclude";

pub struct Worktree {
    pub path: PathBuf,
    top: PathBuf,
    branch: String,
    /// What git keeps of it: a folder, the branch's file and the branch's log.
    records: [PathBuf; 3],
    /// As it was before the chat. Without one, it stays.
    state: Option<u64>,
}

/// Whether this is a worktree of `-w`, or was one.
pub fn is_one(workspace: &Path) -> bool {
    workspace.parent().is_some_and(|parent| parent.ends_with(FOLDER))
}

impl Worktree {
    pub fn add(here: &Path) -> Result<Self> {
        let top = git(here, &["rev-parse", "--show-toplevel"]).context("-w needs a git repository")?;
        let (top, name) = (PathBuf::from(top), format!("{:08x}", fastrand::u32(..)));
        let (place, branch) = (format!("{FOLDER}/talaria-{name}"), format!("talaria/{name}"));
        git(&top, &["worktree", "add", "--quiet", "-b", &branch, &place, "HEAD"])
            .context("cannot make the worktree; it needs a commit to start from")?;
        // So the folder hides itself from git, and no file of the project changes.
        let ignore = top.join(FOLDER).join(".gitignore");
        if ignore.symlink_metadata().is_err() {
            std::fs::write(&ignore, "*\n").with_context(|| format!("cannot write {}", ignore.display()))?;
        }
        let path = top.join(place);
        let record =
            |name: &str| git(&path, &["rev-parse", "--git-path", name]).map(|found| path.join(found));
        let records = [
            git(&path, &["rev-parse", "--absolute-git-dir"])?.into(),
            record(&format!("refs/heads/{branch}"))?,
            record(&format!("logs/refs/heads/{branch}"))?,
        ];
        let mut worktree = Self { path, top, branch, records, state: None };
        let listed = read_text(&worktree.top.join(INCLUDES))?.unwrap_or_default();
        for line in listed.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Err(error) = worktree.include(Path::new(line.trim_matches('/'))) {
                output::warning(&format!("{INCLUDES}: `{line}` is left out: {error:#}"));
            }
        }
        worktree.state = worktree.state();
        output::note(&format!("working in {}, on the branch {}", worktree.path.display(), worktree.branch));
        Ok(worktree)
    }

    /// A file is copied, and a folder is linked.
    fn include(&self, name: &Path) -> Result<()> {
        let (from, to) = (self.top.join(name).canonicalize()?, self.path.join(name));
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_plain && from.starts_with(&self.top), "it leads out of the repository");
        let mut way = to.ancestors().take_while(|above| *above != self.path);
        ensure!(!to.exists() && !way.any(Path::is_symlink), "the worktree has it already");
        std::fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
        if from.is_dir() {
            return Ok(std::os::unix::fs::symlink(from, to)?);
        }
        Ok(std::fs::copy(from, to).map(drop)?)
    }

    pub fn keep(&mut self) {
        self.state = None;
    }

    /// A hash of its commit and of when each file last changed, ignored ones too.
    fn state(&self) -> Option<u64> {
        let (mut hasher, [folder, branch, _]) = (DefaultHasher::new(), &self.records);
        for root in [&self.path, &folder.join("HEAD"), branch] {
            for entry in walkdir::WalkDir::new(root).follow_root_links(false).sort_by_file_name() {
                let (entry, about) =
                    entry.and_then(|entry| entry.metadata().map(|about| (entry, about))).ok()?;
                let changed = (!about.is_dir()).then(|| (about.len(), about.ctime(), about.ctime_nsec()));
                (entry.path(), about.ino(), changed).hash(&mut hasher);
            }
        }
        Some(hasher.finish())
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        let (path, [folder, branch, log]) = (self.path.display(), &self.records);
        if self.state.is_some() && self.state() == self.state && std::fs::remove_dir_all(&self.path).is_ok() {
            // What is left of these does no harm.
            drop((std::fs::remove_dir_all(folder), [branch, log].map(std::fs::remove_file)));
            return;
        }
        output::note(&format!(
            "the work is in {path}, on the branch {}; `git worktree remove` deletes that folder",
            self.branch
        ));
    }
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let ran = Command::new("git").current_dir(folder).args(arguments).stdin(Stdio::null()).output();
    let ran = ran.context("cannot run git; install it")?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(String::from_utf8_lossy(&ran.stdout).trim_end_matches('\n').to_owned())
}
