//! Workflows: where they are found, and how a session reaches them.

use std::sync::Arc;

use jiff::tz::TimeZone;
use talaria_knowledge::skills::{Skill, Skills, Source};
use talaria_workflows::{Bundled, Library, Shelf, TOOL, Workflows};

use crate::config::Loaded;
use crate::wiring::Kit;

/// It shares the session's `skills`, so that they are not read twice.
pub fn add(kit: &mut Kit, loaded: &Loaded, skills: Arc<Skills>) {
    let name = loaded.config.timezone.clone();
    let zone =
        move || name.as_ref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system);
    let workflows = Workflows::new(library(loaded, skills), zone);
    kit.toolsets.tools.push(workflows.tool());
    kit.toolsets.sources.push(workflows.source());
    kit.knowledge.push(workflows.knowledge());
}

pub fn open(loaded: &Loaded) -> Library {
    library(loaded, Arc::new(super::skills::open(loaded)))
}

/// Whether a request starts with `/workflow`, or with `/name` of one.
pub fn is_invoked_by(loaded: &Loaded, request: &str) -> bool {
    super::slash_name(request)
        .is_some_and(|name| name.eq_ignore_ascii_case(TOOL) || open(loaded).find(name).is_ok())
}

/// The workflows that other features bring.
fn bundled(loaded: &Loaded) -> Vec<Bundled> {
    let routines = talaria_vault::routines::WORKFLOWS.iter().filter(|_| loaded.config.vault.is_connected());
    routines.map(|(name, text)| Bundled { name, text }).collect()
}

fn library(loaded: &Loaded, skills: Arc<Skills>) -> Library {
    let shelves = move |afresh| {
        let catalogue = if afresh { skills.catalogue() } else { skills.last_seen() };
        let shelf = |skill: &Skill| {
            let (folder, skills, name) = (skill.folder.clone()?, Arc::clone(&skills), skill.name.clone());
            let by_owner = move || {
                let is_owners = |skill: &Skill| {
                    matches!(skill.source, Source::Home | Source::External) && !skills.agent_wrote(skill)
                };
                skills.last_seen().find(&name).is_some_and(is_owners)
            };
            Some(Shelf { folder, by_owner: Box::new(by_owner) })
        };
        skills.usable(&catalogue, "").into_iter().filter_map(shelf).collect()
    };
    Library::new(&loaded.home.path, Some(Box::new(shelves)), bundled(loaded))
}
