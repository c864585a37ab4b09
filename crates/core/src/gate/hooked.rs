//! Where a call meets the owner's hooks, and where a hook's own calls meet the gate.
//!
//! Invariant: what a hook calls fires no hook, however deep it lies, so none can set itself off.

use std::sync::Arc;

use serde_json::{Value, json};
use talaria_protocol::{
    CancellationToken, Effect, Entry, JournalError, ToolCall, ToolError, ToolStatus, Work,
};

use super::attempt::Outcome;
use super::{Gate, Line, NOT_RUN, asker, context, output_limit};
use crate::fold::Call;
use crate::hooks::tools::{self, Ruling};
use crate::hooks::{self, Answers};
use crate::policy::Stance;
use crate::toolbox;
use crate::turn::Turn;

/// Fires an event, and serves the calls that its listeners relay. `None` if it is stopped first.
pub(crate) async fn ask_hooks(
    turn: &Turn<'_>,
    call: Option<&str>,
    stop: &CancellationToken,
    event: &str,
    arguments: &Value,
) -> Result<Option<Answers>, JournalError> {
    let firing = format!("{event}@{}", turn.session.fold().seq);
    let id = call.map_or_else(|| firing.clone(), |call| format!("{call}/{firing}"));
    let (mut cx, (relay, requests)) =
        (context(turn, &id, asker(turn), output_limit(turn)), Line::open(turn.tools));
    (cx.relay, cx.stop) = (relay, stop.child_token());
    hooks::platform(turn.session).clone_into(&mut Arc::make_mut(&mut cx.asker).audience.door);
    let gate = Gate {
        turn,
        reply: 0,
        index: 0,
        call: Call::new(ToolCall { id, ..ToolCall::default() }),
        tool: event.to_owned(),
        summary: String::new(),
        cx,
        action: Err(ToolError::new("a hook is no call")),
        stance: Stance::default(),
        stop: stop.clone(),
        timeout: None,
        depth: 0,
        by_hook: true,
    };
    let fired = stop.run_until_cancelled(hooks::fire(turn.session, event, arguments, &gate.cx));
    gate.relaying(fired, requests).await
}

/// The call as `tool_request` middleware has it. A draft is applied as it was shown.
pub(crate) async fn rewritten(
    turn: &Turn<'_>,
    mut call: Call,
    stop: &CancellationToken,
) -> Result<Call, JournalError> {
    const EVENT: &str = "tool_request";
    let session = turn.session;
    let is_open = !session.agent.hooks.is_empty() && (turn.applying.is_none() || call.relayed.is_some());
    let Some((tool, original)) = is_open.then(|| tool_of(&call)).flatten() else { return Ok(call) };
    let key = format!("{}/hook:{EVENT}", call.call.id);
    let mut change = kept(turn, &key).filter(|change| change["from"] == original);
    if change.is_none() && call.starts == 0 && hooks::listens(session, EVENT) {
        let about = tools::about(turn, &call.call.id, &tool, original.clone());
        let answers = ask_hooks(turn, Some(&call.call.id), stop, EVENT, &about).await?.unwrap_or_default();
        let new = hooks::given(session, answers).into_iter().rfind(|answer| answer["args"].is_object());
        change = new
            .filter(|new| new["args"] != original)
            .map(|new| json!({ "from": original, "to": new["args"] }));
        if let Some(value) = change.clone() {
            session.record(Some("agent"), Entry::Kept { key, value })?;
        }
    }
    if let Some(change) = change {
        (call.call.name, call.call.arguments) = (tool, change["to"].to_string());
    }
    Ok(call)
}

