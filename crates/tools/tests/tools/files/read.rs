use serde_json::json;
use talaria_tools::files::Settings;

use crate::desk::{Desk, string};

#[test]
fn text_is_shown_without_its_marks() {
    let desk = Desk::new();
    let cases: [(&[u8], &str, u64); 7] = [
        (b"", "", 0),
        (b"a\n\nb", "1|a\n2|\n3|b", 3),
        (b"\xef\xbb\xbfa\r\nb\r\n", "1|a\n2|b", 2),
        (b"\xff\xfea\0\r\0\n\0\x9e\x8a", "1|a\n2|語", 2),
        (b"\xfe\xff\0a\0\n", "1|a", 1),
        (b"BMW", "1|BMW", 1),
        (b"gr\xfcn\n", "1|gr\u{fffd}n", 1),
    ];
    for (bytes, content, lines) in cases {
        desk.put("a", bytes);
        let page = desk.ok("read_file", json!({ "path": "a" }));
        assert_eq!((&page["content"], &page["total_lines"]), (&json!(content), &json!(lines)));
        assert_eq!(page["file_size"], bytes.len());
        assert_eq!(page["hint"].to_string().contains("Not valid UTF-8"), content.contains('\u{fffd}'));
    }
}

#[test]
fn binaries_and_images_have_no_text() {
    let desk = Desk::new();
    for (bytes, image) in
        [(&b"\x7fELF\0\0"[..], false), (b"%PDF-1.7\n", false), (b"\x89PNG\r\n\x1a\n\0", true)]
    {
        desk.put("a", bytes);
        let page = desk.ok("read_file", json!({ "path": "a" }));
        assert_eq!(
            [&page["content"], &page["is_binary"], &page["is_image"]],
            [&json!(""), &json!(true), &json!(image)]
        );
    }
}

#[test]
fn settings_bound_a_page() {
    let desk = Desk::with(Settings { max_lines: 2, max_line_length: 3, ..Settings::default() });
    desk.put("a", "1\n語語語語\n3\n4\n");
    let page = desk.ok("read_file", json!({ "path": "a", "limit": 100 }));
    assert_eq!(page["content"], "1|1\n2|語語語…[3 more bytes: offset=2 column=10]");
    assert_eq!(page["hint"], "Continue with offset=3.");
    assert_eq!(desk.ok("read_file", json!({ "path": "a", "offset": 3 }))["truncated"], false);
}

#[test]
fn what_cannot_be_read_is_explained() {
    let desk = Desk::new();
    desk.put("notes/Report.md", "a\n");
    assert!(std::process::Command::new("mkfifo").arg(desk.path("pipe")).status().unwrap().success());
    for (arguments, words) in [
        (json!({ "path": "notes/report.txt" }), "similar names: notes/Report.md"),
        (json!({ "path": "note/Report.md" }), "similar names: notes"),
        (json!({ "path": "notes" }), "is a folder"),
        (json!({ "path": "pipe" }), "pipe, socket or device"),
        (json!({ "path": "notes/Report.md", "offset": u64::MAX }), "has 1 lines"),
        (json!({ "path": "notes/Report.md", "column": u64::MAX }), "has only 1 bytes"),
    ] {
        desk.refuses("read_file", arguments, words);
    }
    desk.refuses("write_file", json!({ "path": "pipe", "content": "" }), "pipe");
    desk.refuses("search_files", json!({ "path": "pipe", "pattern": "a" }), "pipe");
    assert_eq!(desk.ok("search_files", json!({ "pattern": "a" }))["total_count"], 1);
}

#[test]
fn following_the_hints_reaches_every_character() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut desk = Desk::new();
    desk.cx.output_limit = 3000;
    for _ in 0..20 {
        let mut line = || -> String {
            let length = random.choice([0, 5, 80, 1999, 2000, 2001, 9000]).unwrap();
            (0..length).map(|_| random.choice(['a', '"', '語', '\x01', '🌧']).unwrap()).collect()
        };
        let lines: Vec<String> = (0..12).map(|_| line()).collect();
        let end = random.choice(["\n", "\r\n"]).unwrap();
        desk.put("a", lines.join(end) + end);

        let (mut seen, mut offset, mut column) = (vec![String::new(); lines.len()], 1, None);
        while offset <= lines.len() {
            let page = desk.ok("read_file", json!({ "path": "a", "offset": offset, "column": column }));
            assert_eq!(page["total_lines"], lines.len());
            for row in string(&page["content"]).split('\n') {
                let row = row.strip_prefix(&format!("{offset}|")).unwrap();
                let (text, mark) = row.split_once('…').unwrap_or((row, ""));
                seen[offset - 1] += text;
                column =
                    mark.split_once("column=").map(|(_, n)| n.trim_end_matches(']').parse::<u64>().unwrap());
                if column.is_some() {
                    break;
                }
                offset += 1;
            }
        }
        assert_eq!(seen, lines);
    }
}
