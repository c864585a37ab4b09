//! Picks one message's turn out of a session's events, which also tell of turns that nobody asked for.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Wake, Waker};

use talaria_protocol::{Answer as Reply, EndReason, EventKind, Level, Op, Question, ToolStatus};

use super::{Agent, Approval, Decision, Error, ErrorKind};

/// What a turn came to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answer {
    /// The model's last reply, in Markdown.
    pub text: String,
    /// The prompts of the whole turn.
    pub input_tokens: u64,
    /// The replies of the whole turn.
    pub output_tokens: u64,
    /// In US dollars, if the model's price is known.
    pub cost_usd: Option<f64>,
    /// Every [`Event::Warning`] of the turn.
    pub warnings: Vec<String>,
}

/// Something that happened in a turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The next piece of a reply.
    Text(String),
    /// The next piece of the model's reasoning.
    Thinking(String),
    /// The pieces of the reply so far are void, and another attempt follows.
    Restart,
    /// A call has passed the gate.
    #[non_exhaustive]
    ToolStarted {
        /// Names the call.
        id: String,
        /// Names the tool.
        name: String,
        /// The command, the path or the arguments.
        summary: String,
    },
    /// A call is over. One that was refused never started.
    #[non_exhaustive]
    ToolFinished {
        /// Names the call.
        id: String,
        /// Names the tool.
        name: String,
        /// Whether it ran and succeeded.
        ok: bool,
        /// A few lines of its result, or why it has none.
        detail: String,
    },
    /// Something that the owner should know, such as a fallback or a setting with no effect.
    Warning(String),
    /// The last event of a turn that was answered.
    Done(Answer),
}

/// How the latest message stands. It outlasts a [`Turn`] that was dropped half read.
pub(super) enum Phase {
    /// The session is opening, or is at work on the message.
    Busy,
    /// The message is on its way, and may yet be refused with this error.
    Sent(Option<String>),
    Free,
}

/// The events of one turn, ending in [`Event::Done`] or an error. Dropping it sooner interrupts the turn.
#[must_use = "the message is not sent until the turn is read"]
pub struct Turn<'a> {
    agent: &'a mut Agent,
    /// Until the session is free for it.
    unsent: Option<String>,
    outcome: Option<Result<Answer, Error>>,
    warnings: Vec<String>,
    /// Whether the reply that is being written has come in pieces.
    has_pieces: bool,
    is_over: bool,
}

impl<'a> Turn<'a> {
    pub(super) fn new(agent: &'a mut Agent, message: &str) -> Self {
        let unsent = Some(message.to_owned());
        Self { agent, unsent, outcome: None, warnings: Vec::new(), has_pieces: false, is_over: false }
    }

    /// [`Iterator::next`], for any async runtime.
    pub async fn next_async(&mut self) -> Option<Result<Event, Error>> {
        if self.is_over { None } else { Some(self.advance().await) }
    }

    pub(super) async fn advance(&mut self) -> Result<Event, Error> {
        let next = loop {
            if let Some(warning) = self.agent.warnings.pop_front() {
                break Ok(Event::Warning(warning));
            }
            if matches!(self.agent.phase, Phase::Free) {
                let Some(message) = self.unsent.take() else { break self.finish() };
                self.send(Op::say(message));
                self.agent.phase = Phase::Sent(None);
                if self.agent.interrupted.load(Ordering::SeqCst) {
                    self.send(Op::Interrupt);
                }
            }
            let Some(event) = self.agent.link.events.recv().await else {
                break Err(Error::new(ErrorKind::Failed, "the agent has crashed; build another to resume"));
            };
            if let Some(event) = self.take(event.kind) {
                break Ok(event);
            }
        };
        match &next {
            Ok(Event::Warning(text)) => self.warnings.push(text.clone()),
            Ok(Event::Done(_)) | Err(_) => self.is_over = true,
            Ok(_) => {}
        }
        next
    }

    fn finish(&mut self) -> Result<Event, Error> {
        let lost = || Err(Error::new(ErrorKind::Failed, "the turn ended with no answer; see `talaria logs`"));
        let answer = self.outcome.take().unwrap_or_else(lost)?;
        Ok(Event::Done(Answer { warnings: std::mem::take(&mut self.warnings), ..answer }))
    }

