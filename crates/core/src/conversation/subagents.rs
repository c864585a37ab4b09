//! A conversation as a subagent, and as the parent of those in the background.

use std::sync::Arc;

use talaria_protocol::{Entry, JournalError, Level, Link};

use super::{Conversation, Incoming, input_entry};
use crate::delegation::{Parent, Report};
use crate::{Agent, Door, lessons};

impl Conversation {
    /// The link closes when the child's turn is over.
    pub fn start_child(agent: Arc<Agent>, door: Door, parent: Parent) -> Result<Link, JournalError> {
        Self::start_as(agent, door, None, Some(parent))
    }

    pub(super) async fn serve_parent(&mut self, parent: &Parent) {
        if let Err(error) = self.run_assignment(parent).await {
            self.session.notice(Level::Error, error.0);
        }
    }

    async fn run_assignment(&mut self, parent: &Parent) -> Result<(), JournalError> {
        if !self.open_model(self.choice.clone()).await {
            return Ok(());
        }
        let is_open = self.session.fold().turn.is_some();
        if is_open {
            self.keep_setup()?;
        } else {
            // The parent's model wrote it, so it is nobody's own words.
            let request =
                Incoming { source: Some("agent"), text: parent.request.clone(), ..Incoming::default() };
            let Some(input) = input_entry(&self.session, request) else { return Ok(()) };
            let mark = parent.outside.clone().map(|source| Entry::Marked { source, links: Vec::new() });
            let entries = [self.new_setup(), mark, Some(input)];
            self.session.commit(Some("agent"), entries.into_iter().flatten().collect()).await?;
        }
        self.run_turn(None).await.map(drop)
    }

    /// A report begins a turn. With no model to read it, it is kept for the next.
    pub(super) async fn take_report(&mut self, report: Report) -> Result<(), JournalError> {
        let Some((key, text)) = report.accept(&self.session)? else { return Ok(()) };
        match self.model {
            Some(_) => self.take_message(Incoming { key, ..Incoming::notice(text) }, None).await,
            None => lessons::note(&self.session, key, &text, None).await,
        }
    }
}
