//! The open turn's calls: the newest reply's, and those that they relay.

use std::collections::HashMap;

use serde_json::Value;
use talaria_protocol::{
    Answer, Change, Effect, Message, Question, Seq, Spent, ToolCall, ToolResult, ToolStatus, Work, text,
};

use super::{Fold, digest};
use crate::delegation::Detached;
use crate::history::Role;

/// A turn stops when one call has failed in the same way this often.
pub(crate) const MAX_SAME_FAILURES: u32 = 3;

#[derive(Default)]
pub(crate) struct Turn {
    /// Its first entry.
    pub seq: Seq,
    pub started_at_ms: i64,
    /// The entry that the next reply responds to: the request, or the reply before.
    pub last_step: Seq,
    /// Replies since a person last spoke.
    pub replies: u32,
    pub spent: Spent,
    pub waiting: Vec<(Message, Role)>,
    /// The newest reply's calls, until all have results.
    pub calls: Vec<Call>,
    /// What those have relayed, until it has finished.
    pub relayed: HashMap<String, Call>,
    /// The results of that, until they are collected.
    pub finished: HashMap<String, Finished>,
    pub kept: HashMap<String, Value>,
    /// Whether no model chose its call.
    pub is_directed: bool,
    /// That call's result.
    pub outcome: Option<Finished>,
    /// Whether the output cap ended the newest reply.
    pub cut_off: bool,
    /// For each call, how often it has failed in each way.
    pub(super) failures: HashMap<u64, HashMap<u64, u32>>,
    /// The call that reached [`MAX_SAME_FAILURES`], and its error.
    pub stuck_on: Option<String>,
    /// What went wrong with the newest result, if anything.
    pub last_failure: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub call: ToolCall,
    /// For a relayed call: its entry, and what it is to do.
    pub relayed: Option<(Seq, Work)>,
    /// How often it was started since it last got anywhere, and what it then declared.
    pub starts: u32,
    pub repeatable: bool,
    pub summary: String,
    pub effects: Vec<Effect>,
    pub question: Option<Question>,
    pub answer: Option<Answer>,
    pub result: Option<String>,
    role: Role,
}

#[derive(Clone)]
pub(crate) struct Finished {
    pub status: ToolStatus,
    pub content: String,
    pub detail: String,
}

impl Fold {
    pub(crate) fn call(&mut self, id: &str) -> Option<&mut Call> {
        let Turn { calls, relayed, .. } = self.turn.as_mut()?;
        calls.iter_mut().find(|open| open.call.id == id && open.result.is_none()).or(relayed.get_mut(id))
    }

    pub(crate) fn only_waits_for_an_answer(&self) -> bool {
        let open = || {
            let all = self.turn.iter().flat_map(|turn| turn.calls.iter().chain(turn.relayed.values()));
            all.filter(|call| call.result.is_none())
        };
        open().any(|call| call.question.is_some() && call.answer.is_none())
            && open().all(|call| call.starts == 0 || call.conducts())
    }

    /// Whether the turn is one call that no model chose, and that would carry on after a restart.
    pub(crate) fn can_be_put_off(&self) -> bool {
        let can_wait = |call: &Call| call.starts == 0 || call.conducts();
        self.turn.as_ref().is_some_and(|turn| turn.is_directed && turn.calls.iter().all(can_wait))
    }

    pub(super) fn relay(&mut self, id: String, work: Work) -> Option<()> {
        let (name, arguments) = match &work {
            Work::Tool(call) => (call.tool.as_str(), call.arguments.to_string()),
            Work::Model(_) => ("model", String::new()),
            Work::Agent(_) => ("agent", String::new()),
            Work::Approve { .. } => ("approve", String::new()),
            Work::Ask { .. } => ("clarify", String::new()),
        };
        let call = ToolCall { id: id.clone(), name: name.to_owned(), arguments, echo: None };
        let turn = self.turn.as_mut()?;
        turn.finished.remove(&id);
        turn.relayed.insert(id, Call { relayed: Some((self.seq, work)), ..Call::new(call) });
        Some(())
    }

    pub(super) fn start(&mut self, id: &str, summary: &str, effects: Vec<Effect>) -> Option<()> {
        let open = self.call(id)?;
        open.starts += 1;
        open.repeatable = effects.iter().all(Effect::is_repeatable);
        (open.summary, open.effects) = (summary.to_owned(), effects);
        Some(())
    }

    /// The calls that relayed this one are evidently not what kills the agent.
    pub(super) fn credit_callers(&mut self, id: &str) {
        for (end, _) in id.match_indices('/') {
            if let Some(outer) = self.call(&id[..end]).filter(|outer| outer.conducts()) {
                outer.starts = 1;
            }
        }
    }

