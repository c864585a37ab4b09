//! Every provider under Hermes' id and variables, the user's own, and where a key may go.

use serde_json::json;
use talaria_testkit::{Block, Format, Received, Response, Stop, bedrock, fail};

use crate::stand_in::{StandIn, bearer};
use crate::world::{World, has};

/// The id, the address variable, the key variable, the route and the header that carries the key.
const ROWS: &str = "
    openrouter      OPENROUTER_BASE_URL     OPENROUTER_API_KEY        chat/completions         authorization
    nous            NOUS_BASE_URL           NOUS_API_KEY              chat/completions         authorization
    openai-api      OPENAI_BASE_URL         OPENAI_API_KEY            responses                authorization
    anthropic       ANTHROPIC_BASE_URL      ANTHROPIC_API_KEY         messages                 x-api-key
    gemini          GEMINI_BASE_URL         GOOGLE_API_KEY            chat/completions         authorization
    deepseek        DEEPSEEK_BASE_URL       DEEPSEEK_API_KEY          chat/completions         authorization
    zai             GLM_BASE_URL            GLM_API_KEY               chat/completions         authorization
    kimi-coding     KIMI_BASE_URL           KIMI_API_KEY              chat/completions         authorization
    kimi-coding-cn  KIMI_CN_BASE_URL        KIMI_CN_API_KEY           chat/completions         authorization
    minimax         MINIMAX_BASE_URL        MINIMAX_API_KEY           messages                 authorization
    minimax-cn      MINIMAX_CN_BASE_URL     MINIMAX_CN_API_KEY        messages                 authorization
    stepfun         STEPFUN_BASE_URL        STEPFUN_API_KEY           chat/completions         authorization
    xiaomi          XIAOMI_BASE_URL         XIAOMI_API_KEY            chat/completions         authorization
    alibaba         DASHSCOPE_BASE_URL      DASHSCOPE_API_KEY         chat/completions         authorization
    xai             XAI_BASE_URL            XAI_API_KEY               responses                authorization
    ai-gateway      AI_GATEWAY_BASE_URL     AI_GATEWAY_API_KEY        chat/completions         authorization
    huggingface     HF_BASE_URL             HF_TOKEN                  chat/completions         authorization
    nvidia          NVIDIA_BASE_URL         NVIDIA_API_KEY            chat/completions         authorization
    bedrock         BEDROCK_BASE_URL        AWS_BEARER_TOKEN_BEDROCK  model/m/converse-stream  authorization
    azure-foundry   AZURE_FOUNDRY_BASE_URL  AZURE_FOUNDRY_API_KEY     chat/completions         api-key
    copilot         COPILOT_API_BASE_URL    COPILOT_GITHUB_TOKEN      chat/completions         authorization
    ollama-cloud    OLLAMA_BASE_URL         OLLAMA_API_KEY            chat/completions         authorization
    ollama          OLLAMA_HOST             -                         chat/completions         -
    lmstudio        LM_BASE_URL             LM_API_KEY                chat/completions         authorization
    llamacpp        LLAMACPP_BASE_URL       -                         chat/completions         -
    mlx             MLX_BASE_URL            -                         chat/completions         -
    vllm            VLLM_BASE_URL           VLLM_API_KEY              chat/completions         authorization
";

fn rows() -> Vec<[&'static str; 5]> {
    let row = |line: &'static str| line.split_whitespace().collect::<Vec<_>>().try_into().unwrap();
    ROWS.trim().lines().map(row).collect()
}

fn in_any_format(request: &Received) -> Response {
    match Format::of(&request.path) {
        Some(format) => format.reply(&[Block::Text("hello")], Stop::Finished),
        None if request.path.ends_with("/converse-stream") => bedrock::say("hello"),
        None => fail(404, "Not Found"),
    }
}

fn last_call(server: &StandIn) -> Received {
    server
        .seen()
        .into_iter()
        .rfind(|request| request.json["stream"] == true || request.path.ends_with("-stream"))
        .unwrap()
}

