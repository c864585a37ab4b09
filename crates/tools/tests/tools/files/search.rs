use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::desk::{Desk, string};

fn project() -> Desk {
    let desk = Desk::new();
    desk.put(".gitignore", "build/\n");
    desk.put(".git/config", "todo\n");
    desk.put("build/out.rs", "todo\n");
    desk.put(".ci/run", b"\xff\xfet\0o\0d\0o\0\n\0");
    desk.put("src/a.rs", "\u{feff}todo\r\ntwo\r\nlast todo\r\nfour\r\n");
    desk.put("src/blob", "todo\0");
    desk
}

#[test]
fn each_mode_honours_ignore_rules_and_reports_binaries() {
    let desk = project();
    let hint = "Skipped as binary: src/blob.";
    let matches = json!([
        { "path": ".ci/run", "line": 1, "content": "todo" },
        { "path": "src/a.rs", "line": 1, "content": "todo" },
        { "path": "src/a.rs", "line": 3, "content": "last todo" },
    ]);
    for (mode, expected) in [
        ("content", json!({ "total_count": 3, "matches": matches, "hint": hint })),
        ("files_only", json!({ "total_count": 2, "files": [".ci/run", "src/a.rs"], "hint": hint })),
        ("count", json!({ "total_count": 3, "counts": { ".ci/run": 1, "src/a.rs": 2 }, "hint": hint })),
    ] {
        assert_eq!(desk.ok("search_files", json!({ "pattern": "todo$", "output_mode": mode })), expected);
    }
    for (more, count) in [
        (json!({ "path": "build" }), 1),
        (json!({ "path": "src/a.rs" }), 2),
        (json!({ "file_glob": "*.{rs,py}" }), 2),
        (json!({ "file_glob": "!*.rs" }), 1),
        (json!({ "path": "src", "file_glob": "src/*.rs" }), 2),
    ] {
        let mut arguments = more;
        arguments["pattern"] = "todo".into();
        assert_eq!(desk.ok("search_files", arguments.clone())["total_count"], count, "{arguments}");
    }
}

#[test]
fn context_is_whole_on_every_page() {
    let arguments = json!({ "pattern": "todo", "path": "src/a.rs", "context": 2, "offset": 1 });
    let expected = json!([
        { "path": "src/a.rs", "line": 3, "content": "last todo", "before": ["todo", "two"], "after": ["four"] },
    ]);
    assert_eq!(project().ok("search_files", arguments)["matches"], expected);
}

#[test]
fn files_are_listed_newest_first() {
    let desk = Desk::new();
    for (name, seconds) in [("a.pdf", 1), ("docs/b.PDF", 3), ("c.pdf", 2), ("d.txt", 4)] {
        desk.put(name, "");
        let file = std::fs::File::open(desk.path(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }
    let list = |pattern, offset| {
        desk.ok(
            "search_files",
            json!({ "pattern": pattern, "target": "files", "limit": 2, "offset": offset }),
        )
    };
    let first = json!({
        "total_count": 3, "files": ["docs/b.PDF", "c.pdf"], "truncated": true, "hint": "Continue with offset=2.",
    });
    assert_eq!(list("*.pdf", 0), first);
    assert_eq!(list("*.pdf", 2)["files"], json!(["a.pdf"]));
    assert_eq!(list("./*.pdf", 0)["files"], json!(["c.pdf", "a.pdf"]));
    assert_eq!(list("txt", 0)["files"], json!(["d.txt"]));
}

#[test]
fn pages_join_up_under_a_small_limit() {
    let mut desk = Desk::new();
    desk.cx.output_limit = 3000;
    for file in 0..5 {
        desk.put(&format!("f{file}"), format!("hit {}\n", "\"語".repeat(100)).repeat(12));
    }
    let mut seen: Vec<(Value, Value)> = Vec::new();
    for context in [0, 20] {
        seen.clear();
        while seen.len() < 60 {
            let page = desk
                .ok("search_files", json!({ "pattern": "hit", "offset": seen.len(), "context": context }));
            seen.extend(
                page["matches"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|hit| (hit["path"].clone(), hit["line"].clone())),
            );
            assert_eq!(
                page["hint"].to_string().contains(&format!("offset={}.", seen.len())),
                seen.len() < 60
            );
        }
        let all = (0..5).flat_map(|file| (1..=12).map(move |line| (json!(format!("f{file}")), json!(line))));
        assert_eq!(seen, all.collect::<Vec<_>>());
    }
}

#[test]
fn a_long_line_is_cut_around_the_match_and_can_be_read_from_there() {
    let desk = Desk::new();
    desk.put("a", format!("{0}needle{0}", "語".repeat(100_000)));
    let found = &desk.ok("search_files", json!({ "pattern": "needle" }))["matches"][0];
    let shown = string(&found["content"]).strip_prefix('…').unwrap().strip_suffix('…').unwrap();
    assert!(shown.contains("needle") && shown.len() <= 400);
    let page = desk.ok("read_file", json!({ "path": "a", "column": found["column"] }));
    assert!(string(&page["content"]).starts_with(&format!("1|{shown}")));
}

#[test]
fn a_bad_search_is_explained() {
    let desk = project();
    desk.refuses("search_files", json!({ "pattern": "call(" }), "unclosed group");
    desk.refuses("search_files", json!({ "pattern": "*.rs" }), r#"target="files""#);
    desk.refuses("search_files", json!({ "pattern": "a\\nb" }), "cannot span lines");
    desk.refuses("search_files", json!({ "pattern": "a", "file_glob": "[" }), "`file_glob` is not a glob");
    desk.refuses("search_files", json!({ "pattern": "a", "path": "srcs" }), "similar names: src");
}
