//! Work that a conversation gives rise to and does not wait for: reviews and closing routines.
//!
//! An errand is stored before it runs, so any process can do it or finish it. It runs in a fork: a session of
//! its own that starts with its parent's prefix and history, byte for byte, and leaves the parent as it was.

mod news;
mod occasions;
mod procedures;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{
    Address, Author, Door, EventKind, Facts, Journal, JournalError, Learning, Level, Link, Right, Seq,
};

use crate::conversation::Conversation;
use crate::session::{Session, new_id};
use crate::{Agent, Fold, toolbox};
use news::News;
pub use news::announce;
pub(crate) use news::tell;
pub(crate) use occasions::{after_conversation, after_turn, when_asked};
pub(crate) use procedures::Deeds;

const PREFIX: &str = "errand:";
/// Labels forks in listings and in the ledger.
pub(crate) const SOURCE: &str = "review";
const REVIEW_TOOLS: &[&str] =
    &["memory", "skills_list", "skill_view", "skill_manage", "precedent", toolbox::SEARCH];

const REVIEW: &str = "[This is a review. The user does not see it, and the conversation is over.] \
Decide whether anything above deserves keeping for later sessions. Most often nothing does.
- A lasting fact about the user, or how they want things done: `memory`, target user, close to their own words.
- A lasting fact about this machine or their work: `memory`, target memory.
- A skill that was used and proved wrong or incomplete: mend it with `skill_manage`.
- A judgement call that the user settled and that may come up again: `precedent`.
Keep nothing that is in memory already, holds only for this task, or is a passing fault. \
No other tools work here. End with one word: done.";
const NEW_SKILL: &str = "Write the procedure down with `skill_manage` (action create; name; content is a SKILL.md whose \
frontmatter has name and description), unless a skill covers it: then improve that one. The description says when to \
use it and when not, what it takes and what it gives. Put what varies in the inputs, not in the steps.";
const CLOSING: &str = "[The conversation has ended, and the user is not here to be asked. Their contract wants \
this done now. Do it, then say in one line what you left behind.]";

/// The `review` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReviewSettings {
    /// Whether a turn that taught something is reviewed in the background. `/learn` works either way.
    pub enabled: bool,
    /// A session is also reviewed after every so many of your messages. 0 for never.
    pub every_turns: usize,
    /// How often a procedure must be seen before a review may make it a skill.
    pub recurrence: NonZeroU32,
    /// Model requests that one review may make.
    pub max_steps: NonZeroU32,
    /// Tokens, in and out, after which a review makes no further request.
    pub max_tokens: NonZeroU64,
}

