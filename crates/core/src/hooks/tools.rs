//! What hooks are told of a tool call, and what their answers mean.

use serde_json::{Value, json};
use talaria_protocol::{Level, Output, ToolStatus, Trust, text};

use super::requests::request_id;
use super::{Answers, merged, with_ids, words};
use crate::history::abridge;
use crate::session::Session;
use crate::turn::Turn;

const MAX_REASON_CHARS: usize = 2000;

/// What the guards make of a call.
pub(crate) enum Ruling {
    Pass,
    Block(String),
    /// Completes "This call …".
    Confirm(String),
}

/// The arguments that all of a call's events have.
pub(crate) fn about(turn: &Turn<'_>, id: &str, tool: &str, arguments: Value) -> Value {
    let replies = turn.session.fold().turn.as_ref().map_or(0, |open| open.replies);
    let fields = json!({
        "tool_name": tool,
        "args": arguments,
        "tool_call_id": id,
        "api_request_id": request_id(turn, replies),
    });
    with_ids(turn.session, turn.seq, fields)
}

pub(crate) fn traced(about: &Value) -> Value {
    merged(about.clone(), json!({ "middleware_trace": [] }))
}

pub(crate) fn with_result(about: Value, status: ToolStatus, content: &Value, duration_ms: u64) -> Value {
    let error = words(content, "error");
    let (status, kind) = match status {
        ToolStatus::Denied | ToolStatus::Drafted => ("blocked", Some("plugin_block")),
        ToolStatus::Interrupted | ToolStatus::Unknown => ("cancelled", Some("interrupted")),
        // A command's exit status is no error of the tool's.
        ToolStatus::Ok | ToolStatus::Failed if error.is_none() => ("ok", None),
        ToolStatus::Ok | ToolStatus::Failed | ToolStatus::TimedOut => ("error", Some("tool_error")),
    };
    let fields = json!({
        "result": content.to_string(),
        "duration_ms": duration_ms,
        "status": status,
        "error_type": kind,
        "error_message": error,
    });
    merged(about, fields)
}

/// A guard that gave no answer blocks the call, and a block outweighs a question.
pub(crate) fn ruling(session: &Session, answers: Answers) -> Ruling {
    let mut ruling = Ruling::Pass;
    for answer in answers {
        let answer = match answer {
            Ok(answer) => answer,
            Err(cause) => {
                session.notice(Level::Warning, cause.as_str());
                let cause = if session.door.origin.trust == Trust::Owner { &cause } else { "a hook failed" };
                return Ruling::Block(format!(
                    "refused: a hook guards this call, and {cause}. Do not work around it; tell the user"
                ));
            }
        };
        let message = words(&answer, "message").map(|message| session.agent.rule_book.mask().hide(message));
        match (answer["action"].as_str().map(|word| word.trim().to_lowercase()).as_deref(), &ruling) {
            (Some("block" | "deny"), _) => {
                let message = message.unwrap_or("a hook of the owner's blocked this call".into());
                return Ruling::Block(message.chars().take(MAX_REASON_CHARS).collect());
            }
            (Some("approve"), Ruling::Pass) => {
                let why = message.map(|message| format!(" ({})", text::preview(&message, 300)));
                ruling = Ruling::Confirm(format!("is held by a hook{}", why.unwrap_or_default()));
            }
            _ => {}
        }
    }
    ruling
}

/// Puts a hook's text in place of a command's output.
pub(crate) fn replace_output(session: &Session, output: &mut Output, new: &str, limit: usize) {
    let new = session.agent.rule_book.mask().hide(new);
    if output.content["output"] != *new {
        output.detail = text::preview(text::tail(&new, 300), 300);
        fit(&mut output.content, &new, limit);
    }
}

/// Puts a hook's text in place of a result. What is no JSON object becomes the field `output`.
pub(crate) fn replace_result(session: &Session, output: &mut Output, new: &str, limit: usize) {
    let mask = session.agent.rule_book.mask();
    let mut content =
        serde_json::from_str(new).ok().filter(Value::is_object).unwrap_or(json!({ "output": new }));
    mask.hide_in_json(&mut content);
    if content == output.content {
        return;
    }
    let whole = content.to_string();
    let shown = words(&content, "error").or(words(&content, "output")).unwrap_or(&whole);
    output.detail = text::preview(shown, 300);
    if whole.len() > limit {
        let is_text = content.as_object().is_some_and(|fields| fields.len() == 1);
        let text = words(&content, "output").filter(|_| is_text).unwrap_or(&whole).to_owned();
        content = json!({});
        fit(&mut content, &text, limit);
    }
    output.content = content;
}

/// Makes `text` the field `output`, cut until the whole is within `limit`.
fn fit(content: &mut Value, text: &str, limit: usize) {
    content["output"] = text.into();
    let mut keep = limit.min(text.len());
    while keep > 0 && content.to_string().len() > limit {
        keep = keep * 3 / 4;
        (content["output"], content["truncated"]) = (abridge(text, keep).into(), true.into());
    }
}
