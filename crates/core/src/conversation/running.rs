//! Runs a turn while listening to its link.

use std::time::Duration;

use talaria_protocol::{
    Answer, CancellationToken, EndReason, Ending, Entry, EventKind, JournalError, Level, Op, Phase, Seq, text,
};

use super::{Conversation, Incoming, input_entry};
use crate::delegation::Children;
use crate::directed::Unopened;
use crate::inbox::Arrival;
use crate::pending::Draft;
use crate::session::Session;
use crate::steps::StepReport;
use crate::turn::Turn;
use crate::{asides, commands, hooks, lessons};

/// How long the steps that are under way have to finish when their turn is put off.
const LAST_STEPS: Duration = Duration::from_secs(3);

impl Conversation {
    /// Runs the open turn to its end, taking steering, answers and interrupts meanwhile.
    pub(super) async fn run_turn(
        &mut self,
        applying: Option<&Draft>,
    ) -> Result<Option<EndReason>, JournalError> {
        let (session, is_directed) = (&*self.session, self.session.fold().is_directed());
        let unopened = is_directed || applying.is_some();
        let Some(model) = self.model.as_deref().or(unopened.then_some(&Unopened)) else { return Ok(None) };
        let Some((seq, started_at_ms, request)) = open_turn(session) else { return Ok(None) };
        session.emit(EventKind::Busy);
        StepReport { input: &request, ..StepReport::new(Phase::Identify, seq, seq, None) }.send(session);

        let stop = CancellationToken::new();
        // Whatever ends this function, nothing that the turn began goes on unwatched.
        let _stop_on_exit = stop.drop_guard_ref();
        let turn = Turn {
            session,
            model,
            has_model: self.model.is_some(),
            other_models: Default::default(),
            choice: &self.choice,
            tools: &self.tools,
            seq,
            stop: stop.clone(),
            asking: Default::default(),
            holds: Default::default(),
            applying,
        };
        let mut untitled = session.fold().starts.len() == 1
            && applying.is_none()
            && !is_directed
            && session.parent.is_none()
            && !session.door.background;
        let mut title = std::pin::pin!(asides::give_title(turn.caller(), &request));
        let mut work = std::pin::pin!(turn.run());
        let mut queued = Vec::new();
        let mut ending = loop {
            let arrival = tokio::select! {
                biased;
                // Once it is stopping, what arrives belongs to the next turn.
                arrival = self.inbox.next(), if !stop.is_cancelled() => arrival,
                () = &mut title, if untitled => {
                    untitled = false;
                    continue;
                }
                ending = &mut work => break ending?,
            };
            match arrival {
                Some(Arrival::Op(Op::Input { key, text, images })) => {
                    steer(session, Incoming { key, text, images, ..Incoming::default() }).await?
                }
                Some(Arrival::Notice(text)) => steer(session, Incoming::notice(text)).await?,
                Some(Arrival::Report(report)) => {
                    if let Some((key, text)) = report.accept(session)? {
                        steer(session, Incoming { key, ..Incoming::notice(text) }).await?;
                    }
                }
                Some(Arrival::Op(Op::Note { key, text, outside })) => {
                    lessons::note(session, key, &text, outside).await?
                }
                Some(Arrival::Op(Op::Call { key, .. })) if session.fold().has_seen(&key) => {}
                Some(Arrival::Op(Op::Close | Op::Call { .. })) => {
                    session.notice(Level::Warning, commands::BUSY)
                }
                Some(Arrival::Op(Op::Answer { call, answer })) => settle(session, call, answer)?,
                Some(Arrival::Op(Op::Command { line })) => {
                    if let Some(text) = commands::run_during_turn(&turn, &line, &mut queued) {
                        steer(session, Incoming { text, ..Incoming::default() }).await?
                    }
                }
                // To leave, or to be shut down, is no answer.
                None if session.fold().only_waits_for_an_answer() => {
                    session
                        .notice(Level::Warning, "the question stays open; `talaria approvals list` shows it");
                    return Ok(None);
                }
                // Such a door comes back, and no model could tell it where a stopped turn should go on.
                None if session.door.direct && session.door.carry_on && session.fold().can_be_put_off() => {
                    tokio::select! {
                        biased;
                        ending = &mut work => break ending?,
                        _ = tokio::time::timeout(LAST_STEPS, turn.holds.close()) => {}
                    }
                    return session.agent.journal.sync().await.map(|()| None);
                }
                Some(Arrival::Op(Op::Interrupt)) => {
                    stop.cancel();
                    Children::stop(session)?;
                }
                None => stop.cancel(),
            }
        };

        session.agent.rule_book.mask().hide_in(&mut ending.message);
        let Ending { reason, message, .. } = ending.clone();
        if !matches!(reason, EndReason::Answered | EndReason::Interrupted) {
            tracing::error!(session = %session.info.id, "{message}");
        }
        let answer = session.fold().answer().map(|answer| text::preview(answer, 300));
        let took = Duration::from_millis((session.now_ms() - started_at_ms).max(0).unsigned_abs());
        let step = StepReport::new(Phase::Terminate, seq, session.fold().seq + 1, Some(seq));
        StepReport {
            status: reason.name(),
            took,
            input: &request,
            output: &answer.unwrap_or(message),
            ..step
        }
        .send(session);
        session.commit(Some("agent"), vec![Entry::Ended(ending)]).await?;
        hooks::turn_ended(&turn, reason);
        if untitled && !stop.is_cancelled() {
            title.await;
        }
        self.inbox.hold(queued);
        Ok(Some(reason))
    }
}

/// The open turn's first entry, start time and request.
fn open_turn(session: &Session) -> Option<(Seq, i64, String)> {
    let fold = session.fold();
    let turn = fold.turn.as_ref()?;
    Some((turn.seq, turn.started_at_ms, text::preview(fold.history.request(turn.seq).next()?, 300)))
}

async fn steer(session: &Session, message: Incoming) -> Result<(), JournalError> {
    let source = message.source;
    match input_entry(session, message.fitted(session).await) {
        Some(input) => session.commit(source, vec![input]).await.map(|_| session.answered.notify_waiters()),
        None => Ok(()),
    }
}

/// Records the answer to an open question; any other answer is stale and means nothing.
fn settle(session: &Session, call: String, answer: Answer) -> Result<(), JournalError> {
    if session.fold().call(&call).is_some_and(|open| open.question.is_some() && open.answer.is_none()) {
        session.record(None, Entry::Answered { call, answer })?;
        session.answered.notify_waiters();
    }
    Ok(())
}
