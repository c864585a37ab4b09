//! Reads from a child's journal how far it has come.

use serde_json::json;
use talaria_protocol::{EndReason, Ending, Entry, Journal, JournalError, Output, text};

#[derive(Default)]
pub(super) struct Past {
    pub has_begun: bool,
    /// Model requests, and those of them that were made in turns that have ended.
    pub steps: u32,
    pub steps_before: u32,
    /// `None` while its turn is open.
    pub ending: Option<Ending>,
    /// The latest reply that had any text.
    said: String,
    outside: Option<String>,
}

impl Past {
    pub fn read(journal: &dyn Journal, session: &str) -> Result<Self, JournalError> {
        let mut past = Self::default();
        journal.replay(session, &mut |record| match record.entry {
            Entry::Input { .. } => (past.has_begun, past.ending) = (true, None),
            Entry::Reply(reply) => {
                past.steps += 1;
                if !reply.text.trim().is_empty() {
                    past.said = reply.text;
                }
            }
            Entry::Marked { source, .. } => _ = past.outside.get_or_insert(source),
            Entry::Ended(ending) => (past.ending, past.steps_before) = (Some(ending), past.steps),
            _ => {}
        })?;
        Ok(past)
    }

    /// One that was interrupted goes on if it is still wanted.
    pub fn is_over(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.reason != EndReason::Interrupted)
    }

    /// `trouble` is why it could not go on, if its own ending does not say.
    pub fn into_output(self, session: &str, trouble: Option<String>) -> Output {
        let error = match self.ending {
            Some(Ending { reason: EndReason::Answered, .. }) => None,
            Some(Ending { reason: EndReason::MaxTurns, .. }) => Some(format!(
                "the subagent used its {} steps and did not finish; give it less to do, or raise `delegation.max_iterations`",
                self.steps
            )),
            Some(Ending { reason: EndReason::Interrupted, .. }) | None => {
                Some(trouble.unwrap_or_else(|| "the subagent was stopped".to_owned()))
            }
            Some(ending) => Some(ending.message),
        };
        let detail = text::preview(error.as_ref().unwrap_or(&self.said), 300);
        let mut content = json!({ "summary": self.said, "session": session, "api_calls": self.steps });
        if let Some(error) = &error {
            content["error"] = error.as_str().into();
        }
        Output { content, failed: error.is_some(), detail, outside: self.outside, ..Output::default() }
    }
}
