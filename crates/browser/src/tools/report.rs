//! Puts a call's result together, within the room that the model has for it.

use std::sync::Mutex;

use serde_json::{Map, Value, json};
use talaria_protocol::{Image, Output, ToolError, fit, text};

use crate::cdp::{Fault, Result};
use crate::context::Context;
use crate::page::outline::Outline;
use crate::page::refs::Refs;
use crate::state::{Progress, Tab};
use crate::{lock, origin_of, text_of};

const COMPACT_BYTES: usize = 8000;
/// For what is added last: the address, dialogs, downloads and refusals.
const RESERVED_BYTES: usize = 900;
const MAX_CHANGES: usize = 5;
const MAX_LISTED_DOWNLOADS: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum View {
    /// From this line, or else from what is on the screen.
    Compact(Option<usize>),
    Full(usize),
    /// Only the lines that differ from the last time, if those are few.
    Changes,
}

pub(super) struct Report<'a> {
    pub context: &'a Context,
    pub images: Vec<Image>,
    pub detail: String,
    refs: &'a Mutex<Refs>,
    limit: usize,
    fields: Map<String, Value>,
}

impl<'a> Report<'a> {
    pub fn new(context: &'a Context, refs: &'a Mutex<Refs>, limit: usize) -> Self {
        Self { context, images: Vec::new(), detail: String::new(), refs, limit, fields: Map::new() }
    }

