//! The text of a PDF, for `read_file`. It is converted where pages are, in a process of its own.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use talaria_protocol::files::Files;
use talaria_protocol::{ToolError, text};

use super::{Result, Site};
use crate::web;
use crate::web::reader::{Reader, Source};

const MAX_FILE: u64 = 100_000_000;
const MAX_KEPT: usize = 4_000_000;

pub struct PdfReader {
    reader: Reader,
    hasher: RandomState,
    /// The latest text, by the hash of its file, so that paging converts it once.
    kept: Mutex<Option<(u64, Arc<str>)>>,
}

impl PdfReader {
    /// `program` must call [`web::run_reader_if_asked`] first.
    pub fn new(program: PathBuf, settings: &web::Settings) -> Self {
        let reader = Reader::new(program, settings.timeout());
        Self { reader, hasher: RandomState::new(), kept: Mutex::default() }
    }

    /// Blocks.
    pub(super) fn text(&self, path: &Path, site: &Site) -> Result<Arc<str>> {
        let refuse = |cause: String| ToolError::new(format!("cannot read {}: {cause}", site.show(path)));
        let mut bytes = Vec::new();
        let read = site.files.open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| site.failed("read", path, error))? as u64 > MAX_FILE {
            return Err(refuse(format!(
                "the PDF is over {}; use a command such as pdftotext",
                text::size(MAX_FILE)
            )));
        }
        let (hash, kept) =
            (self.hasher.hash_one(&bytes), || self.kept.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, text)) = kept().as_ref().filter(|(known, _)| *known == hash) {
            return Ok(text.clone());
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|error| refuse(error.to_string()))?;
        let converting = site.stop.run_until_cancelled(self.reader.convert("file:///", Source::Pdf, &bytes));
        let document =
            runtime.block_on(converting).unwrap_or_else(|| Err("stopped".to_owned())).map_err(refuse)?;
        let text: Arc<str> = document.markdown.into();
        *kept() = (text.len() <= MAX_KEPT).then(|| (hash, text.clone()));
        Ok(text)
    }
}

impl fmt::Debug for PdfReader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("PdfReader").finish_non_exhaustive()
    }
}
