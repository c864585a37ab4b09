//! The curator of a home: when it may run, on which model, and how the owner hears that it has stopped.

use anyhow::{Error, Result};
use serde_json::json;
use talaria_knowledge::curator::{Curator, Pass, Report};
use talaria_protocol::{Facts, Right, Task};

use crate::cli::single;
use crate::config::Loaded;
use crate::rules::settings;
use crate::wiring;

const PAUSED: &str = "curator:paused";

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Any,
    /// A terminal chat has just ended. With no daemon there is no other chance, so that chat does not count.
    AfterChat,
}

pub fn open(loaded: &Loaded) -> Curator {
    let config = &loaded.config;
    let mut configured = Vec::new();
    named_skills(&loaded.written, &mut configured);
    // A merge must not move scripts into or out of a grant's reach.
    let grants = config.secrets.values().flatten().chain(&config.approvals.allow);
    configured.extend(grants.filter_map(|rule| match settings::parse(rule) {
        Ok(Right::Command(line)) => Some(line.split_once("skills run ")?.1.split(' ').next()?.to_owned()),
        _ => None,
    }));
    Curator::new(
        loaded.home.path.clone(),
        super::skills::open(loaded).into(),
        config.curator.clone(),
        configured,
    )
}

/// Every list under a key `skills`, as a channel has.
fn named_skills(settings: &serde_json::Value, found: &mut Vec<String>) {
    for (key, value) in settings.as_object().into_iter().flatten() {
        if key == "skills" || key == "skill" {
            found.extend(talaria_knowledge::skills::frontmatter::words(value));
        }
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .for_each(|inner| named_skills(inner, found));
    }
}

/// Whether a pass is due and the agent idle. It asks no model.
pub fn is_due(loaded: &Loaded, moment: Moment) -> Result<bool> {
    if !open(loaded).is_due().map_err(Error::msg)? {
        return Ok(false);
    }
    let attended = talaria_core::latest_attended(&wiring::store(&loaded.home)?, None, 2)?;
    let last =
        attended.get(usize::from(moment == Moment::AfterChat)).map_or(0, |session| session.updated_at_ms);
    let idle_hours = (jiff::Timestamp::now().as_millisecond() - last) as f64 / 3_600_000.0;
    Ok(idle_hours >= loaded.config.curator.min_idle_hours)
}

/// Makes a pass if one is due, and says what came of it.
pub async fn run_if_due(loaded: &Loaded, moment: Moment) -> Result<Option<String>> {
    if !is_due(loaded, moment)? {
        return Ok(None);
    }
    let pass = Pass { only_if_due: true, dry_run: false, consolidate: loaded.config.curator.consolidate };
    Ok(Some(format!("curator: {}", run(loaded, pass).await?.summary())))
}

pub async fn run(loaded: &Loaded, pass: Pass) -> Result<Report> {
    let model = async {
        single::for_task(loaded, Task::Curator, &[Task::Curator, Task::Review])
            .await
            .map_err(|error| format!("{error:#}"))
    };
    let report = open(loaded).run(pass, model).await.map_err(Error::msg)?;
    if let Some(alert) = &report.alert {
        let store = wiring::store(&loaded.home)?;
        store.swap(PAUSED, store.get(PAUSED)?.as_ref(), Some(&json!(jiff::Timestamp::now())), Some(alert))?;
    }
    Ok(report)
}
