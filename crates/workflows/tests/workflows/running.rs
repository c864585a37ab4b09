//! What the engine asks of its relay, and what it makes of the answers.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use talaria_protocol::{Done, ToolStatus, Work};
use talaria_workflows::Run;

use crate::stage::{Stage, arguments, has, ok};

#[test]
fn expressions_keep_their_types_and_results_are_never_rendered_again() {
    let stage = Stage::with(|call| match call.key.as_str() {
        "page" => ok(json!({ "z": "{{ 7 * 7 }}", "a": [1, 2.5, null, true] })),
        _ => ok(arguments(call)),
    });
    let text = r#"
steps:
  - {id: next, tool: t, args: {same: "{{ page.z }}", list: "{{ page.a[:2] }}", text: "<{{ page }}>", gone: "{{ none }}"}}
  - {id: page, tool: t}
output: "{{ next }}""#;
    let text_form = r#"<{"z":"{{ 7 * 7 }}","a":[1,2.5,null,true]}>"#;
    assert_eq!(stage.output(text), json!({ "same": "{{ 7 * 7 }}", "list": [1, 2.5], "text": text_form }));
}

#[test]
fn the_filters() {
    let value = |expression: &str| {
        let stage = Stage::echo();
        stage.kept.lock().unwrap().insert(".now".into(), "2026-03-01T08:30:00Z".into());
        stage.run(&json!({ "steps": [{ "id": "a", "value": expression }] }).to_string(), json!({}))
    };
    for (expression, expected) in [
        ("{{ 'a\\r\\nb' | lines }}", json!(["a", "b"])),
        (r"{{ 'a1 b2' | regex_findall('[a-z](\\d)') }}", json!(["1", "2"])),
        (r"{{ 'a1' | regex_search('(?P<l>.)(?P<n>.)') }}", json!({ "l": "a", "n": "1" })),
        ("{{ 'a' | regex_search('b') }}", Value::Null),
        ("{{ 'ab' | regex_replace('(a)', '<$1>') }}", json!("<a>b")),
        (r#"{{ ('{"a": ["<"]}' | fromjson).a | tojson }}"#, json!("[\"<\"]")),
        ("{{ [[1], [2, 3], 4] | flatten }}", json!([1, 2, 3, 4])),
        ("{{ [1] | each_as('n', of='x') }}", json!([{ "n": 1, "of": "x" }])),
        ("{{ 'a/b/c.md' | dirname }} {{ 'a/b/c.md' | basename }} {{ 'c' | dirname }}", json!("a/b c.md .")),
        ("{{ '茶 &' | urlencode }}", json!("%E8%8C%B6%20%26")),
        (
            "{{ today | shift('-1 day') }} {{ now | shift('2h') }}",
            json!("2026-02-28 2026-03-01T10:30:00+00:00"),
        ),
        ("{{ today | date('%A') }} {{ 0 | date }}", json!("Sunday 1970-01-01")),
        ("${#a} {#id} {{ ' a '.strip() }}{{ 'x' if false }} {{ true }}", json!("${#a} {#id} a true")),
        ("{% set v = 1 %}{% for i in range(3) %}{% set v = [v] %}{{ v }}{% endfor %}", json!("[1][1][1]")),
        ("{% raw %}{{ .Names }}{% endraw %}", json!("{{ .Names }}")),
        ("{{ 'abcd'[::2] }}{{ 'abcd'[1:] }}{{ {'a': {'b': 1}}.a.b }}", json!("acbcd1")),
    ] {
        assert_eq!(value(expression).map(|it| it.output), Ok(expected), "{expression}");
    }
    for (expression, cause) in [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "too much work"),
        ("{{ ['x' * 9000000] * 9 }}", "larger than"),
        ("{{ 'x' | fromjson }}", "is not JSON"),
        ("{{ 'x' | date }}", "is no date"),
        ("{{ 'x' | regex_search('(') }}", "not a regular expression"),
        ("{{ [{}.a] }}", "undefined"),
    ] {
        has(value(expression).unwrap_err(), &["step `a`", cause]);
    }
}

#[test]
fn an_undefined_field_is_named_with_what_there_is() {
    let text = "steps:\n- {id: a, tool: t, args: {apps: 1}}\n- {id: b, tool: t, args: {x: '{{ a.app }}'}}";
    has(
        Stage::echo().run(text, json!({})).unwrap_err(),
        &["`b` (line 3)", "`a` has no `app`; it has apps", "finished: a"],
    );
}

#[test]
fn items_keep_their_order_and_the_limit_holds_across_steps() {
    for limit in [1, 4, 64] {
        let (stage, each) = (Stage::echo(), "foreach: 'range(200)', tool: t, args: {n: '{{ item }}'}");
        let steps = format!("[{{id: a, {each}}}, {{id: b, if: 'item is odd', {each}}}]");
        let output = stage.output(&format!(
            "concurrency: {limit}\nsteps: {steps}\noutput: '{{{{ b | map(attribute=\"item\") }}}}'"
        ));
        assert_eq!(output, Value::from_iter((1..200).step_by(2)));
        assert_eq!((stage.keys().len(), stage.most_at_once.load(SeqCst)), (300, limit));
    }
}

