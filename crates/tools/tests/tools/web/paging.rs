//! Long documents, and several in one call.

use serde_json::json;
use talaria_protocol::Effect;

use super::{Site, Web, has, plain};
use crate::desk::string;

#[tokio::test]
async fn the_parts_of_a_document_add_up_to_it_after_one_fetch() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..12 {
        let pieces = ["word ", "中文", "\n", "\"", "\\", "🙂", "x"];
        let whole: String = (0..6000).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let served = whole.clone();
        let site = Site::new(move |_| plain(200, &served));
        let mut web = Web::new();
        web.cx.output_limit = random.usize(3000..9000);
        let char_limit = random.usize(200..6000);
        let (mut read, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let arguments = json!({ "urls": [site.url("/")], "char_limit": char_limit, "offset": offset });
            let result = &web.call("web_extract", arguments).await.content["results"][0];
            assert!((1..=char_limit).contains(&string(&result["content"]).chars().count()), "{result}");
            read.push_str(string(&result["content"]));
            offset = result["next_offset"].clone();
        }
        assert_eq!(read, whole);
        assert_eq!(site.received().len(), 1);
    }
}

#[tokio::test]
async fn a_copy_serves_only_later_parts_in_the_same_session() {
    let site = Site::new(|_| plain(200, &"line\n".repeat(4000)));
    let mut web = Web::new();
    let first = web.extract(&site.url("/")).await;
    assert_eq!([&first["next_offset"], &first["total_chars"]], [15_000, 20_000]);
    web.extract(&site.url("/")).await;
    web.cx.session = "two".into();
    let past = web.call("web_extract", json!({ "urls": [site.url("/")], "offset": 20_000 })).await;
    has(past.content, "past the end; there are 20000");
    assert_eq!(site.received().len(), 3);
}

#[tokio::test]
async fn several_urls_share_the_room_and_fail_one_by_one() {
    let site = Site::new(|request| match request.path.as_str() {
        "/short" => plain(200, "Short."),
        "/gone" => plain(410, ""),
        _ => plain(200, &"long ".repeat(9000)),
    });
    let mut web = Web::new();
    web.cx.output_limit = 3000;
    let long_url = format!("/long?{}", "q".repeat(4000));
    let urls = ["/long", "/short", "/gone", &long_url].map(|path| site.url(path));
    let effects = web.prepare("web_extract", json!({ "urls": urls })).unwrap().effects();
    assert_eq!(effects, urls.clone().map(|url| Effect::Fetch { url }));

    let output = web.call("web_extract", json!({ "urls": urls })).await;
    let results = &output.content["results"];
    assert!(!output.failed && string(&results[0]["content"]).len() > 1000, "{results}");
    assert_eq!(results[1], json!({ "url": urls[1], "title": "", "content": "Short.", "error": null }));
    assert_eq!(results[2]["error"], "HTTP 410 Gone");
    assert!(results[3]["next_offset"].is_number());
}

#[test]
fn urls_are_read_as_models_write_them_and_only_for_the_web() {
    let web = Web::new();
    let summary = |arguments| web.prepare("web_extract", arguments).unwrap().summary();
    assert_eq!(summary(json!({ "url": " Example.com/a b " })), "https://example.com/a%20b");
    assert_eq!(
        summary(json!({ "urls": ["<HTTP://例子.com>", "box:8080"] })),
        "http://xn--fsqu00a.com/ https://box:8080/"
    );
    for (url, why) in [
        ("file:///notes.txt", "not http or https"),
        ("data:text/plain,hi", "not http or https"),
        ("./notes.txt", "read_file"),
        ("https://me:pw@example.com/", "Authorization"),
        ("https://", "not valid"),
    ] {
        web.refuses("web_extract", json!({ "urls": [url] }), why);
        web.refuses("http_request", json!({ "url": url }), why);
    }
    web.refuses("web_extract", json!({ "urls": [] }), "1 to 5");
    web.refuses("web_extract", json!({ "urls": vec!["example.com"; 6] }), "1 to 5");
}
