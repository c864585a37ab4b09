//! A learnt workflow that has passed its replay, and waits for the owner's word.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_automation::{Edit, Job, Jobs};
use talaria_protocol::Facts;
use talaria_workflows::Library;

use crate::config::Loaded;
use crate::features::{jobs, messaging};
use crate::home::Home;
use crate::models::ConfiguredModels;

const PREFIX: &str = "workflow-proposal:";

#[derive(Serialize, Deserialize)]
pub struct Proposal {
    pub name: String,
    pub text: String,
    pub at_ms: i64,
    /// The id and name of the job whose runs it was learnt from.
    pub job: Option<(String, String)>,
    pub runs: usize,
    /// Of those runs, how many the model never saw.
    pub withheld: usize,
    pub calls: usize,
    /// What the agent took for a run.
    pub tokens: u64,
    pub writes_prose: bool,
    /// The agent's answer and the workflow's, where their words differ.
    pub reworded: Option<(String, String)>,
    /// The source of outside text that the model has read.
    pub outside: Option<String>,
}

impl Proposal {
    pub fn all(facts: &dyn Facts) -> Result<Vec<Self>> {
        Ok(facts.all(PREFIX)?.into_iter().filter_map(|fact| serde_json::from_value(fact).ok()).collect())
    }

    /// Leaves it for the owner, in place of an earlier one of its name.
    pub fn keep(&self, facts: &dyn Facts) -> Result<()> {
        let key = self.key();
        Ok(facts.swap(&key, facts.get(&key)?.as_ref(), Some(&json!(self)), None).map(drop)?)
    }

    pub fn discard(&self, facts: &dyn Facts) -> Result<()> {
        let key = self.key();
        Ok(facts.swap(&key, facts.get(&key)?.as_ref(), None, None).map(drop)?)
    }

    pub fn path(&self, library: &Library) -> PathBuf {
        library.folder().join(format!("{}.yaml", self.name))
    }

    pub fn save(&self, home: &Home, library: &Library) -> Result<()> {
        let path = self.path(library);
        std::fs::create_dir_all(library.folder())?;
        home.update(&path, |old| {
            ensure!(
                old.is_empty() || old == self.text,
                "{} exists already, and was left as it is; move it away, or learn again with another --name",
                path.display()
            );
            Ok(self.text.clone())
        })
    }

    /// Has its job run it from now on.
    pub fn switch_job(&self, loaded: &Loaded) -> Result<()> {
        let Some((id, _)) = &self.job else { return Ok(()) };
        let (jobs, edit) =
            (open_jobs(loaded)?, Edit { workflow: Some(self.name.clone()), ..Edit::default() });
        let old = jobs.find(id).map_err(Error::msg)?;
        jobs.edited(&old, &edit, "/".as_ref()).and_then(|new| jobs.replace(&old, &new)).map_err(Error::msg)
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }
}

/// The jobs that were noticed to do the same each time, and whose offer of a workflow still stands.
pub fn offers(loaded: &Loaded, facts: &dyn Facts) -> Result<Vec<Job>> {
    let (mut offered, proposals, jobs) = (Vec::new(), Proposal::all(facts)?, open_jobs(loaded)?);
    for job in jobs.list().map_err(Error::msg)?.jobs {
        let is_proposed = proposals.iter().any(|it| it.job.as_ref().is_some_and(|(id, _)| *id == job.id));
        if job.workflow.is_none()
            && !is_proposed
            && jobs.was_offered_a_workflow(&job).map_err(Error::msg)?
            && facts.get(&closed(&job.id))?.is_none()
        {
            offered.push(job);
        }
    }
    Ok(offered)
}

pub fn close_offer(facts: &dyn Facts, job: &str) -> Result<()> {
    Ok(facts.swap(&closed(job), None, Some(&true.into()), None).map(drop)?)
}

fn closed(job: &str) -> String {
    format!("workflow-offer-closed:{job}")
}

pub(super) fn open_jobs(loaded: &Loaded) -> Result<Jobs> {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    jobs::open(loaded, messaging::post(loaded, &models), models.store()?, Arc::new(Timestamp::now))
}
