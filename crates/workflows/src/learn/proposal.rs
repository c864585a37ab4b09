//! Reads the proposer's reply, and refuses whatever a replay could not vouch for.

use serde_json::{Map, Value};

use super::{Evidence, Learner};
use crate::Workflow;

/// The owner must be able to read all of it.
const MAX_BYTES: usize = 32_000;
/// They mark text that is not seen, or is seen in another order.
const INVISIBLE: [(char, char); 4] = [
    ('\u{200b}', '\u{200b}'),
    ('\u{202a}', '\u{202e}'),
    ('\u{2066}', '\u{2069}'),
    ('\u{e0000}', '\u{e007f}'),
];

pub(super) struct Proposal {
    pub text: String,
    pub workflow: Workflow,
    /// For each run that was shown.
    pub inputs: Vec<Map<String, Value>>,
    /// The steps that make a call.
    pub acting: Vec<String>,
}

impl Proposal {
    /// An error lists the findings.
    pub fn read(reply: &str, evidence: &Evidence, learner: &Learner<'_>) -> Result<Self, Vec<String>> {
        let text =
            format!("{}\n", fenced(reply, &["yaml", "yml", ""]).unwrap_or_else(|| reply.to_owned()).trim());
        let is_hidden = |c: char| {
            (c.is_control() && !"\n\t".contains(c))
                || INVISIBLE.iter().any(|(from, to)| (from..=to).contains(&&c))
        };
        if text.len() > MAX_BYTES || text.contains(is_hidden) {
            return Err(vec![format!(
                "The file may have {MAX_BYTES} bytes, and no character that cannot be seen."
            )]);
        }
        let lines =
            |problems: Vec<crate::Problem>| problems.iter().map(ToString::to_string).collect::<Vec<_>>();
        let workflow = Workflow::parse(&text).map_err(lines)?;
        let file: Value = serde_saphyr::from_str(&text).map_err(|error| vec![error.to_string()])?;
        let steps = file["steps"].as_array().map(Vec::as_slice).unwrap_or_default();

        let mut findings = lines(Workflow::check(&text, &learner.known));
        findings.extend(steps.iter().filter_map(|step| flaw_in(step, evidence)));
        findings
            .extend(strange_hosts(&text, evidence).map(|host| format!("No run called on the host {host}.")));
        let mut find = |is_so: bool, finding: String| findings.extend(is_so.then_some(finding));
        find(!file["name"].is_string(), "The file needs a `name`.".to_owned());
        find(!file["match"].is_null(), "Leave `match` out; the owner may add it.".to_owned());
        find(workflow.model_steps() > 1, "There may be one `model` step at most.".to_owned());
        let name = &workflow.name;
        match &learner.name {
            Some(wanted) => find(name != wanted, format!("The name must be `{wanted}`.")),
            None => find(learner.known.library.find(name).is_ok(), format!("The name `{name}` is taken.")),
        }
        for input in workflow.inputs.iter().filter(|input| input.default.is_none()) {
            let is_lacking = |brought: &Map<String, Value>| !brought.contains_key(&input.name);
            find(
                evidence.shown.iter().filter_map(|run| run.brought.as_ref()).any(is_lacking),
                format!(
                    "A run of the job does not always bring the input `{}`, so it needs a default.",
                    input.name
                ),
            );
        }
        let inputs = match fenced(reply, &["json"]).map(|json| serde_json::from_str(&json)) {
            Some(Ok(Value::Array(each))) => each.into_iter().map(object).collect(),
            Some(Ok(one)) => vec![object(one)],
            Some(Err(error)) => return Err(vec![format!("The block of inputs is not JSON: {error}.")]),
            None => Vec::new(),
        };
        let acting = steps.iter().filter(|step| step.get("value").is_none());
        let acting = acting.filter_map(|step| step["id"].as_str().map(str::to_owned)).collect();
        if findings.is_empty() { Ok(Self { text, workflow, inputs, acting }) } else { Err(findings) }
    }
}

fn object(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap_or_default()
}

/// The first block in one of these languages. A fence that is indented is part of a block.
fn fenced(reply: &str, languages: &[&str]) -> Option<String> {
    let mut lines = reply.lines();
    loop {
        let language =
            lines.find_map(|line| line.strip_prefix("```"))?.trim_start_matches('`').trim().to_lowercase();
        let block: Vec<&str> = lines.by_ref().take_while(|line| !line.starts_with("```")).collect();
        if languages.contains(&&*language) {
            return Some(block.join("\n"));
        }
    }
}

fn flaw_in(step: &Value, evidence: &Evidence) -> Option<String> {
    let was_used = |tool: &Value| evidence.all().flat_map(|run| &run.calls).any(|call| *tool == call.tool);
    let has = |key: &str| step.get(key).is_some();
    let flaw = if has("agent") || has("workflow") || has("approve") || step["on_error"] == "agent" {
        "may only call a tool, compute a `value` or write prose"
    } else if step["allow"].as_array().is_some_and(|tools| !tools.iter().all(was_used)) {
        "allows a tool that no run used"
    } else if !step["model"]["schema"].is_null() {
        "has a schema, but a `model` step is only for prose"
    } else if has("model") && !["{{", "{%"].iter().any(|mark| step["model"].to_string().contains(mark)) {
        "gives the model nothing to write about; put the results in its prompt"
    } else {
        return None;
    };
    Some(format!("The step `{}` {flaw}.", step["id"].as_str().unwrap_or_default()))
}

/// Those that the text names, and no recorded call or answer. An expression could lead there on another day.
fn strange_hosts<'a>(text: &'a str, evidence: &'a Evidence) -> impl Iterator<Item = &'a str> {
    let hosts = |text: &'a str| {
        let ends = |c: char| !(c.is_alphanumeric() || ".-:@".contains(c));
        text.split("://").skip(1).filter_map(move |rest| rest.split(ends).next())
    };
    let recorded = evidence.all().flat_map(|run| {
        run.calls
            .iter()
            .map(|call| call.arguments.to_string())
            .chain([run.answer.clone(), run.request.clone()])
    });
    let recorded = recorded.collect::<Vec<_>>().join("\n");
    hosts(text).filter(move |host| !recorded.contains(&format!("://{}", host.trim_end_matches('.'))))
}
