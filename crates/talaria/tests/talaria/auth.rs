//! `talaria auth`: keys, and device logins against a stand-in for the login server.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_net::Url;
use talaria_testkit::{Received, Response, fail, reply_json, say};

use crate::stand_in::{StandIn, bearer, ok};
use crate::world::{Ran, World, has};

#[test]
fn a_key_is_stored_privately_used_listed_and_removed() {
    let (world, server) = (World::unconfigured(), StandIn::locked("sk-deep#1$2", &["deepseek-v4-flash"]));
    let others = format!("# mine\nDEEPSEEK_BASE_URL={}\n", server.url);
    world.write_home(".env", &others);
    std::fs::set_permissions(world.home.join(".env"), Permissions::from_mode(0o644)).unwrap();

    let added = world.pipe("\u{feff}sk-deep#1$2\r\n", &["auth", "add", "DeepSeek"]);
    has(added.ok(), &["Stored DEEPSEEK_API_KEY"]);
    assert_eq!(world.mode_of(".env"), 0o600);
    assert_eq!(world.ask("hi"), "deepseek-v4-flash here");

    let listed = world.run_with(&[("GH_TOKEN", "gho_secret")], &["auth", "list", "--json"]);
    assert_eq!(
        listed.json(),
        json!([
            { "provider": "deepseek", "kind": "key", "source": "DEEPSEEK_API_KEY in .env", "state": "in_use" },
            { "provider": "copilot", "kind": "key", "source": "GH_TOKEN in the environment", "state": "in_use" },
        ])
    );
    let table = world.run(&["auth"]);
    has(table.ok(), &["deepseek", "in use"]);
    assert!(!format!("{added:?}{table:?}").contains("sk-deep"));

    has(world.run(&["auth", "remove", "deepseek"]).ok(), &["Deleted DEEPSEEK_API_KEY"]);
    assert_eq!(world.read_home(".env"), others);
    world.run(&["auth", "remove", "deepseek"]).fails_with(&["no key in .env"]);
    world.run(&["auth", "status", "deepseek"]).fails_with(&["deepseek has no key"]);
}

#[test]
fn a_first_key_creates_a_private_home() {
    let world = World::unconfigured();
    world.pipe("sk-1", &["auth", "openai"]).ok();
    assert_eq!(world.read_home(".env"), "OPENAI_API_KEY=sk-1\n");
    assert_eq!((world.mode_of(""), world.mode_of(".env")), (0o700, 0o600));
}

#[test]
fn what_is_not_a_key_or_a_provider_is_refused_without_being_repeated() {
    let world = World::unconfigured();
    world.pipe("", &["auth", "add", "xai"]).fails_with(&["no key was given"]);
    world.pipe("sk-1\nOTHER=2", &["auth", "add", "xai"]).fails_with(&["not a key"]);
    world.pipe("sk-1", &["auth", "add", "ollama"]).fails_with(&["no key variable", "talaria setup"]);
    let misplaced = world.run(&["auth", "add", "sk-pasted-here"]);
    misplaced.fails_with(&["no such provider", "openrouter"]);
    assert!(!misplaced.stderr.contains("sk-pasted-here") && !world.home.exists());
}

#[test]
fn a_server_of_ones_own_gets_a_variable_of_its_own() {
    let (first, second) = (StandIn::locked("first-key", &["m"]), StandIn::locked("second-key", &["m"]));
    let world = World::of_config(format!(
        "model:\n  default: m\n  base_url: {}\nproviders:\n  公司:\n    base_url: {}\n",
        first.url, second.url
    ));
    world.run(&["-z", "hi"]).fails_with(&["no key was sent", "talaria auth add custom"]);
    world.pipe("first-key", &["auth", "add", "custom"]).ok();
    world.pipe("second-key", &["auth", "add", "公司"]).ok();
    world.ask("hi");
    world.run(&["-z", "hi", "--provider", "公司"]).ok();
    assert!(!world.read_home("config.yaml").contains("-key"));
    assert!(!first.was_shown("second-key") && !second.was_shown("first-key"));
}

/// What the login server has issued and still honours.
#[derive(Default)]
struct Issued {
    count: u32,
    access_revoked: bool,
    refresh_revoked: bool,
}

/// A login server and its model in one. Each poll is answered by the next of `polls`, and then with tokens.
/// A refresh token works once, and only the newest access token works.
fn login_server(polls: &'static [&'static str], life: u32) -> (StandIn, Arc<Mutex<Issued>>) {
    let (issued, polls) = (Arc::<Mutex<Issued>>::default(), Mutex::new(polls.iter()));
    let state = Arc::clone(&issued);
    let server = StandIn::with(move |request| {
        let (mut issued, form) = (state.lock().unwrap(), form(request));
        let is = |name: &str, value: &str| form.get(name).is_some_and(|sent| sent == value);
        let refuse = |code: &str| reply_json(400, &json!({ "error": code }));
        let refused = match request.path.as_str() {
            "/v1/chat/completions" => return answer(request, &issued),
            _ if request.method == "GET" => return fail(404, "Not Found"),
            _ if !is("client_id", "my-app") => Some("invalid_client"),
            "/login/device/code" | "/oauth/device" => return invitation(),
            _ if is("grant_type", "urn:ietf:params:oauth:grant-type:device_code")
                && is("device_code", "d-1") =>
            {
                polls.lock().unwrap().next().copied()
            }
            _ if is("grant_type", "refresh_token")
                && is("refresh_token", &format!("refresh-{}", issued.count)) =>
            {
                issued.refresh_revoked.then_some("invalid_grant")
            }
            _ => Some("invalid_grant"),
        };
        refused.map(refuse).unwrap_or_else(|| {
            *issued = Issued { count: issued.count + 1, ..Issued::default() };
            let (access, refresh) = (format!("access-{}", issued.count), format!("refresh-{}", issued.count));
            // Only the first token is short-lived.
            let life = if issued.count == 1 { life } else { 3600 };
            ok(json!({ "access_token": access, "refresh_token": refresh, "expires_in": life }))
        })
    });
    (server, issued)
}

