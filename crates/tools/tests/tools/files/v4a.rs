use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use talaria_protocol::Effect;

use crate::desk::Desk;

#[track_caller]
fn check(file: &str, hunks: &str, expected: &str) {
    let desk = Desk::new();
    desk.put("a", file);
    desk.ok(
        "patch",
        json!({ "patch": format!("*** Begin Patch\n*** Update File: a\n{hunks}\n*** End Patch") }),
    );
    assert_eq!(desk.text("a"), expected, "{hunks}");
}

#[test]
fn one_patch_adds_updates_moves_and_deletes() {
    let desk = Desk::new();
    desk.put("old.sh", "one\n");
    fs::set_permissions(desk.path("old.sh"), Permissions::from_mode(0o755)).unwrap();
    desk.put("blob", "\0");
    desk.put("redo", "old\n");
    desk.put("kept", "kept\n");
    symlink("kept", desk.path("link")).unwrap();
    let patch = "*** Begin Patch\n*** Add File: new/a\n+x\n+\n*** Update File: new/a\n-x\n+y\n\
        *** Update File: old.sh\n*** Move to: bin/new.sh\n@@\n-one\n+two\n*** Move File: blob -> blob2\n\
        *** Delete File: link\n*** Delete File: redo\n*** Add File: redo\n+new\n*** End Patch\n";
    let arguments = json!({ "mode": "patch", "patch": patch });
    let touched = ["bin/new.sh", "blob", "blob2", "link", "new/a", "old.sh", "redo"];
    let effects = desk.prepare("patch", arguments.clone()).unwrap().effects();
    assert_eq!(effects, touched.map(|name| Effect::Write { path: desk.path(name) }));

    desk.ok("patch", arguments);

    let texts = ["new/a", "bin/new.sh", "blob2", "redo", "kept"].map(|name| desk.text(name));
    assert_eq!(texts, ["y\n\n", "two\n", "\0", "new\n", "kept\n"]);
    assert!(["old.sh", "blob", "link"].iter().all(|name| !desk.path(name).exists()));
    assert_eq!(fs::metadata(desk.path("bin/new.sh")).unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_moves_to_another_file_system() {
    let (desk, other) = (Desk::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    desk.put("a", "one\n");
    let to = other.path().join("b");
    desk.ok("patch", json!({ "patch": format!("*** Move File: a -> {}", to.display()) }));
    assert_eq!(fs::read_to_string(to).unwrap(), "one\n");
    assert!(!desk.path("a").exists());
}

#[test]
fn a_fault_in_any_file_changes_none() {
    let desk = Desk::new();
    desk.put("a", "one\n");
    desk.put("b", "x\nmiddle\nx\n");
    desk.put("locked", "");
    fs::set_permissions(desk.path("locked"), Permissions::from_mode(0o444)).unwrap();
    for (rest, words) in [
        ("*** Update File: b\n-x\n+y", "hunk 1 matches 2 places (lines 1, 3)"),
        ("*** Update File: b\n middle\n-z\n+y", "2|middle\n3|x"),
        ("*** Update File: b\n-middle\n+y\n@@\n-middle\n+z", "two hunks change line 2"),
        ("*** Update File: b\n@@ nowhere\n+y", "`nowhere`, which is not in the file"),
        ("*** Update File: b\n x", "has no `-` or `+` line"),
        ("*** Update File: c\n-x", "does not exist"),
        ("*** Add File: b\n+x", "already exists"),
        ("*** Add File: c\n+x\ny", "must start with `+`"),
        ("*** Add File: c\n+x\n*** Add File: c/d\n+x", "as a file and as a folder"),
        ("*** Move File: a -> b", "already exists"),
        ("*** Delete File: b\n*** Update File: b\n-x", "removed earlier"),
        ("*** Delete File: locked", "read-only"),
        ("*** Copy File: b", "is not one of"),
    ] {
        desk.refuses("patch", json!({ "patch": format!("*** Update File: a\n-one\n+two\n{rest}") }), words);
        assert_eq!([desk.text("a"), desk.text("b")], ["one\n", "x\nmiddle\nx\n"]);
    }
}

#[test]
fn hunks_land_where_they_point() {
    let file = "fn a\n  x\nfn b\n  x\n";
    check(file, "@@ fn b\n-  x\n+  y", "fn a\n  x\nfn b\n  y\n");
    check(file, "@@ fn b @@\n fn b\n-  x\n+  y", "fn a\n  x\nfn b\n  y\n");
    check(file, "@@\n-  x\n+  y\n*** End of File", "fn a\n  x\nfn b\n  y\n");
    check(file, "@@ -4,1 +4,1 @@\n-  x\n+  y", "fn a\n  x\nfn b\n  y\n");
    check(file, "@@\n-  x\n+  1\n@@\n-  x\n+  2", "fn a\n  1\nfn b\n  2\n");
    check(file, "@@\n-fn b\n+B\n@@\n-fn a\n+A", "A\n  x\nB\n  x\n");
    check(file, "@@ fn a\n+  w", "fn a\n  w\n  x\nfn b\n  x\n");
    check("A\n f\n  x\nB\n f\n  x\n", "@@ B\n@@ f\n-  x\n+  y", "A\n f\n  x\nB\n f\n  y\n");
    check("a\nb\nc\n", "-a\n+A\n b\n@@\n b\n-c\n+C", "A\nb\nC\n");
    check("a", "+b", "a\nb");
    check("a\nb", " a\n b\n+c", "a\nb\nc");
    check("", "+a", "a\n");
    check("\u{feff}a\r\nb\nc\r\n", "-a\n+A\n b\n-c\n+C", "\u{feff}A\r\nb\nC\r\n");
}

#[test]
fn the_usual_slips_are_forgiven() {
    check("a\n\nb\n", "@@\na\n\n-b\n+c\n\n", "a\n\nc\n");
    check("if a:\n    b\n", "if a:\n    b\n+    c", "if a:\n    b\n    c\n");
    check("\tb\n", "-    b\n+    c", "\tc\n");
    for patch in [
        "*** Begin Patch\r\n*** Update File: a\r\n@@\r\n-x\r\n+y\r\n*** End Patch\r\n",
        "```diff\n*** Update File: a\n-x\n+y\n```\n",
        "apply_patch <<'EOF'\n*** Begin Patch ***\n***update file: `a`\n-x\n+y\n*** End Patch ***\nEOF",
        "*** Update File: a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+y\n\\ No newline at end of file",
        "@@\n-x\n+y",
    ] {
        let desk = Desk::new();
        desk.put("a", "x\n");
        desk.ok("patch", json!({ "path": "a", "patch": patch }));
        assert_eq!(desk.text("a"), "y\n", "{patch}");
    }
}

#[test]
fn a_patch_made_from_two_texts_turns_one_into_the_other() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let (mut old, mut new, mut hunks) = (String::new(), String::new(), String::new());
        let end = random.choice(["\n", "\r\n"]).unwrap();
        for number in 0..30 {
            let line = format!("{}line {number}", " ".repeat(random.usize(0..3)));
            let sign = if number == 0 { '-' } else { random.choice([' ', ' ', '-', '+']).unwrap() };
            if sign == ' ' && random.bool() {
                hunks += "@@\n";
            }
            hunks += &format!("{sign}{line}\n");
            old += &if sign == '+' { String::new() } else { format!("{line}{end}") };
            new += &if sign == '-' { String::new() } else { format!("{line}{end}") };
        }
        check(&old, &hunks, &new);
    }
}

#[test]
fn any_patch_applies_or_leaves_the_file_alone() {
    let (mut random, desk) = (fastrand::Rng::with_seed(6), Desk::new());
    let rows = [
        "@@",
        "@@ x",
        "@@ -0,0 +1 @@",
        "-x",
        "+y",
        "+",
        "-",
        " x",
        " 語",
        "語",
        "",
        "-  x",
        "***",
        "*** End of File",
        "*** Update File: a",
        "*** Delete File: a",
        "*** Add File: a",
        "*** End Patch",
    ];
    for _ in 0..800 {
        let file = random.choice(["", "x", "x\n語", "\n\nx\r\n語\n", " x\n"]).unwrap();
        desk.put("a", file);
        let body: Vec<_> = (0..random.usize(1..7)).map(|_| random.choice(rows).unwrap()).collect();
        let result =
            desk.call("patch", json!({ "patch": format!("*** Update File: a\n{}", body.join("\n")) }));
        assert!(result.is_ok() || desk.text("a") == file, "{body:?}");
    }
}
