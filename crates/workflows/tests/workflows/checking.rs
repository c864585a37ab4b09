//! What can be said of a workflow without running it.

use serde_json::{Map, Value, json};
use talaria_protocol::{Audience, Invoked, ToolSchema, ToolSpec};
use talaria_workflows::{Bundled, GUIDE, Known, Library, Workflow, Workflows};

use crate::stage::has;

fn object(value: Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap()
}

fn home(files: &[(&str, &[u8])]) -> (tempfile::TempDir, Library) {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("workflows")).unwrap();
    files
        .iter()
        .for_each(|(name, text)| std::fs::write(home.path().join("workflows").join(name), text).unwrap());
    let bundled = vec![Bundled { name: "built-in", text: "steps: [{id: a, value: 1}]" }];
    let library = Library::new(home.path(), None, bundled);
    (home, library)
}

#[test]
fn every_problem_is_found_at_once_with_its_line() {
    let text = r#"name: all
inputs:
  day: {type: strng}
match: ['go (?P<dya>.+)']
steps:
  - id: a
    tool: read_fle
    needs: [b]
  - id: b
    tool: read_file
    args:
      pth: "{{ a.text }}"
    on_eror: continue
  - id: c
    model:
      prompt: |
        First line
        {{ inputs.dy }} and
        {{ nothing.here }}
  - id: c
    tool: "{{ item }}"
  - id: my-step
    value: "{{ c.txt }}"
    if: "{{ 1 }} and {{ 2 }}"
  - id: e
    value: "{{ 1 | nosuch }}"
  - id: f
    workflow: other
  - id: g
    tool: workflow
    timeout: soon
output: "{{ 1 + }}"
"#;
    let parameters = json!({ "properties": { "path": {} }, "required": ["path"] });
    let schema =
        ToolSchema { name: "read_file".into(), description: String::new(), parameters: parameters.into() };
    let (_home, library) = home(&[("other.yaml", b"steps: [{id: a, workflow: all}]")]);
    let tools = [ToolSpec { schema, toolset: "file".into(), core: true }];
    let problems = Workflow::check(text, &Known { tools: &tools, may_have: &|_| false, library: &library });
    let expected = [
        (3, "did you mean `string`"),
        (4, "`dya` is no input"),
        (6, "cycle: a → b → a"),
        (7, "did you mean `read_file`"),
        (10, "needs the argument `path`"),
        (12, "no argument `pth`"),
        (13, "did you mean `on_error`"),
        (18, "no input `dy`"),
        (19, "no step `nothing`"),
        (20, "line 14 already has the id"),
        (21, "only to a step with `foreach`"),
        (21, "needs `allow`"),
        (22, "`my-step` is no id"),
        (23, "did you mean `text`"),
        (24, "one expression"),
        (26, "no filter `nosuch`"),
        (28, "leads back"),
        (30, "write `workflow: NAME`"),
        (31, "`timeout`"),
        (32, "unexpected"),
    ];
    for (line, words) in expected {
        assert!(
            problems.iter().any(|it| it.line == line && it.message.contains(words)),
            "{words}: {problems:#?}"
        );
    }
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
}

#[test]
fn slips_in_the_yaml_get_a_cure() {
    for (text, cure) in [
        ("steps:\n  - id: a\n    value: {{ today }}\n", "put quotes around"),
        ("name：a", "full-width colon"),
        ("", "needs a list of `steps`"),
        ("steps: [{id: a, value: '{{ [1] | join（1） }}'}]", "must be ASCII"),
    ] {
        has(format!("{:?}", Workflow::parse(text).unwrap_err()), &[cure]);
    }
}