#[test]
fn twenty_thousand_items_share_a_large_context() {
    let text = r#"
concurrency: 64
steps:
  - {id: all, value: "{{ range(20000) | each_as('n') }}"}
  - {id: each, foreach: all, tool: t, args: {n: "{{ all[index].n }}"}}
output: "{{ each | map(attribute='n') | sum }}""#;
    assert_eq!(Stage::echo().output(text), 19_999 * 10_000);
}

#[test]
fn progress_shows_where_the_run_waits() {
    let lines = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let (stage, shown) = (Stage::echo(), lines.clone());
    let text = "steps: [{id: a, value: 1}, {id: b, foreach: [1, 2], needs: a, tool: failed, retries: 2}]";
    let progress = std::sync::Arc::new(move |line| shown.lock().unwrap().push(line));
    assert!(stage.run_as(text, json!({}), Run { progress, ..Run::new(stage.clone()) }).is_err());
    assert!(lines.lock().unwrap().contains(&"[2/2] b: 0 of 2".to_owned()), "{lines:?}");
    assert!(!stage.made("b.0").fixed, "it is not the owner's");
}

#[test]
fn a_long_chain_of_steps_needs_no_stack() {
    let link = |n: usize| format!("- {{id: s{n}, value: '{{{{ s{} + 1 }}}}'}}\n", n - 1);
    let text = format!("steps:\n- {{id: s0, value: 0}}\n{}", (1..=3000).map(link).collect::<String>());
    assert_eq!(Stage::echo().output(&text), 3000);
}

#[test]
fn a_failure_starts_nothing_more_but_lets_running_calls_end() {
    let stage = Stage::echo();
    let text = "steps: [{id: a, tool: failed}, {id: b, tool: t}, {id: c, tool: t, needs: [a, b]}]";
    has(stage.run(text, json!({})).unwrap_err(), &["step `a` (line 1): it went wrong", "finished: b"]);
    assert_eq!(stage.keys(), ["a", "b"]);
}

#[test]
fn only_a_call_that_is_known_to_have_failed_is_tried_again() {
    for (status, tries) in [("failed", 2), ("unknown", 1), ("denied", 1), ("timed_out", 1), ("drafted", 1)] {
        let stage = Stage::echo();
        let text = format!("steps: [{{id: a, tool: {status}, retries: 1, timeout: 2m, on_error: continue}}]");
        let finished = stage.run(&text, json!({})).unwrap();
        assert_eq!(finished.output, json!({ "error": "it went wrong", "failed": true }));
        assert_eq!((stage.keys().len(), finished.failed.len()), (tries, 1), "{status}");
        assert_eq!(stage.made("a").timeout.unwrap().as_secs(), 120);
    }
}

#[test]
fn a_fallback_stands_in_for_the_item_that_failed() {
    let text = r#"
steps:
  - {id: a, foreach: [t, failed, other], tool: "{{ item }}", allow: [t, failed], args: {n: 1}, on_error: instead}
  - {id: instead, tool: t, args: {why: "{{ item }}: {{ error.message }}", more: "{{ late }}"}}
  - {id: late, value: 5}
output: "{{ a }}""#;
    let stage = Stage::echo();
    let why = ["failed: it went wrong", "other: the tool `other` is not in the step's `allow`"];
    assert_eq!(
        stage.output(text),
        json!([{ "n": 1 }, { "why": why[0], "more": 5 }, { "why": why[1], "more": 5 }])
    );
    assert!(stage.keys().contains(&"a.1>instead".to_owned()) && !stage.keys().contains(&"a.2".to_owned()));
}

#[test]
fn an_item_of_unknown_outcome_stops_the_run_only_after_the_others() {
    let stage = Stage::with(|call| match call.key.as_str() {
        "a.1" => Done::failure(ToolStatus::Unknown, "outcome unknown"),
        _ => ok(json!({})),
    });
    let text = "steps: [{id: a, foreach: 'range(9)', concurrency: 1, tool: t}, {id: b, tool: t, needs: a}]";
    has(
        stage.run(text, json!({})).unwrap_err(),
        &["item 1 (1): outcome unknown", "8 of its 9 items: 0, 2-8"],
    );
    assert_eq!(stage.keys().len(), 9);
}

