//! Chooses which runs the proposer sees, and which are kept to test it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Recorded, Recording};

/// Of a run. Checking their order takes a replay for each.
const MAX_CALLS: usize = 200;
const SHOWN: usize = 2;
const MAX_RUNS: usize = 8;

pub struct Evidence {
    pub shown: Vec<Recording>,
    /// Each differs from all that are shown. With none, a constant cannot be told from logic.
    pub withheld: Vec<Recording>,
}

impl Evidence {
    /// From runs of one task, oldest first. An error is the cause and the cure.
    pub fn of(mut runs: Vec<Recording>) -> Result<Self, String> {
        if let Some(long) = runs.iter().find(|run| run.calls.len() > MAX_CALLS) {
            let (session, count) = (&long.session, long.calls.len());
            return Err(format!(
                "the session {session} made {count} calls, and {MAX_CALLS} can be learnt; do the task on a smaller input"
            ));
        }
        // A run with other results, but the very same calls, proves less.
        let asked = |run: &Recording| {
            json!([run.brought, run.calls.iter().map(|call| &call.arguments).collect::<Vec<_>>()])
        };
        let got = |run: &Recording| {
            json!([asked(run), run.calls.iter().map(|call| &call.content).collect::<Vec<_>>()])
        };
        let by_calls = runs.iter().any(|run| Some(asked(run)) != runs.first().map(asked));
        let mut seen: Vec<Value> = Vec::new();
        runs.reverse();
        runs.retain(|run| {
            let mark = if by_calls {
                json!([asked(run), run.answer.trim().starts_with("[SILENT]")])
            } else {
                got(run)
            };
            !seen.contains(&mark) && {
                seen.push(mark);
                true
            }
        });
        runs.truncate(MAX_RUNS);

        // Each way that the work has gone is shown, as long as a run is left to withhold.
        let (mut shown, mut withheld) = (Vec::<Recording>::new(), Vec::new());
        for run in runs.into_iter().rev() {
            if shown.iter().any(|other| other.is_like(&run)) { withheld.push(run) } else { shown.push(run) }
        }
        if withheld.is_empty() && shown.len() > 1 {
            withheld.extend(shown.pop());
        }
        while shown.len() < SHOWN && withheld.len() > 1 {
            shown.push(withheld.remove(0));
        }
        match shown.is_empty() {
            true => Err("there is no run to learn from".to_owned()),
            false => Ok(Self { shown, withheld }),
        }
    }

    /// Those of a job's runs that went the usual way, or differ from it in what they changed, which then needs
    /// an `if`. A run that only looked around more is left out.
    pub fn usual(runs: Vec<Recording>) -> Vec<Recording> {
        let followers = |run: &&Recording| runs.iter().filter(|other| other.is_like(run)).count();
        let Some(usual) = runs.iter().max_by_key(followers).cloned() else { return runs };
        let changes = |run: &Recording| run.kinds(Recorded::changes_things);
        let is_nested = |a: &BTreeSet<String>, b: &BTreeSet<String>| a.is_subset(b) || b.is_subset(a);
        let is_branch =
            |run: &Recording| changes(run) != changes(&usual) && is_nested(&run.shape(), &usual.shape());
        runs.into_iter().filter(|run| run.is_like(&usual) || is_branch(run)).collect()
    }

    /// Those that are shown come first.
    pub fn all(&self) -> impl Iterator<Item = &Recording> + Clone {
        self.shown.iter().chain(&self.withheld)
    }
}
