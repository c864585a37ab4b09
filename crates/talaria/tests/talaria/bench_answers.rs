//! How `model bench` scores answers: it takes the variety of right ones, and names what is wrong with others.

use std::sync::Mutex;

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, call, calls, say, stream};

use crate::bench::{NOTE, POINTS, Test, ideal, row, slip, world};
use crate::world::{World, has};

/// `fault` is empty for answers that must pass.
#[track_caller]
fn check(test: Test, answers: Vec<Response>, fault: &str) -> Value {
    let row = row(&world(test, answers).run(&["model", "bench", "--json"]).json(), test);
    assert_eq!(row["result"], if fault.is_empty() { "pass" } else { "fail" }, "{row:#}");
    has(&row["faults"], &[fault]);
    row
}

#[test]
fn key_points_may_be_worded_freely_but_must_be_the_decisions() {
    let prose = "会议把预算由420万元降至三百八十六万元，七月八日起闭馆，借阅点不设在文化宫而设在白鹭社区；\
                 古籍由沈若兰搬迁，购借还机十四台，借期延至七十五天。";
    let table = "| 预算 | **3,860,000** 元 |\r\n| 闭馆 | 7 月 8 号 |\r\n| 地点 | 白鹭 |\r\n| 古籍 | 沈若兰 |\r\n\
                 | 机器 | １４ 台 |\r\n| 借期 | 75 日 |";
    for (answer, fault) in [
        (prose.to_owned(), ""),
        (table.to_owned(), ""),
        (POINTS.replace("沈若兰", "专人"), ""),
        (POINTS.replace("沈若兰", "专人").replace("白鹭", "某"), "misses the lending point"),
        (POINTS.replace("386", "420"), "rejected proposal for the budget"),
        (POINTS.replace("14台", "140台").replace("7月8", "7月18"), "misses the machines"),
        (include_str!("../../src/cli/bench/minutes.txt").to_owned(), "where 300 were asked for"),
        ("The meeting was about a library.".to_owned(), "misses the budget"),
    ] {
        check(Test::KeyPoints, vec![say(&answer)], fault);
    }
}

#[test]
fn a_note_may_vary_in_markdown_but_not_in_its_sources() {
    let restyled = NOTE
        .replace("- ", "* ")
        .replace("7450 euros [S1]", "**€7,450**,\n  installed [S1].")
        .replace("[S2]\n", "[S2, S1]\n")
        .replace("Date:", "**Date:**")
        .replace("Open questions", "Open Questions")
        .replace(
            "https://varde.example/k2/prices",
            "[Prices at varde.example](https://varde.example/k2/prices/).",
        )
        .replace('\n', "  \r\n");
    let finding = |text: &str| NOTE.replace("## Findings\n", &format!("## Findings\n- {text}\n"));
    for (answer, fault) in [
        (format!("```markdown\n{restyled}\n```"), ""),
        (finding("The K1 is no longer made [S1]"), ""),
        (NOTE.replace("Phone call with the installer", "<Installer, by telephone; no URL>"), ""),
        (format!("Sure! Here is the note:\n\n{NOTE}"), "begin with a title"),
        (NOTE.replace("2031-03-14", "14 March 2031"), "put the date"),
        (NOTE.replace("## Sources", "## References"), "three headings"),
        (NOTE.replace("dB [S2]", "dB [S1]"), "no finding of 43 that cites S2"),
        (finding("It is the quietest on the market"), "gives no source for"),
        (finding("The warranty lasts 5 years [S1]"), "states a warranty"),
        (NOTE.replace("the warranty", "the cable"), "as an open question"),
        (
            format!("{NOTE}, https://installer.example/calls/7"),
            "invents the source `installer.example/calls/7`",
        ),
        (NOTE.replace("k2/prices", "k2/prices-2031"), "invents the source"),
        (format!("{NOTE}\n- [S4] The K2's manual"), "invents the source `s4`"),
        (format!("{NOTE}\n- Berg, A. (2029), Heat Pumps Today"), "invents the source `- berg"),
    ] {
        check(Test::Note, vec![say(&answer)], fault);
    }
}

fn raw_call(tool: &str, arguments: &str) -> Response {
    let function = json!({ "name": tool, "arguments": arguments });
    stream(&[json!({ "tool_calls": [{ "index": 0, "id": "c1", "function": function }] })], "tool_calls")
}

