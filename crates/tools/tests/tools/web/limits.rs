//! Servers that are busy, slow or hostile.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use talaria_net::Proxies;

use super::documents::TYPST;
use super::{Site, Web, gzip, has, plain, serve};

#[tokio::test]
async fn only_safe_requests_are_retried_and_only_as_often_as_is_set() {
    let check = async |retries: u8, method: &str, status: u16, wait: &'static str, expected: (u16, usize)| {
        let count = AtomicUsize::new(0);
        let site = Site::new(move |_| match count.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => plain(status, "busy").header("retry-after", wait),
            _ => plain(200, "ready"),
        });
        let web = Web::with(json!({ "retries": retries }), Proxies::default());
        let answer = web.request(json!({ "method": method, "url": site.url("/") })).await;
        assert_eq!((&answer["status"], site.received().len()), (&json!(expected.0), expected.1));
    };
    check(2, "GET", 503, "0", (200, 3)).await;
    check(1, "GET", 429, "soon", (429, 2)).await;
    check(0, "GET", 503, "0", (503, 1)).await;
    check(2, "GET", 404, "0", (404, 1)).await;
    check(2, "GET", 429, "18446744073709551615", (429, 1)).await;
    check(2, "POST", 503, "0", (503, 1)).await;
    check(2, "DELETE", 503, "0", (503, 1)).await;
}

#[tokio::test]
async fn a_body_that_stalls_times_out_or_is_stopped() {
    let site = Site::new(|_| plain(200, "the start").then_stall());
    let web = Web::with(json!({ "timeout": 1 }), Proxies::default());
    has(&web.extract(&site.url("/")).await["error"], "timed out after 1 s; the user can raise `web.timeout`");
    has(web.request(json!({ "url": site.url("/"), "body": "pay" })).await, "may have taken effect");

    let patient = Web::new();
    patient.cx.stop.cancel();
    has(&patient.extract(&site.url("/")).await["error"], "stopped");
}

#[tokio::test]
async fn an_endless_body_and_a_small_one_that_unpacks_to_much_are_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || -> std::io::Result<u64> {
        let (mut socket, _) = listener.accept()?;
        socket.read_exact(&mut [0; 10])?;
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        std::io::copy(&mut std::io::repeat(b'a'), &mut socket)
    });
    let web = Web::new();
    has(&web.extract(&url).await["error"], "longer than 20000000 bytes");
    let bomb =
        serve("text/html", gzip(&vec![b' '; 1_000_000]).repeat(1000)).header("content-encoding", "gzip");
    has(&web.read(bomb).await["error"], "unpacks to more than 20 MB");
}

#[tokio::test]
async fn pages_made_to_exhaust_a_parser_are_refused() {
    let web = Web::new();
    for opening in ["<div>", "<template>", "<table><td>"] {
        let page = format!("<table>{}", opening.repeat(100_000));
        has(&web.read(serve("text/html", page)).await["error"], "more than 2000 deep");
    }
    has(&web.read(serve("text/html", "<p>a".repeat(600_000))).await["error"], "more than 500000 tags");
    let merged = format!("<table>{}", "<tr><td colspan=99 rowspan=9999>1<td>2".repeat(2000));
    has(&web.read(serve("text/html", merged)).await["content"], "1\\n\\n2");
    has(&web.read(serve("application/json", "[".repeat(1_000_000))).await["content"], "[[[");

    let attributes: String = (0..900_000).map(|number| format!(" a{number}")).collect();
    let hasty = Web::with(json!({ "timeout": 2 }), Proxies::default());
    has(&hasty.read(serve("text/html", format!("<p{attributes}>"))).await["error"], "web.timeout");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_pdf_that_unpacks_to_a_gigabyte_is_refused() {
    let runs = [129, b' '].repeat(8_000_000);
    let start = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]>>endobj\n\
         3 0 obj<</Type/Page/Contents 4 0 R>>endobj\ntrailer<</Root 1 0 R>>\n\
         4 0 obj<</Filter/RunLengthDecode/Length {}>>stream\n",
        runs.len()
    );
    let pdf = [start.as_bytes(), &runs, b"\nendstream endobj"].concat();
    has(&Web::new().read(serve("application/pdf", pdf)).await["error"], "512 MB of memory");
}

#[tokio::test]
async fn a_damaged_file_gives_text_or_an_error() {
    let (web, mut random) = (Web::new(), fastrand::Rng::with_seed(43));
    for (content_type, sample) in
        [("application/pdf", TYPST), ("text/html", include_bytes!("samples/manual.html"))]
    {
        for _ in 0..15 {
            let mut damaged = sample[..random.usize(sample.len() / 2..=sample.len())].to_vec();
            for _ in 0..random.usize(..40) {
                let (to, from) = (random.usize(..damaged.len()), random.usize(..sample.len()));
                damaged[to] = sample[from];
            }
            let result = web.read(serve(content_type, damaged)).await;
            assert!(result["error"].is_string() == (result["content"] == ""), "{result}");
            assert!(!result["error"].to_string().contains("too complex"), "the reader crashed");
        }
    }
}

#[tokio::test]
async fn fuzzed_pages_never_crash_the_reader() {
    let samples = [
        "<meta charset=utf-8><title>茶</title><main><h1>a_b</h1><table><caption>c</caption><tr><th colspan=2>d</th>\
         <tr><td rowspan=2><sup>1</sup><td><del>e</del></table><ol start=3><li><a href=#f>g</a><li></ol><pre>h</pre></main>",
    ];
    let web = Web::new();
    for text in talaria_testkit::mutations(&samples).fewer() {
        let result = web.read(serve("text/html", text)).await;
        assert!(!result["error"].to_string().contains("too complex"), "the reader crashed");
    }
}
