//! Undo, through the binary and the link.

mod conversation;
mod crashes;
mod files;
mod limits;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, say};

use crate::world::World;

/// A world whose model makes the calls that the request lists, one at a time.
fn obedient() -> World {
    let world = World::with(Server::with(obey));
    world.configure("review: {enabled: false}\n");
    world
}

fn obey(request: &Received) -> Response {
    let messages = request.messages();
    let asked = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let text = messages[asked]["content"].as_str().unwrap();
    let calls = text.lines().filter_map(|line| serde_json::from_str::<(String, Value)>(line).ok());
    match calls.into_iter().nth((messages.len() - asked) / 2) {
        Some((tool, arguments)) => call(&tool, arguments),
        None => say("Done."),
    }
}

fn request(calls: &[Value]) -> String {
    calls.iter().fold("Please:\n".to_owned(), |text, call| format!("{text}{call}\n"))
}

fn sh(command: &str) -> Value {
    json!(["terminal", { "command": command }])
}

fn write(path: impl AsRef<Path>, content: &str) -> Value {
    json!(["write_file", { "path": path.as_ref(), "content": content }])
}

/// Runs a turn in this folder's session, and returns its stderr. Every call must succeed.
#[track_caller]
fn turn(world: &World, calls: &[Value]) -> String {
    let text = request(calls);
    let resume = world.home.join("talaria.db").exists().then_some("-c");
    let ran = world.run(&["-q", &text, "--yolo"].into_iter().chain(resume).collect::<Vec<_>>());
    ran.ok();
    for result in world.results().iter().rev().take(calls.len()) {
        assert!(result["error"].is_null() && result["exit_code"].as_i64().unwrap_or(0) == 0, "{result}");
    }
    ran.stderr
}

#[track_caller]
fn undo(world: &World) -> String {
    world.run(&["undo", "--yes"]).ok().to_owned()
}

#[track_caller]
fn redo(world: &World) -> String {
    world.run(&["undo", "--redo", "--yes"]).ok().to_owned()
}

/// A command of the user's own.
#[track_caller]
fn user(world: &World, script: &str) {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", script]).current_dir(&world.workspace).env_clear().envs(world.variables());
    assert!(shell.status().unwrap().success(), "{script}");
}

/// The mode, and the content or target, of all in a folder.
fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let about = path.symlink_metadata().unwrap();
        let content = match std::fs::read_link(&path) {
            Ok(target) => target.display().to_string(),
            Err(_) if about.is_dir() => {
                found.extend(tree(&path));
                String::new()
            }
            Err(_) => std::fs::read(&path).unwrap().escape_ascii().to_string(),
        };
        found.insert(path, format!("{:o} {content}", about.permissions().mode()));
    }
    found
}

/// All the bytes of the store's files.
fn stored(world: &World) -> String {
    let files = ["snapshots.db", "snapshots.db-wal"].map(|name| world.home.join("snapshots").join(name));
    let bytes = files.map(|path| std::fs::read(path).unwrap_or_default()).concat();
    bytes.into_iter().map(|byte| if byte.is_ascii() { char::from(byte) } else { '?' }).collect()
}
