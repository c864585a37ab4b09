//! Echoes go back to the model that made them, and any history is valid for any other.

use serde_json::{Value, json};
use talaria_protocol::{Memo, Message, ModelErrorKind, Reply, ToolCall};
use talaria_testkit::{Format, Server, fail, say};

use super::{Talk, has, reasoned_calls, result, with_image};

async fn second_request(format: Format) -> Value {
    let server = Server::script([reasoned_calls(), say("At four.")]);
    let mut talk = Talk::speaking(format, &server, json!({})).await;
    talk.step().await.unwrap();
    talk.step().await.unwrap();
    server.last_request().json
}

#[tokio::test]
async fn messages_gets_its_blocks_back_in_their_order() {
    assert_eq!(
        second_request(Format::Messages).await["messages"][1]["content"],
        json!([
            { "type": "thinking", "thinking": "check disk", "signature": "c2lnLTE=" },
            { "type": "text", "text": "Looking." },
            { "type": "redacted_thinking", "data": "c2VhbGVk" },
            { "type": "tool_use", "id": "call_a", "name": "read_file", "input": { "path": "a.txt" } },
            { "type": "tool_use", "id": "call_b", "name": "read_file", "input": {} },
        ])
    );
}

#[tokio::test]
async fn responses_gets_its_finished_items_back_in_their_order() {
    let summary = json!([{ "type": "summary_text", "text": "check disk" }]);
    assert_eq!(
        json!(second_request(Format::Responses).await["input"].as_array().unwrap()[1..]),
        json!([
            { "type": "reasoning", "summary": summary, "encrypted_content": "c2lnLTE=" },
            { "type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary" },
            { "type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk" },
            { "type": "function_call", "call_id": "call_a", "name": "read_file", "arguments": r#"{"path":"a.txt"}"# },
            { "type": "function_call", "call_id": "call_b", "name": "read_file", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "call_a", "output": "四点" },
            { "type": "function_call_output", "call_id": "call_b", "output": "四点" },
        ])
    );
}

#[tokio::test]
async fn reasoning_reaches_no_other_model_provider_or_format() {
    let others = [json!({}), json!({ "default": "other" }), json!({ "provider": "vllm" })];
    for (first, second) in Format::ALL.into_iter().flat_map(|first| Format::ALL.map(|second| (first, second)))
    {
        for other in &others {
            let server = Server::script([reasoned_calls(), say("At four.")]);
            let mut talk = Talk::speaking(first, &server, json!({})).await;
            talk.step().await.unwrap();
            let mut next = Talk::speaking(second, &server, other.clone()).await;
            next.messages = talk.messages;
            next.step().await.unwrap();
            let (body, same) = (server.last_request().body, first == second && *other == json!({}));
            let echoed = ["c2lnLTE=", "c2VhbGVk", "check disk"].map(|echo| body.contains(echo));
            assert_eq!(echoed, [same; 3], "{first:?} to {second:?} {other}");
            assert_eq!((server.requests().len(), server.last_request().results().len()), (2, 2));
        }
    }
}

#[tokio::test]
async fn calls_that_began_without_thinking_go_on_without_a_budget() {
    let server = Server::script([reasoned_calls(), say("At four."), say("Yes.")]);
    let mut first = Talk::new(&server, json!({})).await;
    first.step().await.unwrap();
    let settings =
        json!({ "provider": "anthropic", "default": "claude-haiku-4-5", "reasoning_effort": "low" });
    let mut talk = Talk::new(&server, settings).await;
    talk.messages = first.messages;
    talk.step().await.unwrap();
    assert!(server.last_request().json.get("thinking").is_none());
    talk.messages.push(Message::user("Sure?"));
    talk.step().await.unwrap();
    assert_eq!(server.last_request().json["thinking"]["type"], "enabled");
}

#[tokio::test]
async fn refused_reasoning_is_left_behind_at_the_cost_of_one_request() {
    for format in [Format::Responses, Format::Messages] {
        let mut first = Talk::speaking(format, &Server::script([reasoned_calls()]), json!({})).await;
        first.step().await.unwrap();
        // This server never gave those signatures.
        let server = Server::script([say("At four."), say("Yes.")]);
        let mut talk = Talk::speaking(format, &server, json!({})).await;
        talk.messages = first.messages;
        assert_eq!(talk.step().await.unwrap().text, "At four.");
        has(&talk.shown()[2], "refused its earlier reasoning");
        talk.messages.push(Message::user("Sure?"));
        talk.step().await.unwrap();
        let echoed: Vec<_> =
            server.requests().iter().map(|request| request.body.contains("c2lnLTE=")).collect();
        assert_eq!(echoed, [true, false, false]);
    }
}

#[tokio::test]
async fn a_concession_that_does_not_help_is_tried_once_and_forgotten() {
    let refusal = || fail(400, "the signature is wrong");
    let server = Server::script([reasoned_calls(), refusal(), refusal(), say("At four.")]);
    let mut talk = Talk::new(&server, json!({})).await;
    talk.step().await.unwrap();
    assert_eq!(talk.step().await.unwrap_err().kind, ModelErrorKind::Permanent);
    talk.step().await.unwrap();
    has(server.last_request().body, "c2lnLTE=");
}

fn awkward_messages(random: &mut fastrand::Rng) -> Vec<Message> {
    let long = "語x".repeat(40);
    let words = ["", " \n", "a", "a", "a.b:0|c", "a_b_0_c", "a_1", "\"}]},", &long];
    let mut word = || random.choice(words).unwrap().to_owned();
    let (text, ids) = (word(), std::collections::BTreeSet::from([word(), word(), word()]));
    let call =
        |id: String| ToolCall { id, name: word(), arguments: word(), echo: Some(json!({ "foreign": 1 })) };
    let calls: Vec<ToolCall> = ids.into_iter().filter(|id| !id.is_empty()).map(call).collect();
    let results: Vec<Message> = calls.iter().map(|call| result(&call.id, &word())).collect();
    let reply = Reply { text: text.clone(), echo: Some(json!({ "foreign": 1 })), ..Reply::default() };
    match random.u8(..5) {
        0 => vec![Message::user(text)],
        1 => vec![with_image(&text)],
        2 => vec![Message::Assistant(reply)],
        _ => [vec![Message::Assistant(Reply { calls, ..reply })], results].concat(),
    }
}

#[tokio::test]
async fn any_history_is_accepted_and_a_memo_changes_no_byte() {
    let (server, mut random) = (Server::with(|_| say("Fine.")), fastrand::Rng::with_seed(3));
    for provider in ["custom", "openrouter", "gemini", "deepseek", "openai-api", "anthropic"] {
        let mut talk =
            Talk::new(&server, json!({ "provider": provider, "default": "claude-sonnet-5" })).await;
        for _ in 0..12 {
            (talk.messages, talk.memo) = Default::default();
            let mut history = Vec::new();
            for _ in 0..random.usize(1..6) {
                // The reply that a step adds is not part of this history.
                history.extend(awkward_messages(&mut random));
                talk.messages.clone_from(&history);
                talk.step().await.unwrap_or_else(|error| panic!("{error}: {}", server.last_request().body));
            }
            let grown = server.last_request().body;
            (talk.messages, talk.memo) = (history, Memo::default());
            talk.step().await.unwrap();
            assert_eq!(server.last_request().body, grown);
        }
    }
}
