//! Reads the files that `--image` names. Their bytes say what they are; their names do not count.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Image, MAX_IMAGE_BYTES};

const MAX_IMAGES: usize = 20;

/// They are scaled here, so that one that will not do stops the run, and a remote agent is sent little.
pub async fn read(paths: &[PathBuf]) -> Result<Vec<Image>> {
    check_count(paths.len())?;
    let mut images = Vec::new();
    for path in paths {
        images.push(read_one(path).await?);
    }
    Ok(images)
}

pub fn check_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_IMAGES, "a message may have {MAX_IMAGES} images; send the rest in the next one");
    Ok(())
}

pub async fn read_one(path: &Path) -> Result<Image> {
    let read = async {
        let mut bytes = Vec::new();
        File::open(expand_tilde(path))?.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        talaria_media::images::fit_bytes(bytes).await.map_err(|cause| anyhow!(cause))
    };
    Ok(read.await.with_context(|| format!("cannot read the image {}", path.display()))?.0)
}
