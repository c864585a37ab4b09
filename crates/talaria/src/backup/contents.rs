//! Which files of a home a backup holds. A restore sets the same ones aside, and leaves the others be.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use talaria_store::{BACKUPS, DATABASE};

use crate::features::{browser, mcp, vault};

/// At the top of a home: other homes, earlier backups, and what is made again or belongs to running processes.
const LEFT_OUT: &[&str] = &[
    "profiles",
    BACKUPS,
    super::MANIFEST,
    SNAPSHOTS,
    "logs",
    "locks",
    "cache",
    "masks",
    vault::CACHE,
    "gateway.lock",
    "logins.lock",
];
/// At any depth.
const CACHES: &[&str] = &["__pycache__", "node_modules", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
/// What a quick backup holds.
const ESSENTIAL: &[&str] = &[
    DATABASE,
    "config.yaml",
    ".env",
    "logins.json",
    talaria_server::keys::FILE,
    "webhook_subscriptions.json",
    "profile.yaml",
    "SOUL.md",
    "CONTRACT.md",
    "memories",
    "cron/jobs.json",
    "platforms/pairing",
    "pairing",
];
/// What an export lacks, beside every `.env`.
const CREDENTIALS: &[&str] = &[
    "logins.json",
    talaria_server::keys::FILE,
    "webhook_subscriptions.json",
    "platforms",
    "pairing",
    mcp::FOLDER,
    browser::FOLDER,
];
pub const SNAPSHOTS: &str = "snapshots";
/// The endings of the files that SQLite keeps beside a database.
pub const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];
const ENVIRONMENT: &[&str] = &["bin", "include", "lib", "lib64", "pyvenv.cfg"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    Full,
    Quick,
    /// For `profile export`: all but the files that hold keys and logins.
    Keyless,
}

/// Whether a backup has the file or folder of this name in `home`.
fn holds(extent: Extent, home: &Path, name: &Path) -> bool {
    let is_among = |names: &[&str], part: &OsStr| names.iter().any(|name| *name == part);
    let parts: Vec<&OsStr> = name.iter().collect();
    let is_left_out = match parts[..] {
        [top, ..] if is_among(LEFT_OUT, top) => true,
        [top, own, ..] if top == browser::FOLDER => own.as_encoded_bytes().starts_with(b"run-"),
        [top, own, ..] if top == "plugin-state" && own.as_encoded_bytes().starts_with(b"host-") => true,
        [top, own, ..] if top == "plugin-state" && own == "envs" => true,
        // A virtual environment is tied to its path and its Python, but may share a folder with a project.
        [.., own] if is_among(ENVIRONMENT, own) && home.join(name).with_file_name("pyvenv.cfg").exists() => {
            true
        }
        _ => parts.iter().any(|part| is_among(CACHES, part)),
    };
    let is_essential =
        || ESSENTIAL.iter().any(|own| name.starts_with(own) || Path::new(own).starts_with(name));
    let file = name.file_name().unwrap_or_default().to_string_lossy();
    let is_credential = || {
        file.starts_with(".env")
            || file.ends_with(".env")
            || CREDENTIALS.iter().any(|own| name.starts_with(own))
    };
    !is_left_out
        && match extent {
            Extent::Full => true,
            Extent::Quick => is_essential(),
            Extent::Keyless => !is_credential(),
        }
}

/// What a backup has of `home`, with each folder before what is in it.
pub fn walk<'a>(
    extent: Extent,
    home: &'a Path,
    folder: &Path,
) -> impl Iterator<Item = walkdir::Result<(PathBuf, walkdir::DirEntry)>> + use<'a> {
    let name =
        move |entry: &walkdir::DirEntry| entry.path().strip_prefix(home).unwrap_or(entry.path()).to_owned();
    let entries = walkdir::WalkDir::new(home.join(folder)).min_depth(1).sort_by_file_name().into_iter();
    entries
        .filter_entry(move |entry| holds(extent, home, &name(entry)))
        .map(move |entry| entry.map(|entry| (name(&entry), entry)))
}

/// Whether a link of this name in a home stays in it, whatever other such links it passes through.
pub fn stays_inside(name: &Path, target: &Path) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    ups < name.iter().count() && parts[ups..].iter().all(|part| matches!(part, Component::Normal(_)))
}
