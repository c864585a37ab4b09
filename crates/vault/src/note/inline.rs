//! The syntax that Obsidian adds to Markdown: comments, wikilinks and tags.

use std::ops::Range;

use super::{Link, Note, Style, Tag, is_within};

/// A bound on what is looked at for each `[[`, which keeps the time linear.
const MAX_LINK_BYTES: usize = 2000;

/// `literal` is in order. What turns out to be in a comment is dropped from `note`, but for links in `%%`,
/// which Obsidian keeps too.
pub(super) fn read(text: &str, literal: &[Range<usize>], note: &mut Note) {
    let comments = comments(text, note.body.start, literal);
    let is_unlinked = |at: usize| {
        let comment = comments.get(comments.partition_point(|comment| comment.end <= at));
        comment.is_some_and(|comment| comment.start <= at && text[comment.start..].starts_with('<'))
    };
    let mut wikilinks = wikilinks(text);
    wikilinks.retain(|link| !is_within(literal, link.range.start) && !is_within(literal, link.range.end - 1));
    let spans: Vec<_> = wikilinks.iter().map(|link| link.range.clone()).collect();
    // `[[a]](b)` is a wikilink and a remark, and `[r]: [[a]]` is a wikilink alone.
    let overlaps = |range: &Range<usize>| {
        spans
            .get(spans.partition_point(|span| span.end <= range.start))
            .is_some_and(|span| span.start < range.end)
    };
    note.links.retain(|link| {
        !is_within(&spans, link.range.start) && !overlaps(&(link.target_range.start..link.range.end))
    });
    note.links.extend(wikilinks);
    note.links.retain(|link| !is_unlinked(link.range.start));
    note.links.sort_by_key(|link| link.target_range.start);

    let marks = text[note.body.clone()].match_indices('#').map(|(at, _)| note.body.start + at);
    let marks = marks.filter(|at| [literal, &spans, &comments].iter().all(|ranges| !is_within(ranges, *at)));
    note.tags = marks.filter_map(|at| tag(text, at)).collect();
    note.headings.retain(|heading| !is_within(&comments, heading.range.start));
    note.tasks.retain(|task| !is_within(&comments, task.status_range.start));
    note.blocks.retain(|block| !is_within(&comments, block.range.start));
    note.comments = comments;
}

fn comments(text: &str, body: usize, literal: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let last_closing = text.rfind("-->");
    for at in text[body..].match_indices(['%', '<']).map(|(at, _)| body + at) {
        let (opening, closing) = if text[at..].starts_with('%') { ("%%", "%%") } else { ("<!--", "-->") };
        let Some(rest) = text[at..].strip_prefix(opening) else { continue };
        let is_hopeless = opening == "<!--" && last_closing < Some(at + opening.len());
        if is_hopeless || found.last().is_some_and(|last| at < last.end) || is_within(literal, at) {
            continue;
        }
        let from = at + opening.len();
        let mut ends = rest.match_indices(closing).map(|(end, _)| from + end);
        match ends.find(|end| opening == "<!--" || !is_within(literal, *end)) {
            Some(end) => found.push(at..end + closing.len()),
            // One that starts a line and is never closed takes the rest of the note.
            None if at == body || text[..at].ends_with('\n') => found.push(at..text.len()),
            None => {}
        }
    }
    found
}

fn wikilinks(text: &str) -> Vec<Link> {
    let (mut links, mut from) = (Vec::new(), 0);
    for (end, _) in text.match_indices("]]") {
        let near = text.ceil_char_boundary(end.saturating_sub(MAX_LINK_BYTES).max(from));
        from = end + 2;
        let Some(start) = text[near..end].rfind("[[").map(|at| near + at) else { continue };
        let inside = &text[start + 2..end];
        if inside.contains(['\n', '\r']) || text[..start].ends_with('\\') {
            continue;
        }
        // In a table the bar is escaped.
        let address = inside.split_once('|').map_or(inside, |(address, _)| address.trim_end_matches('\\'));
        let (target, anchor) = address.split_once('#').unwrap_or((address, ""));
        let at = start + 2 + target.len() - target.trim_start().len();
        let (target, anchor, is_embed) = (target.trim(), anchor.trim(), text[..start].ends_with('!'));
        let is_blank = target.is_empty() && anchor.is_empty();
        if !is_blank && !target.contains(['[', ']']) {
            links.push(Link {
                range: start - usize::from(is_embed)..end + 2,
                target: target.to_owned(),
                target_range: at..at + target.len(),
                anchor: (!anchor.is_empty()).then(|| anchor.to_owned()),
                style: Style::Wiki,
                is_embed,
            });
        }
    }
    links
}

fn tag(text: &str, at: usize) -> Option<Tag> {
    let (before, rest) = (&text[..at], &text[at + 1..]);
    let is_apart = |c: char| c.is_whitespace() || c == '\u{feff}' || is_wide_punctuation(c);
    if !before.chars().next_back().is_none_or(is_apart) {
        return None;
    }
    let is_part = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphanumeric() || "_-/".contains(c),
        false => !is_apart(c),
    };
    let name = rest[..rest.find(|c| !is_part(c)).unwrap_or(rest.len())].trim_end_matches('/');
    let is_number = name.bytes().all(|byte| byte.is_ascii_digit());
    (!is_number).then(|| Tag { name: name.to_owned(), range: at..at + 1 + name.len() })
}

fn is_wide_punctuation(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2027}' | '\u{3001}'..='\u{3003}' | '\u{3008}'..='\u{301f}')
        || "，：；！？（）".contains(c)
}
