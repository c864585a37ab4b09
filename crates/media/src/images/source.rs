//! Where a picture that a call names comes from: a file, a web address or a `data:` URL.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use talaria_net::Url;
use talaria_protocol::{Effect, ToolCx, ToolError, text};

use super::scale::{from_base64, type_of};

/// Files and the web, within a call's bounds.
#[async_trait]
pub trait Reach: Send + Sync {
    fn path(&self, written: &str, cx: &ToolCx) -> Result<PathBuf, ToolError>;

    fn url(&self, written: &str) -> Result<Url, ToolError>;

    async fn read(&self, path: &Path, cx: &ToolCx) -> Result<Vec<u8>, String>;

    /// The error may hold the far side's words.
    async fn fetch(&self, url: &Url, cx: &ToolCx) -> Result<Vec<u8>, String>;
}

pub(super) enum Source {
    File(PathBuf),
    Web(Url),
    Data(Vec<u8>),
}

impl Source {
    pub fn of(written: &str, reach: &dyn Reach, cx: &ToolCx) -> Result<Self, ToolError> {
        let written = written.trim();
        let starts = |start: &str| text::head(written, start.len()).eq_ignore_ascii_case(start);
        if starts("data:") {
            from_data_url(written)
                .map(Source::Data)
                .map_err(|cause| ToolError::new(format!("the data URL: {cause}")))
        } else if starts("file://") {
            let path = Url::parse(written).ok().and_then(|url| url.to_file_path().ok());
            let path =
                path.ok_or_else(|| ToolError::new("that file URL names no file here; give its path"))?;
            reach.path(&path.to_string_lossy(), cx).map(Source::File)
        } else if written.contains("://") {
            reach.url(written).map(Source::Web)
        } else {
            reach.path(written, cx).map(Source::File)
        }
    }

    pub fn effect(&self) -> Option<Effect> {
        match self {
            Source::File(path) => Some(Effect::Read { path: path.clone() }),
            Source::Web(url) => Some(Effect::Fetch { url: url.to_string() }),
            Source::Data(_) => None,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Source::File(path) => path.display().to_string(),
            Source::Web(url) => url.to_string(),
            Source::Data(bytes) => format!("a data URL of {}", text::size(bytes.len() as u64)),
        }
    }

    /// Its media type and its content.
    pub async fn load(&self, reach: &dyn Reach, cx: &ToolCx) -> Result<(&'static str, Vec<u8>), String> {
        let bytes = match self {
            Source::File(path) => reach.read(path, cx).await?,
            Source::Web(url) => reach.fetch(url, cx).await.map_err(|cause| self.unusable(&cause))?,
            Source::Data(bytes) => bytes.clone(),
        };
        Ok((type_of(&bytes).map_err(|cause| self.unusable(&cause))?, bytes))
    }

    pub fn unusable(&self, cause: &str) -> String {
        format!("{}: {cause}", text::preview(&self.name(), 200))
    }
}

pub(super) fn from_data_url(url: &str) -> Result<Vec<u8>, String> {
    match url.split_once(',') {
        Some((head, digits)) if head.to_lowercase().ends_with(";base64") => from_base64(digits),
        _ => Err("it does not have the form data:image/png;base64,…".to_owned()),
    }
}
