//! The names and schemas that are made of a server's list.

use std::collections::HashSet;

use serde_json::{Value, json};
use talaria_mcp::client::{prefix, repair, tool_names};

#[test]
fn plain_names_are_as_hermes_has_them() {
    assert_eq!(
        tool_names("my-crm", &["getUser", "list-all"]),
        ["mcp__my_crm__getUser", "mcp__my_crm__list_all"]
    );
}

#[test]
fn any_names_come_out_fit_and_distinct() {
    let mut random = fastrand::Rng::with_seed(38);
    for _ in 0..200 {
        let mut word = || {
            let letters: String =
                (0..random.usize(1..4)).filter_map(|_| random.choice(['a', 'A', '.', '_', '天'])).collect();
            "x".repeat(random.usize(..2) * 70) + &letters
        };
        let (server, own) = (word(), (0..30).map(|_| word()).collect::<HashSet<_>>());
        let names = tool_names(&server, &own.iter().map(String::as_str).collect::<Vec<_>>());
        for name in &names {
            assert!(name.len() <= 64 && name.starts_with(&prefix(&server)), "{name}");
            assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        }
        assert_eq!(names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>().len(), own.len());
    }
}

#[test]
fn what_generators_write_is_made_plain() {
    let check = |property: Value, expected: Value| {
        let tree = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/Tree" } } });
        let schema = json!({ "properties": { "p": property }, "$defs": { "Id": { "type": "integer" }, "Tree": tree } });
        assert_eq!(repair(&schema), Ok(json!({ "type": "object", "properties": { "p": expected } })));
    };
    check(
        json!({ "anyOf": [{ "$ref": "#/$defs/Id" }, { "type": "null" }], "default": null }),
        json!({ "type": "integer" }),
    );
    check(json!({ "type": ["String", "null"], "title": "P" }), json!({ "type": "string" }));
    check(
        json!({ "type": ["string", "number"] }),
        json!({ "anyOf": [{ "type": "string" }, { "type": "number" }] }),
    );
    check(json!({ "const": "a" }), json!({ "type": "string", "enum": ["a"] }));
    check(json!({ "$ref": "#/$defs/Tree" }), json!({ "type": "object", "properties": { "next": {} } }));
    check(
        json!({ "allOf": [{ "properties": { "a": "string" } }], "required": ["a", "b"] }),
        json!({ "type": "object", "properties": { "a": { "type": "string" } }, "required": ["a"] }),
    );
    assert!(repair(&json!({ "type": "array" })).is_err());
}

#[test]
fn references_that_multiply_are_refused() {
    let twice = |level: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        (level.to_string(), json!({ "properties": { "a": next, "b": next } }))
    };
    let schema = json!({ "$ref": "#/$defs/0", "$defs": (0..11).map(twice).collect::<Value>() });
    assert!(repair(&schema).is_err_and(|flaw| flaw.contains("2000 parts")));
}

#[test]
fn any_json_comes_out_strict_or_not_at_all() {
    fn arbitrary(random: &mut fastrand::Rng, depth: u8) -> Value {
        let keys = [
            "type",
            "properties",
            "items",
            "additionalProperties",
            "anyOf",
            "allOf",
            "$ref",
            "required",
            "a",
        ];
        match random.u8(..if depth == 0 { 2 } else { 6 }) {
            0 => json!(random.choice(["object", "array", "string", "null", "#", "#/items", "a"])),
            1 => json!(random.choice([json!(true), json!(null), json!(1)])),
            2 => (0..2).map(|_| arbitrary(random, depth - 1)).collect(),
            _ => (0..3).map(|_| (keys[random.usize(..keys.len())], arbitrary(random, depth - 1))).collect(),
        }
    }
    fn is_strict(schema: &Value) -> bool {
        let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
        let more = schema.get("additionalProperties").filter(|more| !more.is_boolean());
        let mut parts = properties
            .chain(schema["anyOf"].as_array().into_iter().flatten())
            .chain(schema.get("items"))
            .chain(more);
        schema.as_object().is_some_and(|keys| !keys.contains_key("$ref"))
            && schema.get("type").is_none_or(Value::is_string)
            && (schema["type"] != "object" || schema["properties"].is_object())
            && (schema["type"] != "array" || schema["items"].is_object())
            && parts.all(is_strict)
    }
    let mut random = fastrand::Rng::with_seed(39);
    let repaired: Vec<_> = (0..3000).filter_map(|_| repair(&arbitrary(&mut random, 4)).ok()).collect();
    assert!(repaired.len() > 500);
    assert_eq!(repaired.iter().find(|schema| !is_strict(schema) || schema["type"] != "object"), None);
}
