//! `delegate_task`, which relays one assignment for each task.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Assignment, Done, Effect, Output, Relayed, Tool, ToolCx, ToolError, ToolSchema, ToolSpec,
    ToolStatus, Work, parse_arguments, text,
};

pub(super) const TOOLSET: &str = "delegation";
const MAX_TASKS: usize = 20;

/// Hand work to subagents, which run in parallel, each with a fresh context, and return only a summary.
/// A subagent knows nothing of this conversation: put all that it needs in goal and context.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// What one subagent is to do. For several, use tasks.
    goal: Option<String>,
    /// Paths, facts and limits that it needs. With tasks, every one gets it.
    context: Option<String>,
    tasks: Option<Vec<Task>>,
    /// Only these of your toolsets, such as file, terminal or web.
    toolsets: Option<Vec<String>>,
    /// An orchestrator may delegate in its turn, if the config allows.
    role: Option<Role>,
    /// Return at once; each report comes later as a message.
    background: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Task {
    goal: String,
    context: Option<String>,
    toolsets: Option<Vec<String>>,
    role: Option<Role>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    Leaf,
    Orchestrator,
}

pub fn delegate_tool() -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>("delegate_task");
    Arc::new(Delegate(ToolSpec { schema, toolset: TOOLSET.to_owned(), core: false }))
}

struct Delegate(ToolSpec);

impl Tool for Delegate {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { goal, context, tasks, toolsets, role, background } = parse_arguments(arguments)?;
        let (tasks, shared) = match tasks.filter(|tasks| !tasks.is_empty()) {
            // Beside tasks, a goal is what they are all for.
            Some(tasks) => (tasks, [goal, context]),
            None => (vec![Task { goal: goal.unwrap_or_default(), ..Task::default() }], [None, context]),
        };
        if tasks.iter().any(|task| task.goal.trim().is_empty()) {
            return Err(ToolError::new("give a `goal`, or `tasks` that each have one"));
        }
        if tasks.len() > MAX_TASKS {
            return Err(ToolError::new(format!("give at most {MAX_TASKS} tasks in one call")));
        }
        let assignment = |task: Task| Assignment {
            goal: task.goal,
            context: shared.iter().chain([&task.context]).flatten().cloned().collect::<Vec<_>>().join("\n"),
            toolsets: [task.toolsets, toolsets.clone()].into_iter().flatten().find(|names| !names.is_empty()),
            background: background == Some(true),
            may_delegate: task.role.or(role) == Some(Role::Orchestrator),
            ..Assignment::default()
        };
        Ok(Box::new(Delegation(tasks.into_iter().map(assignment).collect())))
    }
}

struct Delegation(Vec<Assignment>);

#[async_trait]
impl Action for Delegation {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Delegate]
    }

    fn summary(&self) -> String {
        match &self.0[..] {
            [only] => text::preview(&only.goal, 200),
            all => format!("{} tasks", all.len()),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        Some(super::NO_TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        // All were written before any had read a thing, so what one reads does not count against another.
        let relayed = |(index, assignment): (usize, &Assignment)| {
            cx.relay.call(Relayed {
                fixed: true,
                ..Relayed::new(index.to_string(), Work::Agent(assignment.clone()))
            })
        };
        let done = join_all(self.0.iter().enumerate().map(relayed)).await;
        let share = cx.output_limit / (done.len() + 1);
        let failures = done.iter().filter(|done| done.status != ToolStatus::Ok).count();
        let detail = match failures {
            0 => String::new(),
            _ => format!("{failures} of {} did not finish", done.len()),
        };
        let failed = failures == done.len();
        let results: Vec<_> =
            done.into_iter().enumerate().map(|(index, done)| result(index, done, share)).collect();
        Ok(Output { content: json!({ "results": results }), failed, detail, ..Output::default() })
    }
}

fn result(index: usize, Done { status, content, .. }: Done, share: usize) -> Value {
    let status = match status {
        ToolStatus::Ok if content["background"] == true => "running",
        ToolStatus::Ok => "completed",
        other => other.name(),
    };
    let mut result = json!({ "task_index": index, "status": status });
    for (name, value) in content.as_object().into_iter().flatten() {
        result[name] = if name == "summary" { shortened(&content, share).into() } else { value.clone() };
    }
    result
}

/// The summary in a subagent's result, within about `max_bytes`.
pub(super) fn shortened(content: &Value, max_bytes: usize) -> String {
    let summary = content["summary"].as_str().unwrap_or_default();
    match text::head(summary, max_bytes) {
        whole if whole.len() == summary.len() => whole.to_owned(),
        start => format!("{start}\n[Cut here. The rest is in the subagent's session.]"),
    }
}
