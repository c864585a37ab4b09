//! Reads the files that `--image` names. Their bytes say what they are; their names do not count.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use talaria_protocol::{Image, text};

use crate::home::expand_tilde;

const MAX_IMAGES: usize = 20;
/// For all of a message's images together.
const MAX_BYTES: u64 = 20_000_000;

pub fn read(paths: &[PathBuf]) -> Result<Vec<Image>> {
    ensure!(
        paths.len() <= MAX_IMAGES,
        "a message may have {MAX_IMAGES} images; send the rest in the next one"
    );
    let mut room = MAX_BYTES;
    paths.iter().map(|path| read_one(path, &mut room)).collect()
}

fn read_one(path: &Path, room: &mut u64) -> Result<Image> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(expand_tilde(path))
        .and_then(|file| file.take(*room + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the image {name}"))?;
    let media_type = talaria_gateway::image_type(&bytes).with_context(|| {
        format!("{name} is not a PNG, JPEG, GIF or WebP image; convert it to one of those")
    })?;
    *room = room.checked_sub(bytes.len() as u64).with_context(|| {
        format!("with {name}, the images are larger than {}; scale them down", text::size(MAX_BYTES))
    })?;
    Ok(Image { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes).into() })
}
