//! `http_request`: what it declares, sends and shows.

use serde_json::{Value, json};
use talaria_protocol::{Effect, Right};

use super::{Site, Web, has, plain, redirect, serve};
use crate::desk::string;

const URL: &str = "https://example.com/items";
const KEY: &str = "k3y/with+signs&more";

fn with_key() -> Web {
    let mut web = Web::new();
    web.cx.bounds.secrets = vec![("KEY".into(), KEY.into())];
    web
}

#[test]
fn only_a_request_that_carries_nothing_but_its_url_is_a_fetch() {
    let effects = |mut arguments: Value| {
        arguments["url"] = URL.into();
        Web::new().prepare("http_request", arguments).unwrap().effects()
    };
    for reads in [
        json!({}),
        json!({ "method": "head", "body": "" }),
        json!({ "headers": { "Accept": "application/json" } }),
    ] {
        assert_eq!(effects(reads), [Effect::Fetch { url: URL.into() }]);
    }
    for sends in [
        json!({ "method": "DELETE" }),
        json!({ "method": "GET", "body": "data" }),
        json!({ "json": {} }),
        json!({ "headers": { "X-Note": "data" } }),
        json!({ "headers": { "Accept": "text/the-owners-data" } }),
    ] {
        assert_eq!(effects(sends), [Effect::Send { url: URL.into() }]);
    }
}

#[tokio::test]
async fn what_is_sent_is_what_the_summary_shows() {
    let site = Site::new(|_| {
        let created = serve("application/json; charset=gbk", encoding_rs::GBK.encode("{\"名\": 1}").0);
        created.header("link", "</2>; rel=next").header("set-cookie", "id=1")
    });
    let (web, url) = (Web::new(), site.url("/items?a=1"));
    let arguments =
        json!({ "url": url, "headers": { "X-Count": 2 }, "json": { "name": "茶", "note": "${KEY}" } });
    let body = r#"{"name":"茶","note":"${KEY}"}"#;
    assert_eq!(
        web.prepare("http_request", arguments.clone()).unwrap().summary(),
        format!("POST {url}\nx-count: 2\ncontent-type: application/json\n\n{body}")
    );
    let answer = web.request(arguments).await;
    let sent = &site.received()[0];
    assert_eq!(
        [&sent.method, &sent.path, &sent.headers["x-count"], &sent.body],
        ["POST", "/items?a=1", "2", body]
    );
    let headers = json!({ "content-type": "application/json; charset=gbk", "link": "</2>; rel=next" });
    assert_eq!(answer, json!({ "status": 200, "headers": headers, "body": "{\"名\": 1}" }));
}

#[tokio::test]
async fn an_error_status_fails_with_its_body_and_a_long_body_is_saved() {
    let site = Site::new(|_| plain(422, &"\"wrong\"\n".repeat(2000)).header("x-noise", &"n".repeat(5000)));
    let mut web = Web::new();
    web.cx.output_limit = 3000;
    let output = web.call("http_request", json!({ "method": "put", "url": site.url("/") })).await;
    assert!(output.failed && output.content["truncated"] == true);
    assert!(string(&output.content["body"]).starts_with("\"wrong\"\n"));
    assert_eq!(std::fs::read(string(&output.content["full_body_path"])).unwrap().len(), 16_000);
    assert_eq!(site.received()[0].headers["content-length"], "0");
}

#[tokio::test]
async fn a_secret_is_declared_sent_and_never_shown() {
    let site = Site::new(|request| {
        let echo =
            format!("{} {} {}", request.path, request.headers["authorization"], KEY.replace('/', "\\/"));
        plain(401, &echo).header("x-echo", &echo)
    });
    let url = site.url("/?key=${KEY}&q=1");
    let arguments = json!({ "url": url, "headers": { "Authorization": "Bearer ${KEY}" } });
    let web = with_key();
    let action = web.prepare("http_request", arguments.clone()).unwrap();
    let need = Effect::Need {
        right: Right::Secret("KEY".into()),
        reason: "sends the secret KEY to 127.0.0.1".into(),
    };
    assert_eq!(action.effects(), [Effect::Send { url: url.clone() }, need]);
    assert_eq!(action.summary(), format!("GET {url}\nauthorization: Bearer ${{KEY}}"));

    has(action.run(&Web::new().cx).await.unwrap_err(), "the secret KEY has no value");
    let answer = web.request(arguments).await;
    let [sent] = &site.received()[..] else { panic!("one request") };
    assert_eq!(sent.path, "/?key=k3y%2Fwith%2Bsigns%26more&q=1");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(answer["body"], "/?key=${KEY}&q=1 Bearer ${KEY} ${KEY}");
    assert_eq!(answer["headers"]["x-echo"], answer["body"]);
}

#[tokio::test]
async fn neither_a_secret_nor_a_body_follows_a_redirect_to_another_origin() {
    let other = Site::new(|_| plain(200, "elsewhere"));
    let elsewhere = other.origin.clone();
    let site = Site::new(move |request| redirect(307, &format!("{elsewhere}{}", request.path)));
    let web = with_key();
    let answer = web.request(json!({ "url": site.url("/?key=${KEY}") })).await;
    assert_eq!(answer["headers"]["location"], other.url("/?key=${KEY}"));
    for arguments in [
        json!({ "url": site.url("/"), "headers": { "X-Key": "${KEY}" } }),
        json!({ "url": site.url("/"), "body": "private" }),
    ] {
        has(&web.request(arguments).await["hint"], "another origin");
    }
    assert!(other.received().is_empty());
    assert_eq!(web.request(json!({ "url": site.url("/") })).await["body"], "elsewhere");
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_or_drops_the_body_as_its_status_says() {
    let site = Site::new(|request| match request.path.as_str() {
        "/old" => redirect(308, "/new"),
        "/new" => redirect(303, "/done"),
        _ => plain(200, "done"),
    });
    let arguments = json!({ "url": site.url("/old"), "headers": { "X-Key": "${KEY}" }, "body": "a=1" });
    assert_eq!(with_key().request(arguments).await["final_url"], site.url("/done"));
    let sent: Vec<_> =
        site.received().iter().map(|sent| format!("{} {} {}", sent.method, sent.path, sent.body)).collect();
    assert_eq!(sent, ["POST /old a=1", "POST /new a=1", "GET /done "]);
    assert_eq!(site.received()[2].headers["x-key"], KEY);
}

#[test]
fn a_request_that_could_be_misread_is_refused() {
    for (arguments, why) in [
        (json!({ "url": URL, "headers": { "X-A": "1\r\nX-B: 2" } }), "line break"),
        (json!({ "url": URL, "headers": { "X A": "1" } }), "no valid name"),
        (json!({ "url": URL, "headers": { "Host": "other.example" } }), "leave it out"),
        (json!({ "url": URL, "method": "CONNECT" }), "GET, HEAD"),
        (json!({ "url": URL, "body": "a", "json": {} }), "not both"),
        (json!({ "url": URL, "body": "a".repeat(1_000_001) }), "over 1 MB"),
        (json!({ "url": "https://${KEY}.example.com/" }), "only in a header's value or the URL's query"),
    ] {
        Web::new().refuses("http_request", arguments, why);
    }
}
