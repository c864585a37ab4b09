//! The one gate that every tool call passes: judge, ask, journal, run, journal.
//!
//! Invariant: a call that cannot be repeated starts only once "started" is on the disk, and is
//! never started twice.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use talaria_protocol::{
    Action, Answer, Effect, Entry, Event, EventKind, JournalError, Level, Model, Network, Output, Phase,
    Question, Seq, ToolCx, ToolError, ToolStatus, text,
};

use crate::attempt::{Outcome, attempt};
use crate::fold::Call;
use crate::pending::{Draft, Matter, Pending};
use crate::policy::{Case, Verdict};
use crate::rules::Host;
use crate::steps::{StepReport, millis};
use crate::turn::Turn;
use crate::{Mask, Rules, asking, confine, outside, undo};

/// A call that only reads is started this often, in case it is what kills the agent.
const MAX_STARTS: u32 = 3;
const NOT_RUN: &str = "interrupted: the turn was stopped before this call ran";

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

/// A call that may run.
struct Cleared<'a> {
    action: &'a dyn Action,
    case: Case<'a>,
    rules: Arc<Rules>,
    /// The user's reply to the call's own question.
    answer: Option<String>,
}

impl<'a> Gate<'a> {
    /// Works out what the call would do, changing nothing.
    pub fn prepare(turn: &'a Turn<'a>, reply: Seq, index: usize, call: Call) -> Self {
        let (session, mut cx) = (turn.session, context(turn, &call.call.id));
        let cut_off =
            session.fold().turn.as_ref().is_some_and(|state| state.cut_off && index + 1 == state.calls.len());
        let (tool, action) = match session.rules() {
            Ok(rules) => {
                let applying = turn.applying.is_some();
                cx.bounds = session
                    .with_policy(&rules, applying, |policy| confine::bounds(policy, None, Some(session)).0);
                turn.tools.prepare(&call.call, cut_off, &cx)
            }
            Err(cause) => (call.call.name.clone(), Err(ToolError::new(cause))),
        };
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
        let (session, began) = (self.turn.session, Instant::now());
        let routed = self.route().await?;
        let (status, detail) = match &routed {
            Ok(_) => ("ok", "allowed"),
            Err(outcome) => (outcome.status.name(), outcome.output.detail.as_str()),
        };
        self.report(Phase::Route, "route", status, began.elapsed(), detail);
        let was_asked = session.fold().call(&self.call.call.id).is_some_and(|open| open.question.is_some());
        if was_asked && status != ToolStatus::Drafted.name() {
            Pending::remove(&*session.agent.facts, &self.pending_id())?;
        }
        let result = match routed {
            Ok(cleared) => {
                let began = Instant::now();
                let outcome = self.execute(cleared).await?;
                let result = outcome.into_result(&session.agent.rule_book.mask(), millis(began.elapsed()));
                self.report(
                    Phase::Execute,
                    "execute",
                    result.status.name(),
                    began.elapsed(),
                    &result.content,
                );
                result
            }
            Err(outcome) => outcome.into_result(&session.agent.rule_book.mask(), 0),
        };
        let (call, tool, summary) = (self.call.call.id.clone(), self.tool.clone(), self.summary.clone());
        session.record(Some("tool"), Entry::ToolFinished { call, tool, summary, result }).map(drop)
    }

