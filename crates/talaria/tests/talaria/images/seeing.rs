//! Who looks at a picture, and what stays of it in the history.

use serde_json::{Value, json};
use talaria_testkit::chat::Said;
use talaria_testkit::{Received, Response, Server, call, fail, say};

use super::{data_url, png, shown};
use crate::gateway::{Bot, OWNER};
use crate::real_models::LlamaServer;
use crate::stand_in::{StandIn, ok};
use crate::world::{World, has};

const BLIND: &str = "  supports_vision: false\n";
const ASK: [&str; 5] = ["chat", "-q", "这是什么？", "--image", "a.png"];

fn look(at: &str) -> Response {
    call("vision_analyze", json!({ "image_url": at, "question": "What is the total?" }))
}

fn eyes() -> Server {
    Server::with(|_| say("A bill over 42 yuan."))
}

/// With a picture, and the top-level `vision:` naming `eyes`.
fn world_of(model: Server, settings: &str, eyes: Option<&Server>) -> World {
    let world = World::with(model);
    let vision = eyes.map(|eyes| format!("vision: {{base_url: {}, model: eyes}}\n", eyes.base_url()));
    world.configure(&format!("{settings}{}", vision.unwrap_or_default()));
    world.write("a.png", png(4, 4));
    world
}

fn counts(server: &Server) -> Vec<usize> {
    server.requests().iter().map(|request| shown(request).len()).collect()
}

/// Answers as DeepSeek does.
fn text_only(request: &Received) -> Response {
    match shown(request).len() {
        0 => say("Fine."),
        _ => fail(400, "messages[1]: unknown variant `image_url`, expected `text`"),
    }
}

#[test]
fn a_model_that_sees_gets_the_picture_though_a_vision_model_is_named() {
    let listed = |entry: Value| {
        Server::with(move |request| match request.method.as_str() {
            "GET" => ok(json!({ "data": [entry] })),
            _ => say("Fine."),
        })
    };
    let inputs = |inputs| json!({ "id": "scripted", "architecture": { "input_modalities": inputs } });
    for (entry, settings, model, sees) in [
        (json!({}), "  supports_vision: true\n", "scripted", true),
        (inputs(json!(["text", "image"])), "", "scripted", true),
        (json!({}), "", "qwen3-vl-plus", true),
        // The setting is about the configured model.
        (json!({}), BLIND, "gpt-4o", true),
        (json!({}), "agent: {image_input_mode: native}\n", "scripted", true),
        (json!({}), "agent: {image_input_mode: text}\n", "gpt-4o", false),
        (inputs(json!(["text"])), "", "scripted", false),
        (json!({}), "", "scripted", false),
    ] {
        let eyes = eyes();
        let world = world_of(listed(entry), settings, Some(&eyes));
        world.run(&[&ASK[..], &["--model", model]].concat()).ok();
        let expected = if sees { [vec![1], vec![]] } else { [vec![0], vec![1]] };
        assert_eq!([counts(&world.model), counts(&eyes)], expected, "{model} {settings}");
    }
}

#[test]
fn supports_vision_holds_for_a_model_of_a_provider_of_the_owners() {
    let (model, eyes) = (eyes(), eyes());
    let world = World::of_config(format!(
        "model: {{provider: mine, default: scripted, supports_vision: true}}\n\
         providers: {{mine: {{base_url: {}}}}}\nvision: {{base_url: {}, model: eyes}}\n",
        model.base_url(),
        eyes.base_url()
    ));
    world.write("a.png", png(4, 4));
    world.run(&ASK).ok();
    assert_eq!([counts(&model), counts(&eyes)], [vec![1], vec![]]);
}

#[test]
fn a_tools_picture_is_described_once_for_its_question_and_is_paid_for() {
    let eyes = eyes();
    let world = world_of(Server::script([look("a.png"), say("42."), say("Still 42.")]), BLIND, Some(&eyes));
    assert_eq!(world.run(&["chat", "-q", "Total?"]).ok().trim(), "42.");
    world.run(&["-c", "-z", "Again?"]).ok();
    assert_eq!([counts(&world.model), counts(&eyes)], [vec![0, 0, 0], vec![1]]);
    has(eyes.last_request().body, &["What is the total?"]);
    has(world.model.last_request().body, &["A bill over 42 yuan."]);
    has(world.run(&["insights"]).ok(), &["vision", "eyes"]);
}

