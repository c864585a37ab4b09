//! What the replay accepts and rejects, on runs that are written down here.

use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{Effect, Model, ModelError, ModelInfo, Reply, Request, ToolStatus, Watch};
use talaria_workflows::learn::{Evidence, Learner, Recorded, Recording};
use talaria_workflows::{Known, Library};

struct Proposer(ModelInfo, String);

#[async_trait]
impl Model for Proposer {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn reply(&self, _: Request<'_>, _: Watch<'_>) -> Result<Reply, ModelError> {
        Ok(Reply { text: self.1.clone(), ..Reply::default() })
    }
}

fn recorded(tool: &str, arguments: Value, effect: Effect, content: Value) -> Recorded {
    let (status, detail) = (ToolStatus::Ok, String::new());
    Recorded { tool: tool.to_owned(), arguments, effects: vec![effect], status, content, detail }
}

fn sh(command: &str, output: &str) -> Recorded {
    let effect = Effect::Run { command: command.to_owned(), opaque: true, parts: Default::default() };
    recorded("terminal", json!({ "command": command }), effect, json!({ "output": output }))
}

fn get(url: &str, body: &str) -> Recorded {
    recorded(
        "http_request",
        json!({ "url": url }),
        Effect::Fetch { url: url.to_owned() },
        json!({ "body": body }),
    )
}

fn run(calls: Vec<Recorded>, answer: &str) -> Recording {
    let (workspace, brought) = ("/work".into(), Some(Default::default()));
    Recording { workspace, brought, calls, answer: answer.to_owned(), ..Recording::default() }
}

/// The findings on a proposal, which are none if it passes.
async fn findings(runs: &[Recording], body: &str) -> String {
    let model = Proposer(ModelInfo::default(), format!("```yaml\nname: it\ndescription: It.\n{body}\n```"));
    let found = Mutex::new(String::new());
    let learner = Learner {
        model: &model,
        watch: &drop,
        known: Known { tools: &[], may_have: &|_| true, library: &Library::default() },
        zone: jiff::tz::TimeZone::UTC,
        name: None,
        rejected: &|findings| *found.lock().unwrap() = findings.join("\n"),
    };
    let passed = learner.learn(&Evidence::of(runs.to_vec()).unwrap()).await.is_ok();
    let found = found.lock().unwrap().clone();
    assert_eq!(passed, found.is_empty());
    found
}

async fn check(runs: &[Recording], body: &str, expected: &str) {
    let found = findings(runs, body).await;
    assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{body}\ngave: {found}");
}

const A: &str = "  - {id: a, tool: terminal, args: {command: make}}\n";

#[tokio::test]
async fn calls_must_be_the_same_and_no_step_may_hide() {
    let runs = [run(vec![sh("make", "")], "[SILENT]")];
    for (more, expected) in [
        ("", ""),
        ("  - {id: b, needs: [a], tool: terminal, args: {command: make}}", "`b` made a call"),
        (
            "  - {id: b, needs: [a], tool: terminal, args: {command: ls}, on_error: continue}",
            "`b` made a call",
        ),
        (
            "  - {id: b, if: '{{ a.output == \"x\" }}', tool: terminal, args: {command: ls}}",
            "`b` ran in no replay",
        ),
        ("  - {id: b, foreach: '{{ [] }}', tool: terminal, args: {command: ls}}", "`b` ran in no replay"),
        ("  - {id: b, agent: {goal: Tidy}}", "may only call a tool"),
        ("  - {id: b, model: {prompt: Hello}}", "nothing to write about"),
        ("  - {id: b, model: {prompt: '{{ a }}', schema: {type: object}}}", "only for prose"),
        ("  - {id: b, value: 'https://example.org/'}", "host example.org"),
        ("  - {id: b, value: 'a\u{202e}b'}", "cannot be seen"),
        ("match: ['.*']", "`match`"),
    ] {
        check(&runs, &format!("steps:\n{A}{more}\noutput: ''"), expected).await;
    }
    check(&runs, "steps: [{id: a, value: 1}]\noutput: ''", "left out a call").await;
    check(&runs, &format!("steps:\n{A}output: Done"), "silence").await;
}

