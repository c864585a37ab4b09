//! Turns recorded runs of the agent into a workflow.
//!
//! A model proposes, and code decides: the proposal is replayed against the recorded results, and passes only
//! if it makes the same calls. Nothing here runs a tool or writes a file.
//!
//! Invariant: the proposer is told nothing of what a withheld run holds, not even in a finding.

mod answer;
mod prompt;
mod proposal;
mod recording;
mod replay;
mod same;
mod selection;

use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use talaria_protocol::{Memo, Message, Model, Reply, Request, Watch};

use crate::{Known, Workflow};
use proposal::Proposal;
pub use recording::{Recorded, Recorder, Recording};
pub use selection::Evidence;

/// The first proposal, and its repairs.
const ROUNDS: usize = 4;
const MAX_FINDINGS: usize = 8;

pub struct Learner<'a> {
    pub model: &'a dyn Model,
    pub watch: Watch<'a>,
    pub known: Known<'a>,
    pub zone: TimeZone,
    /// What the workflow is to be called, if that is not left to the model.
    pub name: Option<String>,
    /// Is told why each proposal was rejected.
    pub rejected: &'a dyn Fn(&[String]),
}

/// A proposal that has passed.
pub struct Learnt {
    pub name: String,
    pub text: String,
    pub writes_prose: bool,
    /// The agent's answer and the workflow's in the latest run where their words differ.
    pub reworded: Option<(String, String)>,
}

impl Learner<'_> {
    /// An error is the cause and the cure.
    pub async fn learn(&self, evidence: &Evidence) -> Result<Learnt, String> {
        let system = prompt::system();
        let mut messages = vec![Message::user(prompt::task(evidence, self))];
        for _ in 0..ROUNDS {
            let reply = self.ask(&system, &messages).await?;
            let findings = match Proposal::read(&reply, evidence, self) {
                Ok(proposal) => match self.try_out(&proposal, evidence).await? {
                    Ok(learnt) => return Ok(learnt),
                    Err(findings) => findings,
                },
                Err(findings) => findings,
            };
            let findings = &findings[..findings.len().min(MAX_FINDINGS)];
            (self.rejected)(findings);
            // Only the latest attempt is kept, so that the request does not grow.
            messages.truncate(1);
            messages.push(Message::Assistant(Reply { text: reply, ..Reply::default() }));
            messages.push(Message::user(prompt::repair(findings)));
        }
        Err(format!(
            "none of {ROUNDS} proposals passed the replay, so nothing was saved. The work may need judgement; if \
             not, try a stronger model with --model, or name the sessions that went as they should"
        ))
    }

    /// The inner error is what the replays have found.
    async fn try_out(
        &self,
        proposal: &Proposal,
        evidence: &Evidence,
    ) -> Result<Result<Learnt, Vec<String>>, String> {
        let (mut findings, mut unused, mut reworded) = (Vec::new(), proposal.acting.clone(), None);
        for (index, run) in evidence.all().enumerate() {
            let is_shown = index < evidence.shown.len();
            if !is_shown && !findings.is_empty() {
                break;
            }
            let inputs = match (&run.brought, proposal.inputs.get(index).filter(|_| is_shown)) {
                (Some(brought), _) => declared(&proposal.workflow, brought),
                (None, Some(given)) => given.clone(),
                (None, None) if is_shown => Map::new(),
                (None, None) => self.inputs_in(&proposal.workflow, run).await?,
            };
            let replayed = replay::replay(&proposal.workflow, &inputs, run, &self.zone).await;
            match replayed.and_then(|played| answer::check(&played.output, run, evidence).map(|()| played)) {
                Ok(played) => {
                    unused.retain(|step| !played.steps.contains(step));
                    reworded = answer::reworded(&played.output, run).or(reworded);
                }
                Err(fault) if is_shown => findings.push(format!("Run {}: {} {}", index + 1, fault.what, fault.detail)),
                Err(fault) => findings.push(format!(
                    "A run that was withheld from you: {} Something that you wrote as a constant is likely to \
                     follow from an input, the date or an earlier result.",
                    fault.what
                )),
            }
        }
        if findings.is_empty() {
            findings.extend(unused.iter().map(|step| {
                format!("The step `{step}` ran in no replay, so nothing vouches for it. Take it out.")
            }));
        }
        let (name, text) = (proposal.workflow.name.clone(), proposal.text.clone());
        let learnt = Learnt { name, text, writes_prose: proposal.workflow.model_steps() > 0, reworded };
        Ok(if findings.is_empty() { Ok(learnt) } else { Err(findings) })
    }

    /// Reads a withheld run's inputs from its request, in a conversation that sees neither calls nor steps.
    async fn inputs_in(&self, workflow: &Workflow, run: &Recording) -> Result<Map<String, Value>, String> {
        if workflow.inputs.is_empty() {
            return Ok(Map::new());
        }
        let question = Message::user(prompt::reading(workflow, run, &self.zone));
        let reply = self.ask(prompt::READER, &[question]).await?;
        let json = reply.find('{').zip(reply.rfind('}')).and_then(|(start, end)| reply.get(start..=end));
        let read = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        Ok(declared(workflow, &read))
    }

    async fn ask(&self, system: &str, messages: &[Message]) -> Result<String, String> {
        let request = Request { system, tools: &[], messages, schema: None, memo: &Memo::default() };
        self.model.reply(request, self.watch).await.map(|reply| reply.text).map_err(|error| error.message)
    }
}

/// Those of `values` that the workflow takes.
fn declared(workflow: &Workflow, values: &Map<String, Value>) -> Map<String, Value> {
    let mut values = values.clone();
    values.retain(|name, value| !value.is_null() && workflow.inputs.iter().any(|input| input.name == *name));
    values
}

/// Why a replay has failed. Both are whole sentences.
struct Fault {
    /// It holds nothing of the run.
    what: String,
    detail: String,
}

impl Fault {
    fn new(what: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { what: what.into(), detail: detail.into() }
    }
}
