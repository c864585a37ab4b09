//! What Bedrock is sent, and what is made of its replies.

use serde_json::{Value, json};
use talaria_protocol::{Image, Memo, Message, Progress, Reply, ToolCall, Usage};
use talaria_testkit::Response;
use talaria_testkit::bedrock::{self, Block, refuse, reply, say};

use super::{CLAUDE, Talk, has, result};

const NOVA: &str = "us.amazon.nova-pro-v1:0";
const LLAMA: &str = "meta.llama3-3-70b-instruct-v1:0";

fn thoughtful_call() -> Response {
    let blocks = [
        Block::Thought("The diary has it.", "c2ln"),
        Block::Text("我看看。"),
        Block::Redacted(&["AAE=", "Av8="]),
        Block::Call("tooluse_1", "read_file", json!({ "path": "日记.md" })),
    ];
    reply(&blocks, "tool_use")
}

#[tokio::test]
async fn a_call_goes_back_with_its_reasoning_in_place_and_its_result() {
    let server = bedrock::server([thoughtful_call().byte_by_byte(), say("At four.")]);
    let mut talk = Talk::bedrock(&server, json!({ "reasoning_effort": "low", "cache_ttl": "off" })).await;
    let first = talk.step().await.unwrap();
    assert_eq!((&*first.text, &*first.reasoning), ("我看看。", "The diary has it."));
    assert_eq!(
        first.usage,
        Usage { input_tokens: 100, cached_tokens: 60, cache_write_tokens: 10, output_tokens: 10 }
    );
    let shown = talk.progress.lock().unwrap().clone();
    assert!(shown.starts_with(&[Progress::Thinking("The".into())]), "{shown:?}");
    assert!(shown.ends_with(&[Progress::Text("我看看".into()), Progress::Text("。".into())]), "{shown:?}");

    // As after a restart: the reply comes from the journal, and nothing is remembered.
    talk.messages[1] = Message::Assistant(serde_json::from_value(json!(first)).unwrap());
    talk.memo = Memo::default();
    assert_eq!(talk.step().await.unwrap().text, "At four.");

    let tool = json!({ "name": "read_file", "description": "Read a file.", "inputSchema": { "json": talk.tools[0].parameters } });
    let body = json!({
        "toolConfig": { "tools": [{ "toolSpec": tool }] },
        "system": [{ "text": "Be brief." }],
        "messages": [
            { "role": "user", "content": [{ "text": "When is tea?" }] },
            { "role": "assistant", "content": [
                { "reasoningContent": { "reasoningText": { "text": "The diary has it.", "signature": "c2ln" } } },
                { "text": "我看看。" },
                { "reasoningContent": { "redactedContent": "AAEC/w==" } },
                { "toolUse": { "toolUseId": "tooluse_1", "name": "read_file", "input": { "path": "日记.md" } } },
            ] },
            { "role": "user", "content": [
                { "toolResult": { "toolUseId": "tooluse_1", "content": [{ "text": "四点" }] } },
            ] },
        ],
        "inferenceConfig": { "maxTokens": 10048 },
        "additionalModelRequestFields": { "thinking": { "type": "enabled", "budget_tokens": 2048 } },
    });
    assert_eq!(server.last_request().json, body);
}

#[tokio::test]
async fn another_models_reasoning_stays_behind_and_thinking_waits_for_the_next_request() {
    let server = bedrock::server([thoughtful_call(), say("At four."), say("At six.")]);
    let mut other =
        Talk::bedrock(&server, json!({ "default": "us.anthropic.claude-opus-4-1-20250805-v1:0" })).await;
    other.step().await.unwrap();

    let mut talk = Talk::bedrock(&server, json!({ "reasoning_effort": "low" })).await;
    talk.messages = other.messages;
    talk.step().await.unwrap();
    let body = server.last_request().body;
    assert!(!body.contains("reasoningContent") && !body.contains("thinking"), "{body}");

    talk.messages.push(Message::user("And supper?"));
    talk.step().await.unwrap();
    has(&server.last_request().body, "budget_tokens");
}

