//! A job whose action is a workflow: the inputs that it is given, and those that a run brings.

use serde_json::{Map, Value};

use crate::{Job, Jobs};

/// The inputs that a run fills in, if the workflow has them.
pub(crate) const FILE: &str = "file";
pub(crate) const PAYLOAD: &str = "payload";
pub(crate) const SCRIPT: &str = "script";
pub(crate) const CONTEXT: &str = "context";
/// The tool that runs a workflow. A job that names one has it, whatever its toolsets.
pub(crate) const TOOL: &str = "workflow";

impl Job {
    /// The workflow and the job's own inputs, as they would be typed.
    pub(crate) fn invocation(&self) -> Option<String> {
        let pair = |(name, value): (&String, &Value)| format!(" {name}={value}");
        Some(format!("{}{}", self.workflow.as_ref()?, self.inputs.iter().map(pair).collect::<String>()))
    }

    fn fills(&self, input: &str) -> bool {
        match input {
            FILE => self.watch.is_some(),
            PAYLOAD => self.webhook.is_some() || !self.after.is_empty(),
            SCRIPT => self.script.is_some(),
            CONTEXT => !self.context_from.is_empty(),
            _ => false,
        }
    }
}

impl Jobs {
    /// Whether the job's workflow exists, and will have the inputs that it needs.
    pub(crate) fn check_workflow(&self, job: &Job) -> Result<(), String> {
        let Some(name) = &job.workflow else { return Ok(()) };
        let declared = self.site.workflow_inputs(name)?;
        if let Some(stray) = job.inputs.keys().find(|given| declared.iter().all(|(own, _)| own != *given)) {
            return Err(format!(
                "the workflow `{name}` has no input `{stray}`; `talaria workflow show {name}` lists them"
            ));
        }
        let mut open = declared.iter().filter(|(input, needed)| *needed && !job.inputs.contains_key(input));
        match open.clone().find(|(input, _)| !job.fills(input)) {
            Some((input, _)) => Err(format!(
                "the workflow `{name}` needs the input `{input}`; give it a value. A run itself fills only \
                 `{FILE}` (if it watches), `{PAYLOAD}` (from a webhook or the job before), `{SCRIPT}` and `{CONTEXT}`"
            )),
            None if open.next().is_some() => Ok(()),
            None => self.site.workflow_call(name, job.inputs.clone()).map(drop),
        }
    }
}

/// `new` laid over `old`. Empty text takes an input away.
pub(crate) fn merged(old: &Map<String, Value>, new: &Map<String, Value>) -> Map<String, Value> {
    let mut inputs = old.clone();
    inputs.extend(new.clone());
    inputs.retain(|_, value| !value.is_null() && *value != "");
    inputs
}
