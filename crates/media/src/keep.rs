//! Keeps what a tool has made with its session.

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// A new file in `folder`, such as `image-a1B2c3.png`. It is on disk before the journal names it.
pub fn keep(bytes: &[u8], folder: &Path, kind: &str, extension: &str) -> io::Result<PathBuf> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (prefix, suffix) = (format!("{kind}-"), format!(".{extension}"));
    let mut file = tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.keep()?.1)
}
