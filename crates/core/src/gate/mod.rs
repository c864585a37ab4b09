//! The one gate that every tool call passes: judge, ask, journal, run, journal.
//!
//! Invariant: a call that cannot be repeated starts only once "started" is on the disk, and is
//! never started twice. One that went to a worker is waited for again after a restart.

mod attempt;
mod drafts;
mod execute;
mod hooked;
mod pictures;
mod relay;
mod route;
mod work;

use std::sync::Arc;
use std::time::{Duration, Instant};

use talaria_protocol::{
    Action, Asker, Author, CancellationToken, Effect, Entry, Event, EventKind, JournalError, Level,
    Permissions, Phase, RELAYED_OUTPUT_BYTES, Relayed, Seq, Ticket, ToolCx, ToolError, ToolStatus, Work,
    text,
};

use crate::fold::Call;
use crate::inbox::Arrival;
use crate::pending::Pending;
use crate::policy::{Case, Stance};
use crate::steps::{StepReport, millis};
use crate::turn::Turn;
use crate::{Rules, confine, delegation, toolbox};
pub(crate) use hooked::{ask_hooks, rewritten};
pub(crate) use relay::{Holds, Line};
use work::{Consult, Pause};

const NOT_RUN: &str = "interrupted: the turn was stopped before this call ran";

