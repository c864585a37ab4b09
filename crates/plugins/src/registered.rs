//! What a plugin registered, and the cache that spares starting it to find out.
//!
//! An entry holds while the plugin's files, the variables that it read, its Python and the config stay the same.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use talaria_protocol::{CommandHelp, text};

use crate::discovery::Found;
use crate::{Setup, embedded, file_name};

const MAX_FILES: usize = 5_000;
const WATCHED: [&str; 4] = ["py", "yaml", "yml", "toml"];
const UNWATCHED: [&str; 4] = ["__pycache__", "node_modules", "venv", "data"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registered {
    pub tools: Vec<RegisteredTool>,
    /// Those that the owner lets take a built-in tool's place. They are not among `tools`.
    pub replacements: Vec<RegisteredTool>,
    pub skills: Vec<RegisteredSkill>,
    pub commands: Vec<CommandHelp>,
    pub cli_commands: Vec<String>,
    /// What of it is not supported, a sentence each.
    pub notes: Vec<String>,
    /// The variables that it read meanwhile.
    pub variables: Vec<String>,
    /// Where its code turned out to be.
    pub folder: Option<PathBuf>,
    /// What the host's other describers gave, such as `hooks`.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegisteredTool {
    pub name: String,
    pub toolset: String,
    pub description: String,
    pub parameters: Value,
    pub requires_skill: Option<String>,
    pub read_only: bool,
    /// Whether it asks for the place of the built-in tool of its name.
    #[serde(default)]
    pub overrides: bool,
    /// Why its `check_fn` hides it.
    pub hindrance: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegisteredSkill {
    pub name: String,
    pub description: String,
    pub text: String,
    /// Where its other files are, if it has a folder within the plugin.
    pub folder: Option<PathBuf>,
    /// `None` if it is generated: the plugin may write other text the next time that it loads.
    pub file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cached {
    pub key: String,
    pub registered: Registered,
    /// Why its last load was given up, if it took too long. No later start then waits for it.
    pub hung: Option<String>,
}

fn path(setup: &Setup, plugin: &str) -> PathBuf {
    setup.state().join("registered").join(format!("{}.json", file_name(plugin)))
}

/// A damaged entry is as good as none.
pub(crate) fn read(setup: &Setup, plugin: &str) -> Option<Cached> {
    serde_json::from_slice(&std::fs::read(path(setup, plugin)).ok()?).ok()
}

pub(crate) fn write(setup: &Setup, plugin: &str, cached: &Cached) -> std::io::Result<()> {
    let path = path(setup, plugin);
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(cached)?)?;
    file.persist(&path).map(drop).map_err(|error| error.error)
}

pub(crate) fn forget(setup: &Setup, plugin: &str) {
    let _ = std::fs::remove_file(path(setup, plugin));
}

/// A digest of all that `registered` is taken to depend on.
pub(crate) fn key(
    setup: &Setup,
    found: &Found,
    variables: &BTreeMap<String, String>,
    registered: &Registered,
) -> String {
    let mut digest = Sha256::new();
    let read: Vec<_> = registered.variables.iter().map(|name| (name, variables.get(name))).collect();
    let Found { loader, folder, environment, record, .. } = found;
    let python = (setup.settings.python(), variables.get("PYTHONPATH"));
    digest.update(format!("{:?}", (embedded::digest(), loader, folder, environment, python, read)));
    digest.update(setup.config.to_string());
    let mut left = MAX_FILES;
    let skills = registered.skills.iter().filter_map(|skill| skill.file.as_ref());
    for place in skills.chain(record).chain(folder.as_ref().or(registered.folder.as_ref())) {
        stamp(place, &mut digest, &mut left);
    }
    text::hex(&digest.finalize())
}

fn stamp(path: &Path, digest: &mut Sha256, left: &mut usize) {
    let Some(about) = path.metadata().ok().filter(|_| *left > 0) else { return };
    *left -= 1;
    if !about.is_dir() {
        return digest.update(format!("{:?}", (path, about.len(), about.ctime(), about.ctime_nsec())));
    }
    let is_watched = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_code = name.rsplit_once('.').is_some_and(|(_, end)| WATCHED.contains(&end));
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        !name.starts_with('.') && (is_code || (is_folder && !UNWATCHED.contains(&name.as_str())))
    };
    let entries = path.read_dir().into_iter().flatten().flatten();
    let mut inner: Vec<_> = entries.filter(is_watched).map(|entry| entry.path()).collect();
    inner.sort();
    inner.iter().for_each(|path| stamp(path, digest, left));
}
