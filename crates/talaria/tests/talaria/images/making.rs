//! `image_generate` against stand-ins for OpenAI's image API and FAL's queue.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_testkit::chat::Sent;
use talaria_testkit::{Response, Server, call, fail, reply_json, say};

use super::{data_url, png};
use crate::gateway::{Bot, OWNER};
use crate::stand_in::{StandIn, bearer, ok};
use crate::world::{World, has};

const KEY: &str = "picture-key-5d1e77a0";
const KEYS: [(&str, &str); 2] = [("FAL_KEY", KEY), ("OPENAI_API_KEY", KEY)];

pub fn openai() -> StandIn {
    StandIn::with(|request| {
        let is_form = request.headers["content-type"].starts_with("multipart/form-data");
        match (request.path.as_str(), is_form) {
            ("/v1/images/generations", false) | ("/v1/images/edits", true) => {
                ok(json!({ "created": 1, "data": [{ "b64_json": BASE64_STANDARD.encode(png(6, 4)) }] }))
            }
            _ => fail(404, "Not Found"),
        }
    })
}

/// It goes through `states` and stays in the last. Its picture is on another host, which is returned too.
fn fal(states: &'static [&'static str]) -> (StandIn, StandIn) {
    let store = StandIn::with(|_| Response::new(200, "image/png", vec![png(6, 4)]));
    let (picture, asked) = (format!("{}/files/a.png", store.origin), AtomicUsize::new(0));
    let queue = StandIn::with(move |request| {
        let at = |rest: &str| format!("http://{}/fal-ai/app/requests/r1{rest}", request.headers["host"]);
        match (request.method.as_str(), request.path.rsplit('/').next().unwrap()) {
            _ if request.headers.get("authorization") != Some(&format!("Key {KEY}")) => {
                reply_json(401, &json!({ "detail": "Authentication is required" }))
            }
            ("POST", _) => ok(json!({
                "request_id": "r1", "response_url": at(""), "status_url": at("/status"), "cancel_url": at("/cancel"),
            })),
            ("GET", "status") => match states[asked.fetch_add(1, Ordering::SeqCst).min(states.len() - 1)] {
                "down" => fail(503, "busy"),
                "broken" => ok(json!({ "status": "COMPLETED", "error": "The runner crashed" })),
                state => reply_json(202, &json!({ "status": state, "queue_position": 0 })),
            },
            ("GET", "r1") => ok(json!({ "images": [{ "url": picture }], "has_nsfw_concepts": [false] })),
            ("PUT", "cancel") => reply_json(202, &json!({ "status": "CANCELLATION_REQUESTED" })),
            _ => fail(404, "Not Found"),
        }
    });
    (queue, store)
}

/// The results of these calls.
fn draw(config: &str, flags: &[&str], calls: &[Value]) -> (World, Vec<Value>) {
    let calls = calls.iter().map(|arguments| call("image_generate", arguments.clone()));
    let world = World::new(calls.chain([say("Done.")]));
    world.configure(&format!("{config}\n"));
    world.write("a.png", png(4, 4));
    world.run_with(&KEYS, &[&["chat", "-q", "Draw"], flags].concat()).ok();
    let results = world.results();
    (world, results)
}

#[track_caller]
fn was_saved(result: &Value) {
    let path = result["image"].as_str().unwrap_or_else(|| panic!("{result}"));
    assert!(path.ends_with(".png") && std::fs::read(path).unwrap() == png(6, 4));
}

fn kite() -> Value {
    json!({ "prompt": "一只\"风筝\"" })
}

#[test]
fn openai_draws_and_edits() {
    let service = openai();
    let config = format!(
        "image_gen: {{provider: openai, base_url: {}, openai: {{model: gpt-image-2-high}}}}",
        service.url
    );
    let edit = json!({ "prompt": "red", "image_url": "a.png" });
    let both = json!({
        "prompt": "red", "image_url": "a.png", "reference_image_urls": [data_url(&png(5, 5))], "aspect_ratio": "portrait",
    });
    let (_world, results) = draw(&config, &[], &[kite(), edit, both]);
    results.iter().for_each(was_saved);
    let [drawn, edited, referred] = &service.seen()[..] else { panic!("{:?}", service.paths()) };
    let expected =
        json!({ "model": "gpt-image-2", "prompt": "一只\"风筝\"", "size": "1536x1024", "quality": "high" });
    assert_eq!((&drawn.json, bearer(drawn)), (&expected, Some(KEY)));
    has(&edited.body, &["name=\"image\"; filename=\"1.png\"", &String::from_utf8_lossy(&png(4, 4))]);
    assert!(!edited.body.contains("name=\"size\""));
    has(&referred.body, &["name=\"image[]\"; filename=\"2.png\"", "1024x1536"]);
}

#[test]
fn a_compatible_server_gets_the_owners_fields_and_nobody_elses_key() {
    let service = StandIn::with(|request| match request.method.as_str() {
        "POST" => ok(json!({ "data": [{ "url": "/files/a" }] })),
        _ => Response::new(200, "application/octet-stream", vec![png(6, 4)]),
    });
    let config = format!(
        "image_gen: {{base_url: {}, model: kolors, extra_body: {{steps: 4, size: null}}}}",
        service.url
    );
    let (_world, results) = draw(&config, &[], &[json!({ "prompt": "a kite" })]);
    was_saved(&results[0]);
    assert_eq!(service.seen()[0].json, json!({ "model": "kolors", "prompt": "a kite", "steps": 4 }));
    assert!(!service.was_shown(KEY));
}

