//! What a session has done since its last work log, read from its journal.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use talaria_protocol::{Effect, Entry, Journal, JournalError, Record, Seq, ToolResult, ToolStatus, text};

const MAX_LISTED: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Source,
    ChangedFile,
    Evidence,
}

/// Each is a line of Markdown.
#[derive(Default)]
pub struct Facts {
    lines: Vec<(Seq, Kind, String)>,
    /// What each undo took, for a redo.
    undone: Vec<Vec<(Seq, Kind, String)>>,
    started: HashMap<String, Vec<Effect>>,
}

impl Facts {
    /// They begin after the last call of the tool `log` that worked.
    pub fn read(journal: &dyn Journal, session: &str, log: &str) -> Result<Self, JournalError> {
        let mut facts = Self::default();
        journal.replay(session, &mut |Record { seq, entry, .. }| match entry {
            Entry::ToolStarted { call, effects, .. } => drop(facts.started.insert(call, effects)),
            Entry::ToolFinished { tool, result, .. } if tool == log && result.status == ToolStatus::Ok => {
                facts.lines.clear();
            }
            Entry::ToolFinished { call, tool, summary, result } => {
                let effects = facts.started.remove(&call).unwrap_or_default();
                let found = of_call(&tool, &summary, &effects, &result);
                facts.lines.extend(found.into_iter().map(|(kind, line)| (seq, kind, line)));
            }
            Entry::Undone { turn, .. } => {
                let first = facts.lines.partition_point(|(at, ..)| *at < turn);
                facts.undone.push(facts.lines.split_off(first));
            }
            Entry::Redone { .. } => facts.lines.extend(facts.undone.pop().unwrap_or_default()),
            _ => {}
        })?;
        Ok(facts)
    }

    /// In order, each once.
    pub fn all(&self, kind: Kind) -> Vec<String> {
        let mut seen = HashSet::new();
        let lines = self.lines.iter().filter(|(_, own, line)| *own == kind && seen.insert(line));
        let mut lines: Vec<_> = lines.map(|(.., line)| line.clone()).collect();
        let earlier = lines.drain(..lines.len().saturating_sub(MAX_LISTED)).len();
        lines.splice(..0, (earlier > 0).then(|| format!("… {earlier} earlier ones")));
        lines
    }
}

fn of_call(tool: &str, summary: &str, effects: &[Effect], result: &ToolResult) -> Vec<(Kind, String)> {
    let content: Value = serde_json::from_str(&result.content).unwrap_or_default();
    let is_deed = effects.iter().any(|effect| {
        matches!(
            effect,
            Effect::Run { .. }
                | Effect::Send { .. }
                | Effect::Deliver { .. }
                | Effect::Schedule { .. }
                | Effect::Use { changes: true, .. }
                | Effect::Delegate
        ) || matches!(effect, Effect::Browse { deed, .. } if deed.acts())
    });
    let mut facts = Vec::new();
    if is_deed || result.status != ToolStatus::Ok {
        let last = result.detail.lines().last().map(|line| format!(", {}", code(line))).unwrap_or_default();
        facts.push((Kind::Evidence, format!("{tool} {}: {}{last}", code(summary), result.status.name())));
    }
    if result.status != ToolStatus::Ok {
        return facts;
    }
    facts.extend(effects.iter().filter_map(|effect| match effect {
        Effect::Fetch { url } => Some((Kind::Source, format!("<{}>", url.replace(['<', '>'], "")))),
        Effect::Read { path } if tool == "read_file" => Some((Kind::Source, code(&path.to_string_lossy()))),
        Effect::Use { service, changes: false, .. } => {
            Some((Kind::Source, format!("{service}: {}", code(tool))))
        }
        Effect::Write { path } => Some((Kind::ChangedFile, code(&path.to_string_lossy()))),
        _ => None,
    }));
    let cited = content["cite"].as_str().filter(|_| tool == "vault_read");
    facts.extend(cited.map(|cite| (Kind::Source, cite.to_owned())));
    facts
}

/// So that nothing in it becomes a link, a tag or a heading.
fn code(written: &str) -> String {
    format!("`{}`", text::preview(written, 200).replace('`', "'"))
}
