//! `talaria model` and `talaria setup` prove a choice with a real call, and write nothing unless it works.

use serde_json::json;
use talaria_testkit::fail;

use crate::stand_in::{StandIn, bearer, closed_port, serve};
use crate::tmux::Tmux;
use crate::world::{TALARIA, World, has};

const MODELS: &[&str] = &["alpha", "beta-large", "beta"];

#[test]
fn a_named_model_is_called_and_then_saved_with_the_rest_of_the_file_intact() {
    let server = StandIn::serving(MODELS);
    let config = |name: &str, more: &str| {
        format!(
            "# mine\nmodel:\n  default: {name} # the usual\n  base_url: {}\n{more}timezone: UTC\n",
            server.url
        )
    };
    let world = World::of_config(config("alpha", "  context_length: 9000\n"));
    let ran = world.run(&["model", "beta"]);
    has(ran.ok(), &["now beta", "model.context_length"]);
    has(&ran.stderr, &["answered in", "32768 tokens"]);
    assert!(
        server.seen().iter().any(|request| request.json["model"] == "beta" && !request.tools().is_empty())
    );
    assert_eq!(world.read_home("config.yaml"), config("beta", ""));
    assert_eq!(world.run(&["model"]).ok(), format!("beta (custom, {})\n", server.url));
}

#[test]
fn a_choice_that_fails_changes_nothing_unless_it_is_forced() {
    let (server, locked) = (StandIn::serving(MODELS), StandIn::locked("the-key", MODELS));
    let (_socket, closed) = closed_port();
    let before = format!("model:\n  default: alpha\n  base_url: {}\n", server.url);
    let world = World::of_config(&before);
    for (args, words) in [
        (&["Beta"][..], "try beta"),
        (&["alpha", "--base-url", &closed], "cannot reach"),
        (&["alpha", "--base-url", &locked.url], "--key-env"),
        (&["alpha", "--base-url", &locked.url, "--key-env", "UNSET_KEY"], "UNSET_KEY"),
        (&["alpha", "--provider", "nope"], "no provider `nope`"),
        (&["local:some/model"], "some/model"),
    ] {
        world.run(&[&["model"], args].concat()).fails_with(&[words, "nothing was changed"]);
        assert_eq!(world.read_home("config.yaml"), before);
    }
    world.run(&["model", " "]).fails_with(&["empty"]);
    has(world.run(&["model", "gamma", "--force"]).ok(), &["now gamma"]);
    has(world.read_home("config.yaml"), &["default: gamma"]);
}

#[test]
fn the_old_servers_key_and_headers_never_reach_the_new_one() {
    let (old, new) = (StandIn::serving(MODELS), StandIn::locked("new-key", MODELS));
    let world = World::of_config(format!(
        "model:\n  default: alpha\n  base_url: {}\n  api_key: old-key\n  extra_headers: {{x-token: old-token}}\n  temperature: 0.5\n",
        old.url
    ));
    world.write_home(".env", "NEW_KEY=new-key\n");
    let ran = world.run(&["model", "beta", "--base-url", &new.origin, "--key-env", "NEW_KEY"]);
    has(ran.ok(), &["model.api_key, model.extra_headers"]);
    has(&ran.stderr, &[&format!("The API is at {}", new.url)]);
    assert_eq!(world.ask("hi"), "beta here");
    assert_eq!(new.last().json["temperature"], 0.5);
    assert!(!new.was_shown("old-") && old.seen().is_empty());
}

#[test]
fn the_provider_that_was_found_or_named_is_the_one_that_is_saved() {
    let (server, own) = (StandIn::serving(MODELS), StandIn::serving(MODELS));
    for vendor in ["DEEPSEEK", "OPENAI"] {
        let world = World::unconfigured();
        world.write_home(".env", format!("{vendor}_API_KEY=a-key\n{vendor}_BASE_URL={}\n", server.url));
        world.run(&["model", "beta"]).ok();
        // A key that is looked for earlier no longer changes the choice.
        let rival = [("OPENROUTER_API_KEY", "rival"), ("OPENROUTER_BASE_URL", own.url.as_str())];
        assert_eq!(world.run_with(&rival, &["-z", "hi"]).ok(), "beta here\n");
        assert_eq!(bearer(&server.last()), Some("a-key"));
    }
    for name in ["qwen", "local"] {
        let world = World::of_config(format!("providers:\n  {name}:\n    base_url: {}\n", own.url));
        world.write_home(".env", format!("DASHSCOPE_BASE_URL={}\n", server.url));
        let shown = world.run(&["model", "--provider", name, "--json"]).json();
        assert_eq!(
            shown,
            json!({ "provider": name, "model": "alpha", "base_url": own.url, "context_length": 32768 })
        );
        world
            .run(&["model", "--provider", name, "--base-url", &server.url])
            .fails_with(&["address of its own"]);
    }
}

