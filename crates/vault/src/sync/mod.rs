//! The one place where the vault's git is used: commit, fetch, rebase, push.
//!
//! Invariant: the folder only ever moves from one whole commit to another, and never over an edit that
//! is not committed.

mod git;
mod join;
mod tool;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Vault;
use git::Git;
pub use join::Conflict;
pub use tool::{Alarm, tool};

/// A round is lost to an edit here, or to a push from elsewhere, that came in the middle of it.
const ROUNDS: usize = 5;
/// It holds the plugin's key. A pattern, since `git add` fails on a plain path that is also ignored.
const NEVER_COMMITTED: &str = ":(exclude,glob)**/.obsidian/plugins/obsidian-local-rest-api/data.json";
const UNFINISHED: [&str; 5] =
    ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

#[derive(Debug, Default)]
pub struct Synced {
    /// Files.
    pub committed: usize,
    pub pulled: usize,
    pub pushed: bool,
    pub has_remote: bool,
    pub conflicts: Vec<Conflict>,
}

impl Synced {
    pub fn summary(&self) -> String {
        let sent = match (self.has_remote, self.pushed) {
            (false, _) => "there is no remote to push to",
            (true, true) => "pushed",
            (true, false) => "nothing to push",
        };
        format!("Files committed: {}; pulled: {}; {sent}.", self.committed, self.pulled)
    }
}

fn warning(conflicts: &[Conflict]) -> Option<String> {
    let line = |Conflict { note, copy }: &Conflict| match copy {
        Some(copy) => format!("\n- {note} has the remote's text, and {copy} has this machine's"),
        None => format!("\n- {note} was deleted on one side and edited on the other, so it stays"),
    };
    let lines: String = conflicts.iter().take(20).map(line).collect();
    let count = conflicts.len();
    (count > 0).then(|| format!("The vault's sync met conflicts ({count}), and kept both sides:{lines}"))
}

/// `alarm` is told of conflicts as soon as the folder holds them. An error is the cause and the cure.
pub async fn sync(vault: &Arc<Vault>, alarm: &Alarm) -> Result<Synced, String> {
    let mut checkout = Checkout::open(vault).await?;
    let mut cause = String::new();
    for _ in 0..ROUNDS {
        match checkout
            .round(alarm)
            .await
            .map_err(|cause| format!("the sync stopped, and nothing is lost: {cause}"))?
        {
            None => return Ok(checkout.synced),
            Some(setback) => cause = setback,
        }
    }
    Err(format!("the sync gave up after {ROUNDS} tries, and nothing is lost: {cause}"))
}

struct Checkout {
    vault: Arc<Vault>,
    git: Git,
    git_dir: PathBuf,
    branch: String,
    /// The remote, and the branch's full name there.
    upstream: Option<(String, String)>,
    synced: Synced,
    _lock: File,
}

impl Checkout {
    async fn open(vault: &Arc<Vault>) -> Result<Self, String> {
        let folder =
            vault.folder().ok_or("a sync needs the vault's folder; run `talaria vault init PATH`")?;
        if !folder.is_dir() {
            return Err(format!("{} is missing; mount it, or mend `vault.path`", folder.display()));
        }
        let mut git = Git::new(folder).with(&["submodule.recurse=false", "fetch.recurseSubmodules=false"]);
        let git_dir =
            git.run(&["rev-parse", "--absolute-git-dir"]).await.map(PathBuf::from).map_err(|cause| {
                format!(
                    "{} cannot be synced ({cause}); if it is no repository, run `git init` there",
                    folder.display()
                )
            })?;
        // Such as the dotfiles of a home, whose remote may be public.
        let is_borrowed = !git.run(&["rev-parse", "--show-prefix"]).await?.is_empty();
        if is_borrowed && git.bytes(&["ls-files"]).await?.is_empty() {
            return Err(format!(
                "{} lies in the repository {}, which has none of its files; run `git init` in the vault, \
                 or `git add .` there to make it a part of that one",
                folder.display(),
                git_dir.display()
            ));
        }
        let unlockable = |error: std::io::Error| format!("cannot write to {}: {error}", git_dir.display());
        let lock = File::create(git_dir.join("talaria-sync.lock")).map_err(unlockable)?;
        let locked = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await;
        let lock = locked.unwrap_or_else(|error| Err(error.into())).map_err(unlockable)?;
        if UNFINISHED.iter().any(|name| git_dir.join(name).exists())
            || !git.run(&["ls-files", "--unmerged"]).await?.is_empty()
        {
            return Err(
                "a merge or rebase in the vault is unfinished; `git status` there says how to end it".into(),
            );
        }
        let branch = git.run(&["symbolic-ref", "--short", "HEAD"]).await;
        let branch = branch.map_err(|_| "the vault is on no branch; run `git switch BRANCH` there")?;
        if !git.holds(&["var", "GIT_COMMITTER_IDENT"]).await {
            git = git.with(&["user.name=Talaria", "user.email=talaria@localhost"]);
        }
        let setting = async |name: &str| git.run(&["config", &format!("branch.{branch}.{name}")]).await.ok();
        let remotes = git.run(&["remote"]).await?;
        let usual = remotes.lines().find(|name| *name == "origin").or(remotes.lines().next());
        let remote = setting("remote").await.or(usual.map(str::to_owned));
        let theirs = setting("merge").await.unwrap_or_else(|| format!("refs/heads/{branch}"));
        let synced = Synced { has_remote: remote.is_some(), ..Synced::default() };
        Ok(Self {
            vault: vault.clone(),
            git,
            git_dir,
            branch,
            upstream: remote.map(|remote| (remote, theirs)),
            synced,
            _lock: lock,
        })
    }

