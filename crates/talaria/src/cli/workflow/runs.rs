//! Starts, lists and resumes runs. Each is a session with one turn.

use std::num::NonZeroU64;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_core::{BY_HAND, Door, Pending, Toolsets};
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
    let (door, call) = begin(name, call, Door { model, ..door });
    attend(loaded, door, Some(call), manner).await
}

/// The door of a new run, and what to send through it.
pub fn begin(name: &str, call: Call, door: Door) -> (Door, Op) {
    let inputs = call.arguments["inputs"].as_object().into_iter().flatten();
    let text = format!(
        "workflow {name}{}",
        inputs.map(|(name, value)| format!(" {name}={value}")).collect::<String>()
    );
    (Door { source: format!("{BY_HAND}:{name}"), ..door }, Op::Call { key: String::new(), text, call })
}

pub async fn resume(loaded: &Loaded, run: Option<&str>, manner: Manner) -> Result<ExitCode> {
    let store = wiring::store(&loaded.home)?;
    let session = match run {
        Some(name) => store.find(name)?,
        None => (unfinished(&store)?.into_iter().find(|session| !store.is_held(&session.id)))
            .context("no run is cut short; `talaria workflow runs` lists them")?,
    };
    let door = manner.terms.door(session.workspace.clone())?;
    attend(loaded, reopen(&store, session, door)?, None, manner).await
}

