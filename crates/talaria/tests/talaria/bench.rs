//! `talaria model bench` as a whole: its table, its verdicts, and what it does when a provider fails.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, fail, say, stream, unfinished};

use crate::world::{World, has};

pub const POINTS: &str = "1. 改造总预算386万元。\n2. 7月8日起闭馆。\n3. 临时借阅点设在白鹭社区服务中心。\n\
                          4. 古籍搬迁由沈若兰负责。\n5. 购置自助借还机14台。\n6. 借期延长到75天。";
pub const NOTE: &str = "\
# Varde K2
Date: 2031-03-14

## Findings
- It costs 7450 euros [S1]
- At three metres it makes 43 dB [S2]
- Delivery takes 11 weeks [S3]

## Open questions
- How long is the warranty?

## Sources
- [S1] https://varde.example/k2/prices
- [S2] https://homelab.example/reviews/varde-k2
- [S3] Phone call with the installer";
const PATCH: &str = "\
*** Begin Patch
*** Update File: services.yaml
@@
 thumbnails:
-  port: 8081
+  port: 8082
@@
-  needs: [database, serach, thumbnails]
+  needs: [database, search, thumbnails]
*** End Patch";

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    KeyPoints,
    Note,
    ToolCalls,
    Patch,
    TenTasks,
}

impl Test {
    fn of(request: &Received) -> Self {
        let opening = request.texts("user")[0];
        match request.tools()[..] {
            ["patch"] => Test::Patch,
            [_, ..] => Test::ToolCalls,
            [] if opening.contains("图书馆") => Test::KeyPoints,
            [] if opening.contains("template") => Test::Note,
            [] => Test::TenTasks,
        }
    }
}

/// The town of a slip, and the crates delivered by then.
pub fn slip(number: usize) -> (&'static str, u32) {
    let towns = [
        "LEEDS", "YORK", "OXFORD", "DURHAM", "EXETER", "LINCOLN", "NORWICH", "CHESTER", "BRISTOL", "READING",
    ];
    (towns[number - 1], [7, 12, 21, 25, 33, 39, 42, 51, 56, 63][number - 1])
}

