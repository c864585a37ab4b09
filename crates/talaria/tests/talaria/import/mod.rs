//! `talaria import hermes`: on a home that the real Hermes wrote, and on such homes as it leaves when things go wrong.

mod jobs;
mod real;
mod sessions;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::world::World;

fn hermes_home(world: &World) -> PathBuf {
    world.home.with_file_name("user").join(".hermes")
}

fn write_hermes(world: &World, name: &str, content: impl AsRef<[u8]>) {
    let path = hermes_home(world).join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// The report of an import that must succeed, and leave Hermes' home exactly as it was.
#[track_caller]
fn import(world: &World, options: &[&str]) -> String {
    let before = contents(&hermes_home(world));
    let ran = world.run(&[&["import", "hermes"], options].concat());
    assert!(before == contents(&hermes_home(world)), "Hermes' home was changed");
    format!("{}{}", ran.ok(), ran.stderr)
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let read = |entry: walkdir::DirEntry| {
        let content = std::fs::read(entry.path()).unwrap_or_default();
        (entry.path().to_owned(), (entry.metadata().unwrap().modified().unwrap(), content))
    };
    walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).map(read).collect()
}

/// New, updated, same and kept, in the first profile that has this part.
#[track_caller]
fn counts(report: &str, part: &str) -> Vec<u64> {
    let row = report.lines().find_map(|line| line.strip_prefix(&format!("{part}  ")));
    row.unwrap_or_else(|| panic!("no {part} in:\n{report}"))
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect()
}

fn sessions(world: &World) -> Vec<Value> {
    world.run(&["sessions", "list", "--json", "--limit", "10000"]).json().as_array().unwrap().clone()
}

fn job(world: &World, name: &str) -> Value {
    let file: Value = serde_json::from_str(&world.read_home("cron/jobs.json")).unwrap();
    file["jobs"].as_array().unwrap().iter().find(|job| job["name"] == name).cloned().unwrap_or_default()
}
