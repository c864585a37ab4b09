//! Finds the git folder that work in a workspace writes to, and what in it git will obey.

use std::path::{Path, PathBuf};

const OBEYED: &[&str] = &["config", "config.worktree", "commondir", "hooks"];

/// The workspace's own, that of the repository above it, or the main one of a linked worktree.
/// A repository of the user's whole home is not the workspace's.
pub fn folder(workspace: &Path, user: Option<&Path>) -> Option<PathBuf> {
    let tops = workspace.ancestors().take_while(|top| *top == workspace || Some(*top) != user);
    tops.map(|top| top.join(".git")).find_map(|git| match git.symlink_metadata().ok()?.file_type() {
        kind if kind.is_dir() => git.join("HEAD").is_file().then_some(git),
        kind if kind.is_file() => main_of_worktree(&git),
        _ => None,
    })
}

/// A command can write a `.git` file that points anywhere, so the repository must point back.
fn main_of_worktree(link: &Path) -> Option<PathBuf> {
    let read = |path: &Path| crate::home::read_text(path).ok().flatten();
    let own = link.parent()?.join(read(link)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let back = own.join(read(&own.join("gitdir"))?.trim()).canonicalize().ok()?;
    let worktrees = own.parent().filter(|worktrees| worktrees.ends_with("worktrees"))?;
    worktrees.parent().filter(|main| back == link && main.join("HEAD").is_file()).map(Path::to_owned)
}

/// In `git`, and in its submodules and worktrees.
pub fn obeyed(git: &Path) -> Vec<PathBuf> {
    let inner = ["modules", "worktrees"]
        .into_iter()
        .flat_map(|kind| std::fs::read_dir(git.join(kind)))
        .flatten()
        .flatten();
    let folders = inner.map(|entry| entry.path()).chain([git.to_owned()]);
    folders.flat_map(|folder| OBEYED.iter().map(move |name| folder.join(name))).collect()
}
