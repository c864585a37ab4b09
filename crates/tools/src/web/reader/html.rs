//! A page's own content as Markdown, without the site around it.
//!
//! Where it is unclear what is content, too much is kept rather than too little.

use std::cell::Cell;

use dom_query::{Document, NodeId, NodeRef};
use dom_smoothie::{Config, Readability};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::{Tracer, TreeBuilderOpts};
use talaria_net::Url;
use talaria_protocol::text;

use super::{scripts, tables};

/// Old pages that never close their tags go past a thousand.
const MAX_DEPTH: usize = 2000;
/// Looking for an article costs the depth times the size, several times over.
const ARTICLE_DEPTH: usize = 100;
const ARTICLE_ELEMENTS: usize = 30_000;
const MAX_TAGS: usize = 500_000;
const PARSED_AT_ONCE: usize = 8192;

const NEVER_TEXT: &str = "script, style, template, svg, canvas, object, embed, select, datalist, input, \
    dialog:not([open]), annotation, annotation-xml, rp, noframes";
const SITE_PARTS: &str = "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=dialog], \
    noscript, button, [aria-hidden=true], [hidden]:not([role=tabpanel]), [style*='display:none' i], \
    [style*='display: none' i], :is(footer, aside):not(main *, article *, [role=main] *)";
/// The Markdown writer would run these into their neighbours.
const OTHER_BLOCKS: &str = "address, aside, center, dd, details, dt, fieldset, figcaption, figure, footer, form, header, legend, main, nav, summary";
// Stand-ins for what needs no escape but would get one, after which a name or URL no longer works.
const INNER_UNDERSCORE: &str = "\u{fdd0}";
const URL_AMPERSAND: &str = "\u{fdd1}";

pub(super) fn convert(html: &str, url: &Url, scripts_ran: bool) -> Result<super::Document, String> {
    let (page, depth) = parse(html)?;
    let title = page.select_single("head > title, body > title, h1").text().to_string();
    let base = page.select_single("base[href]").attr("href").and_then(|href| url.join(&href).ok());
    let base = base.as_ref().unwrap_or(url);
    let onward = onward_links(&page, base);

    let shell_size = if scripts_ran { 0 } else { scripts::shell_size(&page) };
    if scripts_ran {
        page.select("noscript").remove();
    }
    page.select(NEVER_TEXT).remove();
    // A menu that was never closed, or a page that waits for its script to show it, holds the content.
    let whole = page.body().as_ref().map_or(0, letters);
    for part in page.select(SITE_PARTS).nodes().iter().filter(|part| letters(part) * 2 <= whole) {
        part.remove_from_parent();
    }
    resolve_links(&page, base);
    if let ([main], Some(body)) = (page.select("main, [role=main]").nodes(), page.body())
        && main.ancestors_it(None).any(|above| above.id == body.id)
        && letters(main) * 3 >= letters(&body) * 2
    {
        main.remove_from_parent();
        body.remove_children();
        body.append_child(main);
    }

    let is_modest = depth <= ARTICLE_DEPTH && page.select("*").length() <= ARTICLE_ELEMENTS;
    let content = is_modest.then(|| article(&page)).flatten().unwrap_or(page);
    let needs_scripts = content.body().as_ref().map_or(0, letters) < shell_size;
    let markdown = format!("{}\n\n{onward}", markdown(&content)).trim().to_owned();
    Ok(super::Document { needs_scripts, ..super::Document::plain((title, markdown)) })
}

/// The page and roughly its depth. The parser slows with depth, so that is checked as it goes.
fn parse(mut html: &str) -> Result<(Document, usize), String> {
    if html.matches('<').count() > MAX_TAGS {
        return Err(format!("the page has more than {MAX_TAGS} tags"));
    }
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let mut parser =
        html5ever::parse_document(Document::default(), ParseOpts { tree_builder, ..ParseOpts::default() });
    let mut deepest = 0;
    while !html.is_empty() {
        let piece = text::head(html, PARSED_AT_ONCE);
        html = &html[piece.len()..];
        parser.process(piece.into());
        let open = OpenElements::default();
        parser.tokenizer.sink.trace_handles(&open);
        deepest = open.0.get().max(deepest);
        if deepest > MAX_DEPTH {
            return Err(format!("the page nests its elements more than {MAX_DEPTH} deep"));
        }
    }
    Ok((parser.finish(), deepest))
}

#[derive(Default)]
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.update(|count| count + 1);
    }
}

