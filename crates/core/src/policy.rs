//! Decides, from a call's effects alone, whether it may run.

use std::collections::HashSet;

use talaria_protocol::{Effect, Question, Trust};

use crate::Door;

pub(crate) enum Verdict {
    Allow,
    Ask(Question),
    /// With the reason, for the model.
    Deny(String),
}

/// `allowed` holds the tool and action of what the owner has allowed for the session.
pub(crate) fn judge(
    tool: &str,
    action: &str,
    effects: &[Effect],
    door: &Door,
    allowed: &HashSet<(String, String)>,
) -> Verdict {
    let mut harms = Vec::new();
    let mut question = None;
    for effect in effects {
        match effect {
            Effect::Destroy { reason } => harms.push(reason.as_str()),
            Effect::Ask { question: text, choices } => {
                question = Some(Question::Clarify { text: text.clone(), choices: choices.clone() });
            }
            Effect::Read { .. } | Effect::Write { .. } | Effect::Run { .. } | Effect::State { .. } => {}
        }
    }
    if !harms.is_empty() && !door.yolo && !allowed.contains(&(tool.to_owned(), action.to_owned())) {
        let reason = harms.join(", and ");
        return if door.can_ask && door.origin.trust == Trust::Owner {
            Verdict::Ask(Question::Approval { tool: tool.to_owned(), action: action.to_owned(), reason })
        } else {
            Verdict::Deny(format!(
                "refused: this call {reason}, which needs the owner's approval, and nobody can be asked in this run. \
                 Do not work around it; tell the user, who can allow it in a chat or with --yolo"
            ))
        };
    }
    match question {
        Some(question) if door.can_ask => Verdict::Ask(question),
        Some(_) => Verdict::Deny(
            "nobody can be asked in this run; make the most reasonable choice and say which".to_owned(),
        ),
        None => Verdict::Allow,
    }
}
