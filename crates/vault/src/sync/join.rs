//! Joins this clone's commits with the remote's, in a checkout of its own. So no note ever holds a
//! conflict's markers, not even for a moment or after a crash.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use talaria_protocol::text;

use super::git::Git;

/// Both sides changed `note` in the same place. It has the remote's text, and `copy` has this clone's.
#[derive(Debug, Clone, PartialEq)]
pub struct Conflict {
    pub note: String,
    /// `None` if one side deleted it. The other side's text then stays.
    pub copy: Option<String>,
}

/// The commit that has the work of both. `place` is for the checkout.
pub async fn join(
    git: &Git,
    place: &Path,
    [ours, theirs]: [&str; 2],
) -> Result<(String, Vec<Conflict>), String> {
    let git =
        git.clone().with(&["core.hooksPath=/dev/null", "rerere.enabled=false", "rebase.updateRefs=false"]);
    let _ = std::fs::remove_dir_all(place);
    let add = ["worktree", "add", "--force", "--detach"].map(OsStr::new);
    git.bytes(&[&add[..], &[place.as_os_str(), ours.as_ref()]].concat()).await?;
    let joined = rebase_or_merge(&git.at(place), ours, theirs).await;
    let _ = git.bytes(&["worktree".as_ref(), "remove".as_ref(), "--force".as_ref(), place.as_os_str()]).await;
    joined
}

async fn rebase_or_merge(git: &Git, ours: &str, theirs: &str) -> Result<(String, Vec<Conflict>), String> {
    // A rebase would drop a merge that has yet to be pushed, and the copies in it.
    if git.run(&["rev-list", "--merges", &format!("{theirs}..{ours}")]).await?.is_empty() {
        if git.holds(&["rebase", theirs]).await {
            return Ok((git.run(&["rev-parse", "HEAD"]).await?, Vec::new()));
        }
        git.run(&["rebase", "--abort"]).await?;
    }
    // With no search for renames, each side of a conflict is a file exactly as that side had it.
    let strategy = if git.holds(&["merge-base", ours, theirs]).await { "resolve" } else { "recursive" };
    let merge =
        ["merge", "--no-commit", "--no-ff", "--allow-unrelated-histories", "--strategy", strategy, theirs];
    let merged = git.run(&merge).await;
    let unmerged = unmerged(&git.bytes(&["ls-files", "--unmerged", "-z"]).await?);
    if unmerged.is_empty() {
        merged?;
    }
    let mut conflicts = Vec::new();
    for (path, sides) in unmerged {
        conflicts.extend(settle(git, &path, sides).await?);
    }
    let tree = git.run(&["write-tree"]).await?;
    let message = "Join the vault's two histories, keeping both sides of each conflict";
    Ok((git.run(&["commit-tree", &tree, "-p", ours, "-p", theirs, "-m", message]).await?, conflicts))
}

/// Ours and theirs, each as `MODE,OBJECT`.
type Sides = [Option<String>; 2];

fn unmerged(listing: &[u8]) -> BTreeMap<PathBuf, Sides> {
    let mut files: BTreeMap<PathBuf, Sides> = BTreeMap::new();
    for row in listing.split(|byte| *byte == 0) {
        let mut parts = row.splitn(2, |byte| *byte == b'\t');
        let (Some(head), Some(path)) = (parts.next(), parts.next()) else { continue };
        let sides = files.entry(OsStr::from_bytes(path).into()).or_default();
        match String::from_utf8_lossy(head).split(' ').collect::<Vec<_>>()[..] {
            [mode, object, "2"] => sides[0] = Some(format!("{mode},{object}")),
            [mode, object, "3"] => sides[1] = Some(format!("{mode},{object}")),
            _ => {}
        }
    }
    files
}

async fn settle(git: &Git, path: &Path, sides: Sides) -> Result<Option<Conflict>, String> {
    let put = async |content: &str, path: &Path| {
        let mut entry = OsString::from(format!("{content},"));
        entry.push(path);
        git.bytes(&["update-index".as_ref(), "--add".as_ref(), "--cacheinfo".as_ref(), entry.as_os_str()])
            .await
    };
    let name = |path: &Path| path.to_string_lossy().into_owned();
    let copy = match sides {
        // Which panes are open is each machine's own affair, and the history has the other side.
        [Some(ours), Some(_)] if is_layout(path) => return put(&ours, path).await.map(|_| None),
        [Some(ours), Some(theirs)] => {
            let copy = copy_of(path, text::tail(&ours, 7));
            put(&theirs, path).await?;
            put(&ours, &copy).await?;
            Some(name(&copy))
        }
        [Some(only), None] | [None, Some(only)] => put(&only, path).await.map(|_| None)?,
        [None, None] => {
            let remove =
                ["update-index".as_ref(), "--force-remove".as_ref(), "--".as_ref(), path.as_os_str()];
            return git.bytes(&remove).await.map(|_| None);
        }
    };
    Ok(Some(Conflict { note: name(path), copy }))
}

fn is_layout(path: &Path) -> bool {
    ["workspace.json", "workspace-mobile.json"]
        .iter()
        .any(|name| path.ends_with(Path::new(".obsidian").join(name)))
}

/// `tag` comes from the content, so the name is taken only by the same content.
fn copy_of(path: &Path, tag: &str) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension = path.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    path.with_file_name(format!("{} (conflict {tag}){extension}", text::head(&stem, 200)))
}