    pub(super) fn finish(&mut self, id: &str, tool: &str, summary: &str, result: ToolResult) -> Option<()> {
        let is_relayed = self.call(id)?.relayed.is_some();
        if !is_relayed {
            self.count_failure(id, tool, &result);
        }
        let ToolResult { status, content, detail, changes, .. } = result;
        let effects = std::mem::take(&mut self.call(id)?.effects);
        self.deeds.add(tool, summary, &effects, status);
        for change in changes {
            match change {
                Change::Todos { .. } => {
                    self.call(id)?.role = Role::TodoList;
                    self.state.apply(change);
                }
                // No model reads it, and steps that run side by side share no folder.
                Change::Loaded { .. } | Change::Cwd { .. } if is_relayed => {}
                Change::Loaded { skill } => self.lessons.push((self.seq, skill)),
                Change::Cwd { .. } => self.state.apply(change),
            }
        }
        if is_relayed {
            self.credit_callers(id);
            let turn = self.turn.as_mut()?;
            if let Some((seq, Work::Agent(assignment))) =
                turn.relayed.remove(id).and_then(|call| call.relayed)
                && status == ToolStatus::Ok
                && Detached::goes_on(&content)
            {
                self.detached.push(Detached { seq, turn: turn.seq, assignment });
            }
            turn.finished.insert(id.to_owned(), Finished { status, content, detail });
            return Some(());
        }
        let turn = self.turn.as_mut()?;
        let is_of_another = |inner: &String| inner.split('/').next() != Some(id);
        turn.relayed.retain(|inner, _| is_of_another(inner));
        turn.finished.retain(|inner, _| is_of_another(inner));
        turn.kept.retain(|inner, _| is_of_another(inner));
        turn.last_failure = (status != ToolStatus::Ok).then(|| detail.clone());
        turn.outcome = turn.is_directed.then(|| Finished { status, content: content.clone(), detail });
        self.call(id)?.result = Some(content);
        if self.turn.as_ref()?.calls.iter().all(|open| open.result.is_some()) {
            self.close_calls();
        }
        Some(())
    }

    pub(super) fn close_calls(&mut self) {
        for call in self.turn.iter_mut().flat_map(|turn| turn.calls.drain(..)) {
            let role = call.role;
            self.history.push(call.into_result(), role, self.seq);
        }
    }

    fn count_failure(&mut self, id: &str, tool: &str, result: &ToolResult) -> Option<()> {
        let Call { call, effects, .. } = &*self.call(id)?;
        let changes_things = effects.iter().any(|effect| {
            matches!(
                effect,
                Effect::Write { .. } | Effect::Run { opaque: true, .. } | Effect::Use { changes: true, .. }
            )
        });
        // Parsed first, so that other spacing or key order is still the same call.
        let mut arguments =
            serde_json::from_str(&call.arguments).unwrap_or_else(|_| serde_json::json!(call.arguments));
        Value::sort_all_objects(&mut arguments);
        let same_call = digest((&call.name, arguments.to_string()));
        let turn = self.turn.as_mut()?;
        match result.status {
            // What failed before may work now, as when a test is run again after an edit.
            ToolStatus::Ok if changes_things => turn.failures.clear(),
            ToolStatus::Ok => drop(turn.failures.remove(&same_call)),
            ToolStatus::Interrupted | ToolStatus::Unknown | ToolStatus::Drafted => {}
            ToolStatus::Failed | ToolStatus::Denied | ToolStatus::TimedOut => {
                let count =
                    turn.failures.entry(same_call).or_default().entry(digest(&result.content)).or_default();
                *count += 1;
                if *count >= MAX_SAME_FAILURES {
                    turn.stuck_on =
                        Some(format!("{}: {}", text::preview(tool, 64), text::preview(&result.detail, 300)));
                }
            }
        }
        Some(())
    }
}

impl Call {
    pub fn new(call: ToolCall) -> Self {
        Self {
            call,
            relayed: None,
            starts: 0,
            repeatable: true,
            summary: String::new(),
            effects: Vec::new(),
            question: None,
            answer: None,
            result: None,
            role: Role::Other,
        }
    }

    /// Whether it has started, and must not start again.
    pub fn is_spent(&self) -> bool {
        self.starts > 0 && !self.repeatable
    }

    /// Whether it has started, and acts only through other calls.
    pub fn conducts(&self) -> bool {
        self.repeatable && self.effects.iter().any(|own| matches!(own, Effect::Conduct | Effect::Delegate))
    }

    pub(super) fn into_result(self) -> Message {
        let content =
            self.result.unwrap_or_else(|| r#"{"error":"interrupted: the turn ended first"}"#.to_owned());
        Message::Tool { call: self.call.id, tool: self.call.name, content }
    }
}
