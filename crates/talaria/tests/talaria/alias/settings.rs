//! Hermes' settings and variables.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use talaria_testkit::{Server, call, say};

use crate::world::{World, has};

#[test]
fn variables_stand_for_settings() {
    let world = World::new([say("One."), say("Two.")]);
    world.configure("timezone: UTC\nagent: {max_turns: 7, system_prompt: Be terse.}\n");
    world.ask("hi");
    has(world.model.last_request().texts("system")[0], &["Be terse."]);

    world.write_home(
        ".env",
        "HERMES_TIMEZONE=' Asia/Taipei'\nHERMES_MAX_ITERATIONS=60\nHERMES_API_TIMEOUT=1800.0\nHERMES_MAX_TOKENS=321\n\
         HERMES_EPHEMERAL_SYSTEM_PROMPT=请用中文\nHERMES_INFERENCE_MODEL=other\nHERMES_INFERENCE_PROVIDER=deepseek\n",
    );
    assert_eq!(world.run(&["-z", "hi"]).stderr, "");
    let request = world.model.last_request();
    has(&request.body, &["请用中文", "+08:00", "321"]);
    assert!(request.json["model"] == "other" && !request.body.contains("Be terse."));
    let get = |key| world.run(&["config", "get", key]).ok().trim().to_owned();
    assert_eq!(
        ["agent.max_turns", "model.request_timeout_seconds", "model.provider"].map(get),
        ["7", "1800", "custom"]
    );

    world.configure("");
    assert_eq!(get("agent.max_turns"), "60");
    world.write_home(".env", "HERMES_TIMEZONE=Mars\nHERMES_MAX_ITERATIONS=0\n");
    has(
        world.run(&["config", "check"]).stderr,
        &[
            "HERMES_TIMEZONE has no effect, as it must be a time zone",
            "HERMES_MAX_ITERATIONS has no effect, as it must be a whole",
        ],
    );
}

#[test]
fn the_yolo_variable_is_as_the_option() {
    let remove = || [call("terminal", json!({ "command": "rm -rf build" })), say("Done.")];
    let world = World::new(remove().into_iter().chain(remove()));
    world.write("build/a", "kept");
    for (value, left) in [("0", "kept"), ("True", "")] {
        world.write_home(".env", format!("HERMES_YOLO_MODE={value}\n"));
        world.ask("Clean up");
        assert_eq!(world.read("build/a"), left);
    }
}

#[test]
fn what_only_hermes_reads_is_named_when_asked_and_not_at_each_start() {
    let world = World::with(Server::with(|_| say("Hello.")));
    world.configure("display: {skin: ares, show_reasonin: true}\nkanban: {failure_limit: 2}\n");
    world.write_home(".env", "HERMES_REDACT_SECRETS=false\nHERMES_KANBAN_DB=x\nHERMES_ACCEPT_HOOKS=1\n");
    let started = world.run(&["-z", "hi"]).stderr;
    has(&started, &["did you mean `display.show_reasoning`"]);
    assert_eq!(started.lines().count(), 1, "{started}");

    let open = world.home.join(".env");
    std::fs::set_permissions(&open, PermissionsExt::from_mode(0o644)).unwrap();
    for said in [world.run(&["config", "check"]).stderr, world.run(&["doctor", "--fix"]).stdout] {
        has(
            &said,
            &["not supported: display.skin.", "kanban. Use subagents", "SECRETS. Secrets are", "KANBAN_DB"],
        );
        assert!(!said.contains("ACCEPT_HOOKS"), "{said}");
    }
    assert_eq!(open.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    has(
        world.run(&["config", "set", "streaming.cursor", "_"]).stderr,
        &["not supported", "`display.platforms`"],
    );
}

#[test]
fn blocked_sites_are_denied() {
    let world = World::new([]);
    let verdict = |enabled: bool, url: &str| {
        let domains = ["https://www.Bad.example/news", "*.worse.example", "ads.example?id=1", ".dot.example"];
        let list = json!({ "enabled": enabled, "domains": domains });
        world.configure(&format!("security: {{website_blocklist: {list}}}\n"));
        world.run(&["policy", "explain", "web_extract", url]).stdout.contains("host:")
    };
    assert!(verdict(true, "https://bad.example/") && verdict(true, "https://a.bad.example/"));
    assert!(verdict(true, "https://a.worse.example/"));
    assert!(verdict(true, "https://ads.example/") && verdict(true, "https://a.dot.example/"));
    assert!(!verdict(true, "https://notbad.example/") && !verdict(false, "https://bad.example/"));
}