/// Where a page that is only a signpost or a set of frames has its content.
fn onward_links(page: &Document, base: &Url) -> String {
    let refresh = page.select_single("meta[http-equiv=refresh i]").attr("content");
    let target = refresh.as_deref().and_then(|content| content.split_once('=')).map(|(_, target)| target);
    let moved = target.and_then(|target| absolute(target.trim_matches([' ', '\'', '"']), base));
    let frames = page.select("frame[src]");
    let frames = frames.nodes().iter().filter_map(|frame| absolute(&frame.attr("src")?, base));
    let lines = moved.map(|url| format!("[This page redirects]({url})")).into_iter();
    lines.chain(frames.map(|url| format!("[Frame]({url})"))).collect::<Vec<_>>().join("\n\n")
}

fn resolve_links(page: &Document, base: &Url) {
    for link in page.select("a").nodes() {
        let is_anchor = link.attr("href").is_some_and(|href| href.trim_start().starts_with('#'));
        let href = link.attr("href").filter(|_| !is_anchor);
        link.remove_attrs(&["href", "title"]);
        match href.and_then(|href| absolute(&href, base)) {
            Some(url) => link.set_attr("href", url.as_str()),
            // Such as the ¶ beside a heading.
            None if is_anchor && !link.text().contains(char::is_alphanumeric) => link.remove_from_parent(),
            None => link.rename("span"),
        }
    }
    for frame in page.select("iframe").nodes() {
        match frame.attr("src").and_then(|source| absolute(&source, base)) {
            Some(url) => {
                frame.rename("a");
                frame.remove_all_attrs();
                frame.set_attr("href", url.as_str());
                frame.set_text("Frame");
            }
            None => frame.remove_from_parent(),
        }
    }
    // An image without a description tells a reader of text nothing.
    for image in page.select("img").nodes() {
        let sources = ["data-src", "data-original", "src"].into_iter().filter_map(|name| image.attr(name));
        match sources.filter_map(|source| absolute(&source, base)).next() {
            Some(url) if image.attr("alt").is_some_and(|alt| !alt.trim().is_empty()) => {
                image.retain_attrs(&["alt"]);
                image.set_attr("src", url.as_str());
            }
            _ => image.remove_from_parent(),
        }
    }
}

fn absolute(reference: &str, base: &Url) -> Option<Url> {
    base.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto" | "ftp"))
}

/// The page's article, if all that it leaves out is links and scraps. On a list of links, a forum or
/// a reference page the search picks one part of many, and the whole page is the better answer.
fn article(page: &Document) -> Option<Document> {
    let config = Config { keep_classes: true, ..Config::default() };
    let found = Readability::new(page.html(), None, Some(config)).ok()?.parse().ok()?;
    let article = Document::from(found.content);
    let measure = |document: &Document| {
        let all = document.body().as_ref().map_or(0, letters);
        let linked: usize = document.select("a").nodes().iter().map(letters).sum();
        (all, all.saturating_sub(linked), document.select("pre, th").length())
    };
    let ((all, prose, data), (kept, kept_prose, kept_data)) = (measure(page), measure(&article));
    (kept_prose >= 200 && kept_prose * 10 >= prose * 9 && kept * 3 >= all && kept_data >= data)
        .then_some(article)
}

fn letters(node: &NodeRef<'_>) -> usize {
    node.text().chars().filter(|c| !c.is_whitespace()).count()
}

fn markdown(content: &Document) -> String {
    tables::square(content);
    content.select(OTHER_BLOCKS).rename("div");
    // Else 10<sup>3</sup> would read as 103, and a struck-out price as the price.
    for (selector, before, after) in
        [("sup:not(:has(a), pre *)", "^", ""), ("del, s, strike", "(struck out: ", ") ")]
    {
        for node in content.select(selector).nodes().iter().filter(|node| letters(node) > 0) {
            node.prepend_child(&content.tree.new_text(before));
            node.append_child(&content.tree.new_text(after));
        }
    }
    for item in content.select("li:not(:has(img))").nodes().iter().filter(|item| letters(item) == 0) {
        item.remove_from_parent();
    }
    content.root().descendants().iter().for_each(keep_from_escapes);
    content.md(None).replace(INNER_UNDERSCORE, "_").replace(URL_AMPERSAND, "&").replace('\u{a0}', " ")
}

fn keep_from_escapes(node: &NodeRef<'_>) {
    for name in ["href", "src"] {
        if let Some(url) = node.attr(name) {
            node.set_attr(name, &url.replace('&', URL_AMPERSAND));
        }
    }
    if node.is_text() && node.has_text("_") {
        let text = node.text();
        let mut marked = String::new();
        for (place, part) in text.split('_').enumerate() {
            let in_word = marked.ends_with(char::is_alphanumeric) && part.starts_with(char::is_alphanumeric);
            marked.extend([
                if place == 0 {
                    ""
                } else if in_word {
                    INNER_UNDERSCORE
                } else {
                    "_"
                },
                part,
            ]);
        }
        node.set_text(marked);
    }
}
