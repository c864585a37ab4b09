//! The web tools in the whole program: their settings, the proxy variables, and the process that converts pages.

use serde_json::json;
use talaria_testkit::{Response, Server, call, fail, say};

use crate::world::{World, has};

const ALLOWED: &str = "security: {allow_private_urls: true}\n";

fn page() -> Server {
    // 中文 in GBK.
    let html = b"<meta charset=gbk><title>Tea</title><h1>\xd6\xd0\xce\xc4</h1>";
    Server::with(|_| Response::new(200, "text/html", vec![html.to_vec()]))
}

fn reading(url: &str, config: &str) -> World {
    let world = World::new([call("web_extract", json!({ "urls": [url] })), say("Done.")]);
    world.configure(config);
    world
}

#[test]
fn a_page_on_this_machine_is_read_once_the_owner_allows_that() {
    let site = page();
    let world = reading(&site.origin, "");
    world.ask("Read it");
    has(&world.results()[0], &["security.allow_private_urls"]);

    let world = reading(&site.origin, ALLOWED);
    world.ask("Read it");
    let result = &world.results()[0]["results"][0];
    assert_eq!([&result["title"], &result["content"]], ["Tea", "# 中文"]);
}

#[test]
fn the_proxy_in_the_homes_variables_is_used_unless_the_host_is_excepted() {
    let (proxy, site) = (page(), Server::with(|_| fail(404, "not by proxy")));
    // The usual spellings of this machine never go through a proxy.
    let url = site.origin.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    for (more, by_proxy) in [("", true), ("no_proxy=::ffff:127.0.0.1\n", false)] {
        let world = reading(&url, ALLOWED);
        world.write_home(".env", format!("HTTP_PROXY={}\n{more}", proxy.origin));
        world.ask("Read it");
        assert_eq!(world.results()[0]["results"][0]["title"] == "Tea", by_proxy, "{:?}", world.results());
    }
}

#[test]
fn the_web_settings_hold_and_the_gate_adds_no_retries_to_them() {
    let (count, requests) = std::sync::mpsc::channel();
    let site = Server::with(move |request| {
        count.send(request.path.clone()).unwrap();
        if request.path == "/busy" { fail(503, "busy") } else { fail(200, "slow").then_stall() }
    });
    for (path, setting, words, times) in
        [("/busy", "retries: 1", "503", 2), ("/slow", "timeout: 2", "after 2 s", 1)]
    {
        let arguments =
            json!({ "name": "http_request", "arguments": { "url": format!("{}{path}", site.origin) } });
        let world = World::new([call("tool_call", arguments), say("Done.")]);
        world.configure(&format!(
            "{ALLOWED}web: {{{setting}}}\nagent: {{tool_timeout: 1, tool_retries: 3}}\n"
        ));
        world.ask("Call it");
        has(&world.results()[0], &[words]);
        assert_eq!(requests.try_iter().count(), times);
    }
}
