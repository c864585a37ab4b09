//! The loop: run the open calls, ask the model, and repeat until it answers or a limit is met.
//!
//! All that the loop knows comes from the fold, so carrying on after a crash is this same code.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use talaria_protocol::{
    CancellationToken, EndReason, Ending, Entry, JournalError, Level, Model, ModelChoice, ModelError,
    ModelErrorKind, Phase, Reply, Request, Seq,
};

use crate::caller::Caller;
use crate::compact::{Cause, Compactor};
use crate::fold::MAX_SAME_FAILURES;
use crate::gate::Holds;
use crate::pending::Draft;
use crate::session::Session;
use crate::sight::Sight;
use crate::steps::StepReport;
use crate::{Toolbox, budget, delegation, directed, hooks, lessons, schedule};

/// How often one request is shortened and sent again after an overflow.
const MAX_OVERFLOWS: u32 = 4;

/// One attempt at the session's open turn.
pub(crate) struct Turn<'a> {
    pub session: &'a Session,
    pub model: &'a dyn Model,
    /// A directed turn needs none, and `model` is then a stand-in.
    pub has_model: bool,
    /// Those that relayed calls have opened.
    pub other_models: tokio::sync::Mutex<Vec<(ModelChoice, Arc<dyn Model>)>>,
    pub choice: &'a ModelChoice,
    pub tools: &'a Toolbox,
    /// The turn's first entry.
    pub seq: Seq,
    /// Fires on an interrupt or at the time limit.
    pub stop: CancellationToken,
    /// Held while a question is open, so that they come one at a time.
    pub asking: Arc<tokio::sync::Mutex<()>>,
    pub holds: Holds,
    /// The draft whose call is all that this turn is for.
    pub applying: Option<&'a Draft>,
}

/// What readies the history for a request. Each gives up for the turn once it has failed.
struct Aids<'a> {
    compactor: Compactor<'a>,
    sight: Sight<'a>,
}

