//! What a step does, as it is written: one of its kinds, with that kind's keys.

use std::num::NonZeroU32;

use jsonschema::Validator;
use serde_json::Value;
use talaria_protocol::ModelChoice;

use super::yaml::{Kind, Node, Reader};
use crate::template::{Command, Template, check_code, tags};

/// Each kind of step, with the keys that only some kinds have.
const KINDS: [(&str, &[&str]); 6] = [
    ("tool", &["args", "allow", "timeout", "retries"]),
    ("model", &["timeout", "retries"]),
    ("agent", &["timeout", "retries"]),
    // A second try would redo the steps that had finished.
    ("workflow", &["inputs", "timeout"]),
    ("approve", &[]),
    ("value", &[]),
];
const COMMON_KEYS: [&str; 6] = ["id", "if", "foreach", "concurrency", "needs", "on_error"];

pub(crate) enum Action {
    Tool(Box<ToolUse>),
    Model(Box<Consult>),
    Agent(Box<Delegate>),
    Workflow { name: String, line: usize, inputs: Template },
    Approve(Template),
    Value(Template),
}

pub(crate) struct ToolUse {
    pub name: Template,
    /// What the name may be, each with its line.
    pub allowed: Vec<(String, usize)>,
    pub arguments: Vec<(String, usize, Template)>,
    /// The argument `command`, for when the tool is `terminal`.
    pub command: Option<Command>,
}

pub(crate) struct Consult {
    pub prompt: Template,
    pub system: Option<Template>,
    pub schema: Option<(Value, Validator)>,
    pub model: ModelChoice,
}

pub(crate) struct Delegate {
    pub goal: Template,
    pub context: Option<Template>,
    pub toolsets: Option<Vec<String>>,
    pub max_turns: Option<NonZeroU32>,
    pub model: ModelChoice,
}

impl Action {
    /// The steps and given names that shape what it does.
    pub fn names(&self) -> Vec<&str> {
        let templates: Vec<&Template> = match self {
            Action::Tool(tool) => tool.arguments.iter().map(|(.., it)| it).chain([&tool.name]).collect(),
            Action::Model(model) => model.system.iter().chain([&model.prompt]).collect(),
            Action::Agent(agent) => agent.context.iter().chain([&agent.goal]).collect(),
            Action::Workflow { inputs: only, .. } | Action::Approve(only) | Action::Value(only) => vec![only],
        };
        templates.into_iter().flat_map(Template::names).collect()
    }
}

pub(super) fn read(step: &Node, reader: &mut Reader<'_>) -> Action {
    let found: Vec<_> = KINDS.iter().filter_map(|(kind, own)| Some((*kind, *own, step.get(kind)?))).collect();
    let [(kind, own, node)] = found[..] else {
        let all = KINDS.iter().flat_map(|(kind, own)| own.iter().chain([kind])).chain(&COMMON_KEYS);
        reader.only_keys(
            step,
            "a step",
            &Vec::from_iter(std::collections::BTreeSet::from_iter(all.copied())),
        );
        reader.report(step.line, "a step has exactly one of tool, model, agent, workflow, approve and value");
        return Action::Value(Template::Literal(().into()));
    };
    reader.only_keys(step, &format!("a step with `{kind}`"), &[&COMMON_KEYS[..], &[kind], own].concat());
    match kind {
        "tool" => Action::Tool(tool(step, node, reader).into()),
        "model" => Action::Model(model(node, reader).into()),
        "agent" => Action::Agent(agent(node, reader).into()),
        "workflow" => {
            let name = reader.text(node, "`workflow`").unwrap_or_default().to_owned();
            if tags::has_tags(&name) {
                reader
                    .report(node.line, "a workflow's name cannot be computed; use a step with `if` for each");
            }
            let given = step.get("inputs").map(|it| reader.fields(it, "`inputs`")).unwrap_or_default();
            let inputs = given.iter().map(|(key, _, it)| (key.clone(), reader.template(it))).collect();
            Action::Workflow { name, line: node.line, inputs: Template::Map(inputs) }
        }
        "approve" => {
            reader.text(node, "`approve`, the question to ask,");
            Action::Approve(reader.template(node))
        }
        _ => Action::Value(reader.value(node)),
    }
}

