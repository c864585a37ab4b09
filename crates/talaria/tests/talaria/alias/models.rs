//! Hermes' settings and commands that shape a request to a model.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Received, Server, call, counterpart, fail, say};

use crate::delivery::Running;
use crate::gateway::Bot;
use crate::world::{World, has};

/// The request, and what was said on stderr.
fn sent(config: &str, model: &str) -> (Received, String) {
    let world = World::new([say("Done.")]);
    world.configure(config);
    let ran = world.run(&["chat", "-m", model, "-q", "hi"]);
    ran.ok();
    (world.model.last_request(), ran.stderr)
}

#[test]
fn the_fast_tier_is_asked_only_of_models_that_have_one() {
    let fast = "agent: {service_tier: priority}";
    assert_eq!(sent(fast, "openai/gpt-5").0.json["service_tier"], "priority");
    assert_eq!(sent("agent: {service_tier: normal}", "gpt-5").0.json["service_tier"], Value::Null);
    let (claude, _) = sent(&format!("  api_mode: anthropic_messages\n{fast}"), "claude-opus-5-5");
    assert_eq!(
        (&claude.json["speed"], &*claude.headers["anthropic-beta"]),
        (&json!("fast"), "fast-mode-2026-02-01")
    );
    let (older, _) = sent(&format!("  api_mode: anthropic_messages\n{fast}"), "claude-opus-4-7");
    assert!(older.json["speed"].is_null() && sent(fast, "gpt-5.3-codex").0.json["service_tier"].is_null());
    let (other, said) = sent(fast, "qwen3");
    assert_eq!(other.json["service_tier"], Value::Null);
    has(said, &["`model.service_tier` has no effect on qwen3"]);
}

#[test]
fn an_effort_and_a_hint_go_to_the_models_that_are_named() {
    let config = "agent: {reasoning_effort: low, reasoning_overrides: {Maker/Deep-1.5: high}, tool_use_enforcement: [DEEP]}";
    for (model, effort, is_urged) in [("deep-1-5", "high", true), ("gpt-5", "low", false)] {
        let (request, said) = sent(config, model);
        assert_eq!(
            (&request.json["reasoning_effort"], request.body.contains("make the call in")),
            (&json!(effort), is_urged)
        );
        assert!(!said.contains("warning"), "{said}");
    }
    assert!(sent("agent: {tool_use_enforcement: true}", "plain").0.body.contains("make the call in"));
    assert!(!sent("agent: {tool_use_enforcement: off}", "gpt-5").0.body.contains("make the call in"));
}

#[test]
fn a_tier_an_effort_and_a_personality_are_the_sessions_until_made_global() {
    let bot = Bot::new(
        "agent: {personalities: {Terse: Use five words.}, reasoning_overrides: {gpt-5: high}}\n\
         personalities: {coach: {system_prompt: Cheer., tone: warm}}\ndisplay: {personality: terse}",
    );
    let _daemon = bot.start();
    let request = |text: &str| {
        bot.exchange(text, &format!("re: {text}"));
        bot.request_for(text)
    };
    has(request("one").texts("system")[0], &["Use five words."]);
    has(bot.exchange("/personality", "coach"), &["Terse"]);
    bot.exchange("/personality pirate", "no such personality");
    for (command, answer) in [
        ("/personality Coach", "coach"),
        ("/model gpt-5", "gpt-5"),
        ("/fast on", "costs more"),
        ("/reasoning low", "low"),
    ] {
        bot.exchange(command, answer);
    }
    let two = request("two");
    has(two.texts("system")[0], &["Cheer.\nTone: warm"]);
    assert!(!two.body.contains("five words"));
    assert_eq!([&two.json["service_tier"], &two.json["reasoning_effort"]], ["priority", "low"]);
    bot.exchange("/new", "new session");
    let three = request("three");
    assert!(three.body.contains("five words") && three.json["service_tier"].is_null());
    bot.exchange("/personality none --global", "now the default");
    assert!(!request("four").body.contains("five words"));
    has(bot.world.read_home("config.yaml"), &["personality: none"]);

    bot.configure("display: {personality: kawaii}");
    has(bot.world.run(&["config", "check"]).stderr, &["`personalities` has no `kawaii`"]);
}

