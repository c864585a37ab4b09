//! How a session reaches workflows: a tool, a tool for each saved one, slash commands and `match`.

mod commands;
mod saved;
mod tool;

use std::sync::Arc;

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use talaria_protocol::{Call, Knowledge, Tool, ToolSource};

use crate::Library;

pub const TOOL: &str = "workflow";
pub const TOOLSET: &str = "workflows";
/// Begins the name of a saved workflow's own tool.
pub(crate) const TOOL_PREFIX: &str = "workflow__";
/// The language, for a model that is to write it.
pub const GUIDE: &str = include_str!("guide.txt");

/// The call that runs a saved workflow.
pub fn call(name: &str, inputs: Map<String, Value>) -> Call {
    Call { tool: TOOL.to_owned(), arguments: json!({ "name": name, "inputs": inputs }) }
}

#[derive(Clone)]
pub struct Workflows {
    library: Arc<Library>,
    /// Asked when a run starts, since finding the machine's zone reads files.
    zone: Arc<dyn Fn() -> TimeZone + Send + Sync>,
}

impl Workflows {
    pub fn new(library: Library, zone: impl Fn() -> TimeZone + Send + Sync + 'static) -> Self {
        Self { library: Arc::new(library), zone: Arc::new(zone) }
    }

    pub fn tool(&self) -> Arc<dyn Tool> {
        Arc::new(tool::WorkflowTool::new(self.clone()))
    }

    pub fn source(&self) -> Arc<dyn ToolSource> {
        Arc::new(self.clone())
    }

    pub fn knowledge(&self) -> Arc<dyn Knowledge> {
        Arc::new(self.clone())
    }
}
