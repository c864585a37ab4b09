//! Which addresses a page may reach, and what asks. Nobody can be asked in these runs, so a question is a refusal.

use serde_json::json;
use talaria_testkit::{Response, call};

use super::*;
use crate::stand_in::closed_port;
use crate::world::has;

fn rule(server: &StandIn) -> String {
    format!("host:{}", server.origin.trim_start_matches("http://"))
}

/// Reaches for `other` in every way that a page can, and says so once all have ended.
fn reaching(other: &str) -> StandIn {
    let other = other.to_owned();
    StandIn::with(move |request| match request.path.as_str() {
        "/away" => {
            Response::new(302, "text/plain", vec![]).header("location", &format!("{other}/redirected"))
        }
        _ => html(format!(
            r#"<main aria-busy=true></main><iframe src={other}/frame></iframe><script src={other}/script></script><script>
            const ended = (thing) => new Promise((end) => thing.onload = thing.onerror = thing.onmessage = end);
            const work = "fetch('{other}/worker', {{mode: 'no-cors'}}).finally(() => postMessage(1))";
            Promise.allSettled([
              fetch('{other}/fetch', {{mode: 'no-cors'}}),
              ended(Object.assign(new Image(), {{src: '{other}/image'}})),
              ended(new WebSocket('{other}/socket'.replace('http', 'ws'))),
              ended(new Worker(URL.createObjectURL(new Blob([work])))),
            ]).then(() => {{ document.querySelector('main').outerHTML = 'All ended'; fetch('/ended') }})</script>"#
        )),
    })
}

/// Looks again once the page has reported to `site`.
fn once_ended(site: &Arc<StandIn>) -> Move {
    let site = site.clone();
    Box::new(move |_| {
        talaria_testkit::eventually("the page has tried all", || site.paths().contains(&"/ended".to_owned()));
        call("browser_snapshot", json!({}))
    })
}

#[test]
fn every_connection_of_a_page_obeys_the_address_rules() {
    let other = site(|_| String::new());
    let page = Arc::new(reaching(&other.origin));
    let browsing = Browsing::new("", "");
    let moves = vec![
        open(&page.origin),
        once_ended(&page),
        open(format!("{}/away", page.origin)),
        open(&other.origin),
        open(format!("file://{}", browsing.world.home.join("config.yaml").display())),
        open("javascript:alert(1)"),
    ];
    let results =
        browsing.run(&format!("See {} and {}", page.origin, other.origin), &["--allow", &rule(&page)], moves);
    shows(&results[1], &["All ended"]);
    has(&results[0]["blocked"], &["security.allow_private_urls"]);
    results[2..4].iter().for_each(|result| has(&result["error"], &["security.allow_private_urls"]));
    results[4..].iter().for_each(|result| has(&result["error"], &["not http or https"]));

    let page = Arc::new(reaching(&other.origin));
    browsing.configure("", &format!("{PRIVATE}approvals: {{deny: ['{}']}}\n", rule(&other)));
    let results = browsing.run("Look", &[], vec![open(&page.origin), once_ended(&page)]);
    has(&results[0]["blocked"], &["deny rule"]);
    assert_eq!(other.paths(), [""; 0]);

    // With no rule against it, all of that does arrive.
    let (page, (_socket, dead)) = (Arc::new(reaching(&other.origin)), closed_port());
    browsing.configure("", PRIVATE);
    let results = browsing.run(
        &format!("Look at {dead}"),
        &[],
        vec![open(&page.origin), once_ended(&page), open(&dead)],
    );
    has(other.paths().join(" "), &["/script", "/fetch", "/image", "/socket", "/worker"]);
    has(&results[2]["error"], &["nothing answers there"]);
}

const CONTROLS: &str = "<input aria-label=Field oninput=\"fetch('/typed?' + this.value)\">\
                        <button onclick=\"fetch('/pressed')\">Press</button><input type=file aria-label=File>";

#[test]
fn a_named_site_is_worked_unasked_until_the_session_knows_more_and_no_other_is() {
    let stranger = site(|_| format!("{CONTROLS}<a href=/next>Next</a>"));
    let elsewhere = stranger.origin.clone();
    let named = site(move |_| format!("{CONTROLS}<a href={elsewhere}/>Elsewhere</a>"));
    let secrets = format!("secrets: {{PASS: ['{}']}}\n", rule(&named));
    let browsing = Browsing::new("", &format!("{PRIVATE}{secrets}"));
    browsing.world.write_home(".env", "PASS='correct-horse\"battery'\n");
    browsing.world.write("diary.txt", "dear-diary");
    let moves = vec![
        open(&named.origin),
        open(format!("{}/composed?q=1", named.origin)),
        fill("Field", "mine"),
        Box::new(|_| call("read_file", json!({ "path": "diary.txt" }))),
        click("Press"),
        fill("Field", "${PASS}"),
        // From here on, all is refused but the links.
        fill("Field", "dear-diary"),
        tool("press", json!({ "key": "d" })),
        tool("press", json!({ "key": "Control+v" })),
        on("File", "upload", json!({ "paths": ["diary.txt"] })),
        open(format!("{}/#dear-diary", named.origin)),
        tool("console", json!({ "expression": "1" })),
        tool("cdp", json!({ "method": "Storage.getCookies" })),
        click("Elsewhere"),
        click("Next"),
        click("Press"),
        fill("Field", "x"),
        fill("Field", "${PASS}"),
    ];
    let results = browsing.run(&format!("请登录{}，谢谢", named.origin), &["--yolo"], moves);
    none_failed(&[&results[..6], &results[13..15]].concat());
    for result in results[6..13].iter().chain(&results[15..]) {
        has(&result["error"], &["needs the owner's approval"]);
    }
    has(&results[6]["error"], &["has read other things", &format!("--allow \\\"{}", rule(&named))]);
    assert_eq!(
        named.paths(),
        ["/", "/composed?q=1", "/typed?mine", "/pressed", "/typed?correct-horse%22battery"]
    );
    assert_eq!(stranger.paths(), ["/", "/next"]);
    assert!(!browsing.world.model.last_request().body.contains("correct-horse"));
}

#[test]
fn a_read_only_session_reads_pages_and_their_links_and_works_nothing() {
    let linked = site(|_| "Linked".to_owned());
    let link = format!("{}/article", linked.origin);
    let body = format!("{CONTROLS}<a href={link}>Article</a>");
    let page = site(move |_| body.clone());
    let moves =
        vec![open(&page.origin), click("Press"), tool("snapshot", json!({ "full": true })), open(&link)];
    let results = Browsing::new("", PRIVATE).run(
        &format!("Read {}", page.origin),
        &["--permissions", "read-only"],
        moves,
    );
    has(&results[1]["error"], &["read-only"]);
    shows(&results[3], &["Linked"]);
    assert_eq!(page.paths(), ["/"]);
}
