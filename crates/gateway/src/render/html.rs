//! Writes HTML: Telegram's few tags, and the kind that Matrix and mail take.

use super::document::{Excerpt, Kind};

pub fn telegram(excerpt: Excerpt<'_>) -> String {
    match excerpt.kind() {
        Kind::Prose => runs(excerpt, "s"),
        Kind::Quote => format!("<blockquote>{}</blockquote>", runs(excerpt, "s")),
        Kind::Code { language } if language.is_empty() => format!("<pre>{}</pre>", escape(excerpt.text())),
        Kind::Code { language } => code(language, excerpt.text()),
    }
}

pub fn full(excerpt: Excerpt<'_>) -> String {
    let paragraph = || {
        let written = runs(excerpt, "del");
        let lines = written.split('\n').map(|line| {
            let words = line.trim_start_matches(' ');
            format!("{}{words}", "&nbsp;".repeat(line.len() - words.len()))
        });
        format!("<p>{}</p>", lines.collect::<Vec<_>>().join("<br>"))
    };
    match excerpt.kind() {
        Kind::Prose => paragraph(),
        Kind::Quote => format!("<blockquote>{}</blockquote>", paragraph()),
        Kind::Code { language } => code(language, excerpt.text()),
    }
}

fn code(language: &str, text: &str) -> String {
    let class = if language.is_empty() { String::new() } else { format!(" class=\"language-{language}\"") };
    format!("<pre><code{class}>{}</code></pre>", escape(text))
}

fn runs(excerpt: Excerpt<'_>, strike: &str) -> String {
    let written = excerpt.runs().map(|(text, style)| {
        let text = match &style.link {
            Some(url) => format!("<a href=\"{}\">{}</a>", escape(url), escape(text)),
            None => escape(text),
        };
        let tags = [(style.code, "code"), (style.strike, strike), (style.italic, "i"), (style.bold, "b")];
        tags.iter()
            .filter(|(applies, _)| *applies)
            .fold(text, |text, (_, tag)| format!("<{tag}>{text}</{tag}>"))
    });
    written.collect()
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