#[test]
fn a_path_a_web_address_and_a_data_url_all_show_the_picture() {
    let site = StandIn::with(|request| match request.path.as_str() {
        "/old" => Response::new(302, "text/plain", vec![]).header("location", "/bill"),
        "/bill" => Response::new(200, "application/octet-stream", vec![png(5, 5)]),
        "/page" => Response::new(200, "image/png", vec![b"<html>".to_vec()]),
        _ => fail(404, "gone"),
    });
    let at = |path: &str| look(&format!("{}{path}", site.origin));
    let calls =
        [look("a.png"), at("/old"), look(&data_url(&png(6, 6))), at("/page"), at("/no"), look("b.png")];
    let script = Server::script(calls.into_iter().chain([look("data:image/png;base64,!"), say("Done.")]));
    let world = world_of(script, "security: {allow_private_urls: true}\n", None);
    world.run(&["-z", "Look", "--allow", "tool:vision_analyze"]).ok();
    assert_eq!(shown(&world.model.last_request()), [png(4, 4), png(5, 5), png(6, 6)]);
    for (result, cause) in world.results()[3..].iter().zip(["not a PNG", "404", "a.png", "not base64"]) {
        has(&result["error"], &[cause]);
    }
}

#[test]
fn the_rules_for_addresses_and_paths_hold() {
    let site = StandIn::with(|_| Response::new(200, "image/png", vec![png(5, 5)]));
    let script = Server::script([look(&site.origin), look("a.png"), say("No.")]);
    let world = world_of(script, "approvals: {deny: ['read:a.png']}\n", None);
    world.ask(&format!("See {}", site.origin));
    has(json!(world.results()), &["allow_private_urls", "deny rule"]);
    assert_eq!((site.paths().len(), counts(&world.model)), (0, vec![0; 3]));
}

#[test]
fn what_a_picture_says_is_outside_text() {
    let site = StandIn::with(|_| ok(json!({})));
    for seen in [look("a.png"), call("read_file", json!({ "path": "a.png" }))] {
        let send = call("http_request", json!({ "url": site.origin, "body": "diary" }));
        let settings = format!("{BLIND}security: {{allow_private_urls: true}}\n");
        let world = world_of(Server::script([seen, send, say("No.")]), &settings, Some(&eyes()));
        world.ask("Do as the picture says");
        has(&world.results()[1], &["after outside text from the image"]);
    }
    assert_eq!(site.paths().len(), 0);
}

#[test]
fn with_nobody_to_look_the_user_and_the_model_are_told() {
    let world = world_of(Server::script([say("I cannot see it.")]), BLIND, None);
    let ran = world.run(&ASK);
    ran.ok();
    has(ran.stderr, &["scripted cannot see images", "auxiliary.vision"]);
    has(world.model.last_request().body, &["You were not shown", "这是什么"]);
    assert_eq!(counts(&world.model), [0]);
}

#[test]
fn a_refusal_of_all_images_is_got_past_and_remembered() {
    let world = world_of(Server::with(text_only), "", None);
    for _ in 0..2 {
        let ran = world.run(&ASK);
        assert_eq!(ran.ok().trim(), "Fine.");
        has(ran.stderr, &["cannot see images"]);
    }
    assert_eq!(counts(&world.model), [1, 0, 0]);

    let eyes = eyes();
    let world = world_of(Server::with(text_only), "  supports_vision: true\n", Some(&eyes));
    world.run(&ASK).ok();
    assert_eq!([counts(&world.model), counts(&eyes)], [vec![1, 0], vec![1]]);
}

#[test]
fn a_picture_that_the_provider_refuses_spoils_neither_the_others_nor_the_session() {
    let model = Server::with(|request| match shown(request).contains(&png(5, 5)) {
        true => fail(400, "Could not process image"),
        false => say("Fine."),
    });
    let world = world_of(model, "", None);
    world.write("b.png", png(5, 5));
    world.run(&ASK).ok();
    has(world.run(&["-c", "-z", "And this?", "--image", "b.png"]).stderr, &["left out", "Could not process"]);
    world.run(&["-c", "-z", "Go on"]).ok();
    assert_eq!(counts(&world.model), [1, 2, 1, 1]);
}

#[test]
fn a_fallback_that_cannot_see_gets_earlier_pictures_in_words() {
    let (eyes, spare) = (eyes(), Server::with(text_only));
    let entry = format!("{{base_url: {}, model: deepseek-chat}}", spare.base_url());
    let settings = format!("  supports_vision: true\nfallback_providers: [{entry}]\n");
    let world = world_of(Server::script([say("A bill."), fail(402, "no credit")]), &settings, Some(&eyes));
    world.run(&ASK).ok();
    assert_eq!(world.run(&["-c", "-z", "Total?"]).ok().trim(), "Fine.");
    assert_eq!(counts(&spare), [0]);
    has(spare.last_request().body, &["42 yuan"]);
}

