//! What a skill would run and ask for, put before the owner. It shows; it does not judge.

use std::collections::BTreeSet;
use std::path::Path;

use talaria_net::Url;
use talaria_protocol::text;

use crate::files;
use crate::skills::{Skill, contents, lesson, offer, script};

const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "shell", "console", ""];

/// At most `most` lines of each file and list are shown.
pub fn review(skill: &Skill, most: usize) -> Result<String, String> {
    let folder = skill.folder.as_deref().unwrap_or(Path::new(""));
    let read = |name: &Path| contents::within(folder, name).and_then(|path| files::read_text(&path));
    let (content, names) = (skill.content()?, skill.files()?);
    let mut texts: Vec<String> = names.iter().filter_map(|name| read(name).ok()).collect();
    texts.insert(0, content.clone());

    let mut report = String::new();
    let mut section = |title: &str, lines: Vec<String>| {
        let rest = lines.len().saturating_sub(most);
        let rest =
            (rest > 0).then(|| format!("… and {rest} more lines, which `talaria skills inspect` shows"));
        let shown: String =
            lines.into_iter().take(most).chain(rest).map(|line| format!("  {line}\n")).collect();
        if !shown.is_empty() {
            report.push_str(&format!("\n{title}:\n{shown}"));
        }
    };
    section("Its text", content.lines().map(str::to_owned).collect());
    let size = |name: &Path| text::size(folder.join(name).metadata().map_or(0, |about| about.len()));
    section(
        "Its other files",
        names.iter().map(|name| format!("{} ({})", name.display(), size(name))).collect(),
    );
    for (name, interpreter) in script::scripts(skill)? {
        let lines = read(&name).unwrap_or_else(|cause| format!("(cannot be shown: {cause})"));
        let runner = if interpreter.is_empty() { "itself".to_owned() } else { interpreter.join(" ") };
        section(&format!("{}, run by {runner}", name.display()), lines.lines().map(str::to_owned).collect());
    }
    section("Commands in its text", texts.iter().flat_map(|text| commands(text)).collect());
    section(
        "Hosts that it names",
        texts.iter().flat_map(|text| hosts(text)).collect::<BTreeSet<_>>().into_iter().collect(),
    );
    section(
        "Variables that it asks for, and gets only if you grant them",
        offer::variables(skill).into_iter().collect(),
    );
    section("Tools before which it will be loaded", skill.frontmatter.list("required_by"));
    Ok(spelt_out(&report))
}

/// A unified diff of every file of two versions of a skill.
pub fn difference(old: &Skill, new: &Skill) -> Result<String, String> {
    // A built-in skill has no folder.
    let scratch = super::scratch()?;
    [old, new]
        .into_iter()
        .filter(|skill| skill.folder.is_none())
        .try_for_each(|skill| super::copy(skill, scratch.path()))?;
    let folders = [old, new].map(|skill| skill.folder.as_deref().unwrap_or(scratch.path()));
    let names: BTreeSet<_> =
        contents::list(folders[0])?.into_iter().chain(contents::list(folders[1])?).collect();
    let of_file = |name: &std::path::PathBuf| {
        let (shown, sides) = (
            name.to_string_lossy(),
            folders.map(|folder| std::fs::read(folder.join(name)).unwrap_or_default()),
        );
        match sides.each_ref().map(|bytes| str::from_utf8(bytes)) {
            _ if sides[0] == sides[1] => String::new(),
            [Ok(old), Ok(new)] => {
                similar::TextDiff::from_lines(old, new).unified_diff().header(&shown, &shown).to_string()
            }
            _ => format!("{shown} is not text, and differs\n"),
        }
    };
    Ok(spelt_out(&names.iter().map(of_file).collect::<String>()))
}

/// With escapes for the characters by which a terminal would hide or reorder text.
fn spelt_out(text: &str) -> String {
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        match crate::unseen::is_unseen(c) {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

/// The lines of shell blocks, and inline commands.
fn commands(markdown: &str) -> Vec<String> {
    let mut found: Vec<String> = lesson::inline_commands(markdown).into_iter().map(str::to_owned).collect();
    let mut block: Option<bool> = None;
    for line in markdown.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match (["```", "~~~"].iter().find_map(|fence| line.strip_prefix(fence)), block) {
            (Some(language), None) => block = Some(SHELLS.contains(&language.trim().to_lowercase().as_str())),
            (Some(_), Some(_)) => block = None,
            (None, Some(true)) => found.push(line.to_owned()),
            (None, _) => {}
        }
    }
    found
}

fn hosts(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`<>()[],，。".contains(c));
    words.filter_map(|word| Some(Url::parse(&word[word.find("http")?..]).ok()?.host_str()?.to_owned()))
}
