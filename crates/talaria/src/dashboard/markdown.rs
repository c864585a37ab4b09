//! Parses Markdown into a tree of plain tags, which the page builds element by element.
//!
//! Invariant: no HTML is made or passed on. HTML in the text stays text, a link has one of three schemes, and an image
//! is only ever a link to it.

use anyhow::Result;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Request, Route};

/// What lies deeper keeps its text and loses its tags.
const MAX_DEPTH: usize = 32;

pub fn routes() -> Vec<Route> {
    vec![Route::new("POST /markdown", parse)]
}

async fn parse(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        text: String,
    }
    Ok(json!({ "tree": tree(&request.json::<Body>()?.text) }))
}

/// A list of blocks. Each node is a string, or has a `tag` and perhaps `children`, `href`, `start` and `about`.
pub fn tree(text: &str) -> Value {
    Value::Array(blocks(text))
}

pub(super) fn blocks(text: &str) -> Vec<Value> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut builder = Builder::default();
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => builder.begin(tag),
            Event::End(_) => builder.end(),
            Event::Code(code) => builder.add(json!({ "tag": "code", "children": [&*code] })),
            // As in chats, a line that was broken stays so.
            Event::SoftBreak | Event::HardBreak => builder.add(json!({ "tag": "br" })),
            Event::InlineHtml(html) if ["<br>", "<br/>", "<br />"].contains(&&*html) => {
                builder.add(json!({ "tag": "br" }));
            }
            Event::Rule => builder.add(json!({ "tag": "hr" })),
            Event::TaskListMarker(done) => {
                builder.add(json!({ "tag": "task", "about": done.then_some("done") }))
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => builder.add_text(&text),
        }
    }
    builder.children
}

#[derive(Default)]
struct Builder {
    /// The nodes that have begun, each with the siblings before it.
    open: Vec<(Value, Vec<Value>)>,
    children: Vec<Value>,
    too_deep: usize,
    alignments: Vec<Alignment>,
}

impl Builder {
    fn begin(&mut self, tag: Tag<'_>) {
        if self.open.len() == MAX_DEPTH {
            self.too_deep += 1;
            return;
        }
        let plain = |tag: &str| json!({ "tag": tag });
        let node = match tag {
            Tag::Paragraph => plain("p"),
            // The page has the one first-level heading.
            Tag::Heading { level, .. } => plain(&format!("h{}", (level as usize + 1).min(6))),
            Tag::BlockQuote(_) => plain("blockquote"),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language =
                    info.split_whitespace().next().map(|word| talaria_protocol::text::head(word, 20));
                json!({ "tag": "pre", "about": language })
            }
            Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock => plain("pre"),
            Tag::List(Some(start)) => json!({ "tag": "ol", "start": start }),
            Tag::List(None) => plain("ul"),
            Tag::Item => plain("li"),
            Tag::Table(alignments) => {
                self.alignments = alignments;
                plain("table")
            }
            Tag::TableHead => plain("thead"),
            Tag::TableRow => plain("tr"),
            Tag::TableCell => {
                let is_head = self.open.last().is_some_and(|(row, _)| row["tag"] == "thead");
                let about = match self.alignments.get(self.children.len()) {
                    Some(Alignment::Right) => Some("right"),
                    Some(Alignment::Center) => Some("center"),
                    _ => None,
                };
                json!({ "tag": if is_head { "th" } else { "td" }, "about": about })
            }
            Tag::Emphasis => plain("em"),
            Tag::Strong => plain("strong"),
            Tag::Strikethrough => plain("del"),
            Tag::Link { link_type, dest_url, .. } => {
                let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
                let url = safe_url(&format!("{scheme}{dest_url}"));
                url.map_or(plain("span"), |url| json!({ "tag": "a", "href": url.as_str() }))
            }
            Tag::Image { dest_url, .. } => match safe_url(&dest_url) {
                Some(url) => json!({ "tag": "img", "href": url.as_str(), "about": url.host_str() }),
                None => plain("img"),
            },
            _ => plain("span"),
        };
        self.open.push((node, std::mem::take(&mut self.children)));
    }

    fn end(&mut self) {
        if self.too_deep > 0 {
            self.too_deep -= 1;
        } else if let Some((mut node, siblings)) = self.open.pop() {
            let mut children = std::mem::replace(&mut self.children, siblings);
            let is_literal = |node: &Value| ["a", "img", "pre"].iter().any(|tag| node["tag"] == *tag);
            if !is_literal(&node) && !self.open.iter().any(|(outer, _)| is_literal(outer)) {
                children = children.into_iter().flat_map(with_links).collect();
            }
            node["children"] = Value::Array(children);
            self.add(node);
        }
    }

    fn add(&mut self, node: Value) {
        self.children.push(node);
    }

    fn add_text(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(Value::String(earlier)) => earlier.push_str(text),
            _ => self.add(text.into()),
        }
    }
}

fn safe_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https", "mailto"].contains(&url.scheme()))
}

/// Makes links of the bare addresses in a text, which CommonMark does not. Chinese puts no space after one.
fn with_links(node: Value) -> Vec<Value> {
    let Some(text) = node.as_str().filter(|text| text.contains("://")) else { return vec![node] };
    let (mut nodes, mut done) = (Vec::new(), 0);
    for (start, _) in text.match_indices("http") {
        let rest = &text[start..];
        if start < done || !(rest.starts_with("http://") || rest.starts_with("https://")) {
            continue;
        }
        let mut address =
            rest.split(|c: char| !c.is_ascii_graphic() || "<>\"".contains(c)).next().unwrap_or(rest);
        let closers = if address.contains('(') { ".,;:!?'" } else { ".,;:!?')" };
        address = address.trim_end_matches(|c| closers.contains(c));
        nodes.push(text[done..start].into());
        nodes.push(match safe_url(address) {
            Some(url) => json!({ "tag": "a", "href": url.as_str(), "children": [address] }),
            None => address.into(),
        });
        done = start + address.len();
    }
    nodes.push(text[done..].into());
    nodes
}