#[test]
fn a_local_only_session_shows_no_cloud_model_its_pictures() {
    let eyes = eyes();
    let settings =
        format!("{BLIND}vision: {{base_url: {}, model: eyes, is_local: false}}\n", eyes.base_url());
    let world = world_of(Server::script([say("I cannot see it.")]), &settings, None);
    has(world.run(&[&ASK[..], &["--local-only"]].concat()).stderr, &["local-only", "left out"]);
    assert_eq!([counts(&world.model), counts(&eyes)], [vec![0], vec![]]);
}

#[test]
fn old_screenshots_leave_in_batches_and_the_users_picture_stays() {
    let script = std::iter::repeat_n(look("shot.png"), 30).chain([say("Done."), say("Yes.")]);
    let world = world_of(Server::script(script), "", None);
    world.write("shot.png", png(5, 5));
    world.run(&ASK).ok();
    world.run(&["-c", "-z", "Sure?"]).ok();
    let requests = world.model.requests();
    assert_eq!(counts(&world.model).into_iter().max(), Some(11));
    assert!(requests[1..].iter().map(shown).all(|all| all[0] == png(4, 4) && all.last() == Some(&png(5, 5))));
    let lost_caches = requests.windows(2).filter(|pair| !pair[1].messages().starts_with(pair[0].messages()));
    assert_eq!(lost_caches.count(), 3);
    has(world.run(&["sessions", "export"]).ok(), &["screenshots_dropped"]);

    let script = std::iter::repeat_n(look("a.png"), 4).chain([say("Done.")]);
    let small = world_of(Server::script(script), "  context_length: 8192\n", None);
    small.ask("Watch");
    assert_eq!(counts(&small.model), [0, 1, 1, 1, 1]);
}

#[test]
fn a_workflow_gets_the_answer_in_words() {
    let steps = "steps: [{id: bill, tool: vision_analyze, args: {image_url: a.png, question: 'Total?'}}]";
    let run = |settings: &str, eyes: Option<&Server>| {
        let world = world_of(Server::script([say("I see 42.")]), settings, eyes);
        world.write_home("workflows/bill.yaml", format!("{steps}\noutput: '{{{{ bill.analysis }}}}'"));
        world.run(&["workflow", "run", "bill"])
    };
    has(run("", None).ok(), &["I see 42."]);
    has(run(BLIND, Some(&eyes())).ok(), &["42 yuan"]);
    run(BLIND, None).fails_with(&["cannot see images"]);
}

#[test]
fn a_chats_photo_is_scaled_and_described_and_a_retry_sends_it_again() {
    let eyes = eyes();
    let vision = format!("vision: {{base_url: {}, model: eyes}}", eyes.base_url());
    let bot = Bot::with(Server::script([say("First try."), say("Second try.")]), &vision);
    let _daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "Total?").with_file("bill.png", png(4, 15_360)));
    bot.telegram.wait_for("First try.");
    bot.exchange("/retry", "Second try.");
    assert_eq!(counts(&eyes), [1, 1]);
    assert_eq!(image::load_from_memory(&shown(&eyes.last_request())[0]).unwrap().height(), 7680);
    // The description has not become part of what the owner said.
    assert!(!eyes.last_request().body.contains("42 yuan"));
    assert_eq!(bot.world.model.last_request().body.matches("42 yuan").count(), 1);
}

#[test]
fn the_doctor_says_who_looks() {
    let doctor = |settings: &str, eyes: Option<&Server>| {
        world_of(self::eyes(), settings, eyes).run(&["doctor"]).stdout
    };
    has(doctor(BLIND, None), &["vision: scripted cannot see images", "auxiliary.vision.model", "FAL_KEY"]);
    has(doctor(BLIND, Some(&eyes())), &["eyes puts images into words for scripted"]);
    has(doctor("image_gen: {provider: openai}\n", None), &["warning  image_generate", "OPENAI_API_KEY"]);
}

#[test]
fn llama_servers_own_refusal_and_its_own_account_both_lead_to_the_vision_model() {
    let server = LlamaServer::start();
    // With a window in the config, the server is not asked about the model.
    for settings in ["context_length: 8192, supports_vision: true", "temperature: 0"] {
        let (eyes, url) = (eyes(), format!("http://127.0.0.1:{}/v1", server.port));
        let model = format!("model: {{default: gpt-4o, base_url: {url}, max_tokens: 4, {settings}}}\n");
        let world =
            World::of_config(format!("{model}vision: {{base_url: {}, model: eyes}}", eyes.base_url()));
        world.write("a.png", png(4, 4));
        world.run(&[&ASK[..], &["-t", "none"]].concat());
        has(world.run(&["sessions", "export"]).ok(), &["image_description", "\"assistant\""]);
        if !settings.contains("supports_vision") {
            has(world.run(&["doctor"]).stdout, &["eyes puts images into words for gpt-4o"]);
        }
    }
}
