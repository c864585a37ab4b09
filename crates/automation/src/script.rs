//! Finds a job's script, and the command that runs it.
//!
//! A script with the owner's rights must be where the agent cannot write: in the home's `scripts`, or in the
//! job itself. A skill's script, which the agent can edit, is always confined.

use std::io::Read;
use std::path::{Path, PathBuf};

use talaria_protocol::{Right, text};

use crate::{Job, Jobs, SkillScript};

/// An argument of a program can be 128 kB long.
const MAX_INLINE_BYTES: usize = 100_000;

pub(crate) struct Script {
    pub name: String,
    /// For a shell.
    pub command: String,
    /// Its start, unless it is a skill's.
    pub text: String,
    /// Where it is, if that is in the home's `scripts`.
    pub folder: Option<PathBuf>,
    /// What it needs beside the job's grants if it is confined.
    pub rights: Vec<Right>,
    pub confined: bool,
}

impl Jobs {
    pub(crate) fn script_of(&self, job: &Job) -> Result<Option<Script>, String> {
        let Some(name) = &job.script else { return Ok(None) };
        let confined = job.is_confined();
        let script = |command, text| Script {
            name: name.clone(),
            command,
            text,
            folder: None,
            rights: Vec::new(),
            confined,
        };
        if let Some(text) = &job.script_text {
            return Ok(Some(script(inline(name.as_ref(), text)?, text.clone())));
        }
        if let Some(found) = self.script_in_home(name, confined)? {
            return Ok(Some(found));
        }
        let of_skill = name.split_once('/').and_then(|(skill, file)| self.site.skill_script(skill, file));
        let SkillScript { command, rights } = of_skill.unwrap_or_else(|| {
            let (name, folder) = (text::preview(name, 200), self.ground.home.join("scripts"));
            Err(format!(
                "there is no script `{name}` in {}; put the file itself there, not a link to it",
                folder.display()
            ))
        })?;
        Ok(Some(Script { rights, confined: true, ..script(command, String::new()) }))
    }

    pub(crate) fn script_in_home(&self, name: &str, confined: bool) -> Result<Option<Script>, String> {
        let scripts = self.site.resolve(&self.ground.home, "scripts".as_ref())?;
        let inside = |name: &str| {
            self.site
                .resolve(&scripts, name.as_ref())
                .ok()
                .filter(|path| path.starts_with(&scripts) && path.is_file())
        };
        let Some(path) = inside(name).or_else(|| inside(name.strip_prefix("scripts/")?)) else {
            return Ok(None);
        };
        let text = start_of(&path)?;
        // Bash takes a byte order mark or a carriage return for part of a command.
        let trips_bash = is_shell(&path, &text) && clean(&text) != text && text.len() < MAX_INLINE_BYTES;
        let command = match trips_bash || (confined && self.ground.is_remote) {
            true => inline(&path, &text)?,
            false => format!("{} {}", interpreter(&path, &text), quote(&path.to_string_lossy())),
        };
        let (folder, rights) = (path.parent().map(Path::to_owned), vec![Right::Read(scripts)]);
        Ok(Some(Script { name: name.to_owned(), command, text, folder, rights, confined }))
    }
}

pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''"))
}

fn start_of(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_INLINE_BYTES as u64).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn shebang(text: &str) -> Vec<&str> {
    let line = text.trim_start_matches('\u{feff}').lines().next().and_then(|line| line.strip_prefix("#!"));
    line.unwrap_or_default().split_whitespace().collect()
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_shell(path: &Path, text: &str) -> bool {
    let names_one = shebang(text).iter().any(|word| matches!(word.rsplit('/').next(), Some("sh" | "bash")));
    matches!(ending(path).as_str(), "sh" | "bash") || (names_one && ending(path) != "py")
}

/// As under Hermes, a shell script is for bash and all else for Python. But a `#!` line decides for another
/// language, and may name a Python of its own, such as a virtual environment's.
fn interpreter(path: &Path, text: &str) -> String {
    let words = shebang(text);
    let is_own =
        |program: &&str| ending(path) != "py" || (program.contains("python") && Path::new(program).exists());
    match words.first().is_some_and(is_own) {
        _ if is_shell(path, text) => "bash".to_owned(),
        true => words.into_iter().map(quote).collect::<Vec<_>>().join(" "),
        false => "python3".to_owned(),
    }
}

/// A command that holds the whole script.
fn inline(path: &Path, text: &str) -> Result<String, String> {
    let (code, name) = (quote(&clean(text)), path.to_string_lossy());
    match is_shell(path, text) {
        _ if text.len() >= MAX_INLINE_BYTES => Err(format!("{name} is over 100 kB; shorten it")),
        true => Ok(format!("bash -c {code} {}", quote(&name))),
        false if ending(path) == "py" => Ok(format!("python3 -c {code}")),
        false => Err(format!("the name of the script `{name}` must end in .sh or .py, to say what runs it")),
    }
}
