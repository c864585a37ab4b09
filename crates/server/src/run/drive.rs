//! Holds a run's link from its message to its end, and writes what it hears into the run's log.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use talaria_protocol::{Answer, CancellationToken, EndReason, Event, EventKind, Level, Link, Op, Seq};
use tokio::sync::{mpsc, watch};

use super::{About, Log, Message, Outcome, Queue, Run, Step, StepKind, stored};
use crate::{Api, ApiError, Caller, Result, now_ms};

struct Driver {
    api: Arc<Api>,
    run: Arc<Run>,
    caller: Caller,
    answers: mpsc::UnboundedReceiver<(String, Answer)>,
    /// Until it is sent.
    message: Option<Message>,
    reasoning: String,
    outside: Option<String>,
    last_error: Option<String>,
}

/// `log` has what a run that was cut short had done.
pub(super) fn spawn(
    api: &Arc<Api>,
    caller: Caller,
    about: About,
    detached: bool,
    log: Log,
    message: Message,
) -> Arc<Run> {
    let (sender, answers) = mpsc::unbounded_channel();
    let (log, stop) = (watch::Sender::new(log), caller.changed.child_token());
    let run = Arc::new(Run { about, detached, log, stop, answers: sender });
    let (About { id, session, .. }, released) = (&run.about, CancellationToken::new());
    let mut live = api.runs.live();
    let before = live.queues.remove(session);
    let unfinished = before.as_ref().map_or(0, |queue| queue.unfinished) + 1;
    live.queues.insert(session.clone(), Queue { unfinished, last: (id.clone(), released.clone()) });
    live.runs.insert(id.clone(), run.clone());
    let driver = Driver {
        api: api.clone(),
        run: run.clone(),
        caller,
        answers,
        message: Some(message),
        reasoning: String::new(),
        outside: None,
        last_error: None,
    };
    tokio::spawn(driver.drive(before.map(|queue| queue.last.1), released));
    run
}

impl Driver {
    async fn drive(mut self, before: Option<CancellationToken>, released: CancellationToken) {
        let (run, _release) = (self.run.clone(), released.drop_guard());
        let turn = || OptionFuture::from(before.as_ref().map(CancellationToken::cancelled));
        match run.stop.run_until_cancelled(turn()).await.map(|_| self.connect()) {
            None => {
                self.finish(Outcome::empty(EndReason::Interrupted));
                turn().await;
            }
            Some(Err(error)) => self.finish(Outcome::failed(error)),
            Some(Ok(mut link)) => {
                let outcome = self.converse(&mut link).await;
                self.finish(outcome);
                drop(link.ops);
                while link.events.recv().await.is_some() {}
            }
        }
        let (mut live, About { id, session, .. }) = (self.api.runs.live(), &run.about);
        if live.queues.get(session).is_some_and(|queue| queue.unfinished == 0 && queue.last.0 == *id) {
            live.queues.remove(session);
        }
    }

    fn connect(&mut self) -> Result<Link> {
        let (served, about) = (self.api.served(), &self.run.about);
        let stored = self.api.ground.journal.stored(&about.session);
        if stored.as_ref().is_some_and(|session| !self.caller.may_reach(session)) {
            return Err(ApiError::missing("session", &about.session_name));
        }
        let mut door = self.caller.door(&served, stored)?;
        door.id = Some(about.session.clone());
        door.model = served.settings.model(&about.model);
        door.role.prompt = self.message.as_mut().and_then(|message| message.instructions.take());
        door.can_ask = about.can_ask && self.caller.key.is_full();
        // The owner may have to answer in the client's place, and nobody stays to see a later turn.
        door.park = door.can_ask.then_some(served.patience);
        // The routes have a way to approve, but none to answer in words.
        door.withheld.push("clarify".to_owned());
        door.carry_on = self.run.read(|log| log.began);
        // The past tells whether the session has outside text.
        door.replay_after = 0;
        self.message.take_if(|_| door.carry_on);
        served
            .sessions_of_runs
            .clone()
            .connect(door)
            .map_err(|error| ApiError::new(409, "session_unavailable", error.0))
    }

