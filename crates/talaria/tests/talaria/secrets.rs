//! Secrets are usable without being readable.

use serde_json::json;
use talaria_testkit::{Response, call, fail, say, stream};

use crate::stand_in::StandIn;
use crate::world::{World, has};

const TOKEN: &str = "1234:FAKEfakeFAKE";

fn with_token(script: impl IntoIterator<Item = Response>, holders: &str) -> World {
    let world = World::new(script);
    world.write_home(".env", format!("BOT_TOKEN={TOKEN}\n"));
    world
        .configure(&format!("security: {{allow_private_urls: true}}\nsecrets: {{BOT_TOKEN: [{holders}]}}\n"));
    world
}

/// All that a run leaves to be read.
pub fn traces(world: &World) -> String {
    let logs =
        ["agent.log", "errors.log", "events.jsonl"].map(|name| world.read_home(&format!("logs/{name}")));
    let shown = [&["sessions", "export"][..], &["status"]].map(|command| world.run(command).ok().to_owned());
    let sent = world.model.requests().into_iter().map(|request| request.body);
    logs.into_iter().chain(shown).chain(sent).collect()
}

#[test]
fn a_command_that_holds_a_secret_can_use_it_and_the_model_sees_a_mask() {
    let sh = |command: &str| call("terminal", json!({ "command": command }));
    let world = with_token(
        [
            sh("printenv BOT_TOKEN"),
            sh("printenv BOT_TOKEN | wc -c"),
            sh("printenv BOT_TOKEN > f; wc -c < f"),
            say("Done."),
        ],
        "printenv",
    );
    world.run(&["chat", "-v", "-q", "Use it"]).ok();
    assert_eq!(
        world.results().iter().map(|result| &result["output"]).collect::<Vec<_>>(),
        ["«secret:BOT_TOKEN»", "0", "0"]
    );
    assert!(!traces(&world).contains(TOKEN));
}

#[test]
fn k43_a_token_in_a_failing_url_is_in_no_log_error_or_reply() {
    // No client accepts this status line, so the request fails with an error that knows its URL.
    let server = StandIn::with(|_| Response::new(0, "text/plain", Vec::new()));
    let url = format!("{}/send?token=${{BOT_TOKEN}}", server.origin);
    let halves = [json!({ "content": "It is 1234:FAKE" }), json!({ "content": "fakeFAKE, I think." })];
    let holder = format!("'host:{}'", server.origin.trim_start_matches("http://"));
    let world = with_token(
        [call("http_request", json!({ "url": url, "body": "hi" })), stream(&halves, "stop")],
        &holder,
    );
    let ran = world.run(&["chat", "-v", "-q", &format!("Send with {TOKEN}")]);

    has(server.paths().concat(), &["FAKEfakeFAKE"]);
    assert_eq!(ran.ok(), "It is «secret:BOT_TOKEN», I think.\n");
    assert!(!(traces(&world) + &ran.stderr).contains("FAKEfake"));

    let world = with_token([], "");
    let provider = StandIn::with(|request| fail(400, &format!("no route {}", request.path)));
    world.write_home(
        "config.yaml",
        format!("model: {{default: m, base_url: '{}/bot${{BOT_TOKEN}}/v1'}}", provider.origin),
    );
    let ran = world.run(&["chat", "-v", "-q", "hello"]);
    ran.fails_with(&["no route"]);
    assert!(!(traces(&world) + &ran.stderr).contains("FAKEfake"), "{ran:?}");
}

#[test]
fn k44_a_mask_is_never_written_back_and_no_command_is_altered() {
    let key = "sk-demo-0123456789abcdef";
    let patch =
        json!({ "mode": "replace", "path": "app.conf", "old_string": "port=1", "new_string": "port=2" });
    let world = World::new([
        call("read_file", json!({ "path": "app.conf" })),
        call("write_file", json!({ "path": "app.conf", "content": "token=«secret:sk-…»\nport=2\n" })),
        call("terminal", json!({ "command": "echo 'token=«secret:sk-…»' > app.conf" })),
        call("patch", patch),
        call("terminal", json!({ "command": format!("echo {key}2 > new.conf") })),
        say("Done."),
    ]);
    world.write("app.conf", format!("token={key}\nport=1\n"));
    world.ask("Change the port");
    assert_eq!(world.results()[0]["content"], "1|token=«secret:sk-…»\n2|port=1");
    world.results()[1..3].iter().for_each(|result| has(result, &["hold a mask"]));
    assert_eq!(
        [world.read("app.conf"), world.read("new.conf")],
        [format!("token={key}\nport=2\n"), format!("{key}2\n")]
    );
    assert!(!world.run(&["sessions", "export"]).ok().contains(key));
}

#[test]
fn masks_leave_ordinary_text_alone_and_never_split_a_character() {
    let mask = talaria_core::Mask::new([("K".to_owned(), "hunter2密码".to_owned())]);
    let ordinary = "task-0123456789abcdef0123 sk-learn-is-a-library-for-python hf_hub_download -----BEGIN PRIVATE KEY-----";
    assert_eq!(mask.hide(ordinary), ordinary);
    let pem = format!(
        "1|-----BEGIN OPENSSH PRIVATE KEY-----\n2|{}\n3|-----END OPENSSH PRIVATE KEY-----",
        "Ab3/".repeat(17)
    );
    assert!(!mask.hide(&pem).contains("Ab3/"));

    let (mut random, pieces) = (
        fastrand::Rng::with_seed(4),
        ["hunter2密码", "sk-", "0123456789abcdef", "密", " ", "AKIA", "PRIVATE KEY-----", "-----BEGIN "],
    );
    for _ in 0..2000 {
        let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let hidden = mask.hide(&text);
        assert!(!hidden.contains("hunter2") && !hidden.contains(" sk-0123456789abcdef"), "{text}: {hidden}");
    }
}

#[test]
fn only_variables_that_are_passed_through_reach_commands() {
    let world = World::new([
        call(
            "terminal",
            json!({ "command": "echo $EDITOR,$MY_API_KEY,$DATABASE_URL$REGION,${NPM_TOKEN:+given}" }),
        ),
        say("Done."),
    ]);
    world.write_home(".env", "REGION=north\n");
    world.configure("terminal: {env_passthrough: [REGION, NPM_TOKEN]}\n");
    let run = world
        .command(&["-z", "Show"])
        .envs([
            ("EDITOR", "vi"),
            ("MY_API_KEY", "k"),
            ("DATABASE_URL", "postgres://u:pw@db.test/a"),
            ("NPM_TOKEN", "t"),
        ])
        .spawn();
    crate::world::Ran::of(run.unwrap()).ok();
    assert_eq!(world.results()[0]["output"], "vi,,north,given");
}

#[test]
fn a_rule_takes_a_secret_from_its_holder() {
    let world =
        with_token([call("terminal", json!({ "command": "printenv BOT_TOKEN" })), say("Done.")], "printenv");
    world.run(&["config", "set", "approvals.deny", "secret:BOT_TOKEN"]).ok();
    world.ask("Use it");
    assert_eq!(world.results()[0]["output"], "");
}

#[test]
fn a_token_in_a_variables_address_is_masked() {
    let world = World::new([call("read_file", json!({ "path": "notes" })), say("Read.")]);
    let address = "https://robots.example/send?to=ops&access_token=0123456789FAKE";
    world.write_home(".env", format!("DINGTALK_WEBHOOK_URL={address}\n"));
    world.write("notes", address);
    world.ask("Read the notes");
    let seen = world.model.last_request().body;
    assert!(seen.contains("to=ops") && !seen.contains("FAKE"), "{seen}");
}
