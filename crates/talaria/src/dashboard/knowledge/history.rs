//! The changes to each kind of knowledge, with their diffs, and the way back.

use anyhow::{Error, Result};
use serde_json::{Value, json};
use talaria_knowledge::contract::{self, Contract};
use talaria_knowledge::history::{Change, Log, Reversible};
use talaria_knowledge::{memory, skills};
use talaria_tui::reveal;

use crate::dashboard::{Request, refuse};
use crate::features;

const PAGE: usize = 20;

enum AnyLog {
    Memory(Log<memory::Edit>),
    Skills(Log<skills::Edit>),
    Files(contract::Log),
}

fn log_of(request: &Request) -> Result<AnyLog> {
    let loaded = request.profile.loaded()?;
    Ok(match request.param("kind") {
        "memory" => AnyLog::Memory(features::memory::open(&loaded).log()),
        "skills" => AnyLog::Skills(features::skills::open(&loaded).log()),
        "precedents" => AnyLog::Files(super::open_precedents(&loaded).shelf.log()),
        "contract" => AnyLog::Files(Contract::new(loaded.home.path.clone()).log()),
        _ => return Err(refuse(404, "only memory, skills, precedents and contract have a history")),
    })
}

/// When, by whom, in which session and why.
pub fn origin<Edit>(Change { id, at, by, filed, .. }: &Change<Edit>, reason: &str) -> Value {
    let session = filed.as_ref().map(|(session, _)| session);
    json!({ "id": id, "at_ms": at.as_millisecond(), "by": by, "session": session, "reason": reason })
}

/// The latest first. `skill` narrows that of skills to one.
pub async fn list(request: Request) -> Result<Value> {
    let (offset, skill) = (request.number("offset")?.unwrap_or(0), request.query("skill"));
    match log_of(&request)? {
        AnyLog::Memory(log) => page(&log, offset, |_| true, |edit| (&edit.reason, Some(edit.diff()))),
        AnyLog::Files(log) => page(&log, offset, |_| true, |edit| (&edit.reason, Some(edit.diff()))),
        AnyLog::Skills(log) => {
            let only = skill.as_deref().map(skills::slug);
            let is_meant =
                |edit: &skills::Edit| only.as_ref().is_none_or(|only| *only == skills::slug(&edit.skill));
            page(&log, offset, is_meant, |edit| ("", edit.diff()))
        }
    }
}

fn page<Edit: Reversible>(
    log: &Log<Edit>,
    offset: usize,
    is_meant: impl Fn(&Edit) -> bool,
    reason_and_diff: impl Fn(&Edit) -> (&str, Option<String>),
) -> Result<Value> {
    let changes = log.changes().map_err(Error::msg)?;
    // From the latest back, since a change that took another back may have been taken back itself.
    let mut undone = std::collections::HashSet::new();
    for change in changes.iter().rev() {
        let reverted = change.reverts.filter(|_| !undone.contains(&change.id));
        undone.extend(reverted);
    }
    let describe = |change: &Change<Edit>| {
        let (reason, diff) = reason_and_diff(&change.edit);
        json!({
            "origin": origin(change, if change.reverts.is_some() { "" } else { reason }), "summary": change.summary,
            "diff": diff.map(|diff| reveal(&diff.replace("\r\n", "\n"))),
            "reverts": change.reverts, "is_reverted": undone.contains(&change.id),
        })
    };
    let mut meant = changes.iter().rev().filter(|change| is_meant(&change.edit)).skip(offset);
    let items: Vec<Value> = meant.by_ref().take(PAGE).map(describe).collect();
    Ok(json!({ "items": items, "more": meant.next().is_some() }))
}

pub async fn revert(request: Request) -> Result<Value> {
    let id = request.param("id").parse().map_err(|_| refuse(404, "a change's id is a number"))?;
    let summary = match log_of(&request)? {
        AnyLog::Memory(log) => log.revert(id).map(|change| change.summary),
        AnyLog::Skills(log) => log.revert(id).map(|change| change.summary),
        AnyLog::Files(log) => log.revert(id).map(|change| change.summary),
    };
    Ok(json!({ "summary": summary.map_err(Error::msg)? }))
}
