//! A workflow's text, checked once into a form that can be run.

mod action;
mod graph;
mod inputs;
mod lint;
mod origins;
mod show;
mod step;
mod yaml;

use std::collections::HashMap;
use std::fmt;

use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use crate::template::{Template, bad_pattern};
pub(crate) use action::{Action, Consult, Delegate, ToolUse};
pub(crate) use graph::Frontier;
pub use inputs::Input;
pub use lint::Known;
pub(crate) use origins::Origin;
pub use show::Outlined;
pub(crate) use step::{OnError, Step};
pub(crate) use yaml::{MAX_BYTES, cure};
use yaml::{Node, Reader};

const KEYS: [&str; 7] = ["name", "description", "inputs", "match", "concurrency", "steps", "output"];
const DEFAULT_CONCURRENCY: usize = 4;
const MAX_CONCURRENCY: usize = 256;
const MAX_NAME: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

impl Problem {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.message)
    }
}

#[derive(Default)]
pub struct Workflow {
    /// Empty if the text gives none.
    pub name: String,
    pub description: String,
    pub inputs: Vec<Input>,
    pub(crate) text: String,
    patterns: Vec<Regex>,
    pub(crate) concurrency: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) places: HashMap<String, usize>,
    /// Every step after those that it waits for, and otherwise as written.
    pub(crate) order: Vec<usize>,
    pub(crate) output: Option<Template>,
}

impl fmt::Debug for Workflow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Workflow {
    /// Finds every problem that the text alone can show.
    pub fn parse(text: &str) -> Result<Self, Vec<Problem>> {
        let (workflow, problems) = Self::read(text);
        if problems.is_empty() { Ok(workflow) } else { Err(problems) }
    }

    /// The same, and also unknown tools, arguments and workflows.
    pub fn check(text: &str, known: &Known<'_>) -> Vec<Problem> {
        let (workflow, mut problems) = Self::read(text);
        problems.extend(workflow.lint(known, |_| true));
        problems.sort();
        problems
    }

    /// As much as can be made of the text. It may be run only if there are no problems.
    pub(crate) fn read(text: &str) -> (Self, Vec<Problem>) {
        let text = text.trim_start_matches('\u{feff}');
        let mut workflow =
            Self { text: text.to_owned(), concurrency: DEFAULT_CONCURRENCY, ..Self::default() };
        let mut reader =
            Reader { lines: text.lines().collect(), problems: Vec::new(), references: Vec::new() };
        match Node::parse(text) {
            Ok(root) => workflow.fill(&root, &mut reader),
            Err(problem) => reader.problems.push(problem),
        }
        reader.problems.sort();
        reader.problems.dedup();
        (workflow, reader.problems)
    }

    fn fill(&mut self, root: &Node, reader: &mut Reader<'_>) {
        reader.only_keys(root, "a workflow", &KEYS);
        if let Some(node) = root.get("name") {
            self.name = reader.text(node, "`name`").unwrap_or("-").to_owned();
            if let Err(cause) = check_name(&self.name) {
                reader.report(node.line, cause);
            }
        }
        let description = root.get("description").and_then(|node| reader.text(node, "`description`"));
        self.description = description.unwrap_or_default().trim().to_owned();
        let limit =
            root.get("concurrency").and_then(|it| reader.count(it, "concurrency", 1..=MAX_CONCURRENCY));
        self.concurrency = limit.unwrap_or(DEFAULT_CONCURRENCY);
        self.inputs = root.get("inputs").map(|node| inputs::read(node, reader)).unwrap_or_default();
        for node in root.get("match").map(Node::each).unwrap_or_default() {
            match reader.text(node, "a pattern").map(|source| self.pattern(source)) {
                Some(Ok(pattern)) => self.patterns.push(pattern),
                Some(Err(cause)) => reader.report(node.line, cause),
                None => {}
            }
        }
        let nodes = root.get("steps").map(Node::each).unwrap_or_default();
        if nodes.is_empty() {
            reader.report(root.get("steps").unwrap_or(root).line, "a workflow needs a list of `steps`");
        }
        let links;
        (self.steps, links) = nodes.iter().map(|node| Step::read(node, self.concurrency, reader)).unzip();
        self.output = root.get("output").map(|node| reader.value(node));
        self.link(links, reader);
        if reader.problems.is_empty() {
            self.trace_origins();
        }
    }

    /// It must match all of a message, in any letter case.
    fn pattern(&self, source: &str) -> Result<Regex, String> {
        let build = |text: &str| {
            RegexBuilder::new(text)
                .case_insensitive(true)
                .build()
                .map_err(|error| bad_pattern(source, &error))
        };
        let alone = build(source)?;
        let groups: Vec<&str> = alone.capture_names().flatten().collect();
        if let Some(group) = groups.iter().find(|group| self.inputs.iter().all(|input| input.name != **group))
        {
            return Err(format!("the group `{group}` is no input; {}", cure(group, self.input_names())));
        }
        match self.inputs.iter().find(|input| input.default.is_none() && !groups.contains(&&*input.name)) {
            Some(Input { name, .. }) => Err(format!(
                "the pattern gives no `{name}`; add `(?P<{name}>.+)`, or give the input a default"
            )),
            None => build(&format!(r"\A(?:{source})\z")),
        }
    }

    /// The inputs that a message gives, if it asks for this workflow.
    pub(crate) fn matched(&self, message: &str) -> Option<Map<String, Value>> {
        self.patterns.iter().find_map(|pattern| {
            let captures = pattern.captures(message.trim())?;
            let group = |name: &str| Some((name.to_owned(), captures.name(name)?.as_str().into()));
            self.bind(pattern.capture_names().flatten().filter_map(group).collect()).ok()
        })
    }

    /// Every tool that a step may call.
    pub fn tools(&self) -> Vec<String> {
        let uses = self.steps.iter().filter_map(|step| match &step.action {
            Action::Tool(tool) => Some(tool.allowed.iter().map(|(name, _)| name.clone())),
            _ => None,
        });
        std::collections::BTreeSet::from_iter(uses.flatten()).into_iter().collect()
    }

    /// How many of its steps are `model` or `agent` steps.
    pub fn model_steps(&self) -> usize {
        self.steps.iter().filter(|step| step.uses_model()).count()
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_fit = |c: char| c.is_alphanumeric() || "-_".contains(c);
    match (1..=MAX_NAME).contains(&name.chars().count()) && name.chars().all(is_fit) {
        true => Ok(()),
        false => Err(format!("a workflow's name is up to {MAX_NAME} letters, digits, `-` and `_`")),
    }
}

/// Whether an expression can spell it.
fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= 64
}