    async fn route(&self) -> Result<Result<Cleared<'_>, Outcome>, JournalError> {
        let session = self.turn.session;
        let refuse = |status, reason: &str| Ok(Err(Outcome::failure(status, reason)));
        let (action, effects) = match self.ready() {
            Ok(ready) => ready,
            Err((status, reason)) => return refuse(status, reason),
        };
        let (case, applying) =
            (Case { tool: &self.tool, action: &self.summary, effects }, self.turn.applying);
        let mut approved = None;
        // The rules may change while a question is open, so a yes is followed by a second look.
        loop {
            let rules = match session.rules() {
                Ok(rules) => rules,
                Err(cause) => return refuse(ToolStatus::Denied, &cause),
            };
            let cleared = |answer| Ok(Ok(Cleared { action, case, rules: Arc::clone(&rules), answer }));
            let question = match session.with_policy(&rules, applying.is_some(), |policy| policy.judge(case))
            {
                Verdict::Allow => match applying {
                    Some(draft) if self.has_changed(draft, action).await => {
                        return refuse(
                            ToolStatus::Failed,
                            "what it would do has changed since it was drafted; ask for it again",
                        );
                    }
                    _ => return cleared(None),
                },
                Verdict::Deny(reason) => {
                    return refuse(
                        ToolStatus::Denied,
                        &format!("refused: this call {reason}. Do not work around it; tell the user"),
                    );
                }
                Verdict::Draft(reason) => return self.draft(action, case, &rules, reason).await.map(Err),
                Verdict::Ask(question) if approved.as_ref() == Some(&question) => return cleared(None),
                Verdict::Ask(question) => question,
            };
            let answer = match self.answer_to(&question, &rules).await? {
                Ok(answer) => answer,
                Err((status, reason)) => return refuse(status, &reason),
            };
            match (&question, answer) {
                (Question::Approval { .. }, Answer::Once | Answer::Session) => {}
                (Question::Approval { grants, .. }, Answer::Always) => {
                    if let Err(cause) = session.agent.rule_book.allow_always(grants) {
                        session
                            .notice(Level::Warning, format!("the yes holds only for this session: {cause}"));
                    }
                }
                (Question::Approval { .. }, Answer::Deny) => {
                    return refuse(
                        ToolStatus::Denied,
                        "the user refused this call; do not try to do the same another way",
                    );
                }
                (Question::Approval { .. }, Answer::Text { text }) => {
                    return refuse(
                        ToolStatus::Denied,
                        &format!("the user refused this call, saying: {text}"),
                    );
                }
                (Question::Clarify { .. }, Answer::Text { text }) => return cleared(Some(text)),
                (Question::Clarify { .. }, _) => {
                    return refuse(ToolStatus::Denied, "the user chose not to answer");
                }
            }
            approved = Some(question);
        }
    }

    /// The action, unless something other than the policy stands in its way.
    fn ready(&self) -> Result<(&dyn Action, &[Effect]), (ToolStatus, &str)> {
        if (self.call.starts > 0 && !self.call.repeatable) || self.call.starts >= MAX_STARTS {
            let reason = "interrupted, outcome unknown: the agent stopped while this call was running. \
                          It may or may not have taken effect, so check before repeating it";
            return Err((ToolStatus::Unknown, reason));
        }
        if self.turn.stop.is_cancelled() {
            return Err((ToolStatus::Interrupted, NOT_RUN));
        }
        // The message may well take the call back.
        if self.turn.session.fold().has_unread_message() {
            return Err((
                ToolStatus::Interrupted,
                "not run: the user wrote first; read that, and call again if it still fits",
            ));
        }
        let (action, effects) =
            self.action.as_ref().map_err(|error| (ToolStatus::Failed, error.message.as_str()))?;
        let arguments =
            || serde_json::from_str::<Value>(&self.call.call.arguments).unwrap_or_default().to_string();
        if !effects.iter().all(Effect::is_repeatable) && Mask::is_in(&arguments()) {
            let reason = "nothing was run: the arguments hold a mask, which would take the place of the real secret. \
                          Leave such lines as they are, by patching only around them";
            return Err((ToolStatus::Failed, reason));
        }
        Ok((&**action, effects))
    }

    async fn answer_to(
        &self,
        question: &Question,
        rules: &Rules,
    ) -> Result<Result<Answer, (ToolStatus, String)>, JournalError> {
        let (session, call, id) = (self.turn.session, &self.call.call.id, self.pending_id());
        // An answer given before a restart holds, but only for the very same question.
        if let Some(answer) =
            self.call.answer.as_ref().filter(|_| self.call.question.as_ref() == Some(question))
        {
            return Ok(Ok(answer.clone()));
        }
        let unaskable = session.with_policy(rules, false, |policy| policy.unaskable(question));
        if let Some(reason) = unaskable
            && asking::left_answer(session, &id, question)?.is_none()
        {
            return Ok(Err((ToolStatus::Denied, reason)));
        }
        let asked = async {
            let _only_question = self.turn.asking.lock().await;
            asking::ask(session, &id, call, question, rules.patience).await
        };
        Ok(match self.turn.stop.run_until_cancelled(asked).await.transpose()? {
            Some(Some(answer)) => Ok(answer),
            Some(None) => Err((ToolStatus::Denied, "refused: the owner did not answer in time".to_owned())),
            None => Err((ToolStatus::Interrupted, NOT_RUN.to_owned())),
        })
    }

    /// Stores the call for the owner to apply.
    async fn draft(
        &self,
        action: &dyn Action,
        case: Case<'_>,
        rules: &Rules,
        reason: String,
    ) -> Result<Outcome, JournalError> {
        let session = self.turn.session;
        let diff = match self.preview(action, case, rules).await {
            Ok(diff) => diff,
            Err(error) => return Ok(Outcome::failure(ToolStatus::Failed, &error.message)),
        };
        let (id, tool, action) = (self.pending_id(), self.tool.clone(), self.summary.clone());
        let draft = Draft {
            call: self.call.call.clone(),
            cwd: self.cx.state.cwd.clone(),
            tool,
            action,
            reason,
            diff: diff.clone(),
        };
        let note = format!(
            "nothing has changed yet: this is stored as draft {id}, which the user can apply with /approve {id}"
        );
        Pending {
            id,
            session: session.info.id.clone(),
            at_ms: session.now_ms(),
            matter: Matter::Draft(draft),
        }
        .put(&*session.agent.facts, None)?;
        Ok(Outcome {
            status: ToolStatus::Drafted,
            output: Output { diff, ..Output::default() },
            transient: false,
        }
        .with("draft", &note))
    }

    async fn preview(
        &self,
        action: &dyn Action,
        case: Case<'_>,
        rules: &Rules,
    ) -> Result<Option<String>, ToolError> {
        let session = self.turn.session;
        let bounds = session.with_policy(rules, true, |policy| confine::bounds(policy, Some(case), None).0);
        let diff = action.preview(&ToolCx { bounds, ..self.cx.clone() }).await?;
        Ok(diff.map(|diff| session.agent.rule_book.mask().hide(&diff).into_owned()))
    }

    /// Whether the call would now do other than the owner was shown. Lines that have only moved do not count.
    async fn has_changed(&self, draft: &Draft, action: &dyn Action) -> bool {
        let edits = |diff: &Option<String>| -> Vec<String> {
            diff.iter()
                .flat_map(|diff| diff.lines())
                .filter(|line| line.starts_with(['+', '-']))
                .map(str::to_owned)
                .collect()
        };
        let (Some(effects), Ok(rules)) = (self.effects(), self.turn.session.rules()) else { return true };
        let case = Case { tool: &self.tool, action: &self.summary, effects };
        // If there is no preview, running it gives the true cause.
        draft.action != self.summary
            || self.preview(action, case, &rules).await.is_ok_and(|diff| edits(&diff) != edits(&draft.diff))
    }

    async fn execute(
        &self,
        Cleared { action, case, rules, answer }: Cleared<'_>,
    ) -> Result<Outcome, JournalError> {
        let session = self.turn.session;
        let (settings, effects) = (&session.agent.settings, case.effects);
        let repeatable = effects.iter().all(Effect::is_repeatable);
        let applying = self.turn.applying.is_some();
        let (bounds, doorman) = session
            .with_policy(&rules, applying, |policy| confine::bounds(policy, Some(case), Some(session)));
        let recording = undo::before_call(self.turn, &rules, effects, [&self.cx.bounds, &bounds]).await;
        if self.turn.stop.is_cancelled() {
            undo::after_call(session, recording).await;
            return Ok(Outcome::failure(ToolStatus::Interrupted, NOT_RUN));
        }
        let (call, tool, summary) = (self.call.call.id.clone(), self.tool.clone(), self.summary.clone());
        session
            .record(Some("agent"), Entry::ToolStarted { call, tool, summary, effects: effects.to_vec() })?;
        if bounds.network == Network::Direct {
            bounds.egress.unwatched("a command on this machine's own network");
        }
        if !repeatable {
            session.agent.journal.sync().await?;
        }

        let timeout = action.timeout().unwrap_or(Duration::from_secs(settings.tool_timeout.get()));
        let mut retries = 0;
        let outcome = loop {
            let (stop, answer, bounds) = (self.turn.stop.child_token(), answer.clone(), bounds.clone());
            let outcome = attempt(action, &ToolCx { stop, answer, bounds, ..self.cx.clone() }, timeout).await;
            if !(outcome.transient && repeatable && retries < settings.tool_retries)
                || self.turn.stop.is_cancelled()
            {
                break outcome;
            }
            retries += 1;
            tracing::warn!(session = %session.info.id, "trying {} again: {}", self.tool, outcome.output.detail);
            self.turn
                .stop
                .run_until_cancelled(tokio::time::sleep(Duration::from_millis(100) * retries))
                .await;
        };
        undo::after_call(session, recording).await;
        self.mark(effects, &outcome.output.content)?;
        Ok(match doorman.refusals() {
            refusals if refusals.is_empty() => outcome,
            refusals => outcome.with("blocked", &refusals.join("\n")),
        })
    }

    /// Marks the session before it is shown what a call brought from outside.
    fn mark(&self, effects: &[Effect], content: &Value) -> Result<(), JournalError> {
        let session = self.turn.session;
        for effect in effects {
            let (source, url) = match effect {
                Effect::Fetch { url } => (url.clone(), url),
                Effect::Send { url } => (Host::of_url(url).to_string(), url),
                _ => continue,
            };
            let mut links = outside::urls_in(&strings_of(content));
            // A server may echo what the model composed, which must not then pass for a page's own link.
            let composed = |effect: &Effect| {
                let outside = &session.fold().outside;
                outside.influence().is_some()
                    && !matches!(effect, Effect::Fetch { url } if outside.is_given(url))
            };
            if effects.iter().any(composed) {
                links.retain(|link| Host::of_url(link) == Host::of_url(url) && composed(effect));
            }
            links.retain(|link| !session.fold().outside.is_given(link));
            session.record(Some("tool"), Entry::Marked { source, links })?;
        }
        Ok(())
    }

    fn pending_id(&self) -> String {
        Pending::id_of(&self.turn.session.info.id, self.reply, self.index)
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

fn strings_of(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings_of).collect(),
        Value::Object(fields) => fields.values().map(strings_of).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
    }
}

