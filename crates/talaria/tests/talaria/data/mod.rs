//! Data is safe: backups, older and newer formats, failing disks and retention.

mod archives;
mod backups;
mod disks;
mod formats;
mod retention;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use talaria_testkit::Server;

use crate::gateway::obey;
use crate::world::World;

fn world() -> World {
    World::with(Server::with(obey))
}

/// The path of a new backup.
#[track_caller]
fn back_up(world: &World, more: &[&str]) -> String {
    world.run(&[&["backup"], more].concat()).ok().trim().to_owned()
}

/// What a profile's sessions began with, sorted.
#[track_caller]
fn sessions(world: &World, profile: &str) -> Vec<String> {
    let listed = world.run(&["-p", profile, "sessions", "list", "--json"]).json();
    let previews = listed.as_array().unwrap().iter().map(|it| it["preview"].as_str().unwrap().to_owned());
    let mut previews: Vec<_> = previews.collect();
    previews.sort();
    previews
}

fn database(home: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(home.join("talaria.db")).unwrap()
}

/// The files below `folder`, but for backups, locks and logs.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let is_passing =
        |entry: &walkdir::DirEntry| ["backups", "locks", "logs"].iter().any(|it| entry.file_name() == *it);
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| !is_passing(entry));
    let files = entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    files
        .map(|file| (file.path().strip_prefix(folder).unwrap().into(), std::fs::read(file.path()).unwrap()))
        .collect()
}