fn tool(step: &Node, node: &Node, reader: &mut Reader<'_>) -> ToolUse {
    let is_computed = node.as_str().is_some_and(tags::has_tags);
    let names = match (is_computed, step.get("allow")) {
        (true, Some(allow)) if !allow.each().is_empty() => allow.each(),
        (true, _) => {
            reader.report(node.line, "a computed tool name needs `allow`, the list of what it may be");
            &[]
        }
        (false, allow) => {
            allow.into_iter().for_each(|it| reader.report(it.line, "`allow` goes with a computed tool name"));
            std::slice::from_ref(node)
        }
    };
    let names = names.iter().filter_map(|it| reader.name(it, "a tool's name"));
    let mut allowed: Vec<(String, usize)> = names.map(|it| (it.path, it.line)).collect();
    // Through these, a value could choose the tool or write the steps.
    allowed.retain(|(name, line)| {
        let cure = match name.as_str() {
            crate::TOOL => "write `workflow: NAME`",
            "tool_call" => "name the tool itself",
            _ => return true,
        };
        reader.report(*line, format!("a step cannot call `{name}`; {cure}"));
        false
    });
    let (given, mut command) = (step.get("args").map(|it| reader.fields(it, "`args`")), None);
    let mut arguments = Vec::new();
    for (key, line, value) in given.unwrap_or_default() {
        let (problems, template) = (reader.problems.len(), reader.template(value));
        let is_for = |tool: &str| allowed.iter().any(|(name, _)| name == tool);
        let checked = match (key.as_str(), value.as_str()) {
            _ if template.names().is_empty() && !matches!(template, Template::Formula(_)) => Ok(()),
            _ if reader.problems.len() > problems => Ok(()),
            ("command", Some(source)) if is_for("terminal") => {
                Command::compile(source).map(|it| command = Some(it))
            }
            ("command", None) if is_for("terminal") => Err("`command` must be text".to_owned()),
            ("code", source) if is_for("execute_code") => check_code(source.unwrap_or("{{ }}")),
            _ => Ok(()),
        };
        checked.unwrap_or_else(|cause| reader.report(value.line, cause));
        arguments.push((key.clone(), *line, template));
    }
    ToolUse { name: reader.template(node), allowed, arguments, command }
}

/// The text that a `model` or `agent` is given, which may stand in the place of all its keys.
fn main_text(node: &Node, what: &str, keys: &[&str], reader: &mut Reader<'_>) -> Template {
    if matches!(node.kind, Kind::Map(_)) {
        reader.only_keys(node, what, keys);
    }
    match node.get(keys[0]).unwrap_or(node) {
        text if text.as_str().is_some() => reader.template(text),
        other => {
            reader.report(other.line, format!("{what} needs a `{}`, which is text", keys[0]));
            Template::Literal(().into())
        }
    }
}

fn choice(node: &Node, reader: &mut Reader<'_>) -> ModelChoice {
    let mut literal = |key: &str| {
        let named = reader.name(node.get(key)?, &format!("`{key}`"))?;
        if tags::has_tags(&named.path) {
            reader.report(named.line, format!("`{key}` cannot be computed"));
        }
        Some(named.path)
    };
    ModelChoice { provider: literal("provider"), model: literal("model"), ..Default::default() }
}

fn model(node: &Node, reader: &mut Reader<'_>) -> Consult {
    let prompt = main_text(node, "`model`", &["prompt", "system", "schema", "model", "provider"], reader);
    let schema = node.get("schema").and_then(|written| {
        let schema = written.json();
        let validator = match schema["type"] == "object" {
            true => jsonschema::validator_for(&schema).map_err(|it| format!("this is no JSON Schema: {it}")),
            false => Err("a `schema` needs `type: object`; put a list under a property".to_owned()),
        };
        validator.map(|it| (schema, it)).map_err(|cause| reader.report(written.line, cause)).ok()
    });
    let system = node.get("system").map(|it| reader.template(it));
    Consult { prompt, system, schema, model: choice(node, reader) }
}

fn agent(node: &Node, reader: &mut Reader<'_>) -> Delegate {
    let keys = ["goal", "context", "toolsets", "max_turns", "model", "provider"];
    let toolsets = node.get("toolsets").map(|list| {
        list.each().iter().filter_map(|it| Some(reader.text(it, "a toolset")?.to_owned())).collect()
    });
    let turns = node.get("max_turns").and_then(|it| reader.count(it, "max_turns", 1..=1000));
    Delegate {
        goal: main_text(node, "`agent`", &keys, reader),
        context: node.get("context").map(|it| reader.template(it)),
        toolsets,
        max_turns: turns.and_then(|turns| NonZeroU32::new(turns as u32)),
        model: choice(node, reader),
    }
}
