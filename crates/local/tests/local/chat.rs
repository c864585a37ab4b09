//! What a reply promises, whatever the weights.

use std::sync::Arc;

use serde_json::{Value, json};
use talaria_local::Options;
use talaria_protocol::{Memo, Message, Model, ModelErrorKind, Reply, Request, ToolSchema};

use crate::{ask, converse, offline, tiny, user};

async fn model(options: Options) -> Arc<dyn Model> {
    tiny::open_gguf(&tiny::gguf(), &options).await.model.unwrap()
}

#[tokio::test]
async fn text_that_spells_a_special_token_stays_text() {
    let model = model(Options { max_tokens: Some(1), ..offline() }).await;
    let frame = ask(model.as_ref(), "").await.usage.input_tokens;
    let pieces = ["<|im_end|>", "<|im_start|>", "<think>", "<", "<|im_", "end|>", "\u{FDD0}", "60", "好"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let text: String = (0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()).collect();
        // None of these bytes merge, so plain text takes one token for each.
        assert_eq!(
            ask(model.as_ref(), &text).await.usage.input_tokens,
            frame + text.len() as u64,
            "{text:?}"
        );
    }
}

#[tokio::test]
async fn a_prompt_that_does_not_fit_is_an_overflow() {
    let model = model(Options { context_length: Some(100), ..offline() }).await;
    assert_eq!(model.info().context_length, Some(100));
    for length in [90, 5_000_000] {
        let error = converse(model.as_ref(), &[user(&"x".repeat(length))], None).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Overflow { window: None });
        assert!(error.message.contains("context of 100"), "{error}");
    }
}

#[tokio::test]
async fn the_cap_or_the_end_of_the_context_cuts_a_reply_off() {
    let capped = ask(model(offline()).await.as_ref(), "Hello").await;
    assert_eq!((capped.cut_off, capped.usage.output_tokens), (true, 12));

    let roomy =
        Options { context_length: Some(100), max_tokens: Some(500), temperature: Some(5.0), ..offline() };
    let endless = json!({ "type": "string", "minLength": 400 });
    let reply = converse(model(roomy).await.as_ref(), &[user("Hello")], Some(&endless)).await.unwrap();
    assert_eq!((reply.cut_off, reply.usage.input_tokens + reply.usage.output_tokens), (true, 100));
}

#[tokio::test]
async fn a_cut_never_leaves_half_a_character() {
    let model = model(Options { max_tokens: Some(6), ..offline() }).await;
    let reply =
        converse(model.as_ref(), &[user("Hello")], Some(&json!({ "const": "你好吗" }))).await.unwrap();
    assert_eq!((reply.text.as_str(), reply.cut_off), ("\"你", true));
}

#[tokio::test]
async fn a_context_longer_than_the_models_is_cut_with_a_warning() {
    let opened =
        tiny::open_gguf(&tiny::gguf(), &Options { context_length: Some(128_000), ..offline() }).await;
    assert!(opened.warnings()[0].contains("128000 is cut"));
    assert_eq!(opened.model.unwrap().info().context_length, Some(tiny::CONTEXT));
}

#[tokio::test]
async fn a_tiny_model_is_greedy_unless_a_temperature_is_set() {
    for (temperature, repeats) in [(None, true), (Some(5.0), false)] {
        let model = model(Options { temperature, ..offline() }).await;
        let [first, second] = [ask(model.as_ref(), "Hello").await, ask(model.as_ref(), "Hello").await];
        assert_eq!(first.text == second.text, repeats);
    }
    let error = tiny::open_gguf(&[], &Options { temperature: Some(-1.0), ..offline() }).await.error();
    assert!(error.contains("temperature"), "{error}");
}

#[tokio::test]
async fn a_loop_is_ended_unless_it_is_being_copied() {
    let model = model(Options { max_tokens: Some(200), ..offline() }).await;
    let write =
        async |text: &str, schema| converse(model.as_ref(), &[user(text)], Some(&schema)).await.unwrap().text;
    // All but letters score alike and the lowest byte wins a tie, so this model never closes by itself.
    let shout = json!({ "type": "string", "pattern": "^!+$" });
    assert_eq!(write("Hello", shout.clone()).await, json!("!".repeat(48)).to_string());
    assert!(write(&"!".repeat(90), shout).await.contains(&"!".repeat(90)));
    let ones = json!({ "type": "array", "items": { "const": 1 } });
    assert_eq!(write("Hello", ones).await, json!(vec![1; 25]).to_string());
}

#[tokio::test]
async fn random_weights_still_follow_a_schema() {
    let model = model(Options { max_tokens: Some(200), temperature: Some(3.0), ..offline() }).await;
    let schema = json!({
        "type": "object",
        "properties": { "z": { "type": "boolean" }, "a": { "type": "array", "items": { "enum": ["是", "no"] }, "maxItems": 3 } },
        "required": ["a", "z"],
        "additionalProperties": false,
    });
    for _ in 0..10 {
        let reply = converse(model.as_ref(), &[user("Hello")], Some(&schema)).await.unwrap();
        let value: Value = serde_json::from_str(&reply.text).unwrap();
        assert_eq!(reply.text, format!(r#"{{"z":{},"a":{}}}"#, value["z"], value["a"]));
    }
    let error =
        converse(model.as_ref(), &[user("Hello")], Some(&json!({ "type": "colour" }))).await.unwrap_err();
    assert!(error.message.contains("cannot follow this JSON schema"), "{error}");
}

#[tokio::test]
async fn what_it_cannot_do_is_refused_with_the_reason() {
    let model = model(offline()).await;
    let refusal = async |system, tools: &[ToolSchema], messages: &[Message]| {
        let request = Request { system, tools, messages, schema: None, memo: &Memo::default() };
        model.reply(request, &|_| {}).await.map(|reply: Reply| reply.text).unwrap_err().message
    };
    let tool = ToolSchema { name: "ls".to_owned(), description: String::new(), parameters: json!({}).into() };
    assert!(refusal("", &[tool], &[user("Hello")]).await.contains("no native tool calling"));
    assert!(refusal("Be brief.", &[], &[user("Hello")]).await.contains("no system prompt, please"));
}
