//! The one place where the vault's git is used: commit, fetch, rebase, push.
//!
//! Invariant: the folder only ever moves from one whole commit to another, and never over an edit that
//! is not committed.

mod git;
mod join;
mod tool;

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;

use git::Git;
pub use join::Conflict;
pub use tool::{Alarm, tool};

/// A round is lost to an edit here, or to a push from elsewhere, that came in the middle of it.
const ROUNDS: usize = 5;
/// It holds the plugin's key.
const NEVER_COMMITTED: &str = ":(exclude).obsidian/plugins/obsidian-local-rest-api/data.json";
const UNFINISHED: [&str; 5] =
    ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

#[derive(Debug, Default, Serialize)]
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
pub async fn sync(folder: &Path, alarm: &Alarm) -> Result<Synced, String> {
    let mut checkout = Checkout::open(folder).await?;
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
    git: Git,
    git_dir: PathBuf,
    branch: String,
    /// The remote, and the branch's full name there.
    upstream: Option<(String, String)>,
    synced: Synced,
    _lock: File,
}

impl Checkout {
    async fn open(folder: &Path) -> Result<Self, String> {
        let mut git = Git::new(folder);
        let git_dir =
            git.run(&["rev-parse", "--absolute-git-dir"]).await.map(PathBuf::from).map_err(|cause| {
                format!(
                    "{} cannot be synced ({cause}); if it is no repository, run `git init` there",
                    folder.display()
                )
            })?;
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

    async fn count(&self, listing: &[&str]) -> Result<usize, String> {
        Ok(self.git.bytes(listing).await?.iter().filter(|byte| **byte == 0).count())
    }

    /// The vault may be one folder of a repository, whose other work is left as it is.
    async fn commit(&mut self) -> Result<(), String> {
        self.git.run(&["add", "--all", "--", ".", NEVER_COMMITTED]).await?;
        let files =
            self.count(&["diff", "--cached", "--name-only", "-z", "--", ".", NEVER_COMMITTED]).await?;
        if files > 0 {
            self.git.run(&["commit", "--quiet", "-m", "Sync the vault", "--", ".", NEVER_COMMITTED]).await?;
            self.synced.committed += files;
        }
        Ok(())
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
