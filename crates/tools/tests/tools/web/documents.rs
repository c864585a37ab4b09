//! What pages, PDFs and text become.

use encoding_rs::{BIG5, Encoding, GB18030, GBK, SHIFT_JIS};

use super::{Site, Web, gzip, has, plain, redirect, serve};
use crate::desk::string;

const NEWS: &str = include_str!("samples/news.html");
pub const TYPST: &[u8] = include_bytes!("samples/typst.pdf");

#[tokio::test]
async fn an_article_comes_without_the_site_around_it() {
    let site = Site::new(|request| match request.path.as_str() {
        "/short" => redirect(301, "/news/2026/tea.html"),
        _ => serve("text/html", gzip(NEWS.as_bytes())).header("content-encoding", "gzip"),
    });
    let result = Web::new().extract(&site.url("/short")).await;
    assert_eq!(result["title"], "山区茶园开始采摘春茶_本地新闻");
    assert_eq!(result["url"], site.url("/short"));
    assert_eq!(result["final_url"], site.url("/news/2026/tea.html"));
    let content = string(&result["content"]);
    assert!(content.starts_with("今年春天来得比往年早"), "{content}");
    has(content, &format!("[防冻指南]({})", site.url("/news/guide/%E9%98%B2%E5%86%BB.html")));
    assert!(content.ends_with("![茶园](http://img.example.com/tea.jpg)"), "{content}");
    for clutter in ["首页", "脚本", "隐藏", "热门", "版权", "pixel"] {
        assert!(!content.contains(clutter), "{clutter} in {content}");
    }
}

#[tokio::test]
async fn a_manual_keeps_its_code_tables_and_links() {
    let result = Web::new().read(serve("text/html", include_str!("samples/manual.html"))).await;
    assert_eq!(result["title"], "Kettle & Co. manual");
    assert_eq!(string(&result["content"]), include_str!("samples/manual.md").trim_end());
}

#[tokio::test]
async fn pages_that_are_no_article_lose_nothing() {
    let check = async |html: &str, words: &[&str]| {
        let result = Web::new().read(serve("text/html", html)).await;
        words.iter().for_each(|word| has(string(&result["content"]), word));
    };
    let story =
        |n| format!("<tr><td>{n}.<td><a href='https://example.com/{n}'>Story number {n} of the day</a>");
    let stories: String = (1..=60).map(story).collect();
    let about = "This site lists stories, which its readers send in, and sorts them by age. ".repeat(4);
    check(
        &format!("<p>{about}<table><tr><td><table>{stories}</table></table>"),
        &["example.com/1)", "example.com/60)"],
    )
    .await;
    let post = |class, n| format!("<div class={class}><p>Post {n}. {about}</div>");
    check(&[post("article", 1), post("comment", 2), post("comment", 3)].concat(), &["Post 1", "Post 3"])
        .await;
    check(&format!("<nav><a href=/>Home</a><p>{about}"), &["sorts them"]).await;
    check(&format!("<p>Loading<div style='display:none'>{about}</div>"), &["sorts them"]).await;
    check(&format!("{}last words", "<font size=2>a ".repeat(900)), &["last words"]).await;
    check(
        "<h2><a name=top></a>Heading</h2><ul><li><button>Go</button></ul>Some text",
        &["## Heading\n\nSome"],
    )
    .await;
    check(
        "<meta http-equiv=Refresh content='0; URL=https://example.com/new?a=1'>",
        &["(https://example.com/new?a=1)"],
    )
    .await;
    check("<frameset><frame src='https://example.com/body'></frameset>", &["(https://example.com/body)"])
        .await;
}

