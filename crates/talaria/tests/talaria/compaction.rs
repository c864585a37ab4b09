//! Long conversations in small windows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, fail, reply_json};

use crate::rig::Rig;
use crate::world::{World, has};

const SUMMARY: &str = "Notes: some files were read, and those tasks are finished.";

/// Stricter than the agent's own estimate, as real tokenizers are on JSON.
fn size(request: &Received) -> usize {
    (request.json["messages"].to_string().len() + request.json["tools"].to_string().len()) * 10 / 35
}

fn is_summary(request: &Received) -> bool {
    request.tools().is_empty()
}

fn completion(request: &Received, message: Value) -> Response {
    let usage = json!({ "prompt_tokens": size(request), "completion_tokens": 10 });
    reply_json(200, &json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage }))
}

fn answer(request: &Received, text: &str) -> Response {
    completion(request, json!({ "role": "assistant", "content": text }))
}

fn calling(request: &Received, tool: &str, arguments: &[Value]) -> Response {
    let call = |(index, arguments): (usize, &Value)| json!({ "id": format!("c{index}"), "function": { "name": tool, "arguments": arguments.to_string() } });
    completion(request, json!({ "tool_calls": arguments.iter().enumerate().map(call).collect::<Vec<_>>() }))
}

/// Reads `files` files for a request that says "read", and then answers at some length.
fn work(request: &Received, files: usize) -> Response {
    let last = request.messages().last().unwrap();
    if is_summary(request) {
        answer(request, SUMMARY)
    } else if last["role"] == "user" && last["content"].as_str().unwrap().contains("read") {
        calling(request, "read_file", &vec![json!({ "path": "data.txt" }); files])
    } else {
        answer(request, &format!("Done. {}", "It holds numbered lines. ".repeat(8)))
    }
}

/// A world whose server refuses what does not fit `window`, as llama-server does, and counts the refusals.
fn windowed(
    window: usize,
    respond: impl Fn(&Received) -> Response + Send + Sync + 'static,
) -> (World, Arc<AtomicUsize>) {
    let refusals = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&refusals);
    let world = World::with(Server::with(move |request| {
        if request.method != "POST" {
            return fail(404, "no such route");
        }
        if size(request) <= window {
            return respond(request);
        }
        count.fetch_add(1, Relaxed);
        let message = "the request exceeds the available context size, try increasing it";
        let error =
            json!({ "code": 400, "type": "exceed_context_size_error", "message": message, "n_ctx": window });
        reply_json(400, &json!({ "error": error }))
    }));
    world.configure(&format!("  context_length: {window}\n"));
    world.write("data.txt", (0..60).map(|line| format!("line {line} of the data\n")).collect::<String>());
    (world, refusals)
}

fn summaries(world: &World) -> usize {
    world.model.requests().iter().filter(|request| is_summary(request)).count()
}

/// With no review, whose requests would be counted with the conversation's.
fn say_on(world: &World, text: &str) -> crate::world::Ran {
    const NO_REVIEW: &str = "\nreview: {enabled: false}\n";
    world.write_home("config.yaml", world.read_home("config.yaml").replace(NO_REVIEW, "") + NO_REVIEW);
    world.run(&["chat", "-c", "-q", text])
}

