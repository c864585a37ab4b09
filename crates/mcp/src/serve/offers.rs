//! The tools as another agent sees them: most as they are, and some by the names that Hermes serves.

use serde_json::{Map, Value, json};
use talaria_protocol::{Call, ToolSchema};

type Arguments = Map<String, Value>;

pub(super) struct Offer {
    pub schema: ToolSchema,
    tool: String,
    /// Gives the tool's own arguments.
    translate: fn(Arguments) -> Value,
}

impl Offer {
    /// Only the parameters that were offered can be given.
    pub fn call(&self, mut arguments: Arguments) -> Result<Call, String> {
        arguments.retain(|_, value| !value.is_null());
        let parameters = &self.schema.parameters;
        if let Some(unknown) = arguments.keys().find(|name| parameters["properties"].get(name).is_none()) {
            return Err(format!("`{}` has no parameter `{unknown}`", self.schema.name));
        }
        let mut required = parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(missing) = required.find(|name| !arguments.contains_key(*name)) {
            return Err(format!("`{}` needs `{missing}`", self.schema.name));
        }
        Ok(Call { tool: self.tool.clone(), arguments: (self.translate)(arguments) })
    }
}

pub(super) fn of(schema: ToolSchema) -> Vec<Offer> {
    let tool = schema.name.clone();
    let offer = |name: &str, description: &str, properties: Value, required: &[&str], translate| {
        let parameters = json!({ "type": "object", "properties": properties, "required": required });
        let schema = ToolSchema {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: parameters.into(),
        };
        Offer { schema, tool: tool.clone(), translate }
    };
    let (string, integer) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    let as_it_is = Offer { schema, tool: tool.clone(), translate: Value::Object };
    match tool.as_str() {
        "session_search" => vec![
            as_it_is,
            offer(
                "conversations_list",
                "List the latest sessions, of one front door such as cli or telegram, or find some by words.",
                json!({ "platform": string, "limit": integer, "search": string }),
                &[],
                |given| json!({ "source": given.get("platform"), "limit": given.get("limit"), "query": given.get("search") }),
            ),
            offer(
                "messages_read",
                "Read the last messages of a session, at most 50. session_key is its id or title.",
                json!({ "session_key": string, "limit": integer }),
                &["session_key"],
                |given| {
                    let window = given.get("limit").and_then(Value::as_u64).unwrap_or(50).clamp(1, 50);
                    json!({ "session_id": given.get("session_key"), "around_message_id": u32::MAX, "window": window })
                },
            ),
        ],
        "send_message" => vec![
            offer(
                "messages_send",
                "Send Markdown to a chat. target is a platform, for its home channel, or one that channels_list gives.",
                json!({ "target": string, "message": string }),
                &["target", "message"],
                Value::Object,
            ),
            offer(
                "channels_list",
                "List the chats that are known.",
                json!({}),
                &[],
                |_| json!({ "action": "list" }),
            ),
        ],
        // A plan could call any tool, offered or not.
        "workflow" => vec![offer(
            "workflow",
            "Run one of the owner's saved workflows. With no name, list them and their inputs.",
            json!({ "name": string, "inputs": { "type": "object" } }),
            &[],
            Value::Object,
        )],
        _ => vec![as_it_is],
    }
}
