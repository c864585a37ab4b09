//! The one gate that every tool call passes: judge, ask, journal, run, journal.
//!
//! Invariant: a call that cannot be repeated starts only once "started" is on the disk, and is
//! never started twice.

mod attempt;
mod drafts;
mod execute;
mod route;

use std::sync::Arc;
use std::time::{Duration, Instant};

use talaria_protocol::{
    Action, Asker, Author, Effect, Entry, Event, EventKind, JournalError, Model, Permissions, Phase, Seq,
    ToolCx, ToolError, ToolStatus, text,
};

use crate::fold::Call;
use crate::pending::Pending;
use crate::policy::Case;
use crate::steps::{StepReport, millis};
use crate::turn::Turn;
use crate::{Rules, confine};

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
                // A draft must mean the same when it is applied, where these words may not have been said.
                if session.with_policy(&rules, applying, |policy| policy.level()) == Permissions::Draft {
                    Arc::make_mut(&mut cx.asker).said = Arc::default();
                }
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
        asker: Arc::new(asker(turn)),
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

fn asker(turn: &Turn<'_>) -> Asker {
    let (session, mut audience) = (turn.session, turn.session.audience(turn.tools));
    let (filed, mut author) = match &session.errand {
        Some(errand) => ((errand.session.clone(), errand.turn), errand.author()),
        None => ((session.info.id.clone(), turn.seq), Author::Conversation),
    };
    if let Some(draft) = turn.applying {
        (audience.role, audience.chat, author) = (draft.role.clone(), draft.chat.clone(), draft.author);
    }
    let (mask, fold) = (session.agent.rule_book.mask(), session.fold());
    Asker {
        audience,
        filed,
        author,
        after_outside_text: fold.outside.influence().is_some(),
        // A key that was handed over must not be quoted into a memory or its history.
        said: Arc::new(fold.outside.said.iter().map(|said| mask.hide(said).into_owned()).collect()),
        prompt: Arc::clone(&fold.system),
        accepted: turn.applying.is_some(),
    }
}

/// Keeps one result to about a fifth of the context window, at three bytes a token.
fn output_limit(model: &dyn Model, configured: usize) -> usize {
    let window = model.window().or(model.info().small.then_some(8192));
    window.map_or(configured, |tokens| (tokens as usize * 3 / 5).max(3000).min(configured))
}