#[test]
fn what_could_exhaust_the_stack_is_refused() {
    let parse =
        |value: &str| Workflow::parse(&json!({ "steps": [{ "id": "a", "value": value }] }).to_string());
    assert!(parse(&format!("{{{{ today{} }}}}", " ~ today".repeat(399))).is_ok());
    for (value, cause) in [
        (format!("{{{{ today{} }}}}", "|trim".repeat(50_000)), "split it"),
        (format!("{{{{ today{}", "|trim".repeat(50_000)), "not closed"),
        (format!("{{% if 1 %}}{}{{% endif %}}", "{% elif 1 %}".repeat(50_000)), "split it"),
        ("{% set n = namespace(v=1) %}".to_owned(), "`namespace`"),
        ("{% macro m() %}{% endmacro %}".to_owned(), "not supported"),
    ] {
        has(&parse(&value).unwrap_err()[0], &[cause]);
    }
}

#[test]
fn no_damaged_text_causes_a_panic() {
    let example = GUIDE.split("\n\n").nth(1).unwrap();
    assert_eq!(Workflow::parse(example).unwrap().tools(), ["read_file", "search_files"]);
    let sound = example
        .replace("output:", "  - {id: z, tool: terminal, args: {command: 'a \"{{ gist }}\"'}}\noutput:");
    let mut random = fastrand::Rng::with_seed(7);
    let parts =
        ["{{", "}}", "{%", "'", "\"", "\n", ":", "- ", "[", "]", "é", "&a ", "*a", "\\", "notes", "$(", "\0"];
    for _ in 0..600 {
        let mut text: Vec<String> = sound.chars().map(String::from).collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text[at] = parts[random.usize(..parts.len())].to_owned();
        }
        match Workflow::parse(&text.concat()) {
            Ok(workflow) => assert!(!workflow.graph().is_empty() || workflow.dry_run(Map::new()).is_err()),
            Err(problems) => assert!(problems.iter().all(|problem| problem.line > 0)),
        }
    }
}

#[test]
fn text_becomes_each_inputs_type() {
    let inputs = "{n: integer, on: boolean, tags: {type: array, items: {type: number}}, \
                  mode: {enum: [a, b], default: a}, name: {default: null}}";
    let workflow = Workflow::parse(&format!("inputs: {inputs}\nsteps: [{{id: a, value: 1}}]")).unwrap();
    let bound = workflow.bind(object(json!({ "n": " １２", "on": "Yes", "tags": "1，2.5" })));
    assert_eq!(
        bound,
        Ok(object(json!({ "n": 12, "on": true, "tags": [1, 2.5], "mode": "a", "name": null })))
    );
    has(
        workflow.bind(object(json!({ "n": "1.5", "tags": [], "mode": "c", "nn": 1 }))).unwrap_err(),
        &[
            "`n` must be",
            "`on` is missing",
            "`mode`",
            "no input `nn`",
            "n=INTEGER on=BOOLEAN tags=ARRAY [mode=a]",
        ],
    );
}

#[test]
fn the_graph_and_the_dry_run() {
    let text = r#"
inputs: {names: array}
steps:
  - {id: paths, foreach: inputs.names, value: "{{ item }}.md"}
  - {id: read, foreach: paths, if: "item != 'b.md'", tool: read_file, args: {path: "{{ item }}"}}
  - {id: date, tool: terminal, args: {command: date}, on_error: guess}
  - {id: guess, model: "What day is it?"}
  - {id: save, tool: write_file, needs: [paths, date], args: {content: "{{ read }}"}}
"#;
    let workflow = Workflow::parse(text).unwrap();
    let graph = "\
●      paths  work out a value, for each of inputs.names
├─●    read   read_file, for each of paths, if item != 'b.md'  ← paths
│ │ ●  date   terminal, on error guess (ask the model)
●─┴─╯  save   write_file  ← paths, read, date";
    assert_eq!(workflow.graph(), graph);
    let planned = workflow.dry_run(object(json!({ "names": "a,b" }))).unwrap();
    let lines = [
        r#"read[0]: read_file {"path":"a.md"}"#,
        r#"date: terminal {"command":"date"}"#,
        "guess: ask the model, if date fails",
        r#"save: write_file {"content":"{{ read }}"}"#,
    ];
    assert_eq!(Vec::from_iter(planned.iter().map(ToString::to_string)), lines);
    assert_eq!(Vec::from_iter(planned.iter().map(|it| it.call.is_some())), [true, true, false, false]);
}

