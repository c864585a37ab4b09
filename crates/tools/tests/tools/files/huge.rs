//! Peak memory belongs to a process, so this test runs in one of its own.
#![cfg(target_os = "linux")]

use std::io::{self, Read, Write};
use std::process::Command;

use serde_json::json;

use crate::desk::{Desk, string};

const ALONE: &str = "TALARIA_TEST_ALONE";

fn peak_kb() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has it");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    peak.and_then(|peak| peak.parse().ok()).expect("a number")
}

#[test]
fn a_line_of_500_mb_costs_little_memory() {
    if std::env::var_os(ALONE).is_none() {
        let name = "files::huge::a_line_of_500_mb_costs_little_memory";
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", name, "--nocapture"]).env(ALONE, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        println!("{said}");
        return assert!(said.contains("1 passed"));
    }
    let desk = Desk::new();
    let mut file = std::fs::File::create(desk.path("big")).unwrap();
    io::copy(&mut io::repeat(b'x').take(500_000_000), &mut file).unwrap();
    file.write_all(b"END\nneedle\n").unwrap();
    let before = peak_kb();

    let first = desk.ok("read_file", json!({ "path": "big" }));
    assert!(string(&first["content"]).ends_with("[499998003 more bytes: offset=1 column=2001]\n2|needle"));
    let last = desk.ok("read_file", json!({ "path": "big", "column": 499_999_999 }));
    assert_eq!(last["content"], "1|xxEND\n2|needle");
    let reading = peak_kb() - before;

    let found = desk.ok("search_files", json!({ "pattern": "needle", "context": 1 }));
    assert_eq!(found["matches"][0]["line"], 2);
    assert_eq!(found["hint"], "Lines searched only to 4 MB: big.");
    let searching = peak_kb() - before;

    desk.refuses("patch", json!({ "path": "big", "old_string": "END", "new_string": "" }), "10 MB");
    let all = peak_kb() - before;
    println!("peak memory grew by {reading} kB for reading, {searching} kB with a search, {all} kB in all");
    assert!(reading < 5000 && all < 35_000);
}
