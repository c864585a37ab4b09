//! The tools on offer, as a list for the prompt and as the schema of a reply.
//!
//! Both come from the same parameters, so the model is never told of one that it cannot write.

use serde_json::{Map, Value, json};
use talaria_protocol::ToolSchema;

use super::transcript::Next;

pub struct Menu {
    tools: Vec<ToolSchema>,
    small: bool,
}

impl Menu {
    pub fn new(tools: &[ToolSchema], small: bool) -> Self {
        let tools = tools.iter().map(|tool| if small { simplified(tool) } else { tool.clone() }).collect();
        Self { tools, small }
    }

    pub fn listing(&self) -> String {
        let mut listing = String::from("Tools:");
        for tool in &self.tools {
            let parameters = properties(&tool.parameters);
            let names: Vec<_> = parameters
                .iter()
                .map(|p| format!("{}{}", p.name, if p.required { "" } else { "?" }))
                .collect();
            listing += &format!("\n- {}({}): {}", tool.name, names.join(", "), tool.description);
            if !self.small {
                listing.extend(parameters.iter().map(describe));
            }
        }
        listing
    }

    /// The schema of the next reply.
    pub fn schema(&self, next: Next<'_>) -> Value {
        let answer = closed(json!({ "answer": { "type": "string" } }));
        let named = match next {
            Next::Answer => return answer,
            Next::Any => &[],
            Next::First { named } => named,
        };
        let calls = self.tools.iter().map(|tool| {
            let mut arguments = shape(&tool.parameters);
            if tool.name == "read_file"
                && !named.is_empty()
                && let Some(path) = arguments.pointer_mut("/properties/path")
            {
                *path = json!({ "enum": named });
            }
            closed(json!({ "tool": { "const": tool.name }, "arguments": arguments }))
        });
        json!({ "anyOf": calls.chain([answer]).collect::<Vec<_>>() })
    }
}

/// A tool with one sentence of description and only the parameters that it cannot do without.
fn simplified(tool: &ToolSchema) -> ToolSchema {
    // `patch` requires few parameters because it has two modes, and a long file needs `offset`.
    let (needed, useful): (&[&str], &[&str]) = match tool.name.as_str() {
        "patch" => (&["path", "old_string", "new_string"], &[]),
        "read_file" => (&[], &["offset"]),
        _ => (&[], &[]),
    };
    let all = properties(&tool.parameters);
    let required: Vec<_> =
        all.iter().filter(|p| p.required || needed.contains(&p.name)).map(|p| p.name).collect();
    let kept =
        all.iter().filter(|p| required.is_empty() || required.contains(&p.name) || useful.contains(&p.name));
    let mut kept: Map<_, _> = kept.map(|p| (p.name.to_owned(), p.schema.clone())).collect();
    if tool.name == "patch"
        && let Some(mode) = kept.get_mut("mode")
    {
        *mode = json!({ "const": "replace" });
    }
    let line = tool.description.lines().next().unwrap_or_default();
    ToolSchema {
        name: tool.name.clone(),
        description: line.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned(),
        parameters: match kept.is_empty() {
            true => tool.parameters.clone(),
            false => json!({ "type": "object", "properties": kept, "required": required }).into(),
        },
    }
}

struct Property<'a> {
    name: &'a str,
    schema: &'a Value,
    required: bool,
}

/// Required ones first: llama.cpp enforces that order and llguidance the written one, so they agree.
fn properties(schema: &Value) -> Vec<Property<'_>> {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|n| n == name));
    let all = schema["properties"].as_object().into_iter().flatten();
    let mut all: Vec<_> =
        all.map(|(name, schema)| Property { name, schema, required: is_required(name) }).collect();
    all.sort_by_key(|property| !property.required);
    all
}

fn describe(Property { name, schema, .. }: &Property<'_>) -> String {
    let kind = match (schema.get("enum"), schema["type"].as_str()) {
        (Some(values), _) => format!("one of {values}"),
        (None, Some("array" | "object") | None) => shape(schema).to_string(),
        (None, Some(kind)) => kind.to_owned(),
    };
    let line = format!("\n  {name} ({kind}) {}", schema["description"].as_str().unwrap_or_default());
    line.trim_end().to_owned()
}

/// The part of a schema that every grammar engine takes. The tool itself checks the rest.
fn shape(schema: &Value) -> Value {
    let keep = |key: &str| Some((key.to_owned(), schema.get(key)?.clone()));
    let mut kept: Map<_, _> =
        ["type", "enum", "const", "minimum", "maximum"].into_iter().filter_map(keep).collect();
    if let Some(items) = schema.get("items") {
        kept.insert("items".into(), shape(items));
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        kept.insert("anyOf".into(), choices.iter().map(shape).collect());
    }
    let properties = properties(schema);
    if !properties.is_empty() || schema["additionalProperties"] == false {
        kept.insert("properties".into(), properties.iter().map(|p| (p.name, shape(p.schema))).collect());
        kept.insert("required".into(), properties.iter().filter(|p| p.required).map(|p| p.name).collect());
        kept.insert("additionalProperties".into(), false.into());
    } else if schema["type"] == "object" {
        kept.insert("additionalProperties".into(), true.into());
    }
    kept.into()
}

/// An object with exactly these properties.
fn closed(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