#[tokio::test]
async fn reasoning_that_is_refused_is_left_out_from_then_on() {
    let refusal =
        refuse(400, "ValidationException", "messages.1.content.0: Invalid `signature` in `thinking` block");
    let server = bedrock::server([thoughtful_call(), refusal, say("At four."), say("At six.")]);
    let mut talk = Talk::bedrock(&server, json!({})).await;
    talk.step().await.unwrap();
    assert_eq!(talk.step().await.unwrap().text, "At four.");
    talk.messages.push(Message::user("And supper?"));
    talk.step().await.unwrap();

    let echoed: Vec<_> =
        server.requests().iter().map(|sent| sent.body.contains("reasoningContent")).collect();
    assert_eq!(echoed, [false, true, false, false]);
    has(&talk.shown()[2], "refused its earlier reasoning");
}

#[tokio::test]
async fn images_come_before_their_text() {
    let server = bedrock::server([say("A teapot.")]);
    let mut talk = Talk::bedrock(&server, json!({ "default": LLAMA })).await;
    let images = vec![Image { media_type: "image/jpeg".into(), base64: "/9j/".into() }];
    talk.messages = vec![Message::User { text: "What is it?".into(), stamp: "09:00".into(), images }];
    talk.step().await.unwrap();
    assert_eq!(
        server.last_request().messages()[0]["content"],
        json!([{ "image": { "format": "jpeg", "source": { "bytes": "/9j/" } } }, { "text": "What is it?\n\n[09:00]" }])
    );
}

#[tokio::test]
async fn cache_points_end_the_system_prompt_and_the_last_two_user_turns_where_the_model_takes_them() {
    let (short, long) = (json!({ "type": "default" }), json!({ "type": "default", "ttl": "1h" }));
    let (all, hidden) =
        (&[0, 3, 5][..], "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc");
    for (model, ttl, places, point, warning) in [
        (CLAUDE, None, all, &short, ""),
        (CLAUDE, Some("1h"), all, &long, ""),
        (CLAUDE, Some("off"), &[], &short, ""),
        ("us.anthropic.claude-3-7-sonnet-20250219-v1:0", Some("1h"), all, &short, "five minutes only"),
        ("anthropic.claude-3-haiku-20240307-v1:0", None, &[], &short, ""),
        (NOVA, None, &[0], &short, ""),
        (LLAMA, Some("5m"), &[], &short, "takes no cache points"),
        (hidden, None, &[], &short, ""),
        (hidden, Some("5m"), all, &short, ""),
    ] {
        let server = bedrock::server([thoughtful_call(), thoughtful_call(), say("At four.")]);
        let mut talk = Talk::bedrock(&server, json!({ "default": model, "cache_ttl": ttl })).await;
        for _ in 0..3 {
            talk.step().await.unwrap();
        }
        let sent = server.last_request();
        let lists =
            [&sent.json["system"]].into_iter().chain(sent.messages().iter().map(|turn| &turn["content"]));
        let marked = lists
            .enumerate()
            .filter(|(_, list)| list.as_array().unwrap().last().unwrap()["cachePoint"] == *point);
        assert_eq!(marked.map(|(at, _)| at).collect::<Vec<_>>(), places, "{model} {ttl:?}");
        assert_eq!(sent.body.matches("cachePoint").count(), places.len(), "{model} {ttl:?}");
        let [.., warnings] = talk.shown();
        assert_eq!(warnings.is_empty(), warning.is_empty(), "{model} {ttl:?}");
        has(warnings, warning);
    }
}

