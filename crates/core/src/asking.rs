//! Puts a question to the owner and waits, for an answer by this front door or by any other.

use std::time::Duration;

use talaria_protocol::{Answer, Entry, JournalError, Level, Question, text};

use crate::pending::{Matter, Pending};
use crate::session::Session;

/// How often an answer from another process is looked for.
const POLL: Duration = Duration::from_millis(250);

/// The answer that was left for exactly this question while no process had the session.
pub(crate) fn left_answer(
    session: &Session,
    id: &str,
    asked: &Question,
) -> Result<Option<Answer>, JournalError> {
    Ok(match Pending::get(&*session.agent.facts, id)?.map(|pending| pending.matter) {
        Some(Matter::Question { question, answer, .. }) if question == *asked => answer,
        _ => None,
    })
}

/// `None` once the question has expired. `id` names it to other processes, and `call` to this front door.
pub(crate) async fn ask(
    session: &Session,
    id: &str,
    call: &str,
    question: &Question,
    patience: Option<Duration>,
) -> Result<Option<Answer>, JournalError> {
    let facts = &*session.agent.facts;
    session
        .commit(Some("agent"), vec![Entry::Asked { call: call.to_owned(), question: question.clone() }])
        .await?;
    if let Some(asked) = session.parent.as_ref().and_then(|parent| parent.ask(id, question, patience)) {
        let Some(answer) = asked.await? else { return Ok(None) };
        session.record(None, Entry::Answered { call: call.to_owned(), answer: answer.clone() })?;
        return Ok(Some(answer));
    }
    // A restart does not give a question more time.
    let is_same = |pending: &Pending| matches!(&pending.matter, Matter::Question { question: own, .. } if own == question);
    let pending = match Pending::get(facts, id)?.filter(is_same) {
        Some(pending) => pending,
        None => publish(session, id, question, session.door.park.or(patience))?,
    };
    loop {
        let answered = session.answered.notified();
        if let Some(answer) = session.fold().call(call).and_then(|open| open.answer.clone()) {
            return Ok(Some(answer));
        }
        if let Some(answer) = left_answer(session, id, question)? {
            session.record(None, Entry::Answered { call: call.to_owned(), answer })?;
        } else if !pending.waits(session.now_ms()) {
            return Ok(None);
        } else {
            let _ = tokio::time::timeout(POLL, answered).await;
        }
    }
}

fn publish(
    session: &Session,
    id: &str,
    question: &Question,
    patience: Option<Duration>,
) -> Result<Pending, JournalError> {
    let at_ms = session.now_ms();
    let expires_at_ms =
        patience.map(|time| at_ms.saturating_add(i64::try_from(time.as_millis()).unwrap_or(i64::MAX)));
    let matter = Matter::Question { question: question.clone(), expires_at_ms, answer: None };
    let pending = Pending { id: id.to_owned(), session: session.root().info.id.clone(), at_ms, matter };
    let (tool, action) = pending.subject();
    let alert = session.door.park.map(|time| {
        let action = text::preview(&session.agent.rule_book.mask().hide(action), 100);
        format!("{tool} `{action}` waits {} s for the owner: `talaria approvals show {id}`", time.as_secs())
    });
    pending.put(&*session.agent.facts, alert.as_deref())?;
    alert.into_iter().for_each(|alert| session.notice(Level::Warning, alert));
    // No front door has the question of a subagent in the background open, so it is offered as a draft is.
    if session.parent.is_some() {
        session.emit(crate::approvals::drafted(&pending));
        session.notice(Level::Warning, format!("answer it with /approve {id} or /deny {id}"));
    }
    Ok(pending)
}
