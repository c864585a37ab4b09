//! The tools of a memory provider or a context engine.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSource, ToolSpec,
};

use super::{Kind, Provider};
use crate::tools::output_of;

pub(super) struct Source(pub Arc<Provider>);

struct ProviderTool {
    provider: Arc<Provider>,
    spec: ToolSpec,
}

struct Call {
    provider: Arc<Provider>,
    name: String,
    arguments: Value,
}

impl Source {
    /// `None` until its plugin has been loaded.
    fn schemas(&self) -> Option<Vec<ToolSchema>> {
        let Ok(plugin) = self.0.plugin() else { return Some(Vec::new()) };
        let listed = plugin.known()?.extra.get(self.0.kind.id()).map(|own| own["tools"].clone());
        let mut schemas: Vec<ToolSchema> =
            listed.and_then(|own| serde_json::from_value(own).ok()).unwrap_or_default();
        schemas.retain(|schema| {
            !self.0.plugins.shared.is_reserved(&schema.name) && !schema.name.starts_with('/')
        });
        Some(schemas)
    }
}

#[async_trait]
impl ToolSource for Source {
    fn names(&self) -> Vec<String> {
        vec![self.0.kind.id().to_owned()]
    }

    fn hint(&self) -> String {
        match self.schemas() {
            Some(schemas) => schemas.into_iter().map(|schema| schema.name).collect::<Vec<_>>().join(", "),
            None => format!("the tools of {}", self.0.name),
        }
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let tool = |schema| {
            let spec = ToolSpec { schema, toolset: self.0.kind.id().to_owned(), core: false };
            Arc::new(ProviderTool { provider: Arc::clone(&self.0), spec }) as _
        };
        self.schemas().into_iter().flatten().map(tool).collect()
    }

    fn may_have(&self, tool: &str) -> bool {
        !self.0.plugins.shared.is_reserved(tool)
            && self
                .schemas()
                .is_none_or(|schemas| schemas.iter().any(|own| own.name.eq_ignore_ascii_case(tool)))
    }

    async fn discover(&self) -> Result<(), String> {
        self.0.plugin()?.registered().await.map(drop)
    }
}

impl Tool for ProviderTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let (provider, name) = (Arc::clone(&self.provider), self.spec.schema.name.clone());
        if !provider.serves(&cx.asker.audience) {
            let cause =
                format!("`{name}` works only in the owner's own conversations, and in no local-only one");
            return Err(ToolError::new(cause));
        }
        Ok(Box::new(Call { provider, name, arguments }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let only_reads =
            self.provider.plugin().is_ok_and(|own| own.entry.read_only_tools.contains(&self.name));
        // What it stores is told to later sessions, so after outside text it needs a yes.
        let reaches_out = self.provider.kind == Kind::Memory && !only_reads;
        let service = format!("the plugin {}", self.provider.name);
        vec![Effect::Use { service, changes: !only_reads, reaches_out, level: Permissions::Write }]
    }

    fn summary(&self) -> String {
        self.arguments.to_string()
    }

    fn timeout(&self) -> Option<Duration> {
        self.provider.plugin().ok()?.entry.patience()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let call = json!({ "name": self.name, "args": self.arguments });
        let returned = self.provider.ask(cx, true, "tool", &call).await.map_err(ToolError::new)?;
        let unreadable = |error| ToolError::new(format!("its result cannot be read: {error}"));
        let output = output_of(serde_json::from_value(returned).map_err(unreadable)?, cx);
        Ok(Output { outside: self.provider.plugin().ok().and_then(|plugin| plugin.outside()), ..output })
    }
}