    /// `Some` with the reason, if another round is needed.
    async fn round(&mut self, alarm: &Alarm) -> Result<Option<String>, String> {
        self.commit().await?;
        let Some((remote, name)) = self.upstream.clone() else { return Ok(None) };
        let theirs = self.fetch(&remote, &name).await?;
        if let Some(theirs) = &theirs
            && let Some(setback) = self.take_in(theirs, alarm).await?
        {
            return Ok(Some(setback));
        }
        let ours = self.head().await;
        if ours.is_none() || ours == theirs {
            return Ok(None);
        }
        match self.git.reach(&["push", "--quiet", "--", &remote, &format!("HEAD:{name}")]).await {
            Ok(_) => self.synced.pushed = true,
            Err(cause) if self.fetch(&remote, &name).await? == theirs => return Err(cause),
            Err(cause) => return Ok(Some(cause)),
        }
        Ok(None)
    }

    async fn head(&self) -> Option<String> {
        self.git.run(&["rev-parse", "--verify", "HEAD"]).await.ok()
    }

    async fn count(&self, listing: &[impl AsRef<OsStr>]) -> Result<usize, String> {
        Ok(self.git.bytes(listing).await?.iter().filter(|byte| **byte == 0).count())
    }

    /// The vault may be one folder of a repository, whose other work is left as it is.
    async fn commit(&mut self) -> Result<(), String> {
        let _writers = self.hold_writers().await?;
        let nested = self.nested_repositories().await?;
        let on_notes = |command: &[&str]| -> Vec<OsString> {
            command
                .iter()
                .chain(&["--", ".", NEVER_COMMITTED])
                .map(OsString::from)
                .chain(nested.clone())
                .collect()
        };
        self.git.bytes(&on_notes(&["add", "--all"])).await?;
        let files = self.count(&on_notes(&["diff", "--cached", "--name-only", "-z"])).await?;
        if files > 0 {
            self.git.bytes(&on_notes(&["commit", "--quiet", "-m", "Sync the vault"])).await?;
            self.synced.committed += files;
        }
        Ok(())
    }

    /// So that no commit has half of a batch, and no write lands between git's look at a note and its change.
    async fn hold_writers(&self) -> Result<File, String> {
        self.vault.off_thread(Vault::write_lock).await
    }

    /// A pathspec that leaves out each. Git would obey its config, which a sandboxed command may have written.
    async fn nested_repositories(&self) -> Result<Vec<OsString>, String> {
        let known = self.git.bytes(&["ls-files", "--stage", "-z"]).await?;
        let known = known.split(|byte| *byte == 0).filter(|row| row.starts_with(b"160000 "));
        let known = known.filter_map(|row| row.splitn(2, |byte| *byte == b'\t').nth(1));
        let new = self.git.bytes(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        let new = new.split(|byte| *byte == 0).filter_map(|path| path.strip_suffix(b"/"));
        let leave_out =
            |path: &[u8]| OsStr::from_bytes(&[&b":(exclude,literal)"[..], path].concat()).to_owned();
        Ok(known.chain(new).map(leave_out).collect())
    }

    /// `None` while the remote has no such branch.
    async fn fetch(&self, remote: &str, name: &str) -> Result<Option<String>, String> {
        if self.git.reach(&["ls-remote", "--", remote, name]).await?.is_empty() {
            return Ok(None);
        }
        // A name of its own, since any other fetch overwrites FETCH_HEAD.
        let fetched = "refs/talaria/fetched";
        self.git.reach(&["fetch", "--quiet", "--", remote, &format!("+{name}:{fetched}")]).await?;
        self.git.run(&["rev-parse", fetched]).await.map(Some)
    }

    async fn take_in(&mut self, theirs: &str, alarm: &Alarm) -> Result<Option<String>, String> {
        let (git, ours) = (&self.git, self.head().await);
        let (next, conflicts) = match &ours {
            Some(ours) if git.holds(&["merge-base", "--is-ancestor", theirs, ours]).await => return Ok(None),
            Some(ours) if !git.holds(&["merge-base", "--is-ancestor", ours, theirs]).await => {
                join::join(git, &self.git_dir.join("talaria-sync"), [ours, theirs]).await?
            }
            _ => (theirs.to_owned(), Vec::new()),
        };
        let files = match &ours {
            Some(ours) => self.count(&["diff", "--name-only", "-z", ours, &next]).await?,
            None => self.count(&["ls-tree", "-r", "--name-only", "-z", &next]).await?,
        };
        let _writers = self.hold_writers().await?;
        if self.head().await != ours {
            return Ok(Some("something else is committing in the vault; switch that off".to_owned()));
        }
        // Git refuses this if it would overwrite what has been edited since the commit.
        let moved =
            git.run(&["checkout", "--quiet", "--no-overwrite-ignore", "-B", &self.branch, &next]).await;
        if moved.is_ok() {
            warning(&conflicts).into_iter().for_each(|warning| alarm(&warning));
            self.synced.pulled += files;
            self.synced.conflicts.extend(conflicts);
        }
        Ok(moved.err())
    }
}
