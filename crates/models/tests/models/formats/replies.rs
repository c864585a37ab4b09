//! Replies that end early, fail, or come from servers that bend their format.

use serde_json::json;
use talaria_protocol::{ModelErrorKind, Progress, Usage};
use talaria_testkit::{Block, Format, Server, Stop, reply, reply_json, say};

use super::{Talk, events, has, outcome};

const TRANSIENT: ModelErrorKind = ModelErrorKind::Transient { wait: None };

#[tokio::test]
async fn an_error_inside_a_stream_is_judged_by_what_it_says() {
    for format in Format::ALL {
        for (code, message, kind) in [
            ("overloaded_error", "Overloaded", TRANSIENT),
            ("rate_limit_exceeded", "Slow down", TRANSIENT),
            ("insufficient_quota", "Pay up", ModelErrorKind::Unusable),
            ("context_length_exceeded", "Too long", ModelErrorKind::Overflow { window: None }),
            ("invalid_request_error", "No", ModelErrorKind::Permanent),
        ] {
            let error = outcome(format, format.break_off(code, message), json!({})).await.unwrap_err();
            assert_eq!(error.kind, kind, "{format:?} {code}");
            has(error, message);
        }
    }
}

#[tokio::test]
async fn a_cap_cuts_a_reply_off_and_a_filter_fails_it_at_full_cost() {
    for format in Format::ALL {
        let cut = outcome(format, reply(&[Block::Text("Half")], Stop::CutOff), json!({})).await.unwrap();
        assert_eq!((cut.cut_off, &*cut.text), (true, "Half"));

        let server = Server::script([reply(&[Block::Text("Half")], Stop::Filtered)]);
        let mut talk =
            Talk::speaking(format, &server, json!({ "price": { "input": 0, "output": 100_000 } })).await;
        let error = talk.step().await.unwrap_err();
        let last = talk.progress.lock().unwrap().pop();
        assert!(matches!(last, Some(Progress::Discarded(paid)) if paid.cost_usd == Some(1.0)), "{format:?}");
        assert_eq!(error.kind, ModelErrorKind::Permanent);
        has(error, "content filter");
    }
    // As llama.cpp shows it: completed, with exactly as many tokens as the cap.
    assert!(outcome(Format::Responses, say("Half"), json!({ "max_tokens": 10 })).await.unwrap().cut_off);
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_not_made_whole() {
    let call = json!({ "type": "function_call", "call_id": "w", "name": "write_file", "arguments": "" });
    let response = events(
        Format::Responses,
        &[
            json!({ "type": "response.output_item.added", "output_index": 0, "item": call }),
            json!({ "type": "response.function_call_arguments.delta", "output_index": 0, "delta": "{\"pa" }),
            json!({ "type": "response.incomplete", "response": { "status": "incomplete", "output": [] } }),
        ],
    );
    let cut = outcome(Format::Responses, response, json!({})).await.unwrap();
    assert_eq!((cut.cut_off, &*cut.calls[0].arguments), (true, "{\"pa"));

    for (reason, arguments) in [("max_tokens", ""), ("tool_use", "{}")] {
        let call = json!({ "type": "tool_use", "id": "w", "name": "write_file", "input": {} });
        let response = events(
            Format::Messages,
            &[
                json!({ "type": "content_block_start", "index": 0, "content_block": call }),
                json!({ "type": "message_delta", "delta": { "stop_reason": reason } }),
            ],
        );
        assert_eq!(
            outcome(Format::Messages, response, json!({})).await.unwrap().calls[0].arguments,
            arguments
        );
    }
}

#[tokio::test]
async fn a_reply_in_one_piece_is_read_and_shown() {
    let content = json!([{ "type": "output_text", "text": "Looking." }]);
    let response = json!({
        "status": "completed", "error": null,
        "output": [
            { "type": "web_search_call" },
            { "type": "message", "content": content },
            { "type": "function_call", "call_id": "a", "name": "read_file", "arguments": "{\"n\":1}" },
        ],
        "usage": { "input_tokens": 100, "output_tokens": 10, "input_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 } },
    });
    let message = json!({
        "type": "message", "stop_reason": "tool_use",
        "content": [
            { "type": "server_tool_use", "input": {} },
            { "type": "text", "text": "Looking." },
            { "type": "tool_use", "id": "a", "name": "read_file", "input": { "n": 1 } },
        ],
        "usage": { "input_tokens": 10, "output_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30 },
    });
    for (format, body) in [(Format::Responses, response), (Format::Messages, message)] {
        let mut talk = Talk::speaking(format, &Server::script([reply_json(200, &body)]), json!({})).await;
        let reply = talk.step().await.unwrap();
        assert_eq!(
            [&reply.text, &talk.shown()[0], &reply.calls[0].arguments],
            ["Looking.", "Looking.", "{\"n\":1}"]
        );
        assert_eq!(
            reply.usage,
            Usage { input_tokens: 100, cached_tokens: 60, cache_write_tokens: 30, output_tokens: 10 }
        );
    }
}

#[tokio::test]
async fn responses_makes_do_with_deltas_alone_or_with_the_end_alone() {
    let message = |text| json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
    let end = |output| json!({ "type": "response.completed", "response": { "status": "completed", "output": output } });
    let delta = |text| json!({ "type": "response.output_text.delta", "delta": text });
    for script in [
        vec![delta("At "), delta("four."), end(json!([]))],
        vec![end(json!([message("At four.")]))],
        vec![delta("At five"), end(json!([message("At four.")]))],
        vec![json!({ "type": "response.output_item.done", "item": message("At four.") }), end(json!(null))],
    ] {
        let server = Server::script([events(Format::Responses, &script)]);
        let mut talk = Talk::speaking(Format::Responses, &server, json!({})).await;
        assert_eq!([&talk.step().await.unwrap().text, &talk.shown()[0]], ["At four."; 2], "{script:?}");
    }
}

#[tokio::test]
async fn a_reply_with_no_end_of_blocks_is_refused() {
    let blocks = vec![Block::Call("a", "read_file", json!({})); 2001];
    for format in Format::ALL {
        has(
            outcome(format, format.reply(&blocks, Stop::Finished), json!({})).await.unwrap_err(),
            "more than",
        );
    }
}
