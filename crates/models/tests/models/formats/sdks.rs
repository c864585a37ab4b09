//! Holds the stand-in, and Talaria's requests, to the vendors' own libraries.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Block, Format, Server, Stop, counterpart, say};

use super::{Talk, has, reasoned_calls, with_image};

/// A request with all that Talaria can put in one for the format's own vendor.
async fn full_request(format: Format, model: &str) -> Value {
    let provider = if format == Format::Messages { "anthropic" } else { "openai-api" };
    let settings =
        json!({ "provider": provider, "default": model, "reasoning_effort": "high", "max_tokens": 9000 });
    let server = Server::script([reasoned_calls(), say("{}")]);
    let mut talk = Talk::speaking(format, &server, settings).await;
    talk.messages.push(with_image("Here is the rota."));
    talk.step().await.unwrap();
    talk.schema = Some(json!({ "type": "object", "properties": {} }));
    talk.step().await.unwrap();
    server.last_request().json
}

#[tokio::test]
async fn the_sdks_talk_with_the_stand_in_and_know_every_field_that_is_sent() {
    let mut cases = Vec::new();
    for format in Format::ALL {
        let answer = format.reply(&[Block::Text("At four.")], Stop::Finished);
        let server = Server::script([reasoned_calls(), answer, format.break_off("server_error", "It broke")]);
        let bodies = match format {
            Format::Messages => vec![
                full_request(format, "claude-sonnet-5").await,
                full_request(format, "claude-haiku-4-5").await,
            ],
            Format::Chat | Format::Responses => vec![full_request(format, "gpt-5.4").await],
        };
        cases.push(
            json!({ "mode": format.api_mode(), "port": server.origin.rsplit(':').next(), "bodies": bodies }),
        );
    }
    let mut child = Command::new(counterpart("venv/bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/sdk_oracle.py"))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(child.stdin.take().unwrap(), &cases).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let results: [Value; 3] = serde_json::from_slice(&output.stdout).unwrap();

    let calls = json!([["call_a", "read_file", r#"{"path":"a.txt"}"#], ["call_b", "read_file", "{}"]]);
    let replies = json!([
        { "text": "Looking.", "calls": calls, "tokens": [100, 40, 10] },
        { "text": "At four.", "calls": [], "tokens": [100, 40, 10] },
    ]);
    // The departures that are meant: OpenRouter's echo, which the stand-in asked for, and reasoning without an id.
    let misfits = [
        json!(["body.messages[3].reasoning_details is unknown"]),
        json!(["body.input[2].id is missing", "body.input[4].id is missing"]),
        json!([]),
    ];
    for (result, misfits) in results.iter().zip(misfits) {
        assert_eq!([&result["replies"], &result["misfits"]], [&replies, &misfits]);
        has(&result["errors"][0], "It broke");
        has(&result["errors"][1], "invalid history");
    }
}
