//! SmolLM2-135M-Instruct, from the real hub into the user's own cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use talaria_local::Options;
use talaria_protocol::{Memo, Message, Model, Reply, Request};
use talaria_testkit::counterpart;
use tokio::sync::{Mutex, MutexGuard, Notify, OnceCell};

use crate::reference::LlamaServer;
use crate::{SMOL, converse, home, offline, open, open_path, user, variable};

fn options() -> Options {
    let cache = variable("HF_HOME").map_or(home().join(".cache/huggingface"), PathBuf::from).join("hub");
    Options {
        cache_dir: variable("HF_HUB_CACHE").map_or(cache, PathBuf::from),
        endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned()),
        offline: false,
        max_tokens: Some(40),
        memory: None,
        ..offline()
    }
}

/// The model is loaded once, and tests take turns so that each has its cache to itself.
async fn smol() -> MutexGuard<'static, Arc<dyn Model>> {
    static MODEL: OnceCell<Mutex<Arc<dyn Model>>> = OnceCell::const_new();
    let load = || async {
        let opened = open(Some(SMOL), &options()).await;
        let warnings = opened.warnings().join("\n");
        let model = opened.model.unwrap();
        assert!(warnings.contains("very weak model (135 million parameters)"), "{warnings}");
        Mutex::new(model)
    };
    MODEL.get_or_init(load).await.lock().await
}

#[tokio::test]
async fn it_answers_and_reads_only_what_is_new() {
    let model = smol().await;
    assert!(model.info().small);
    assert_eq!(model.info().context_length, Some(8192));

    let mut messages = vec![user("What is the capital of France?")];
    let first = converse(model.as_ref(), &messages, None).await.unwrap();
    assert!(first.text.contains("Paris") && !first.cut_off, "{first:?}");

    messages.extend([Message::Assistant(first.clone()), user("And what is the capital of Italy?")]);
    let second = converse(model.as_ref(), &messages, None).await.unwrap();
    assert!(second.text.contains("Rome"), "{second:?}");
    assert_eq!(second.usage.cached_tokens, first.usage.input_tokens + first.usage.output_tokens);

    let again = converse(model.as_ref(), &messages[..1], None).await.unwrap();
    assert_eq!((again.text, again.usage.cached_tokens), (first.text, first.usage.input_tokens - 1));
}

#[tokio::test]
async fn it_copies_a_path_into_compact_json_in_the_schemas_order() {
    let schema = json!({
        "type": "object",
        "properties": { "tool": { "const": "read_file" }, "path": { "type": "string" } },
        "required": ["path", "tool"],
        "additionalProperties": false,
    });
    let mut messages = Vec::new();
    for path in ["src/main.rs", "todo.txt", "data/2019/sales.csv"] {
        let text = json!({ "tool": "read_file", "path": path }).to_string();
        messages
            .extend([user(&format!("Read {path}")), Message::Assistant(Reply { text, ..Reply::default() })]);
    }
    messages.push(user("Read notes/2024/notes-2024.md"));
    let reply = converse(smol().await.as_ref(), &messages, Some(&schema)).await.unwrap();
    assert_eq!(reply.text, r#"{"tool":"read_file","path":"notes/2024/notes-2024.md"}"#);
    assert!(!reply.cut_off);
}

#[tokio::test]
async fn chinese_is_streamed_in_whole_characters() {
    let schema = json!({ "type": "string", "pattern": "^鑫[一-龥]{3}$" });
    let reply = converse(smol().await.as_ref(), &[user("你好")], Some(&schema)).await.unwrap();
    let text: Value = serde_json::from_str(&reply.text).unwrap();
    assert_eq!(text.as_str().unwrap().chars().filter(|c| ('一'..='龥').contains(c)).count(), 4, "{reply:?}");
    assert!(reply.usage.output_tokens > 6, "no character took more than one token: {reply:?}");
}

#[tokio::test]
async fn dropping_the_future_stops_reading_and_writing() {
    let model = smol().await;
    let long = [user(&"Name a colour. ".repeat(60))];
    assert!(
        tokio::time::timeout(Duration::from_millis(50), converse(model.as_ref(), &long, None)).await.is_err()
    );
    let schema = json!({ "enum": [1, 2] });
    let usage = converse(model.as_ref(), &long, Some(&schema)).await.unwrap().usage;
    assert!(usage.cached_tokens < usage.input_tokens - 1, "the dropped prompt was read to its end");

    let mut messages = vec![user("Write a long story about a fox.")];
    let whole = converse(model.as_ref(), &messages, None).await.unwrap();
    assert!(whole.cut_off);
    let (started, memo) = (Notify::new(), Memo::default());
    let watch = |_| started.notify_one();
    tokio::select! {
        _ = model.reply(Request { system: "", tools: &[], messages: &messages, schema: None, memo: &memo }, &watch) => panic!("nothing was streamed"),
        () = started.notified() => {}
    }
    messages.extend([Message::Assistant(whole.clone()), user("Go on.")]);
    let usage = converse(model.as_ref(), &messages, Some(&schema)).await.unwrap().usage;
    assert!(
        usage.cached_tokens < whole.usage.input_tokens + whole.usage.output_tokens - 1,
        "the dropped reply was finished"
    );
}

#[tokio::test]
async fn both_formats_agree_with_llama_cpp() {
    let safetensors = smol().await;
    let path = counterpart("smollm2-135m-instruct.gguf");
    let gguf = open_path(&path, &offline()).await.model.unwrap();
    let question = "In 1969, who first walked on the Moon?  (月球)";
    let system = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n";
    let expected = LlamaServer::start(&path)
        .complete(&format!("{system}{}", crate::tiny::rendered(question)), 0.02)
        .await;
    assert!(expected.text.len() > 10, "{}", expected.text);
    expected.check(gguf.as_ref(), question).await;
    expected.check(safetensors.as_ref(), question).await;
}
