//! Writes a request's body. The tools, the system prompt and each message are encoded once a conversation.

use serde_json::{Map, Value, json};
use talaria_protocol::{Message, Request};

use super::history::History;
use super::options::{Family, Options};
use crate::Endpoint;
use crate::wire::{Author, Encoder, Setup};

const MODEL_FIELDS: &str = "additionalModelRequestFields";
/// With these, all that Converse has at the top of a body. Any other field is for the model behind it.
const CONVERSE_FIELDS: [&str; 10] = [
    MODEL_FIELDS,
    "additionalModelResponseFieldPaths",
    "guardrailConfig",
    "inferenceConfig",
    "outputConfig",
    "performanceConfig",
    "projectIdentifier",
    "promptVariables",
    "requestMetadata",
    "serviceTier",
];
const OPENING_FIELDS: [&str; 2] = ["toolConfig", "system"];

pub(super) struct Body {
    options: Options,
    /// The body up to its list of turns.
    opening: String,
    history: History,
}

impl Encoder for Body {
    /// The model's id goes between the two.
    const PATH: &'static [&'static str] = &["model", "converse-stream"];

    fn open(setup: &Setup<'_>) -> Self {
        let (Setup { endpoint, request, .. }, options) = (setup, Options::new(setup));
        let (id, extra) = (&endpoint.info.name, &endpoint.settings.extra_body);
        if extra.contains_key("messages") {
            setup.unused("extra_body.messages", "the conversation goes there");
        }
        let mut fields = Map::new();
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let description = if tool.description.trim().is_empty() { &tool.name } else { &tool.description };
                let schema = json!({ "json": tool.parameters });
                json!({ "toolSpec": { "name": tool.name, "description": description, "inputSchema": schema } })
            });
            fields.insert("toolConfig".to_owned(), json!({ "tools": tools.collect::<Value>() }));
        }
        if !request.system.trim().is_empty() {
            let blocks = [json!({ "text": request.system })].into_iter().chain(options.system_mark.clone());
            fields.insert("system".to_owned(), blocks.collect());
        }
        for (name, value) in extra.iter().filter(|(name, _)| OPENING_FIELDS.contains(&name.as_str())) {
            // A choice of tool is refused where there are none.
            if name != "toolConfig" || !request.tools.is_empty() {
                merge(&mut fields, name, value);
            }
        }
        let mixes = matches!(Family::of(id), Family::Claude(_));
        let history = History::new(fields.contains_key("toolConfig"), mixes);
        let fields: String = fields.iter().map(|(name, value)| format!("{}:{value},", json!(name))).collect();
        Self { options, opening: format!("{{{fields}\"messages\":"), history }
    }

    fn push(&mut self, message: &Message, author: Author) {
        self.history.push(message, author);
    }

    fn body(&self, endpoint: &Endpoint, request: Request<'_>) -> String {
        let mut body = self.opening.clone();
        self.history.write(self.options.turn_mark.as_ref(), &mut body);
        for (name, value) in self.closing(endpoint, request) {
            body.push_str(&format!(",{}:{value}", json!(name)));
        }
        body + "}"
    }
}

impl Body {
    /// The fields that can differ from one request to the next.
    fn closing(&self, endpoint: &Endpoint, request: Request<'_>) -> Map<String, Value> {
        let (options, mut fields) = (&self.options, Map::new());
        // With a budget, Claude refuses to go on with calls that began without thinking.
        let refused = |thinking: &Value| thinking["type"] == "enabled" && self.history.in_unreasoned_calls;
        let thinking = options.thinking.as_ref().filter(|thinking| !refused(thinking));
        let format = request.schema.map(|schema| {
            let schema = json!({ "name": "reply", "schema": schema.to_string() });
            json!({ "type": "json_schema", "structure": { "jsonSchema": schema } })
        });
        let inference = json!({ "maxTokens": options.max_tokens, "temperature": options.temperature });
        merge(&mut fields, "inferenceConfig", &inference);
        merge(&mut fields, "outputConfig", &json!({ "textFormat": format, "effort": options.effort }));
        merge(&mut fields, MODEL_FIELDS, &json!({ "thinking": thinking }));
        for (name, value) in &endpoint.settings.extra_body {
            if CONVERSE_FIELDS.contains(&name.as_str()) {
                merge(&mut fields, name, value);
            } else if name != "messages" && !OPENING_FIELDS.contains(&name.as_str()) {
                merge(&mut fields, MODEL_FIELDS, &json!({ name: value }));
            }
        }
        fields
    }
}

/// An object adds to the one that is there, and a null takes away. An object left empty goes too.
fn merge(fields: &mut Map<String, Value>, name: &str, value: &Value) {
    let merged = match (fields.shift_remove(name), value) {
        (_, Value::Null) => return,
        (old, Value::Object(new)) => {
            let mut object = if let Some(Value::Object(old)) = old { old } else { Map::new() };
            object.extend(new.clone());
            object.retain(|_, value| !value.is_null());
            if object.is_empty() {
                return;
            }
            Value::Object(object)
        }
        (_, other) => other.clone(),
    };
    fields.insert(name.to_owned(), merged);
}
