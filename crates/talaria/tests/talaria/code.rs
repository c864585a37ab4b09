//! `execute_code`, with real Python in the real sandbox.

use serde_json::{Value, json};
use talaria_testkit::{Response, call, eventually, say};

use crate::stand_in::StandIn;
use crate::world::{World, has};

fn script(code: &str) -> Response {
    call("execute_code", json!({ "code": code }))
}

fn run(config: &str, code: &str) -> (World, Value) {
    let world = World::new([script(code), say("Done.")]);
    world.configure(config);
    world.write("notes/一.md", "unprinted-words\n- [ ] 买牛奶\n");
    world.ask("Go");
    let result = world.results().remove(0);
    (world, result)
}

#[test]
fn only_what_is_printed_reaches_the_model() {
    let code = "from hermes_tools import read_file, search_files, shell_quote, terminal\n\
                found = search_files('*.md', 'files')\n\
                text = read_file(found['files'][0])['content']\n\
                print([line.split('] ')[1] for line in text.splitlines() if '[ ]' in line])\n\
                print(terminal('echo ' + shell_quote('a; b'))['output'], 'error' in read_file('absent'))";
    let (world, result) = run("", code);
    assert_eq!(
        result,
        json!({ "status": "success", "tool_calls_made": 4, "output": "['买牛奶']\na; b True" })
    );
    assert!(!world.model.last_request().body.contains("unprinted-words"));
}

#[test]
fn threads_call_at_once_with_long_arguments_while_a_child_prints() {
    let code = "import subprocess, talaria_tools as t\nfrom concurrent.futures import ThreadPoolExecutor\n\
                noise = subprocess.Popen('for n in $(seq 300); do echo noise; done', shell=True)\n\
                def one(n):\n    \
                    t.write_file(path=f'{n}.txt', content='字' * 40_000)\n    \
                    return t.terminal(f'touch {n}.here; until [ -e {3 - n}.here ]; do sleep 0.05; done')['exit_code']\n\
                codes = list(ThreadPoolExecutor(4).map(one, range(4))); noise.wait(); print(codes)";
    let (world, result) = run("", code);
    assert_eq!(result["output"], format!("{}[0, 0, 0, 0]", "noise\n".repeat(300)));
    assert_eq!(world.read("3.txt"), "字".repeat(40_000));
}

#[test]
fn a_failure_shows_the_scripts_own_line() {
    let (_, result) = run("", "print('before')\nimport json\nraise KeyError('无')");
    has(&result["output"], &["before", "line 3", "raise KeyError('无')"]);
    assert!(result["status"] == "error" && !result["output"].to_string().contains("<string>"), "{result}");
    has(run("", "print(1").1, &["SyntaxError"]);
    let inner = "import talaria_tools as t; print(t.execute_code('1'), t.read_fil(path='x'))";
    has(run("", inner).1, &["cannot start another", "did you mean `read_file`"]);
}

#[test]
fn its_limits_stop_it_and_a_tools_time_does_not_count() {
    let spin = "import talaria_tools as t\nwhile True: t.read_file('absent')";
    let (_, result) = run("code_execution: {max_tool_calls: 5}\n", spin);
    has(&result, &["after 5 tool calls", "\"tool_calls_made\":5"]);
    let slow = "import time, talaria_tools as t\nt.terminal('sleep 7'); print('waited'); time.sleep(600)";
    has(run("code_execution: {timeout: 6}\n", slow).1, &["waited", "`code_execution.timeout`"]);
}

#[test]
fn its_calls_meet_the_sessions_rules() {
    let code =
        "import talaria_tools as t\nprint(t.terminal('rm -r notes'), t.write_file('a', 'b'), t.todo())";
    let (world, result) =
        run("approvals: {deny: ['tool:write_file']}\nagent: {disabled_toolsets: [todo]}\n", code);
    has(result, &["nobody can be asked", "deny rule", "switched off"]);
    has(world.read("notes/一.md"), &["买牛奶"]);
    let (world, result) = run("permissions: read-only\n", "open('a', 'w')");
    assert!(result["status"] == "error" && !world.workspace.join("a").exists(), "{result}");
}

#[test]
fn it_may_page_through_a_site_that_it_names() {
    let site = StandIn::with(|request| Response::new(200, "text/plain", vec![request.path.clone().into()]));
    let code = format!(
        "import talaria_tools as t\nfor n in range(3): assert not t.web_extract([f'{}/{{n}}']).get('error')",
        site.origin
    );
    assert_eq!(run("security: {allow_private_urls: true}\n", &code).1["status"], "success");
    assert_eq!(site.paths(), ["/0", "/1", "/2"]);
}

#[test]
fn undo_takes_back_what_it_and_its_calls_wrote() {
    let code = "import talaria_tools as t\nadd = lambda text: print(text, file=open('notes/一.md', 'a'), flush=True)\n\
                add('one'); t.patch('notes/一.md', 'one', 'two'); add('three'); t.write_file('new/a', 'b')";
    let (world, _) = run("", code);
    has(world.read("notes/一.md"), &["two\nthree"]);
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("notes/一.md"), "unprinted-words\n- [ ] 买牛奶\n");
    assert!(!world.workspace.join("new").exists());
}

#[test]
fn a_crash_repeats_neither_it_nor_its_calls() {
    let code = "import talaria_tools as t\nt.terminal('echo paid >> ledger; sleep 600')";
    let world = World::new([script(code), say("It was cut short.")]);
    let mut agent = world.spawn(&["chat", "-q", "Pay"]);
    eventually("the payment", || {
        std::fs::read(world.workspace.join("ledger")).is_ok_and(|text| !text.is_empty())
    });
    agent.kill().unwrap();
    agent.wait().unwrap();
    world.run(&["chat", "-c", "-q", "Go on"]).ok();
    has(&world.results()[0], &["outcome unknown"]);
    assert_eq!(world.read("ledger"), "paid\n");
}
