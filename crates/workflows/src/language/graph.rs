//! Makes the graph from references and `needs`, and finds what is wrong with it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::step::Links;
use super::yaml::{Reader, Reference, cure};
use super::{Action, OnError, Step, Workflow};
use crate::template::{is_function, root};

/// What any object has, beside its fields.
const METHODS: [&str; 4] = ["get", "items", "keys", "values"];

/// Which of the names that come and go a template may use.
#[derive(Clone, Copy, Default)]
struct Has {
    item: bool,
    error: bool,
}

impl Workflow {
    /// The output's references are those that the reader still holds.
    pub(super) fn link(&mut self, links: Vec<Links>, reader: &mut Reader<'_>) {
        for (place, step) in self.steps.iter().enumerate().filter(|(_, step)| !step.id.is_empty()) {
            let first = *self.places.entry(step.id.clone()).or_insert(place);
            if first != place {
                let line = self.steps[first].line;
                reader.report(step.line, format!("the step at line {line} already has the id `{}`", step.id));
            }
        }
        for (place, named) in
            links.iter().enumerate().filter_map(|(at, it)| Some((at, it.fallback.as_ref()?)))
        {
            match self.places.get(&named.path) {
                Some(&other) => {
                    self.steps[place].on_error = OnError::Step(other);
                    self.steps[other].is_fallback = true;
                }
                None => {
                    let cure = cure(&named.path, ["fail", "continue", "agent"].into_iter().chain(self.ids()));
                    reader.report(named.line, format!("`on_error` cannot be `{}`; {cure}", named.path));
                }
            }
        }
        for used in std::mem::take(&mut reader.references) {
            self.resolve(&used, Has::default()).map_err(|cause| reader.report(used.line, cause)).ok();
        }
        for (place, Links { in_foreach, elsewhere, needs, .. }) in links.iter().enumerate() {
            let step = &self.steps[place];
            if step.is_fallback && step.foreach.is_some() {
                reader.report(step.line, "a fallback runs for the item that failed, so it has no `foreach`");
            }
            let has = Has { item: step.foreach.is_some() || step.is_fallback, error: step.is_fallback };
            let found = (in_foreach.iter().map(|it| (it, self.resolve(it, Has::default()))))
                .chain(elsewhere.iter().map(|it| (it, self.resolve(it, has))))
                .chain(needs.iter().map(|it| (it, self.step_named(&it.path).map(Some))));
            let reported = |(it, found): (&Reference, Result<_, String>)| {
                found.map_err(|cause| reader.report(it.line, cause)).ok()?
            };
            self.steps[place].after = found.filter_map(reported).collect();
        }
        self.sort(reader);
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.id.as_str()).filter(|id| !id.is_empty())
    }

    fn step_named(&self, id: &str) -> Result<usize, String> {
        match self.places.get(id) {
            Some(&place) if self.steps[place].is_fallback => Err(format!(
                "`{id}` is a fallback; use the step that it stands in for, which takes its value"
            )),
            Some(&place) => Ok(place),
            None if self.input_names().any(|name| name == id) => {
                Err(format!("there is no step `{id}`; did you mean `inputs.{id}`?"))
            }
            None => Err(format!("there is no step `{id}`; {}", cure(id, self.ids()))),
        }
    }

    /// The step that a reference leads to, if it is no given name.
    fn resolve(&self, used: &Reference, has: Has) -> Result<Option<usize>, String> {
        let field = used.path.split('.').nth(1).filter(|field| !METHODS.contains(field));
        match (root(&used.path), field) {
            ("inputs", Some(name)) if self.input_names().all(|own| own != name) => {
                Err(format!("there is no input `{name}`; {}", cure(name, self.input_names())))
            }
            (name @ ("item" | "index"), _) if !has.item => Err(format!(
                "`{name}` is known only to a step with `foreach`, and not in the `foreach` itself"
            )),
            ("error", _) if !has.error => Err("`error` is known only to a fallback step".to_owned()),
            ("inputs" | "item" | "index" | "error" | "now" | "today", _) => Ok(None),
            (name, _) if is_function(name) => Ok(None),
            (id, field) => {
                let place = self.step_named(id)?;
                match (field, fields_of(&self.steps[place])) {
                    (Some(field), Some(known))
                        if !known.contains(&field) && !["failed", "error"].contains(&field) =>
                    {
                        Err(format!("`{id}` gives no `{field}`; {}", cure(field, known.into_iter())))
                    }
                    _ => Ok(Some(place)),
                }
            }
        }
    }

    /// Sets the order, and has each step wait for what its fallback needs.
    fn sort(&mut self, reader: &mut Reader<'_>) {
        let before: Vec<Vec<usize>> = self
            .steps
            .iter()
            .map(|step| step.after.iter().copied().chain(step.fallback()).collect())
            .collect();
        let mut frontier = Frontier::new(before.iter().map(Vec::as_slice));
        while let Some(place) = frontier.next() {
            self.order.push(place);
            frontier.finish(place);
            let inherited = self.steps[place].fallback().map(|other| self.steps[other].after.clone());
            let after = &mut self.steps[place].after;
            after.extend(inherited.into_iter().flatten());
            after.sort_unstable();
            after.dedup();
        }
        // Whatever is left waits for something that is left, so each walk ends in a circle or an earlier walk.
        let (is_left, mut seen) = (|place: &usize| frontier.waiting[*place] > 0, vec![false; before.len()]);
        for start in (0..before.len()).filter(is_left) {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(place) = next.filter(|place| !std::mem::replace(&mut seen[*place], true)) {
                path.push(place);
                next = before[place].iter().copied().find(is_left);
            }
            if let Some(from) = path.iter().position(|place| Some(*place) == next) {
                let ids: Vec<_> =
                    path[from..].iter().chain(&next).map(|it| self.steps[*it].id.as_str()).collect();
                let cycle = talaria_protocol::text::preview(&ids.join(" → "), 300);
                reader.report(
                    self.steps[path[from]].line,
                    format!("steps wait for each other in a cycle: {cycle}"),
                );
            }
        }
    }
}