fn context(turn: &Turn<'_>, call: &str) -> ToolCx {
    let (session, agent) = (turn.session, &turn.session.agent);
    let (seq, mut state) = {
        let fold = session.fold();
        (fold.seq, fold.state.clone())
    };
    turn.applying.into_iter().for_each(|draft| state.cwd.clone_from(&draft.cwd));
    // Weak, so that a background command cannot hold the link open.
    let (events, notices, call) = (session.events.downgrade(), session.notices.clone(), call.to_owned());
    let (limit, mask) = (output_limit(turn.model, agent.output_limit), agent.rule_book.mask());
    ToolCx {
        state,
        progress: Arc::new(move |line| {
            let kind = EventKind::ToolOutput { call: call.clone(), line: mask.hide(&line).into_owned() };
            if let Some(events) = events.upgrade() {
                drop(events.send(Event { seq, replayed: false, kind }));
            }
        }),
        notify: Arc::new(move |text| drop(notices.send(text))),
        ..ToolCx::new(session.info.id.clone(), session.info.workspace.clone(), session.spill_dir(), limit)
    }
}

/// Keeps one result to about a fifth of the context window, at three bytes a token.
fn output_limit(model: &dyn Model, configured: usize) -> usize {
    let window = model.window().or(model.info().small.then_some(8192));
    window.map_or(configured, |tokens| (tokens as usize * 3 / 5).max(3000).min(configured))
}
