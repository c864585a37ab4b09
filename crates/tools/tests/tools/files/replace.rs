use serde_json::json;

use crate::desk::Desk;

#[track_caller]
fn check(file: impl AsRef<[u8]>, old: &str, new: &str, expected: impl AsRef<[u8]>) {
    let desk = Desk::new();
    desk.put("a", file);
    desk.ok("patch", json!({ "path": "a", "old_string": old, "new_string": new }));
    assert_eq!(desk.bytes("a").escape_ascii().to_string(), expected.as_ref().escape_ascii().to_string());
}

#[track_caller]
fn refused(file: impl AsRef<[u8]>, old: &str, new: &str, words: &str) {
    let desk = Desk::new();
    desk.put("a", &file);
    desk.refuses(
        "patch",
        json!({ "mode": "replace", "path": "a", "old_string": old, "new_string": new }),
        words,
    );
    assert_eq!(desk.bytes("a"), file.as_ref());
}

#[test]
fn k34_line_ends_bom_and_tabs_survive() {
    check(
        b"\xef\xbb\xbfall:\r\n\techo a\r\n",
        "all:\n\techo a",
        "all:\n\techo b",
        b"\xef\xbb\xbfall:\r\n\techo b\r\n",
    );
    check("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nC\n", "a\r\nnew\nb\nC\r\nd\n");
    check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc");
    check(b"\xfe\xff\0a\0\r\0\n", "a", "語", b"\xfe\xff\x8a\x9e\0\r\0\n");
}

#[test]
fn k35_other_encodings_survive() {
    check(b"size=1\n# gr\xfcn\n", "size=1", "size=2", b"size=2\n# gr\xfcn\n");
    refused(b"size=1\n# gr\xfcn\n", "size=1", "größe=1", "not UTF-8");
}

#[test]
fn small_slips_are_forgiven_and_kept_lines_stay_as_they_were() {
    check("a  \nb\t\nc\n", "a\nb\n", "a\nB\n", "a  \nB\nc\n");
    check("a \nb", "a\nb\n", "a\nB\n", "a \nB");
    check("x \ny\nz\n", "x\ny\n", "", "z\n");
    check("He said “it’s one”, twice.\n", "\"it's one\"", "\"it's two\"", "He said “it’s two”, twice.\n");
    check(
        "    if a:\n        b\n",
        "if a:\n    b",
        "if a:\n    if c:\n        b",
        "    if a:\n        if c:\n            b\n",
    );
    check("\tif a {\n\t\tb\n", "    if a {\n        b", "    if a {\n            c", "\tif a {\n\t\t\tc\n");
    check("a\n  b\n", "    a\n      b", "    a\n        c", "a\n    c\n");
}

#[test]
fn an_exact_match_wins() {
    check("it’s\nit's\n", "it's", "its", "it’s\nits\n");
}

#[test]
fn doubt_is_an_error_that_says_where() {
    refused("x\ny\nx\n", "x", "z", "2 places (lines 1, 3)");
    refused("aaa", "aa", "b", "2 places");
    refused("x \ny\nx  \ny\n", "x\ny", "z", "2 places (lines 1, 3)");
    refused("if a:\n    b\nc\n", "if a:\n  b\n  c", "d", "indented in another way");
    refused("top\nlet total = 10;\n", "let totals = 11;", "z", "2|let total = 10;");
    refused("top\nfirst\nsecond\n", "first\nother", "z", "2|first\n3|second");
    refused("one\n", "1|one", "two", "Leave out the NUMBER|");
    refused("a", "", "b", "write_file");
    refused("a", "a", "a", "the same");
    refused("a\0", "a", "b", "binary");
}

#[test]
fn replace_all_reports_its_count_and_diff() {
    let desk = Desk::new();
    desk.put("a", "x\ny\nx\n");
    let arguments = json!({ "path": "a", "old_string": "x", "new_string": "z", "replace_all": true });
    let output = desk.call("patch", arguments).unwrap();
    let diff = "--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n-x\n+z\n y\n-x\n+z\n";
    let expected = json!({
        "success": true, "diff": diff, "files_modified": ["a"], "lint": { "status": "skipped" }, "replacements": 2,
    });
    assert_eq!((output.content, output.diff.as_deref()), (expected, Some(diff)));
}

#[test]
fn with_any_mix_of_line_ends_only_the_changed_word_changes() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let lines: Vec<_> =
            (0..8).map(|n| format!("w{n}{}", random.choice(["\n", "\r\n", " \r\n"]).unwrap())).collect();
        let (first, last) = (random.usize(0..4), random.usize(4..8));
        let word = format!("w{}", random.usize(first..=last));
        let old = lines[first..=last].concat().replace('\r', "");
        check(lines.concat(), &old, &old.replace(&word, "new"), lines.concat().replace(&word, "new"));
    }
}

#[test]
fn any_replacement_succeeds_or_leaves_the_file_alone() {
    let (mut random, desk) = (fastrand::Rng::with_seed(4), Desk::new());
    let mut text = |most| -> String {
        let pieces = ["a", "b", " ", "\t", "\n", "\r\n", "\r", "'", "’", "\u{a0}"];
        (0..random.usize(0..most)).map(|_| random.choice(pieces).unwrap()).collect()
    };
    for round in 0..1500 {
        let file = text(20);
        desk.put("a", &file);
        let arguments = json!({ "path": "a", "old_string": text(5), "new_string": text(5), "replace_all": round % 2 == 0 });
        assert!(desk.call("patch", arguments).is_ok() | (desk.text("a") == file));
    }
}