/// The door to a run that is not over, with the terms that it began with.
pub fn reopen(store: &Store, session: SessionInfo, mut door: Door) -> Result<Door> {
    let (id, turn) = (session.id.clone(), LastTurn::of(store, &session.id)?);
    match session.source.split(':').next() {
        Some("cron") => bail!("{id} is a job's run, which the gateway or `talaria cron tick` goes on with"),
        _ if !is_a_run(&session) => bail!("{id} is a conversation; go on with `talaria chat -r {id}`"),
        _ if turn.ending.is_some() => {
            bail!("the run {id} is over; `talaria sessions show {id}` has what came of it")
        }
        _ => {}
    }
    let kept = store.get(&format!("{OPEN}{id}"))?.and_then(|fact| serde_json::from_value::<Open>(fact).ok());
    let Open { grants, yolo, .. } = kept.unwrap_or_default();
    door.grants.retain(|grant| !grants.contains(grant));
    door.grants.extend(grants);
    Ok(Door { yolo: door.yolo || yolo, resume: Some(session), ..door })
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

/// As [`go_on_after_answer`], for a front door with no terminal. `None` for a job's run, which is the gateway's.
pub fn door_after_answer(
    loaded: &Loaded,
    toolsets: &Toolsets,
    store: &Store,
    (door, session): (Door, SessionInfo),
) -> Result<Option<Door>> {
    match LastTurn::of(store, &session.id)?.is_directed {
        true if is_a_run(&session) => Ok(Some(parked(loaded, toolsets, reopen(store, session, door)?))),
        true if session.source.starts_with("cron:") => Ok(None),
        _ => Ok(Some(Door { can_ask: talaria_core::is_attended(&session), ..door })),
    }
}

async fn attend(loaded: &Loaded, door: Door, call: Option<Op>, manner: Manner) -> Result<ExitCode> {
    let kit = wiring::kit(loaded)?;
    let (store, toolsets) = (kit.models.store()?, Some(super::chosen(&kit.toolsets)));
    let is_at_hand = ask::is_possible();
    let patience = manner.park.or(loaded.config.approvals.timeout.filter(|_| !is_at_hand));
    let park = patience.map(|seconds| Duration::from_secs(seconds.get())).or((!is_at_hand).then_some(PARK));
    let (can_ask, note) = (is_at_hand || manner.park.is_some(), noter(store, &door));
    let door = Door { can_ask, park, toolsets, direct: true, carry_on: true, ..door };
    let following =
        Following { is_at_hand, stays: can_ask, quiet: manner.quiet, json: manner.json, note: &note };
    follow(wiring::agent(loaded, kit)?.connect(door)?, call, following).await
}

/// `door` for a run whose questions wait for `talaria approvals` or the dashboard's inbox.
pub fn parked(loaded: &Loaded, toolsets: &Toolsets, door: Door) -> Door {
    let park = loaded.config.approvals.timeout.map_or(PARK, |seconds| Duration::from_secs(seconds.get()));
    let toolsets = Some(super::chosen(toolsets));
    Door { can_ask: true, park: Some(park), toolsets, direct: true, carry_on: true, ..door }
}

/// What keeps the door's terms for as long as a session's run is open.
pub fn noter(store: Arc<Store>, door: &Door) -> impl Fn(&str, bool) -> Result<()> + use<> {
    let (grants, yolo) = (door.grants.clone(), door.yolo);
    move |session, is_open| {
        let key = format!("{OPEN}{session}");
        let open = is_open.then(|| json!(Open { session: session.to_owned(), grants: grants.clone(), yolo }));
        Ok(store.swap(&key, store.get(&key)?.as_ref(), open.as_ref(), None).map(drop)?)
    }
}

#[derive(Serialize)]
pub struct Standing {
    pub id: String,
    pub workflow: String,
    pub started_at_ms: i64,
    pub updated_at_ms: i64,
    /// `ok`, `failed`, `waiting`, `running`, `cut short` or `unreadable`.
    pub state: &'static str,
    pub remark: String,
}

/// The runs that are not over and the latest others, of one workflow or of all.
pub fn standings(store: &Store, workflow: Option<&str>, limit: u32) -> Result<Vec<Standing>> {
    let source = workflow.map_or(BY_HAND.to_owned(), |name| format!("{BY_HAND}:{name}"));
    let mut sessions = unfinished(store)?;
    sessions.retain(|session| workflow.is_none() || session.source == source);
    let mut latest =
        store.list(&SessionFilter { source: Some(source), workspace: None, limit: Some(limit) })?;
    latest.retain(|session| sessions.iter().all(|open| open.id != session.id));
    sessions.extend(latest);
    let waiting = Pending::all(store, jiff::Timestamp::now().as_millisecond())?;
    let standing = |SessionInfo { id, source, started_at_ms, updated_at_ms, .. }| {
        let question = waiting.iter().find(|pending| pending.session == id);
        let (state, remark) = match (LastTurn::of(store, &id).map(|turn| turn.ending), question) {
            (Err(error), _) => ("unreadable", error.to_string()),
            (Ok(Some(Ending { reason: EndReason::Answered, .. })), _) => ("ok", String::new()),
            (Ok(Some(ending)), _) => ("failed", ending.message),
            (Ok(None), Some(question)) => ("waiting", format!("talaria approvals show {}", question.id)),
            (Ok(None), None) if store.is_held(&id) => ("running", String::new()),
            (Ok(None), None) => ("cut short", format!("talaria workflow resume {id}")),
        };
        let workflow = source.split_once(':').unwrap_or_default().1.to_owned();
        Standing { id, workflow, started_at_ms, updated_at_ms, state, remark }
    };
    Ok(sessions.into_iter().map(standing).collect())
}

pub fn list(loaded: &Loaded, limit: u32, json: bool) -> Result<()> {
    let (runs, zone) = (standings(&wiring::store(&loaded.home)?, None, limit)?, loaded.config.time_zone()?);
    if json {
        let object = |Standing { id, workflow, started_at_ms, state, remark, .. }| {
            let at = started_at_ms as f64 / 1000.0;
            json!({ "id": id, "workflow": workflow, "started_at": at, "state": state, "remark": remark })
        };
        return output::json(&runs.into_iter().map(object).collect::<Vec<_>>());
    } else if runs.is_empty() {
        return Ok(output::print("No runs yet. A job's are in `talaria cron runs`.")?);
    }
    let row = |Standing { id, workflow, started_at_ms, state, remark, .. }| {
        [id, workflow, local_time(started_at_ms, &zone), state.to_owned(), preview(&remark, 80)]
    };
    Ok(output::table(["RUN", "WORKFLOW", "STARTED", "STATE", "REMARK"], runs.into_iter().map(row))?)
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
