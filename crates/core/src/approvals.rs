//! `/approvals`, `/approve`, `/deny` and `/trust`.

use talaria_protocol::text::markdown_literal as plain;
use talaria_protocol::{Answer, Entry, EventKind, JournalError, Question};

use crate::commands::{BUSY, table};
use crate::pending::{Matter, Pending};
use crate::session::Session;

/// All that waits, or the one thing that `id` names in full.
pub(crate) fn show(session: &Session, id: &str) -> Result<String, JournalError> {
    let (facts, now) = (&*session.agent.facts, session.now_ms());
    if !id.is_empty() {
        return Pending::find(facts, id, now).map(|pending| describe(&pending));
    }
    let waiting = Pending::all(facts, now)?;
    if waiting.is_empty() {
        return Ok("Nothing waits for you.".to_owned());
    }
    let row = |pending: &Pending| {
        let kind = if matches!(pending.matter, Matter::Draft(_)) { "draft" } else { "question" };
        [plain(&pending.id), kind.to_owned(), plain(pending.subject().0), plain(pending.subject().1)]
    };
    let table = table(["Id", "Kind", "Tool", "Action"], waiting.iter().map(row));
    Ok(format!("{table}\nSee one in full with /approvals ID, then /approve ID or /deny ID."))
}

pub(crate) fn drafted(pending: &Pending) -> EventKind {
    EventKind::Drafted { id: pending.id.clone(), markdown: describe(pending) }
}

/// In Markdown, with the action exactly as it is.
pub fn describe(pending: &Pending) -> String {
    let block = |language: &str, text: &str| {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
    };
    let because = |reason: &str| (!reason.is_empty()).then(|| format!("This call {}.", plain(reason)));
    let (tool, action) = pending.subject();
    let mut parts = vec![
        format!("{} in session {}: **{}**", pending.id, plain(&pending.session), plain(tool)),
        block("", action),
    ];
    match &pending.matter {
        Matter::Question { question: Question::Approval { reason, grants, .. }, .. } => {
            parts.extend(because(reason));
            let grants: Vec<_> = grants.iter().map(|grant| plain(&grant.to_string())).collect();
            parts.push(format!("A yes for the session, or for always, allows {}.", grants.join(" and ")));
        }
        Matter::Question { question: Question::Clarify { choices, .. }, .. } => {
            parts.extend(choices.iter().map(|choice| format!("- {}", plain(choice))));
        }
        Matter::Draft(draft) => {
            parts.extend(because(&draft.reason));
            parts.push(match draft.place.is_empty() {
                true => "It is a proposal, and changes nothing until you accept it.".to_owned(),
                false => format!("It is a draft, to be applied in {}.", plain(&draft.cwd.to_string_lossy())),
            });
            parts.extend(draft.diff.iter().map(|diff| block("diff", diff)));
        }
    }
    parts.join("\n\n")
}

/// What `/approve [ID] [session|always]` means. With no id, the only thing that waits.
pub(crate) fn chosen(session: &Session, argument: &str) -> Result<(Pending, Answer), JournalError> {
    let (mut id, mut answer) = ("", Answer::Once);
    for word in argument.split_whitespace() {
        match word.to_lowercase().as_str() {
            "once" => answer = Answer::Once,
            "session" => answer = Answer::Session,
            "always" => answer = Answer::Always,
            _ => id = word,
        }
    }
    let pending = Pending::find(&*session.agent.facts, id, session.now_ms())?;
    if id.is_empty() && pending.session != session.info.id {
        return Err(JournalError(format!(
            "nothing waits in this session; /approvals {} shows what waits in another",
            pending.id
        )));
    }
    Ok((pending, answer))
}

/// Answers a question, or discards a draft.
pub(crate) fn settle(session: &Session, pending: &Pending, answer: Answer) -> Result<String, JournalError> {
    let (facts, id) = (&*session.agent.facts, &pending.id);
    match (&pending.matter, &answer) {
        (Matter::Draft(_), Answer::Deny) => Pending::remove(facts, id).map(|_| format!("Discarded {id}.")),
        (Matter::Draft(_), _) => Err(JournalError(BUSY.to_owned())),
        (Matter::Question { .. }, _) => {
            pending.answer(facts, answer)?;
            session.answered.notify_waiters();
            Ok(match session.agent.journal.is_held(&pending.session) {
                false => format!("Answered {id}. Its turn goes on with /resume {}.", plain(&pending.session)),
                true => format!("Answered {id}."),
            })
        }
    }
}

/// Those of this session only: another's may not have been seen.
pub(crate) fn deny_all(session: &Session) -> Result<String, JournalError> {
    let mut waiting = Pending::all(&*session.agent.facts, session.now_ms())?;
    waiting.retain(|pending| pending.session == session.info.id);
    if waiting.is_empty() {
        return Ok("Nothing waits in this session.".to_owned());
    }
    let settled = waiting.iter().map(|pending| settle(session, pending, Answer::Deny));
    Ok(settled.collect::<Result<Vec<_>, _>>()?.join(" "))
}

pub(crate) fn trust(session: &Session) -> Result<String, JournalError> {
    if session.fold().outside.source().is_none() {
        return Ok("This session holds no outside text.".to_owned());
    }
    session.record(None, Entry::Trusted)?;
    Ok("The outside text so far now counts as your own. New outside text marks the session again.".to_owned())
}
