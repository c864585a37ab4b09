//! Holds signatures, bodies, frames and the stand-in itself to AWS's own library.

use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use talaria_protocol::{Image, Message};
use talaria_testkit::bedrock::{self, Block};
use talaria_testkit::{Received, Response, Server, counterpart};

use super::{CLAUDE, ID, SECRET, TOKEN, Talk, has};

const REGION: &str = "eu-west-3";

fn oracle(verb: &str, cases: &Value) -> Vec<Value> {
    let mut child = Command::new(counterpart("venv/bin/python"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/bedrock_oracle.py"), verb])
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(child.stdin.take().unwrap(), cases).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Has botocore make the request that Talaria made.
fn repeat(endpoint: &str, model: &str, sent: &Received) -> Value {
    let mut own = sent.headers.clone();
    own.retain(|name, _| name.starts_with("x-amzn-"));
    json!({
        "endpoint": endpoint, "region": REGION, "model": model, "id": ID.1, "secret": SECRET.1,
        "token": sent.headers.get("x-amz-security-token"), "time": sent.headers["x-amz-date"],
        "body": sent.body, "headers": own,
    })
}

#[tokio::test]
async fn botocore_gives_the_same_request_the_same_path_and_signature() {
    let server = Server::with(|_| bedrock::say("At four."));
    let models = [
        CLAUDE,
        "amazon.nova-pro-v1:0:300k",
        "arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/a1b2c3d4e5f6",
        "arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/anthropic.claude-3-haiku-20240307-v1:0",
        "arn:aws:bedrock:eu-west-3:123456789012:custom-model/meta.llama3-1/abcdef123456",
        "odd id+with~every*kind(of)'mark'!&=?#@,;",
        "already%3Aescaped//and/../dotted",
        "通义千问",
    ];
    let mut cases = Vec::new();
    for model in models {
        for (below, token, headers) in [
            ("", None, json!({})),
            ("/", Some(TOKEN), json!({ "X-Amzn-Bedrock-Trace": "two  spaces", "X-Team": "not signed" })),
            ("/gate%20way/aws", Some(TOKEN), json!({})),
        ] {
            let address = format!("{}{below}", server.origin);
            let settings = json!({ "default": model, "base_url": address, "extra_headers": headers });
            let variables: Vec<_> = [ID, SECRET, ("AWS_REGION", REGION)].into_iter().chain(token).collect();
            let mut talk = Talk::bedrock_with(&server, settings, &variables).await;
            talk.messages = vec![Message::user("几点喝茶？ 🍵")];
            talk.step().await.unwrap();
            let sent = server.last_request();
            assert_eq!(
                sent.headers.get("x-amz-security-token").map(String::as_str),
                token.map(|token| token.1)
            );
            cases.push(repeat(&address, model, &sent));
        }
    }
    oracle("call", &json!(cases));

    let requests = server.requests();
    let (ours, theirs) = requests.split_at(cases.len());
    assert_eq!(theirs.len(), 24);
    for (ours, theirs) in ours.iter().zip(theirs) {
        has(&theirs.headers["user-agent"], "Botocore");
        assert_eq!(ours.path, theirs.path);
        assert_eq!(ours.headers["authorization"], theirs.headers["authorization"], "{}", ours.path);
    }
}

#[tokio::test]
async fn botocore_accepts_every_kind_of_body_and_would_write_the_same() {
    let blocks = [
        Block::Thought("It is in the diary.", "c2ln"),
        Block::Redacted(&["AAE=", "Av8="]),
        Block::Text("Looking."),
        Block::Call("tooluse_1", "read_file", json!({ "path": "日记.md" })),
    ];
    let server = Server::with(move |_| bedrock::reply(&blocks, "tool_use"));
    let extra_body = json!({
        "top_k": 5, "inferenceConfig": { "topP": 0.5 }, "toolConfig": { "toolChoice": { "auto": {} } },
        "guardrailConfig": { "guardrailIdentifier": "abc", "guardrailVersion": "1" },
    });
    for settings in [
        json!({ "reasoning_effort": "high", "cache_ttl": "1h" }),
        json!({ "default": "global.anthropic.claude-opus-4-6-v1", "reasoning_effort": "max" }),
        json!({ "default": "us.amazon.nova-pro-v1:0", "temperature": 0.25, "max_tokens": 900 }),
        json!({ "extra_body": extra_body }),
    ] {
        let mut talk = Talk::bedrock(&server, settings).await;
        let images = vec![Image { media_type: "image/png".into(), base64: "iVBORw0KGgo=".into() }];
        talk.messages = vec![Message::User { text: "When?".into(), stamp: "09:00".into(), images }];
        talk.step().await.unwrap();
        talk.schema = Some(json!({ "type": "object" }));
        talk.step().await.unwrap();
    }
    let sent = server.requests();
    let outcomes = oracle("call", &sent.iter().map(|sent| repeat(&server.origin, CLAUDE, sent)).collect());
    assert_eq!(outcomes.len(), 8);
    for (sent, outcome) in sent.iter().zip(outcomes) {
        assert_eq!(outcome["body"], sent.json);
    }
}

#[test]
fn botocores_client_reads_the_stand_in() {
    let blocks = [
        Block::Thought("Hm.", "c2ln"),
        Block::Redacted(&["AAE="]),
        Block::Text("四点钟。"),
        Block::Call("tooluse_1", "todo", json!({})),
    ];
    let server = bedrock::server([
        bedrock::reply(&blocks, "tool_use").byte_by_byte(),
        bedrock::break_off("throttlingException", "Slow down."),
        bedrock::refuse(403, "AccessDeniedException", "Not yours."),
    ]);
    let case = |role: &str| {
        let body = json!({ "messages": [{ "role": role, "content": [{ "text": "When?" }] }] });
        json!({
            "endpoint": server.origin, "region": REGION, "model": CLAUDE, "id": ID.1, "secret": SECRET.1,
            "token": null, "time": "20310314T090000Z", "body": body.to_string(), "headers": {},
        })
    };
    let outcomes = oracle("call", &json!(["user", "user", "user", "assistant"].map(case)));

    let delta = |index, delta| json!({ "contentBlockDelta": { "contentBlockIndex": index, "delta": delta } });
    let stop = |index| json!({ "contentBlockStop": { "contentBlockIndex": index } });
    let start = json!({ "toolUse": { "toolUseId": "tooluse_1", "name": "todo" } });
    let usage = json!({
        "inputTokens": 30, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 10,
        "outputTokens": 10, "totalTokens": 110,
    });
    let events = [
        json!({ "messageStart": { "role": "assistant" } }),
        delta(0, json!({ "reasoningContent": { "text": "Hm." } })),
        delta(0, json!({ "reasoningContent": { "signature": "c2ln" } })),
        stop(0),
        delta(1, json!({ "reasoningContent": { "redactedContent": "AAE=" } })),
        stop(1),
        delta(2, json!({ "text": "四点钟" })),
        delta(2, json!({ "text": "。" })),
        stop(2),
        json!({ "contentBlockStart": { "contentBlockIndex": 3, "start": start } }),
        delta(3, json!({ "toolUse": { "input": "{}" } })),
        stop(3),
        json!({ "messageStop": { "stopReason": "tool_use" } }),
        json!({ "metadata": { "usage": usage, "metrics": { "latencyMs": 5 } } }),
    ];
    assert_eq!(outcomes[0]["events"], json!(events));
    assert_eq!(outcomes[1]["events"][1], delta(0, json!({ "text": "Hal" })));
    assert_eq!(outcomes[1]["error"], json!({ "Code": "throttlingException", "Message": "Slow down." }));
    assert_eq!(outcomes[2]["error"], json!({ "Code": "AccessDeniedException", "Message": "Not yours." }));
    assert_eq!(outcomes[3]["error"]["Code"], "ValidationException");
}

#[tokio::test]
async fn talaria_reads_the_streams_that_botocore_reads_and_refuses_the_others() {
    let streams = oracle("streams", &(0..60).collect());
    let server = bedrock::server(streams.iter().map(|stream| {
        let bytes = BASE64_STANDARD.decode(stream["bytes"].as_str().unwrap()).unwrap();
        Response::new(200, "application/vnd.amazon.eventstream", bytes.chunks(97).map(Vec::from).collect())
    }));
    for (seed, stream) in streams.iter().enumerate() {
        assert_eq!(stream["text"].is_null(), seed % 2 == 1, "seed {seed}");
        match Talk::bedrock(&server, json!({})).await.step().await {
            Ok(reply) => assert!(stream["text"] == reply.text, "seed {seed}"),
            Err(error) => {
                assert!(stream["text"].is_null(), "seed {seed}: {error}");
                has(&error.message, "fails its checksum");
            }
        }
    }
}
