//! The calls that a run would make, as far as the text and the inputs tell. Nothing is run.

use std::fmt;

use serde_json::{Map, Value};
use talaria_protocol::{Call, Work, text};

use super::step::items;
use super::work::work;
use crate::Workflow;
use crate::language::{Action, Step};
use crate::template::data::{self, Data};
use crate::template::{Scope, Template, is_function};

/// Of one step's items.
const MAX_LISTED: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Planned {
    pub step: String,
    pub text: String,
    /// If the tool and all its arguments are known beforehand.
    pub call: Option<Call>,
}

impl fmt::Display for Planned {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.step, self.text)
    }
}

impl Workflow {
    pub fn dry_run(&self, given: Map<String, Value>) -> Result<Vec<Planned>, String> {
        let (scope, mut all) = (self.scope(given, &jiff::ZonedDateTime::now())?, Vec::new());
        for step in self.order.iter().map(|place| &self.steps[*place]).filter(|step| !step.is_fallback) {
            let first = all.len();
            match plan(step, &scope, &mut all) {
                Ok(value) => value.into_iter().for_each(|value| scope.set(&step.id, value)),
                Err(cause) => {
                    all.push(Planned { step: step.id.clone(), text: format!("fails: {cause}"), call: None })
                }
            }
            let mut failing = step;
            while let Some(place) = failing.fallback().filter(|_| all.len() > first) {
                all.extend(vague(&self.steps[place], [format!("if {} fails", failing.id)].into_iter()));
                failing = &self.steps[place];
            }
        }
        Ok(all)
    }
}

fn are_known(names: Vec<&str>, scope: &Scope) -> bool {
    names.into_iter().all(|name| scope.get(name).is_some() || is_function(name))
}

/// Gives the step's value, if that is known too.
fn plan(step: &Step, scope: &Scope, all: &mut Vec<Planned>) -> Result<Option<Data>, String> {
    let scopes: Vec<Scope> = match &step.foreach {
        None => vec![scope.clone()],
        Some(list) if are_known(list.names(), scope) => {
            items(list, scope)?.into_iter().enumerate().map(|(index, item)| scope.at(index, item)).collect()
        }
        Some(_) => {
            all.extend(vague(step, step.conditions()));
            return Ok(None);
        }
    };
    let (mut values, mut calls) = (Some(Vec::new()), 0);
    for scope in &scopes {
        let is_certain = are_known(step.condition.iter().flat_map(Template::names).collect(), scope);
        if let Some(condition) = step.condition.as_ref().filter(|_| is_certain)
            && !condition.value(scope)?.is_true()
        {
            continue;
        }
        if !are_known(step.action.names(), scope) {
            all.extend(vague(step, step.conditions()));
            return Ok(None);
        }
        match (&step.action, &mut values) {
            (Action::Value(value), Some(values)) if is_certain => {
                values.push(data::settle(&value.value(scope)?)?.0)
            }
            _ => values = None,
        }
        let Some(work) = work(&step.action, scope)? else { continue };
        calls += 1;
        if calls <= MAX_LISTED {
            let (text, call) = exact(step, work);
            let condition = step.conditions().last().filter(|_| !is_certain);
            let text = [text].into_iter().chain(condition).collect::<Vec<_>>().join(", ");
            let place = scope.item.as_ref().map(|(index, _)| format!("[{index}]")).unwrap_or_default();
            all.push(Planned { step: format!("{}{place}", step.id), text, call });
        }
    }
    if calls > MAX_LISTED {
        all.push(Planned {
            step: step.id.clone(),
            text: format!("and {} more", calls - MAX_LISTED),
            call: None,
        });
    }
    Ok(values.map(|mut values| match step.foreach {
        Some(_) => data::list(values),
        None => values.pop().unwrap_or(Data::from(())),
    }))
}

fn exact(step: &Step, work: Work) -> (String, Option<Call>) {
    let words = match work {
        Work::Tool(call) => {
            return (
                format!("{} {}", call.tool, text::preview(&call.arguments.to_string(), 300)),
                Some(call),
            );
        }
        Work::Model(mut prompt) => prompt.messages.pop().unwrap_or_default().text,
        Work::Agent(assignment) => assignment.goal,
        Work::Approve { text } | Work::Ask { question: text, .. } => text,
    };
    (format!("{}: {}", step.what(), text::preview(&words, 200)), None)
}

/// The step as it is written.
fn vague(step: &Step, conditions: impl Iterator<Item = String>) -> Option<Planned> {
    let arguments = step.written.get("args").or(step.written.get("inputs"));
    let arguments =
        arguments.map(|it| format!(" {}", text::preview(&it.to_string(), 300))).unwrap_or_default();
    let text = [step.what() + &arguments].into_iter().chain(conditions).collect::<Vec<_>>().join(", ");
    (!matches!(step.action, Action::Value(_))).then(|| Planned { step: step.id.clone(), text, call: None })
}
