//! The `workflow` tool: runs a saved workflow or a one-off plan, or lists what there is.
//!
//! Invariant: preparing a call looks at no file, and running it keeps the text first. So a run that is
//! resumed is the same run, whatever has become of the file.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Trust, parse_arguments, text,
};

use super::{GUIDE, TOOL, TOOLSET, Workflows};
use crate::engine::{Stopped, conduct};
use crate::language::{self, OnError, Step};
use crate::{Finished, Known, Problem, Run, Saved, Workflow};

/// Steps have timeouts of their own, and an approval may take days.
const TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
const ABOUT: &str = "Run a saved workflow by `name`, or your own one-off `plan`; with neither, list the saved \
                     ones. A plan suits many calls that need no judgement between them, such as the same work \
                     for each item of a list. Only its output is returned.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: Option<String>,
    plan: Option<Value>,
    inputs: Option<Map<String, Value>>,
}

pub(super) struct WorkflowTool {
    spec: ToolSpec,
    workflows: Workflows,
}

impl WorkflowTool {
    pub fn new(workflows: Workflows) -> Self {
        let parameters = json!({ "type": "object", "properties": {
            "name": { "type": "string" },
            "plan": { "type": "string", "description": GUIDE.trim_end() },
            "inputs": { "type": "object", "properties": {}, "additionalProperties": true },
        } });
        let schema = ToolSchema {
            name: TOOL.to_owned(),
            description: ABOUT.to_owned(),
            parameters: parameters.into(),
        };
        Self { spec: ToolSpec { schema, toolset: TOOLSET.to_owned(), core: false }, workflows }
    }
}

impl Tool for WorkflowTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { name, plan, inputs } = parse_arguments(arguments)?;
        let subject = match (name.filter(|name| !name.is_empty()), plan.filter(|plan| *plan != "")) {
            (None, None) => return Ok(Box::new(Listing(self.workflows.clone()))),
            (_, Some(Value::String(text))) => Subject::Plan(text),
            (_, Some(object)) => Subject::Plan(format!("{object:#}")),
            (Some(name), None) => Subject::Saved(name),
        };
        Ok(Box::new(Running {
            workflows: self.workflows.clone(),
            subject,
            inputs: inputs.unwrap_or_default(),
        }))
    }
}

pub(super) enum Subject {
    Saved(String),
    Plan(String),
}

pub(super) struct Running {
    pub workflows: Workflows,
    pub subject: Subject,
    pub inputs: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    text: String,
    by_owner: bool,
}

#[async_trait]
impl Action for Running {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Conduct]
    }

    fn summary(&self) -> String {
        let name = if let Subject::Saved(name) = &self.subject { name } else { "a plan" };
        let shown = |(key, value): (&String, &Value)| match value {
            Value::String(text) => format!(" {key}={text}"),
            other => format!(" {key}={other}"),
        };
        text::preview(&format!("{name}{}", self.inputs.iter().map(shown).collect::<String>()), 200)
    }

    fn timeout(&self) -> Option<Duration> {
        Some(TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (workflow, by_owner) = match &self.subject {
            Subject::Saved(name) => self.saved(name, cx).await,
            Subject::Plan(text) => self.plan(text, cx).await,
        }
        .map_err(ToolError::new)?;
        let (relay, progress) = (Arc::clone(&cx.relay), Arc::clone(&cx.progress));
        let library = Arc::clone(&self.workflows.library);
        let asks = Box::new(move |name: &str| library.asks(name));
        let run = Run { relay, progress, zone: (self.workflows.zone)(), by_owner, asks };
        match cx.stop.run_until_cancelled(conduct(&workflow, self.inputs.clone(), &run)).await {
            Some(Ok(finished)) => Ok(report(finished, cx)),
            Some(Err(Stopped { status, message })) => {
                let detail = text::head(&message, cx.output_limit / 2).to_owned();
                let content = json!({ "error": detail, "status": status.name() });
                Ok(Output { content, detail, failed: true, ..Output::default() })
            }
            None => Ok(Output::default()),
        }
    }
}

