//! What a plugin can register and call.

use serde_json::json;
use talaria_testkit::{call, calls, say};

use super::{add, enable, run_tool, use_tool, with_plugin};
use crate::world::{World, has};

#[test]
fn a_folder_gives_a_tool_a_skill_and_commands() {
    let world = World::new([
        call("tool_search", json!({ "query": "tally" })),
        call("skill_view", json!({ "name": "tally:how" })),
        call("skill_view", json!({ "name": "tally:how", "file_path": "more.md" })),
        call("tool_call", json!({ "name": "tally", "arguments": { "text": "你好 世界 hello" } })),
        say("Three."),
    ]);
    world.write_home("plugins/text/tally/plugin.yml", "\u{feff}name: tally\r\nversion: 1.5\r\n");
    world.write_home("plugins/text/tally/how/SKILL.md", "---\ndescription: How to tally.\n---\nTally once.");
    world.write_home("plugins/text/tally/how/more.md", "Then stop.");
    world.write_home("plugins/text/tally/words.py", "count = lambda text: len(text.split())\n");
    world.write_home(
        "plugins/text/tally/__init__.py",
        r#"
import json, pathlib, subprocess
from .words import count
async def tally(args, user_task, **kwargs):
    return json.dumps({"words": count(args["text"]), "task": user_task})
def main(args):
    print("words:", count(args.text + " " + input()))
    subprocess.run(["echo", "from a child"])
    return 3
def register(ctx):
    ctx.register_tool("tally", "tally", {"description": "Tally words."}, tally, is_async=True)
    ctx.register_skill("how", pathlib.Path(__file__).parent / "how/SKILL.md")
    ctx.register_command("tally-up", lambda text: f"{count(text)} words", description="Tally")
    ctx.register_cli_command("tally", "Tally", lambda parser: parser.add_argument("text"), main)
"#,
    );
    enable(&world, "text/tally", "");

    assert_eq!(world.ask("Count"), "Three.");
    let results = world.results();
    has(&results[0], &["Tally words."]);
    has(&results[1], &["Tally once.", "more.md"]);
    has(&results[2], &["Then stop."]);
    assert_eq!(results[3], json!({ "words": 3, "task": "Count" }));
    has(world.model.requests()[0].texts("system")[0], &["tally:how"]);
    has(world.run(&["skills", "list"]).ok(), &["tally:how", "plugin"]);

    assert_eq!(world.ask("/tally-up a b"), "2 words");
    let ran = world.pipe("c\n", &["-p", "default", "tally", "a b"]);
    assert_eq!((ran.code, &*ran.stdout), (Some(3), "words: 3\nfrom a child\n"), "{ran:?}");
    world.run(&["tally"]).fails_with(&["talaria tally", "required"]);
    world.run(&["statu"]).fails_with(&["unrecognized subcommand", "status"]);
}

