//! The events around each request for the conversation's next reply. Retries happen within one.

use serde_json::{Value, json};
use talaria_protocol::{ModelError, ModelErrorKind, Reply, Request, ToolSchema, Usage, tokens};

use super::{consult, merged, messages, platform, turn_id, with_ids};
use crate::turn::Turn;

/// Makes the request.
pub(crate) async fn request(turn: &Turn<'_>, request: Request<'_>) -> Result<Reply, ModelError> {
    let session = turn.session;
    if session.agent.hooks.is_empty() {
        return turn.caller().converse(request).await;
    }
    let count = session.fold().turn.as_ref().map_or(0, |open| open.replies) + 1;
    let (id, now) = (request_id(turn, count), || session.now_ms() as f64 / 1000.0);
    let about = |started_at: f64, more: Value| {
        let model = turn.model.info();
        let fields = json!({
            "api_request_id": id,
            "platform": platform(session),
            "model": model.name,
            "provider": model.provider,
            "base_url": "",
            "api_mode": "",
            "api_call_count": count,
            "started_at": started_at,
        });
        with_ids(session, turn.seq, merged(fields, more))
    };
    consult(session, "pre_api_request", || about(now(), of_request(turn, request))).await;
    let started_at = now();
    let outcome = turn.caller().converse(request).await;
    let ended_at = now();
    let ended = |more| {
        about(
            started_at,
            merged(json!({ "ended_at": ended_at, "api_duration": ended_at - started_at }), more),
        )
    };
    // Not awaited: an interrupt must not cost a reply that has been paid for.
    match &outcome {
        Ok(reply) => super::tell(session, "post_api_request", || ended(of_reply(request, reply))),
        Err(error) => super::tell(session, "api_request_error", || ended(of_error(turn, request, error))),
    }
    outcome
}

/// Of the turn's `count`th request.
pub(super) fn request_id(turn: &Turn<'_>, count: u32) -> String {
    format!("{}:api:{count}", turn_id(turn.session, turn.seq))
}

fn sent(request: Request<'_>) -> Vec<Value> {
    let system = json!({ "role": "system", "content": request.system });
    [system].into_iter().chain(request.messages.iter().map(messages::of)).collect()
}

fn body(turn: &Turn<'_>, request: Request<'_>) -> Value {
    let tool = |schema: &ToolSchema| json!({ "type": "function", "function": schema });
    let tools: Vec<_> = request.tools.iter().map(tool).collect();
    let body = json!({ "model": turn.model.info().name, "messages": sent(request), "tools": tools });
    json!({ "method": "POST", "body": body })
}

fn of_request(turn: &Turn<'_>, request: Request<'_>) -> Value {
    let sent = sent(request);
    let characters: usize =
        sent.iter().filter_map(|message| message["content"].as_str()).map(|text| text.chars().count()).sum();
    json!({
        "user_message": messages::request(turn.session),
        "conversation_history": messages::history(turn.session),
        "request": body(turn, request),
        "message_count": sent.len(),
        "request_messages": sent,
        "tool_count": request.tools.len(),
        "approx_input_tokens": tokens::of_request(request),
        "request_char_count": characters,
        "max_tokens": null,
        "middleware_trace": [],
    })
}

fn of_reply(request: Request<'_>, reply: &Reply) -> Value {
    let finish = match reply {
        Reply { cut_off: true, .. } => "length",
        Reply { calls, .. } if calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    let Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens } = reply.usage;
    let usage = json!({
        "input_tokens": input_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens),
        "output_tokens": output_tokens,
        "cache_read_tokens": cached_tokens,
        "cache_write_tokens": cache_write_tokens,
        "reasoning_tokens": 0,
        "request_count": 1,
        "prompt_tokens": input_tokens,
        "total_tokens": input_tokens.saturating_add(output_tokens),
    });
    let message = merged(json!({ "tool_calls": [] }), messages::of_reply(reply));
    json!({
        "finish_reason": finish,
        "message_count": request.messages.len() + 1,
        "response_model": reply.model,
        "response": { "model": reply.model, "finish_reason": finish, "assistant_message": message, "usage": usage },
        "usage": usage,
        "assistant_message": message,
        "assistant_content_chars": reply.text.chars().count(),
        "assistant_tool_call_count": reply.calls.len(),
    })
}

fn of_error(turn: &Turn<'_>, request: Request<'_>, ModelError { kind, message }: &ModelError) -> Value {
    let (agent, retryable) = (&turn.session.agent, matches!(kind, ModelErrorKind::Transient { .. }));
    let reason = match kind {
        ModelErrorKind::Transient { .. } => "transient",
        ModelErrorKind::Overflow { .. } => "context_overflow",
        ModelErrorKind::Images { .. } => "image_refused",
        ModelErrorKind::Unusable => "unusable",
        ModelErrorKind::Permanent => "permanent",
    };
    json!({
        "status_code": null,
        "retry_count": null,
        "max_retries": agent.settings.api_max_retries,
        "retryable": retryable,
        "reason": reason,
        "error": { "type": reason, "message": agent.rule_book.mask().hide(message) },
        "request": body(turn, request),
    })
}
