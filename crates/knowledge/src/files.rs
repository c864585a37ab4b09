//! Reading, replacing and locking the plain files in which knowledge is kept.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};
use talaria_protocol::text;

pub const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_JSON_BYTES: u64 = 64 << 20;

pub fn failure(verb: &str, path: &Path, error: impl std::fmt::Display) -> String {
    format!("cannot {verb} {}: {error}", path.display())
}

/// A path as someone wrote it, if it is relative and never leads upwards.
pub fn relative(written: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(written.trim().replace('\\', "/"));
    let parts = || path.components().filter(|part| *part != Component::CurDir);
    let stays = parts().all(|part| matches!(part, Component::Normal(_))) && parts().next().is_some();
    match stays && !written.contains(char::is_control) && written.len() <= 500 {
        true => Ok(parts().collect()),
        false => Err(format!(
            "`{}` is not a path within its folder; write a relative one, with no `..`",
            text::preview(written, 100)
        )),
    }
}

/// A text file, without its byte-order mark. An error is only the cause and the cure.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_up_to(path, MAX_TEXT_BYTES)
}

/// The same, but `None` if there is no such file, and an error names the file.
pub(crate) fn read_if_any(path: &Path) -> Result<Option<String>, String> {
    let text = path.symlink_metadata().is_ok().then(|| read_text(path)).transpose();
    text.map_err(|cause| failure("read", path, cause))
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