impl Step {
    pub fn fallback(&self) -> Option<usize> {
        if let OnError::Step(place) = self.on_error { Some(place) } else { None }
    }
}

/// The fields of a step's value, where they are certain.
fn fields_of(step: &Step) -> Option<Vec<&str>> {
    let Action::Model(model) = &step.action else { return None };
    if step.foreach.is_some() || step.fallback().is_some() {
        return None;
    }
    match &model.schema {
        Some((schema, _)) => Some(schema["properties"].as_object()?.keys().map(String::as_str).collect()),
        None => Some(vec!["text"]),
    }
}

/// Yields the steps that wait for nothing more, the first written first.
pub(crate) struct Frontier {
    waiting: Vec<usize>,
    followers: Vec<Vec<usize>>,
    ready: BinaryHeap<Reverse<usize>>,
}

impl Frontier {
    pub fn new<'a>(before: impl ExactSizeIterator<Item = &'a [usize]>) -> Self {
        let (mut followers, mut waiting) = (vec![Vec::new(); before.len()], Vec::new());
        for (place, earlier) in before.enumerate() {
            earlier.iter().for_each(|other| followers[*other].push(place));
            waiting.push(earlier.len());
        }
        let ready = (0..waiting.len()).filter(|place| waiting[*place] == 0).map(Reverse).collect();
        Self { waiting, followers, ready }
    }

    pub fn finish(&mut self, place: usize) {
        for &follower in &self.followers[place] {
            self.waiting[follower] -= 1;
            if self.waiting[follower] == 0 {
                self.ready.push(Reverse(follower));
            }
        }
    }
}

impl Iterator for Frontier {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.ready.pop().map(|Reverse(place)| place)
    }
}
