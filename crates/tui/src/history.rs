//! What was sent before, across runs.
//!
//! The file holds one JSON string a line and only its owner can read it. Entries are appended, so
//! several chats can share it; it is cut back to the newest when it has doubled.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 500;
/// A longer message can be recalled in this run, but is not written to the file.
const MAX_ENTRY_BYTES: usize = 10_000;

#[derive(Default)]
pub struct History {
    file: Option<PathBuf>,
    entries: Vec<String>,
    /// How many entries the file holds, as far as this chat knows.
    stored: usize,
    /// The entry being shown, and the text that it took the place of.
    browsing: Option<(usize, String)>,
}

impl History {
    pub fn open(file: PathBuf) -> Result<History, String> {
        let entries = read(&file).map_err(|error| complaint(&file, &error))?;
        Ok(History { file: Some(file), stored: entries.len(), entries, browsing: None })
    }

    /// After an error, which is returned once, history lasts for this run only.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        self.browsing = None;
        if self.entries.last().is_some_and(|last| last == text) {
            return Ok(());
        }
        self.entries.push(text.to_owned());
        self.entries.drain(..self.entries.len().saturating_sub(2 * MAX_ENTRIES));
        if let Some(file) = self.file.take_if(|_| text.len() <= MAX_ENTRY_BYTES) {
            self.store(&file, text).map_err(|error| complaint(&file, &error))?;
            self.file = Some(file);
        }
        Ok(())
    }

    /// The entry before the one shown. With `search`, it must contain what had been typed.
    pub fn older(&mut self, typed: &str, search: bool) -> Option<&str> {
        let (from, draft) = self.browsing.clone().unwrap_or_else(|| (self.entries.len(), typed.to_owned()));
        let found = self.entries[..from].iter().rposition(|entry| !search || entry.contains(&draft))?;
        self.browsing = Some((found, draft));
        Some(&self.entries[found])
    }

    /// The entry after the one shown, and at last what had been typed.
    pub fn newer(&mut self) -> Option<String> {
        let (shown, draft) = self.browsing.take()?;
        let Some(entry) = self.entries.get(shown + 1) else { return Some(draft) };
        self.browsing = Some((shown + 1, draft));
        Some(entry.clone())
    }

    /// Whether `text` is a recalled entry, unedited.
    pub fn shows(&self, text: &str) -> bool {
        self.browsing.as_ref().is_some_and(|(shown, _)| self.entries[*shown] == text)
    }

    pub fn stop_browsing(&mut self) {
        self.browsing = None;
    }

    fn store(&mut self, path: &Path, text: &str) -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(encode(text)?.as_bytes())?;
        self.stored += 1;
        if self.stored > 2 * MAX_ENTRIES {
            // Read again, to keep what other chats have added.
            let entries = read(path)?;
            let mut shorter = tempfile::NamedTempFile::new_in(folder)?;
            for entry in &entries[entries.len().saturating_sub(MAX_ENTRIES)..] {
                shorter.write_all(encode(entry)?.as_bytes())?;
            }
            shorter.persist(path)?;
            self.stored = MAX_ENTRIES;
        }
        Ok(())
    }
}

fn encode(text: &str) -> io::Result<String> {
    Ok(serde_json::to_string(text)? + "\n")
}

/// Skips a line that a crash has torn.
fn read(path: &Path) -> io::Result<Vec<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn complaint(path: &Path, error: &io::Error) -> String {
    format!(
        "Input history will not be saved: {}: {error}. Make it a file that you can read and write.",
        path.display()
    )
}