#[tokio::test]
async fn order_is_kept_only_where_it_matters() {
    let ordered = [run(vec![sh("task ls", ""), sh("task make", ""), sh("task ship", "")], "")];
    let step = |id: &str, needs: &str| {
        format!("  - {{id: {id}, needs: [{needs}], tool: terminal, args: {{command: task {id}}}}}\n")
    };
    let with =
        |needs| format!("steps:\n{}{}{}output: ''", step("ls", ""), step("make", "ls"), step("ship", needs));
    check(&ordered, &with("make"), "").await;
    check(&ordered, &with("ls"), "`ship` can start before").await;
    let each = "steps: [{id: all, foreach: [ls, make, ship], tool: terminal, args: {command: 'task {{ item }}'}}]\noutput: ''";
    check(&ordered, each, "can start before").await;
    check(&ordered, &format!("concurrency: 1\n{each}"), "").await;

    let free = [run(vec![get("https://a.test/", ""), get("https://b.test/", "")], "")];
    let each = "steps: [{id: all, foreach: ['https://b.test/', 'https://a.test/'], tool: http_request, args: {url: '{{ item }}'}}]";
    check(&free, &format!("{each}\noutput: ''"), "").await;
}

#[tokio::test]
async fn quoting_may_differ_only_where_the_shell_would_not_notice() {
    for (recorded, proposed, is_same) in [
        (r#"cat "a b""#, "cat 'a b'", true),
        (r"cat a\ b", "cat  'a b' ", true),
        ("cat 'a'", "cat a", true),
        ("cat 'a b'", "cat a b", false),
        ("rm '*'", "rm *", false),
        ("echo '$HOME'", r#"echo "$HOME""#, false),
        ("echo a '>' b", "echo a > b", false),
        ("echo '' a", "echo a", false),
        ("echo 'a", "echo a", false),
    ] {
        let body =
            format!("steps: [{{id: a, tool: terminal, args: {{command: {}}}}}]\noutput: ''", json!(proposed));
        assert_eq!(
            findings(&[run(vec![sh(recorded, "")], "")], &body).await.is_empty(),
            is_same,
            "{proposed}"
        );
    }
}

#[tokio::test]
async fn an_output_may_be_reworded_but_not_copied() {
    let runs =
        [run(vec![sh("make", "oak")], "We built the oak one."), run(vec![sh("make", "elm")], "Built elm.")];
    check(&runs, &format!("steps:\n{A}output: 'Made: {{{{ a.output }}}}'"), "").await;
    check(&runs, &format!("steps:\n{A}output: Made"), "differ in: oak").await;
    let found = findings(&runs, &format!("steps:\n{A}output: We built the oak one.")).await;
    assert!(found.contains("withheld") && !found.contains("elm"), "{found}");
}

#[tokio::test]
async fn the_date_is_that_of_the_recorded_run() {
    let on = |day: i64, command| Recording { at_ms: day * 86_400_000, ..run(vec![sh(command, "")], "") };
    let runs = [on(1, "log 1970-01-02"), on(2, "log 1970-01-03")];
    let with =
        |day| format!("steps: [{{id: a, tool: terminal, args: {{command: 'log {day}'}}}}]\noutput: ''");
    check(&runs, &with("{{ today }}"), "").await;
    check(&runs, &with("1970-01-02"), "withheld").await;
}

#[tokio::test]
async fn prose_may_be_written_or_sent_but_not_run() {
    let write = |text: &str| {
        let arguments = json!({ "path": "/work/gist", "content": text });
        recorded("write_file", arguments, Effect::Write { path: "/work/gist".into() }, json!({}))
    };
    let think = format!("steps:\n{A}  - {{id: b, model: {{prompt: 'On {{{{ a.output }}}}'}}}}\n");
    let saved = format!(
        "{think}  - {{id: c, tool: write_file, args: {{path: gist, content: '# {{{{ b.text }}}}'}}}}\noutput: ''"
    );
    check(&[run(vec![sh("make", "x"), write("# All is well.")], "")], &saved, "").await;
    check(&[run(vec![sh("make", "x"), write("All is well.")], "")], &saved, "`c` made a call").await;
    let ran =
        format!("{think}  - {{id: c, tool: terminal, args: {{command: 'rm {{{{ b.text }}}}'}}}}\noutput: ''");
    check(&[run(vec![sh("make", "x"), sh("rm old", "")], "")], &ran, "`c` made a call").await;
}

#[tokio::test]
async fn a_run_that_changed_less_needs_its_if() {
    let (quiet, busy) = (run(vec![sh("make", "")], ""), |name| {
        run(vec![sh("make", name), sh(&format!("ship {name}"), "")], "")
    });
    let wanderer = run(vec![get("https://a.test/", ""), sh("make", "ash"), sh("ship ash", "")], "");
    let runs = Evidence::usual(vec![busy("oak"), quiet, wanderer, busy("elm")]);
    assert_eq!(runs.len(), 3);
    let with = |test| {
        format!(
            "steps:\n{A}  - {{id: b, {test} tool: terminal, args: {{command: 'ship {{{{ a.output }}}}'}}}}\noutput: ''"
        )
    };
    check(&runs, &with(""), "`b` made a call").await;
    check(&runs, &with("if: '{{ a.output }}',"), "").await;
}