    async fn converse(&mut self, Link { ops, events }: &mut Link) -> Outcome {
        let (run, mut is_stopping) = (self.run.clone(), false);
        loop {
            let event = tokio::select! {
                biased;
                () = run.stop.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    drop(ops.send(Op::Interrupt));
                    continue;
                }
                event = events.recv() => event,
                Some((call, answer)) = self.answers.recv() => {
                    drop(ops.send(Op::Answer { call, answer }));
                    continue;
                }
            };
            let Some(event) = event else { break };
            if event.kind != EventKind::Idle {
                match self.hear(event) {
                    Some(outcome) => return outcome,
                    None => continue,
                }
            }
            match self.message.take() {
                _ if is_stopping => return Outcome::empty(EndReason::Interrupted),
                Some(Message { text, images, .. }) => {
                    drop(ops.send(Op::Input { key: run.about.id.clone(), text, images }));
                }
                // The session is idle again, so no turn could run.
                None => break,
            }
        }
        let cause = self.last_error.take().unwrap_or_else(|| "the session gave no answer".to_owned());
        Outcome::failed(ApiError::new(502, "agent_error", cause))
    }

    fn hear(&mut self, Event { seq, replayed, kind }: Event) -> Option<Outcome> {
        let (log, arguments) = (&self.run.log, String::new());
        let began = log.borrow().began;
        match kind {
            EventKind::Marked { source } => self.outside = Some(source),
            _ if replayed => {}
            EventKind::Notice { level: Level::Error, text } => self.last_error = Some(text),
            EventKind::Input { source: None, .. } => {
                // A failure is logged, and the turn is under way.
                let _ = stored::begin(&self.api, &self.run.about);
                log.send_modify(|log| log.began = true);
            }
            _ if !began => {}
            EventKind::TextDelta { text } => log.send_modify(|log| log.draft.push_str(&text)),
            EventKind::ThinkingDelta { text } => self.reasoning.push_str(&text),
            EventKind::Restart => {
                self.reasoning.clear();
                log.send_modify(Log::discard_draft);
            }
            EventKind::Reply { text, usage } => {
                let reasoning = std::mem::take(&mut self.reasoning);
                self.step(seq, StepKind::Reply { text, reasoning, usage });
            }
            EventKind::ToolStarted { call, tool, summary } => {
                self.call_step(seq, StepKind::ToolStarted { call, tool, summary, arguments });
            }
            EventKind::ToolFinished { call, tool, summary, status, detail: output, duration_ms, .. } => {
                let kind =
                    StepKind::ToolFinished { call, tool, summary, arguments, status, output, duration_ms };
                self.call_step(seq, kind);
            }
            EventKind::Asked { call, question } => self.step(seq, StepKind::Asked { call, question }),
            EventKind::Answered { call, answer } => self.step(seq, StepKind::Answered { call, answer }),
            EventKind::Ended { ending, answer, usage, .. } => {
                return Some(Outcome::of(ending, answer, usage));
            }
            _ => {}
        }
        None
    }

    /// Events carry only a summary of a call.
    fn call_step(&self, seq: Seq, heard: StepKind) {
        let about = &self.run.about;
        let stored = about.detailed.then(|| stored::read(&self.api, about).ok()).flatten();
        let whole = stored.and_then(|log| log.steps.into_iter().rfind(|step| step.seq == seq));
        self.step(seq, whole.map_or(heard, |step| step.kind));
    }

    fn step(&self, seq: Seq, kind: StepKind) {
        self.run.log.send_modify(|log| log.push(Step { seq, at_ms: now_ms(), kind }));
    }

    fn finish(&mut self, mut outcome: Outcome) {
        let (api, about) = (&self.api, &self.run.about);
        if self.run.read(|log| log.began) {
            outcome.left_at_ms = api.ground.journal.stored(&about.session).map(|it| it.updated_at_ms);
        }
        if let Some(error) = outcome.error.as_mut().filter(|_| outcome.reason == EndReason::Interrupted) {
            let by_key = self.caller.changed.is_cancelled();
            error.message =
                if by_key { "the run was stopped, as its key has changed" } else { "the run was stopped" }
                    .into();
        }
        outcome.outside = self.outside.take();
        // A failure is logged, and the followers still get their answer.
        let _ = stored::close(api, about, &outcome);
        let mut live = api.runs.live();
        live.runs.remove(&about.id);
        live.queues.entry(about.session.clone()).and_modify(|queue| queue.unfinished -= 1);
        self.run.log.send_modify(|log| (log.question, log.outcome) = (None, Some(outcome)));
    }
}
