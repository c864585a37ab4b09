//! Finds the session that `-c` or `-r` means.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use talaria_protocol::{Entry, Journal, Origin, Record, SessionInfo, Trust};

use super::output;

/// How many of the latest sessions `-c` searches for an unfinished one.
const SEARCHED: u32 = 20;

/// How a session's last turn stands.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Finished,
    /// Another process is working on it.
    Running,
    /// Its process died.
    Unfinished,
}

impl State {
    pub fn of(journal: &dyn Journal, session: &str) -> Result<Self> {
        let mut open = false;
        journal.replay(session, &mut |record| {
            open = match record.entry {
                Entry::Input { .. } => true,
                Entry::Ended(_) | Entry::Rewound { .. } => false,
                _ => open,
            }
        })?;
        Ok(match open {
            false => State::Finished,
            true if !journal.is_held(session) => State::Unfinished,
            true => State::Running,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            State::Finished => "finished",
            State::Running => "running",
            State::Unfinished => "unfinished",
        }
    }
}

/// A session of another folder moves to this one, or says where it works.
pub fn placed(
    journal: &dyn Journal,
    session: SessionInfo,
    workspace: &Path,
    moves: bool,
) -> Result<SessionInfo> {
    if session.workspace == workspace {
        return Ok(session);
    }
    if moves {
        move_to(journal, &session, workspace)?;
        return Ok(journal.find(&session.id)?);
    }
    output::warning(&format!(
        "session {} works in {}, not in this folder",
        session.id,
        session.workspace.display()
    ));
    Ok(session)
}

/// The named session, or with no name the one to go on with.
pub fn look_up(journal: &dyn Journal, name: &str, workspace: &Path) -> Result<SessionInfo> {
    if name.is_empty() { to_continue(journal, workspace) } else { Ok(journal.find(name)?) }
}

/// Gives the session another workspace, for good.
fn move_to(journal: &dyn Journal, session: &SessionInfo, workspace: &Path) -> Result<()> {
    let (id, _claim) = (&session.id, journal.claim(&session.id)?);
    ensure!(
        State::of(journal, id)? == State::Finished,
        "session {id} has an unfinished turn in {}; finish that first, with `talaria -r {id}`",
        session.workspace.display()
    );
    let mut last = 0;
    journal.replay(id, &mut |record| last = record.seq)?;
    let record = Record {
        seq: last + 1,
        at_ms: jiff::Timestamp::now().as_millisecond(),
        origin: Origin { trust: Trust::Owner, door: "cli".to_owned(), source: None },
        entry: Entry::Moved { workspace: workspace.to_owned() },
    };
    journal.append(session, &[record])?;
    output::note(&format!("session {id} now works in {}", workspace.display()));
    Ok(())
}

/// Among this folder's sessions, or all if it has none: the latest unfinished one, or else the latest.
fn to_continue(journal: &dyn Journal, workspace: &Path) -> Result<SessionInfo> {
    // A key's prompt and unfinished turn must not come by the rights of this door unasked.
    let counts = |session: &SessionInfo| {
        talaria_core::is_attended(session) && session.source.split(':').next() != Some(talaria_server::DOOR)
    };
    for workspace in [Some(workspace.to_owned()), None] {
        let sessions = talaria_core::latest_where(journal, workspace, SEARCHED, counts)?;
        let Some(latest) = sessions.first() else { continue };
        // A damaged session is reported when it is opened, and must not block the others.
        let is_unfinished =
            |info: &&SessionInfo| State::of(journal, &info.id).is_ok_and(|state| state == State::Unfinished);
        let chosen = sessions.iter().find(is_unfinished).unwrap_or(latest);
        if chosen.id != latest.id {
            output::note(&format!(
                "continuing session {}, which is unfinished; the latest is `-r {}`",
                chosen.id, latest.id
            ));
        }
        return Ok(chosen.clone());
    }
    bail!("there is no session to continue yet; run without -c")
}