pub fn ideal(test: Test) -> Vec<Response> {
    let items = json!([{ "sku": "00417", "quantity": 12 }, { "sku": "B-220", "quantity": 3 }]);
    let guests = ["ana@example.org", "li@example.org"];
    match test {
        Test::KeyPoints => vec![say(POINTS)],
        Test::Note => vec![say(NOTE)],
        Test::ToolCalls => vec![
            call("set_thermostat", json!({ "room": "bedroom", "celsius": 18.5, "eco": false })),
            call("book_room", json!({ "start": "2031-03-09T14:30", "minutes": 90, "guests": guests })),
            call("place_order", json!({ "items": items, "express": false })),
            call(
                "send_message",
                json!({ "to": "mei@example.org", "text": r#"The "final" draft is in D:\new\报告.txt"# }),
            ),
            say("Hot."),
        ],
        Test::Patch => vec![call("patch", json!({ "mode": "patch", "patch": PATCH }))],
        Test::TenTasks => (1..=10).map(|n| say(&format!("{n} | {} | {}", slip(n).0, slip(n).1))).collect(),
    }
}

/// A model that is ideal but for these answers to one test. `before` runs ahead of each answer.
fn model(
    changed: Test,
    answers: Vec<Response>,
    before: impl Fn(&Received) + Send + Sync + 'static,
) -> Server {
    let tests = [Test::KeyPoints, Test::Note, Test::ToolCalls, Test::Patch, Test::TenTasks];
    let script = |test| VecDeque::from(if test == changed { answers.clone() } else { ideal(test) });
    let scripts = Mutex::new(tests.map(script));
    Server::with(move |request| {
        if request.method != "POST" {
            return fail(404, "no such route");
        }
        before(request);
        scripts.lock().unwrap()[Test::of(request) as usize].pop_front().unwrap_or_else(|| say("Done."))
    })
}

pub fn world(test: Test, answers: Vec<Response>) -> World {
    World::with(model(test, answers, |_| {}))
}

fn ideal_model() -> Server {
    model(Test::Note, ideal(Test::Note), |_| {})
}

pub fn row(report: &Value, test: Test) -> Value {
    report["tests"][test as usize].clone()
}

#[test]
fn a_good_model_gets_a_table_with_its_speed_its_cost_and_a_verdict() {
    let world = World::with(ideal_model());
    world.configure("  price: { input: 10, output: 100 }\n");
    let ran = world.run(&["model", "bench"]);
    let lines: Vec<String> =
        ran.ok().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let starts = [
        "TEST RESULT SCORE SECONDS FIRST TOKEN TOKENS/S",
        "Chinese key points pass 6/6 ",
        "Note from sources pass 5/5 ",
        "Tool calls pass 5/5 ",
        "Patch pass 4/4 ",
        "Ten tasks pass 10/10 ",
        "",
        "scripted (custom) passed 5 of 5 in ",
        "Verdict: fit to route to",
    ];
    assert!(
        lines.len() == starts.len() && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{ran:?}"
    );
    has(&ran.stdout, &["1800 tokens in, 180 out; $0.0360"]);
    // The rule is given once, in a conversation that grows.
    let last = world.model.last_request();
    assert_eq!((last.texts("user").len(), last.body.matches("in capitals").count()), (10, 1));
}

#[test]
fn the_verdict_says_what_a_model_is_still_fit_for() {
    let cut_off = stream(&[json!({ "content": "# Varde K2\nDate: 20" })], "length");
    let overflow = fail(400, "This model's maximum context length is 2048 tokens");
    for (test, answers, words) in [
        (Test::Patch, vec![], ["Patch: never calls the patch tool", "fit for text only"]),
        (Test::Note, vec![cut_off], ["Note from sources: does not put the date", "but not for summaries"]),
        (Test::KeyPoints, vec![overflow], ["maximum context length is 2048", "but not for summaries"]),
        (Test::ToolCalls, vec![fail(400, "x does not support tools")], ["tool_calling", "fit for text only"]),
    ] {
        has(world(test, answers).run(&["model", "bench"]).ok(), &words);
    }
    let chatty = World::with(Server::with(|_| say("Happy to help! \u{1b}[2J")));
    let report = chatty.run(&["model", "bench", "--json"]).json();
    assert_eq!((&report["verdict"], &report["passed"]), (&json!("unfit"), &json!(0)));
    assert_eq!(row(&report, Test::Note)["points"], 0);
    has(&row(&report, Test::Note)["replies"][0]["text"], &["Happy to help!"]);
}

#[test]
fn a_model_that_slows_down_fails_though_its_answers_are_right() {
    // The delay grows with what the early tasks really took, so a busy machine changes nothing.
    let (second, fifth) = (OnceLock::new(), OnceLock::new());
    let world = World::with(model(Test::TenTasks, ideal(Test::TenTasks), move |request| {
        match (Test::of(request), request.texts("user").len()) {
            (Test::TenTasks, 1) => drop(second.set(Instant::now())),
            (Test::TenTasks, 5) => drop(fifth.set(second.get().unwrap().elapsed())),
            (Test::TenTasks, 9..) => std::thread::sleep(*fifth.get().unwrap() * 2 + Duration::from_secs(1)),
            _ => {}
        }
    }));
    let row = row(&world.run(&["model", "bench", "--json"]).json(), Test::TenTasks);
    assert_eq!((&row["result"], &row["points"]), (&json!("fail"), &json!(10)));
    has(&row["faults"], &["slows from"]);
}

#[test]
fn the_named_model_and_provider_are_tested() {
    let (world, other) = (World::new([]), ideal_model());
    world.configure(&format!("providers:\n  lab:\n    base_url: {}\n", other.base_url()));
    let report = world.run(&["model", "bench", "--provider", "lab", "--model", "new", "--json"]).json();
    assert_eq!([&report["provider"], &report["model"], &report["verdict"]], ["lab", "new", "fit"]);
    assert!(report["tokens_per_second"].as_f64().unwrap() > 0.0, "{report}");
    assert!(other.requests().iter().all(|request| request.json["model"] == "new"));
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_bad_key_ends_the_bench_at_once_and_no_fallback_stands_in() {
    let (world, spare) = (World::new([fail(401, "Incorrect API key")]), ideal_model());
    world.configure(&format!(
        "fallback_providers:\n  - {{ default: spare, base_url: \"{}\" }}\n",
        spare.base_url()
    ));
    let ran = world.run(&["model", "bench"]);
    ran.fails_with(&["Incorrect API key"]);
    assert_eq!((&*ran.stdout, world.model.requests().len(), spare.requests().len()), ("", 1, 0));
}

#[test]
fn a_providers_failure_is_not_held_against_the_model() {
    let outage = world(Test::Patch, vec![fail(503, "Overloaded")]);
    outage.configure("agent:\n  api_max_retries: 0\n");
    let ran = outage.run(&["model", "bench"]);
    ran.fails_with(&["too few tests"]);
    has(&ran.stdout, &["ERROR", "Overloaded", "passed 4 of 5", "Verdict: unknown"]);

    let refusing = World::with(Server::with(|_| fail(400, "Unknown parameter: top_k")));
    let ran = refusing.run(&["model", "bench"]);
    ran.fails_with(&["too few tests"]);
    has(&ran.stdout, &["top_k", "Verdict: unknown"]);

    let stalled = World::new([unfinished(&[json!({ "content": "1." })]).then_stall()]);
    stalled.run(&["model", "bench", "--timeout", "1"]).fails_with(&["raise --timeout"]);
}
