//! `skill_run`: a skill's script, as a command of `terminal`.
//!
//! It passes the gate and the sandbox as any command does. Only its name differs: rules see
//! `talaria skills run SKILL SCRIPT …`, so that the owner can grant a secret to one skill.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Parts, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
};

use crate::skills::{Script, Skills};

/// Run a script of a skill in the working directory, with the skill's variables and secrets.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The skill.
    name: String,
    /// Such as scripts/report.py.
    script: String,
    /// Passed as they are, with no shell.
    args: Option<Vec<String>>,
    /// Seconds until it is killed.
    timeout: Option<f64>,
    /// As for terminal, only after the sandbox blocked it.
    access: Option<Vec<String>>,
}

struct Run {
    spec: ToolSpec,
    skills: Arc<Skills>,
    terminal: Arc<dyn Tool>,
}

pub fn tool(skills: &Arc<Skills>, terminal: Arc<dyn Tool>) -> Arc<dyn Tool> {
    // Whoever may not run commands may not run scripts.
    let toolset = terminal.spec().toolset.clone();
    let spec = ToolSpec { schema: ToolSchema::of::<Arguments>("skill_run"), toolset, core: false };
    Arc::new(Run { spec, skills: skills.clone(), terminal })
}

impl Tool for Run {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { name, script, args, timeout, access } = parse_arguments(arguments)?;
        let catalogue = self.skills.catalogue();
        let skill = self.skills.named(&catalogue, &name, &cx.asker.audience.door).map_err(ToolError::new)?;
        let script = self.skills.script(skill, &script, &args.unwrap_or_default()).map_err(ToolError::new)?;
        let command = script.command().map_err(ToolError::new)?;
        let asked = access
            .as_ref()
            .filter(|rights| !rights.is_empty())
            .map(|rights| format!("for {}; ", rights.join(", ")));
        let summary = format!("{}{}", asked.unwrap_or_default(), script.line);
        let inner =
            self.terminal.prepare(json!({ "command": command, "timeout": timeout, "access": access }), cx)?;
        Ok(Box::new(Running { inner, script, summary }))
    }
}

struct Running {
    inner: Box<dyn Action>,
    script: Script,
    summary: String,
}

#[async_trait]
impl Action for Running {
    fn effects(&self) -> Vec<Effect> {
        let renamed = |effect| match effect {
            // Rules that restrict look at `command` too, so one against the interpreter still holds.
            Effect::Run { .. } => Effect::Run {
                command: self.script.words.join(" "),
                opaque: true,
                parts: Parts { lines: vec![self.script.line.clone()], complete: true },
            },
            other => other,
        };
        self.inner.effects().into_iter().map(renamed).collect()
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    fn timeout(&self) -> Option<Duration> {
        self.inner.timeout()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        self.inner.run(cx).await
    }
}
