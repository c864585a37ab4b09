//! Maps and lists of sections, other spellings, and secrets in `config.yaml`.

use serde_json::{Value, json};
use talaria_testkit::say;

use crate::config::with_config;
use crate::world::{World, has};

#[track_caller]
fn get(world: &World, key: &str) -> Value {
    world.run(&["config", "get", key, "--json"]).json()
}

fn warnings(world: &World) -> Vec<String> {
    serde_json::from_value(world.run(&["config", "check", "--json"]).json()["warnings"].take()).unwrap()
}

#[test]
fn other_spellings_mean_the_same() {
    let cases = [
        ("model.default: x", "model.default", json!("x")),
        ("model: x\nmodel.max_tokens: 5", "model.max_tokens", json!(5)),
        ("auxiliary:\n  vision.model: x", "auxiliary.vision.default", json!("x")),
        ("model: 3.10", "model.default", json!("3.10")),
        ("model: {name: 1e3}", "model.default", json!("1e3")),
        (
            "model: {extra_headers: {X-V: 1.0}, extra_body: {top_p: 0.90}}",
            "model.extra_body.top_p",
            json!(0.9),
        ),
        ("model: {default: '', model: x}", "model.default", json!("x")),
        ("fallback_providers: [{model: 3.10}]", "fallback_providers[0].model", json!("3.10")),
        ("fallback_providers: {model: x}", "fallback_providers.0.default", json!("x")),
        ("providers: {a.b: {url: u}}", r"providers.a\.b.base_url", json!("u")),
        ("providers: {a: {api: u, name: A}}", "providers.a.base_url", json!("u")),
        ("providers: {a: {default_model: x}}", "providers.a.default", json!("x")),
        ("providers: {a: {transport: openai_chat}}", "providers.a.api_mode", json!("chat_completions")),
        (
            "providers: {a: {name: My Box}}\nmodel: {provider: 'custom:my-box'}",
            "model.provider",
            json!("custom:a"),
        ),
        ("custom_providers: [{name: My Box, base_url: u}]", "providers.my-box.base_url", json!("u")),
        (
            "fallback_model: {model: y}\nfallback_providers: [{model: x}]",
            "fallback_providers.1.default",
            json!("y"),
        ),
        (
            "fallback_model: [{model: x}, {model: y}]\nfallback_providers: [{model: x}]",
            "fallback_providers.1.default",
            json!("y"),
        ),
        ("agent: {reasoning_effort: Ultra}", "model.reasoning_effort", json!("max")),
        ("agent: {reasoning_effort: false}", "agent.reasoning_effort", json!("none")),
        ("prompt_caching: {cache_ttl: 1h}", "model.cache_ttl", json!("1h")),
        ("auxiliary: {vision: {timeout: 120.0}}", "auxiliary.vision.request_timeout_seconds", json!(120)),
        (
            "auxiliary: {vision: {provider: auto, model: '', reasoning_effort: ''}}",
            "auxiliary.vision.provider",
            json!(null),
        ),
        ("approvals: {deny: [], mode: false}", "approvals.mode", json!("off")),
    ];
    for (text, key, expected) in cases {
        let world = with_config(text);
        assert_eq!((get(&world, key), warnings(&world)), (expected, Vec::new()), "{text}");
    }
    let world = with_config("auxiliary: {background_review: {model: x}}");
    assert_eq!(get(&world, "auxiliary.review.default"), "x");
    assert_eq!(warnings(&world), Vec::<String>::new());
}

#[test]
fn what_has_no_effect_inside_a_section_is_reported_at_its_line() {
    let world = with_config(
        "model:\n  model: shadowed\n  default: big\nproviders:\n  box:\n    base_ulr: u\n    models: [a]\n\
         fallback_providers:\n  - model: a\n  - modle: b\ncustom_providers:\n  - base_url: u\n  - name: old\n    discover_models: false\n\
         model_catalog: {}\napprovals: {mcp_reload_confirm: true}\n",
    );
    let all = warnings(&world);
    has(
        all.join("\n"),
        &[
            "config.yaml:2: `model.model` has no effect: `model.default` sets the same thing",
            "config.yaml:6: unknown key `providers.box.base_ulr`; did you mean `providers.box.base_url`?",
            "config.yaml:10: unknown key `fallback_providers.1.modle`; did you mean `fallback_providers.1.model`?",
            "config.yaml:12: `custom_providers.0` has no effect: it has no `name`",
            "not supported: custom_providers.1.discover_models, model_catalog.",
            "not supported: approvals.mcp_reload_confirm.",
        ],
    );
    assert_eq!((all.len(), get(&world, "model.default")), (6, json!("big")));
}