#[test]
fn fal_is_waited_for_and_its_store_is_not_sent_the_key() {
    let (queue, store) = fal(&["IN_QUEUE", "down", "IN_PROGRESS", "COMPLETED"]);
    let config = format!("image_gen: {{provider: fal, base_url: {}}}", queue.origin);
    let (_world, results) = draw(&config, &[], &[kite(), json!({ "prompt": "red", "image_url": "a.png" })]);
    results.iter().for_each(was_saved);
    let posts = queue.seen().into_iter().filter(|request| request.method == "POST");
    assert_eq!(
        Value::from_iter(posts.map(|request| json!([request.path, request.json]))),
        json!([
            ["/fal-ai/flux-2/klein/9b", { "prompt": "一只\"风筝\"", "image_size": "landscape_16_9" }],
            ["/fal-ai/flux-2/klein/9b/edit", { "prompt": "red", "image_urls": [data_url(&png(4, 4))] }],
        ])
    );
    assert!(!store.was_shown(KEY));
}

#[test]
fn a_request_that_takes_too_long_is_cancelled_and_not_repeated() {
    let (queue, _) = fal(&["IN_QUEUE"]);
    let config = format!("image_gen: {{provider: fal, base_url: {}, timeout: 5}}", queue.origin);
    has(&draw(&config, &[], &[kite()]).1[0], &["timed out"]);
    let methods = queue.seen().into_iter().map(|request| request.method);
    assert_eq!(methods.filter(|method| method != "GET").collect::<Vec<_>>(), ["POST", "PUT"]);
}

#[test]
fn a_failure_names_its_cause_and_never_the_key() {
    let service = Server::script([
        fail(401, &format!("Incorrect API key provided: {KEY}")),
        reply_json(422, &json!({ "detail": [{ "msg": "flagged by a content checker" }] })),
        ok(json!({ "data": [] })),
        ok(json!({ "data": [{ "b64_json": "aGVsbG8=" }] })),
    ]);
    let config = format!("image_gen: {{provider: openai, base_url: {}}}", service.base_url());
    let unsent = [
        json!({ "prompt": " " }),
        json!({ "prompt": "x", "aspect_ratio": "round" }),
        json!({ "prompt": "x", "image_url": "b.png" }),
        json!({ "prompt": "x", "reference_image_urls": vec!["a.png"; 17] }),
    ];
    let (_, results) = draw(&config, &[], &[&vec![kite(); 4][..], &unsent].concat());
    let causes =
        ["OPENAI_API_KEY", "flagged", "holds none", "not a PNG", "`prompt`", "portrait", "not exist", "16"];
    causes.iter().enumerate().for_each(|(index, cause)| has(&results[index]["error"], &[cause]));
    assert!(service.requests().len() == 4 && !json!(results).to_string().contains(KEY));

    let config = format!("image_gen: {{provider: fal, base_url: {}}}", fal(&["broken"]).0.origin);
    has(&draw(&config, &[], &[kite()]).1[0], &["The runner crashed"]);
}

#[test]
fn a_cloud_service_is_held_to_local_only_and_cannot_point_into_the_users_network() {
    let (queue, store) = fal(&["COMPLETED"]);
    let config = format!("image_gen: {{provider: fal, base_url: {}, is_local: false}}", queue.origin);
    has(&draw(&config, &["--local-only"], &[kite()]).1[0], &["local-only"]);
    assert_eq!(queue.paths().len(), 0);
    has(&draw(&config, &[], &[kite()]).1[0], &["private network"]);
    assert_eq!(store.paths().len(), 0);
}

#[test]
fn pictures_count_towards_the_days_cap() {
    let service = openai();
    let calls = ["a", "b", "c"].map(|id| (id, "image_generate", kite()));
    let world = World::new([talaria_testkit::calls(&calls)]);
    world.configure(&format!(
        "image_gen: {{base_url: {}, price: 0.3}}\nbudget: {{usd_per_day: 0.5}}\n",
        service.url
    ));
    world.run(&["-z", "Draw three"]).fails_with(&["usd_per_day"]);
    assert_eq!(service.paths().len(), 2);
    has(world.run(&["insights"]).ok(), &["image_generation", "$0.60"]);
}

#[test]
fn it_is_offered_only_with_a_service() {
    let world = World::new([say("No.")]);
    assert!(!world.run(&["tools"]).ok().contains("image_generate"));
    has(world.run(&["chat", "-q", "Draw", "-t", "image_gen"]).stderr, &["talaria doctor"]);
    has(world.run_with(&KEYS, &["tools"]).ok(), &["image_generate", "vision_analyze"]);
    world.configure("local_only: true\n");
    assert!(!world.run_with(&KEYS, &["tools"]).ok().contains("image_generate"));
}

#[test]
fn it_reaches_a_chat_as_a_photo() {
    let model = Server::with(|request| match request.results().pop() {
        Some(result) => {
            say(&format!("Here.\nMEDIA:{}", result["hint"].as_str().unwrap().split_once("MEDIA:").unwrap().1))
        }
        None => call("image_generate", kite()),
    });
    let bot = Bot::with(model, &format!("image_gen: {{base_url: {}}}", openai().url));
    let _daemon = bot.start();
    bot.telegram.say(OWNER, "画一只风筝");
    let Sent { file, .. } = bot.telegram.wait_until("a picture", |sent| sent.file.is_some());
    assert_eq!((file.unwrap().bytes, bot.telegram.calls("sendPhoto")), (png(6, 4), 1));
}
