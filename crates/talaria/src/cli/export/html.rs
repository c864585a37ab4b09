//! Sessions as one web page. It is made from the dashboard's tree of plain tags, so what was said stays text.

use serde_json::Value;

use crate::dashboard::markdown;

/// HTML needs no end tags after the articles that follow this.
pub const START: &str = r#"<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Talaria sessions</title>
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
article + article { margin-top: 4rem; }
h3 { border-top: 1px solid #8884; padding-top: 1rem; }
pre { background: #8882; padding: .75rem; border-radius: .4rem; white-space: pre-wrap; }
table { border-collapse: collapse; }
th, td { border: 1px solid #8886; padding: .2rem .6rem; }
</style>"#;

pub fn article(text: &str) -> String {
    format!("<article>{}</article>", nodes(&markdown::tree(text)))
}

fn nodes(list: &Value) -> String {
    list.as_array().into_iter().flatten().map(node).collect()
}

fn node(node: &Value) -> String {
    let Some(tag) = node["tag"].as_str() else { return escaped(node.as_str().unwrap_or_default()) };
    let inner = nodes(&node["children"]);
    match (tag, node["href"].as_str()) {
        (_, Some(address)) => format!("<a href=\"{}\" rel=\"noreferrer\">{inner}</a>", escaped(address)),
        ("img", None) => inner,
        ("br" | "hr", _) => format!("<{tag}>"),
        ("task", _) => if node["about"] == "done" { "☑ " } else { "☐ " }.to_owned(),
        ("ol", _) => format!("<ol start=\"{}\">{inner}</ol>", node["start"]),
        _ => format!("<{tag}>{inner}</{tag}>"),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