#[test]
fn an_impossible_value_is_named_as_it_is_written() {
    for (text, words) in [
        (
            "fallback_providers:\n  - model: a\n  - timeout: soon",
            "config.yaml:3: `fallback_providers.1.timeout` must be a whole",
        ),
        (
            "\nproviders:\n  a.b:\n    transport: pigeon",
            "config.yaml:4: `providers.a.b.transport` must be one of",
        ),
        ("\nagent.max_turns: 0", "config.yaml:2: `agent.max_turns` must be a whole"),
        ("fallback_providers: x", "must be a list of models"),
        ("model: {price: {input: 1}}", "`model.price` must hold all of: input, output"),
        (
            "approvals:\n  deny: ['path:~/x']",
            "config.yaml:2: `approvals.deny` has a rule that cannot be used",
        ),
    ] {
        with_config(text).run(&["-z", "hi"]).fails_with(&[words]);
    }
    let world = with_config("approvals:\n  mode: manual\n  deny: [rm]\n");
    world.run(&["config", "unset", "approvals.deny"]).ok();
    world
        .run(&["config", "set", "approvals.deny", "write:*.pem"])
        .fails_with(&["wildcard", "nothing was changed"]);
    assert_eq!(world.read_home("config.yaml"), "approvals:\n  mode: manual\n");
}

#[test]
fn set_changes_a_setting_where_and_as_it_is_written() {
    let text = "model.default: big # flat\nagent:\n  reasoning_effort: low\nproviders:\n  box:\n    url: u # mine\n    price: {input: 1, output: 2}\n\
                fallback_providers:\n  - model: a # first\n  - model: b\n    provider: zai\nfallback_model:\n  model: c\n";
    for (args, old, new) in [
        (&["set", "model", "small"][..], "big", "small"),
        (&["set", "model.reasoning_effort", "high"], "low", "high"),
        (&["set", "providers.box.base_url", "v"], "url: u", "url: v"),
        (&["set", "providers.box.price.input", "3"], "input: 1", "input: 3"),
        (&["set", "fallback_providers.0.default", "z"], "model: a", "model: z"),
        (&["set", "fallback_providers[1].max_tokens", "9"], "zai\n", "zai\n    max_tokens: 9\n"),
        (&["set", "fallback_providers.2.model", "z"], "model: c", "model: z"),
        (&["set", "fallback_model.model", "z"], "model: c", "model: z"),
        (&["unset", "fallback_providers.1"], "  - model: b\n    provider: zai\n", ""),
        (&["unset", "providers.absent.base_url"], "", ""),
    ] {
        let world = with_config(text);
        let ran = world.run(&[&["config"], args].concat());
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{args:?}");
        assert_eq!(world.read_home("config.yaml"), text.replace(old, new), "{args:?}");
    }
}

#[test]
fn sections_are_built_up_from_any_start() {
    for start in
        ["", "model: ''\nproviders: {}\nfallback_providers: []\n", "providers:\nfallback_providers:\n# end\n"]
    {
        let world = with_config(start);
        let set = |key, value| world.run(&["config", "set", key, value]);
        for (key, value) in [
            ("model.provider", "box"),
            ("providers.box.base_url", "http://127.0.0.1:1/v1"),
            ("providers.box.context_length", "8192"),
            ("fallback_providers.0.model", "a"),
            ("fallback_providers.0.provider", "box"),
            ("fallback_providers.1", "{model: 3.10}"),
            ("fallback_providers.2.model", "c"),
        ] {
            set(key, value).ok();
        }
        set("fallback_providers.4.model", "e").fails_with(&["next free place is `fallback_providers.3`"]);
        set("fallback_providers.1.max_tokens", "lots").fails_with(&["whole number", "nothing was changed"]);
        assert_eq!(get(&world, "providers.box.context_length"), 8192);
        let fallbacks = get(&world, "fallback_providers");
        assert_eq!([0, 1, 2].map(|at| &fallbacks[at]["default"]), ["a", "3.10", "c"]);
        assert_eq!(warnings(&world), [""; 0]);
        has(world.run(&["config", "show"]).ok(), &["- default: a\n", "context_length: 8192"]);
    }
}