fn whole_session(world: &World) -> String {
    let id = world.run(&["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    world.run(&["sessions", "show", &id]).ok().to_owned()
}

#[tokio::test]
async fn three_hundred_turns_finish_in_an_8k_window() {
    let (world, refusals) = windowed(8192, |request| work(request, 1));
    let mut client = Rig::with_window(&world, 8192).ready().await;
    for turn in 0..300 {
        let rule = if turn == 0 { "以后所有回答都用中文。" } else { "" };
        has(client.enter(&format!("{rule}Request {turn}: read the data")).await, &["Done."]);
    }
    client.close().await;

    assert_eq!(refusals.load(Relaxed), 0);
    let summaries = summaries(&world);
    assert_eq!(world.model.requests().len(), 600 + summaries, "no request was repeated");
    assert!((5..60).contains(&summaries), "{summaries} summaries");
    has(&world.model.last_request().body, &["以后所有回答都用中文。", SUMMARY, "Request 299"]);
    has(whole_session(&world), &["Request 0:", "Request 150:", "Request 299:"]);
}

#[tokio::test]
async fn k09_no_window_size_parts_a_call_from_its_result() {
    for window in (2500..9000).step_by(433) {
        let (world, _) = windowed(window, |request| work(request, 3));
        let mut client = Rig::with_window(&world, window as u32).ready().await;
        // The server refuses a history whose calls and results do not pair up, which would end the turn.
        for turn in 0..20 {
            has(client.enter(&format!("Request {turn}: read the data")).await, &["Done."]);
        }
        assert!(summaries(&world) > 0, "a window of {window} was never compacted");
    }
}

#[test]
fn old_tool_output_goes_before_any_message_does() {
    let (world, _) = windowed(16_000, |request| work(request, 6));
    world.ask("Request 0: read the data");
    let notes: String = (1..4).map(|turn| say_on(&world, &format!("Request {turn}: read")).stderr).collect();
    has(notes, &["dropped old tool output"]);
    let last = world.model.last_request();
    assert_eq!((summaries(&world), last.texts("user").len()), (0, 4));
    has(last.texts("tool")[0], &["dropped to save room"]);
    has(last.texts("tool").pop().unwrap(), &["line 30 of the data"]);
}

#[test]
fn k10_a_failed_summary_loses_nothing_and_is_told() {
    for empty in [false, true] {
        let mended = Arc::new(AtomicBool::new(false));
        let works = Arc::clone(&mended);
        let (world, _) = windowed(6000, move |request| match is_summary(request) && !works.load(Relaxed) {
            true if empty => answer(request, ""),
            true => fail(500, "the summariser is on fire").header("retry-after", "0"),
            false => work(request, 1),
        });
        world.configure("  context_length: 6000\nagent: {api_max_retries: 1}\n");
        let long = |turn| format!("Request {turn}: {}", "words and more words. ".repeat(130));
        world.ask(&long(0));
        let ran = (1..20).map(|turn| say_on(&world, &long(turn))).find(|_| summaries(&world) > 0).unwrap();

        ran.ok();
        has(&ran.stderr, &["could not be summarised", if empty { "empty answer" } else { "on fire" }]);
        assert_eq!(summaries(&world), 2);
        has(&world.model.last_request().body, &["Request 0:", "Request 1:"]);

        let ran = (20..30).map(|turn| say_on(&world, &long(turn))).find(|ran| ran.code != Some(0)).unwrap();
        ran.fails_with(&["nothing is lost"]);
        mended.store(true, Relaxed);
        has(say_on(&world, "Now go on").ok(), &["Done."]);
        has(whole_session(&world), &["Request 0:", "Request 20:"]);
    }
}

#[test]
fn a_summary_that_was_cut_off_is_used_and_told() {
    let cut = json!({ "choices": [{ "message": { "content": "Notes: some" }, "finish_reason": "length" }] });
    let (world, _) =
        windowed(
            4096,
            move |request| if is_summary(request) { reply_json(200, &cut) } else { work(request, 1) },
        );
    world.ask("Request 0");
    let notes: String = (0..5).map(|_| say_on(&world, &"many words. ".repeat(250)).stderr).collect();
    has(notes, &["for compression was cut off", "max_tokens", "summarised the older messages"]);
}

#[test]
fn k11_the_true_window_is_adopted_and_remembered() {
    let (world, refusals) = windowed(16_384, |request| work(request, 1));
    world.configure("  context_length: 128000\n");
    world.ask("Request 0");
    for turn in 1..25 {
        has(say_on(&world, &format!("Request {turn}: {}", "many words. ".repeat(500))).ok(), &["Done."]);
    }
    assert_eq!(refusals.load(Relaxed), 1, "later runs know the window");
    assert!(summaries(&world) > 1);
    assert_eq!(world.run(&["sessions", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn an_overflow_that_names_no_window_is_survived_too() {
    let world = World::with(Server::with(|request| match size(request) {
        ..6000 => work(request, 1),
        _ => fail(400, "Your input exceeds the context window of this model"),
    }));
    world.ask("Request 0");
    for turn in 1..12 {
        has(say_on(&world, &format!("Request {turn}: {}", "many words. ".repeat(300))).ok(), &["Done."]);
    }
}

#[test]
fn k12_rules_the_list_and_the_request_stay_word_for_word() {
    let request = "list the fonts";
    let steps = AtomicUsize::new(0);
    let (world, _) = windowed(9000, move |sent| {
        if is_summary(sent) || !sent.body.contains(request) {
            return work(sent, 1);
        }
        let list = json!({ "name": "todo", "arguments": { "todos": [{ "id": "a", "content": "检查 serif 字体" }] } });
        match steps.fetch_add(1, Relaxed) {
            0 => calling(sent, "tool_call", &[list]),
            step @ 1..12 => {
                let file = json!({ "path": format!("{step}.txt"), "content": "a font. ".repeat(400) });
                calling(sent, "write_file", &[file])
            }
            _ => answer(sent, "Listed."),
        }
    });
    world.write("AGENTS.md", "Never touch vendor/");
    world.ask("Count the lines; read the data. Always use tabs. Is it never cold?");
    assert_eq!(say_on(&world, request).ok().trim(), "Listed.");

    let last = world.model.last_request();
    has(last.texts("system")[0], &["Never touch vendor/"]);
    let said = last.texts("user").join("\n");
    let (summary, rest) = said.split_once("检查 serif 字体").unwrap();
    has(summary, &[SUMMARY, "asks for nothing", "Always use tabs."]);
    has(rest, &[request]);
    assert!(!said.contains("Count the lines") && !said.contains("cold"), "{said}");
}

#[test]
fn one_wordy_sentence_does_not_crowd_out_the_rules() {
    let (world, _) = windowed(4096, |request| work(request, 1));
    world.ask("Always use tabs.");
    say_on(&world, &format!("以后{}", "很长的句子，".repeat(80))).ok();
    for turn in 0..4 {
        say_on(&world, &format!("Request {turn}: {}", "many words. ".repeat(250))).ok();
    }
    let last = world.model.last_request();
    has(last.texts("user")[0], &[SUMMARY, "Always use tabs."]);
    assert!(!last.body.contains("很长的句子"));
}

#[tokio::test]
async fn compress_summarises_at_once_starts_no_turn_and_survives_a_restart() {
    let (world, _) = windowed(100_000, |request| work(request, 1));
    let mut client = Rig::new(&world).ready().await;
    has(client.enter("/compress").await, &["nothing was compressed"]);
    for turn in 0..4 {
        client.enter(&format!("Request {turn}: read the data")).await;
    }
    has(client.enter("/compress").await, &["summarised the older messages"]);
    assert_eq!((world.model.requests().len(), summaries(&world)), (9, 1));
    has(&world.model.last_request().body, &["Request 0:", "line 0 of the data"]);
    client.close().await;

    let mut client = Rig::resuming(&world).ready().await;
    assert_eq!(world.model.requests().len(), 9);
    client.enter("/retry").await;
    let sent = world.model.last_request().body;
    has(&sent, &[SUMMARY, "Request 3:"]);
    assert!(!sent.contains("Request 0:"));
}

#[test]
fn results_that_alone_exceed_the_window_are_cut() {
    let (world, refusals) = windowed(4096, |request| work(request, 12));
    has(world.ask("Please read it twelve times"), &["Done."]);
    assert_eq!((refusals.load(Relaxed), world.results().len()), (0, 12));
}

#[test]
fn a_request_that_can_never_fit_fails_alone() {
    let (world, refusals) = windowed(4096, |request| work(request, 1));
    world.run(&["-z", &"too long. ".repeat(3000)]).fails_with(&["could not be shortened", "/model"]);
    assert_eq!(refusals.load(Relaxed), 1);
    has(say_on(&world, "Then just say hello").ok(), &["Done."]);
}

#[test]
fn with_compression_off_an_overflow_names_the_setting() {
    let (world, _) = windowed(4096, |request| work(request, 12));
    world.configure("  context_length: 4096\ncompression: {enabled: false}\n");
    world.run(&["-z", "read it"]).fails_with(&["compression.enabled"]);
    world.configure("compression: {threshold: 50}\n");
    world.run(&["-z", "hi"]).fails_with(&["compression.threshold", "0.1 to 0.9"]);
}

#[test]
fn the_auxiliary_model_summarises_in_parts_that_fit_its_own_window() {
    let (world, _) = windowed(12_000, |request| work(request, 1));
    let (small, refusals) = windowed(2000, |request| work(request, 1));
    let entry = format!("{{base_url: '{}', model: tiny, context_length: 2000}}", small.model.base_url());
    world.configure(&format!("  context_length: 12000\nauxiliary:\n  compression: {entry}\n"));
    world.ask("Request 0");
    for turn in 1..8 {
        say_on(&world, &format!("Request {turn}: {}", "many words. ".repeat(400))).ok();
    }
    assert_eq!((summaries(&world), refusals.load(Relaxed)), (0, 0));
    assert!(summaries(&small) > 3);
    has(&small.model.last_request().body, &[SUMMARY]);
}