fn invitation() -> Response {
    ok(json!({
        "device_code": "d-1", "user_code": "WDJB-MJHT", "verification_uri": "https://login.invalid/device",
        "expires_in": 900, "interval": 1,
    }))
}

fn answer(request: &Received, issued: &Issued) -> Response {
    match bearer(request) {
        Some(token) if token == format!("access-{}", issued.count) && !issued.access_revoked => say("hello"),
        _ => fail(401, "bad token"),
    }
}

fn form(request: &Received) -> HashMap<String, String> {
    Url::parse(&format!("form:?{}", request.body)).unwrap().query_pairs().into_owned().collect()
}

fn home_for(provider: &str, server: &StandIn) -> World {
    let world =
        World::of_config(format!("model: {{provider: {provider}, default: m, base_url: '{}'}}", server.url));
    world.write_home(".env", format!("COPILOT_LOGIN_BASE_URL={0}\nHF_LOGIN_BASE_URL={0}\n", server.origin));
    world
}

fn log_in(world: &World, provider: &str) -> Ran {
    world.run(&["auth", "login", provider, "--client-id", "my-app"])
}

fn state(world: &World) -> Value {
    world.run(&["auth", "list", "--json"]).json()[0]["state"].clone()
}

#[test]
fn a_device_login_waits_for_approval_and_then_serves_as_the_key() {
    let (server, _) = login_server(&["authorization_pending"], 3600);
    let world = home_for("copilot", &server);
    let ran = log_in(&world, "copilot");
    has(ran.ok(), &["Logged in to copilot"]);
    has(&ran.stderr, &["https://login.invalid/device", "WDJB-MJHT"]);
    assert_eq!(
        server.paths(),
        ["/login/device/code", "/login/oauth/access_token", "/login/oauth/access_token"]
    );
    assert_eq!(world.mode_of("logins.json"), 0o600);
    assert_eq!((world.ask("hi"), state(&world)), ("hello".to_owned(), json!("in_use")));
    assert!(!format!("{ran:?}").contains("access-1"));
    assert!(server.seen().iter().all(|request| request.headers["user-agent"].starts_with("talaria/")));

    has(world.run(&["auth", "logout", "copilot"]).ok(), &["Deleted the copilot login"]);
    assert!(!world.read_home("logins.json").contains("-1"));
}

#[test]
fn an_expired_token_is_renewed_once_however_many_processes_want_it() {
    let (server, issued) = login_server(&[], 0);
    let world = home_for("huggingface", &server);
    log_in(&world, "hf").ok();
    assert_eq!(server.paths(), ["/oauth/device", "/oauth/token"]);
    assert_eq!(form(&server.seen()[0])["scope"], "inference-api");

    let runs: Vec<_> = (0..4).map(|_| world.spawn(&["-z", "hi"])).collect();
    runs.into_iter().for_each(|run| assert_eq!(Ran::of(run).ok(), "hello\n"));
    assert_eq!(issued.lock().unwrap().count, 2);
    assert_eq!(server.paths().iter().filter(|path| *path == "/oauth/token").count(), 2);
}

#[test]
fn a_refused_token_is_renewed_and_a_refused_renewal_ends_the_login() {
    let (server, issued) = login_server(&[], 3600);
    let world = home_for("copilot", &server);
    log_in(&world, "copilot").ok();
    issued.lock().unwrap().access_revoked = true;
    assert_eq!(world.ask("hi"), "hello");

    *issued.lock().unwrap() = Issued { count: 2, access_revoked: true, refresh_revoked: true };
    world.run(&["-z", "hi"]).fails_with(&["login has ended", "invalid_grant", "talaria auth login copilot"]);
    assert_eq!(state(&world), "ended");
    world.run(&["auth", "status"]).fails_with(&["talaria auth login copilot"]);

    // The client id is remembered, and the new login works at once.
    world.run(&["auth", "login", "copilot"]).ok();
    assert_eq!(world.ask("hi"), "hello");
}

#[test]
fn a_login_that_fails_says_why_and_stores_nothing() {
    for (polls, words) in
        [(&["access_denied"], "denied in the browser"), (&["expired_token"], "the code expired")]
    {
        let world = home_for("copilot", &login_server(polls, 3600).0);
        log_in(&world, "copilot").fails_with(&[words, "talaria auth login copilot"]);
        assert!(!world.home.join("logins.json").exists());
    }
    let (server, _) = login_server(&[], 3600);
    let world = home_for("copilot", &server);
    world.run(&["auth", "login", "copilot"]).fails_with(&["needs an OAuth client id", "COPILOT_CLIENT_ID"]);
    log_in(&world, "anthropic").fails_with(&["no device login", "talaria auth add anthropic"]);
    assert_eq!(server.paths(), [""; 0]);
    world.run(&["auth", "login", "copilot", "--client-id", "typo"]).fails_with(&["invalid_client", "`typo`"]);

    world.write_home("logins.json", r#"{"copilot": "access-1"}"#);
    let damaged = world.run(&["auth", "list"]);
    damaged.fails_with(&["logins.json:1 is damaged"]);
    assert!(!damaged.stderr.contains("access-1"));
}
