//! `talaria approvals`: the questions and drafts that wait, in any session.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use talaria_core::{Door, Matter, Pending, is_attended};
use talaria_protocol::{Answer, Journal, Op, SessionInfo, text};
use talaria_store::Store;

use super::config::load_aloud;
use super::oneshot::{self, Noise};
use super::output;
use super::terms::Terms;
use crate::home::Home;
use crate::wiring;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what waits
    List,
    /// Show the exact action, and a draft's diff
    Show { id: String },
    /// Say yes to a question, or apply a draft. A turn whose process has ended goes on here
    #[command(alias = "apply")]
    Approve {
        id: String,
        /// Allow the same for the rest of its session
        #[arg(long)]
        session: bool,
        /// Allow the same from now on, by a rule in config.yaml
        #[arg(long, conflicts_with = "session")]
        always: bool,
    },
    /// Say no to a question, or discard a draft
    #[command(alias = "discard")]
    Deny { id: String },
    /// Answer in words: the model's own question, or a no with its reason
    Answer {
        id: String,
        #[arg(required = true)]
        text: Vec<String>,
    },
}

pub async fn run(home: &Home, Args { action, json }: Args) -> Result<ExitCode> {
    let (store, now) = (wiring::store(home)?, jiff::Timestamp::now().as_millisecond());
    let (id, answer) = match action.unwrap_or(Action::List) {
        Action::List => return list(&Pending::all(&store, now)?, json).map(|()| ExitCode::SUCCESS),
        Action::Show { id } => {
            let pending = Pending::find(&store, &id, now)?;
            match json {
                true => output::json(&pending)?,
                false => output::markdown(&talaria_core::describe(&pending))?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        Action::Approve { id, always: true, .. } => (id, Answer::Always),
        Action::Approve { id, session: true, .. } => (id, Answer::Session),
        Action::Approve { id, .. } => (id, Answer::Once),
        Action::Deny { id } => (id, Answer::Deny),
        Action::Answer { id, text } => (id, Answer::Text { text: text.join(" ") }),
    };
    let pending = Pending::find(&store, &id, now)?;
    let done = |what: &str| {
        match json {
            true => output::json(&serde_json::json!({ "id": pending.id, "status": what.to_lowercase() }))?,
            false => output::print(format!("{what} {}", pending.id))?,
        }
        Ok(ExitCode::SUCCESS)
    };
    let (door, op) = match settle(&store, &pending, answer)? {
        Settled::Discarded => return done("Discarded"),
        Settled::Answered => return done("Answered"),
        Settled::Applies(door, op) => (door, Some(op)),
        Settled::Wakes(door, session) => {
            if let Some(code) = super::workflow::go_on_after_answer(home, &session, json).await? {
                return Ok(code);
            }
            (Door { replay_after: 0, ..door }, None)
        }
    };
    let loaded = load_aloud(home)?;
    let agent = wiring::agent(&loaded, wiring::kit(&loaded)?)?;
    oneshot::run(agent.connect(door)?, op, json.then_some(oneshot::Format::Json), Noise::Tools).await
}

/// What an answer has done, and what is left to whoever gave it.
pub enum Settled {
    Discarded,
    /// The process that asked takes it from here.
    Answered,
    /// Nothing has happened yet: the draft is applied by sending this through the door.
    Applies(Door, Op),
    /// The answer is stored, but the process that asked has ended. The door carries its turn on.
    Wakes(Door, SessionInfo),
}

pub fn settle(store: &Store, pending: &Pending, answer: Answer) -> Result<Settled> {
    if matches!((&pending.matter, &answer), (Matter::Draft(_), Answer::Deny)) {
        ensure!(Pending::remove(store, &pending.id)?, "{} has just been dealt with elsewhere", pending.id);
        return Ok(Settled::Discarded);
    }
    let session = store.find(&pending.session)?;
    let door = Terms::default().door(session.workspace.clone())?;
    match (&pending.matter, answer) {
        (Matter::Draft(_), Answer::Once) => {
            // In its own session the model learns of it; if that is in use or is nobody's, a new one will do.
            let is_free = is_attended(&session)
                && super::resume::State::of(store, &session.id)? == super::resume::State::Finished
                && !store.is_held(&session.id);
            let op = Op::Command { line: format!("/approve {}", pending.id) };
            Ok(Settled::Applies(Door { resume: is_free.then_some(session), ..door }, op))
        }
        (Matter::Draft(_), _) => {
            bail!("a draft is applied once, or discarded; run `talaria approvals approve {}`", pending.id)
        }
        (Matter::Question { .. }, answer) => {
            // Looked at first: a process that gets its answer may end at once.
            let is_held = store.is_held(&session.id);
            pending.answer(store, answer)?;
            let door = Door { resume: Some(session.clone()), carry_on: true, ..door };
            Ok(if is_held { Settled::Answered } else { Settled::Wakes(door, session) })
        }
    }
}

fn list(waiting: &[Pending], json: bool) -> Result<()> {
    if json {
        return output::json(&waiting);
    }
    if waiting.is_empty() {
        return Ok(output::print("Nothing waits for you.")?);
    }
    let row = |pending: &Pending| {
        let (tool, action) = pending.subject();
        let kind = if matches!(pending.matter, Matter::Draft(_)) { "draft" } else { "question" };
        [pending.id.clone(), kind.to_owned(), tool.to_owned(), text::preview(action, 70)]
    };
    output::table(["ID", "KIND", "TOOL", "ACTION"], waiting.iter().map(row))?;
    output::note("`talaria approvals show ID` has each in full.");
    Ok(())
}
