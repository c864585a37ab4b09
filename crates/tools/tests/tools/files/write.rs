use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use serde_json::json;

use crate::desk::{Desk, string};

#[test]
fn a_new_file_gets_its_folders_and_the_usual_mode() {
    let desk = Desk::new();
    let output = desk.call("write_file", json!({ "path": "x/y/a.json", "content": "{}\r\n" })).unwrap();
    let expected = json!({
        "bytes_written": 4, "dirs_created": true, "lint": { "status": "ok" },
        "resolved_path": desk.path("x/y/a.json"), "files_modified": ["x/y/a.json"],
    });
    assert_eq!(output.content, expected);
    assert_eq!(output.diff.unwrap(), "--- /dev/null\n+++ b/x/y/a.json\n@@ -0,0 +1 @@\n+{}\n");
    assert_eq!(fs::read_dir(desk.path("x/y")).unwrap().count(), 1);
    desk.put("plain", "");
    let mode = |name| fs::metadata(desk.path(name)).unwrap().mode();
    assert_eq!(mode("x/y/a.json"), mode("plain"));

    let broken = desk.ok("write_file", json!({ "path": "x/y/a.json", "content": "{\n," }));
    assert!(string(&broken["lint"]["output"]).contains("line 2"));
}

#[test]
fn overwriting_keeps_the_bom_and_line_ends() {
    let desk = Desk::new();
    let cases: [(&[u8], &str, &[u8]); 6] = [
        (b"\xef\xbb\xbfa\r\n", "b\nc\n", b"\xef\xbb\xbfb\r\nc\r\n"),
        (b"a\n", "b\r\n", b"b\n"),
        (b"a", "b\r\n", b"b\r\n"),
        (b"a\r\nb\nc\r\n", "new\na\nb\nC\n", b"new\r\na\r\nb\nC\r\n"),
        (b"\xff\xfea\0\r\0\n\0", "b\n", b"\xff\xfeb\0\r\0\n\0"),
        (b"\0\r\n", "b\n", b"b\n"),
    ];
    for (old, content, new) in cases {
        desk.put("a", old);
        desk.ok("write_file", json!({ "path": "a", "content": content }));
        assert_eq!(desk.bytes("a"), new, "{old:?}");
    }
}

#[test]
fn a_write_goes_through_a_link_and_swaps_the_file_whole() {
    let desk = Desk::new();
    desk.put("run.sh", "old");
    let path = desk.path("run.sh");
    if fs::metadata(&path).unwrap().uid() == 0 {
        chown(&path, Some(1234), Some(5678)).unwrap();
    }
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    symlink("run.sh", desk.path("link")).unwrap();
    let identity = || fs::metadata(&path).map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let (before, mut reader) = (identity(), fs::File::open(&path).unwrap());

    desk.ok("write_file", json!({ "path": "link", "content": "new" }));

    assert_eq!((desk.text("run.sh").as_str(), identity()), ("new", before));
    assert!(desk.path("link").is_symlink());
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!(seen, "old");
}

#[test]
fn harmful_writes_are_refused() {
    let desk = Desk::new();
    desk.put("locked", "a");
    fs::set_permissions(desk.path("locked"), Permissions::from_mode(0o444)).unwrap();
    desk.put("latin", b"gr\xfcn");
    desk.refuses("write_file", json!({ "path": "locked", "content": "b" }), "read-only");
    desk.refuses("patch", json!({ "path": "locked", "old_string": "a", "new_string": "b" }), "read-only");
    desk.refuses("write_file", json!({ "path": "latin", "content": "gr\u{fffd}n!" }), "not UTF-8");
    desk.refuses("write_file", json!({ "path": "new/", "content": "" }), "names a folder");
    desk.refuses("write_file", json!({ "path": "latin/a", "content": "" }), "Not a directory");
    desk.refuses("write_file", json!({ "path": "a", "content": "a".repeat(10_000_001) }), "10 MB");
    assert_eq!((desk.bytes("locked"), desk.bytes("latin")), (b"a".to_vec(), b"gr\xfcn".to_vec()));
}

#[test]
fn the_diff_of_a_total_rewrite_is_bounded() {
    let desk = Desk::new();
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = || (0..100_000).map(|_| format!("{}\n", random.u8(..))).collect::<String>();
    desk.put("a", text());
    let diff = desk.call("write_file", json!({ "path": "a", "content": text() })).unwrap().diff.unwrap();
    assert!(diff.len() <= 20_000 && diff.ends_with("(diff cut)\n"));
}
