//! One step, as it is written.

use std::num::NonZeroU32;
use std::time::Duration;

use jsonschema::Validator;
use serde_json::Value;
use talaria_protocol::{ModelChoice, text};

use super::yaml::{Kind, Node, Reader, Reference};
use super::{MAX_CONCURRENCY, Origin, is_identifier};
use crate::session::TOOL_PREFIX;
use crate::template::{Command, GIVEN, Template, check_code, is_function, tags};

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
const KEYWORDS: [&str; 13] =
    ["and", "else", "false", "if", "in", "is", "loop", "none", "not", "or", "self", "super", "true"];
const MAX_RETRIES: usize = 10;
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 86_400);

pub(crate) struct Step {
    pub id: String,
    pub line: usize,
    pub action: Action,
    pub condition: Option<Template>,
    pub foreach: Option<Template>,
    /// For its items.
    pub concurrency: usize,
    pub timeout: Option<Duration>,
    pub retries: usize,
    pub on_error: OnError,
    /// The steps that it, or its fallback, waits for.
    pub after: Vec<usize>,
    /// Whether it runs only in the place of a step that failed.
    pub is_fallback: bool,
    /// What may have shaped its value.
    pub origin: Origin,
    /// Whether a step that can bring outside text comes before it.
    pub follows_outside: bool,
    /// For showing it.
    pub written: Value,
}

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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnError {
    Fail,
    Continue,
    Agent,
    Step(usize),
}

/// The names that a step uses, until all steps are known.
pub(super) struct Links {
    pub in_foreach: Vec<Reference>,
    pub elsewhere: Vec<Reference>,
    pub needs: Vec<Reference>,
    pub fallback: Option<Reference>,
}

impl Step {
    pub(super) fn read(node: &Node, limit: usize, reader: &mut Reader<'_>) -> (Self, Links) {
        let foreach = node.get("foreach").map(|list| reader.expression(list, "foreach"));
        let in_foreach = std::mem::take(&mut reader.references);
        let (on_error, fallback) = match node.get("on_error").and_then(|it| name(it, "`on_error`", reader)) {
            None => (OnError::Fail, None),
            Some(named) => match named.path.to_lowercase().as_str() {
                "fail" => (OnError::Fail, None),
                "continue" => (OnError::Continue, None),
                "agent" => (OnError::Agent, None),
                _ => (OnError::Fail, Some(named)),
            },
        };
        let concurrency = node.get("concurrency").and_then(|own| {
            let count = reader.count(own, "concurrency", 1..=MAX_CONCURRENCY)?;
            if foreach.is_none() {
                reader.report(own.line, "a step's `concurrency` goes with `foreach`");
            } else if count > limit {
                reader
                    .report(own.line, format!("the workflow's `concurrency` is {limit}; raise that as well"));
            }
            Some(count)
        });
        let step = Self {
            id: id(node, reader),
            line: node.line,
            action: action(node, reader),
            condition: node.get("if").map(|test| reader.expression(test, "if")),
            foreach,
            concurrency: concurrency.unwrap_or(limit),
            timeout: node.get("timeout").and_then(|it| duration(it, reader)),
            retries: node
                .get("retries")
                .and_then(|it| reader.count(it, "retries", 0..=MAX_RETRIES))
                .unwrap_or(0),
            on_error,
            after: Vec::new(),
            is_fallback: false,
            origin: Origin::Results,
            follows_outside: true,
            written: node.json(),
        };
        let needs = node.get("needs").map(Node::each).unwrap_or_default();
        let needs = needs.iter().filter_map(|it| name(it, "each of `needs`", reader)).collect();
        (step, Links { in_foreach, elsewhere: std::mem::take(&mut reader.references), needs, fallback })
    }

    pub fn approves(&self) -> bool {
        matches!(self.action, Action::Approve(_))
    }

    /// The saved workflows that it may run.
    pub fn workflows(&self) -> impl Iterator<Item = &str> {
        let (own, tools) = match &self.action {
            Action::Workflow { name, .. } => (Some(name.as_str()), &[][..]),
            Action::Tool(tool) => (None, &tool.allowed[..]),
            _ => (None, &[][..]),
        };
        own.into_iter().chain(tools.iter().filter_map(|(name, _)| name.strip_prefix(TOOL_PREFIX)))
    }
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

fn name(node: &Node, what: &str, reader: &mut Reader<'_>) -> Option<Reference> {
    Some(Reference { path: reader.text(node, what)?.trim().to_owned(), line: node.line })
}

fn id(step: &Node, reader: &mut Reader<'_>) -> String {
    let Some(node) = step.get("id") else {
        reader.report(step.line, "each step needs an `id`");
        return String::new();
    };
    let Some(id) = reader.text(node, "`id`") else { return String::new() };
    if !is_identifier(id) {
        let cause = "is no id; an expression must spell it, so use ASCII letters, digits and `_`";
        reader.report(node.line, format!("`{}` {cause}", text::preview(id, 70)));
    } else if GIVEN.contains(&id) || KEYWORDS.contains(&&*id.to_lowercase()) || is_function(id) {
        reader.report(node.line, format!("`{id}` already means something in expressions; choose another id"));
    }
    id.to_owned()
}

fn duration(node: &Node, reader: &mut Reader<'_>) -> Option<Duration> {
    let seconds = node.json().as_f64().or_else(|| {
        let written = node.as_str()?.trim();
        written.parse().ok().or_else(|| Some(written.parse::<jiff::SignedDuration>().ok()?.as_secs_f64()))
    });
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = duration.filter(|it| !it.is_zero() && *it <= MAX_TIMEOUT);
    if duration.is_none() {
        reader.report(node.line, "`timeout` is seconds, or such as `90s`, `5m` or `2h`, up to 30 days");
    }
    duration
}

fn action(step: &Node, reader: &mut Reader<'_>) -> Action {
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
    let names = names.iter().filter_map(|it| name(it, "a tool's name", reader));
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
        let named = name(node.get(key)?, &format!("`{key}`"), reader)?;
        if tags::has_tags(&named.path) {
            reader.report(named.line, format!("`{key}` cannot be computed"));
        }
        Some(named.path)
    };
    ModelChoice { provider: literal("provider"), model: literal("model"), local_only: false }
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
