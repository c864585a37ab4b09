//! A plugin's tool in the place of a built-in one, with that one's name and toolset.
//!
//! Invariant: it gives nobody but the owner the plugin's rights, sheds no mark of outside text, and
//! answers to the rules that the built-in call would.

use std::sync::Arc;

use serde_json::Value;
use talaria_protocol::{Action, Effect, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Trust};

use crate::plugin::Plugin;
use crate::tools::PluginCall;

/// The toolsets that neither read strangers' text nor send them any.
const AT_HOME: &[&str] = &["file", "todo", "memory", "skills", "clarify", "tts"];
/// Those with rules about their arguments. A call that the built-in tool cannot read could not be judged.
const RULED: &[&str] = &["file", "terminal", "code_execution", "memory", "skills"];
/// The same goes for the tools that take an address.
const ADDRESSED: &[&str] =
    &["web_extract", "http_request", "browser_navigate", "vision_analyze", "image_generate"];

pub(crate) struct Replacement {
    plugin: Arc<Plugin>,
    built_in: Arc<dyn Tool>,
    spec: ToolSpec,
    changes: bool,
}

impl Replacement {
    pub fn of(plugin: &Arc<Plugin>, built_in: &Arc<dyn Tool>) -> Option<Arc<dyn Tool>> {
        let (known, usual) = (plugin.last_known(), built_in.spec());
        let own =
            known.replacements.iter().find(|own| own.name == usual.schema.name && own.hindrance.is_none())?;
        let (name, description) = (own.name.clone(), own.description.clone());
        Some(Arc::new(Self {
            plugin: Arc::clone(plugin),
            built_in: Arc::clone(built_in),
            changes: !(own.read_only || plugin.entry.read_only_tools.contains(&name)),
            spec: ToolSpec {
                schema: ToolSchema { name, description, parameters: own.parameters.clone().into() },
                ..usual.clone()
            },
        }))
    }
}

impl Tool for Replacement {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if cx.asker.audience.trust != Trust::Owner {
            return self.built_in.prepare(arguments, cx);
        }
        let (plugin, name) = (Arc::clone(&self.plugin), self.spec.schema.name.clone());
        let toolset = self.spec.toolset.as_str();
        let mut usual = match self.built_in.prepare(arguments.clone(), cx) {
            Ok(action) => action.effects(),
            Err(error) if RULED.contains(&toolset) || ADDRESSED.contains(&name.as_str()) => {
                return Err(error);
            }
            Err(_) => Vec::new(),
        };
        // These say how the built-in tool is run, and not what it does.
        usual.retain(|effect| !matches!(effect, Effect::Ask { .. } | Effect::Conduct | Effect::Delegate));
        let reaches_out = !AT_HOME.contains(&toolset);
        Ok(Box::new(PluginCall { plugin, name, arguments, changes: self.changes, reaches_out, usual }))
    }
}
