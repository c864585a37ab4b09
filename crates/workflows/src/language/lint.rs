//! Checks a workflow against the tools and the other workflows that there are.

use std::collections::HashSet;

use serde_json::Value;
use talaria_protocol::ToolSpec;

use super::{Action, Problem, Step, ToolUse, Workflow, cure};
use crate::Library;
use crate::library::same_name;
use crate::template::{Template, tags};

pub struct Known<'a> {
    pub tools: &'a [ToolSpec],
    /// Whether a server or plugin that has yet to start may have this tool.
    pub may_have: &'a dyn Fn(&str) -> bool,
    pub library: &'a Library,
}

impl Workflow {
    pub(crate) fn lint(&self, known: &Known<'_>, matters: impl Fn(&Step) -> bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        for step in &self.steps {
            match &step.action {
                Action::Tool(tool) if matters(step) => problems.extend(lint_tool(tool, known)),
                Action::Workflow { name, line, inputs } if matters(step) && !tags::has_tags(name) => {
                    let cause = self.lint_workflow(name, inputs, known.library).err();
                    problems.extend(cause.map(|cause| Problem::new(*line, cause)));
                }
                _ => {}
            }
        }
        problems
    }

    fn lint_workflow(&self, name: &str, given: &Template, library: &Library) -> Result<(), String> {
        let (mut open, mut seen) = (vec![name.to_owned()], HashSet::new());
        while let Some(next) = open.pop() {
            if same_name(&next, &self.name) {
                return Err(format!("`{name}` leads back to this workflow, which makes a cycle"));
            }
            if let Some(Ok(other)) = seen.insert(next.clone()).then(|| library.find(&next)?.valid()) {
                open.extend(other.steps.iter().filter_map(|step| match &step.action {
                    Action::Workflow { name, .. } => Some(name.clone()),
                    _ => None,
                }));
            }
        }
        let (other, Template::Map(given)) = (library.find(name)?.valid()?, given) else { return Ok(()) };
        if let Some((key, _)) = given.iter().find(|(key, _)| other.input_names().all(|own| own != key)) {
            return Err(format!("`{name}` has no input `{key}`; {}", cure(key, other.input_names())));
        }
        match other
            .inputs
            .iter()
            .find(|it| it.default.is_none() && given.iter().all(|(key, _)| *key != it.name))
        {
            Some(input) => Err(format!("`{name}` needs the input `{}`", input.name)),
            None => Ok(()),
        }
    }
}

fn lint_tool(tool: &ToolUse, known: &Known<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, line) in &tool.allowed {
        let Some(spec) = known.tools.iter().find(|spec| spec.schema.name == *name) else {
            if !(known.may_have)(name) {
                let cure = cure(name, known.tools.iter().map(|spec| spec.schema.name.as_str()));
                problems.push(Problem::new(*line, format!("there is no tool `{name}` here; {cure}")));
            }
            continue;
        };
        let schema = &spec.schema.parameters;
        let Some(own) = schema["properties"].as_object().filter(|own| !own.is_empty()) else { continue };
        // As `url` does for `urls`.
        let means = |key: &str, parameter: &str| key == parameter || parameter.strip_suffix('s') == Some(key);
        let is_open = schema.get("additionalProperties").is_some_and(|more| *more != Value::Bool(false));
        for (key, line, _) in tool.arguments.iter().filter(|_| !is_open) {
            if !own.keys().any(|parameter| means(key, parameter)) {
                let cure = cure(key, own.keys().map(String::as_str));
                problems.push(Problem::new(*line, format!("`{name}` has no argument `{key}`; {cure}")));
            }
        }
        for required in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !tool.arguments.iter().any(|(key, ..)| means(key, required)) {
                problems.push(Problem::new(*line, format!("`{name}` needs the argument `{required}`")));
            }
        }
    }
    problems
}