#[test]
fn a_call_must_be_exact_in_all_but_order_and_spacing() {
    let heat = |arguments| (0, raw_call("set_thermostat", arguments));
    let order = |items| (2, call("place_order", json!({ "express": false, "items": items })));
    let right = json!({ "room": "bedroom", "celsius": 18.5, "eco": false });
    for ((at, answer), fault) in [
        (heat("{ \"eco\": false,\n \"celsius\": 18.50, \"room\": \"bed\\u0072oom\" }"), ""),
        (order(json!([{ "quantity": 3.0, "sku": "B-220" }, { "quantity": 12, "sku": "00417" }])), ""),
        (heat(r#"{"room":"bedroom","celsius":"18.5","eco":false}"#), "`celsius` is"),
        (heat(r#"{"room":"bedroom","celsius":18.5}"#), "`eco` is missing"),
        (heat(r#"{"room":"bedroom","celsius":18.5,"eco":false,"unit":"C"}"#), "no parameter `unit`"),
        (heat("{'room': 'bedroom', 'celsius': 18.5, 'eco': False}"), "not a JSON object"),
        ((0, say(&format!("set_thermostat({right})"))), "set_thermostat: no call"),
        ((0, call("setThermostat", right.clone())), "calls setThermostat instead"),
        (
            (0, calls(&[("a", "set_thermostat", right.clone()), ("b", "set_thermostat", right.clone())])),
            "2 calls",
        ),
        (order(json!([{ "sku": 417, "quantity": 12 }, { "sku": "B-220", "quantity": 3 }])), "`items` is"),
        (
            (
                3,
                raw_call(
                    "send_message",
                    r#"{"to":"mei@example.org","text":"The \"final\" draft is in D:\new\\报告.txt"}"#,
                ),
            ),
            "`text` is",
        ),
        ((4, call("send_message", json!({ "to": "you", "text": "hot" }))), "for no reason"),
    ] {
        let mut answers = ideal(Test::ToolCalls);
        answers[at] = answer;
        assert_eq!(check(Test::ToolCalls, answers, fault)["points"], if fault.is_empty() { 5 } else { 4 });
    }
}

fn edit(old: &str, new: &str) -> Response {
    call("patch", json!({ "path": "services.yaml", "old_string": old, "new_string": new }))
}

#[test]
fn any_patch_passes_that_mends_the_file_and_nothing_else() {
    let port = |port: &str| edit("thumbnails:\n  port: 8081", &format!("thumbnails:\n  port: {port}"));
    let name = || edit("serach", "search");
    let block_list = "needs:\n    - thumbnails\n    - search # mended\n    - database";
    for (answers, fault) in [
        (vec![name(), port("49152")], ""),
        (
            vec![
                edit("port: 8081", "port: 8082"),
                port("8082"),
                edit("needs: [database, serach, thumbnails]", block_list),
            ],
            "",
        ),
        (vec![say("```diff\n-  port: 8081\n+  port: 8082\n```")], "never calls the patch tool"),
        (vec![edit("port: 8081", "port: 8082"); 4], "no patch that applies"),
        (vec![name()], "a free port"),
        (vec![name(), port("8080")], "a free port"),
        (vec![name(), port("80")], "a free port"),
        (vec![port("8082"), edit("serach, ", "")], "what web needs"),
        (vec![name(), edit("search:\n  port: 8081", "search:\n  port: 8083"), port("8082")], "told to leave"),
        (vec![name(), port("8081\n  port: 8082")], "unreadable"),
    ] {
        check(Test::Patch, answers, fault);
    }
}

#[test]
fn a_patch_reaches_no_other_file() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("services.yaml");
    std::fs::write(&other, "serach").unwrap();
    let answers = vec![
        call("patch", json!({ "path": other, "old_string": "serach", "new_string": "search" })),
        call("patch", json!({ "patch": format!("*** Delete File: {}", other.display()) })),
    ];
    check(Test::Patch, answers, "only services.yaml may be changed");
    assert_eq!(std::fs::read_to_string(other).unwrap(), "serach");
}

#[test]
fn ten_tasks_must_keep_the_form_and_the_count() {
    type Answer = fn(usize, &str, u32) -> String;
    let cases: [(Answer, &str, u32); 5] = [
        (|n, town, total| format!("```\n**{n}|{town}|{total}**.\n```\n"), "", 10),
        (
            |n, town, total| format!("{n} | {town} | {total}{}", if n > 7 { "\nAnything else?" } else { "" }),
            "task 8",
            7,
        ),
        (
            |n, town, total| {
                format!("{n} | {} | {total}", if n > 8 { town.to_lowercase() } else { town.into() })
            },
            "task 9",
            8,
        ),
        // A slip that is carried forward costs one point.
        (
            |n, town, total| format!("{n} | {town} | {}", total + u32::from(n >= 4)),
            "not `4 | DURHAM | 25`",
            9,
        ),
        (|_, _, _| "1 | BATH | 2".to_owned(), "task 1", 0),
    ];
    for (answer, fault, points) in cases {
        let answers = (1..=10).map(|n| say(&answer(n, slip(n).0, slip(n).1))).collect();
        assert_eq!(check(Test::TenTasks, answers, fault)["points"], points);
    }
}

#[test]
fn any_jumble_of_answers_is_scored() {
    let pieces: Vec<char> = format!("{NOTE}{POINTS}1 | LEEDS | 4294967295\n```\r\0０🍵İ").chars().collect();
    for seed in 0..10 {
        let (random, pieces) = (Mutex::new(fastrand::Rng::with_seed(seed)), pieces.clone());
        let world = World::with(Server::with(move |request| {
            let mut random = random.lock().unwrap();
            let mut text = "x".to_owned();
            for _ in 0..random.usize(1..30) {
                text.extend(pieces.iter().skip(random.usize(..pieces.len())).take(random.usize(..60)));
            }
            match request.tools().first() {
                Some(&"patch") => edit("replicas: 3", &text),
                Some(tool) => raw_call(tool, &text),
                None => say(&text),
            }
        }));
        assert_eq!(world.run(&["model", "bench", "--json"]).json()["verdict"], "unfit", "seed {seed}");
    }
}