#[test]
fn every_provider_answers_in_its_format_and_sees_no_key_but_its_own() {
    let rows = rows();
    let known: Vec<&str> = talaria_models::PROVIDERS.iter().map(|provider| provider.id()).collect();
    assert_eq!(rows.iter().map(|[id, ..]| *id).collect::<Vec<_>>(), known);

    let (world, servers) =
        (World::unconfigured(), Vec::from_iter(rows.iter().map(|_| StandIn::with(in_any_format))));
    let lines = rows.iter().zip(&servers).map(|([id, address, key, ..], server)| {
        let key = if *key == "-" { String::new() } else { format!("{key}=secret-{id}.\n") };
        format!("{address}={}/base/v1\n{key}", server.origin)
    });
    world.write_home(".env", lines.collect::<String>());
    for ([id, _, _, route, header], server) in rows.into_iter().zip(&servers) {
        assert_eq!(world.run(&["-z", "hi", "-m", "m", "--provider", id]).ok(), "hello\n", "{id}");
        let call = last_call(server);
        assert_eq!(call.path, format!("/base/v1/{route}"), "{id}");
        let own = format!("secret-{id}.");
        assert!(header == "-" || call.headers[header].ends_with(&own), "{id}: {call:?}");
        let seen = format!("{:?}", server.seen()).replace(&own, "");
        assert!(!seen.contains("secret-"), "{id} was shown another's key: {seen}");
        assert!(call.headers["user-agent"].starts_with("talaria/"), "{id}: {call:?}");
        assert!(!seen.contains("editor-") && !seen.contains("integration-id"), "{id}: {seen}");
    }
}

