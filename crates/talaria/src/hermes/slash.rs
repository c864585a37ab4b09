//! Hermes' slash commands, and the owner's `quick_commands`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_core::{Dialect, Meaning, NewDefault};
use talaria_protocol::{Audience, Call, Invoked, Trust, text};

use super::table::{self, Part, Row, Treatment, is_placeholder};
use crate::cli::setup::Choice;
use crate::config::{self, Loaded};
use crate::features::personalities::Personalities;
use crate::home::Home;
use crate::wiring;

/// The most that is shown of what a command prints.
const MAX_REPORT_CHARS: usize = 30_000;
/// A platform's chat must see these itself, to keep track of its session and its questions.
const OF_THE_CHAT: &[&str] = &["new", "reset", "resume", "sessions", "approve", "deny"];

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QuickCommand {
    /// `exec` or `alias`, which `command` and `target` already say.
    r#type: Option<String>,
    /// A shell command. It is run with no model, as a call of `terminal`.
    command: Option<String>,
    /// Another slash command, which gets the arguments.
    target: Option<String>,
    /// A note for yourself.
    description: Option<String>,
}

pub struct SlashCommands {
    home: Home,
    quick: BTreeMap<String, QuickCommand>,
    personalities: Personalities,
}

impl Dialect for SlashCommands {
    fn read(
        &self,
        audience: &Audience,
        name: &str,
        argument: &str,
        is_taken: bool,
    ) -> Option<Result<Meaning, String>> {
        let is_its = |own: &str| {
            own.trim_start_matches('/').to_lowercase().replace('_', "-") == name.replace('_', "-")
        };
        if let Some((_, quick)) = self.quick.iter().find(|(own, _)| !is_taken && is_its(own)) {
            return Some(quick.meaning(audience, name, argument));
        }
        if is_taken && argument.is_empty() {
            return None;
        }
        let (row, (pattern, rest)) = table::find(Part::SlashCommands, |pattern| {
            Some((pattern, fit(pattern, name, argument, is_taken)?))
        })?;
        let typed = pattern.split(' ').filter(|word| !is_placeholder(word)).collect::<Vec<_>>().join(" ");
        Some(match row.treatment {
            Treatment::As(line) => {
                let words = line.split(' ').map(|word| if is_placeholder(word) { rest } else { word });
                Ok(Meaning::Line(words.collect::<Vec<_>>().join(" ")))
            }
            Treatment::Terminal(_) if audience.door != "cli" => {
                Err(format!("`{typed}` works only in the terminal's chat"))
            }
            Treatment::Apart(words) => {
                let line = words.replace("ARGUMENTS", argument);
                Err(format!(
                    "`{typed}` needs a terminal on Talaria's machine; run `talaria {}`",
                    text::preview(&line, 80)
                ))
            }
            Treatment::Runs(words) | Treatment::Terminal(words) => {
                self.run(audience, row, words, [argument, rest])
            }
            _ if is_taken || pattern.contains(' ') => {
                Err(row.refusal(&text::preview(&format!("/{name} {argument}"), 60)))
            }
            _ => Err(row.refusal(&typed)),
        })
    }

    fn personalities(&self) -> Vec<(String, String)> {
        self.personalities.list()
    }

    fn save(&self, audience: &Audience, default: NewDefault) -> Result<String, String> {
        check_in_person(audience)?;
        let set = |key, value| {
            crate::cli::config::change(&self.home, key, Some(&value))
                .map(|()| format!("It is now the default, in {}", self.home.config().display()))
        };
        let saved = match default {
            NewDefault::Model(wanted) => config::load(&self.home).and_then(|loaded| {
                Choice::given(&loaded.config, wanted.model, wanted.provider, None, None)?.save(&self.home)
            }),
            NewDefault::Effort(effort) => set("model.reasoning_effort", json!(effort)),
            NewDefault::Tier(tier) => set("model.service_tier", json!(tier)),
            NewDefault::Personality(name) => set("display.personality", json!(name)),
        };
        saved.map_err(|error| format!("{error:#}"))
    }
}

/// The command line that a slash command stands for, if it must have the terminal to itself.
pub fn apart(name: &str, argument: &str, is_taken: bool) -> Option<Vec<String>> {
    let (row, _) = table::find(Part::SlashCommands, |pattern| fit(pattern, name, argument, is_taken))?;
    let Treatment::Apart(words) = row.treatment else { return None };
    shlex::split(&words.replace("ARGUMENTS", argument))
}

