//! Finding a model when the config names none.

use serde_json::json;
use talaria_testkit::{Server, fail, reply_json, say};

use crate::world::{Ran, World, has};

fn serving(model: &'static str) -> Server {
    Server::with(move |request| match request.path.as_str() {
        "/v1/models" => reply_json(200, &json!({ "data": [{ "id": "nomic-embed-text" }, { "id": model }] })),
        "/v1/chat/completions" => say(&format!("{} here", request.json["model"].as_str().unwrap())),
        _ => fail(404, "no"),
    })
}

fn ask(world: &World, flags: &[&str], variables: &[(&str, &str)]) -> Ran {
    Ran::of(world.command(&[&["-z", "hi"], flags].concat()).envs(variables.iter().copied()).spawn().unwrap())
}

#[test]
fn a_key_comes_first_then_ollama_then_lm_studio_then_llama_cpp() {
    let (hosted, ollama, studio, llama) =
        (serving("unused"), serving("qwen"), serving("gemma"), serving("smol"));
    let (hosted_url, studio_url, llama_url) = (hosted.base_url(), studio.base_url(), llama.base_url());
    let all = [
        ("DEEPSEEK_API_KEY", "sk-deep"),
        ("OLLAMA_HOST", ollama.origin.trim_start_matches("http://")),
        ("LM_BASE_URL", &studio_url),
        ("LLAMACPP_BASE_URL", &llama_url),
        ("DEEPSEEK_BASE_URL", &hosted_url),
    ];
    for (skip, expected) in ["deepseek-v4-flash", "qwen", "gemma", "smol"].into_iter().enumerate() {
        assert_eq!(ask(&World::unconfigured(), &[], &all[skip..]).ok(), format!("{expected} here\n"));
    }
    assert_eq!(hosted.last_request().headers["authorization"], "Bearer sk-deep");
    assert!(!ollama.last_request().headers.contains_key("authorization"));
}

#[test]
fn with_nothing_found_the_built_in_model_is_offered_and_not_downloaded() {
    let world = World::unconfigured();
    ask(&world, &[], &[]).fails_with(&["No model is configured", "--model local", "B"]);
    assert_eq!(world.run(&["sessions", "list", "--json"]).json(), json!([]));
    assert!(!world.home.with_file_name("user").exists());
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let (world, other) = (World::new([say("custom here")]), serving("other"));
    let url = other.base_url();
    let variables =
        [("OPENAI_API_KEY", "sk-openai"), ("OPENAI_BASE_URL", url.as_str()), ("LM_BASE_URL", url.as_str())];
    ask(&world, &[], &variables).ok();
    assert!(!world.model.last_request().headers.contains_key("authorization"));

    world.configure("  api_key: sk-custom\n");
    assert_eq!(ask(&world, &["--provider", "lmstudio"], &variables).ok(), "other here\n");
    assert!(!other.last_request().headers.contains_key("authorization"));
    ask(&world, &["--provider", "deepseek"], &[]).fails_with(&["no key for deepseek", "DEEPSEEK_API_KEY"]);
    ask(&world, &["--provider", "nope"], &[]).fails_with(&["no provider `nope`", "openrouter"]);
}

#[test]
fn a_server_on_this_machine_is_not_reached_through_the_proxy() {
    let (world, proxy) = (World::new([say("direct")]), Server::script([say("proxied")]));
    assert_eq!(ask(&world, &[], &[("http_proxy", &proxy.origin)]).ok(), "direct\n");
    world.write_home("config.yaml", "model: {default: m, base_url: 'http://models.invalid/v1'}");
    world.write_home(".env", format!("HTTP_PROXY={}", proxy.origin));
    assert_eq!(ask(&world, &[], &[]).ok(), "proxied\n");
    has(proxy.last_request().path, &["http://models.invalid/v1/chat/completions"]);
}
