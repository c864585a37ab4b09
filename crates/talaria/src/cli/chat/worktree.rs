//! `-w`: a git worktree for one chat.
//!
//! Invariant: it is removed only if it holds nothing that the repository lacks.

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
    copies: Vec<PathBuf>,
    /// As it was before the chat.
    state: Option<String>,
}

/// Whether this is a worktree of `-w` that is no longer there.
pub fn was_removed(workspace: &Path) -> bool {
    workspace.parent().is_some_and(|parent| parent.ends_with(FOLDER)) && !workspace.exists()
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
        let mut worktree = Self { path: top.join(place), top, branch, copies: Vec::new(), state: None };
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
    fn include(&mut self, name: &Path) -> Result<()> {
        let (from, to) = (self.top.join(name).canonicalize()?, self.path.join(name));
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_plain && from.starts_with(&self.top), "it leads out of the repository");
        let mut way = to.ancestors().take_while(|above| *above != self.path);
        ensure!(!to.exists() && !way.any(Path::is_symlink), "the worktree has it already");
        std::fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
        if from.is_dir() {
            return Ok(std::os::unix::fs::symlink(from, to)?);
        }
        std::fs::copy(from, to)?;
        self.copies.push(name.to_owned());
        Ok(())
    }

    /// Its commit, and every file that differs from that, ignored ones too.
    fn state(&self) -> Option<String> {
        // Git would obey the config of a repository that a command has made inside.
        let all = ["status", "--porcelain=2", "--branch", "--ignored", "-uall", "--ignore-submodules=all"];
        git(&self.path, &all).ok()
    }

    fn is_untouched(&self) -> bool {
        let is_same = |name: &PathBuf| {
            self.path.join(name).is_file()
                && std::fs::read(self.path.join(name)).ok() == std::fs::read(self.top.join(name)).ok()
        };
        // What a submodule holds is not looked at, so it may be work.
        !self.path.join(".gitmodules").exists()
            && self.state.is_some()
            && self.state() == self.state
            && self.copies.iter().all(is_same)
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        let path = self.path.to_string_lossy();
        if self.is_untouched() && git(&self.top, &["worktree", "remove", "--force", &path]).is_ok() {
            drop(git(&self.top, &["branch", "--delete", &self.branch]));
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
