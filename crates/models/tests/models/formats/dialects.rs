//! How the providers of chat completions differ.

use serde_json::{Value, json};
use talaria_protocol::{Message, Reply, ToolCall, Usage};
use talaria_testkit::{Format, Server, fail, reply_json, say, stream};

use super::{Talk, first_request, has, outcome, reasoned_calls, result};

#[tokio::test]
async fn each_provider_is_asked_to_reason_in_its_own_words() {
    for (provider, effort, expected) in [
        ("custom", "xhigh", json!({ "reasoning_effort": "xhigh" })),
        ("ollama", "none", json!({ "reasoning_effort": "none" })),
        ("openrouter", "high", json!({ "reasoning": { "effort": "high" } })),
        ("nous", "none", json!({})),
        ("gemini", "max", json!({ "reasoning_effort": "high" })),
        ("deepseek", "medium", json!({ "reasoning_effort": "high" })),
        ("kimi", "none", json!({ "thinking": { "type": "disabled" } })),
    ] {
        let (mut body, _) = first_request(json!({ "provider": provider, "reasoning_effort": effort })).await;
        body.as_object_mut().unwrap().retain(|name, _| name.starts_with("reasoning") || name == "thinking");
        assert_eq!(body, expected, "{provider}");
    }
}

#[tokio::test]
async fn routing_goes_to_openrouter_alone_and_extra_body_adds_to_it() {
    let settings = |provider| {
        json!({
            "provider": provider, "provider_routing": { "sort": "price", "ignore": ["slow"] },
            "extra_body": { "provider": { "zdr": true, "ignore": null } },
        })
    };
    assert_eq!(
        first_request(settings("openrouter")).await.0["provider"],
        json!({ "sort": "price", "zdr": true })
    );
    assert_eq!(first_request(settings("deepseek")).await.0["provider"], json!({ "zdr": true }));
    assert!(first_request(json!({ "provider": "openrouter" })).await.0.get("provider").is_none());
}

#[tokio::test]
async fn only_models_that_need_cache_marks_get_them() {
    for (provider, model, ttl, marks, warns) in [
        ("openrouter", "anthropic/claude-sonnet-5", None, 2, false),
        ("openrouter", "anthropic/claude-sonnet-5", Some("off"), 0, false),
        ("openrouter", "openai/gpt-5.4", None, 0, false),
        ("alibaba", "qwen3.7-plus", None, 2, false),
        ("custom", "claude-sonnet-5", None, 0, false),
        ("custom", "claude-sonnet-5", Some("1h"), 2, false),
        ("deepseek", "deepseek-v4-flash", Some("1h"), 0, true),
    ] {
        let (body, warnings) =
            first_request(json!({ "provider": provider, "default": model, "cache_ttl": ttl })).await;
        assert_eq!(body.to_string().matches("cache_control").count(), marks, "{provider} {model}");
        assert_eq!(warnings.contains("`model.cache_ttl` has no effect"), warns, "{provider} {model}");
    }
}

#[tokio::test]
async fn openai_gets_its_own_name_for_the_cap() {
    let (body, _) =
        first_request(json!({ "provider": "openai-api", "api_mode": "chat_completions", "max_tokens": 9 }))
            .await;
    assert_eq!([&body["max_completion_tokens"], &body["max_tokens"]], [&json!(9), &Value::Null]);
    assert!(body["prompt_cache_key"].is_string());
}

#[tokio::test]
async fn reasoning_details_go_back_whole() {
    let server = Server::script([reasoned_calls(), say("At four.")]);
    let mut talk = Talk::new(&server, json!({ "provider": "openrouter" })).await;
    talk.step().await.unwrap();
    talk.step().await.unwrap();
    assert_eq!(
        server.last_request().messages()[2]["reasoning_details"],
        json!([
            { "type": "reasoning.text", "index": 0, "text": "check disk", "signature": "c2lnLTE=" },
            { "type": "reasoning.encrypted", "index": 2, "data": "c2VhbGVk" },
        ])
    );
}

#[tokio::test]
async fn another_models_calls_get_the_fillers_that_a_provider_demands() {
    let call = |id: &str| ToolCall { id: id.into(), name: "read_file".into(), ..ToolCall::default() };
    let echo = Some(json!({ "reasoning_content": "private" }));
    let foreign = Reply { calls: vec![call("a"), call("b")], echo, ..Reply::default() };
    for (provider, pointer, filler) in [
        ("deepseek", "/reasoning_content", " "),
        (
            "gemini",
            "/tool_calls/0/extra_content/google/thought_signature",
            "skip_thought_signature_validator",
        ),
    ] {
        let server = Server::script([say("At four.")]);
        let mut talk = Talk::new(&server, json!({ "provider": provider })).await;
        talk.messages.extend([Message::Assistant(foreign.clone()), result("a", "1"), result("b", "2")]);
        talk.step().await.unwrap();
        assert_eq!(server.last_request().messages()[2].pointer(pointer), Some(&json!(filler)));
    }
}