#[test]
fn hermes_aliases_and_second_key_variables_work() {
    for (alias, address, key) in [
        ("or", "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
        ("openai", "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("Claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("google", "GEMINI_BASE_URL", "GEMINI_API_KEY"),
        ("glm", "GLM_BASE_URL", "ZAI_API_KEY"),
        ("moonshot", "KIMI_BASE_URL", "KIMI_CODING_API_KEY"),
        ("dashscope", "DASHSCOPE_BASE_URL", "DASHSCOPE_API_KEY"),
        ("github-copilot", "COPILOT_API_BASE_URL", "GH_TOKEN"),
    ] {
        let server = StandIn::with(in_any_format);
        let variables = [(address, server.url.as_str()), (key, "the-only-key")];
        World::unconfigured().run_with(&variables, &["-z", "hi", "--provider", alias]).ok();
        assert!(server.was_shown("the-only-key"), "{alias}");
    }
}

#[test]
fn a_token_that_is_set_for_other_purposes_chooses_no_provider() {
    let server = StandIn::with(in_any_format);
    let url = server.url.as_str();
    let variables = [
        ("HF_TOKEN", "hf_1"),
        ("HF_BASE_URL", url),
        ("GITHUB_TOKEN", "gho_1"),
        ("COPILOT_API_BASE_URL", url),
    ];
    World::unconfigured().run_with(&variables, &["-z", "hi"]).fails_with(&["No model is configured"]);
    assert_eq!(server.paths(), [""; 0]);
}

#[test]
fn an_address_works_as_people_paste_it() {
    let server = StandIn::with(in_any_format);
    let (origin, host) = (&server.origin, server.origin.trim_start_matches("http://"));
    for (provider, address, path) in [
        ("custom", format!("{host}/v1"), "/v1/chat/completions"),
        ("custom", format!("' {origin}/v1/ '"), "/v1/chat/completions"),
        ("custom", format!("{origin}/v1/chat/completions"), "/v1/chat/completions"),
        ("custom", format!("{origin}/v1/responses"), "/v1/responses"),
        ("custom", format!("{origin}/anthropic"), "/anthropic/v1/messages"),
        ("custom", format!("{origin}/v1?team=a"), "/v1/chat/completions?team=a"),
        ("anthropic", origin.clone(), "/v1/messages"),
        ("gemini", format!("{origin}/v1beta"), "/v1beta/openai/chat/completions"),
        ("vllm", origin.clone(), "/v1/chat/completions"),
        ("azure", origin.clone(), "/openai/v1/chat/completions"),
        (
            "azure",
            format!("{origin}/openai/deployments/m"),
            "/openai/deployments/m/chat/completions?api-version=2024-10-21",
        ),
    ] {
        World::of_config(format!("model:\n  provider: {provider}\n  default: m\n  base_url: {address}\n"))
            .ask("hi");
        assert_eq!(last_call(&server).path, path, "{address}");
    }
    let world = World::of_config("model: {default: m, base_url: 'not an address'}");
    world.run(&["-z", "hi"]).fails_with(&["is not a web address", "model.base_url"]);
}

#[test]
fn the_users_own_providers_each_have_their_address_key_and_format() {
    let (main, work, qwen) =
        (StandIn::with(in_any_format), StandIn::with(in_any_format), StandIn::with(in_any_format));
    let world = World::of_config(format!(
        "model: {{default: m, base_url: '{}', api_key: main-key, extra_headers: {{x-team: main-header}}}}\n\
         providers:\n  \
           Work: {{base_url: '{}', key_env: WORK_KEY, default: big, api_mode: anthropic_messages}}\n  \
           qwen: {{base_url: '{}', default: small, extra_body: {{top_k: 5}}}}\n",
        main.url, work.url, qwen.url
    ));
    world.run(&["-z", "hi", "--provider", "work"]).fails_with(&["WORK_KEY", "talaria auth add Work"]);
    world.write_home(
        ".env",
        format!("WORK_KEY=work-key\nDASHSCOPE_API_KEY=cloud-key\nDASHSCOPE_BASE_URL={}", main.url),
    );

    world.run(&["-z", "hi", "--provider", "custom:work"]).ok();
    let call = last_call(&work);
    assert_eq!((&*call.path, &*call.headers["x-api-key"]), ("/v1/messages", "work-key"));
    assert_eq!(call.json["model"], "big");

    // The user's own name hides the alias of a built-in provider.
    world.run(&["-z", "hi", "--provider", "qwen", "-m", "other"]).ok();
    let call = last_call(&qwen);
    assert_eq!((bearer(&call), &call.json["model"], &call.json["top_k"]), (None, &json!("other"), &json!(5)));

    assert!(!work.was_shown("main-") && !qwen.was_shown("main-") && main.seen().is_empty());
    world
        .run(&["-z", "hi", "--provider", "wrok"])
        .fails_with(&["no provider `wrok`", "Work, qwen, openrouter"]);
}

#[test]
fn hermes_spellings_of_a_providers_entry_are_read() {
    let server = StandIn::with(in_any_format);
    let world = World::of_config(format!(
        "model: {{provider: box}}\nproviders:\n  box: {{api: '{}', default_model: big, transport: codex_responses}}\n",
        server.url
    ));
    let ran = world.run(&["-z", "hi"]);
    assert_eq!((ran.ok(), &*ran.stderr), ("hello\n", ""));
    assert_eq!(
        (&*last_call(&server).path, &last_call(&server).json["model"]),
        ("/v1/responses", &json!("big"))
    );
}

#[test]
fn an_entry_under_a_built_in_name_adjusts_that_provider() {
    let server = StandIn::with(in_any_format);
    let world = World::of_config("providers: {deepseek: {default: mine, max_tokens: 77}}");
    let variables = [("DEEPSEEK_BASE_URL", server.url.as_str()), ("DEEPSEEK_API_KEY", "deep-key")];
    world.run_with(&variables, &["-z", "hi", "--provider", "deepseek"]).ok();
    let call = last_call(&server);
    assert_eq!(
        (bearer(&call), &call.json["model"], &call.json["max_tokens"]),
        (Some("deep-key"), &json!("mine"), &json!(77))
    );
}

#[test]
fn a_key_does_not_follow_a_redirect_to_another_server() {
    let other = StandIn::with(in_any_format);
    let to = format!("{}/messages", other.url);
    let first = StandIn::with(move |_| fail(307, "moved").header("location", &to));
    let world = World::of_config(format!(
        "model: {{default: m, base_url: '{}', api_key: first-key, api_mode: anthropic_messages}}",
        first.url
    ));
    let ran = world.run(&["-z", "hi"]);
    ran.fails_with(&["redirect", "model.base_url"]);
    has(&ran.stderr, &[&other.origin]);
    assert!(first.was_shown("first-key") && other.seen().is_empty());
}
