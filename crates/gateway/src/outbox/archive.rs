//! Keeps a Markdown copy of what is posted to a channel that has an archive.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use talaria_protocol::JournalError;

use super::slip::{CONTENTS, Content, Slip};
use super::{Outbox, Routes};

impl Outbox {
    /// The copy's name is the letter's own, so making it again after a crash adds nothing.
    pub(super) fn archive(&self, slip: &mut Slip, routes: &Routes) -> Result<(), JournalError> {
        let Some(folder) = slip.archive.take() else { return Ok(()) };
        let Content { text, files, outside, .. } = self.read(CONTENTS, &slip.key)?.unwrap_or_default();
        let posted = routes.local(slip.posted_at_ms);
        let words = slip.from.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let from: String = words.collect::<Vec<_>>().join("-").chars().take(40).collect();
        let name = format!("{}-{from}-{}.md", posted.strftime("%Y-%m-%d-%H%M%S"), &slip.stamp[..6]);
        let names: Vec<_> =
            files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy())).collect();
        let fields = [
            Some(("from", json!(slip.from))),
            Some(("to", json!(slip.to.to_string()))),
            Some(("posted", json!(posted.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()))),
            (!names.is_empty()).then(|| ("files", json!(names))),
            outside.map(|source| ("outside_text", json!(source))),
        ];
        let head: String =
            fields.iter().flatten().map(|(name, value)| format!("{name}: {value}\n")).collect();
        if let Err(error) = write(&folder, &name, &format!("---\n{head}---\n\n{}\n", text.trim_end())) {
            let folder = folder.display();
            let alert = format!("cannot write to the archive {folder}: {error}; messages still go out");
            self.raise_daily(&folder.to_string(), &alert)?;
        }
        self.save(slip)
    }
}

/// By renaming, which follows no link that was put in its place.
fn write(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name)).map(drop).map_err(|error| error.error)
}