#[tokio::test]
async fn a_page_is_read_in_its_encoding_wherever_that_is_declared() {
    let check = async |content_type: &str, head: &str, encoding: &'static Encoding, words: &str| {
        let html = format!("{head}<p>{words}");
        let result = Web::new().read(serve(content_type, encoding.encode(&html).0)).await;
        assert_eq!(result["content"], words, "{content_type} {head}");
    };
    check("text/html; charset=GBK", "", GBK, "朱镕基").await;
    check("Text/HTML;Charset=\"big5\"", "<meta charset=utf-8>", BIG5, "許功蓋").await;
    check("text/html", "<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=gb2312'>", GBK, "镕").await;
    check("text/html", "<!-- <meta charset=gbk> --><meta charset = \"Big5\"/>", BIG5, "台").await;
    check(
        "text/html; charset=none",
        &format!("<script>{}</script><meta charset=gb18030>", " ".repeat(5000)),
        GB18030,
        "𠮷",
    )
    .await;
    check("application/xhtml+xml", "<?xml version='1.0' encoding='Shift_JIS'?>", SHIFT_JIS, "表").await;
    check("text/html; charset=gbk", "\u{feff}", encoding_rs::UTF_8, "中文").await;
    check("text/html", "<meta charset=utf-16>", encoding_rs::UTF_8, "中文").await;
    check("text/html", "", GBK, "今年春天来得比往年早，山区的茶园已经开始采摘。").await;
    check("text/html", "", BIG5, "今年春天來得比往年早，山區的茶園已經開始採摘。").await;
    let utf16: Vec<u8> = "\u{feff}<p>中文".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Web::new().read(serve("text/html", utf16)).await["content"], "中文");
}

#[tokio::test]
async fn text_and_json_stay_exact() {
    let web = Web::new();
    assert_eq!(web.read(serve("text/plain", "\u{feff}a_b <i>\r\n\x1b*")).await["content"], "a_b <i>\n*");
    let json = r#"{"id": 123456789012345678901234567890, "city": "\u53f0\u5317", "say": "\"a\/b\"\n"}"#;
    let expected = r#"{"id": 123456789012345678901234567890, "city": "台北", "say": "\"a/b\"\n"}"#;
    assert_eq!(web.read(serve("text/html", json)).await["content"], format!("```json\n{expected}\n```"));
}

#[tokio::test]
async fn a_pdf_gives_its_pages_headings_and_links() {
    let result = Web::new().read(serve("application/octet-stream", TYPST)).await;
    assert_eq!(result["title"], "季度报告");
    let content = string(&result["content"]);
    has(content, "[Page 1 of 2]\n\n## Quarterly report\n\nThe first office files its figures on time");
    has(content, "\n\n今年第三季度的收入增长了百分之十二，");
    has(
        content,
        "Links: <https://example.com/figures?q=3>\n\n[Page 2 of 2]\n\n## Prices\n\nTea\t12\nCoffee\t30",
    );
}

#[tokio::test]
async fn a_chinese_pdf_needs_neither_embedded_fonts_nor_the_right_to_copy() {
    for pdf in [&include_bytes!("samples/reportlab.pdf")[..], include_bytes!("samples/restricted.pdf")] {
        assert_eq!(
            Web::new().read(serve("application/pdf", pdf)).await["content"],
            "[Page 1 of 1]\n\n简体中文的通知，字体没有嵌入。\n\n繁體中文的公告，字型沒有內嵌。\n\n\
             日本語のお知らせです。\n\nCafé menu, drawn twice"
        );
    }
}

#[tokio::test]
async fn what_cannot_be_read_says_why() {
    let web = Web::new();
    for (response, why) in [
        (serve("application/pdf", include_bytes!("samples/locked.pdf")), "needs a password"),
        (serve("application/pdf", include_bytes!("samples/drawing.pdf")), "OCR"),
        (serve("application/pdf", "%PDF-1.7 and no more"), "broken"),
        (serve("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), "binary data (image/png)"),
        (serve("text/html", "<div id=root></div><script src=app.js></script>"), "JavaScript"),
        (serve("text/html", "<p>not packed").header("content-encoding", "gzip"), "compression is broken"),
    ] {
        has(&web.read(response).await["error"], why);
    }
    let missing = web.read(plain(404, "Try the index.")).await;
    assert_eq!([&missing["error"], &missing["content"]], ["HTTP 404 Not Found", "Try the index."]);
}
