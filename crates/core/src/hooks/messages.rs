//! The history as hooks know it: in the form of OpenAI's chat messages, without images.

use serde_json::{Value, json};
use talaria_protocol::{Message, Reply, ToolCall};

use crate::session::Session;

pub(super) fn history(session: &Session) -> Vec<Value> {
    session.fold().history.messages.iter().map(of).collect()
}

pub(super) fn of(message: &Message) -> Value {
    match message {
        Message::User { text, .. } => json!({ "role": "user", "content": text }),
        Message::Assistant(reply) => of_reply(reply),
        Message::Tool { call, tool, content } => {
            json!({ "role": "tool", "name": tool, "tool_call_id": call, "content": content })
        }
    }
}

pub(super) fn of_reply(reply: &Reply) -> Value {
    let call = |ToolCall { id, name, arguments, .. }: &ToolCall| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().map(call).collect();
    }
    message
}

/// The words that began the latest turn.
pub(super) fn request(session: &Session) -> String {
    let fold = session.fold();
    fold.history.request(fold.request_seq()).next().unwrap_or_default().to_owned()
}
