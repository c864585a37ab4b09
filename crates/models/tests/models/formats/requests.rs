//! What the settings make of a request in each format.

use serde_json::{Value, json};
use talaria_protocol::Message;
use talaria_testkit::{Format, Server, say};

use super::{Talk, first_request, has, reasoned_calls, with_image};

#[tokio::test]
async fn images_and_schemas_take_each_formats_shape() {
    let schema = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    let url = "data:image/png;base64,iVBORw==";
    let source = json!({ "type": "base64", "media_type": "image/png", "data": "iVBORw==" });
    for (format, image_at, image, schema_at) in [
        (
            Format::Chat,
            "/messages/1/content/0/image_url/url",
            json!(url),
            "/response_format/json_schema/schema",
        ),
        (Format::Responses, "/input/0/content/0/image_url", json!(url), "/text/format/schema"),
        (Format::Messages, "/messages/0/content/0/source", source, "/output_config/format/schema"),
    ] {
        let server = Server::script([say("{}"), say("Hello")]);
        let mut talk = Talk::speaking(format, &server, json!({})).await;
        (talk.messages, talk.schema) = (vec![with_image("What is this?")], Some(schema.clone()));
        talk.step().await.unwrap();
        let request = server.last_request();
        assert_eq!([image_at, schema_at].map(|at| request.json.pointer(at)), [Some(&image), Some(&schema)]);
        assert_eq!(request.tools(), ["read_file"]);
        has(&request.body, r"What is this?\n\n[Fri 16:00]");

        talk.schema = None;
        talk.messages.push(Message::user("Thanks"));
        talk.step().await.unwrap();
        assert!(!server.last_request().body.contains("json_schema"));
    }
}

#[tokio::test]
async fn claude_gets_a_schema_that_it_takes() {
    let server = Server::script([say("{}")]);
    let mut talk = Talk::speaking(Format::Messages, &server, json!({})).await;
    let list = json!({ "type": "array", "items": { "type": "object" }, "minItems": 1, "maxItems": 3 });
    talk.schema = Some(json!({ "type": "object", "properties": { "maximum": { "oneOf": [list] } } }));
    talk.step().await.unwrap();
    let item = json!({ "type": "object", "additionalProperties": false });
    let list = json!({ "type": "array", "items": item, "minItems": 1, "description": "(maxItems: 3)" });
    assert_eq!(
        server.last_request().json["output_config"]["format"]["schema"],
        json!({ "type": "object", "properties": { "maximum": { "anyOf": [list] } }, "additionalProperties": false })
    );
}

#[tokio::test]
async fn cache_marks_follow_the_conversation_and_cover_the_request_before() {
    for settings in [json!({ "provider": "anthropic" }), json!({ "provider": "openrouter" })] {
        let mut settings = settings;
        (settings["default"], settings["cache_ttl"]) = (json!("claude-sonnet-5"), json!("1h"));
        let server = Server::script([reasoned_calls(), say("At four."), say("Yes.")]);
        let mut talk = Talk::new(&server, settings).await;
        talk.step().await.unwrap();
        talk.step().await.unwrap();
        talk.messages.push(Message::user("Sure?"));
        talk.step().await.unwrap();

        let mark = r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#;
        let marked = |body: &str| -> Vec<String> {
            body.match_indices(mark)
                .map(|(at, _)| body[..at].rsplit('"').nth(1).unwrap().to_owned())
                .collect()
        };
        let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
        assert_eq!(marked(&bodies[0]), ["Be brief.", "When is tea?"]);
        assert_eq!(marked(&bodies[1]), ["Be brief.", "When is tea?", "四点"]);
        assert_eq!(marked(&bodies[2]), ["Be brief.", "四点", "Sure?"]);
        assert!(
            bodies[2].replace(mark, "").starts_with(bodies[1].replace(mark, "").trim_end_matches([']', '}']))
        );
    }
    let (body, _) = first_request(json!({ "provider": "anthropic", "cache_ttl": "off" })).await;
    assert!(!body.to_string().contains("cache_control"));
}