    pub fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.fields.insert(name.to_owned(), value.into());
    }

    pub fn fail(&mut self, fault: Fault) {
        self.detail = fit::head(&ToolError::from(fault).message, self.limit / 3).to_owned();
        self.add("error", self.detail.clone());
    }

    fn room(&self) -> usize {
        self.limit.saturating_sub(json!(self.fields).to_string().len() + RESERVED_BYTES)
    }

    /// As many of the first as there is room for.
    pub fn fitting(&mut self, all: impl Iterator<Item = Value>) -> Vec<Value> {
        let (mut room, mut kept) = (self.room(), Vec::new());
        for item in all {
            let Some(left) = room.checked_sub(item.to_string().len() + 1) else {
                self.add("truncated", true);
                break;
            };
            room = left;
            kept.push(item);
        }
        kept
    }

    pub fn add_result(&mut self, result: Value) {
        let written = result.to_string();
        self.detail = text::preview(&written, 300);
        if written.len() <= self.room() {
            return self.add("result", result);
        }
        self.add("truncated", true);
        self.add("result", fit::head(result.as_str().unwrap_or(&written), self.room()));
    }

    /// With how far the page is scrolled.
    pub async fn outline(&mut self, tab: &Tab) -> Result<(Outline, f64)> {
        let scan = self.context.scan(tab).await?;
        let outline = lock(self.refs).outline(&scan);
        self.add("title", outline.title.as_str());
        if scan.scrolled > 0.0 {
            self.add("scrolled", format!("{:.0} of {:.0} px", scan.scrolled, scan.height));
        }
        Ok((outline, scan.scrolled))
    }

    pub async fn look(&mut self, view: View) -> Result<()> {
        let Ok(tab) = self.context.tab() else {
            self.add("snapshot", "(no tab is open)");
            return Ok(());
        };
        let (outline, scrolled) = self.outline(&tab).await?;
        let full = matches!(view, View::Full(_));
        let lines: Vec<String> = outline.lines.iter().map(|line| line.written(full)).collect();
        let before =
            if full { Vec::new() } else { std::mem::replace(&mut lock(self.refs).shown, lines.clone()) };
        let room = if full { self.room() } else { self.room().min(COMPACT_BYTES) };
        let cost = |line: &String| line.chars().map(fit::cost).sum::<usize>();

        let changed: Vec<_> =
            lines.iter().zip(&before).filter(|(now, was)| now != was).map(|(now, _)| now).collect();
        if matches!(view, View::Changes)
            && lines.len() == before.len()
            && changed.len() <= MAX_CHANGES
            && changed.iter().copied().map(cost).sum::<usize>() <= room
        {
            self.add("changed", changed.into_iter().map(|line| line.trim_start()).collect::<String>());
            return Ok(());
        }
        let first = match view {
            View::Full(first) | View::Compact(Some(first)) => first,
            _ if lines.iter().map(cost).sum::<usize>() <= room => 0,
            _ => outline.in_view(scrolled),
        };
        if first > 0 && first >= lines.len() {
            return Err(format!("`offset` is past the end; the page has {} lines", lines.len()).into());
        }
        let (mut snapshot, mut used, mut next) = (String::new(), 0, first);
        for line in &lines[first..] {
            used += cost(line);
            if used > room && next > first {
                break;
            }
            snapshot += fit::head(line, room);
            next += 1;
        }
        self.add("snapshot", if lines.is_empty() { "(the page is empty)" } else { snapshot.as_str() });
        if first > 0 {
            self.add("offset", first);
        }
        if next < lines.len() {
            self.add("next_offset", next);
            self.add("total_lines", lines.len());
        }
        Ok(())
    }

    pub async fn list_tabs(&mut self) -> Result<()> {
        let (mut tabs, mut listed) = (self.context.read(|state| state.tabs.clone()), Vec::new());
        tabs.sort_by_key(|tab| tab.number);
        for tab in tabs {
            let about =
                self.context.cdp().call("", "Target.getTargetInfo", json!({ "targetId": tab.id })).await?;
            let title = text::preview(text_of(&about["targetInfo"]["title"]), 80);
            let mut entry = json!({ "tab": tab.number, "title": title, "url": text::preview(&tab.url, 200), "target_id": tab.id });
            let frames: Vec<String> = self.context.read(|state| {
                let own =
                    state.targets.values().filter(|target| target.tab == tab.number && target.id != tab.id);
                own.map(|target| target.id.clone()).take(10).collect()
            });
            if !frames.is_empty() {
                entry["frame_ids"] = frames.into();
            }
            listed.push(entry);
        }
        let fitting = self.fitting(listed.into_iter());
        self.add("tabs", fitting);
        Ok(())
    }

    pub fn finish(mut self) -> Output {
        let (context, mut content) = (self.context, Map::new());
        let tab = context.tab().ok();
        if let Some(tab) = &tab {
            content.insert("url".to_owned(), fit::head(&tab.url, 400).into());
            if let Some(status) = tab.status.filter(|status| *status >= 400) {
                content.insert("status".to_owned(), status.into());
            }
            if let open @ 2.. = context.read(|state| state.tabs.len()) {
                content.insert("tab".to_owned(), tab.number.into());
                content.insert("open_tabs".to_owned(), open.into());
            }
        }
        let (dialogs, downloads) = context.read(|state| {
            let unsaved = state.downloads.iter().rev().filter(|download| download.state != Progress::Saved);
            (state.dialogs.clone(), Vec::from_iter(unsaved.take(MAX_LISTED_DOWNLOADS).cloned()))
        });
        if !dialogs.is_empty() {
            self.add("pending_dialogs", json!(dialogs));
            self.add("next", "the page waits for browser_dialog(action)");
        }
        if !downloads.is_empty() {
            self.add("downloads", json!(downloads));
            if dialogs.is_empty()
                && downloads.iter().any(|own| matches!(own.state, Progress::Ready | Progress::Arriving))
            {
                self.add("next", "browser_download(id, path) saves a download");
            }
        }
        let refusals = context.way.take_refusals();
        if !refusals.is_empty() {
            self.add("blocked", fit::head(&refusals.join("\n"), 400));
        }
        let failed = self.fields.contains_key("error");
        content.append(&mut self.fields);
        if self.detail.is_empty() {
            let words = ["title", "url"].iter().filter_map(|name| content.get(*name)?.as_str());
            self.detail = text::preview(&words.collect::<Vec<_>>().join(" "), 200);
        }
        Output {
            content: content.into(),
            failed,
            detail: self.detail,
            outside: tab.and_then(|tab| origin_of(&tab.url)),
            images: self.images,
            ..Output::default()
        }
    }
}
