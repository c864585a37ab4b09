//! `cron/jobs.json`, a field at a time. A job that needs rights arrives paused, and waits for the review.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Error, Result};
use serde_json::{Map, Value, json};
use talaria_automation::schedule::Rule;
use talaria_automation::{Entries, Job};
use talaria_protocol::files::expand_tilde;

use super::Import;
use super::grants::{Proposal, WAITING};
use super::ledger::Verdict;
use super::leftovers::is_platform;
use super::sessions::Past;

const FILE: &str = "cron/jobs.json";
/// What Hermes was doing at the moment.
const PASSING: [&str; 2] = ["fire_claim", "run_claim"];
/// Hermes has none of these, and only the review gives rights.
const RIGHTS: [&str; 4] = ["grants", "sandbox", "permissions", "script_text"];
/// Marks in the ledger that the owner has been told why a job cannot run as it is.
const DOUBTED: &str = "doubted";
/// These are carried only once: to pause a job in Hermes is how one hands it over.
const SWITCH: [&str; 4] = ["enabled", "state", "paused_at", "paused_reason"];

impl Import {
    /// Returns the names of Hermes' jobs, by id.
    pub(super) fn carry_jobs(&mut self, past: Option<&Past>) -> Result<HashMap<String, String>> {
        let theirs = self.entries(&self.from)?.read().map_err(Error::msg)?;
        let (file, mut names) = (self.entries(&self.home.path)?, HashMap::new());
        let ours = file.read().map_err(Error::msg)?;
        for entry in &theirs {
            let label =
                format!("the job `{}`", entry["name"].as_str().or(entry["id"].as_str()).unwrap_or("?"));
            let (entry, doubt) = self.translate(entry.clone());
            match file.check(&entry) {
                Ok(job) if names.contains_key(&job.id) => {
                    self.report.left.push(format!("{label}: an earlier job has the same `id`"));
                }
                Ok(job) => {
                    let own = ours.iter().find(|own| own["id"] == entry["id"]);
                    self.attempt(&label, |import| import.carry_job(&label, entry, doubt, own, past));
                    names.insert(job.id, job.name);
                }
                Err(why) => self.report.left.push(format!("{label}: {why}")),
            }
        }
        for own in ours.iter().filter(|own| theirs.iter().all(|entry| entry["id"] != own["id"])) {
            self.pause_if_done_there(own)?;
        }
        Ok(names)
    }

    pub(super) fn entries(&self, home: &Path) -> Result<Entries> {
        Ok(Entries::new(home, self.loaded.config.time_zone()?))
    }

    pub(super) fn store_job(&self, old: Option<&Value>, new: &Value) -> Result<()> {
        if self.is_dry || old == Some(new) {
            return Ok(());
        }
        self.place(Path::new(FILE))?;
        self.entries(&self.home.path)?.swap(old, new).map_err(Error::msg)
    }

    fn carry_job(
        &mut self,
        label: &str,
        theirs: Value,
        doubt: Option<&str>,
        ours: Option<&Value>,
        past: Option<&Past>,
    ) -> Result<()> {
        let (name, file) = (ledger_name(&theirs), self.entries(&self.home.path)?);
        let mut carried = self.recall(&name)?;
        let (mut entry, verdict) = match (ours, &mut carried) {
            (None, None) => (theirs.clone(), Verdict::Add),
            (None, Some(_)) => {
                self.report.count("jobs", Verdict::Stays);
                return Ok(());
            }
            (Some(ours), carried) => {
                self.merge_job(label, &theirs, ours, carried.get_or_insert_with(|| json!({})))
            }
        };
        let job = file.check(&entry).map_err(Error::msg)?;
        let has_grown =
            ours.is_none_or(|ours| ["script", "workdir"].iter().any(|field| ours[field] != entry[field]));
        let is_unreviewed = has_grown
            || entry["paused_reason"] == WAITING
            || (!job.is_active() && job.grants.is_empty() && job.sandbox.is_none());
        let proposal = is_unreviewed.then(|| Proposal::of(self, &job, past)).filter(|it| !it.is_empty());
        // It is said once, so that the owner can resume the job.
        let mut carried = carried.unwrap_or(theirs);
        let doubt = doubt.filter(|_| carried[DOUBTED].is_null());
        let reason = doubt.or(proposal.as_ref().filter(|_| has_grown).map(|_| WAITING));
        if doubt.is_some() {
            carried[DOUBTED] = true.into();
        }
        if let Some(reason) = reason.filter(|_| job.is_active()) {
            pause(&mut entry, reason);
        }
        self.store_job(ours, &entry)?;
        self.remember(&name, carried);
        self.report.count("jobs", verdict);
        self.report.has_daemon_work = true;
        self.report.to_do.extend(doubt.map(|doubt| format!("{label} is paused: {doubt}")));
        self.proposals.extend(proposal);
        self.check_job(label, &job);
        Ok(())
    }

