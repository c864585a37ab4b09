//! The loop: run the open calls, ask the model, and repeat until it answers or a limit is met.
//!
//! All that the loop knows comes from the fold, so carrying on after a crash is this same code.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use talaria_protocol::{
    CancellationToken, EndReason, Ending, Entry, JournalError, Level, Model, Phase, Reply, Request, Seq,
};

use crate::fold::MAX_SAME_FAILURES;
use crate::session::Session;
use crate::steps::StepReport;
use crate::{Door, Toolbox, schedule};

/// One attempt at the session's open turn.
pub(crate) struct Turn<'a> {
    pub session: &'a Session,
    pub door: &'a Door,
    pub model: &'a dyn Model,
    pub tools: &'a Toolbox,
    /// The turn's first entry.
    pub seq: Seq,
    /// Fires on an interrupt or at the time limit.
    pub stop: CancellationToken,
    /// Held while a question is open, so that they come one at a time.
    pub asking: tokio::sync::Mutex<()>,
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
        Ok(Ending { reason: EndReason::TimeLimit, message })
    }

    async fn work(&self) -> Result<Ending, JournalError> {
        loop {
            let ran = schedule::run_open_calls(self).await?;
            if !self.stop.is_cancelled()
                && self.session.fold().turn.as_ref().is_some_and(|turn| !turn.waiting.is_empty())
            {
                self.session.record(Some("agent"), Entry::Steered)?;
            }
            if let Some(ending) = self.reflect(ran) {
                return Ok(ending);
            }
            if let Some(ending) = self.plan().await? {
                return Ok(ending);
            }
        }
    }

    /// Decides whether the turn is over, after `ran` calls.
    fn reflect(&self, ran: usize) -> Option<Ending> {
        let fold = self.session.fold();
        let turn = fold.turn.as_ref()?;
        let max_turns = self.session.agent.settings.max_turns.get();
        let end = |reason, message| Some(Ending { reason, message });
        let ending = if fold.answer().is_some() {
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
    async fn plan(&self) -> Result<Option<Ending>, JournalError> {
        let session = self.session;
        let began = Instant::now();
        let (system, tools, messages, memo, parent) = {
            let fold = session.fold();
            let tools = fold.setup.as_ref().map(|setup| setup.prefix.tools.clone()).unwrap_or_default();
            let parent = fold.turn.as_ref().map(|turn| turn.last_step);
            (Arc::clone(&fold.system), tools, Arc::clone(&fold.messages), Arc::clone(&fold.memo), parent)
        };
        let request =
            Request { system: &system, tools: &tools, messages: &messages, schema: None, memo: &memo };
        let watch = |progress| session.show_progress(progress);
        let outcome = self.stop.run_until_cancelled(self.model.reply(request, &watch)).await;
        let input = &format!("{} messages to {}", messages.len(), self.model.info().name);
        drop(messages);

        let took = began.elapsed();
        let ending = match outcome {
            Some(Ok(mut reply)) => {
                name_calls(&mut reply, session.fold().seq + 1);
                let output = &describe(&reply);
                let answer_cut_off = reply.cut_off && reply.calls.is_empty();
                let seq = session.record(Some("model"), Entry::Reply(reply))?;
                StepReport { took, input, output, ..StepReport::new(Phase::Plan, self.seq, seq, parent) }
                    .send(session);
                if answer_cut_off {
                    session.notice(
                        Level::Warning,
                        "the answer was cut off at the output cap; raise `model.max_tokens`",
                    );
                }
                return Ok(None);
            }
            Some(Err(error)) => Ending { reason: EndReason::Failed, message: error.message },
            None => interrupted(),
        };
        let step = StepReport::new(Phase::Plan, self.seq, format!("{}.plan", session.fold().seq), parent);
        StepReport { took, input, output: &ending.message, status: ending.reason.name(), ..step }
            .send(session);
        Ok(Some(ending))
    }
}

fn interrupted() -> Ending {
    Ending { reason: EndReason::Interrupted, message: "interrupted".to_owned() }
}

/// Results are matched to calls by id, so each call of a reply needs its own.
fn name_calls(reply: &mut Reply, seq: Seq) {
    let mut taken = HashSet::new();
    for (index, call) in reply.calls.iter_mut().enumerate() {
        if call.id.is_empty() || !taken.insert(call.id.clone()) {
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
