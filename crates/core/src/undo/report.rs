//! Says in Markdown what an undo will do, or has done.

use std::path::Path;

use talaria_protocol::text::markdown_literal as plain;
use talaria_protocol::{Fate, Reversal};

use super::timeline::Past;

const MAX_LINES: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Tense {
    Will,
    Did,
}

pub fn turns(verb: &str, turns: &[Past]) -> String {
    let requests = turns.iter().filter(|turn| turn.by_person).map(|turn| plain(&turn.request));
    let count = turns.len();
    list(&format!("{verb} {count} {}:", if count == 1 { "turn" } else { "turns" }), requests.collect())
}

/// `undone` are the turns that are taken back, if this is no redo.
pub fn files(reversal: &Reversal, undone: &[Past], workspace: &Path, tense: Tense) -> String {
    let (mut changed, mut lasting) = (Vec::new(), Vec::new());
    let mut files = reversal.files.iter().peekable();
    while let Some((path, fate)) = files.next() {
        let relative = path.strip_prefix(workspace).ok().filter(|relative| *relative != Path::new(""));
        let mut name = plain(&relative.unwrap_or(path).to_string_lossy());
        // A folder that comes or goes whole takes one line.
        let whole = matches!(fate, Fate::Recreated | Fate::Removed);
        let is_inside =
            |(other, own): &&(std::path::PathBuf, Fate)| whole && own == fate && other.starts_with(path);
        match std::iter::from_fn(|| files.next_if(is_inside)).count() {
            0 => {}
            count => name.push_str(&format!(", with {count} in it")),
        }
        let (will, did) = match fate {
            Fate::Reverted => ("revert", "reverted"),
            Fate::Recreated => ("bring back", "brought back"),
            Fate::Removed => ("remove", "removed"),
            Fate::Left(reason) => {
                lasting.push(format!("{name}: {reason}"));
                continue;
            }
        };
        changed.push(format!("{} {name}", if tense == Tense::Will { will } else { did }));
    }

    let mut beyond: Vec<String> = reversal.gaps.iter().map(|gap| sentence(gap)).collect();
    if !reversal.unknown.is_empty() {
        beyond.push("Changes to files of which there is no snapshot: it is past the `checkpoints` limits, or was never taken.".to_owned());
    }
    let items = undone.iter().flat_map(|turn| &turn.lasting);
    beyond.extend(items.map(|(what, about)| format!("{what} {}", plain(about))));
    if undone.iter().any(|turn| turn.ran_commands) {
        beyond.push("Anything that commands did beyond the covered files.".to_owned());
    }
    let changed = if changed.is_empty() { "No file changes.".to_owned() } else { list("Files:", changed) };
    let blocks = [changed, list("Left as it is:", lasting), list("Cannot be taken back:", beyond)];
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Follows the files' part.
pub fn knowledge(lines: &[String]) -> String {
    match list("What was learnt:", lines.iter().map(|line| plain(line)).collect()) {
        none if none.is_empty() => none,
        some => format!("\n\n{some}"),
    }
}

/// Escapes the paths in it, but not the names of settings.
fn sentence(text: &str) -> String {
    let word = |word: &str| if word.starts_with("`checkpoints.") { word.to_owned() } else { plain(word) };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn list(head: &str, mut lines: Vec<String>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("and {more} more"));
    }
    format!("{head}\n\n- {}", lines.join("\n- "))
}
