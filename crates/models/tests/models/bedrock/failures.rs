//! Each failure says whether to try again, and names its cure.

use std::time::Duration;

use serde_json::json;
use talaria_models::refuses_the_key;
use talaria_protocol::ModelErrorKind::{Overflow, Permanent, Transient, Unusable};
use talaria_protocol::Progress;
use talaria_testkit::bedrock::{self, Block, break_off, frame, refuse, reply, text_header, unfinished};
use talaria_testkit::reply_json;

use super::{ID, SECRET, TOKEN, Talk, has};

#[tokio::test]
async fn failures_are_told_apart() {
    let (again, half) = (Transient { wait: None }, [Block::Text("Half")]);
    let invalid = |message| refuse(400, "ValidationException", message);
    let ending_with = |headers: &[(&str, &str)], payload: &[u8]| {
        let mut response = unfinished(&half);
        let headers: Vec<_> = headers.iter().flat_map(|(name, value)| text_header(name, value)).collect();
        response.pieces.push(frame(&headers, payload));
        response
    };
    for (response, kind, words) in [
        (refuse(403, "UnrecognizedClientException", "The token is invalid."), Unusable, "AWS_ACCESS_KEY_ID"),
        (refuse(403, "ExpiredTokenException", "The token is expired"), Unusable, "export-credentials"),
        (refuse(403, "InvalidSignatureException", "Signature expired: 2031"), Unusable, "clock"),
        (refuse(403, "AccessDeniedException", "No access."), Unusable, "InvokeModelWithResponseStream"),
        (invalid("The provided model identifier is invalid."), Unusable, "list-inference-profiles"),
        (invalid("Invocation with on-demand throughput isn’t supported."), Unusable, "inference profile"),
        (
            refuse(404, "ResourceNotFoundException", "It has reached the end of its life."),
            Unusable,
            "AWS_REGION",
        ),
        (invalid("Input is too long for requested model."), Overflow { window: None }, "no longer fits"),
        (
            invalid("prompt is too long: 210000 tokens > 200000 maximum"),
            Overflow { window: Some(200_000) },
            "",
        ),
        (invalid("This model doesn't support tool use in streaming mode."), Permanent, "constrained"),
        (invalid("temperature: must be at most 1"), Permanent, "temperature: must be at most 1"),
        (refuse(429, "ThrottlingException", "Too many tokens, please wait."), again, "Too many tokens"),
        (
            refuse(429, "ModelNotReadyException", "Not ready.").header("retry-after", "7"),
            Transient { wait: Some(Duration::from_secs(7)) },
            "Not ready",
        ),
        (refuse(408, "ModelTimeoutException", "Too slow."), again, "Too slow"),
        (refuse(424, "ModelErrorException", "It broke."), again, "It broke"),
        (refuse(503, "ServiceUnavailableException", "Busy."), again, "Busy"),
        (break_off("throttlingException", "Too many tokens."), again, "Too many tokens"),
        (break_off("modelStreamErrorException", "It broke."), again, "It broke"),
        (break_off("internalServerException", "Oops."), again, "Oops"),
        (break_off("validationException", "Input is too long."), Overflow { window: None }, "no longer fits"),
        (
            ending_with(&[(":message-type", "error"), (":error-message", "Gone away")], b""),
            again,
            "Gone away",
        ),
        (ending_with(&[(":message-type", "event")], b"{\"delta"), again, "not JSON"),
        (unfinished(&half), again, "in the middle of its reply"),
        (reply(&half, "model_context_window_exceeded"), Overflow { window: None }, "/compress"),
        (reply(&half, "guardrail_intervened"), Permanent, "guardrail_intervened"),
        (reply(&half, "malformed_tool_use"), again, "malformed_tool_use"),
        (
            reply_json(200, &json!({ "Output": { "__type": "UnknownOperationException" } })),
            Unusable,
            "no /v1",
        ),
    ] {
        let server = bedrock::server([response]);
        let error = Talk::bedrock(&server, json!({})).await.step().await.unwrap_err();
        assert_eq!((error.kind, server.requests().len()), (kind, 1), "{error}");
        has(&error.message, words);
    }
}

#[tokio::test]
async fn a_break_after_the_stop_loses_only_the_token_counts() {
    let mut response = bedrock::say("At four.");
    response.pieces.last_mut().unwrap().truncate(20);
    let server = bedrock::server([response]);
    assert_eq!(Talk::bedrock(&server, json!({})).await.step().await.unwrap().text, "At four.");
}

#[tokio::test]
async fn a_refusal_never_repeats_the_session_token() {
    let quoted = format!("The canonical string should have been 'x-amz-security-token:{}'", TOKEN.1);
    let server = bedrock::server([refuse(403, "InvalidSignatureException", &quoted)]);
    let error = Talk::bedrock_with(&server, json!({}), &[ID, SECRET, TOKEN]).await.step().await.unwrap_err();
    has(&error.message, "x-amz-security-token:***'");
    assert!(refuses_the_key(&error.message), "{error}");
}

#[tokio::test]
async fn a_bad_api_key_is_told_from_a_missing_permission() {
    for (said, is_the_key) in [
        ("Authentication failed: Please make sure your API Key is valid.", true),
        ("Invalid API Key format: Must start with pre-defined prefix", true),
        ("Bearer Token has expired", true),
        ("You don't have access to the model with the specified model ID.", false),
    ] {
        let server = bedrock::server([refuse(403, "AccessDeniedException", said)]);
        let mut talk =
            Talk::bedrock_with(&server, json!({}), &[("AWS_BEARER_TOKEN_BEDROCK", "made-up-key")]).await;
        let error = talk.step().await.unwrap_err();
        assert_eq!((error.kind, refuses_the_key(&error.message)), (Unusable, is_the_key), "{error}");
        has(&error.message, "AWS_BEARER_TOKEN_BEDROCK");
    }
}

#[tokio::test]
async fn a_filtered_reply_is_paid_for() {
    let server = bedrock::server([reply(&[Block::Text("Half")], "content_filtered")]);
    let mut talk = Talk::bedrock(&server, json!({ "price": { "input": 3, "output": 15 } })).await;
    talk.step().await.unwrap_err();
    let Some(Progress::Discarded(paid)) = talk.progress.lock().unwrap().pop() else { panic!("no charge") };
    assert!(!paid.estimated && paid.cost_usd > Some(0.0), "{paid:?}");
}
