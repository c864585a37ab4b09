//! The `curator` section of the config.

use std::num::{NonZeroU32, NonZeroUsize};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether the skills that the agent wrote are tidied unasked.
    pub enabled: bool,
    /// Hours from one pass to the next.
    pub interval_hours: NonZeroU32,
    /// Hours with no conversation before a pass may start.
    pub min_idle_hours: f64,
    /// Days without use after which a skill is marked stale.
    pub stale_after_days: NonZeroU32,
    /// Days without use after which a skill is archived.
    pub archive_after_days: NonZeroU32,
    /// Whether a model is asked to merge skills that overlap.
    pub consolidate: bool,
    /// The most pairs of skills that the model is asked about in one pass.
    pub max_merges: u32,
    pub backup: Backups,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Backups {
    /// How many copies by `talaria curator backup` are kept. A pass needs none to be taken back.
    pub keep: NonZeroUsize,
}

impl Default for Backups {
    fn default() -> Self {
        Self { keep: const { NonZeroUsize::new(5).unwrap() } }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            interval_hours: const { NonZeroU32::new(168).unwrap() },
            min_idle_hours: 2.0,
            stale_after_days: const { NonZeroU32::new(30).unwrap() },
            archive_after_days: const { NonZeroU32::new(90).unwrap() },
            consolidate: true,
            max_merges: 3,
            backup: Backups::default(),
        }
    }
}
