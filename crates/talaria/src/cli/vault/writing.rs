//! `talaria vault append|daily|drafts|promote|check`.
//!
//! A change is a turn with no model, so it passes the gate as the agent's would, and can be undone.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use jiff::civil::Date;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Value, json};
use talaria_core::{Door, Draft, Matter, Pending};
use talaria_protocol::{Call, EndReason, EventKind, Level, Link, Op, Right, text};
use talaria_vault::Vault;

use crate::cli::{output, stdin};
use crate::config::Loaded;
use crate::{backend, features, wiring};

/// The exit code when the change waits as a draft.
const DRAFTED: u8 = 3;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add text to a note, which is made if it is missing. Beyond the ladder it becomes a draft (exit code 3)
    Append {
        note: String,
        /// Read from stdin if it is left out, or is `-`
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// Put it under this heading
        #[arg(long)]
        heading: Option<String>,
        /// A frontmatter field for the note, if it is new; may be repeated
        #[arg(long = "field", value_name = "NAME=VALUE", value_parser = field)]
        fields: Vec<(String, String)>,
        #[command(flatten)]
        format: Format,
    },
    /// Add text to the daily note, as `append` does. With no text, print the note's path
    Daily {
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// Put it under this heading
        #[arg(long)]
        heading: Option<String>,
        /// Another day than today
        #[arg(long, value_name = "YYYY-MM-DD")]
        date: Option<Date>,
        #[command(flatten)]
        format: Format,
    },
    /// List the changes that wait for you, or show one with its diff
    Drafts {
        id: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Apply drafts
    Promote {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// List missing frontmatter fields and broken links. Prints nothing if there are none
    Check {
        /// Only the notes below this
        folder: Option<String>,
        /// Exit with 1 if anything is found
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        format: Format,
    },
}

fn field(written: &str) -> Result<(String, String), String> {
    let (name, value) = written.split_once('=').ok_or("write it as in status=open")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

pub async fn run(loaded: &Loaded, vault: Arc<Vault>, action: Action) -> Result<ExitCode> {
    match action {
        Action::Append { note, text, heading, fields, format: Format { json } } => {
            let arguments = json!({ "path": note, "heading": heading, "fields": Value::from_iter(fields) });
            return append(loaded, &note, arguments, text, json).await;
        }
        Action::Daily { text, heading, date, format: Format { json } } => {
            let now = ZonedDateTime::new(Timestamp::now(), loaded.config.time_zone()?);
            let date = date.unwrap_or(now.date());
            if text.is_some() {
                let arguments = json!({ "daily": date.to_string(), "heading": heading });
                return append(loaded, "the daily note", arguments, text, json).await;
            }
            ensure!(heading.is_none(), "--heading needs a text to add; give one, or `-` for stdin");
            show_path(&vault.daily(date.to_datetime(now.time())).map_err(Error::msg)?.path, json)?;
        }
        Action::Drafts { id: None, format: Format { json } } => list(&drafts(loaded, &vault)?, json)?,
        Action::Drafts { id: Some(id), format: Format { json } } => match find(loaded, &vault, &id)? {
            pending if json => output::json(&pending)?,
            pending => output::markdown(&talaria_core::describe(&pending))?,
        },
        Action::Promote { ids } => {
            let chosen = ids.iter().map(|id| find(loaded, &vault, id)).collect::<Result<Vec<_>>>()?;
            for pending in &chosen {
                turn(loaded, Op::Command { line: format!("/approve {}", pending.id) }).await?;
                output::print(format!("Promoted {}: {}", pending.id, pending.subject().1))?;
            }
        }
        Action::Check { folder, strict, format: Format { json } } => {
            let bounds = features::vault::reader(loaded, vault.clone())?.bounds;
            let findings = vault.check(&folder.unwrap_or_default(), &bounds).map_err(Error::msg)?;
            let idle = vault.folder().map(|top| vault.settings.folders.idle_entries(top));
            idle.iter().flatten().for_each(|entry| output::warning(entry));
            match json {
                true => output::json(&findings)?,
                false => findings.iter().try_for_each(|finding| output::print(finding.to_string()))?,
            }
            // A job would take any other code for its own failure, and be paused at the third.
            return Ok(ExitCode::from(u8::from(strict && !findings.is_empty())));
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn append(
    loaded: &Loaded,
    note: &str,
    mut arguments: Value,
    text: Option<String>,
    json: bool,
) -> Result<ExitCode> {
    let content = match text.filter(|text| text != "-") {
        // A text may begin with a hyphen, as a list does, so a misspelt option would pass for one.
        Some(text) if text.starts_with("--") && !text.contains(char::is_whitespace) && text != "---" => {
            bail!("there is no option {text}; to add that very text, pipe it in")
        }
        Some(text) => text,
        None if io::stdin().is_terminal() => bail!("give the text to add, or pipe it in"),
        None => stdin::read(false)?,
    };
    ensure!(!content.trim().is_empty(), "there is no text to add");
    (arguments["action"], arguments["content"]) = ("append".into(), content.into());
    let call = Call { tool: "vault_write".to_owned(), arguments };
    match turn(loaded, Op::Call { key: String::new(), text: format!("Append to {note}"), call }).await? {
        Outcome::Answer(answer) => {
            let written: Value = serde_json::from_str(&answer)?;
            show_path(written["path"].as_str().unwrap_or_default(), json).map(|()| ExitCode::SUCCESS)
        }
        Outcome::Draft(id) => {
            if json {
                output::json(&json!({ "draft": id }))?;
            }
            output::note(&format!(
                "Nothing has changed yet: this is draft {id}. `talaria vault drafts {id}` says why, \
                 and `talaria vault promote {id}` applies it."
            ));
            Ok(ExitCode::from(DRAFTED))
        }
    }
}

fn show_path(path: &str, json: bool) -> Result<()> {
    if json { output::json(&json!({ "path": path })) } else { Ok(output::print(path)?) }
}

enum Outcome {
    Answer(String),
    Draft(String),
}

/// Runs one turn in a new session of the current folder, which is where `talaria undo` looks.
async fn turn(loaded: &Loaded, op: Op) -> Result<Outcome> {
    let door = Door {
        direct: true,
        toolsets: Some(vec!["vault".to_owned(), "file".to_owned()]),
        ..Door::new("cli", backend::workspace(&loaded.config.terminal)?)
    };
    let Link { ops, mut events } = wiring::agent(loaded, wiring::kit(loaded)?)?.connect(door)?;
    let (mut op, mut ops, mut outcome) = (Some(op), Some(ops), None);
    while let Some(event) = events.recv().await {
        match event.kind {
            EventKind::Idle => match (op.take(), &ops) {
                (Some(op), Some(ops)) => drop(ops.send(op)),
                _ => ops = None,
            },
            EventKind::Drafted { id, .. } => outcome = Some(Ok(Outcome::Draft(id))),
            EventKind::Ended { ending, answer, .. } if outcome.is_none() => {
                let is_done = ending.reason == EndReason::Answered;
                outcome = Some(if is_done { Ok(Outcome::Answer(answer)) } else { Err(ending.message) });
            }
            EventKind::Notice { level: Level::Error, text } => outcome = Some(Err(text)),
            EventKind::Notice { level: Level::Warning, text } => output::warning(&text),
            _ => {}
        }
    }
    outcome
        .unwrap_or_else(|| Err("the turn ended with no result; see `talaria logs`".to_owned()))
        .map_err(Error::msg)
}

/// Those of the vault's tools, and those of the file tools that write in it.
fn drafts(loaded: &Loaded, vault: &Vault) -> Result<Vec<Pending>> {
    let writes_in_it = |right: &Right| matches!(right, Right::Write(place) if vault.path_of(place).is_some());
    let is_its = |draft: &Draft| {
        draft.place.is_empty() && (draft.tool.starts_with("vault_") || draft.rights.iter().any(writes_in_it))
    };
    let mut waiting = Pending::all(&wiring::store(&loaded.home)?, Timestamp::now().as_millisecond())?;
    waiting.retain(|pending| matches!(&pending.matter, Matter::Draft(draft) if is_its(draft)));
    Ok(waiting)
}

fn find(loaded: &Loaded, vault: &Vault, id: &str) -> Result<Pending> {
    let found = Pending::find(&wiring::store(&loaded.home)?, id, Timestamp::now().as_millisecond())?;
    let is_its = drafts(loaded, vault)?.contains(&found);
    ensure!(is_its, "{0} is no draft for the vault; `talaria approvals show {0}` has it", found.id);
    Ok(found)
}

fn list(waiting: &[Pending], json: bool) -> Result<()> {
    if json {
        return output::json(&waiting);
    }
    if waiting.is_empty() {
        return Ok(output::print("No draft waits for you.")?);
    }
    let row = |pending: &Pending| {
        let (tool, action) = pending.subject();
        let is_outside = matches!(&pending.matter, Matter::Draft(draft) if draft.outside.is_some());
        [
            pending.id.clone(),
            tool.to_owned(),
            text::preview(action, 70),
            if is_outside { "yes" } else { "" }.to_owned(),
        ]
    };
    output::table(["ID", "TOOL", "CHANGE", "AFTER OUTSIDE TEXT"], waiting.iter().map(row))?;
    output::note(
        "See one with `talaria vault drafts ID`; then `talaria vault promote ID`, or `talaria approvals deny ID`.",
    );
    Ok(())
}
