//! Writes a request's body. The tools, the system prompt and each message are encoded once a conversation.

use serde_json::{Map, Value, json};
use talaria_protocol::{Progress, Request, Watch};

use super::history::History;
use super::options::{Family, Options};
use crate::Endpoint;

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

/// What is kept in the request's memo.
struct Encoded {
    options: Options,
    /// The body up to its list of turns.
    opening: String,
    history: History,
    messages: usize,
    /// The reasoning in this many first messages stays behind.
    unreasoned: usize,
}

pub(super) fn encode(endpoint: &Endpoint, request: Request<'_>, watch: Watch<'_>) -> String {
    let mut encoded = request.memo.take::<Option<Encoded>>().unwrap_or_else(|| {
        let encoded = Encoded::new(endpoint, request, 0);
        encoded.options.warnings.iter().for_each(|warning| watch(Progress::Warning(warning.clone())));
        encoded
    });
    let info = &endpoint.info;
    for (at, message) in request.messages.iter().enumerate().skip(encoded.messages) {
        let wanted = at >= encoded.unreasoned;
        encoded
            .history
            .push(message, |reply| wanted && reply.provider == info.provider && reply.model == info.name);
    }
    encoded.messages = request.messages.len();

    let mut body = encoded.opening.clone();
    encoded.history.write(encoded.options.turn_mark.as_ref(), &mut body);
    for (name, value) in encoded.closing(endpoint, request) {
        body.push_str(&format!(",{}:{value}", json!(name)));
    }
    body.push('}');
    request.memo.keep(Some(encoded));
    body
}

/// Leaves the reasoning so far out of this conversation's requests, and says whether there was any.
pub(super) fn drop_reasoning(endpoint: &Endpoint, request: Request<'_>) -> bool {
    let kept = request.memo.take::<Option<Encoded>>();
    let echoes = kept.as_ref().is_some_and(|kept| kept.history.echoes);
    request.memo.keep(if echoes {
        Some(Encoded::new(endpoint, request, request.messages.len()))
    } else {
        kept
    });
    echoes
}

impl Encoded {
    fn new(endpoint: &Endpoint, request: Request<'_>, unreasoned: usize) -> Self {
        let (id, extra) = (&endpoint.info.name, &endpoint.settings.extra_body);
        let mut options = Options::new(id, &endpoint.settings);
        if extra.contains_key("messages") {
            options.unused("extra_body.messages", id, "the conversation goes there");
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
        Self { options, opening: format!("{{{fields}\"messages\":"), history, messages: 0, unreasoned }
    }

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
