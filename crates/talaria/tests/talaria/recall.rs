//! `session_search` and `talaria sessions search`, through the binary.

use serde_json::{Value, json};
use talaria_testkit::{Server, call, reply_json, say};

use crate::real_models::{run_with_hub, search_by_meaning};
use crate::world::{World, has};

fn search(world: &World, arguments: &[&str]) -> Value {
    world.run(&[&["sessions", "search", "--json"], arguments].concat()).json()
}

#[test]
fn k26_the_model_and_the_owner_find_an_earlier_session() {
    let queries = ["配置", "配置問題", "nginx", "修复 nginx"];
    let calls =
        queries.map(|query| call("session_search", json!({ "query": query, "limit": "3", "sort": "" })));
    let elsewhere = call("session_search", json!({ "profile": "work" }));
    let world =
        World::new([say("好的，记下了。")].into_iter().chain(calls).chain([elsewhere, say("找到了。")]));
    world.ask("明天修复nginx配置问题");

    world.ask("上次的nginx配置问题修复了吗？");

    let results = world.results();
    for (result, query) in results.iter().zip(queries) {
        assert_eq!(result["results"].as_array().unwrap().len(), 1, "{result}");
        has(result, &["明天修复nginx配置问题", "记下了"]);
        assert_eq!(search(&world, &[query])["results"].as_array().unwrap().len(), 2);
    }
    has(&results[4], &["profiles are kept apart"]);
    has(
        world.run(&["sessions", "search", "明天", "修復"]).ok(),
        &["> 20", "user: 明天修复", "assistant: 好的"],
    );
    has(world.run(&["sessions", "search", "--", "-\"(("]).stderr, &["0 results"]);
    world.run(&["sessions", "search", "--since", "whenever"]).fails_with(&["`whenever`", "2026-03-01"]);
}

#[test]
fn a_day_lists_what_tools_and_commands_changed_until_it_is_undone() {
    let world = World::new([
        call("write_file", json!({ "path": "notes.md", "content": "x" })),
        call("terminal", json!({ "command": "mkdir out; tr x y < notes.md > out/report.txt" })),
        say("Done."),
    ]);
    world.ask("Write the report");

    let day = search(&world, &["--since", "yesterday"]);
    assert_eq!(day["changed_files"].as_array().unwrap().len(), 2, "{day}");
    has(
        world.run(&["sessions", "search", "--since", "昨天"]).ok(),
        &["Write the report", "notes.md", "out/report.txt"],
    );

    world.run(&["undo", "--yes"]).ok();
    assert_eq!(search(&world, &["--since", "yesterday"])["changed_files"], json!([]));
    assert_eq!(search(&world, &["report"])["results"], json!([]));
}

#[test]
fn a_pasted_key_is_masked_and_a_deleted_session_is_gone() {
    let world = World::new([say("Noted.")]);
    world.ask("My token is ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8");

    let found = search(&world, &["token"]);
    assert!(found.to_string().contains("«secret:") && !found.to_string().contains("A1b2"), "{found}");

    world.run(&["sessions", "delete", "--yes", found["results"][0]["session_id"].as_str().unwrap()]).ok();
    assert_eq!(search(&world, &["token"])["results"], json!([]));
}

#[test]
fn what_was_removed_from_memory_is_still_found() {
    let world = World::new([
        call("memory", json!({ "target": "memory", "action": "remove", "old_text": "Gate" })),
        say("Forgotten."),
    ]);
    world.write_home("memories/MEMORY.md", "Gate is turquoise");
    world.ask("Forget the gate");

    assert_eq!(search(&world, &["turquoise"])["removed_memories"][0]["content"], "Gate is turquoise");
}

#[test]
fn review_indexes_by_meaning_all_but_what_is_local_only() {
    let provider = Server::with(|request| {
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let row = |(index, text): (usize, &Value)| {
            let is_pet = ["puppy", "小狗"].iter().any(|word| text.to_string().contains(word));
            json!({ "index": index, "embedding": if is_pet { [1.0, 0.0] } else { [0.0, 1.0] } })
        };
        let data: Vec<_> = body["input"].as_array().into_iter().flatten().enumerate().map(row).collect();
        reply_json(200, &json!({ "data": data }))
    });
    let world = World::new([say("Nice."), say("Safe.")]);
    world.ask("We adopted a puppy");
    world.run(&["--local-only", "-z", "My diagnosis"]).ok();
    let url = provider.base_url();
    world.configure(&format!(
        "embedding: {{enabled: true, provider: custom, model: topics, base_url: '{url}', is_local: false}}\n"
    ));

    let ran = world.run(&["review"]);
    has([ran.ok(), &ran.stderr].concat(), &["indexed by meaning: 2"]);

    let found = &search(&world, &["小狗"])["results"][0];
    assert_eq!(
        (&found["by_meaning"], &found["messages"][0]["content"]),
        (&json!(true), &json!("We adopted a puppy"))
    );
    assert!(provider.requests().iter().all(|request| !request.body.contains("diagnosis")));
}

#[test]
fn the_real_embedding_model_finds_a_message_from_another_language() {
    let said = ["We adopted a puppy last spring", "The invoice is overdue", "我的航班被取消了"];
    let world = World::new(said.map(|_| say("OK")));
    said.iter().for_each(|text| drop(world.ask(text)));
    world.configure("embedding: {enabled: true}\n");
    has(run_with_hub(&world, &["review"]).ok(), &["indexed by meaning: 6"]);

    for (query, expected) in [("领养小狗", said[0]), ("cancelled flight", said[2])] {
        let found = search_by_meaning(&world, &["sessions", "search", "--json", query]);
        assert_eq!(found["results"][0]["messages"][0]["content"], expected, "{found}");
    }
}

#[test]
fn only_a_local_only_session_finds_a_local_only_one() {
    let searches = || {
        [json!({ "query": "diagnosis" }), json!({ "since": "yesterday" })]
            .map(|request| call("session_search", request))
            .into_iter()
            .chain([say("Looked.")])
    };
    let world = World::new([say("Safe.")].into_iter().chain(searches()).chain(searches()));
    world.run(&["--local-only", "-z", "My diagnosis is gout"]).ok();

    world.ask("Look it up");
    assert_eq!(world.results()[0]["results"], json!([]));
    assert!(!world.model.last_request().body.to_string().contains("gout"));

    world.run(&["--local-only", "-z", "Look it up"]).ok();
    world.results().iter().for_each(|result| has(result, &["gout"]));
    has(search(&world, &["diagnosis"]), &["gout"]);
}
