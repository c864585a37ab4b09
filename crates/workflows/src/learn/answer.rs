//! Whether a workflow's output says what the agent's answer said. The wording may differ, and the facts may not.

use std::collections::HashSet;

use serde_json::Value;
use talaria_protocol::terms;
use talaria_protocol::text::preview;

use super::same::PROSE;
use super::{Evidence, Fault, Recording};

const SILENCE: [&str; 2] = ["[SILENT]", "NO_REPLY"];

pub(super) fn check(output: &Value, run: &Recording, evidence: &Evidence) -> Result<(), Fault> {
    let said = text_of(output);
    let quoted =
        || format!("It gave {:?}, and the run {:?}.", preview(&said, 400), preview(&run.answer, 400));
    // What a model would write cannot be checked.
    if said.contains(PROSE) {
        return Ok(());
    }
    if is_silent(&said) != is_silent(&run.answer) {
        return Err(Fault::new(
            "one of the output and the run's answer is silence, and the other is not.",
            quoted(),
        ));
    }
    let (new, old, own) = (words(&said), words(&run.answer), data_of(run));
    let others: Vec<_> = evidence.all().filter(|other| !std::ptr::eq(*other, run)).map(data_of).collect();
    let is_number = |word: &String| word.contains(|c: char| c.is_ascii_digit());
    let is_its_own = |word: &String| own.contains(word) && others.iter().any(|other| !other.contains(word));
    let is_anothers = |word: &String| !own.contains(word) && others.iter().any(|other| other.contains(word));
    let lost = old.difference(&new).filter(|word| is_number(word) || is_its_own(word));
    let made_up =
        new.difference(&old).filter(|word| (is_number(word) && !own.contains(*word)) || is_anothers(word));
    let mut wrong: Vec<&str> = lost.chain(made_up).map(String::as_str).collect();
    wrong.sort_unstable();
    match wrong.is_empty() || is_silent(&said) {
        true => Ok(()),
        false => Err(Fault::new(
            "the output does not have the facts of the run's answer.",
            format!("{} They differ in: {}.", quoted(), preview(&wrong.join(", "), 200)),
        )),
    }
}

/// The agent's answer and the output, if code wrote that in other words.
pub(super) fn reworded(output: &Value, run: &Recording) -> Option<(String, String)> {
    let said = text_of(output);
    let is_other = !said.contains(PROSE) && !is_silent(&said) && terms::of(&said) != terms::of(&run.answer);
    is_other.then(|| (run.answer.clone(), said))
}

fn is_silent(text: &str) -> bool {
    let mut lines = text.trim().lines().map(str::trim);
    let ends = [lines.next(), lines.next_back()];
    ends[0].is_none() || ends.into_iter().flatten().any(|line| SILENCE.contains(&line))
}

fn words(text: &str) -> HashSet<String> {
    terms::of(text).into_iter().collect()
}

/// The words of all that a run was given and has found.
fn data_of(run: &Recording) -> HashSet<String> {
    let calls = run.calls.iter().flat_map(|call| [&call.arguments, &call.content]);
    calls
        .chain(run.brought.iter().flat_map(|inputs| inputs.values()))
        .flat_map(|value| words(&text_of(value)))
        .collect()
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields.values().map(text_of).collect::<Vec<_>>().join("\n"),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
