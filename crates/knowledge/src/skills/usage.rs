//! `skills/.usage.json`, as Hermes keeps it: who made each skill, and when it was last of use.
//!
//! Writers take turns under a lock and replace only the fields that they changed, so neither another
//! process's count nor a field that is unknown here is lost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::files;
use crate::history::Clock;

/// How many of the agent's versions of a skill are known for its own, should an undo bring one back.
const MAX_DIGESTS: usize = 20;

#[derive(Clone)]
pub struct Usage {
    folder: PathBuf,
    clock: Clock,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    /// Whether the agent made it. `Skills::agent_wrote` also sees whether it was edited since.
    pub by_agent: bool,
    pub created_at: Option<Timestamp>,
    pub use_count: u64,
    pub view_count: u64,
    pub patch_count: u64,
    pub last_used_at: Option<Timestamp>,
    pub last_viewed_at: Option<Timestamp>,
    pub last_patched_at: Option<Timestamp>,
    pub state: State,
    pub pinned: bool,
    pub archived_at: Option<Timestamp>,
    /// Of the folder after each of the agent's changes, oldest first.
    pub digests: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Active,
    Stale,
    Archived,
}

impl Usage {
    /// `folder` is that of the home's skills.
    pub fn new(folder: PathBuf, clock: Clock) -> Self {
        Self { folder, clock }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn all(&self) -> Result<BTreeMap<String, Record>, String> {
        Ok(self.read()?.iter().map(|(name, fields)| (name.clone(), Record::read(fields))).collect())
    }

    /// Blank if there is none.
    pub fn of(&self, name: &str) -> Result<Record, String> {
        Ok(self.read()?.get(name).map(Record::read).unwrap_or_default())
    }

    /// Changes one record, which is made if there is none. `change` is also given the time.
    pub fn update(&self, name: &str, change: impl FnOnce(&mut Record, Timestamp)) -> Result<(), String> {
        let _lock = files::lock(&self.folder.join(".usage.json.lock"))?;
        let (mut all, now) = (self.read()?, self.now());
        let fields = all.entry(name).or_insert(Value::Null);
        if !fields.is_object() {
            *fields = Record { created_at: Some(now), ..Record::default() }.written();
        }
        let mut record = Record::read(fields);
        let before = record.written();
        change(&mut record, now);
        let after = record.written();
        for (key, value) in after.as_object().into_iter().flatten().filter(|(key, new)| before[key] != **new)
        {
            fields[key] = value.clone();
        }
        if !record.by_agent && fields["agent_created"] == true {
            fields["agent_created"] = false.into();
        }
        files::replace(&self.path(), format!("{:#}\n", Value::Object(all)).as_bytes())
    }

    /// Notes that the skill was loaded for work, which also revives it.
    pub fn used(&self, name: &str) -> Result<(), String> {
        self.update(name, |record, now| {
            record.use_count = record.use_count.saturating_add(1);
            record.view_count = record.view_count.saturating_add(1);
            (record.last_used_at, record.last_viewed_at) = (Some(now), Some(now));
            (record.state, record.archived_at) = (State::Active, None);
        })
    }

    fn path(&self) -> PathBuf {
        self.folder.join(".usage.json")
    }

    fn read(&self) -> Result<Map<String, Value>, String> {
        files::read_json(&self.path())
    }
}

impl Record {
    /// When it was last made, used, viewed or changed.
    pub fn last_activity(&self) -> Option<Timestamp> {
        self.created_at.max(self.last_used_at).max(self.last_viewed_at).max(self.last_patched_at)
    }

    pub(super) fn claim(&mut self, digest: String) {
        self.by_agent = true;
        self.digests.retain(|known| *known != digest);
        self.digests.push(digest);
        self.digests.drain(..self.digests.len().saturating_sub(MAX_DIGESTS));
    }

    fn read(fields: &Value) -> Self {
        let count = |key: &str| fields[key].as_u64().unwrap_or_default();
        let time = |key: &str| {
            let text = fields[key].as_str()?;
            text.parse().or_else(|_| format!("{text}Z").parse()).ok()
        };
        let digests = fields["agent_digests"].as_array().into_iter().flatten();
        Self {
            by_agent: fields["created_by"] == "agent" || fields["agent_created"] == true,
            created_at: time("created_at"),
            use_count: count("use_count"),
            view_count: count("view_count"),
            patch_count: count("patch_count"),
            last_used_at: time("last_used_at"),
            last_viewed_at: time("last_viewed_at"),
            last_patched_at: time("last_patched_at"),
            state: [State::Stale, State::Archived]
                .into_iter()
                .find(|state| fields["state"] == state.name())
                .unwrap_or_default(),
            pinned: fields["pinned"] == true,
            archived_at: time("archived_at"),
            digests: digests.filter_map(Value::as_str).map(str::to_owned).collect(),
        }
    }

    fn written(&self) -> Value {
        json!({
            "created_by": self.by_agent.then_some("agent"),
            "created_at": self.created_at,
            "use_count": self.use_count,
            "view_count": self.view_count,
            "patch_count": self.patch_count,
            "last_used_at": self.last_used_at,
            "last_viewed_at": self.last_viewed_at,
            "last_patched_at": self.last_patched_at,
            "state": self.state.name(),
            "pinned": self.pinned,
            "archived_at": self.archived_at,
            "agent_digests": self.digests,
        })
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Active => "active",
            State::Stale => "stale",
            State::Archived => "archived",
        }
    }
}
