//! The `display` section: what a chat shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_gateway::settings::Showing;
use talaria_protocol::{BusyInput, ToolProgress};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Display {
    /// Whether the chat shows the model's reasoning.
    pub show_reasoning: bool,
    /// Whether the terminal shows a reply while it is written.
    pub streaming: bool,
    /// Which tool calls a chat shows; `new` leaves out a tool's repeats. When unset: all in the terminal, none on platforms.
    pub tool_progress: Option<ToolProgress>,
    /// Whether a message steers the running turn, waits for its end, or stops it.
    pub busy_input_mode: BusyInput,
    /// The one of `personalities` that sessions have.
    pub personality: Option<String>,
    /// What differs on each chat platform.
    pub platforms: BTreeMap<String, Showing>,
}

impl Default for Display {
    fn default() -> Self {
        Self {
            show_reasoning: false,
            streaming: true,
            tool_progress: None,
            busy_input_mode: BusyInput::Steer,
            personality: None,
            platforms: BTreeMap::new(),
        }
    }
}