#[test]
fn the_agent_takes_over_with_the_state_and_no_step_starts_after_a_restart() {
    let text = "steps:
- {id: a, tool: t, args: {total: 42}}
- {id: b, tool: failed, needs: a, on_error: agent}
- {id: c, approve: 'Pay?', needs: b}";
    let stage = Stage::echo();
    assert_eq!(stage.output(text), "taken over");
    assert_eq!(stage.keys(), ["a", "b", ".approve", ".agent"]);
    has(
        arguments(&stage.made(".agent"))["context"].as_str().unwrap(),
        &["- a: {\"total\":42}", "it went wrong"],
    );

    stage.finished.lock().unwrap().retain(|key, _| key == ".approve");
    stage.calls.lock().unwrap().clear();
    assert_eq!((stage.output(text), stage.keys()), ("taken over".into(), vec![".agent".to_owned()]));

    let refused = Stage::echo();
    assert!(refused.run(&text.replace("failed", "denied"), json!({})).is_err());
    assert_eq!(refused.keys(), ["a", "b"]);
}

#[test]
fn a_resumed_run_has_the_same_clock_and_repeats_nothing() {
    let text = "steps: [{id: a, foreach: 'range(6)', tool: t, args: {at: '{{ now }}'}}]";
    let stage = Stage::echo();
    stage.kept.lock().unwrap().insert(".now".into(), "2020-01-02T03:04:05Z".into());
    let first = stage.output(text);
    stage.finished.lock().unwrap().remove("a.4");
    assert_eq!((&stage.output(text), &first[5]["at"]), (&first, &json!("2020-01-02T03:04:05+00:00")));
    assert_eq!(stage.keys()[6..], ["a.4"]);
}

#[test]
fn a_reply_that_does_not_fit_the_schema_is_sent_back() {
    let text =
        "steps: [{id: a, model: {prompt: Count, schema: {type: object, properties: {n: {type: integer}}}}}]";
    let stage = Stage::with(|call| {
        let replies = [("a", "Sure!"), ("a+1", r#"{"n": "two"}"#), ("a+2", "```json\n{\"n\": 2}\n```")];
        ok(json!({ "text": replies.iter().find(|(key, _)| *key == call.key).unwrap().1 }))
    });
    assert_eq!(stage.output(text), json!({ "n": 2 }));
    let Work::Model(prompt) = stage.made("a+2").work else { panic!() };
    has(&prompt.messages[4].text, &["at /n", "integer"]);
    has(Stage::with(|_| ok(json!({ "text": "No." }))).run(text, json!({})).unwrap_err(), &["never fitted"]);
}

#[test]
fn only_what_the_author_wrote_down_is_vouched_for() {
    let text = r#"
inputs: {q: string}
steps:
  - {id: file, tool: read_file, args: {path: list.txt}}
  - {id: page, tool: http_request, args: {url: "{{ file.text }}"}}
  - {id: hook, value: "https://hook.test/in"}
  - {id: literal, tool: http_request, needs: page, args: {url: "https://a.test/x"}}
  - {id: by_value, tool: http_request, args: {url: "{{ hook }}", body: "{{ page }}"}}
  - {id: by_path, tool: http_request, args: {url: "http://a.test:81/{{ page.url }}"}}
  - {id: open_host, tool: http_request, args: {url: "https://a.test{{ page.url }}"}}
  - {id: by_input, tool: http_request, needs: page, args: {url: "{{ inputs.q }}"}}
  - {id: sliced, tool: http_request, args: {url: "{{ page.url[:9] }}", body: "https://b.test/"}}
  - {id: each, foreach: "[page.url]", tool: http_request, args: {url: "{{ item }}"}}
  - {id: chat, tool: send_message, args: {target: "telegram:5", message: "{{ page }}"}}
  - {id: any_chat, tool: send_message, args: {target: "telegram:{{ page.url }}", message: x}}
  - {id: curl, tool: terminal, args: {command: "curl https://c.test/ -d {{ page.url }} https://d.test{{ page.url }}"}}
  - {id: late_file, tool: read_file, needs: page, args: {path: list.txt}}
  - {id: laundered, tool: http_request, args: {url: "{{ late_file.text }}"}}
"#;
    let run = |file: Value| {
        let stage = Stage::with(move |call| {
            ok(if call.key.ends_with("file") { file.clone() } else { arguments(call) })
        });
        stage.run(text, json!({ "q": "https://q.test/" })).unwrap();
        stage
    };
    let stage = run(json!({ "content": "1|https://x.test/" }));
    for (key, fixed, named) in [
        ("page", true, ""),
        ("literal", true, "host:a.test:443"),
        ("by_value", false, "host:hook.test:443"),
        ("by_path", false, "host:a.test:81"),
        ("open_host", false, ""),
        ("by_input", true, ""),
        ("sliced", false, ""),
        ("each.0", false, ""),
        ("chat", false, "send:telegram:5"),
        ("any_chat", false, ""),
        ("curl", false, "host:c.test:443"),
        ("laundered", false, ""),
    ] {
        let call = stage.made(key);
        let rights: Vec<_> = call.named.iter().map(ToString::to_string).collect();
        assert_eq!((call.fixed, rights.join(" ").as_str()), (fixed, named), "{key}");
    }
    assert!(!run(json!({ "content": "1|https://x.test/", "outside": "a clipped page" })).made("page").fixed);
}
