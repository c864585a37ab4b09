//! Draws the graph: a row for each step, and a line down from it to the steps that wait for it.

use serde::Serialize;
use serde_json::Value;
use talaria_protocol::text;

use super::{Action, OnError, Step, Workflow};

/// A wider drawing could not be read, so each row only names what it waits for.
const MAX_LANES: usize = 12;

/// A step, as a drawing of the graph needs it.
#[derive(Serialize)]
pub struct Outlined {
    pub id: String,
    pub line: usize,
    /// What it does and when, in a line.
    pub about: String,
    /// Whether it costs tokens.
    pub uses_model: bool,
    /// The ids of the steps that it waits for.
    pub after: Vec<String>,
}

impl Workflow {
    /// Each after those that it waits for. A fallback is told of with the step that it stands in for.
    pub fn outline(&self) -> Vec<Outlined> {
        let outlined = |step: &Step| Outlined {
            id: step.id.clone(),
            line: step.line,
            about: self.describe(step),
            uses_model: step.uses_model(),
            after: step.after.iter().map(|it| self.steps[*it].id.clone()).collect(),
        };
        self.order.iter().map(|it| &self.steps[*it]).filter(|step| !step.is_fallback).map(outlined).collect()
    }

    pub fn graph(&self) -> String {
        let places: Vec<usize> =
            self.order.iter().copied().filter(|it| !self.steps[*it].is_fallback).collect();
        let drawn = self.lanes(&places).unwrap_or_else(|| vec!["●".to_owned(); places.len()]);
        let width = drawn.iter().map(|row| row.chars().count()).max().unwrap_or(0);
        let id_width = places.iter().map(|it| self.steps[*it].id.len()).max().unwrap_or(0);
        let row = |(place, lanes): (&usize, &String)| {
            let step = &self.steps[*place];
            let after: Vec<&str> = step.after.iter().map(|it| self.steps[*it].id.as_str()).collect();
            let after = if after.is_empty() { String::new() } else { format!("  ← {}", after.join(", ")) };
            format!("{lanes:width$}  {:id_width$}  {}{after}\n", step.id, self.describe(step))
        };
        places.iter().zip(&drawn).map(row).collect::<String>().trim_end().to_owned()
    }

    fn lanes(&self, places: &[usize]) -> Option<Vec<String>> {
        let mut followers = vec![0_usize; self.steps.len()];
        places.iter().flat_map(|it| &self.steps[*it].after).for_each(|earlier| followers[*earlier] += 1);
        let (mut lanes, mut rows) = ([None::<usize>; MAX_LANES], Vec::new());
        for &place in places {
            let after = &self.steps[place].after;
            after.iter().for_each(|earlier| followers[*earlier] -= 1);
            let joins = lanes.map(|lane| lane.is_some_and(|earlier| after.contains(&earlier)));
            let ends = lanes.map(|lane| lane.is_some_and(|earlier| followers[earlier] == 0));
            let own =
                ends.iter().position(|ends| *ends).or_else(|| lanes.iter().position(Option::is_none))?;
            let joined = || (0..MAX_LANES).filter(|lane| joins[*lane] || *lane == own);
            let (left, right) = (joined().min()?, joined().max()?);
            let mut row = String::new();
            for lane in 0..MAX_LANES {
                let side = usize::from(lane > left) + usize::from(lane == right);
                row.push(match lanes[lane] {
                    _ if lane == own => '●',
                    _ if ends[lane] => ['╰', '┴', '╯'][side],
                    _ if joins[lane] => ['├', '┼', '┤'][side],
                    Some(_) => '│',
                    None if (left..right).contains(&lane) => '─',
                    None => ' ',
                });
                row.push(if (left..right).contains(&lane) { '─' } else { ' ' });
                lanes[lane] = lanes[lane].filter(|_| !ends[lane]);
            }
            lanes[own] = Some(place).filter(|_| followers[place] > 0);
            rows.push(row.trim_end().to_owned());
        }
        Some(rows)
    }

    /// What a step does and when, in a line.
    fn describe(&self, step: &Step) -> String {
        let mut parts = vec![step.what()];
        parts.extend(step.conditions());
        parts.extend((step.retries > 0).then(|| format!("up to {} tries", step.retries + 1)));
        parts.extend(match step.on_error {
            OnError::Fail => None,
            OnError::Continue => Some("on error continue".to_owned()),
            OnError::Agent => Some("on error hand over to the agent".to_owned()),
            OnError::Step(other) => {
                Some(format!("on error {} ({})", self.steps[other].id, self.steps[other].what()))
            }
        });
        parts.join(", ")
    }
}

impl Step {
    pub fn what(&self) -> String {
        match &self.action {
            Action::Tool(tool) => Vec::from_iter(tool.allowed.iter().map(|(name, _)| &**name)).join(" or "),
            Action::Model(_) => "ask the model".to_owned(),
            Action::Agent(_) => "run an agent".to_owned(),
            Action::Workflow { name, .. } => format!("run the workflow {name}"),
            Action::Approve(_) => "wait for approval".to_owned(),
            Action::Value(_) => "work out a value".to_owned(),
        }
    }

    /// Its `foreach` and `if`, as written.
    pub fn conditions(&self) -> impl Iterator<Item = String> {
        [("foreach", "for each of"), ("if", "if")].into_iter().filter_map(|(key, words)| {
            let written = match self.written.get(key)? {
                Value::String(text) => {
                    text.trim().trim_start_matches("{{").trim_end_matches("}}").trim().to_owned()
                }
                other => other.to_string(),
            };
            Some(format!("{words} {}", text::preview(&written, 50)))
        })
    }
}
