//! Where a vault's bytes are: in a folder, or behind Obsidian's Local REST API plugin.

mod disk;
mod rest;

use std::io;

pub use disk::Disk;
pub use rest::{PLUGIN_DATA, Rest};

/// A larger file is known by its name alone.
pub const MAX_NOTE_BYTES: usize = 8 << 20;

/// Every method blocks. A path that leaves the vault, by `..` or by a symlink, is an error.
pub trait Storage: Send + Sync {
    /// The file at `path` or all files below it, less those with a dotted name. The empty path is the top.
    fn list(&self, path: &str) -> io::Result<Listing>;

    /// `None` if there is no such file. Past [`MAX_NOTE_BYTES`] it is an error.
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>>;

    /// Replaces or creates a file, and the folders above it, all or nothing.
    fn write(&self, path: &str, content: &[u8]) -> io::Result<()>;

    /// Moves a file, creating the folders above `to`. It fails if `to` is taken.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    fn remove(&self, path: &str) -> io::Result<()>;
}

#[derive(Debug, Default)]
pub struct Listing {
    /// In no order.
    pub files: Vec<(String, Stamp)>,
    /// What was passed over, each with the cause.
    pub skipped: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    pub modified_ms: i64,
    /// Differs whenever the content may. `None` says nothing, as of a file that has only just changed.
    pub version: Option<i64>,
}

fn check(path: &str) -> io::Result<()> {
    match path.split('/').any(|name| ["", ".", ".."].contains(&name) || name.contains('\0')) {
        true => Err(io::Error::new(io::ErrorKind::InvalidInput, "that is not a path inside the vault")),
        false => Ok(()),
    }
}

fn too_large() -> io::Error {
    let cause = format!("it is larger than {} MiB; split it into several notes", MAX_NOTE_BYTES >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, cause)
}

fn taken(path: &str) -> io::Error {
    io::Error::new(io::ErrorKind::AlreadyExists, format!("{path} exists already"))
}

/// The same in every process and release.
pub(crate) fn digest(bytes: impl IntoIterator<Item = u8>) -> i64 {
    let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, fnv).cast_signed()
}
