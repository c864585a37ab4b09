//! The web tools in the whole program: their settings, the proxy variables, and the process that converts pages.

use std::path::Path;

use serde_json::json;
use talaria_testkit::{Response, Server, call, fail, say};

use crate::stand_in::StandIn;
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

#[test]
fn a_page_that_its_script_draws_is_read_in_the_browser_and_no_other_page_is() {
    let site = StandIn::with(|request| {
        let (kind, body) = match request.path.as_str() {
            "/app.js" => ("text/javascript", "root.innerHTML = '<a href=\"/tea\">Tea</a>'; \
                 root.attachShadow({mode: 'open'}).innerHTML = '<h1>\\u83dc\\u5355</h1><slot></slot>'".to_owned()),
            "/article" => ("text/html", format!("<p>{}</p><script src=/counter.js></script>", "Words. ".repeat(60))),
            _ => (
                "text/html",
                "<meta charset=gbk><noscript>Turn JavaScript on</noscript><div id=root></div><script src=/app.js></script>"
                    .to_owned(),
            ),
        };
        Response::new(200, kind, vec![body.into()])
    });
    let urls = ["/app", "/article"].map(|path| format!("{}{path}", site.origin));
    let read = |config: &str| {
        let world = World::new([call("web_extract", json!({ "urls": urls })), say("Done.")]);
        world.configure(&format!("{ALLOWED}{config}"));
        world.ask("Read them");
        world.results()[0]["results"].clone()
    };
    let results = read("web: {timeout: 120, extract_char_limit: 100}\nbrowser: {command_timeout: 120}");
    assert_eq!(results[0]["content"], format!("# 菜单\n\n[Tea]({}/tea)", site.origin), "{results}");
    has(&results[0]["note"], &["Read in a browser"]);
    assert!(results[1]["note"].is_null() && results[1]["next_offset"].as_u64().unwrap() <= 100, "{results}");
    assert!(!site.was_shown("counter.js"));

    has(&read("web: {browser_fallback: false}")[0], &["Turn JavaScript on", "no browser is in use"]);
}

#[test]
fn read_file_gives_a_pdfs_text_by_lines_as_outside_text() {
    let read = |path: &str, offset: u32| call("read_file", json!({ "path": path, "offset": offset }));
    let elsewhere = page();
    let fetch = call("web_extract", json!({ "urls": [elsewhere.origin] }));
    let calls = [
        read("报告", 1),
        read("报告", 3),
        read("typst.pdf", 1),
        read("locked.pdf", 1),
        read("drawing.pdf", 1),
    ];
    let world = World::new(calls.into_iter().chain([fetch, say("Done.")]));
    world.configure("web: {timeout: 200}\nagent: {tool_timeout: 200}");
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/tests/tools/web/samples");
    for name in ["reportlab.pdf", "typst.pdf", "locked.pdf", "drawing.pdf"] {
        world.write(&name.replace("reportlab.pdf", "报告"), std::fs::read(samples.join(name)).unwrap());
    }
    world.ask("Read them");
    let results = world.results();
    let text = |at: usize| results[at]["content"].as_str().unwrap_or_else(|| panic!("{results:#?}"));
    assert!(
        text(0).starts_with("1|[Page 1 of ") && text(0).contains(|c| ('一'..='龥').contains(&c)),
        "{}",
        text(0)
    );
    assert!(text(1).starts_with("3|") && text(0).ends_with(text(1)) && results[0]["is_binary"] == false);
    has(text(2), &["Links: <http"]);
    has(&results[3], &["locked.pdf", "needs a password"]);
    has(&results[4], &["OCR"]);
    has(&results[5], &["after outside text from the PDF 报告"]);
}
