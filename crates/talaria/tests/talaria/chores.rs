//! Real chores. The scripted model picks the calls, but builds its answer from what the tools really returned.

use std::time::{Duration, SystemTime};

use serde_json::json;
use talaria_testkit::{Server, call, say};

use crate::world::World;

#[test]
fn lists_the_five_newest_pdfs_by_size_in_a_table() {
    let world = World::with(Server::with(|request| match &request.results()[..] {
        [] => call(
            "search_files",
            json!({ "pattern": "*.pdf", "target": "files", "path": "papers", "limit": 5 }),
        ),
        [found] => {
            let names: Vec<String> = found["files"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| format!("'{}'", name.as_str().unwrap()))
                .collect();
            call("terminal", json!({ "command": format!("wc -c {} | sed '$d' | sort -rn", names.join(" ")) }))
        }
        [.., sizes] => {
            let lines =
                sizes["output"].as_str().unwrap().lines().map(|line| line.trim().split_once(' ').unwrap());
            say(&lines.fold("| File | Bytes |\n|---|---|".to_owned(), |table, (size, name)| {
                format!("{table}\n| {name} | {size} |")
            }))
        }
    }));
    let files = [
        ("ancient.pdf", 9000, 90),
        ("old.pdf", 8000, 60),
        ("tax return.pdf", 300, 5),
        ("sub/发票.pdf", 5000, 4),
        ("c.pdf", 40, 3),
        ("d.pdf", 700, 2),
        ("e.pdf", 1200, 1),
        ("notes.txt", 9999, 0),
    ];
    for (name, size, days_old) in files {
        let name = format!("papers/{name}");
        world.write(&name, vec![b'%'; size]);
        let file = std::fs::File::open(world.workspace.join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days_old * 86_400)).unwrap();
    }
    assert_eq!(
        world
            .run(&[
                "chat",
                "-q",
                "List the five newest PDFs in papers by size, as a table",
                "--output",
                "markdown"
            ])
            .ok(),
        "| File | Bytes |\n|---|---|\n| papers/sub/发票.pdf | 5000 |\n| papers/e.pdf | 1200 |\n| papers/d.pdf | 700 |\n\
         | papers/tax return.pdf | 300 |\n| papers/c.pdf | 40 |\n"
    );
}

#[test]
fn collects_a_days_distinct_error_lines_into_a_report() {
    let world = World::with(Server::with(|request| match &request.results()[..] {
        [] => call(
            "search_files",
            json!({ "pattern": "^2026-03-14 .* ERROR ", "path": "logs", "file_glob": "*.log" }),
        ),
        [found] => {
            let lines =
                found["matches"].as_array().unwrap().iter().map(|found| found["content"].as_str().unwrap());
            let distinct: std::collections::BTreeSet<_> =
                lines.map(|line| format!("- {}\n", line.split_once(" ERROR ").unwrap().1)).collect();
            call(
                "write_file",
                json!({ "path": "reports/errors.md", "content": format!("# Errors on 2026-03-14\n{}", String::from_iter(distinct)) }),
            )
        }
        [.., written] => say(&format!("Wrote {} bytes.", written["bytes_written"])),
    }));
    world.write("logs/app.log", "2026-03-13 23:59 ERROR too early\n2026-03-14 08:00 INFO fine\n2026-03-14 08:01 ERROR disk full\n2026-03-14 09:30 ERROR disk full\n");
    world.write("logs/win/service.log", "\u{feff}2026-03-14 10:00 ERROR 连接超时\r\n2026-03-14 11:00 ERROR disk full\r\n2026-03-15 00:00 ERROR too late\r\n");
    world.write("logs/readme.txt", "2026-03-14 12:00 ERROR not a log\n");
    let report = "# Errors on 2026-03-14\n- disk full\n- 连接超时\n";
    assert_eq!(
        world.ask("Collect the distinct ERROR lines of 14 March into a report"),
        format!("Wrote {} bytes.", report.len())
    );
    assert_eq!(world.read("reports/errors.md"), report);
}
