//! Reads `table.txt`.

use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Commands,
    SlashCommands,
    Settings,
    Variables,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// It is read as these words.
    As(&'static str),
    /// The slash command shows what this command prints. `REST` is what follows the name's own words.
    Runs(&'static str),
    /// The same, in the terminal only.
    Terminal(&'static str),
    /// The terminal's chat closes while this command runs, since it asks questions or takes long.
    Apart(&'static str),
    /// The variable gives this setting where the config does not.
    Sets(&'static str),
    /// The variable gives this setting, whatever the config says.
    Overrides(&'static str),
    /// The option asks for what happens anyway.
    Same,
    /// The option is dropped with a warning, since the command is still of use without it.
    Ignored,
    /// It works by itself, and the docs say how.
    Note,
    No,
}

pub struct Row {
    part: Part,
    /// As they are written, with their braces.
    pub written: Vec<&'static str>,
    pub names: Vec<String>,
    pub treatment: Treatment,
    pub words: &'static str,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let (mut part, mut rows) = (Part::Commands, Vec::new());
    for line in include_str!("table.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.splitn(3, '|').map(str::trim).collect::<Vec<_>>()[..] {
            ["[slash commands]"] => part = Part::SlashCommands,
            ["[settings]"] => part = Part::Settings,
            ["[variables]"] => part = Part::Variables,
            [written, treatment, words] => {
                let written: Vec<_> = written.split("; ").collect();
                let names = written.iter().copied().flat_map(expand).collect();
                rows.push(Row { part, written, names, treatment: Treatment::of(treatment), words });
            }
            _ => {}
        }
    }
    rows
});

pub fn rows(part: Part) -> impl Iterator<Item = &'static Row> {
    ROWS.iter().filter(move |row| row.part == part)
}

/// The first row that has a name which `fits` makes something of. Notes are for the docs alone.
pub fn find<T>(part: Part, fits: impl Fn(&'static str) -> Option<T>) -> Option<(&'static Row, T)> {
    let mut rows = rows(part).filter(|row| row.treatment != Treatment::Note);
    rows.find_map(|row| Some((row, row.names.iter().find_map(|name| fits(name))?)))
}

/// Whether this word of a name stands for what was typed.
pub fn is_placeholder(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_uppercase())
}

impl Row {
    pub fn refusal(&self, typed: &str) -> String {
        format!("`{typed}` is not supported. {}", self.words)
    }
}

impl Treatment {
    fn of(text: &'static str) -> Self {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("as", words) => Self::As(words),
            ("runs", words) => Self::Runs(words),
            ("terminal", words) => Self::Terminal(words),
            ("apart", words) => Self::Apart(words),
            ("sets", key) => Self::Sets(key),
            ("overrides", key) => Self::Overrides(key),
            ("same", _) => Self::Same,
            ("ignored", _) => Self::Ignored,
            ("note", _) => Self::Note,
            _ => Self::No,
        }
    }
}

/// As a shell expands braces.
fn expand(name: &str) -> Vec<String> {
    let parts = name.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let Some((before, (choices, after))) = parts else { return vec![name.to_owned()] };
    choices.split(',').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}
