//! Puts a command line of Hermes', which Talaria's parser has refused, into Talaria's words.

use std::collections::VecDeque;
use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::table::{self, Part, Row, Treatment, is_placeholder};
use crate::cli::output;

/// Fails for what is not supported. What the table does not know stays, for the parser to refuse again.
pub fn translate(mut root: Command, words: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    root.build();
    let mut left: VecDeque<_> = words.into_iter().collect();
    let mut line = Line {
        root: &root,
        before: Vec::from_iter(left.pop_front()),
        theirs: Vec::new(),
        ours: Vec::new(),
        after: Vec::new(),
        left,
    };
    while let Some(word) = line.left.pop_front() {
        match &*word.to_string_lossy() {
            "--" => {
                line.keep(word.clone());
                break;
            }
            option if option.starts_with('-') => line.take_option(option, word.clone())?,
            verb => line.take_verb(verb, word.clone())?,
        }
    }
    let verbs = line.ours.into_iter().map(OsString::from);
    Ok(line.before.into_iter().chain(verbs).chain(line.after).chain(line.left).collect())
}

/// For a verb that the parser has taken for a value.
pub fn check(verbs: &str) -> Result<()> {
    match verb_row(verbs) {
        Some(row) => bail!(row.refusal(verbs)),
        None => Ok(()),
    }
}

fn verb_row(verbs: &str) -> Option<&'static Row> {
    table::find(Part::Commands, |name| (name == verbs).then_some(())).map(|(row, ())| row)
}

struct Line<'a> {
    root: &'a Command,
    /// The program, and the options before the first verb.
    before: Vec<OsString>,
    /// The verbs so far, as the table names them.
    theirs: Vec<String>,
    /// What stands for them.
    ours: Vec<&'a str>,
    after: Vec<OsString>,
    left: VecDeque<OsString>,
}

impl<'a> Line<'a> {
    fn command(&self) -> &'a Command {
        self.ours.iter().fold(self.root, |command, verb| command.find_subcommand(verb).unwrap_or(command))
    }

    fn keep(&mut self, word: OsString) {
        if self.theirs.is_empty() { self.before.push(word) } else { self.after.push(word) }
    }

    fn take_verb(&mut self, verb: &str, word: OsString) -> Result<()> {
        if let Some(known) = self.command().find_subcommand(verb) {
            self.theirs.push(known.get_name().to_owned());
            self.ours.push(known.get_name());
            return Ok(());
        }
        let verbs = [&self.theirs[..], &[verb.to_owned()]].concat();
        match verb_row(&verbs.join(" ")) {
            Some(Row { treatment: Treatment::As(ours), .. }) => {
                (self.theirs, self.ours) = (verbs, ours.split(' ').collect());
            }
            Some(row) => bail!(row.refusal(&verbs.join(" "))),
            // Nothing is known of what follows a misspelt verb.
            None if self.command().has_subcommands() && self.command().get_positionals().next().is_none() => {
                self.after.push(word);
                self.after.extend(self.left.drain(..));
            }
            None => self.keep(word),
        }
        Ok(())
    }

    fn take_option(&mut self, typed: &str, word: OsString) -> Result<()> {
        if self.ours.contains(&typed) {
            return Ok(());
        }
        let (option, attached) =
            typed.split_once('=').map_or((typed, None), |(name, value)| (name, Some(value)));
        let next = self.left.front().map(|next| next.to_string_lossy().into_owned());
        let value = attached.or(next.as_deref());
        let known = self.command().get_arguments().find(|known| is_named(known, option));
        // The options before any verb are those of a chat.
        let verbs = if self.theirs.is_empty() { "chat".to_owned() } else { self.theirs.join(" ") };
        let whole = format!("{verbs} {option}");
        let found = table::find(Part::Commands, |name| match name.strip_prefix(whole.as_str())? {
            "" => known.is_none().then_some(""),
            rest => rest.strip_prefix(' ').filter(|wanted| {
                Some(*wanted) == value || (is_placeholder(wanted) && known.is_none() && value.is_some())
            }),
        });
        let Some((row, wanted)) = found else {
            self.keep(word);
            let values = known.and_then(Arg::get_num_args).filter(|_| attached.is_none());
            let is_optional = next.is_some_and(|next| next.starts_with('-'));
            let count = match values {
                Some(_) if known.is_some_and(takes_the_rest) => self.left.len(),
                Some(values) if values.takes_values() => usize::from(values.min_values() > 0 || !is_optional),
                _ => 0,
            };
            let values: Vec<_> = self.left.drain(..count.min(self.left.len())).collect();
            values.into_iter().for_each(|value| self.keep(value));
            return Ok(());
        };
        if !wanted.is_empty() && attached.is_none() {
            self.left.pop_front();
        }
        match row.treatment {
            Treatment::As(ours) if !is_placeholder(ours) => self.ours = ours.split(' ').collect(),
            Treatment::As(_) => self.after.extend(value.map(OsString::from)),
            Treatment::Same => {}
            Treatment::Ignored => output::warning(&format!("`{option}` has no effect. {}", row.words)),
            _ => bail!(row.refusal(format!("{whole} {wanted}").trim_end())),
        }
        Ok(())
    }
}

fn is_named(argument: &Arg, option: &str) -> bool {
    match option.strip_prefix("--") {
        Some(long) => argument.get_long() == Some(long),
        None => argument.get_short().is_some_and(|short| option == format!("-{short}")),
    }
}

/// As `mcp add --args` does, whose words are another program's.
fn takes_the_rest(argument: &Arg) -> bool {
    argument.is_allow_hyphen_values_set()
        && argument.get_num_args().is_some_and(|values| values.max_values() > 1)
}
