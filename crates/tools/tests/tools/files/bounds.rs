//! File tools within a call's bounds, and previews.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use talaria_protocol::{Access, Action, Paths};

use crate::desk::Desk;

/// A writable workspace with a hidden folder and a read-only file in it.
fn fenced() -> Desk {
    let mut desk = Desk::new();
    desk.put("keys/id_key", "marker of the key\n");
    desk.put("rules", "marker of the rules\n");
    desk.cx.bounds.paths = Paths::default();
    for (name, access) in [("keys", Access::Hidden), ("rules", Access::Read), ("later/rules", Access::Read)] {
        let (root, path) = (desk.cx.workspace.clone(), desk.path(name));
        desk.cx.bounds.paths.raise(&root, Access::Write);
        desk.cx.bounds.paths.lower(&path, access);
    }
    desk
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime").block_on(future)
}

fn preview(desk: &Desk, tool: &str, arguments: Value) -> Result<Option<String>, String> {
    let action: Box<dyn Action> = desk.prepare(tool, arguments).expect("a valid call");
    wait(action.preview(&desk.cx)).map_err(|error| error.message)
}

#[test]
fn what_is_hidden_is_never_shown() {
    let desk = fenced();
    symlink("keys/id_key", desk.path("link")).unwrap();
    for path in ["keys/id_key", "link", "keys/id_kex", "/proc/self/environ"] {
        desk.refuses("read_file", json!({ "path": path }), "hidden");
        desk.refuses("patch", json!({ "path": path, "old_string": "marker", "new_string": "" }), "hidden");
    }
    desk.refuses("search_files", json!({ "pattern": "marker", "path": "keys" }), "hidden");
    let found = desk.ok("search_files", json!({ "pattern": "marker" }));
    assert!(found["total_count"] == 1 && !found.to_string().contains("key"), "{found}");
    assert!(
        !desk.ok("search_files", json!({ "pattern": "*", "target": "files" })).to_string().contains("key")
    );
    assert!(!desk.call("read_file", json!({ "path": "keyz" })).unwrap_err().message.contains("keys"));
}

#[test]
fn only_writable_paths_change() {
    let desk = fenced();
    let outside = tempfile::tempdir().unwrap();
    symlink(outside.path(), desk.path("out")).unwrap();
    desk.put("mine", "one\n");
    for path in ["rules", "out/new", "later/rules", "later"] {
        desk.refuses("write_file", json!({ "path": path, "content": "x" }), "may not write");
    }
    for patch in ["*** Delete File: rules", "*** Move File: rules -> moved", "*** Move File: mine -> out/new"]
    {
        desk.refuses("patch", json!({ "patch": patch }), "may not write");
    }
    desk.ok("write_file", json!({ "path": "later/other", "content": "x" }));
    assert_eq!(desk.text("rules"), "marker of the rules\n");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_call_runs_with_what_it_was_granted_after_it_was_prepared() {
    let mut desk = fenced();
    let action = desk.prepare("write_file", json!({ "path": "rules", "content": "new" })).unwrap();
    let rules = desk.path("rules");
    desk.cx.bounds.paths.raise(&rules, Access::Write);
    wait(action.run(&desk.cx)).unwrap();
    assert_eq!(desk.text("rules"), "new");
}

#[test]
fn a_symlink_swapped_in_after_the_path_was_resolved_is_not_followed() {
    for (tool, arguments) in [
        ("read_file", json!({ "path": "a/b/id_key" })),
        ("write_file", json!({ "path": "a/b/id_key", "content": "x" })),
        ("write_file", json!({ "path": "a/b/new/file", "content": "x" })),
        ("patch", json!({ "patch": "*** Delete File: a/b/id_key" })),
        ("search_files", json!({ "pattern": "marker", "path": "a/b" })),
    ] {
        let desk = fenced();
        desk.put("a/b/id_key", "mine\n");
        desk.put("keys/b/id_key", "marker\n");
        let action = desk.prepare(tool, arguments).unwrap();
        fs::remove_dir_all(desk.path("a")).unwrap();
        symlink("keys", desk.path("a")).unwrap();
        assert!(wait(action.run(&desk.cx)).is_err(), "{tool}");
        assert!(desk.text("keys/b/id_key") == "marker\n" && !desk.path("keys/b/new").exists());
    }
}

#[test]
fn a_preview_is_the_diff_and_changes_nothing() {
    let mut desk = fenced();
    desk.put("a", "one\n");
    let calls = [
        ("write_file", json!({ "path": "new/b", "content": "two\n" })),
        ("patch", json!({ "path": "a", "old_string": "one", "new_string": "two" })),
        ("patch", json!({ "patch": "*** Update File: a\n*** Move to: c\n@@\n-two\n+three" })),
    ];
    for (tool, arguments) in calls {
        let (writable, root) = (desk.cx.bounds.paths.clone(), desk.cx.workspace.clone());
        desk.cx.bounds.paths.lower(&root, Access::Read);
        let before = (desk.text("a"), fs::read_dir(&root).unwrap().count());
        let diff = preview(&desk, tool, arguments.clone()).unwrap();
        assert_eq!((desk.text("a"), fs::read_dir(&root).unwrap().count()), before);
        desk.cx.bounds.paths = writable;
        assert!(diff.is_some() && diff == desk.call(tool, arguments).unwrap().diff);
    }
    assert_eq!(preview(&desk, "read_file", json!({ "path": "c" })), Ok(None));
    let hidden = preview(&desk, "write_file", json!({ "path": "keys/id_key", "content": "" }));
    assert!(hidden.unwrap_err().contains("hidden"));
}
