//! The one gate that every tool call passes: judge, ask, journal, run, journal.
//!
//! Invariant: a call that cannot be repeated starts only once "started" is on the disk, and is
//! never started twice.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Answer, Effect, Entry, Event, EventKind, JournalError, Model, Output, Phase, Question, Seq,
    ToolCx, ToolError, ToolResult, ToolStatus, text,
};

use crate::fold::Call;
use crate::policy::{self, Verdict};
use crate::steps::{StepReport, millis};
use crate::turn::Turn;

/// How long a stopped call has to clean up and hand over what it has.
const GRACE: Duration = Duration::from_secs(2);
/// A call that only reads is started this often, in case it is what kills the agent.
const MAX_STARTS: u32 = 3;

pub(crate) struct Gate<'a> {
    turn: &'a Turn<'a>,
    /// The reply that made the call, and the call's place in it.
    reply: Seq,
    index: usize,
    call: Call,
    /// The tool's own name, even when it was called through the bridge.
    tool: String,
    summary: String,
    cx: ToolCx,
    action: Result<(Box<dyn Action>, Vec<Effect>), ToolError>,
}

/// A call that may run, with the user's reply to its question.
type Cleared<'a> = (&'a dyn Action, &'a [Effect], Option<String>);
/// Why a call does not run.
type Refusal = (ToolStatus, String);

impl<'a> Gate<'a> {
    /// Works out what the call would do, changing nothing.
    pub fn prepare(turn: &'a Turn<'a>, reply: Seq, index: usize, call: Call) -> Self {
        let cx = context(turn, &call.call.id);
        let cut_off = turn
            .session
            .fold()
            .turn
            .as_ref()
            .is_some_and(|state| state.cut_off && index + 1 == state.calls.len());
        let (tool, action) = turn.tools.prepare(&call.call, cut_off, &cx);
        let summary = match &action {
            _ if call.starts > 0 => call.summary.clone(),
            Ok(action) => action.summary(),
            Err(_) => text::preview(&call.call.arguments, 120),
        };
        let action = action.map(|action| {
            let effects = action.effects();
            (action, effects)
        });
        Self { turn, reply, index, call, tool, summary, cx, action }
    }

    /// `None` if the call makes no sense as things stand.
    pub fn effects(&self) -> Option<&[Effect]> {
        self.action.as_ref().ok().map(|(_, effects)| effects.as_slice())
    }

    /// Takes the call to its journalled result.
    pub async fn pass(self) -> Result<(), JournalError> {
        let began = Instant::now();
        let routed = self.route().await?;
        let (status, detail) = routed
            .as_ref()
            .map_or_else(|(status, reason)| (status.name(), reason.as_str()), |_| ("ok", "allowed"));
        self.report(Phase::Route, "route", status, began.elapsed(), detail);
        let result = match routed {
            Ok((action, effects, answer)) => self.execute(action, effects, answer).await?,
            Err((status, reason)) => failure(status, &reason, Output::default()),
        };
        let (call, tool, summary) = (self.call.call.id.clone(), self.tool.clone(), self.summary.clone());
        self.turn.session.record(Some("tool"), Entry::ToolFinished { call, tool, summary, result })?;
        Ok(())
    }

    async fn route(&self) -> Result<Result<Cleared<'_>, Refusal>, JournalError> {
        let refuse = |status, reason: &str| Ok(Err((status, reason.to_owned())));
        if (self.call.starts > 0 && !self.call.repeatable) || self.call.starts >= MAX_STARTS {
            return refuse(
                ToolStatus::Unknown,
                "interrupted, outcome unknown: the agent stopped while this call was running. \
                 It may or may not have taken effect, so check before repeating it",
            );
        }
        let not_run = "interrupted: the turn was stopped before this call ran";
        if self.turn.stop.is_cancelled() {
            return refuse(ToolStatus::Interrupted, not_run);
        }
        // The message may well take the call back.
        if self.turn.session.fold().has_unread_message() {
            return refuse(
                ToolStatus::Interrupted,
                "not run: the user wrote first; read that, and call again if it still fits",
            );
        }
        let (action, effects) = match &self.action {
            Ok((action, effects)) => (&**action, effects.as_slice()),
            Err(error) => return refuse(ToolStatus::Failed, &error.message),
        };
        let verdict = policy::judge(
            &self.tool,
            &self.summary,
            effects,
            self.turn.door,
            &self.turn.session.fold().allowed,
        );
        let question = match verdict {
            Verdict::Allow => return Ok(Ok((action, effects, None))),
            Verdict::Deny(reason) => return refuse(ToolStatus::Denied, &reason),
            Verdict::Ask(question) => question,
        };
        let Some(answer) = self.turn.stop.run_until_cancelled(self.ask(&question)).await else {
            return refuse(ToolStatus::Interrupted, not_run);
        };
        match (question, answer?) {
            (Question::Approval { .. }, Answer::Once | Answer::Session) => Ok(Ok((action, effects, None))),
            (Question::Approval { .. }, Answer::Deny) => refuse(
                ToolStatus::Denied,
                "the user refused this call; do not try to do the same another way",
            ),
            (Question::Approval { .. }, Answer::Text { text }) => {
                refuse(ToolStatus::Denied, &format!("the user refused this call, saying: {text}"))
            }
            (Question::Clarify { .. }, Answer::Text { text }) => Ok(Ok((action, effects, Some(text)))),
            (Question::Clarify { .. }, Answer::Once | Answer::Session | Answer::Deny) => {
                refuse(ToolStatus::Denied, "the user chose not to answer")
            }
        }
    }

    async fn ask(&self, question: &Question) -> Result<Answer, JournalError> {
        // An answer given before a restart holds, but only for the very same question.
        if let (Some(asked), Some(answer)) = (&self.call.question, &self.call.answer)
            && asked == question
        {
            return Ok(answer.clone());
        }
        let (session, call) = (self.turn.session, &self.call.call.id);
        let _only_question = self.turn.asking.lock().await;
        session.record(Some("agent"), Entry::Asked { call: call.clone(), question: question.clone() })?;
        loop {
            let answered = session.answered.notified();
            if let Some(answer) = session.fold().call(call).and_then(|open| open.answer.clone()) {
                return Ok(answer);
            }
            answered.await;
        }
    }

    async fn execute(
        &self,
        action: &dyn Action,
        effects: &[Effect],
        answer: Option<String>,
    ) -> Result<ToolResult, JournalError> {
        let session = self.turn.session;
        let settings = &session.agent.settings;
        let repeatable = effects.iter().all(Effect::is_repeatable);
        let (call, tool, summary) = (self.call.call.id.clone(), self.tool.clone(), self.summary.clone());
        session
            .record(Some("agent"), Entry::ToolStarted { call, tool, summary, effects: effects.to_vec() })?;
        if !repeatable {
            session.agent.journal.sync().await?;
        }

        let began = Instant::now();
        let timeout = action.timeout().unwrap_or(Duration::from_secs(settings.tool_timeout.get()));
        let mut retries = 0;
        let mut result = loop {
            let cx = ToolCx { stop: self.turn.stop.child_token(), answer: answer.clone(), ..self.cx.clone() };
            let (result, transient) = attempt(action, &cx, timeout).await;
            if !(transient && repeatable && retries < settings.tool_retries) || self.turn.stop.is_cancelled()
            {
                break result;
            }
            retries += 1;
            tracing::warn!(session = %session.info.id, "trying {} again: {}", self.tool, result.detail);
            self.turn
                .stop
                .run_until_cancelled(tokio::time::sleep(Duration::from_millis(100) * retries))
                .await;
        };
        result.duration_ms = millis(began.elapsed());
        self.report(Phase::Execute, "execute", result.status.name(), began.elapsed(), &result.content);
        Ok(result)
    }

    fn report(&self, phase: Phase, name: &str, status: &str, took: Duration, output: &str) {
        let step = StepReport::new(
            phase,
            self.turn.seq,
            format!("{}.{}.{name}", self.reply, self.index),
            Some(self.reply),
        );
        StepReport { tool: Some(&self.tool), status, took, input: &self.summary, output, ..step }
            .send(self.turn.session);
    }
}