#[tokio::test]
async fn a_models_own_ids_and_a_late_signature_go_back_unchanged() {
    let id = "functions.read_file:0";
    let signature = json!({ "google": { "thought_signature": "c2ln" } });
    let deltas = [
        json!({ "tool_calls": [{ "id": id, "function": { "name": "read_file", "arguments": "{}" } }] }),
        json!({ "tool_calls": [{ "extra_content": signature }] }),
    ];
    let server = Server::script([stream(&deltas, "stop"), say("At four.")]);
    let mut talk = Talk::new(&server, json!({ "provider": "gemini" })).await;
    talk.step().await.unwrap();
    talk.step().await.unwrap();
    let call = &server.last_request().json["messages"][2]["tool_calls"][0];
    assert_eq!([&call["id"], &call["extra_content"]], [&json!(id), &signature]);
}

#[tokio::test]
async fn a_template_that_wants_alternating_roles_costs_one_refusal() {
    let server = Server::with(|request| {
        let roles: Vec<_> =
            request.messages().iter().map(|message| message["role"].as_str().unwrap()).collect();
        match roles.windows(2).any(|pair| matches!(pair, ["user" | "tool", "user"])) {
            true => fail(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
            false => reasoned_calls(),
        }
    });
    let mut talk = Talk::new(&server, json!({})).await;
    for _ in 0..2 {
        talk.messages.push(Message::user("Well?"));
        talk.step().await.unwrap();
    }
    assert_eq!(server.requests().len(), 3);
    assert_eq!(server.last_request().texts("user"), ["When is tea?", "Well?", "Well?"]);
    has(&talk.shown()[2], "only turns that alternate");
}

#[tokio::test]
async fn every_providers_counts_and_costs_are_read() {
    let price = json!({ "input": 2.0, "output": 10.0, "cache_read": 0.5, "cache_write": 4.0 });
    for (fields, cached_tokens, cache_write_tokens, output_tokens, microdollars) in [
        (json!({}), 0, 0, 10, 300.0),
        (json!({ "prompt_cache_hit_tokens": 60 }), 60, 0, 10, 210.0),
        (json!({ "cached_tokens": 60, "prompt_tokens_details": { "cached_tokens": 0 } }), 60, 0, 10, 210.0),
        (json!({ "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30 }), 60, 30, 10, 270.0),
        (json!({ "prompt_tokens": 40, "cache_read_input_tokens": 60 }), 60, 0, 10, 210.0),
        (json!({ "prompt_tokens_details": { "cache_write_tokens": 50 } }), 0, 50, 10, 400.0),
        (json!({ "total_tokens": 150 }), 0, 0, 50, 700.0),
        (json!({ "cost": 0.5, "cost_details": { "upstream_inference_cost": 2 } }), 0, 0, 10, 500_000.0),
        (
            json!({ "cost": 0.5, "is_byok": true, "cost_details": { "upstream_inference_cost": 2 } }),
            0,
            0,
            10,
            2.5e6,
        ),
        (json!({ "cost_in_usd_ticks": 70_000 }), 0, 0, 10, 7.0),
        (json!({ "cost": -1 }), 0, 0, 10, 300.0),
    ] {
        let mut usage = json!({ "prompt_tokens": 100, "completion_tokens": 10 });
        usage.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let response =
            reply_json(200, &json!({ "choices": [{ "message": { "content": "Hi" } }], "usage": usage }));
        let reply = outcome(Format::Chat, response, json!({ "price": price })).await.unwrap();
        assert_eq!(
            reply.usage,
            Usage { input_tokens: 100, cached_tokens, cache_write_tokens, output_tokens },
            "{fields}"
        );
        assert_eq!(reply.cost_usd.map(|cost| (cost * 1e6).round()), Some(microdollars), "{fields}");
    }
}

#[tokio::test]
async fn a_cost_that_nothing_tells_stays_unknown() {
    let uncounted = || reply_json(200, &json!({ "choices": [{ "message": { "content": "Hi" } }] }));
    for (response, settings, cost) in [
        (say("Hi"), json!({ "provider": "deepseek" }), None),
        (uncounted(), json!({ "provider": "deepseek" }), None),
        // "Hi" is estimated at one token.
        (uncounted(), json!({ "price": { "input": 0, "output": 1000 } }), Some(0.001)),
        (uncounted(), json!({ "provider": "llamacpp" }), Some(0.0)),
    ] {
        assert_eq!(outcome(Format::Chat, response, settings).await.unwrap().cost_usd, cost);
    }
}
