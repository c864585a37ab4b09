//! Tidies the skills that the agent wrote: marks the stale, merges those that overlap, archives the unused.
//!
//! Invariants, all held by code: nothing is deleted; a skill that the agent did not write, that is pinned or
//! that something names is not touched; and no model is asked unless two skills look alike and have not
//! been judged as they now are.

mod archive;
mod backup;
mod in_use;
mod merge;
mod overlap;
mod pass;
mod rollback;
mod settings;
mod state;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use talaria_protocol::text;

use crate::skills::{Record, Skill, Skills, Source};
pub use pass::{Pass, Report};
pub use settings::Settings;
pub use state::State;

pub struct Curator {
    home: PathBuf,
    skills: Arc<Skills>,
    settings: Settings,
    /// The skills that the config names, as for a channel.
    configured: Vec<String>,
}

/// How one of the home's skills stands.
#[derive(Debug, Serialize)]
pub struct Standing {
    pub name: String,
    pub state: &'static str,
    pub uses: u64,
    pub idle_days: Option<i64>,
    /// Why the curator leaves it alone, if it does.
    pub spared: Option<String>,
}

struct Surveyed {
    skill: Skill,
    record: Record,
    spared: Option<String>,
}

impl Curator {
    /// It costs no I/O, and keeps the time by the skills' clock.
    pub fn new(home: PathBuf, skills: Arc<Skills>, settings: Settings, configured: Vec<String>) -> Self {
        Self { home, skills, settings, configured }
    }

    pub fn state(&self) -> Result<State, String> {
        State::read(&self.skills.folder())
    }

    /// `None` while it is off or paused, or has not begun to count.
    pub fn next_run(&self, state: &State) -> Option<Timestamp> {
        let interval = SignedDuration::from_hours(self.settings.interval_hours.get().into());
        state.last_run_at.filter(|_| self.settings.enabled && !state.paused)?.checked_add(interval).ok()
    }

    /// Whether the interval has gone by. The first call in a home with skills only starts it.
    pub fn is_due(&self) -> Result<bool, String> {
        if !self.settings.enabled || !self.skills.folder().join(".usage.json").exists() {
            return Ok(false);
        }
        let (state, now) = (self.state()?, self.now());
        // After a clock that was wrong, the wait would otherwise have no end.
        if state.last_run_at.is_none_or(|at| at > now) {
            return State::update(&self.skills.folder(), |state| state.last_run_at = Some(now))
                .map(|()| false);
        }
        Ok(self.next_run(&state).is_some_and(|next| next <= now))
    }

    pub fn pause(&self, paused: bool) -> Result<(), String> {
        State::update(&self.skills.folder(), |state| (state.paused, state.failures) = (paused, 0))
    }

    pub fn pin(&self, name: &str, pinned: bool) -> Result<String, String> {
        let name = self.skills.catalogue().find(name).ok_or_else(|| no_such_skill(name))?.name.clone();
        self.skills.usage().update(&name, |record, _| record.pinned = pinned)?;
        Ok(format!("{name} is {}pinned.", if pinned { "" } else { "not " }))
    }

    /// Of the skills that were written in this home.
    pub fn standings(&self) -> Result<Vec<Standing>, String> {
        self.standings_of(Source::Home)
    }

    pub fn standings_of(&self, source: Source) -> Result<Vec<Standing>, String> {
        let standing = |Surveyed { skill, record, spared }| Standing {
            name: skill.name,
            state: record.state.name(),
            uses: record.use_count,
            idle_days: self.idle_days(&record),
            spared,
        };
        let own = self.survey()?.into_iter().filter(|surveyed| surveyed.skill.source == source);
        Ok(own.map(standing).collect())
    }

    /// Every skill, as all that protects it stands now.
    fn survey(&self) -> Result<Vec<Surveyed>, String> {
        let (catalogue, records) = (self.skills.catalogue(), self.skills.usage().all()?);
        let needed = in_use::needed(&self.home, &self.skills, &catalogue, &self.configured)
            .map_err(|cause| format!("no skill is touched until it is known which are needed: {cause}"))?;
        let survey = |skill: &Skill| {
            let record = records.get(&skill.name).cloned().unwrap_or_default();
            let spared = match needed.get(&skill.slug) {
                _ if record.pinned => Some("it is pinned".to_owned()),
                _ if !record.by_agent || !self.is_own_folder(skill) => {
                    Some("the agent did not write it".to_owned())
                }
                _ if !self.skills.agent_wrote(skill) => Some("it was edited by hand".to_owned()),
                Some(user) => Some(format!("{user} names it")),
                None if !skill.frontmatter.list("required_by").is_empty() => {
                    Some("a tool requires it".to_owned())
                }
                None => None,
            };
            Surveyed { skill: skill.clone(), record, spared }
        };
        Ok(catalogue.skills().map(survey).collect())
    }

    /// Whether it is in the home's skills, with no link on the way.
    fn is_own_folder(&self, skill: &Skill) -> bool {
        let (root, folder) = (self.skills.folder(), skill.folder.as_deref());
        let is_inside = folder.is_some_and(|folder| {
            folder.starts_with(&root)
                && !folder.ancestors().take_while(|above| *above != root).any(|above| above.is_symlink())
        });
        skill.source == Source::Home && is_inside
    }

    fn idle_days(&self, record: &Record) -> Option<i64> {
        Some(self.now().duration_since(record.last_activity()?).as_hours() / 24)
    }

    fn now(&self) -> Timestamp {
        self.skills.usage().now()
    }
}

fn no_such_skill(name: &str) -> String {
    format!("there is no skill `{}`; `talaria skills list` shows those there are", text::preview(name, 80))
}