/// Runs the action once, and says whether another try could go better.
async fn attempt(action: &dyn Action, cx: &ToolCx, timeout: Duration) -> (ToolResult, bool) {
    let mut run = AssertUnwindSafe(action.run(cx)).catch_unwind().map(|outcome| {
        outcome.unwrap_or_else(|_| Err(ToolError::new("the tool crashed; this is a bug in Talaria")))
    });
    let (status, reason) = tokio::select! {
        // The stop comes first, or a call that returns because of it would pass for finished.
        biased;
        () = cx.stop.cancelled() => {
            (ToolStatus::Interrupted, "interrupted: the turn was stopped while this call was running".to_owned())
        }
        outcome = tokio::time::timeout(timeout, &mut run) => match outcome {
            Ok(Ok(output)) => return (success(output), false),
            Ok(Err(error)) => return (failure(ToolStatus::Failed, &error.message, Output::default()), error.transient),
            Err(_) => (ToolStatus::TimedOut, format!("timed out after {} s and was stopped", timeout.as_secs())),
        },
    };
    cx.stop.cancel();
    let partial = tokio::time::timeout(GRACE, run).await.ok().and_then(Result::ok).unwrap_or_default();
    (failure(status, &reason, partial), status == ToolStatus::TimedOut)
}

fn success(output: Output) -> ToolResult {
    ToolResult {
        status: if output.failed { ToolStatus::Failed } else { ToolStatus::Ok },
        content: output.content.to_string(),
        detail: output.detail,
        diff: output.diff,
        changes: output.changes,
        duration_ms: 0,
    }
}

/// A result that gives `reason` beside whatever the call had to show.
fn failure(status: ToolStatus, reason: &str, mut partial: Output) -> ToolResult {
    match &mut partial.content {
        Value::Object(fields) => drop(fields.insert("error".to_owned(), reason.into())),
        other => *other = json!({ "error": reason }),
    }
    partial.detail = format!("{reason}\n{}", partial.detail).trim_end().to_owned();
    ToolResult { status, ..success(partial) }
}

fn context(turn: &Turn<'_>, call: &str) -> ToolCx {
    let (session, agent) = (turn.session, &turn.session.agent);
    let (seq, state) = {
        let fold = session.fold();
        (fold.seq, fold.state.clone())
    };
    // Weak, so that a background command cannot hold the link open.
    let (events, notices, call) = (session.events.downgrade(), session.notices.clone(), call.to_owned());
    let limit = output_limit(turn.model, agent.output_limit);
    ToolCx {
        state,
        progress: Arc::new(move |line| {
            let kind = EventKind::ToolOutput { call: call.clone(), line };
            if let Some(events) = events.upgrade() {
                drop(events.send(Event { seq, replayed: false, kind }));
            }
        }),
        notify: Arc::new(move |text| drop(notices.send(text))),
        ..ToolCx::new(
            session.info.id.clone(),
            session.info.workspace.clone(),
            agent.spill_root.join(&session.info.id),
            limit,
        )
    }
}

/// Keeps one result to about a fifth of the context window, at three bytes a token.
fn output_limit(model: &dyn Model, configured: usize) -> usize {
    let window = model.window().or(model.info().small.then_some(8192));
    window.map_or(configured, |tokens| (tokens as usize * 3 / 5).max(3000).min(configured))
}