#[test]
fn a_model_that_takes_no_tools_is_saved_with_constrained_calls() {
    let server =
        StandIn::with(|request| match request.json["model"] == "alpha" && !request.tools().is_empty() {
            true => fail(400, "alpha does not support tools"),
            false => serve(MODELS, request),
        });
    let world = World::unconfigured();
    world.run(&["model", "alpha", "--base-url", &server.url]).ok();
    has(world.read_home("config.yaml"), &["tool_calling: constrained"]);
    world.run(&["model", "beta"]).ok();
    assert!(!world.read_home("config.yaml").contains("tool_calling"));
}

#[test]
fn a_local_only_profile_proves_no_cloud_model() {
    let (world, server) = (World::of_config("local_only: true\n"), StandIn::serving(&["big:cloud"]));
    world.write_home(".env", format!("OLLAMA_HOST={}\n", server.origin));
    world
        .run(&["model", "big:cloud", "--provider", "ollama"])
        .fails_with(&["local-only", "nothing was changed"]);
    assert!(server.seen().is_empty());
}

#[test]
fn setup_with_no_terminal_says_what_to_run() {
    World::unconfigured().run(&["setup"]).fails_with(&[
        "needs a terminal",
        "talaria auth add",
        "talaria model",
    ]);
}

fn start(world: &World, command: &str) -> Tmux {
    let tmux = Tmux::shell(world);
    tmux.send(&format!("'{TALARIA}' {command}; echo exit $?"));
    tmux.wait_for("type to filter");
    tmux
}

#[test]
fn setup_asks_again_for_a_wrong_key_and_stores_only_the_right_one() {
    let (world, server) = (World::unconfigured(), StandIn::locked("sk-right-key", MODELS));
    let address = format!("DEEPSEEK_BASE_URL={}\n", server.url);
    world.write_home(".env", &address);
    let tmux = start(&world, "setup");
    tmux.send("deeps");
    tmux.wait_for("Key for DeepSeek");
    tmux.send("sk-wrong-key");
    tmux.wait_for("> Enter another key");
    assert_eq!(world.read_home(".env"), address);
    tmux.keys(&["Enter"]);
    tmux.wait_for("nothing is shown");
    tmux.send("sk-right-key");
    tmux.wait_for("beta-large");
    tmux.send("beta");
    tmux.wait_for("exit 0");

    assert!(!tmux.shows("sk-"), "{}", tmux.screen());
    assert_eq!(world.read_home(".env"), format!("{address}DEEPSEEK_API_KEY=sk-right-key\n"));
    assert_eq!(world.mode_of(".env"), 0o600);
    assert_eq!(world.read_home("config.yaml"), "model:\n  provider: deepseek\n  default: beta\n");
    assert_eq!(world.ask("hi"), "beta here");
}

#[test]
fn setup_takes_a_custom_address_that_lacks_its_scheme_and_v1() {
    let (world, server) = (World::unconfigured(), StandIn::locked("the-key", MODELS));
    let tmux = start(&world, "setup");
    tmux.send("custom");
    tmux.wait_for("Address");
    tmux.send(server.origin.trim_start_matches("http://"));
    tmux.wait_for("Enter if it needs none");
    tmux.send("the-key");
    tmux.wait_for("> alpha");
    tmux.keys(&["Enter"]);
    tmux.wait_for("exit 0");
    assert!(!world.read_home("config.yaml").contains("the-key"));
    assert_eq!(world.ask("hi"), "alpha here");
}

#[test]
fn a_running_server_is_offered_first_and_giving_up_writes_nothing() {
    let world = World::unconfigured();
    let server = StandIn::with(|request| match request.method.as_str() {
        "POST" => fail(500, "out of memory"),
        _ => serve(MODELS, request),
    });
    world.write_home(".env", format!("LM_BASE_URL={}\n", server.url));
    let tmux = start(&world, "model");
    has(tmux.screen(), &["> LM Studio", "running, with 3 models"]);
    tmux.keys(&["Enter"]);
    tmux.wait_for("> alpha");
    tmux.keys(&["Enter"]);
    tmux.wait_for("Quit without saving");
    has(tmux.screen().replace('\n', ""), &["out of memory"]);
    tmux.send("quit");
    tmux.wait_for("exit 1");
    assert!(!world.home.join("config.yaml").exists());
}
