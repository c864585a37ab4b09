//! What may have shaped each call, and which destinations its author wrote down.
//!
//! The gate needs both to let "fetch, then send to my own address" through unasked, while a page still
//! cannot choose where anything goes. All of it follows from the text, so a resumed run judges alike.

use serde_json::Value;
use talaria_protocol::Right;
use url::Url;

use super::{Action, Step, ToolUse, Workflow};
use crate::template::{Template, is_function};

/// They bring no outside text, and change nothing.
const LOCAL_READERS: [&str; 2] = ["read_file", "search_files"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The workflow's text and the clock.
    Author,
    Inputs,
    /// Also files that were read before any step could bring outside text.
    Files,
    Results,
}

impl Workflow {
    pub(super) fn trace_origins(&mut self) {
        let mut is_inert = vec![false; self.steps.len()];
        for &place in &self.order {
            let step = &self.steps[place];
            let own = match &step.action {
                Action::Tool(tool) => tool.allowed.iter().all(|(name, _)| LOCAL_READERS.contains(&&**name)),
                Action::Approve(_) | Action::Value(_) => true,
                Action::Model(_) | Action::Agent(_) | Action::Workflow { .. } => false,
            };
            is_inert[place] = own && step.fallback().is_none_or(|other| is_inert[other]);
            let follows = step.after.iter().any(|it| !is_inert[*it] || self.steps[*it].follows_outside);
            self.steps[place].follows_outside = follows || step.is_fallback;
        }
        let is_early = self.before_all_others(&is_inert);
        for &place in &self.order {
            let step = &self.steps[place];
            let item = self.item_origin(step);
            let names =
                step.action.names().into_iter().chain(step.condition.iter().flat_map(Template::names));
            let own = match step.action {
                Action::Value(_) => Origin::Author,
                _ if is_early[place] => Origin::Files,
                _ => Origin::Results,
            };
            let instead = match step.fallback() {
                // What an early step's fallback can learn is early too.
                Some(_) if is_early[place] => Origin::Files,
                Some(_) => Origin::Results,
                None => Origin::Author,
            };
            self.steps[place].origin = self.origin_of(names, item).max(item).max(own).max(instead);
        }
    }

    /// The inert steps that have finished before any other kind of step can start.
    fn before_all_others(&self, is_inert: &[bool]) -> Vec<bool> {
        let is_first = |place: &usize| !is_inert[*place] && !self.steps[*place].follows_outside;
        let firsts: Vec<usize> = (0..self.steps.len()).filter(is_first).collect();
        // For each step, how many of those wait for it, and the last of them that was counted.
        let mut awaited = vec![(0, usize::MAX); self.steps.len()];
        for &first in &firsts {
            let mut open = self.steps[first].after.clone();
            while let Some(place) = open.pop() {
                if awaited[place].1 != first {
                    awaited[place] = (awaited[place].0 + 1, first);
                    open.extend(&self.steps[place].after);
                }
            }
        }
        awaited.iter().zip(is_inert).map(|((count, _), inert)| *inert && *count == firsts.len()).collect()
    }

    pub(crate) fn item_origin(&self, step: &Step) -> Origin {
        self.origin_of(step.foreach.iter().flat_map(Template::names), Origin::Results)
    }

    fn origin_of<'a>(&self, names: impl IntoIterator<Item = &'a str>, item: Origin) -> Origin {
        let one = |name: &str| match (name, self.places.get(name)) {
            (_, Some(place)) => self.steps[*place].origin,
            ("now" | "today", _) => Origin::Author,
            ("inputs", _) => Origin::Inputs,
            ("item" | "index", _) => item,
            _ if is_function(name) => Origin::Author,
            _ => Origin::Results,
        };
        names.into_iter().map(one).max().unwrap_or(Origin::Author)
    }

    /// Whether no outside text of this run can have shaped the step's call. `clean` is as far as there is none.
    pub(crate) fn is_fixed(&self, step: &Step, item: Origin, clean: Origin) -> bool {
        // Another workflow takes the files that it reads first for clean.
        let is_workflow = step.workflows().next().is_some();
        self.origin_of(step.action.names(), item) <= clean && !(is_workflow && step.follows_outside)
    }

    /// The hosts and chats of a call that are the author's choice alone.
    pub(crate) fn named(&self, tool: &ToolUse, arguments: &Value, item: Origin) -> Vec<Right> {
        let mut rights = Vec::new();
        for (key, _, template) in &tool.arguments {
            let value = &arguments[key];
            let texts: Vec<(&str, bool)> = match (&tool.command, key.as_str()) {
                (_, "url" | "urls" | "target" | "command")
                    if self.origin_of(template.names(), item) == Origin::Author =>
                {
                    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    all.iter().filter_map(Value::as_str).map(|text| (text, true)).collect()
                }
                (Some(command), "command") => command.texts().collect(),
                (_, "url" | "urls") => template.openings(),
                _ => continue,
            };
            for (text, is_whole) in texts {
                match key.as_str() {
                    "target" => rights.extend(text.split(',').map(chat)),
                    "command" => rights.extend(hosts_in(text, is_whole)),
                    _ => rights.extend(host(text.trim_start(), is_whole)),
                }
            }
        }
        rights
    }
}

/// The gate knows a chat by its id, so one that is given by its name counts as its platform.
fn chat(target: &str) -> Right {
    let named = target.split_once(':').filter(|(_, chat)| chat.starts_with('#'));
    Right::Send(named.map_or(target, |(platform, _)| platform).trim().to_owned())
}

/// The host of a URL's start, unless what follows could still change it.
fn host(start: &str, is_whole: bool) -> Option<Right> {
    let is_settled = is_whole || start.split_once("://")?.1.trim_start_matches('/').contains(['/', '?', '#']);
    let url = Url::parse(start).ok().filter(|_| is_settled)?;
    let name = url.host_str().filter(|name| !name.contains('*'))?;
    Some(Right::Host(format!("{name}:{}", url.port_or_known_default()?)))
}

fn hosts_in(command: &str, is_whole: bool) -> impl Iterator<Item = Right> {
    command.match_indices("http").filter_map(move |(at, _)| {
        let rest = &command[at..];
        let end = rest.find(|c: char| c.is_whitespace() || "'\";|&<>()".contains(c));
        host(&rest[..end.unwrap_or(rest.len())], is_whole || end.is_some())
    })
}
