//! Files as a Chinese keyboard, a web page or a chat leaves them.

use crate::config::with_config;
use crate::world::{World, has};

#[test]
fn a_slip_in_the_config_is_named_with_its_line() {
    let cases = [
        ("model:\n  provider：deepseek\n  default：big\n", ":2: use `: ` after a key"),
        ("agent：\n  max_turns: 4\n", ":1: use `: ` after a key"),
        ("model:\n  default:big\n", ":2: a key needs a space after the colon"),
        ("model:\r\n\u{a0}\u{a0}default: big\r\n", ":2: the line is indented with no-break"),
        ("# 注释\nmodel:\n\u{3000}default: big\n", ":3: the line is indented with no-break or full-width"),
        ("model:\n  default:\u{a0}big\n", ":2: a no-break or full-width space follows"),
        ("model:\n  default: big\n  api_key: “sk-1”\n", ":3: the value is in curly quotes"),
        ("```yaml\nmodel: big\n```\n", ":1: this is Markdown's code fence"),
    ];
    for (text, cause) in cases {
        with_config(text).run(&["config", "get", "model.default"]).fails_with(&[cause]);
    }
}

#[test]
fn the_same_characters_are_fine_within_a_value() {
    let values = [
        "|\n    AI：助手\n    \u{3000}```\n    a:b\n    c: “d”",
        "'One\n    AI：助手'",
        "“你好”",
        "\n    - skill:a\n    - AI：助手",
        "\n    http://127.0.0.1:1",
        "\n    [a,\n    skill:b]",
    ];
    for value in values {
        let world = with_config(format!("notes:\n  own: {value}\nmodel: big\n"));
        assert_eq!(world.run(&["config", "get", "model.default", "--json"]).json(), "big", "{value}");
    }
}

#[test]
fn a_pasted_variable_is_read_clean_or_reported() {
    let world = World::unconfigured();
    let text = "A=\u{3000}one\u{200b}\r\u{feff}B=\"two\"\u{a0}\rC=three\u{a0}\r";
    world.write_home(".env", text);
    let get = |name: &str| world.run(&["config", "get", name, "--json"]).json();
    assert_eq!(["A", "B", "C"].map(get), ["one", "two", "three"]);
    world.run(&["config", "set", "A", "new"]).ok();
    assert_eq!(world.read_home(".env"), text.replace("one", "new"));

    world.write_home(".env", "A=“sk-1”\nB＝two\n");
    has(world.run(&["config", "check"]).stderr, &[".env:1: its quotes are curly", ".env:2: its `＝`"]);
}

#[test]
fn a_slip_in_a_workflow_is_named() {
    let world = World::new([]);
    let cases = [
        ("```yaml\nsteps: [{id: a, value: 1}]\n```\n", "code fence"),
        ("steps:\n\u{a0}\u{a0}- id: a\n    value: 1\n", "indented with no-break"),
        ("steps:\n  - id：a\n    value: 1\n", "full-width colon"),
    ];
    for (text, cause) in cases {
        world.write("mine.yaml", text);
        world.run(&["workflow", "run", "mine.yaml"]).fails_with(&[cause]);
    }
}

#[test]
fn a_batch_that_is_one_array_is_refused_once() {
    let world = World::new([]);
    world.write("prompts.json", "[\n  {\n    \"prompt\": \"one\"\n  }\n]\n");
    let ran = world.run(&["batch", "--dataset-file", "prompts.json", "--run-name", "trial"]);
    ran.fails_with(&["is one JSON array", "jq -c"]);
    assert!(!ran.stderr.contains("passed over"), "{}", ran.stderr);
}
