//! How a skill's script is run. The chat, a job and the shell all start from one [`Script`].

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Skill, Skills, contents, slug};
use crate::files;

const INTERPRETERS: &[(&[&str], &str)] = &[
    (&["py"], "python3"),
    (&["sh", "bash"], "bash"),
    (&["js", "mjs", "cjs", "ts"], "node"),
    (&["rb"], "ruby"),
    (&["pl"], "perl"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Script {
    /// The interpreter, the file and the arguments.
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// As rules see it: `talaria skills run SKILL SCRIPT ARGUMENTS…`.
    pub line: String,
}

/// The pattern of a rule for every script of a skill, which is what `skill:NAME` stands for.
pub fn rule(skill: &str) -> String {
    format!("talaria skills run {} *", slug(skill))
}

impl Skills {
    /// `file` is relative to the skill's folder, or to `scripts/` in it.
    pub fn script(&self, skill: &Skill, file: &str, arguments: &[String]) -> Result<Script, String> {
        let folder =
            skill.folder.as_deref().ok_or_else(|| format!("the skill `{}` has no scripts", skill.name))?;
        let named = skill.own_path(file)?;
        let Some(name) =
            [Path::new("scripts").join(&named), named].into_iter().find(|name| folder.join(name).is_file())
        else {
            let known: Vec<String> =
                scripts(skill)?.iter().take(30).map(|(name, _)| name.display().to_string()).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(format!("the skill `{}` has no script `{file}`; it has {known}", skill.name));
        };
        let path = contents::within(folder, &name)?;
        let interpreter = interpreter(&path).ok_or_else(|| {
            format!("cannot tell what runs {}; start it with a line such as #!/bin/sh", name.display())
        })?;
        let is_shell = |word: &String| {
            ["sh", "bash", "dash", "zsh"].iter().any(|shell| Path::new(word).ends_with(shell))
        };
        let has_crlf = |text: String| text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
        if interpreter.iter().any(is_shell) && files::read_text(&path).is_ok_and(has_crlf) {
            return Err(format!(
                "{} has Windows line endings, which a shell misreads; save it with LF",
                name.display()
            ));
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let variables = ["HERMES", "TALARIA"].into_iter().flat_map(|prefix| {
            [
                (format!("{prefix}_HOME"), text(&self.setup.home)),
                (format!("{prefix}_SKILL_DIR"), text(folder)),
            ]
        });
        Ok(Script {
            words: [interpreter, vec![text(&path)], arguments.to_vec()].concat(),
            variables: variables.collect(),
            line: [&[rule(&skill.name).replace('*', &text(&name))], arguments].concat().join(" "),
        })
    }
}

impl Script {
    /// For a shell.
    pub fn command(&self) -> Result<String, String> {
        let quote = |word: &str| {
            shlex::try_quote(word)
                .map(String::from)
                .map_err(|_| "an argument holds a NUL character".to_owned())
        };
        let variables = self.variables.iter().map(|(name, value)| Ok(format!("{name}={}", quote(value)?)));
        let words: Result<Vec<_>, _> = variables.chain(self.words.iter().map(|word| quote(word))).collect();
        Ok(words?.join(" "))
    }
}

/// Each file that can be run, with what runs it. That is nothing for a compiled program.
pub fn scripts(skill: &Skill) -> Result<Vec<(PathBuf, Vec<String>)>, String> {
    let runner = |name: PathBuf| Some((name.clone(), interpreter(&skill.folder.as_ref()?.join(name))?));
    Ok(skill.files()?.into_iter().filter_map(runner).collect())
}

/// By the `#!` line, and otherwise by the extension. So a script needs no execute bit, and may have a BOM.
fn interpreter(path: &Path) -> Option<Vec<String>> {
    let about = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(256).read_to_end(&mut start).ok()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&start);
    let first = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    let words: Vec<String> = first.unwrap_or_default().split_whitespace().map(str::to_owned).collect();
    if !words.is_empty() {
        return Some(words);
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match INTERPRETERS.iter().find(|(extensions, _)| extensions.contains(&extension.as_str())) {
        Some((_, program)) => Some(vec![(*program).to_owned()]),
        None => (about.permissions().mode() & 0o100 != 0 && start.contains(&0)).then(Vec::new),
    }
}
