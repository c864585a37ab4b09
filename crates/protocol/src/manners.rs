//! The choices that every chat has, in the terminal and on platforms.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BusyInput {
    #[default]
    Steer,
    Queue,
    Interrupt,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolProgress {
    #[serde(alias = "none", alias = "log")]
    Off,
    New,
    #[default]
    All,
}

impl ToolProgress {
    /// `last` is the tool of the turn's call before this one.
    pub fn shows(self, tool: &str, last: Option<&str>) -> bool {
        match self {
            Self::Off => false,
            Self::New => last != Some(tool),
            Self::All => true,
        }
    }
}
