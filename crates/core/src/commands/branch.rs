//! `/branch`: a copy of the conversation. Both go on to work on the same files.

use talaria_protocol::{EventKind, JournalError, Level, SessionInfo, copied};

use crate::Timeline;
use crate::conversation::Conversation;
use crate::session::{Session, new_id};

pub(super) async fn run(conversation: &mut Conversation, title: &str) -> Result<(), JournalError> {
    let original = conversation.session.info.id.clone();
    let copy = store_copy(&conversation.session, title).await?;
    // A platform's chat keeps track of its session itself.
    if conversation.door.chat.is_some() {
        let markdown = format!("The copy is ready; `/resume {}` goes on in it.", copy.id);
        conversation.session.emit(EventKind::Report { markdown });
        return Ok(());
    }
    let choice = conversation.choice.clone();
    conversation.switch(Some(copy)).await?;
    // The door's own choice has taken over, as it does in any session that is resumed.
    if conversation.choice != choice {
        conversation.open_model(choice).await;
    }
    let markdown = format!("This is now a copy; `/resume {original}` goes back to the original.");
    conversation.session.emit(EventKind::Report { markdown });
    Ok(())
}

async fn store_copy(session: &Session, title: &str) -> Result<SessionInfo, JournalError> {
    if session.fold().starts.is_empty() {
        return Err(JournalError("there is nothing to copy yet".to_owned()));
    }
    let (journal, now_ms) = (&*session.agent.journal, session.now_ms());
    let records = copied(Timeline::standing(journal, &session.info.id)?);
    let copy = SessionInfo {
        id: new_id(&session.agent),
        source: session.door.source.clone(),
        started_at_ms: now_ms,
        updated_at_ms: now_ms,
        ..journal.find(&session.info.id)?
    };
    // By itself, so that a copy of old entries is listed as new.
    journal.append(&copy, &[])?;
    journal.append(&copy, &records)?;
    if !title.is_empty()
        && let Err(refusal) = journal.rename(&copy.id, title)
    {
        session.notice(Level::Warning, format!("the copy has no title: {refusal}"));
    }
    journal.sync().await?;
    journal.find(&copy.id)
}
