//! The tools through which the model reads, changes and runs skills.

mod list;
mod manage;
mod run;
mod view;

use std::sync::Arc;

use talaria_protocol::{Effect, Tool, ToolSchema, ToolSpec};

use super::Skills;

/// Scripts are run by way of `terminal`. Without it, there is no `skill_run`.
pub fn tools(skills: &Arc<Skills>, terminal: Option<Arc<dyn Tool>>) -> Vec<Arc<dyn Tool>> {
    let mut tools = vec![view::tool(skills), list::tool(skills), manage::tool(skills)];
    tools.extend(terminal.map(|terminal| run::tool(skills, terminal)));
    tools
}

fn spec(schema: ToolSchema, core: bool) -> ToolSpec {
    ToolSpec { schema, toolset: "skills".to_owned(), core }
}

/// Keeps the calls of one reply in order, so that a skill is read or run as it was just written.
fn in_order() -> Effect {
    Effect::State { name: "skills".to_owned() }
}

/// Models fill parameters that they do not mean with blanks.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
