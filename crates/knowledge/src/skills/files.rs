//! The files of one skill: listing, reading and hashing them, and paths that cannot leave its folder.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use talaria_protocol::text;

pub const MAIN: &str = "SKILL.md";
/// The folders of a skill in which the agent may write.
pub const SUPPORT: [&str; 4] = ["references/", "templates/", "scripts/", "assets/"];
pub const MAX_TEXT_BYTES: u64 = 1 << 20;
pub const MAX_FILES: usize = 2_000;
const MAX_JSON_BYTES: u64 = 64 << 20;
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

pub fn failure(verb: &str, path: &Path, error: impl std::fmt::Display) -> String {
    format!("cannot {verb} {}: {error}", path.display())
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
    Ok(hash.finalize().iter().fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}")))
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

/// A path as someone wrote it, if it is relative and never leads upwards.
pub fn relative(written: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(written.trim().replace('\\', "/"));
    let parts = || path.components().filter(|part| *part != Component::CurDir);
    let stays = parts().all(|part| matches!(part, Component::Normal(_))) && parts().next().is_some();
    match stays && !written.contains(char::is_control) && written.len() <= 500 {
        true => Ok(parts().collect()),
        false => Err(format!(
            "`{}` is not a path within the skill; write one such as references/notes.md",
            text::preview(written, 100)
        )),
    }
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

/// A text file, without its byte-order mark. An error is only the cause and the cure.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_up_to(path, MAX_TEXT_BYTES)
}

fn read_up_to(path: &Path, limit: u64) -> Result<String, String> {
    let about = path.metadata().map_err(|error| error.to_string())?;
    if !about.is_file() {
        return Err("it is not a file".to_owned());
    }
    if about.len() > limit {
        return Err(format!("it is larger than {}; split it", text::size(limit)));
    }
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not UTF-8 text; if it is text, save it as UTF-8".to_owned()),
    }
}

/// Empty if there is no such file.
pub fn read_json(path: &Path) -> Result<Map<String, Value>, String> {
    if !path.exists() {
        return Ok(Map::new());
    }
    match read_up_to(path, MAX_JSON_BYTES).map_err(|cause| failure("read", path, cause))?.trim() {
        "" => Ok(Map::new()),
        text => serde_json::from_str(text)
            .map_err(|error| failure("read", path, format!("{error}; mend it, or move it away"))),
    }
}

/// All or nothing, through a link, keeping the mode.
pub fn replace(path: &Path, content: &[u8]) -> Result<(), String> {
    let write = || -> io::Result<()> {
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| failure("write", path, error))
}

pub fn relocate(from: &Path, to: &Path) -> Result<(), String> {
    let moved = std::fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| std::fs::rename(from, to));
    moved.map_err(|error| failure("move", from, error))
}

/// Held until it is dropped.
pub fn lock(path: &Path) -> Result<File, String> {
    let take = || -> io::Result<File> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::options().create(true).append(true).open(path)?;
        file.lock().map(|()| file)
    };
    take().map_err(|error| failure("lock", path, error))
}
