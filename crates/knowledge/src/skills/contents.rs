//! The files of one skill: listing and hashing them, and paths that cannot leave its folder.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::files::failure;

pub const MAIN: &str = "SKILL.md";
/// The folders of a skill in which the agent may write.
pub const SUPPORT: [&str; 4] = ["references/", "templates/", "scripts/", "assets/"];
pub const MAX_FILES: usize = 2_000;
/// What programs leave in a folder, which is no part of a skill.
const LITTER: &[&str] = &[
    ".git",
    ".github",
    ".hub",
    ".archive",
    ".curator_backups",
    ".venv",
    "venv",
    "node_modules",
    "site-packages",
    "__pycache__",
    "__MACOSX",
    ".DS_Store",
    ".tox",
    ".nox",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
];

pub fn is_litter(name: &std::ffi::OsStr) -> bool {
    LITTER.iter().any(|litter| name == *litter)
}

/// The files and links below `folder`, relative to it and in order.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let walk = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    for entry in walk.filter_entry(|entry| !is_litter(entry.file_name())) {
        let entry = entry.map_err(|error| failure("list", folder, error))?;
        if entry.file_type().is_file() || entry.path_is_symlink() {
            found.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
        }
        if found.len() > MAX_FILES {
            return Err(failure("list", folder, format!("a skill may have {MAX_FILES} files at most")));
        }
    }
    Ok(found)
}

/// Such as `sha256:…`, over the name and content of each file.
pub fn digest_of(folder: &Path) -> Result<String, String> {
    let mut hash = Sha256::new();
    for name in list(folder)? {
        let path = folder.join(&name);
        let content = match path.read_link() {
            Ok(target) => Sha256::digest([b"link ", target.as_os_str().as_encoded_bytes()].concat()),
            Err(_) => hash_file(&path).map_err(|error| failure("read", &path, error))?.finalize(),
        };
        hash.update([name.as_os_str().as_encoded_bytes(), b"\0", &content[..]].concat());
    }
    Ok(format!("sha256:{}", talaria_protocol::text::hex(&hash.finalize())))
}

fn hash_file(path: &Path) -> io::Result<Sha256> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), [0; 16 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hash),
            length => hash.update(&buffer[..length]),
        }
    }
}

/// The second in which a file below `folder` was last written.
pub fn last_change(folder: &Path) -> Option<i64> {
    let times = list(folder).ok()?.into_iter().filter_map(|name| folder.join(name).symlink_metadata().ok());
    times.map(|about| about.mtime()).max()
}

/// The real place of `name` in `folder`, unless a link leads out of it. It need not exist.
pub fn within(folder: &Path, name: &Path) -> Result<PathBuf, String> {
    let real_folder = folder.canonicalize().map_err(|error| failure("open", folder, error))?;
    let mut path = real_folder.clone();
    for part in name.components() {
        path.push(part);
        if path.is_symlink() {
            path = path.canonicalize().map_err(|error| failure("follow", &path, error))?;
        }
    }
    match path.starts_with(&real_folder) {
        true => Ok(path),
        false => Err(format!("{} is a link that leads out of the skill's folder", name.display())),
    }
}
