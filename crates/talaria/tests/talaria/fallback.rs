//! Fallback that is watched, auxiliary models, and local-only.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, call, fail, say};

use crate::world::{Ran, World, has};

fn always(response: Response) -> Server {
    Server::with(
        move |request| if request.method == "POST" { response.clone() } else { fail(404, "no such route") },
    )
}

fn entry(server: &Server, more: &str) -> String {
    format!("{{provider: custom, model: spare, base_url: '{}', {more}}}", server.base_url())
}

fn with_fallback(primary: Server, spare: &Server, more: &str) -> World {
    let world = World::with(primary);
    world.configure(&format!(
        "  api_key: first-key\nfallback_providers: [{}]\n{more}",
        entry(spare, "api_key: second-key")
    ));
    world
}

fn retired() -> Response {
    fail(404, "The model `scripted` has been deprecated and does not exist")
}

fn status(world: &World) -> Value {
    world.run(&["status", "--json"]).json()
}

fn alerts(world: &World) -> Vec<String> {
    let alerts = status(world)["alerts"].as_array().unwrap().clone();
    alerts.iter().map(|alert| alert["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_hundred_runs_ask_a_retired_model_once_and_alert_once() {
    let spare = always(say("from the spare"));
    let world = with_fallback(always(retired()), &spare, "");
    let runs: Vec<Ran> = (0..100).map(|_| world.run(&["-z", "hello"])).collect();

    assert!(runs.iter().all(|ran| ran.ok() == "from the spare\n"));
    assert_eq!((world.model.requests().len(), spare.requests().len()), (1, 100));
    has(&runs[0].stderr, &["scripted (custom) is down", "deprecated"]);
    assert!(runs[1..].iter().all(|ran| ran.stderr.is_empty()));
    assert_eq!(alerts(&world).len(), 1);
    assert_eq!(status(&world)["answering"], "fallback 1");
    has(world.run(&["status"]).ok(), &["down since", "deprecated", "spare (custom)", "answering"]);
}

#[test]
fn runs_that_meet_an_outage_together_raise_one_alert() {
    let world = with_fallback(always(fail(402, "Insufficient credits")), &always(say("ok")), "");
    let children: Vec<_> = (0..8).map(|_| world.spawn(&["-z", "hello"])).collect();
    let runs: Vec<Ran> = children.into_iter().map(Ran::of).collect();
    assert!(runs.iter().all(|ran| ran.ok() == "ok\n"));
    assert_eq!(runs.iter().filter(|ran| ran.stderr.contains("is down")).count(), 1);
    assert_eq!(alerts(&world).len(), 1);
}

#[test]
fn k16_the_fallback_answers_whatever_the_wording_and_sees_only_its_own_key() {
    let spare = always(say("from the spare"));
    let world = with_fallback(always(fail(429, "allowance used up").header("retry-after", "0")), &spare, "");
    let ran = world.run(&["-z", "hello"]);
    assert_eq!(ran.ok(), "from the spare\n");
    has(&ran.stderr, &["allowance used up", "moving on"]);
    for (server, own, other) in
        [(&world.model, "first-key", "second-key"), (&spare, "second-key", "first-key")]
    {
        assert_eq!(server.last_request().headers["authorization"], format!("Bearer {own}"));
        assert!(!format!("{:?}", server.requests()).contains(other));
    }
    assert_eq!(spare.last_request().json["model"], "spare");
}

#[test]
fn a_long_retry_after_is_honoured_by_staying_away() {
    let primary = always(fail(429, "slow down").header("retry-after", "3600"));
    let world = with_fallback(primary, &always(say("ok")), "agent: {fallback_probe_seconds: 0}\n");
    assert_eq!([world.ask("one"), world.ask("two")], ["ok", "ok"]);
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn the_last_sound_model_is_waited_for_as_if_it_were_alone() {
    let spare = Server::script([say("ok"), fail(429, "slow down").header("retry-after", "120")]);
    let world = with_fallback(always(retired()), &spare, "");
    assert_eq!(world.ask("one"), "ok");
    let (mut run, mut said) = (world.spawn(&["-z", "two"]), String::new());
    BufReader::new(run.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    run.kill().unwrap();
    run.wait().unwrap();
    has(said, &["slow down", "retry 1 of 3 in 120"]);
}

#[test]
fn a_model_that_was_asked_for_by_name_is_never_passed_over_in_silence() {
    let world = with_fallback(always(retired()), &always(say("from the spare")), "");
    for _ in 0..2 {
        let ran = world.run(&["-z", "hello", "--model", "typo"]);
        assert_eq!(ran.ok(), "from the spare\n");
        assert_eq!(ran.stderr.matches("typo (custom) is down").count(), 1, "{ran:?}");
    }
    assert_eq!((world.model.requests().len(), alerts(&world).len()), (1, 1));
}

#[test]
fn a_fallback_with_a_smaller_window_is_sent_no_more_than_fits() {
    // Like Ollama, it would take any request and drop the start.
    let spare = always(say("from the spare"));
    let world = World::new([say("1"), say("2"), say("3"), say("4"), retired()]);
    world.configure(&format!("fallback_providers: [{}]\n", entry(&spare, "context_length: 4096")));
    let long = "many words. ".repeat(500);
    world.ask(&long);
    for _ in 0..3 {
        world.run(&["chat", "-c", "-q", &long]).ok();
    }
    assert_eq!(world.run(&["chat", "-c", "-q", "And now?"]).ok(), "from the spare\n");
    assert!(spare.requests().iter().all(|request| request.body.len() < 4096 * 4));
    has(&spare.last_request().body, &["A summary of the conversation", "And now?"]);
}

#[test]
fn a_probe_finds_the_recovery_and_the_owner_hears_of_it_once() {
    let mended = Arc::new(AtomicBool::new(false));
    let up = Arc::clone(&mended);
    let primary = Server::with(move |_| if up.load(Relaxed) { say("from the primary") } else { retired() });
    let world =
        with_fallback(primary, &always(say("from the spare")), "agent: {fallback_probe_seconds: 0}\n");
    assert_eq!([world.ask("one"), world.ask("two")], ["from the spare"; 2]);
    assert_eq!((world.model.requests().len(), alerts(&world).len()), (2, 1));

    mended.store(true, Relaxed);
    let ran = world.run(&["-z", "three"]);
    assert_eq!(ran.ok(), "from the primary\n");
    has(&ran.stderr, &["works again"]);
    assert_eq!(world.run(&["-z", "four"]).stderr, "");
    assert_eq!((alerts(&world).len(), &status(&world)["answering"]), (2, &json!("model")));
}

#[test]
fn a_new_key_is_tried_at_once() {
    let primary = Server::with(|request| match request.headers["authorization"].as_str() {
        "Bearer good" => say("from the primary"),
        _ => fail(401, "Incorrect API key"),
    });
    let world = with_fallback(primary, &always(say("from the spare")), "");
    assert_eq!(world.ask("one"), "from the spare");
    world.run(&["config", "set", "model.api_key", "good"]).ok();
    assert_eq!(world.ask("two"), "from the primary");
    has(&alerts(&world)[0], &["works again"]);
}

#[test]
fn the_conversation_survives_a_fallback_in_the_middle_of_a_turn() {
    let spare = always(say("It says 你好."));
    let world =
        with_fallback(Server::script([call("read_file", json!({ "path": "a.txt" })), retired()]), &spare, "");
    world.write("a.txt", "你好");
    let json = world.run(&["chat", "-q", "What is in a.txt?", "--output", "json"]).json();
    assert_eq!([&json["answer"], &json["model"]], ["It says 你好.", "spare"]);
    has(&spare.last_request().body, &["What is in a.txt?", "你好"]);
}

#[test]
fn a_refused_request_moves_on_without_marking_the_model_down() {
    let primary = Server::script([fail(400, "this content is not allowed"), say("from the primary")]);
    let world = with_fallback(primary, &always(say("from the spare")), "");
    has(world.run(&["-z", "one"]).stderr, &["failed on this request", "not allowed"]);
    assert_eq!((world.ask("two").as_str(), alerts(&world).len()), ("from the primary", 0));
}

#[test]
fn with_nothing_else_left_a_model_that_is_down_is_still_tried() {
    let world = World::new([fail(402, "Insufficient credits"), say("topped up")]);
    world.run(&["-z", "one"]).fails_with(&["Insufficient credits"]);
    assert_eq!(world.ask("two"), "topped up");

    let world = with_fallback(always(retired()), &always(fail(402, "Insufficient credits")), "");
    world.run(&["-z", "one"]).fails_with(&[
        "no model could answer",
        "deprecated",
        "fallback 1",
        "Insufficient credits",
    ]);
}

#[test]
fn a_primary_with_no_key_falls_back_but_a_slip_on_the_command_line_does_not() {
    let (world, spare) = (World::unconfigured(), always(say("from the spare")));
    let primary = format!("{{base_url: '{}', default: big, key_env: MISSING_KEY}}", world.model.base_url());
    world.write_home(
        "config.yaml",
        format!("model: {primary}\nfallback_providers: [{}]\n", entry(&spare, "")),
    );
    let ran = world.run(&["-z", "one"]);
    assert_eq!(ran.ok(), "from the spare\n");
    has(&ran.stderr, &["MISSING_KEY"]);
    assert_eq!((world.run(&["-z", "two"]).stderr.as_str(), alerts(&world).len()), ("", 1));
    world.run(&["-z", "other", "--provider", "ollama", "-m", "absent"]).ok();
    assert!(!alerts(&world).concat().contains("works again"));
    world.run(&["-z", "three", "--provider", "nosuch"]).fails_with(&["no provider `nosuch`"]);
}

#[test]
fn local_only_reaches_no_cloud_model_by_fallback_or_auxiliary_task() {
    let (cloud, own) = (always(say("from the cloud")), always(say("from my own")));
    let far = entry(&cloud, "is_local: false");
    let lists = format!(
        "fallback_providers: [{far}, {}]\nauxiliary: {{title_generation: {far}, compression: {far}}}\n",
        entry(&own, "context_length: 3000")
    );
    for (setting, flags) in [("local_only: true\n", &[][..]), ("", &["--local-only"][..])] {
        let world = World::with(always(retired()));
        world.configure(&format!("{lists}{setting}"));
        let ran = world.run(&[&["chat", "-q", "a secret"], flags].concat());
        assert_eq!(ran.ok(), "from my own\n");
        has(&ran.stderr, &["is not local"]);
        // A session that was marked stays marked.
        let later = (0..6).map(|_| world.run(&["chat", "-c", "-q", &"more secrets. ".repeat(150)]).stderr);
        has(later.collect::<String>(), &["`auxiliary.compression` is not used", "summarised"]);
    }
    assert_eq!(cloud.requests().len(), 0);

    let world = World::with(cloud);
    world.configure("  is_local: false\nlocal_only: true\n");
    world.run(&["-z", "a secret"]).fails_with(&["is not local", "local-only"]);
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn a_title_model_names_each_new_session_once() {
    let (world, titler) = (World::with(always(say("ok"))), always(say("“报税”\n")));
    world.configure(&format!("auxiliary: {{title_generation: {}}}\n", entry(&titler, "")));
    for _ in 0..2 {
        world.run(&["chat", "-q", "帮我报税"]).ok();
    }
    world.run(&["chat", "-c", "-q", "继续"]).ok();
    assert_eq!(titler.requests().len(), 2);
    let sessions = world.run(&["sessions", "list", "--json"]).json();
    assert_eq!(sessions[1]["title"], "报税");
    has(&sessions[0]["title"], &["报税 ("]);
}

#[test]
fn titles_can_be_switched_off() {
    let (world, titler) = (World::with(always(say("ok"))), always(say("A title")));
    world.configure(&format!("auxiliary: {{title_generation: {}}}\n", entry(&titler, "enabled: false")));
    assert_eq!(world.run(&["-z", "one"]).stderr, "");
    assert_eq!(titler.requests().len(), 0);
    world.run(&["config", "set", "auxiliary.title_generation.enabled", "yes"]).ok();
    world.ask("two");
    assert_eq!(titler.requests().len(), 1);
}

#[test]
fn a_vision_model_puts_images_into_words_and_its_failure_is_told() {
    let (world, eyes) = (World::with(always(say("ok"))), Server::script([say("a red square")]));
    world.configure(&format!("auxiliary: {{vision: {}}}\n", entry(&eyes, "")));
    world.write("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    world.run(&["chat", "-q", "What is this?", "--image", "a.png"]).ok();
    has(&eyes.last_request().body, &["data:image/png;base64,", "What is this?"]);
    let sent = world.model.last_request().body;
    assert!(sent.contains("a red square") && !sent.contains("base64"), "{sent}");

    has(world.run(&["chat", "-q", "And this?", "--image", "a.png"]).stderr, &["`auxiliary.vision` failed"]);
    has(&world.model.last_request().body, &["data:image/png;base64,"]);
}
