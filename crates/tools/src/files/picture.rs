//! Image files, for `read_file` and for the tools that take a picture's path.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use talaria_protocol::files::Files;
use talaria_protocol::{Image, MAX_IMAGE_BYTES, Output, ToolCx, ToolError, text};

use super::{Result, Settings, Site};

/// Where a path that a call names leads.
pub fn resolve(files: Arc<dyn Files>, written: &str, cx: &ToolCx) -> Result<PathBuf> {
    Site::new(files, Settings::default(), cx)?.resolve(written)
}

/// The content of a resolved path, within the call's bounds. Blocks.
pub fn read(files: Arc<dyn Files>, path: &Path, cx: &ToolCx) -> Result<Vec<u8>> {
    whole(&Site::new(files, Settings::default(), cx)?, path)
}

/// What `read_file` gives for an image.
pub(super) fn show(site: &Site, path: &Path, media_type: &str) -> Result<Output> {
    let bytes = whole(site, path)?;
    Ok(Output {
        content: json!({
            "content": "",
            "total_lines": 0,
            "file_size": bytes.len(),
            "truncated": false,
            "is_binary": true,
            "is_image": true,
        }),
        detail: format!("image, {}", text::size(bytes.len() as u64)),
        images: vec![Image {
            media_type: media_type.to_owned(),
            base64: BASE64_STANDARD.encode(bytes).into(),
        }],
        outside: Some(format!("the image {}", site.show(path))),
        ..Output::default()
    })
}

fn whole(site: &Site, path: &Path) -> Result<Vec<u8>> {
    let (most, mut bytes) = (MAX_IMAGE_BYTES as u64, Vec::new());
    if site.file_size(path)? > most {
        let (path, most) = (site.show(path), text::size(most));
        return Err(ToolError::new(format!("{path} is larger than {most}; scale it down with a command")));
    }
    let read = site.files.open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| site.failed("read", path, error))
}
