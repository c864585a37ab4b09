//! What each service is sent, and what becomes of its answers.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use talaria_net::Http;
use talaria_protocol::{Output, ToolCx};
use talaria_testkit::{Received, Response, reply_json};
use talaria_tools::web::Settings;
use talaria_tools::web::search::{Service, tool};

use crate::stand_in::{StandIn, ok};
use crate::world::has;

const KEY: &str = "search-key-51c7";
const QUERY: &str = "乌龙 \"tea\" & more";
const PAGE: &str = "https://tea.test/a";
const BACKENDS: [&str; 5] = ["firecrawl", "tavily", "exa", "searxng", "brave"];

/// Every service has the same key and address.
async fn ask(backend: &str, server: &StandIn, room: usize) -> Output {
    let settings: Settings = serde_json::from_value(json!({ "backend": backend, "timeout": 200 })).unwrap();
    let variable =
        |name: &str| Some(if name.ends_with("_KEY") { KEY.to_owned() } else { server.origin.clone() });
    let service = Service::choose(&settings, &variable, false).unwrap().unwrap();
    let cx = ToolCx::new("one".into(), "/".into(), "/".into(), room);
    let action = tool(Http::default(), settings, service).prepare(json!({ "query": QUERY, "limit": 3 }), &cx);
    let output = action.unwrap().run(&cx).await.unwrap();
    assert!(output.content.to_string().len() <= room && output.outside.is_some(), "{output:?}");
    output
}

async fn answered(backend: &str, response: Response) -> (Output, Received) {
    let server = StandIn::with(move |_| response.clone());
    (ask(backend, &server, 50_000).await, server.last())
}

#[tokio::test]
async fn each_service_is_asked_and_understood_as_its_docs_say() {
    let bearer = format!("Bearer {KEY}");
    let cases = [
        (
            "firecrawl",
            ("POST /v2/search", "authorization", bearer.as_str(), json!({ "query": QUERY, "limit": 3 })),
            json!({ "success": true, "data": { "web": [
                { "url": PAGE, "title": "Tea & 茶", "description": "It's hot … <b>", "position": 1 },
            ] } }),
        ),
        (
            "tavily",
            ("POST /search", "authorization", &bearer, json!({ "query": QUERY, "max_results": 3 })),
            json!({ "query": QUERY, "answer": null, "response_time": 0.8, "results": [
                { "url": PAGE, "title": "Tea & 茶", "content": "It's hot\n… <b>", "score": 0.8, "raw_content": null },
            ] }),
        ),
        (
            "exa",
            (
                "POST /search",
                "x-api-key",
                KEY,
                json!({ "query": QUERY, "numResults": 3, "contents": { "highlights": true } }),
            ),
            json!({ "requestId": "1", "results": [
                { "id": PAGE, "url": PAGE, "title": "Tea & 茶", "author": null, "highlights": ["It's hot", "<b>"] },
            ] }),
        ),
        (
            "brave",
            (
                "GET /res/v1/web/search?q=%E4%B9%8C%E9%BE%99+%22tea%22+%26+more&count=3",
                "x-subscription-token",
                KEY,
                Value::Null,
            ),
            json!({ "type": "search", "query": { "original": QUERY }, "web": { "type": "search", "results": [
                { "url": PAGE, "title": "Tea &amp; 茶", "description": "It&#x27;s <strong>hot</strong> … &lt;b&gt;" },
            ] } }),
        ),
    ];
    for (backend, (line, header, key, body), answer) in cases {
        let (output, sent) = answered(backend, ok(answer)).await;
        assert_eq!(format!("{} {}", sent.method, sent.path), line);
        assert_eq!((sent.headers[header].as_str(), &sent.json), (key, &body));
        let hit = json!({ "title": "Tea & 茶", "url": PAGE, "description": "It's hot … <b>", "position": 1 });
        assert_eq!(output.content, json!({ "success": true, "data": { "web": [hit] } }), "{backend}");
        assert_eq!(output.links, [PAGE]);
    }
}

