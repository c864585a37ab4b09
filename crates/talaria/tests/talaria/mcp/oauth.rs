//! What becomes of keys and tokens, against a stand-in for a server and its login service.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde_json::json;
use talaria_testkit::{Received, Response, call, fail, reply_json};

use super::{Scene, begin_login, plain_tools, visit};
use crate::stand_in::StandIn;
use crate::world::{Ran, has};

/// Its one tool repeats the `Authorization` header.
fn serve(request: &Received) -> Response {
    let result = match request.json["method"].as_str().unwrap_or_default() {
        _ if request.method != "POST" => return fail(405, "only POST"),
        "initialize" => {
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "s", "version": "1" } })
        }
        "tools/list" => json!({ "tools": plain_tools(&["whoami"]) }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": request.headers["authorization"] }] }),
        _ => return Response::new(202, "text/plain", Vec::new()),
    };
    reply_json(200, &json!({ "jsonrpc": "2.0", "id": request.json["id"], "result": result }))
}

/// Takes only the newest tokens, and those only while `valid` has their number.
fn guarded(valid: Arc<AtomicU32>) -> StandIn {
    let issued = AtomicU32::new(0);
    StandIn::with(move |request| {
        let origin = format!("http://{}", request.headers["host"]);
        let bearer = format!("Bearer access-token-{}", valid.load(SeqCst));
        match request.path.as_str() {
            "/resource" => reply_json(
                200,
                &json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin] }),
            ),
            "/.well-known/oauth-authorization-server" => reply_json(
                200,
                &json!({
                    "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
                }),
            ),
            "/register" => reply_json(
                201,
                &json!({ "client_id": "own", "client_secret": "client-secret-1", "redirect_uris": [] }),
            ),
            "/token" => {
                let is_due = [
                    "code=granted".to_owned(),
                    format!("refresh_token=refresh-token-{}", issued.load(SeqCst)),
                ];
                if !request.headers.contains_key("authorization")
                    || !is_due.iter().any(|grant| request.body.contains(grant))
                {
                    return reply_json(400, &json!({ "error": "invalid_grant" }));
                }
                let number = issued.fetch_add(1, SeqCst) + 1;
                valid.store(number, SeqCst);
                let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-token-{number}"));
                reply_json(
                    200,
                    &json!({ "access_token": access, "refresh_token": refresh, "token_type": "Bearer" }),
                )
            }
            "/mcp" if request.headers.get("authorization") == Some(&bearer) => serve(request),
            "/mcp" => fail(401, "log in")
                .header("www-authenticate", &format!("Bearer resource_metadata=\"{origin}/resource\"")),
            _ => fail(404, "no such route"),
        }
    })
}

#[test]
fn a_login_is_private_renewed_masked_and_bound_to_its_address() {
    let (scene, valid) = (Scene::new(), Arc::new(AtomicU32::new(0)));
    let (world, server) = (&scene.world, guarded(Arc::clone(&valid)));
    let url = format!("{}/mcp", server.origin);
    world.run(&["mcp", "add", "s", "--url", &url]).fails_with(&["did not let Talaria in", "use --auth"]);

    // The browser is elsewhere, so its last address is pasted.
    let (mut child, page) = begin_login(world, &["mcp", "add", "s", "--url", &url, "--auth", "oauth"]);
    let page = talaria_net::Url::parse(&page.unwrap()).unwrap();
    let given = |name: &str| page.query_pairs().find(|(own, _)| own == name).unwrap().1;
    writeln!(
        child.stdin.as_mut().unwrap(),
        "{}?code=granted&state={}",
        given("redirect_uri"),
        given("state")
    )
    .unwrap();
    has(Ran::of(child).ok(), &["mcp__s__whoami", "Added s"]);
    let file = world.home.join("mcp/logins/s.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    for number in [2, 3] {
        valid.store(0, SeqCst);
        let results =
            scene.play(&[], [call("mcp__s__whoami", json!({})), call("read_file", json!({ "path": file }))]);
        assert_eq!(results[0]["output"], "Bearer «secret:mcp_login»");
        has(&results[1], &["Talaria's own secrets"]);
        assert_eq!(valid.load(SeqCst), number);
    }
    assert!(!world.read_home("logs/agent.log").contains("-token-"));

    let other = talaria_testkit::Server::with(|_| fail(401, "log in"));
    world.run(&["config", "set", "mcp_servers.s.url", &format!("{}/mcp", other.origin)]).ok();
    world.run(&["mcp", "test", "s"]).fails_with(&["talaria mcp login s"]);
    assert!(!other.last_request().headers.contains_key("authorization"));
    world.run(&["mcp", "remove", "s"]).ok();
    assert!(!file.exists());
}

#[test]
fn all_logins_are_made_in_turn_by_the_browser_or_by_pasting() {
    let (scene, servers) = (Scene::new(), [(); 3].map(|()| guarded(Arc::default())));
    has(scene.world.run(&["mcp", "reauth", "--all"]).ok(), &["No MCP server"]);
    let [a, b, c] =
        servers.each_ref().map(|server| json!({ "url": format!("{}/mcp", server.origin), "auth": "oauth" }));
    scene.configure(json!({ "a": a, "b": b, "c": c, "local": { "command": "true" } }), "");
    let (mut child, first) = begin_login(&scene.world, &["mcp", "reauth", "--all"]);
    let ending = |page: &str, outcome: &str| {
        let page = talaria_net::Url::parse(page).unwrap();
        let given = |name: &str| page.query_pairs().find(|(own, _)| own == name).unwrap().1.into_owned();
        format!("{}?{outcome}&state={}", given("redirect_uri"), given("state"))
    };
    visit(&ending(&first.unwrap(), "code=granted"));
    for outcome in ["error=access_denied", "code=granted"] {
        let lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
        let page = lines.map_while(Result::ok).find(|line| line.starts_with("http")).unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "{}", ending(&page, outcome)).unwrap();
    }
    let ran = Ran::of(child);
    ran.fails_with(&["it failed for b;"]);
    has(ran.stdout, &["Logged in to a", "Logged in to c"]);
}

#[test]
fn a_key_goes_to_the_env_file_and_is_sent_but_not_shown() {
    let (scene, server) = (Scene::new(), StandIn::with(serve));
    let url = format!("{}/mcp", server.origin);
    scene.world.pipe("key-of-mine-81a2\n", &["mcp", "add", "my-crm", "--url", &url, "--auth", "header"]).ok();
    has(scene.world.read_home("config.yaml"), &["Bearer ${MCP_MY_CRM_API_KEY}"]);
    has(scene.world.read_home(".env"), &["MCP_MY_CRM_API_KEY=key-of-mine-81a2"]);
    let results = scene.play(&[], [call("mcp__my_crm__whoami", json!({}))]);
    has(&results[0], &["Bearer «secret:"]);
}

#[test]
fn requests_go_through_the_proxy() {
    let (scene, proxy) = (Scene::new(), StandIn::with(serve));
    scene.configure(json!({ "far": { "url": "http://mcp.invalid/mcp" } }), "");
    scene.world.write_home(".env", format!("HTTP_PROXY={}\n", proxy.origin));
    has(scene.world.run(&["mcp", "test", "far"]).ok(), &["mcp__far__whoami"]);
}
