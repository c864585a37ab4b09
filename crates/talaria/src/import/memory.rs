//! `MEMORY.md` and `USER.md`, an entry at a time.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_knowledge::memory::{SEPARATOR, entries_in, size};

use super::Import;
use super::ledger::{Verdict, digest};
use crate::home::read_text;

impl Import {
    pub(super) fn carry_memory(&mut self) {
        let settings = self.loaded.config.memory.clone();
        for (name, limit, setting) in [
            ("memories/MEMORY.md", settings.memory_char_limit, "memory_char_limit"),
            ("memories/USER.md", settings.user_char_limit, "user_char_limit"),
        ] {
            let used = self.attempt(name, |import| import.carry_entries(name)).unwrap_or_default();
            if used > limit.get() {
                self.report.to_do.push(format!(
                    "{name} has {used} characters of {limit}, so nothing can be added; shorten it, or raise `memory.{setting}`"
                ));
            }
        }
    }

    /// Returns what the file then counts towards its limit.
    fn carry_entries(&mut self, name: &str) -> Result<usize> {
        let Some(theirs) = read_text(&self.from.join(name))?.as_deref().map(entries_in) else { return Ok(0) };
        let carried = self.recall(name)?.unwrap_or_default();
        let was_carried =
            |entry: &String| carried.as_array().is_some_and(|all| all.contains(&digest(&json!(entry))));
        let text = self.rewrite(name, |import, old| {
            let ours = entries_in(old);
            // An entry that Hermes has since reworded or dropped goes here too.
            let mut entries = ours.clone();
            entries.retain(|entry| theirs.contains(entry) || !was_carried(entry));
            for entry in &theirs {
                let verdict = match (entries.contains(entry), was_carried(entry)) {
                    (true, _) => Verdict::Same,
                    (false, true) => Verdict::Stays,
                    (false, false) => Verdict::Add,
                };
                entries.extend(verdict.writes().then(|| entry.clone()));
                import.report.count("memory entries", verdict);
            }
            import.remember(name, theirs.iter().map(|entry| digest(&json!(entry))).collect::<Value>());
            Ok(if entries == ours { old.to_owned() } else { entries.join(SEPARATOR) })
        })?;
        Ok(size(&entries_in(&text)))
    }
}