    /// Brings `carried` up to date too.
    fn merge_job(
        &mut self,
        label: &str,
        theirs: &Value,
        ours: &Value,
        carried: &mut Value,
    ) -> (Value, Verdict) {
        let (mut entry, mut verdict) = (ours.clone(), Verdict::Same);
        let fields = theirs.as_object().into_iter().flatten();
        for (field, value) in fields.filter(|(field, _)| !SWITCH.contains(&field.as_str())) {
            // A job that is resumed or retimed here has a next time of its own.
            let is_timing = field == "next_run_at" || field.starts_with("last_") || field == "repeat";
            match Verdict::of(value, ours.get(field), carried.get(field)) {
                Verdict::Same => {}
                Verdict::Add | Verdict::Update => {
                    (entry[field], verdict) = (value.clone(), Verdict::Update);
                }
                Verdict::Clash if !is_timing => {
                    self.report.clash(&format!("`{field}` of {label}"), true);
                    continue;
                }
                Verdict::Stays | Verdict::Clash => continue,
            }
            carried[field] = value.clone();
        }
        (entry, verdict)
    }

    /// The entry as Talaria reads it, and why it must not run as it is, if so.
    fn translate(&self, mut entry: Value) -> (Value, Option<&'static str>) {
        let Some(fields) = entry.as_object_mut() else { return (entry, None) };
        fields.retain(|name, _| !PASSING.contains(&name.as_str()) && !RIGHTS.contains(&name.as_str()));
        let script = fields.get("script").and_then(Value::as_str).map(expand_tilde);
        let real = script.filter(|script| script.is_absolute()).and_then(|script| script.canonicalize().ok());
        if let Some(inner) = real.as_ref().and_then(|real| real.strip_prefix(self.from.join("scripts")).ok())
        {
            fields.insert("script".to_owned(), inner.to_string_lossy().into());
        }
        let doubt = self.name_the_server(fields);
        (entry, doubt)
    }

    /// A job names a provider here, and not an address.
    fn name_the_server(&self, fields: &mut Map<String, Value>) -> Option<&'static str> {
        let address = fields.get_mut("base_url")?.take();
        let address = address.as_str().filter(|address| !address.is_empty())?.trim_end_matches('/');
        let is_it =
            |own: &Option<String>| own.as_deref().map(|own| own.trim_end_matches('/')) == Some(address);
        let config = &self.loaded.config;
        let provider = match config.providers.iter().find(|(_, own)| is_it(&own.base_url)) {
            Some((name, _)) => json!(name),
            None if is_it(&config.model.base_url) => Value::Null,
            None => {
                return Some(
                    "its `base_url` is not carried; add that server under `providers`, name it with \
                     `talaria cron edit JOB --provider NAME`, and resume the job",
                );
            }
        };
        fields.insert("provider".to_owned(), provider);
        None
    }

    fn check_job(&mut self, label: &str, job: &Job) {
        let folder = job.workdir.as_ref().map(|folder| folder.display().to_string()).unwrap_or_default();
        self.look_for_old_path(label, &format!("{}\n{folder}", job.prompt));
        let is_local = self.loaded.config.terminal.backend == talaria_host::remote::Backend::Local;
        if job.workdir.as_deref().is_some_and(|folder| is_local && !expand_tilde(folder).is_dir()) {
            self.report.to_do.push(format!("{label} works in {folder}, which does not exist"));
        }
        let exists = |script: &str| {
            [&self.from, &self.home.path].iter().any(|home| home.join("scripts").join(script).is_file())
        };
        if let Some(script) =
            job.script.as_deref().filter(|script| job.script_text.is_none() && !exists(script))
        {
            self.report.to_do.push(format!("{label} runs {script}, which is not in scripts/"));
        }
        for target in job.target().split(',') {
            let platform = match (target.split(':').next().unwrap_or_default().trim(), &job.origin) {
                ("origin", Some(chat)) => chat.platform.to_lowercase(),
                (named, _) => named.to_lowercase(),
            };
            if !["local", "origin", "all"].contains(&platform.as_str()) && !is_platform(&platform) {
                self.report.to_do.push(format!(
                    "{label} delivers to {platform}, which Talaria lacks; `talaria cron edit {} --deliver` names another",
                    job.id
                ));
            }
        }
    }

    /// Hermes removes a job after its only run, and the copy here would then run a second time.
    fn pause_if_done_there(&mut self, own: &Value) -> Result<()> {
        let Ok(job) = self.entries(&self.home.path)?.check(own) else { return Ok(()) };
        let is_as_carried =
            self.recall(&ledger_name(own))?.is_some_and(|it| it["schedule"] == own["schedule"]);
        let is_past = job.schedule.as_ref().is_some_and(|schedule| {
            matches!(&schedule.rule, Rule::Once { run_at } if run_at.parse().is_ok_and(|at: jiff::Timestamp| at < jiff::Timestamp::now()))
        });
        if is_as_carried && is_past && job.is_active() {
            let (mut paused, reason) = (own.clone(), "its time has passed, and Hermes no longer has it");
            pause(&mut paused, reason);
            self.store_job(Some(own), &paused)?;
            self.report.to_do.push(format!("the job `{}` is paused: {reason}", job.name));
        }
        Ok(())
    }
}

fn ledger_name(entry: &Value) -> String {
    format!("job {}", entry["id"])
}

fn pause(entry: &mut Value, reason: &str) {
    (entry["enabled"], entry["state"], entry["paused_reason"]) =
        (false.into(), "paused".into(), reason.into());
}
