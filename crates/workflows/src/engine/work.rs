//! What each kind of step asks of the relay, and what it makes of the answer.

use serde_json::{Map, Value};
use talaria_protocol::{Assignment, Call, Relayed, Work, text};

use super::step::Task;
use super::{Engine, FINAL, Failure, consult};
use crate::language::{Action, Delegate, Origin, ToolUse};
use crate::session::TOOL_PREFIX;
use crate::template::Scope;

/// `None` for a step that only works out a value.
pub(super) fn work(action: &Action, scope: &Scope) -> Result<Option<Work>, String> {
    Ok(Some(match action {
        Action::Tool(tool) => Work::Tool(call(tool, scope)?),
        Action::Model(model) => Work::Model(consult::prompt(model, scope)?),
        Action::Agent(agent) => Work::Agent(assignment(agent, scope)?),
        Action::Workflow { name, inputs, .. } => match inputs.json(scope)? {
            Value::Object(inputs) => Work::Tool(crate::call(name, inputs)),
            _ => Work::Tool(crate::call(name, Map::new())),
        },
        Action::Approve(question) => Work::Approve { text: question.text(scope)? },
        Action::Value(_) => return Ok(None),
    }))
}

fn call(tool: &ToolUse, scope: &Scope) -> Result<Call, String> {
    let name = tool.name.text(scope)?.trim().to_owned();
    if tool.allowed.iter().all(|(allowed, _)| *allowed != name) {
        return Err(format!("the tool `{}` is not in the step's `allow`", text::preview(&name, 64)));
    }
    let mut arguments = Map::new();
    for (key, _, template) in &tool.arguments {
        let value = match &tool.command {
            Some(command) if name == "terminal" && key == "command" => command.render(scope)?.into(),
            _ => template.json(scope)?,
        };
        // So an input that was left out leaves its argument out.
        if !value.is_null() {
            arguments.insert(key.clone(), value);
        }
    }
    Ok(Call { tool: name, arguments: arguments.into() })
}

fn assignment(agent: &Delegate, scope: &Scope) -> Result<Assignment, String> {
    Ok(Assignment {
        goal: agent.goal.text(scope)?,
        context: agent.context.as_ref().map(|context| context.text(scope)).transpose()?.unwrap_or_default(),
        toolsets: agent.toolsets.clone(),
        model: agent.model.clone(),
        max_turns: agent.max_turns,
        ..Assignment::default()
    })
}

impl Engine<'_> {
    pub(super) fn relayed(&self, task: &Task<'_>, key: String) -> Result<Relayed, String> {
        let Task { step, scope, item_origin, .. } = task;
        let work = work(&step.action, scope)?.ok_or_else(|| "a value makes no call".to_owned())?;
        let named = match (&step.action, &work) {
            (Action::Tool(tool), Work::Tool(call)) if self.run.by_owner => {
                self.workflow.named(tool, &call.arguments, *item_origin)
            }
            _ => Vec::new(),
        };
        let clean = if self.notes().read_outside { Origin::Inputs } else { Origin::Files };
        let fixed = self.run.by_owner && self.workflow.is_fixed(step, *item_origin, clean);
        Ok(Relayed { key, work, fixed, named, timeout: step.timeout })
    }

    pub(super) async fn perform(&self, task: &Task<'_>, relayed: Relayed) -> Result<Value, Failure> {
        let tool = if let Work::Tool(call) = &relayed.work { call.tool.as_str() } else { "" };
        match (&task.step.action, tool) {
            (Action::Model(model), _) => self.consult(model, relayed).await,
            (_, "read_file") => self.read_whole(relayed).await,
            (_, "search_files") => self.search_all(relayed).await,
            (Action::Workflow { name, .. }, _) => {
                let mut result = self.relay(relayed).await.map_err(as_within)?;
                if result["truncated"] == true {
                    return Err(format!("the output of `{name}` is too large; have it write a file").into());
                }
                let failed = result["failed"].as_array().into_iter().flatten().filter_map(Value::as_str);
                failed.for_each(|line| self.pass_over(format!("in `{name}`, {line}")));
                Ok(result.get_mut("output").map(Value::take).unwrap_or_default())
            }
            _ if tool.starts_with(TOOL_PREFIX) => self.relay(relayed).await.map_err(as_within),
            _ => self.relay(relayed).await,
        }
    }
}

/// To the gate another workflow has merely failed, even if a step of it was refused.
fn as_within(failure: Failure) -> Failure {
    let within = FINAL.into_iter().find(|status| failure.content["status"] == status.name());
    Failure { status: within.unwrap_or(failure.status), ..failure }
}
