//! Lets a plugin's context engine write the summary, and a memory provider add to it.
//!
//! Invariant: what an engine returns becomes one message of text, so it cannot make the history invalid.

use serde_json::{Value, json};
use talaria_protocol::{Level, Seq, tokens};

use super::{consult, context, fire, listens, messages};
use crate::caller::Caller;
use crate::history::abridge;
use crate::session::Session;

const COMPRESS: &str = "talaria:compress";
const MAX_REMEMBERED_BYTES: usize = 6000;

/// What a memory provider wants the summary to keep, or nothing.
pub(crate) async fn before_summary(session: &Session) -> String {
    let arguments = || json!({ "session_id": session.info.id, "messages": messages::history(session) });
    let answers = consult(session, "talaria:before_summary", arguments).await;
    let text = answers.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
    abridge(&session.agent.rule_book.mask().hide(text.trim()), MAX_REMEMBERED_BYTES)
}

/// What stands in for the messages before `before`. `None` leaves that to a model.
pub(crate) async fn summary_by_engine(
    caller: Caller<'_>,
    before: Seq,
    remembered: &str,
    focus: Option<&str>,
) -> Option<String> {
    let session = caller.session;
    if !listens(session, COMPRESS) {
        return None;
    }
    let (kept, replaced, current) = {
        let fold = session.fold();
        let newer = || fold.history.since(before).map(|(message, _)| message);
        let request = fold.history.request(fold.request_seq());
        let request = request.map(|text| json!({ "role": "user", "content": text }));
        let kept: Vec<Value> = request.chain(newer().map(messages::of)).collect();
        (kept, fold.history.tokens - newer().map(tokens::of_message).sum::<u64>(), fold.prompt_tokens())
    };
    let arguments = json!({
        "session_id": session.info.id,
        "messages": messages::history(session),
        "current_tokens": current,
        "memory_context": remembered,
        "focus_topic": focus,
        "model": caller.model.info().name,
        "context_length": caller.model.window(),
    });
    let answer = fire(session, COMPRESS, &arguments, &context(session)).await.pop()?;
    let text = answer.and_then(|answer| match as_text(&answer, &kept) {
        text if text.is_empty() => {
            Err("the context engine returned nothing of the older messages".to_owned())
        }
        // Or it would be asked again at the next step.
        text if tokens::of_text(&text) > replaced * 3 / 4 => {
            Err("the context engine saved less than a quarter of the older messages".to_owned())
        }
        text => Ok(session.agent.rule_book.mask().hide(&text).into_owned()),
    });
    text.map_err(|cause| session.notice(Level::Warning, format!("{cause}; a model summarises instead"))).ok()
}

/// The engine's messages, less those that stay in the history anyway.
fn as_text(messages: &Value, kept: &[Value]) -> String {
    let gist =
        |message: &Value| json!([message["role"], message["content"], message["tool_calls"]]).to_string();
    let kept: std::collections::HashSet<String> = kept.iter().map(gist).collect();
    let line = |message: &Value| {
        let parts = message["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        let said =
            [&message["content"]].into_iter().chain(parts).filter_map(Value::as_str).map(str::to_owned);
        let calls = message["tool_calls"].as_array().into_iter().flatten().filter_map(|call| {
            Some(format!(
                "calls {} {}",
                call["function"]["name"].as_str()?,
                call["function"]["arguments"].as_str()?
            ))
        });
        let text = said.chain(calls).collect::<Vec<_>>().join("\n");
        let role = message["role"].as_str().unwrap_or("note");
        (!text.trim().is_empty()).then(|| format!("{role}: {}", text.trim()))
    };
    let older = messages.as_array().into_iter().flatten().filter(|message| !kept.contains(&gist(message)));
    older.filter_map(line).collect::<Vec<_>>().join("\n")
}
