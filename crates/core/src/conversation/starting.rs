//! The ways in which a turn begins: a message, a call that no model chose, and a draft that is applied.

use std::sync::Arc;

use talaria_protocol::{Call, EndReason, Entry, JournalError, Reply, Seq, ToolCall, Trust};

use super::{Conversation, Incoming, input_entry};
use crate::delegation::Children;
use crate::pending::{Draft, Pending};
use crate::{directed, errands, lessons, setup};

/// Begins the message of a turn that applies a draft.
pub(crate) const APPLIES: &str = "[The user applies draft";

impl Conversation {
    /// Stores a message, in place of the turn `replacing` if there is one, and runs its turn.
    pub async fn take_message(
        &mut self,
        mut message: Incoming,
        replacing: Option<Seq>,
    ) -> Result<(), JournalError> {
        if let Some(call) = self.intercepted(&message) {
            return self.direct(message, call, replacing).await;
        }
        let (source, skills) =
            (message.source, lessons::entry(&self.session, std::mem::take(&mut message.lessons)));
        let message = message.fitted(&self.session).await;
        let Some(input) = input_entry(&self.session, message) else { return Ok(()) };
        if self.model.is_none() && !self.open_model(self.choice.clone()).await {
            return Ok(());
        }
        let rewind = replacing.map(|turn| Entry::Rewound { turn });
        self.session
            .commit(source, [rewind, self.new_setup(), Some(input), skills].into_iter().flatten().collect())
            .await?;
        self.has_spoken |= source.is_none();
        Children::forsake(&self.session).await;
        match self.run_turn(None).await? {
            Some(EndReason::Answered) if source.is_none() => errands::after_turn(&self.session, &self.tools),
            _ => Ok(()),
        }
    }

    /// The call that answers a message of the owner's, if that needs no model.
    fn intercepted(&self, message: &Incoming) -> Option<Call> {
        let is_plain = message.source.is_none() && message.images.is_empty() && message.lessons.is_empty();
        if !is_plain || self.door.origin.trust != Trust::Owner || self.session.fold().turn.is_some() {
            return None;
        }
        let audience = self.session.audience(&self.tools);
        self.session.agent.knowledge.iter().find_map(|source| source.intercept(&audience, &message.text))
    }

    /// Runs `call` as the turn of `message`.
    pub async fn direct(
        &mut self,
        message: Incoming,
        call: Call,
        replacing: Option<Seq>,
    ) -> Result<(), JournalError> {
        let Some(input) = input_entry(&self.session, message) else { return Ok(()) };
        if self.session.fold().turn.is_some() {
            return Err(JournalError(
                "a turn of this session is unfinished; say \"continue\" first".to_owned(),
            ));
        }
        let setup = self.new_setup().or_else(|| setup::bare(&self.session, &self.choice, &self.toolsets));
        let before = [replacing.map(|turn| Entry::Rewound { turn }), setup, Some(input)];
        let entries = before.into_iter().flatten().chain(directed::entries(&self.session, call));
        self.session.commit(None, entries.collect()).await?;
        self.run_turn(None).await.map(drop)
    }

    /// Runs a draft's call as a turn of its own, in which no model is asked.
    pub async fn apply(&mut self, pending: &Pending, draft: &Draft) -> Result<(), JournalError> {
        let (agent, id) = (Arc::clone(&self.session.agent), &pending.id);
        let workspace = agent.journal.find(&pending.session)?.workspace;
        let is_elsewhere = !draft.place.is_empty() && workspace != self.session.info.workspace;
        if is_elsewhere || self.session.fold().turn.is_some() {
            return Err(JournalError(format!(
                "{id} cannot be applied in this session; run `talaria approvals approve {id}`"
            )));
        }
        let needs_model = self.model.is_none() && !self.session.door.direct;
        if needs_model && !self.open_model(self.choice.clone()).await {
            return Ok(());
        }
        let said = Incoming { text: format!("{APPLIES} {id}.]"), ..Incoming::default() };
        let call = ToolCall {
            id: format!("draft_{id}_{}", self.session.fold().seq),
            echo: None,
            ..draft.call.clone()
        };
        let reply = Entry::Reply(Reply { calls: vec![call], ..Reply::default() });
        // It is taken away first, so that neither a crash nor a second approval can run it twice.
        if !Pending::remove(&*agent.facts, id)? {
            return Err(JournalError(format!("{id} has just been dealt with elsewhere")));
        }
        let mark = draft.outside.clone().map(|source| Entry::Marked { source, links: Vec::new() });
        let setup = self.new_setup().or_else(|| setup::bare(&self.session, &self.choice, &self.toolsets));
        let entries = [setup, input_entry(&self.session, said), mark, Some(reply)];
        if let Err(error) = self.session.commit(Some("agent"), entries.into_iter().flatten().collect()).await
        {
            return pending.put(&*agent.facts, None).and(Err(error));
        }
        match self.run_turn(Some(draft)).await? {
            Some(EndReason::Answered) => Ok(()),
            _ => pending.put(&*agent.facts, None),
        }
    }
}
