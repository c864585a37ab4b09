//! The `skills` section of the config.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::slug;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// More folders of skills. A relative one starts at the home.
    pub external_dirs: Vec<String>,
    /// Skills that are not offered.
    pub disabled: Vec<String>,
    /// Skills that are not offered at one front door, such as `cli`, `cron` or `telegram`.
    pub platform_disabled: BTreeMap<String, Vec<String>>,
    /// Whether a skill's folder and the session's id are filled into its text.
    pub template_vars: bool,
    /// Whether the model is told to run a skill's inline commands, as it runs any other.
    pub inline_shell: bool,
    /// Whether every change by the agent is a proposal, even to a skill that it wrote.
    pub write_approval: bool,
    /// The values of the settings that skills declare.
    pub config: Map<String, Value>,
    /// For each tool, the skills that are loaded before it is used.
    pub required: BTreeMap<String, Vec<String>>,
    /// The most bytes of the prompt that the index of skills takes.
    pub index_bytes: usize,
    /// Where `OWNER/REPO` is cloned from.
    pub github_url: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            external_dirs: Vec::new(),
            disabled: Vec::new(),
            platform_disabled: BTreeMap::new(),
            template_vars: true,
            inline_shell: false,
            write_approval: false,
            config: Map::new(),
            required: BTreeMap::new(),
            index_bytes: 4_000,
            github_url: "https://github.com".to_owned(),
        }
    }
}

impl Settings {
    /// The key that switches a skill off at a front door, if one does.
    pub fn disabling(&self, skill_slug: &str, door: &str) -> Option<String> {
        let names = |list: &[String]| list.iter().any(|name| slug(name) == skill_slug);
        if names(&self.disabled) {
            return Some("skills.disabled".to_owned());
        }
        let (platform, _) = self
            .platform_disabled
            .iter()
            .find(|(name, list)| name.eq_ignore_ascii_case(door) && names(list))?;
        Some(format!("skills.platform_disabled.{platform}"))
    }

    /// The value of a dotted key, whether it is written nested or in one piece.
    pub fn value(&self, key: &str) -> Option<&Value> {
        let nested = || {
            let mut names = key.split('.');
            let first = self.config.get(names.next()?)?;
            names.try_fold(first, |value, name| value.get(name))
        };
        self.config.get(key).or_else(nested).filter(|value| !value.is_null())
    }
}