    fn take(&mut self, kind: EventKind) -> Option<Event> {
        let is_sent = self.unsent.is_none();
        match (&mut self.agent.phase, kind) {
            (_, EventKind::Notice { level: Level::Warning, text }) => return Some(Event::Warning(text)),
            (_, EventKind::Asked { call, question }) if is_sent => self.answer(call, question),
            (Phase::Sent(refusal), EventKind::Notice { level: Level::Error, text }) => *refusal = Some(text),
            (Phase::Sent(_), EventKind::Input { source: None, .. }) => self.agent.phase = Phase::Busy,
            (Phase::Sent(Some(refusal)), EventKind::Idle) => {
                let is_interrupted = self.agent.interrupted.load(Ordering::SeqCst);
                let kind = if is_interrupted { ErrorKind::Interrupted } else { ErrorKind::Failed };
                self.outcome = is_sent.then(|| Err(Error::new(kind, std::mem::take(refusal))));
                self.agent.phase = Phase::Free;
            }
            (Phase::Busy, EventKind::Idle) => self.agent.phase = Phase::Free,
            (Phase::Busy, kind) if is_sent => return self.take_own(kind),
            _ => {}
        }
        None
    }

    fn take_own(&mut self, kind: EventKind) -> Option<Event> {
        match kind {
            EventKind::TextDelta { text } => {
                self.has_pieces = true;
                Some(Event::Text(text))
            }
            EventKind::ThinkingDelta { text } => Some(Event::Thinking(text)),
            EventKind::Restart => {
                self.has_pieces = false;
                Some(Event::Restart)
            }
            EventKind::Reply { text, .. } => {
                (!std::mem::take(&mut self.has_pieces) && !text.is_empty()).then_some(Event::Text(text))
            }
            EventKind::ToolStarted { call, tool, summary } => {
                Some(Event::ToolStarted { id: call, name: tool, summary })
            }
            EventKind::ToolFinished { call, tool, status, detail, .. } => {
                Some(Event::ToolFinished { id: call, name: tool, ok: status == ToolStatus::Ok, detail })
            }
            EventKind::Notice { level: Level::Error, text } => {
                self.outcome.get_or_insert_with(|| Err(Error::new(ErrorKind::Failed, &text)));
                Some(Event::Warning(text))
            }
            EventKind::Ended { ending, answer: text, usage, cost_usd } => {
                let (input_tokens, output_tokens) = (usage.input_tokens, usage.output_tokens);
                self.outcome = Some(match failure(ending.reason) {
                    None => Ok(Answer { text, input_tokens, output_tokens, cost_usd, warnings: Vec::new() }),
                    Some(kind) => {
                        let mut error = Error::new(kind, ending.message);
                        error.partial = text;
                        Err(error)
                    }
                });
                None
            }
            _ => None,
        }
    }

    fn answer(&mut self, call: String, question: Question) {
        let answer = match (question, &mut self.agent.approver) {
            (Question::Approval { tool, action, reason, grants }, Some(decide)) => {
                let grants = grants.iter().map(ToString::to_string).collect();
                match decide(&Approval { tool, action, reason, grants }) {
                    Decision::Deny => Reply::Deny,
                    Decision::Once => Reply::Once,
                    Decision::Session => Reply::Session,
                    Decision::Always => Reply::Always,
                }
            }
            _ => Reply::Deny,
        };
        self.send(Op::Answer { call, answer });
    }

    /// A session that has gone closes its events too, which is where that is noticed.
    fn send(&self, op: Op) {
        drop(self.agent.link.ops.send(op));
    }
}

fn failure(reason: EndReason) -> Option<ErrorKind> {
    match reason {
        EndReason::Answered => None,
        EndReason::Interrupted => Some(ErrorKind::Interrupted),
        EndReason::Failed => Some(ErrorKind::Failed),
        EndReason::MaxTurns
        | EndReason::TimeLimit
        | EndReason::RepeatedFailure
        | EndReason::Budget
        | EndReason::CutOff => Some(ErrorKind::Limit),
    }
}

impl Iterator for Turn<'_> {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.next_async())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.unsent.is_none() && !self.is_over {
            self.send(Op::Interrupt);
        }
    }
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Turn").field("agent", &self.agent).finish_non_exhaustive()
    }
}

/// Tokio's own ways to block would panic on a thread that has a runtime, as under `#[tokio::main]`.
pub(super) fn block_on<T>(work: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    // The budget of a task that blocks is never renewed.
    let mut work = std::pin::pin!(tokio::task::coop::unconstrained(work));
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(done) => return done,
            Poll::Pending => std::thread::park(),
        }
    }
}
