//! A change to one Markdown file of the home, as it is shown and as it is taken back.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;
use crate::history::Reversible;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    /// `None` for no file.
    pub old: Option<String>,
    pub new: Option<String>,
    pub reason: String,
    /// Whether each line of the file stands by itself, so that one can be taken back past later changes.
    pub by_lines: bool,
}

impl Edit {
    pub fn diff(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let [old, new] = [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default());
        similar::TextDiff::from_lines(old, new).unified_diff().header(&name, &name).to_string()
    }

    /// What takes it back from a file that is now `current`, unless that would lose a later edit.
    fn inverse_on(&self, current: Option<String>) -> Option<Self> {
        let new = match &current {
            same if *same == self.new => self.old.clone(),
            Some(current) if self.by_lines => Some(self.lines_undone(current)?),
            Some(_) | None => return None,
        };
        Some(Self {
            old: current,
            new,
            reason: "an earlier change was taken back".to_owned(),
            ..self.clone()
        })
    }

    fn place(&self, folder: &Path) -> Result<PathBuf, String> {
        files::relative(&self.path.to_string_lossy()).map(|path| folder.join(path))
    }

    /// Headings stay, as later rules may stand under them.
    fn lines_undone(&self, current: &str) -> Option<String> {
        let [old, new] =
            [&self.old, &self.new].map(|text| text.iter().flat_map(|text| text.lines()).collect::<Vec<_>>());
        let is_only_in = |line: &str, other: &[&str]| {
            !(line.trim().is_empty() || line.starts_with('#') || other.contains(&line))
        };
        let mut lines: Vec<&str> = current.lines().collect();
        for added in new.iter().filter(|line| is_only_in(line, &old)) {
            lines.remove(lines.iter().position(|line| line == added)?);
        }
        for (at, removed) in old.iter().enumerate().filter(|(_, line)| is_only_in(line, &new)) {
            if lines.contains(removed) {
                return None;
            }
            let mut earlier = old[..at].iter().rev().filter(|line| !line.trim().is_empty());
            let anchor = earlier.find_map(|earlier| lines.iter().position(|line| line == earlier));
            lines.insert(anchor.map_or(0, |anchor| anchor + 1), removed);
        }
        Some(super::text::joined(&lines, current))
    }
}

impl Reversible for Edit {
    fn stored(&self, folder: &Path) -> Self {
        Self { path: self.path.strip_prefix(folder).unwrap_or(&self.path).to_owned(), ..self.clone() }
    }

    fn can_be_made(&self, folder: &Path) -> Result<bool, String> {
        Ok(files::read_if_any(&self.place(folder)?)? == self.old)
    }

    fn make(&self, folder: &Path) -> Result<(), String> {
        let path = self.place(folder)?;
        match &self.new {
            Some(new) => files::replace(&path, new.as_bytes()),
            None => std::fs::remove_file(&path).map_err(|error| files::failure("remove", &path, error)),
        }
    }

    fn inverse(&self, folder: &Path) -> Result<Option<Self>, String> {
        Ok(self.inverse_on(files::read_if_any(&self.place(folder)?)?))
    }
}
