//! Plugins' hooks around a turn.

use serde_json::json;
use talaria_testkit::{eventually, say, unfinished};

use super::{heard, signal, with_plugin, write};
use crate::world::has;

#[test]
fn added_context_is_journalled_so_later_requests_repeat_it() {
    let code = r#"
@on
def pre_llm_call(user_message, is_first_turn, **_):
    log(user_message, is_first_turn)
    return {"context": f"It is {time.time_ns()}."}
@on
def on_session_start(**_):
    log("start")
"#;
    let stalled = unfinished(&[json!({ "content": "…" })]).then_stall();
    let world = with_plugin([stalled, say("One."), say("Two.")], code);
    let mut agent = world.spawn(&["-z", "First"]);
    eventually("the model is asked", || world.model.requests().iter().any(|own| own.method == "POST"));
    signal(&agent, "-KILL");
    agent.wait().unwrap();
    let first = world.model.last_request();
    has(first.texts("user")[1], &["It is "]);

    assert_eq!(world.run(&["chat", "-Q", "-c"]).ok(), "One.\n");
    world.run(&["-c", "-z", "Second"]).ok();
    assert!(world.model.last_request().messages().starts_with(first.messages()));
    assert_eq!(json!(heard(&world)), json!([["start"], ["First", true], ["Second", false]]));
}

#[test]
fn a_transformed_answer_is_the_one_that_is_shown_and_kept() {
    let code = r#"
@on
def transform_llm_output(response_text, **_):
    return response_text.replace("Alice", "someone")
@on
def post_llm_call(assistant_response, **_):
    log(assistant_response, ctx.llm.complete([{"role": "user", "content": "Rate it"}]).text)
"#;
    let world = with_plugin([say("It was Alice."), say("Good."), say("Yes."), say("Fair.")], code);
    assert_eq!(world.ask("Who?"), "It was someone.");
    world.run(&["-c", "-z", "Sure?"]).ok();
    assert!(world.model.requests().iter().all(|request| !request.body.contains("Alice")));
    assert_eq!(json!(heard(&world)), json!([["It was someone.", "Good."], ["Yes.", "Fair."]]));
}

#[test]
fn a_turn_that_changed_files_is_sent_back_three_times_at_most() {
    let code = r#"
@on
def pre_verify(attempt, changed_paths, final_response, **_):
    log(attempt, [os.path.basename(path) for path in changed_paths], final_response)
    return {"decision": "block", "reason": "Run the tests."}
"#;
    let world = with_plugin([say("Hello."), write("a.py"), say("1"), say("2"), say("3"), say("4")], code);
    assert_eq!([world.ask("Hi"), world.ask("Edit")], ["Hello.", "4"]);
    assert_eq!(json!(heard(&world)), json!([[0, ["a.py"], "1"], [1, ["a.py"], "2"], [2, ["a.py"], "3"]]));
    assert_eq!(world.model.last_request().texts("user")[1..], ["Run the tests."; 3]);
}

#[test]
fn a_hook_after_the_turn_can_dispatch_without_setting_itself_off() {
    let code = r#"
@on
def on_session_end(**_):
    log("error" in json.loads(ctx.dispatch_tool("write_file", {"path": "note", "content": "x"})))
@on
def pre_llm_call(**_):
    raise ValueError("oops")
"#;
    let world = with_plugin([say("Done.")], code);
    let ran = world.run(&["-z", "Go"]);
    has(&ran.stderr, &["pre_llm_call hook of the plugin spy", "oops"]);
    assert_eq!((ran.ok(), heard(&world)), ("Done.\n", vec![json!([false])]));
}
