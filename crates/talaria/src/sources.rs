//! Reads the files that the prompt is built from.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use talaria_core::Sources;
use talaria_host::remote::TerminalSettings;

use crate::backend;
use crate::config::Config;
use crate::home::{Home, read_text};

/// Only the first of these that is found is used, as in Hermes.
pub const PROJECT_FILES: &[&str] =
    &[".hermes.md", "HERMES.md", "AGENTS.md", "agents.md", "CLAUDE.md", "claude.md", ".cursorrules"];

/// What the config says about the prompt.
pub struct Shaping {
    terminal: TerminalSettings,
    file_chars: Option<NonZeroUsize>,
    announcers: Option<Vec<String>>,
}

impl Shaping {
    pub fn of(config: &Config) -> Self {
        let (terminal, announcers) = (config.terminal.clone(), config.agent.announcers());
        Self { terminal, file_chars: config.context_file_max_chars, announcers }
    }
}

pub fn read(
    home: &Home,
    Shaping { terminal, file_chars, announcers }: &Shaping,
    workspace: &Path,
) -> Sources {
    let mut warnings = Vec::new();
    let mut read = |path: PathBuf| {
        let text = read_text(&path).unwrap_or_else(|error| {
            warnings.push(format!("{error}. It is not in the prompt"));
            None
        });
        text.map(|text| text.replace("\r\n", "\n")).filter(|text| !text.trim().is_empty())
    };
    let soul = read(home.path.join("SOUL.md"));
    // In a repository the search goes up to its root; elsewhere a parent's files are none of our business.
    let depth = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut names = (0..=depth)
        .flat_map(|up| PROJECT_FILES.iter().map(move |name| format!("{}{name}", "../".repeat(up))));
    // The prompt is built before anything connects, so a workspace on another machine is not read.
    let is_here = terminal.far_workspace().is_none();
    let project =
        is_here.then(|| names.find_map(|name| Some((name.clone(), read(workspace.join(name))?)))).flatten();
    Sources {
        soul,
        project,
        file_chars: file_chars.map(usize::from),
        announcers: announcers.clone(),
        system: std::env::consts::OS.to_owned(),
        place: backend::description(terminal),
        warnings,
    }
}
