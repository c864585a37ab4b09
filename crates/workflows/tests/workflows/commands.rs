//! Values in shell commands, put to real shells.

use serde_json::{Value, json};
use talaria_workflows::Workflow;

use crate::stage::{Stage, arguments, has};

fn text(command: &str) -> String {
    let step = json!({ "id": "a", "tool": "{{ 'terminal' }}", "allow": ["terminal"], "args": { "command": command } });
    json!({ "inputs": { "v": "string", "list": { "type": "array", "default": [] } }, "steps": [step] })
        .to_string()
}

fn rendered(command: &str, inputs: Value) -> String {
    let stage = Stage::echo();
    stage.run(&text(command), inputs).unwrap();
    arguments(&stage.made("a"))["command"].as_str().unwrap().to_owned()
}

#[test]
fn a_value_stays_one_argument_wherever_it_stands() {
    // Each prints `<VALUE>`.
    let script = [
        "printf '<%s>' {{ inputs.v }}",
        "printf %s \"<{{ inputs.v }}>\"",
        "printf %s '<{{ inputs.v }}>'",
        "printf %s \\<{{ inputs.v }}\\>",
        "printf %s \"$(printf '<%s>' {{ inputs.v }})\"",
        "printf %s \"$(printf %s \"<{{ inputs.v }}>\")\"",
        "v={{ inputs.v }}; printf '<%s>' \"$v\"",
        "for v in {{ inputs.v }}; do printf '<%s>' \"$v\"; done",
        "sh -c 'printf \"<%s>\" \"$1\"' _ {{ inputs.v }}",
        "[ {{ inputs.v }} = \"{{ inputs.v }}\" ] && printf '<%s>' {{ inputs.v }}>&1",
    ];
    let parts = [
        "'", "\"", "\\", "$", "`", "(", ")", " ", "\n", ";", "*", "#", "~", "{a,b}", "$HOME", "茶", "2", "a",
        "&",
    ];
    let (mut random, folder) = (fastrand::Rng::with_seed(7), tempfile::tempdir().unwrap());
    for round in 0..60 {
        let value: String = (0..round % 7).map(|_| parts[random.usize(..parts.len())]).collect();
        let command = rendered(&script.join("\n"), json!({ "v": value }));
        for shell in ["sh", "bash"] {
            let ran = std::process::Command::new(shell)
                .args(["-c", &command])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert_eq!(
                String::from_utf8_lossy(&ran.stdout),
                format!("<{value}>").repeat(script.len()),
                "{command}"
            );
        }
    }
}

#[test]
fn plain_values_are_left_bare_and_a_list_gives_arguments() {
    let inputs = json!({ "v": "notes/笔记.md", "list": ["a b", 3] });
    let command =
        "wc {{ inputs.list }} {{ inputs.v }} --all={{ inputs.list }} {% raw %}'{{.Id}}'{% endraw %}";
    assert_eq!(rendered(command, inputs), r#"wc 'a b' 3 notes/笔记.md --all='["a b",3]' '{{.Id}}'"#);
    has(Stage::echo().run(&text("ls {{ none }}/old"), json!({ "v": "" })).unwrap_err(), &["is none"]);
}

#[test]
fn a_place_where_no_quoting_is_safe_is_refused() {
    for (command, cause) in [
        ("cat <<EOF\nV\nEOF", "here-document"),
        ("cat <<'EOF'\nV\nEOF", "here-document"),
        ("echo `echo V`", "backticks"),
        ("echo \"a `echo V`\"", "backticks"),
        ("echo $((1 + V))", "arithmetic"),
        ("(( V > 1 ))", "arithmetic"),
        ("[[ V -gt 1 ]]", "[[ … ]]"),
        ("echo ${A:-V}", "set a variable"),
        ("echo $'V'", "set a variable"),
        ("echo \"$AV\"", "after `$`"),
        ("echo \"\\V\"", "backslash"),
        ("echo \\V", "backslash"),
        ("echo a # V", "comment"),
        ("V", "program"),
        ("eval echo V", "as code"),
        ("sh -c 'echo V'", "as code"),
        ("sudo /usr/bin/python3 -c \"print('V')\"", "as code"),
        ("echo 'V", "cannot be parsed"),
        ("echo {% if true %}V{% endif %}", "cannot hold"),
    ] {
        let problems = Workflow::parse(&text(&command.replace('V', "{{ inputs.v }}"))).expect_err(command);
        has(format!("{command}: {}", problems[0]), &[cause]);
    }
}

#[test]
fn a_value_enters_python_only_as_a_literal() {
    let parse = |code: &str| {
        Workflow::parse(
            &json!({ "steps": [{ "id": "a", "tool": "execute_code", "args": { "code": code } }] })
                .to_string(),
        )
    };
    assert!(parse("print('day', {{ today | tojson }})").is_ok());
    assert!(parse("print('{{ today }}')").is_err() && parse("print('{{ today | tojson }}')").is_err());
    assert!(
        parse("# it's\nx = [\"it's\", '\\'', {{ (today ~ now) | tojson }}, {{ [1 + 1] | tojson }}]").is_ok()
    );
    for code in [
        "x = '''\n{{ today | tojson }}\n'''",
        "x = {{ today ~ now | tojson }}",
        "x = {{ today if now else now | tojson }}",
        "x = {{ today | tojson }}{{ now | tojson }}",
    ] {
        assert!(parse(code).is_err(), "{code}");
    }
}

#[test]
fn habits_from_other_tools_get_one_message_each() {
    let problems = |text: &str| Workflow::parse(text).err().unwrap_or_default();
    let step = |format: &str| {
        format!("steps: [{{id: a, tool: terminal, args: {{command: 'docker ps --format {format}'}}}}]")
    };
    assert!(problems(&step("{{.Names}}"))[0].message.contains("{% raw %}"));
    assert!(problems(&step("{% raw %}{{.Names}}{% endraw %}")).is_empty());
    assert_eq!(problems("inputs: {a: {required: true}}\nsteps: [{id: a, value: 1}]").len(), 1);
}