impl Turn<'_> {
    /// Works until the turn should end, and says why. Every call has its result by then.
    pub async fn run(&self) -> Result<Ending, JournalError> {
        let mut work = std::pin::pin!(self.work());
        let Some(seconds) = self.session.agent.settings.time_limit else { return work.await };
        if let Ok(ending) = tokio::time::timeout(Duration::from_secs(seconds.get()), &mut work).await {
            return ending;
        }
        self.stop.cancel();
        work.await?;
        let message = format!(
            "stopped at the time limit of {seconds} s; say \"continue\", or raise `agent.time_limit`"
        );
        Ok(Ending::new(EndReason::TimeLimit, message))
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller { session: self.session, model: self.model, choice: self.choice }
    }

    async fn work(&self) -> Result<Ending, JournalError> {
        let mut aids = Aids { compactor: Compactor::new(self.caller()), sight: Sight::new(self.caller()) };
        self.stop.run_until_cancelled(lessons::recall(self)).await.transpose()?;
        hooks::turn_began(self).await?;
        loop {
            let ran = schedule::run_open_calls(self).await?;
            if let Some(draft) = self.applying {
                return self.applied(draft);
            }
            if let Some(ending) = directed::conclude(self.session)? {
                return Ok(ending);
            }
            if !self.stop.is_cancelled()
                && self.session.fold().turn.as_ref().is_some_and(|turn| !turn.waiting.is_empty())
            {
                self.session.record(Some("agent"), Entry::Steered)?;
            }
            if let Some(ending) = self.reflect(ran) {
                if ending.reason != EndReason::Answered || !delegation::is_awaited(self.session) {
                    return Ok(ending);
                }
                match self.stop.run_until_cancelled(delegation::next_report(self.session)).await {
                    Some(()) => continue,
                    None => return Ok(interrupted()),
                }
            }
            if let Some(ending) = self.plan(&mut aids).await? {
                return Ok(ending);
            }
        }
    }

    fn applied(&self, Draft { tool, action, .. }: &Draft) -> Result<Ending, JournalError> {
        let failure = self.session.fold().turn.as_ref().and_then(|turn| turn.last_failure.clone());
        if let Some(cause) = failure {
            return Ok(Ending::new(EndReason::Failed, format!("the draft was not applied: {cause}")));
        }
        let text = format!("Applied: {tool} {}", talaria_protocol::text::markdown_literal(action));
        self.session.record(Some("agent"), Entry::Reply(Reply { text, ..Reply::default() }))?;
        Ok(Ending::new(EndReason::Answered, ""))
    }

    /// Decides whether the turn is over, after `ran` calls.
    fn reflect(&self, ran: usize) -> Option<Ending> {
        let fold = self.session.fold();
        let turn = fold.turn.as_ref()?;
        let max_turns = self.session.door.max_turns.unwrap_or(self.session.agent.settings.max_turns).get();
        let end = |reason, message: String| Some(Ending::new(reason, message));
        let ending = if fold.answer().is_some() && turn.cut_off {
            let message =
                "the answer was cut off at the output cap; say \"continue\", or raise `model.max_tokens`";
            end(EndReason::CutOff, message.to_owned())
        } else if fold.answer().is_some() {
            end(EndReason::Answered, String::new())
        } else if self.stop.is_cancelled() {
            Some(interrupted())
        } else if let Some(failure) = &turn.stuck_on {
            let message = format!(
                "stopped because the same call failed the same way {MAX_SAME_FAILURES} times ({failure})"
            );
            end(EndReason::RepeatedFailure, message)
        } else if turn.replies >= max_turns {
            let message = format!(
                "stopped at the limit of {max_turns} steps with no answer; say \"continue\", or raise `agent.max_turns` (--max-turns)"
            );
            end(EndReason::MaxTurns, message)
        } else {
            None
        };
        let reply = turn.last_step;
        drop(fold);
        if reply != self.seq {
            let step = StepReport::new(Phase::Reflect, self.seq, format!("{reply}.reflect"), Some(reply));
            let output = ending.as_ref().map_or("continue", |ending| ending.reason.name());
            StepReport { input: &format!("{ran} tool results"), output, ..step }.send(self.session);
        }
        ending
    }

    /// Asks the model and records its reply, or says why there is none.
    async fn plan(&self, aids: &mut Aids<'_>) -> Result<Option<Ending>, JournalError> {
        let (session, began) = (self.session, Instant::now());
        let outcome = self.stop.run_until_cancelled(self.next_reply(aids)).await.transpose()?;
        let outcome = match outcome {
            Some(Ok(reply)) => hooks::before_reply(self, reply).await?.map(Ok),
            other => other,
        };
        let (messages, parent) = {
            let fold = session.fold();
            (fold.history.messages.len(), fold.turn.as_ref().map(|turn| turn.last_step))
        };
        let (took, input) = (began.elapsed(), &format!("{messages} messages to {}", self.model.info().name));
        let ending = match outcome.unwrap_or_else(|| Err(interrupted())) {
            Ok(mut reply) => {
                name_calls(&mut reply, session.fold().seq + 1);
                budget::warn_if_unpriced(session, &reply);
                let output = &describe(&reply);
                let seq = session.record(Some("model"), Entry::Reply(reply))?;
                StepReport { took, input, output, ..StepReport::new(Phase::Plan, self.seq, seq, parent) }
                    .send(session);
                return hooks::after_reply(self).await.map(|()| None);
            }
            Err(ending) => ending,
        };
        let step = StepReport::new(Phase::Plan, self.seq, format!("{}.plan", session.fold().seq), parent);
        StepReport { took, input, output: &ending.message, status: ending.reason.name(), ..step }
            .send(session);
        Ok(Some(ending))
    }

    /// Fits the history to the window and sends it, again if the server finds it too long.
    async fn next_reply(&self, aids: &mut Aids<'_>) -> Result<Result<Reply, Ending>, JournalError> {
        let capped =
            || Ok(budget::reached(self.session)?.map(|message| Ending::new(EndReason::Budget, message)));
        if let Some(ending) = capped()? {
            return Ok(Err(ending));
        }
        let seen = self.session.fold().seq;
        aids.sight.prepare().await?;
        aids.compactor.make_room(Cause::Routine).await?;
        let mut overflows = 0;
        loop {
            // Summaries and descriptions are paid for too.
            if self.session.fold().seq != seen
                && let Some(ending) = capped()?
            {
                return Ok(Err(ending));
            }
            let mut message = match self.request().await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(ModelError { kind: ModelErrorKind::Overflow { .. }, message }) => message,
                Err(ModelError { kind, message }) => {
                    if let ModelErrorKind::Images { blind } = kind
                        && aids.sight.refused(blind, &message).await?
                    {
                        continue;
                    }
                    let outage = matches!(kind, ModelErrorKind::Transient { .. });
                    return Ok(Err(Ending { reason: EndReason::Failed, message, outage }));
                }
            };
            overflows += 1;
            if overflows > MAX_OVERFLOWS || !aids.compactor.make_room(Cause::Overflow).await? {
                message.push_str(if self.session.agent.compression.enabled {
                    " (it could not be shortened enough; nothing is lost, and /model can choose a larger window)"
                } else {
                    " (`compression.enabled` is off; /compress shortens it once)"
                });
                return Ok(Err(Ending::new(EndReason::Failed, message)));
            }
        }
    }

    async fn request(&self) -> Result<Reply, ModelError> {
        let (system, tools, messages, memo, size) = {
            let fold = self.session.fold();
            let tools = Arc::clone(&fold.tools);
            let messages = Arc::clone(&fold.history.messages);
            (Arc::clone(&fold.system), tools, messages, Arc::clone(&fold.memo), fold.prompt_tokens())
        };
        // Some servers do not refuse such a request, but drop its start without a word.
        if let Some(window) = self.model.window().filter(|window| size > u64::from(*window)) {
            let warning = format!(
                "the request has about {size} tokens, and the window {window}; the model may not see all of it"
            );
            self.session.notice(Level::Warning, warning);
        }
        let request =
            Request { system: &system, tools: &tools, messages: &messages, schema: None, memo: &memo };
        hooks::request(self, request).await
    }
}

fn interrupted() -> Ending {
    Ending::new(EndReason::Interrupted, "interrupted")
}

/// Results are matched to calls by id, so each call of a reply needs its own. A slash is for relayed calls.
fn name_calls(reply: &mut Reply, seq: Seq) {
    let mut taken = HashSet::new();
    for (index, call) in reply.calls.iter_mut().enumerate() {
        if call.id.is_empty() || call.id.contains('/') || !taken.insert(call.id.clone()) {
            call.id = format!("call_{seq}_{index}");
        }
    }
}

fn describe(reply: &Reply) -> String {
    if reply.calls.is_empty() {
        return reply.text.clone();
    }
    format!("calls {}", reply.calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>().join(", "))
}
