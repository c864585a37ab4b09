//! One skill, as its `SKILL.md` describes it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use talaria_protocol::text;

use super::contents::{self, MAIN};
use super::offer::Conditions;
use super::search::Weights;
use super::{Frontmatter, bundled, frontmatter};
use crate::files;

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1_024;

#[derive(Debug, Clone)]
pub struct Skill {
    pub name: String,
    /// Its slash command, by which names are compared.
    pub slug: String,
    /// On one line.
    pub description: String,
    /// The folders between it and the folder of skills, or empty.
    pub category: String,
    /// `None` for one that is built into the program.
    pub folder: Option<PathBuf>,
    pub source: Source,
    pub frontmatter: Frontmatter,
    /// `SKILL.md`, which may also be spelt in lower case.
    pub(super) main: &'static str,
    /// A plugin's skill has its text here, and not in a file.
    pub(super) text: Option<String>,
    pub(super) conditions: Conditions,
    /// Its line of the index at each length. Like its terms, they are worked out once and not for each message.
    pub(super) lines: OnceLock<[String; 3]>,
    pub(super) terms: OnceLock<Weights>,
    pub(super) stamp: Stamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Written by the owner or by the agent.
    Home,
    Installed,
    External,
    Plugin,
    /// Built into the program, or seeded by Hermes.
    Bundled,
}

/// Changes whenever the file does.
type Stamp = (u64, u64, i64, i64);

/// A name in lower case, with `-` for spaces and `_`.
pub fn slug(name: &str) -> String {
    name.trim().trim_start_matches('/').to_lowercase().replace([' ', '_'], "-")
}

impl Skill {
    /// A skill with no folder. `fallback` is its name if it gives none.
    pub fn parse(content: &str, fallback: &str) -> Result<Self, String> {
        let (frontmatter, body) = frontmatter::parse(content)?;
        let name = frontmatter.text("name").unwrap_or_else(|| fallback.to_owned());
        let is_unfit = |c: char| c.is_control() || "/\\".contains(c);
        if name.is_empty()
            || name.chars().count() > MAX_NAME_CHARS
            || name.contains(is_unfit)
            || name.starts_with('.')
        {
            return Err(format!(
                "`name` must have 1 to {MAX_NAME_CHARS} characters, no slash, and no dot at its start"
            ));
        }
        let opening = || body.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let description = frontmatter.text("description").or_else(|| opening().map(str::to_owned));
        let description = description.ok_or("it has no `description` and no text; add both")?;
        Ok(Self {
            slug: slug(&name),
            name,
            description: text::preview(&description, MAX_DESCRIPTION_CHARS),
            category: String::new(),
            folder: None,
            source: Source::Bundled,
            conditions: Conditions::of(&frontmatter),
            frontmatter,
            main: MAIN,
            text: None,
            lines: OnceLock::new(),
            terms: OnceLock::new(),
            stamp: Stamp::default(),
        })
    }

    /// The whole of its `SKILL.md`, as it is now.
    pub fn content(&self) -> Result<String, String> {
        if let Some(text) = &self.text {
            return Ok(text.clone());
        }
        let Some(folder) = &self.folder else {
            return bundled::content(&self.name)
                .map(str::to_owned)
                .ok_or_else(|| "it has no file".to_owned());
        };
        let path = folder.join(self.main);
        read_main(&path).map_err(|cause| files::failure("read", &path, cause))
    }

    /// Its other files, relative to its folder.
    pub fn files(&self) -> Result<Vec<PathBuf>, String> {
        let mut all = self.folder.as_deref().map_or(Ok(Vec::new()), contents::list)?;
        all.retain(|name| name != Path::new(self.main));
        Ok(all)
    }

    /// A path within it, which may also be written from the root.
    pub fn own_path(&self, written: &str) -> Result<PathBuf, String> {
        let inner =
            self.folder.as_ref().and_then(|folder| Path::new(written).strip_prefix(folder).ok()?.to_str());
        files::relative(inner.unwrap_or(written))
    }

    /// Where it is, for a person.
    pub fn place(&self) -> String {
        let unplaced = if self.source == Source::Plugin { "(from a plugin)" } else { "(built in)" };
        self.folder.as_ref().map_or(unplaced.to_owned(), |folder| folder.display().to_string())
    }
}

/// Managers of dotfiles make it a link. One to a file of keys would put those into the prompt.
pub(super) fn read_main(path: &Path) -> Result<String, String> {
    let is_markdown = |real: PathBuf| real.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
    match !path.is_symlink() || path.canonicalize().is_ok_and(is_markdown) {
        true => files::read_text(path),
        false => Err("it is a link to something other than a Markdown file".to_owned()),
    }
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Home => "local",
            Source::Installed => "installed",
            Source::External => "external",
            Source::Plugin => "plugin",
            Source::Bundled => "bundled",
        }
    }
}
