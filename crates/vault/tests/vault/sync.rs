//! Real git: a bare repository and two clones of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talaria_vault::Vault;
use talaria_vault::sync::{Alarm, Synced, sync};
use tokio::time::timeout;

use crate::shelf::setup;

const NOTE: &str = "---\ntags: [会议]\n---\n一\n\n二\n\n三\n\n四\n";

struct Pair {
    _root: tempfile::TempDir,
    a: PathBuf,
    b: PathBuf,
    alerts: Arc<Mutex<Vec<String>>>,
}

fn git(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git").args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn put(clone: &Path, name: &str, text: &str) {
    std::fs::create_dir_all(clone.join(name).parent().unwrap()).unwrap();
    std::fs::write(clone.join(name), text).unwrap();
}

fn get(clone: &Path, name: &str) -> String {
    std::fs::read_to_string(clone.join(name)).unwrap()
}

fn vault(clone: &Path) -> Arc<Vault> {
    Vault::new(setup(clone, &clone.with_extension("cache"), serde_json::json!({}))).unwrap()
}

fn hook(clone: &Path, name: &str, script: &str) {
    let path = clone.join(".git/hooks").join(name);
    put(clone, path.to_str().unwrap(), &format!("#!/bin/sh\nrm \"$0\"\n{script}\n"));
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

impl Pair {
    async fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        git(root.path(), &["init", "--quiet", "--bare", "remote"]);
        let [a, b] = ["a", "b"].map(|name| {
            git(root.path(), &["clone", "--quiet", "remote", name]);
            root.path().join(name)
        });
        let pair = Self { _root: root, a, b, alerts: Arc::default() };
        put(&pair.a, "项目/周会 记录.md", NOTE);
        pair.settle().await;
        pair
    }

    async fn sync(&self, clone: &Path) -> Result<Synced, String> {
        let alerts = self.alerts.clone();
        let alarm: Alarm = Arc::new(move |alert| alerts.lock().unwrap().push(alert.to_owned()));
        sync(&vault(clone), &alarm).await
    }

    /// Syncs until both have everything, and gives all the text that they then hold.
    async fn settle(&self) -> String {
        for clone in [&self.a, &self.b, &self.a] {
            self.sync(clone).await.unwrap();
        }
        assert_eq!(git(&self.a, &["rev-parse", "HEAD"]), git(&self.b, &["rev-parse", "HEAD"]));
        assert_eq!(git(&self.b, &["worktree", "list"]).lines().count(), 1);
        let text = git(&self.b, &["-c", "core.quotePath=false", "grep", "", "--", "."]);
        assert!(!text.contains("<<<<<<<") && !text.contains(">>>>>>>"), "{text}");
        text
    }

    fn edit(&self, clone: &Path, old: &str, new: &str) {
        put(clone, "项目/周会 记录.md", &get(clone, "项目/周会 记录.md").replace(old, new));
    }
}

#[tokio::test]
async fn edits_of_different_lines_are_rebased_with_no_alert() {
    let pair = Pair::new().await;
    pair.edit(&pair.a, "一", "甲");
    pair.edit(&pair.b, "四", "丁");
    put(&pair.b, ".obsidian/plugins/obsidian-local-rest-api/data.json", "the-plugins-key");
    assert!(!pair.settle().await.contains("the-plugins-key"));
    assert_eq!(get(&pair.a, "项目/周会 记录.md"), NOTE.replace("一", "甲").replace("四", "丁"));
    assert_eq!(git(&pair.a, &["log", "--merges"]), "");
    assert_eq!(*pair.alerts.lock().unwrap(), [""; 0]);
    let again = pair.sync(&pair.a).await.unwrap();
    assert_eq!((again.committed, again.pulled, again.pushed), (0, 0, false));
}

#[tokio::test]
async fn a_conflict_keeps_both_sides_whole_and_alerts_once() {
    let pair = Pair::new().await;
    for (clone, word) in [(&pair.a, "from-a"), (&pair.b, "from-b")] {
        pair.edit(clone, "二", word);
        put(clone, ".obsidian/workspace.json", word);
        put(clone, "new.png", &format!("\0{word}"));
    }
    pair.sync(&pair.a).await.unwrap();
    let conflicts = pair.sync(&pair.b).await.unwrap().conflicts;
    pair.settle().await;
    assert_eq!(conflicts.iter().map(|it| &*it.note).collect::<Vec<_>>(), ["new.png", "项目/周会 记录.md"]);
    let copies: Vec<_> = conflicts.iter().map(|it| it.copy.as_deref().unwrap()).collect();
    assert_eq!(get(&pair.a, "项目/周会 记录.md"), NOTE.replace("二", "from-a"));
    assert_eq!(
        [get(&pair.a, copies[0]), get(&pair.a, copies[1])],
        ["\0from-b".into(), NOTE.replace("二", "from-b")]
    );
    let alerts = pair.alerts.lock().unwrap();
    assert!(alerts.len() == 1 && alerts[0].contains(copies[1]), "{alerts:?}");
}

#[tokio::test]
async fn an_edit_outlives_a_deletion_or_a_move_on_the_other_side() {
    for moves in [false, true] {
        let pair = Pair::new().await;
        std::fs::remove_file(pair.a.join("项目/周会 记录.md")).unwrap();
        if moves {
            put(&pair.a, "moved.md", &NOTE.replace("二", "from-a"));
        }
        pair.edit(&pair.b, "二", "from-b");
        let text = pair.settle().await;
        assert!(text.contains("from-b") && text.contains("from-a") == moves, "{text}");
    }
}

