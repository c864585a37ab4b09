//! The vault, workflows and plugins, for those who have any. Nothing is started or indexed.

use std::path::PathBuf;

use serde::Serialize;
use talaria_plugins::Plugins;
use talaria_protocol::text;

use crate::config::Loaded;
use crate::features;

#[derive(Serialize)]
pub struct InUse {
    vault: Option<Vault>,
    /// Those that are not bundled.
    workflows: Vec<Workflow>,
    plugins: Vec<String>,
}

#[derive(Serialize)]
struct Vault {
    /// `None` if it is only reached through Obsidian's plugin.
    path: Option<String>,
    missing: bool,
}

#[derive(Serialize)]
struct Workflow {
    name: String,
    valid: bool,
}

impl InUse {
    pub fn read(loaded: &Loaded, plugins: &Plugins) -> Self {
        let vault = |folder: Option<PathBuf>| Vault {
            missing: folder.as_ref().is_some_and(|folder| !folder.is_dir()),
            path: folder.map(|folder| folder.display().to_string()),
        };
        let saved = features::workflows::open(loaded).list().into_iter().filter(|saved| saved.path.is_some());
        Self {
            vault: loaded.config.vault.is_connected().then(|| vault(features::vault::folder(loaded))),
            workflows: saved
                .map(|saved| Workflow { name: saved.name.clone(), valid: saved.workflow.is_ok() })
                .collect(),
            plugins: plugins.enabled().iter().map(|plugin| plugin.name().to_owned()).collect(),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let vault = self.vault.as_ref().map(|Vault { path, missing }| match path {
            Some(path) if *missing => format!("Vault: {path} is missing; mount it, or mend `vault.path`."),
            Some(path) => format!("Vault: {path}."),
            None => "Vault: through Obsidian's Local REST API plugin.".to_owned(),
        });
        let workflows = match (self.workflows.len(), self.workflows.iter().filter(|own| !own.valid).count()) {
            (0, _) => None,
            (all, 0) => Some(format!("Workflows: {all}.")),
            (all, broken) => {
                Some(format!("Workflows: {all}, of which {broken} cannot run. See `talaria workflow list`."))
            }
        };
        let plugins = (!self.plugins.is_empty())
            .then(|| format!("Plugins: {}.", text::preview(&self.plugins.join(", "), 200)));
        [vault, workflows, plugins].into_iter().flatten()
    }
}