#[tokio::test]
async fn a_setting_takes_effect_or_is_reported() {
    let budget = |tokens: u32| json!({ "thinking": { "type": "enabled", "budget_tokens": tokens } });
    for (settings, fields, warning) in [
        (
            json!({ "temperature": 0.5, "max_tokens": 99 }),
            json!({ "inferenceConfig": { "maxTokens": 99, "temperature": 0.5 } }),
            "",
        ),
        (
            json!({ "reasoning_effort": "high", "max_tokens": 4000, "temperature": 0.5 }),
            json!({ "inferenceConfig": { "maxTokens": 4000 }, "additionalModelRequestFields": budget(3000) }),
            "`model.temperature` has no effect",
        ),
        (
            json!({ "reasoning_effort": "low", "max_tokens": 1000 }),
            json!({ "inferenceConfig": { "maxTokens": 1000 } }),
            "above 1024",
        ),
        (
            json!({ "default": "global.anthropic.claude-sonnet-5", "reasoning_effort": "xhigh" }),
            json!({ "outputConfig": { "effort": "xhigh" }, "additionalModelRequestFields": { "thinking": { "type": "adaptive" } } }),
            "",
        ),
        (
            json!({ "default": "anthropic.claude-3-haiku-20240307-v1:0", "reasoning_effort": "low" }),
            json!({}),
            "does not reason",
        ),
        (json!({ "default": LLAMA, "reasoning_effort": "none" }), json!({}), "cannot switch reasoning off"),
        (
            json!({ "max_tokens": 99, "extra_body": { "top_k": 5, "inferenceConfig": { "topP": 0.5 }, "messages": [] } }),
            json!({ "inferenceConfig": { "maxTokens": 99, "topP": 0.5 }, "additionalModelRequestFields": { "top_k": 5 } }),
            "`model.extra_body.messages` has no effect",
        ),
    ] {
        let server = bedrock::server([say("At four.")]);
        let mut talk = Talk::bedrock(&server, settings.clone()).await;
        talk.step().await.unwrap();
        let Value::Object(mut sent) = server.last_request().json else { panic!("{settings}") };
        sent.retain(|name, _| !["messages", "system", "toolConfig"].contains(&name.as_str()));
        assert_eq!(json!(sent), fields, "{settings}");
        let [.., warnings] = talk.shown();
        assert_eq!(warnings.is_empty(), warning.is_empty(), "{settings}");
        has(warnings, warning);
    }
}

#[tokio::test]
async fn a_call_with_no_arguments_gets_an_empty_object_unless_it_was_cut_off() {
    let start =
        json!({ "contentBlockIndex": 0, "start": { "toolUse": { "toolUseId": "t1", "name": "todo" } } });
    for (stop_reason, arguments, cut_off) in [("tool_use", "{}", false), ("max_tokens", "", true)] {
        let mut response = reply(&[], stop_reason);
        response.pieces.insert(1, bedrock::event("contentBlockStart", &start));
        response.pieces.insert(1, bedrock::event("somethingNew", &json!({ "x": 1 })));
        let server = bedrock::server([response]);
        let reply = Talk::bedrock(&server, json!({})).await.step().await.unwrap();
        assert_eq!((&*reply.calls[0].arguments, reply.cut_off), (arguments, cut_off));
    }
}

/// What other formats and broken turns leave behind: blank texts, odd and repeated ids, bad JSON.
fn any_step(random: &mut fastrand::Rng) -> Vec<Message> {
    let text = |random: &mut fastrand::Rng| random.choice(["", " \n", "茶", "\"]}"]).unwrap().to_owned();
    if random.bool() {
        return vec![Message::user(text(random))];
    }
    let long = "x".repeat(80);
    let mut ids =
        ["call_0", "call|0", "functions.read_file:0", "调用", &format!("{long}1"), &format!("{long}2")]
            .map(String::from);
    random.shuffle(&mut ids);
    let ids = &ids[..random.usize(..4)];
    let call = |id: &String| ToolCall {
        id: id.clone(),
        name: random.choice(["read_file", "no such tool", ""]).unwrap().into(),
        arguments: random.choice(["{}", "{\"a\":", "[1]", ""]).unwrap().into(),
        echo: None,
    };
    let calls = ids.iter().map(call).collect();
    let reply = Message::Assistant(Reply { calls, text: text(random), ..Reply::default() });
    [reply].into_iter().chain(ids.iter().map(|id| result(id, &text(random)))).collect()
}

#[tokio::test]
async fn any_history_is_accepted_and_is_written_alike_at_once_or_step_by_step() {
    let server = bedrock::server(std::iter::repeat_n(say("Yes."), 1000));
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut talk = Talk::bedrock(&server, json!({ "default": random.choice([CLAUDE, LLAMA]) })).await;
        talk.messages.clear();
        talk.tools.truncate(random.usize(..3));
        for _ in 0..4 {
            (0..random.usize(..4)).for_each(|_| talk.messages.extend(any_step(random)));
            talk.step().await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            talk.messages.pop();
        }
        let step_by_step = server.last_request().body;
        talk.memo = Memo::default();
        talk.step().await.unwrap();
        assert_eq!(server.last_request().body, step_by_step, "seed {seed}");
    }
}
