//! Works out what a typed line means.

use talaria_protocol::{JournalError, Level, Trust, text};

use super::list::{Command, built_in, offered};
use crate::session::Session;
use crate::{Meaning, Toolbox, closest};

/// How many times one command may stand for another.
const MAX_DETOURS: usize = 5;

/// What a skill, other knowledge or the dialect makes of the line. One that is left is the core's own.
pub(super) fn meaning(session: &Session, tools: &Toolbox, line: &str) -> Result<Meaning, JournalError> {
    let (mut line, audience, agent) = (line.to_owned(), session.audience(tools), &session.agent);
    for _ in 0..=MAX_DETOURS {
        let (name, argument) = split(&line);
        let is_built_in = built_in(&name).is_some();
        let mut sources = agent.knowledge.iter().filter(|_| !is_built_in);
        let added = sources.find_map(|source| source.command(&audience, &name, argument));
        let is_taken = is_built_in || added.is_some();
        let read =
            agent.dialect.as_ref().and_then(|dialect| dialect.read(&audience, &name, argument, is_taken));
        match read.or(added.map(|added| added.map(Meaning::Invoked))).transpose().map_err(JournalError)? {
            Some(Meaning::Line(other)) => line = other,
            Some(invoked) => return Ok(invoked),
            None => return Ok(Meaning::Line(line)),
        }
    }
    Err(JournalError("that command's aliases lead in a circle; mend `quick_commands`".to_owned()))
}

/// Says why not, if it is no command that this person can give.
pub(super) fn parse<'a>(session: &Session, line: &'a str) -> Option<(Command, &'a str)> {
    let (name, argument) = split(line);
    let name = name.as_str();
    let problem = match built_in(name) {
        Some((command, ..)) if command.is_the_owners() && session.door.origin.trust != Trust::Owner => {
            session.notice(Level::Error, "only the owner can do that");
            return None;
        }
        Some((_, _, "", _)) if !argument.is_empty() => format!("/{name} takes no argument"),
        Some((_, _, "TEXT", _)) if argument.is_empty() => format!("/{name} needs a message after it"),
        Some((command, ..)) => return Some((*command, argument)),
        None => match closest(name, offered(&session.door).map(|(_, name, ..)| *name)) {
            Some(near) => format!("there is no command /{name}; did you mean /{near}?"),
            None => format!("there is no command /{}; /help lists them", text::preview(name, 40)),
        },
    };
    session.notice(Level::Warning, problem);
    None
}

/// The name in lower case, and the rest.
fn split(line: &str) -> (String, &str) {
    let line = line.trim().trim_start_matches('/');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (name.to_lowercase(), argument.trim())
}
