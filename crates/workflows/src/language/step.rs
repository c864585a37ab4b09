//! One step, as it is written: its id, and when and how often it runs.

use std::time::Duration;

use serde_json::Value;
use talaria_protocol::text;

use super::yaml::{Node, Reader, Reference};
use super::{Action, MAX_CONCURRENCY, Origin, action, is_identifier};
use crate::session::TOOL_PREFIX;
use crate::template::{GIVEN, Template, is_function};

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
        let (on_error, fallback) = match node.get("on_error").and_then(|it| reader.name(it, "`on_error`")) {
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
            action: action::read(node, reader),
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
        let needs = needs.iter().filter_map(|it| reader.name(it, "each of `needs`")).collect();
        (step, Links { in_foreach, elsewhere: std::mem::take(&mut reader.references), needs, fallback })
    }

    pub fn uses_model(&self) -> bool {
        matches!(self.action, Action::Model(_) | Action::Agent(_))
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