impl Running {
    async fn saved(&self, name: &str, cx: &ToolCx) -> Result<(Arc<Workflow>, bool), String> {
        let found = self.workflows.library.find(name).and_then(|saved| {
            let workflow = saved.valid()?;
            // A step that may be skipped or may fail is no reason not to start.
            let is_certain = |step: &Step| {
                step.condition.is_none()
                    && step.on_error == OnError::Fail
                    && step.written.get("allow").is_none()
            };
            match self.with_known(cx, |known| workflow.lint(known, is_certain)) {
                problems if problems.is_empty() => Ok((saved, workflow)),
                problems => Err(saved.refusal(&problems)),
            }
        });
        let now = found.as_ref().ok().map(|(it, _)| Kept { text: it.text.clone(), by_owner: it.by_owner });
        let kept = serde_json::from_value::<Kept>(cx.relay.keep(".workflow", json!(now)).await);
        match (kept, found) {
            (Ok(kept), Ok((saved, workflow))) if saved.text == kept.text => Ok((workflow, kept.by_owner)),
            (Ok(Kept { text, by_owner }), _) => {
                let workflow = Workflow::parse(&text).map_err(|problems| refusal(&text, &problems))?;
                Ok((Arc::new(workflow), by_owner))
            }
            (Err(_), found) => found.map(|(saved, workflow)| (workflow, saved.by_owner)),
        }
    }

    async fn plan(&self, text: &str, cx: &ToolCx) -> Result<(Arc<Workflow>, bool), String> {
        let (workflow, mut problems) = Workflow::read(text);
        problems.extend(self.with_known(cx, |known| workflow.lint(known, |_| true)));
        // A plan can do only what its writer could.
        let delegates =
            |it: &&Step| it.on_error == OnError::Agent || matches!(it.action, language::Action::Agent(_));
        if let Some(step) =
            workflow.steps.iter().find(delegates).filter(|_| !cx.relay.may_have("delegate_task"))
        {
            problems.push(Problem::new(step.line, "this session cannot start an agent"));
        }
        if !problems.is_empty() {
            problems.sort();
            return Err(refusal(text, &problems));
        }
        let is_clean = !cx.asker.after_outside_text && cx.asker.audience.trust == Trust::Owner;
        Ok((Arc::new(workflow), cx.relay.keep(".clean", is_clean.into()).await == true))
    }

    fn with_known<T>(&self, cx: &ToolCx, look: impl FnOnce(&Known<'_>) -> T) -> T {
        let may_have = |tool: &str| cx.relay.may_have(tool);
        look(&Known { tools: &cx.relay.tools(), may_have: &may_have, library: &self.workflows.library })
    }
}

/// Quotes each line, since whoever wrote the plan cannot count them.
fn refusal(plan: &str, problems: &[Problem]) -> String {
    let one = |Problem { line, message }: &Problem| {
        let written = plan.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        format!("\nline {line} ({}): {message}", text::preview(written.trim(), 60))
    };
    format!(
        "nothing was run, as the plan has problems:{}",
        problems.iter().take(12).map(one).collect::<String>()
    )
}

fn report(Finished { output, mut failed }: Finished, cx: &ToolCx) -> Output {
    let whole = output.as_str().map_or_else(|| format!("{output:#}"), str::to_owned);
    let detail = if failed.is_empty() { text::preview(&whole, 300) } else { failed.join("\n") };
    let mut room = cx.output_limit / 3;
    failed.retain(|line| room.checked_sub(line.len()).map(|rest| room = rest).is_some());
    let mut content = json!({ "output": output });
    if !failed.is_empty() {
        content["failed"] = failed.into();
    }
    if content.to_string().len() > cx.output_limit {
        let path = cx.spill_dir.join(format!("workflow-{}.txt", jiff::Timestamp::now().as_nanosecond()));
        let rest = match std::fs::create_dir_all(&cx.spill_dir).and_then(|()| std::fs::write(&path, &whole)) {
            Ok(()) => format!("all {} are in {}", text::size(whole.len() as u64), path.display()),
            Err(error) => format!("the rest could not be saved: {error}"),
        };
        content["output"] = format!("{}\n… cut here; {rest}", text::head(&whole, cx.output_limit / 3)).into();
        content["truncated"] = true.into();
    }
    Output { content, detail, ..Output::default() }
}

struct Listing(Workflows);

#[async_trait]
impl Action for Listing {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        "list".to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let row = |saved: &Arc<Saved>| match &saved.workflow {
            Ok(it) => {
                json!({ "name": it.name, "about": text::preview(&it.description, 200), "inputs": it.usage() })
            }
            Err(problems) => {
                json!({ "name": saved.name, "broken": problems.first().map(Problem::to_string) })
            }
        };
        let (all, mut room) = (self.0.library.list(), cx.output_limit.saturating_sub(100));
        let fits =
            |row: &Value| room.checked_sub(row.to_string().len() + 1).map(|rest| room = rest).is_some();
        let content = json!({ "workflows": Value::from_iter(all.iter().map(row).take_while(fits)), "total": all.len() });
        Ok(Output { content, detail: format!("{} saved", all.len()), ..Output::default() })
    }
}
