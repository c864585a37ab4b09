//! Writes the markups that are made of punctuation, Markdown and Slack's mrkdwn, and plain text.

use super::document::{Excerpt, Kind, Style, spelt_out};
use super::html;

/// Invisible. It parts marks that must not join, and lets one stand inside a word.
const PARTING: char = '\u{200b}';
/// Invisible. Mrkdwn has no escapes, but takes no mark that this touches.
const SHIELD: char = '\u{ad}';

pub fn plain(excerpt: Excerpt<'_>) -> String {
    let runs = excerpt.runs().map(|(text, style)| match &style.link {
        Some(url) => spelt_out(text, url),
        None => text.to_owned(),
    });
    quote(excerpt, runs.collect())
}

pub fn markdown(excerpt: Excerpt<'_>) -> String {
    if let Kind::Code { language } = excerpt.kind() {
        return format!("```{language}\n{}\n```", part_backticks(excerpt.text(), 2));
    }
    let write = |text: &str, style: &Style, starts_line: bool| match (&style.link, style.code) {
        (Some(url), _) if **url == *text => format!("<{url}>"),
        (Some(url), _) => format!("[{}]({url})", escape_markdown(text, false)),
        (None, true) if text.contains('`') => format!("`` {} ``", part_backticks(text, 1)),
        (None, true) => format!("`{text}`"),
        (None, false) => escape_markdown(text, starts_line),
    };
    let needs_parting = |neighbour: char| "*~`!".contains(neighbour);
    // A piece may begin within a nested list, and an indented first line would be code.
    quote(excerpt, mark_runs(excerpt, ["~~", "*", "**"], &needs_parting, &write).trim_start().to_owned())
}

pub fn mrkdwn(excerpt: Excerpt<'_>) -> String {
    if let Kind::Code { .. } = excerpt.kind() {
        return format!("```\n{}\n```", html::escape(&part_backticks(excerpt.text(), 2)));
    }
    // A mark with nothing to pair with is left alone, so that it can be copied.
    let is_styled = excerpt.runs().any(|(_, style)| is_marked(style));
    let can_pair = |mark: &char| is_styled || excerpt.text().matches(*mark).nth(1).is_some();
    let marks: Vec<char> = "*_~`".chars().filter(can_pair).collect();
    let write = |text: &str, style: &Style, starts_line: bool| match (&style.link, style.code) {
        (Some(url), _) => format!("<{}|{}>", html::escape(url), escape_mrkdwn(text, &marks, false)),
        (None, true) if !text.contains('`') => format!("`{}`", html::escape(text)),
        (None, _) => escape_mrkdwn(text, &marks, starts_line),
    };
    let needs_parting = |neighbour: char| !neighbour.is_whitespace() && !".,:;!?()".contains(neighbour);
    quote(excerpt, mark_runs(excerpt, ["~", "_", "*"], &needs_parting, &write))
}

fn quote(excerpt: Excerpt<'_>, text: String) -> String {
    if *excerpt.kind() == Kind::Quote { format!("> {}", text.replace('\n', "\n> ")) } else { text }
}

fn is_marked(style: &Style) -> bool {
    style.bold || style.italic || style.strike || style.code
}

