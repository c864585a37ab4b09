//! `config.yaml` and `.env`, as people really write them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use talaria_testkit::say;

use crate::world::{Ran, World, has};

const COMMENTED: &str = "\
# My settings. 我的设置
model:
  default: big   # the good one
  api_key: ${DEMO_KEY}

  # base_url: http://old.example
agent:
    max_turns: 40 # enough
favourite_colour: 'teal'
toolsets:
- file
- todo
";

pub fn with_config(text: impl AsRef<[u8]>) -> World {
    let world = World::unconfigured();
    world.write_home("config.yaml", text);
    world.write_home(".env", "DEMO_KEY=very-secret\n");
    world
}

#[test]
fn k31_set_changes_one_line_and_nothing_else() {
    let cases = [
        (["agent.max_turns", "7"], "max_turns: 40 #", "max_turns: 7 #"),
        (["model", "small"], "default: big ", "default: small "),
        (["model.default", "a: b # c"], "default: big ", "default: \"a: b # c\" "),
        (["model.default", "3.10"], "default: big ", "default: \"3.10\" "),
        (["agent.tool_retries", "0"], "# enough\n", "# enough\n    tool_retries: 0\n"),
        (["timezone", "Asia/Taipei"], "- todo\n", "- todo\ntimezone: Asia/Taipei\n"),
        (["logging.level", "debug"], "- todo\n", "- todo\nlogging:\n  level: DEBUG\n"),
        (["toolsets", "terminal, file"], "toolsets:\n- file\n- todo\n", "toolsets: [terminal, file]\n"),
    ];
    for ([key, value], old, new) in cases {
        for dress in
            [|text: &str| text.to_owned(), |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))]
        {
            let world = with_config(dress(COMMENTED));
            world.run(&["config", "set", key, value]).ok();
            assert_eq!(world.read_home("config.yaml"), dress(&COMMENTED.replace(old, new)));
        }
    }
}