pub(crate) struct Gate<'a> {
    turn: &'a Turn<'a>,
    /// The entry that made the call, and the call's place in it.
    reply: Seq,
    index: usize,
    call: Call,
    /// The tool's own name, even when it was called through the bridge.
    tool: String,
    summary: String,
    cx: ToolCx,
    action: Result<(Box<dyn Action + 'a>, Vec<Effect>), ToolError>,
    stance: Stance,
    stop: CancellationToken,
    /// Overrides the action's.
    timeout: Option<Duration>,
    /// How many calls it lies within.
    depth: usize,
    /// Whether a hook made it, or a call that it lies within.
    by_hook: bool,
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
    /// Works out what a reply's call would do, changing nothing.
    pub fn prepare(turn: &'a Turn<'a>, reply: Seq, index: usize, call: Call) -> Self {
        let stance = Stance { applying: turn.applying.is_some(), ..Stance::default() };
        let mut cx = context(turn, &call.call.id, asker(turn), output_limit(turn));
        cx.ticket = Some(ticket(turn, &call, (reply, index)));
        Self { reply, index, ..Self::of(turn, call, index, cx, stance) }
    }

    /// The same for a call that this one relays. A yes to a draft does not reach that far.
    fn prepare_relayed(&self, call: Call, relayed: &Relayed, stop: CancellationToken) -> Self {
        let (turn, heeds) = (self.turn, self.stance.heeds || !relayed.fixed);
        let stance = Stance { applying: false, heeds, named: relayed.named.clone() };
        let asker = Asker { accepted: false, ..Asker::clone(&self.cx.asker) };
        let (reply, depth) = (call.relayed.as_ref().map_or(0, |(seq, _)| *seq), self.depth + 1);
        let mut cx = context(turn, &call.call.id, asker, RELAYED_OUTPUT_BYTES);
        cx.ticket = Some(ticket(turn, &call, (reply, 0)));
        cx.relayed = Some(call.call.id.clone());
        let (timeout, by_hook) = (relayed.timeout, self.by_hook);
        Self { reply, stop, timeout, depth, by_hook, ..Self::of(turn, call, 0, cx, stance) }
    }

    fn of(turn: &'a Turn<'a>, call: Call, index: usize, mut cx: ToolCx, stance: Stance) -> Self {
        let (tool, action) = match turn.session.rules() {
            Ok(rules) => {
                turn.session.with_policy(&rules, &stance, |policy| {
                    cx.bounds = confine::bounds(policy, None, Some(turn.session)).0;
                    let asker = Arc::make_mut(&mut cx.asker);
                    asker.after_outside_text = policy.influence().is_some();
                    // A draft must mean the same when it is applied, where these words may not have been said.
                    if policy.level() == Permissions::Draft {
                        asker.said = Arc::default();
                    }
                });
                action(turn, &call, index, &cx)
            }
            Err(cause) => (call.call.name.clone(), Err(ToolError::new(cause))),
        };
        let summary = match &action {
            _ if call.starts > 0 => call.summary.clone(),
            Ok(action) => action.summary(),
            Err(_) => text::preview(&call.call.arguments, 120),
        };
        let action = action.map(|action| {
            let effects = if action.rejoins() { call.effects.clone() } else { action.effects() };
            (action, effects)
        });
        let (stop, timeout, by_hook) = (turn.stop.clone(), None, false);
        Self {
            turn,
            reply: 0,
            index,
            call,
            tool,
            summary,
            cx,
            action,
            stance,
            stop,
            timeout,
            depth: 0,
            by_hook,
        }
    }

    /// Asks the worker that holds the call's state, if one does, what the call would do there.
    pub async fn locate(&mut self) {
        let Ok((action, _)) = &self.action else { return };
        let Some(Some(located)) = self.stop.run_until_cancelled(action.locate(&self.cx)).await else {
            return;
        };
        self.action = located.map(|action| {
            let effects = action.effects();
            self.summary = action.summary();
            (action as Box<dyn Action + 'a>, effects)
        });
    }

    /// `None` if the call makes no sense as things stand.
    pub fn effects(&self) -> Option<&[Effect]> {
        self.action.as_ref().ok().map(|(_, effects)| effects.as_slice())
    }

    /// Takes the call to its journalled result.
    pub async fn pass(mut self) -> Result<(), JournalError> {
        let (session, began, about) = (self.turn.session, Instant::now(), self.for_hooks());
        let routed = match self.guard(about.as_ref()).await? {
            Some(blocked) => Err(blocked),
            None => self.route().await?,
        };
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
                let outcome = self.transformed(about, outcome, Some(millis(began.elapsed()))).await?;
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
            Err(outcome) => {
                self.transformed(about, outcome, None).await?.into_result(&session.agent.rule_book.mask(), 0)
            }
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

/// Has the server or plugin that the call may mean list its tools, if it has yet to.
pub(crate) async fn discover(turn: &Turn<'_>, call: &Call, stop: &CancellationToken) {
    if matches!(call.relayed, None | Some((_, Work::Tool(_)))) {
        let failures = stop.run_until_cancelled(turn.tools.discover_for(&call.call)).await;
        failures.into_iter().flatten().for_each(|cause| turn.session.notice(Level::Warning, cause));
    }
}

/// The name of the tool that the call means, and its action.
fn action<'a>(
    turn: &'a Turn<'a>,
    call: &Call,
    index: usize,
    cx: &ToolCx,
) -> (String, Result<Box<dyn Action + 'a>, ToolError>) {
    let action: Box<dyn Action> = match &call.relayed {
        Some((_, Work::Model(prompt))) => Box::new(Consult { turn, prompt: prompt.clone() }),
        Some((seq, Work::Agent(assignment))) => delegation::action(turn, *seq, assignment.clone()),
        Some((_, Work::Approve { text })) => {
            let reason = "is a workflow's step that waits for a yes".to_owned();
            Box::new(Pause { text: text.clone(), effect: Effect::Confirm { reason } })
        }
        Some((_, Work::Ask { question, choices })) => {
            let effect = Effect::Ask { question: question.clone(), choices: choices.clone() };
            Box::new(Pause { text: question.clone(), effect })
        }
        Some((_, Work::Tool(_))) | None => {
            let own_turn = |is: &dyn Fn(&crate::fold::Turn) -> bool| {
                call.relayed.is_none() && turn.session.fold().turn.as_ref().is_some_and(is)
            };
            let cut_off = own_turn(&|state| state.cut_off && index + 1 == state.calls.len());
            let (tool, action) = turn.tools.prepare(&call.call, cut_off, cx);
            if toolbox::is_command(&tool) && !own_turn(&|state| state.is_directed) {
                return (tool, Err(ToolError::new("that is a slash command, which only a person can give")));
            }
            return (tool, action.map(|action| action as Box<dyn Action + 'a>));
        }
    };
    (call.call.name.clone(), Ok(action))
}

fn context(turn: &Turn<'_>, call: &str, asker: Asker, limit: usize) -> ToolCx {
    let (session, agent) = (turn.session, &turn.session.agent);
    let (seq, mut state) = {
        let fold = session.fold();
        (fold.seq, fold.state.clone())
    };
    turn.applying.into_iter().for_each(|draft| state.cwd.clone_from(&draft.cwd));
    // Weak, so that a background command cannot hold the link open.
    let (events, notices, call) = (session.events.downgrade(), session.notices.clone(), call.to_owned());
    let mask = agent.rule_book.mask();
    ToolCx {
        state,
        asker: Arc::new(asker),
        relay: Line::idle(turn.tools),
        progress: Arc::new(move |line| {
            let kind = EventKind::ToolOutput { call: call.clone(), line: mask.hide(&line).into_owned() };
            if let Some(events) = events.upgrade() {
                drop(events.send(Event { seq, replayed: false, kind }));
            }
        }),
        notify: Arc::new(move |text| drop(notices.send(Arrival::Notice(text)))),
        ..ToolCx::new(session.info.id.clone(), session.info.workspace.clone(), session.spill_dir(), limit)
    }
}

fn ticket(Turn { session, .. }: &Turn<'_>, call: &Call, entry: (Seq, usize)) -> Ticket {
    Ticket {
        source: session.info.source.clone(),
        began_at_ms: session.info.started_at_ms,
        entry,
        retries: 0,
        is_spent: call.is_spent(),
        timeout: Duration::ZERO,
        session: session.handle(),
    }
}

fn asker(turn: &Turn<'_>) -> Asker {
    let (session, mut audience) = (turn.session, turn.session.audience(turn.tools));
    let (filed, mut author) = match &session.errand {
        Some(errand) => ((errand.session.clone(), errand.turn), errand.author()),
        None => {
            let (root, turn) = session.filed_under(turn.seq);
            ((root.info.id.clone(), turn), Author::Conversation)
        }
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
fn output_limit(Turn { session, model, .. }: &Turn<'_>) -> usize {
    if session.door.direct {
        return RELAYED_OUTPUT_BYTES;
    }
    let configured = session.agent.output_limit;
    let window = model.window().or(model.info().small.then_some(8192));
    window.map_or(configured, |tokens| (tokens as usize * 3 / 5).max(3000).min(configured))
}
