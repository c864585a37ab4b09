//! A child's way back up: what it spends, reads and changes is told to its parent, and so are its questions.
//!
//! Invariant: the parent's entry is written before the child's, so that a crash hides nothing from it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Answer, Charge, Effect, Entry, JournalError, Question, Seq, Task, Work};
use tokio::sync::Mutex;

use crate::session::Session;
use crate::{Fold, Toolbox, asking, budget};

/// The key under which [`Deeds`] are kept.
pub(crate) const DEEDS: &str = "subagent";

/// What a subagent's call is about to change, for the undo of the turn that it works for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deeds {
    pub turn: Seq,
    pub effects: Vec<Effect>,
}

#[derive(Clone)]
pub(crate) struct Parent {
    pub session: Arc<Session>,
    /// The turn that delegated.
    pub turn: Seq,
    /// The call that waits for the child, and its turn's lock on questions. `None` in the background.
    pub waiting: Option<(String, Arc<Mutex<()>>)>,
    /// The child's.
    pub tools: Toolbox,
    pub may_delegate: bool,
    /// The outside text that may be behind the goal.
    pub outside: Option<String>,
    /// What begins the child's turn, unless one is open.
    pub request: String,
}

impl Session {
    /// The session and turn that answer for what this session's `turn` does: for a subagent, the topmost parent's.
    pub fn filed_under(&self, turn: Seq) -> (&Session, Seq) {
        self.parent.as_ref().map_or((self, turn), |parent| parent.session.filed_under(parent.turn))
    }

    /// The session that a person deals with.
    pub fn root(&self) -> &Session {
        self.filed_under(0).0
    }

    pub(super) fn depth(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.session.depth() + 1)
    }
}

impl Parent {
    /// The child starts in the parent's folder, and may fetch the addresses that the parent was given.
    pub fn inheritance(&self) -> Fold {
        let own = self.session.fold();
        let mut fold = Fold::live(own.state.cwd.clone());
        fold.outside = own.outside.addresses_only();
        fold
    }

    /// Takes in what concerns the parent of the entries that the child is about to append.
    pub fn hear(&self, entries: &[Entry]) -> Result<(), JournalError> {
        let session = &*self.session;
        for entry in entries {
            match entry {
                Entry::Reply(reply) if !reply.is_the_agents() => {
                    session.record(Some("model"), Entry::Charged(Charge::of(Task::Chat, reply)))?
                }
                Entry::Charged(_) => session.record(Some("model"), entry.clone())?,
                Entry::Marked { source, links }
                    if !(links.is_empty() && session.fold().outside.knows(source)) =>
                {
                    session.record(Some("tool"), entry.clone())?
                }
                Entry::ToolStarted { effects, .. } if !effects.iter().all(Effect::is_repeatable) => {
                    let (root, turn) = session.filed_under(self.turn);
                    let value = json!(Deeds { turn, effects: effects.clone() });
                    root.record(Some("tool"), Entry::Kept { key: DEEDS.to_owned(), value })?
                }
                _ => continue,
            };
        }
        Ok(())
    }

    /// Why the child may make no further request, if the turn that it works for has reached a cap.
    pub fn capped(&self) -> Result<Option<String>, JournalError> {
        let is_open = self.session.fold().turn.as_ref().is_some_and(|turn| turn.seq == self.turn);
        if is_open { budget::reached(&self.session) } else { Ok(None) }
    }

    /// Asks the child's question as one of the parent's own. `None` if no call of the parent waits for the child.
    pub fn ask<'a>(
        &'a self,
        id: &'a str,
        question: &'a Question,
        patience: Option<Duration>,
    ) -> Option<BoxFuture<'a, Result<Option<Answer>, JournalError>>> {
        let ((outer, only_question), session) = (self.waiting.as_ref()?, &*self.session);
        Some(Box::pin(async move {
            let (_only_question, call) = (only_question.lock().await, format!("{outer}/{id}"));
            let earlier = session.fold().call(&call).map(|open| (open.question.clone(), open.answer.clone()));
            if let Some((Some(asked), Some(answer))) = earlier
                && asked == *question
            {
                return Ok(Some(answer));
            }
            let (Question::Approval { action: text, .. } | Question::Clarify { text, .. }) = question;
            let work = Work::Ask { question: text.clone(), choices: Vec::new() };
            session.record(Some("tool"), Entry::Relayed { call: call.clone(), work })?;
            let answer = asking::ask(session, id, &call, question, patience).await?;
            if answer.is_none() {
                session.record(Some("agent"), Entry::Answered { call, answer: Answer::Deny })?;
            }
            Ok(answer)
        }))
    }
}
