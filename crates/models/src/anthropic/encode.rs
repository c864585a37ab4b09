//! Writes a request's body.
//!
//! Turns alternate, from the user's to the user's. The last is left open so that the next message can join it.

use serde_json::{Map, Value, json};
use talaria_protocol::{Message, Reply, Request};

use super::options::Options;
use super::{ECHO, schema};
use crate::Endpoint;
use crate::wire::{self, Author, CallIds, Encoder, Fields, Marked, Part, Setup};

const FIELDS: Fields = Fields { list: "messages", varying: &["thinking", "output_config"] };

pub(crate) struct Turns {
    options: Options,
    mark: Option<Value>,
    start: Marked,
    ids: CallIds,
    /// The role of the turn that is open.
    role: Option<Role>,
    /// While calls are being answered: whether the first of their replies had reasoning to give back.
    calls_reasoned: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    User,
    Assistant,
}

impl Encoder for Turns {
    const PATH: &'static [&'static str] = &["messages"];

    fn open(setup: &Setup<'_>) -> Self {
        let (request, options, mark) = (setup.request, Options::new(setup), wire::cache_mark(setup));
        let tools = request.tools.iter().map(
            |tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }),
        );
        // The tools come before it in the prompt, so its mark covers them too.
        let mut system = text_block(request.system);
        if let Some(mark) = &mark {
            system["cache_control"] = mark.clone();
        }
        let fields = json!({
            "model": setup.endpoint.info.name,
            "stream": true,
            "max_tokens": options.max_tokens,
            "temperature": options.temperature,
            "tools": (!request.tools.is_empty()).then(|| tools.collect::<Value>()),
            "system": (!request.system.trim().is_empty()).then_some([system]),
        });
        let start = Marked::new(FIELDS.opening(setup, fields));
        Self { options, mark, start, ids: CallIds::default(), role: None, calls_reasoned: None }
    }

    fn push(&mut self, message: &Message, author: Author) {
        match message {
            Message::User { text, stamp, images } => {
                for image in images {
                    let source =
                        json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
                    self.add(Role::User, &json!({ "type": "image", "source": source }));
                }
                self.add(Role::User, &text_block(&wire::stamped(text, stamp)));
            }
            Message::Assistant(reply) => self.reply(reply, author),
            Message::Tool { call, content, .. } => {
                let (id, content) = (self.ids.of_result(call), wire::never_blank(content));
                self.add(
                    Role::User,
                    &json!({ "type": "tool_result", "tool_use_id": id, "content": content }),
                );
            }
        }
    }

    fn body(&self, endpoint: &Endpoint, request: Request<'_>) -> String {
        let mut body = self.start.with(self.mark.as_ref());
        let prod = json!({ "role": "user", "content": [text_block("Continue.")] });
        body.push_str(&match self.role {
            Some(Role::User) => "]}".to_owned(),
            Some(Role::Assistant) => format!("]}},{prod}"),
            None => prod.to_string(),
        });
        // With a budget, Claude refuses to go on with calls that began without thinking.
        let refused = |thinking: &Value| thinking["type"] == "enabled" && self.calls_reasoned == Some(false);
        let format =
            request.schema.map(|schema| json!({ "type": "json_schema", "schema": schema::fitted(schema) }));
        let fields = json!({
            "thinking": self.options.thinking.as_ref().filter(|thinking| !refused(thinking)),
            "output_config": { "effort": self.options.effort, "format": format },
        });
        FIELDS.close(endpoint, fields, &mut body);
        body
    }
}

impl Turns {
    fn reply(&mut self, reply: &Reply, author: Author) {
        if self.role.is_none() {
            self.add(Role::User, &text_block("(the conversation begins)"));
        }
        self.start.end_request();
        let parts = wire::parts(ECHO, reply, author);
        let reasoned = matches!(parts.first(), Some(Part::Reasoning(_)));
        self.calls_reasoned = (!reply.calls.is_empty()).then(|| self.calls_reasoned.unwrap_or(reasoned));
        for part in parts {
            let block = match part {
                Part::Reasoning(block) => block,
                Part::Text { text, .. } => text_block(text),
                Part::Call(call) => {
                    let input: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
                    let (id, name) = (self.ids.legal(call), wire::tool_name(call));
                    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
                }
            };
            self.add(Role::Assistant, &block);
        }
    }

    fn add(&mut self, role: Role, block: &Value) {
        if self.role != Some(role) {
            let closing = if self.role.replace(role).is_some() { "]}," } else { "" };
            let name = if role == Role::User { "user" } else { "assistant" };
            self.start.json.extend([closing, r#"{"role":""#, name, r#"","content":["#]);
        }
        self.start.push(block);
        if role == Role::User {
            self.start.mark_before("}");
        }
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
