//! The one line that tells the owner what an errand came to. It waits until they are there to see it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{
    Address, Door, EndReason, Entry, Event, EventKind, Facts, JournalError, Learning, Trust, text,
};

use super::{Chore, Errand};
use crate::session::{Events, Session};
use crate::{Agent, Pending, approvals};

const PREFIX: &str = "news:";

#[derive(Serialize, Deserialize)]
pub(super) struct News {
    /// The fork, whose proposals go with it, or the one proposal that it is about.
    id: String,
    #[serde(default)]
    is_proposal: bool,
    session: String,
    /// Where it is told. With none, in a terminal.
    chat: Option<Address>,
    /// Empty if there is nothing to tell.
    text: String,
}

impl News {
    fn new(errand: &Errand, text: String) -> Self {
        let Errand { id, session, chat, .. } = errand.clone();
        Self { id, is_proposal: false, session, chat, text }
    }

    pub fn of_failure(errand: &Errand, cause: &str) -> Self {
        Self::new(errand, failure(errand, cause))
    }

    pub fn of_fork(errand: &Errand, fork: &Session) -> Result<Self, JournalError> {
        let mut ending = None;
        fork.agent.journal.replay(&errand.id, &mut |record| {
            if let Entry::Ended(own) = record.entry {
                ending = Some(own);
            }
        })?;
        let (kept, answer) = {
            let fold = fork.fold();
            (fold.deeds.kept.join("; "), fold.answer().map(|answer| text::preview(answer, 200)))
        };
        let mut parts = Vec::from_iter((!kept.is_empty()).then(|| format!("Learnt: {kept}.")));
        for pending in proposals(&fork.agent, &errand.id)? {
            let (id, action) = (&pending.id, text::preview(pending.subject().1, 100));
            parts.push(format!("Proposed: {action} (/approvals {id} shows it, /approve {id} accepts it)."));
        }
        match (ending.filter(|ending| ending.reason != EndReason::Answered), &errand.chore) {
            (Some(ending), _) if ending.reason == EndReason::MaxTurns && errand.is_review() => {
                parts.push(failure(errand, "it reached `review.max_steps`"))
            }
            (Some(ending), _) => parts.push(failure(errand, &ending.message)),
            (None, Chore::Closing { .. }) => {
                parts.extend(answer.map(|answer| format!("Closing routine: {answer}")))
            }
            (None, Chore::Review { asked: true, .. }) if parts.is_empty() => {
                parts.push("The review found nothing to keep.".to_owned())
            }
            (None, Chore::Review { .. }) => {}
        }
        Ok(Self::new(errand, parts.join(" ")))
    }

    /// Puts it in the errand's place, and returns its line if it has one.
    pub fn store(self, errand: &Errand, facts: &dyn Facts) -> Result<Option<String>, JournalError> {
        let is_news = !self.text.is_empty() && facts.get(&errand.key())?.is_some();
        if is_news {
            facts.swap(&format!("{PREFIX}{}", self.id), None, Some(&json!(self)), None)?;
        }
        errand.remove(facts)?;
        Ok(is_news.then_some(self.text))
    }
}

/// Leaves word of a proposal that no call made, for `chat` or else for a terminal.
pub fn announce(
    facts: &dyn Facts,
    proposal: &Pending,
    chat: Option<Address>,
    text: String,
) -> Result<(), JournalError> {
    let news =
        News { id: proposal.id.clone(), is_proposal: true, session: proposal.session.clone(), chat, text };
    facts.swap(&format!("{PREFIX}{}", news.id), None, Some(&json!(news)), None).map(drop)
}

fn failure(errand: &Errand, cause: &str) -> String {
    let what = if errand.is_review() { "review" } else { "closing routine" };
    format!("The {what} of session {} did not finish: {}", errand.session, text::preview(cause, 300))
}

fn proposals(agent: &Agent, id: &str) -> Result<Vec<Pending>, JournalError> {
    let waiting = Pending::all(&*agent.facts, agent.now_ms())?;
    Ok(waiting.into_iter().filter(|pending| pending.session == id || pending.id == id).collect())
}

/// Shows at this door, once, the news that waits for it.
pub(crate) fn tell(agent: &Agent, door: &Door, events: &Events) -> Result<(), JournalError> {
    if door.learning == Learning::Off || door.origin.trust != Trust::Owner {
        return Ok(());
    }
    for fact in agent.facts.all(PREFIX)? {
        let Ok(News { id, is_proposal, chat, text, .. }) = serde_json::from_value(fact.clone()) else {
            continue;
        };
        if chat == door.chat && agent.facts.swap(&format!("{PREFIX}{id}"), Some(&fact), None, None)? {
            let drafts: Vec<_> = proposals(agent, &id)?.iter().map(approvals::drafted).collect();
            if is_proposal && drafts.is_empty() {
                continue;
            }
            for kind in [EventKind::Learnt { text }].into_iter().chain(drafts) {
                drop(events.send(Event { seq: 0, replayed: false, kind }));
            }
        }
    }
    Ok(())
}
