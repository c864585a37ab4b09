//! What the runtime tells the model beside a person's message: skills, precedents and a front door's notes.

use std::time::Duration;

use talaria_protocol::{Entry, JournalError, Lesson, Level, MAX_INPUT_BYTES, Message, text};

use crate::outside::urls_in;
use crate::session::Session;
use crate::turn::Turn;

/// The longest that one source may hold up a turn.
const PATIENCE: Duration = Duration::from_secs(15);
/// How much of a message is looked up.
const QUERY_BYTES: usize = 2000;

/// Adds what is known to bear on the request, before the turn's first reply.
pub(crate) async fn recall(turn: &Turn<'_>) -> Result<(), JournalError> {
    let session = turn.session;
    let request = {
        let fold = session.fold();
        let is_fresh =
            fold.turn.as_ref().is_some_and(|open| open.last_step == open.seq && open.waiting.is_empty());
        let by_person = fold.starts.last().is_some_and(|start| start.by_person);
        let request = fold.history.request(turn.seq).next().filter(|_| is_fresh && by_person);
        request.map(|request| text::head(request, QUERY_BYTES).to_owned())
    };
    let (Some(request), audience) = (request, session.audience(turn.tools)) else { return Ok(()) };
    for source in &session.agent.knowledge {
        let too_slow = |_| Err(format!("it took more than {} s", PATIENCE.as_secs()));
        match tokio::time::timeout(PATIENCE, source.recall(&audience, &request))
            .await
            .unwrap_or_else(too_slow)
        {
            Ok(None) => {}
            Ok(Some(mut text)) => {
                session.agent.rule_book.mask().hide_in(&mut text);
                if !session.fold().history.messages.contains(&Message::user(text.as_str())) {
                    session.record(
                        Some("agent"),
                        Entry::Noted { key: String::new(), text, skills: Vec::new() },
                    )?;
                }
            }
            Err(cause) => {
                session.notice(Level::Warning, format!("something could not be looked up: {cause}"))
            }
        }
    }
    Ok(())
}

/// The note that holds these skills.
pub(crate) fn entry(session: &Session, lessons: Vec<Lesson>) -> Option<Entry> {
    if lessons.is_empty() {
        return None;
    }
    let (skills, texts): (Vec<_>, Vec<_>) =
        lessons.into_iter().map(|lesson| (lesson.skill, lesson.text)).unzip();
    let text = format!("[The user's command above calls for this. Follow it.]\n{}", texts.join("\n\n"));
    let text = session.agent.rule_book.mask().hide(&text).into_owned();
    Some(Entry::Noted { key: String::new(), text, skills })
}

/// Stores a front door's note, unless it is a repeat.
pub(crate) async fn note(
    session: &Session,
    key: String,
    text: &str,
    outside: Option<String>,
) -> Result<(), JournalError> {
    if text.trim().is_empty() || session.fold().has_seen(&key) {
        return Ok(());
    }
    let text = session.agent.rule_book.mask().hide(text::head(text, MAX_INPUT_BYTES)).into_owned();
    let mark = outside.map(|source| Entry::Marked { source, links: urls_in(&text) });
    let entries = mark.into_iter().chain([Entry::Noted { key, text, skills: Vec::new() }]);
    session.commit(Some("agent"), entries.collect()).await.map(drop)
}