#[tokio::test]
async fn each_claude_thinks_in_the_way_that_it_can() {
    let adaptive = || json!({ "type": "adaptive", "display": "summarized" });
    let budget = |tokens: u32| json!({ "type": "enabled", "budget_tokens": tokens });
    for (model, effort, cap, thinking, level, warning) in [
        ("claude-sonnet-5", "minimal", None, adaptive(), Some("low"), ""),
        ("claude-opus-4-6", "xhigh", None, adaptive(), Some("high"), ""),
        ("claude-opus-5-5", "none", None, Value::Null, Some("low"), ""),
        ("claude-haiku-4-5-20251001", "medium", None, budget(8000), None, ""),
        ("claude-sonnet-4-20250514", "high", Some(4000), budget(3000), None, ""),
        ("claude-haiku-4-5", "high", Some(1000), Value::Null, None, "above 1024"),
        ("claude-3-5-haiku-latest", "high", None, Value::Null, None, "does not reason"),
        ("MiniMax-M3", "none", None, json!({ "type": "disabled" }), None, ""),
    ] {
        let settings = json!({ "provider": "anthropic", "default": model, "reasoning_effort": effort, "max_tokens": cap });
        let (body, warnings) = first_request(settings).await;
        assert_eq!(
            (&body["thinking"], body["output_config"]["effort"].as_str()),
            (&thinking, level),
            "{model}"
        );
        assert!(
            warnings.contains(warning) && warnings.is_empty() == warning.is_empty(),
            "{model}: {warnings}"
        );
    }
}

#[tokio::test]
async fn messages_has_a_cap_that_fits_and_a_temperature_only_where_it_is_taken() {
    let settings = |model, window| json!({ "provider": "anthropic", "default": model, "temperature": 0.5, "context_length": window });
    let (body, warnings) = first_request(settings("small", 8192)).await;
    assert_eq!((&body["max_tokens"], &body["temperature"], &*warnings), (&json!(2048), &json!(0.5), ""));
    let (body, warnings) = first_request(settings("claude-sonnet-5", 200_000)).await;
    assert_eq!((&body["max_tokens"], body.get("temperature")), (&json!(32_000), None));
    has(warnings, "`model.temperature` has no effect");
}

#[tokio::test]
async fn responses_stores_nothing_and_keeps_a_conversation_on_one_cache() {
    let settings = json!({ "provider": "openai-api", "default": "gpt-5.4", "reasoning_effort": "low", "max_tokens": 99 });
    let (body, warnings) = first_request(settings.clone()).await;
    assert_eq!(
        json!(["store", "include", "reasoning", "max_output_tokens", "instructions"].map(|name| &body[name])),
        json!([false, ["reasoning.encrypted_content"], { "effort": "low", "summary": "auto" }, 99, "Be brief."])
    );
    assert_eq!((&body["tools"][0]["strict"], &*warnings), (&json!(false), ""));

    let server = Server::with(|_| say("Hi"));
    let mut keys = Vec::new();
    for more in [vec![Message::user("When is tea?"), Message::user("Well?")], vec![Message::user("Other")]] {
        let mut talk = Talk::new(&server, settings.clone()).await;
        talk.messages = more;
        talk.step().await.unwrap();
        keys.push(
            server.last_request().json["prompt_cache_key"].as_str() == body["prompt_cache_key"].as_str(),
        );
    }
    assert_eq!(keys, [true, false]);

    let (body, warnings) =
        first_request(json!({ "provider": "openai-api", "default": "gpt-4.1", "reasoning_effort": "low" }))
            .await;
    assert_eq!([body.get("include"), body.get("reasoning")], [None, None]);
    has(warnings, "does not reason");
}

#[tokio::test]
async fn extra_body_adds_replaces_and_removes_but_never_touches_the_conversation() {
    for (format, list) in Format::ALL.into_iter().zip(["messages", "input", "messages"]) {
        let thinking = json!({ "type": "disabled" });
        let extra = json!({ "top_k": 5, "tools": null, "thinking": thinking, list: [] });
        let settings =
            json!({ "api_mode": format.api_mode(), "reasoning_effort": "low", "extra_body": extra });
        let (body, warnings) = first_request(settings).await;
        assert_eq!((&body["top_k"], body.get("tools"), &body["thinking"]), (&json!(5), None, &thinking));
        has(&body[list], "When is tea?");
        has(warnings, &format!("extra_body.{list}` has no effect"));
    }
}
