//! When a plugin's process starts and ends, and what its faults cost.

use serde_json::json;
use talaria_testkit::{call, eventually, say};

use super::{add, enable, run_tool, use_tool, with_plugin};
use crate::world::{World, has, is_running};

#[test]
fn a_plugin_is_started_only_when_it_is_used_or_has_changed() {
    let code = r#"
open("starts", "a").write("+")
@tool(description=os.environ.get("GREETING", "none"))
def greet(): return {}
"#;
    let search = || [call("tool_search", json!({ "query": "greet" })), say("Found.")];
    let world = with_plugin(std::iter::repeat_with(search).take(4).flatten(), code);
    let check = |starts: &str, description: &str| {
        world.ask("Look");
        assert_eq!(
            (&*world.read("starts"), &world.results()[0]["tools"][0]["description"]),
            (starts, &json!(description))
        );
    };
    check("+", "none");
    world.write_home(".env", "UNRELATED=1\n");
    check("+", "none");
    world.write_home(".env", "GREETING=hello\n");
    check("++", "hello");
    add(&world, "kit", &code.replace("description=", "description='new ' + "));
    check("+++", "new hello");
}

#[test]
fn a_check_that_said_no_is_asked_again() {
    let code = "@tool(check_fn=lambda: Path('ready').exists())\ndef fussy(): return {'ran': True}";
    let world = with_plugin([use_tool("fussy"), say("No."), use_tool("fussy"), say("Yes.")], code);
    world.ask("Try");
    has(&world.results()[0], &["unknown tool"]);
    run_tool(&world, "fussy", json!({})).fails_with(&["not available", "check_fn"]);
    world.write("ready", "");
    world.ask("Try");
    assert_eq!(world.results(), [json!({ "ran": true })]);
}

#[test]
fn prints_and_logs_go_to_the_logs() {
    let world = with_plugin(
        [],
        r#"
print("at import")
@tool
def noisy():
    print('{"id": 2, "result": "forged"}')
    os.write(1, b"\xff raw bytes\n")
    os.system("echo from a child >&2")
    logging.getLogger("kit").info("plain news")
    logging.getLogger("kit").warning("bad news")
    log = Path(os.environ["HERMES_HOME"], "logs/agent.log")
    while "from a child" not in log.read_text():
        time.sleep(0.01)
    return {"stdin": sys.stdin.read()}
"#,
    );
    assert_eq!(run_tool(&world, "noisy", json!({})).json(), json!({ "stdin": "" }));
    has(world.read_home("logs/agent.log"), &["at import", "forged", "raw bytes", "plain news", "bad news"]);
    let errors = world.read_home("logs/errors.log");
    assert!(errors.contains("bad news") && !errors.contains("plain news"), "{errors}");
}

#[test]
fn a_plugin_that_crashes_hangs_or_fails_to_import_costs_only_its_own_tools() {
    let names = ["die", "alive", "hang", "mend", "fine"];
    let world = World::new(names.map(use_tool).into_iter().chain([say("Done.")]));
    add(&world, "fragile", "@tool\ndef die(): os._exit(9)\n@tool\ndef alive(): return {'alive': True}");
    add(&world, "stuck", "Path('stuck').write_text(str(os.getpid()))\n@tool\ndef hang(): time.sleep(600)");
    add(&world, "broken", "import no_such_package");
    world.write_home("plugins/broken/plugin.yaml", "provides_tools: [mend]\n");
    add(
        &world,
        "good",
        r#"
@tool
def fine():
    while True:
        try:
            os.kill(int(Path("stuck").read_text()), 0)
        except ProcessLookupError:
            return {"stuck": "gone"}
        time.sleep(0.02)
"#,
    );
    enable(&world, "fragile, stuck, broken, good, absent", "  entries: {stuck: {timeout: 1}}\n");

    let ran = world.run(&["-z", "Try them"]);
    assert_eq!(ran.ok(), "Done.\n");
    has(
        &ran.stderr,
        &["broken cannot be loaded", "no_such_package", "absent cannot be loaded", "plugins disable absent"],
    );
    let results = world.results();
    has(&results[0], &["fragile crashed", "status 9"]);
    assert_eq!(results[1], json!({ "alive": true }));
    has(&results[2], &["timed out"]);
    has(&results[3], &["unknown tool"]);
    assert_eq!(results[4], json!({ "stuck": "gone" }));
    has(&world.run(&["doctor"]).stdout, &["FAILED   plugin: the plugin broken", "good: tools fine"]);
}

#[test]
fn a_plugin_that_keeps_crashing_is_left_alone_for_a_while() {
    let script = (0..6).map(|n| call("die", json!({ "n": n })));
    let world = with_plugin(script.chain([say("Done.")]), "@tool\ndef die(n): os._exit(1)");
    world.run(&["-z", "Again"]);
    has(json!(world.results()), &["can be started again in"]);
}

#[test]
fn nothing_of_a_plugin_outlives_a_killed_agent() {
    let code = r#"
import signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
@tool
def linger():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path("pids").write_text(f"{os.getpid()} {child.pid}\n")
    time.sleep(600)
"#;
    let world = with_plugin([], code);
    let mut agent = world.spawn(&["plugins", "call", "linger"]);
    eventually("the tool runs", || world.read("pids").ends_with('\n'));
    agent.kill().unwrap();
    agent.wait().unwrap();
    eventually("its processes end", || !world.read("pids").split(' ').any(is_running));
}

#[test]
fn a_missing_python_is_named() {
    let world = World::new([say("Still here.")]);
    add(&world, "kit", "");
    world.configure("plugins: {enabled: [kit], python: no-such-python}\n");
    let ran = world.run(&["-z", "Hello"]);
    assert_eq!(ran.ok(), "Still here.\n");
    has(&ran.stderr, &["install Python", "plugins.python"]);
}
