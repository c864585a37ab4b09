//! Finds text that names Hermes' home or runs its program, and so would go on using the old ones.

use std::path::Path;

use super::Import;
use crate::home::read_text;

/// What runs, or is followed as an instruction.
const SEARCHED: [&str; 5] = ["scripts", "skills", "plugins", "hooks", "SOUL.md"];
const VERBS: [&str; 7] = ["send", "chat", "cron", "sessions", "config", "-z", "-p"];
const MAX_LINES_NAMED: usize = 5;

impl Import {
    pub(super) fn look_for_old_path(&mut self, place: &str, text: &str) {
        if text.lines().any(|line| self.names_old_home(line)) {
            self.report.old_paths.push(place.to_owned());
        }
    }

    /// `name` is the place in the home of the file at `path`.
    pub(super) fn look_for_old_paths_in(&mut self, name: &Path, path: &Path) {
        let is_aside = |part: &std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".") || part == "venv";
        let is_prose = name.extension().is_some_and(|extension| extension == "md");
        let is_instruction = name.ends_with("SKILL.md") || name == Path::new("SOUL.md");
        if !SEARCHED.iter().any(|top| name.starts_with(top))
            || name.iter().any(is_aside)
            || (is_prose && (!is_instruction || self.is_bundled(name)))
        {
            return;
        }
        // What is large or no text is no script.
        let Ok(Some(text)) = read_text(path) else { return };
        let runs_hermes = |line: &str| name.starts_with("scripts") && runs_hermes(line);
        let found =
            (1..).zip(text.lines()).filter(|(_, line)| self.names_old_home(line) || runs_hermes(line));
        let numbers: Vec<String> = found.map(|(number, _): (u32, _)| number.to_string()).collect();
        if !numbers.is_empty() {
            let more = if numbers.len() > MAX_LINES_NAMED { ",…" } else { "" };
            let numbers = numbers[..numbers.len().min(MAX_LINES_NAMED)].join(",");
            self.report.old_paths.push(format!("{}:{numbers}{more}", name.display()));
        }
    }

    /// A line that falls back on `~/.hermes` only without `HERMES_HOME` finds the new home.
    fn names_old_home(&self, line: &str) -> bool {
        let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let has = |name: &str| {
            line.match_indices(name).any(|(at, _)| {
                !line[..at].ends_with(is_in_name) && !line[at + name.len()..].starts_with(is_in_name)
            })
        };
        let is_fallback = line.contains("HERMES_HOME") && !line.contains("HERMES_HOME=");
        (has(".hermes") || has(&self.from.to_string_lossy()))
            && !is_fallback
            && !line.contains("HERMES_HOME:-")
    }

    /// The skills that came with Hermes speak of its home throughout.
    fn is_bundled(&self, name: &Path) -> bool {
        let manifest =
            read_text(&self.from.join("skills/.bundled_manifest")).ok().flatten().unwrap_or_default();
        let folder = name.parent().unwrap_or(name);
        manifest
            .lines()
            .filter_map(|line| line.split(':').next())
            .any(|skill| !skill.is_empty() && folder.ends_with(skill))
    }
}

fn runs_hermes(line: &str) -> bool {
    let words: Vec<&str> = line
        .split(|c: char| c.is_whitespace() || "\"',[(`/".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    !line.trim_start().starts_with('#')
        && words.windows(2).any(|pair| pair[0] == "hermes" && VERBS.contains(&pair[1]))
}
