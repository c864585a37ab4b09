//! Notices that turns keep taking the same steps.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Effect, Facts, JournalError, ToolStatus, text};

use crate::rules::Host;

const KEY: &str = "procedures";
/// The least recently seen are forgotten.
const MAX_PROCEDURES: usize = 200;
/// A turn with fewer different steps is no procedure, and one with more is a project.
const STEPS: std::ops::RangeInclusive<usize> = 2..=40;
/// The share of their steps that two turns must have in common.
const ALIKE: f64 = 0.6;

/// What a turn did.
#[derive(Default)]
pub(crate) struct Deeds {
    /// Its calls that worked, each without what varies from one time to the next.
    pub steps: BTreeSet<String>,
    /// Its changes to what is remembered, for a person.
    pub kept: Vec<String>,
    /// Whether it has made or proposed one.
    pub has_written: bool,
    /// The files that it changed, other than by a command.
    pub written: BTreeSet<String>,
}

impl Deeds {
    pub fn add(&mut self, tool: &str, summary: &str, effects: &[Effect], status: ToolStatus) {
        self.has_written |= status == ToolStatus::Drafted;
        if status != ToolStatus::Ok {
            return;
        }
        for effect in effects {
            match effect {
                Effect::Remember { .. } => {
                    self.has_written = true;
                    self.kept.push(format!("{tool} {}", text::preview(summary, 120)));
                }
                Effect::Run { command, .. } => {
                    self.take(command.split([';', '&', '|', '\n']).filter_map(program))
                }
                Effect::Fetch { url } | Effect::Send { url } | Effect::Browse { url, .. } => {
                    self.take([format!("{tool} {}", Host::of_url(url))])
                }
                Effect::Write { path }
                    if !effects.iter().any(|other| matches!(other, Effect::Run { .. })) =>
                {
                    self.written.insert(path.to_string_lossy().into_owned());
                    self.take([format!("write .{}", path.extension().unwrap_or_default().display())])
                }
                Effect::Deliver { .. } => self.take([tool.to_owned()]),
                // Looking around is part of every task, and tells none apart.
                _ => {}
            }
        }
    }

    fn take(&mut self, steps: impl IntoIterator<Item = String>) {
        let room = (STEPS.end() + 1).saturating_sub(self.steps.len());
        self.steps.extend(steps.into_iter().take(room));
    }
}

/// Such as `git log` or `python report.py`.
fn program(command: &str) -> Option<String> {
    let mut words = command.split_whitespace().filter(|word| !word.contains('='));
    let name = words.next()?.rsplit('/').next().filter(|name| name.starts_with(char::is_alphabetic))?;
    let takes_a_verb =
        ["git", "cargo", "npm", "docker", "podman", "gh", "make", "uv", "kubectl", "sh", "bash", "node"];
    let verb = words.next().filter(|_| takes_a_verb.contains(&name) || name.starts_with("python"));
    let is_glance = ["cd", "ls", "pwd", "cat", "echo", "head", "tail"].contains(&name);
    (!is_glance).then(|| text::preview(&format!("{name} {}", verb.unwrap_or_default()), 40))
}

#[derive(Serialize, Deserialize)]
struct Procedure {
    steps: BTreeSet<String>,
    seen: u32,
}

/// How often steps like these have been taken, this time included. 0 if they are no procedure.
pub(super) fn count(facts: &dyn Facts, steps: BTreeSet<String>) -> Result<u32, JournalError> {
    if !STEPS.contains(&steps.len()) {
        return Ok(0);
    }
    loop {
        let old = facts.get(KEY)?;
        let mut known: Vec<Procedure> =
            old.clone().and_then(|fact| serde_json::from_value(fact).ok()).unwrap_or_default();
        let likeness = |other: &Procedure| {
            other.steps.intersection(&steps).count() as f64 / other.steps.union(&steps).count() as f64
        };
        let best = known.iter().map(likeness).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let earlier =
            best.filter(|(_, likeness)| *likeness >= ALIKE).map(|(index, _)| known.remove(index).seen);
        let seen = earlier.unwrap_or(0).saturating_add(1);
        known.insert(0, Procedure { steps: steps.clone(), seen });
        known.truncate(MAX_PROCEDURES);
        if facts.swap(KEY, old.as_ref(), Some(&json!(known)), None)? {
            return Ok(seen);
        }
    }
}
