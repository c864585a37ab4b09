//! The events around a model's turn: what is added to its request, and what becomes of its answer.

use serde_json::{Value, json};
use talaria_protocol::{Charge, Entry, JournalError, Level, Message, Reply, Task, text};

use super::{given, listens, messages, platform, with_ids, words};
use crate::gate;
use crate::session::Session;
use crate::turn::Turn;

/// How often `pre_verify` can send one turn back to work.
const MAX_NUDGES: usize = 3;
/// The most that hooks add to a message, and the most that they make of an answer.
const MAX_NOTE_BYTES: usize = 40_000;
const MAX_ANSWER_BYTES: usize = 1_000_000;
const TRANSFORM: &str = "transform_llm_output";

/// `on_session_start` and `pre_llm_call`, before the turn's first reply.
pub(crate) async fn turn_began(turn: &Turn<'_>) -> Result<(), JournalError> {
    let session = turn.session;
    if session.agent.hooks.is_empty() {
        return Ok(());
    }
    let (key, model) = (format!("hook:context:{}", turn.seq), &turn.model.info().name);
    let is_first = {
        let fold = session.fold();
        if fold.has_seen(&key) || fold.turn.as_ref().is_none_or(|open| open.last_step != open.seq) {
            return Ok(());
        }
        let by_a_model =
            |message: &Message| matches!(message, Message::Assistant(reply) if !reply.is_the_agents());
        fold.history.summary.is_none() && !fold.history.messages.iter().any(by_a_model)
    };
    if is_first {
        let arguments =
            || json!({ "session_id": session.info.id, "model": model, "platform": platform(session) });
        ask(turn, "on_session_start", arguments).await?;
    }
    let arguments = || {
        let chat = session.door.chat.as_ref();
        let fields = json!({
            "user_message": messages::request(session),
            "conversation_history": messages::history(session),
            "is_first_turn": is_first,
            "model": model,
            "platform": platform(session),
            "sender_id": chat.map_or("", |chat| &chat.chat),
        });
        with_ids(session, turn.seq, fields)
    };
    let answers = ask(turn, "pre_llm_call", arguments).await?;
    let added = answers.iter().filter_map(|answer| answer.as_str().or(answer["context"].as_str()));
    note(session, key, &added.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n"))
}

/// Whether a reply's text must not be shown before it is whole, since a hook may replace it.
pub(crate) fn holds_text_back(session: &Session) -> bool {
    session.errand.is_none() && listens(session, TRANSFORM)
}

/// `pre_verify` and `transform_llm_output`. Gives the reply to record, or nothing if the turn was stopped first.
pub(crate) async fn before_reply(turn: &Turn<'_>, mut reply: Reply) -> Result<Option<Reply>, JournalError> {
    let session = turn.session;
    if session.agent.hooks.is_empty() || !reply.calls.is_empty() || is_sent_back(turn, &reply).await? {
        return Ok(Some(reply));
    }
    let arguments = || {
        json!({
            "response_text": reply.text,
            "session_id": session.info.id,
            "model": turn.model.info().name,
            "platform": platform(session),
        })
    };
    let answers = ask(turn, TRANSFORM, arguments).await?;
    match answers.iter().filter_map(Value::as_str).find(|text| !text.is_empty()) {
        Some(text) => reply.text = bounded(session, text, MAX_ANSWER_BYTES),
        // The hook may be there to keep something from being shown.
        None if turn.stop.is_cancelled() && holds_text_back(session) => {
            return session
                .record(Some("model"), Entry::Charged(Charge::of(Task::Chat, &reply)))
                .map(|_| None);
        }
        None => {}
    }
    Ok(Some(reply))
}

async fn is_sent_back(turn: &Turn<'_>, reply: &Reply) -> Result<bool, JournalError> {
    let session = turn.session;
    let key = |attempt: usize| format!("hook:verify:{}:{attempt}", turn.seq);
    let attempt = (0..MAX_NUDGES).find(|attempt| !session.fold().has_seen(&key(*attempt)));
    let Some(attempt) = attempt.filter(|_| !session.fold().deeds.written.is_empty()) else {
        return Ok(false);
    };
    let arguments = || {
        let changed = json!(session.fold().deeds.written);
        json!({
            "session_id": session.info.id,
            "platform": platform(session),
            "model": turn.model.info().name,
            "coding": platform(session) == "cli",
            "attempt": attempt,
            "final_response": reply.text,
            "changed_paths": changed,
        })
    };
    let answers = ask(turn, "pre_verify", arguments).await?;
    let nudge = answers.iter().find_map(|answer| {
        let action = words(answer, "action").or(words(answer, "decision"))?.trim().to_lowercase();
        words(answer, "message")
            .or(words(answer, "reason"))
            .filter(|_| action == "continue" || action == "block")
    });
    // It joins the history after the reply, which is therefore no answer.
    nudge.map_or(Ok(false), |text| note(session, key(attempt), text.trim()).map(|()| true))
}

/// `post_llm_call`, if the reply that was just recorded ends the turn.
pub(crate) async fn after_reply(turn: &Turn<'_>) -> Result<(), JournalError> {
    let session = turn.session;
    let is_last = || {
        let fold = session.fold();
        fold.answer().is_some() && fold.turn.as_ref().is_some_and(|open| open.waiting.is_empty())
    };
    if session.agent.hooks.is_empty() || !is_last() {
        return Ok(());
    }
    let arguments = || {
        let answer = json!(session.fold().answer());
        let fields = json!({
            "user_message": messages::request(session),
            "assistant_response": answer,
            "conversation_history": messages::history(session),
            "model": turn.model.info().name,
            "platform": platform(session),
        });
        with_ids(session, turn.seq, fields)
    };
    ask(turn, "post_llm_call", arguments).await.map(drop)
}

/// A review is no conversation, so it has none of these events.
async fn ask(
    turn: &Turn<'_>,
    event: &str,
    arguments: impl FnOnce() -> Value,
) -> Result<Vec<Value>, JournalError> {
    if turn.session.errand.is_some() || !listens(turn.session, event) {
        return Ok(Vec::new());
    }
    let answers = gate::ask_hooks(turn, None, &turn.stop, event, &arguments()).await?;
    Ok(given(turn.session, answers.unwrap_or_default()))
}

fn note(session: &Session, key: String, text: &str) -> Result<(), JournalError> {
    if text.is_empty() {
        return Ok(());
    }
    let text = bounded(session, text, MAX_NOTE_BYTES);
    session.record(Some("agent"), Entry::Noted { key, text, skills: Vec::new() }).map(drop)
}

/// Masked before it is cut, since half a secret is no longer recognised.
fn bounded(session: &Session, whole: &str, limit: usize) -> String {
    let whole = session.agent.rule_book.mask().hide(whole);
    if whole.len() > limit {
        let (size, limit) = (text::size(whole.len() as u64), text::size(limit as u64));
        session.notice(Level::Warning, format!("a hook gave {size} of text; only the first {limit} is used"));
    }
    text::head(&whole, limit).to_owned()
}
