//! A session that another front door has left for a chat.

use serde_json::json;
use talaria_protocol::{Address, Facts, JournalError};

use super::{Chat, Done};

/// The owner's next message in `chat` goes on with the session.
pub fn offer_session(facts: &dyn Facts, chat: &Address, session: &str) -> Result<(), JournalError> {
    let key = key(chat);
    while !facts.swap(&key, facts.get(&key)?.as_ref(), Some(&json!(session)), None)? {}
    Ok(())
}

fn key(chat: &Address) -> String {
    format!("handoff:{chat}")
}

impl Chat<'_> {
    /// With `accept`, the chat turns to a session that is on offer. Either way the offer ends.
    pub(super) async fn settle_handoff(&mut self, accept: bool) -> Done {
        let (facts, chat) = (&self.gateway.ground.facts, &self.state.chat);
        if !self.is_owner() || self.is_busy() {
            return Ok(());
        }
        // A platform may open a thread for the message.
        for key in [key(chat), key(&Address { thread: None, ..chat.clone() })] {
            let Some(offer) = facts.get(&key)? else { continue };
            if let Some(session) = offer.as_str().filter(|_| accept) {
                self.turn_to(session).await?;
                self.save(&[])?;
            }
            return facts.swap(&key, Some(&offer), None, None).map(drop);
        }
        Ok(())
    }
}
