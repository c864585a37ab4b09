//! The numbers by which the model names controls.
//!
//! A number means a control, not a node: when a page draws itself anew, it passes to the node that has the same
//! role, name and surroundings. It never passes to another document, and is never given out twice.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::outline::{FIELDS, Outline, quoted};
use super::scan::{Frame, Scan};
use crate::origin_of;

const MAX_REMEMBERED: usize = 20_000;

#[derive(Default)]
pub(crate) struct Refs {
    last_number: u32,
    scans: u64,
    /// Those that have gone are kept too, since they may come back.
    known: HashMap<u32, Control>,
    /// As of the last scan, the URL of the frame that keys would go to.
    pub focus: String,
    /// The lines of the last compact snapshot.
    pub shown: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Control {
    pub number: u32,
    pub key: Key,
    pub frame: Arc<Frame>,
    pub node: i64,
    /// The scan that last found it.
    seen: u64,
    mark: Option<Mark>,
}

/// What tells a control from all others of its role and name, even when the words of its row change.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    OnlyField,
    Letters(u64),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub tab: u32,
    loader: String,
    origin: Option<String>,
    pub role: String,
    name: String,
    pub href: String,
    row: Option<u64>,
    /// The text before it, if it has a twin.
    after: Option<String>,
    /// Which of how many that are alike in all the above.
    rank: (usize, usize),
}

impl Refs {
    pub fn get(&self, number: u32) -> Option<&Control> {
        self.known.get(&number)
    }

    /// Only if the last scan found it.
    pub fn present(&self, number: u32) -> Option<&Control> {
        self.get(number).filter(|control| control.seen == self.scans)
    }

    /// Reads a scan, and numbers its controls.
    pub fn outline(&mut self, scan: &Scan) -> Outline {
        let mut outline = Outline::of(scan);
        self.focus.clone_from(&outline.focus);
        let (last_scan, is_crowded) = (self.scans, self.known.len() > MAX_REMEMBERED);
        self.scans += 1;
        self.known.retain(|_, control| {
            (control.key.tab != scan.tab || control.key.loader == scan.loader)
                && (!is_crowded || control.seen == last_scan)
        });
        let (keys, marks) = (keys(&outline, scan), marks(&outline));
        let mut known: Vec<&Control> = self.known.values().filter(|own| own.key.tab == scan.tab).collect();
        known.sort_by_key(|control| control.seen);
        let by_node: HashMap<_, _> =
            known.iter().map(|own| ((own.frame.id.as_str(), own.node), *own)).collect();
        let by_key: HashMap<_, _> = known.iter().map(|own| (&own.key, own.number)).collect();

        let mut handles: Vec<_> = outline.lines.iter_mut().filter_map(|line| line.handle.as_mut()).collect();
        let mut taken = HashSet::new();
        for ((handle, key), mark) in handles.iter_mut().zip(&keys).zip(&marks) {
            let same = by_node
                .get(&(handle.frame.id.as_str(), handle.node))
                .filter(|old| old.still_fits(key, *mark));
            handle.number = same.map(|old| old.number).filter(|number| taken.insert(*number)).unwrap_or(0);
        }
        for (handle, key) in handles.iter_mut().zip(&keys).filter(|(handle, _)| handle.number == 0) {
            handle.number =
                by_key.get(key).copied().filter(|number| taken.insert(*number)).unwrap_or_else(|| {
                    self.last_number += 1;
                    self.last_number
                });
        }
        for ((handle, key), mark) in handles.into_iter().zip(keys).zip(marks) {
            let (number, frame, node) = (handle.number, handle.frame.clone(), handle.node);
            self.known.insert(number, Control { number, key, frame, node, seen: self.scans, mark });
        }
        outline
    }
}

impl Control {
    /// Whether its node is the same control with `new`. A list may reuse its nodes for other rows.
    fn still_fits(&self, new: &Key, mark: Option<Mark>) -> bool {
        let old = &self.key;
        // The text before a field is often a message about the last one.
        let has_same_place = old.row == new.row
            && (old.row.is_some()
                || FIELDS.contains(&old.role.as_str())
                || old.after.is_none()
                || new.after.is_none()
                || old.after == new.after);
        (&old.origin, &old.role, &old.name, &old.href) == (&new.origin, &new.role, &new.name, &new.href)
            && (has_same_place || (mark.is_some() && mark == self.mark))
    }
}

/// One for each line that has a handle.
fn marks(outline: &Outline) -> Vec<Option<Mark>> {
    let controls = outline.lines.iter().filter_map(|line| {
        Some(((line.role.as_str(), line.name.as_str()), line.handle.as_ref()?.row.map(|row| row.letters)))
    });
    let controls: Vec<_> = controls.collect();
    let (namesakes, twins) = (counted(controls.iter().map(|(named, _)| named)), counted(controls.iter()));
    let mark = |control @ (named, letters): &((&str, &str), Option<u64>)| match letters {
        _ if FIELDS.contains(&named.0) && namesakes[named] == 1 => Some(Mark::OnlyField),
        Some(letters) if twins[control] == 1 => Some(Mark::Letters(*letters)),
        _ => None,
    };
    controls.iter().map(mark).collect()
}

/// One for each line that has a handle.
fn keys(outline: &Outline, scan: &Scan) -> Vec<Key> {
    let (mut found, mut before) = (Vec::new(), "");
    for line in &outline.lines {
        let Some(handle) = &line.handle else {
            before = &line.name;
            continue;
        };
        let key = Key {
            tab: scan.tab,
            loader: scan.loader.clone(),
            origin: origin_of(&handle.frame.url),
            role: line.role.clone(),
            name: line.name.clone(),
            href: handle.href.clone(),
            row: handle.row.map(|row| row.words),
            after: None,
            rank: (0, 1),
        };
        found.push((key, before));
    }
    let twins = counted(found.iter().map(|(key, _)| key));
    let placed =
        |(key, before): (Key, &str)| Key { after: (twins[&key] > 1).then(|| before.to_owned()), ..key };
    let keys: Vec<Key> = found.into_iter().map(placed).collect();
    let (totals, mut so_far) = (counted(keys.iter()), HashMap::<Key, usize>::new());
    let ranked = |key: Key| {
        let rank = so_far.entry(key.clone()).or_default();
        *rank += 1;
        Key { rank: (*rank, totals[&key]), ..key }
    };
    keys.into_iter().map(ranked).collect()
}

fn counted<'a, T: Clone + Eq + Hash + 'a>(keys: impl Iterator<Item = &'a T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    keys.for_each(|key| *counts.entry(key.clone()).or_default() += 1);
    counts
}

impl std::fmt::Display for Control {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.key.role, quoted(&talaria_protocol::text::preview(&self.key.name, 80)))
    }
}