#[tokio::test]
async fn an_edit_in_the_middle_of_a_sync_is_not_overwritten() {
    let pair = Pair::new().await;
    pair.edit(&pair.a, "一", "from-a");
    pair.sync(&pair.a).await.unwrap();
    put(&pair.b, "other.md", "x");
    hook(&pair.b, "post-commit", "echo meanwhile >> '项目/周会 记录.md'");
    pair.sync(&pair.b).await.unwrap();
    assert_eq!(get(&pair.b, "项目/周会 记录.md"), NOTE.replace("一", "from-a") + "meanwhile\n");
}

#[tokio::test]
async fn two_clones_that_edit_and_sync_at_once_lose_no_line() {
    let (pair, mut random) = (Pair::new().await, fastrand::Rng::with_seed(9));
    let mut written = Vec::new();
    for round in 0..6 {
        for (clone, name) in [(&pair.a, "a"), (&pair.b, "b")] {
            let (line, place) = (format!("line-{name}-{round}"), random.choice(["一", "四"]).unwrap());
            pair.edit(clone, place, &format!("{place}\n{line}"));
            written.push(line);
        }
        let (a, b, twice) = tokio::join!(pair.sync(&pair.a), pair.sync(&pair.b), pair.sync(&pair.a));
        [a, b, twice].into_iter().for_each(|synced| drop(synced.unwrap()));
    }
    let text = pair.settle().await;
    assert!(written.iter().all(|line| text.contains(line)), "{text}");
}

#[tokio::test]
async fn no_write_gets_in_while_git_commits_or_moves_the_folder() {
    let pair = Pair::new().await;
    pair.edit(&pair.a, "一", "from-a");
    pair.sync(&pair.a).await.unwrap();
    for name in ["post-checkout", "post-commit"] {
        let wait = "for i in $(seq 1200); do [ -e ../in-hook ] || break; sleep 0.05; done";
        hook(&pair.b, name, &format!("touch ../in-hook; {wait}"));
        let is_held = async {
            let sign = pair.b.with_file_name("in-hook");
            while !sign.exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let lock = std::fs::File::open(pair.b.with_extension("cache").join("write.lock"));
            let is_held = lock.is_ok_and(|lock| lock.try_lock().is_err());
            std::fs::remove_file(sign).map(|()| is_held).unwrap()
        };
        let (synced, is_held) = tokio::join!(pair.sync(&pair.b), timeout(Duration::from_secs(120), is_held));
        assert!(synced.is_ok() && is_held == Ok(true), "{name}: {synced:?}");
        put(&pair.b, "other.md", name);
    }
}

#[tokio::test]
async fn a_vault_may_ignore_obsidians_own_folder() {
    let pair = Pair::new().await;
    put(&pair.a, ".obsidian/plugins/obsidian-local-rest-api/data.json", "the-plugins-key");
    for ignored in [".obsidian/", ".obsidian/plugins/obsidian-local-rest-api/data.json"] {
        put(&pair.a, ".gitignore", ignored);
        assert_eq!(pair.sync(&pair.a).await.unwrap().committed, 1);
    }
}

#[tokio::test]
async fn a_repository_inside_the_vault_is_left_alone() {
    let pair = Pair::new().await;
    let (inner, sign) = (pair.a.join("项目/inner"), pair.a.with_file_name("ran"));
    git(&pair.a, &["clone", "--quiet", "../remote", "项目/inner"]);
    git(&pair.a, &["init", "--quiet", "empty"]);
    git(&pair.a, &["add", "项目/inner"]);
    git(&inner, &["config", "core.fsmonitor", &format!("touch {sign:?}; false")]);
    pair.edit(&pair.a, "一", "from-a");
    pair.edit(&pair.b, "四", "from-b");
    assert!(pair.settle().await.contains("from-a") && !sign.exists());
}

#[tokio::test]
async fn a_vault_is_pushed_with_the_repository_around_it_only_once_it_is_a_part_of_that() {
    let pair = Pair::new().await;
    let inside = pair.a.join("Notes");
    put(&inside, "Diary.md", "one");
    assert!(pair.sync(&inside).await.unwrap_err().contains("none of its files"));
    git(&inside, &["add", "."]);
    put(&pair.a, "unrelated.txt", "x");
    let synced = pair.sync(&inside).await.unwrap();
    assert_eq!((synced.committed, synced.pushed), (1, true));
}

#[tokio::test]
async fn what_stands_in_the_way_is_named_and_the_work_is_committed() {
    let pair = Pair::new().await;
    git(&pair.a, &["remote", "set-url", "origin", "/no/such/remote"]);
    pair.edit(&pair.a, "一", "offline");
    assert!(pair.sync(&pair.a).await.unwrap_err().contains("nothing is lost"));
    assert_eq!(git(&pair.a, &["status", "--porcelain"]), "");
    git(&pair.a, &["remote", "remove", "origin"]);
    assert!(pair.sync(&pair.a).await.unwrap().summary().contains("no remote"));
    put(&pair.b, ".git/MERGE_HEAD", "");
    assert!(pair.sync(&pair.b).await.unwrap_err().contains("unfinished"));
    std::fs::remove_dir_all(pair.b.join(".git")).unwrap();
    assert!(pair.sync(&pair.b).await.unwrap_err().contains("git init"));
}
