//! Reads and edits the contract's Markdown. An edit touches one line, and leaves the rest as it was written.

use std::ops::Range;

use talaria_protocol::{terms, text};

const CLOSING_HEADING: &str = "## When a conversation ends";

/// The text under the first heading about the end of a conversation.
pub fn closing_routine(contract: &str) -> Option<String> {
    let lines: Vec<&str> = contract.lines().collect();
    let section = closing_section(&lines)?;
    let body = lines[section.start + 1..section.end].join("\n");
    let mut pieces = body.split("<!--");
    let start = pieces.next().unwrap_or_default().to_owned();
    let shown =
        pieces.fold(start, |shown, piece| shown + piece.split_once("-->").map_or("", |(_, after)| after));
    Some(shown.trim().to_owned()).filter(|routine| !routine.is_empty())
}

/// The lines that say something, without their list marks.
pub fn rules(contract: &str) -> impl Iterator<Item = &str> {
    contract
        .lines()
        .filter(|line| level(line).is_none())
        .map(unmarked)
        .filter(|rule| rule.contains(char::is_alphanumeric))
}

pub fn with_rule(contract: &str, rule: &str, is_closing: bool) -> Result<String, String> {
    if rules(contract).any(|known| known == rule) {
        return Err("the contract has that rule already".to_owned());
    }
    let (item, mut lines) = (format!("- {rule}"), contract.lines().collect::<Vec<_>>());
    let (limit, heading) = match (closing_section(&lines), is_closing) {
        (Some(section), true) => (section.end, None),
        (Some(section), false) => (section.start, None),
        (None, _) => (lines.len(), is_closing.then_some(CLOSING_HEADING)),
    };
    let at = lines[..limit].iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1);
    let gap_before = (heading.is_some() && at > 0).then_some("");
    let gap_after = lines.get(at).is_some_and(|next| !next.trim().is_empty()).then_some("");
    lines.splice(at..at, gap_before.into_iter().chain(heading).chain([item.as_str()]).chain(gap_after));
    Ok(joined(&lines, contract))
}

/// The one rule that has `part` in it becomes `new`, or goes.
pub fn with_rule_changed(contract: &str, part: &str, new: Option<&str>) -> Result<String, String> {
    let (part, mut lines) = (unmarked(part), contract.lines().collect::<Vec<_>>());
    let places = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..lines.len()).filter(|at| level(lines[*at]).is_none() && fits(unmarked(lines[*at]))).collect()
    };
    let exact = Some(places(&|rule| rule == part)).filter(|found| found.len() == 1);
    let at = match exact.unwrap_or_else(|| places(&|rule| rule.contains(part)))[..] {
        _ if part.is_empty() => return Err("give `old_text`: a part of the rule to change".to_owned()),
        [at] => at,
        [] => {
            return Err(format!("no rule has `{}` in it; quote a part of one line", text::preview(part, 80)));
        }
        _ => return Err(format!("several rules have `{}` in them; quote more", text::preview(part, 80))),
    };
    let old = lines[at].trim_end();
    let mark = old.strip_suffix(unmarked(old)).unwrap_or_default();
    let changed = new.map(|new| format!("{mark}{new}"));
    lines.splice(at..=at, changed.as_deref());
    Ok(joined(&lines, contract))
}

pub fn joined(lines: &[&str], like: &str) -> String {
    let ending = if like.contains("\r\n") { "\r\n" } else { "\n" };
    lines.iter().flat_map(|line| [*line, ending]).collect()
}

pub fn unmarked(line: &str) -> &str {
    let line = line.trim();
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[&str] =
        if after_number.len() < line.len() { &[". ", ") ", "、"] } else { &["- ", "* ", "+ "] };
    marks.iter().find_map(|mark| after_number.strip_prefix(mark)).unwrap_or(line).trim_start()
}

/// From its heading to the next that is no deeper.
fn closing_section(lines: &[&str]) -> Option<Range<usize>> {
    let mut is_fenced = false;
    let mut headings = lines.iter().enumerate().filter_map(|(at, line)| {
        is_fenced ^= line.trim_start().starts_with("```");
        Some((at, level(line).filter(|_| !is_fenced)?))
    });
    let (start, depth) = headings.find(|(at, _)| is_about_the_end(lines[*at]))?;
    Some(start..headings.find(|(_, next)| *next <= depth).map_or(lines.len(), |(at, _)| at))
}

/// Chinese headings are often written with no space after the marks.
fn level(line: &str) -> Option<usize> {
    let title = line.trim_start().trim_start_matches('#');
    let marks = line.trim_start().len() - title.len();
    let is_heading = marks > 1 || title.starts_with(|c: char| c.is_whitespace() || !c.is_ascii());
    Some(marks).filter(|marks| (1..=6).contains(marks) && is_heading)
}

fn is_about_the_end(heading: &str) -> bool {
    let words = terms::of(heading);
    let has = |choices: &str| choices.split(' ').any(|choice| words.iter().any(|word| word == choice));
    let talk =
        has("conversation conversations session sessions chat chats 对话 對話 会话 會話 聊天 谈话 談話");
    let end = has("end ends ended ending after close closes closing over finishes 结束 結束 之后 之後");
    (talk && end) || (has("closing") && has("routine")) || has("收尾")
}