/// A key of the API counts as the owner, yet may have fewer rights than the command line.
fn check_in_person(audience: &Audience) -> Result<(), String> {
    let is_in_person = audience.chat.is_some() || ["cli", crate::dashboard::DOOR].contains(&&*audience.door);
    match audience.trust == Trust::Owner && is_in_person && crate::HAS_COMMAND_LINE.load(Ordering::Relaxed) {
        true => Ok(()),
        false => {
            Err("only the owner can do that, in the terminal, the dashboard or on a chat platform".to_owned())
        }
    }
}

/// What is left of `argument`, if the command fits. A name that is taken fits only along with an argument.
fn fit<'a>(pattern: &str, name: &str, argument: &'a str, is_taken: bool) -> Option<&'a str> {
    let mut words = pattern.strip_prefix('/')?.split(' ');
    words.next().filter(|own| *own == name)?;
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    match (words.next(), words.next()) {
        (None, _) => (!is_taken).then_some(argument),
        (Some(any), _) if is_placeholder(any) => (!argument.is_empty()).then_some(argument),
        (Some(option), _) if option.starts_with('-') => {
            argument.split_whitespace().any(|word| word == option).then_some(argument)
        }
        (Some(verb), more) => {
            (verb.eq_ignore_ascii_case(first) && (more.is_none() || !rest.is_empty())).then_some(rest.trim())
        }
    }
}

impl SlashCommands {
    pub fn new(loaded: &Loaded) -> Self {
        let (quick, personalities) =
            (loaded.config.quick_commands.clone(), Personalities::of(&loaded.config));
        Self { home: loaded.home.clone(), quick, personalities }
    }

    /// Its thread waits meanwhile, so the table names only commands that are over at once.
    fn run(
        &self,
        audience: &Audience,
        row: &Row,
        words: &str,
        [argument, rest]: [&str; 2],
    ) -> Result<Meaning, String> {
        check_in_person(audience)?;
        let mut command = Command::new(wiring::own_program().map_err(|error| format!("{error:#}"))?);
        command.args(["--profile", &self.home.profile]).stdin(Stdio::null());
        for word in words.split(' ') {
            let filled = word.replace("SESSION", &audience.session);
            match filled.strip_prefix("HOME/") {
                Some(file) => command.arg(self.home.path.join(file)),
                None if word.contains("REST") => command.arg(word.replace("REST", rest)),
                None if word != "SESSION" && is_placeholder(word) => {
                    command.args(shlex::split(argument).ok_or("a quote is not closed; close it")?)
                }
                None => command.arg(filled),
            };
        }
        let ran = command.output().map_err(|error| format!("cannot start Talaria's own program: {error}"))?;
        let printed = [ran.stdout.as_slice(), &ran.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        let shown = match printed.char_indices().nth(MAX_REPORT_CHARS) {
            Some((end, _)) => {
                format!("{}\n[The rest is left out; run the command in a shell.]", &printed[..end])
            }
            None => printed.trim_end().to_owned(),
        };
        if ran.stdout.is_empty() && !ran.status.success() {
            return Err(shown.trim_start_matches("error: ").to_owned());
        }
        Ok(Meaning::Invoked(Invoked::Report(format!("{}\n{}", text::fenced("", &shown), row.words))))
    }
}

impl QuickCommand {
    fn meaning(&self, audience: &Audience, name: &str, argument: &str) -> Result<Meaning, String> {
        match (&self.command, &self.target) {
            _ if audience.trust != Trust::Owner => Err("only the owner can do that".to_owned()),
            (Some(_), None) if !argument.is_empty() => Err(format!("/{name} takes no argument")),
            (Some(command), None) => {
                let call = Call { tool: "terminal".to_owned(), arguments: json!({ "command": command }) };
                Ok(Meaning::Invoked(Invoked::Call(call)))
            }
            (None, Some(target)) => {
                let own = target.trim().trim_start_matches('/').split(' ').next().unwrap_or_default();
                if audience.chat.is_some() && OF_THE_CHAT.contains(&&*own.to_lowercase()) {
                    return Err(format!("on a chat platform, /{own} can have no alias; send it as it is"));
                }
                Ok(Meaning::Line(format!("{target} {argument}")))
            }
            _ => {
                Err(format!("give `quick_commands.{name}` either a `command` or a `target`, in config.yaml"))
            }
        }
    }
}
