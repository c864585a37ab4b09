//! The four tools that reach a server's resources and prompts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{ToolError, ToolSchema, parse_arguments};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Utility {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

/// List this server's resources, and the templates of their URIs.
#[derive(Deserialize, JsonSchema)]
struct ListResources {
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

/// Read one of this server's resources.
#[derive(Deserialize, JsonSchema)]
struct ReadResource {
    uri: String,
}

/// List this server's prompts and their arguments.
#[derive(Deserialize, JsonSchema)]
struct ListPrompts {
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

/// Get one of this server's prompts, filled in.
#[derive(Deserialize, JsonSchema)]
struct GetPrompt {
    name: String,
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    arguments: Option<BTreeMap<String, Value>>,
}

impl Utility {
    pub fn all(resources: bool, prompts: bool) -> impl Iterator<Item = Self> {
        let of_resources = resources.then_some([Self::ListResources, Self::ReadResource]);
        of_resources.into_iter().chain(prompts.then_some([Self::ListPrompts, Self::GetPrompt])).flatten()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ListResources => "list_resources",
            Self::ReadResource => "read_resource",
            Self::ListPrompts => "list_prompts",
            Self::GetPrompt => "get_prompt",
        }
    }

    pub fn schema(self, name: &str) -> ToolSchema {
        match self {
            Self::ListResources => ToolSchema::of::<ListResources>(name),
            Self::ReadResource => ToolSchema::of::<ReadResource>(name),
            Self::ListPrompts => ToolSchema::of::<ListPrompts>(name),
            Self::GetPrompt => ToolSchema::of::<GetPrompt>(name),
        }
    }

    /// The method, and its parameters.
    pub fn request(self, arguments: Value) -> Result<(&'static str, Value), ToolError> {
        let page = |cursor: Option<String>| {
            cursor.filter(|cursor| !cursor.is_empty()).map_or(json!({}), |cursor| json!({ "cursor": cursor }))
        };
        Ok(match self {
            Self::ListResources => {
                ("resources/list", page(parse_arguments::<ListResources>(arguments)?.cursor))
            }
            Self::ListPrompts => ("prompts/list", page(parse_arguments::<ListPrompts>(arguments)?.cursor)),
            Self::ReadResource => {
                ("resources/read", json!({ "uri": parse_arguments::<ReadResource>(arguments)?.uri }))
            }
            Self::GetPrompt => {
                let GetPrompt { name, arguments } = parse_arguments(arguments)?;
                let as_text = |(name, value): (String, Value)| {
                    (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                };
                let arguments: BTreeMap<_, _> = arguments.into_iter().flatten().map(as_text).collect();
                ("prompts/get", json!({ "name": name, "arguments": arguments }))
            }
        })
    }
}