#[test]
fn unset_leaves_no_second_spelling_in_force() {
    let world = with_config("model:\n  default: big\n  base_url: u\n  url: u\n");
    world.run(&["config", "unset", "model.base_url"]).ok();
    assert_eq!(world.read_home("config.yaml"), "model:\n  default: big\n");
}

#[test]
fn no_secret_is_shown() {
    let world = with_config(
        "model:\n  api_key: ${ABSENT:-hush}\n  base_url: https://me:hush@a.example/v1?api-version=7&key=hush\n  max_tokens: 77\n\
         \x20 extra_body: {auth: {id: hush}, access_token: 987654, top_k: 5}\n  extra_headers: {A: 'hush${DEMO_KEY}', B: 'Bearer ${DEMO_KEY}'}\n\
         providers:\n  monkey: {apiKey: hush, key_env: sk-hush, model: visible}\nfallback_model: {api_key: hush, url: '${DEMO_KEY}'}\n\
         discord: {token: hush}\nmcp_servers: {notes: {env: {NOTES_TOKEN: hush}}}\n",
    );
    let keys = ["model", "model.api_key", "providers", "fallback_model", "discord.token", "mcp_servers"];
    let mut shown = keys.map(|key| get(&world, key).to_string()).concat();
    for args in [&["config", "show"][..], &["config", "show", "--json"]] {
        let ran = world.run(args);
        shown += &[ran.ok(), &ran.stderr].concat();
    }
    assert!(!["hush", "very-secret", "987654"].iter().any(|secret| shown.contains(secret)), "{shown}");
    has(
        shown,
        &[
            "https://***@a.example/v1?api-version=7&key=***",
            "max_tokens: 77",
            "top_k: 5",
            "Bearer ${DEMO_KEY}",
            "visible",
        ],
    );
}

#[test]
fn a_config_in_hermes_shape_runs() {
    let world = World::new([say("Hello.")]);
    world.write_home(".env", "BOX_KEY=from-dotenv\n");
    let url = world.model.base_url();
    world.write_home(
        "config.yaml",
        format!(
            "model: {{provider: 'custom:Home Box'}}\n\
             custom_providers:\n  - {{name: Home Box, api: '{url}', key_env: BOX_KEY, default_model: 3.10}}\n\
             auxiliary:\n  title_generation: {{provider: auto, model: '', base_url: '', api_key: '', timeout: 30, extra_body: {{}}}}\n\
             discord: {{channel_prompts: {{'1': 你好}}}}\n_config_version: 33\n"
        ),
    );
    assert_eq!(world.ask("hi"), "Hello.");
    let request = world.model.last_request();
    assert_eq!(
        (&request.json["model"], &*request.headers["authorization"]),
        (&json!("3.10"), "Bearer from-dotenv")
    );
}

#[test]
fn any_mix_of_spellings_is_read_or_refused_with_a_cure() {
    let names = [
        "model",
        "model.default",
        "url",
        "name",
        "providers",
        "fallback_model",
        "fallback_providers",
        "custom_providers",
        "agent",
        "reasoning_effort",
        "0",
        "a.b",
        "..",
        "timeout",
    ];
    fn value(random: &mut fastrand::Rng, names: &[&str], depth: u8) -> Value {
        match random.u8(if depth == 0 { 0..1 } else { 0..8 }) {
            0..3 if depth < 3 => (0..4)
                .map(|_| (names[random.usize(..names.len())], value(random, names, depth + 1)))
                .collect(),
            3 if depth < 3 => json!([value(random, names, depth + 1)]),
            _ => [json!("x"), json!(""), json!(1.5), json!(null), json!([])][random.usize(..5)].clone(),
        }
    }
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let text = value(&mut random, &names, 0).to_string();
        let world = with_config(&text);
        let ran = world.run(&["config", "show"]);
        assert!(ran.code == Some(0) || ran.stderr.contains("talaria config edit"), "{text}: {ran:?}");
        let key = [0, 1].map(|_| names[random.usize(..names.len())]).join(".");
        if world.run(&["config", "set", &key, "7"]).code != Some(0) {
            assert_eq!(world.read_home("config.yaml"), text);
        }
    }
}
