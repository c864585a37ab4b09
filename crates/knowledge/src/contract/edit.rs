//! A change to one Markdown file of the home, as it is shown and as it is made.

use std::path::{Path, PathBuf};

use talaria_protocol::Asker;

use crate::skills::files;

pub struct Edit {
    pub path: PathBuf,
    /// `None` for no file.
    pub old: Option<String>,
    pub new: Option<String>,
    pub reason: String,
}

impl Edit {
    pub fn diff(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let [old, new] = [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default());
        similar::TextDiff::from_lines(old, new).unified_diff().header(&name, &name).to_string()
    }

    pub fn make(&self, _home: &Path, _summary: &str, _asker: Option<&Asker>) -> Result<(), String> {
        match &self.new {
            Some(new) => files::replace(&self.path, new.as_bytes()),
            None => {
                std::fs::remove_file(&self.path).map_err(|error| files::failure("remove", &self.path, error))
            }
        }
    }
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, String> {
    let text = path.symlink_metadata().is_ok().then(|| files::read_text(path)).transpose();
    text.map_err(|cause| files::failure("read", path, cause))
}
