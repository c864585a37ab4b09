//! The `vault_sync` tool, by which a job or a conversation syncs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde_json::{Value, json};
use talaria_protocol::{Action, Effect, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSpec};

use crate::Vault;
use crate::read::TOOLSET;

/// Raises an alert for the owner.
pub type Alarm = Arc<dyn Fn(&str) + Send + Sync>;

/// Commit the vault, pull and push. The only way to use git on it.
#[derive(JsonSchema)]
struct Arguments {}

#[derive(Clone)]
struct Syncing {
    spec: ToolSpec,
    vault: Arc<Vault>,
    alarm: Alarm,
}

pub fn tool(vault: Arc<Vault>, alarm: Alarm) -> Arc<dyn Tool> {
    let spec =
        ToolSpec { schema: ToolSchema::of::<Arguments>("vault_sync"), toolset: TOOLSET.into(), core: false };
    Arc::new(Syncing { spec, vault, alarm })
}

impl Tool for Syncing {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, _: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Action for Syncing {
    fn effects(&self) -> Vec<Effect> {
        // It takes no arguments, and only the owner can change where the repository pushes.
        let service = "the vault's git".to_owned();
        vec![Effect::Use { service, changes: true, reaches_out: false, level: Permissions::Write }]
    }

    fn summary(&self) -> String {
        self.vault.folder().map(|folder| folder.display().to_string()).unwrap_or_default()
    }

    fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(3600))
    }

    async fn run(&self, _: &ToolCx) -> Result<Output, ToolError> {
        let synced = super::sync(&self.vault, &self.alarm).await.map_err(ToolError::new)?;
        // Only the owner's alert names the notes, which may be in a closed folder.
        let content = json!({ "result": synced.summary(), "conflicts": synced.conflicts.len() });
        Ok(Output { content, detail: synced.summary(), ..Output::default() })
    }
}
