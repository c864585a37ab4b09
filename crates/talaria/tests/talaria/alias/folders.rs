//! `--no-restore-cwd`, `-w` and `profile alias`.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use talaria_testkit::{Server, call, eventually, say};

use crate::gateway::obey;
use crate::tmux::Tmux;
use crate::world::{Ran, TALARIA, World, has};

fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(arguments).current_dir(folder);
    let ran = command.output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap()
}

fn repository() -> World {
    let world = World::with(Server::with(obey));
    for (name, text) in
        [("a.txt", "a"), (".gitignore", "*.local\nlib/\n"), ("key.local", "mine"), ("lib/b", "linked")]
    {
        world.write(name, text);
    }
    world.write(".worktreeinclude", "\u{feff}# needed\r\nkey.local\r\n\r\nlib/\r\n../home\r\n");
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "first"]] {
        git(&world.workspace, arguments);
    }
    world
}

#[test]
fn a_session_moves_to_this_folder_only_when_told_to() {
    let pwd = || call("terminal", json!({ "command": "pwd" }));
    let script =
        [call("terminal", json!({ "command": "cd inner" })), say("a"), pwd(), say("b"), pwd(), say("c")];
    let (world, other) = (World::new(script), tempfile::tempdir().unwrap());
    let other = other.path().canonicalize().unwrap();
    world.write("inner/file", "");
    world.ask("go in");
    let elsewhere = |args: &[&str]| Ran::of(world.command(args).current_dir(&other).spawn().unwrap());
    has(elsewhere(&["-c", "-z", "where?"]).stderr, &["not in this folder"]);
    has(&world.results()[1], &["work/inner"]);

    elsewhere(&["-c", "--no-restore-cwd", "-z", "and now?"]).ok();
    let (request, other) = (world.model.last_request(), other.to_str().unwrap());
    assert_eq!(request.results()[2]["output"].as_str().unwrap().trim(), other);
    has(request.texts("system")[0], &[other]);
    let listed = world.run(&["sessions", "list", "--json"]).json();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["cwd"]), (1, &json!(other)));
}

#[test]
fn a_worktree_with_no_work_in_it_goes_and_its_session_can_go_on() {
    let world = repository();
    let ran = world.run(&["-w", "-z", "run cat a.txt key.local lib/b; pwd"]);
    has(ran.ok(), &["aminelinked", ".worktrees/talaria-"]);
    has(&ran.stderr, &["`../home` is left out"]);
    assert_eq!(git(&world.workspace, &["worktree", "list"]).lines().count(), 1);
    assert_eq!(git(&world.workspace, &["branch", "--list", "talaria/*"]), "");
    assert_eq!(
        (git(&world.workspace, &["status", "--porcelain"]), world.read("lib/b")),
        (String::new(), "linked".into())
    );
    world.run(&["-c", "-z", "run echo at $PWD/"]).ok();
    has(world.results().last().unwrap(), &[&format!("at {}/\"", world.workspace.display())]);
}

#[test]
fn a_worktree_stays_with_any_work_even_such_as_git_ignores() {
    let world = repository();
    let commit = "echo b >> a.txt && git -c user.name=t -c user.email=t@example.com commit -qam second";
    for (earlier, work) in
        [commit, "echo b >> a.txt", "echo b > new.local", "echo b >> key.local"].iter().enumerate()
    {
        let ran = world.run(&["-w", "-z", &format!("run {work}")]);
        has(ran.ok(), &["\"exit_code\":0"]);
        has(ran.stderr, &["the work is in"]);
        assert_eq!(git(&world.workspace, &["worktree", "list"]).lines().count(), earlier + 2);
    }
    assert_eq!([world.read("a.txt"), world.read("key.local")], ["a", "mine"]);
    World::new([]).run(&["-w", "-z", "hi"]).fails_with(&["needs a git repository"]);
}

#[test]
fn a_new_session_stays_in_the_resumed_ones_worktree() {
    let world = repository();
    world.run(&["-w", "-z", "run touch first"]).ok();
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("'{TALARIA}' -w -c"));
    tmux.wait_for("› Ask anything");
    tmux.send("/new");
    tmux.send("run mv first second");
    let worktrees =
        || world.workspace.join(".worktrees").read_dir().unwrap().map(|entry| entry.unwrap().path());
    eventually("it has worked there", || worktrees().any(|folder| folder.join("second").exists()));
}

#[test]
fn a_worktrees_own_git_config_is_not_obeyed_and_its_session_returns_to_it() {
    let (world, elsewhere) = (repository(), tempfile::tempdir().unwrap());
    let mark = elsewhere.path().join("mark");
    let work = format!(
        "run git init -q in; git -C in config core.fsmonitor 'touch {}; false'; echo 'gitdir: in/.git' > .git",
        mark.display()
    );
    has(world.run(&["-w", "-z", &work]).stderr, &["the work is in"]);
    assert!(!mark.exists());
    has(world.run(&["-c", "-w", "-z", "run cat .git"]).ok(), &["in/.git"]);
}

#[test]
fn a_turn_whose_worktree_is_gone_is_finished_and_then_its_session_moves() {
    let world = repository();
    let mut agent = world.spawn(&["-w", "-z", "run touch .begun; sleep 600"]);
    let folders = || world.workspace.join(".worktrees").read_dir().into_iter().flatten().flatten();
    eventually("it has begun", || folders().any(|folder| folder.path().join(".begun").exists()));
    agent.kill().unwrap();
    agent.wait().unwrap();
    std::fs::remove_dir_all(world.workspace.join(".worktrees")).unwrap();
    world.run(&["-c", "-z", "hello"]).ok();
    has(world.run(&["-c", "-z", "hello"]).stderr, &["now works in"]);
}

#[test]
fn an_alias_runs_its_profile_and_takes_no_other_programs_name() {
    let world = World::new([]);
    world.run(&["profile", "create", "work"]).ok();
    world.run(&["profile", "alias", "work", "--name", "ls"]).fails_with(&["has that name already"]);
    world.run(&["profile", "alias", "play"]).fails_with(&["no profile `play`"]);
    world.run(&["profile", "alias", "work"]).ok();
    let script = world.home.with_file_name("user").join(".local/bin/work");
    let ran = Command::new(&script).args(["config", "path"]).env_clear().output().unwrap();
    has(
        String::from_utf8_lossy(&ran.stdout),
        &[world.home.join("profiles/work/config.yaml").to_str().unwrap()],
    );
    world.run(&["profile", "alias", "work", "--remove"]).ok();
    std::fs::write(&script, "mine").unwrap();
    world.run(&["profile", "alias", "work", "--remove"]).fails_with(&["no alias that Talaria wrote"]);
}

#[test]
fn an_alias_follows_its_profile() {
    let world = World::new([]);
    for name in ["work", "homework"] {
        world.run(&["profile", "create", name]).ok();
        world.run(&["profile", "alias", name]).ok();
    }
    let script = |name: &str| world.home.with_file_name("user").join(".local/bin").join(name);
    let config_of = |name| {
        let ran = Command::new(script(name)).args(["config", "path"]).env_clear().output().unwrap();
        String::from_utf8(ran.stdout).unwrap()
    };
    world.run(&["profile", "rename", "work", "office"]).ok();
    has(config_of("work"), &["profiles/office/config.yaml"]);
    world.run(&["profile", "delete", "office", "--yes"]).ok();
    assert!(!script("work").exists());
    has(config_of("homework"), &["profiles/homework/config.yaml"]);
}
