//! The names of each event's arguments, which are those of Hermes 0.19.0.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use talaria_testkit::{call, fail, say};

use super::{heard, sh, waiting, with_plugin, write};
use crate::world::Ran;

const IDS: &str = "session_id task_id turn_id";
const CALL: &str = "api_request_id platform model provider base_url api_mode api_call_count started_at";
const TOOL: &str = "tool_name args tool_call_id api_request_id";
const RESULT: &str = "result duration_ms status error_type error_message";
const APPROVAL: &str = "command description pattern_key pattern_keys session_key surface";
const FAMILY: &str = "parent_session_id parent_turn_id child_session_id child_role";

const EVENTS: &[(&str, &[&str])] = &[
    ("pre_tool_call", &[IDS, TOOL, "middleware_trace"]),
    ("post_tool_call", &[IDS, TOOL, RESULT, "middleware_trace"]),
    ("transform_tool_result", &[IDS, TOOL, RESULT]),
    ("transform_terminal_output", &["command output returncode task_id env_type"]),
    ("pre_llm_call", &[IDS, "user_message conversation_history is_first_turn model platform sender_id"]),
    ("post_llm_call", &[IDS, "user_message assistant_response conversation_history model platform"]),
    ("transform_llm_output", &["response_text session_id model platform"]),
    ("pre_verify", &["session_id platform model coding attempt final_response changed_paths"]),
    (
        "pre_api_request",
        &[
            IDS,
            CALL,
            "user_message conversation_history request request_messages message_count tool_count",
            "approx_input_tokens request_char_count max_tokens middleware_trace",
        ],
    ),
    (
        "post_api_request",
        &[
            IDS,
            CALL,
            "ended_at api_duration finish_reason message_count response_model response usage",
            "assistant_message assistant_content_chars assistant_tool_call_count",
        ],
    ),
    (
        "api_request_error",
        &[
            IDS,
            CALL,
            "ended_at api_duration status_code retry_count max_retries retryable reason error request",
        ],
    ),
    ("on_session_start", &["session_id model platform"]),
    ("on_session_end", &[IDS, "completed interrupted model platform"]),
    ("on_session_finalize", &["session_id platform reason"]),
    ("subagent_start", &[FAMILY, "parent_subagent_id child_subagent_id child_goal"]),
    ("subagent_stop", &[FAMILY, "child_summary child_status duration_ms"]),
    ("pre_approval_request", &[APPROVAL]),
    ("post_approval_response", &[APPROVAL, "choice"]),
];

#[test]
fn each_event_has_the_arguments_that_it_has_in_hermes() {
    let names = json!(EVENTS.iter().map(|(event, _)| event).collect::<Vec<_>>());
    let code = format!(
        "for name in {names}:\n    HOOKS.append((name, lambda _name=name, **given: log(_name, given)))"
    );
    let delegate = call("delegate_task", json!({ "goal": "Count" }));
    let replies =
        [write("a"), sh("mkdir b; rm -rf b"), delegate, say("Three."), say("Done."), fail(400, "no")];
    let world = with_plugin(replies, &code);
    let agent = world.spawn(&["-z", "Go", "--park", "600"]);
    world.run(&["approvals", "approve", &waiting(&world)]).ok();
    Ran::of(agent).ok();
    world.run(&["-z", "Again"]).fails_with(&["400"]);

    let heard = heard(&world);
    let first = |event: &str| -> &Value {
        &heard.iter().find(|line| line[0] == event).unwrap_or_else(|| panic!("no {event}"))[1]
    };
    for (event, expected) in EVENTS {
        let expected = expected.iter().flat_map(|names| names.split(' ')).chain(["telemetry_schema_version"]);
        let given: BTreeSet<_> = first(event).as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(given, expected.collect(), "{event}");
    }
    assert_eq!(first("post_approval_response")["choice"], "once");
    assert_eq!(first("on_session_finalize")["reason"], "shutdown");
    assert_eq!(first("on_session_end")["platform"], "subagent");
    assert_eq!(
        [&first("subagent_stop")["child_status"], &first("subagent_stop")["child_summary"]],
        ["completed", "Three."]
    );
}