#[test]
fn the_library_reads_files_as_they_are_saved_and_sees_edits() {
    let wide: Vec<u8> = "\u{feff}name: 日报\r\nsteps: [{id: a, value: 1}]"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let named = b"\xef\xbb\xbfname: twice\r\nsteps: [{id: a, value: 1}]";
    let (_home, library) = home(&[
        ("w.YML", &wide),
        ("a.yaml", named),
        ("b.yaml", named),
        ("latin.yaml", b"\xe9"),
        ("notes.txt", b""),
    ]);
    let listed: Vec<_> =
        library.list().iter().map(|it| format!("{} {}", it.name, it.workflow.is_ok())).collect();
    assert_eq!(listed, ["built-in true", "latin false", "twice true", "twice false", "日报 true"]);
    has(library.find("latin").unwrap().valid().unwrap_err(), &["latin.yaml", "not UTF-8"]);
    has(library.find("twise").err().unwrap(), &["did you mean `twice`"]);
    std::fs::write(library.folder().join("latin.yaml"), "name: built-in\nsteps: [{id: a, value: 2}]")
        .unwrap();
    assert!(library.find("Built_In").unwrap().path.is_some() && library.find("latin").is_err());
}

#[test]
fn a_change_to_a_folder_that_was_long_left_alone_holds_from_the_next_message() {
    let matching = |word: &str| format!("match: {word}\nsteps: [{{id: a, value: 1}}]");
    let (_home, library) = home(&[("a.yaml", matching("one").as_bytes())]);
    let folder = library.folder().to_owned();
    let doors = Workflows::new(library, || jiff::tz::TimeZone::UTC).knowledge();
    let owner = Audience { offered: ["workflow".to_owned()].into(), ..Audience::owner(String::new()) };
    let matches = |message| doors.intercept(&owner, message).is_some();
    let leave_alone = |seconds| {
        let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        std::fs::File::open(&folder).unwrap().set_modified(long_ago).unwrap();
    };

    leave_alone(1_000_000_000);
    assert!(matches("one"));
    std::fs::write(folder.join("a.yaml"), matching("three")).unwrap();
    assert!(matches("three") && !matches("one"));
    std::fs::write(folder.join("b.yaml"), matching("two")).unwrap();
    assert!(matches("two"));

    leave_alone(1_100_000_000);
    assert!(matches("two"));
    std::fs::remove_file(folder.join("b.yaml")).unwrap();
    assert!(!matches("two") && matches("three"));
}

#[test]
fn a_message_or_a_slash_command_gives_the_inputs() {
    let text = b"inputs: {what: string, n: {default: 1}}\nmatch: 'note (?P<what>.+?)( x(?P<n>\\S+))?'\nsteps: [{id: a, value: 1}]";
    let (_home, library) = home(&[("my-note.yaml", text)]);
    let doors = Workflows::new(library, || jiff::tz::TimeZone::UTC).knowledge();
    let owner = Audience { offered: ["workflow".to_owned()].into(), ..Audience::owner(String::new()) };
    let matched =
        |who: &Audience, message| doors.intercept(who, message).map(|call| call.arguments["inputs"].clone());
    assert_eq!(matched(&owner, "Note milk x2 "), Some(json!({ "what": "milk", "n": 2 })));
    assert_eq!((matched(&owner, "a note milk"), matched(&owner, "note milk xtwo")), (None, None));
    assert_eq!(
        matched(&Audience { trust: talaria_protocol::Trust::Guest, ..owner.clone() }, "note milk"),
        None
    );
    assert_eq!(matched(&Audience::owner(String::new()), "note milk"), None);
    for (line, what, n) in [
        ("milk", "milk", 1),
        ("“oat milk” 3", "oat milk", 3),
        ("N=2 oat milk", "oat milk", 2),
        ("don't buy milk", "don't buy milk", 1),
        ("oat milk", "oat milk", 1),
    ] {
        let Some(Ok(Invoked::Call(call))) = doors.command(&owner, "my_note", line) else { panic!("{line}") };
        assert_eq!(call.arguments["inputs"], json!({ "what": what, "n": n }));
    }
}
