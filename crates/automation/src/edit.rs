//! A change to a job, as the command line and the `cronjob` tool both give it, and the checks on it.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use talaria_protocol::{Permissions, Right, text};

use crate::file::Listing;
use crate::schedule::{Schedule, expiry, stamp};
use crate::{Job, Jobs, Name, State, watch, workflow};

const MAX_TEXT_BYTES: usize = 64_000;
const MAX_ITEMS: usize = 100;
const MAX_CONTEXTS: usize = 10;

/// What is `None` stays as it is. Empty text, an empty list or 0 clears a field.
#[derive(Debug, Clone, Default)]
pub struct Edit {
    pub name: Option<String>,
    pub schedule: Option<String>,
    pub prompt: Option<String>,
    pub repeat: Option<u32>,
    pub deliver: Option<String>,
    pub skills: Option<Vec<String>>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub local_only: Option<bool>,
    pub memory: Option<String>,
    pub script: Option<String>,
    pub script_text: Option<String>,
    pub no_agent: Option<bool>,
    pub sandbox: Option<bool>,
    pub grants: Option<Vec<String>>,
    pub permissions: Option<Permissions>,
    pub context_from: Option<Vec<String>>,
    pub toolsets: Option<Vec<String>>,
    pub workdir: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub watch: Option<String>,
    pub webhook: Option<String>,
    pub after: Option<Vec<String>>,
    pub expires: Option<String>,
    pub urgent: Option<bool>,
    pub only_on_change: Option<bool>,
    pub attach_to_session: Option<bool>,
    pub workflow: Option<String>,
    /// These are added to those that the job has, unless it gets another workflow.
    pub inputs: Option<Map<String, Value>>,
}

fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Each once, also where several were written as one.
fn names(items: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for name in items.iter().flat_map(|item| item.split([',', '，', '、'])).filter_map(given) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

impl Jobs {
    pub fn is_schedule(&self, text: &str) -> bool {
        Schedule::parse(text, &self.site.now()).is_ok()
    }

    /// `old` with the change, if all that the change names exists. Relative paths lead from `cwd`.
    pub fn edited(&self, old: &Job, edit: &Edit, cwd: &Path) -> Result<Job, String> {
        let (mut job, now, listing) = (old.clone(), self.site.now(), self.file.read()?);
        let optional = |text: &Option<String>| text.as_deref().map(given);
        let path = |text: &Option<String>| -> Result<Option<Option<PathBuf>>, String> {
            let resolve =
                |text: Option<String>| text.map(|text| self.site.resolve(cwd, text.as_ref())).transpose();
            optional(text).map(resolve).transpose()
        };
        let ids = |jobs: &Option<Vec<String>>| jobs.as_ref().map(|jobs| ids(&listing, jobs)).transpose();
        if let Some(text) = optional(&edit.schedule) {
            job.schedule = text.map(|text| Schedule::parse(&text, &now)).transpose()?;
            (job.scheduled_at, job.next_run_at) = (Some(stamp(self.now_ms(), now.time_zone())), None);
        }
        // A job that has had its last run is given more.
        if matches!(job.state, State::Completed | State::Error)
            && (edit.schedule.is_some() || edit.repeat.is_some())
        {
            (job.enabled, job.state, job.paused_at, job.paused_reason) =
                (Some(true), State::Scheduled, None, None);
        }
        if let Some(script) = optional(&edit.script).filter(|script| *script != job.script) {
            (job.script, job.script_text) = (script, None);
        }
        if let Some(text) = &edit.script_text {
            job.script_text = Some(text.replace("\r\n", "\n")).filter(|text| !text.trim().is_empty());
        }
        if let Some(grants) = &edit.grants {
            let read = |rule: String| self.site.right(&rule, cwd).map(String::from);
            job.grants = grants.iter().filter_map(|rule| given(rule)).map(read).collect::<Result<_, _>>()?;
        }
        if let Some(name) = optional(&edit.workflow).filter(|name| *name != job.workflow) {
            (job.workflow, job.inputs) = (name, Map::new());
        }
        if let Some(inputs) = &edit.inputs {
            job.inputs = workflow::merged(&job.inputs, inputs);
        }
        set(&mut job.prompt, edit.prompt.as_deref().map(|prompt| prompt.trim().to_owned()));
        set(&mut job.name, edit.name.as_deref().map(|name| text::preview(name, 100)));
        set(&mut job.repeat.times, edit.repeat.map(NonZeroU32::new));
        set(
            &mut job.deliver,
            edit.deliver.as_ref().map(|target| names(std::slice::from_ref(target)).join(",")),
        );
        set(&mut job.skills, edit.skills.as_deref().map(names));
        set(&mut job.model, optional(&edit.model));
        set(&mut job.provider, optional(&edit.provider));
        set(&mut job.local_only, edit.local_only);
        set(&mut job.memory, optional(&edit.memory));
        set(&mut job.no_agent, edit.no_agent);
        set(&mut job.sandbox, edit.sandbox.map(Some));
        set(&mut job.permissions, edit.permissions.map(Some));
        set(&mut job.context_from, ids(&edit.context_from)?);
        set(&mut job.enabled_toolsets, edit.toolsets.as_deref().map(names));
        set(&mut job.workdir, path(&edit.workdir)?);
        set(&mut job.timeout_seconds, edit.timeout_seconds.map(NonZeroU64::new));
        set(&mut job.watch, path(&edit.watch)?);
        set(&mut job.webhook, optional(&edit.webhook));
        set(&mut job.after, ids(&edit.after)?);
        set(&mut job.expires, optional(&edit.expires));
        set(&mut job.urgent, edit.urgent);
        set(&mut job.only_on_change, edit.only_on_change);
        set(&mut job.attach_to_session, edit.attach_to_session.map(Some));
        if old.is_single() && !job.is_single() && edit.repeat.is_none() {
            job.repeat.times = None;
        }
        // To take a job's last grant away is not to set its script free.
        if old.is_confined() {
            job.sandbox = job.sandbox.or(Some(true));
        }
        if job.name.is_empty() {
            let labels = [job.workflow.as_ref(), Some(&job.prompt), job.skills.first(), job.script.as_ref()];
            job.name = labels
                .into_iter()
                .flatten()
                .map(|label| text::preview(label, 50))
                .find(|label| !label.is_empty())
                .unwrap_or_default();
        }
        self.check(old, &job, &listing)?;
        Ok(job)
    }

    /// Only what is new is checked, so that one fault of a job does not keep another from being mended.
    fn check(&self, old: &Job, job: &Job, listing: &Listing) -> Result<(), String> {
        let longest =
            [&job.skills, &job.grants, &job.after, &job.enabled_toolsets].map(Vec::len).into_iter().max();
        if let Some(flaw) = job.flaw() {
            return Err(flaw.to_owned());
        } else if job.prompt.len().max(job.script_text.as_ref().map_or(0, String::len)) > MAX_TEXT_BYTES {
            return Err("a job's prompt and script may have 64 kB each; put the rest in a skill".to_owned());
        } else if job.invocation().is_some_and(|line| line.len() > MAX_TEXT_BYTES) {
            return Err("a job's inputs may have 64 kB; give the path of a file instead".to_owned());
        } else if longest > Some(MAX_ITEMS) || job.context_from.len() > MAX_CONTEXTS {
            return Err(format!(
                "a job's lists may have {MAX_ITEMS} items, and `context_from` {MAX_CONTEXTS}"
            ));
        } else if job.script_text.is_some() && job.script.is_none() {
            return Err(
                "give the script a name that says its language, such as check.sh or check.py".to_owned()
            );
        } else if job.repeat.times != old.repeat.times
            && job.repeat.times > Some(NonZeroU32::MIN)
            && job.is_single()
            && !job.has_triggers()
        {
            return Err(
                "that schedule is a single time, so it cannot repeat; write such as `every 30m`".to_owned()
            );
        } else if listing.follows_itself(job) {
            return Err("the job would start itself, by way of the jobs that it runs after".to_owned());
        }
        let added = |new: &[String], old: &[String]| -> Vec<String> {
            new.iter().filter(|name| !old.contains(name)).cloned().collect()
        };
        added(&job.skills, &old.skills).iter().try_for_each(|name| self.site.check(Name::Skill(name)))?;
        for toolset in added(&job.enabled_toolsets, &old.enabled_toolsets) {
            self.site.check(Name::Toolset(&toolset))?;
        }
        for provider in added(job.provider.as_slice(), old.provider.as_slice()) {
            self.site.check(Name::Provider(&provider))?;
        }
        for route in added(job.webhook.as_slice(), old.webhook.as_slice()) {
            self.site.check(Name::Webhook(&route))?;
        }
        for grant in added(&job.grants, &old.grants) {
            if let Ok(Right::Secret(name)) = grant.parse() {
                self.site.check(Name::Secret(&name))?;
            }
        }
        if job.target() != old.target() || old.id.is_empty() {
            self.destinations(job)?;
        }
        if (&job.script, &job.script_text) != (&old.script, &old.script_text) {
            self.script_of(job)?;
        }
        if let Some(folder) = job.workdir.as_ref().filter(|_| job.workdir != old.workdir) {
            self.check_folder(folder)?;
        }
        if let Some(path) = job.watch.as_ref().filter(|_| job.watch != old.watch) {
            watch::look(path)?;
        }
        let feeds = |job: &Job| {
            let triggers =
                (job.watch.is_some(), job.webhook.is_some(), job.after.len(), job.context_from.len());
            (job.invocation(), job.script.is_some(), triggers)
        };
        if feeds(job) != feeds(old) {
            self.check_workflow(job)?;
        }
        job.expires.iter().try_for_each(|text| expiry(text, self.now_ms(), &self.file.zone).map(drop))
    }
}

fn ids(listing: &Listing, jobs: &[String]) -> Result<Vec<String>, String> {
    let named = jobs.iter().filter_map(|name| given(name));
    // A job's name may hold a comma.
    let named = named.flat_map(|name| if listing.find(&name).is_ok() { vec![name] } else { names(&[name]) });
    let ids = named.map(|name| listing.find(&name).map(|job| job.id.clone()));
    Ok(names(&ids.collect::<Result<Vec<_>, _>>()?))
}
