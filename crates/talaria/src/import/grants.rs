//! Works out what a job needs to do here what it did under Hermes, where nothing confined it.
//!
//! The evidence is its prompt and the calls of its latest runs. Nothing is granted without the owner's yes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use serde_json::{Value, json};
use talaria_automation::Job;
use talaria_protocol::Right;
use talaria_protocol::files::expand_tilde;

use super::Import;
use super::sessions::Past;
use crate::config::edit;
use crate::{daemon, dotenv, rules};

pub const WAITING: &str = "it waits for your review; run `talaria import hermes` again";
const RUNS: u32 = 10;
const MAX_GRANTS: usize = 50;
const COMMANDS: [&str; 2] = ["terminal", "execute_code"];

pub struct Proposal {
    id: String,
    pub name: String,
    /// It would run with the owner's rights.
    pub script: Option<String>,
    pub grants: Vec<String>,
}

impl Proposal {
    pub(super) fn of(import: &mut Import, job: &Job, past: Option<&Past>) -> Self {
        let mut rights: BTreeSet<String> = job.grants.iter().map(ToString::to_string).collect();
        if job.has_agent() {
            rights.extend(
                job.workdir.iter().map(|folder| Right::Write(expand_tilde(folder).join("")).to_string()),
            );
            let mut hosts = BTreeMap::<String, usize>::new();
            let runs = past.map(|past| past.runs_of(&job.id, RUNS)).transpose().unwrap_or_else(|error| {
                import.report.failed.push(format!("the runs of the job `{}`: {error:#}", job.name));
                None
            });
            let runs = runs.unwrap_or_default();
            for calls in &runs {
                let mut reached = BTreeSet::new();
                for (tool, arguments) in calls {
                    reached.extend(import.needs_of(job, tool, arguments, &mut rights));
                }
                reached.into_iter().for_each(|host| *hosts.entry(host).or_default() += 1);
            }
            // A page that one run happened upon is not part of the job.
            let usual = hosts.into_iter().filter(|(_, count)| count * 2 >= runs.len()).map(|(host, _)| host);
            rights.extend(usual.chain(hosts_in(&job.prompt)).map(|host| Right::Host(host).to_string()));
            rights.extend(import.secrets_in(&job.prompt));
        }
        let grants =
            rights.into_iter().filter(|rule| rule.parse::<Right>().is_ok()).take(MAX_GRANTS).collect();
        Self { id: job.id.clone(), name: job.name.clone(), script: job.script.clone(), grants }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.script.is_none() && self.grants.is_empty()
    }
}

impl Import {
    /// Gives each job what was proposed, and resumes those that only waited for that.
    pub fn grant(&mut self) {
        for proposal in std::mem::take(&mut self.proposals) {
            self.attempt(&format!("the job `{}`", proposal.name), |import| import.grant_one(&proposal));
        }
    }

    fn grant_one(&mut self, proposal: &Proposal) -> Result<()> {
        for secret in proposal.grants.iter().filter_map(|rule| rule.strip_prefix("secret:")) {
            // Only a listed secret can be granted. With an empty list, every other use of it asks.
            if !self.loaded.config.secrets.contains_key(secret) {
                let (path, key) = (self.home.config(), format!("secrets.{secret}"));
                self.rewrite("config.yaml", |_, old| edit::set(&path, old, &key, Some(&json!([]))))?;
            }
        }
        let entries = self.entries(&self.home.path)?.read().map_err(Error::msg)?;
        let Some(old) = entries.iter().find(|entry| entry["id"] == proposal.id) else { return Ok(()) };
        let mut new = old.clone();
        new["grants"] = json!(proposal.grants);
        if proposal.script.is_some() {
            new["sandbox"] = false.into();
        }
        if old["paused_reason"] == WAITING {
            (new["enabled"], new["state"], new["paused_reason"]) =
                (true.into(), "scheduled".into(), Value::Null);
        }
        self.store_job(Some(old), &new)
    }

    /// Adds the paths and secrets that a call needs to `rights`, and returns its hosts.
    fn needs_of(
        &self,
        job: &Job,
        tool: &str,
        arguments: &Value,
        rights: &mut BTreeSet<String>,
    ) -> Vec<String> {
        let text = |name: &str| arguments[name].as_str().unwrap_or_default();
        match tool {
            "write_file" | "patch" => {
                rights.extend(
                    self.folder_to_write(job, text("path")).map(|path| Right::Write(path).to_string()),
                );
                Vec::new()
            }
            _ if COMMANDS.contains(&tool) => {
                let code = [text("command"), text("code")].join("\n");
                rights.extend(self.secrets_in(&code));
                hosts_in(&code)
            }
            "web_extract" | "browser_navigate" => hosts_in(&arguments.to_string()),
            _ => Vec::new(),
        }
    }

    /// Never a whole home, a hidden place, or one that the job has anyway.
    fn folder_to_write(&self, job: &Job, written: &str) -> Option<PathBuf> {
        let file = Some(expand_tilde(written)).filter(|file| file.is_absolute())?;
        let file = rules::resolve(&self.from, &file).ok()?;
        let user = std::env::home_dir().and_then(|user| rules::resolve(&user, &user).ok())?;
        let workspace = job.workdir.clone().unwrap_or_else(|| daemon::workspace(&self.loaded));
        let is_hidden = |inner: &Path| inner.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_barred = match file.strip_prefix(&user) {
            Ok(inner) => is_hidden(inner),
            Err(_) => {
                !["/data", "/home", "/media", "/mnt", "/opt", "/srv", "/Volumes"]
                    .iter()
                    .any(|top| file.starts_with(top))
                    || is_hidden(&file)
            }
        };
        if is_barred || [&workspace, &self.from, &self.home.path].iter().any(|place| file.starts_with(place))
        {
            return None;
        }
        let folder =
            file.parent().filter(|folder| !user.starts_with(folder) && folder.components().count() > 2);
        Some(folder.map_or_else(|| file.clone(), |folder| folder.join("")))
    }

    /// The variables of `.env` that `text` names.
    fn secrets_in(&self, text: &str) -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let is_secret = |name: &&str| {
            dotenv::is_variable(name)
                && self.loaded.env.is_own(name)
                && crate::config::secrets::names_a_secret(name)
        };
        words.filter(is_secret).map(|name| Right::Secret(name.to_owned()).to_string()).collect()
    }
}

fn hosts_in(text: &str) -> Vec<String> {
    let host = |(at, scheme): (usize, &str)| {
        let rest = &text[at + scheme.len()..];
        let authority = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-._:@%".contains(c)).next()?;
        let url = url::Url::parse(&format!("{scheme}{}", authority.trim_end_matches(['.', ':']))).ok()?;
        let host = url.host_str()?;
        Some(url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")))
    };
    text.match_indices("http://").chain(text.match_indices("https://")).filter_map(host).collect()
}
