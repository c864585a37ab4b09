use serde_json::{Value, json};

use crate::desk::Desk;

fn apply(desk: &mut Desk, arguments: Value) -> Value {
    let output = desk.call("todo", arguments).expect("the call succeeds");
    output.changes.into_iter().for_each(|change| desk.cx.state.apply(change));
    output.content
}

#[test]
fn the_list_is_set_merged_and_read() {
    let mut desk = Desk::new();
    apply(&mut desk, json!({ "todos": [{ "id": 1, "content": "plan" }, { "id": "2", "content": "do" }] }));
    let changes = json!([{ "id": "1", "status": "completed" }, { "id": "3", "content": "check" }]);
    apply(&mut desk, json!({ "merge": true, "todos": changes }));

    let read = desk.call("todo", json!({})).unwrap();
    assert_eq!(read.content["todos"][0], json!({ "id": "1", "content": "plan", "status": "completed" }));
    let summary = json!({ "total": 3, "pending": 2, "in_progress": 0, "completed": 1, "cancelled": 0 });
    assert_eq!((&read.content["summary"], read.changes.len()), (&summary, 0));
    assert_eq!(apply(&mut desk, json!({ "todos": [] }))["summary"]["total"], 0);
}

#[test]
fn mistakes_and_limits_are_named() {
    let mut desk = Desk::new();
    let items =
        |count| (0..count).map(|id| json!({ "id": id, "content": "x".repeat(200) })).collect::<Vec<_>>();
    desk.refuses("todo", json!({ "todos": [{ "id": "1", "status": "completed" }] }), "set merge");
    desk.refuses("todo", json!({ "todos": [{ "id": "1" }], "merge": true }), "no item `1`");
    desk.refuses("todo", json!({ "todos": ([items(1), items(1)].concat()) }), "two items");
    desk.refuses("todo", json!({ "todos": items(101) }), "100 items");

    desk.cx.output_limit = 3000;
    let shown = apply(&mut desk, json!({ "todos": items(100) }));
    assert!(shown["hint"].to_string().contains("not shown"));
    assert_eq!(desk.cx.state.todos.len(), 100);
}
