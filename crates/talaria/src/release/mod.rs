//! The installed program: who put it there, and fetching and swapping in another release.

mod fetch;
mod installed;
mod manager;

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use fetch::Source;
pub use installed::Installed;
pub use manager::Manager;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The address of the folder with the latest release's archives and `SHA256SUMS`. `talaria update` needs it.
    pub url: Option<String>,
    /// The backup that `talaria update` makes first.
    pub pre_update_backup: Backup,
    /// How many of those backups are kept.
    pub backup_keep: NonZeroUsize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Backup {
    Quick,
    Full,
    Off,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            pre_update_backup: Backup::Quick,
            backup_keep: const { NonZeroUsize::new(5).unwrap() },
        }
    }
}
