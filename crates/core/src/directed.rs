//! A turn that is one call which no model chose, such as a workflow that is run by its name.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde_json::Value;
use talaria_protocol::{
    Call, EndReason, Ending, Entry, JournalError, Model, ModelError, ModelInfo, Reply, Request, ToolCall,
    ToolStatus, Watch,
};

use crate::fold::Finished;
use crate::session::Session;

/// What follows the turn's message.
pub(crate) fn entries(session: &Session, Call { tool, arguments }: Call) -> [Entry; 2] {
    let id = format!("call_{}", session.fold().seq);
    let call = ToolCall { id, name: tool, arguments: arguments.to_string(), echo: None };
    [Entry::Directed, Entry::Reply(Reply { calls: vec![call], ..Reply::default() })]
}

/// Makes the call's result the turn's answer. `None` if the turn is a model's, or a person's message has
/// made it one.
pub(crate) fn conclude(session: &Session) -> Result<Option<Ending>, JournalError> {
    let outcome = session.fold().turn.as_ref().and_then(|turn| turn.outcome.clone());
    let Some(Finished { status, content, detail }) = outcome else { return Ok(None) };
    let text = match status {
        ToolStatus::Ok => answer_in(&content),
        ToolStatus::Drafted => detail,
        // A message that came first has taken the call back, and is yet to be answered.
        _ if session.fold().has_unread_message() => return Ok(None),
        ToolStatus::Interrupted => return Ok(Some(Ending::new(EndReason::Interrupted, detail))),
        _ => return Ok(Some(Ending::new(EndReason::Failed, detail))),
    };
    if session.fold().answer().is_none() {
        session.record(Some("agent"), Entry::Reply(Reply { text, ..Reply::default() }))?;
    }
    let goes_on = session.fold().has_unread_message() || has_handed_over(session);
    Ok((!goes_on).then(|| Ending::new(EndReason::Answered, "")))
}

/// Whether the turn is a slash command that has left the model a message, as a plugin's may.
fn has_handed_over(session: &Session) -> bool {
    let fold = session.fold();
    let Some(turn) = fold.turn.as_ref().filter(|turn| !turn.waiting.is_empty()) else { return false };
    !session.door.direct
        && fold.history.request(turn.seq).next().is_some_and(|request| request.starts_with('/'))
}

fn answer_in(content: &str) -> String {
    let content: Value = serde_json::from_str(content).unwrap_or_default();
    match content.get("output").unwrap_or(&content) {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => format!("{other:#}"),
    }
}

/// Stands in for the model of such a turn, where none is open.
pub(crate) struct Unopened;

#[async_trait]
impl Model for Unopened {
    fn info(&self) -> &ModelInfo {
        static NONE: LazyLock<ModelInfo> = LazyLock::new(ModelInfo::default);
        &NONE
    }

    async fn reply(&self, _: Request<'_>, _: Watch<'_>) -> Result<Reply, ModelError> {
        Err(ModelError::permanent("no model is open to answer the last message; send it again"))
    }
}