/// Marks each line of each run by itself, with its spaces outside. `marks` are strike, italic and bold.
fn mark_runs(
    excerpt: Excerpt<'_>,
    marks: [&str; 3],
    needs_parting: &dyn Fn(char) -> bool,
    write: &dyn Fn(&str, &Style, bool) -> String,
) -> String {
    let (mut out, mut starts_line, mut after_mark) = (String::new(), true, false);
    let lines =
        excerpt.runs().flat_map(|(text, style)| text.split_inclusive('\n').map(move |line| (line, style)));
    let mut lines = lines.peekable();
    while let Some((line, style)) = lines.next() {
        let (rest, words) = (line.trim_start(), line.trim());
        let (before, after) = (&line[..line.len() - rest.len()], &rest[words.len()..]);
        out.push_str(before);
        if !words.is_empty() {
            let is_ink = |c: char| !c.is_whitespace();
            let touches_next =
                after.is_empty() && lines.peek().is_some_and(|(next, _)| next.starts_with(is_ink));
            let applied =
                [style.strike, style.italic, style.bold].into_iter().zip(marks).filter(|(on, _)| *on);
            let written = applied.fold(write(words, style, starts_line), |text, (_, mark)| {
                // Between punctuation and a letter, CommonMark takes a mark for text.
                let is_sign = |c: char| !c.is_alphanumeric();
                let open = (out.ends_with(is_ink) && text.starts_with(is_sign)).then_some(PARTING);
                let close = (touches_next && text.ends_with(is_sign)).then_some(PARTING);
                mark.chars().chain(open).chain(text.chars()).chain(close).chain(mark.chars()).collect()
            });
            let has_marks = is_marked(style) || style.link.is_some();
            let follows_mark = after_mark && before.is_empty() && written.starts_with(needs_parting);
            if follows_mark || (has_marks && out.ends_with(needs_parting)) {
                out.push(PARTING);
            }
            out.push_str(&written);
        }
        out.push_str(after);
        after_mark = is_marked(style) && !words.is_empty() && after.is_empty();
        starts_line = line.ends_with('\n') || (starts_line && words.is_empty());
    }
    out
}

/// Lets no more than `most` backticks stand together.
fn part_backticks(text: &str, most: usize) -> String {
    let (mut out, mut run) = (String::with_capacity(text.len()), 0);
    for c in text.chars() {
        run = if c == '`' { run + 1 } else { 0 };
        if run > most {
            out.push(PARTING);
            run = 1;
        }
        out.push(c);
    }
    out
}

/// Each character with its place, and whether it is in a bare URL, which an escape would change.
fn scan(text: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let mut in_url = false;
    text.char_indices().map(move |(at, c)| {
        in_url = (in_url || text[at..].starts_with("https://") || text[at..].starts_with("http://"))
            && c.is_ascii_graphic()
            && !"<>[]`*|\\".contains(c);
        (at, c, in_url)
    })
}

fn escape_markdown(text: &str, starts_line: bool) -> String {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut out = String::with_capacity(text.len());
    for (at, c, in_url) in scan(text) {
        let rest = &text[at + c.len_utf8()..];
        let is_markup = match c {
            '\\' | '*' | '_' | '~' | '`' | '|' | '[' | ']' | '<' => true,
            '&' => rest.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '#'),
            '#' | '>' | '-' | '+' | '=' => starts_line && at == 0,
            '.' | ')' => {
                starts_line && at > 0 && at == digits && rest.chars().next().is_none_or(char::is_whitespace)
            }
            _ => false,
        };
        out.extend((is_markup && !in_url).then_some('\\'));
        out.push(c);
        // Discord calls everyone even for an escaped `@`.
        let calls_all = c == '@' && !in_url && ["everyone", "here"].iter().any(|all| rest.starts_with(all));
        out.extend(calls_all.then_some(PARTING));
    }
    out
}

fn escape_mrkdwn(text: &str, marks: &[char], starts_line: bool) -> String {
    let mut out = String::with_capacity(text.len());
    out.extend((starts_line && text.starts_with('>')).then_some(SHIELD));
    for (at, c, in_url) in scan(text) {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let stands_between = |test: fn(char) -> bool| before.ends_with(test) && after.starts_with(test);
        let is_idle =
            c != '`' && (stands_between(|c| c.is_ascii_alphanumeric()) || stands_between(|c| c == ' '));
        match marks.contains(&c) && !in_url && !is_idle {
            true => out.extend([SHIELD, c, SHIELD]),
            false => out.push(c),
        }
    }
    html::escape(&out)
}
