//! The `memory_read` tool, for another agent, which has no prompt to find the memory in.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde_json::{Value, json};
use talaria_protocol::{Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec};

use super::Memory;

/// Read the lasting facts that are kept about the user, and about their machine and work.
#[derive(JsonSchema)]
struct Arguments {}

#[derive(Clone)]
struct Reader {
    spec: ToolSpec,
    memory: Memory,
}

impl Memory {
    /// It reads the owner's memory, whoever asks.
    pub fn reader(&self) -> Arc<dyn Tool> {
        let schema = ToolSchema::of::<Arguments>("memory_read");
        Arc::new(Reader {
            spec: ToolSpec { schema, toolset: "memory".into(), core: false },
            memory: self.clone(),
        })
    }
}

impl Tool for Reader {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, _: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Action for Reader {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        String::new()
    }

    async fn run(&self, _: &ToolCx) -> Result<Output, ToolError> {
        let mut memories = Vec::new();
        for shelf in self.memory.shelves(None) {
            let entries = shelf.read(&self.memory.folder).map_err(ToolError::new)?;
            memories.push(json!({ "target": shelf.target, "entries": entries }));
        }
        Ok(Output { content: json!({ "memories": memories }), ..Output::default() })
    }
}
