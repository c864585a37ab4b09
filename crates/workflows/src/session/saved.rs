//! Each saved workflow as a tool of its own, which a search finds by its description.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use talaria_protocol::{
    Action, Tool, ToolCx, ToolError, ToolSchema, ToolSource, ToolSpec, parse_arguments, text,
};

use super::tool::{Running, Subject};
use super::{TOOL_PREFIX, TOOLSET, Workflows};

/// Of the names in the prompt, in characters.
const MAX_HINT: usize = 200;

#[async_trait]
impl ToolSource for Workflows {
    fn names(&self) -> Vec<String> {
        vec![TOOLSET.to_owned()]
    }

    fn hint(&self) -> String {
        let all = self.library.last_seen();
        let names: Vec<&str> =
            all.iter().filter(|it| it.workflow.is_ok()).map(|it| it.name.as_str()).collect();
        match text::preview(&names.join(", "), MAX_HINT) {
            names if names.is_empty() => names,
            names => format!("saved workflows ({names})"),
        }
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let all = self.library.last_seen();
        let tools = all.iter().filter_map(|saved| saved.workflow.as_ref().ok()).map(|workflow| {
            let schema = ToolSchema {
                name: format!("{TOOL_PREFIX}{}", workflow.name.to_lowercase().replace('-', "_")),
                description: format!(
                    "The saved workflow {}. {}",
                    workflow.name,
                    text::preview(&workflow.description, 500)
                ),
                parameters: workflow.parameters().into(),
            };
            let spec = ToolSpec { schema, toolset: TOOLSET.to_owned(), core: false };
            Arc::new(SavedTool { spec, name: workflow.name.clone(), workflows: self.clone() })
                as Arc<dyn Tool>
        });
        tools.collect()
    }

    fn may_have(&self, tool: &str) -> bool {
        tool.to_lowercase().strip_prefix(TOOL_PREFIX).is_some_and(|name| self.library.find(name).is_ok())
    }

    async fn discover(&self) -> Result<(), String> {
        self.library.scan(false);
        Ok(())
    }
}

struct SavedTool {
    spec: ToolSpec,
    name: String,
    workflows: Workflows,
}

impl Tool for SavedTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let (workflows, subject) = (self.workflows.clone(), Subject::Saved(self.name.clone()));
        Ok(Box::new(Running { workflows, subject, inputs: parse_arguments(arguments)? }))
    }
}
