//! The files in which output that is too long for a result is saved.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// A new file in `folder`, such as `output-a1B2c3.txt`, that only the owner can read.
pub fn create(folder: &Path, prefix: &str) -> io::Result<(File, PathBuf)> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(tempfile::Builder::new().prefix(prefix).suffix(".txt").tempfile_in(folder)?.keep()?)
}