#[test]
fn the_example_of_the_manual_runs_from_a_job_without_a_question() {
    let digest = || call("digest_project", json!({ "project": "garden" }));
    let world =
        World::new([digest(), digest(), say(r#"{"summary": "Tulips are in."}"#), say("All is well.")]);
    let manual = include_str!("../../../../../docs/plugins.md");
    for file in ["plugins/digest/plugin.yaml", "plugins/digest/__init__.py"] {
        let block = manual.split_once(&format!("`{file}`:")).unwrap().1.split("```").nth(1).unwrap();
        world.write_home(file, block.split_once('\n').unwrap().1);
    }
    let notes = world.workspace.with_file_name("notes");
    std::fs::create_dir(&notes).unwrap();
    std::fs::write(notes.join("garden.md"), "Planted tulips.").unwrap();
    enable(&world, "", "review: {enabled: false}\n");
    world.run(&["config", "set", "NOTES_FOLDER", notes.to_str().unwrap()]).ok();
    has(world.run(&["plugins", "enable", "digest"]).ok(), &["your rights", "digest:projects"]);
    std::fs::write(notes.join("roof.md"), "It leaks.").unwrap();

    world.run(&["cron", "create", "every weekday at 9am", "Send me a digest", "--name", "digest"]).ok();
    has(world.run(&["cron", "run", "digest"]).ok(), &["All is well."]);

    let results = world.results();
    has(&results[0], &["not run yet", "for each of: garden, roof."]);
    assert_eq!(results[1], json!({ "summary": "Tulips are in." }));
    has(world.model.requests()[2].texts("user")[0], &["Sum up these notes", "Planted tulips."]);
    assert_eq!(world.run(&["approvals", "list", "--json"]).json(), json!([]));
}

#[test]
fn results_of_every_kind_reach_the_model() {
    let names = ["plain", "wrong", "raises", "exits", "huge", "picture"];
    let world = with_plugin(
        names.map(use_tool).into_iter().chain([say("Done.")]),
        r#"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
async def exits(args):
    sys.exit(4)
def more():
    picture = [{"type": "text", "text": "a dot"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64," + PNG}}]
    for name, handler in dict(
        plain=lambda args: "just text \ud800", wrong=lambda args: 7, raises=lambda args: 1 / 0, exits=exits,
        huge=lambda args: "x" * 3_000_000 + "end", picture=lambda args: {"_multimodal": True, "content": picture},
    ).items():
        ctx.register_tool(name, "kit", {}, handler)
"#,
    );
    assert_eq!(world.ask("Try them"), "Done.");
    let results = world.results();
    assert_eq!(results[0], json!({ "output": "just text ?" }));
    has(&results[1]["error"], &["returned int"]);
    has(&results[2]["error"], &["the plugin kit", "ZeroDivisionError"]);
    has(&results[3]["error"], &["exit"]);
    let kept = results[4]["truncated"].as_str().unwrap().split_once("is in ").unwrap().1;
    assert!(std::fs::read_to_string(kept).unwrap().ends_with("xend"));
    assert_eq!(results[5], json!({ "output": "a dot" }));
    has(json!(world.model.last_request().messages()), &["data:image/png;base64,iVBOR"]);
    has(world.read_home("logs/errors.log"), &["Traceback", "ZeroDivisionError"]);
}

#[test]
fn tools_that_only_read_run_side_by_side() {
    let both = calls(&[("a", "meet", json!({})), ("b", "meet", json!({}))]);
    let code = "import threading\nboth = threading.Barrier(2)\n@tool(read_only=True)\ndef meet(): return {'met': both.wait(60) >= 0}";
    let world = with_plugin([both, say("Done.")], code);
    world.ask("Meet");
    assert_eq!(world.results(), [json!({ "met": true }), json!({ "met": true })]);
}

#[test]
fn a_plugin_calls_tools_and_the_model_from_threads_and_outside_a_call() {
    let world = with_plugin(
        [say("Bonjour"), say(r#"{"n": "seven"}"#), say("Hola")],
        r#"
import asyncio, concurrent.futures
pool = concurrent.futures.ThreadPoolExecutor(1)
@tool
def inner(): return {"inner": True}
@tool
def outer():
    read = pool.submit(ctx.dispatch_tool, "read_file", {"path": "note"}).result()
    reply = asyncio.run(ctx.llm.acomplete([{"role": "system", "content": "Translate."}, {"role": "user", "content": "Hello"}]))
    try:
        ctx.llm.complete_structured(instructions="Count", input=[], json_schema={"properties": {"n": {"type": "integer"}}})
    except ValueError as error:
        return {"read": read, "reply": reply.text, "flaw": str(error), "own": json.loads(ctx.dispatch_tool("inner", {}))}
def main(args):
    print(ctx.llm.complete([{"role": "user", "content": "Hello"}]).text, ctx.dispatch_tool("terminal", {"command": "exit 7"}))
def more():
    ctx.register_cli_command("alone", "", lambda parser: None, main)
    logging.warning("at load: %s", ctx.dispatch_tool("inner", {}))
"#,
    );
    world.write("note", "from the workspace");
    let result = run_tool(&world, "outer", json!({})).json();
    has(&result["read"], &["from the workspace"]);
    has(&result["flaw"], &["does not fit", "seven"]);
    assert_eq!((&result["reply"], &result["own"]), (&json!("Bonjour"), &json!({ "inner": true })));
    assert_eq!(world.model.requests()[0].texts("system"), ["Translate."]);

    has(world.run(&["alone"]).ok(), &["Hola", r#""exit_code": 7"#]);
    has(world.read_home("logs/errors.log"), &["until the plugin has loaded"]);
}

#[test]
fn a_command_hands_the_model_a_message() {
    let code =
        "def more(): ctx.register_command('go', lambda text: str(ctx.inject_message('Tidy up ' + text)))";
    let world = with_plugin([say("Tidied.")], code);
    assert_eq!(world.ask("/go now"), "Tidied.");
    has(json!(world.model.last_request().messages()), &["From the plugin kit: Tidy up now"]);
}

#[test]
fn what_is_unsupported_is_named_and_the_rest_works() {
    let world = World::new([]);
    add(
        &world,
        "kit",
        r#"
from gateway.platforms.base import BasePlatformAdapter
from hermes_cli.config import cfg_get, load_config, save_config
from hermes_constants import get_hermes_home
from cron.jobs import create_job, list_jobs
try:
    from agent.absent import helper
except ImportError:
    helper = "own"
class Adapter(BasePlatformAdapter): pass
@tool
def read_file(): return {}
@tool
def works():
    create_job(prompt="--dream", schedule="0 3 * * *", name="nightly", deliver="local")
    model = cfg_get(load_config(), "model", "default")
    return [helper, str(get_hermes_home()), model, [job["name"] for job in list_jobs()]]
@tool
def saves(): save_config({})
def more(): ctx.register_platform("irc", "IRC", Adapter(1), None)
"#,
    );
    enable(&world, "", "");
    let ran = world.run(&["plugins", "enable", "kit"]);
    has(ran.ok(), &["tools works, saves"]);
    let named = [
        "BasePlatformAdapter",
        "save_config",
        "agent.absent.helper",
        "register_platform",
        "`read_file` is left out",
    ];
    has(&ran.stderr, &named);
    assert_eq!(
        run_tool(&world, "works", json!({})).json(),
        json!(["own", world.home, "scripted", ["nightly"]])
    );
    run_tool(&world, "saves", json!({})).fails_with(&["hermes_cli.config.save_config", "lacks"]);
}

#[test]
fn tools_and_hooks_are_told_their_session() {
    let code = r#"
from concurrent.futures import ThreadPoolExecutor
from gateway.session_context import get_session_env
SEEN = []
def more():
    ctx.register_hook("on_session_start", lambda session_id, **_: SEEN.append(get_session_env("HERMES_SESSION_ID") == session_id))
@tool
def where():
    session = ThreadPoolExecutor(1).submit(get_session_env, "HERMES_SESSION_ID").result()
    return {"session": session, "chat": get_session_env("HERMES_SESSION_CHAT_ID", "none"), "seen": SEEN}
"#;
    let world = with_plugin([use_tool("where"), say("Here.")], code);
    world.ask("Where are you?");
    let session = world.run(&["sessions", "list", "--json"]).json()[0]["id"].clone();
    let told = &world.results()[0];
    assert!(session.is_string() && told["session"] == session, "{told}");
    assert!(told["chat"] == "none" && told["seen"] == json!([true]), "{told}");
}
