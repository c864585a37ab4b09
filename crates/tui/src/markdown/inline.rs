//! Turns emphasis, code spans and links into styled text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::line::{Line, Style};

/// The parser takes this for a letter, and [`Line`] drops it.
pub const FILLER: char = '\u{1}';

#[derive(Clone, Copy)]
pub struct Look {
    pub color: bool,
    pub base: Style,
}

impl Look {
    pub fn code(self) -> Style {
        self.base | Style::CYAN
    }

    /// Text from inside a paragraph, where nothing can open a block.
    pub fn fragment(self, source: &str) -> Line {
        self.line(parse(&format!("{FILLER}{}", prepare(source))))
    }

    pub fn line<'a>(self, events: impl Iterator<Item = Event<'a>>) -> Line {
        let mut line = Line::default();
        let mut styles = Vec::new();
        let mut links = Vec::new();
        for event in events {
            let style = styles.last().copied().unwrap_or(self.base);
            match event {
                Event::Start(Tag::Emphasis) => styles.push(style | Style::ITALIC),
                Event::Start(Tag::Strong) => styles.push(style | Style::BOLD),
                Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) if !self.color => {
                    line.push("~~", style);
                }
                Event::Start(Tag::Strikethrough) => styles.push(style | Style::STRIKE),
                Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => drop(styles.pop()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    links.push((line.text().len(), dest_url));
                    styles.push(style | Style::UNDERLINE);
                }
                // The address is always shown, so a link cannot pass for another.
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    styles.pop();
                    if let Some((from, url)) = links.pop()
                        && !url.is_empty()
                        && line.text()[from..] != *url
                    {
                        line.push(&format!(" ({url})"), self.base | Style::DIM);
                    }
                }
                Event::Code(code) if self.color => line.push(&code, style | Style::CYAN),
                Event::Code(code) => line.push(&format!("`{code}`"), style),
                Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                    line.push(" ", style)
                }
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => line.push(&text, style),
                Event::TaskListMarker(true) => line.push("[x] ", style | Style::GREEN),
                Event::TaskListMarker(false) => line.push("[ ] ", style),
                _ => {}
            }
        }
        line
    }
}

pub fn parse(source: &str) -> Parser<'_> {
    Parser::new_ext(
        source,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// CommonMark sees no emphasis in `**注意：**内容`, as it wants a space after the punctuation.
/// A filler between the two makes it bold, as its writer meant.
pub fn prepare(source: &str) -> String {
    let is_mark = |c: char| !c.is_ascii() && !c.is_alphanumeric() && !c.is_whitespace();
    let mut prepared = String::with_capacity(source.len());
    for (index, part) in source.split("**").enumerate() {
        if index > 0 {
            prepared.extend(prepared.ends_with(is_mark).then_some(FILLER));
            prepared.push_str("**");
            prepared.extend(part.starts_with(is_mark).then_some(FILLER));
        }
        prepared.push_str(part);
    }
    prepared
}
