//! A session and its messages, under Hermes' field names. Times are Unix seconds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{Entry, Image, Record, Row, RowWrite, Scope, Seq, SessionInfo, ToolCall};

use crate::reply::seconds;
use crate::{Api, DOOR, Result};

pub const BOOK: &str = "api-sessions";

/// What a client has said about a session, which is no part of the conversation.
#[derive(Default, Serialize, Deserialize)]
pub struct Label {
    /// What the client calls it.
    pub name: Option<String>,
    pub model: Option<String>,
    pub parent: Option<String>,
    /// When, and why.
    pub ended: Option<(i64, String)>,
}

impl Label {
    pub fn read(api: &Api, session: &SessionInfo) -> Result<Self> {
        // One of another age belonged to a session of this id that was deleted elsewhere.
        let row = api.ground.rows.row(BOOK, &session.id)?.filter(|row| row.at_ms == session.started_at_ms);
        Ok(row.and_then(|row| serde_json::from_value(row.value).ok()).unwrap_or_default())
    }

    pub fn write(&self, api: &Api, session: &SessionInfo) -> Result<()> {
        let (key, group) = (session.id.clone(), session.source.clone());
        let row = Row { key, group, open: false, at_ms: session.started_at_ms, value: json!(self) };
        Ok(api.ground.rows.write(&[RowWrite::Put(BOOK, &row)]).map(drop)?)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct SessionObject {
    id: String,
    /// The id that `talaria sessions`, `talaria trace` and the logs use. It differs if you chose `id`.
    stored_id: String,
    source: String,
    model: Option<String>,
    title: Option<String>,
    preview: String,
    started_at: f64,
    last_active: f64,
    ended_at: Option<f64>,
    end_reason: Option<String>,
    parent_session_id: Option<String>,
    has_system_prompt: bool,
    message_count: usize,
    tool_call_count: usize,
    api_call_count: u64,
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    /// Null if a price is unknown.
    estimated_cost_usd: Option<f64>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct MessageObject {
    /// The number of its entry in the session.
    pub id: Seq,
    session_id: String,
    role: &'static str,
    /// Text, or a list of parts if it has images.
    content: Value,
    timestamp: f64,
    tool_calls: Option<Vec<Value>>,
    tool_call_id: Option<String>,
    tool_name: Option<String>,
    reasoning: Option<String>,
    finish_reason: Option<&'static str>,
}

impl SessionObject {
    pub fn read(api: &Api, session: &SessionInfo) -> Result<Self> {
        let Label { name, mut model, parent, ended } = Label::read(api, session)?;
        let (records, mut has_system_prompt) = (api.ground.shelf.standing(&session.id)?, false);
        for record in &records {
            match &record.entry {
                Entry::Setup(setup) => has_system_prompt = setup.role.prompt.is_some(),
                Entry::Reply(reply) if !reply.model.is_empty() => model = Some(reply.model.clone()),
                _ => {}
            }
        }
        let (messages, spent) =
            (messages("", records), api.ground.shelf.ledger().total(Scope::Session(&session.id))?);
        let is_the_apis = session.source.split(':').next() == Some(DOOR);
        Ok(Self {
            id: name.unwrap_or_else(|| session.id.clone()),
            stored_id: session.id.clone(),
            source: if is_the_apis { DOOR.to_owned() } else { session.source.clone() },
            model,
            title: session.title.clone(),
            preview: session.preview.clone(),
            started_at: seconds(session.started_at_ms),
            last_active: seconds(session.updated_at_ms),
            ended_at: ended.as_ref().map(|(at_ms, _)| seconds(*at_ms)),
            end_reason: ended.map(|(_, reason)| reason),
            parent_session_id: parent,
            has_system_prompt,
            message_count: messages.len(),
            tool_call_count: messages.iter().filter_map(|it| it.tool_calls.as_ref()).map(Vec::len).sum(),
            api_call_count: spent.requests,
            input_tokens: spent.usage.input_tokens,
            output_tokens: spent.usage.output_tokens,
            cache_read_tokens: spent.usage.cached_tokens,
            cache_write_tokens: spent.usage.cache_write_tokens,
            estimated_cost_usd: spent.cost_usd(),
        })
    }
}

/// As they were said, whatever summary the model has been shown since.
pub fn messages(session: &str, records: Vec<Record>) -> Vec<MessageObject> {
    let mut messages = Vec::<MessageObject>::new();
    for Record { seq, at_ms, entry, .. } in records {
        let said = |role, content| MessageObject {
            id: seq,
            session_id: session.to_owned(),
            role,
            content,
            timestamp: seconds(at_ms),
            ..MessageObject::default()
        };
        match entry {
            Entry::Input { text, images, .. } => messages.push(said("user", content(text, &images))),
            Entry::Reply(reply) => messages.push(MessageObject {
                finish_reason: Some(match (reply.cut_off, reply.calls.is_empty()) {
                    (true, _) => "length",
                    (false, true) => "stop",
                    (false, false) => "tool_calls",
                }),
                tool_calls: (!reply.calls.is_empty()).then(|| reply.calls.iter().map(call).collect()),
                reasoning: Some(reply.reasoning).filter(|reasoning| !reasoning.is_empty()),
                ..said("assistant", reply.text.into())
            }),
            Entry::ToolFinished { call, tool, result, .. } if !is_relayed(&call) => {
                let (tool_call_id, tool_name) = (Some(call), Some(tool));
                messages.push(MessageObject {
                    tool_call_id,
                    tool_name,
                    ..said("tool", result.content.into())
                });
            }
            Entry::Rewound { turn } => messages.truncate(messages.partition_point(|it| it.id < turn)),
            _ => {}
        }
    }
    messages
}

pub fn is_relayed(call: &str) -> bool {
    call.contains('/')
}

pub fn content(text: String, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let image = |Image { media_type, base64, .. }: &Image| json!({ "type": "image_url", "image_url": { "url": format!("data:{media_type};base64,{base64}") } });
    [json!({ "type": "text", "text": text })].into_iter().chain(images.iter().map(image)).collect()
}

fn call(ToolCall { id, name, arguments, .. }: &ToolCall) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}
