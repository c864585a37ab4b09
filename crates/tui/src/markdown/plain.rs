//! Takes Markdown's marks out of a text, and leaves every other byte where it is.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag};

use super::inline::{FILLER, parse, prepare};

/// `markdown` without the marks of headings, emphasis, code and links. Lists, quotes and tables read
/// well as they are.
pub fn plain_text(markdown: &str) -> String {
    let source = prepare(markdown);
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    // The elements around this point, each with the span of its content so far.
    let mut open: Vec<(Tag, Range<usize>, Option<Range<usize>>)> = Vec::new();
    for (event, range) in parse(&source).into_offset_iter() {
        if let Some((_, _, content)) = open.last_mut().filter(|_| !matches!(event, Event::End(_))) {
            *content = Some(content.as_ref().map_or(range.start, |content| content.start)..range.end);
        }
        match event {
            Event::Start(tag) => open.push((tag, range, None)),
            Event::Code(code) => edits.push((range, code.into_string())),
            Event::End(_) => {
                if let Some((tag, whole, Some(content))) = open.pop() {
                    edits.extend(marks(&source, &tag, whole, content).into_iter().flatten());
                }
            }
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut text, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        let Some(kept) = source.get(done..range.start).filter(|_| range.start <= range.end) else { continue };
        text.extend([kept, &replacement]);
        done = range.end;
    }
    text.push_str(&source[done..]);
    text.replace(FILLER, "")
}

/// What stands before and after an element's content, and what is to stand there instead.
fn marks(
    source: &str,
    tag: &Tag,
    whole: Range<usize>,
    content: Range<usize>,
) -> Option<[(Range<usize>, String); 2]> {
    let (mut before, mut after) = (whole.start..content.start, content.end..whole.end);
    let mut ending = String::new();
    match tag {
        Tag::Emphasis | Tag::Strong => {
            // `2*3*4` and `__init__` are no emphasis, whatever CommonMark says.
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '/';
            let in_word =
                source[..whole.start].ends_with(is_word) || source[whole.end..].starts_with(is_word);
            let is_name = source[whole.clone()].starts_with("__") && !source[content].contains(' ');
            if in_word || is_name {
                return None;
            }
            // Escapes at the content's edges are not part of the marks.
            let length = if *tag == Tag::Strong { 2 } else { 1 };
            (before.end, after.start) = (whole.start + length, whole.end - length);
        }
        Tag::Heading { .. } => ending.extend(source[whole].ends_with('\n').then_some('\n')),
        Tag::Link { link_type: LinkType::Inline, dest_url, .. }
        | Tag::Image { link_type: LinkType::Inline, dest_url, .. } => {
            if source[content] != **dest_url {
                ending = format!(" ({dest_url})");
            }
        }
        Tag::CodeBlock(CodeBlockKind::Fenced(_)) => {
            // The line break before the closing fence goes with it.
            after.start -= usize::from(!after.is_empty() && source[content].ends_with('\n'));
        }
        _ => return None,
    }
    Some([(before, String::new()), (after, ending)])
}