impl Default for ReviewSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            every_turns: 10,
            recurrence: const { NonZeroU32::new(3).unwrap() },
            max_steps: const { NonZeroU32::new(6).unwrap() },
            max_tokens: const { NonZeroU64::new(300_000).unwrap() },
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Errand {
    /// The fork's.
    id: String,
    /// The parent, its newest entry, and the first entry of its latest turn.
    pub session: String,
    pub at: Seq,
    pub turn: Seq,
    chore: Chore,
    /// What of the parent's door is not in its journal.
    door: String,
    chat: Option<Address>,
    withheld: Vec<String>,
    grants: Vec<Right>,
    /// The parent's state, where its process does the errand: that spares reading its whole journal.
    #[serde(skip)]
    parent: Option<Arc<Fold>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Chore {
    /// `skill` says why it may make one, if it may.
    Review {
        skill: Option<String>,
        asked: bool,
    },
    Closing {
        routine: String,
    },
}

impl Errand {
    /// Stores an errand for the session as it stands, and starts it here if `learning` says so.
    fn make_due(session: &Session, chore: Chore, learning: Learning) -> Result<(), JournalError> {
        let (agent, door) = (Arc::clone(&session.agent), session.door.clone());
        let (at, turn) = {
            let fold = session.fold();
            (fold.seq, fold.request_seq())
        };
        let errand = Self {
            id: new_id(&agent),
            session: session.info.id.clone(),
            at,
            turn,
            chore,
            door: door.origin.door.clone(),
            chat: door.chat.clone(),
            withheld: door.withheld.clone(),
            grants: door.grants.clone(),
            parent: (learning == Learning::Now).then(|| Arc::new(session.fold().fork())),
        };
        agent.facts.swap(&errand.key(), None, Some(&json!(errand)), None)?;
        if learning == Learning::Now {
            let events = session.events.downgrade();
            tokio::spawn(async move {
                let done = errand.run(&agent).await;
                let told = events.upgrade().map_or(Ok(()), |events| tell(&agent, &door, &events));
                done.and(told).unwrap_or_else(|error| tracing::error!("{error}"));
            });
        }
        Ok(())
    }

    fn all(facts: &dyn Facts) -> Result<Vec<Self>, JournalError> {
        Ok(facts.all(PREFIX)?.into_iter().filter_map(|fact| serde_json::from_value(fact).ok()).collect())
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.id)
    }

    pub fn is_review(&self) -> bool {
        matches!(self.chore, Chore::Review { .. })
    }

    pub fn author(&self) -> Author {
        match &self.chore {
            Chore::Review { skill, .. } => Author::Review { may_create_skill: skill.is_some() },
            Chore::Closing { .. } => Author::Conversation,
        }
    }

    pub fn request(&self) -> String {
        match &self.chore {
            Chore::Review { skill: Some(why), .. } => format!("{REVIEW}\n\n{why} {NEW_SKILL}"),
            Chore::Review { skill: None, .. } => REVIEW.to_owned(),
            Chore::Closing { routine } => format!("{CLOSING}\n{routine}"),
        }
    }

    /// The parent, as it stood.
    pub fn inheritance(&self, journal: &dyn Journal) -> Result<Fold, JournalError> {
        if let Some(parent) = &self.parent {
            return Ok(parent.fork());
        }
        let parent = journal.find(&self.session)?;
        let mut fold = Fold::live(parent.workspace.clone());
        journal
            .replay(&parent.id, &mut |record| drop((record.seq <= self.at).then(|| fold.apply(record))))?;
        fold.mend(journal, &parent)?;
        Ok(fold)
    }

    /// Why the gate must not let the fork use `tool`, if so.
    pub fn refusal(&self, fork: &Session, tool: &str) -> Option<String> {
        if self.is_review() && !REVIEW_TOOLS.contains(&tool) {
            return Some(format!("refused: a review may use only {}", REVIEW_TOOLS.join(", ")));
        }
        let is_due = fork.agent.facts.get(&self.key()).is_ok_and(|fact| fact.is_some());
        (!is_due).then(|| "refused: the user has taken that turn back; end here".to_owned())
    }

    /// Does it, unless another process is doing it or has. Returns the line that says what came of it.
    async fn run(&self, agent: &Arc<Agent>) -> Result<Option<String>, JournalError> {
        if agent.facts.get(&self.key())?.is_none() || agent.journal.is_held(&self.id) {
            return Ok(None);
        }
        let Ok(parent) = agent.journal.find(&self.session) else {
            return self.remove(&*agent.facts).map(|_| None);
        };
        let door = Door {
            source: SOURCE.to_owned(),
            id: Some(self.id.clone()),
            chat: self.chat.clone(),
            withheld: self.withheld.clone(),
            grants: self.grants.clone(),
            max_turns: self.is_review().then_some(agent.review.max_steps),
            background: true,
            ..Door::new(&self.door, parent.workspace)
        };
        let Link { ops, mut events } = match Conversation::start(Arc::clone(agent), door, Some(self.clone()))
        {
            Ok(link) => link,
            Err(_) if agent.journal.is_held(&self.id) => return Ok(None),
            // Left due, it would stand before all later work for good.
            Err(error) => return News::of_failure(self, &error.0).store(self, &*agent.facts),
        };
        let (mut ops, mut outcome) = (Some(ops), None);
        while let Some(event) = events.recv().await {
            match event.kind {
                EventKind::Learnt { text } => outcome = Some(text),
                EventKind::Notice { level: Level::Error, text } => {
                    outcome = News::of_failure(self, &text).store(self, &*agent.facts)?;
                }
                EventKind::Idle => drop(ops.take()),
                _ => {}
            }
        }
        Ok(outcome)
    }

    /// Leaves word of what the fork's turn came to.
    pub fn finish(&self, fork: &Session) -> Result<(), JournalError> {
        let line = News::of_fork(self, fork)?.store(self, &*fork.agent.facts)?;
        line.into_iter().for_each(|text| fork.emit(EventKind::Learnt { text }));
        Ok(())
    }

    /// Says whether it was this process that took it away.
    fn remove(&self, facts: &dyn Facts) -> Result<bool, JournalError> {
        let Some(stored) = facts.get(&self.key())? else { return Ok(false) };
        facts.swap(&self.key(), Some(&stored), None, None)
    }
}

pub(crate) async fn run_all(agent: &Arc<Agent>) -> Result<Vec<String>, JournalError> {
    let mut lines = Vec::new();
    for errand in Errand::all(&*agent.facts)? {
        lines.extend(errand.run(agent).await?);
    }
    Ok(lines)
}

/// Whether [`Agent::run_errands`] has anything to do.
pub fn errands_are_due(facts: &dyn Facts) -> Result<bool, JournalError> {
    Ok(!Errand::all(facts)?.is_empty())
}

/// Nothing is learnt from a turn that is taken back.
pub(crate) fn cancel(facts: &dyn Facts, session: &str, from: Seq) -> Result<(), JournalError> {
    let mut due =
        Errand::all(facts)?.into_iter().filter(|errand| errand.session == session && errand.turn >= from);
    due.try_for_each(|errand| errand.remove(facts).map(drop))
}
