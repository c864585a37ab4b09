use serde_json::json;
use talaria_protocol::Effect;

use crate::desk::Desk;

#[test]
fn the_question_is_declared_and_the_answer_returned() {
    let mut desk = Desk::new();
    let arguments = json!({ "question": "Which?", "choices": ["red", "blue"] });
    let ask = Effect::Ask { question: "Which?".into(), choices: vec!["red".into(), "blue".into()] };
    assert_eq!(desk.prepare("clarify", arguments.clone()).unwrap().effects(), [ask]);
    desk.refuses("clarify", arguments.clone(), "nobody answered");

    desk.cx.answer = Some("green".into());
    assert_eq!(desk.ok("clarify", arguments.clone()), json!({ "user_response": "green" }));
    desk.cx.answer = Some("語".repeat(50_000));
    assert_eq!(desk.ok("clarify", arguments)["truncated"], true);
    desk.refuses("clarify", json!({ "question": " " }), "`question`");
}
