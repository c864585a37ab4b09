//! Workflows and their templates, damaged.

use serde_json::{Map, json};
use talaria_testkit::mutations;
use talaria_workflows::{GUIDE, Workflow};

use crate::stage::{Stage, has};

#[test]
fn fuzzed_workflows_are_planned_or_get_problems_on_their_own_lines() {
    let samples = [
        GUIDE.split("\n\n").nth(1).unwrap(),
        "inputs:\n  n: {type: integer, default: 3, minimum: 1}\nmatch: 'count (?P<n>\\d+)'\nsteps:\n\
         - {id: a, value: &list [1, 茶, '{{ inputs.n }}']}\n- {id: b, value: *list}\n\
         - {id: c, tool: terminal, args: {command: 'grep \"{{ a[1] }}\" $(ls {{ b }}) | wc'}}\n\
         - {id: d, tool: execute_code, args: {code: 'x = {{ a | tojson }} # \"'}}\noutput: '{{ c }}'\n",
    ];
    for text in mutations(&samples) {
        match Workflow::parse(&text) {
            Ok(workflow) => assert!(workflow.dry_run(Map::new()).is_err() || !workflow.graph().is_empty()),
            Err(problems) => {
                let lines = 1..=text.split(['\n', '\r']).count() + 1;
                assert!(problems.iter().all(|problem| lines.contains(&problem.line)), "{problems:?}");
            }
        }
    }
}

#[test]
fn fuzzed_templates_give_a_value_or_an_error_and_are_only_text_in_an_input() {
    let samples = [
        "{% for n in a[1:3] if n > 1 -%} {{ loop.index }}. {{ '%3d' | format(n * 2) }} 茶{% endfor %}",
        "{{ inputs.text[:5] | regex_replace('(\\\\w)', '$1-') | indent(2) ~ (a | batch(2) | list | tojson) }}",
        "{% raw %}{{ kept }}{% endraw %} {{ '2027-01-31' | shift('1 month') | date('%-d %B') }}",
        "{{ {'k': range(3) | list + [7 // 2, 2 ** 3, 1.5 | round(1)]} | items | flatten | join('，') }}",
        "{{ '{:>4} {:.2f}'.format('a,b'.split(',', 1)[0].upper(), 1.5) }}",
    ];
    let workflow = |output: &str| {
        format!("inputs: {{text: string}}\nsteps: [{{id: a, value: [1, 2, 3]}}]\noutput: {}", json!(output))
    };
    for text in mutations(&samples) {
        let run = |output: &str| Stage::echo().run(&workflow(output), json!({ "text": text }));
        assert_eq!(run("<{{ inputs.text }}>").unwrap().output, format!("<{text}>"));
        if Workflow::parse(&workflow(&text)).is_ok() {
            assert_ne!(run(&text).err().as_deref(), Some(""));
        }
    }
}

#[test]
fn deep_nesting_is_refused_before_the_stack_runs_out() {
    let nested = |depth| format!("steps: [{{id: a, value: {}1{}}}]", "{k: ".repeat(depth), "}".repeat(depth));
    assert!(Workflow::parse(&nested(29)).is_ok());
    has(&Workflow::parse(&nested(60)).unwrap_err()[0], &["nested more than 32 deep"]);
}

#[test]
fn a_raw_block_that_is_never_closed_is_refused_at_the_first() {
    let text = format!("steps: [{{id: a, value: '{}'}}]", "{% raw %}".repeat(20_000));
    has(&Workflow::parse(&text).unwrap_err()[0], &["is not closed"]);
}

#[test]
fn a_width_beyond_all_memory_is_an_error() {
    let run = |format: &str| {
        let value = format!("{{{{ '{format}'.format(1) }}}}");
        Stage::echo().run(
            &json!({ "steps": [{ "id": "a", "value": value }], "output": "{{ a }}" }).to_string(),
            json!({}),
        )
    };
    has(run("{:999999999999999}").unwrap_err(), &["too much work"]);
    assert_eq!(run("{{id: 123456789012}} {:03}").unwrap().output, "{id: 123456789012} 001");
}