#[test]
fn the_first_messages_outlast_every_summary() {
    let is_summary = |request: &Received| request.body.contains("You keep the notes");
    let model = Server::with(move |request| say(if is_summary(request) { "Notes." } else { "Noted." }));
    let bot = Bot::with(model, "compression: {protect_first_n: 2}");
    let _daemon = bot.start();
    for (round, words) in [["walrus", "heron"], ["otter", "crane"]].into_iter().enumerate() {
        for word in words {
            bot.exchange(
                &format!("{word} {}", "pad ".repeat(if word == "walrus" { 0 } else { 200 })),
                "Noted.",
            );
        }
        bot.exchange("/compress here 1", "summarised");
        bot.exchange(&format!("round {round}"), "Noted.");
    }
    let last = bot.request_for("round 1");
    has(last.texts("user")[0], &["User: walrus\nAssistant: Noted."]);
    assert!(!last.body.contains("heron"));
}

/// Prints its port, and passes each connection on to the port that it is given.
const TLS_FRONT: &str = r#"
import asyncio, ssl, sys, trustme
authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
authority.issue_cert("127.0.0.1").configure_cert(tls)
authority.cert_pem.write_to_path("authority.pem")
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def serve(reader, writer):
    inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())
"#;

#[test]
fn a_providers_private_authority_is_trusted_only_if_named() {
    let world = World::with(Server::with(|_| say("Secured.")));
    let mut python = Command::new(counterpart("hermes-plugins/bin/python"));
    python
        .args(["-c", TLS_FRONT, world.model.origin.rsplit(':').next().unwrap()])
        .current_dir(&world.workspace);
    let mut front = Running(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(front.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ask = |verify: &str| {
        let own = format!(
            "{{base_url: 'https://127.0.0.1:{port}/v1', model: m, context_length: 64000, ssl_verify: {verify}}}"
        );
        world.write_home("config.yaml", format!("model: {{provider: own}}\nproviders: {{own: {own}}}\n"));
        world.run(&["-z", "hi"])
    };
    ask("true").fails_with(&["certificate"]);
    ask("absent.pem").fails_with(&["providers.own.ssl_verify", "cannot read absent.pem"]);
    for verify in ["authority.pem", "true, ssl_ca_cert: authority.pem", "0, ssl_ca_cert: absent.pem"] {
        assert_eq!(ask(verify).ok(), "Secured.\n");
    }
}

#[test]
fn a_reset_has_a_model_that_is_down_tried_at_once() {
    let (world, spare) =
        (World::new([fail(402, "no credit"), say("Main.")]), Server::with(|_| say("Spare.")));
    world.configure(&format!("fallback_providers: [{{model: spare, base_url: '{}'}}]", spare.base_url()));
    assert_eq!([world.ask("one"), world.ask("two")], ["Spare."; 2]);
    has(world.run(&["auth", "reset", "openrouter"]).ok(), &["No model of openrouter is down"]);
    has(world.run(&["auth", "reset", "custom"]).ok(), &["tries scripted (custom) again"]);
    assert_eq!(world.ask("three"), "Main.");
}

#[test]
fn spending_is_narrowed_to_a_source_and_the_log_to_a_part() {
    let world = World::new([call("todo", json!({})), say("One."), say("Two.")]);
    world.ask("one");
    world.run(&["chat", "--source", "bots:night", "-q", "two"]).ok();
    let requests =
        |source| world.run(&["insights", "--json", "--source", source]).json()["total"]["requests"].clone();
    assert_eq!([requests("cli"), requests("bots"), requests("bot")], [2, 1, 0]);

    let lines = |part| world.run(&["logs", "--component", part]).ok().to_owned();
    assert!(!lines("tools").is_empty() && lines("tools").lines().all(|line| line.contains("todo")));
    assert!(lines("agent").contains("Plan") && !lines("agent").contains("todo"));
    assert_eq!([lines("cron"), world.run(&["logs", "gui"]).ok().to_owned()], [""; 2]);
}

#[test]
fn a_picture_has_a_timeout_of_its_own() {
    let slow = Server::with(|_| talaria_testkit::Response::new(200, "image/png", Vec::new()).then_stall());
    let arguments = json!({ "image_url": format!("{}/a.png", slow.origin), "question": "What?" });
    let world = World::new([call("vision_analyze", arguments), say("Too slow.")]);
    world.configure(
        "auxiliary: {vision: {download_timeout: 1}}\nweb: {retries: 0}\nsecurity: {allow_private_urls: true}",
    );
    world.ask("look");
    has(&world.results()[0], &[" 1 s"]);
}
