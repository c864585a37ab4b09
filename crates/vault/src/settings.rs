//! The `vault` section of the config.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contracts::Contracts;
use crate::ladder::Ladder;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The folder of your Obsidian vault. `talaria vault init PATH` sets it.
    pub path: Option<PathBuf>,
    /// The notes that map the vault. Searches favour them and the notes that they link to.
    pub index_notes: Vec<String>,
    /// The folders whose notes strangers wrote. Reading one counts as outside text.
    pub clippings: Vec<String>,
    /// What the agent may do in each folder: `none`, `read`, `append`, `create` or `update`.
    pub folders: Ladder,
    /// The frontmatter fields that the notes of each folder must have.
    pub contracts: Contracts,
    /// Whether the agent may move notes to the vault's trash.
    pub delete: bool,
    /// The folder of the vault in which precedents are kept. The home's `precedents/` when unset.
    pub precedents: Option<String>,
    pub rest: RestSettings,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RestSettings {
    /// Where Obsidian's Local REST API plugin listens, such as `https://127.0.0.1:27124`. Its key is `OBSIDIAN_API_KEY`.
    pub url: Option<String>,
    /// The plugin's certificate, as a PEM file. Taken from the vault's own folder when unset.
    pub certificate: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            path: None,
            index_notes: Vec::new(),
            // Where Obsidian's Web Clipper saves.
            clippings: vec!["Clippings".to_owned()],
            folders: Ladder::default(),
            contracts: Contracts::default(),
            delete: false,
            precedents: None,
            rest: RestSettings::default(),
        }
    }
}

impl Settings {
    pub fn is_connected(&self) -> bool {
        self.path.is_some() || self.rest.url.is_some()
    }
}
