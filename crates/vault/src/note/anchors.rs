//! What the part of a link after `#` points to, and how to point to a place.

use std::collections::HashMap;
use std::ops::Range;

use super::{Heading, Note};
use crate::names::key;

impl Note {
    /// The section or block that `Heading`, `Heading#Subheading` or `^id` names.
    pub fn anchored(&self, anchor: &str) -> Option<Range<usize>> {
        match anchor.trim().strip_prefix('^') {
            Some(id) => self
                .blocks
                .iter()
                .find(|block| block.id.eq_ignore_ascii_case(id))
                .map(|block| block.range.clone()),
            None => self.heading(anchor).map(|heading| heading.section.clone()),
        }
    }

    /// The first that fits `Heading` or `Heading#Subheading`. Punctuation counts only where it tells two apart.
    pub fn heading(&self, anchor: &str) -> Option<&Heading> {
        let whole = || self.first_named(anchor, &self.body, 0);
        let mut names = anchor.split('#').filter(|name| !name.trim().is_empty());
        let nested = names.next().and_then(|name| self.first_named(name, &self.body, 0)).and_then(|top| {
            names.try_fold(top, |above, name| self.first_named(name, &above.section, above.level))
        });
        nested.or_else(whole)
    }

    fn first_named(&self, name: &str, within: &Range<usize>, below: u8) -> Option<&Heading> {
        let mut inside =
            self.headings.iter().filter(|it| it.level > below && within.contains(&it.range.start));
        let (exact, loose) = (key(&linkable(name)), words(name));
        let found = inside.clone().find(|heading| key(&linkable(&heading.text)) == exact);
        found.or_else(|| inside.find(|heading| !loose.is_empty() && words(&heading.text) == loose))
    }

    /// For each heading, the anchor that leads to it. One whose name came before gets those above it too.
    pub fn anchors(&self) -> Vec<String> {
        let (mut seen, mut trail) = (HashMap::new(), Vec::<(u8, String)>::new());
        let anchor = |(place, heading): (usize, &Heading)| {
            let name = linkable(&heading.text);
            trail.retain(|(level, above)| *level < heading.level && !above.is_empty());
            trail.push((heading.level, name.clone()));
            match *seen.entry(key(&name)).or_insert(place) == place || name.is_empty() {
                true => name,
                false => trail.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>().join("#"),
            }
        };
        self.headings.iter().enumerate().map(anchor).collect()
    }

    /// The place among the headings of the last one that starts at or before `at`.
    pub fn heading_over(&self, at: usize) -> Option<usize> {
        self.headings.partition_point(|heading| heading.range.start <= at).checked_sub(1)
    }
}

/// Without the characters that a link cannot hold.
fn linkable(heading: &str) -> String {
    let parts = heading.split(|c: char| c.is_whitespace() || "#|^:\\[]%".contains(c));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn words(heading: &str) -> Vec<String> {
    key(heading)
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}