impl Gate<'_> {
    /// What hooks are told of the call, unless it is none of their business.
    pub(super) fn for_hooks(&self) -> Option<Value> {
        const EVENTS: [&str; 4] =
            ["pre_tool_call", "post_tool_call", "transform_tool_result", "transform_terminal_output"];
        let is_heard = !self.by_hook && EVENTS.iter().any(|event| hooks::listens(self.turn.session, event));
        let (tool, arguments) = is_heard.then(|| tool_of(&self.call)).flatten()?;
        let arguments = self.turn.tools.as_read(&tool, arguments);
        Some(tools::about(self.turn, &self.call.call.id, &tool, arguments))
    }

    /// Asks the guards. One that wants the owner's yes adds that to the call's effects.
    pub(super) async fn guard(&mut self, about: Option<&Value>) -> Result<Option<Outcome>, JournalError> {
        let Some(about) = about.filter(|_| self.ready().is_ok()) else { return Ok(None) };
        let (session, key) = (self.turn.session, format!("{}/hook:approve", self.call.call.id));
        let ruling = match self.call.starts {
            0 => match self.hooks("pre_tool_call", || tools::traced(about)).await? {
                Some(answers) => tools::ruling(session, answers),
                None => return Ok(Some(Outcome::failure(ToolStatus::Interrupted, NOT_RUN))),
            },
            _ => Ruling::Pass,
        };
        // After a restart the question must be the same, for its answer to hold.
        let reason = match (ruling, kept(self.turn, &key)) {
            (Ruling::Block(reason), _) => return Ok(Some(Outcome::failure(ToolStatus::Denied, &reason))),
            (_, Some(Value::String(reason))) => reason,
            (Ruling::Confirm(reason), _) => {
                session.record(Some("agent"), Entry::Kept { key, value: reason.as_str().into() })?;
                reason
            }
            (Ruling::Pass, _) => return Ok(None),
        };
        if let Ok((_, effects)) = &mut self.action {
            effects.push(Effect::Confirm { reason });
        }
        Ok(None)
    }

    /// Tells hooks how the call ended. They may change the result of one that `ran` for so many milliseconds.
    pub(super) async fn transformed(
        &self,
        about: Option<Value>,
        mut outcome: Outcome,
        ran: Option<u64>,
    ) -> Result<Outcome, JournalError> {
        let Some(about) = about else { return Ok(outcome) };
        let (session, limit, output) = (self.turn.session, self.cx.output_limit, &mut outcome.output);
        session.agent.rule_book.mask().hide_in_json(&mut output.content);
        if ran.is_some() && self.tool == "terminal" && output.content["exit_code"].is_number() {
            let arguments = || {
                json!({
                    "command": about["args"]["command"],
                    "output": output.content["output"],
                    "returncode": output.content["exit_code"],
                    "task_id": about["task_id"],
                    "env_type": "",
                })
            };
            if let Some(new) = self.first_text("transform_terminal_output", arguments).await? {
                tools::replace_output(session, output, &new, limit);
            }
        }
        let ended = || tools::with_result(about.clone(), outcome.status, &output.content, ran.unwrap_or(0));
        if self.stop.is_cancelled() {
            hooks::tell(session, "post_tool_call", || tools::traced(&ended()));
        } else {
            self.first_text("post_tool_call", || tools::traced(&ended())).await?;
        }
        if ran.is_some()
            && let Some(new) = self.first_text("transform_tool_result", ended).await?
        {
            tools::replace_result(session, output, &new, limit);
        }
        Ok(outcome)
    }

    async fn first_text(
        &self,
        event: &str,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Option<String>, JournalError> {
        let answers =
            hooks::given(self.turn.session, self.hooks(event, arguments).await?.unwrap_or_default());
        Ok(answers.iter().find_map(Value::as_str).map(str::to_owned))
    }

    async fn hooks(
        &self,
        event: &str,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Option<Answers>, JournalError> {
        if !hooks::listens(self.turn.session, event) {
            return Ok(Some(Vec::new()));
        }
        ask_hooks(self.turn, Some(&self.call.call.id), &self.stop, event, &arguments()).await
    }
}

/// The tool's name and arguments, if it is a call of a tool.
fn tool_of(call: &Call) -> Option<(String, Value)> {
    let is_tool = matches!(call.relayed, None | Some((_, Work::Tool(_))));
    toolbox::unwrap_call(&call.call, false).ok().filter(|(name, _)| is_tool && !toolbox::is_command(name))
}

fn kept(turn: &Turn<'_>, key: &str) -> Option<Value> {
    turn.session.fold().turn.as_ref()?.kept.get(key).cloned()
}
