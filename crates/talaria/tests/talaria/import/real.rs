//! The installed Hermes writes a home against the scripted model, and goes on using it between two imports.

use std::process::Command;

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, calls, counterpart, fail, reply_json, say};

use super::{counts, hermes_home, import, job, sessions, write_hermes};
use crate::world::{World, has};

const INSIDE: &str = "TALARIA_TEST_IS_OFFLINE";
const SUMMARY: &str = "They spoke of many things.";

/// Hermes' defaults contact other hosts, so the test runs itself again where there is only loopback.
fn is_offline() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let enter = "import os, sys; from compare.isolation import raise_loopback as up; up(); os.execv(sys.argv[1], sys.argv[1:])";
    let ran = Command::new("unshare")
        .args([
            "--map-root-user",
            "--net",
            "--pid",
            "--mount-proc",
            "--kill-child",
            "python3",
            "-B",
            "-c",
            enter,
        ])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench"))
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success() && said.contains("1 passed"), "{said}");
    false
}

fn obey(request: &Received) -> Response {
    let Some(last) = request.messages().last() else { return fail(404, "no such route") };
    let said = last["content"].as_str().filter(|_| last["role"] == "user").unwrap_or_default();
    let named: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("call ")?.split_once(' ')).collect();
    if request.json["stream"] == true {
        let wanted: Vec<_> =
            named.iter().map(|&(tool, json)| (tool, tool, serde_json::from_str(json).unwrap())).collect();
        return if wanted.is_empty() { say("Done.") } else { calls(&wanted) };
    }
    // Hermes streams neither a job nor a summary.
    let wanted: Vec<_> = named.iter().map(|(tool, json)| super::sessions::call(tool, tool, json)).collect();
    let message = json!({ "role": "assistant", "content": SUMMARY, "tool_calls": wanted });
    reply_json(200, &json!({ "choices": [{ "index": 0, "message": message, "finish_reason": "stop" }] }))
}

fn live_with_hermes(world: &World, arguments: &[&str]) -> Value {
    let home = hermes_home(world);
    let ran = Command::new(counterpart("hermes-0.19.0/bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/talaria/import/live_with_hermes.py"))
        .args(arguments)
        .current_dir(&world.workspace)
        .env_clear()
        .envs([
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("LANG", "C.UTF-8"),
            ("MODEL_URL", &world.model.base_url()),
        ])
        .envs([("HOME", home.parent().unwrap()), ("HERMES_HOME", &home)])
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    serde_json::from_str(String::from_utf8_lossy(&ran.stdout).lines().last().unwrap()).unwrap()
}

#[test]
fn a_home_that_hermes_wrote_comes_over_and_is_caught_up_with() {
    if !is_offline() {
        return;
    }
    let mut world = World::unconfigured();
    world.model = Server::lenient(obey);
    let model = format!("provider: custom, default: scripted, base_url: '{}'", world.model.base_url());
    let config = format!(
        "model: {{{model}, api_key: '${{TEA_KEY}}', context_length: 64000}}\n\
         auxiliary: {{title_generation: {{enabled: false}}}}\n\
         platforms: {{webhook: {{enabled: true}}}}\n\
         security: {{tirith_enabled: false, allow_lazy_installs: false}}\n"
    );
    write_hermes(&world, "config.yaml", config);
    write_hermes(&world, ".env", "TEA_KEY=oolong-0123456789\nWEBHOOK_ENABLED=true\n");
    write_hermes(&world, "SOUL.md", "You keep a tea house.\n");
    let ids = live_with_hermes(&world, &[]);
    let id = |name: &str| ids[name].as_str().unwrap();
    assert!(hermes_home(&world).join("state.db-wal").metadata().unwrap().len() > 0);

    let planned = import(&world, &["--dry-run"]);
    assert!(!world.home.exists());
    let report = import(&world, &["--yes"]);
    assert_eq!(counts(&planned, "sessions"), counts(&report, "sessions"));
    assert_eq!(counts(&report, "sessions"), [7, 0, 0, 0], "{report}");
    has(
        &report,
        &[
            "scripts/stock.sh:2",
            "stock: stock.sh runs with your rights",
            "/vault/",
            "must not run the same jobs",
        ],
    );
    assert!(!report.contains("oolong-0123456789"));

    for source in ["cron:prices", "subagent:parent"] {
        assert_eq!(
            world.run(&["sessions", "list", "--json", "--source", source]).json()[0]["source"],
            source
        );
    }
    has(world.run(&["sessions", "search", "烏龍"]).ok(), &[id("first")]);
    has(world.run(&["sessions", "search", "42pots"]).ok(), &[id("first")]);
    has(world.run(&["-p", "work", "sessions", "search", "quarterly"]).ok(), &[id("work")]);
    has(world.run(&["webhook", "list"]).ok(), &["orders"]);
    has(world.run(&["pairing", "list"]).ok(), &["telegram", "42", "Mei"]);
    let usage: Value = serde_json::from_str(&world.read_home("skills/.usage.json")).unwrap();
    assert_eq!(usage["brew"]["pinned"], true);
    has(world.run(&["cron", "run", "stock"]).ok(), &["12 tins"]);
    assert_eq!(job(&world, "prices")["enabled"], true);

    let strict = Server::with(obey);
    world.run(&["config", "set", "model.base_url", &strict.base_url()]).ok();
    // Each message is on record once, and the model sees what it saw under Hermes.
    let shown = world.run(&["sessions", "show", "inplace"]).ok().to_owned();
    assert!((0..40).all(|turn| shown.matches(&format!("inplaceanswer{turn}\n")).count() == 1), "{shown}");
    assert_ne!(id("chained"), "chained");
    for name in ["inplace", "chained"] {
        world.run(&["-r", id(name), "-z", "Where were we?"]).ok();
        let sent = strict.last_request().body;
        has(
            &sent,
            &[SUMMARY, &format!("{name}question0"), &format!("{name}answer39"), &format!("{name}afterwards")],
        );
        assert!(!sent.contains(&format!("{name}answer10")) && !sent.contains("CONTEXT COMPACTION"));
    }

    assert_eq!(counts(&import(&world, &[]), "sessions"), [0, 0, 7, 0]);
    live_with_hermes(&world, &[id("first")]);
    let report = import(&world, &[]);
    assert_eq!(
        (counts(&report, "sessions"), counts(&report, "memory entries")),
        (vec![0, 1, 6, 0], vec![1, 0, 1, 0])
    );
    assert_eq!(sessions(&world).len(), 5);
    world.run(&["-r", "Tea", "-z", "What do I drink?"]).ok();
    let sent = strict.last_request();
    has(
        &sent.body,
        &[
            "You keep a tea house",
            "使用者住在台北。",
            "Likes jasmine.",
            "Brew tea.",
            "42pots",
            "And jasmine too",
        ],
    );
    assert_eq!(sent.headers["authorization"], "Bearer oolong-0123456789");
    assert_eq!(sent.body.matches("喜歡烏龍茶").count(), 1);
}