#[test]
fn any_value_set_in_any_layout_reads_back() {
    let layouts = [
        "",
        "# only a comment",
        "---\n",
        "model:\n",
        "model: {}\n",
        "model: plain # short form\n",
        "model: {provider: custom, api_key: ${DEMO_KEY}}\n",
        "agent:\n  max_turns: 3",
        COMMENTED,
    ];
    let mut random = fastrand::Rng::with_seed(31);
    for layout in layouts {
        let world = with_config(layout);
        for key in ["model.base_url", "model.default", "model.base_url"] {
            let pieces = [
                "a", "1", " ", "#", ": ", "'", "\"", "\\", "[", "{", ",", "雨", "null", "no", "*", "&", "-",
                "\n", "%", "@",
            ];
            let value: String =
                (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            world.run(&["config", "set", key, &value]).ok();
            assert_eq!(world.run(&["config", "get", key, "--json"]).json(), value, "{layout}");
        }
        world.run(&["config", "unset", "model.base_url"]).ok();
        assert_eq!(world.run(&["config", "get", "model.base_url"]).ok(), "");
        let text = world.read_home("config.yaml");
        assert!(
            layout
                .lines()
                .filter_map(|line| line.split_once("# "))
                .all(|(_, comment)| text.contains(comment)),
            "{text}"
        );
    }
}

#[test]
fn k32_a_broken_file_is_an_error_with_its_line_and_is_never_overwritten() {
    let broken = "# mine\nmodel:\n  default: big\ntoolsets: [file, todo\n";
    let world = with_config(broken);
    for args in [
        &["-z", "hi"][..],
        &["config", "set", "agent.max_turns", "5"],
        &["config", "check"],
        &["tools", "disable", "todo"],
    ] {
        world.run(args).fails_with(&["config.yaml:4", "talaria config edit"]);
        assert_eq!(world.read_home("config.yaml"), broken);
    }
    for (text, words) in [
        (
            &b"agent:\n  max_turns: many\n"[..],
            &["config.yaml:2", "`agent.max_turns` must be a whole number, 1 or more"][..],
        ),
        (b"\n\nterminal:\n  backend: cloud\n", &["config.yaml:4", "must be one of"]),
        (b"agent:\n\tmax_turns: 4\n", &["config.yaml:2"]),
        (b"model: a\nmodel: b\n", &["config.yaml:2: `model` is there twice"]),
        (b"model:big", &["space after the colon"]),
        (b"timezone: Mars/Olympus", &["config.yaml:1", "Mars/Olympus"]),
        (b"model: \xc4\xe3\xba\xc3", &["save it as UTF-8"]),
    ] {
        with_config(text).run(&["config", "check"]).fails_with(words);
    }
}

#[test]
fn a_bad_value_is_refused_and_can_be_mended() {
    let world = with_config("agent:\n  max_turns: many\n");
    world.run(&["config", "set", "agent.max_turns", "0"]).fails_with(&["1 or more", "nothing was changed"]);
    world.run(&["config", "set", "agent.max_turns", "12"]).ok();
    assert_eq!(world.read_home("config.yaml"), "agent:\n  max_turns: 12\n");
}

#[test]
fn what_has_no_effect_is_reported_with_a_suggestion() {
    let world = World::new([say("Still works.")]);
    world.configure("  temprature: 0.1\n  api_key: ${ABSENT}\nmax_turns: 3\nAgent: {}\nzebra: {enabled: true}\ntoolsets: [file, webb]\n_config_version: 33\n");
    let ran = world.run(&["-z", "hi"]);
    assert_eq!(ran.ok(), "Still works.\n");
    has(
        &ran.stderr,
        &[
            "config.yaml:5: unknown key `model.temprature`; did you mean `model.temperature`?",
            "config.yaml:6: `model.api_key` uses ${ABSENT}, which is not set",
            "did you mean `agent.max_turns`?",
            "did you mean `agent`?",
            "have no effect: zebra;",
            "no toolset `webb`",
        ],
    );
    assert_eq!(world.run(&["config", "check", "--json"]).json()["warnings"].as_array().unwrap().len(), 6);
    has(
        world.run(&["config", "set", "agnet.max_turns", "4"]).stderr,
        &["no effect", "did you mean `agent.max_turns`?"],
    );
    world.run(&["config", "get", "model.context"]).fails_with(&["did you mean `model.context_length`?"]);
    world.run(&["config", "get", "agent.maxturns"]).fails_with(&["did you mean `agent.max_turns`?"]);
}

#[test]
fn values_are_read_as_they_were_meant() {
    let world = with_config(
        "model: {default: 4, api_key: ${DEMO_KEY}, context_length: '128_000', base_url: '', extra_headers: {X-Key: hush}}\n\
         agent:\n  max_turns: ${TURNS:-25}\n  time_limit:\napprovals:\n  mode: off\ndisplay:\n  show_reasoning: Yes\n\
         logging: {level: info}\ntoolsets: file，todo\nterminal:\n",
    );
    let ran = world.run(&["config", "show", "--json"]);
    let shown = ran.json();
    let keys = [
        "/model/default",
        "/model/context_length",
        "/model/base_url",
        "/approvals/mode",
        "/display/show_reasoning",
        "/toolsets",
        "/terminal/timeout",
        "/model/api_key",
    ];
    assert_eq!(
        json!(keys.map(|key| shown.pointer(key))),
        json!(["4", 128_000, null, "off", true, ["file", "todo"], 180, "${DEMO_KEY}"])
    );
    let all = [ran.stdout, ran.stderr.clone(), world.run(&["config", "show"]).stdout].concat();
    assert!(ran.stderr.is_empty() && !all.contains("very-secret") && !all.contains("hush"), "{all}");
}

#[test]
fn k33_dotenv_quirks() {
    let world = World::unconfigured();
    let text = "\u{feff}A=one\r\nexport B=two\r\nC=x#y\r\nD=\"p q\" # note\r\n\r\n# comment\r\nE = pa$$ word \r\nF=${A}-\"1\"\r\nnonsense\r\nPATH=mine\r\n";
    world.write_home(".env", text);
    let get = |name: &str| world.run(&["config", "get", name, "--json"]).json();
    assert_eq!(
        ["A", "B", "C", "D", "E", "F", "PATH"].map(get),
        ["one", "two", "x#y", "p q", "pa$$ word", "one-\"1\"", "mine"]
    );
    has(world.run(&["config", "check"]).stderr, &[".env:9: there is no `=`"]);

    let mut random = fastrand::Rng::with_seed(33);
    for name in ["D", "NEW"].repeat(15) {
        let pieces = ["#", " #", "$", "${A}", "'", "\"", "\\", "\\n", "\n", " ", "=", "键", "a"];
        let value: String = (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        world.run(&["config", "set", name, &value]).ok();
        assert_eq!(get(name), value);
    }
    world.run(&["config", "unset", "NEW"]).ok();
    world.run(&["config", "set", "D", "back"]).ok();
    assert_eq!(world.read_home(".env"), text.replace("\"p q\"", "back"));
}

#[test]
fn new_files_are_private_and_links_are_kept() {
    let world = World::unconfigured();
    world.run(&["config", "set", "MY_KEY", "secret"]).ok();
    let mode = |name: &str| world.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode(".env")], [0o700, 0o600]);
    world.write("dotfiles.yaml", "model: a\n");
    std::os::unix::fs::symlink(world.workspace.join("dotfiles.yaml"), world.home.join("config.yaml"))
        .unwrap();
    world.run(&["config", "set", "model", "b"]).ok();
    assert_eq!(world.read("dotfiles.yaml"), "model: b\n");
}

#[test]
fn edit_opens_the_editor_and_checks_its_work() {
    let world = World::unconfigured();
    let edit = |text: &str| {
        Ran::of(world.command(&["config", "edit"]).env("EDITOR", format!("echo '{text}' >")).spawn().unwrap())
    };
    edit("model: [").fails_with(&["config.yaml:"]);
    edit("model: mended").ok();
    assert_eq!(world.run(&["config", "get", "model.default"]).ok(), "mended\n");
}
