//! Who is calling, what they may reach, and the door by which they do.
//!
//! A full key is the owner. A narrowed key, with a lower level or toolsets of its own, has no way to more:
//! it is asked nothing, makes no job, and gives no command that reaches beyond its session.

use std::sync::Arc;

use talaria_protocol::{CancellationToken, Door, Op, SessionInfo};

use crate::keys::Key;
use crate::{Api, ApiError, DOOR, Result, Served, digest};

/// A job would run later with other rights, and the search reads every session.
const WITHHELD: [&str; 2] = ["cronjob", "session_search"];
const HARMLESS_COMMANDS: [&str; 10] =
    ["new", "reset", "retry", "title", "tools", "compress", "compact", "status", "stop", "help"];

#[derive(Clone)]
pub struct Caller {
    pub key: Arc<Key>,
    /// Fires when the key is removed or its rights change. Whatever it has open must then end.
    pub changed: CancellationToken,
}

impl Caller {
    /// The source of the sessions that it begins, which is what makes them its own.
    pub fn source(&self) -> String {
        format!("{DOOR}:{}", self.key.id)
    }

    /// A key has its own sessions, and a full key also those of the other front doors.
    pub fn may_reach(&self, session: &SessionInfo) -> bool {
        match session.source.strip_prefix(DOOR).and_then(|rest| rest.strip_prefix(':')) {
            Some(id) => id == self.key.id,
            None => self.key.is_full(),
        }
    }

    /// The id of the session that the client calls `name`. Two keys may use one name.
    pub fn id_for(&self, name: &str) -> String {
        format!("api_{}", &digest([&self.key.id, name])[..24])
    }

    /// The stored session with this id, or that the client gave this name.
    pub fn session(&self, api: &Api, name: &str) -> Result<SessionInfo> {
        let stored = |id: &str| api.ground.journal.stored(id).filter(|it| self.may_reach(it));
        stored(name).or_else(|| stored(&self.id_for(name))).ok_or_else(|| ApiError::missing("session", name))
    }

    /// To `resume`, or to a new session. Nobody is asked unless the route sets `can_ask`, for a full key.
    pub fn door(&self, served: &Served, resume: Option<SessionInfo>) -> Result<Door> {
        let mut door = Door::new(DOOR, (served.workspace)().map_err(ApiError::internal)?);
        door.source = self.source();
        // Another front door's session keeps the level that it was given.
        door.permissions =
            Some(self.key.permissions).filter(|_| resume.iter().all(|it| it.source == door.source));
        door.toolsets = Some(self.key.toolsets.as_ref().unwrap_or(&served.toolsets).clone());
        if !self.key.is_full() {
            door.withheld = WITHHELD.map(str::to_owned).into();
        }
        Ok(Door { resume, ..door })
    }

    /// For a route that passes on `Op`s as they come.
    pub fn may_send(&self, op: &Op) -> Result<()> {
        let is_harmless = match op {
            Op::Input { .. } | Op::Note { .. } | Op::Close | Op::Interrupt => true,
            Op::Call { .. } | Op::Answer { .. } => false,
            Op::Command { line } => {
                let name = line.trim().trim_start_matches('/').split(char::is_whitespace).next();
                name.is_some_and(|name| HARMLESS_COMMANDS.contains(&&*name.to_lowercase()))
            }
        };
        if is_harmless { Ok(()) } else { self.must_be_full() }
    }

    pub fn must_be_full(&self) -> Result<()> {
        let name = &self.key.name;
        self.key.is_full().then_some(()).ok_or_else(|| {
            ApiError::forbidden(format!(
                "the key `{name}` is narrowed, and this needs one with all rights; `talaria keys` lists them"
            ))
        })
    }
}