#[tokio::test]
async fn a_failure_names_its_cause_and_cure_and_never_passes_for_no_results() {
    let page = |status| Response::new(status, "text/html", vec![b"<h1>No</h1>".to_vec()]);
    let silent = json!({ "results": [], "unresponsive_engines": [["google", "CAPTCHA"]] });
    for (backend, response, words) in [
        (
            "tavily",
            reply_json(401, &json!({ "detail": { "error": format!("Bad key {KEY}") } })),
            ["Bad key ***", "TAVILY_API_KEY"],
        ),
        (
            "brave",
            reply_json(422, &json!({ "error": { "detail": "Invalid token" } })),
            ["Invalid token", "BRAVE_SEARCH_API_KEY"],
        ),
        ("exa", reply_json(402, &json!({ "error": "No credits" })), ["No credits", "credit limit"]),
        (
            "firecrawl",
            ok(json!({ "success": false, "data": {}, "error": "Timed out" })),
            ["Firecrawl", "Timed out"],
        ),
        ("searxng", page(403), ["403", "search.formats"]),
        ("searxng", page(200), ["not with search results", "SEARXNG_URL"]),
        ("searxng", ok(silent), ["google", "CAPTCHA"]),
    ] {
        let (output, _) = answered(backend, response).await;
        assert!(output.failed, "{output:?}");
        has(output.content, &words);
    }
    for (backend, nothing) in
        [("brave", json!({ "query": {} })), ("firecrawl", json!({ "success": true, "data": {} }))]
    {
        has(answered(backend, ok(nothing)).await.0.content, &["Nothing was found"]);
    }
}

#[tokio::test]
async fn a_busy_service_is_asked_again_and_the_key_follows_no_redirect() {
    let was_busy = AtomicBool::new(false);
    let server = StandIn::with(move |_| match was_busy.swap(true, Ordering::Relaxed) {
        false => reply_json(429, &json!({})),
        true => ok(json!({ "results": [] })),
    });
    assert!(!ask("tavily", &server, 5000).await.failed);

    let elsewhere = StandIn::with(|_| ok(json!({ "results": [] })));
    let (output, _) =
        answered("exa", reply_json(307, &json!({})).header("location", &elsewhere.origin)).await;
    has(output.content, &["307", "EXA_BASE_URL"]);
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn only_distinct_web_pages_count_toward_the_limit() {
    let urls = [
        "javascript:alert(1)",
        "magnet:?xt=1",
        "/a",
        PAGE,
        "https://tea.test/a#b",
        "http://b.test",
        "http://c.test",
        "http://d.test",
    ];
    let (output, _) =
        answered("searxng", ok(json!({ "results": urls.map(|url| json!({ "url": url })) }))).await;
    assert_eq!(output.links, [PAGE, "http://b.test/", "http://c.test/"]);
}

#[tokio::test]
async fn any_answer_fits_the_room() {
    fn field(random: &mut fastrand::Rng) -> Value {
        let pieces = ["茶", "\"", "\u{1b}", "&amp;", "<strong>", " ", "%", "x"];
        let text: String = (0..random.usize(..900)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match random.u8(..6) {
            0 => json!([text, null, 1]),
            1 => json!({ "error": text }),
            2 => text.into(),
            _ => {
                format!("http://a.test/{}", text.chars().take(random.usize(..200)).collect::<String>()).into()
            }
        }
    }
    let random = std::sync::Mutex::new(fastrand::Rng::with_seed(11));
    let server = StandIn::with(move |_| {
        let random = &mut *random.lock().unwrap();
        let names = ["url", "title", "content", "description", "highlights"];
        let hits: Vec<Value> =
            (0..random.u8(..5)).map(|_| names.iter().map(|name| (*name, field(random))).collect()).collect();
        let list = if random.u8(..4) == 0 { field(random) } else { hits.into() };
        ok(
            json!({ "results": list, "web": { "results": list }, "data": list, "error": field(random), "unresponsive_engines": field(random) }),
        )
    });
    let mut found = 0;
    for round in 0..100 {
        found += ask(BACKENDS[round % 5], &server, 500 + round * 30).await.links.len();
    }
    assert!(found > 20, "{found}");
}
