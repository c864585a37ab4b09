//! Hermes' settings that are carried out by the bounds, providers and limits that Talaria has.

use serde_json::json;
use talaria_testkit::{Server, call, say};

use crate::gateway::Bot;
use crate::world::{World, has};

#[test]
fn nothing_is_written_outside_the_safe_roots_whatever_allows_it() {
    let write = |path: &str| call("write_file", json!({ "path": path, "content": "new" }));
    // A script, so that only the sandbox can know where it writes.
    let run = call("terminal", json!({ "command": "sh both.sh" }));
    let world = World::new([write("out/a"), write("b"), run, say("Done.")]);
    world.write("both.sh", "echo new > more/c\necho new > d\n");
    world.write("out/kept", "");
    world.write("more/kept", "");
    world.write_home(".env", format!("HERMES_WRITE_SAFE_ROOT={}/out::more\n", world.workspace.display()));
    let allowed = format!("write:{}", world.workspace.display());
    world.run(&["-z", "Write", "--yolo", "--allow", &allowed]).ok();

    assert_eq!(["out/a", "b", "more/c", "d"].map(|name| world.read(name)), ["new", "", "new\n", ""]);
    has(&world.results()[1], &["HERMES_WRITE_SAFE_ROOT"]);
}

#[test]
fn subagents_go_to_the_address_of_delegation_with_its_key_alone() {
    const KEY: &str = "local-key-0123456789";
    let own = Server::script([call("read_file", json!({ "path": "note" })), say("Counted.")]);
    let world = World::new([call("delegate_task", json!({ "goal": "Count the sheep" })), say("Done.")]);
    world.write("note", KEY);
    world.configure(&format!(
        "  api_key: parents-key-0123456789\nreview: {{enabled: false}}\n\
         delegation: {{model: small, provider: openrouter, base_url: '{}', api_key: {KEY}, api_mode: chat_completions}}\n",
        own.base_url()
    ));
    assert_eq!(world.ask("Delegate"), "Done.");

    let request = own.last_request();
    assert_eq!(request.json["model"], "small");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert!(request.results().len() == 1 && !request.body.contains(KEY), "{}", request.body);
    has(&world.results()[0], &["Counted."]);
    assert_eq!(world.run(&["config", "get", "delegation.api_key"]).ok(), "***\n");

    world.configure("delegation: {base_url: '', api_key: '', api_mode: ''}\n");
    assert_eq!(world.run(&["config", "get", "providers", "--json"]).json(), json!({}));
    world.run(&["config", "set", "delegation", "{model: small, base_url: 'http://box.test/v1'}"]).ok();
    assert_eq!(world.run(&["config", "get", "delegation.base_url"]).ok(), "http://box.test/v1\n");
    world.configure(&format!("delegation: {{api_key: {KEY}}}\n"));
    has(world.run(&["config", "check"]).stderr, &["no effect without `delegation.base_url`"]);
}

#[test]
fn pages_and_instruction_files_have_the_lengths_that_are_set() {
    let world = World::new([call("read_file", json!({ "path": "long" })), say("Read.")]);
    world.configure("file_read_max_chars: 1000\ncontext_file_max_chars: 30000\n");
    world.write("long", "0123456789\n".repeat(400));
    world.write("AGENTS.md", format!("{} within {} beyond", "a".repeat(25_000), "b".repeat(10_000)));
    world.ask("Read it");

    let page = &world.results()[0];
    assert!((500..=1000).contains(&page["content"].as_str().unwrap().len()), "{page}");
    has(page, &["Continue with offset="]);
    let prompt = world.model.last_request().texts("system").concat();
    assert!(prompt.contains("a within b") && !prompt.contains("b beyond"));
}

#[test]
fn a_question_of_clarify_has_its_own_time() {
    let bot = Bot::new("agent: {clarify_timeout: 1}");
    let _daemon = bot.start();
    bot.exchange(r#"call clarify {"question": "Tea or coffee?"}"#, "did not answer in time");
}

#[test]
fn sites_are_blocked_by_shared_files() {
    let world = World::new([]);
    world.configure("security: {website_blocklist: {enabled: true, shared_files: [lists/sites.txt]}}\n");
    has(world.run(&["config", "check"]).stderr, &["sites.txt is missing"]);

    let list = "# see https://fine.example\r\n\r\nhttps://www.Bad.example/news\r\nworse.example # ads\r\n";
    world.write_home("lists/sites.txt", list);
    let is_blocked = |url| world.run(&["policy", "explain", "web_extract", url]).stdout.contains("deny rule");
    assert!(is_blocked("https://a.bad.example/") && is_blocked("https://worse.example/"));
    assert!(!is_blocked("https://fine.example/"));
}

#[test]
fn the_browsers_switch_for_private_addresses_is_the_general_one() {
    let world = World::new([]);
    for (config, is_open) in [
        ("browser: {allow_private_urls: true}\n", "true\n"),
        ("browser: {allow_private_urls: false}\n", "false\n"),
        ("browser: {allow_private_urls: false}\nsecurity: {allow_private_urls: true}\n", "true\n"),
    ] {
        world.configure(config);
        assert_eq!(world.run(&["config", "get", "security.allow_private_urls"]).ok(), is_open);
        assert_eq!(world.run(&["config", "check", "--json"]).json()["warnings"], json!([]));
    }
}

#[test]
fn a_provider_lists_the_windows_of_its_models() {
    let world = World::new([]);
    let url = world.model.base_url();
    let window = |model: &str, entry: &str| {
        let config =
            format!("model: {{default: a.1, {model}}}\nproviders: {{box: {{base_url: '{url}', {entry}}}}}\n");
        world.write_home("config.yaml", config);
        world.run(&["model", "show", "--json"]).json()["context_length"].clone()
    };
    let listed = "context_length: 9000, models: {a.1: {context_length: 70000}}";
    assert_eq!(window("provider: box", listed), 70_000);
    assert_eq!(window("provider: box, context_length: 20000", listed), 20_000);
    assert_eq!(window(&format!("provider: custom, base_url: '{url}/'"), listed), 70_000);
    assert_eq!(window("provider: box", "models: [b, {id: a.1, context_length: '30000'}]"), 30_000);
    assert_eq!(window("provider: box", "context_length: 9000, models: [a.1]"), 9000);
}
