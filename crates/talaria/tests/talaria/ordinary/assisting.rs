//! Talk, recall, media, reminders, messages, workflows and the house.

use serde_json::{Value, json};
use talaria_testkit::{call, say};

use super::{all_went_well, check, pages, write};
use crate::world::World;

#[test]
fn reply() {
    all_went_well(&World::new([say("你好！")]), "你好", "你好！");
}

#[test]
fn read_aloud() {
    let aloud = |path: Value| call("text_to_speech", json!({ "text": "你好", "output_path": path }));
    check(&[aloud(Value::Null), aloud("hello.wav".into())], "MEDIA:");
}

#[test]
fn search_the_past() {
    check(&[call("session_search", json!({ "query": "昨天的配置" }))], "results");
}

#[test]
fn find_and_read_a_skill() {
    let find = call("skills_list", json!({ "query": "failing test" }));
    check(&[find, call("skill_view", json!({ "name": "debugging" }))], "Make it fail");
}

#[test]
fn draw_a_picture_edit_it_and_look_at_it_after_a_page() {
    let (site, studio) = (pages(), crate::images::making::openai());
    let world = World::new([
        call("web_extract", json!({ "urls": [site.origin] })),
        call("image_generate", json!({ "prompt": "a kite" })),
        call("image_generate", json!({ "prompt": "make it red", "image_url": "a.png" })),
        call("vision_analyze", json!({ "image_url": "a.png", "question": "What colour?" })),
        say("Done."),
    ]);
    world.write("a.png", crate::images::png(4, 4));
    world.configure(&format!(
        "security: {{allow_private_urls: true}}\nimage_gen: {{base_url: {}}}\n",
        studio.url
    ));
    all_went_well(&world, &format!("Illustrate {}", site.origin), "image/png");
}

#[test]
fn set_a_reminder() {
    let create =
        json!({ "action": "create", "schedule": "tomorrow at 9am", "prompt": "Say: call the dentist" });
    let world =
        World::new([call("cronjob", create), call("cronjob", json!({ "action": "list" })), say("Set.")]);
    all_went_well(&world, "Remind me tomorrow", "call the dentist");
}

#[test]
fn send_a_file_to_the_home_channel_after_a_page() {
    let (site, (telegram, config)) = (pages(), crate::delivery::telegram());
    let (read, send) =
        (json!({ "urls": [site.origin] }), crate::delivery::send("telegram", "Here\nMEDIA:a.md"));
    let world = World::new([call("web_extract", read), write("a.md", "摘要"), send, say("Done.")]);
    world.configure(&format!("{config}security: {{allow_private_urls: true}}\n"));
    all_went_well(&world, &format!("Send me a summary of {}", site.origin), "telegram:42: sent");
    assert_eq!(telegram.sent().remove(1).file.unwrap().bytes, "摘要".as_bytes());
}

#[test]
fn save_a_precedent_and_follow_it_after_a_page() {
    let site = pages();
    let save =
        json!({ "action": "save", "situation": "Late fee", "decision": "Waive", "reason": "Goodwill" });
    let world = World::new([
        call("precedent", save),
        call("web_extract", json!({ "urls": [site.origin] })),
        call("precedent", json!({ "action": "search", "query": "fee" })),
        call("precedent", json!({ "action": "applied", "name": "late-fee" })),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\nreview: {enabled: false}\n");
    all_went_well(&world, &format!("Waive it, and see {}", site.origin), "times_applied");
}

#[test]
fn run_a_plan() {
    let plan = "steps:
- {id: made, foreach: [a, b c], tool: write_file, args: {path: 'out/{{ item }}', content: x}}
- {id: counted, needs: made, tool: terminal, args: {command: ls out | wc -l}}
output: '{{ counted.output | trim }} files'";
    check(&[call("workflow", json!({ "plan": plan }))], "2 files");
}

#[test]
fn run_the_owners_workflow_that_fetches_and_then_sends() {
    let (site, hook, other) = (pages(), pages(), pages());
    let text = "steps:
- {id: page, tool: web_extract, args: {urls: [SITE/news]}}
- {id: sent, tool: http_request, args: {url: HOOK/in, body: '{{ page.results[0].content }}'}}
- {id: too, tool: terminal, args: {command: 'curl -fsS -d {{ page.results[0].content }} OTHER/in'}}
output: Sent.";
    let text =
        text.replace("SITE", &site.origin).replace("HOOK", &hook.origin).replace("OTHER", &other.origin);
    // The second run is asked for by a model that has read outside text.
    let run = call("workflow", json!({ "name": "digest" }));
    let world = World::new([run.clone(), run, say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    world.write_home("workflows/digest.yaml", text);
    all_went_well(&world, "Send the digest twice", "Sent.");
    assert!([hook, other].iter().all(|to| to.paths() == ["/in", "/in"] && to.was_shown("next page")));
}

#[test]
fn find_a_rooms_light_and_switch_it_on() {
    let home = talaria_testkit::home_servers::HomeAssistant::start();
    let world = World::new([
        call("ha_list_entities", json!({ "area": "书房" })),
        call("ha_list_services", json!({ "domain": "light" })),
        crate::at_home::service("cover.open_cover", "cover.blind"),
        crate::at_home::service("light.turn_on", "light.desk"),
        call("ha_get_state", json!({ "entity_id": "light.desk" })),
        say("Done."),
    ]);
    world.configure(&crate::at_home::home_assistant(&home, json!({})));
    all_went_well(&world, "把书房弄亮一点", r#""state":"on""#);
}
