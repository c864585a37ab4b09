//! Backups: a zip file that mirrors `$TALARIA_HOME`, with a manifest.
//!
//! [`write`] works beside any other process. [`restore`] unpacks and checks everything before it touches a home,
//! and moves what it replaces into `backups/`.

mod contents;
mod pack;
mod restore;
mod swap;
mod unpack;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use talaria_store::BACKUPS;

use crate::home::{DEFAULT_PROFILE, Root};
pub use contents::{Extent, walk};
pub use pack::write;
pub use restore::{is_restoring, restore, wait_for_restore};
pub use unpack::Archive;

const MANIFEST: &str = "talaria-backup.json";
/// Raise it when an older version would misread an archive.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// Of the Talaria that wrote it.
    version: String,
    pub made_at: jiff::Timestamp,
    extent: Extent,
    pub profiles: Vec<String>,
}

/// `backups/` in the root, which no tool of the agent can read.
pub fn folder(root: &Root) -> Result<PathBuf> {
    let folder = root.place(DEFAULT_PROFILE)?.path.join(BACKUPS);
    make_folder(&folder).with_context(|| {
        format!("cannot create {}; free some disk space, or make the home writable", folder.display())
    })?;
    Ok(folder)
}

/// A path in `folder` that nothing has yet. The names of one `kind` sort by time.
pub fn fresh_path(folder: &Path, kind: &str, ending: &str) -> PathBuf {
    let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let mut path = folder.join(format!("{kind}-{stamp}{ending}"));
    for number in 2.. {
        if !path.exists() {
            break;
        }
        path = folder.join(format!("{kind}-{stamp}_{number}{ending}"));
    }
    path
}

/// Where a profile's files are in an archive.
pub fn place_in_archive(profile: &str) -> PathBuf {
    if profile == DEFAULT_PROFILE { PathBuf::new() } else { Path::new("profiles").join(profile) }
}

pub fn make_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
