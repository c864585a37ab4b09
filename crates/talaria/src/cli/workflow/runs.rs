//! Starts, lists and resumes runs. Each is a session with one turn.

use std::num::NonZeroU64;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_core::{BY_HAND, Door, Pending};
use talaria_protocol::text::preview;
use talaria_protocol::{
    Call, EndReason, Ending, Entry, Facts, Journal, ModelChoice, Op, Right, SessionFilter, SessionInfo,
};
use talaria_store::Store;

use super::follow::{Following, follow};
use crate::cli::config::load_aloud;
use crate::cli::terms::Terms;
use crate::cli::transcript::local_time;
use crate::cli::{ask, output};
use crate::config::Loaded;
use crate::home::Home;
use crate::{backend, wiring};

/// How long an `approve` step waits where nobody is at hand, unless `approvals.timeout` says.
const PARK: Duration = Duration::from_secs(48 * 3600);
const OPEN: &str = "workflow-run:";

#[derive(clap::Args, Default)]
pub struct Manner {
    #[command(flatten)]
    pub terms: Terms,
    /// With no terminal, wait this long for `talaria approvals` to answer a question
    #[arg(long, value_name = "SECONDS")]
    park: Option<NonZeroU64>,
    /// Show no progress
    #[arg(short = 'Q', long)]
    quiet: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A run that is not over, with the terms that its session does not keep.
#[derive(Default, Serialize, Deserialize)]
struct Open {
    session: String,
    grants: Vec<Right>,
    yolo: bool,
}

pub async fn start(
    loaded: &Loaded,
    name: &str,
    call: Call,
    model: ModelChoice,
    manner: Manner,
) -> Result<ExitCode> {
    let door = manner.terms.door(backend::workspace(&loaded.config.terminal)?)?;
    let inputs = call.arguments["inputs"].as_object().into_iter().flatten();
    let text = format!(
        "workflow {name}{}",
        inputs.map(|(name, value)| format!(" {name}={value}")).collect::<String>()
    );
    let door = Door { source: format!("{BY_HAND}:{name}"), model, ..door };
    attend(loaded, door, Some(Op::Call { key: String::new(), text, call }), manner).await
}

pub async fn resume(loaded: &Loaded, run: Option<&str>, manner: Manner) -> Result<ExitCode> {
    let store = wiring::store(&loaded.home)?;
    let session = match run {
        Some(name) => store.find(name)?,
        None => (unfinished(&store)?.into_iter().find(|session| store.claim(&session.id).is_ok()))
            .context("no run is cut short; `talaria workflow runs` lists them")?,
    };
    let (id, turn) = (session.id.clone(), LastTurn::of(&store, &session.id)?);
    match session.source.split(':').next() {
        Some("cron") => bail!("{id} is a job's run, which the gateway or `talaria cron tick` goes on with"),
        _ if !is_a_run(&session) => bail!("{id} is a conversation; go on with `talaria chat -r {id}`"),
        _ if turn.ending.is_some() => {
            bail!("the run {id} is over; `talaria sessions show {id}` has what came of it")
        }
        _ => {}
    }
    let kept = store.get(&format!("{OPEN}{id}"))?.and_then(|fact| serde_json::from_value::<Open>(fact).ok());
    let (Open { grants, yolo, .. }, mut door) =
        (kept.unwrap_or_default(), manner.terms.door(session.workspace.clone())?);
    door.grants.retain(|grant| !grants.contains(grant));
    door.grants.extend(grants);
    attend(loaded, Door { yolo: door.yolo || yolo, resume: Some(session), ..door }, None, manner).await
}

/// A workflow goes on with the grants that it began with. `None` if the session is not a workflow's run.
pub async fn go_on_after_answer(home: &Home, session: &SessionInfo, json: bool) -> Result<Option<ExitCode>> {
    if !LastTurn::of(&wiring::store(home)?, &session.id)?.is_directed {
        return Ok(None);
    } else if is_a_run(session) {
        return resume(&load_aloud(home)?, Some(&session.id), Manner { json, ..Manner::default() })
            .await
            .map(Some);
    } else if !session.source.starts_with("cron:") {
        return Ok(None);
    }
    match json {
        true => output::json(&json!({ "session_id": session.id, "status": "answered" }))?,
        false => {
            output::print("Answered. The job goes on with `talaria gateway run`, or `talaria cron tick`.")?
        }
    }
    Ok(Some(ExitCode::SUCCESS))
}

async fn attend(loaded: &Loaded, door: Door, call: Option<Op>, manner: Manner) -> Result<ExitCode> {
    let kit = wiring::kit(loaded)?;
    let (store, toolsets) = (kit.models.store()?, Some(super::chosen(&kit.toolsets)));
    let is_at_hand = ask::is_possible();
    let patience = manner.park.or(loaded.config.approvals.timeout.filter(|_| !is_at_hand));
    let park = patience.map(|seconds| Duration::from_secs(seconds.get())).or((!is_at_hand).then_some(PARK));
    let (grants, yolo, can_ask) = (door.grants.clone(), door.yolo, is_at_hand || manner.park.is_some());
    let door = Door { can_ask, park, toolsets, direct: true, carry_on: true, ..door };
    let note = |session: &str, is_open: bool| {
        let key = format!("{OPEN}{session}");
        let open = is_open.then(|| json!(Open { session: session.to_owned(), grants: grants.clone(), yolo }));
        Ok(store.swap(&key, store.get(&key)?.as_ref(), open.as_ref(), None).map(drop)?)
    };
    let following =
        Following { is_at_hand, stays: can_ask, quiet: manner.quiet, json: manner.json, note: &note };
    follow(wiring::agent(loaded, kit)?.connect(door)?, call, following).await
}

pub fn list(loaded: &Loaded, limit: u32, json: bool) -> Result<()> {
    let (store, zone) = (wiring::store(&loaded.home)?, loaded.config.time_zone()?);
    let mut sessions = unfinished(&store)?;
    let filter = SessionFilter { source: Some(BY_HAND.to_owned()), workspace: None, limit: Some(limit) };
    let mut latest = store.list(&filter)?;
    latest.retain(|session| sessions.iter().all(|open| open.id != session.id));
    sessions.extend(latest);
    let waiting = Pending::all(&store, jiff::Timestamp::now().as_millisecond())?;
    let standing = |session: &SessionInfo| {
        let question = waiting.iter().find(|pending| pending.session == session.id);
        match (LastTurn::of(&store, &session.id).map(|turn| turn.ending), question) {
            (Err(error), _) => ("unreadable", error.to_string()),
            (Ok(Some(Ending { reason: EndReason::Answered, .. })), _) => ("ok", String::new()),
            (Ok(Some(ending)), _) => ("failed", ending.message),
            (Ok(None), Some(question)) => ("waiting", format!("talaria approvals show {}", question.id)),
            (Ok(None), None) if store.claim(&session.id).is_err() => ("running", String::new()),
            (Ok(None), None) => ("cut short", format!("talaria workflow resume {}", session.id)),
        }
    };
    let name = |session: &SessionInfo| session.source.split_once(':').unwrap_or_default().1.to_owned();
    if json {
        let object = |session: &SessionInfo| {
            let ((state, remark), at) = (standing(session), session.started_at_ms as f64 / 1000.0);
            json!({ "id": session.id, "workflow": name(session), "started_at": at, "state": state, "remark": remark })
        };
        return output::json(&sessions.iter().map(object).collect::<Vec<_>>());
    } else if sessions.is_empty() {
        return Ok(output::print("No runs yet. A job's are in `talaria cron runs`.")?);
    }
    let row = |session: &SessionInfo| {
        let ((state, remark), at) = (standing(session), local_time(session.started_at_ms, &zone));
        [session.id.clone(), name(session), at, state.to_owned(), preview(&remark, 80)]
    };
    Ok(output::table(["RUN", "WORKFLOW", "STARTED", "STATE", "REMARK"], sessions.iter().map(row))?)
}

fn is_a_run(session: &SessionInfo) -> bool {
    session.source.split(':').next() == Some(BY_HAND)
}

/// The latest first, however many others have run since.
fn unfinished(store: &Store) -> Result<Vec<SessionInfo>> {
    let open = store.all(OPEN)?.into_iter().filter_map(|fact| serde_json::from_value::<Open>(fact).ok());
    let mut sessions: Vec<_> = open.filter_map(|open| store.find(&open.session).ok()).collect();
    sessions.retain(|session| LastTurn::of(store, &session.id).is_ok_and(|turn| turn.ending.is_none()));
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at_ms));
    Ok(sessions)
}

#[derive(Default)]
struct LastTurn {
    is_directed: bool,
    ending: Option<Ending>,
}

impl LastTurn {
    fn of(journal: &dyn Journal, session: &str) -> Result<Self> {
        let mut turn = Self::default();
        journal.replay(session, &mut |record| match record.entry {
            Entry::Input { .. } if turn.ending.is_some() => turn = Self::default(),
            Entry::Directed => turn.is_directed = true,
            Entry::Ended(ending) => turn.ending = Some(ending),
            Entry::Undone { .. } if turn.ending.is_none() => {
                turn.ending =
                    Some(Ending::new(EndReason::Interrupted, "it was undone before it had finished"))
            }
            _ => {}
        })?;
        Ok(turn)
    }
}
