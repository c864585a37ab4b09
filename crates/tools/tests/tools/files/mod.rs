mod bounds;
mod fuzz;
mod huge;
mod read;
mod replace;
mod search;
mod v4a;
mod write;

use std::os::unix::fs::symlink;

use serde_json::json;
use talaria_protocol::Effect;

use crate::desk::Desk;

#[test]
fn the_four_schemas_are_small() {
    let desk = Desk::new();
    let core: Vec<_> = desk.tools.iter().map(|tool| tool.spec()).filter(|spec| spec.core).collect();
    assert!(core.len() == 4 && core.iter().all(|spec| spec.toolset == "file"));
    let text = json!(core.iter().map(|spec| &spec.schema).collect::<Vec<_>>()).to_string();
    println!("{} bytes: {text}", text.len());
    assert!(text.len() <= 3200 && !text.contains("cross_profile"));
}

#[test]
fn an_unknown_parameter_is_answered_with_the_right_ones() {
    let desk = Desk::new();
    desk.refuses("read_file", json!({ "file": "a" }), "`path`, `offset`, `limit`, `column`");
    desk.refuses("patch", json!({ "old": "a" }), "`old_string`");
    desk.ok("write_file", json!({ "path": "a", "content": "", "cross_profile": true }));
    desk.ok("read_file", json!({ "path": "a", "offset": null }));
}

#[test]
fn effects_name_where_a_path_really_leads() {
    let mut desk = Desk::new();
    desk.put("real/deep/a", "");
    symlink("real/deep", desk.path("link")).unwrap();
    symlink("real/unborn", desk.path("dangling")).unwrap();
    symlink("loop", desk.path("loop")).unwrap();
    desk.cx.state.cwd = desk.path("link");
    for (given, real) in [
        ("new/b", "real/deep/new/b"),
        ("../b", "real/b"),
        ("gone/../../../link/b", "real/deep/b"),
        ("../../dangling", "real/unborn"),
        ("~/b", "home/b"),
    ] {
        let action = desk.prepare("write_file", json!({ "path": given, "content": "" })).unwrap();
        assert_eq!(action.effects(), [Effect::Write { path: desk.path(real) }], "{given}");
    }
    desk.refuses("read_file", json!({ "path": "../../loop" }), "loop");
}

#[test]
fn a_stopped_call_changes_nothing() {
    let desk = Desk::new();
    desk.put("a", "one\n");
    desk.cx.stop.cancel();
    desk.refuses("read_file", json!({ "path": "a" }), "stopped");
    desk.refuses("write_file", json!({ "path": "a", "content": "two" }), "stopped");
    desk.refuses("patch", json!({ "path": "a", "old_string": "one", "new_string": "two" }), "stopped");
    assert_eq!(desk.ok("search_files", json!({ "pattern": "one" }))["truncated"], true);
    assert_eq!(desk.text("a"), "one\n");
}

#[test]
fn k25_long_cjk_text_is_never_cut_inside_a_character() {
    let mut desk = Desk::new();
    for (padding, limit) in (0..4).flat_map(|padding| [(padding, 3000), (padding, 50_000)]) {
        desk.cx.output_limit = limit;
        let long = "a".repeat(padding) + &"語".repeat(50_000);
        let results = [
            desk.call("write_file", json!({ "path": "a", "content": long })),
            desk.call("read_file", json!({ "path": "a" })),
            desk.call("read_file", json!({ "path": "a", "column": 5 })),
            desk.call("search_files", json!({ "pattern": "語$" })),
            desk.call("patch", json!({ "path": "a", "old_string": long, "new_string": format!("{long}!") })),
        ];
        assert!(results.iter().all(Result::is_ok));
        let errors = [
            desk.call("patch", json!({ "path": "a", "old_string": format!("{long}?"), "new_string": "" })),
            desk.call("patch", json!({ "patch": format!("*** Update File: a\n@@ {long}?\n+x") })),
            desk.call("read_file", json!({ "path": long })),
            desk.call("search_files", json!({ "pattern": format!("{long}(") })),
            desk.call("search_files", json!({ "pattern": long, "target": "files" })),
            desk.call("todo", json!({ "todos": [{ "id": long, "content": long }] })),
            desk.call("clarify", json!({ "question": long })),
        ];
        assert!(errors.iter().all(Result::is_err));
        assert!(!format!("{results:?}{errors:?}").contains('\u{fffd}'));
    }
}
