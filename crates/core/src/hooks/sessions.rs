//! The events that take no answer: of turns that end, of sessions, of subagents and of approvals.

use std::time::Instant;

use serde_json::{Value, json};
use talaria_protocol::{Answer, EndReason, Output, Question};

use super::{merged, messages, platform, tell, tell_after, turn_id, with_ids};
use crate::delegation::Parent;
use crate::session::Session;
use crate::steps::millis;
use crate::turn::Turn;

/// Hermes calls it `on_session_end`.
pub(crate) fn turn_ended(turn: &Turn<'_>, reason: EndReason) {
    let (session, interrupted) = (turn.session, reason == EndReason::Interrupted);
    session.told.was_interrupted.send_replace(turn.stop.is_cancelled());
    if session.errand.is_none() && turn.has_model && turn.applying.is_none() {
        tell(session, "on_session_end", || {
            let fields = json!({
                "completed": reason == EndReason::Answered,
                "interrupted": interrupted,
                "model": turn.model.info().name,
                "platform": platform(session),
            });
            with_ids(session, turn.seq, fields)
        });
    }
}

/// `has_left` says that it ends because its front door has.
pub(crate) fn conversation_ended(session: &Session, has_left: bool) {
    let (id, is_chat) = (&session.info.id, session.door.chat.is_some());
    let reason = match (has_left, is_chat) {
        (true, _) => "shutdown",
        (false, true) => "new_session",
        (false, false) => "session_boundary",
    };
    tell(
        session,
        "talaria:conversation_end",
        || json!({ "session_id": id, "reason": reason, "messages": messages::history(session) }),
    );
    tell(
        session,
        "on_session_finalize",
        || json!({ "session_id": id, "platform": platform(session), "reason": reason }),
    );
    if is_chat {
        session_reset(session, None);
    }
}

/// A chat has no `new` session until its next message.
pub(crate) fn session_reset(old: &Session, new: Option<&Session>) {
    let id = new.map(|new| &new.info.id);
    tell(old, "on_session_reset", || {
        json!({
            "session_id": id,
            "platform": platform(old),
            "reason": "new_session",
            "old_session_id": old.info.id,
            "new_session_id": id,
        })
    });
    let latest = old.told.latest().clone();
    new.into_iter().for_each(|new| new.told.latest().clone_from(&latest));
}

pub(crate) fn subagent_started(parent: &Parent, child: &str, goal: &str) {
    tell(&parent.session, "subagent_start", || {
        let own_id = parent.session.parent.is_some().then_some(&parent.session.info.id);
        let fields = json!({ "parent_subagent_id": own_id, "child_subagent_id": child, "child_goal": goal });
        merged(family(parent, child), fields)
    });
}

pub(crate) fn subagent_stopped(parent: &Parent, child: &str, output: &Output, stopped: bool, began: Instant) {
    let status = match (output.failed, stopped) {
        (false, _) => "completed",
        (true, true) => "interrupted",
        (true, false) => "failed",
    };
    // What it read is the parent's only once its report has been taken in.
    let outside = output.outside.is_some();
    tell_after(&parent.session, "subagent_stop", outside, || {
        let (summary, took) = (&output.content["summary"], millis(began.elapsed()));
        merged(
            family(parent, child),
            json!({ "child_summary": summary, "child_status": status, "duration_ms": took }),
        )
    });
}

fn family(Parent { session, turn, may_delegate, .. }: &Parent, child: &str) -> Value {
    json!({
        "parent_session_id": session.info.id,
        "parent_turn_id": turn_id(session, *turn),
        "child_session_id": child,
        "child_role": if *may_delegate { "orchestrator" } else { "leaf" },
    })
}

pub(crate) fn approval_asked(session: &Session, question: &Question) {
    approval(session, "pre_approval_request", question, None);
}

/// There is no `answer` to a question that has expired.
pub(crate) fn approval_answered(session: &Session, question: &Question, answer: Option<&Answer>) {
    let choice = match answer {
        Some(Answer::Once) => "once",
        Some(Answer::Session) => "session",
        Some(Answer::Always) => "always",
        Some(Answer::Deny | Answer::Text { .. }) => "deny",
        None => "timeout",
    };
    approval(session, "post_approval_response", question, Some(choice));
}

fn approval(session: &Session, event: &'static str, question: &Question, choice: Option<&str>) {
    let Question::Approval { action, reason, grants, .. } = question else { return };
    tell(session, event, || {
        let keys: Vec<String> = grants.iter().map(ToString::to_string).collect();
        let mut fields = json!({
            "command": action,
            "description": reason,
            "pattern_key": keys.first(),
            "pattern_keys": keys,
            "session_key": session.info.id,
            "surface": if session.door.chat.is_some() { "gateway" } else { "cli" },
        });
        choice.into_iter().for_each(|choice| fields["choice"] = choice.into());
        session.agent.rule_book.mask().hide_in_json(&mut fields);
        fields
    });
}
